"""A user's rule as a compiled function of numbers, which any lane or device can run.

All that it reads arrives in named tuples, of which LLVM keeps the parts that are used.
"""

import ast
import collections
import functools
import math
import re
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np

from fastsim.kernel import jit
from fastsim.kernel.rule_numbers import of_float
from fastsim.kernel.rule_rewriting import Faults, Rewriting, refusal
from fastsim.model.extension import CLOSEST, Rule
from fastsim.model.schema import VARIABLES

_FILE = "<rule>"
_SAME_ON_A_GPU = (math.sqrt, math.floor, math.ceil, math.fabs, math.copysign, math.isnan, math.isinf, math.isfinite)


class CompiledRule(NamedTuple):
    function: Any
    """Of `Faults`, the seed's key, a seat, its student and the parameters. Returns `writes`, then the counts."""
    text: str
    """The source of `function` and of those that it calls."""
    levels: list[str]
    """The variables, state and traits that it may read of anyone."""
    writes: list[str]
    tuples: dict[str, Any]
    """The classes of its arguments. Each starts with a None, so that Numba refuses to index it or loop over it."""


def _functions(rewriting: Rewriting) -> tuple[dict[str, Any], dict[str, FunctionType]]:
    """The globals of the rewritten source, and the functions that it defines."""
    names = rewriting.names | {"__name__": __name__}
    functions: dict[str, FunctionType] = {}
    exec(compile(rewriting.text, _FILE, "exec"), names, functions)
    return names, functions


def _check(rule: Rule, rewriting: Rewriting, student: Any, p: Any) -> None:
    """Compile it alone, so that a fault is named by its own line."""
    names, functions = _functions(rewriting)
    names |= {name: numba.njit(**jit.OPTIONS, no_cpython_wrapper=True)(f) for name, f in functions.items()}
    arguments = Faults(np.zeros(1), 0, 0, 0), numba.uint64(0), 0, student, p
    try:
        names[f"own_{rule.name}"].compile(tuple(map(numba.typeof, arguments)))
    except Exception as error:
        line = re.search(rf'File "{_FILE}", line (\d+)|at {_FILE} \((\d+)\)', str(error))
        at = rewriting.origins[int(line[1] or line[2]) - 1] if line else ast.parse(rule.source).body[-1].lineno
        raise refusal(rule, at) from None


@functools.cache
def compiled_rule(rule: Rule, traits: tuple[str, ...], numba_digits: bool = False) -> CompiledRule:
    levels = [name for name in (*VARIABLES, *rule.state, *traits) if name in rule.reads]
    fields = {
        "Student": ["day", "number", "class_mean", "closest", *levels],
        "ClassMean": levels,
        "Classmate": ["number", "closeness", *levels],
        "Parameters": list(rule.parameters),
    }
    tuples: dict[str, Any] = {name: collections.namedtuple(name, ["NONE", *names]) for name, names in fields.items()}
    zeros = {name: kind(None, *[of_float(0.0)] * len(fields[name])) for name, kind in tuples.items()}
    student = zeros["Student"]._replace(class_mean=zeros["ClassMean"], closest=(zeros["Classmate"],) * CLOSEST)
    rewriting = Rewriting(rule, numba_digits)
    _check(rule, rewriting, student, zeros["Parameters"])
    names, functions = _functions(rewriting)
    for name, function in functions.items():
        function.__qualname__ += f"_{Rule.digest(rule.code + rewriting.text)[:16]}"
        names[name] = jit.rule(function)
    return CompiledRule(names[f"own_{rule.name}"], rewriting.text, levels, rewriting.writes, tuples)


def rounds_otherwise_on_a_gpu(rule: Rule) -> str | None:
    """The first line with a power or a function such as `math.exp`, whose last digit is each device's own."""
    for node in ast.walk(ast.parse(rule.source)):
        name = node.name if isinstance(node, ast.alias) else node.attr if isinstance(node, ast.Attribute) else ""
        function = getattr(math, name, None)
        if isinstance(getattr(node, "op", None), ast.Pow) or (callable(function) and function not in _SAME_ON_A_GPU):
            return rule.lines[getattr(node, "lineno", 1) - 1]
    return None
