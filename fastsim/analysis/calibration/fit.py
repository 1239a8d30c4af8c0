"""Fitting an evaluator's scale to people's ratings, and simulating with it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fastsim.analysis.answer_resampling import REDRAWS, perturbation
from fastsim.analysis.arguments import Source, chosen_arm, chosen_baseline, named, opened
from fastsim.analysis.calibration.rating_sheets import items, read_ratings
from fastsim.analysis.differences import cell_columns
from fastsim.analysis.intervals import with_intervals
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.execution.resimulate import (
    BUDGET,
    MAX_CALIBRATION_POINTS,
    classroom_cost,
    first_classrooms,
    judged_outcomes,
    mean_of_known,
    simulate_stored,
    stored_answers,
)
from fastsim.files.paths import user_path
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import SCORED
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import cell_keys
from fastsim.stats.rater_agreement import compare_raters, fit_scale, repeatability
from fastsim.stats.variance_components import added, answer_noise

_FIGURES = ("bias", "rho", "sign_agreement", "alpha", "raters_alpha", "scale", "scale_low", "scale_high")


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The evaluator against people's ratings, and the findings at the scale that fits them."""

    scales: pl.DataFrame
    """For each variable, the agreement with the raters and the fitted `scale`, which is null if ratings are too few."""
    differences: pl.DataFrame
    """Each finding `as_scored`, and `calibrated` with its 95% interval."""
    sources: list[str]
    """Where the numbers came from."""


def calibrate(
    result: Source, *, ratings: str | Path | Sequence[str | Path], arm: str = DEFAULT_ARM, baseline: str = BASELINE
) -> Calibration:
    """Scale the evaluator's scores to fit people's ratings, and simulate again with the scaled scores.

    It calls no model. Each variable gets its own scale, which multiplies the design's `evaluator_scale`.

    Args:
        result: The result that the ratings were exported from, or its folder.
        ratings: The sheets of `export_ratings`, filled in: a file for each rater, or one with a `rater` column.
        arm: Which arm to use, if the design has several variants of its settings.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> import polars as pl
    >>> design = {"seeds": {"count": 5}, "conditions": ["none", "affirming"], "backend": "mock", "samples": 2}
    >>> scored = fastsim.sweep(design, cache_dir="cache")
    >>> sheet = fastsim.export_ratings(scored, out="blank.csv", count=10)
    >>> sheet.with_columns(stress=pl.lit(-0.1)).write_csv("rated.csv")  # a rater's part, made up
    >>> fastsim.calibrate(scored, ratings="rated.csv").scales.drop_nulls("scale")["variable"].to_list()
    ['stress']
    """
    result = opened(result)
    arm, baseline = chosen_arm(result, arm), chosen_baseline(result, baseline)
    paths = [user_path(path) for path in ([ratings] if isinstance(ratings, str | Path) else ratings)]
    if not paths:
        raise InputError("There are no ratings. Name one file or more.")
    if design_of(result).points > MAX_CALIBRATION_POINTS:
        raise InputError(
            f"{named(result)}: calibration takes a design of up to {MAX_CALIBRATION_POINTS} points. Use a smaller one."
        )
    scored = items(result, arm)
    rated = read_ratings(paths, scored["item"].to_list())
    scales = fit_scales(scored, rated)
    origin = (
        f"The scales are fitted to {rated['rater'].n_unique():,} rater(s) of {rated['item'].n_unique():,} exchanges."
    )
    return Calibration(
        scales=scales, differences=_simulate(result, arm, baseline, scales), sources=[*result.sources, origin]
    )


def fit_scales(scored: pl.DataFrame, rated: pl.DataFrame) -> pl.DataFrame:
    people = rated.group_by("item", maintain_order=True).agg(pl.mean(*SCORED))
    both = scored.join(people, on="item", suffix="_rated", maintain_order="left")
    rows = []
    for name in SCORED:
        ours, theirs = both[name].to_numpy(), both[f"{name}_rated"].to_numpy()
        fit, among = fit_scale(ours, theirs), repeatability(rated[name].to_numpy(), rated["item"].to_numpy())
        fitted = {"raters_alpha": among.alpha, "scale": fit.scale, "scale_low": fit.low, "scale_high": fit.high}
        # One rating fits any scale exactly, so without an interval there is no scale.
        rows.append({"variable": name, **asdict(compare_raters(ours, theirs)), **fitted})
        rows[-1]["scale"] = None if fit.low is None else fit.scale
    return pl.DataFrame(rows, {"variable": str, "items": int} | dict.fromkeys(_FIGURES, float))


def _simulate(result: Result, arm: str, baseline: str, scales: pl.DataFrame) -> pl.DataFrame:
    design, base = design_of(result), design_of(result).conditions.index(baseline)
    cells = np.arange(design.points) + list(design.arms).index(arm) * design.points
    others = np.delete(np.arange(len(design.conditions)), base)
    stored, way = (
        stored_answers(internals(result).answer_index),
        perturbation(internals(result).answer_index, design.arms[arm].source),
    )
    factors = scales["scale"].fill_null(1).to_numpy()
    errors = ((scales["scale_high"] - scales["scale"]) / 1.96).fill_null(0).to_numpy()
    affordable = BUDGET / classroom_cost(design) / len(cells)
    many, few = (first_classrooms(design, affordable / share) for share in (4, way.repeats + REDRAWS))

    def scaled(table: AnswerTable, by: Array) -> AnswerTable:
        return table._replace(deltas=table.deltas * by)

    def by_finding(values: Array) -> Array:
        return values[:, :, others].reshape(len(values), -1).T

    def repeats(tables: list[AnswerTable]) -> Array:
        return np.stack(
            [by_finding(simulate_stored(result, few, t).outcomes(cells.tolist()).against(base)) for t in tables], axis=1
        )

    before, after = (
        simulate_stored(result, many, table).outcomes(cells.tolist()) for table in (stored, scaled(stored, factors))
    )
    values = by_finding(after.against(base))
    draws = np.random.default_rng(0).normal(factors, errors, (REDRAWS, len(factors)))
    sources = [(repeats([scaled(stored, draw) for draw in draws]), False)]
    if way.table:
        sources.append((repeats([scaled(way.table(k), factors) for k in range(way.repeats)]), way.jackknife))
    noises = {
        at: added(*(answer_noise(each[at], jackknife=kind, classrooms=len(many.seeds)) for each, kind in sources))
        for at in range(len(values))
    }
    cell, condition, outcome = np.indices((len(cells), len(others), len(judged_outcomes(design)))).reshape(3, -1)
    known = pl.Series(values, nan_to_null=True).arr.to_list().list
    rows = cell_keys(design, cells[cell], others[condition]).with_columns(
        outcome=pl.Series(judged_outcomes(design)).gather(outcome),
        pairs=np.isfinite(values).sum(axis=1),
        as_scored=pl.Series(mean_of_known(by_finding(before.against(base)), 1), nan_to_null=True),
        difference=known.mean(),
        difference_variance=known.var(),
        method=pl.lit(f"the fitted scales, and {way.method}"),
        substituted=after.substituted[cell, others[condition]],
    )
    return with_intervals(rows, noises).select(
        *cell_columns(design),
        *design.varied,
        *("condition", "outcome", "pairs", "as_scored"),
        pl.col("difference").alias("calibrated"),
        *("low", "high", "method", "substituted"),
    )
