"""The protocol's view within a classroom: the same seed again, with other answers or under another arm."""

import polars as pl

from fastsim.analysis.robustness.long_form import against, in_arm, tied_ranks
from fastsim.design.design import DEFAULT_ARM
from fastsim.stats.paired_tests import TOLERANCE

_FINDING = ["seed", "condition", "outcome"]


def realization_spread(observed: pl.DataFrame, column: str) -> pl.DataFrame:
    """`column` over the default arm's realizations: `seed, condition, outcome, realizations, mean, sd, min, max`."""
    values = pl.col(column)
    groups = in_arm(observed, DEFAULT_ARM).drop_nulls(column).group_by(_FINDING)
    figures = {"mean": values.mean(), "sd": values.std(), "min": values.min(), "max": values.max()}
    return groups.agg(realizations=pl.len(), **figures).sort(_FINDING)


def arm_values(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Each arm's single run, the first realization, beside the default arm's.

    Columns: `arm, seed, condition, outcome, value, difference, default_value, default_difference, rho`, where `rho` is
    Spearman's correlation of the two arms over all conditions, or null if either arm ties them all.
    """
    single = against(observed.filter(pl.col("realization") == pl.col("realization").min().over("arm")), baseline)
    default = in_arm(single, DEFAULT_ARM).select(*_FINDING, default_value="value", default_difference="difference")
    others = single.filter(pl.col("arm").cast(pl.String) != DEFAULT_ARM).drop("realization")
    ranking = ["arm", "seed", "outcome"]
    return (
        others.join(default, on=_FINDING, maintain_order="left")
        .with_columns(rank=tied_ranks("value").over(ranking), default_rank=tied_ranks("default_value").over(ranking))
        .with_columns(rho=pl.corr("rank", "default_rank").over(ranking).fill_nan(None).clip(-1, 1))
        .drop("rank", "default_rank")
    )


def signs_kept(differences: pl.Expr, others: pl.Expr) -> pl.Expr:
    """How many have the sign of the other, or null if one side is 0 throughout, as when nobody consults the AI."""
    signed = (differences.abs() > TOLERANCE).any() & (others.abs() > TOLERANCE).any()
    return pl.when(signed).then((differences.sign() == others.sign()).sum())


def compare_arms(arms: pl.DataFrame, ranges: pl.DataFrame) -> pl.DataFrame:
    """`arm_values` summed up: `arm, seed, outcome, differences, signs_kept, rho, outside_range`.

    `ranges` is the `realization_spread` of the values. Both counts are out of `differences`, so they leave out the
    baseline. `outside_range` is null without repeated realizations.
    """
    compared = pl.col("difference").is_not_null() & pl.col("default_difference").is_not_null()
    outside = ~pl.col("value").is_between(pl.col("min") - TOLERANCE, pl.col("max") + TOLERANCE)
    return (
        arms.join(ranges.filter(pl.col("realizations") > 1), on=_FINDING, how="left")
        .group_by("arm", "seed", "outcome")
        .agg(
            differences=compared.sum(),
            signs_kept=signs_kept(pl.col("difference"), pl.col("default_difference")),
            rho=pl.col("rho").first(),
            outside_range=pl.when(pl.col("realizations").count() > 0).then((outside & compared).sum()),
        )
        .sort("arm", "seed", "outcome")
    )
