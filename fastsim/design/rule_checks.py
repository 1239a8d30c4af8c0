"""What a rule or a policy may do with its arguments. Each refusal names the line."""

import ast
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastsim.design.rule_source import Piece, body
from fastsim.errors import InputError, quoted
from fastsim.files.validation import choose, did_you_mean
from fastsim.model.extension import PAIR_EVENTS, REPLY_NAMES, STUDENT_ATTRIBUTES, TIES, Extension, Rule
from fastsim.model.schema import MESSAGE_TYPES, SCORED, VARIABLES

_SECOND_ARGUMENTS = dict.fromkeys(PAIR_EVENTS, "classmate") | {"consultation": "reply", "policy": "message_type"}


def check_name(name: object, where: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or keyword.iskeyword(name):
        raise InputError(
            f"{where}: {quoted(str(name))} cannot be a name. Use up to 40 small letters, digits and _, as in exam_week."
        )


def _check_spelling(name: str, known: Sequence[str], what: str, where: str) -> None:
    """Python compares and returns names letter by letter."""
    if (meant := choose(name, known, what=what, source=where)) != name:
        raise InputError(f"{where}: write {quoted(name)} as {quoted(meant)}.")


class Uses:
    """Refuses what a function's arguments do not offer, and gathers the `events` that it counts and its `styles`."""

    def __init__(self, piece: Piece, on: str | None, parameters: Mapping[str, float]) -> None:
        self.piece, self.on, self.parameters, self.nodes = piece, on, parameters, list(body(piece.tree))
        usual = ["student", *([_SECOND_ARGUMENTS[on]] if on else []), "p"]
        if len(arguments := piece.tree.args.args) != len(usual) or piece.tree.args.posonlyargs:
            kind = "a policy" if on == "policy" else f"a rule on {on}" if on else "a daily rule"
            raise piece.error(piece.tree, f"{kind} takes the arguments ({', '.join(usual)}).")
        self.student, *second, self.p = (argument.arg for argument in arguments)
        self.students = [self.student, *second * (on in PAIR_EVENTS)]
        self.whole = [self.student, *second * (on != "policy")]
        """The arguments of which only attributes can be used."""
        self.names = {f"{second[0]}.{name}": name for name in REPLY_NAMES} if on == "consultation" else {}
        """What holds a style or a message type."""
        self.names |= {second[0]: "message_type"} if on == "policy" else {}
        self.events: dict[str, None] = {}
        self.styles: dict[str, None] = {}
        self.parents = {id(child): node for node in self.nodes for child in ast.iter_child_nodes(node)}
        for node in self.nodes:
            self._check(node, self.parents.get(id(node)))
        if on == "policy" and not self.styles:
            raise piece.error(piece.tree, 'this policy returns no style. Return one, as in return "solution".')

    def _check(self, node: Any, parent: Any) -> None:
        error, student = self.piece.error, self.student
        match node:
            case ast.Name() | ast.Attribute() if ast.unparse(node) in self.names:
                self._check_comparison(node, parent)
            case ast.Name(id=name) if name in self.whole and not isinstance(parent, ast.Attribute):
                raise error(node, f"pass on values such as {name}.stress, and not {name} itself.")
            case ast.Expr(value=ast.BinOp() | ast.Compare() | ast.Attribute()):
                raise error(node, f"this line changes nothing. Assign, as in {student}.stress += 0.1.")
            case ast.If(test=ast.Call(func=ast.Attribute(attr="chance"))):
                raise error(node, f"a chance is a number. Compare it, as in {student}.chance() < 0.1.")
            case ast.Return(value=ast.expr() as value) if self.on == "policy":
                self.styles |= dict.fromkeys(self._returned(value))
            case ast.Return(value=ast.expr()):
                raise error(node, f"a rule returns nothing. Assign instead, as in {student}.stress += 0.1.")
            case ast.Attribute(value=owner, attr=attr, ctx=ast.Store()) if ast.unparse(owner) not in self.students:
                if self.on or attr != "closeness" or not isinstance(owner, ast.Name) or owner.id == self.p:
                    raise error(node, self._what_can_change())
            case ast.Attribute(value=ast.Name(id=self.p), attr=attr) if attr not in self.parameters:
                raise error(
                    node,
                    f'there is no parameter "{attr}" among the rule\'s own, which are all that it reads. '
                    f'Declare it: parameters={{"{attr}": 0.1}}.',
                )
            case ast.Attribute(value=ast.Name(id=name), attr="chance" | "count") if name in self.students:
                self._check_call(node, parent)
            case ast.Attribute(value=owner, attr="classmates") if ast.unparse(owner) != self.p:
                is_used = isinstance(parent, ast.For) or ast.unparse(parent) == f"len({ast.unparse(node)})"
                if not is_used or ast.unparse(owner) not in self.students:
                    raise error(node, f"write `for classmate in {student}.classmates`, or len({student}.classmates).")

    def _what_can_change(self) -> str:
        if self.on in PAIR_EVENTS:
            return f"this rule can change only {' and '.join(self.students)}, and the closeness between them."
        ties = " It sets a tie in a loop, as classmate.closeness." * (self.on is None)
        return f"a rule can change only its own student, as in {self.student}.stress += 0.1.{ties}"

    def _check_call(self, node: ast.Attribute, parent: Any) -> None:
        match ast.unparse(node.value), node.attr, parent:
            case self.student, "chance", ast.Call(args=[], keywords=[]):
                pass
            case self.student, "count", ast.Call(args=[ast.Constant(value=str(event))], keywords=[]):
                check_name(event, self.piece.at(node.lineno))
                if event in self.parameters:
                    raise self.piece.error(node, f'"{event}" is also a parameter. Give the event another name.')
                self.events[event] = None
            case _:
                student = self.student
                raise self.piece.error(node, f'write {student}.chance(), or {student}.count("name") with a name.')

    def _check_comparison(self, node: ast.expr, parent: Any) -> None:
        text, others = ast.unparse(node), list[Any]()
        match parent:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
                others = [right if left is node else left]
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.Tuple() | ast.List() | ast.Set() as items]):
                others = items.elts
        if not others or not all(isinstance(other, ast.Constant) and isinstance(other.value, str) for other in others):
            example = "solution" if self.names[text] == "style" else "fatigue"
            raise self.piece.error(node, f'compare {text} with names in quotes, as in {text} == "{example}".')
        for other in others:
            if self.names[text] == "style":
                self.styles[other.value] = None
            else:
                _check_spelling(other.value, MESSAGE_TYPES, "message type", self.piece.at(other.lineno))

    def _returned(self, node: ast.expr) -> Iterator[str]:
        match node:
            case ast.IfExp(body=yes, orelse=no):
                yield from (*self._returned(yes), *self._returned(no))
            case ast.Constant(value="none"):
                raise self.piece.error(node, "for no chatbot, return None without quotes.")
            case ast.Constant(value=str(style)):
                yield style
            case ast.Constant(value=None):
                pass
            case _:
                raise self.piece.error(node, 'a policy returns None or a name in quotes, as in return "solution".')


def check_in_design(rule: Rule, extension: Extension, styles: Sequence[str]) -> None:
    """Refuse a rule that uses a value or a style that the design does not give."""
    definition: Any = ast.parse(rule.source).body[-1]
    student, *second, _ = (argument.arg for argument in definition.args.args)
    levels = [*VARIABLES, *extension.variables, *rule.state]
    settable, known = {student: levels}, {student: [*levels, *extension.traits, *STUDENT_ATTRIBUTES]}
    if rule.on in PAIR_EVENTS:
        settable[second[0]], known[second[0]] = [*levels, *TIES], [*known[student], *TIES]
    elif rule.on == "consultation":
        known[second[0]] = [*SCORED, *extension.scored, *REPLY_NAMES]
    for node in body(definition):
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=attr, ctx=ast.Store()) if name in settable:
                if attr not in settable[name]:
                    typo = attr not in known[name] and did_you_mean(attr, settable[name])
                    raise InputError(
                        f'{rule.lines[node.lineno - 1]}: "{attr}" cannot be set, only {", ".join(settable[name])}. '
                        + (typo or "List it in the rule's state, or declare it under [variables].")
                    )
            case ast.Attribute(value=ast.Name(id=name), attr=attr) if attr not in known.get(name, [attr]):
                fix = " A trait is declared under [traits], or is a column of the roster." * (name in settable)
                if typo := did_you_mean(attr, known[name]):
                    fix = f" {typo}{fix}"
                raise InputError(
                    f'{rule.lines[node.lineno - 1]}: {name} has no "{attr}", only {", ".join(known[name])}.{fix}'
                )
            case ast.Constant(value=str(style)) if style in rule.styles:
                _check_spelling(style, styles, "style", rule.lines[node.lineno - 1])
