"""Tables as spreadsheets save them or as JSON Lines, and tables that are safe to open in one.

The csv module splits the cells. Neither its Sniffer nor polars finds a header below a title, or gives a row's line.
"""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, quoted
from fastsim.files.paths import check_suffix, writing
from fastsim.files.rows import Columns, Row, column_key, find_decimal_mark
from fastsim.files.text import whole_characters
from fastsim.files.workbooks import HEADER_SEARCH_LINES, QUALTRICS_ROW, table_text

SIZE_LIMIT = 64_000_000
LINE_LIMIT = 1_000_000
COLUMN_LIMIT = 16_384
_DELIMITERS = ",;\t|"
_STATISTIC = re.compile(
    "(class|grand|group|overall|column)?"
    "(totals?|subtotal|sum|means?|averages?|avg|median|sd|meansd|std|std?dev[ps]?|standard(deviation|error)|variance"
    "|minimum|maximum|summe|gesamt|mittelwert|durchschnitt|standardabweichung|moyenne|[eé]carttype|promedio"
    "|合計|総計|平均値?|中央値|標準偏差|最[大小]値?)"
)
_STATISTIC_OR_NAME = ("m", "n", "se", "count", "min", "max")
# Text that already starts with apostrophes gets one more, so that reading can always take exactly one off.
_FORMULA = re.compile(r"['\s]*+[=+\-@＝＋－＠]")
LONGEST_JSON_LINE = 2_000_000
_JSON_FIX = 'Write one whole {"name": value} object on each line.'
Sheet = tuple[Sequence[str], Iterable[Sequence[object]]]
"""Columns and rows, as `write_sheet` takes them."""


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    first_line: int
    last_line: int


def read_sheet(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    unused: Sequence[str] | None = (),
    others: bool = False,
    limit: int = SIZE_LIMIT,
    or_jsonl: bool = False,
    version: int | None = None,
) -> list[Row]:
    """The rows of a CSV, TSV or .xlsx file of at most `limit` bytes, with the space around each cell trimmed.

    Lines above the header and blank rows are passed over. So are other columns, with a warning unless they are
    listed as `unused`, or read as `others`. A file with no rows is an error. With a `version`, so is one whose
    column `format` has another, whatever its other columns are.
    """
    columns = Columns(required, (*optional, "format") if version else optional, unused, others)
    text = table_text(path, limit=limit, columns=columns.known)
    if text.count("\n") > LINE_LIMIT:
        raise InputError(
            f"{location(path)}: longer than the limit of {LINE_LIMIT:,} lines. Split it, or keep fewer rows."
        )
    is_json = starts_as_json(text) or (path.suffix.lower() == ".jsonl" and text.strip())
    parse = _parse_jsonl if or_jsonl and is_json else _parse_sheet
    rows = []
    try:
        rows = parse(text, path, columns)
    except InputError:
        with suppress(InputError):
            rows = parse(text, path, Columns(["format"], (), None)) if version else []
        raise
    finally:
        for row in rows if version else ():
            if row.has("format") and row.number("format") != version:
                found = quoted(row.text("format"))
                raise row.error(f'"format" is {found}, and this fastsim reads {version}. Upgrade fastsim.')
    return rows


read_rows = partial(read_sheet, or_jsonl=True)
"""As `read_sheet`, for a file that may also be JSON Lines."""


def starts_as_json(text: str) -> bool:
    """A table's title may start with a brace too, but not with a quoted key after it."""
    return bool(re.match(r"""\s*(\[\s*){0,2}\{\s*["'}]""", text))


def write_sheet(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]], *, overwrite: bool = False
) -> None:
    """Write rows of values, in the order of `columns`, as CSV, or as TSV if so named. None and NaN are blank.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_sheet` takes off again.
    """
    check_suffix(path, "CSV", ".csv", ".tsv")
    # Without the byte order mark, Excel reads UTF-8 in the local code page.
    with (
        writing(path, overwrite=overwrite) as file,
        io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="") as text,
    ):
        writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(map(_guard, columns))
        writer.writerows([_guard(value) for _, value in zip(columns, row, strict=True)] for row in rows)


def _guard(value: object) -> object:
    if isinstance(value, str):
        return ("'" if _FORMULA.match(value) else "") + value.replace("\0", "\ufffd")
    return None if isinstance(value, float) and math.isnan(value) else value


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell.strip()


def _parse_sheet(text: str, path: Path, columns: Columns) -> list[Row]:
    if not text.strip():
        header_line = f"the columns {', '.join(columns.required)}" if columns.required else "the names of its columns"
        raise InputError(f"{location(path)}: the file is empty. Start it with {header_line}.")
    lines = io.StringIO(text).readlines()
    for line, content in enumerate(lines[:HEADER_SEARCH_LINES], start=1):
        if max(map(content.count, _DELIMITERS)) >= COLUMN_LIMIT:
            raise InputError(f"{location(path, line)}: wider than the limit of {COLUMN_LIMIT:,} columns. Remove some.")
    header = _find_header(lines[:HEADER_SEARCH_LINES], columns)
    positions = columns.find(header.names, location(path, header.first_line))
    records = list(_records(lines, header, path))
    del records[: next((at for at, (_, cells) in enumerate(records[:2], 1) if cells[0].startswith(QUALTRICS_ROW)), 0)]
    if not records:
        raise InputError(f"{location(path)}: there are no rows below the header. Add at least one.")
    _check_widths(records, header, path)
    _check_statistics(records, path)
    names = [
        name.strip() or f"column {at + 1}"
        for at, name in enumerate(header.names)
        if name.strip() or any(at < len(cells) and cells[at].strip() for _, cells in records)
    ]
    columns.warn_of_unknown(names, path)
    table = [(line, {column: _unguard(cells[at]) for column, at in positions.items()}) for line, cells in records]
    mark = find_decimal_mark((cell for _, cells in table for cell in cells.values()), header.delimiter)
    return [Row(path, line, cells, mark) for line, cells in table]


def _find_header(lines: list[str], columns: Columns) -> _Header:
    """The line and delimiter that give most of the wanted names. Each line is tried alone: a title may hold a quote."""
    wanted = set(map(column_key, (*columns.required, *columns.optional)))
    known = set(map(column_key, columns.known)) - {""}

    def fit(header: _Header) -> tuple[int, bool]:
        # Other known names count once, since a row of data may hold several. "Name:" is a field of a title.
        keys = [column_key(name) for name in header.names if not name.rstrip().endswith(":")]
        return len(wanted.intersection(map(column_key, header.names))), not known.isdisjoint(keys)

    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    delimiters = declared[1] if declared and declared[1] not in '" ' else _DELIMITERS
    candidates = [_Header([], delimiters[0], 1, 1)]
    for start in range(len(lines)):
        for delimiter in delimiters:
            reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                candidates.append(_Header(next(reader), delimiter, start + 1, start + reader.line_num))
    best = max(candidates, key=fit)
    return best if best.names else max(candidates[: 1 + len(delimiters)], key=lambda header: len(header.names))


def _records(lines: list[str], header: _Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header with the line on which it starts, but for blank rows and repeats of the header."""
    body = islice(lines, header.last_line, None)
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.last_line + 1
    try:
        for cells in reader:
            if (len(cells) == 1 or cells != header.names) and any(cell.strip() for cell in cells):
                yield line, cells
            line = header.last_line + reader.line_num + 1
    except csv.Error as error:
        cause = "a quote is not closed, or text follows the closing quote"
        if "field limit" in str(error):
            cause = f"a cell has over {csv.field_size_limit():,} characters, or a quote is not closed"
        raise InputError(f'{location(path, line)}: {cause}. Quote the whole cell, and write a " in it as "".') from None


def _check_widths(records: list[tuple[int, list[str]]], header: _Header, path: Path) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    named = max((at + 1 for at, name in enumerate(header.names) if name.strip()), default=0)
    # Blank cells past the header are harmless only if every row has them.
    widest = max(len(header.names), min(len(cells) for _, cells in records))
    for line, cells in records:
        if len(cells) < named:
            fix = "Give it a cell for each column, even if blank, or remove it if it is a note."
        elif len(cells) > widest or any(cell.strip() for cell in cells[len(header.names) :]):
            fix = f"Put quotes around any cell that holds {header.delimiter!r}"
            fix += ", and write decimals with a point." if header.delimiter == "," else "."
        else:
            continue
        raise InputError(
            f"{location(path, line)}: this row has {len(cells)} cell(s), but the header has {named}. {fix}"
        )


def _check_statistics(records: list[tuple[int, list[str]]], path: Path) -> None:
    """Refuse a row of means or totals: a label that no other row starts with, and then numbers only."""
    labels = Counter(next(filter(None, map(str.strip, cells))) for _, cells in records)
    words = {label: column_key(label) for label in labels if not re.search(r"\d", label)}
    # Max may be a student, but not in a class where the others have numbers.
    numbered = len(words) < len(labels) and all(
        word in _STATISTIC_OR_NAME or _STATISTIC.fullmatch(word) for word in words.values()
    )
    suspects = {
        label for label, word in words.items() if labels[label] == 1 and (numbered or _STATISTIC.fullmatch(word))
    }
    for line, cells in records if suspects else ():
        label, *rest = filter(None, map(str.strip, cells))
        if label in suspects and re.fullmatch(r"(?=.*\d)[\W\deE]+", " ".join(rest)):
            raise InputError(
                f"{location(path, line)}: {quoted(label)} looks like a row of totals or other statistics. "
                "Remove the row, or rename it if it is data."
            )


class _Pairs(list[tuple[str, object]]):
    """A JSON object that keeps its repeated keys, so that they can be refused."""


def _parse_jsonl(text: str, path: Path, columns: Columns) -> list[Row]:
    """A row from each line. A null is a blank cell. With `others`, an optional list gives its texts."""
    rows = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for line, content in enumerate(text.split("\n"), start=1):
        if content.strip():
            where = location(path, line)
            pairs = _json_object(content, where)
            names = tuple(name for name, _ in pairs)
            if names not in layouts:
                layouts[names] = columns.find(names, where)
            values = {column: pairs[position][1] for column, position in layouts[names].items()}
            for column in values.keys() - columns.required if columns.others else ():
                if isinstance(value := values[column], list):
                    values[column] = ", ".join(each for each in value if isinstance(each, str))
            cells = {column: _json_cell(value, column, where) for column, value in values.items()}
            rows.append(Row(path, line, cells, decimal_mark="."))
    columns.warn_of_unknown((name for names in layouts for name in names), path)
    return rows


def _json_object(content: str, where: str) -> _Pairs:
    if len(content) > LONGEST_JSON_LINE:  # parsed, a line can take a hundred times its size
        raise InputError(f"{where}: longer than the limit of {LONGEST_JSON_LINE:,} characters. {_JSON_FIX}")
    if content.lstrip().startswith("["):
        raise InputError(f"{where}: this is a JSON list, not a JSON object. {_JSON_FIX}")
    try:
        # Numbers stay as they were written, so that a Row reads them as it reads a spreadsheet's.
        value = json.loads(content, object_pairs_hook=_Pairs, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}: this is not valid JSON ({error.msg}: column {error.colno}). {_JSON_FIX}") from None
    except RecursionError:
        raise InputError(f"{where}: this is nested too deeply. {_JSON_FIX}") from None
    if not isinstance(value, _Pairs):
        raise InputError(f"{where}: this is not a JSON object. {_JSON_FIX}")
    return value


def _json_cell(value: object, column: str, where: str) -> str:
    if isinstance(value, list):
        raise InputError(f'{where}: "{column}" is a list or an object. Write text or a number.')
    if isinstance(value, str):
        return whole_characters(value)
    return "" if value is None else json.dumps(value)
