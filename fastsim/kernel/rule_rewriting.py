"""A rule's source, rewritten as operations on the `Number`s of rule_numbers.py.

`student.stress += p.amount` becomes `new_0 = _checked(faults, 3, _add(new_0, own_p.amount))`, where 3 is the
line, and the function returns what it set and counted. A user's names get the prefix `own_`, so that none meets ours.
What has no form here is refused.
"""

import ast
import builtins
import itertools
import math
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from fastsim.errors import InputError, printable
from fastsim.kernel import jit
from fastsim.kernel import rule_numbers as numbers
from fastsim.kernel.rng import Word, chance
from fastsim.kernel.rule_layout import RuleLayout
from fastsim.kernel.rule_numbers import RAISES, Number, of_bool, of_float, of_int
from fastsim.kernel.simd.operations import bits_of, in_lane, set_in_lane
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import Rule
from fastsim.model.reference_rules import names_of

_NOT_PLAIN = "A rule works on plain numbers, and tuples of them"


class Faults(NamedTuple):
    """Where a run keeps its first fault: a line of `Extension.lines`, from 1, and negative for TOO_WIDE."""

    counters: Any
    row: int
    lane: int
    lines_before: int


@jit.rule
def _failed(faults: Faults) -> Any:
    return in_lane(faults.counters[faults.row], faults.lane) != 0.0


@jit.rule
def _checked(faults: Faults, line: int, result: Number) -> Number:
    if result.kind >= RAISES and not _failed(faults):
        place = float(faults.lines_before + line)
        set_in_lane(faults.counters, faults.row, faults.lane, place if result.kind == RAISES else -place)
    return Number(result.value, result.whole, result.kind & 1)  # a fault goes on as 0


@jit.rule
def _provided(faults: Faults, line: int, condition: bool, value: Any) -> Any:
    if not condition:
        _checked(faults, line, Number(0.0, 0, RAISES))
    return value


@jit.rule
def _first(value: Any, _: Any) -> Any:
    return value


@jit.rule
def _item(faults: Faults, line: int, items: Any, index: Number) -> Any:
    return items[_checked(faults, line, numbers.place(items, index)).whole]


@jit.rule
def _draw(key: Word, purpose: int, day: Number, turn: int, draws: int) -> Number:
    return of_float(chance(key, purpose, day.whole, turn + ((draws - 1) << 32)))


@jit.rule
def _is_classmate(classroom: Any, lane: int, seat: int, other: int) -> bool:
    return other != seat and bool((bits_of(classroom.attends[other]) >> lane) & 1)


@jit.rule
def _tie(faults: Faults, place: Any) -> Number:
    """A tie that the rule may set stays in memory, since several names may stand for one classmate."""
    return of_float(in_lane(place[0][place[1]], faults.lane))


@jit.rule
def _set_tie(faults: Faults, place: Any, value: Number) -> None:
    set_in_lane(place[0], place[1], faults.lane, value.value + 0.0)


def refusal(rule: Rule, line: int, advice: str = _NOT_PLAIN) -> InputError:
    text = printable(rule.source.splitlines()[line - 1].strip())
    return InputError(f"{rule.lines[line - 1]}: fastsim cannot compile `{text}`. {advice}.")


def _assigning(name: str, value: str) -> str:
    """With no branch before it, Numba can lose the value of a `:=`. It prunes this one before it infers types."""
    return f"({name} := {value} if ALWAYS else None)"


def _stored(node: ast.AST) -> list[str]:
    return sorted({n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)})


class Rewriting:
    """`text` defines the functions, given `names`. `origins` has the rule's line for each of its lines."""

    def __init__(self, layout: RuleLayout) -> None:
        self.layout, self.rule, self.serial = layout, layout.rule, itertools.count()
        self.replaced = numbers.NUMBA_DIGITS if layout.extension.numba_digits else {}
        called = _failed, _checked, _provided, _first, _item, _draw, _is_classmate, _tie, _set_tie
        self.names: dict[str, Any] = {function.__name__: function for function in called} | {"ALWAYS": True}
        functions = (node for node in layout.tree.body if isinstance(node, ast.FunctionDef))
        lines = [line for node in functions for line in self._function(node, node is layout.main)]
        self.origins, self.text = [at for at, _ in lines], "\n".join(text for _, text in lines)

    def _function(self, node: ast.FunctionDef, is_rule: bool) -> Iterator[tuple[int, str]]:
        arguments = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
        self.assigned, self.locals = _stored(node), {*arguments, *_stored(node)}
        self.student = arguments[0] if is_rule else None
        self.writes = {write: f"new_{k}" for k, write in enumerate(self.layout.writes if is_rule else ())}
        opening = [f"has_{name} = {name in arguments}" for name in self.assigned]
        if is_rule:
            counts = [f"count_{k}" for k in range(len(self.rule.events))]
            opening += [f"{new} = own_{owner}.{name}" for (owner, name), new in self.writes.items()]
            opening += ["draws = 0", *(f"{name} = 0.0" for name in counts)]
            results = [*(f"{new}.value + 0.0" for new in self.writes.values()), *counts, "0.0,"]
            self.ending = f"return {', '.join(results)}"
        else:  # None is as good as 0 where the caller only tests it
            self.ending = f"return _provided(faults, {node.lineno}, only_tested, {self._constant(0, node)})"
        own = ["faults", "classroom, key, turn" if is_rule else "only_tested", *(f"own_{name}" for name in arguments)]
        yield node.lineno, f"def own_{node.name}({', '.join(own)}):"
        yield from ((node.lineno, f"    {text}") for text in opening)
        yield from self._block(node.body)
        yield node.body[-1].lineno, f"    {self.ending}"

    def _block(self, nodes: Sequence[ast.stmt]) -> Iterator[tuple[int, str]]:
        for node in nodes:
            for line in self._statement(node):
                at, text = (node.lineno, line) if isinstance(line, str) else line
                yield at, f"    {text}"

    def _statement(self, node: Any) -> Iterator[str | tuple[int, str]]:
        match node:
            case ast.Assign(targets=[ast.Attribute(value=owner) as target], value=value) if self._is_tie(target):
                yield f"new_tie = {self._value(value)}"
                yield f"_set_tie(faults, {self._value(owner)}.TIE, new_tie)"
            case ast.Assign(targets=targets, value=value):
                yield " = ".join([*map(self._target, targets), self._value(value)])
                yield from (f"has_{name} = True" for target in targets for name in _stored(target))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield from self._statement(ast.Assign([target], value))
            case ast.AugAssign(target=target, op=op, value=value):
                yield from self._statement(ast.Assign([target], ast.copy_location(ast.BinOp(target, op, value), node)))
            case ast.If(test=test, body=body):
                yield f"if {self._test(test)}:"
                yield from self._block(body)
            case ast.While(test=test, body=body):  # what is computed after a fault might never end a loop
                yield from (f"while {self._test(test)}:", "    if _failed(faults): break")
                yield from self._block(body)
            case ast.For(target=target, iter=items, body=body):
                each = f"each_{next(self.serial)}"
                if isinstance(items, ast.Attribute) and items.attr == "classmates" and self.student:
                    seats = f"classroom, faults.lane, {self._value(items.value)}.SEAT, {each}"
                    item = f"classmate_at({seats})"
                    yield from (f"for {each} in range(classroom.size):", f"    if not _is_classmate({seats}): continue")
                else:
                    source, item = self._iteration(items, each)
                    yield f"for {each} in {source}:"
                yield "    if _failed(faults): break"
                yield f"    {self._target(target)} = {item}"
                yield from (f"    has_{name} = True" for name in _stored(target))
                yield from self._block(body)
            case ast.Return(value=None | ast.Constant(value=None)):
                yield self.ending
            case ast.Return(value=ast.expr() as value):
                yield f"return {self._value(value)}"
            case ast.Expr(value=ast.Constant()) | ast.AnnAssign():
                yield "pass"
            case ast.Expr(value=value):
                yield self._test(value)
            case ast.Break() | ast.Continue() | ast.Pass():
                yield ast.unparse(node)
        if otherwise := getattr(node, "orelse", None):
            yield "else:"
            yield from self._block(otherwise)

    def _is_tie(self, node: ast.Attribute) -> bool:
        is_parameter = self.student and ast.unparse(node.value) == self.layout.p
        return self.layout.sets_ties and node.attr == "closeness" and not is_parameter

    def _target(self, node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                return f"own_{name}"
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if (owner, name) in self.writes:
                return self.writes[owner, name]
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return f"({''.join(f'{self._target(part)}, ' for part in parts)})"
        raise refusal(
            self.rule, node.lineno, "A rule sets a student's values in its own function, and a tie on a line of its own"
        )

    def _iteration(self, node: ast.expr, each: str) -> tuple[str, str]:
        """What Numba goes through, and the value that the rule sees for its item `each`."""
        match node:
            case ast.Call(func=function, args=[first, *rest], keywords=[]):
                called = self._global(function)
                if called is range and len(rest) < 3:
                    checks = numbers.index, numbers.index, numbers.step
                    *ends, last = (self._apply(f, node, a) for f, a in zip(checks, [first, *rest], strict=False))
                    last = f"{last}.whole" + " or 1" * (len(ends) == 2)
                    return f"range({''.join(f'{end}.whole, ' for end in ends)}{last})", self._call(of_int, each)
                if called is enumerate and len(rest) < 2:
                    items, item = self._iteration(first, f"{each}[1]")
                    start = f"{self._apply(numbers.index, node, *rest)}.whole" if rest else 0
                    return f"enumerate({items}, {start})", f"({self._call(of_int, f'{each}[0]')}, {item})"
                if called is zip:
                    parts = [self._iteration(part, f"{each}[{k}]") for k, part in enumerate([first, *rest])]
                    return f"zip({', '.join(p[0] for p in parts)})", f"({', '.join(p[1] for p in parts)},)"
            case ast.List(elts=parts_of_list):
                return self._tuple(parts_of_list), each
        return self._value(node), each

    def _test(self, node: ast.expr) -> str:
        """A bool, for a place where only the truth of the value counts."""
        match node:
            case ast.BoolOp(op=op, values=parts):
                return f"({(' and ' if isinstance(op, ast.And) else ' or ').join(map(self._test, parts))})"
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return f"(not {self._test(operand)})"
            case ast.IfExp(test=test, body=yes, orelse=no):
                return f"({self._test(yes)} if {self._test(test)} else {self._test(no)})"
            case ast.Compare(left=left, ops=ops, comparators=rest):
                before, tests = self._value(left), []
                for sign, right in zip(ops[:-1], rest, strict=False):
                    kept, after = self._kept(right)
                    tests.append(self._comparison(node, sign, before, kept))
                    before = after
                return f"({' and '.join([*tests, self._last_comparison(node, ops[-1], before, rest[-1])])})"
            case ast.Constant(value=None | bool() as value):
                return repr(bool(value))
            case ast.Call(func=ast.Attribute(value=ast.Name(id=self.student), attr="count"), args=[event]):
                count = f"count_{self.rule.events.index(ast.literal_eval(event))}"
                return f"_first(False, {_assigning(count, f'{count} + 1.0')})"
        return self._call(numbers.is_true, self._value(node, only_tested=True))

    def _last_comparison(self, node: ast.expr, op: ast.cmpop, left: str, right: ast.expr) -> str:
        if not isinstance(op, ast.In | ast.NotIn):
            return self._comparison(node, op, left, self._value(right))
        is_range = isinstance(right, ast.Call) and self._global(right.func) is range
        found = self._call(numbers.in_range if is_range else numbers.among, left, self._iteration(right, "")[0])
        test = self._call(numbers.is_true, f"_checked(faults, {node.lineno}, {found})")
        return test if isinstance(op, ast.In) else f"(not {test})"

    def _comparison(self, node: ast.expr, op: ast.cmpop, left: str, right: str) -> str:
        if isinstance(op, ast.NotEq):
            return f"(not {self._call(numbers.equal, left, right)})"
        if type(op) not in numbers.COMPARISONS:
            raise refusal(self.rule, node.lineno, "Compare numbers with ==, !=, <, <=, > or >=")
        return self._call(numbers.COMPARISONS[type(op)], left, right)

    def _value(self, node: ast.expr, only_tested: bool = False) -> str:
        known = node.value if isinstance(node, ast.Constant) else self._global(node)
        if isinstance(known, int | float | tuple):
            return self._constant(known, node)
        match node:
            case ast.Name(id=name) if name in self.assigned:
                return f"_provided(faults, {node.lineno}, has_{name}, own_{name})"
            case ast.Name(id=name) if name in self.locals or isinstance(known, FunctionType):
                return f"own_{name}"
            case ast.NamedExpr(target=ast.Name(id=name), value=value):
                return f"_first({_assigning(f'own_{name}', self._value(value))}, {_assigning(f'has_{name}', 'True')})"
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if (owner, name) in self.writes:
                return self.writes[owner, name]
            case ast.Attribute(value=owner) if self._is_tie(node):
                return f"_tie(faults, {self._value(owner)}.TIE)"
            case ast.Attribute(value=owner, attr=name):
                return f"{self._value(owner)}.{name}"
            case ast.Tuple(elts=parts):
                return self._tuple(parts)
            case ast.Subscript(value=items, slice=ast.Slice() as part):
                return f"{self._value(items)}[{':'.join(map(self._bound, (part.lower, part.upper, part.step)))}]"
            case ast.Subscript(value=items, slice=index):
                return f"_item(faults, {node.lineno}, {self._value(items)}, {self._value(index)})"
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return self._call(of_bool, self._test(node))
            case ast.UnaryOp(op=op, operand=operand):
                return self._apply(numbers.OPERATORS[type(op)], node, operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in numbers.OPERATORS:
                return self._apply(numbers.OPERATORS[type(op)], node, left, right)
            case ast.BoolOp(op=op, values=[*parts, last]):
                result, decides = self._value(last), "not " * isinstance(op, ast.And)
                for kept, again in map(self._kept, reversed(parts)):
                    result = f"({again} if {decides}{self._call(numbers.is_true, kept)} else {result})"
                return result
            case ast.IfExp(test=test, body=yes, orelse=no):
                return f"({self._value(yes)} if {self._test(test)} else {self._value(no)})"
            case ast.Call(func=ast.Attribute(value=ast.Name(id=self.student), attr="chance")):
                draws = _assigning("draws", "draws + 1")
                return f"_draw(key, {named_draw(self.rule.name)}, own_{self.student}.day, turn, {draws})"
            case ast.Call(keywords=[]):
                return self._result(node, only_tested)
        raise refusal(self.rule, node.lineno)

    def _result(self, node: ast.Call, only_tested: bool) -> str:
        called, arguments = self._global(node.func), node.args
        if called in (min, max) and len(arguments) > 1:
            arguments = [ast.copy_location(ast.Tuple(list(arguments)), node)]
        if function := numbers.FUNCTIONS.get((called, len(arguments))):
            return self._apply(function, node, *arguments)
        if called is bool and len(arguments) == 1:
            return self._call(of_bool, self._test(arguments[0]))
        if getattr(called, "__module__", None) == "math":
            raise refusal(self.rule, node.lineno, f"A rule has no such math.{called.__name__}. Write out its formula")
        return f"{self._value(node.func)}(faults, {only_tested}, {', '.join(map(self._value, arguments))})"

    def _global(self, node: ast.expr) -> Any:
        """What a name from outside the function stands for, or one of `math`. None for anything else."""
        match node:
            case ast.Name(id=name) if name not in self.locals:
                return names_of(self.rule).get(name, getattr(builtins, name, None))
            case ast.Attribute(value=owner, attr=name) if self._global(owner) is math:
                return getattr(math, name, None)
        return None

    def _bound(self, node: ast.expr | None) -> str:
        """Of a slice. The length of a tuple must be known when it is compiled."""
        if node is None:
            return ""
        text = ast.unparse(node) if self._global(node) is None else repr(self._global(node))
        if not text.removeprefix("-").isdigit():
            raise refusal(self.rule, node.lineno, "The ends of a slice must be fixed whole numbers")
        return text

    def _constant(self, value: Any, node: ast.expr | ast.stmt) -> str:
        def number(item: float) -> Number:
            if isinstance(item, int) and abs(item) >= numbers.LARGEST_INT:
                raise refusal(self.rule, node.lineno, "A whole number must fit into 64 bits. Write it as a float")
            return of_int(int(item)) if isinstance(item, int) else of_float(item)

        name = f"constant_{next(self.serial)}"
        self.names[name] = tuple(map(number, value)) if isinstance(value, tuple) else number(value)
        return name

    def _tuple(self, parts: Sequence[ast.expr]) -> str:
        return f"({''.join(f'{self._value(part)}, ' for part in parts)})"

    def _kept(self, node: ast.expr) -> tuple[str, str]:
        """A value that is computed once and used twice: its first use, and its second."""
        name = f"kept_{next(self.serial)}"
        return _assigning(name, self._value(node)), name

    def _call(self, function: Any, *arguments: str) -> str:
        self.names[name := f"number_{function.__qualname__}"] = function
        return f"{name}({', '.join(arguments)})"

    def _apply(self, function: Any, node: ast.expr, *operands: ast.expr) -> str:
        function = self.replaced.get(function, function)
        return f"_checked(faults, {node.lineno}, {self._call(function, *map(self._value, operands))})"
