"""An AI consultation, compiled: find the student's message, look its answer up, and apply it."""

from typing import Any, NamedTuple

from fastsim.kernel.closest_ties import first_foe
from fastsim.kernel.event_log import CONSULTATION, note_answer, note_event
from fastsim.kernel.jit import rule
from fastsim.kernel.rng import Word, answer_draw, below, chance
from fastsim.kernel.simd.operations import (
    Lanes,
    Value,
    filled,
    first_lane,
    in_lane,
    lanes_of,
    only,
    product,
    where,
    whole_part,
)
from fastsim.kernel.state import CHOICE, ClassroomState, count, shift
from fastsim.model.arrays import (
    ANSWERED,
    COUNSELOR_FAILED,
    FIRST_MIX,
    FRESH,
    NO_COUNSELOR,
    NOBODY,
    AnswerTable,
    Output,
    Roster,
)
from fastsim.model.draw_ids import ALIAS_DRAW, MESSAGE_DRAW, STYLE_DRAW
from fastsim.model.schema import (
    AI_DEPENDENCE,
    DAILY_STREAK,
    FIRST_MESSAGE,
    MESSAGE_TYPES,
    RUN_COLUMNS,
    SCORED,
    STRESS,
    VISITS,
)

DEPENDENCE, RELATIONSHIP, FATIGUE = map(MESSAGE_TYPES.index, ("dependence", "relationship", "fatigue"))
FIRST_OF_TYPE = tuple(FIRST_MESSAGE[name] for name in MESSAGE_TYPES)
FIRST_VISIT, RETURNING, DAILY = map(VISITS.index, ("first", "returning", "daily"))
LAST_DAY, STREAK = range(2)
SCORED_COUNT = len(SCORED)
TYPE_COUNTERS, FAILED, SUBSTITUTED = (
    RUN_COLUMNS.index(f"{name}_consultations") for name in (MESSAGE_TYPES[0], "failed", "substituted")
)
COUNSELOR_FAILURES, EVALUATOR_FAILURES, MISSING_FIELDS, OUT_OF_RANGE = map(
    RUN_COLUMNS.index, ("counselor_failures", "evaluator_failures", "missing_fields", "out_of_range")
)


class Group(NamedTuple):
    """The runs in the lanes, which share a seed, with their answers and the place for their results."""

    first: int
    size: int
    key: Word
    runs: Any  # RUN [run]
    table: AnswerTable
    output: Output
    roster: Roster


class Moment(NamedTuple):
    """When an event happens, for users' rules. `turn` names their draws: a slot at noon, or else the student's seat."""

    group: Group
    day: int
    turn: int


@rule
def _style(group: Group, run: int, day: int, i: int, message_type: int) -> Any:
    """The style that answers student i's message of this type, or NO_COUNSELOR."""
    style = group.runs[run]["style"]
    if style > FIRST_MIX:
        return style
    shares, row, u = group.table.shares, FIRST_MIX - style, chance(group.key, STYLE_DRAW, day, i)
    while shares[row]["first_day"] > day or shares[row]["message_type"] != message_type or shares[row]["below"] <= u:
        row += 1
    return shares[row]["style"]


@rule
def counseled_bits(group: Group, day: int) -> int:
    """The lanes that have a counselor today. A mix has one for every message of a day, or for none."""
    bits = 0
    for lane in range(group.size):
        bits |= int(_style(group, group.first + lane, day, 0, 0) != NO_COUNSELOR) << lane
    return bits


@rule
def message_of(classroom: ClassroomState, params: Any, i: int) -> tuple[Value, Value]:
    """The type of student i's message, and its number. Each later case outranks those before it."""
    stress, dependence, foe = classroom.state[i, STRESS], classroom.state[i, AI_DEPENDENCE], first_foe(classroom, i)
    chosen = (
        filled(classroom.attends[i], float(FATIGUE)),
        FIRST_OF_TYPE[FATIGUE] + whole_part(product(100.0, stress) + 0.5),
    )
    chosen = _instead(chosen, foe < classroom.size, RELATIONSHIP, foe)
    return _instead(chosen, dependence >= params.dependence_message_threshold, DEPENDENCE, 0.0)


@rule
def _instead(chosen: tuple[Value, Value], lanes: Lanes, message_type: int, k: Value) -> tuple[Value, Value]:
    """In these lanes, the k-th message of this type replaces the chosen one."""
    return where(lanes, float(message_type), chosen[0]), where(lanes, FIRST_OF_TYPE[message_type] + k, chosen[1])


@rule
def _from_bank(group: Group, style: int, cell: Any, day: int, i: int) -> Any:
    """The bank's message that student i sends today in place of the cell's."""
    message = cell["bank_first"] + int(product(chance(group.key, MESSAGE_DRAW, day, i), float(cell["bank_count"])))
    drawn = group.table.cells[style, message]
    return int(message) if chance(group.key, ALIAS_DRAW, day, i) < drawn["stays"] else int(drawn["alias"])


@rule
def _visit(classroom: ClassroomState, here: Lanes, lane: int, day: int, i: int) -> int:
    """Note today's visit, and return the place in VISITS of what the counselor knew before it."""
    last = in_lane(classroom.visits[i, LAST_DAY], lane)
    streak = in_lane(classroom.visits[i, STREAK], lane) if last == day - 1 else 0.0
    classroom.visits[i, LAST_DAY] = where(here, float(day), classroom.visits[i, LAST_DAY])
    classroom.visits[i, STREAK] = where(here, streak + 1.0, classroom.visits[i, STREAK])
    return DAILY if streak >= DAILY_STREAK else RETURNING if last else FIRST_VISIT


@rule
def _find(table: AnswerTable, cell: Any, sample: int) -> int:
    """The row of a cell's sample, or NOBODY."""
    low, high = int(cell["first"]), int(cell["first"] + cell["count"])
    if sample < cell["count"] and cell["count"] == cell["samples"]:
        return low + sample
    while low < high:
        middle = (low + high) >> 1
        if table.answers[middle]["sample"] == sample:
            return middle
        if table.answers[middle]["sample"] < sample:
            low = middle + 1
        else:
            high = middle
    return NOBODY


@rule
def _apply_answer(
    classroom: ClassroomState, params: Any, here: Lanes, i: int, table: AnswerTable, row: int, flawless: bool
) -> None:
    if not flawless:  # or else the answer's record is never read, which spares a cache miss
        answer = table.answers[row]
        if answer["status"] != ANSWERED:
            count(classroom, here, FAILED)
            count(classroom, here, COUNSELOR_FAILURES if answer["status"] == COUNSELOR_FAILED else EVALUATOR_FAILURES)
            return
        classroom.counters[MISSING_FIELDS] += only(here, float(answer["missing_fields"]))
        classroom.counters[OUT_OF_RANGE] += only(here, float(answer["out_of_range"]))
    scales = (
        params.evaluator_scale_stress,
        params.evaluator_scale_happiness,
        params.evaluator_scale_self_reliance,
        params.evaluator_scale_sociability,
        params.evaluator_scale_ai_dependence,
    )
    for variable in range(SCORED_COUNT):
        delta = product(table.deltas[row, variable], scales[variable])
        shift(classroom, here, i, variable, product(delta, params.evaluator_scale))


@rule
def consult(classroom: ClassroomState, params: Any, group: Group, lanes: Lanes, day: int, i: int) -> int:
    """In these lanes, student i asks the AI. Returns the bits of the lanes whose answer the table lacks."""
    lacking, (types, messages) = 0, message_of(classroom, params, i)
    while lanes:
        lane = first_lane(lanes)
        here, run = lanes_of(lanes, 1 << lane), group.first + lane
        lanes &= ~here
        message_type, message = int(in_lane(types, lane)), int(in_lane(messages, lane))
        count(classroom, here, TYPE_COUNTERS + message_type)
        if classroom.hooks.has_policies and in_lane(classroom.own[i, CHOICE], lane):
            choice = int(in_lane(classroom.own[i, CHOICE], lane))
            style = group.table.shares[FIRST_MIX - group.runs[run]["style"] + choice]["style"]
        else:
            style = _style(group, run, day, i, message_type)
        cell = group.table.cells[style, message]
        if cell["bank_count"] | cell["memory_step"]:
            if cell["bank_count"]:
                message = _from_bank(group, style, cell, day, i)
            if cell["memory_step"]:
                message += cell["memory_step"] * _visit(classroom, here, lane, day, i)
            cell = group.table.cells[style, message]
        draw = answer_draw(group.key, group.runs[run]["realization"], day, i)
        sample = draw if cell["samples"] == FRESH else below(draw, int(cell["samples"]))
        row = _find(group.table, cell, sample)
        flawless = cell["flawless"] and row != NOBODY
        if row == NOBODY and cell["spare_count"]:
            row = cell["spare_first"] + (draw & 0x7FFFFFFF) % int(cell["spare_count"])  # bits not yet used
            count(classroom, here, SUBSTITUTED)
        if row == NOBODY:
            misses, k = group.output.misses, group.output.missed[run]
            misses[run, k, 0], misses[run, k, 1], misses[run, k, 2] = style, message, sample
            group.output.missed[run] = k + 1
            lacking |= 1 << lane
        else:
            _apply_answer(classroom, params, here, i, group.table, row, flawless)
            note_answer(classroom.event_log, group.table.answers[row]["id"])
            note_event(classroom.event_log, True, CONSULTATION, i, NOBODY)
            classroom.hooks.on_reply(classroom, params, Moment(group, day, i), here, i, style, message_type, row)
    return lacking
