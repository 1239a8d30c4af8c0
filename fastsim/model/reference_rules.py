"""An `Extension` in plain Python: users' rules as they wrote them, on ordinary objects. Its twin is hooks.py."""

import __future__

import copy
import functools
import itertools
import math
import operator
import sys
import traceback
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastsim.errors import InputError, printable
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import CLOSEST, TIES, Extension, Rule
from fastsim.model.parameters import bounds_of
from fastsim.model.schema import VARIABLES

_FILE = "<rule>"


@functools.cache
def names_of(rule: Rule) -> dict[str, Any]:
    """What its code defines."""
    names: dict[str, Any] = {}
    exec(compile(rule.code, _FILE, "exec", __future__.annotations.compiler_flag), names)
    return names


class _Student(SimpleNamespace):
    """`SET_ON` has the line that last set each value. No trait has a name in capitals."""

    def __setattr__(self, name: str, value: Any) -> None:
        self.SET_ON[name] = sys._getframe(1).f_lineno  # noqa: SLF001
        super().__setattr__(name, value)


class _Classmate(_Student):
    """One of `closest` or `classmates`, whose closeness is always a float."""

    def __setattr__(self, name: str, value: Any) -> None:
        self.SET_ON[name] = sys._getframe(1).f_lineno  # noqa: SLF001
        vars(self)[name] = float(value)


def _call(rule: Rule, arguments: Sequence[Any], when: str) -> Any:
    try:
        return names_of(rule)[rule.name](*arguments)
    except (ArithmeticError, AttributeError, IndexError, NameError, TypeError, ValueError) as error:
        own = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE]
        raise InputError(
            f"{rule.lines[own[-1] - 1]}: {type(error).__name__}: {printable(str(error))}. {when}"
        ) from None


class Changes(NamedTuple):
    """What one call of a rule sets for one student, before it is clipped."""

    student: int
    partner: int | None
    values: dict[str, float]
    ties: dict[tuple[int, int], float]
    events: list[str]


class Added:
    """What an extension adds to one classroom. `given` is the classroom's part of `Roster.own`, by seat."""

    def __init__(self, extension: Extension, params: Any, given: Sequence[Sequence[float]]) -> None:
        self.extension = extension
        first = extension.state | dict.fromkeys(extension.event_columns, 0.0)
        self.levels = [dict(zip(extension.drawn, row, strict=False)) | first for row in given]
        """Each student's traits, own variables, state and counts."""
        self.parameters = [self._own(params, row) if extension.own_parameters else params for row in given]

    def _own(self, params: Any, row: Sequence[float]) -> Any:
        own = copy.deepcopy(params)
        for name in self.extension.own_parameters:
            *group, field = name.split(".")
            holder, (low, high) = functools.reduce(getattr, group, own), bounds_of(name)
            value, added = (row[at] for at in self.extension.given_columns(name))
            setattr(
                holder, field, min(high, max(low, (getattr(holder, field) if math.isnan(value) else value) + added))
            )
        return own


class RuleCaller:
    """Calls a rule on a `Classroom`, which must stay as it is until the last call."""

    def __init__(self, rule: Rule, classroom: Any) -> None:
        self.rule, self.classroom = rule, classroom
        self.when = f"The rule {rule.name} got there on day {classroom.day}."
        everyone = list(map(self._levels, classroom.attending)) if "class_mean" in rule.reads else []
        self.means = {
            name: functools.reduce(operator.add, (levels[name] for levels in everyone), 0.0) / len(everyone)
            for name in (everyone[0] if everyone else ())
        }

    def _levels(self, i: int) -> dict[str, Any]:
        return dict(zip(VARIABLES, self.classroom.state[i], strict=True), **self.classroom.added.levels[i])

    def _seen(self, i: int, j: int) -> dict[str, Any]:
        """Student j, as student i sees them."""
        ties, number = self.classroom.closeness, self.classroom.numbers[j]
        return self._levels(j) | {"SET_ON": {}, "number": number, "closeness": ties[i][j], "closeness_back": ties[j][i]}

    def _student(self, i: int, seen_by: int) -> _Student:
        sees_others = not {"closest", "classmates"}.isdisjoint(self.rule.reads)
        everyone = {j: _Classmate(**self._seen(i, j)) for j in (self.classroom.attending if sees_others else [i])}
        others = tuple(other for j, other in everyone.items() if j != i)
        closest = *sorted(others, key=lambda other: other.closeness, reverse=True), *[everyone[i]] * CLOSEST
        return _Student(
            **self._seen(seen_by, i),
            EVERYONE=everyone,
            day=self.classroom.day,
            school_day=self.classroom.is_school_day(),
            class_mean=SimpleNamespace(**self.means),
            closest=closest[:CLOSEST],
            classmates=others,
        )

    def _set_on(self, student: _Student) -> dict[str, float]:
        """As floats, with no sign on a zero."""
        for name, line in student.SET_ON.items():
            value = getattr(student, name)
            if not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
                raise InputError(
                    f"{self.rule.lines[line - 1]}: {name} is set to a value that is not a finite number. {self.when}"
                )
        return {name: getattr(student, name) + 0.0 for name in student.SET_ON}

    def call(self, i: int, *given: Any, turn: int | None = None) -> tuple[Any, Changes]:
        """What the rule returns for student i, and what it changes. `turn` is a slot at noon, and names the draws."""
        rule, classroom, student = self.rule, self.classroom, self._student(i, i)
        draws = itertools.count(i if turn is None else turn, 2**32)
        events: list[str] = []
        vars(student).update(
            chance=lambda: classroom.counter.chance(named_draw(rule.name), classroom.day, next(draws)),
            count=lambda event: events.append(f"{rule.name}.{event}"),
        )
        result = _call(rule, (student, *given, getattr(classroom.own[i], rule.name, None)), self.when)
        values = self._set_on(student)
        ties = {(i, j): tie for j, other in student.EVERYONE.items() for tie in self._set_on(other).values()}
        ties.pop((i, i), None)  # the stand-in among the closest
        return result, Changes(i, None, values, ties, events)

    def call_on_pair(self, i: int, j: int, turn: int) -> list[Changes]:
        _, changes = self.call(i, classmate := self._student(j, i), turn=turn)
        values = self._set_on(classmate)
        ties = {pair: values.pop(name) for name, pair in zip(TIES, ((i, j), (j, i)), strict=True) if name in values}
        return [changes._replace(partner=j, ties=ties), Changes(j, i, values, {}, [])]
