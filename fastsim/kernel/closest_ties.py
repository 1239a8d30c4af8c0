"""Who is closest to whom.

Scanning a row of closeness for every chat would be most of a run's cost. So `classroom.closest[i]` keeps the three
closest classmates who attend: their closeness at 0, 1 and 2, and their ids at `ID` and after. A rise is sorted in at
once. A fall, a tie or an absence among the three marks them stale, and they are found anew when they are next needed.
"""

from typing import Any

from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.simd.operations import Lanes, Value, filled, lanes_of, larger, only, smaller, where

ID = 3
UNRANKED = -9.0
"""Below any score: the score and the id in a place that nobody holds."""
NO_CLAIM = -10.0
"""A score that cannot take even such a place."""


@rule
def _top_three(classroom: Any, i: int, sign: float) -> tuple[Value, Value, Value, Value, Value, Value]:
    """The three highest of `sign` times i's closeness among classmates who attend, then their ids."""
    best = second = third = best_id = second_id = third_id = filled(classroom.attends[i], UNRANKED)
    for j in range(classroom.size):
        if j != i:
            score, who = where(classroom.attends[j], sign * classroom.closeness[i, j], UNRANKED), float(j)
            first_place, second_place = score > best, score > second
            third_id = where(second_place, second_id, where(score > third, who, third_id))
            second_id = where(first_place, best_id, where(second_place, who, second_id))
            best_id = where(first_place, who, best_id)
            third = larger(third, smaller(score, second))
            second = larger(second, smaller(score, best))
            best = larger(best, score)
    return best, second, third, best_id, second_id, third_id


@rare_rule
def _find_closest(classroom: Any, i: int) -> None:
    ranks = _top_three(classroom, i, 1.0)
    for place in range(6):
        classroom.closest[i, place] = ranks[place]
    classroom.stale[i] = lanes_of(classroom.stale[i], 0)


@rule
def _refresh(classroom: Any, lanes: Lanes, i: int) -> None:
    if lanes & classroom.stale[i]:
        _find_closest(classroom, i)


@rule
def forget(classroom: Any, lanes: Lanes, i: int, j: int) -> None:
    """In these lanes, j may no longer hold the same place among i's closest."""
    closest, who = classroom.closest, float(j)
    classroom.stale[i] |= lanes & ((closest[i, ID] == who) | (closest[i, ID + 1] == who) | (closest[i, ID + 2] == who))


@rule
def promote(classroom: Any, i: int, who: Value, risen: Value) -> None:
    """Keep i's closest in order after the closeness toward `who`, who attends, has risen to `risen`, or NO_CLAIM."""
    closest = classroom.closest
    best, runner_up, last = closest[i, 0], closest[i, 1], closest[i, 2]
    best_id, runner_up_id = closest[i, ID], closest[i, ID + 1]
    tied = (risen == best) | (risen == runner_up) | (risen == last)
    if tied:
        classroom.stale[i] |= tied
    # Places below the one that j held stay as they are.
    for_second = where(best_id == who, NO_CLAIM, smaller(risen, best))
    for_third = where(runner_up_id == who, NO_CLAIM, smaller(for_second, runner_up))
    second_id = where(risen > best, best_id, who)
    closest[i, ID + 2] = where(for_third >= last, where(risen > runner_up, runner_up_id, who), closest[i, ID + 2])
    closest[i, ID + 1] = where(for_second >= runner_up, second_id, runner_up_id)
    closest[i, ID] = where(risen > best, who, best_id)
    closest[i, 2] = larger(last, for_third)
    closest[i, 1] = larger(runner_up, for_second)
    closest[i, 0] = larger(best, risen)


@rule
def close_classmate(classroom: Any, lanes: Lanes, i: int, rank: Value) -> Value:
    """The id of i's closest, second or third closest classmate, as `rank` is below 1, 2 or 3."""
    _refresh(classroom, lanes, i)
    closest = classroom.closest
    return where(rank < 1.0, closest[i, ID], where(rank < 2.0, closest[i, ID + 1], closest[i, ID + 2]))


@rule
def distant_classmate(classroom: Any, i: int, rank: Value) -> Value:
    """The id of i's least or second least close classmate, as `rank` is below 1 or 2."""
    ranks = _top_three(classroom, i, -1.0)
    return where(rank < 1.0, ranks[ID], ranks[ID + 1])


@rule
def confidant(classroom: Any, lanes: Lanes, i: int, bonus: Value) -> Value:
    """The id of the classmate with the largest closeness plus, where in discord, `bonus`."""
    _refresh(classroom, lanes, i)
    # Only a foe can outrank the closest classmate, unless foes are shunned: then anyone can.
    shunned = bool(bonus < 0.0)
    best, best_id = where(bonus < 0.0, UNRANKED, classroom.closest[i, 0]), classroom.closest[i, ID]
    for k in range(classroom.size if shunned else int(classroom.foes[i, 0])):
        j = k if shunned else int(classroom.foes[i, k + 1])
        if j != i:
            score = classroom.closeness[i, j] + only(classroom.discord[i, j], bonus)
            better = classroom.attends[j] & ((score > best) | ((score == best) & (float(j) < best_id)))
            best, best_id = where(better, score, best), where(better, float(j), best_id)
    return best_id
