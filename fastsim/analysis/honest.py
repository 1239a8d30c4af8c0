"""Paired differences whose intervals count the error of the shared answers as well as that of the classrooms."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fastsim.analysis.perturbing import Perturbation, perturbation
from fastsim.analysis.resimulation import OUTCOMES, classroom_cost, first_classrooms, simulate_again
from fastsim.analysis.uncertainty import answer_noise, classroom_noise, combined_interval
from fastsim.errors import InputError
from fastsim.experiment.design import BASELINE, Design
from fastsim.experiment.result import Result
from fastsim.files.text import place
from fastsim.files.validation import choose
from fastsim.model.layout import Array

BUDGET = 250_000
"""How much is simulated again, in runs of the default class."""
FEWEST_CLASSROOMS = 20
MOST_CELLS = 100
_TOO_LARGE = "classrooms only: the design is too large to assess the answers' error here"
_TOO_FEW = "classrooms only: too few valid runs to assess the answers' error"
_ALONE = "no interval: one classroom"


def intervals(result: Result, *, baseline: str = BASELINE) -> pl.DataFrame:
    """Each condition's last-day difference from the baseline in the same classroom, with its 95% interval.

    There is a row for each arm, point, condition and outcome. `low` and `high` cover what `method` says, and
    `classroom_low` and `classroom_high` the classrooms alone. `classroom_se` and `answer_se` are the two sources'
    standard errors. `substituted` counts the consultations that took the nearest stored message's answer.
    It calls no model.
    """
    from scipy.special import stdtrit

    design = result._design
    baseline = chosen_baseline(result, baseline)
    rows = _differences(result, baseline).with_columns(
        classroom_se=(pl.col("difference_variance") / pl.col("pairs")).sqrt()
    )
    margin = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, 0.975), nan_to_null=True) * rows["classroom_se"]
    rows = rows.with_columns(classroom_low=pl.col("difference") - margin, classroom_high=pl.col("difference") + margin)
    low, high = (rows[name].to_numpy().copy() for name in ("classroom_low", "classroom_high"))
    answer_se, methods = np.full(len(rows), np.nan), np.full(len(rows), _TOO_LARGE, object)
    per_cell = (len(design.conditions) - 1) * len(OUTCOMES)
    for cell, way, repeats in _repeats(result, baseline) if per_cell else ():
        methods[cell * per_cell : (cell + 1) * per_cell] = way.method
        for at, differences in enumerate(repeats, start=cell * per_cell):
            mean, pairs, variance = (rows[name][at] for name in ("difference", "pairs", "difference_variance"))
            answers = answer_noise(differences, jackknife=way.jackknife, classrooms=pairs)
            if answers is None or variance is None:
                methods[at] = _TOO_FEW
                continue
            both = combined_interval(mean, classrooms=classroom_noise(variance**0.5, pairs), answers=answers)
            low[at], high[at], answer_se[at] = both.ci_low, both.ci_high, both.answer_se
    return rows.select(
        *cell_columns(design),
        *("condition", "outcome", "pairs", "difference"),
        *(pl.Series(name, values, nan_to_null=True) for name, values in (("low", low), ("high", high))),
        "classroom_se",
        pl.Series("answer_se", answer_se, nan_to_null=True),
        *("classroom_low", "classroom_high"),
        method=pl.when(pl.col("pairs") > 1)
        .then(pl.Series(methods.tolist(), dtype=pl.String))
        .otherwise(pl.when(pl.col("pairs") == 1).then(pl.lit(_ALONE)).otherwise(pl.lit("no valid pair of runs"))),
        substituted="substituted_consultations",
    )


def cell_columns(design: Design) -> list[str]:
    return ["arm", *(["point"] if design.grid else []), *design.varied]


def chosen_baseline(result: Result, baseline: str) -> str:
    where, conditions = place(result.folder or "the result"), result._design.conditions
    if baseline == BASELINE and BASELINE not in conditions:
        raise InputError(f'{where}: there is no condition "none" to compare with. Add it, or choose another baseline.')
    return choose(baseline, conditions, what="baseline condition", source=where)


def _differences(result: Result, baseline: str) -> pl.DataFrame:
    """The summary's rows for the other conditions, in its order, with their differences from this baseline."""
    rows = result.summary.filter(pl.col("condition") != baseline, pl.col("outcome").is_in(OUTCOMES))
    if baseline == BASELINE:
        return rows
    if "runs" not in result.tables:
        raise InputError(
            f'{place(result.folder or "the result")}: a summary keeps only differences from "none". '
            'For another baseline, take "summary" out of "record" and run again.'
        )
    cell = ["arm", *(["point"] if result._design.grid else [])]
    means = result.scan("runs").filter("valid").group_by(*cell, "seed", "condition").agg(pl.mean(*OUTCOMES))
    paired = means.join(means.filter(condition=baseline), on=[*cell, "seed"], suffix="_baseline").sort("seed").collect()
    moments = pl.concat(
        paired.group_by(*cell, "condition").agg(
            outcome=pl.lit(name), pairs=pl.len().cast(pl.Int64), difference=gap.mean(), difference_variance=gap.var()
        )
        for name in OUTCOMES
        for gap in [pl.col(name) - pl.col(f"{name}_baseline")]
    )
    return (
        rows.drop("pairs", "difference", "difference_variance")
        .join(moments, on=[*cell, "condition", "outcome"], how="left", maintain_order="left")
        .with_columns(pl.col("pairs").fill_null(0))
    )


def _repeats(result: Result, baseline: str) -> Iterator[tuple[int, Perturbation, Array]]:
    """For each cell that the budget reaches: its differences under other answers, [finding, repeat, classroom]."""
    design, base = result._design, result._design.conditions.index(baseline)
    voices = [arm.voice for arm in design.arms.values()]
    ways = {voices.index(voice): perturbation(result._book, voice) for voice in voices}
    way_of = np.repeat([voices.index(voice) for voice in voices], design.points)
    costs = np.array([ways[number].repeats for number in way_of]) * classroom_cost(design)
    assessed = (costs > 0) & (costs.cumsum() * min(FEWEST_CLASSROOMS, len(design.seeds)) <= BUDGET)
    assessed &= (assessed.cumsum() <= MOST_CELLS) & (len(design.seeds) > 1)
    for cell in np.flatnonzero(costs == 0).tolist():
        yield cell, ways[way_of[cell]], np.empty(0)
    for number, way in ways.items():
        if way.table and (cells := np.flatnonzero(assessed & (way_of == number)).tolist()):
            some = first_classrooms(design, BUDGET / costs[assessed].sum())
            again = [simulate_again(some, way.table(repeat), cells).against(base) for repeat in range(way.repeats)]
            by_cell = np.delete(np.array(again), base, axis=3).transpose(2, 3, 4, 0, 1)
            for cell, differences in zip(cells, by_cell, strict=True):
                yield cell, way, differences.reshape(-1, *differences.shape[2:])
