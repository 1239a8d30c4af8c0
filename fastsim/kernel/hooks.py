"""The three functions through which an `Extension` enters the kernel, written out as source for each extension.

With no extension they are empty and compile away. `classroom.own` has a column for each trait, own parameter and
state, and then some for a rule's results, which wait there until it has run for every student.
"""

import collections
import functools
import hashlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from fastsim.kernel import jit
from fastsim.kernel.closest_ties import three_closest
from fastsim.kernel.event_log import note_change, note_event
from fastsim.kernel.rng import chance
from fastsim.kernel.rule_compiler import CompiledRule, compiled_rule
from fastsim.kernel.rule_in_lanes import in_all_lanes
from fastsim.kernel.rule_numbers import of_float, of_int
from fastsim.kernel.rule_rewriting import Faults
from fastsim.kernel.rules.initialization import student_at
from fastsim.kernel.simd import operations
from fastsim.kernel.simd.operations import Lanes, Value, filled, larger, only, smaller, where
from fastsim.kernel.state import ClassroomState, clip
from fastsim.model.arrays import KERNEL_POINT, NOBODY
from fastsim.model.extension import CLOSEST, PHASES, Extension, Rule
from fastsim.model.parameters import bounds_of
from fastsim.model.schema import EVENT_DECLARATIONS, EVENTS, RUN_COLUMNS, VARIABLES

_EFFECTS = [event.name for event in EVENT_DECLARATIONS if event.effect is not None]
OWN_PARAMS = ENROL = RUN_RULES = None
STUDENTS_DIFFER = False
"""A kernel's entry builds its `Hooks` of these names, which `CompiledExtension.bound` gives their values."""


class Hooks(NamedTuple):
    own_params: Any
    """(classroom, params, i): the parameters as student i has them."""
    enrol: Any
    """(classroom, params, group, lanes): fill `classroom.own` from `Roster.own`."""
    run_rules: Any
    """(classroom, params, group, lanes, day, phase): run the rules that follow this phase."""
    students_differ: bool


@jit.rule
def own_parameter(shared: Value, given: float, added: float, low: float, high: float, lanes: Lanes) -> Value:
    value = (filled(lanes, given) if given == given else shared) + added
    return smaller(larger(value, low), high)


@jit.rule
def set_variable(classroom: ClassroomState, lanes: Lanes, i: int, variable: int, value: Value) -> Lanes:
    """Returns the lanes in which the rule changed it."""
    before = classroom.state[i, variable]
    classroom.state[i, variable] = after = where(lanes, clip(value), before)
    note_change(classroom.event_log, variable, only(lanes, value - before), after - before)
    return lanes & ((value < before) | (value > before))


@jit.rule
def note_fault(classroom: ClassroomState, row: int, lanes: Lanes, line: float) -> None:
    """As `Faults` keeps it, in all lanes at once."""
    classroom.counters[row] += only(lanes & (classroom.counters[row] == 0.0), line)


def _shared(name: str) -> str:
    """The source of a parameter's value for the whole class."""
    group, _, field = name.rpartition(".")
    is_change = group in _EFFECTS and field in VARIABLES
    return f"params.{group}.changes[{VARIABLES.index(field)}]" if is_change else f"params.{name}"


class _Source:
    """The text of an extension's hooks, and the names that it uses."""

    def __init__(self, extension: Extension) -> None:
        self.extension = extension
        self.columns = [*extension.traits, *extension.own_parameters, *extension.state]
        self.rules = [compiled_rule(rule, extension.traits, extension.numba_digits) for rule in extension.rules]
        self.names: dict[str, Any] = vars(operations) | {"__name__": __name__, "inf": float("inf")}
        self.names |= {f.__name__: f for f in (own_parameter, set_variable, three_closest, note_event, chance)}
        self.names |= {f.__name__: f for f in (note_fault, Faults, of_float, of_int, student_at)}
        self.own_columns = len(self.columns)
        self.fault_row = len(RUN_COLUMNS) + extension.counters - 1
        lines = ["def own_params(classroom, params, i):", f"    return {self._params()}", *self._enrol()]
        calls = ["def run_rules(classroom, params, group, live, day, phase):"]
        for k, rule in enumerate(extension.rules):
            lines += self._rule(k, rule, self.rules[k])
            calls.append(f"    if phase == {PHASES.index(rule.after)}: run_{k}(classroom, params, group, live, day)")
        self.text = "\n".join([*lines, *calls, "    pass"])

    def _level(self, name: str, i: str = "i") -> str:
        if name in VARIABLES:
            return f"classroom.state[{i}, {VARIABLES.index(name)}]"
        return f"classroom.own[{i}, {self.columns.index(name)}]"

    def _scratch(self, n: int) -> str:
        """The ids of the closest classmates, and then a rule's results. One lane is cheaper to reach in memory."""
        return f"classroom.own[i, {len(self.columns) + n}]"

    def _params(self) -> str:
        """Tuples in the shape of KERNEL_POINT, of which LLVM keeps what is read. Numba returns no tuple of records."""
        own = self.extension.own_parameters
        groups = {name: KERNEL_POINT[name].names for name in KERNEL_POINT.names or () if name != "initial"}
        groups |= {rule.name: tuple(rule.parameters) for rule in self.extension.rules if rule.parameters}

        def value(name: str) -> str:
            group, _, field = name.rpartition(".")
            changes = [f"{group}.{variable}" for variable in VARIABLES]
            if field == "changes" and group in _EFFECTS:
                return f"({', '.join(map(value, changes))})"
            if field == "moves" and group in _EFFECTS:
                return f"params.{name} | {sum(1 << v for v, change in enumerate(changes) if change in own)}"
            if fields := groups.get(name):
                return self._tuple(f"Own_{name}", {each: value(f"{name}.{each}") for each in fields})
            return self._level(name) if name in own else _shared(name)

        return self._tuple("Own", {name: value(name) for name in groups}) if own else "params"

    def _tuple(self, name: str, values: dict[str, str]) -> str:
        self.names[name] = collections.namedtuple(name, values)
        return f"{name}({', '.join(values.values())})"

    def _enrol(self) -> list[str]:
        extension = self.extension
        values = {name: f"given[student_at(group, i), {at}]" for at, name in enumerate(extension.traits)}
        for name in extension.own_parameters:
            given = (f"given[student_at(group, i), {at}]" for at in extension.given_columns(name))
            numbers = ", ".join([*given, *map(str, bounds_of(name))])
            values[name] = f"own_parameter({_shared(name)}, {numbers}, lanes)"
        values |= {name: repr(value) for name, value in extension.state.items()}
        return [
            "def enrol(classroom, params, group, lanes):",
            "    given = group.roster.own[group.roster.classrooms[group.first]]"
            * bool(extension.traits + extension.own_parameters),
            *(f"    classroom.counters[{len(RUN_COLUMNS) + k}] = 0.0" for k in range(extension.counters)),
            "    for i in range(classroom.size):",
            *(f"        {self._level(name)} = {value}" for name, value in values.items()),
            "        pass",
        ]

    def _arguments(self, k: int, rule: Rule, compiled: CompiledRule) -> str:
        """Those of a rule for student i, in one lane."""

        def levels(i: str) -> str:
            return ", ".join(f"of_float(in_lane({self._level(name, i)}, lane))" for name in compiled.levels)

        means = ", ".join(f"of_float(in_lane(total_{name} / present, lane))" for name in compiled.levels)
        ids = [
            f"int(in_lane({self._scratch(n)}, lane))" if "closest" in rule.reads else "int(i)" for n in range(CLOSEST)
        ]
        closest = (
            f"Classmate_{k}(None, of_int(student_at(group, {j})), "
            f"of_float(in_lane(classroom.closeness[i, {j}], lane)), {levels(j)})"
            for j in ids
        )
        parameters = ", ".join(f"of_float(in_lane(own.{name}, lane))" for name in rule.defaults)
        others = f"ClassMean_{k}(None, {means}), ({', '.join(closest)})"
        student = f"Student_{k}(None, of_int(day), of_int(student_at(group, i)), {others}, {levels('i')})"
        faults = f"Faults(classroom.counters, {self.fault_row}, lane, {self._lines_before(k)})"
        return f"{faults}, group.key, i, {student}, Parameters_{k}(None, {parameters})"

    def _lines_before(self, k: int) -> int:
        return sum(len(rule.lines) for rule in self.extension.rules[:k])

    def _lane_by_lane(self, k: int, rule: Rule, compiled: CompiledRule, results: list[str]) -> list[str]:
        first = len(self.columns) + CLOSEST
        return [
            *(f"{result} = zero" for result in results),
            "for lane in range(group.size):",
            "    if (bits_of(lanes) >> lane) & 1:",
            f"        result = rule_{k}({self._arguments(k, rule, compiled)})",
            *(f"        set_in_lane(classroom.own, (i, {first + n}), lane, result[{n}])" for n in range(len(results))),
        ]

    def _rule(self, k: int, rule: Rule, compiled: CompiledRule) -> list[str]:
        self.names |= {f"{name}_{k}": kind for name, kind in compiled.tuples.items()} | {f"rule_{k}": compiled.function}
        results = [self._scratch(CLOSEST + n) for n in range(len(compiled.writes) + len(rule.events))]
        self.own_columns = max(self.own_columns, len(self.columns) + CLOSEST + len(results))
        counters = [len(RUN_COLUMNS) + self.extension.event_columns.index(column) for column in rule.columns]
        fault = f"note_fault(classroom, {self.fault_row}, {{}}, {self._lines_before(k + 1)}.0)"
        levels = {name: self._level(name) for name in compiled.levels}
        simple = in_all_lanes(rule, levels, compiled.writes, results, fault)
        settled, ids = [], ", ".join(map(self._scratch, range(CLOSEST)))
        for name, result in zip(compiled.writes, results, strict=False):
            settled.append(fault.format(f"lanes & ~({result} - {result} == 0.0)"))
            if name in VARIABLES:
                settled.append(f"acted |= set_variable(classroom, lanes, i, {VARIABLES.index(name)}, {result})")
            else:
                settled.append(f"{self._level(name)} = where(lanes, {result}, {self._level(name)})")
        for counter, result in zip(counters, results[len(compiled.writes) :], strict=True):
            settled += [f"classroom.counters[{counter}] += {result}", f"acted |= {result} > 0.0"]
        return [
            f"def run_{k}(classroom, params, group, live, day):",
            f"    {''.join(f'total_{name} = ' for name in compiled.levels)}present = zero = filled(live, 0.0)",
            "    for i in range(classroom.size):",
            f"        {ids} = three_closest(classroom, i)" * ("closest" in rule.reads),
            "        present += only(classroom.attends[i], 1.0)",
            *(f"        total_{name} += only(classroom.attends[i], {self._level(name)})" for name in compiled.levels),
            "    for i in range(classroom.size):",
            "        lanes, own = live & classroom.attends[i], own_params(classroom, params, i)",
            *(f"        {line}" for line in simple or self._lane_by_lane(k, rule, compiled, results)),
            "    for i in range(classroom.size):",
            "        lanes, acted = live & classroom.attends[i], lanes_of(live, 0)",
            *(f"        {line}" for line in settled),
            f"        note_event(classroom.event_log, acted, {len(EVENTS) + k}, i, {NOBODY})",
        ]


class CompiledExtension(NamedTuple):
    hooks: Hooks
    own_columns: int
    """Of `classroom.own`."""
    digest: str
    """Of all the code in the hooks."""

    def bound(self, kernel: Callable[..., None]) -> FunctionType:
        """A copy of a kernel's entry, in whose globals the hooks' names, in capitals, stand for these hooks."""
        names = {name.upper(): hook for name, hook in self.hooks._asdict().items()}
        return FunctionType(kernel.__code__, kernel.__globals__ | names)


@functools.cache
def compiled_extension(extension: Extension) -> CompiledExtension:
    source = _Source(extension)
    texts = [source.text, *(rule.code for rule in extension.rules), *(rule.text for rule in source.rules)]
    digest = hashlib.sha256("\n".join(texts).encode()).hexdigest()
    known = set(source.names)
    exec(compile(source.text, "<hooks>", "exec"), source.names)
    for name in sorted(source.names.keys() - known):
        source.names[name].__qualname__ += f"_{digest[:16]}"  # kernels that are loaded together share their symbols
        jit.rule(source.names[name])
    functions = (source.names[name] for name in ("own_params", "enrol", "run_rules"))
    hooks = Hooks._make([*functions, bool(extension.own_parameters)])
    return CompiledExtension(hooks, source.own_columns, digest)
