"""Mixed counselors: conditions that blend styles, pick one by message type, or switch on a given day.

A mix's weights and switch days are also parameters, such as `mixes.blend.solution` and `mixes.fixed.switch_day`. They
never reach the kernel's points: each combination of their values is a mix of its own in the answer table.
"""

import math
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, create_model, model_validator

from fastsim.answers.delta_tables import NAME_RULE, style_name
from fastsim.errors import InputError, location, quoted
from fastsim.files.validation import StrictModel, choose
from fastsim.model.arrays import SHARE, Array
from fastsim.model.parameters import MAX_DAYS
from fastsim.model.schema import MESSAGE_TYPES, STUDY_MESSAGE_TYPES

BASELINE = "none"
MAX_MIXES = 200
PREFIX = "mixes."
_HEAVIEST = 1e9
Weights = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=_HEAVIEST, strict=True, allow_inf_nan=False)]], Field(min_length=1)
]
Choice = str | Weights


class Share(NamedTuple):
    """From this day until a later share's, this part of the messages of one type go to this style."""

    first_day: int
    message_type: str
    style: str
    share: float


Mix = tuple[Share, ...]


_TYPE_FIELDS: dict[str, Any] = {kind: (Choice, ... if kind in STUDY_MESSAGE_TYPES else None) for kind in MESSAGE_TYPES}
ByType: Any = create_model("ByType", __base__=StrictModel, **_TYPE_FIELDS)


class WrittenMix(StrictModel):
    weights: Weights | None = None
    by_type: ByType | None = None
    from_day: Annotated[dict[str | int, Choice], Field(min_length=1, max_length=100)] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if len([form for _, form in self if form is not None]) != 1:
            raise ValueError('a mix has exactly one of "weights", "by_type" and "from_day"')
        return self


def read_mixes(written: Mapping[str, WrittenMix], styles: Sequence[str], source: str) -> dict[str, Mix]:
    return {name: with_values(name, mix, {}) for name, mix in read_weights(written, styles, source).items()}


def read_weights(written: Mapping[str, WrittenMix], styles: Sequence[str], source: str) -> dict[str, Mix]:
    """The mixes with each `share` as its weight was written, also where that is 0."""
    mixes: dict[str, Mix] = {}
    for given, mix in written.items():
        where = f"{source}, mix {quoted(given)}"
        try:
            name = style_name(given)
        except ValueError:
            fix = f'{NAME_RULE}, and not "none", which has no counselor.'
            raise InputError(f"{location(where)}: this cannot name a mix. {fix}") from None
        if name in (*styles, *mixes):
            raise InputError(f"{location(where)}: a style or another mix has this name. Rename it.")
        if mix.from_day:
            mixes[name] = _switching(mix.from_day, styles, mixes, where)
        else:
            by_type = mix.by_type and mix.by_type.model_dump(exclude_unset=True)
            mixes[name] = _blend(by_type or dict.fromkeys(STUDY_MESSAGE_TYPES, mix.weights), styles, where)
    return mixes


def _blend(choices: Mapping[str, Choice | None], styles: Sequence[str], source: str) -> Mix:
    shares = []
    for kind, choice in choices.items():
        weights: dict[str, float] = {}
        for name, weight in (choice if isinstance(choice, dict) else {str(choice): 1.0}).items():
            if name.strip().lower() == BASELINE:
                raise InputError(
                    f'{location(source)}: "none" can only start on a day, in "from_day". '
                    'To give part of the class no AI, set "access.share".'
                )
            style = choose(name, styles, what="style", source=source)
            if style in weights:
                raise InputError(f'{location(source)}: "{style}" has two weights. Keep one.')
            weights[style] = weight
        if not any(weights.values()):
            raise InputError(f"{location(source)}: every weight is 0. Raise one.")
        # By name, so that the order in the file changes no row.
        shares += [Share(1, kind, style, weight) for style, weight in sorted(weights.items())]
    return tuple(shares)


def _switching(days: Mapping[str | int, Choice], styles: Sequence[str], mixes: Mapping[str, Mix], source: str) -> Mix:
    steady = {name: mix for name, mix in mixes.items() if mix[-1].first_day == 1}
    steady[BASELINE] = tuple(Share(1, kind, BASELINE, 1.0) for kind in STUDY_MESSAGE_TYPES)
    phases: dict[int, Mix] = {}
    for written, choice in days.items():
        day = int(written) if str(written).isdecimal() and len(str(written)) < 9 else 0
        if not 1 <= day <= MAX_DAYS or day in phases:
            raise InputError(
                f'{location(source)}: "from_day" has the key {quoted(str(written))}. Its keys are days from 1 to '
                f'{MAX_DAYS:,}, each once, as in {{ 1 = "inciting", 26 = "none" }}.'
            )
        name = choose(choice, [*styles, *steady], what="style", source=source) if isinstance(choice, str) else ""
        phases[day] = steady.get(name) or _blend(dict.fromkeys(STUDY_MESSAGE_TYPES, choice), styles, source)
    if 1 not in phases:
        raise InputError(
            f'{location(source)}: "from_day" must say who counsels from day 1. Add 1 = "none", or a style.'
        )
    return tuple(share._replace(first_day=day) for day in sorted(phases) for share in phases[day])


def phases_of(mix: Mix) -> dict[int, dict[str, list[Share]]]:
    """The shares by first day and by type of message."""
    phases: dict[int, dict[str, list[Share]]] = {}
    for share in mix:
        phases.setdefault(share.first_day, {}).setdefault(share.message_type, []).append(share)
    return phases


def _phases(name: str, mix: Mix) -> Iterator[tuple[str, str, dict[str, list[Share]]]]:
    """For each phase: the parameter of its first day, how those of its weights start, and its shares by type."""
    for number, types in enumerate(phases_of(mix).values()):
        day = f"{PREFIX}{name}.switch_day" + f"_{number}" * (number > 1) if number else ""
        start = f"{PREFIX}{name}." + f"phase_{number + 1}." * (mix[-1].first_day > 1)
        yield day, start, types


def parameters_of_mix(name: str, mix: Mix, *, by_type: bool = False) -> dict[str, Any]:
    """Its weights and switch days. Message types share their weights if those are alike, unless `by_type`."""
    values: dict[str, Any] = {}
    for day, start, types in _phases(name, mix):
        if day:
            values[day] = types["fatigue"][0].first_day
        apart = by_type or len({tuple(share[2:] for share in shares) for shares in types.values()}) > 1
        for kind, shares in types.items():
            values |= {start + f"{kind}." * apart + share.style: share.share for share in shares if len(shares) > 1}
    return values


def weights_that_compete(name: str, mix: Mix, parameters: Container[str]) -> list[list[str]]:
    """Those of these parameters that are the mix's weights, in the groups whose shares sum to 1."""
    groups = (
        tuple(start + kind + share.style for share in shares)
        for _, start, types in _phases(name, mix)
        for message_type, shares in types.items()
        for kind in ("", f"{message_type}.")
    )
    return [list(group) for group in dict.fromkeys(groups) if group[0] in parameters]


def is_switch_day(parameter: str) -> bool:
    return parameter.startswith(PREFIX) and bool(re.search(r"\.switch_day(_\d+)?$", parameter))


def checked_value(parameter: str, value: float, source: str) -> float:
    if is_switch_day(parameter):
        if type(value) is not int or not 1 <= value <= MAX_DAYS:
            raise InputError(f'{location(source)}: "{parameter}" is {value}, but must be a day from 1 to {MAX_DAYS:,}.')
        return value
    if isinstance(value, bool) or not 0 <= value <= _HEAVIEST:
        raise InputError(
            f'{location(source)}: "{parameter}" is {value}, but must be a weight from 0 to {_HEAVIEST:,.0f}.'
        )
    return float(value)


def with_values(name: str, mix: Mix, values: Mapping[str, Any], *, keep_unused: bool = False) -> Mix:
    """The mix under these parameters, with shares that sum to 1. Weights that are all 0 count as equal.

    A phase is left out if a later one starts on its first day or before. So is a style with no share, unless
    `keep_unused`.
    """
    made: list[Share] = []
    for day_name, start, types in _phases(name, mix):
        day = values.get(day_name, types["fatigue"][0].first_day)
        made = [share for share in made if share.first_day < day]
        for kind, shares in types.items():
            weights = [values.get(f"{start}{kind}.{s.style}", values.get(start + s.style, s.share)) for s in shares]
            weights = weights if any(weights) else [1.0] * len(weights)
            parts = zip(shares, weights, strict=True)
            made += [Share(day, kind, s.style, w / math.fsum(weights)) for s, w in parts if w or keep_unused]
    return tuple(made)


def share_rows(mix: Mix, number_of: Callable[[str], int]) -> Array:
    """A mix as the kernel reads it (SHARE), given each style's place in the answer table.

    A message type that the mix does not name goes where `fatigue` goes.
    """
    rows = []
    for day, types in reversed(phases_of(mix).items()):
        for kind in dict.fromkeys((*types, *MESSAGE_TYPES)):
            shares = types.get(kind) or types["fatigue"]
            bounds = [*np.cumsum([share.share for share in shares[:-1]]), 1.0]
            for share, below in zip(shares, bounds, strict=True):
                rows.append((day, MESSAGE_TYPES.index(kind), below, number_of(share.style)))
    return np.array(rows, SHARE)


def described(mix: Mix) -> str:
    """A mix in words, such as "inciting; from day 26, 25% reality and 75% solution"."""
    phases = []
    for day, types in phases_of(tuple(share for share in mix if share.share)).items():
        by_type = {
            kind: " and ".join(f"{share.share:.0%} " * (share.share < 1) + share.style for share in own)
            for kind, own in types.items()
        }
        alike = len(set(by_type.values())) == 1
        words = by_type["fatigue"] if alike else ", ".join(f"{who} for {kind}" for kind, who in by_type.items())
        phases.append(f"from day {day}, " * (day > 1) + words)
    return "; ".join(phases)
