"""A user's rule as a compiled function of numbers, which any lane or device can run.

All that it reads arrives in named tuples, of which LLVM keeps the parts that are used.
"""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastsim.kernel import jit
from fastsim.kernel.rule_layout import OF_THE_CLASS, RuleLayout
from fastsim.kernel.rule_numbers import of_float, of_int
from fastsim.kernel.rule_rewriting import Faults, Rewriting, refusal
from fastsim.kernel.simd.operations import in_lane
from fastsim.model.extension import TIES, Rule
from fastsim.model.schema import VARIABLES

_FILE = "<rule>"
_SAME_ON_A_GPU = (math.sqrt, math.floor, math.ceil, math.fabs, math.copysign, math.isnan, math.isinf, math.isfinite)


class Seen(NamedTuple):
    """As much of a `ClassroomState` as a rule reads."""

    size: int
    attends: Any
    state: Any
    closeness: Any
    own: Any


def _number(value: str, whole: bool) -> str:
    return f"of_int(int({value}))" if whole else f"of_float({value})"


class CompiledRule:
    """`call` is the source of its call in one lane, for hooks.py, which must know `function` by the name `name`.

    The function makes the user's arguments, and returns the layout's results. Each of those arguments is a tuple that
    starts with a None, so that Numba refuses to index it or loop over it.
    """

    def __init__(self, layout: RuleLayout, faults: str) -> None:
        self.layout, rewriting, rule = layout, Rewriting(layout), layout.rule
        self.names = rewriting.names | {f.__name__: f for f in (of_float, of_int, in_lane)}
        self.given: list[str] = []
        """The sources of the values that the hooks compute and pass on."""
        arguments = [self._student(seat) for seat in layout.seats.values()]
        if rule.is_policy:
            arguments += self._passed(layout.given).values()
        elif layout.given:
            reply = {text.partition(".")[2]: source for text, source in layout.given.items()}
            arguments.append(self._tuple("Reply", self._passed(reply)))
        arguments.append(self._tuple("Parameters", self._passed(layout.parameters)))
        tie = f"(classroom.own, (i, {layout.first_tie} + j))" if layout.sets_ties else "None"
        text = f"""{rewriting.text}
def classmate_at(classroom, lane, i, j):
    return {self._tuple("Classmate", {"TIE": tie} | self._values("j"))}
def call(faults, classroom, key, turn, lane, i, j, given):
    return own_{rule.name}(faults, classroom, key, turn, {", ".join(arguments)})"""
        digest = Rule.digest(ast.unparse(layout.tree) + text)[:16]  # the text lacks the values of constants
        jit.define(text, _FILE, self.names, digest)
        self.name, self.function = f"rule_{digest}", self.names["call"]
        self._check(rewriting.origins)
        seen = ", ".join(f"classroom.{name}" for name in Seen._fields)
        seats = "i, j" if len(layout.seats) > 1 else "i, i"
        given = ", ".join(f"in_lane({source}, lane)" for source in self.given)
        self.call = f"{self.name}({faults}, Seen({seen}), group.key, turn, lane, {seats}, ({given}))"

    def _tuple(self, kind: str, fields: Mapping[str, str]) -> str:
        return jit.named_tuple(self.names, kind, {"NONE": "None", **fields})

    def _passed(self, sources: Mapping[str, str], whole: bool = False) -> dict[str, str]:
        first = len(self.given)
        self.given += sources.values()
        return {name: _number(f"given[{k}]", whole) for k, name in enumerate(sources, first)}

    def _values(self, seat: str) -> dict[str, str]:
        names = "number", *TIES, *self.layout.levels
        return {name: _number(f"in_lane({self.layout.source(name, seat)}, lane)", name == "number") for name in names}

    def _student(self, seat: str) -> str:
        layout = self.layout
        closest = (f"classmate_at(classroom, lane, int({seat}), int(in_lane({s}, lane)))" for s in layout.closest(seat))
        fields = {
            "SEAT": f"int({seat})",
            "class_mean": self._tuple("ClassMean", self._passed({name: f"mean_{name}" for name in layout.levels})),
            "closest": f"({', '.join(closest)})" if seat in layout.with_closest else "None",
        }
        return self._tuple("Student", fields | self._passed(OF_THE_CLASS, whole=True) | self._values(seat))

    def _check(self, origins: list[int]) -> None:
        """Compile it alone, so that a fault is named by its own line."""
        classroom = Seen(1, np.ones(1, np.bool_), *[np.zeros((1, len(VARIABLES)))] * 3)
        faults, given = Faults(np.zeros(1), 0, 0, 0), (0.0,) * len(self.given)
        try:
            jit.check(self.function, faults, classroom, np.uint64(0), 0, 0, 0, 0, given)
        except Exception as error:
            found = re.findall(rf'(?:File "{_FILE}", line |at {_FILE} \()(\d+)', str(error))
            lines = (origins[line - 1] for line in map(int, found) if line <= len(origins))
            raise refusal(self.layout.rule, next(lines, self.layout.main.lineno)) from None


def rounds_otherwise_on_a_gpu(rule: Rule) -> str | None:
    """The first line with a power or a function such as `math.exp`, whose last digit is each device's own."""
    nodes = list(ast.walk(ast.parse(rule.source)))
    modules = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    for node in nodes:
        match node:
            case ast.BinOp(op=ast.Pow()) | ast.AugAssign(op=ast.Pow()):
                function: Any = math.pow
            case ast.alias(name=name):
                function = getattr(math, name, None)
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in modules:
                function = getattr(math, name, None)
            case _:
                continue
        if callable(function) and function not in _SAME_ON_A_GPU:
            return rule.lines[node.lineno - 1]
    return None
