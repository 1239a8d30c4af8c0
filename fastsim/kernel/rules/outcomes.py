"""What is recorded of a classroom, compiled. Sums run from left to right, so every width and device agrees."""

import math
from typing import Any

from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.simd.operations import bits_of, filled, in_lane, larger, only, smaller, where
from fastsim.kernel.state import Room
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
DAY_WIDTH, RUN_WIDTH = len(DAY_COLUMNS), len(RUN_COLUMNS)


@rule
def _mean(total: Any, count: Any) -> Any:
    return where(count > 0.0, total / larger(count, 1.0), math.nan)


@rare_rule
def _measure(room: Room, rules: Any) -> None:
    """Fill the tally's means, extremes and count of the isolated."""
    zero = filled(room.attends[0], 0.0)
    everyone, present, users = zero + room.size, room.size - room.tally[ABSENT], room.tally[USERS]
    for variable in range(5):
        total = attending_total = user_total = nonuser_total = zero
        least = most = room.state[0, variable]
        for i in range(room.size):
            value = room.state[i, variable]
            total, attending_total = total + value, attending_total + only(room.attends[i], value)
            user_total += only(room.access[i], value)
            nonuser_total += where(room.access[i], 0.0, value)
            least, most = smaller(least, value), larger(most, value)
        room.tally[MEANS + variable] = _mean(total, everyone)
        room.tally[ATTENDING_MEANS + variable] = _mean(attending_total, present)
        room.tally[USER_MEANS + variable] = _mean(user_total, users)
        room.tally[NONUSER_MEANS + variable] = _mean(nonuser_total, everyone - users)
        room.tally[MINIMA + variable], room.tally[MAXIMA + variable] = least, most
    total = attending_total = isolated = came = attending_users = zero
    for i in range(room.size):
        ties = attending_ties = closest = zero
        for j in range(room.size):
            tie = room.closeness[i, j]  # 0 toward oneself
            ties, attending_ties = ties + tie, attending_ties + only(room.attends[j], tie)
            closest = larger(closest, only(room.came[j], tie))
        total, attending_total = total + ties, attending_total + only(room.attends[i], attending_ties)
        isolated += only(room.came[i] & (closest < rules.isolation_threshold), 1.0)
        came += only(room.came[i], 1.0)
        attending_users += only(room.attends[i] & room.access[i], 1.0)
    room.tally[USER_ABSENT] = users - attending_users
    room.tally[NONUSER_ABSENT] = room.tally[ABSENT] - room.tally[USER_ABSENT]
    room.tally[CLOSENESS] = _mean(total, everyone * (everyone - 1.0))
    room.tally[ATTENDING_CLOSENESS] = _mean(attending_total, present * (present - 1.0))
    room.tally[ISOLATED] = only(came >= 2.0, isolated)


@rule
def record_day(room: Room, rules: Any, group: Group, day: int) -> None:
    if group.output.days.shape[2]:
        _measure(room, rules)
        _copy_day(room, group.output.days, group.first, group.size, day)
    if group.output.students.shape[2]:
        _copy_students(room, group.output.students, group.first, group.size, day)


@rare_rule
def _copy_day(room: Room, days: Any, first: int, size: int, day: int) -> None:
    for column in range(DAY_WIDTH):
        for lane in range(size):
            days[column, first + lane, day] = in_lane(room.tally[column], lane)


@rare_rule
def _copy_students(room: Room, students: Any, first: int, size: int, day: int) -> None:
    for lane in range(size):
        for i in range(room.size):
            for variable in range(5):
                students[variable, first + lane, day, i] = in_lane(room.state[i, variable], lane)
            students[ATTENDING, first + lane, day, i] = (bits_of(room.attends[i]) >> lane) & 1
            students[ACCESS, first + lane, day, i] = (bits_of(room.access[i]) >> lane) & 1


@rule
def record_run(room: Room, rules: Any, group: Group) -> None:
    _measure(room, rules)
    room.tally[FIRST_ABSENCE] = where(room.tally[FIRST_ABSENCE] > 0.0, room.tally[FIRST_ABSENCE], math.nan)
    for column in range(RUN_WIDTH):
        for lane in range(group.size):
            group.output.runs[column, group.first + lane] = in_lane(room.tally[column], lane)
