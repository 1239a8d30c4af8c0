"""Paired differences from `none`, with intervals over classrooms."""

import polars as pl

from fastsim.experiment.design import BASELINE


def classroom_margins(rows: pl.DataFrame) -> pl.Series:
    """Half the width of each 95% t interval, from `pairs` and `difference_variance`. One classroom has none."""
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    t = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, 0.975), nan_to_null=True)
    return t * (rows["difference_variance"] / rows["pairs"]).sqrt()


def paired_differences(summary: pl.DataFrame) -> pl.DataFrame:
    """The rows of a summary that have a difference, with their `margin`."""
    rows = summary.filter(pl.col("condition") != BASELINE, pl.col("pairs") > 0)
    return rows.with_columns(margin=classroom_margins(rows))
