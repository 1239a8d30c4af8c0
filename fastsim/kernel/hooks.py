"""The functions through which an `Extension` enters the kernel, written out as source for each extension.

With no extension they are empty and compile away.
"""

import functools
import logging
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from fastsim.kernel import id_sets, jit
from fastsim.kernel.closest_ties import forget, three_closest
from fastsim.kernel.event_log import PARTNER_TIE, TIE, note_change, note_event, note_own_change
from fastsim.kernel.rng import Word, chance
from fastsim.kernel.rule_compiler import CompiledRule, Seen
from fastsim.kernel.rule_in_lanes import NotInLanes, in_all_lanes
from fastsim.kernel.rule_layout import RuleLayout, columns_of
from fastsim.kernel.rule_rewriting import Faults
from fastsim.kernel.rules.consultation import Group, message_of
from fastsim.kernel.rules.initialization import student_at
from fastsim.kernel.rules.outcomes import ABSENT, record_outcomes
from fastsim.kernel.rules.school_day import is_school_day, next_partner
from fastsim.kernel.simd import operations
from fastsim.kernel.simd.operations import Lanes, Value, filled, lanes_of, larger, only, smaller, where
from fastsim.kernel.state import CHOICE, FIRST_OUTCOME, POLICY, ClassroomState, clip
from fastsim.model.arrays import ANSWERED, FIRST_MIX, FIRST_POLICY, KERNEL_POINT, NOBODY
from fastsim.model.extension import PAIR_EVENTS, PHASES, TIES, Extension, Rule
from fastsim.model.parameters import bounds_of
from fastsim.model.schema import EVENT_DECLARATIONS, EVENTS, RUN_COLUMNS, SCORED, VARIABLES

_EFFECTS = [event.name for event in EVENT_DECLARATIONS if event.effect is not None]
make_hooks: Any = None
"""A kernel's entry calls this for its `Hooks`. `CompiledExtension.bound` gives it its value."""


class Hooks(NamedTuple):
    own_params: Any
    """(classroom, params, i): the parameters as student i has them."""
    enrol: Any
    """(classroom, params, group, lanes): fill `classroom.own` from `Roster.own`."""
    run_rules: Any
    """(classroom, params, group, lanes, day, phase): run the rules that follow this phase."""
    on_event: Any
    """(classroom, own, now, lanes, i, partners, event): run the rules on this event."""
    ask_policy: Any
    """(classroom, params, now, lanes, i): note each policy's CHOICE. Returns the lanes in which i still consults."""
    on_reply: Any
    """(classroom, own, now, lanes, i, style, message_type, row): apply users' variables' deltas, and run rules."""
    record: Any
    """(classroom, group, day, kept, is_last): see `record_outcomes`."""
    students_differ: bool
    has_policies: bool
    has_days_off: bool
    one_by_one: bool
    """Whether what one student does after school can change what the next one chooses."""


@jit.rule
def own_parameter(shared: Value, given: float, added: float, low: float, high: float, lanes: Lanes) -> Value:
    value = (filled(lanes, given) if given == given else shared) + added
    return smaller(larger(value, low), high)


@jit.rule
def policies_of(group: Group, lanes: Lanes) -> Value:
    policies = filled(lanes, -1.0)
    for lane in range(group.size):
        style = group.runs[group.first + lane]["style"]
        if style <= FIRST_MIX:
            policy = FIRST_POLICY - group.table.shares[FIRST_MIX - style]["message_type"]
            policies = where(lanes_of(lanes, 1 << lane), float(policy), policies)
    return policies


@jit.rule
def chances(lanes: Lanes, draws: Value, key: Word, purpose: int, day: int, turn: int) -> Value:
    """The next chance of each of these lanes, which have had so many `draws`."""
    drawn = filled(lanes, 0.0)
    while lanes:
        before, together, lanes = next_partner(lanes, draws)
        drawn = where(together, chance(key, purpose, day, turn + (before << 32)), drawn)
    return drawn


@jit.rule
def set_variable(classroom: ClassroomState, lanes: Lanes, i: int, variable: int, value: Value) -> Lanes:
    """Returns the lanes in which the rule changed it."""
    before = classroom.state[i, variable]
    classroom.state[i, variable] = after = where(lanes, clip(value), before)
    note_change(classroom.event_log, variable, only(lanes, value - before), after - before)
    return lanes & ((value < before) | (value > before))


@jit.rule
def set_own(classroom: ClassroomState, lanes: Lanes, i: int, column: int, variable: int, value: Value) -> Lanes:
    """As `set_variable`, for one of the user's."""
    before = classroom.own[i, column]
    classroom.own[i, column] = after = where(lanes, clip(value), before)
    note_own_change(classroom.event_log, variable, only(lanes, value - before), after - before, 0)
    return lanes & ((value < before) | (value > before))


@jit.rule
def shift_own(classroom: ClassroomState, lanes: Lanes, i: int, column: int, variable: int, amount: Value) -> None:
    """By a reply, whose consultation is in the log already."""
    before, change = classroom.own[i, column], only(lanes, amount)
    classroom.own[i, column] = after = clip(before + change)
    note_own_change(classroom.event_log, variable, change, after - before, 1)


@jit.rule
def set_tie(classroom: ClassroomState, lanes: Lanes, i: int, j: int, value: Value, noted_as: int) -> Lanes:
    """As `set_variable`, for i's closeness toward j."""
    before = classroom.closeness[i, j]
    classroom.closeness[i, j] = after = where(lanes, clip(value), before)
    forget(classroom, i, j, bool(after < before))
    id_sets.add(classroom.candidates, classroom.words, i, j, bool(after > before))
    note_change(classroom.event_log, noted_as, only(lanes, value - before), after - before)
    return lanes & ((value < before) | (value > before))


@jit.rule
def set_ties(classroom: ClassroomState, lanes: Lanes, i: int, first: int) -> tuple[Lanes, Lanes]:
    """From their copies in `own`. Returns the lanes in which any has changed, and those in which one is no number."""
    changed = faulty = lanes_of(lanes, 0)
    nominal = applied = filled(lanes, 0.0)
    for j in range(classroom.size):
        before, value = classroom.closeness[i, j], classroom.own[i, first + j]
        faulty |= lanes & ~(value - value == 0.0)
        if j != i:
            classroom.closeness[i, j] = after = where(lanes, clip(value), before)
            nominal, applied = nominal + only(lanes, value - before), applied + (after - before)
            changed |= lanes & ((value < before) | (value > before))
    classroom.stale[i] |= bool(changed)
    note_change(classroom.event_log, TIE, nominal, applied)
    return changed, faulty


@jit.rule
def note_fault(counters: Any, row: int, lanes: Lanes, line: float) -> None:
    """As `Faults` keeps it, in all lanes at once."""
    counters[row] += only(lanes & (counters[row] == 0.0), line)


_CALLED: list[Any] = [own_parameter, policies_of, chances, set_variable, set_tie, set_ties, note_fault, Hooks, Faults]
_CALLED += [clip, three_closest, note_event, chance, student_at, message_of, record_outcomes]
_CALLED += [is_school_day, next_partner, Seen, set_own, shift_own]


def _block(heading: str, lines: Iterable[str]) -> list[str]:
    """Nothing, if there are no lines."""
    body = [f"    {line}" for line in lines if line]
    return [heading, *body] if body else []


def _function(signature: str, *lines: str) -> list[str]:
    return _block(f"def {signature}:", lines) or [f"def {signature}: pass"]


def _shared(name: str) -> str:
    """The source of a parameter's value for the whole class."""
    group, _, field = name.rpartition(".")
    is_change = group in _EFFECTS and field in VARIABLES
    return f"params.{group}.changes[{VARIABLES.index(field)}]" if is_change else f"params.{name}"


class _Source:
    """The text of an extension's hooks, and the names that it uses."""

    def __init__(self, extension: Extension) -> None:
        self.extension, self.columns, rules = extension, columns_of(extension), extension.rules
        self.layouts = [RuleLayout(rule, extension) for rule in rules]
        self.names: dict[str, Any] = vars(operations) | {f.__name__: f for f in _CALLED} | {"inf": float("inf")}
        self.fault_row = len(RUN_COLUMNS) + extension.counters - 1
        self.policies = [k for k, rule in enumerate(rules) if rule.is_policy]
        one_by_one = any(rule.on in ("confide", "reconcile", "policy") for rule in rules)
        flags = bool(extension.own_parameters), bool(self.policies), extension.days_off, one_by_one
        daily = (
            f"if phase == {PHASES.index(rule.after)}: run_{k}(classroom, params, group, live, day)"
            for k, rule in enumerate(rules)
            if rule.after
        )
        on_pairs = (
            f"if event == {EVENTS.index(rule.on)}: run_{k}(classroom, own, now, lanes, i, partners)"
            for k, rule in enumerate(rules)
            if rule.on in PAIR_EVENTS
        )
        counts, outcomes = len(extension.event_columns), len(extension.outcomes)
        record = _block(
            "if is_last or kept >= 0 or group.output.days.shape[2]:",
            [f"record_outcomes(classroom, group, day, kept, {counts}, {outcomes})" * bool(outcomes)],
        )
        lines = [
            *(line for k in range(len(rules)) for line in self._rule(k)),
            *_function("own_params(classroom, params, i)", f"return {self._params()}"),
            *_function("enrol(classroom, params, group, lanes)", *self._enrol()),
            *_function("run_rules(classroom, params, group, live, day, phase)", *daily),
            *_function("on_event(classroom, own, now, lanes, i, partners, event)", *on_pairs),
            *_function("ask_policy(classroom, params, now, consults, i)", *self._ask_policy(), "return consults"),
            *_function("on_reply(classroom, own, now, lanes, i, style, message_type, row)", *self._on_reply()),
            *_function("record(classroom, group, day, kept, is_last)", *record),
            *_function("make_hooks()", f"return Hooks({', '.join([*Hooks._fields[: -len(flags)], *map(str, flags)])})"),
        ]
        self.text = "\n".join(lines)

    def _level(self, name: str) -> str:
        return f"classroom.own[i, {self.columns[name]}]"

    def _own(self, name: str) -> str:
        """A variable's `column` and `variable`, for `set_own` and `shift_own`."""
        return f"{self.columns[name]}, {self.extension.variables.index(name)}"

    def _params(self) -> str:
        """Tuples in the shape of KERNEL_POINT, of which LLVM keeps what is read. Numba returns no tuple of records."""
        own = self.extension.own_parameters
        groups = {name: KERNEL_POINT[name].names for name in KERNEL_POINT.names or () if name != "initial"}
        groups |= {rule.name: tuple(rule.parameters) for rule in self.extension.rules if rule.parameters and rule.on}

        def value(name: str) -> str:
            group, _, field = name.rpartition(".")
            changes = [f"{group}.{variable}" for variable in VARIABLES]
            if field == "changes" and group in _EFFECTS:
                return f"({', '.join(map(value, changes))})"
            if field == "moves" and group in _EFFECTS:
                return f"params.{name} | {sum(1 << v for v, change in enumerate(changes) if change in own)}"
            if fields := groups.get(name):
                return jit.named_tuple(self.names, f"Own_{name}", {each: value(f"{name}.{each}") for each in fields})
            return self._level(name) if name in own else _shared(name)

        return jit.named_tuple(self.names, "Own", {name: value(name) for name in groups}) if own else "params"

    def _enrol(self) -> list[str]:
        extension, lines = self.extension, []
        values = {name: f"given[number, {at}]" for at, name in enumerate(extension.drawn)}
        for name in extension.own_parameters:
            given = (f"given[number, {at}]" for at in extension.given_columns(name))
            numbers = ", ".join([*given, *map(str, bounds_of(name))])
            values[name] = f"own_parameter({_shared(name)}, {numbers}, lanes)"
        if values:
            lines.append("given = group.roster.own[group.roster.classrooms[group.first]]")
        if extension.rules:
            values |= {name: repr(value) for name, value in extension.state.items()}
            values |= dict.fromkeys(extension.event_columns, "0.0") | {"number": "float(number)"}
            lines.append(f"classroom.counters[{self.fault_row}] = 0.0")
        if self.policies:
            lines.append(f"classroom.own[0, {POLICY}] = policies_of(group, lanes)")
        each = ["number = student_at(group, i)", *(f"{self._level(name)} = {values[name]}" for name in values)]
        return lines + _block("for i in range(classroom.size):", each if values else ())

    def _ask_policy(self) -> list[str]:
        policy, choice = f"classroom.own[0, {POLICY}]", f"classroom.own[i, {CHOICE}]"
        lines = [f"{choice} = 0.0"]
        for k in self.policies:
            lines.append(f"lanes = consults & ({policy} == {k}.0)")
            lines.append(f"if lanes: run_{k}(classroom, own_params(classroom, params, i), now, lanes, i)")
        lines.append(f"return consults & (({policy} < 0.0) | ({choice} > 0.0))")
        return _block("if consults:", lines if self.policies else ())

    def _on_reply(self) -> list[str]:
        lines = []
        for k, own in enumerate(map(self._own, self.extension.scored), len(SCORED)):
            delta = f"product(now.group.table.deltas[row, {k}], own.evaluator_scale)"
            lines.append(f"shift_own(classroom, lanes, i, {own}, {delta})")
        for k, rule in enumerate(self.extension.rules):
            lines += [f"run_{k}(classroom, own, now, lanes, i, style, message_type, row)"] * (rule.on == "consultation")
        return _block(f"if now.group.table.answers[row]['status'] == {ANSWERED}:", lines)

    def _fault(self, k: int) -> str:
        """The line that notes a fault of this rule, with {} for its lanes. Python then tells which line it was."""
        return f"note_fault(classroom.counters, {self.fault_row}, {{}}, {self._lines_before(k + 1)}.0)"

    def _lines_before(self, k: int) -> int:
        return sum(len(rule.lines) for rule in self.extension.rules[:k])

    def _results(self, k: int) -> list[str]:
        """Lines that fill the rule's results for student i, in `lanes`."""
        layout = self.layouts[k]
        lines = [f"{', '.join(layout.closest(s))} = three_closest(classroom, {s})" for s in layout.with_closest]
        if layout.sets_ties:
            copy = f"{layout.source('closeness', 'other')} = classroom.closeness[i, other]"
            lines += _block("for other in range(classroom.size):", [copy])
        try:
            return lines + in_all_lanes(layout, self._fault(k))
        except NotInLanes as cause:
            faults = f"Faults(classroom.counters, {self.fault_row}, lane, {self._lines_before(k)})"
            compiled = CompiledRule(layout, faults)
            logging.getLogger("fastsim").info(
                "%s: because of this line, the rule %s takes one run at a time, which is slower.",
                layout.rule.lines[cause.line - 1],
                layout.rule.name,
            )
        self.names[compiled.name] = compiled.function
        first = layout.first_tie - len(layout.results)
        stores = (
            f"set_in_lane(classroom.own, (i, {first + n}), lane, result[{n}])" for n in range(len(layout.results))
        )
        in_one_lane = _block("if (bits_of(lanes) >> lane) & 1:", [f"result = {compiled.call}", *stores])
        lines += [f"{result} = zero" for result in layout.results]
        return lines + _block("for lane in range(group.size):", in_one_lane)

    def _settled(self, k: int) -> list[str]:
        """Lines that apply and log those results."""
        layout, fault = self.layouts[k], self._fault(k)
        changes: dict[str, list[str]] = {seat: [] for seat in layout.seats.values()}
        for (owner, name), result in zip(layout.writes, layout.results, strict=False):
            seat, level = layout.seats[owner], layout.source(name, layout.seats[owner])
            changes["i"].append(fault.format(f"lanes & ~({result} - {result} == 0.0)"))
            if name in TIES:
                pair, noted_as = ("i, j", TIE) if name == "closeness" else ("j, i", PARTNER_TIE)
                changes["i"].append(f"acted |= set_tie(classroom, lanes, {pair}, {result}, {noted_as})")
            elif name in VARIABLES:
                changes[seat].append(
                    f"acted |= set_variable(classroom, lanes, {seat}, {VARIABLES.index(name)}, {result})"
                )
            elif name in self.extension.variables:
                changes[seat].append(f"acted |= set_own(classroom, lanes, {seat}, {self._own(name)}, {result})")
            else:
                changes[seat].append(f"{level} = where(lanes, {result}, {level})")
        for column, result in zip(layout.rule.columns, layout.results[len(layout.writes) :], strict=True):
            changes["i"] += [f"{self._level(column)} += {result}", f"acted |= {result} > 0.0"]
        if layout.sets_ties:
            ties = f"changed, faulty = set_ties(classroom, lanes, i, {layout.first_tie})"
            changes["i"] += [ties, "acted |= changed", fault.format("faulty")]
        partners = {"i": "j", "j": "i"} if "j" in changes else {"i": str(NOBODY)}
        lines = []
        for seat, partner in partners.items():
            noted = f"note_event(classroom.event_log, acted, {len(EVENTS) + k}, {seat}, {partner})"
            lines += ["acted = lanes_of(lanes, 0)", *changes[seat], noted]
        return lines

    def _means(self, k: int) -> list[str]:
        layout = self.layouts[k]
        means = {f"mean_{name}": layout.source(name, "other") for name in layout.levels}
        lines = [f"present = classroom.size - classroom.counters[{ABSENT}]"]
        lines.append(f"{' = '.join(['zero', *means])} = filled(classroom.attends[0], 0.0)")
        if "class_mean" in layout.rule.reads:
            sums = (f"{mean} += only(classroom.attends[other], {level})" for mean, level in means.items())
            lines += _block("for other in range(classroom.size):", sums)
            lines += [f"{mean} /= larger(present, 1.0)" for mean in means]
        return lines

    def _rule(self, k: int) -> list[str]:
        rule, means, results, settled = self.extension.rules[k], self._means(k), self._results(k), self._settled(k)
        if rule.after:
            each, lanes = "for i in range(classroom.size):", "lanes = live & classroom.attends[i]"
            return _function(
                f"run_{k}(classroom, params, group, live, day)",
                *means,
                *_block(each, [lanes, "turn = i", *results]),
                *_block(each, [lanes, *settled]),
            )
        lines, more = means + results + settled, ", style, message_type, row" * (rule.on == "consultation")
        if rule.on in PAIR_EVENTS:
            lines = ["left = lanes", *_block("while left:", ["j, lanes, left = next_partner(left, partners)", *lines])]
            more = ", partners"
        return _function(f"run_{k}(classroom, params, now, lanes, i{more})", "group, day, turn = now", *lines)


class CompiledExtension(NamedTuple):
    make_hooks: Any
    columns: int
    sets_ties: bool
    digest: str
    """Of the hooks' source, in which the name of a rule that runs lane by lane has that rule's."""

    def own_columns(self, students: int) -> int:
        """Of `classroom.own`."""
        return self.columns + students * self.sets_ties

    def bound(self, kernel: Callable[..., None]) -> FunctionType:
        """A copy of a kernel's entry that has these hooks."""
        return FunctionType(kernel.__code__, kernel.__globals__ | {"make_hooks": self.make_hooks})


@functools.cache
def compiled_extension(extension: Extension) -> CompiledExtension:
    source = _Source(extension)
    digest = Rule.digest(source.text)[:16]
    jit.define(source.text, "<hooks>", source.names, digest)
    used = [column + 1 for column in source.columns.values() if column >= FIRST_OUTCOME]
    columns = max([*used, *(layout.first_tie for layout in source.layouts)], default=0)
    sets_ties = any(layout.sets_ties for layout in source.layouts)
    return CompiledExtension(source.names["make_hooks"], columns, sets_ties, digest)
