"""A rule as both of its translations take it: names in quotes are numbers, and each value has its place in memory.

After the columns that state.py names, `classroom.own` has an extension's outcomes, traits and own parameters. Then come
a rule's results for the student and, if it sets ties, a copy of those. Both wait there until the rule has run.
"""

import ast
from typing import Any, cast

from fastsim.kernel.state import CHOICE, FIRST_CLOSEST, FIRST_OUTCOME, NUMBER
from fastsim.model.extension import PAIR_EVENTS, Extension, Rule
from fastsim.model.schema import MESSAGE_TYPES, SCORED, VARIABLES

OF_THE_CLASS = {
    "day": "filled(lanes, float(day))",
    "school_day": "only(is_school_day(params, day), 1.0)",
    "CLASSMATE_COUNT": "(present - 1.0)",
}
"""The sources of the attributes that all students share."""


def columns_of(extension: Extension) -> dict[str, int]:
    names = *extension.recorded, *extension.traits, *extension.own_parameters
    return {"CHOICE": CHOICE, "number": NUMBER} | {name: FIRST_OUTCOME + k for k, name in enumerate(names)}


class RuleLayout(ast.NodeTransformer):
    """Sources that it gives are for hooks.py, where `i` is the student's seat and `j` the classmate's."""

    def __init__(self, rule: Rule, extension: Extension) -> None:
        self.rule, self.extension, self.columns = rule, extension, columns_of(extension)
        self.tree = ast.parse(rule.code)
        self.main = cast(ast.FunctionDef, self.tree.body[-1])
        self.student, *middle, self.p = (argument.arg for argument in self.main.args.args)
        self.seats = {self.student: "i"} | ({middle[0]: "j"} if rule.on in PAIR_EVENTS else {})
        """The arguments that are students."""
        self.given: dict[str, str] = {}
        """A policy's message type or the parts of a reply, as the rule writes them, and their sources."""
        self.names: dict[str, tuple[str, ...]] = {}
        """Those of them that are names, and all that they can be."""
        if rule.is_policy:
            self.given, self.names = {middle[0]: "message_of(classroom, params, i)[0]"}, {middle[0]: MESSAGE_TYPES}
        elif rule.on == "consultation":
            sources = {"style": f"float(style % {len(extension.styles) or 1})", "message_type": "float(message_type)"}
            sources |= {name: f"group.table.deltas[row, {k}]" for k, name in enumerate(SCORED + extension.scored)}
            self.given = {f"{middle[0]}.{name}": f"filled(lanes, {source})" for name, source in sources.items()}
            self.names = dict(zip(self.given, (extension.styles, MESSAGE_TYPES), strict=False))
        ast.fix_missing_locations(self.visit(self.main))

        self.parameters = {
            name: self.source(full, "i") if full in extension.own_parameters else f"params.{full}"
            for name, full in zip(rule.parameters, rule.defaults, strict=True)
        }
        """Their sources. A daily rule gets the class's `params`, since a student's own take long to compile."""
        known = *VARIABLES, *extension.variables, *rule.state, *extension.traits
        self.levels = [name for name in known if name in rule.reads] + ["CHOICE"] * rule.is_policy
        """What it may read of any student."""
        attributes = [node for node in ast.walk(self.main) if isinstance(node, ast.Attribute)]
        stored = {(ast.unparse(node.value), node.attr) for node in attributes if isinstance(node.ctx, ast.Store)}
        self.writes = sorted((owner, name) for owner, name in stored if owner in self.seats)
        self.sets_ties = len(self.writes) < len(stored)
        owners = {ast.unparse(node.value) for node in attributes if node.attr == "closest"}
        self.with_closest = [seat for name, seat in self.seats.items() if name in owners]
        first = max(FIRST_OUTCOME, 1 + max(self.columns.values()))
        self.first_tie = first + len(self.writes) + len(rule.events)
        self.results = [f"classroom.own[i, {column}]" for column in range(first, self.first_tie)]
        """Of the `writes`, and then the counts. One lane is cheaper to reach in memory."""

    def place(self, name: str, seat: str, seen_by: str = "i") -> tuple[str, str, str]:
        """The array, row and column of a value of the student in this seat."""
        if name == "closeness" and self.sets_ties:
            return "classroom.own", seen_by, f"{self.first_tie} + {seat}"
        if name == "closeness":
            return "classroom.closeness", seen_by, seat
        if name == "closeness_back":
            return "classroom.closeness", seat, seen_by
        if name in VARIABLES:
            return "classroom.state", seat, str(VARIABLES.index(name))
        return "classroom.own", seat, str(self.columns[name])

    def source(self, name: str, seat: str, seen_by: str = "i") -> str:
        return "{}[{}, {}]".format(*self.place(name, seat, seen_by))

    def closest(self, seat: str) -> list[str]:
        """The sources of the seats of this one's closest classmates."""
        return [f"classroom.own[{seat}, {column}]" for column in range(FIRST_CLOSEST, FIRST_OUTCOME)]

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        for names in (
            self.names[text] for text in map(ast.unparse, [node.left, *node.comparators]) if text in self.names
        ):
            for part in ast.walk(node):
                if isinstance(part, ast.Constant):
                    part.value = names.index(part.value) if part.value in names else -1
            if isinstance(items := node.comparators[0], ast.List | ast.Set):
                node.comparators = [ast.copy_location(ast.Tuple(items.elts, ast.Load()), items)]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="len"), args=[ast.Attribute(attr="classmates") as classmates]):
                return ast.copy_location(ast.Attribute(classmates.value, "CLASSMATE_COUNT", ast.Load()), node)
        return self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        if node.value is None:
            return node
        target = ast.Attribute(ast.Name(self.student, ast.Load()), "CHOICE", ast.Store())
        statements = ast.Assign([target], self.visit(self._choice(node.value))), ast.Return(None)
        return [ast.copy_location(statement, node) for statement in statements]

    def _choice(self, node: Any) -> Any:
        if isinstance(node, ast.IfExp):
            node.body, node.orelse = self._choice(node.body), self._choice(node.orelse)
        else:
            node.value = (None, *self.rule.styles).index(node.value)
        return node
