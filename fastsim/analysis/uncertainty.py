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
    degrees_of_freedom: float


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


def answer_noise(values: Floats, *, jackknife: bool, classrooms: int) -> Noise | None:
    """From [repeat, classroom] values, for a mean over `classrooms`, which may be more than were simulated again.

    Other answers also send each classroom down another path by chance. That part of the repeats' spread, which a
    jackknife would magnify, shows as the interaction of repeats and classrooms, and is taken off.
    """
    values = values[:, np.isfinite(values).all(axis=0)]
    repeats, simulated = values.shape
    if repeats < 2 or simulated < 2:
        return None
    means = values.mean(axis=1)
    raw = (jackknife_noise if jackknife else redraw_noise)(means)
    if raw is None or raw.variance == 0:
        return raw
    interaction = (values - means[:, None]).var(axis=0, ddof=1).sum() / (simulated - 1)
    chance = interaction / simulated / means.var(ddof=1)
    # A few classrooms cannot rule out an error below their own chance, and the many would feel it.
    unresolved = chance * math.sqrt(2 / (repeats - 1)) * max(0.0, 1 - simulated / classrooms)
    return Noise(raw.variance * float(max(1 - chance, unresolved)), raw.degrees_of_freedom)


def added(*noises: Noise | None) -> Noise | None:
    """The sum of independent sources, with Satterthwaite's degrees of freedom. Unknown if any of them is."""
    known = [noise for noise in noises if noise is not None]
    if len(known) < len(noises):
        return None
    if not (variance := sum(noise.variance for noise in known)):
        return Noise(0.0, 1)
    return Noise(variance, 1 / sum((noise.variance / variance) ** 2 / noise.degrees_of_freedom for noise in known))


def combined_interval(mean: float, *, classrooms: Noise | None, answers: Noise | None) -> Interval:
    """A t interval on the sum of the two variances, with Satterthwaite's degrees of freedom.

    If either is unknown there is no interval, since one on the other alone would be too narrow.
    """
    from scipy.special import stdtrit

    classroom_se, answer_se = (None if noise is None else math.sqrt(noise.variance) for noise in (classrooms, answers))
    if (both := added(classrooms, answers)) is None:
        return Interval(mean, None, None, classroom_se, answer_se, None)
    variance, freedom = both.variance, both.degrees_of_freedom
    if variance == 0:
        return Interval(mean, mean, mean, 0.0, 0.0, None)
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
    return Interval(mean, mean - margin, mean + margin, classroom_se, answer_se, freedom)


def _estimates(means: ArrayLike) -> Floats | None:
    values = np.asarray(means, dtype=np.float64)
    if values.ndim != 1:
        raise InputError(f"Give one mean for each repeat of the simulation, not an array of shape {values.shape}.")
    return values if len(values) > 1 and np.isfinite(values).all() else None
