"""The steps of a fit: weigh the noise, find the least squares, spread points over the region, and check."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy

from fastsim.errors import StoppedError
from fastsim.execution.resimulate import mean_of_known
from fastsim.findings.formatting import listed
from fastsim.fitting.delta_shifts import delta_shifts
from fastsim.fitting.populations import Populations, Start
from fastsim.fitting.ranges import Ranges, Trials
from fastsim.fitting.targets import Target, read_targets
from fastsim.model.arrays import Array

_GENERATIONS, _REGION_GENERATIONS, _REGION_POINTS = 30, 8, 48
_STEP = 0.1
"""Slopes are measured over this part of a range to each side."""
_LEAST_SD = 1e-3
"""Of an outcome that is the same in every classroom."""
LEVEL = 0.95
_NOISE_DRAWS = 20_000
_WORST = 1e30


def squared_length(residuals: Array) -> Array:
    """Of each row. A row with an unknown value is the worst possible."""
    return np.asarray(np.nan_to_num(np.square(residuals).sum(axis=-1), nan=_WORST, posinf=_WORST))


def _spread(runs: Array) -> tuple[Array, Array]:
    """The targets' SDs and correlations over the classrooms of [point, classroom, target]."""
    gaps = np.nan_to_num(runs - mean_of_known(runs, 1)[:, None]).reshape(-1, runs.shape[2])
    covariance = np.einsum("ij,ik->jk", gaps, gaps) / len(gaps) + _LEAST_SD**2 * np.eye(runs.shape[2])
    sds = np.sqrt(covariance.diagonal())
    return sds, covariance / np.outer(sds, sds)


def noise_quantile(share: float, correlations: Sequence[Array], directions: Array | None = None) -> float:
    """Of the squared length of noise along orthonormal `directions`: the largest under these correlations."""
    quantiles = []
    for matrix in correlations:
        variances = np.linalg.eigvalsh(matrix if directions is None else directions.T @ matrix @ directions)
        draws = np.random.default_rng(0).chisquare(1, (_NOISE_DRAWS, len(variances)))
        quantiles.append(float(np.quantile((draws * variances.clip(0)).sum(axis=1), share)))
    return max(quantiles)


class Misfit:
    """Which parameter values fit some targets: a score test on weighted least squares.

    At the true values the residuals are noise. Their part along the directions in which the parameters can move the
    outcomes then has a known distribution, however rough the simulation is, and whether or not the targets can tell the
    parameters apart. The region is where that part is no larger than noise makes it 95 times in 100.

    `slopes` is [target, parameter], in standard errors. `correlations` are those that the noise might have.
    """

    def __init__(self, slopes: Array, correlations: Sequence[Array]) -> None:
        basis, moved = np.linalg.svd(slopes)[0], min(slopes.shape)
        self._along, self._across = basis[:, :moved], basis[:, moved:]
        self.cutoff = noise_quantile(LEVEL, correlations, self._along)
        """How far the region's misfit may exceed the least."""
        self._allowance = noise_quantile(0.999, correlations, self._across)

    def __call__(self, residuals: Array) -> Array:
        """What no parameter can move counts only past what noise explains, which rules out far-off matches."""
        across = np.maximum(0, squared_length(residuals @ self._across) - self._allowance)
        return squared_length(residuals @ self._along) + across


class LeastSquares:
    """Making one checks the input, and simulates nothing."""

    def __init__(self, start: Start, vary: Mapping[str, Any], aims: Mapping[str, Any] | str | Path) -> None:
        design, self.seeds, self.seed, self.surveyed = start.design, start.seeds, start.seed, start.surveyed
        self.ranges, self.targets = Ranges(vary, design, also=delta_shifts(design)), read_targets(aims, design)
        if None not in (days := [target.day for target in self.targets]):
            design = design.changed(parameters=design.parameters | {"days": max(day or 1 for day in days)})
        self.populations = Populations(start, design, [name for target in self.targets for name in target.conditions])
        self._of_a_trial: list[Array] = []
        """With differences as targets: their correlation if each condition had its own classrooms."""
        self.values = np.array([target.value for target in self.targets])
        self.trials = Trials(self.ranges, lambda points: mean_of_known(self.simulate(points, self.seeds.search), 1))
        points = self.ranges.population() * _GENERATIONS // 2 + _REGION_POINTS * _REGION_GENERATIONS
        self.populations.expected_runs = points * len(self.seeds.search) * len(self.populations.design.conditions)

    def simulate(self, points: Mapping[str, list[Any]], seeds: range, *, apart: bool = False) -> Array:
        """[point, classroom, target]. With `apart`, each condition meets other classrooms, as in a trial."""
        conditions, count = self.populations.design.conditions, len(next(iter(points.values())))
        columns = list(dict.fromkeys((target.outcome, target.day) for target in self.targets))
        runs = self.populations.run(points, [(at, name) for at in range(count) for name in conditions], seeds, columns)
        runs = runs.reshape(count, len(conditions), len(seeds), -1)
        if apart:
            runs = np.stack([np.roll(runs[:, at], at, axis=1) for at in range(len(conditions))], axis=1)

        def measured(target: Target) -> Array:
            column = columns.index((target.outcome, target.day))
            own, *baseline = (runs[:, conditions.index(name), :, column] for name in target.conditions)
            return np.asarray(own - sum(baseline))

        return np.stack([measured(target) for target in self.targets], axis=-1)

    def weigh(self, runs: Array) -> None:
        """Take the noise of the targets, and of our own means, from the spread of [point, classroom, target]."""
        if unknown := [target.name for at, target in enumerate(self.targets) if np.isnan(runs[..., at]).all()]:
            cause = f"There is no figure for {listed(unknown)}, so there is nothing to fit it with."
            raise StoppedError(" ".join([cause, *self.populations.finish()]))
        self.sds, self.correlation = _spread(runs)
        given = np.array([target.se for target in self.targets], float)
        self.ses = np.where(np.isnan(given), self.sds / np.sqrt(self.surveyed), given)
        self.errors = np.hypot(self.ses, self.sds / np.sqrt(len(self.seeds.search)))

    def residuals(self, means: Array) -> Array:
        residuals: Array = (means - self.values) / self.errors
        return residuals

    def correlations(self) -> list[Array]:
        """Of the residuals, if all targets share their classrooms, if a condition's do, and if none do."""
        names = np.array([target.condition for target in self.targets])
        theirs, ours = self.ses / self.errors, self.sds / np.sqrt(len(self.seeds.search)) / self.errors
        kinds = (self.correlation, self.correlation * (names == names[:, None]), np.eye(len(names)), *self._of_a_trial)
        return [kind * np.outer(theirs, theirs) + self.correlation * np.outer(ours, ours) for kind in kinds]

    def slopes(self, point: Array) -> Array:
        """[target, parameter] near a point, in standard errors over a whole range. The noise is weighed anew there."""
        steps = np.diag(
            [max(_STEP, 1 / (hi - lo)) if isinstance(lo, int) else _STEP for lo, hi in self.ranges.ends.values()]
        )
        above, below = (point + steps).clip(0, 1), (point - steps).clip(0, 1)
        first, count = self.seeds.search.start, len(self.seeds.check)
        runs = self.simulate(self.ranges.values(np.vstack([point, above, below])), range(first, first + count))
        self.weigh(runs[:1])
        if any(len(target.conditions) > 1 for target in self.targets):
            apart = self.simulate(self.ranges.values(point[None]), self.seeds.check, apart=True)
            self._of_a_trial = [_spread(apart)[1]]
        higher, lower = np.split(mean_of_known(runs[1:], 1), 2)
        return np.asarray(np.nan_to_num((higher - lower).T / (above - below).diagonal() / self.errors[:, None]))

    def least(self, cost: Callable[[Array], Array]) -> tuple[Array, float]:
        costs = cost(self.residuals(self.trials.means))
        return self.trials.points[costs.argmin()], float(costs.min())

    def find_best(self) -> tuple[Array, Misfit]:
        """Evolve toward the least squares, and finish with Gauss and Newton's steps. Returns the slopes too."""
        start = self.ranges.spread(self.ranges.population(), self.seed)
        self.weigh(self.simulate(self.ranges.values(start[:8]), self.seeds.search))
        self.trials.evolve(
            lambda means: squared_length(self.residuals(means)), start, _GENERATIONS, seed=self.seed, settled=2
        )
        slopes = self.slopes(self.least(squared_length)[0])
        misfit, damping = Misfit(slopes, self.correlations()), np.eye(len(self.ranges))
        for _ in range(2):
            point = self.least(misfit)[0]
            gaps = np.append(-np.nan_to_num(self.residuals(self.trials(point[None])[0])), 0 * point)
            step = scipy.optimize.lsq_linear(np.vstack([slopes, damping]), gaps, (-point, 1 - point)).x
            self.trials((point + np.linspace(0.25, 1.3, 8)[:, None] * step).clip(0, 1))
        return slopes, misfit

    def explore(self, slopes: Array, misfit: Misfit) -> None:
        """Spread points over the region, starting from the ellipsoid that the slopes predict.

        To this search all points of the region are equally good, so its population wanders there, also along a curve.
        """
        point, least = self.least(misfit)
        shape = np.linalg.inv(slopes.T @ slopes / misfit.cutoff + np.eye(len(point)))
        furthest = shape / np.sqrt(shape.diagonal())[:, None]
        self.trials(np.vstack([point + reach * furthest for reach in (-1.1, -0.95, 0.95, 1.1)]).clip(0, 1))
        count = self.ranges.population(_REGION_POINTS)
        directions = np.random.default_rng(self.seed).normal(size=(count, len(point)))
        directions *= (np.geomspace(0.5, 2.5, count) / np.linalg.norm(directions, axis=1))[:, None]
        start = (point + directions @ np.linalg.cholesky(shape).T).clip(0, 1)

        def cost(means: Array) -> Array:
            return np.maximum(misfit(self.residuals(means)), least + misfit.cutoff)

        self.trials.evolve(cost, start, _REGION_GENERATIONS, seed=self.seed, strategy="rand1bin")

    def check(self, point: Array) -> pl.DataFrame:
        (runs,) = self.simulate(self.ranges.values(point[None]), self.seeds.check)
        fitted, counts = mean_of_known(runs, 0), np.isfinite(runs).sum(axis=0).clip(1)
        errors = np.sqrt(mean_of_known((runs - fitted) ** 2, 0) / counts)
        table = pl.DataFrame(
            [(target.condition, target.outcome, target.day) for target in self.targets],
            {"condition": str, "outcome": str, "day": int},
            orient="row",
        )
        figures = {"target": self.values, "se": self.ses, "fitted": fitted}
        figures |= {"fitted_low": fitted - 1.96 * errors, "fitted_high": fitted + 1.96 * errors}
        figures["z"] = (fitted - self.values) / np.hypot(self.errors, errors)
        return table.with_columns(
            pl.col("day").fill_null(self.populations.design.parameters["days"]),
            *(pl.Series(name, values, nan_to_null=True) for name, values in figures.items()),
        )
