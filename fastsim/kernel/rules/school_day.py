"""The school day, compiled. Every stream, width and device runs these functions; `reference.py` is their twin."""

from typing import Any, TypeAlias

from fastsim.kernel import id_sets
from fastsim.kernel.closest_ties import confidant, distant_classmate, forget, next_candidate, rank_candidates
from fastsim.kernel.event_log import CONSULTATION, TIE, note_day, note_event
from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rng import Rng, Word, chance, chance_for, pick_rank, roll_slots, rolled
from fastsim.kernel.rules.consultation import Group, consult, counseled_bits
from fastsim.kernel.rules.initialization import enrol
from fastsim.kernel.rules.outcomes import ABSENT, FIRST_ABSENCE, record_day, record_run
from fastsim.kernel.simd.operations import (
    Lanes,
    Value,
    first_value,
    lanes_of,
    larger,
    only,
    product,
    smaller,
    where,
    worth_doing,
)
from fastsim.kernel.state import (
    COUNTER_OF,
    ClassroomState,
    apply_effect,
    count,
    happen,
    set_discord,
    shift,
    shift_bond,
    shift_closeness,
)
from fastsim.model.arrays import NOBODY
from fastsim.model.draw_ids import ABSENCE_DRAW, CONFIDE_DRAW, RETURN_DRAW, ROUTE_DRAW
from fastsim.model.schema import AI_DEPENDENCE, EVENTS, HAPPINESS, SOCIABILITY, STRESS

Params: TypeAlias = Any
"""A KERNEL_POINT record, whose floats are values."""

MORNING, CHAT, AWKWARD, AWKWARD_PARTNER, QUARREL, TROUBLE = map(
    EVENTS.index, ("morning", "chat", "awkward", "awkward_partner", "quarrel", "trouble")
)
TRIGGER, CONFIDE, RECONCILE, BOTTLE, ABSENCE, RETURN = map(
    EVENTS.index, ("trigger", "confide", "reconcile", "bottle", "absence", "return")
)
CONSULTS, CONFIDES, BOTTLES = range(3)


@rule
def simulate(classroom: ClassroomState, params: Params, rng: Rng, group: Group) -> None:
    """Run one group of classrooms from enrolment to the last night. A lane that lacks an answer stops that night."""
    live = lanes_of(classroom.attends[0], (1 << group.size) - 1)
    enrol(classroom, params, rng, group.key, group.roster, live)
    record_day(classroom, params, group, 0)
    for day in range(1, params.days + 1):
        note_day(classroom.event_log, group.first, day)
        present = classroom.size - classroom.counters[ABSENT]
        morning(classroom, params, present)
        noon(classroom, params, rng, live & (present >= 2.0), present, day)
        lacking = after_school(classroom, params, rng, group, live & (present >= 2.0), day)
        live &= ~lanes_of(live, lacking)
        if not live:
            return
        night(classroom, params, group.key, day)
        if params.absence.return_probability > 0.0:
            come_back(classroom, params, group.key, live, day)
        record_day(classroom, params, group, day)
    record_run(classroom, params, group)


@rule
def morning(classroom: ClassroomState, params: Params, present: Value) -> None:
    classroom.counters[COUNTER_OF[MORNING]] += present
    for i in range(classroom.size):
        lanes = classroom.attends[i]
        apply_effect(classroom, lanes, i, params.morning)
        note_event(classroom.event_log, lanes, MORNING, i, NOBODY)


@rule
def _next_partner(lanes: Lanes, partners: Value) -> tuple[int, Lanes, Lanes]:
    """Lanes may choose different partners. Gives one of them, the lanes that chose that one, and the other lanes."""
    partner = first_value(lanes, partners)
    same = partners == partner
    return int(partner), lanes & same, lanes & ~same


@rule
def noon(classroom: ClassroomState, params: Params, rng: Rng, lanes: Lanes, present: Value, day: int) -> None:
    """Each lane has as many slots as students present. Those in which nothing can happen are sifted out first."""
    most_chat = larger(params.chat.floor, params.chat.probability - smaller(params.chat.dependence_weight, 0.0))
    most_events = most_chat + (params.quarrel.probability + params.quarrel.stress_weight) + params.trouble.probability
    slots_left, slot = only(lanes, present), 0
    while slots_left > 0.0:
        slots, listed = roll_slots(rng, classroom.rolls, day, slot, classroom.size, classroom.attends, present), 0
        slot += slots
        for k in range(slots):
            i, u = rolled(classroom.rolls, k)
            classroom.acts[k] = acts = classroom.attends[i] & (slots_left > 0.0)
            slots_left -= only(classroom.attends[i], 1.0)
            classroom.turns[listed] = k
            listed += bool(acts & (u < most_events))
        for turn in range(listed):
            take_turn(classroom, params, rng, classroom.turns[turn], present, most_chat)


@rule
def take_turn(classroom: ClassroomState, params: Params, rng: Rng, k: int, present: Value, most_chat: Value) -> None:
    acts, (i, u) = classroom.acts[k], rolled(classroom.rolls, k)
    lowered = params.chat.probability - product(params.chat.dependence_weight, classroom.state[i, AI_DEPENDENCE])
    p_chat = larger(params.chat.floor, lowered)
    p_quarrel = params.quarrel.probability + product(params.quarrel.stress_weight, classroom.state[i, STRESS])
    meets = acts & (u < p_chat)
    quarrels = acts & (u >= p_chat) & (u < p_chat + p_quarrel)
    troubled = acts & (u >= p_chat + p_quarrel) & (u < p_chat + p_quarrel + params.trouble.probability)
    happen(classroom, troubled, TROUBLE, i, params.trouble)
    if worth_doing(meets, bool(u < most_chat)):
        meet(classroom, params, meets, i, pick_rank(rng, classroom.rolls, k, smaller(present - 1.0, 3.0)))
    if quarrels:
        quarrel(classroom, params, quarrels, i, pick_rank(rng, classroom.rolls, k, smaller(present - 1.0, 2.0)))


@rule
def meet(classroom: ClassroomState, params: Params, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i seeks out a close classmate: a chat, unless the two are in discord."""
    search, partner, chats = rank_candidates(classroom, i, rank), NOBODY, lanes
    felt, bond = lanes & (params.peer_effects > 0.0), params.chat.closeness
    while search.left:
        j, chosen, search = next_candidate(classroom, i, search)
        if worth_doing(chosen, True):
            if id_sets.contains(classroom.foes, classroom.words, i, j):
                foes = lanes & chosen & classroom.discord[i, j]
                if foes:
                    awkward(classroom, params, foes, i, j)
                    chats &= ~foes
                    felt &= ~foes
            shift_bond(classroom, chosen & felt, i, j, bond)
            partner = j
    count(classroom, chats, COUNTER_OF[CHAT])
    apply_effect(classroom, felt, i, params.chat)
    note_event(classroom.event_log, chats, CHAT, i, partner)


@rare_rule
def awkward(classroom: ClassroomState, params: Params, lanes: Lanes, i: int, j: int) -> None:
    """In these lanes, i runs into a foe, and both feel it. Without peer effects there are no foes."""
    count(classroom, lanes, COUNTER_OF[AWKWARD])
    apply_effect(classroom, lanes, i, params.awkward)
    shift_bond(classroom, lanes, i, j, params.awkward.closeness)
    note_event(classroom.event_log, True, AWKWARD, i, j)
    apply_effect(classroom, lanes, j, params.awkward)
    note_event(classroom.event_log, True, AWKWARD_PARTNER, j, i)


@rule
def quarrel(classroom: ClassroomState, params: Params, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i falls out with a distant classmate. Only i's feelings change."""
    count(classroom, lanes, COUNTER_OF[QUARREL])
    apply_effect(classroom, lanes & (params.peer_effects > 0.0), i, params.quarrel)
    partners = distant_classmate(classroom, i, rank)
    while lanes:
        j, together, lanes = _next_partner(lanes, partners)
        felt = together & (params.peer_effects > 0.0)
        shift_bond(classroom, felt, i, j, params.quarrel.closeness)
        set_discord(classroom, i, j, classroom.discord[i, j] | felt)
        note_event(classroom.event_log, True, QUARREL, i, j)


@rule
def choose_routes(classroom: ClassroomState, params: Params, rng: Rng, lanes: Lanes, counseled: Lanes, day: int) -> int:
    """List the students who are triggered in any lane, with their routes, and return how many they are.

    After school nobody changes a classmate's feelings, so all can choose before anyone acts. That takes no branch.
    """
    listed = 0
    for i in range(classroom.size):
        urge = classroom.state[i, STRESS] + product(params.trigger.dependence_weight, classroom.state[i, AI_DEPENDENCE])
        classroom.routes[i, BOTTLES] = triggered = lanes & classroom.attends[i] & (urge >= params.threshold)
        classroom.triggered[listed] = i
        listed += bool(triggered)
    for k in range(listed):
        i = int(classroom.triggered[k])
        triggered = classroom.routes[i, BOTTLES]
        turns_to_ai = chance(rng, ROUTE_DRAW, day, i) < classroom.state[i, AI_DEPENDENCE]
        consults = triggered & counseled & classroom.access[i] & turns_to_ai
        others = triggered & ~consults
        confides = others & (chance_for(rng, others, CONFIDE_DRAW, day, i) < classroom.state[i, SOCIABILITY])
        classroom.routes[i, CONSULTS], classroom.routes[i, CONFIDES], classroom.routes[i, BOTTLES] = (
            consults,
            confides,
            others & ~confides,
        )
        count(classroom, triggered, COUNTER_OF[TRIGGER])
        count(classroom, consults, COUNTER_OF[CONSULTATION])
    return listed


@rule
def after_school(classroom: ClassroomState, params: Params, rng: Rng, group: Group, lanes: Lanes, day: int) -> int:
    """Returns the bits of the lanes that lacked an answer."""
    lacking = 0
    for k in range(choose_routes(classroom, params, rng, lanes, lanes_of(lanes, counseled_bits(group, day)), day)):
        i = int(classroom.triggered[k])
        confides, bottles = classroom.routes[i, CONFIDES], classroom.routes[i, BOTTLES]
        happen(classroom, bottles, BOTTLE, i, params.bottle)
        if classroom.routes[i, CONSULTS]:
            lacking |= consult(classroom, params, group, classroom.routes[i, CONSULTS], day, i)
        if confides:
            confide(classroom, params, confides, i)
    return lacking


@rule
def confide(classroom: ClassroomState, params: Params, lanes: Lanes, i: int) -> None:
    """In these lanes, student i opens up to a classmate, which ends any discord between them."""
    partners, friendly = confidant(classroom, i, params.confide.discord_bonus), lanes
    while True:
        j, together, lanes = _next_partner(lanes, partners)
        foes = together & classroom.discord[i, j]
        if foes:
            reconcile(classroom, params, foes, i, j)
            friendly &= ~foes
        shift_closeness(classroom, together & friendly, i, j, params.confide.closeness, TIE)
        if not lanes:
            break
    count(classroom, friendly, COUNTER_OF[CONFIDE])
    apply_effect(classroom, friendly, i, params.confide)
    note_event(classroom.event_log, friendly, CONFIDE, i, j)


@rare_rule
def reconcile(classroom: ClassroomState, params: Params, lanes: Lanes, i: int, j: int) -> None:
    count(classroom, lanes, COUNTER_OF[RECONCILE])
    apply_effect(classroom, lanes, i, params.reconcile)
    shift_bond(classroom, lanes, i, j, params.reconcile.closeness)
    set_discord(classroom, i, j, classroom.discord[i, j] & ~lanes)
    note_event(classroom.event_log, True, RECONCILE, i, j)


@rule
def night(classroom: ClassroomState, params: Params, key: Word, day: int) -> None:
    for i in range(classroom.size):
        classroom.came[i] = came = classroom.attends[i]
        leaves = came & (classroom.state[i, HAPPINESS] <= params.absence_threshold)
        if leaves:
            leaves &= chance(key, ABSENCE_DRAW, day, i) < params.absence.probability
            classroom.attends[i] = came & ~leaves
            first = classroom.counters[FIRST_ABSENCE]
            classroom.counters[FIRST_ABSENCE] = where(leaves & (first == 0.0), float(day), first)
            count(classroom, leaves, ABSENT)
            for classmate in range(classroom.size):
                forget(classroom, classmate, i, bool(leaves & classroom.attends[classmate]))
            note_event(classroom.event_log, leaves, ABSENCE, i, NOBODY)


@rare_rule
def come_back(classroom: ClassroomState, params: Params, key: Word, lanes: Lanes, day: int) -> None:
    """A student who stayed away today may attend again from tomorrow."""
    for i in range(classroom.size):
        returns = lanes & ~classroom.came[i] & (chance(key, RETURN_DRAW, day, i) < params.absence.return_probability)
        if returns:
            classroom.attends[i] |= returns
            classroom.counters[ABSENT] -= only(returns, 1.0)
            count(classroom, returns, COUNTER_OF[RETURN])
            shift(classroom, returns, i, HAPPINESS, params.absence.return_happiness)
            for classmate in range(classroom.size):
                classroom.stale[classmate] = 1
            note_event(classroom.event_log, True, RETURN, i, NOBODY)
