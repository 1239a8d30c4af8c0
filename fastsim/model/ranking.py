"""Who is closest to whom.

Scanning a row of closeness for every chat would be most of a run's cost. So `room.closest[i]` keeps the three closest
classmates who attend: their closeness at 0, 1 and 2, and their ids at `ID` and after. A rise is sorted in at once. A
fall or an absence among the three marks them stale, and they are found anew when they are next needed.
"""

from typing import Any

from fastsim.model.compiling import rare_rule, rule
from fastsim.model.lanes import Lanes, Value, filled, lanes_of, larger, only, smaller, where

ID = 3
UNRANKED = -9.0
"""Below any score: the score and the id in a place that nobody holds."""


@rule
def _top_three(room: Any, i: int, sign: float) -> tuple[Value, Value, Value, Value, Value, Value]:
    """The three highest of `sign` times i's closeness among classmates who attend, then their ids."""
    best = second = third = best_id = second_id = third_id = filled(room.attends[i], UNRANKED)
    for j in range(room.size):
        if j != i:
            score, who = where(room.attends[j], sign * room.closeness[i, j], UNRANKED), float(j)
            first_place, second_place = score > best, score > second
            third_id = where(second_place, second_id, where(score > third, who, third_id))
            second_id = where(first_place, best_id, where(second_place, who, second_id))
            best_id = where(first_place, who, best_id)
            third = larger(third, smaller(score, second))
            second = larger(second, smaller(score, best))
            best = larger(best, score)
    return best, second, third, best_id, second_id, third_id


@rare_rule
def _find_closest(room: Any, i: int) -> None:
    ranks = _top_three(room, i, 1.0)
    for place in range(6):
        room.closest[i, place] = ranks[place]
    room.stale[i] = lanes_of(room.stale[i], 0)


@rule
def _refresh(room: Any, lanes: Lanes, i: int) -> None:
    if lanes & room.stale[i]:
        _find_closest(room, i)


@rule
def forget(room: Any, lanes: Lanes, i: int, j: int) -> None:
    """In these lanes, j may no longer hold the same place among i's closest."""
    closest, who = room.closest, float(j)
    room.stale[i] |= lanes & ((closest[i, ID] == who) | (closest[i, ID + 1] == who) | (closest[i, ID + 2] == who))


@rule
def _reaches(score: Value, who: Value, other_score: Value, other: Value) -> Lanes:
    """Whether `who` ranks at or above `other`. A tie goes to the lower id."""
    return (score > other_score) | ((score == other_score) & (who <= other))


@rule
def rerank(room: Any, i: int, j: int, before: Value, after: Value) -> None:
    """Keep i's closest in order after a change in the closeness toward j, who attends wherever it changed."""
    if after < before:
        forget(room, after < before, i, j)
    closest, who = room.closest, float(j)
    third = (after > before) & _reaches(after, who, closest[i, 2], closest[i, ID + 2])
    if not third:
        return
    best, best_id, runner_up, runner_up_id = closest[i, 0], closest[i, ID], closest[i, 1], closest[i, ID + 1]
    first = third & _reaches(after, who, best, best_id)
    second = third & _reaches(after, who, runner_up, runner_up_id)
    # Places below the one that j held stay as they are.
    second_moves = second & ~(best_id == who)
    third_moves = third & ~((best_id == who) | (runner_up_id == who))
    closest[i, 2] = where(third_moves, smaller(after, runner_up), closest[i, 2])
    closest[i, ID + 2] = where(third_moves, where(second, runner_up_id, who), closest[i, ID + 2])
    closest[i, 1] = where(second_moves, smaller(after, best), runner_up)
    closest[i, ID + 1] = where(second_moves, where(first, best_id, who), runner_up_id)
    closest[i, 0] = where(first, after, best)
    closest[i, ID] = where(first, who, best_id)


@rule
def close_classmate(room: Any, lanes: Lanes, i: int, rank: Value) -> Value:
    """The id of i's closest, second or third closest classmate, as `rank` is below 1, 2 or 3."""
    _refresh(room, lanes, i)
    closest = room.closest
    return where(rank < 1.0, closest[i, ID], where(rank < 2.0, closest[i, ID + 1], closest[i, ID + 2]))


@rule
def distant_classmate(room: Any, i: int, rank: Value) -> Value:
    """The id of i's least or second least close classmate, as `rank` is below 1 or 2."""
    ranks = _top_three(room, i, -1.0)
    return where(rank < 1.0, ranks[ID], ranks[ID + 1])


@rule
def confidant(room: Any, lanes: Lanes, i: int, bonus: Value) -> Value:
    """The id of the classmate with the largest closeness plus, where in discord, `bonus`."""
    _refresh(room, lanes, i)
    # Only a foe can outrank the closest classmate, unless foes are shunned: then anyone can.
    shunned = bool(bonus < 0.0)
    best, best_id = where(bonus < 0.0, UNRANKED, room.closest[i, 0]), room.closest[i, ID]
    for k in range(room.size if shunned else int(room.foes[i, 0])):
        j = k if shunned else int(room.foes[i, k + 1])
        if j != i:
            score = room.closeness[i, j] + only(room.discord[i, j], bonus)
            better = room.attends[j] & _reaches(score, float(j), best, best_id)
            best, best_id = where(better, score, best), where(better, float(j), best_id)
    return best_id
