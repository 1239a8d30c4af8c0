"""A classroom's state, and the changes that events make to it."""

from typing import Any, NamedTuple

import numpy as np

from fastsim.kernel import id_sets
from fastsim.kernel.closest_ties import forget
from fastsim.kernel.event_log import PARTNER_TIE, TIE, note_change, note_event
from fastsim.kernel.jit import rule
from fastsim.kernel.rng import SLOTS
from fastsim.kernel.simd.operations import Lanes, Value, larger, only, smaller
from fastsim.model.arrays import NOBODY
from fastsim.model.extension import CLOSEST
from fastsim.model.schema import EVENT_DECLARATIONS, HAPPINESS, RUN_COLUMNS, STRESS, VARIABLES

DISCORD_PAIRS = RUN_COLUMNS.index("discord_pairs")
VARIABLE_COUNT = len(VARIABLES)
CHOICE, POLICY, NUMBER, FIRST_CLOSEST = range(4)
FIRST_OUTCOME = FIRST_CLOSEST + CLOSEST
"""The first columns of `own`. CHOICE is the place, from 1, of the style that a policy has just chosen, or 0. POLICY
is the place of the run's policy among the rules, and negative with none. Then come the student's number, the seats of
their closest classmates, and the extension's outcomes."""
COUNTER_OF = tuple(RUN_COLUMNS.index(event.counter) if event.counter else NOBODY for event in EVENT_DECLARATIONS)


class ClassroomState(NamedTuple):
    size: int
    words: int | None  # of each student's set of classmates: see id_sets.py
    state: Any  # Value [student, variable]
    closeness: Any  # Value [student, classmate]
    discord: Any  # Lanes [student, classmate]
    attends: Any  # Lanes [student]
    came: Any  # Lanes [student]: attended this morning
    access: Any  # Lanes [student]: can consult the AI
    counters: Any  # Value [RUN_COLUMNS]
    candidates: Any  # sets: see closest_ties.py
    stale: Any  # int [student]: the candidates must be found anew
    foes: Any  # sets: the classmates who are in discord in any lane
    rolls: Any  # float [3 * SLOTS]: see rng.roll_slots
    turns: Any  # int [k]: the rolled slots in which something may happen
    acts: Any  # Lanes [slot]: where a rolled slot counts
    triggered: Any  # int [k]: today's triggered students
    routes: Any  # Lanes [student, route]: where a triggered student consults, confides and bottles up
    visits: Any  # Value [student, 2]: with memory, the day of the last consultation, and how many days in a row
    own: Any  # Value [student, column]: see rule_layout.py
    event_log: Any  # an EventLog, or None
    hooks: Any  # Hooks

    @staticmethod
    def row_lengths() -> dict[str, int]:
        """Those that are the same in every class. Compiled in, they spare a multiplication at each use."""
        return {"state": len(VARIABLES), "routes": 3, "visits": 2}


def state_shapes(
    size: int, value: Any, lanes: Any, counters: int = 0, own: int = 0
) -> list[tuple[tuple[int, ...], Any]]:
    """The shape and type of each array of a `ClassroomState`, given the types of a value and of lanes.

    `counters` and `own` are how many an extension adds.
    """
    rows = ClassroomState.row_lengths()
    return [
        ((size, rows["state"]), value),
        ((size, size), value),
        ((size, size), lanes),
        ((size,), lanes),
        ((size,), lanes),
        ((size,), lanes),
        ((len(RUN_COLUMNS) + counters,), value),
        ((size * id_sets.words_for(size),), np.int64),
        ((size,), np.int64),
        ((size * id_sets.words_for(size),), np.int64),
        ((3 * SLOTS,), np.float64),
        ((SLOTS,), np.int64),
        ((SLOTS,), lanes),
        ((size,), np.int64),
        ((size, rows["routes"]), lanes),
        ((size, rows["visits"]), value),
        ((size, max(1, own)), value),
    ]


@rule
def params_of(classroom: ClassroomState, params: Any, i: int) -> Any:
    """The parameters as student i has them."""
    return classroom.hooks.own_params(classroom, params, i)


@rule
def clip(value: Value) -> Value:
    return smaller(larger(value, 0.0), 1.0)


@rule
def count(classroom: ClassroomState, lanes: Lanes, column: int) -> None:
    classroom.counters[column] += only(lanes, 1.0)


@rule
def shift(classroom: ClassroomState, lanes: Lanes, i: int, variable: int, amount: Value) -> None:
    # The other lanes add 0, which is cheaper than blending their old values back in.
    before, change = classroom.state[i, variable], only(lanes, amount)
    classroom.state[i, variable] = after = clip(before + change)
    note_change(classroom.event_log, variable, change, after - before)


@rule
def apply_effect(classroom: ClassroomState, lanes: Lanes, i: int, effect: Any) -> None:
    """Most effects move only stress and happiness, and the CPU predicts these tests perfectly."""
    shift(classroom, lanes, i, STRESS, effect.changes[STRESS])
    shift(classroom, lanes, i, HAPPINESS, effect.changes[HAPPINESS])
    if effect.moves >> (HAPPINESS + 1):
        for variable in range(HAPPINESS + 1, VARIABLE_COUNT):
            if effect.moves & (1 << variable):
                shift(classroom, lanes, i, variable, effect.changes[variable])


@rule
def happen(classroom: ClassroomState, lanes: Lanes, event: int, i: int, effect: Any) -> None:
    """In these lanes, an event with no partner happens to student i: it is counted, applied and logged."""
    count(classroom, lanes, COUNTER_OF[event])
    apply_effect(classroom, lanes, i, effect)
    note_event(classroom.event_log, lanes, event, i, NOBODY)


@rule
def shift_closeness(classroom: ClassroomState, lanes: Lanes, i: int, j: int, amount: Value, noted_as: int) -> None:
    """Change i's closeness toward j."""
    before, change = classroom.closeness[i, j], only(lanes, amount)
    classroom.closeness[i, j] = after = clip(before + change)
    if amount < 0.0:
        forget(classroom, i, j, bool(lanes))
    if amount > 0.0:
        id_sets.add(classroom.candidates, classroom.words, i, j, bool(lanes))
    note_change(classroom.event_log, noted_as, change, after - before)


@rule
def shift_bond(classroom: ClassroomState, lanes: Lanes, i: int, j: int, amount: Value) -> None:
    """Change a pair's closeness in both directions."""
    shift_closeness(classroom, lanes, i, j, amount, TIE)
    shift_closeness(classroom, lanes, j, i, amount, PARTNER_TIE)


@rule
def set_discord(classroom: ClassroomState, i: int, j: int, discord: Lanes) -> None:
    """From now on the pair is in discord in exactly these lanes."""
    before = classroom.discord[i, j]
    classroom.counters[DISCORD_PAIRS] += only(discord, 1.0) - only(before, 1.0)
    classroom.discord[i, j] = classroom.discord[j, i] = discord
    for one, other in ((i, j), (j, i)):
        id_sets.remove(classroom.foes, classroom.words, one, other, True)
        id_sets.add(classroom.foes, classroom.words, one, other, bool(discord))
