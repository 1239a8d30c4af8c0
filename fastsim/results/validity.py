"""Runs that are not valid: how many a mean may leave out, and the words for those that it does.

Failures are rarely random. A counselor that refuses one message drops the very classes that send it most, so what
remains is biased.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from fastsim.results.tables import MOST_FAILED_PERCENT

MOST_LEFT_OUT_PERCENT = 5
NO_FIGURE = f"over {MOST_LEFT_OUT_PERCENT}% of the runs are not valid"
WHY_NOT_VALID = f"A run is not valid if over {MOST_FAILED_PERCENT}% of its consultations failed."
_MOST_NAMED = 8


def too_many(lacking: Any, whole: Any) -> Any:
    """Whether so many are lacking that the rest give no figure. It takes numbers, arrays or expressions."""
    return 100 * lacking > MOST_LEFT_OUT_PERCENT * whole


TOO_MANY_INVALID: pl.Expr = too_many(pl.col("invalid_runs"), pl.col("runs"))


def keys_in(rows: pl.DataFrame | pl.LazyFrame) -> list[str]:
    """The columns that tell apart the conditions in each arm and at each grid point."""
    return [name for name in ("arm", "point", "condition") if name in rows.collect_schema()]


def count_runs(runs: pl.LazyFrame) -> pl.DataFrame:
    """The counts that the functions below take: `runs` and `invalid_runs` for each of `keys_in`."""
    counts = runs.group_by(keys_in(runs)).agg(runs=pl.len(), invalid_runs=(~pl.col("valid")).sum())
    return counts.cast({"runs": pl.Int64, "invalid_runs": pl.Int64}).sort(keys_in(runs)).collect(engine="streaming")


def withhold(rows: pl.DataFrame, counts: pl.DataFrame, baseline: str, *figures: str) -> pl.DataFrame:
    """Null these `figures` where the row's condition or its baseline has too many invalid runs.

    The rows gain their condition's `invalid_runs`, and `no_figure`, which is the reason or else null.
    """
    words = pl.format("no figure: {} of the {} runs under {} are not valid", "invalid_runs", "runs", "condition")
    own, keys = pl.when(TOO_MANY_INVALID).then(words), keys_in(counts)
    of_baseline = pl.when(pl.col("condition") == baseline).then(own).max()
    reasons = counts.select(
        *keys, "invalid_runs", no_figure=own.fill_null(of_baseline.over(keys[:-1]) if keys[:-1] else of_baseline)
    )
    rows = rows.drop("invalid_runs", strict=False).join(reasons, on=keys, how="left", maintain_order="left")
    return rows.with_columns(pl.when(pl.col("no_figure").is_null()).then(pl.col(figures)))


def left_out(counts: pl.DataFrame) -> list[str]:
    """A sentence on the runs that figures leave out, and one on the conditions that have no figure."""
    apart = [name for name in keys_in(counts)[:-1] if counts[name].n_unique() > 1]
    invalid, sentences = counts.filter(pl.col("invalid_runs") > 0), []
    if len(some := invalid.filter(~TOO_MANY_INVALID)):
        sentences.append(f"The figures leave out runs that are not valid: {_listed(some, apart)}. {WHY_NOT_VALID}")
    if len(many := invalid.filter(TOO_MANY_INVALID)):
        biased = f"There is no figure where {NO_FIGURE}, since the rest would be biased"
        sentences.append(f"{biased}: {_listed(many, apart)}. {WHY_NOT_VALID}")
    return sentences


def _listed(counts: pl.DataFrame, apart: Sequence[str]) -> str:
    named = [
        f"{row['invalid_runs']:,} of {row['runs']:,} under {row['condition']}"
        + "".join(f" ({name} {row[name]})" for name in apart)
        for row in counts.head(_MOST_NAMED).iter_rows(named=True)
    ]
    rest = counts[_MOST_NAMED:]["invalid_runs"].sum()
    return ", ".join(named) + f", and {rest:,} more elsewhere" * bool(rest)
