"""Sobol indices: the share of an outcome's variance that each parameter accounts for."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fastsim.errors import NEEDS_SALIB, InputError
from fastsim.stats.paired_tests import TOLERANCE, Floats

_RESAMPLES = 200
_INDICES = {"first": "S1", "total": "ST"}
_COLUMNS = [name + suffix for name in _INDICES for suffix in ("", "_low", "_high")]


def sobol_indices(outputs: ArrayLike, parameters: Sequence[str]) -> pl.DataFrame:
    """Each `parameter`'s `first` and `total` index, with the `_low` and `_high` of their 95% bootstrap intervals.

    `outputs` has one value for each point of `SALib.sample.sobol.sample`, in its order. A base sample with a NaN among
    its points is left out, and `base_samples` counts the others. The indices are null if the outcome does not vary.
    Estimates are not clipped to [0, 1].
    """
    samples = _base_samples(outputs, len(parameters))
    table = pl.DataFrame({"parameter": list(parameters), "base_samples": len(samples)})
    # The variance is estimated from each base sample's first and last point.
    if len(samples) < 2 or np.ptp(samples[:, [0, -1]]) <= TOLERANCE:
        return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _COLUMNS)
    try:
        from SALib.analyze import sobol
    except ImportError:
        raise InputError(NEEDS_SALIB) from None
    problem = {"num_vars": len(parameters), "names": list(parameters)}
    # SALib takes a seed of 0 for none, and then draws from numpy's global generator.
    found = sobol.analyze(problem, samples.ravel(), calc_second_order=False, num_resamples=_RESAMPLES, seed=1)
    columns = [found[key] + side * found[f"{key}_conf"] for key in _INDICES.values() for side in (0, -1, 1)]
    return table.with_columns(pl.Series(name, values) for name, values in zip(_COLUMNS, columns, strict=True))


def _base_samples(outputs: ArrayLike, parameters: int) -> Floats:
    """A row for each complete base sample."""
    values = np.asarray(outputs, dtype=np.float64)
    points = parameters + 2
    if not parameters or values.ndim != 1 or len(values) % points:
        raise InputError(
            f"A Sobol design of {parameters} parameter(s) has a multiple of {points} points, but there are "
            f"{values.size} outputs. Finish the sweep, and give one output for each point."
        )
    samples = values.reshape(-1, points)
    complete: Floats = samples[np.isfinite(samples).all(axis=1)]
    return complete
