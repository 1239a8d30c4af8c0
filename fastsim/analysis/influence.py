"""How far a result's findings rest on its parameters."""

from dataclasses import dataclass

import polars as pl

from fastsim.analysis.comparison import Source, opened
from fastsim.analysis.pairing import chosen_baseline
from fastsim.analysis.ratings import chosen_arm
from fastsim.analysis.sampled import rank_correlations, stored_indices
from fastsim.analysis.tipping import scan, scanned_design, tipping_points
from fastsim.experiment.design import BASELINE, DEFAULT_ARM
from fastsim.files.validation import choose
from fastsim.model.parameters import DECLARED


@dataclass(frozen=True)
class Sensitivity:
    indices: pl.DataFrame | None
    """Of a Sobol design: arm, condition, outcome, of, parameter, n, and first and total with their intervals"""
    correlations: pl.DataFrame | None
    """Of a Latin hypercube: arm, condition, outcome, of, parameter, n, rho"""
    tipping_points: pl.DataFrame | None
    """parameter, condition, outcome, sign_below, tips_at, low, high"""
    scan: pl.DataFrame | None
    """parameter, value, condition, outcome, pairs, difference, sign, substituted"""
    sources: tuple[str, ...]


def sensitivity(
    result: Source,
    *,
    parameter: str = "evaluator_scale",
    low: float | None = None,
    high: float | None = None,
    arm: str = DEFAULT_ARM,
    baseline: str = BASELINE,
) -> Sensitivity:
    """Which parameters of a sampled design matter, and where along `parameter` each finding changes its sign.

    `low` and `high` default to 0 and 2 for `evaluator_scale`, and otherwise to the design's own range. It calls no
    model. A sampled design that has no baseline to compare with gets no tipping points.
    """
    result = opened(result)
    design, arm = result._design, chosen_arm(result, arm)
    parameter = choose(parameter, DECLARED, what="parameter", source="options")
    scanned = scanned_design(result, arm, parameter, low, high)
    tips = steps = None
    if not (design.sample and baseline == BASELINE and BASELINE not in design.conditions):
        steps = scan(result, scanned, arm, chosen_baseline(result, baseline))
        tips, steps = (t.select(pl.lit(parameter).alias("parameter"), pl.all()) for t in (tipping_points(steps), steps))
    return Sensitivity(stored_indices(result), rank_correlations(result), tips, steps, tuple(result.sources))
