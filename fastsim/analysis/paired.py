"""Paired differences from `none`, with intervals over classrooms."""

import polars as pl

from fastsim.experiment.design import BASELINE


def paired_differences(summary: pl.DataFrame) -> pl.DataFrame:
    """The rows of a summary that have a difference, with the `margin` of its 95% t interval if there is one."""
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    rows = summary.filter(pl.col("condition") != BASELINE, pl.col("pairs") > 0)
    t = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, 0.975), nan_to_null=True)
    return rows.with_columns(margin=t * (pl.col("difference_variance") / pl.col("pairs")).sqrt())
