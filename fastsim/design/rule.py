"""`fastsim.rule`: a user's function as a rule of the model, and the reading of the rules that a caller names."""

import ast
import math
import numbers
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from runpy import run_path
from types import FunctionType
from typing import Any, TypeAlias

from fastsim.design.rule_checks import Uses, check_name
from fastsim.design.rule_source import flattened
from fastsim.errors import FastsimError, InputError, location, printable, quoted
from fastsim.files.validation import choose
from fastsim.model.extension import PAIR_EVENTS, PHASES, STUDENT_ATTRIBUTES, TIES, Rule
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import EVENTS, STUDENT_COLUMNS

Rules: TypeAlias = Rule | str | Sequence[Rule | str] | None
MAX_RULES = MAX_NAMES = 32
_RESERVED = (*STUDENT_ATTRIBUTES, *STUDENT_COLUMNS, *TIES, "arm", "condition", "seed", "realization", "point")


def rule(
    *,
    after: str | None = None,
    on: str | None = None,
    parameters: Mapping[str, float] | None = None,
    state: Mapping[str, float] | None = None,
) -> Callable[[Callable[..., None]], Rule]:
    """Make a function a rule, to list in the `rules` of `sweep`, `run` and the like. Give it `after` or `on`.

    [Your own rules](rules.md) has all that its arguments offer.

    Args:
        after: For a daily rule of `(student, p)`, the part of the day that it follows: "morning", "noon",
            "after_school" or "night".
        on: The event that it follows: "chat", "awkward", "quarrel", "confide" or "reconcile" for a function of
            `(student, classmate, p)`, or "consultation" for one of `(student, reply, p)`.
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
    if (after is None) == (on is None):
        raise InputError('fastsim.rule takes one of after and on, as in after="noon" or on="quarrel".')
    if on is None:
        after = choose(str(after), PHASES, what="part of the day", source="fastsim.rule")
    else:
        on = choose(str(on), (*PAIR_EVENTS, "consultation"), what="event", source="fastsim.rule")
    return lambda function: made_rule(function, after, on, parameters, state)


def made_rule(
    function: Any, after: Any, on: Any, parameters: Mapping[str, float] | None, state: Mapping[str, float] | None
) -> Rule:
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise InputError("A rule or a policy is a function that is written with def.")
    where = f"the {'policy' if on == 'policy' else 'rule'} {function.__name__}"
    if function.__name__ in (*EVENTS, *(name.partition(".")[0] for name in DECLARED)):
        raise InputError(f"{where}: the model already has this name. Rename the function.")
    check_name(function.__name__, where)
    defaults, first_values = _numbers(parameters, "parameters", where), _numbers(state, "state", where)
    for name in first_values:
        check_student_name(name, where)
    pieces = flattened(function)
    uses, source = Uses(pieces[-1], on, defaults), "".join(piece.text for piece in pieces)
    return Rule(
        name=function.__name__,
        after=after,
        on=on,
        parameters=defaults,
        state=first_values,
        events=tuple(uses.events),
        styles=tuple(uses.styles),
        reads=tuple(sorted({node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)})),
        source=source,
        sha256=Rule.digest(source),
        code="".join(piece.code for piece in pieces),
        lines=tuple(piece.at(k + 1) for piece in pieces for k in range(piece.text.count("\n"))),
    )


def check_student_name(name: str, where: str) -> None:
    """Of a trait, a variable or a rule's state."""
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


def traits_read_by(rules: Sequence[Rule]) -> list[str]:
    """The names that would be read as traits, if a roster had such columns."""
    taken = {*_RESERVED, *DECLARED, *(name for rule in rules for name in rule.state)}
    return sorted({name for rule in rules for name in rule.reads} - taken)


def read_rules(given: Rules) -> tuple[Rule, ...]:
    """The rules that a caller names, in the order in which they run. A text is MODULE:FUNCTION, and is imported."""
    listed = () if given is None else given if isinstance(given, list | tuple) else [given]
    rules: tuple[Any, ...] = tuple(_imported(each) if isinstance(each, str) else each for each in listed)
    if not all(isinstance(each, Rule) and each.lines for each in rules):
        raise InputError("Each rule needs @fastsim.rule(…) or @fastsim.policy() on the line above its def.")
    if len({each.name for each in rules}) < len(rules) or len(rules) > MAX_RULES:
        raise InputError(f"Give each rule once, under a name of its own, and at most {MAX_RULES} of them.")
    state: dict[str, float] = {}
    for each in rules:
        for name, value in each.state.items():
            if state.setdefault(name, value) != value:
                raise InputError(f'Two rules share the state "{name}", but differ in its first value. Give them one.')
    return tuple(sorted(rules, key=lambda each: (*PHASES, None).index(each.after)))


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
