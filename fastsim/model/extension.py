"""What a design adds to the model: users' rules, and the values that students have of their own."""

import hashlib
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from fastsim.model.schema import EVENTS

Phase = Literal["morning", "noon", "after_school", "night"]
PHASES: tuple[Phase, ...] = get_args(Phase)
CLOSEST = 3
"""How many of a student's closest classmates a rule sees."""
STUDENT_ATTRIBUTES = ("day", "number", "class_mean", "closest", "chance", "count")
"""What a rule's `student` has beside variables, state and traits."""


class Rule(BaseModel):
    """A rule of your own, as `fastsim.rule` makes it. It is data: a result folder stores it, and never runs it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    after: Phase
    parameters: dict[str, float]
    state: dict[str, float]
    events: tuple[str, ...]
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

    @cached_property
    def defaults(self) -> dict[str, float]:
        """Its parameters, by the names that a design gives them."""
        return {f"{self.name}.{name}": value for name, value in self.parameters.items()}

    @property
    def columns(self) -> list[str]:
        """Those that count its events in `runs`."""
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

    @property
    def state(self) -> dict[str, float]:
        """The rules' state, with its first values. Rules that declare the same name share it."""
        return {name: value for rule in self.rules for name, value in rule.state.items()}

    @property
    def events(self) -> list[str]:
        """Those of the event log, in which a rule's changes stand under the rule's name."""
        return [*EVENTS, *(rule.name for rule in self.rules)]

    @property
    def event_columns(self) -> list[str]:
        return [column for rule in self.rules for column in rule.columns]

    @property
    def counters(self) -> int:
        """The rows of a run's output past RUN_COLUMNS: the events, and last the line of the rules' first fault."""
        return len(self.event_columns) + bool(self.rules)

    @property
    def lines(self) -> list[str]:
        """Those of all the rules, one after the other."""
        return [line for rule in self.rules for line in rule.lines]

    def given_columns(self, parameter: str) -> tuple[int, int]:
        """Of `Roster.own`, after the traits: the student's value or NaN, and what their traits add to it."""
        first = len(self.traits) + 2 * self.own_parameters.index(parameter)
        return first, first + 1


NO_EXTENSION = Extension()
