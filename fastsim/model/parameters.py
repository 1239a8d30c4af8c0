"""Every constant of the model: those of the whole class, and the groups that schema.py's declarations give."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from fastsim.model.extension import Rule
from fastsim.model.schema import (
    EVENT_DECLARATIONS,
    MESSAGE_DECLARATIONS,
    SCORED,
    VARIABLE_DECLARATIONS,
    VARIABLES,
    Event,
    Level,
    Parameter,
    Signed,
    level,
    signed,
)

MAX_STUDENTS = 2_000
MAX_DAYS = 10_000


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"a range is [low, high], but {span[0]} is above {span[1]}; swap them")
    return span


InitialRange = Annotated[
    tuple[Level, Level], AfterValidator(_ascending), Field(description="Range of the value on day 0.")
]


_CONSULTATION = "read only in a consultation"
"""Marks a parameter that cannot change a run with no counselor."""


class ParameterGroup(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _ClassWide(ParameterGroup):
    students: int = Field(default=20, ge=1, le=MAX_STUDENTS, strict=True, description="Size of the class.")
    days: int = Field(default=50, ge=1, le=MAX_DAYS, strict=True, description="Days to simulate.")
    threshold: float = Field(
        default=0.5, ge=0, le=2, strict=True, description="Urge to talk at which a student seeks someone."
    )
    isolation_threshold: Level = Field(default=0.25, description="A student with no tie this close counts as isolated.")
    absence_threshold: Signed = Field(default=0.0, description="Happiness at or below which a student stops attending.")
    dependence_message_threshold: Annotated[Level, _CONSULTATION] = Field(
        default=0.4, description="AI dependence that sends the dependence message."
    )
    evaluator_scale: Annotated[float, _CONSULTATION] = Field(
        default=1.0, ge=0, le=10, strict=True, description="Factor on the evaluator's deltas."
    )
    peer_effects: bool = Field(
        default=True, strict=True, description="Whether chats, awkward meetings and quarrels act."
    )


def _parameters_of(event: Event) -> dict[str, Parameter]:
    changes = {} if event.effect is None else dict.fromkeys(VARIABLES, 0.0) | dict(event.effect)
    effect = {name: signed(change, "What the event adds to this variable.") for name, change in changes.items()}
    return effect | dict(event.parameters)


def _days(default: int, least: int, most: int, meaning: str) -> Parameter:
    return int, Field(default=default, ge=least, le=most, strict=True, description=meaning)


_GROUPS: dict[str, Mapping[str, Any]] = {
    "initial": {variable.name: (InitialRange, variable.initial) for variable in VARIABLE_DECLARATIONS}
    | {"closeness": (InitialRange, (0.1, 0.3))},
    **{event.name: _parameters_of(event) for event in EVENT_DECLARATIONS},
    **{kind.name: kind.parameters for kind in MESSAGE_DECLARATIONS},
    "access": {"share": level(1.0, "Share of the class that can consult the AI.")},
}
_CALENDAR: dict[str, Any] = {
    "holiday_start": _days(21, 1, MAX_DAYS, "The first day of the holiday."),
    "holiday_days": _days(0, 0, MAX_DAYS, "How many days without school the holiday has."),
    "weekend_days": _days(0, 0, 7, "How many days without school end each week."),
}
DAYS_OFF = ("holiday_days", "weekend_days")

VARIABLE_SCALES = tuple(f"evaluator_scale_{name}" for name in SCORED)
_SCALES: dict[str, Any] = dict.fromkeys(
    VARIABLE_SCALES,
    (
        Annotated[float, _CONSULTATION],
        Field(default=1.0, ge=-10, le=10, strict=True, description="A further factor on this variable's deltas."),
    ),
)


def _group(name: str) -> Any:
    group = create_model(name.title(), __base__=ParameterGroup, **_GROUPS[name])
    return group, Field(default_factory=group)


Parameters: Any = create_model(
    "Parameters",
    __base__=_ClassWide,
    __doc__="The constants of one classroom. The defaults are the study's.",
    **_SCALES,
    **{name: _group(name) for name, fields in _GROUPS.items() if fields},
    **_CALENDAR,
)


def _declared(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default_factory, type):
            yield from _declared(field.default_factory, f"{name}.")
        else:
            yield prefix + name, field


DECLARED: Mapping[str, FieldInfo] = dict(_declared(Parameters))
"""Each parameter's declaration under its dotted name."""
READ_ONLY_IN_CONSULTATIONS = (
    *(name for name, field in DECLARED.items() if _CONSULTATION in field.metadata),
    *(f"{kind.name}.{name}" for kind in MESSAGE_DECLARATIONS for name in kind.parameters),
)


def declared_with(rules: Iterable[Rule]) -> Mapping[str, FieldInfo]:
    """DECLARED, and after those the parameters of these rules, which may be any number."""
    added = {
        name: FieldInfo(annotation=float, default=default, description=f"A parameter of the rule {rule.name}.")
        for rule in rules
        for name, default in rule.defaults.items()
    }
    return {**DECLARED, **added}


def bounds_of(name: str) -> tuple[float, float]:
    limits = DECLARED[name].metadata if name in DECLARED else ()
    low, high = ([getattr(limit, end) for limit in limits if hasattr(limit, end)] for end in ("ge", "le"))
    return float(max(low, default=-math.inf)), float(min(high, default=math.inf))


def of_one_student(declared: Mapping[str, FieldInfo]) -> list[str]:
    """The parameters of which each student can have a value of their own."""
    return [name for name, field in declared.items() if type(field.default) is float and name != "isolation_threshold"]


def dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Name nested values as `chat.floor`."""
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in dotted(value))
        else:
            yield str(name), value


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Put values with dotted names into the sections that `Parameters` has."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        section, _, leaf = name.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[leaf] = value
    return tree
