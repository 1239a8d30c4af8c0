"""Day 0, compiled: each student's first values and ties, and who has access to the AI."""

import math
from typing import Any

from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rng import Dice, Word, chance
from fastsim.kernel.rules.outcomes import USERS
from fastsim.kernel.simd.operations import Lanes, Value, lanes_of, product
from fastsim.kernel.state import Room, clip, count
from fastsim.model.draw_ids import ACCESS_DRAW, TIE_DRAW, VALUE_DRAW
from fastsim.model.schema import AI_DEPENDENCE, HAPPINESS, RUN_COLUMNS, SELF_RELIANCE, SOCIABILITY, STRESS, Roster

COLUMNS = len(RUN_COLUMNS)


@rule
def _uniform(span: Any, u: float) -> Value:
    return clip(span.low + product(span.high - span.low, u))


@rare_rule
def enrol(room: Room, rules: Any, dice: Dice, key: Word, roster: Roster, lanes: Lanes) -> None:
    initial = rules.initial
    for column in range(COLUMNS):
        room.tally[column] = 0.0
    for i in range(room.size):
        room.attends[i] = room.came[i] = room.stale[i] = lanes
        room.foes[i, 0] = 0
        room.state[i, STRESS] = _uniform(initial.stress, chance(dice, VALUE_DRAW, i, STRESS))
        room.state[i, HAPPINESS] = _uniform(initial.happiness, chance(dice, VALUE_DRAW, i, HAPPINESS))
        room.state[i, SOCIABILITY] = _uniform(initial.sociability, chance(dice, VALUE_DRAW, i, SOCIABILITY))
        room.state[i, SELF_RELIANCE] = _uniform(initial.self_reliance, chance(dice, VALUE_DRAW, i, SELF_RELIANCE))
        room.state[i, AI_DEPENDENCE] = _uniform(initial.ai_dependence, chance(dice, VALUE_DRAW, i, AI_DEPENDENCE))
    for i in range(room.size):
        for j in range(room.size):
            room.discord[i, j] = lanes_of(lanes, 0)
            if j == i:
                room.closeness[i, j] = 0.0
            else:
                room.closeness[i, j] = _uniform(initial.closeness, chance(dice, TIE_DRAW, i, j))
    _replace(room.state, roster.state)
    _replace(room.closeness, roster.closeness)
    _give_access(room, rules.access.share, key, lanes)


@rule
def _replace(values: Any, given: Any) -> None:
    for i in range(given.shape[0]):
        for j in range(given.shape[1]):
            if not math.isnan(given[i, j]):
                values[i, j] = given[i, j]


@rule
def _give_access(room: Room, share: Value, key: Word, lanes: Lanes) -> None:
    """The students with the lowest draws get it, so a larger share keeps the users of a smaller one."""
    for i in range(room.size):
        ahead = 0
        if share < 1.0:
            own = chance(key, ACCESS_DRAW, 0, i)
            for j in range(room.size):
                other = chance(key, ACCESS_DRAW, 0, j)
                ahead += other < own or (other == own and j < i)
        room.access[i] = has_access = lanes & (share * float(room.size) >= ahead + 0.5)
        count(room, has_access, USERS)
