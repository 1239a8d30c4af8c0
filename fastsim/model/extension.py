"""What a design adds to the model: users' rules, policies and variables, and students' own values."""

import hashlib
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from fastsim.model.schema import EVENT_COLUMNS, EVENTS, RUN_COLUMNS

Phase = Literal["morning", "noon", "after_school", "night"]
PHASES: tuple[Phase, ...] = get_args(Phase)
PairEvent = Literal["chat", "awkward", "quarrel", "confide", "reconcile"]
PAIR_EVENTS: tuple[PairEvent, ...] = get_args(PairEvent)
CLOSEST = 3
"""How many of a student's closest classmates a rule sees."""
STUDENT_ATTRIBUTES = ("day", "school_day", "number", "class_mean", "closest", "classmates", "chance", "count")
"""What a rule's `student` has beside variables, state and traits."""
TIES = ("closeness", "closeness_back")
"""What a classmate has too: the closeness toward them, and theirs in return."""
REPLY_NAMES = ("style", "message_type")
"""What a rule's `reply` has beside its deltas."""


class Rule(BaseModel):
    """A rule or a policy, as `fastsim.rule` or `fastsim.policy` makes it. A folder stores it, and never runs it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    after: Phase | None = Field(default=None, exclude_if=lambda after: after is None)
    on: PairEvent | Literal["consultation", "policy"] | None = Field(default=None, exclude_if=lambda on: on is None)
    """A rule has either this or `after`."""
    parameters: dict[str, float]
    state: dict[str, float]
    events: tuple[str, ...]
    styles: tuple[str, ...] = Field(default=(), exclude_if=lambda styles: not styles)
    """Those that a policy returns, or that a reply's style is compared with."""
    reads: tuple[str, ...]
    """Every attribute that the source names. Traits are among them."""
    source: str
    """The function, after the constants and the other functions that it uses."""
    sha256: str
    code: str = Field(default="", exclude=True, repr=False)
    """What is run: the source, but for tuples of both ints and floats, which the stored source has as floats."""
    lines: tuple[str, ...] = Field(default=(), exclude=True, repr=False)
    """For each line of the source: where its user wrote it."""

    @staticmethod
    def digest(source: str) -> str:
        return hashlib.sha256(source.encode()).hexdigest()

    @property
    def is_policy(self) -> bool:
        return self.on == "policy"

    @property
    def when(self) -> str:
        """When it runs, in words."""
        if self.after:
            return f"after {self.after.removeprefix('after_')}"
        return "as a policy" if self.is_policy else f"on the event {self.on}"

    @cached_property
    def defaults(self) -> dict[str, float]:
        """Its parameters, by the names that a design gives them."""
        return {f"{self.name}.{name}": value for name, value in self.parameters.items()}

    @property
    def columns(self) -> list[str]:
        """Those that count its events."""
        return [f"{self.name}.{event}" for event in self.events]

    def __hash__(self) -> int:
        return hash(self.sha256)


class Extension(NamedTuple):
    """A kernel is compiled for each. The values of parameters and traits are data, and no part of it."""

    rules: tuple[Rule, ...] = ()
    traits: tuple[str, ...] = ()
    own_parameters: tuple[str, ...] = ()
    """Those that differ between students."""
    numba_digits: bool = False
    """Whether powers and `round` end in Numba's digits and not Python's, as they do in folders of rules version 1."""
    variables: tuple[str, ...] = ()
    scored: tuple[str, ...] = ()
    """Those of the variables that have a column of the answer table's deltas, after SCORED."""
    styles: tuple[str, ...] = ()
    """The names of the answer table's styles, which repeat for each source. Only given if a rule asks for one."""
    days_off: bool = False
    """Whether some run has days without school."""

    @property
    def state(self) -> dict[str, float]:
        """The rules' state, with its first values. Rules that declare the same name share it."""
        return {name: value for rule in self.rules for name, value in rule.state.items()}

    @property
    def events(self) -> list[str]:
        """Those of the event log, in which a rule's changes stand under the rule's name."""
        return [*EVENTS, *(rule.name for rule in self.rules)]

    @property
    def log_columns(self) -> list[str]:
        """Those of the event log."""
        return [*EVENT_COLUMNS, *(f"{kind}_{name}" for name in self.variables for kind in ("nominal", "applied"))]

    @property
    def event_columns(self) -> list[str]:
        return [column for rule in self.rules for column in rule.columns]

    @property
    def state_columns(self) -> list[str]:
        return [f"state.{name}" if name in (*RUN_COLUMNS, "valid") else name for name in self.state]

    @property
    def outcomes(self) -> list[str]:
        """The columns of all that users declare. A class has the sum of each count, and the mean of the others."""
        return [*self.event_columns, *self.variables, *self.state_columns]

    @property
    def recorded(self) -> list[str]:
        """The `outcomes`, under the names that rules use."""
        return [*self.event_columns, *self.variables, *self.state]

    @property
    def counters(self) -> int:
        """The rows of a run's output past RUN_COLUMNS: the outcomes, and last the line of the rules' first fault."""
        return len(self.outcomes) + bool(self.rules)

    @property
    def lines(self) -> list[str]:
        """Those of all the rules, one after the other."""
        return [line for rule in self.rules for line in rule.lines]

    @property
    def drawn(self) -> tuple[str, ...]:
        """The first columns of `Roster.own`."""
        return self.traits + self.variables

    def given_columns(self, parameter: str) -> tuple[int, int]:
        """Of `Roster.own`, after the `drawn`: the student's value or NaN, and what their traits add to it."""
        first = len(self.drawn) + 2 * self.own_parameters.index(parameter)
        return first, first + 1


NO_EXTENSION = Extension()
