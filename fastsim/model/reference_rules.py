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
from typing import Any

from fastsim.errors import InputError, printable
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import CLOSEST, Extension, Rule
from fastsim.model.parameters import bounds_of
from fastsim.model.schema import VARIABLES

_FILE = "<rule>"


@functools.cache
def _function(rule: Rule) -> Any:
    names: dict[str, Any] = {}
    exec(compile(rule.code, _FILE, "exec", __future__.annotations.compiler_flag), names)
    return names[rule.name]


class _Student(SimpleNamespace):
    """`SET_ON` has the line that last set each value. No trait has a name in capitals."""

    def __setattr__(self, name: str, value: Any) -> None:
        self.SET_ON[name] = sys._getframe(1).f_lineno  # noqa: SLF001
        super().__setattr__(name, value)


def _call(rule: Rule, student: _Student, p: Any, when: str) -> None:
    """Leaves floats in `student`, with no sign on a zero."""
    try:
        _function(rule)(student, p)
    except (ArithmeticError, AttributeError, IndexError, NameError, TypeError, ValueError) as error:
        own = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE]
        raise InputError(
            f"{rule.lines[own[-1] - 1]}: {type(error).__name__}: {printable(str(error))}. {when}"
        ) from None
    for name, line in student.SET_ON.items():
        value = getattr(student, name)
        if not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
            raise InputError(f"{rule.lines[line - 1]}: {name} is set to a value that is not a finite number. {when}")
        vars(student)[name] = value + 0.0


class Added:
    """What an extension adds to one classroom. `given` is the classroom's part of `Roster.own`, by seat."""

    def __init__(self, extension: Extension, params: Any, given: Sequence[Sequence[float]]) -> None:
        self.extension = extension
        self.levels = [dict(zip(extension.traits, row, strict=False)) | extension.state for row in given]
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

    def run(self, rule: Rule, classroom: Any) -> dict[int, tuple[list[float], list[str]]]:
        """For each attending student: the variables as the rule leaves them, and the columns of the events counted."""
        here, when = classroom.attending, f"The rule {rule.name} got there on day {classroom.day}."
        before = {i: dict(zip(VARIABLES, classroom.state[i], strict=True)) | self.levels[i] for i in here}
        means = {
            name: functools.reduce(operator.add, (before[i][name] for i in here), 0.0) / len(here)
            for name in (before[here[0]] if here else ())
        }

        def result(i: int) -> tuple[list[float], list[str]]:
            ties, draws = classroom.closeness[i], itertools.count(i, 2**32)
            closest = [*sorted((j for j in here if j != i), key=ties.__getitem__, reverse=True), *[i] * CLOSEST]
            events: list[str] = []
            student = _Student(
                **before[i],
                SET_ON={},
                day=classroom.day,
                number=classroom.numbers[i],
                class_mean=SimpleNamespace(**means),
                closest=tuple(
                    SimpleNamespace(**before[j], number=classroom.numbers[j], closeness=ties[j])
                    for j in closest[:CLOSEST]
                ),
                chance=lambda: classroom.counter.chance(named_draw(rule.name), classroom.day, next(draws)),
                count=lambda event: events.append(f"{rule.name}.{event}"),
            )
            _call(rule, student, getattr(self.parameters[i], rule.name, None), when)
            self.levels[i] |= {name: float(getattr(student, name)) for name in rule.state}
            return [float(getattr(student, name)) for name in VARIABLES], events

        return {i: result(i) for i in here}
