"""Numbers and names as a reader meets them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from fastsim.design.integer_ranges import IntegerRanges
from fastsim.errors import printable
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import ACCESS_COLUMNS, label

OUTCOME_LABEL = pl.col("outcome").map_elements(lambda name: heading(name), pl.String)
BY_ACCESS = pl.col("outcome").is_in(ACCESS_COLUMNS)
"""Whether a row is of only the students with access to the AI, or of only the others."""
_MOST_DECIMALS = 5


def supported_digits(margin: float | None, outcome: str = "") -> int:
    """The decimals of a number with this margin: down to the margin's first digit, or its second after a 1 or 2."""
    if not margin or not math.isfinite(margin):
        return 2 if outcome == "absent" else 3
    return min(max(0, -math.floor(math.log10(abs(margin) / 3))), _MOST_DECIMALS)


def number(value: float | None, outcome: str = "", *, signed: bool = False, digits: int | None = None) -> str:
    if value is None:
        return "–"
    text = f"{value:{'+' if signed else ''},.{supported_digits(None, outcome) if digits is None else digits}f}"
    return (text.lstrip("+-") if value == 0 else text).replace("-", "−")


def _figures(rows: pl.DataFrame, column: str) -> Iterator[tuple[float | None, float | None, str]]:
    """Each value with its margin and outcome. The margin is `COLUMN_margin`, or else from `low` and `high`."""
    margins = rows[own] if (own := f"{column}_margin") in rows else (rows["high"] - rows["low"]) / 2
    return zip(rows[column], margins, rows["outcome"] if "outcome" in rows else [""] * len(rows), strict=True)


def to_margin(rows: pl.DataFrame, column: str, *, signed: bool = True) -> pl.Series:
    """A column in words, with the digits that each row's interval supports."""
    figures = _figures(rows, column)
    texts = [number(value, signed=signed, digits=supported_digits(margin, name)) for value, margin, name in figures]
    return pl.Series(column, texts, pl.String)


def with_interval(rows: pl.DataFrame, column: str, *, signed: bool = True) -> pl.Expr:
    return pl.format("{} ({} to {})", *(to_margin(rows, name, signed=signed) for name in (column, "low", "high")))


def range_of(rows: pl.DataFrame) -> str:
    """From the least of several estimates of one `difference` to the most, each with its margin and its `source`."""
    rows = rows.drop_nulls("difference").sort("difference", maintain_order=True)
    texts = [f"{text} under {source}" for text, source in zip(with_margins(rows), rows["source"], strict=True)]
    return " to ".join(dict.fromkeys([*texts[:1], *texts[-1:]])) or "no figure"


def with_margin(value: float | None, margin: float | None, outcome: str = "", *, signed: bool = True) -> str:
    """A difference, and half the width of its interval if it has one. That is rounded up, so it never claims more.

    Where the rounded figures would seem to hold 0 and the interval does not, they get more digits.
    """
    if margin is None or value is None:
        return number(value, outcome, signed=signed)
    for digits in range(supported_digits(margin, outcome), _MOST_DECIMALS + 1):
        size, half = round(abs(value) * 10**digits), math.ceil(margin * 10**digits * (1 - 1e-9))
        if not 0 < margin < abs(value) or half < size:
            break
    return f"{number(value if size else 0, signed=signed, digits=digits)} ±{number(half / 10**digits, digits=digits)}"


def with_margins(rows: pl.DataFrame, column: str = "difference", *, signed: bool = True) -> list[str]:
    return [with_margin(*figure, signed=signed) for figure in _figures(rows, column)]


def by_outcome(rows: pl.DataFrame, texts: Iterable[str], *index: str) -> pl.DataFrame:
    """A text for each row, set out with a column for each outcome."""
    apart = pl.col("outcome").replace({name: f"{name} (outcome)" for name in index or ["condition"]})
    worded = rows.with_columns(apart, text=pl.Series(list(texts), dtype=pl.String))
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
    return {"ai_dependence": "AI dependence", "absent": "absence"}.get(outcome) or heading(outcome).lower()


def heading(column: str) -> str:
    """A parameter keeps the spelling by which it is set, and so does a rule's count."""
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
