"""The verdict on each difference from the baseline: the study's rules, and then the error of the shared answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fastsim.analysis import Analysis, protocol
from fastsim.analysis.differences import EXCLUDES_ZERO
from fastsim.analysis.intervals import Coverage, Method, intervals, remarks
from fastsim.analysis.protocol import FINDING, SCALED, STUDY_SEED
from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, quoted
from fastsim.findings.blocks import Blocks, Table, Text, table_of
from fastsim.findings.formatting import by_outcome, cell, number, out_of, same_sign_out_of
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.results.result import Result, design_of
from fastsim.results.validity import TOO_MANY_INVALID, count_runs, keys_in, left_out

_RULES = (
    "The study calls a difference robust if (1) its bootstrap interval excludes 0 and nine classrooms in ten share its "
    "sign; (2) over repeats of one classroom it keeps its sign, and its mean is at least twice their SD; and (3) with "
    "the evaluator's deltas scaled by 0.3 it keeps its sign, and the conditions keep their order (ρ ≥ 0.8). It is "
    "consistent in direction if only ρ fails. The verdict to quote also needs the interval in this table to exclude 0. "
    "Any other difference is descriptive, and supports no conclusion."
)
_BOOTSTRAP = Method(Coverage.CLASSROOMS_ONLY, (", by a bootstrap: runs made elsewhere cannot show the answers' error",))
_INTERVAL = ("pairs", "difference", "low", "high", "coverage", "method")
_PASSED = pl.col("study_verdict").is_in(["robust", "consistent"])


@dataclass(frozen=True, kw_only=True)
class Robustness(Analysis):
    """What the protocol found. A null is something that the runs at hand cannot tell."""

    verdicts: pl.DataFrame
    """Each finding's interval, its three rules and its `verdict`: "robust", "consistent", "descriptive" or "undecided".
    `study_verdict` is that of the rules alone, which leave out the error of shared answers."""
    differences: pl.DataFrame
    """Each finding as the study tests it: its bootstrap interval over the classrooms, `same_sign`, `p` and `p_holm`."""
    recurrence: pl.DataFrame
    """The share of `classrooms` in which each finding passes each rule, and gets the `same_verdict` from the rules."""
    concordance: pl.DataFrame
    """Kendall's `w` for each outcome."""
    realizations: pl.DataFrame
    """The spread of each outcome over the realizations of each classroom that was repeated."""
    arms: pl.DataFrame
    """For each arm and outcome: the `signs_kept`, `rho`, and the values `outside_range` of the realizations."""
    runs: pl.DataFrame
    """The runs that were judged, and those left out as not `valid`."""
    focus: int
    """The seed of the classroom in which `verdicts` applies rules 2 and 3."""
    calls: int = 0
    """How many model calls were made."""

    def _findings(self, brief: bool) -> Blocks:
        yield from verdict_blocks(self, brief=brief)
        caption = "How alike the classrooms rank the conditions (Kendall's W)."
        yield from table_of("concordance", self.concordance, caption)
        if len(arms := self.arms.filter(seed=self.focus)):
            texts = [
                "no sign" if kept is None else f"{kept}/{count} {number(rho)} {cell(outside)}"
                for kept, count, rho, outside in arms["signs_kept", "differences", "rho", "outside_range"].rows()
            ]
            what = f"Arms in seed {self.focus}: signs kept, Spearman's rho, and values outside the realizations' range."
            yield Table("arms", self.arms, what, by_outcome(arms, texts, "arm"))
            if arms["signs_kept"].has_nulls():
                yield Text(
                    '"no sign": every difference is 0, as when nobody consults the AI. There is nothing to compare.'
                )


def tally(found: Robustness) -> str:
    robust, consistent = (len(found.verdicts.filter(verdict=word)) for word in ("robust", "consistent"))
    text = (
        f"{robust} of {len(found.verdicts)} differences from {found.baseline} are robust, "
        f"and {consistent} more are consistent in direction."
    )
    if overruled := len(found.verdicts.filter(_PASSED, verdict="descriptive")):
        text += (
            f" The study's protocol alone would count {overruled} more, whose intervals hold 0. Its bootstrap is too "
            "narrow with few classrooms, and leaves out the error of shared answers."
        )
    if unknown := len(found.verdicts.filter(_PASSED, verdict="undecided")):
        text += f" Another {unknown} pass the study's rules, but are undecided while their answers' error is unknown."
    return text


def verdict_blocks(found: Robustness, *, brief: bool = False) -> Blocks:
    table = found.verdicts
    columns: list[str | pl.Expr] = [*FINDING, "difference", "low", "high", same_sign_out_of("pairs").alias("same_sign")]
    columns += ["p", "p_holm", "rule_1", "rule_2", "rule_3", "study_verdict"]
    caption = f"Differences from {found.baseline} with 95% intervals. Rules 2 and 3 are applied in seed {found.focus}."
    if (table["classrooms"] > 1).any():
        columns.append(out_of("recurs", "classrooms").alias("recurs"))
        caption += ' "recurs" counts the classrooms in which they give the same study verdict.'
    if not brief:
        yield Text(_RULES)
    yield from table_of("verdicts", table, caption, *columns, "verdict")
    yield Text(tally(found))
    if brief and table["rule_3"].not_().any():
        yield Text(
            "Rule 3 asks for the same sign and the same order of conditions. A consistent difference keeps its sign."
        )
    yield from remarks(table)
    if table["rule_2"].has_nulls() or table["rule_3"].has_nulls():
        yield Text(
            'A rule shown as "–" cannot be told: rule 2 needs realizations, and rule 3 runs at scale 0.3 that differ.'
        )
    if not found.differences["p_exact"].all():
        yield Text("With this many classrooms, p is a seeded Monte Carlo estimate.")


def with_answers_error(found: Robustness, result: Result) -> Robustness:
    """A verdict of the study's rules stands only if the interval that counts the answers' error excludes 0 too."""
    source = design_of(result).arms[DEFAULT_ARM].source
    # A table without SDs states its deltas. One answer of a model only samples them.
    shares_answers = isinstance(source, ModelSource) and not source.shares_no_answers
    unknown = pl.col("low").is_null() | ((pl.col("coverage") == Coverage.CLASSROOMS_ONLY) & shares_answers)
    verdict = (
        pl.when(~EXCLUDES_ZERO)
        .then(pl.lit("descriptive"))
        .when(_PASSED & unknown)
        .then(pl.lit("undecided"))
        .otherwise("study_verdict")
    )
    wider = intervals(result, baseline=found.baseline).select(*FINDING, *_INTERVAL)
    verdicts = found.verdicts.update(wider, on=FINDING, include_nulls=True).with_columns(verdict=verdict)
    return replace(found, verdicts=verdicts)


def apply_protocol(
    runs: pl.DataFrame,
    *,
    baseline: str = BASELINE,
    outcomes: Sequence[str] = STUDY_OUTCOMES,
    focus: int | None = None,
    summary: pl.DataFrame | None = None,
) -> Robustness:
    """Judge `runs`, which have `arm`, `seed`, `realization`, `condition`, `valid` and the outcomes.

    Rule 1 reads the arm "default", rule 2 its realizations, and rule 3 the arm SCALED. `focus` is the classroom for the
    last two: by default the one with the most runs, and of several, seed 42 or the lowest. `summary` stands in for the
    focus's realizations where only their `condition, outcome, mean, sd, min, max` are known, and the baseline is the
    same in all of them.
    """
    counts = count_runs(runs.lazy())
    kept = runs.join(counts.filter(TOO_MANY_INVALID), on=keys_in(counts), how="anti", maintain_order="left")
    warnings = left_out(counts)
    observed = protocol.observations(kept, outcomes)
    default = protocol.in_arm(observed, DEFAULT_ARM)
    _check_labels(default, baseline, warnings)
    focus = _focus(runs, focus)
    differences = protocol.classroom_differences(default, baseline)
    ranges = protocol.realization_spread(default, "value")
    arms = protocol.arm_values(observed, baseline)
    spread = protocol.realization_spread(protocol.against(default, baseline), "difference")
    if summary is not None:
        spread = pl.concat([spread.remove(seed=focus), protocol.summarised(summary, default, baseline, focus)])
    judged = protocol.judge(differences, spread, protocol.in_arm(arms, SCALED), seeds=runs["seed"].unique())
    verdicts = judged.filter(pl.col("seed") == focus).drop("seed")
    recurrence = protocol.recurrence(judged, verdicts)
    recurs = (pl.col("same_verdict") * pl.col("classrooms")).round().cast(int)
    verdicts = (
        differences.with_columns(_BOOTSTRAP.columns())
        .select(*FINDING, *_INTERVAL, "same_sign", "p", "p_holm")
        .join(verdicts, on=FINDING, maintain_order="left")
        .join(recurrence.select(*FINDING, "classrooms", recurs=recurs), on=FINDING, maintain_order="left")
        .with_columns(verdict="study_verdict")
    )
    return Robustness(
        baseline=baseline,
        focus=focus,
        differences=_plain(differences),
        concordance=_plain(protocol.concordance(default)),
        realizations=_plain(ranges.filter(pl.col("realizations") > 1)),
        arms=_plain(protocol.compare_arms(arms, ranges)),
        verdicts=_plain(verdicts),
        recurrence=_plain(recurrence),
        runs=runs,
        warnings=warnings,
    )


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
