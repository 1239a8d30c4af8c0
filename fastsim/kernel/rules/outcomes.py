"""What is recorded of a classroom, compiled. Sums run from left to right, so every width and device agrees."""

import math
from typing import Any

from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.simd.operations import bits_of, filled, in_lane, larger, only, smaller, where
from fastsim.kernel.state import FIRST_OUTCOME, VARIABLE_COUNT, ClassroomState
from fastsim.model.schema import DAY_COLUMNS, RUN_COLUMNS, STUDENT_COLUMNS

ABSENT, ISOLATED, CLOSENESS, ATTENDING_CLOSENESS, FIRST_ABSENCE = map(
    RUN_COLUMNS.index, ("absent", "isolated", "closeness", "attending_closeness", "first_absence_day")
)
MEANS, ATTENDING_MEANS, MINIMA, MAXIMA = map(
    RUN_COLUMNS.index, ("stress", "attending_stress", "stress_min", "stress_max")
)
USERS, USER_MEANS, USER_ABSENT, NONUSER_MEANS, NONUSER_ABSENT = map(
    RUN_COLUMNS.index, ("users", "user_stress", "user_absent", "nonuser_stress", "nonuser_absent")
)
ATTENDING, ACCESS = map(STUDENT_COLUMNS.index, ("attending", "access"))
RUN_WIDTH, DAY_WIDTH, STUDENT_WIDTH = map(len, (RUN_COLUMNS, DAY_COLUMNS, STUDENT_COLUMNS))


@rule
def _mean(total: Any, count: Any) -> Any:
    return where(count > 0.0, total / larger(count, 1.0), math.nan)


@rare_rule
def _measure(classroom: ClassroomState, params: Any) -> None:
    """Fill the counters' means, extremes and count of the isolated."""
    zero = filled(classroom.attends[0], 0.0)
    everyone, present, users = (
        zero + classroom.size,
        classroom.size - classroom.counters[ABSENT],
        classroom.counters[USERS],
    )
    for variable in range(VARIABLE_COUNT):
        total = attending_total = user_total = nonuser_total = zero
        least = most = classroom.state[0, variable]
        for i in range(classroom.size):
            value = classroom.state[i, variable]
            total, attending_total = total + value, attending_total + only(classroom.attends[i], value)
            user_total += only(classroom.access[i], value)
            nonuser_total += where(classroom.access[i], 0.0, value)
            least, most = smaller(least, value), larger(most, value)
        classroom.counters[MEANS + variable] = _mean(total, everyone)
        classroom.counters[ATTENDING_MEANS + variable] = _mean(attending_total, present)
        classroom.counters[USER_MEANS + variable] = _mean(user_total, users)
        classroom.counters[NONUSER_MEANS + variable] = _mean(nonuser_total, everyone - users)
        classroom.counters[MINIMA + variable], classroom.counters[MAXIMA + variable] = least, most
    total = attending_total = isolated = came = attending_users = zero
    for i in range(classroom.size):
        ties = attending_ties = closest = zero
        for j in range(classroom.size):
            tie = classroom.closeness[i, j]  # 0 toward oneself
            ties, attending_ties = ties + tie, attending_ties + only(classroom.attends[j], tie)
            closest = larger(closest, only(classroom.came[j], tie))
        total, attending_total = total + ties, attending_total + only(classroom.attends[i], attending_ties)
        isolated += only(classroom.came[i] & (closest < params.isolation_threshold), 1.0)
        came += only(classroom.came[i], 1.0)
        attending_users += only(classroom.attends[i] & classroom.access[i], 1.0)
    classroom.counters[USER_ABSENT] = users - attending_users
    classroom.counters[NONUSER_ABSENT] = classroom.counters[ABSENT] - classroom.counters[USER_ABSENT]
    classroom.counters[CLOSENESS] = _mean(total, everyone * (everyone - 1.0))
    classroom.counters[ATTENDING_CLOSENESS] = _mean(attending_total, present * (present - 1.0))
    classroom.counters[ISOLATED] = only(came >= 2.0, isolated)


@rule
def record_day(classroom: ClassroomState, params: Any, group: Group, day: int) -> None:
    if group.output.days.shape[2]:
        _measure(classroom, params)
        _copy_day(classroom, group.output.days, group.first, group.size, day)
    unkept = params.days + 1 - group.output.students.shape[2]
    if day >= unkept:
        _copy_students(classroom, group.output.students, group.first, group.size, day - unkept)
    if group.output.ties.shape[2]:
        _copy_ties(classroom, group.output.ties, group.first, group.size, day)
    classroom.hooks.record(classroom, group, day, day - unkept, day == params.days)


@rare_rule
def record_outcomes(classroom: ClassroomState, group: Group, day: int, kept: int, counts: int, outcomes: int) -> None:
    """An extension's outcomes, of which the first are `counts`. `kept` is the day's place in the students' table."""
    days, students = group.output.days, group.output.students
    for k in range(outcomes):
        total = filled(classroom.attends[0], 0.0)
        for i in range(classroom.size):
            total += classroom.own[i, FIRST_OUTCOME + k]
            for lane in range(group.size if kept >= 0 else 0):
                value = in_lane(classroom.own[i, FIRST_OUTCOME + k], lane)
                students[STUDENT_WIDTH + k, group.first + lane, kept, i] = value
        classroom.counters[RUN_WIDTH + k] = total = total / float(1 if k < counts else classroom.size)
        for lane in range(group.size if days.shape[2] else 0):
            days[DAY_WIDTH + k, group.first + lane, day] = in_lane(total, lane)


@rare_rule
def _copy_day(classroom: ClassroomState, days: Any, first: int, size: int, day: int) -> None:
    for column in range(DAY_WIDTH):
        for lane in range(size):
            days[column, first + lane, day] = in_lane(classroom.counters[column], lane)


@rare_rule
def _copy_students(classroom: ClassroomState, students: Any, first: int, size: int, day: int) -> None:
    for lane in range(size):
        for i in range(classroom.size):
            for variable in range(VARIABLE_COUNT):
                students[variable, first + lane, day, i] = in_lane(classroom.state[i, variable], lane)
            students[ATTENDING, first + lane, day, i] = (bits_of(classroom.attends[i]) >> lane) & 1
            students[ACCESS, first + lane, day, i] = (bits_of(classroom.access[i]) >> lane) & 1


@rare_rule
def _copy_ties(classroom: ClassroomState, ties: Any, first: int, size: int, day: int) -> None:
    for lane in range(size):
        for i in range(classroom.size):
            for j in range(classroom.size):
                ties[0, first + lane, day, i * classroom.size + j] = in_lane(classroom.closeness[i, j], lane)
                ties[1, first + lane, day, i * classroom.size + j] = (bits_of(classroom.discord[i, j]) >> lane) & 1


@rule
def record_run(classroom: ClassroomState, params: Any, group: Group) -> None:
    _measure(classroom, params)
    classroom.counters[FIRST_ABSENCE] = where(
        classroom.counters[FIRST_ABSENCE] > 0.0, classroom.counters[FIRST_ABSENCE], math.nan
    )
    for column in range(len(group.output.runs)):
        for lane in range(group.size):
            group.output.runs[column, group.first + lane] = in_lane(classroom.counters[column], lane)
