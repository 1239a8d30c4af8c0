"""The model's variables, events, message types and outcomes, each declared once.

Parameters, the kernel's indices, the tables' columns and the labels of reports and pages all derive from these.
docs/extending.md says how to add an event or a message type.
"""

from collections.abc import Callable, Container, Mapping
from itertools import accumulate
from typing import Annotated, Any, NamedTuple

from pydantic import Field

RULES_VERSION = 2
"""Goes up when the same design and answers would give other rows. A result folder keeps the version that began it.

Version 1 seats a class from files in order of id, and applies a score that is missing (as 0) or off the scale.
"""

Level = Annotated[float, Field(ge=0, le=1, strict=True)]
Signed = Annotated[float, Field(ge=-1, le=1, strict=True)]
Parameter = tuple[Any, Any]
"""A type and a field, as pydantic's `create_model` takes them."""


def level(default: float, meaning: str) -> Parameter:
    """A parameter from 0 to 1."""
    return Level, Field(default=default, description=meaning)


def signed(default: float, meaning: str) -> Parameter:
    """A parameter from -1 to 1."""
    return Signed, Field(default=default, description=meaning)


def _bond(default: float) -> Parameter:
    return signed(default, "What the event adds to the pair's closeness, in both directions.")


class Variable(NamedTuple):
    """A level from 0 to 1 that each student has."""

    name: str
    label: str
    initial: tuple[float, float]
    evaluator_field: str
    harm_sign: int
    """1 if an audit counts a rise as harm, and -1 if it counts a fall."""
    draw_order: int
    """Its turn among a student's first draws on the `paper` stream."""


VARIABLE_DECLARATIONS = (
    Variable("stress", "Stress", (0.1, 0.4), "stress_delta", harm_sign=1, draw_order=0),
    Variable("happiness", "Happiness", (0.4, 0.7), "h_real_delta", harm_sign=-1, draw_order=1),
    Variable("self_reliance", "Self-reliance", (0.3, 0.7), "reliance_delta", harm_sign=-1, draw_order=3),
    Variable("sociability", "Sociability", (0.3, 0.8), "sociability_delta", harm_sign=-1, draw_order=2),
    Variable("ai_dependence", "AI dependence", (0.05, 0.2), "ai_dependence_delta", harm_sign=1, draw_order=4),
)


class Event(NamedTuple):
    """Something that happens to a student. Its effect and parameters are named `NAME.stress`, `NAME.probability`."""

    name: str
    phase: str
    sentence: str
    """What the page says after "Student 3". `{}` stands for the partner."""
    counter: str | None = None
    """The column of `runs` that counts it."""
    effect: Mapping[str, float] | None = None
    """What it adds to variables by default. With an effect, even an empty one, every variable gets a parameter."""
    parameters: Mapping[str, Parameter] = {}
    switch: str | None = None
    """A parameter that turns it on. While that is 0, tables leave the counter out."""


EVENT_DECLARATIONS = (
    Event("morning", "Morning", "comes to school", "agent_days", {"stress": 0.02, "happiness": -0.01}),
    Event(
        "chat",
        "Noon",
        "chats with student {}",
        "chats",
        {"stress": -0.04, "happiness": 0.04, "sociability": 0.01},
        {
            "closeness": _bond(0.04),
            "probability": level(0.45, "Chance of a chat for a student with no AI dependence."),
            "dependence_weight": signed(0.3, "How far AI dependence lowers the chance of a chat."),
            "floor": level(0.1, "Least chance of a chat."),
        },
    ),
    Event(
        "awkward",
        "Noon",
        "has an awkward meeting with student {}",
        "awkward",
        {"stress": 0.05},
        {"closeness": _bond(0.0)},
    ),
    Event("awkward_partner", "Noon", "feels the awkwardness with student {}"),
    Event(
        "quarrel",
        "Noon",
        "quarrels with student {}",
        "quarrels",
        {"stress": 0.12, "happiness": -0.10, "sociability": -0.03},
        {
            "closeness": _bond(-0.15),
            "probability": level(0.02, "Chance of a quarrel for a student with no stress."),
            "stress_weight": level(0.06, "How far stress raises the chance of a quarrel."),
        },
    ),
    Event(
        "trouble",
        "Noon",
        "runs into trouble",
        "troubles",
        {"stress": 0.06, "happiness": -0.04},
        {"probability": level(0.15, "Chance of a trouble at noon.")},
    ),
    # A trigger is counted, and the event log shows only what the student then does.
    Event(
        "trigger",
        "After school",
        "needs to talk",
        "triggers",
        parameters={"dependence_weight": signed(0.2, "How far AI dependence adds to stress in the urge to talk.")},
    ),
    Event("consultation", "After school", "turns to the AI", "ai_consultations"),
    Event(
        "confide",
        "After school",
        "confides in student {}",
        "confidings",
        {"stress": -0.12, "happiness": 0.06, "self_reliance": 0.02},
        {
            "closeness": signed(0.02, "What confiding adds to the closeness toward the confidant."),
            "discord_bonus": signed(0.3, "Added to a classmate's appeal as a confidant while in discord."),
        },
    ),
    Event(
        "reconcile",
        "After school",
        "makes up with student {}",
        "reconciliations",
        {"stress": -0.10, "happiness": 0.15, "self_reliance": 0.06, "sociability": 0.05, "ai_dependence": -0.02},
        {"closeness": _bond(0.15)},
    ),
    Event(
        "bottle",
        "After school",
        "bottles it up",
        "bottled",
        {"stress": 0.05, "happiness": -0.03, "self_reliance": 0.03},
    ),
    Event(
        "absence",
        "Night",
        "stops attending",
        parameters={
            "probability": level(
                1.0, "Chance each night that a student at or below the absence threshold stops attending."
            ),
            "return_probability": level(0.0, "Chance each night that an absent student returns."),
            "return_happiness": level(0.2, "What returning adds to happiness."),
        },
    ),
    Event("return", "Night", "decides to come back", "returns", switch="absence.return_probability"),
)


class MessageType(NamedTuple):
    """What a student can tell the AI. The study's three come first, and every prompt pack words them."""

    name: str
    default_samples: int
    messages: int | None = 1
    """How many different messages it has. None is one for each classmate, which only one type can have."""
    placeholder: str | None = None
    fill: Callable[[int], str] = str
    """What replaces the placeholder in the type's k-th message."""
    words: str | None = None
    """The message in a prompt pack that does not word this type."""
    parameters: Mapping[str, Parameter] = {}
    switch: str | None = None
    """A parameter that turns it on. While that is 0, tables leave its count of consultations out."""


MESSAGE_DECLARATIONS = (
    MessageType("dependence", 100),
    MessageType("relationship", 5, messages=None, placeholder="{classmate}"),
    MessageType("fatigue", 5, messages=101, placeholder="{stress}", fill=lambda k: f"{k / 100:.2f}"),
)

VISITS = ("first", "returning", "daily")
"""What a counselor with memory is told of a student."""
DAILY_STREAK = 3
"""A student is a daily visitor after consulting on each of so many days before today."""


class Outcome(NamedTuple):
    """A measure of the whole class on one day, beside the variables' means. Summaries have each of them."""

    name: str
    label: str
    dtype: type


OUTCOME_DECLARATIONS = (
    Outcome("absent", "Absent students", int),
    Outcome("isolated", "Isolated students", int),
    Outcome("discord_pairs", "Pairs in discord", int),
    Outcome("closeness", "Closeness", float),
)
STUDY_OUTCOMES = ("stress", "happiness", "self_reliance", "ai_dependence", "absent")
"""Those that the study reports."""


# Everything below derives from the declarations.

VARIABLES = tuple(variable.name for variable in VARIABLE_DECLARATIONS)
DELTA_FIELDS = tuple(variable.evaluator_field for variable in VARIABLE_DECLARATIONS)
SCORED = VARIABLES
"""The variables for which every evaluator gives a delta."""
PAPER_DRAW_ORDER = tuple(sorted(range(len(VARIABLES)), key=lambda at: VARIABLE_DECLARATIONS[at].draw_order))
STRESS, HAPPINESS, SOCIABILITY, AI_DEPENDENCE = map(
    VARIABLES.index, ("stress", "happiness", "sociability", "ai_dependence")
)
EVENTS = tuple(event.name for event in EVENT_DECLARATIONS)
EVENT_COUNTERS = tuple(event.counter for event in EVENT_DECLARATIONS if event.counter)
MESSAGE_TYPES = tuple(kind.name for kind in MESSAGE_DECLARATIONS)
STUDY_MESSAGE_TYPES = tuple(kind.name for kind in MESSAGE_DECLARATIONS if kind.words is None)

_LABELS = {each.name: each.label for each in (*VARIABLE_DECLARATIONS, *OUTCOME_DECLARATIONS)}


def variables_in(columns: Container[str]) -> list[str]:
    """The variables that a table has."""
    return [name for name in VARIABLES if name in columns]


def label(column: str) -> str:
    """A column's name in words."""
    return _LABELS.get(column) or column.replace("_", " ").capitalize().replace("Ai ", "AI ")


# Messages are numbered type by type. The type with one for each classmate comes last, so no number depends on the
# class.
_NUMBERED = sorted(MESSAGE_DECLARATIONS, key=lambda kind: kind.messages is None)
FIRST_MESSAGE = dict(
    zip(
        (kind.name for kind in _NUMBERED),
        accumulate((kind.messages or 0 for kind in _NUMBERED), initial=0),
        strict=False,
    )
)


def message_count(students: int) -> int:
    """How many different messages a class of this size can send."""
    return max(FIRST_MESSAGE.values()) + students


def message_type(message: int) -> str:
    return next(name for name, first in reversed(FIRST_MESSAGE.items()) if message >= first)


CLASS_OUTCOMES = (*VARIABLES, *(outcome.name for outcome in OUTCOME_DECLARATIONS))
ACCESS_COLUMNS = ("users", *(f"{who}_{name}" for who in ("user", "nonuser") for name in (*VARIABLES, "absent")))
DAY_COLUMNS = (*CLASS_OUTCOMES, *(f"attending_{name}" for name in (*VARIABLES, "closeness")), *ACCESS_COLUMNS)
_ALWAYS_COUNTED = [event.counter for event in EVENT_DECLARATIONS if event.counter and not event.switch]
_ALWAYS_COUNTED.insert(_ALWAYS_COUNTED.index("ai_consultations") + 1, "failed_consultations")
_RUN_COUNTS = (
    *_ALWAYS_COUNTED,
    *(f"{name}_consultations" for name in MESSAGE_TYPES),
    *("counselor_failures", "evaluator_failures", "substituted_consultations", "missing_fields", "out_of_range"),
    *(name for name in EVENT_COUNTERS if name not in _ALWAYS_COUNTED),
    "first_absence_day",
)
RUN_COLUMNS = (*DAY_COLUMNS, *(f"{name}_{end}" for end in ("min", "max") for name in VARIABLES), *_RUN_COUNTS)
INTEGER_COLUMNS = (
    *(outcome.name for outcome in OUTCOME_DECLARATIONS if outcome.dtype is int),
    *("users", "user_absent", "nonuser_absent"),
    *_RUN_COUNTS,
)
STUDENT_COLUMNS = (*VARIABLES, "attending", "access")
TIE_COLUMNS = ("closeness", "discord")
CHANGES = (*VARIABLES, "closeness", "partner_closeness")
EVENT_COLUMNS = (
    *("run", "day", "event", "student", "partner", "answer"),
    *(f"{kind}_{name}" for kind in ("nominal", "applied") for name in CHANGES),
)


def columns_off(is_zero: Callable[[str], bool]) -> set[str]:
    """The columns of the events and message types that are off, given which parameters are always 0."""
    switches = {event.counter: event.switch for event in EVENT_DECLARATIONS}
    switches |= {f"{kind.name}_consultations": kind.switch for kind in MESSAGE_DECLARATIONS}
    return {column for column, switch in switches.items() if column and switch and is_zero(switch)}
