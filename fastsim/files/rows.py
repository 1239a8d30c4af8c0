"""One row of a user's table: how its columns are recognised by name, and how its numbers are read.

Spreadsheets write numbers by locale. A library would need to be told the locale, which no file states.
"""

import difflib
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, quoted
from fastsim.files.text import TYPESET_MINUS

_LOOKALIKES = str.maketrans(
    dict.fromkeys(TYPESET_MINUS, "-")
    | dict.fromkeys("\xa0\u2009\u202f'’", " ")
    | dict(zip("０１２３４５６７８９．，＋", "0123456789.,+", strict=True))
)
_PLAIN = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_NOT_KNOWN = re.compile(r"[-?.\s]*|#?n[/.]?a\.?|<na>|nan|null|none|missing|unknown|k\. ?a\.", re.IGNORECASE)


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

    def knows(self, column: str) -> bool:
        """Whether the cell is neither blank nor a mark for a missing value, such as n/a or a dash."""
        return not _NOT_KNOWN.fullmatch(_tidy(self.text(column)))

    def text(self, column: str) -> str:
        """The cell's text, which is empty if the cell is blank or the column is absent."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """The cell as a finite number. 20% is 0.2."""
        return float(self._exact(column))

    def within(self, column: str, low: float = 0, high: float = 1) -> float:
        if not low <= (value := self.number(column)) <= high:
            raise self.error(f'"{column}" is {value:g}, but must be from {low:g} to {high:g}.')
        return value + 0.0  # never -0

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
            if not whole and (text := self.text(column)).endswith(("%", "％")):
                return parse_number(text[:-1], self.decimal_mark) / 100
            return parse_number(self.text(column), self.decimal_mark, whole=whole)
        except ValueError as error:
            raise self.error(f'"{column}" is {quoted(self.text(column))}, {error}.') from None


def column_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return "".join(_words(name))


class Columns(NamedTuple):
    """What a reader asks of a table. `unused` are the columns that it expects and has no use for; None is any.

    With `others`, every other named column is read too, under the file's own name for it. So is the first
    column without a name, if `unused` lists "".
    """

    required: Sequence[str]
    optional: Sequence[str]
    unused: Sequence[str] | None
    others: bool = False

    @property
    def known(self) -> list[str]:
        return [*self.required, *self.optional, *(self.unused or ())]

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
            needed, found = ", ".join(self.required), ", ".join(map(quoted, names[:20]))
            raise InputError(
                f'{where}: there is no column "{missing[0]}". The columns needed are {needed}. It has {found}.'
            )
        taken, known = set(positions.values()), set(map(column_key, self.known))
        for position, name in enumerate(map(str.strip, names if self.others else ())):
            if position not in taken and (name or "" in known):
                is_repeat = positions.setdefault(name, position) != position
                if is_repeat and name and column_key(name) in known:
                    raise InputError(f"{where}: the column {quoted(name)} appears twice. Keep one.")
                if is_repeat and name:
                    positions[f"{name} (column {position + 1})"] = position
        return positions

    def warn_of_unknown(self, names: Iterable[str], path: Path) -> None:
        if not self.others and (unknown := self._unknown(names)):
            known = ", ".join((*self.required, *self.optional))
            logging.getLogger("fastsim").warning(
                "%s: these columns are not read: %s. The known ones are %s.", location(path), listed(unknown), known
            )

    def _unknown(self, names: Iterable[str]) -> list[str]:
        if self.unused is None:
            return []
        known = set(map(column_key, self.known))
        return [name for name in dict.fromkeys(names) if column_key(name) not in known]


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:20])) + ", ..." * (len(names) > 20)


def notify(path: Path, reading: str, *, is_important: bool) -> None:
    """Say how a file was read. What is important is logged as a warning, so that Python shows it too."""
    level = logging.WARNING if is_important else logging.INFO
    logging.getLogger("fastsim").log(level, "%s: %s", location(path), reading, extra={"is_notice": True})


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name[:200]).casefold())


def _likeness(name: str, column: str) -> float:
    first, second = _words(name), _words(column)
    if sorted("".join(first)) == sorted("".join(second)):  # letters or words in another order
        return 1.0
    return difflib.SequenceMatcher(None, "".join(first), "".join(second)).ratio()


def _tidy(text: str) -> str:
    return (text if text.isascii() and "'" not in text else text.translate(_LOOKALIKES)).strip()


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """A file's one decimal mark, as far as its cells show it beyond doubt: 0,5 shows a comma, but 1,234 shows nothing.

    With no example, a point is presumed, except where semicolons hint at commas.
    """
    tidied = {_tidy(cell) for cell in cells if len(cell) < 40}
    numbers = (match for cell in tidied if (match := _PLAIN.fullmatch(cell)) and not _AMBIGUOUS.fullmatch(cell))
    marks = {mark for match in numbers if (mark := match[1] or match[2])} or (set() if delimiter == ";" else {"."})
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, decimal_mark: str | None, *, whole: bool = False) -> Decimal:
    """The exact value of a cell in a file with this decimal mark (None if unknown). A ValueError says what is wrong.

    Where a `whole` number is wanted, 1,200 can only be thousands.
    """
    text = _tidy(text)
    if (doubt := _AMBIGUOUS.fullmatch(text)) and doubt[1] != decimal_mark:
        thousands = text.replace(doubt[1], "")
        if whole and (decimal_mark or not text.endswith("000")):
            return Decimal(thousands)
        fraction = text.replace(doubt[1], decimal_mark or doubt[1]).rstrip("0").rstrip(".,")
        if fraction == text:  # with three decimals it would be in doubt again
            fraction += "0"
        raise ValueError(f"which could be a fraction or thousands. Write {fraction} or {thousands}")
    if not _PLAIN.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(text)):
            raise ValueError("which is not a number. Write a plain one, such as 0.25, with no unit or brackets")
        text = text.replace(grouped["group"], "")
    number = Decimal(text.replace(",", "."))
    if not math.isfinite(float(number)):
        raise ValueError("which is too large. Check the value")
    return number
