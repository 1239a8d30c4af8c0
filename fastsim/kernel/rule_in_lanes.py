"""A simple rule as operations on all lanes at once, which is about three times quicker than lane by lane.

An `if` becomes a mask, and an assignment a choice by that mask. A rule with a loop, a call of its own functions or a
second chance is not simple. Nor is one whose ints could outgrow a float's digits, since all values here are floats.
"""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from fastsim.kernel.rule_numbers import EXACT
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import Rule
from fastsim.model.parameters import bounds_of

_ARITHMETIC = {ast.Add: "({} + {})", ast.Sub: "({} - {})", ast.Mult: "product({}, {})", ast.Div: "({} / {})"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}


class _NotSimple(Exception):
    pass


class _Translation:
    def __init__(self, rule: Rule, levels: Mapping[str, str], fault: str) -> None:
        definition: Any = ast.parse(rule.source).body[-1]
        self.definition, self.fault = definition, fault
        self.student, p = (argument.arg for argument in self.definition.args.args)
        self.first = {f"{self.student}.{name}": source for name, source in levels.items()}
        """What may be assigned to, and its value at the start."""
        self.first |= {
            node.id: "zero"
            for node in ast.walk(self.definition)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in (self.student, p)
        }
        self.first |= {f"{self.student}.count({event!r})": "zero" for event in rule.events}
        self.names = {text: f"value_{k}" for k, text in enumerate(self.first)}
        self.read = {f"{p}.{name}": f"own.{rule.name}.{name}" for name in rule.parameters}
        self.read |= {f"{self.student}.class_mean.{name}": f"(total_{name} / present)" for name in levels}
        self.read[f"{self.student}.day"] = "filled(live, float(day))"
        self.read[f"{self.student}.number"] = "filled(live, float(student_at(group, i)))"
        self.read[f"{self.student}.chance()"] = f"filled(live, chance(group.key, {named_draw(rule.name)}, day, i))"
        self.unset = {text for text in self.first if text.isidentifier()}
        """The local variables that may have no value yet."""
        self.ints = {f"{self.student}.day": bounds_of("days")[1], f"{self.student}.number": bounds_of("students")[1]}
        """For whatever may be an int, a bound on its size."""
        self.lines: list[str] = []

    def int_bound(self, node: ast.expr) -> float:
        """0 for what is always a float."""
        match node:
            case ast.Constant(value=int(number)):
                return max(abs(number), 1)
            case ast.UnaryOp(operand=operand):
                return self.int_bound(operand)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() as op, right=right):
                a, b = self.int_bound(left), self.int_bound(right)
                return a * b if isinstance(op, ast.Mult) or not a * b else a + b
        return self.ints.get(ast.unparse(node), 0)

    def value(self, node: ast.expr, lanes: str) -> str:
        """`lanes` are those in which Python would compute it."""
        if (text := ast.unparse(node)) in self.unset or self.int_bound(node) >= EXACT:
            raise _NotSimple
        if known := self.names.get(text) or self.read.get(text):
            return known
        match node:
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e9:
                return f"filled(live, {float(number)!r})"
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return f"product({self.value(operand, lanes)}, filled(live, -1.0))"
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                a, b = self.value(left, lanes), self.value(right, lanes)
                if isinstance(op, ast.Div) and not (isinstance(right, ast.Constant) and right.value):
                    self.lines.append(self.fault.format(f"{lanes} & ({b} == 0.0)"))
                    b = f"where({b} == 0.0, 1.0, {b})"  # the CUDA simulator would raise, even in a lane that is off
                return _ARITHMETIC[type(op)].format(a, b)
        raise _NotSimple

    def test(self, node: ast.expr, lanes: str) -> str:
        """Those of `lanes` in which it holds."""
        match node:
            case ast.Compare(left=left, ops=ops, comparators=rest) if set(map(type, ops)) <= _COMPARISONS.keys():
                for a, op, b in zip([left, *rest], ops, rest, strict=False):
                    holds = f"{self.value(a, lanes)} {_COMPARISONS[type(op)]} {self.value(b, lanes)}"
                    lanes = self.mask(f"{lanes} & ({holds})")
                return lanes
            case ast.BoolOp(op=ast.And(), values=tests):
                for each in tests:
                    lanes = self.test(each, lanes)
                return lanes
            case ast.BoolOp(op=ast.Or(), values=tests):
                undecided = lanes
                for each in tests:
                    undecided = self.mask(f"{undecided} & ~{self.test(each, undecided)}")
                return self.mask(f"{lanes} & ~{undecided}")
        raise _NotSimple

    def mask(self, lanes: str) -> str:
        self.lines.append(f"{(name := f'mask_{len(self.lines)}')} = {lanes}")
        return name

    def add(self, nodes: Sequence[ast.stmt], lanes: str) -> None:
        for node in nodes:
            match node:
                case ast.If(test=test, body=body, orelse=otherwise):
                    yes, unset_before = self.test(test, lanes), set(self.unset)
                    self.add(body, yes)
                    unset_after, self.unset = self.unset, unset_before
                    self.add(otherwise, self.mask(f"{lanes} & ~{yes}"))
                    self.unset |= unset_after
                case ast.Assign(targets=[target], value=value) if (text := ast.unparse(target)) in self.names:
                    new = self.value(value, lanes)
                    self.lines.append(f"{self.names[text]} = where({lanes}, {new}, {self.names[text]})")
                    self.ints[text] = max(self.ints.get(text, 0), self.int_bound(value))
                    self.unset.discard(text)
                case ast.AugAssign(target=target, op=op, value=value):
                    self.add([ast.Assign([target], ast.BinOp(target, op, value))], lanes)
                case ast.Expr(value=ast.Call() as call) if name := self.names.get(ast.unparse(call)):
                    self.lines.append(f"{name} = {name} + only({lanes}, 1.0)")
                case ast.Expr(value=ast.Constant()) | ast.Pass():
                    pass
                case _:
                    raise _NotSimple


def in_all_lanes(
    rule: Rule, levels: Mapping[str, str], writes: Sequence[str], results: Sequence[str], fault: str
) -> list[str]:
    """Lines for hooks.py that fill the `results` of student i, in `lanes`. None at all if the rule is not simple.

    `fault` is the line that notes a fault, with {} for its lanes.
    """
    own = _Translation(rule, levels, fault)
    if ast.unparse(own.definition).count(".chance()") > 1:
        return []
    try:
        own.add(own.definition.body, "lanes")
    except _NotSimple:
        return []
    kept = [*(f"{own.student}.{name}" for name in writes), *(f"{own.student}.count({name!r})" for name in rule.events)]
    return [
        *(f"{own.names[text]} = {source}" for text, source in own.first.items()),
        *own.lines,
        *(f"{result} = only(lanes, {own.names[text]} + 0.0)" for result, text in zip(results, kept, strict=True)),
    ]
