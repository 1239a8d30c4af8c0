"""One row of a user's table, and how its columns are recognised by name."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from fastsim.errors import InputError
from fastsim.files.numerals import parse_number
from fastsim.files.text import place, quoted


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of one row, by the names that the reader was given. `line` is where it starts in the file."""

    path: Path
    line: int
    cells: Mapping[str, str]
    decimal_mark: str | None

    def has(self, column: str) -> bool:
        """Whether the column is there and this cell is not blank."""
        return bool(self.text(column).strip())

    def text(self, column: str) -> str:
        """The cell's text, which is empty if the cell is blank or the column is absent."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """The cell as a finite number."""
        return float(self._exact(column))

    def integer(self, column: str) -> int:
        """The cell as a whole number; 3.0 counts as one."""
        number = self._exact(column)
        if number != int(number):
            raise self.error(f'"{column}" is {quoted(self.text(column))}, but must be a whole number.')
        return int(number)

    def error(self, message: str) -> InputError:
        """An error to raise, which names this row's file and line."""
        return InputError(f"{place(self.path, self.line)}: {message}")

    def _exact(self, column: str) -> Decimal:
        if not self.has(column):
            raise self.error(f'"{column}" is blank. Fill in a number.')
        try:
            return parse_number(self.text(column), self.decimal_mark)
        except ValueError as error:
            raise self.error(f'"{column}" is {quoted(self.text(column))}, {error}.') from None


def column_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return "".join(_words(name))


def find_columns(
    names: Sequence[str], required: Sequence[str], optional: Sequence[str], *, where: str
) -> dict[str, int]:
    """The position in `names` of each wanted column that is there. Other columns are passed over."""
    wanted = {column_key(column): column for column in (*required, *optional)}
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        column = wanted.get(column_key(name))
        if column is not None and positions.setdefault(column, position) != position:
            raise InputError(f'{where}: the column "{column}" appears twice. Keep one.')
    others = [name for name in names if column_key(name) not in wanted]
    absent = [column for column in wanted.values() if column not in positions]
    for name in others if absent else ():
        likeness, column = max((_likeness(name, column), column) for column in absent)
        if likeness >= 0.8:
            raise InputError(
                f'{where}: unknown column {quoted(name)}. Did you mean "{column}"? If not, remove or rename it.'
            )
    if missing := [column for column in required if column in absent]:
        raise InputError(f'{where}: there is no column "{missing[0]}". The columns needed are {", ".join(required)}.')
    return positions


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name[:200]).casefold())


def _likeness(name: str, column: str) -> float:
    first, second = _words(name), _words(column)
    if sorted("".join(first)) == sorted("".join(second)):  # letters or words in another order
        return 1.0
    return difflib.SequenceMatcher(None, "".join(first), "".join(second)).ratio()
