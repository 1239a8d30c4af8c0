"""Paired differences from `none`, with intervals over classrooms."""

import polars as pl

from fastsim.counsel.voices import ModelVoice, Voice
from fastsim.experiment.design import BASELINE


def classroom_margins(rows: pl.DataFrame) -> pl.Series:
    """Half the width of each 95% t interval, from `pairs` and `difference_variance`. One classroom has none."""
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    t = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, 0.975), nan_to_null=True)
    return t * (rows["difference_variance"] / rows["pairs"]).sqrt()


def paired_differences(summary: pl.DataFrame, voice: Voice) -> pl.DataFrame:
    """The rows of one arm's summary that have a difference, with their `margin`.

    The margin is null where classrooms share answers. It would leave out the answers' error, often the larger by far.
    """
    rows = summary.filter(pl.col("condition") != BASELINE, pl.col("pairs") > 0)
    fresh = isinstance(voice, ModelVoice) and voice.samples == "fresh"
    return rows.with_columns(margin=classroom_margins(rows) if fresh else pl.lit(None, pl.Float64))
