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
    """Find which parameters matter, and where along one of them each difference from the baseline changes its sign.

    The first needs a design with a `[sample]` table, and the second one with a baseline. It calls no model.

    Args:
        result: A result, or its folder.
        parameter: The parameter along which to look for changes of sign, by dotted name.
        low: Its least value. Default: 0 for `evaluator_scale`, and otherwise the design's least.
        high: Its greatest value. Default: 2 for `evaluator_scale`, and otherwise the design's greatest.
        arm: Which arm to use, if the design has several variants of its settings.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 20}, "conditions": ["none", "affirming"]})
    >>> found = fastsim.sensitivity(result, parameter="threshold", low=0.3, high=0.7)
    >>> found.scan["value"].min(), found.scan["value"].max()
    (0.3, 0.7)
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
