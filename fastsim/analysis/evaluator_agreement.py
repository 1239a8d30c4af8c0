"""How the evaluators of result folders agree with each other, and with themselves."""

from collections.abc import Mapping
from dataclasses import asdict

import polars as pl

from fastsim.model.schema import SCORED
from fastsim.results.result import Result, design_of
from fastsim.stats.rater_agreement import compare_raters, repeatability

WIDEST = 20
_EXCHANGE = ["arm", "style", "message_type", "message", "sample", "reply"]
_AGREEMENT = {"items": int, **dict.fromkeys(("bias", "rho", "sign_agreement", "alpha"), float)}
_REPEATS = {"groups": int, "identical_groups": int, "sd": float, "alpha": float}
_KEYS = dict.fromkeys(("folder", "arm", "variable"), str)


def scored_exchanges(result: Result) -> pl.DataFrame:
    """The exchanges that have scores. Of arms that share their answers, the first stands for all."""
    sources = [arm.source for arm in design_of(result).arms.values()]
    arms = [name for at, name in enumerate(design_of(result).arms) if sources.index(sources[at]) == at]
    return result.exchanges.filter(pl.col("arm").is_in(arms), pl.col("raw_stress").is_not_null())


def side_by_side(scored: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each exchange that a folder shares with the first, by variable: its `delta` there, and the first's."""
    (_, first), *others = scored.items()
    frames = [
        exchanges.join(first, on=_EXCHANGE, maintain_order="left").select(
            pl.lit(name).alias("folder"),
            *_EXCHANGE,
            variable=pl.lit(variable),
            delta=f"raw_{variable}",
            first_delta=f"raw_{variable}_right",
            reason="reason",
            first_reason="reason_right",
        )
        for name, exchanges in others or [("", first.clear())]
        for variable in SCORED
    ]
    return pl.concat(frames)


def agreement_table(pairs: pl.DataFrame) -> pl.DataFrame:
    rows = [
        dict(zip(_KEYS, key, strict=True)) | asdict(compare_raters(group["delta"], group["first_delta"]))
        for key, group in pairs.partition_by(*_KEYS, as_dict=True).items()
    ]
    return pl.DataFrame(rows, _KEYS | _AGREEMENT)


def widest_disagreements(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each folder, the exchanges whose scores lie furthest from the first's, each with its worst variable."""
    return (
        pairs.with_columns(gap=(pl.col("delta") - pl.col("first_delta")).abs().round(12))
        .filter(pl.col("gap") > 0)
        .sort("gap", descending=True, maintain_order=True)
        .unique(["folder", "arm", "message", "reply"], keep="first", maintain_order=True)
        .group_by("folder", maintain_order=True)
        .head(WIDEST)
    )


def repeatability_table(scored: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Over the groups of identical inputs that an evaluator was given more than once."""
    rows = []
    for name, exchanges in scored.items():
        # Two styles that gave the same reply share one stored evaluation, which is no repeat.
        asked = exchanges.unique(["arm", "label", "message", "reply", "sample"], maintain_order=True)
        for (arm,), own in asked.partition_by("arm", as_dict=True).items():
            inputs = own.select(pl.struct("label", "message", "reply").rank("dense")).to_series()
            rows += [
                {"folder": name, "arm": arm, "variable": variable}
                | asdict(repeatability(own[f"raw_{variable}"], inputs))
                for variable in SCORED
            ]
    return pl.DataFrame(rows, _KEYS | _REPEATS)
