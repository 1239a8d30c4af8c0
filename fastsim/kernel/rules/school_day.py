"""The school day, compiled. Every stream, width and device runs these functions; `reference.py` is their twin."""

from typing import Any, TypeAlias

from fastsim.kernel import id_sets
from fastsim.kernel.closest_ties import confidant, distant_classmate, forget, next_candidate, rank_candidates
from fastsim.kernel.event_log import CONSULTATION, TIE, note_day, note_event
from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rng import Rng, Word, chance, chance_for, pick_rank, roll_slots, rolled
from fastsim.kernel.rules.consultation import Group, Moment, consult, counseled_bits
from fastsim.kernel.rules.initialization import enrol
from fastsim.kernel.rules.outcomes import ABSENT, FIRST_ABSENCE, record_day, record_run
from fastsim.kernel.simd.operations import (
    Lanes,
    Value,
    filled,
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
    params_of,
    set_discord,
    shift,
    shift_bond,
    shift_closeness,
)
from fastsim.model.arrays import NOBODY
from fastsim.model.draw_ids import ABSENCE_DRAW, CONFIDE_DRAW, RETURN_DRAW, ROUTE_DRAW
from fastsim.model.extension import PHASES
from fastsim.model.schema import AI_DEPENDENCE, EVENTS, HAPPINESS, SOCIABILITY, STRESS

Params: TypeAlias = Any
"""A KERNEL_POINT record, whose floats are values. Named `own`, it is one student's: see `params_of`."""

MORNING, CHAT, AWKWARD, AWKWARD_PARTNER, QUARREL, TROUBLE = map(
    EVENTS.index, ("morning", "chat", "awkward", "awkward_partner", "quarrel", "trouble")
)
TRIGGER, CONFIDE, RECONCILE, BOTTLE, ABSENCE, RETURN = map(
    EVENTS.index, ("trigger", "confide", "reconcile", "bottle", "absence", "return")
)
CONSULTS, CONFIDES, BOTTLES = range(3)
AFTER_MORNING, AFTER_NOON, AFTER_SCHOOL, AFTER_NIGHT = range(len(PHASES))


@rule
def simulate(classroom: ClassroomState, params: Params, rng: Rng, group: Group) -> None:
    """Run one group of classrooms from enrolment to the last night. A lane that lacks an answer stops that night."""
    live = lanes_of(classroom.attends[0], (1 << group.size) - 1)
    enrol(classroom, params, rng, group, live)
    record_day(classroom, params, group, 0)
    for day in range(1, params.days + 1):
        note_day(classroom.event_log, group.first, day)
        present = classroom.size - classroom.counters[ABSENT]
        morning(classroom, params, present)
        classroom.hooks.run_rules(classroom, params, group, live, day, AFTER_MORNING)
        at_school = live & is_school_day(params, day) if classroom.hooks.has_days_off else live
        noon(classroom, params, rng, group, at_school & (present >= 2.0), present, day)
        classroom.hooks.run_rules(classroom, params, group, at_school, day, AFTER_NOON)
        lacking = after_school(classroom, params, rng, group, live & (present >= 2.0), day)
        live &= ~lanes_of(live, lacking)
        if not live:
            return
        classroom.hooks.run_rules(classroom, params, group, live, day, AFTER_SCHOOL)
        night(classroom, params, group.key, day)
        if classroom.hooks.students_differ or params.absence.return_probability > 0.0:
            come_back(classroom, params, group.key, live, day)
        classroom.hooks.run_rules(classroom, params, group, live, day, AFTER_NIGHT)
        record_day(classroom, params, group, day)
    record_run(classroom, params, group)


@rule
def is_school_day(params: Params, day: int) -> Lanes:
    first, days = params.holiday_start, params.holiday_days
    return ((first > day) | (first + days <= day)) & (params.weekend_days < 7 - (day - 1) % 7)


@rule
def morning(classroom: ClassroomState, params: Params, present: Value) -> None:
    classroom.counters[COUNTER_OF[MORNING]] += present
    for i in range(classroom.size):
        lanes = classroom.attends[i]
        apply_effect(classroom, lanes, i, params_of(classroom, params, i).morning)
        note_event(classroom.event_log, lanes, MORNING, i, NOBODY)


@rule
def next_partner(lanes: Lanes, partners: Value) -> tuple[int, Lanes, Lanes]:
    """Lanes may choose different partners. Gives one of them, the lanes that chose that one, and the other lanes."""
    partner = first_value(lanes, partners)
    same = partners == partner
    return int(partner), lanes & same, lanes & ~same


@rule
def _most_chances(classroom: ClassroomState, params: Params, lanes: Lanes) -> tuple[Value, Value]:
    """The greatest chance of a chat that any student can have at noon, and that of any event."""
    most_chat = most_events = filled(lanes, 0.0)
    for i in range(classroom.size if classroom.hooks.students_differ else 1):
        own = params_of(classroom, params, i)
        chat = larger(own.chat.floor, own.chat.probability - smaller(own.chat.dependence_weight, 0.0))
        events = chat + (own.quarrel.probability + own.quarrel.stress_weight) + own.trouble.probability
        most_chat, most_events = larger(most_chat, chat), larger(most_events, events)
    return most_chat, most_events


@rule
def noon(
    classroom: ClassroomState, params: Params, rng: Rng, group: Group, lanes: Lanes, present: Value, day: int
) -> None:
    """Each lane has as many slots as students present. Those in which nothing can happen are sifted out first."""
    most_chat, most_events = _most_chances(classroom, params, lanes)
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
            k = int(classroom.turns[turn])
            take_turn(classroom, params, rng, Moment(group, day, slot - slots + k), k, present, most_chat)


@rule
def take_turn(
    classroom: ClassroomState, params: Params, rng: Rng, now: Moment, k: int, present: Value, most_chat: Value
) -> None:
    acts, (i, u) = classroom.acts[k], rolled(classroom.rolls, k)
    own = params_of(classroom, params, i)
    lowered = own.chat.probability - product(own.chat.dependence_weight, classroom.state[i, AI_DEPENDENCE])
    p_chat = larger(own.chat.floor, lowered)
    p_quarrel = own.quarrel.probability + product(own.quarrel.stress_weight, classroom.state[i, STRESS])
    meets = acts & (u < p_chat)
    quarrels = acts & (u >= p_chat) & (u < p_chat + p_quarrel)
    troubled = acts & (u >= p_chat + p_quarrel) & (u < p_chat + p_quarrel + own.trouble.probability)
    happen(classroom, troubled, TROUBLE, i, own.trouble)
    if worth_doing(meets, bool(u < most_chat)):
        meet(classroom, params, now, meets, i, pick_rank(rng, classroom.rolls, k, smaller(present - 1.0, 3.0)))
    if quarrels:
        quarrel(classroom, params, now, quarrels, i, pick_rank(rng, classroom.rolls, k, smaller(present - 1.0, 2.0)))


@rule
def meet(classroom: ClassroomState, params: Params, now: Moment, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i seeks out a close classmate: a chat, unless the two are in discord."""
    own = params_of(classroom, params, i)
    search, partner, partners, chats = rank_candidates(classroom, i, rank), NOBODY, filled(lanes, 0.0), lanes
    felt, bond = lanes & (params.peer_effects > 0.0), own.chat.closeness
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
            partner, partners = j, where(chosen, float(j), partners)
    count(classroom, chats, COUNTER_OF[CHAT])
    apply_effect(classroom, felt, i, own.chat)
    note_event(classroom.event_log, chats, CHAT, i, partner)
    classroom.hooks.on_event(classroom, own, now, felt, i, partners, CHAT)
    classroom.hooks.on_event(classroom, own, now, lanes & ~chats, i, partners, AWKWARD)


@rare_rule
def awkward(classroom: ClassroomState, params: Params, lanes: Lanes, i: int, j: int) -> None:
    """In these lanes, i runs into a foe, and both feel it. Without peer effects there are no foes."""
    own = params_of(classroom, params, i)
    count(classroom, lanes, COUNTER_OF[AWKWARD])
    apply_effect(classroom, lanes, i, own.awkward)
    shift_bond(classroom, lanes, i, j, own.awkward.closeness)
    note_event(classroom.event_log, True, AWKWARD, i, j)
    apply_effect(classroom, lanes, j, params_of(classroom, params, j).awkward)
    note_event(classroom.event_log, True, AWKWARD_PARTNER, j, i)


@rule
def quarrel(classroom: ClassroomState, params: Params, now: Moment, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i falls out with a distant classmate. Only i's feelings change."""
    own = params_of(classroom, params, i)
    count(classroom, lanes, COUNTER_OF[QUARREL])
    apply_effect(classroom, lanes & (params.peer_effects > 0.0), i, own.quarrel)
    partners, left = distant_classmate(classroom, i, rank), lanes
    while left:
        j, together, left = next_partner(left, partners)
        felt = together & (params.peer_effects > 0.0)
        shift_bond(classroom, felt, i, j, own.quarrel.closeness)
        set_discord(classroom, i, j, classroom.discord[i, j] | felt)
        note_event(classroom.event_log, True, QUARREL, i, j)
    classroom.hooks.on_event(classroom, own, now, lanes & (params.peer_effects > 0.0), i, partners, QUARREL)


@rule
def choose_routes(
    classroom: ClassroomState,
    params: Params,
    rng: Rng,
    group: Group,
    lanes: Lanes,
    counseled: Lanes,
    day: int,
    seats: tuple[int, int],
) -> int:
    """List those in this range of seats who are triggered in any lane, with their routes, and return how many."""
    listed = 0
    for i in range(seats[0], seats[1]):
        own = params_of(classroom, params, i)
        urge = classroom.state[i, STRESS] + product(own.trigger.dependence_weight, classroom.state[i, AI_DEPENDENCE])
        classroom.routes[i, BOTTLES] = triggered = lanes & classroom.attends[i] & (urge >= own.threshold)
        classroom.triggered[listed] = i
        listed += bool(triggered)
    for k in range(listed):
        i = int(classroom.triggered[k])
        triggered = classroom.routes[i, BOTTLES]
        turns_to_ai = chance(rng, ROUTE_DRAW, day, i) < classroom.state[i, AI_DEPENDENCE]
        consults = triggered & counseled & classroom.access[i] & turns_to_ai
        consults = classroom.hooks.ask_policy(classroom, params, Moment(group, day, i), consults, i)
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
    """Returns the bits of the lanes that lacked an answer.

    In the model nobody now changes a classmate's feelings, so all can choose before anyone acts, which takes no branch.
    Under users' rules and policies, a student's choice may have to wait for those before them.
    """
    counseled, lacking, stop = lanes_of(lanes, counseled_bits(group, day)), 0, 0
    while True:
        first, stop = stop, stop + 1 if classroom.hooks.one_by_one else classroom.size
        for k in range(choose_routes(classroom, params, rng, group, lanes, counseled, day, (first, stop))):
            i = int(classroom.triggered[k])
            own = params_of(classroom, params, i)
            confides, bottles = classroom.routes[i, CONFIDES], classroom.routes[i, BOTTLES]
            happen(classroom, bottles, BOTTLE, i, own.bottle)
            if classroom.routes[i, CONSULTS]:
                lacking |= consult(classroom, own, group, classroom.routes[i, CONSULTS], day, i)
            if confides:
                confide(classroom, own, Moment(group, day, i), confides, i)
        if stop == classroom.size:
            return lacking


@rule
def confide(classroom: ClassroomState, own: Params, now: Moment, lanes: Lanes, i: int) -> None:
    """In these lanes, student i opens up to a classmate, which ends any discord between them."""
    partners, friendly, left = confidant(classroom, i, own.confide.discord_bonus), lanes, lanes
    while True:
        j, together, left = next_partner(left, partners)
        foes = together & classroom.discord[i, j]
        if foes:
            reconcile(classroom, own, foes, i, j)
            friendly &= ~foes
        shift_closeness(classroom, together & friendly, i, j, own.confide.closeness, TIE)
        if not left:
            break
    count(classroom, friendly, COUNTER_OF[CONFIDE])
    apply_effect(classroom, friendly, i, own.confide)
    note_event(classroom.event_log, friendly, CONFIDE, i, j)
    classroom.hooks.on_event(classroom, own, now, friendly, i, partners, CONFIDE)
    classroom.hooks.on_event(classroom, own, now, lanes & ~friendly, i, partners, RECONCILE)


@rare_rule
def reconcile(classroom: ClassroomState, own: Params, lanes: Lanes, i: int, j: int) -> None:
    count(classroom, lanes, COUNTER_OF[RECONCILE])
    apply_effect(classroom, lanes, i, own.reconcile)
    shift_bond(classroom, lanes, i, j, own.reconcile.closeness)
    set_discord(classroom, i, j, classroom.discord[i, j] & ~lanes)
    note_event(classroom.event_log, True, RECONCILE, i, j)


@rule
def night(classroom: ClassroomState, params: Params, key: Word, day: int) -> None:
    for i in range(classroom.size):
        own = params_of(classroom, params, i)
        classroom.came[i] = came = classroom.attends[i]
        leaves = came & (classroom.state[i, HAPPINESS] <= own.absence_threshold)
        if leaves:
            leaves &= chance(key, ABSENCE_DRAW, day, i) < own.absence.probability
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
        own = params_of(classroom, params, i)
        returns = lanes & ~classroom.came[i] & (chance(key, RETURN_DRAW, day, i) < own.absence.return_probability)
        if returns:
            classroom.attends[i] |= returns
            classroom.counters[ABSENT] -= only(returns, 1.0)
            count(classroom, returns, COUNTER_OF[RETURN])
            shift(classroom, returns, i, HAPPINESS, own.absence.return_happiness)
            for classmate in range(classroom.size):
                classroom.stale[classmate] = 1
            note_event(classroom.event_log, True, RETURN, i, NOBODY)
