"""A user's rule as a function of plain numbers, which any lane or device can run.

`student.stress += p.amount` becomes `_stress += p.amount`, and the function returns what it set and counted. All that
it only reads arrives in named tuples, of which LLVM keeps the parts that are used.
"""

import ast
import collections
import functools
import math
import re
from types import FunctionType
from typing import Any, NamedTuple

import numba

from fastsim.errors import InputError, printable
from fastsim.kernel import jit
from fastsim.kernel.rng import Word, chance
from fastsim.kernel.simd.operations import product
from fastsim.model.draw_ids import named_draw
from fastsim.model.extension import CLOSEST, Rule
from fastsim.model.schema import VARIABLES

_FILE = "<rule>"
_SAME_ON_A_GPU = (math.sqrt, math.floor, math.ceil, math.fabs, math.copysign, math.isnan, math.isinf, math.isfinite)


class CompiledRule(NamedTuple):
    function: Any
    """Of a student, the parameters and the seed's key. Returns the new values of `writes`, and then the counts."""
    levels: list[str]
    """The variables, state and traits that it may read of anyone."""
    writes: list[str]
    tuples: dict[str, Any]
    """The classes of its arguments."""


@jit.rule
def _draw(key: Word, purpose: int, day: int, student: int, draws: int) -> Any:
    return chance(key, purpose, day, student + (draws << 32))


def _parsed(text: str, at: ast.AST) -> Any:
    """A statement that errors will place on the line of `at`."""
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


class _Arithmetic(ast.NodeTransformer):
    """Products that no device fuses into a sum, and no annotations, whose names the source does not have."""

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Mult):
            return node
        call = _parsed("_product()", node).value
        call.args = [node.left, node.right]
        return call

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        before = _parsed(ast.unparse(node.target), node).value
        assignment = ast.Assign([node.target], ast.copy_location(ast.BinOp(before, node.op, node.value), node))
        return self.generic_visit(ast.copy_location(assignment, node))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)


class _Locals(ast.NodeTransformer):
    """What a rule sets, draws and counts, as local variables."""

    def __init__(self, rule: Rule, definition: Any) -> None:
        self.rule, self.student = rule, definition.args.args[0].arg
        stored = (n for n in ast.walk(definition) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
        self.writes = sorted({node.attr for node in stored})
        counts = [f"_count_{k}" for k in range(len(rule.events))]
        self.ending = "return " + "".join(f"{name} + 0.0, " for name in (*(f"_new_{w}" for w in self.writes), *counts))
        self.ending += "0.0,"
        self.generic_visit(definition)
        opening = [f"_new_{name} = {self.student}.{name}" for name in self.writes]
        opening += ["_draws = 0", *(f"{name} = 0.0" for name in counts)]
        definition.body[:0] = [_parsed(text, definition) for text in opening]
        definition.body.append(_parsed(self.ending, definition.body[-1]))
        definition.args.args += [ast.copy_location(ast.arg(name), definition) for name in ("_key", "_seat")]

    def _of_student(self, node: Any) -> str | None:
        is_own = isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == self.student
        return node.attr if is_own else None

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if self._of_student(node) in self.writes:
            return ast.copy_location(ast.Name(f"_new_{node.attr}", node.ctx), node)
        return self.generic_visit(node)

    def visit_Call(self, node: Any) -> Any:
        if self._of_student(node.func) == "chance":
            place = f"{named_draw(self.rule.name)}, {self.student}.day, _seat"
            # With no branch before it, Numba can lose the value of a `:=`.
            return _parsed(f"_draw(_key, {place}, (_draws := _draws + 1 if _draws else 1) - 1)", node).value
        if self._of_student(node.func) == "count":
            count = f"_count_{self.rule.events.index(node.args[0].value)}"
            return _parsed(f"({count} := {count} + 1.0 if {count} else 1.0)", node).value
        return self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        return _parsed(self.ending, node)


def _functions(rule: Rule) -> tuple[dict[str, Any], list[str]]:
    """The names that the rewritten source defines, and what the rule sets."""
    tree = ast.parse(rule.source)
    writes = _Locals(rule, tree.body[-1]).writes
    names: dict[str, Any] = {"__name__": __name__}
    exec(compile(ast.fix_missing_locations(_Arithmetic().visit(tree)), _FILE, "exec"), names)
    return names, writes


def _check(rule: Rule, arguments: tuple[Any, ...]) -> None:
    """Compile it alone, so that a fault is named by its own line."""
    names = _functions(rule)[0]
    names |= {name: numba.njit(_nrt=False)(value) for name, value in names.items() if isinstance(value, FunctionType)}
    names |= {"_product": product, "_draw": _draw}
    try:
        names[rule.name].compile(tuple(map(numba.typeof, arguments)))
    except Exception as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        line = re.search(rf'File "{_FILE}", line (\d+)|at {_FILE} \((\d+)\)', text)
        at = int(line[1] or line[2]) if line else ast.parse(rule.source).body[-1].lineno
        cause = next((part for part in text.splitlines() if part and not part.startswith("Failed in")), "")
        cause = "it makes a list, a text or an array" if "NRT" in text else re.sub(r"<\S+ (\w+)[^>]*>", r"\1", cause)
        raise InputError(
            f"{rule.lines[at - 1]}: Numba cannot compile `{printable(rule.source.splitlines()[at - 1].strip())}`: "
            f"{printable(cause[:160]).rstrip('.:')}. A rule works on plain numbers, and parameters are floats."
        ) from None
    if set(names[rule.name].nopython_signatures[0].return_type) != {numba.float64}:
        raise InputError(f"{rule.lines[-1]}: {rule.name} sets a value that is not a real number.")


@functools.cache
def compiled_rule(rule: Rule, traits: tuple[str, ...]) -> CompiledRule:
    levels = [name for name in (*VARIABLES, *rule.state, *traits) if name in rule.reads]
    fields = {
        "Student": ["day", "number", "class_mean", "closest", *levels],
        "ClassMean": ["day", *levels],  # Numba takes no empty tuple
        "Classmate": ["number", "closeness", *levels],
        "Parameters": list(rule.parameters) or ["none"],
    }
    tuples: dict[str, Any] = {name: collections.namedtuple(name, names) for name, names in fields.items()}
    zeros = [0.0] * len(levels)
    others = tuples["ClassMean"](0, *zeros), (tuples["Classmate"](0, 0.0, *zeros),) * CLOSEST
    _check(
        rule,
        (
            tuples["Student"](0, 0, *others, *zeros),
            tuples["Parameters"](*rule.parameters.values() or [0.0]),
            numba.uint64(0),
            0,
        ),
    )
    names, writes = _functions(rule)
    for value in names.values():
        if isinstance(value, FunctionType):
            value.__qualname__ += f"_{rule.sha256[:16]}"
            jit.rule(value)
    names |= {"_product": product, "_draw": _draw}
    return CompiledRule(names[rule.name], levels, writes, tuples)


def rounds_otherwise_on_a_gpu(rule: Rule) -> str | None:
    """The first line with a power or a function such as `math.exp`, whose last digit is each device's own."""
    for node in ast.walk(ast.parse(rule.source)):
        name = node.name if isinstance(node, ast.alias) else node.attr if isinstance(node, ast.Attribute) else ""
        function = getattr(math, name, None)
        if isinstance(getattr(node, "op", None), ast.Pow) or (callable(function) and function not in _SAME_ON_A_GPU):
            return rule.lines[getattr(node, "lineno", 1) - 1]
    return None
