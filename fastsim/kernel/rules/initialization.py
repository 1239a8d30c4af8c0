"""Day 0, compiled: each student's first values and ties, and who has access to the AI."""

import math
from typing import Any

from fastsim.kernel import id_sets
from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rng import Rng, Word, chance
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.rules.outcomes import USERS
from fastsim.kernel.simd.operations import Lanes, Value, lanes_of, product
from fastsim.kernel.state import ClassroomState, clip, count, params_of
from fastsim.model.draw_ids import ACCESS_DRAW, TIE_DRAW, VALUE_DRAW
from fastsim.model.schema import PAPER_DRAW_ORDER, RUN_COLUMNS

COLUMNS = len(RUN_COLUMNS)


@rule
def _uniform(low: Value, high: Value, u: float) -> Value:
    return clip(low + product(high - low, u))


@rare_rule
def enrol(classroom: ClassroomState, params: Any, rng: Rng, group: Group, lanes: Lanes) -> None:
    key = group.key
    ranges, low, high = params.initial.ranges, params.initial.closeness.low, params.initial.closeness.high
    for column in range(COLUMNS):
        classroom.counters[column] = 0.0
    for i in range(classroom.size):
        classroom.attends[i] = classroom.came[i] = lanes
        classroom.stale[i] = 1
        classroom.visits[i, 0] = classroom.visits[i, 1] = 0.0
        id_sets.clear(classroom.foes, classroom.words, i)
        for v in PAPER_DRAW_ORDER:
            classroom.state[i, v] = _uniform(ranges[2 * v], ranges[2 * v + 1], chance(rng, VALUE_DRAW, i, v))
    for i in range(classroom.size):
        for j in range(classroom.size):
            classroom.discord[i, j] = lanes_of(lanes, 0)
        classroom.closeness[i, i] = 0.0
        for start, stop in ((0, i), (i + 1, classroom.size)):  # with no branch, this loop is vectorised
            for j in range(start, stop):
                classroom.closeness[i, j] = _uniform(low, high, chance(rng, TIE_DRAW, i, j))
    _replace_given(classroom, group)
    classroom.hooks.enrol(classroom, params, group, lanes)
    _give_access(classroom, params, key, lanes)


@rule
def student_at(group: Group, seat: int) -> Any:
    """The number that the student in this seat has in the class's files and in results."""
    seated = group.roster.seated
    return seated[group.roster.classrooms[group.first], seat] if seated.shape[0] else seat


@rule
def _replace_given(classroom: ClassroomState, group: Group) -> None:
    state, closeness = group.roster.state, group.roster.closeness
    for i in range(state.shape[0]):
        for v in range(state.shape[1]):
            value = state[student_at(group, i), v]
            if not math.isnan(value):
                classroom.state[i, v] = value
    for i in range(closeness.shape[0]):
        for j in range(closeness.shape[1]):
            value = closeness[student_at(group, i), student_at(group, j)]
            if not math.isnan(value):
                classroom.closeness[i, j] = value


@rule
def _give_access(classroom: ClassroomState, params: Any, key: Word, lanes: Lanes) -> None:
    """The students with the lowest draws get it, so a larger share keeps the users of a smaller one."""
    for i in range(classroom.size):
        ahead, share = 0, params_of(classroom, params, i).access.share
        if share < 1.0:
            own = chance(key, ACCESS_DRAW, 0, i)
            for j in range(classroom.size):
                other = chance(key, ACCESS_DRAW, 0, j)
                ahead += other < own or (other == own and j < i)
        classroom.access[i] = has_access = lanes & (share * float(classroom.size) >= ahead + 0.5)
        count(classroom, has_access, USERS)
