"""The arrays that go into the kernel and come out of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsim.model.extension import NO_EXTENSION, Extension
from fastsim.model.parameters import DAYS_OFF, DECLARED, nested
from fastsim.model.schema import (
    DAY_COLUMNS,
    RUN_COLUMNS,
    SCORED,
    STUDENT_COLUMNS,
    TIE_COLUMNS,
    VARIABLES,
    VISITS,
    message_count,
)

Array: TypeAlias = NDArray[Any]
NOBODY = -1
"""As an event's partner or answer: there is none."""


def _integers(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in names], align=True)


RUN = _integers("seed", "realization", "point", "style")
"""One run. `point` indexes the parameter points, and `style` the answer table."""
NO_COUNSELOR = -1
FIRST_MIX = -2
"""As a run's `style`, this less k is the mix that starts at row k of the table's `shares`."""


# Parameters


def _record(defaults: Mapping[str, Any], sizes: Sequence[str] = ()) -> np.dtype[Any]:
    """Floats may differ between runs that share lanes, and integers may not. So all are floats but a run's size."""
    fields: list[tuple[str, Any]] = []
    for name, default in defaults.items():
        if isinstance(default, dict):
            fields.append((name, _record(default)))
        elif isinstance(default, tuple):
            fields.append((name, [("low", "f8"), ("high", "f8")]))
        else:
            fields.append((name, "i8" if name in sizes else "f8"))
    if isinstance(defaults.get("stress"), float):
        fields.append(("moves", "i8"))
    return np.dtype(fields, align=True)


POINT = _record(nested({name: field.default for name, field in DECLARED.items()}), ("students", "days"))
"""One value of every parameter. An effect's `moves` has a bit for each variable that it changes at any point."""


def column(points: Array, name: str) -> Array:
    """A view of one parameter, by its dotted name, at every point."""
    for part in name.split("."):
        points = points[part]
    return points


def pack_column(name: str, values: Sequence[Any]) -> Array:
    """Values of one parameter, in the type of its column."""
    if name not in DECLARED:
        return np.array(values, np.float64)
    is_range = isinstance(DECLARED[name].default, tuple)
    return np.array([tuple(value) for value in values] if is_range else values, column(np.empty(0, POINT), name).dtype)


def pack_point(values: Mapping[str, Any]) -> Array:
    """An array of one point, with the defaults of the parameters that `values` leaves out.

    The parameters that a design adds, such as a rule's, are floats in groups after those of POINT.
    """
    added = nested({name: value for name, value in values.items() if name not in DECLARED})
    groups = [(group, [(name, "f8") for name in added[group]]) for group in added]
    point = np.zeros(1, np.dtype([*((name, POINT[name]) for name in POINT.names or ()), *groups], align=True))
    for name, value in ({name: field.default for name, field in DECLARED.items()} | dict(values)).items():
        column(point, name)[...] = pack_column(name, [value])
    return point


def _by_index(group: np.dtype[Any]) -> np.dtype[Any]:
    """The same bytes, with a group's field for each variable seen as one array: an effect's `changes`, or `ranges`."""
    fields: list[tuple[Any, ...]] = [(name, group[name]) for name in group.names or ()]
    if VARIABLES[0] in dict(fields):
        name, words = ("changes", 1) if "moves" in dict(fields) else ("ranges", 2)
        fields[: len(VARIABLES)] = [(name, "f8", words * len(VARIABLES))]
    return np.dtype(fields, align=True) if fields else group


KERNEL_POINT = np.dtype([(name, _by_index(POINT[name])) for name in POINT.names or ()], align=True)


def kernel_points(points: Array) -> Array:
    """A copy of the points (POINT) as the kernel reads them, in which effects say which variables they change."""
    kinds = {name: points.dtype[name] for name in points.dtype.names or ()}
    kinds |= {name: KERNEL_POINT[name] for name in KERNEL_POINT.names or ()}
    points = points.copy().view(np.dtype(list(kinds.items()), align=True))
    for name in POINT.names or ():
        if "moves" in (POINT[name].names or ()):
            points[name]["moves"] = points[name]["changes"].any(axis=0) @ (1 << np.arange(len(VARIABLES)))
    return points


class Roster(NamedTuple):
    """Values for day 0 that replace the drawn ones, except where they are NaN. An array with no rows replaces none."""

    state: Array  # float64 [student, variable]
    closeness: Array  # float64 [student, classmate]
    own: Array = np.empty((1, 0, 0))  # float64 [classroom, student, column]: see Extension.given_columns
    classrooms: Array = np.empty(0, np.int64)  # [run]: its place in `own` and `seated`, where those are given
    seated: Array = np.empty((0, 0), np.int64)  # [classroom, seat]: who sits there. With no rows, student i has seat i


NO_ROSTER = Roster(np.empty((0, len(VARIABLES))), np.empty((0, 0)))


# Answers

FRESH = 0
"""As a cell's `samples`: each consultation has a sample of its own."""
ANSWERED, COUNSELOR_FAILED, EVALUATOR_FAILED = range(3)

ANSWER_SLOT = np.dtype(
    [(name, "i4") for name in ("samples", "first", "count", "spare_first", "spare_count", "flawless")]
    + [(name, "i4") for name in ("bank_first", "bank_count", "memory_step", "alias")]
    + [("stays", "f8")],
    align=True,
)
"""`flawless` is 1 if it is known that no row of the cell has a failure, a missing field or a value out of range.

With a `bank_count`, one of so many messages from `bank_first` on is drawn evenly in this one's place. It `stays` with
that chance, and otherwise gives way to its `alias`. `memory_step` is then added once for each step through VISITS.
"""
ANSWER = _integers("sample", "status", "missing_fields", "out_of_range", "id")
"""The `id` is the caller's own, and comes back in the event of each consultation that used the answer."""
SHARE = np.dtype([("first_day", "i8"), ("message_type", "i8"), ("below", "f8"), ("style", "i8")], align=True)
"""A row of a mix. The first that has begun, has the message's type and lies above the draw gives the style."""
FIRST_POLICY = -1
"""A policy's rows are a heading, whose `message_type` is this less the policy's place among the rules, and then a mix
of its styles, in their order."""


class AnswerTable(NamedTuple):
    """What consultations do, by style, message and sample.

    A consultation draws one of its cell's `samples`. The cell holds `count` of them, in ascending order from row
    `first`. One that it lacks is taken from the cell's spare rows if there are any, and is otherwise a miss.
    """

    cells: Array  # ANSWER_SLOT [style, message]
    answers: Array  # ANSWER [row]
    deltas: Array  # float64 [row, SCORED and then an extension's scored]
    shares: Array = np.empty(0, SHARE)


class Job(NamedTuple):
    """What the reference and the kernels are given. The points all have one class size and one number of days."""

    runs: Array  # RUN
    points: Array  # POINT
    table: AnswerTable
    roster: Roster = NO_ROSTER
    extension: Extension = NO_EXTENSION
    stream: str = "counter"
    record: frozenset[str] = frozenset()  # may name days, students, ties, events and consultations
    runs_per_seed: int = 1  # the fewest in the design: a retry of fewer runs keeps its width of vectors

    @property
    def students(self) -> int:
        return int(self.points[0]["students"])

    @property
    def days(self) -> int:
        return int(self.points[0]["days"])


# Results

LAST_STUDENTS = "last students"


class Output(NamedTuple):
    """What the runs gave. A mean over nobody is NaN, and a table that was not asked for has no days."""

    runs: Array  # float64 [RUN_COLUMNS and then an extension's counters, run]
    days: Array  # float64 [DAY_COLUMNS and then its outcomes, run, day]
    students: Array  # float64 [STUDENT_COLUMNS and then its outcomes, run, day, student]
    ties: Array  # float64 [TIE_COLUMNS, run, day, student * students + classmate]
    missed: Array  # int64 [run]: how many answers the run lacked. If any, its other results mean nothing
    misses: Array  # int64 [run, k, (style, message, sample)] for k below `missed`


def new_output(job: Job) -> Output:
    """For a job that can be run. With LAST_STUDENTS in `record`, `students` has the last day alone."""
    check_inputs(job)
    runs, students, days = len(job.runs), job.students, dict.fromkeys(job.record, job.days + 1)
    own, student_days = len(job.extension.outcomes), days.get("students", int(LAST_STUDENTS in job.record))
    return Output(
        np.zeros((len(RUN_COLUMNS) + job.extension.counters, runs)),
        np.zeros((len(DAY_COLUMNS) + own, runs, days.get("days", 0))),
        np.zeros((len(STUDENT_COLUMNS) + own, runs, student_days, students)),
        np.zeros((len(TIE_COLUMNS), runs, days.get("ties", 0), students**2)),
        np.zeros(runs, np.int64),
        np.empty((runs, students, 3), np.int64),
    )


def check_inputs(job: Job) -> None:
    """The kernel checks no index, so an array of the wrong shape would crash the process or give wrong rows."""

    def within(values: Array, least: int, most: int) -> bool:
        return not values.size or bool(least <= values.min() and values.max() <= most)

    def has_runs(classrooms: Array) -> bool:
        return len(roster.classrooms) == len(runs) and within(roster.classrooms, 0, len(classrooms) - 1)

    runs, points, table, roster, extension, *_ = job
    students, cells, rows = job.students, table.cells, len(table.answers)
    styles, mixes, last = len(cells), len(table.shares), cells.shape[1] - 1
    reach = cells["memory_step"] * (len(VISITS) - 1)
    own = len(extension.drawn) + 2 * len(extension.own_parameters)
    checks = {
        "the points differ in students or days": not (np.ptp(points["students"]) or np.ptp(points["days"])),
        "it was not made for days without school": extension.days_off
        or not any(column(points, name).any() for name in DAYS_OFF),
        "a run's point is not among the points": within(runs["point"], 0, len(points) - 1),
        "a style is not in the answer table": within(runs["style"], FIRST_MIX - mixes + 1, styles - 1)
        and within(table.shares["style"], NO_COUNSELOR, styles - 1),
        "the answer table is for a smaller class": not styles or cells.shape[1] >= message_count(students),
        "the answer table lacks rows": (not styles or table.deltas.shape == (rows, len(SCORED) + len(extension.scored)))
        and within(cells["first"] + cells["count"], 0, rows)
        and within(cells["spare_first"] + cells["spare_count"], 0, rows),
        "the answer table lacks messages": within(cells["alias"], 0, last)
        and within(np.maximum(cells["bank_first"] + cells["bank_count"], 1) - 1 + reach, 0, last)
        and within(np.where(reach, np.arange(last + 1) + reach, 0), 0, last),
        "the roster is of another class": roster.state.shape in ((0, len(VARIABLES)), (students, len(VARIABLES)))
        and roster.closeness.shape in ((0, 0), (students, students)),
        "the seats are another class's": not len(roster.seated)
        or (students == roster.seated.shape[1] and within(roster.seated, 0, students - 1) and has_runs(roster.seated)),
        "the students' own values are another design's": not own
        or (roster.own.shape[1:] == (students, own) and has_runs(roster.own)),
    }
    if faults := [fault for fault, passed in checks.items() if not passed]:
        raise ValueError(f"The kernel cannot run this: {'; '.join(faults)}.")
