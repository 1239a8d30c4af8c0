"""A simple rule as operations on all lanes at once, which is about three times quicker than lane by lane.

An `if` becomes a mask, and an assignment a choice by that mask. A rule with a loop, a call of its own functions or a
second chance is not simple.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import Rule

_ARITHMETIC = {ast.Add: "({} + {})", ast.Sub: "({} - {})", ast.Mult: "product({}, {})", ast.Div: "({} / {})"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}


class _NotSimple(Exception):
    pass


class _Translation:
    def __init__(self, rule: Rule, levels: Mapping[str, str]) -> None:
        definition: Any = ast.parse(rule.source).body[-1]
        self.definition, self.masks = definition, 0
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

    def value(self, node: ast.expr) -> str:
        if known := self.names.get(ast.unparse(node)) or self.read.get(ast.unparse(node)):
            return known
        match node:
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e9:
                return f"filled(live, {float(number)!r})"
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return f"product({self.value(operand)}, filled(live, -1.0))"
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)].format(self.value(left), self.value(right))
        raise _NotSimple

    def test(self, node: ast.expr) -> str:
        match node:
            case ast.Compare(left=left, ops=ops, comparators=rest) if set(map(type, ops)) <= _COMPARISONS.keys():
                values = list(map(self.value, [left, *rest]))
                parts = [f"({values[k]} {_COMPARISONS[type(op)]} {values[k + 1]})" for k, op in enumerate(ops)]
                return f"({' & '.join(parts)})"
            case ast.BoolOp(op=op, values=tests):
                return f"({(' & ' if isinstance(op, ast.And) else ' | ').join(map(self.test, tests))})"
        raise _NotSimple

    def statements(self, nodes: Sequence[ast.stmt], lanes: str) -> Iterator[str]:
        for node in nodes:
            match node:
                case ast.If(test=test, body=body, orelse=otherwise):
                    self.masks += 1
                    yes, no = f"yes_{self.masks}", f"no_{self.masks}"
                    yield from (f"{yes} = {lanes} & {self.test(test)}", f"{no} = {lanes} & ~{yes}")
                    yield from (*self.statements(body, yes), *self.statements(otherwise, no))
                case ast.Assign(targets=[target], value=value):
                    yield f"{self.value(target)} = where({lanes}, {self.value(value)}, {self.value(target)})"
                case ast.AugAssign(target=target, op=op, value=value):
                    yield from self.statements([ast.Assign([target], ast.BinOp(target, op, value))], lanes)
                case ast.Expr(value=ast.Call() as call) if ast.unparse(call) in self.names:
                    yield f"{self.value(call)} = {self.value(call)} + only({lanes}, 1.0)"
                case ast.Expr(value=ast.Constant()) | ast.Pass():
                    pass
                case _:
                    raise _NotSimple


def in_all_lanes(rule: Rule, levels: Mapping[str, str], writes: Sequence[str], results: Sequence[str]) -> list[str]:
    """Lines for hooks.py that fill the `results` of student i, in `lanes`. None at all if the rule is not simple."""
    own = _Translation(rule, levels)
    if ast.unparse(own.definition).count(".chance()") > 1:
        return []
    try:
        body = list(own.statements(own.definition.body, "lanes"))
    except _NotSimple:
        return []
    kept = [*(f"{own.student}.{name}" for name in writes), *(f"{own.student}.count({name!r})" for name in rule.events)]
    return [
        *(f"{own.names[text]} = {source}" for text, source in own.first.items()),
        *body,
        *(f"{result} = only(lanes, {own.names[text]} + 0.0)" for result, text in zip(results, kept, strict=True)),
    ]
