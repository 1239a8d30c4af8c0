"""A user's function, and all that it uses from any module or closure, as source that stands alone."""

import ast
import contextlib
import inspect
import itertools
import math
import numbers
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from fastsim.errors import InputError, location

_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.If, ast.For, ast.While, ast.Break, ast.Continue)
_STATEMENTS += (ast.Return, ast.Expr, ast.Pass)  # type: ignore[assignment]
_BUILT_IN = {"abs", "round", "min", "max", "int", "float", "bool", "len", "range", "enumerate", "zip"}


class Piece:
    """Some lines of a rule's source, and where they came from. `text` and `code` are as `Rule.source` and `.code`."""

    def __init__(self, code: str, file: str, first_line: int, text: str = "") -> None:
        self.code, self.text, self.file, self.first_line = code, text or code, file, first_line
        self.tree: Any = ast.parse(code).body[0]

    def at(self, line: int) -> str:
        return location(self.file, self.first_line + line - 1)

    def error(self, node: Any, message: str) -> InputError:
        return InputError(f"{self.at(node.lineno)}: {message}")

    def renamed(self, name: str, uses: Mapping[str, str]) -> "Piece":
        """A function under `name`, with other names for what it uses. Its layout and comments stay."""
        lines = self.code.encode().split(b"\n")  # columns count bytes
        nodes = [
            node for node in body(self.tree) if isinstance(node, ast.Name) and uses.get(node.id, node.id) != node.id
        ]
        for node in sorted(nodes, key=lambda node: -node.col_offset):
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = line[: node.col_offset] + uses[node.id].encode() + line[node.end_col_offset :]
        code = re.sub(r"^(def\s+)\w+", rf"\g<1>{name}", b"\n".join(lines).decode())
        return Piece(code, self.file, self.first_line)


def body(definition: ast.FunctionDef) -> Iterator[Any]:
    """Its nodes, less the annotations of its arguments."""
    return (node for statement in definition.body for node in ast.walk(statement))


def _definition(function: FunctionType) -> Piece:
    """Without its decorators. Of a function that a decorator has wrapped, it is the wrapper's."""
    code = function.__code__
    try:
        lines, first = inspect.getsourcelines(code)
        text = textwrap.dedent("".join(lines))
        skipped = ast.parse(text).body[0].lineno - 1
    except (OSError, SyntaxError):
        raise InputError(
            f"The source of {function.__name__} cannot be read. Write it in a file or a notebook cell."
        ) from None
    piece = Piece("\n".join(text.splitlines()[skipped:]).rstrip() + "\n", Path(code.co_filename).name, first + skipped)
    arguments = piece.tree.args if isinstance(piece.tree, ast.FunctionDef) and piece.tree.name == code.co_name else None
    if not arguments or arguments.defaults or arguments.vararg or arguments.kwarg or arguments.kwonlyargs:
        raise piece.error(
            piece.tree, f"{function.__name__} must be a plain def, whose arguments have no defaults and no *."
        )
    return piece


def _outside(function: FunctionType) -> dict[str, Any]:
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        names[name] = None
        with contextlib.suppress(ValueError):  # it is assigned further down
            names[name] = cell.cell_contents
    return names


def _statement_for(name: str, value: Any, floats_alike: bool = False) -> str | None:
    if value is math:
        return f"import math as {name}".removesuffix(" as math") + "\n"
    if getattr(value, "__module__", None) == "math":
        return f"from math import {value.__name__} as {name}\n"
    items = value if isinstance(value, tuple | list) else [value]
    if not items or not all(
        isinstance(x, numbers.Integral) or (isinstance(x, float) and math.isfinite(x)) for x in items
    ):
        return None
    plain = [int(item) if isinstance(item, numbers.Integral) else float(item) for item in items]
    if floats_alike and any(isinstance(item, float) for item in plain):
        plain = list(map(float, plain))
    return f"{name} = {tuple(plain) if items is value else plain[0]!r}\n"


class _Flattening:
    """Each thing keeps the name that it is used by, unless that is `reserved` or stands for something else."""

    def __init__(self, function: FunctionType, reserved: set[str], words: set[str]) -> None:
        self.reserved, self.words = {function.__name__, *reserved}, set(words)
        self.built_ins: set[str] = set()
        self.pieces: dict[str, Piece] = {}
        self.resolved: dict[FunctionType, tuple[Piece, dict[str, str]] | None] = {}
        piece, uses = self._resolve(function)
        self.pieces[function.__name__] = piece.renamed(function.__name__, uses)

    def _resolve(self, function: FunctionType) -> tuple[Piece, dict[str, str]]:
        """Add all that a function uses, so that a change to any of it changes the rule. Returns their new names."""
        if done := self.resolved.setdefault(function, None):
            return done
        piece, outside = _definition(function), _outside(function)
        uses: dict[str, str] = {}
        self.words |= set(re.findall(r"\w+", piece.code))
        for node in body(piece.tree):
            if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS):
                raise piece.error(node, "a rule can use only assignments, if, for, while and return.")
            if not isinstance(node, ast.Name) or node.id in (*function.__code__.co_varnames, *uses):
                continue
            if node.id in _BUILT_IN and node.id not in outside:
                self.built_ins.add(node.id)
            else:
                uses[node.id] = self._add(outside.get(node.id), node, piece)
        self.resolved[function] = piece, uses
        return piece, uses

    def _add(self, value: Any, use: ast.Name, user: Piece) -> str:
        numbered = (name for k in itertools.count(2) if (name := f"{use.id}_{k}") not in self.words)
        for name in itertools.chain([use.id], numbered):
            piece = self._piece(name, value, use, user)
            if name not in self.reserved and self.pieces.setdefault(name, piece).code == piece.code:
                break
        return name

    def _piece(self, name: str, value: Any, use: ast.Name, user: Piece) -> Piece:
        if isinstance(value, FunctionType) and not (value.__module__ or "").startswith(("random", "numpy")):
            if value in self.resolved and not self.resolved[value]:
                raise user.error(use, f"{use.id} calls itself, which a rule cannot do. Write a loop.")
            piece, uses = self._resolve(value)
            return piece.renamed(name, uses)
        if code := _statement_for(name, value):
            text = _statement_for(name, value, floats_alike=True)
            return Piece(code, user.file, user.first_line + use.lineno - 1, text or code)
        raise user.error(
            use,
            f'a rule cannot use "{use.id}". It can use ints, floats, tuples of them, math, and functions of yours '
            "that are defined above it. For a random number, call student.chance().",
        )


def flattened(function: FunctionType) -> list[Piece]:
    """What the function uses, each before its first use, and then the function."""
    trial = _Flattening(function, set(), set())  # only now is it known which names a new one must avoid
    return list(_Flattening(function, trial.built_ins, trial.words).pieces.values())
