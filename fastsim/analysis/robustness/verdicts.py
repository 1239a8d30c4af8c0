"""The study's robustness protocol: three rules, and a verdict for each difference from the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fastsim.analysis.differences import EXCLUDES_ZERO
from fastsim.analysis.robustness import tables
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, quoted
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.results.validity import TOO_MANY_INVALID, count_runs, keys_in, left_out
from fastsim.stats.paired_tests import TOLERANCE

STUDY_SEED = 42
SCALED = "scale_0.3"
RHO_NEEDED = 0.8
_FINDING = ["condition", "outcome"]


@dataclass(frozen=True, kw_only=True)
class Robustness:
    """What the protocol found. A null is something that the runs at hand cannot tell."""

    focus: int
    """The seed of the classroom in which `verdicts` applies rules 2 and 3."""
    verdicts: pl.DataFrame
    """Each finding's three rules, its `verdict`, and whether it is `consistent` in direction."""
    differences: pl.DataFrame
    """Each finding over the classrooms, with its bootstrap interval, `same_sign`, `p` and `p_holm`."""
    recurrence: pl.DataFrame
    """The share of `classrooms` in which each finding passes each rule, and gets the `same_verdict`."""
    concordance: pl.DataFrame
    """Kendall's `w` for each outcome."""
    realizations: pl.DataFrame
    """The spread of each outcome over the realizations of each classroom that was repeated."""
    arms: pl.DataFrame
    """For each arm and outcome: the `signs_kept`, `rho`, and the values `outside_range` of the realizations."""
    runs: pl.DataFrame
    """The runs that were judged, and those left out as not `valid`."""
    sources: list[str] = field(default_factory=list)
    """Where the numbers came from."""
    calls: int = 0
    """How many model calls were made."""
    warnings: list[str] = field(default_factory=list)
    """The runs that were left out. A condition with over 5% of its runs not `valid` in an arm has no figures there."""


def apply_protocol(
    runs: pl.DataFrame,
    *,
    scaled_arm: str = SCALED,
    baseline: str = BASELINE,
    outcomes: Sequence[str] = STUDY_OUTCOMES,
    focus: int | None = None,
    summary: pl.DataFrame | None = None,
) -> Robustness:
    """Judge `runs`, which have `seed`, `condition` and the outcomes, and may have `arm`, `realization` and `valid`.

    Rule 1 reads the arm "default", rule 2 its realizations, and rule 3 `scaled_arm`, the arm at `evaluator_scale` 0.3.
    `focus` is the classroom for the last two: by default the one with the most runs, and of several, seed 42 or the
    lowest. `summary` stands in for the focus's realizations where only their
    `condition, outcome, mean, sd, min, max` are known, and the baseline is the same in all of them.
    """
    kept, warnings = runs, []
    if "valid" in runs:
        counts = count_runs(runs.lazy().cast({"valid": pl.Boolean}))
        kept = runs.join(counts.filter(TOO_MANY_INVALID), on=keys_in(counts), how="anti", maintain_order="left")
        warnings = left_out(counts)
    observed = tables.observations(kept, outcomes)
    default = tables.in_arm(observed, DEFAULT_ARM)
    _check_labels(default, baseline, warnings)
    focus = _focus(runs, focus)
    differences = tables.classroom_differences(default, baseline)
    ranges = tables.realization_spread(default, "value")
    arms = tables.arm_values(observed, baseline)
    spread = tables.realization_spread(tables.against(default, baseline), "difference")
    if summary is not None:
        spread = pl.concat([spread.filter(pl.col("seed") != focus), _summarised(summary, default, baseline, focus)])
    judged = judge(differences, spread, tables.in_arm(arms, scaled_arm), seeds=runs["seed"].unique())
    verdicts = judged.filter(pl.col("seed") == focus).drop("seed")
    return Robustness(
        focus=focus,
        differences=_plain(differences),
        concordance=_plain(tables.concordance(default)),
        realizations=_plain(ranges.filter(pl.col("realizations") > 1)),
        arms=_plain(tables.compare_arms(arms, ranges)),
        verdicts=_plain(verdicts),
        recurrence=_plain(_recurrence(judged, verdicts)),
        runs=runs,
        warnings=warnings,
    )


def judge(differences: pl.DataFrame, spread: pl.DataFrame, scaled: pl.DataFrame, *, seeds: pl.Series) -> pl.DataFrame:
    """The rules and the verdict for each of the `classroom_differences`, with rules 2 and 3 applied in each seed.

    `spread` is the `realization_spread` of the differences, and `scaled` the `arm_values` at scale 0.3. A rule that
    lacks its runs is null, and so is the verdict unless another rule fails. `consistent` means that only rho failed.
    """
    rule_1 = pl.when(pl.col("pairs") > 1).then(EXCLUDES_ZERO & (10 * pl.col("same_sign") >= 9 * pl.col("pairs")))
    one_sign = (pl.col("min") > 0) | (pl.col("max") < 0)
    rule_2 = pl.when(pl.col("realizations") > 1).then(one_sign & (pl.col("mean").abs() >= 2 * pl.col("sd") - TOLERANCE))
    keeps_sign = pl.col("difference") * pl.col("overall") > 0
    keeps_ranks = pl.col("rho") >= RHO_NEEDED - TOLERANCE
    directed = pl.col("rule_1") & pl.col("rule_2") & keeps_sign
    robust = directed & keeps_ranks
    place = ["seed", *_FINDING]
    return (
        differences.select(*_FINDING, overall="difference", rule_1=rule_1)
        .join(seeds.to_frame("seed"), how="cross")
        .join(spread.select(*place, rule_2=rule_2), on=place, how="left")
        .join(scaled.select(*place, "difference", "rho"), on=place, how="left")
        .select(
            *place,
            "rule_1",
            "rule_2",
            rule_3=keeps_sign & keeps_ranks,
            verdict=pl.when(robust).then(pl.lit("robust")).when(~robust).then(pl.lit("descriptive")),
            consistent=directed & ~keeps_ranks,
        )
        .sort(place)
    )


def _summarised(summary: pl.DataFrame, default: pl.DataFrame, baseline: str, focus: int) -> pl.DataFrame:
    """A summary of the focus's values as the `realization_spread` of its differences."""
    labels = {name: default.schema[name] for name in _FINDING}
    base = default.filter(seed=focus, condition=baseline).unique("outcome", keep="first")
    return (
        summary.cast(labels)  # type: ignore[arg-type]
        .join(base.select("seed", "outcome", "value"), on="outcome")
        .with_columns(pl.col("mean", "min", "max") - pl.col("value"))
        .with_columns(realizations=pl.lit(2, pl.get_index_type()))  # two or more
        .select("seed", *_FINDING, "realizations", "mean", "sd", "min", "max")
    )


def _recurrence(judged: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """How the verdicts would have come out had another classroom been the focus, among those that have all the runs."""
    focal = verdicts.select(*_FINDING, focal="verdict")
    shares = (
        judged.drop_nulls(["rule_2", "rule_3"])
        .join(focal, on=_FINDING)
        .group_by(_FINDING)
        .agg(
            pl.len().alias("classrooms"),
            pl.col("rule_2", "rule_3").mean(),
            robust=(pl.col("verdict") == "robust").mean(),
            consistent=pl.col("consistent").mean(),
            same_verdict=(pl.col("verdict") == pl.col("focal")).mean(),
        )
    )
    table = verdicts.select(_FINDING).join(shares, on=_FINDING, how="left", maintain_order="left")
    return table.with_columns(pl.col("classrooms").fill_null(0))


def _check_labels(default: pl.DataFrame, baseline: str, warnings: Sequence[str]) -> None:
    conditions = default["condition"].unique().cast(pl.String).to_list()
    if not conditions:
        cause = f'There is no valid run in the arm "{DEFAULT_ARM}". Check the runs\' "arm" and "valid".'
    elif baseline not in conditions:
        cause = f"There is no figure under {quoted(baseline)}. Add valid runs of it, or choose another baseline."
    elif len(conditions) == 1:
        cause = f"There are figures only under {quoted(baseline)}. Add valid runs of a condition to compare with it."
    else:
        return
    raise InputError(" ".join([cause, *warnings[-1:]]))


def _focus(runs: pl.DataFrame, chosen: int | None) -> int:
    if chosen is None:
        fullest = runs["seed"].mode().to_list()
        return STUDY_SEED if STUDY_SEED in fullest else int(min(fullest))
    if chosen not in runs["seed"].unique().to_list():
        raise InputError(f"There is no run with seed {chosen}. Choose one of the runs' classrooms.")
    return chosen


def _plain(table: pl.DataFrame) -> pl.DataFrame:
    """Labels as strings, which join with any other frame's."""
    return table.with_columns(pl.selectors.enum().cast(pl.String))
