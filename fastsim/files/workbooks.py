"""An .xlsx workbook as CSV text, so that every reader of tables takes one. A line's number is its row's."""

import csv
import io
import logging
import warnings
import zipfile
from pathlib import Path

from fastsim.errors import InputError, location, quoted
from fastsim.files.text import read_bytes, read_text, unfenced

_UNPACKED = 30
"""A workbook's XML may be this many times the limit of the text."""


def table_text(path: Path, *, limit: int) -> str:
    """The text of a table's file, or of the first visible sheet that has cells."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not (data := read_bytes(path, limit)).startswith(b"PK"):
        return unfenced(read_text(path, limit=limit))
    import openpyxl

    too_large = InputError(f"{location(path)}: as text, this is larger than the limit of {limit:,} bytes.")
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _UNPACKED * limit:
            raise too_large
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no values
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()
                rows, size = [], 0
                for row in sheet.iter_rows(values_only=True):
                    rows.append(["" if cell is None else str(cell) for cell in row])
                    if (size := size + 1 + len(row) + sum(map(len, rows[-1]))) > limit:
                        raise too_large
                if any(map(any, rows)):
                    break
    except InputError:
        raise
    except Exception:  # openpyxl lets the errors of zipfile, of the XML parser and of its own checks through
        raise InputError(f"{location(path)}: this workbook is damaged, or is no .xlsx. Save it again.") from None
    if len(sheets) > 1:
        logging.getLogger("fastsim").warning("%s: only the sheet %s is read.", location(path), quoted(sheet.title))
    if (width := max(map(len, rows), default=0)) * len(rows) > limit:
        raise too_large
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().replace("\r", "").replace("\0", "")
