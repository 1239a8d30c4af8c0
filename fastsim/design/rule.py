"""`fastsim.rule`: a user's function as a rule of the model, and the checks of what it uses."""

import ast
import keyword
import math
import numbers
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from runpy import run_path
from types import FunctionType
from typing import Any, TypeAlias

from fastsim.design.rule_source import Piece, body, flattened
from fastsim.errors import FastsimError, InputError, location, printable, quoted
from fastsim.files.validation import choose
from fastsim.model.extension import PHASES, STUDENT_ATTRIBUTES, Rule
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import EVENTS, STUDENT_COLUMNS, VARIABLES

Rules: TypeAlias = Rule | str | Sequence[Rule | str] | None
MAX_RULES = MAX_NAMES = 32
_RESERVED = (*STUDENT_ATTRIBUTES, *STUDENT_COLUMNS, "closeness", "arm", "condition", "seed", "realization", "point")


def rule(
    *, after: str, parameters: Mapping[str, float] | None = None, state: Mapping[str, float] | None = None
) -> Callable[[Callable[[Any, Any], None]], Rule]:
    """Make a function of `student` and `p` a rule, to list in the `rules` of `sweep`, `run` and the like.

    It runs once a day for each attending student. [Your own rules](rules.md) has all that `student` offers.

    Args:
        after: The part of the day that it follows: "morning", "noon", "after_school" or "night".
        parameters: Numbers that it reads from `p`, with their defaults. A design names them `RULE.NAME`.
        state: Numbers that it keeps for each student from day to day, with their values on day 0.

    >>> import fastsim
    >>> @fastsim.rule(after="morning", parameters={"amount": 0.02})
    ... def exam_week(student, p):
    ...     student.stress += p.amount
    >>> result = fastsim.run(rules=[exam_week], parameters={"exam_week.amount": 1}, days=1, conditions=["none"])
    >>> result.runs["stress"][0] > 0.8
    True
    """

    def make(function: Callable[[Any, Any], None]) -> Rule:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise InputError("fastsim.rule takes a function that is written with def.")
        where = f"the rule {function.__name__}"
        if function.__name__ in (*EVENTS, *(name.partition(".")[0] for name in DECLARED)):
            raise InputError(f"{where}: the model already has this name. Rename the function.")
        check_name(function.__name__, where)
        defaults, first_values = _numbers(parameters, "parameters", where), _numbers(state, "state", where)
        for name in first_values:
            check_student_name(name, where)
        pieces = flattened(function)
        events = _check_uses(pieces[-1], defaults, first_values)
        source = "".join(piece.text for piece in pieces)
        return Rule(
            name=function.__name__,
            after=choose(str(after), PHASES, what="part of the day", source=where),  # type: ignore[arg-type]
            parameters=defaults,
            state=first_values,
            events=events,
            reads=tuple(sorted({node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)})),
            source=source,
            sha256=Rule.digest(source),
            code="".join(piece.code for piece in pieces),
            lines=tuple(piece.at(k + 1) for piece in pieces for k in range(piece.text.count("\n"))),
        )

    return make


def check_name(name: object, where: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or keyword.iskeyword(name):
        raise InputError(
            f"{where}: {quoted(str(name))} cannot be a name. Use up to 40 small letters, digits and _, as in exam_week."
        )


def check_student_name(name: str, where: str) -> None:
    """Of a trait, or of a rule's state."""
    check_name(name, where)
    if name in (*_RESERVED, "student", *DECLARED):
        raise InputError(f'{where}: the model already has the name "{name}". Choose another.')


def _numbers(given: Mapping[str, float] | None, what: str, where: str) -> dict[str, float]:
    if not isinstance(given := {} if given is None else given, Mapping) or len(given) > MAX_NAMES:
        raise InputError(f'{where}: {what} must be a dict of up to {MAX_NAMES} numbers, as in {{"amount": 0.02}}.')
    for name, value in given.items():
        check_name(name, where)
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(f'{where}: "{name}" is {quoted(repr(value))}, but must be a number.')
    return {name: float(value) for name, value in given.items()}


def _check_uses(piece: Piece, parameters: Mapping[str, float], state: Mapping[str, float]) -> tuple[str, ...]:
    """Refuse what `student` and `p` do not offer. Returns the events that the function counts."""
    if len(arguments := piece.tree.args.args) != 2 or piece.tree.args.posonlyargs:
        raise piece.error(piece.tree, "a rule takes two arguments, as in def exam_week(student, p).")
    student, p = (argument.arg for argument in arguments)
    nodes = list(body(piece.tree))
    events: dict[str, None] = {}
    owners = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Name(id=name) if name == student and id(node) not in owners:
                raise piece.error(node, f"pass on values such as {student}.stress, and not {student} itself.")
            case ast.Expr(value=ast.BinOp() | ast.Compare() | ast.Attribute()):
                raise piece.error(node, f"this line changes nothing. Assign, as in {student}.stress += 0.1.")
            case ast.If(test=ast.Call(func=ast.Attribute(attr="chance"))):
                raise piece.error(node, f"a chance is a number. Compare it, as in {student}.chance() < 0.1.")
            case ast.Return(value=value) if value is not None:
                raise piece.error(node, f"a rule returns nothing. Assign instead, as in {student}.stress += 0.1.")
            case ast.Attribute(value=ast.Name(id=name), attr=attr, ctx=ast.Store()) if name == student:
                if attr not in (*VARIABLES, *state):
                    raise piece.error(
                        node, f'"{attr}" cannot be set. A rule sets {", ".join(VARIABLES)}, and what it lists in state.'
                    )
            case ast.Attribute(ctx=ast.Store()):
                raise piece.error(node, f"a rule can change only its own student, as in {student}.stress += 0.1.")
            case ast.Attribute(value=ast.Name(id=name), attr=attr) if name == p and attr not in parameters:
                raise piece.error(
                    node,
                    f'there is no parameter "{attr}" among the rule\'s own, which are all that it reads. '
                    f'Declare it: parameters={{"{attr}": 0.1}}.',
                )
            case ast.Attribute(value=ast.Name(id=name), attr="chance" | "count") if name == student:
                match node.attr, calls.get(id(node)):
                    case "chance", ast.Call(args=[], keywords=[]):
                        pass
                    case "count", ast.Call(args=[ast.Constant(value=str(event))], keywords=[]):
                        check_name(event, piece.at(node.lineno))
                        if event in parameters:
                            raise piece.error(node, f'"{event}" is also a parameter. Give the event another name.')
                        events[event] = None
                    case _:
                        raise piece.error(node, f'write {student}.chance(), or {student}.count("name") with a name.')
    return tuple(events)


def traits_read_by(rules: Sequence[Rule]) -> list[str]:
    """The names that would be read as traits, if a roster had such columns."""
    taken = {*_RESERVED, *DECLARED, *(name for rule in rules for name in rule.state)}
    return sorted({name for rule in rules for name in rule.reads} - taken)


def check_traits(rule: Rule, traits: Sequence[str]) -> None:
    """Refuse a rule that reads of a student what the design does not give."""
    definition: Any = ast.parse(rule.source).body[-1]
    known, student = [*VARIABLES, *rule.state, *traits, *STUDENT_ATTRIBUTES], definition.args.args[0].arg
    for node in body(definition):
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=attr) if name == student and attr not in known:
                raise InputError(
                    f'{rule.lines[node.lineno - 1]}: a student has no "{attr}", only {", ".join(known)}. '
                    "A trait is declared under [traits], or is a column of the roster."
                )


def read_rules(given: Rules) -> tuple[Rule, ...]:
    """The rules that a caller names, in the order in which they run. A text is MODULE:FUNCTION, and is imported."""
    listed = () if given is None else given if isinstance(given, list | tuple) else [given]
    rules: tuple[Any, ...] = tuple(_imported(each) if isinstance(each, str) else each for each in listed)
    if not all(isinstance(each, Rule) and each.lines for each in rules):
        raise InputError('Each rule needs @fastsim.rule(after="…") on the line above its def.')
    if len({each.name for each in rules}) < len(rules) or len(rules) > MAX_RULES:
        raise InputError(f"Give each rule once, under a name of its own, and at most {MAX_RULES} of them.")
    state: dict[str, float] = {}
    for each in rules:
        for name, value in each.state.items():
            if state.setdefault(name, value) != value:
                raise InputError(f'Two rules share the state "{name}", but differ in its first value. Give them one.')
    return tuple(sorted(rules, key=lambda each: PHASES.index(each.after)))


def _imported(spec: str) -> Any:
    module, _, name = spec.strip().rpartition(":")
    where = f"--rule {quoted(spec)}"
    if not module or not name:
        raise InputError(f"{where}: write MODULE:FUNCTION, such as my_rules:exam_week for the file my_rules.py.")
    if str(Path.cwd()) not in sys.path:  # an installed command does not look in the working folder
        sys.path.append(str(Path.cwd()))
    try:
        names = run_path(module) if module.endswith(".py") else vars(import_module(module))
    except FastsimError:
        raise
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        line = f" in {location(Path(own[-1].filename).name, own[-1].lineno)}" if own else ""
        raise InputError(f"{where}: {type(error).__name__}{line}: {printable(str(error))}") from None
    functions = [key for key, value in names.items() if isinstance(value, Rule | FunctionType)]
    return names[choose(name, functions, what="function", source=where)]
