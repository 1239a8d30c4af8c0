"""Paired differences whose intervals count the error of the shared answers as well as that of the classrooms."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from fastsim.analysis.answer_resampling import perturbation
from fastsim.analysis.arguments import Source, chosen_baseline, opened
from fastsim.analysis.differences import cell_columns, classroom_margins, paired_rows
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.execution.resimulate import (
    BUDGET,
    classroom_cost,
    first_classrooms,
    has_current_rules,
    judged_outcomes,
    simulate_stored,
)
from fastsim.model.arrays import Array
from fastsim.results.result import Result, design_of
from fastsim.stats.variance_components import VarianceComponent, answer_noise, joint_margin

FEWEST_CLASSROOMS = 20
"""So many are simulated again even where that exceeds the budget."""
MAX_ASSESSED_CELLS = 1_000
_OTHER_RULES = "classrooms only: these runs were made by another version of the rules"
_TOO_LARGE = f"classrooms only: the answers' error is assessed in the first {MAX_ASSESSED_CELLS:,} arms and points"
_TOO_FEW = "classrooms only: too few valid runs to assess the answers' error"


class Replicates(NamedTuple):
    """One finding under other answers."""

    differences: Array
    """[repeat, classroom]"""
    jackknife: bool
    substituted: int = 0
    """The condition's consultations, over all repeats, that took the nearest stored message's answer."""

    def noise(self, classrooms: int) -> VarianceComponent | None:
        return answer_noise(self.differences, jackknife=self.jackknife, classrooms=classrooms)


def intervals(result: Source, *, baseline: str = BASELINE) -> pl.DataFrame:
    """Each condition's last-day difference from the baseline in the same classroom, with its 95% interval.

    There is a row for each arm, point, condition and outcome. `low` and `high` cover what `method` says, and
    `classroom_low` and `classroom_high` the classrooms alone. `classroom_se` and `answer_se` are the two sources'
    standard errors. `substituted` counts the consultations that took the nearest stored message's answer in the
    result's own runs, and `substituted_again` those in the runs that were simulated again. It calls no model.

    Args:
        result: A result, or its folder.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 20}, "conditions": ["none", "affirming"]})
    >>> row = fastsim.intervals(result).filter(outcome="ai_dependence").row(0, named=True)
    >>> 0 < row["low"] < row["difference"] < row["high"]
    True
    """
    result = opened(result)
    return assess(result, chosen_baseline(result, baseline), design_of(result).seeds)[0]


def assess(result: Result, baseline: str, seeds: IntegerRanges) -> tuple[pl.DataFrame, dict[int, Replicates]]:
    """The `intervals` over these classrooms, and the repeats behind them by row."""
    design, rows = design_of(result), paired_rows(result, baseline, seeds)
    methods, repeats = _simulate_repeats(result, baseline, seeds)
    method = pl.Series(methods).gather(np.arange(design.cells).repeat(len(rows) // design.cells))
    noises = {at: repeat.noise(max(1, rows["pairs"][at])) for at, repeat in repeats.items()}
    again = [repeats[at].substituted if at in repeats else 0 for at in range(len(rows))]
    table = with_intervals(rows.with_columns(method=method), noises).select(
        *cell_columns(design),
        *design.varied,
        *("condition", "outcome", "pairs", "difference", "low", "high", "classroom_se", "answer_se"),
        *("classroom_low", "classroom_high", "method"),
        substituted="substituted_consultations",
        substituted_again=pl.Series(again, dtype=pl.Int64),
    )
    return table, repeats


def with_intervals(rows: pl.DataFrame, answers: Mapping[int, VarianceComponent | None]) -> pl.DataFrame:
    """Add intervals to `pairs, difference, difference_variance, method`. `answers` has the rows that were assessed."""
    classroom_se = (rows["difference_variance"] / rows["pairs"]).sqrt()
    alone = classroom_margins(rows)
    narrow = {"low": rows["difference"] - alone, "high": rows["difference"] + alone}
    low, high = (end.to_numpy().copy() for end in narrow.values())
    answer_se, unknown = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for at, noise in answers.items():
        mean, pairs, variance = (rows[name][at] for name in ("difference", "pairs", "difference_variance"))
        if noise is None or variance is None:
            unknown[at] = True
        else:
            half = joint_margin(VarianceComponent(variance / pairs, pairs - 1), noise)
            low[at], high[at], answer_se[at] = mean - half, mean + half, noise.variance**0.5
    wide = {"low": low, "high": high, "answer_se": answer_se}
    return rows.with_columns(
        *(pl.Series(name, values, nan_to_null=True) for name, values in wide.items()),
        *(end.alias(f"classroom_{name}") for name, end in narrow.items()),
        classroom_se=classroom_se,
        method=pl.when(pl.col("pairs") == 0)
        .then(pl.lit("no interval: no valid pair of runs"))
        .when(pl.col("pairs") == 1)
        .then(pl.lit("no interval: one classroom"))
        .when(pl.Series(unknown))
        .then(pl.lit(_TOO_FEW))
        .otherwise("method"),
    )


def _simulate_repeats(result: Result, baseline: str, seeds: IntegerRanges) -> tuple[list[str], dict[int, Replicates]]:
    """Each cell's method, and the repeats of each row in the first MAX_ASSESSED_CELLS that share answers."""
    design, base = design_of(result).changed(seeds=seeds), design_of(result).conditions.index(baseline)
    if not has_current_rules(design):
        return [_OTHER_RULES] * design.cells, {}
    sources = [arm.source for arm in design.arms.values()]
    ways = {number: perturbation(result, sources[number]) for number in map(sources.index, sources)}
    way_of = np.repeat([sources.index(source) for source in sources], design.points)
    costs = np.array([ways[number].repeats for number in way_of]) * classroom_cost(design)
    assessed = costs > 0
    assessed &= (assessed.cumsum() <= MAX_ASSESSED_CELLS) & (len(seeds) > 1) & (len(design.conditions) > 1)
    methods = [_TOO_LARGE if left else ways[n].method for n, left in zip(way_of, (costs > 0) & ~assessed, strict=True)]
    repeats: dict[int, Replicates] = {}
    outcomes = len(judged_outcomes(design))
    per_cell = (len(design.conditions) - 1) * outcomes
    for number, way in ways.items():
        if way.table and (cells := np.flatnonzero(assessed & (way_of == number)).tolist()):
            some = first_classrooms(design, max(FEWEST_CLASSROOMS, BUDGET / costs[assessed].sum()))
            again = [simulate_stored(result, some, way.table(repeat)).outcomes(cells) for repeat in range(way.repeats)]
            differences = np.delete([each.against(base) for each in again], base, axis=3).transpose(2, 3, 4, 0, 1)
            substituted = np.delete(np.sum([each.borrowed for each in again], axis=0), base, axis=1)
            for at, condition, outcome in np.ndindex(differences.shape[:3]):
                repeats[cells[at] * per_cell + condition * outcomes + outcome] = Replicates(
                    differences[at, condition, outcome], way.jackknife, int(substituted[at, condition])
                )
    return methods, repeats
