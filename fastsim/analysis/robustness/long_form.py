"""Runs in the long form that the robustness protocol reads, and their differences from a baseline."""

from collections.abc import Sequence

import polars as pl

from fastsim.design.design import DEFAULT_ARM
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.stats.paired_tests import TOLERANCE

"""Those that the study judged."""

_RUN = ("arm", "seed", "realization", "condition")
_DEFAULTS = {"arm": DEFAULT_ARM, "realization": 0, "valid": True}


def observations(runs: pl.DataFrame, outcomes: Sequence[str] = STUDY_OUTCOMES) -> pl.DataFrame:
    """One row for each outcome of each valid run: `arm, seed, realization, condition, outcome, value`.

    `runs` has `seed`, `condition` and the outcomes, and may have `arm`, `realization` and `valid`. Values that are
    null or not finite are left out. Arms, conditions and outcomes are enums, which sort as they first appear.
    """
    runs = runs.with_columns(**{name: pl.lit(value) for name, value in _DEFAULTS.items() if name not in runs.columns})
    labels = {name: runs[name].cast(pl.String).unique(maintain_order=True) for name in ("arm", "condition")}
    return (
        runs.filter(pl.col("valid").cast(pl.Boolean))
        .select(*_RUN, pl.col(outcomes).cast(pl.Float64))
        .with_columns(pl.col(name).cast(pl.String).cast(pl.Enum(order)) for name, order in labels.items())
        .unpivot(list(outcomes), index=list(_RUN), variable_name="outcome")
        .with_columns(pl.col("outcome").cast(pl.Enum(outcomes)))
        .filter(pl.col("value").is_finite())
        .sort(*_RUN, "outcome")
    )


def in_arm(observed: pl.DataFrame, arm: str) -> pl.DataFrame:
    """The rows of one arm, which may be none."""
    return observed.filter(pl.col("arm").cast(pl.String) == arm)


def classroom_means(observed: pl.DataFrame) -> pl.DataFrame:
    """Realizations averaged within each classroom, which is the unit of every test."""
    return observed.group_by("arm", "seed", "condition", "outcome", maintain_order=True).agg(pl.col("value").mean())


def against(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Adds each value's `difference` from the baseline condition in the same arm and classroom, or null.

    A realization is paired with the baseline's of the same number. A baseline that was run once, as one without a
    counselor may be, serves them all.
    """
    is_baseline = pl.col("condition").cast(pl.String) == baseline
    classroom = ["arm", "seed", "outcome"]
    base = pl.col("value").filter(is_baseline)
    reference = base.first().over(classroom)
    if "realization" in observed.columns:
        run_once = is_baseline.sum().over(classroom) == 1
        reference = pl.when(run_once).then(reference).otherwise(base.first().over(*classroom, "realization"))
    difference = pl.col("value") - reference
    # Rounding must not give a sign to a difference of zero.
    exact = pl.when(difference.abs() <= TOLERANCE).then(0.0).otherwise(difference)
    return observed.with_columns(difference=pl.when(~is_baseline).then(exact))


def tied_ranks(column: str) -> pl.Expr:
    """Ranks with ties averaged, where values that differ only by rounding are tied."""
    return pl.col(column).round(12).rank("average")
