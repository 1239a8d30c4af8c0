"""Parameters as users write them: their names and values, in a design that may have added some."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic.fields import FieldInfo

from fastsim.design.mixes import PREFIX, checked_value
from fastsim.errors import InputError, location, quoted
from fastsim.files.validation import choose, plain, validate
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
        try:
            name = choose(
                key.replace("evaluator_scale.", "evaluator_scale_"), declared, what="parameter", source=source
            )
        except InputError as error:
            if own := [name for name in declared if name not in DECLARED and name.endswith(f".{key}")]:
                raise InputError(
                    f'{location(source)}: unknown parameter {quoted(key)}. Did you mean "{own[0]}"?'
                ) from None
            may_be_a_rules = "." in key and key.partition(".")[0] not in groups and "Did you mean" not in str(error)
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
