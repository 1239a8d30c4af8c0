"""Parameters as users write them: their names, their values, and ranges to draw them from."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from pydantic.fields import FieldInfo

from fastsim.design.mixes import PREFIX, checked_value
from fastsim.errors import NEEDS_SALIB, InputError, location, quoted
from fastsim.files.validation import StrictModel, choose, did_you_mean, plain, validate
from fastsim.model.arrays import Array
from fastsim.model.parameters import DECLARED, Parameters, dotted, nested

Declared = Mapping[str, FieldInfo]


def by_name(values: Mapping[str, Any], declared: Declared, source: str) -> dict[str, Any]:
    """The values, unchecked, under their parameters' dotted names."""
    named: dict[str, Any] = {}
    groups = {"mixes", *(name.partition(".")[0] for name in declared)}
    for key, given in dotted(values):
        value = plain(given)
        if value == {} and key in groups:
            continue  # an empty section
        spelt = key.replace("evaluator_scale.", "evaluator_scale_")
        try:
            name = choose(spelt, declared, what="parameter", source=source)
        except InputError as error:
            if own := [name for name in declared if name not in DECLARED and name.endswith(f".{key}")]:
                fix = f'Did you mean "{own[0]}"?'
                raise InputError(f"{location(source)}: unknown parameter {quoted(key)}. {fix}") from None
            if key.startswith("deltas.") and "deltas" not in groups:
                fix = "Only a fit can vary it. For a sweep, add it to that style's means in a table of deltas."
                raise InputError(f"{location(source)}: {quoted(key)} is no parameter of the model. {fix}") from None
            may_be_a_rules = "." in key and key.partition(".")[0] not in groups and not did_you_mean(spelt, declared)
            raise InputError(f"{error}{' A rule of your own must be named with --rule.' * may_be_a_rules}") from None
        if name in named:
            raise InputError(f'{location(source)}: "{name}" is set twice. Keep one.')
        named[name] = value
    return named


def checked(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Values under names that are known."""
    built_in = validate(Parameters, nested({n: v for n, v in values.items() if n in DECLARED}), source=source)
    added = {name: value for name, value in values.items() if name not in DECLARED}
    for name, value in added.items():
        if not isinstance(value, int | float) or not abs(value) < math.inf or abs(value) > 1e300:
            raise InputError(f'{location(source)}: "{name}" is {quoted(str(value))}, but must be a number.')
    return dict(dotted(built_in.model_dump(exclude_unset=True))) | {
        name: checked_value(name, value, source) if name.startswith(PREFIX) else float(value)
        for name, value in added.items()
    }


def checked_range(name: str, ends: Any, source: str) -> list[Any]:
    """The lowest and the highest value over which a parameter is varied."""
    if name in DECLARED and isinstance(DECLARED[name].default, bool | tuple):
        raise InputError(f'{location(source)}: "{name}" is not one number, so it has no range. Vary it in [arms].')
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f'{location(source)}: "{name}" must be a range of two numbers, as in [low, high].')
    low, high = (checked({name: end}, source)[name] for end in ends)
    if low >= high:
        raise InputError(f'{location(source)}: "{name}" runs from {low:g} to {high:g}. Put a lower number first.')
    return [low, high]


def in_range(u: Array, low: float, high: float) -> Array:
    """The values at these places from 0 to 1. Both ends of a whole number's range can be reached."""
    values = np.floor(low + u * (high - low + 1)).astype(int) if isinstance(low, int) else low + u * (high - low)
    return np.asarray(np.clip(values, low, high))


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
        """Each parameter's value at each point."""
        axes = zip(self.ranges.items(), self._unit_points(source).T, strict=True)
        return {name: in_range(u, *ends).tolist() for (name, ends), u in axes}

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
