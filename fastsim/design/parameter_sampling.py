"""A sweep file's `[sample]`: points drawn from ranges of parameters, in place of a grid."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fastsim.errors import NEEDS_SALIB, InputError, location
from fastsim.files.validation import StrictModel
from fastsim.model.arrays import Array


class Sampling(StrictModel):
    method: Literal["sobol", "latin"]
    count: Annotated[int, Field(ge=2, le=10**9, strict=True)]
    """The points of a Latin hypercube, or the base samples of a Sobol design."""
    seed: Annotated[int, Field(ge=0, le=2**63 - 1, strict=True)] = 0
    ranges: dict[str, Any]

    @property
    def points(self) -> int:
        return self.count * (len(self.ranges) + 2 if self.method == "sobol" else 1)

    def draw(self, source: str) -> dict[str, list[Any]]:
        """Each parameter's value at each point. Both ends of a whole number's range can be drawn."""
        drawn: dict[str, list[Any]] = {}
        for (name, (low, high)), u in zip(self.ranges.items(), self._unit_points(source).T, strict=True):
            whole = isinstance(low, int)
            values = np.floor(low + u * (high - low + 1)).astype(int) if whole else low + u * (high - low)
            drawn[name] = np.clip(values, low, high).tolist()
        return drawn

    def _unit_points(self, source: str) -> Array:
        size, generator = len(self.ranges), np.random.default_rng(self.seed)
        if self.method == "latin":
            from scipy.stats import qmc

            return np.asarray(qmc.LatinHypercube(size, rng=generator).random(self.count))
        if self.count & (self.count - 1):
            raise InputError(
                f'{location(source)}: "count" is {self.count:,}, but a Sobol design needs a power of two, '
                f"such as {2 ** self.count.bit_length()}."
            )
        try:
            from SALib.sample import sobol
        except ImportError:
            raise InputError(NEEDS_SALIB) from None
        problem: Mapping[str, Any] = {"num_vars": size, "names": list(self.ranges), "bounds": [[0, 1]] * size}
        return np.asarray(sobol.sample(problem, self.count, calc_second_order=False, seed=generator))
