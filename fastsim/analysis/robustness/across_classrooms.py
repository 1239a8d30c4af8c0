"""The protocol's view across classrooms: paired differences, and how alike the classrooms rank the conditions."""

import polars as pl

from fastsim.analysis.robustness.long_form import against, classroom_means, tied_ranks
from fastsim.stats.paired_tests import EXACT_LIMIT, TOLERANCE, Floats, bootstrap_interval, holm, sign_flip_p

_SUMMARY = {
    "pairs": int,
    "difference": float,
    "low": float,
    "high": float,
    "same_sign": int,
    "p": float,
    "p_exact": bool,
}


def classroom_differences(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """For the observations of one arm: `condition`, `outcome`, the columns of _SUMMARY, and `p_holm`.

    `pairs` counts the classrooms with both runs valid; a condition with none has no row. Holm's family is the whole
    table. The resampling is seeded afresh for each row, so that a row does not depend on which others there are.
    """
    paired = against(classroom_means(observed), baseline).drop_nulls("difference")
    table = paired.group_by("condition", "outcome").agg("difference").sort("condition", "outcome")
    rows = [_summary(differences.to_numpy()) for differences in table["difference"]]
    summary = pl.DataFrame(rows, schema=_SUMMARY, orient="row")
    return table.drop("difference").hstack(summary).with_columns(p_holm=pl.Series(holm(summary["p"].to_numpy())))


def _summary(differences: Floats) -> tuple[object, ...]:
    count, mean = len(differences), float(differences.mean())
    mean = mean if abs(mean) > TOLERANCE else 0.0
    same_sign = int((differences * mean > 0).sum())
    low, high = bootstrap_interval(differences)
    return count, mean, low, high, same_sign, sign_flip_p(differences), count <= EXACT_LIMIT


def concordance(observed: pl.DataFrame) -> pl.DataFrame:
    """Kendall's W for the observations of one arm, with no tie correction: `outcome, classrooms, w`.

    Only classrooms that have every condition count. W is null for one classroom, or if no condition ever differs.
    """
    conditions = observed["condition"].n_unique()
    complete = classroom_means(observed).filter(pl.len().over("seed", "outcome") == conditions)
    rank_sums = (
        complete.with_columns(rank=tied_ranks("value").over("seed", "outcome") - (conditions + 1) / 2)
        .group_by("outcome", "condition")
        .agg(n=pl.len(), total=pl.col("rank").sum(), differs=(pl.col("rank") != 0).any())
    )
    n = pl.col("n").first()
    w = 12 * pl.col("total").pow(2).sum() / (n.cast(pl.Float64).pow(2) * (conditions**3 - conditions))
    return (
        rank_sums.group_by("outcome")
        .agg(classrooms=n, w=pl.when((n > 1) & pl.col("differs").any()).then(w))
        .sort("outcome")
    )
