"""Numbers and names as a reader meets them."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from fastsim.design.integer_ranges import IntegerRanges
from fastsim.errors import printable
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import label

OUTCOME_LABEL = pl.col("outcome").map_elements(label, pl.String)


def number(value: float | None, outcome: str = "", *, signed: bool = False, digits: int = 3) -> str:
    if value is None:
        return "–"
    text = f"{value:{'+' if signed else ''},.{digits - (outcome == 'absent')}f}"
    return (text.lstrip("+-") if value == 0 else text).replace("-", "−")


def numbers(rows: pl.DataFrame, column: str, *, signed: bool = True) -> pl.Series:
    """A column in words, with the digits of each row's `outcome`."""
    return pl.Series(column, [number(*pair, signed=signed) for pair in rows[column, "outcome"].rows()], pl.String)


def with_interval(rows: pl.DataFrame, column: str, *, signed: bool = True) -> pl.Expr:
    return pl.format("{} ({} to {})", *(numbers(rows, name, signed=signed) for name in (column, "low", "high")))


def rounded_up(text: str, size: float) -> str:
    """A margin that is too small to show is rounded up, since 0 would claim certainty."""
    return text if text.strip("0.") or size == 0 else f"{text[:-1]}1"


def with_margin(value: float | None, margin: float | None, outcome: str = "", *, digits: int = 3) -> str:
    """A difference, and half the width of its interval if it has one."""
    text = number(value, outcome, signed=True, digits=digits)
    return text if margin is None else f"{text} ±{rounded_up(number(margin, outcome, digits=digits), margin)}"


def by_outcome(rows: pl.DataFrame, texts: Iterable[str], *index: str) -> pl.DataFrame:
    """A text for each row, set out with a column for each outcome."""
    worded = rows.with_columns(text=pl.Series(list(texts), dtype=pl.String))
    return worded.pivot("outcome", index=index or "condition", values="text")


def out_of(part: str, whole: str, form: str = "{}/{}") -> pl.Expr:
    """Two columns as "3/6", or null where there was nothing to count."""
    return pl.when(pl.col(whole) > 0).then(pl.format(form, part, whole))


def same_sign_out_of(whole: str, form: str = "{}/{}") -> pl.Expr:
    """A `difference` of 0 has no sign that others could share."""
    return pl.when(pl.col("difference") != 0).then(out_of("same_sign", whole, form))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def noun(outcome: str) -> str:
    """An outcome's name within a sentence."""
    return {"ai_dependence": "AI dependence", "absent": "absence"}.get(outcome) or label(outcome).lower()


def heading(column: str) -> str:
    """A parameter keeps the spelling by which it is set."""
    return column if column in DECLARED or not column.isidentifier() or not column.islower() else label(column)


def setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def spans(numbers: IntegerRanges) -> str:
    words = [str(first) if count == 1 else f"{first}–{first + count - 1}" for first, count in numbers.root[:12]]
    return ", ".join(words) + ", …" * (len(numbers.root) > 12)


def excerpt(text: str | None, most: int = 700) -> str:
    text = (text or "").replace("\r\n", "\n")
    return printable(text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)")


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if value is None or isinstance(value, float):
        return number(value)
    return excerpt(value, 300) if isinstance(value, str) else setting(value)
