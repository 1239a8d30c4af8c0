"""The log of events, one row each. It is kept at width 1 only; where `event_log` is None, all this compiles away."""

from typing import NamedTuple

from fastsim.kernel.jit import rule
from fastsim.kernel.simd.operations import Value
from fastsim.model.arrays import NOBODY, Array
from fastsim.model.schema import CHANGES, EVENT_COLUMNS, EVENTS

CONSULTATION = EVENTS.index("consultation")
TIE, PARTNER_TIE = CHANGES.index("closeness"), CHANGES.index("partner_closeness")
RUN, DAY, EVENT, STUDENT, PARTNER, ANSWER, NOMINAL = range(7)
APPLIED = NOMINAL + len(CHANGES)
OWN = len(EVENT_COLUMNS)


class EventLog(NamedTuple):
    rows: Array  # float64 [row, Extension.log_columns]. The first unused row gathers the event under way
    used: Array  # int64 [1]
    consultations_only: bool


@rule
def note_day(event_log: EventLog | None, run: int, day: int) -> None:
    if event_log is not None:
        event_log.rows[event_log.used[0], RUN] = run
        event_log.rows[event_log.used[0], DAY] = day


@rule
def note_change(event_log: EventLog | None, what: int, nominal: Value, applied: Value) -> None:
    if event_log is not None:
        event_log.rows[event_log.used[0], NOMINAL + what] = nominal
        event_log.rows[event_log.used[0], APPLIED + what] = applied


@rule
def note_own_change(event_log: EventLog | None, variable: int, nominal: Value, applied: Value, back: int) -> None:
    """Of one of the user's variables. `back` is 1 for the event that was just closed."""
    if event_log is not None:
        event_log.rows[event_log.used[0] - back, OWN + 2 * variable] = nominal
        event_log.rows[event_log.used[0] - back, OWN + 2 * variable + 1] = applied


@rule
def note_answer(event_log: EventLog | None, answer: int) -> None:
    if event_log is not None:
        event_log.rows[event_log.used[0], ANSWER] = answer


@rule
def note_event(event_log: EventLog | None, happened: bool, event: int, student: int, partner: int) -> None:
    """Close the row of the event whose changes were just noted, and start the next."""
    if event_log is not None:
        rows, row = event_log.rows, event_log.used[0]
        rows[row, EVENT], rows[row, STUDENT], rows[row, PARTNER] = event, student, partner
        kept = happened and (event == CONSULTATION or not event_log.consultations_only)
        event_log.used[0] = following = row + kept
        rows[following, RUN], rows[following, DAY] = rows[row, RUN], rows[row, DAY]
        for column in range(EVENT, rows.shape[1]):
            rows[following, column] = NOBODY if column < NOMINAL else 0.0
