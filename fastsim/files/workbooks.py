"""An .xlsx workbook as CSV text, so that every reader of tables takes one. A line's number is its row's."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fastsim.errors import InputError, location, quoted
from fastsim.files.rows import column_key, notify
from fastsim.files.text import read_bytes, read_text, unfenced, whole_characters

WORKBOOKS = (".xlsx", ".xlsm")
HEADER_SEARCH_LINES = 50
QUALTRICS_ROW = '{"ImportId"'
"""How the last of the three header rows of a Qualtrics export starts."""
_UNPACKED = 30
"""A workbook's XML may be this many times the limit of the text."""


def table_text(path: Path, *, limit: int, columns: Sequence[str] = ()) -> str:
    """The text of a table's file. Of a workbook's sheets, it is the one with a table, or with these `columns`."""
    if path.suffix.lower() not in WORKBOOKS or not (data := read_bytes(path, limit)).startswith(b"PK"):
        return unfenced(read_text(path, limit=limit))
    too_large = InputError(f"{location(path)}: as text, this is larger than the limit of {limit:,} bytes.")
    rows, size = [], 0
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _UNPACKED * limit:
            raise too_large
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no values
            for row in _rows(data, path, columns):
                rows.append(row)
                if (size := size + 1 + len(row) + sum(map(len, row))) > limit:
                    raise too_large
    except InputError:
        raise
    except Exception:  # openpyxl lets the errors of zipfile, of the XML parser and of its own checks through
        raise InputError(f"{location(path)}: this workbook is damaged, or is no .xlsx. Save it again.") from None
    if (width := max(map(len, rows), default=0)) * len(rows) > limit:
        raise too_large
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return whole_characters(text.getvalue().replace("\0", ""))


def _rows(data: bytes, path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    # openpyxl gives either a formula or its stored value, and a formula with none then looks like a blank cell.
    values, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    for sheet in (*values.worksheets, *formulas.worksheets):
        sheet.reset_dimensions()
    title = _chosen_sheet([sheet for sheet in values.worksheets if sheet.sheet_state == "visible"], path, columns)
    # XlsxWriter stores 0 for every formula, and leaves this request to whatever opens the file.
    is_uncalculated = b'fullCalcOnLoad="1"' in zipfile.ZipFile(io.BytesIO(data)).read("xl/workbook.xml")
    for row, written in zip(values[title].iter_rows(), formulas[title].iter_rows(), strict=True):
        for cell, source in zip(row, written, strict=True):
            is_unknown = cell.data_type != "str" if cell.value is None else is_uncalculated and cell.value == 0
            if source.data_type == "f" and is_unknown:
                raise InputError(
                    f"{location(path)}: the cell {source.coordinate} has a formula whose value is not stored. "
                    "Open the workbook in a spreadsheet program, recalculate it, and save it."
                )
        yield ["" if cell.value is None else re.sub(r"\r\n?", "\n", unescape(str(cell.value))) for cell in row]


def _chosen_sheet(sheets: Sequence[Any], path: Path, columns: Sequence[str]) -> str:
    wanted = set(map(column_key, columns)) - {""}

    def fit(sheet: Any) -> tuple[int, bool, bool]:
        """Two names in a row make a header, where one may be a line of notes."""
        top = sheet.iter_rows(max_row=HEADER_SEARCH_LINES, values_only=True)
        rows = [[column_key(str(cell)) for cell in row if cell is not None] for row in top]
        named = max((len(wanted.intersection(row)) for row in rows), default=0)
        return min(named, 2), sum(len(row) > 1 for row in rows) > 1, any(rows)

    fits: dict[str, tuple[int, bool, bool]] = {sheet.title: fit(sheet) for sheet in sheets}
    best = max(fits.values())
    title, *rivals = (title for title in fits if fits[title] == best)
    if rivals and any(best):
        raise InputError(
            f"{location(path)}: the table could be the sheet {' or '.join(map(quoted, [title, *rivals[:9]]))}. "
            "Hide the others, or save each in a file of its own."
        )
    if sum(map(any, fits.values())) > 1:
        notify(path, f"the table is the sheet {quoted(title)}.", is_important=False)
    return title
