"""The school day, compiled. Every stream, width and device runs these functions; `reference.py` is their twin."""

from typing import Any, TypeAlias

from fastsim.kernel import event_log
from fastsim.kernel.closest_ties import NO_CLAIM, close_classmate, confidant, distant_classmate, forget, promote
from fastsim.kernel.event_log import PARTNER_TIE, TIE, note_day, note_event
from fastsim.kernel.jit import rare_rule, rule
from fastsim.kernel.rng import SLOTS, Dice, Word, chance, chance_for, pick_rank, pick_turn, roll_slots
from fastsim.kernel.rules.consultation import Group, consult, counseled_bits
from fastsim.kernel.rules.initialization import enrol
from fastsim.kernel.rules.outcomes import ABSENT, record_day, record_run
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
)
from fastsim.kernel.state import (
    Room,
    apply_effect,
    count,
    set_discord,
    shift,
    shift_bond,
    shift_closeness,
    shift_unranked,
)
from fastsim.model.draw_ids import ABSENCE_DRAW, CONFIDE_DRAW, RETURN_DRAW, ROUTE_DRAW
from fastsim.model.schema import AI_DEPENDENCE, HAPPINESS, NOBODY, RUN_COLUMNS, SOCIABILITY, STRESS

Rules: TypeAlias = Any
"""A POINT record, whose floats are values."""

AGENT_DAYS, CHATS, AWKWARD, QUARRELS, TROUBLES, TRIGGERS = map(
    RUN_COLUMNS.index, ("agent_days", "chats", "awkward", "quarrels", "troubles", "triggers")
)
CONSULTATIONS, CONFIDINGS, RECONCILIATIONS, BOTTLED, RETURNS, FIRST_ABSENCE = map(
    RUN_COLUMNS.index, ("ai_consultations", "confidings", "reconciliations", "bottled", "returns", "first_absence_day")
)
CONSULTS, CONFIDES, BOTTLES = range(3)


@rule
def simulate(room: Room, rules: Rules, dice: Dice, group: Group) -> None:
    """Run one group of classrooms from enrolment to the last night. A lane that lacks an answer stops that night."""
    live = lanes_of(room.attends[0], (1 << group.size) - 1)
    enrol(room, rules, dice, group.key, group.roster, live)
    record_day(room, rules, group, 0)
    for day in range(1, rules.days + 1):
        note_day(room.journal, group.first, day)
        present = room.size - room.tally[ABSENT]
        morning(room, rules, present)
        noon(room, rules, dice, live & (present >= 2.0), present, day)
        lacking = after_school(room, rules, dice, group, live & (present >= 2.0), day)
        live &= ~lanes_of(live, lacking)
        if not live:
            return
        night(room, rules, group.key, day)
        if rules.absence.return_probability > 0.0:
            come_back(room, rules, group.key, live, day)
        record_day(room, rules, group, day)
    record_run(room, rules, group)


@rule
def morning(room: Room, rules: Rules, present: Value) -> None:
    room.tally[AGENT_DAYS] += present
    for i in range(room.size):
        lanes = room.attends[i]
        apply_effect(room, lanes, i, rules.morning)
        note_event(room.journal, lanes, event_log.MORNING, i, NOBODY)


@rule
def _next_partner(lanes: Lanes, partners: Value) -> tuple[int, Lanes, Lanes]:
    """Lanes may choose different partners. Gives one of them, the lanes that chose that one, and the other lanes."""
    partner = first_value(lanes, partners)
    same = partners == partner
    return int(partner), lanes & same, lanes & ~same


@rule
def noon(room: Room, rules: Rules, dice: Dice, lanes: Lanes, present: Value, day: int) -> None:
    slots_left, slot = only(lanes, present), 0
    while slots_left > 0.0:
        k = slot & (SLOTS - 1)
        if k == 0:
            roll_slots(dice, room.rolls, day, slot, room.size)
        slot += 1
        i, u = pick_turn(dice, room.rolls, k, room.attends, present)
        acts = room.attends[i] & (slots_left > 0.0)
        slots_left -= only(acts, 1.0)
        lowered = rules.chat.probability - product(rules.chat.dependence_weight, room.state[i, AI_DEPENDENCE])
        p_chat = larger(rules.chat.floor, lowered)
        p_quarrel = rules.quarrel.probability + product(rules.quarrel.stress_weight, room.state[i, STRESS])
        meets = acts & (u < p_chat)
        quarrels = acts & (u >= p_chat) & (u < p_chat + p_quarrel)
        troubled = acts & (u >= p_chat + p_quarrel) & (u < p_chat + p_quarrel + rules.trouble.probability)
        count(room, troubled, TROUBLES)
        apply_effect(room, troubled, i, rules.trouble)
        note_event(room.journal, troubled, event_log.TROUBLE, i, NOBODY)
        if meets:
            meet(room, rules, meets, i, pick_rank(dice, room.rolls, k, smaller(present - 1.0, 3.0)))
        if quarrels:
            quarrel(room, rules, quarrels, i, pick_rank(dice, room.rolls, k, smaller(present - 1.0, 2.0)))


@rule
def meet(room: Room, rules: Rules, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i seeks out a close classmate: a chat, unless the two are in discord."""
    partners, chats, risen = close_classmate(room, lanes, i, rank), lanes, filled(lanes, NO_CLAIM)
    while True:
        j, together, lanes = _next_partner(lanes, partners)
        foes = together & room.discord[i, j]
        if foes:
            awkward(room, rules, foes, i, j)
            chats &= ~foes
        felt = together & chats & (rules.peer_effects > 0.0)
        risen = shift_unranked(room, felt, i, j, rules.chat.closeness, TIE, risen)
        shift_closeness(room, felt, j, i, rules.chat.closeness, PARTNER_TIE)
        if not lanes:
            break
    promote(room, i, partners, risen)
    count(room, chats, CHATS)
    apply_effect(room, chats & (rules.peer_effects > 0.0), i, rules.chat)
    note_event(room.journal, chats, event_log.CHAT, i, j)


@rare_rule
def awkward(room: Room, rules: Rules, lanes: Lanes, i: int, j: int) -> None:
    """In these lanes, i runs into a foe, and both feel it. Without peer effects there are no foes."""
    count(room, lanes, AWKWARD)
    apply_effect(room, lanes, i, rules.awkward)
    shift_bond(room, lanes, i, j, rules.awkward.closeness)
    note_event(room.journal, True, event_log.AWKWARD, i, j)
    apply_effect(room, lanes, j, rules.awkward)
    note_event(room.journal, True, event_log.AWKWARD_PARTNER, j, i)


@rule
def quarrel(room: Room, rules: Rules, lanes: Lanes, i: int, rank: Value) -> None:
    """In these lanes, student i falls out with a distant classmate. Only i's feelings change."""
    count(room, lanes, QUARRELS)
    apply_effect(room, lanes & (rules.peer_effects > 0.0), i, rules.quarrel)
    partners = distant_classmate(room, i, rank)
    while lanes:
        j, together, lanes = _next_partner(lanes, partners)
        felt = together & (rules.peer_effects > 0.0)
        shift_bond(room, felt, i, j, rules.quarrel.closeness)
        set_discord(room, i, j, room.discord[i, j] | felt)
        note_event(room.journal, True, event_log.QUARREL, i, j)


@rule
def choose_routes(room: Room, rules: Rules, dice: Dice, lanes: Lanes, counseled: Lanes, day: int) -> int:
    """List the students who are triggered in any lane, with their routes, and return how many they are.

    After school nobody changes a classmate's feelings, so all can choose before anyone acts. That takes no branch.
    """
    listed = 0
    for i in range(room.size):
        urge = room.state[i, STRESS] + product(rules.trigger.dependence_weight, room.state[i, AI_DEPENDENCE])
        room.routes[i, BOTTLES] = triggered = lanes & room.attends[i] & (urge >= rules.threshold)
        room.triggered[listed] = i
        listed += bool(triggered)
    for k in range(listed):
        i = int(room.triggered[k])
        triggered = room.routes[i, BOTTLES]
        turns_to_ai = chance(dice, ROUTE_DRAW, day, i) < room.state[i, AI_DEPENDENCE]
        consults = triggered & counseled & room.access[i] & turns_to_ai
        others = triggered & ~consults
        confides = others & (chance_for(dice, others, CONFIDE_DRAW, day, i) < room.state[i, SOCIABILITY])
        room.routes[i, CONSULTS], room.routes[i, CONFIDES], room.routes[i, BOTTLES] = (
            consults,
            confides,
            others & ~confides,
        )
        count(room, triggered, TRIGGERS)
        count(room, consults, CONSULTATIONS)
    return listed


@rule
def after_school(room: Room, rules: Rules, dice: Dice, group: Group, lanes: Lanes, day: int) -> int:
    """Returns the bits of the lanes that lacked an answer."""
    lacking = 0
    for k in range(choose_routes(room, rules, dice, lanes, lanes_of(lanes, counseled_bits(group, day)), day)):
        i = int(room.triggered[k])
        confides, bottles = room.routes[i, CONFIDES], room.routes[i, BOTTLES]
        count(room, bottles, BOTTLED)
        apply_effect(room, bottles, i, rules.bottle)
        note_event(room.journal, bottles, event_log.BOTTLE, i, NOBODY)
        lacking |= consult(room, rules, group, room.routes[i, CONSULTS], day, i)
        if confides:
            confide(room, rules, confides, i)
    return lacking


@rule
def confide(room: Room, rules: Rules, lanes: Lanes, i: int) -> None:
    """In these lanes, student i opens up to a classmate, which ends any discord between them."""
    partners, friendly, risen = confidant(room, lanes, i, rules.confide.discord_bonus), lanes, filled(lanes, NO_CLAIM)
    while True:
        j, together, lanes = _next_partner(lanes, partners)
        foes = together & room.discord[i, j]
        if foes:
            reconcile(room, rules, foes, i, j)
            friendly &= ~foes
        risen = shift_unranked(room, together & friendly, i, j, rules.confide.closeness, TIE, risen)
        if not lanes:
            break
    promote(room, i, partners, risen)
    count(room, friendly, CONFIDINGS)
    apply_effect(room, friendly, i, rules.confide)
    note_event(room.journal, friendly, event_log.CONFIDE, i, j)


@rare_rule
def reconcile(room: Room, rules: Rules, lanes: Lanes, i: int, j: int) -> None:
    count(room, lanes, RECONCILIATIONS)
    apply_effect(room, lanes, i, rules.reconcile)
    shift_bond(room, lanes, i, j, rules.reconcile.closeness)
    set_discord(room, i, j, room.discord[i, j] & ~lanes)
    note_event(room.journal, True, event_log.RECONCILE, i, j)


@rule
def night(room: Room, rules: Rules, key: Word, day: int) -> None:
    for i in range(room.size):
        room.came[i] = came = room.attends[i]
        leaves = came & (room.state[i, HAPPINESS] <= rules.absence_threshold)
        if leaves:
            leaves &= chance(key, ABSENCE_DRAW, day, i) < rules.absence.probability
            room.attends[i] = came & ~leaves
            first = room.tally[FIRST_ABSENCE]
            room.tally[FIRST_ABSENCE] = where(leaves & (first == 0.0), float(day), first)
            count(room, leaves, ABSENT)
            for classmate in range(room.size):
                forget(room, leaves, classmate, i)
            note_event(room.journal, leaves, event_log.ABSENCE, i, NOBODY)


@rare_rule
def come_back(room: Room, rules: Rules, key: Word, lanes: Lanes, day: int) -> None:
    """A student who stayed away today may attend again from tomorrow."""
    for i in range(room.size):
        returns = lanes & ~room.came[i] & (chance(key, RETURN_DRAW, day, i) < rules.absence.return_probability)
        if returns:
            room.attends[i] |= returns
            room.tally[ABSENT] -= only(returns, 1.0)
            count(room, returns, RETURNS)
            shift(room, returns, i, HAPPINESS, rules.absence.return_happiness)
            for classmate in range(room.size):
                room.stale[classmate] |= returns
            note_event(room.journal, True, event_log.RETURN, i, NOBODY)
