"""One row of a user's table, and how its columns are recognised by name."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, quoted
from fastsim.files.numbers import parse_number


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
        number = self._exact(column, whole=True)
        if number != int(number):
            raise self.error(f'"{column}" is {quoted(self.text(column))}, but must be a whole number.')
        return int(number)

    def error(self, message: str) -> InputError:
        """An error to raise, which names this row's file and line."""
        return InputError(f"{location(self.path, self.line)}: {message}")

    def _exact(self, column: str, *, whole: bool = False) -> Decimal:
        if not self.has(column):
            raise self.error(f'"{column}" is blank. Fill in a number.')
        try:
            return parse_number(self.text(column), self.decimal_mark, whole=whole)
        except ValueError as error:
            raise self.error(f'"{column}" is {quoted(self.text(column))}, {error}.') from None


def column_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return "".join(_words(name))


class Columns(NamedTuple):
    """What a reader asks of a table. `unused` are the columns that it expects and has no use for; None is any."""

    required: Sequence[str]
    optional: Sequence[str]
    unused: Sequence[str] | None

    def find(self, names: Sequence[str], where: str) -> dict[str, int]:
        """The position in `names` of each wanted column that is there. A near miss is an error."""
        wanted = {column_key(column): column for column in (*self.required, *self.optional)}
        positions: dict[str, int] = {}
        for position, name in enumerate(names):
            column = wanted.get(column_key(name))
            if column is not None and positions.setdefault(column, position) != position:
                raise InputError(f'{where}: the column "{column}" appears twice. Keep one.')
        absent = [column for column in wanted.values() if column not in positions]
        for name in self._unknown(names) if absent else ():
            likeness, column = max((_likeness(name, column), column) for column in absent)
            if likeness >= 0.8:
                raise InputError(
                    f'{where}: unknown column {quoted(name)}. Did you mean "{column}"? If not, remove or rename it.'
                )
        if missing := [column for column in self.required if column in absent]:
            needed = ", ".join(self.required)
            raise InputError(f'{where}: there is no column "{missing[0]}". The columns needed are {needed}.')
        return positions

    def warn_of_unknown(self, names: Iterable[str], path: Path) -> None:
        if unknown := self._unknown(names):
            logging.getLogger("fastsim").warning(
                "%s: these columns are not read: %s. The known ones are %s.",
                location(path),
                ", ".join(map(quoted, unknown[:20])) + ", ..." * (len(unknown) > 20),
                ", ".join((*self.required, *self.optional)),
            )

    def _unknown(self, names: Iterable[str]) -> list[str]:
        if self.unused is None:
            return []
        known = set(map(column_key, (*self.required, *self.optional, *self.unused)))
        return [name for name in dict.fromkeys(names) if column_key(name) not in known]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name[:200]).casefold())


def _likeness(name: str, column: str) -> float:
    first, second = _words(name), _words(column)
    if sorted("".join(first)) == sorted("".join(second)):  # letters or words in another order
        return 1.0
    return difflib.SequenceMatcher(None, "".join(first), "".join(second)).ratio()
