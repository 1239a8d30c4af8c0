"""Tipping points: where along one parameter a finding changes its sign."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fastsim.analysis.arguments import named
from fastsim.design.checks import check_chances
from fastsim.design.design import Design
from fastsim.design.sweep_file import checked_range
from fastsim.errors import InputError
from fastsim.execution.resimulate import (
    BUDGET,
    classroom_cost,
    first_classrooms,
    judged_outcomes,
    mean_of_known,
    simulate_stored,
)
from fastsim.model.arrays import Array
from fastsim.results.result import Result, design_of
from fastsim.stats.paired_tests import TOLERANCE

STEPS = 41
_TAIL = 0.001
"""A sign counts as clear at this one-sided level, since each finding is looked at in every step."""
_SCAN = {"value": float, "condition": str, "outcome": str, "pairs": int, "difference": float, "sign": int}
_TIPS = {
    "condition": str,
    "outcome": str,
    "sign_below": str,
    **dict.fromkeys(("tips_at", "last_clear", "next_clear"), float),
}


def scanned_design(result: Result, arm: str, parameter: str, low: float | None, high: float | None) -> Design:
    """The result's design along one parameter, with those that it varied back at the values of its `[model]`."""
    design = design_of(result)
    if parameter == "students":
        raise InputError('A class of another size has other messages. Vary "students" in a [grid] instead.')
    if isinstance(design.parameters[parameter], bool | tuple | list):
        raise InputError(f'"{parameter}" is not one number, so it has no tipping point. Vary it in [arms] instead.')
    known = design.parameter_sampling.ranges.get(parameter) if design.parameter_sampling else design.grid.get(parameter)
    usual = (0, 2) if parameter == "evaluator_scale" else (min(known), max(known)) if known else (None, None)
    ends: list[Any] = [usual[0] if low is None else low, usual[1] if high is None else high]
    if None in ends:
        raise InputError(f'{named(result)}: this design has no range for "{parameter}". Give a low and a high value.')
    if parameter == "days":
        ends = [int(end) if float(end).is_integer() else end for end in ends]
    least, most = checked_range(parameter, ends, "options")
    steps = np.linspace(least, most, STEPS)
    values = np.unique(steps.round().astype(int) if parameter == "days" else steps.round(12))
    scanned = design.changed(grid={parameter: values.tolist()}, parameter_sampling=None)
    check_chances(scanned.changed(arms={arm: design.arms[arm]}), "options")
    return scanned


def scan(result: Result, design: Design, arm: str, baseline: str) -> pl.DataFrame:
    """`value, condition, outcome, pairs, difference, sign, substituted`, where `sign` is 0 unless it is clear."""
    from scipy.special import stdtrit

    (values,), first = design.grid.values(), list(design.arms).index(arm) * design.points
    some = first_classrooms(design, BUDGET / classroom_cost(design) / len(values))
    simulated = simulate_stored(result, some).outcomes(range(first, first + len(values)))
    differences = simulated.against(design.conditions.index(baseline))
    pairs, means = np.isfinite(differences).sum(axis=0), mean_of_known(differences, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        margins = stdtrit(pairs - 1, 1 - _TAIL) * np.sqrt(mean_of_known((differences - means) ** 2, 0) / (pairs - 1))
    signs = np.where(np.abs(means) > margins + TOLERANCE, np.sign(means), 0)
    outcomes = judged_outcomes(design)
    rows = [
        (values[step], design.conditions[condition], outcomes[outcome], pairs[at], means[at], int(signs[at]), taken)
        for at in np.ndindex(means.shape)
        for step, condition, outcome in [at]
        for taken in [simulated.substituted[step, condition]]
        if design.conditions[condition] != baseline
    ]
    return pl.DataFrame(rows, _SCAN | {"substituted": int}, orient="row").fill_nan(None)


def tipping_points(scanned: pl.DataFrame) -> pl.DataFrame:
    """A row for each change of a finding's sign, or one with no `tips_at` if it has none.

    It lies between the steps `last_clear` and `next_clear`. `sign_below` is the sign before it, or else throughout.
    """
    rows = [
        (*finding, *tip)
        for finding, steps in scanned.partition_by("condition", "outcome", as_dict=True).items()
        for tip in _tips(*(steps[name].to_numpy() for name in ("value", "difference", "sign")))
    ]
    return pl.DataFrame(rows, _TIPS, orient="row")


def _tips(values: Array, means: Array, signs: Array) -> Iterator[tuple[Any, ...]]:
    words, clear = {1: "higher", -1: "lower"}, np.flatnonzero(signs)
    flips = [(below, above) for below, above in pairwise(clear) if signs[below] != signs[above]]
    for below, above in flips:
        between = [at for at in range(below, above + 1) if np.isfinite(means[at])]
        zeros = [
            values[a] + (values[b] - values[a]) * means[a] / (means[a] - means[b])
            for a, b in pairwise(between)
            if (means[a] > 0) != (means[b] > 0)
        ]
        yield words[signs[below]], float(np.median(zeros)), values[below], values[above]
    if not flips:
        yield words[signs[clear[0]]] if len(clear) else "unclear", None, None, None
