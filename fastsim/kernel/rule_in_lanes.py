"""A rule as operations on all lanes at once, which is about three times quicker than lane by lane.

An `if` becomes a mask, and an assignment a choice by that mask. All values here are floats, so a rule whose ints could
outgrow a float's digits has no such form. Nor has one that calls a function of its own, or loops over anything but
classmates.
"""

import ast
import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastsim.kernel.rule_layout import OF_THE_CLASS, RuleLayout
from fastsim.kernel.rule_numbers import EXACT
from fastsim.kernel.state import FIRST_CLOSEST
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import CLOSEST, TIES
from fastsim.model.parameters import MAX_DAYS, MAX_STUDENTS

_ARITHMETIC = {ast.Add: "({} + {})", ast.Sub: "({} - {})", ast.Mult: "product({}, {})", ast.Div: "divided({}, {})"}
_COMPARISONS = {ast.Lt: "({} < {})", ast.LtE: "({} <= {})", ast.Gt: "({} > {})", ast.GtE: "({} >= {})"}
_COMPARISONS |= {ast.Eq: "({} == {})", ast.NotEq: "~({} == {})"}
_INT_ATTRIBUTES = {"day": MAX_DAYS, "school_day": 1, "number": MAX_STUDENTS, "CLASSMATE_COUNT": MAX_STUDENTS}


class NotInLanes(Exception):
    def __init__(self, node: ast.expr | ast.stmt) -> None:
        self.line = node.lineno


class _Student(NamedTuple):
    """Sources of seats. A `seat` that is `in_lanes` may differ between them."""

    seat: str
    seen_by: str = "i"
    in_lanes: bool = False


class _Translation:
    def __init__(self, layout: RuleLayout, fault: str) -> None:
        self.layout, self.fault, rule, nodes = layout, fault, layout.rule, list(ast.walk(layout.main))
        self.stores = collections.Counter(
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        )
        self.stores.pop(layout.p, None)
        self.students = {name: _Student(seat) for name, seat in layout.seats.items()}
        self.attributes = *layout.levels, *TIES, "number"
        self.friends = {ast.unparse(node.target) for node in nodes if isinstance(node, ast.For)} & self.stores.keys()
        """The variables of loops."""
        self.first = {f"{owner}.{name}": layout.source(name, layout.seats[owner]) for owner, name in layout.writes}
        """What may be assigned to, and its value at the start. The rule's results come first."""
        self.first |= {f"{layout.student}.count({event!r})": "zero" for event in rule.events}
        self.first |= {name: "zero" for name in self.stores if name not in self.friends}
        self.names = {text: f"value_{k}" for k, text in enumerate(self.first)}
        self.read = {f"{layout.p}.{name}": source for name, source in layout.parameters.items()} | layout.given
        for owner in layout.seats:
            self.read |= {f"{owner}.class_mean.{name}": f"mean_{name}" for name in layout.levels}
            self.read |= {f"{owner}.{name}": source for name, source in OF_THE_CLASS.items()}
        self.outside: dict[str, Any] = {
            ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", ""): node
            for node in layout.tree.body
        }
        self.unset = set(self.stores)
        """The local variables that may have no value yet."""
        self.ints: dict[str, float] = {}
        """For whatever may be an int, a bound on its size."""
        self.open = ["running"]
        """The lanes that have not returned, and for each loop under way those that have not left it."""
        self.draws_once = ast.unparse(layout.main).count(".chance()") == 1
        self.lines: list[str] = []

    def emit(self, line: str) -> None:
        self.lines.append("    " * (len(self.open) - 1) + line)

    def kept(self, source: str) -> str:
        self.emit(f"{(name := f'kept_{len(self.lines)}')} = {source}")
        return name

    def constant(self, node: ast.expr) -> ast.expr:
        """What a name from outside the function stands for, or else the node."""
        outside = self.outside.get(node.id) if isinstance(node, ast.Name) and node.id not in self.stores else None
        return outside.value if isinstance(outside, ast.Assign) else node

    def int_bound(self, node: ast.expr) -> float:
        """0 for what is always a float."""
        match node := self.constant(node):
            case ast.Constant(value=int(number)):
                return max(abs(number), 1)
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return 1
            case ast.UnaryOp(operand=operand) | ast.BinOp(left=operand, op=ast.Mod() | ast.FloorDiv()):
                return self.int_bound(operand)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() as op, right=right):
                a, b = self.int_bound(left), self.int_bound(right)
                return a * b if isinstance(op, ast.Mult) or not a * b else a + b
            case ast.IfExp(body=yes, orelse=no):
                return max(self.int_bound(yes), self.int_bound(no))
            case ast.BoolOp(values=parts) | ast.Call(func=ast.Name(id="min" | "max" | "abs"), args=parts):
                return max(map(self.int_bound, parts), default=0)
            case ast.Attribute(attr=name) if name in _INT_ATTRIBUTES:
                return _INT_ATTRIBUTES[name]
        return self.ints.get(ast.unparse(node), 0)

    def bound_repeats(self, loop: ast.For) -> None:
        """Raise the bounds of ints to what the loop's last round can leave."""
        nodes, start = list(ast.walk(loop)), dict(self.ints)
        rounds = MAX_STUDENTS ** sum(isinstance(node, ast.For) for node in nodes)
        changes = [node for node in nodes if isinstance(node, ast.Assign | ast.AugAssign)]
        for _ in range(len(changes) + 1):
            ints, steps = dict(start), collections.defaultdict[str, float](float)
            for node in changes:
                if isinstance(node, ast.Assign):
                    text, value = ast.unparse(node.targets[0]), node.value
                elif isinstance(node.op, ast.Add | ast.Sub):
                    steps[ast.unparse(node.target)] += self.int_bound(node.value)
                    continue
                else:
                    text, value = ast.unparse(node.target), ast.BinOp(node.target, node.op, node.value)
                ints[text] = max(ints.get(text, 0), self.int_bound(value))
            ints = {text: min(EXACT, bound and bound + rounds * steps[text]) for text, bound in ints.items()}
            if ints == self.ints:
                return
            self.ints = ints
        raise NotInLanes(loop)

    def student(self, node: ast.expr) -> _Student | None:
        match node:
            case ast.Name(id=name) if name not in self.unset:
                return self.students.get(name)
            case ast.Subscript(
                value=ast.Attribute(value=ast.Name(id=name), attr="closest"), slice=ast.Constant(value=int(rank))
            ) if rank < CLOSEST and (seat := self.layout.seats.get(name)):
                return _Student(self.layout.closest(seat)[rank], seat, True)
        return None

    def value(self, written: ast.expr, lanes: str) -> str:
        """`lanes` are those in which Python would compute it."""
        if (text := ast.unparse(written)) in self.unset or self.int_bound(written) >= EXACT:
            raise NotInLanes(written)
        if text in self.read or (
            text in self.names and text not in self.students and not isinstance(written, ast.Call)
        ):
            return self.read.get(text) or self.names[text]
        match node := self.constant(written):
            case ast.Constant(value=int(number) | float(number)):
                return f"filled(lanes, {float(number)!r})"
            case ast.Attribute(value=owner, attr=name) if (who := self.student(owner)) and name in self.attributes:
                place = self.layout.place(name, who.seat, who.seen_by)
                return ("gathered({}, {}, {})" if who.in_lanes else "{}[{}, {}]").format(*place)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return f"product({self.value(operand, lanes)}, filled(lanes, -1.0))"
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                a, b = self.value(left, lanes), self.value(right, lanes)
                if isinstance(op, ast.Div) and not (isinstance(right, ast.Constant) and right.value):
                    self.emit(self.fault.format(f"{lanes} & ({b} == 0.0)"))
                    b = f"where({b} == 0.0, 1.0, {b})"  # the CUDA simulator would raise, even in a lane that is off
                return _ARITHMETIC[type(op)].format(a, b)
            case ast.BinOp(
                left=ast.Attribute(attr="day" | "number") as left,
                op=ast.Mod() | ast.FloorDiv() as op,
                right=ast.Constant(value=int(by)),
            ) if 0 < by < MAX_DAYS and self.student(left.value):
                whole = self.kept(self.value(left, lanes))
                times = f"whole_part({whole} / {float(by)})"
                return f"({whole} - product({times}, {float(by)}))" if isinstance(op, ast.Mod) else times
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return f"only({self.test(node, lanes)}, 1.0)"
            case ast.IfExp(test=test, body=yes, orelse=no):
                holds = self.test(test, lanes)
                return f"where({holds}, {self.value(yes, holds)}, {self.value(no, self.kept(f'{lanes} & ~{holds}'))})"
            case ast.BoolOp(op=op, values=[first, *rest]):
                result = self.kept(self.value(first, lanes))
                for each in rest:
                    lanes = self.kept(f"{lanes} & {'~' * isinstance(op, ast.And)}({result} == 0.0)")
                    result = self.kept(f"where({lanes}, {self.value(each, lanes)}, {result})")
                return result
            case ast.Call(func=ast.Attribute(value=ast.Name(id=self.layout.student), attr="chance")):
                return self.chance(lanes)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name not in (*self.stores, *self.outside):
                return self.built_in(node, name, [self.value(each, lanes) for each in node.args])
        raise NotInLanes(written)

    def built_in(self, node: ast.expr, name: str, arguments: Sequence[str]) -> str:
        match name, arguments:
            case "float", [value]:
                return value
            case "abs", [value]:
                return f"larger({(value := self.kept(value))}, 0.0 - {value})"
            case "min" | "max", [best, *others] if others:
                for other in others:  # Python keeps the earlier one unless the later beats it, so also against NaN
                    best = f"{'smaller' if name == 'min' else 'larger'}({other}, {best})"
                return best
        raise NotInLanes(node)

    def chance(self, lanes: str) -> str:
        purpose = f"group.key, {named_draw(self.layout.rule.name)}, day, turn"
        if self.draws_once and len(self.open) == 1:
            return f"filled(lanes, chance({purpose}))"
        drawn = self.kept(f"chances({lanes}, draws, {purpose})")
        self.emit(f"draws = draws + only({lanes}, 1.0)")
        return drawn

    def test(self, node: ast.expr, lanes: str) -> str:
        """Those of `lanes` in which it holds."""
        match node:
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[ast.Tuple(elts=items)]) if all(
                isinstance(item, ast.Constant) for item in items
            ):
                sought = self.kept(self.value(left, lanes))
                found = " | ".join(["nowhere", *(f"({sought} == {self.value(item, lanes)})" for item in items)])
                return self.kept(f"{lanes} & {'~' * isinstance(op, ast.NotIn)}({found})")
            case ast.Compare(left=left, ops=ops, comparators=rest):
                before = self.value(left, lanes)
                for sign, right in zip(ops, rest, strict=True):
                    if type(sign) not in _COMPARISONS:
                        raise NotInLanes(node)
                    after = self.value(right, lanes)
                    lanes, before = self.kept(f"{lanes} & {_COMPARISONS[type(sign)].format(before, after)}"), after
                return lanes
            case ast.BoolOp(op=ast.And(), values=tests):
                for each in tests:
                    lanes = self.test(each, lanes)
                return lanes
            case ast.BoolOp(op=ast.Or(), values=tests):
                undecided = lanes
                for each in tests:
                    undecided = self.kept(f"{undecided} & ~{self.test(each, undecided)}")
                return self.kept(f"{lanes} & ~{undecided}")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.kept(f"{lanes} & ~{self.test(operand, lanes)}")
        return self.kept(f"{lanes} & ~({self.value(node, lanes)} == 0.0)")

    def assign(self, target: ast.expr, value: ast.expr, lanes: str) -> None:
        text = ast.unparse(target)
        if (who := self.student(value)) and self.stores[text] == 1 and text not in self.friends:
            self.students[text] = who._replace(seat=self.kept(who.seat))
        elif text in self.names:
            self.emit(f"{self.names[text]} = where({lanes}, {self.value(value, lanes)}, {self.names[text]})")
            self.ints[text] = max(self.ints.get(text, 0), self.int_bound(value))
        elif isinstance(target, ast.Attribute) and (who := self.student(target.value)) and not who.in_lanes:
            tie = self.layout.source(target.attr, who.seat, who.seen_by)
            self.emit(f"{tie} = where({lanes}, {self.value(value, lanes)} + 0.0, {tie})")
        else:
            raise NotInLanes(target)
        self.unset.discard(text)

    def loop(self, node: ast.For, name: str, seat: str, over_closest: bool, lanes: str) -> str:
        self.bound_repeats(node)
        each, looping, unset = f"each_{len(self.lines)}", self.kept(lanes), {*self.unset, name}
        self.emit(f"for {each} in range({CLOSEST if over_closest else 'classroom.size'}):")
        self.open.append(looping)
        self.emit(f"if not {looping}: break")
        if over_closest:
            self.students[name] = _Student(self.kept(f"classroom.own[{seat}, {FIRST_CLOSEST} + {each}]"), seat, True)
        else:
            self.students[name] = _Student(each, seat)
            self.emit(f"if {each} == {seat}: continue")
        self.unset.discard(name)
        self.add(node.body, self.kept(looping if over_closest else f"{looping} & classroom.attends[{each}]"))
        self.open.pop()
        self.unset = unset
        return self.kept(f"{lanes} & running")

    def add(self, nodes: Sequence[ast.stmt], lanes: str) -> str:
        """Returns the lanes that come to the end of these statements."""
        for node in nodes:
            match node:
                case ast.If(test=test, body=body, orelse=otherwise):
                    yes, unset_before = self.test(test, lanes), set(self.unset)
                    no, after_yes = self.kept(f"{lanes} & ~{yes}"), self.add(body, yes)
                    unset_after, self.unset = self.unset, unset_before
                    after_no = self.add(otherwise, no)
                    self.unset |= unset_after
                    lanes = lanes if (after_yes, after_no) == (yes, no) else self.kept(f"{after_yes} | {after_no}")
                case ast.For(
                    target=ast.Name(id=name),
                    iter=ast.Attribute(value=ast.Name(id=owner), attr="closest" | "classmates" as whom),
                    orelse=[],
                ) if owner in self.layout.seats and name in self.friends and name in self.unset:
                    lanes = self.loop(node, name, self.layout.seats[owner], whom == "closest", lanes)
                case ast.Return() | ast.Break() | ast.Continue():
                    for left in (
                        self.open if isinstance(node, ast.Return) else self.open[-1:] * isinstance(node, ast.Break)
                    ):
                        self.emit(f"{left} = {left} & ~{lanes}")
                    lanes = "nowhere"
                case ast.Assign(targets=[target], value=value):
                    self.assign(target, value, lanes)
                case ast.AugAssign(target=target, op=op, value=value):
                    self.assign(target, ast.copy_location(ast.BinOp(target, op, value), node), lanes)
                case ast.Expr(value=ast.Call() as call) if count := self.names.get(ast.unparse(call)):
                    self.emit(f"{count} = {count} + only({lanes}, 1.0)")
                case ast.Expr(value=ast.Constant()) | ast.Pass():
                    pass
                case _:
                    raise NotInLanes(node)
        return lanes


def in_all_lanes(layout: RuleLayout, fault: str) -> list[str]:
    """Lines for hooks.py that fill the rule's results in `lanes`. Raises `NotInLanes` if it has no such form.

    `fault` is the line that notes a fault, with {} for its lanes.
    """
    own = _Translation(layout, fault)
    own.add(layout.main.body, "lanes")
    return [
        "running, nowhere, draws = lanes, lanes_of(lanes, 0), zero",
        *(f"{own.names[text]} = {source}" for text, source in own.first.items()),
        *own.lines,
        *(f"{result} = only(lanes, value_{k} + 0.0)" for k, result in enumerate(layout.results)),
    ]
