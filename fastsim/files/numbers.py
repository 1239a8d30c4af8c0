"""Numbers as spreadsheets write them in different locales. A library needs the locale, which no file states."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from fastsim.files.text import TYPESET_MINUS

_LOOKALIKES = str.maketrans(
    dict.fromkeys(TYPESET_MINUS, "-")
    | dict.fromkeys("\xa0\u2009\u202f'’", " ")
    | dict(zip("０１２３４５６７８９．，＋", "0123456789.,+", strict=True))
)
_PLAIN = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)


def _tidy(text: str) -> str:
    return (text if text.isascii() and "'" not in text else text.translate(_LOOKALIKES)).strip()


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells use beyond doubt: 0,5 shows a comma, but 1,234 shows nothing."""
    tidied = {_tidy(cell) for cell in cells if len(cell) < 40}
    numbers = (match for cell in tidied if (match := _PLAIN.fullmatch(cell)) and not _AMBIGUOUS.fullmatch(cell))
    return {mark for match in numbers if (mark := match[1] or match[2])}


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
            raise ValueError("which is not a number. Write a plain one, such as -0.25, with no unit, % or brackets")
        text = text.replace(grouped["group"], "")
    number = Decimal(text.replace(",", "."))
    if not math.isfinite(float(number)):
        raise ValueError("which is too large. Check the value")
    return number
