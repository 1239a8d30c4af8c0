"""Rows from JSON Lines: one object on each line."""

import json
from pathlib import Path

from fastsim.errors import InputError, location
from fastsim.files.rows import Columns, Row

LINE_LIMIT = 2_000_000
_FIX = 'Write one whole {"name": value} object on each line.'


class _Pairs(list[tuple[str, object]]):
    """A JSON object that keeps its repeated keys, so that they can be refused."""


def parse_jsonl(text: str, path: Path, columns: Columns) -> list[Row]:
    """The rows of a file's text. A null is a blank cell. With `others`, an optional list gives its texts."""
    rows = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for line, content in enumerate(text.split("\n"), start=1):
        if content.strip():
            where = location(path, line)
            pairs = _object(content, where)
            names = tuple(name for name, _ in pairs)
            if names not in layouts:
                layouts[names] = columns.find(names, where)
            values = {column: pairs[position][1] for column, position in layouts[names].items()}
            for column in values.keys() - columns.required if columns.others else ():
                if isinstance(value := values[column], list):
                    values[column] = ", ".join(each for each in value if isinstance(each, str))
            cells = {column: _cell(value, column, where) for column, value in values.items()}
            rows.append(Row(path, line, cells, decimal_mark="."))
    columns.warn_of_unknown((name for names in layouts for name in names), path)
    return rows


def _object(content: str, where: str) -> _Pairs:
    if len(content) > LINE_LIMIT:  # parsed, a line can take a hundred times its size
        raise InputError(f"{where}: longer than the limit of {LINE_LIMIT:,} characters. {_FIX}")
    if content.lstrip().startswith("["):
        raise InputError(f"{where}: this is a JSON list, not a JSON object. {_FIX}")
    try:
        # Numbers stay as they were written, so that a Row reads them as it reads a spreadsheet's.
        value = json.loads(content, object_pairs_hook=_Pairs, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}: this is not valid JSON ({error.msg}: column {error.colno}). {_FIX}") from None
    except RecursionError:
        raise InputError(f"{where}: this is nested too deeply. {_FIX}") from None
    if not isinstance(value, _Pairs):
        raise InputError(f"{where}: this is not a JSON object. {_FIX}")
    return value


def _cell(value: object, column: str, where: str) -> str:
    if isinstance(value, list):
        raise InputError(f'{where}: "{column}" is a list or an object. Write text or a number.')
    if isinstance(value, str):
        # Half of a surrogate pair is valid in JSON, but could not be stored or sent as UTF-8.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "" if value is None else json.dumps(value)
