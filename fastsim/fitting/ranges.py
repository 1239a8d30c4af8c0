"""The ranges that a search may move in, and SciPy's differential evolution over them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from pydantic.fields import FieldInfo

from fastsim.design.checks import check_chances, check_students
from fastsim.design.design import Design
from fastsim.design.mixes import PREFIX, is_switch_day, weights_that_compete
from fastsim.design.parameter_values import by_name, checked_range, in_range
from fastsim.errors import InputError
from fastsim.model.arrays import Array

MOST_PARAMETERS = 40
_LANES = 8
_AT_ZERO = 0.3
"""The part of a weight's axis that stands for 0. The best mix usually leaves most styles out."""


class Ranges:
    """A point is an array of numbers from 0 to 1, one for each parameter."""

    def __init__(
        self, vary: Mapping[str, Any], design: Design, *, as_shares: bool = False, also: Iterable[str] = ()
    ) -> None:
        """With `as_shares`, competing weights that all run from 0 to 1 become shares, in whole per cent, and other
        values are rounded to a thousandth of their range or finer.

        `also` names numbers that can be varied beside the design's parameters.
        """
        if not isinstance(vary, Mapping) or not 1 <= len(vary) <= MOST_PARAMETERS:
            raise InputError(
                f'vary must give from 1 to {MOST_PARAMETERS} parameters a range, as in {{"threshold": (0.3, 0.7)}}.'
            )
        self.declared = {**design.declared, **dict.fromkeys(also, FieldInfo())}
        self.ends = {n: checked_range(n, ends, "vary") for n, ends in by_name(vary, self.declared, "vary").items()}
        self.names, self._as_shares = list(self.ends), as_shares
        if sizes := [name for name in ("students", "days") if name in self.ends]:
            raise InputError(
                f'vary: "{sizes[0]}" is the size of a run, which cannot be searched. Set it in the design.'
            )
        corners = design.changed(grid={name: ends for name, ends in self.ends.items() if name in design.declared})
        check_chances(corners, "vary")
        check_students(corners, "vary")
        groups = (group for name, mix in design.mixes.items() for group in weights_that_compete(name, mix, self.ends))
        self._shares = [g for g in groups if as_shares and all(self.ends.get(name) == [0, 1] for name in g)]
        self._may_vanish = {n for n in self.names if as_shares and n.startswith(PREFIX) and not is_switch_day(n)}

    def __len__(self) -> int:
        return len(self.names)

    def values(self, points: Array) -> dict[str, list[Any]]:
        """Each parameter at each of [point, parameter]."""
        values = {}
        for (name, (low, high)), u in zip(self.ends.items(), points.T, strict=True):
            if name in self._may_vanish:
                u = np.maximum(0, (u - _AT_ZERO) / (1 - _AT_ZERO))
            values[name] = in_range(u, low, high)
            if self._as_shares and not name.startswith(PREFIX):  # the policy that is printed must be the one that ran
                values[name] = values[name].round(3 - math.floor(math.log10(high - low))).clip(low, high)
        for group in self._shares:
            weights = np.array([values[name] for name in group])
            weights[:, ~weights.any(axis=0)] = 1
            edges = (weights / weights.sum(axis=0)).cumsum(axis=0).round(2)
            values |= zip(group, np.diff(edges, axis=0, prepend=0).round(2), strict=True)
        return {name: column.tolist() for name, column in values.items()}

    def at(self, point: Array) -> dict[str, Any]:
        return {name: value for name, (value,) in self.values(point[None]).items()}

    def whole_neighbours(self, point: Array, at: int) -> Array:
        """The point with this parameter at the whole numbers next to its value, as far as they are in its range."""
        name, value = self.names[at], self.at(point)[self.names[at]]
        (low, high), points = self.ends[name], np.tile(point, (2, 1))
        if not name.startswith(PREFIX) and not isinstance(value, int):
            points[:, at] = np.clip((np.array([math.floor(value), math.ceil(value)]) - low) / (high - low), 0, 1)
        return points

    def population(self, least: int = 32) -> int:
        """A size that suits so many parameters, and fills the kernel's lanes."""
        return max(least, _LANES * min(len(self), 12))

    def spread(self, count: int, seed: int) -> Array:
        """Points all over the ranges."""
        return np.asarray(scipy.stats.qmc.LatinHypercube(len(self), rng=seed).random(count))


class Trials:
    """Every point that was tried, with the means that `simulate` gave for it. None is simulated twice."""

    def __init__(self, ranges: Ranges, simulate: Callable[[dict[str, list[Any]]], Array]) -> None:
        self._ranges, self._simulate = ranges, simulate
        self._tried: dict[tuple[Any, ...], tuple[Array, Array]] = {}

    def __call__(self, points: Array) -> Array:
        keys = list(zip(*self._ranges.values(points).values(), strict=True))
        if new := {key: point for key, point in zip(keys, points, strict=True) if key not in self._tried}:
            means = self._simulate(self._ranges.values(np.array(list(new.values()))))
            self._tried |= {key: (new[key].copy(), own) for key, own in zip(new, means, strict=True)}
        return np.array([self._tried[key][1] for key in keys])

    def place(self, point: Array) -> int:
        """Of a point that was tried."""
        return list(self._tried).index(tuple(self._ranges.at(point).values()))

    @property
    def points(self) -> Array:
        return np.array([point for point, _ in self._tried.values()])

    @property
    def means(self) -> Array:
        return np.array([means for _, means in self._tried.values()])

    def evolve(
        self,
        cost: Callable[[Array], Array],
        start: Array | Sequence[Array],
        generations: int,
        *,
        seed: int,
        strategy: str = "best1bin",
        settled: float = -1,
    ) -> None:
        """Look for points whose means have a low `cost`, or until the population's costs have an SD of `settled`."""
        scipy.optimize.differential_evolution(
            lambda points: cost(self(points.T)),
            [(0, 1)] * len(self._ranges),
            strategy=strategy,
            maxiter=generations,
            init=np.array(start),
            recombination=0.9,
            tol=0,
            atol=settled,
            rng=seed,
            polish=False,
            updating="deferred",
            vectorized=True,
        )
