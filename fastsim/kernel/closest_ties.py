"""Who is closest to whom. Of equal ties, the one to the lower seat counts as closer.

Scanning a row of closeness for every chat would be most of a run's cost. So each student has a set of *candidates*,
which holds the three closest classmates of every lane in which the student attends, and may hold more. A tie that rises
adds a candidate, and a chat drops those that it finds too far down. When a candidate's tie falls or a candidate stops
attending, the set is marked stale, and the whole row is scanned when it is next needed.
"""

from typing import Any, NamedTuple

from fastsim.kernel import id_sets
from fastsim.kernel.jit import rule
from fastsim.kernel.simd.operations import Lanes, Value, filled, larger, only, smaller, where

UNRANKED = -9.0
"""Below any score."""


class Search(NamedTuple):
    left: int  # with `word`, a cursor on the candidates that are left
    word: int
    wanted: Value  # the tie of the classmate sought
    equals_ahead: Value  # how many with the same tie come first
    third: Value  # a candidate below this in every lane is dropped


@rule
def _sort_in(score: Value, best: Value, second: Value, third: Value) -> tuple[Value, Value, Value]:
    return larger(best, score), larger(second, smaller(score, best)), larger(third, smaller(score, second))


@rule
def _refresh(classroom: Any, i: int) -> None:
    if classroom.stale[i]:
        classroom.stale[i] = 0
        id_sets.clear(classroom.candidates, classroom.words, i)
        best = second = third = where(classroom.attends[i], UNRANKED, -UNRANKED)
        for j in range(classroom.size):
            if (classroom.words is None or classroom.closeness[i, j] > third) and j != i:  # in a large class, few pass
                tie = where(classroom.attends[j], classroom.closeness[i, j], UNRANKED)
                id_sets.add(classroom.candidates, classroom.words, i, j, bool(tie > third))
                best, second, third = _sort_in(tie, best, second, third)


@rule
def forget(classroom: Any, i: int, j: int, condition: bool) -> None:
    """If `condition` holds, j may have lost a place among i's closest."""
    classroom.stale[i] |= condition & id_sets.contains(classroom.candidates, classroom.words, i, j)


@rule
def rank_candidates(classroom: Any, i: int, rank: Value) -> Search:
    """Start a search for i's closest, second or third closest classmate, as `rank` is below 1, 2 or 3."""
    _refresh(classroom, i)
    candidates, words = classroom.candidates, classroom.words
    best = second = third = filled(classroom.attends[i], UNRANKED)
    word, bits = id_sets.start(candidates, candidates, words, i)
    while bits:
        j, word, bits = id_sets.pop(candidates, candidates, words, i, word, bits)
        best, second, third = _sort_in(
            where(classroom.attends[j], classroom.closeness[i, j], UNRANKED), best, second, third
        )
    wanted = where(rank < 1.0, best, where(rank < 2.0, second, third))
    equals_ahead = (
        only(rank >= 1.0, 1.0) + only(rank >= 2.0, 1.0) - only(best > wanted, 1.0) - only(second > wanted, 1.0)
    )
    word, bits = id_sets.start(candidates, candidates, words, i)
    return Search(bits, word, wanted, equals_ahead, where(classroom.attends[i], third, -UNRANKED))


@rule
def next_candidate(classroom: Any, i: int, search: Search) -> tuple[int, Lanes, Search]:
    """The next candidate, the lanes in which that is the one sought, and the search from there."""
    bits, word, wanted, equals_ahead, third = search
    j, word, bits = id_sets.pop(classroom.candidates, classroom.candidates, classroom.words, i, word, bits)
    tie, attends = classroom.closeness[i, j], classroom.attends[j]
    equal = attends & (tie == wanted)
    id_sets.remove(classroom.candidates, classroom.words, i, j, not (attends & (tie >= third)))
    return j, equal & (equals_ahead == 0.0), Search(bits, word, wanted, equals_ahead - only(equal, 1.0), third)


@rule
def three_closest(classroom: Any, i: int) -> tuple[Value, Value, Value]:
    """The ids of i's closest classmates, the closest first. Where fewer attend, i's own."""
    _refresh(classroom, i)
    best = second = third = filled(classroom.attends[i], UNRANKED)
    best_id = second_id = third_id = filled(classroom.attends[i], float(i))
    word, bits = id_sets.start(classroom.candidates, classroom.candidates, classroom.words, i)
    while bits:
        j, word, bits = id_sets.pop(classroom.candidates, classroom.candidates, classroom.words, i, word, bits)
        tie = where(classroom.attends[j], classroom.closeness[i, j], UNRANKED)
        third_id = where(tie > second, second_id, where(tie > third, float(j), third_id))
        second_id = where(tie > best, best_id, where(tie > second, float(j), second_id))
        best_id = where(tie > best, float(j), best_id)
        best, second, third = _sort_in(tie, best, second, third)
    return best_id, second_id, third_id


@rule
def distant_classmate(classroom: Any, i: int, rank: Value) -> Value:
    """The id of i's least or second least close classmate, as `rank` is below 1 or 2."""
    least = second = least_id = second_id = filled(classroom.attends[i], -UNRANKED)
    for j in range(classroom.size):
        if (classroom.words is None or classroom.closeness[i, j] < second) and j != i:
            tie = where(classroom.attends[j], classroom.closeness[i, j], -UNRANKED)
            second_id = where(tie < least, least_id, where(tie < second, float(j), second_id))
            least_id = where(tie < least, float(j), least_id)
            least, second = smaller(least, tie), smaller(second, larger(tie, least))
    return where(rank < 1.0, least_id, second_id)


@rule
def _weigh(classroom: Any, i: int, j: int, bonus: Value, best: Value, best_id: Value) -> tuple[Value, Value]:
    score = where(classroom.attends[j], classroom.closeness[i, j] + only(classroom.discord[i, j], bonus), UNRANKED)
    return larger(best, score), where(score > best, float(j), best_id)


@rule
def confidant(classroom: Any, i: int, bonus: Value) -> Value:
    """The id of the classmate with the largest closeness plus, where in discord, `bonus`."""
    best = best_id = filled(classroom.attends[i], UNRANKED)
    if bonus < 0.0:  # foes are shunned, so anyone may come first
        for j in range(classroom.size):
            if j != i:
                best, best_id = _weigh(classroom, i, j, bonus, best, best_id)
        return best_id
    _refresh(classroom, i)
    word, bits = id_sets.start(classroom.candidates, classroom.foes, classroom.words, i)
    while bits:
        j, word, bits = id_sets.pop(classroom.candidates, classroom.foes, classroom.words, i, word, bits)
        best, best_id = _weigh(classroom, i, j, bonus, best, best_id)
    return best_id


@rule
def first_foe(classroom: Any, i: int) -> Value:
    """The lowest id among the classmates with whom i is in discord, or the class's size."""
    foe = filled(classroom.attends[i], float(classroom.size))
    word, bits = id_sets.start(classroom.foes, classroom.foes, classroom.words, i)
    while bits:
        j, word, bits = id_sets.pop(classroom.foes, classroom.foes, classroom.words, i, word, bits)
        foe = where(classroom.discord[i, j], smaller(foe, float(j)), foe)
    return foe
