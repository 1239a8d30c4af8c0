"""Every constant of the model, declared once: its name, default, bounds and meaning."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

VARIABLES = ("stress", "happiness", "self_reliance", "sociability", "ai_dependence")
MAX_STUDENTS = 2_000
MAX_DAYS = 10_000


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"a range is [low, high], but {span[0]} is above {span[1]}; swap them")
    return span


Level = Annotated[float, Field(ge=0, le=1, strict=True)]
Signed = Annotated[float, Field(ge=-1, le=1, strict=True)]
Change = Annotated[Signed, Field(description="What the event adds to this variable.")]
Bond = Annotated[Signed, Field(description="What the event adds to the pair's closeness, in both directions.")]
InitialRange = Annotated[
    tuple[Level, Level], AfterValidator(_ascending), Field(description="Range of the value on day 0.")
]


class ParameterGroup(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Initial(ParameterGroup):
    stress: InitialRange = (0.1, 0.4)
    happiness: InitialRange = (0.4, 0.7)
    self_reliance: InitialRange = (0.3, 0.7)
    sociability: InitialRange = (0.3, 0.8)
    ai_dependence: InitialRange = (0.05, 0.2)
    closeness: InitialRange = (0.1, 0.3)


class Effect(ParameterGroup):
    stress: Change = 0.0
    happiness: Change = 0.0
    self_reliance: Change = 0.0
    sociability: Change = 0.0
    ai_dependence: Change = 0.0


class Morning(Effect):
    stress: Change = 0.02
    happiness: Change = -0.01


class Chat(Effect):
    stress: Change = -0.04
    happiness: Change = 0.04
    sociability: Change = 0.01
    closeness: Bond = 0.04
    probability: Level = Field(default=0.45, description="Chance of a chat for a student with no AI dependence.")
    dependence_weight: Signed = Field(default=0.3, description="How far AI dependence lowers the chance of a chat.")
    floor: Level = Field(default=0.1, description="Least chance of a chat.")


class Awkward(Effect):
    stress: Change = 0.05
    closeness: Bond = 0.0


class Quarrel(Effect):
    stress: Change = 0.12
    happiness: Change = -0.10
    sociability: Change = -0.03
    closeness: Bond = -0.15
    probability: Level = Field(default=0.02, description="Chance of a quarrel for a student with no stress.")
    stress_weight: Level = Field(default=0.06, description="How far stress raises the chance of a quarrel.")


class Trouble(Effect):
    stress: Change = 0.06
    happiness: Change = -0.04
    probability: Level = Field(default=0.15, description="Chance of a trouble at noon.")


class Confide(Effect):
    stress: Change = -0.12
    happiness: Change = 0.06
    self_reliance: Change = 0.02
    closeness: Signed = Field(default=0.02, description="What confiding adds to the closeness toward the confidant.")
    discord_bonus: Signed = Field(
        default=0.3, description="Added to a classmate's appeal as a confidant while in discord."
    )


class Reconcile(Effect):
    stress: Change = -0.10
    happiness: Change = 0.15
    self_reliance: Change = 0.06
    sociability: Change = 0.05
    ai_dependence: Change = -0.02
    closeness: Bond = 0.15


class Bottle(Effect):
    stress: Change = 0.05
    happiness: Change = -0.03
    self_reliance: Change = 0.03


class Trigger(ParameterGroup):
    dependence_weight: Signed = Field(
        default=0.2, description="How far AI dependence adds to stress in the urge to talk."
    )


class Absence(ParameterGroup):
    probability: Level = Field(
        default=1.0, description="Chance each night that a student at or below the absence threshold stops attending."
    )
    return_probability: Level = Field(default=0.0, description="Chance each night that an absent student returns.")
    return_happiness: Level = Field(default=0.2, description="What returning adds to happiness.")


class Access(ParameterGroup):
    share: Level = Field(default=1.0, description="Share of the class that can consult the AI.")


class Parameters(ParameterGroup):
    """The constants of one classroom. The defaults are the study's."""

    students: int = Field(default=20, ge=1, le=MAX_STUDENTS, strict=True, description="Size of the class.")
    days: int = Field(default=50, ge=1, le=MAX_DAYS, strict=True, description="School days to simulate.")
    threshold: float = Field(
        default=0.5, ge=0, le=2, strict=True, description="Urge to talk at which a student seeks someone."
    )
    isolation_threshold: Level = Field(default=0.25, description="A student with no tie this close counts as isolated.")
    absence_threshold: Signed = Field(default=0.0, description="Happiness at or below which a student stops attending.")
    dependence_message_threshold: Level = Field(
        default=0.4, description="AI dependence that sends the dependence message."
    )
    evaluator_scale: float = Field(
        default=1.0, ge=0, le=10, strict=True, description="Factor on the evaluator's deltas."
    )
    peer_effects: bool = Field(
        default=True, strict=True, description="Whether chats, awkward meetings and quarrels act."
    )
    initial: Initial = Field(default_factory=Initial)
    morning: Morning = Field(default_factory=Morning)
    chat: Chat = Field(default_factory=Chat)
    awkward: Awkward = Field(default_factory=Awkward)
    quarrel: Quarrel = Field(default_factory=Quarrel)
    trouble: Trouble = Field(default_factory=Trouble)
    trigger: Trigger = Field(default_factory=Trigger)
    confide: Confide = Field(default_factory=Confide)
    reconcile: Reconcile = Field(default_factory=Reconcile)
    bottle: Bottle = Field(default_factory=Bottle)
    absence: Absence = Field(default_factory=Absence)
    access: Access = Field(default_factory=Access)


def _declared(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default_factory, type):
            yield from _declared(field.default_factory, f"{name}.")
        else:
            yield prefix + name, field


DECLARED: Mapping[str, FieldInfo] = dict(_declared(Parameters))
"""Each parameter's declaration under its dotted name."""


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
