"""Intervals that count the noise of the stored answers as well as that of the classrooms.

Classrooms that share a few stored answers all inherit those answers' error, and more classrooms do not average it out.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastsim.stats.paired_tests import Floats

FEW_REPEATS = 5
"""With fewer, a variance often comes out near 0 by chance, so nothing is taken off it."""


@dataclass(frozen=True)
class VarianceComponent:
    """One source's share of the variance of a mean, and the degrees of freedom with which it was estimated."""

    variance: float
    degrees_of_freedom: float
    taken_off: float = 0.0
    """What was subtracted from the measured spread to leave `variance`. The degrees of freedom are the spread's."""

    @property
    def spread(self) -> float:
        return self.variance + self.taken_off

    def __add__(self, other: "VarianceComponent") -> "VarianceComponent":
        """The sum of independent sources, with Satterthwaite's degrees of freedom."""
        if not (spread := self.spread + other.spread):
            return VarianceComponent(0.0, 1)
        freedom = 1 / sum((n.spread / spread) ** 2 / n.degrees_of_freedom for n in (self, other))
        return VarianceComponent(self.variance + other.variance, freedom, self.taken_off + other.taken_off)

    @property
    def margin(self) -> float:
        """Half the width of the 95% t interval."""
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, 0.975)) * math.sqrt(self.variance)


def answer_noise(values: Floats, *, jackknife: bool, classrooms: int) -> VarianceComponent | None:
    """From [repeat, classroom] values, for a mean over `classrooms`, which may be more than were simulated again.

    A repeat leaves out one of the equal groups of samples (`jackknife`), or else redraws the whole table.
    Other answers also send each classroom down another path by chance. That part of the repeats' spread, which a
    jackknife would magnify, shows as the interaction of repeats and classrooms, and is taken off.
    """
    values = values[:, np.isfinite(values).all(axis=0)]
    repeats, simulated = values.shape
    if repeats < 2 or simulated < 2:
        return None
    means = values.mean(axis=1)
    raw = float(means.var() * (repeats - 1) if jackknife else means.var(ddof=1))
    if raw == 0 or repeats < FEW_REPEATS:
        return VarianceComponent(raw, repeats - 1)
    interaction = (values - means[:, None]).var(axis=0, ddof=1).sum() / (simulated - 1)
    chance = interaction / simulated / means.var(ddof=1)
    # A few classrooms cannot rule out an error below their own chance, and the many would feel it.
    unresolved = chance * math.sqrt(2 / (repeats - 1)) * max(0.0, 1 - simulated / classrooms)
    variance = raw * float(max(1 - chance, unresolved))
    return VarianceComponent(variance, repeats - 1, max(0.0, raw - variance))


def joint_margin(classrooms: VarianceComponent, answers: VarianceComponent) -> float:
    """Of the 95% interval: the wider of Banerjee's and Satterthwaite's.

    Satterthwaite's alone is too narrow with few repeats. Banerjee's alone trusts a variance that came out near 0 once
    chance was taken off, though what is left is as uncertain as the whole spread was.
    """
    both, fewest = classrooms + answers, min(classrooms.degrees_of_freedom, answers.degrees_of_freedom)
    if not both.variance:
        return 0.0
    freedom = max(fewest, both.degrees_of_freedom * (both.variance / both.spread) ** 2)
    return max(math.hypot(classrooms.margin, answers.margin), VarianceComponent(both.variance, freedom).margin)


def added(*noises: VarianceComponent | None) -> VarianceComponent | None:
    """The sum of independent sources, which is unknown if any of them is."""
    known = [noise for noise in noises if noise is not None]
    return sum(known, VarianceComponent(0.0, 1)) if len(known) == len(noises) else None
