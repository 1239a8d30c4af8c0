"""Intervals and tests for paired differences, one difference for each classroom."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Numbers this close are equal: sums of the same terms in another order differ by rounding.
TOLERANCE = 1e-12
EXACT_LIMIT = 32
_BATCH_VALUES = 1_000_000


def resamples(classrooms: int) -> int:
    """How many resamples a bootstrap or a Monte Carlo test takes: fewer where each one is costly."""
    return 9_999 if classrooms <= 1_000 else 1_999


def bootstrap_interval(differences: Floats) -> tuple[float, float] | tuple[None, None]:
    """The 95% percentile-bootstrap interval of the mean. One classroom has none."""
    from scipy import stats

    count = len(differences)
    if count < 2:
        return None, None
    interval = stats.bootstrap(
        (differences,),
        np.mean,
        n_resamples=resamples(count),
        batch=max(1, _BATCH_VALUES // count),
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(interval.low), float(interval.high)


def sign_flip_p(differences: Floats) -> float:
    """The share of all sign flips whose absolute mean is at least the observed one.

    Exact up to `EXACT_LIMIT` classrooms, and a Monte Carlo estimate beyond. scipy's permutation test gives the same
    values, but builds every flip as a permutation, which is too slow and too large past some 20 classrooms.
    """
    count = len(differences)
    bar = abs(differences.sum()) - TOLERANCE * count
    if bar <= 0:
        return 1.0
    if count <= EXACT_LIMIT:
        # A flip's sum is one signed sum from each half, and as many lie below -bar as above bar.
        first, second = _signed_sums(differences[: count // 2]), np.sort(_signed_sums(differences[count // 2 :]))
        return float((len(second) - np.searchsorted(second, bar - first)).sum() / 2 ** (count - 1))
    generator = np.random.default_rng(0)
    draws, batch = resamples(count), max(1, _BATCH_VALUES // count)
    extreme = 0
    for done in range(0, draws, batch):
        flipped = generator.integers(2, size=(min(batch, draws - done), count), dtype=np.bool_)
        sums = differences.sum() - 2 * (flipped * differences).sum(axis=1)
        extreme += int((np.abs(sums) >= bar).sum())
    return (extreme + 1) / (draws + 1)  # the observed signs are one of the flips, so p is never 0


def _signed_sums(values: Floats) -> Floats:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment of one family of p-values."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0)
