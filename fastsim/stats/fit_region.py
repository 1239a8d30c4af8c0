"""Which parameter values fit some targets: a score test on weighted least squares.

At the true values the residuals are noise. Their part along the directions in which the parameters can move the
outcomes then has a known distribution, however rough the simulation is, and whether or not the targets can tell the
parameters apart. The region is where that part is no larger than noise makes it 95 times in 100.
"""

from collections.abc import Sequence

import numpy as np

from fastsim.stats.paired_tests import Floats

LEVEL = 0.95
_DRAWS = 20_000
_WORST = 1e30


def squared_length(residuals: Floats) -> Floats:
    """Of each row. A row with an unknown value is the worst possible."""
    return np.asarray(np.nan_to_num(np.square(residuals).sum(axis=-1), nan=_WORST, posinf=_WORST))


def noise_quantile(share: float, correlations: Sequence[Floats], directions: Floats | None = None) -> float:
    """Of the squared length of noise along orthonormal `directions`: the largest under these correlations."""
    quantiles = []
    for matrix in correlations:
        variances = np.linalg.eigvalsh(matrix if directions is None else directions.T @ matrix @ directions)
        draws = np.random.default_rng(0).chisquare(1, (_DRAWS, len(variances)))
        quantiles.append(float(np.quantile((draws * variances.clip(0)).sum(axis=1), share)))
    return max(quantiles)


class Misfit:
    """`slopes` is [target, parameter], in standard errors. `correlations` are those that the noise might have."""

    def __init__(self, slopes: Floats, correlations: Sequence[Floats]) -> None:
        basis, moved = np.linalg.svd(slopes)[0], min(slopes.shape)
        self._along, self._across = basis[:, :moved], basis[:, moved:]
        self.cutoff = noise_quantile(LEVEL, correlations, self._along)
        """How far the region's misfit may exceed the least."""
        self._allowance = noise_quantile(0.999, correlations, self._across)

    def __call__(self, residuals: Floats) -> Floats:
        """What no parameter can move counts only past what noise explains, which rules out far-off matches."""
        across = np.maximum(0, squared_length(residuals @ self._across) - self._allowance)
        return squared_length(residuals @ self._along) + across
