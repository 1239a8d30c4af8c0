"""How far a result's findings rest on its parameters."""

from dataclasses import dataclass, field

import polars as pl

from fastsim.analysis.arguments import Source, chosen_arm, chosen_baseline, opened
from fastsim.analysis.sensitivity.indices import rank_correlations, stored_indices
from fastsim.analysis.sensitivity.tipping_points import scan, scanned_design, tipping_points
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.files.validation import choose
from fastsim.model.parameters import DECLARED
from fastsim.results.result import design_of


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """Which parameters a result's findings rest on. A table that the design cannot give is None."""

    indices: pl.DataFrame | None
    """Of a Sobol design: each parameter's `first` and `total` index for each finding, with 95% intervals."""
    correlations: pl.DataFrame | None
    """Of a Latin hypercube: Spearman's `rho` of each parameter with each finding."""
    tipping_points: pl.DataFrame | None
    """Where each finding changes its sign: `tips_at`, between the steps `last_clear` and `next_clear`."""
    scan: pl.DataFrame | None
    """Each finding's `difference` and clear `sign` at each `value` of the parameter."""
    sources: list[str]
    """Where the numbers came from."""
    warnings: list[str] = field(default_factory=list)
    """Each parameter of the grid that the scan holds at a value which the grid lacks."""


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
    design, arm = design_of(result), chosen_arm(result, arm)
    parameter = choose(parameter, DECLARED, what="parameter", source="options")
    scanned = scanned_design(result, arm, parameter, low, high)
    tips = steps = None
    if not (design.parameter_sampling and baseline == BASELINE and BASELINE not in design.conditions):
        steps = scan(result, scanned, arm, chosen_baseline(result, baseline))
        tips, steps = (t.select(pl.lit(parameter).alias("parameter"), pl.all()) for t in (tipping_points(steps), steps))
    return Sensitivity(
        indices=stored_indices(result),
        correlations=rank_correlations(result),
        tipping_points=tips,
        scan=steps,
        sources=result.sources,
        warnings=[
            f"The scan holds {name} at {design.parameters[name]}, its value in [model], which is not in the grid."
            for name, values in design.grid.items()
            if steps is not None
            and not design.parameter_sampling
            and name != parameter
            and design.parameters[name] not in values
        ],
    )
