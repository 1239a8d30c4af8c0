"""Which parameters matter in a sampled design."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fastsim.design.mixes import BASELINE
from fastsim.execution.resimulate import judged_outcomes
from fastsim.model.arrays import Array
from fastsim.results.result import Result, design_of
from fastsim.stats.rater_agreement import compare_raters
from fastsim.stats.sobol import sobol_indices


def _outputs(result: Result) -> Iterator[tuple[dict[str, Any], Array]]:
    """Each finding's value at each point: a style's difference from `none` if there is that, or else its mean."""
    paired = BASELINE in design_of(result).conditions
    rows = result.summary.filter(pl.col("outcome").is_in(judged_outcomes(design_of(result))))
    for (arm, condition, outcome), points in rows.partition_by("arm", "condition", "outcome", as_dict=True).items():
        of = "difference" if paired and condition != BASELINE else "mean"
        yield {"arm": arm, "condition": condition, "outcome": outcome, "of": of}, points[of].to_numpy()


def stored_indices(result: Result) -> pl.DataFrame | None:
    """The Sobol indices of a folder with a Sobol design, or else None.

    Columns: arm, condition, outcome, of ("difference" from `none`, or "mean"), and those of
    `sobol_indices`. The indices are null where the outcome does not vary.
    """
    design = design_of(result)
    if design.parameter_sampling is None or design.parameter_sampling.method != "sobol":
        return None
    return pl.concat(
        sobol_indices(outputs, list(design.grid)).select(*(pl.lit(v).alias(k) for k, v in finding.items()), pl.all())
        for finding, outputs in _outputs(result)
    )


def rank_correlations(result: Result) -> pl.DataFrame | None:
    """Spearman's rho of each parameter with each finding over a Latin hypercube's points, or None without one."""
    design = design_of(result)
    if design.parameter_sampling is None or design.parameter_sampling.method != "latin":
        return None
    rows = [
        {**finding, "parameter": name, "points": found.items, "rho": found.rho}
        for finding, outputs in _outputs(result)
        for name, values in design.grid.items()
        for found in [compare_raters(np.array(values), outputs)]
    ]
    return pl.DataFrame(rows, schema_overrides={"rho": pl.Float64})
