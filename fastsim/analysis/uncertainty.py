"""Intervals that count the noise of the stored answers as well as that of the classrooms.

Classrooms that share a few stored answers all inherit those answers' error, and more classrooms do not average it out.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastsim.analysis.inference import Floats
from fastsim.errors import InputError


@dataclass(frozen=True)
class Noise:
    """One source's share of the variance of a mean, and the degrees of freedom with which it was estimated."""

    variance: float
    degrees_of_freedom: int


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% interval, and the standard error from each source. None is what could not be estimated."""

    mean: float
    ci_low: float | None
    ci_high: float | None
    classroom_se: float | None
    answer_se: float | None
    degrees_of_freedom: float | None


def classroom_noise(sd: float | None, classrooms: int) -> Noise | None:
    """From the sample SD of a value, or of a paired difference, over this many classrooms."""
    if sd is None or classrooms < 2 or not math.isfinite(sd):
        return None
    return Noise(sd**2 / classrooms, classrooms - 1)


def jackknife_noise(means: ArrayLike) -> Noise | None:
    """From the means of the same classrooms, simulated again without each of the equal groups of samples in turn."""
    values = _estimates(means)
    return None if values is None else Noise(float(values.var()) * (len(values) - 1), len(values) - 1)


def redraw_noise(means: ArrayLike) -> Noise | None:
    """From the means of the same classrooms, simulated again with each independent redraw of the whole table."""
    values = _estimates(means)
    return None if values is None else Noise(float(values.var(ddof=1)), len(values) - 1)


def combined_interval(mean: float, *, classrooms: Noise | None, answers: Noise | None) -> Interval:
    """A t interval on the sum of the two variances, with Satterthwaite's degrees of freedom.

    If either is unknown there is no interval, since one on the other alone would be too narrow.
    """
    from scipy import stats

    classroom_se, answer_se = (None if noise is None else math.sqrt(noise.variance) for noise in (classrooms, answers))
    if classrooms is None or answers is None:
        return Interval(mean, None, None, classroom_se, answer_se, None)
    variance = classrooms.variance + answers.variance
    if variance == 0:
        return Interval(mean, mean, mean, 0.0, 0.0, None)
    freedom = 1 / sum((noise.variance / variance) ** 2 / noise.degrees_of_freedom for noise in (classrooms, answers))
    margin = float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    return Interval(mean, mean - margin, mean + margin, classroom_se, answer_se, freedom)


def _estimates(means: ArrayLike) -> Floats | None:
    values = np.asarray(means, dtype=np.float64)
    if values.ndim != 1:
        raise InputError(f"Give one mean for each repeat of the simulation, not an array of shape {values.shape}.")
    return values if len(values) > 1 and np.isfinite(values).all() else None
