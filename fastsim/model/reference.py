"""The model in plain Python, written to be read beside docs/model.md. Tests hold the kernel to it, bit for bit."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastsim.model.arrays import ANSWERED, COUNSELOR_FAILED, FRESH, NO_ROSTER, Roster
from fastsim.model.draw_ids import (
    ABSENCE_DRAW,
    ACCESS_DRAW,
    ALIAS_DRAW,
    ANSWER_DRAW,
    CONFIDE_DRAW,
    EVENT_DRAW,
    MESSAGE_DRAW,
    PARTNER_DRAW,
    RETURN_DRAW,
    ROUTE_DRAW,
    STUDENT_DRAW,
    STYLE_DRAW,
    TIE_DRAW,
    VALUE_DRAW,
    branch,
)
from fastsim.model.extension import NO_EXTENSION, Rule
from fastsim.model.parameters import VARIABLE_SCALES
from fastsim.model.reference_rules import Added, Changes, RuleCaller
from fastsim.model.schema import (
    AI_DEPENDENCE,
    CHANGES,
    DAILY_STREAK,
    EVENT_DECLARATIONS,
    FIRST_MESSAGE,
    HAPPINESS,
    MESSAGE_TYPES,
    PAPER_DRAW_ORDER,
    RUN_COLUMNS,
    SCORED,
    SOCIABILITY,
    STRESS,
    VARIABLES,
    VISITS,
    message_type,
)

_COUNTERS = {event.name: event.counter for event in EVENT_DECLARATIONS}


class CounterStream:
    """Each draw is a function of the seed and of what the draw is for."""

    def __init__(self, seed: int) -> None:
        self.key = branch(0, seed)

    def word(self, purpose: int, day: int, index: int) -> int:
        return int(branch(branch(self.key, (purpose // 2) << 32 | day), index))

    def chance(self, purpose: int, day: int, index: int) -> float:
        return (self.word(purpose, day, index) >> 32 * (purpose % 2)) % 2**32 / 2**32

    def partner(self, candidates: Sequence[int], day: int, slot: int) -> int:
        return candidates[int(self.chance(PARTNER_DRAW, day, slot) * len(candidates))]

    def noon_slots(self, attending: Sequence[int], size: int, day: int) -> Iterator[tuple[int, int]]:
        here, slot, used = set(attending), 0, 0
        while used < len(attending):
            student = int(self.chance(STUDENT_DRAW, day, slot) * size)
            if student in here:
                used += 1
                yield slot, student
            slot += 1

    def answer_draw(self, realization: int, day: int, student: int) -> int:
        return int(branch(self.word(ANSWER_DRAW, day, student), realization)) >> 1

    def sample(self, samples: int, realization: int, day: int, student: int) -> int:
        draw = self.answer_draw(realization, day, student)
        return draw if samples == FRESH else (draw >> 31) * samples >> 32


class PaperStream(CounterStream):
    """The study's stream: the rules take their draws from one `random.Random`, in order."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.random = random.Random(seed)

    def chance(self, purpose: int, day: int, index: int) -> float:
        return self.random.random()

    def partner(self, candidates: Sequence[int], day: int, slot: int) -> int:
        return self.random.choice(candidates)

    def noon_slots(self, attending: Sequence[int], size: int, day: int) -> Iterator[tuple[int, int]]:
        return ((slot, self.random.choice(attending)) for slot in range(len(attending)))


class Advice(NamedTuple):
    """What came of one consultation."""

    deltas: Sequence[float]
    status: int = ANSWERED
    missing_fields: int = 0
    out_of_range: int = 0


@dataclass
class Counselor:
    samples: Callable[[int], int]  # of a message
    ask: Callable[[int, int], Advice]  # about a message, for a sample
    bank: Callable[[int], Sequence[int]] = lambda message: ()  # the messages that are sent in a message's place
    alias: Callable[[int], tuple[float, int]] = lambda message: (1.0, message)  # a chance to stay, and who is next
    memory_step: int = 0  # between a message's numbers on a first, a returning and a daily visit
    style: str = ""  # its name, if a rule asks for it


class Phase(NamedTuple):
    """Who counsels from this day on. A message goes to the first counselor of its type whose number exceeds a draw."""

    first_day: int
    counselors: Mapping[str, Sequence[tuple[float, Counselor]]]  # by message type; empty if there is no AI


class Event(NamedTuple):
    day: int
    event: str
    student: int
    partner: int | None
    nominal: list[float]  # by CHANGES
    applied: list[float]
    own: dict[str, tuple[float, float]]
    """The nominal and the applied change of each of the user's variables that it set."""


def _clip(value: float) -> float:
    return min(1.0, max(0.0, value))


def _total(values: Iterable[float]) -> float:
    """Add from left to right, which the built-in `sum` does not promise."""
    total = 0.0
    for value in values:
        total += value
    return total


def _ratio(total: float, count: int) -> float:
    return total / count if count else math.nan


class Classroom:
    """One run under these `Parameters`. With `record`, it keeps every day, every student's days and every event."""

    def __init__(
        self,
        params: Any,
        seed: int,
        *,
        stream: str = "counter",
        realization: int = 0,
        counselor: Counselor | Sequence[Phase] | None = None,
        policy: Rule | None = None,
        roster: Roster = NO_ROSTER,
        seated: Sequence[int] = (),
        added: Added | None = None,
        record: bool = False,
        record_ties: bool = False,
    ) -> None:
        self.params, self.realization, self.roster, self.record = params, realization, roster, record
        self.record_ties = record_ties
        if isinstance(counselor, Counselor):
            counselor = [Phase(1, {kind: [(1.0, counselor)] for kind in MESSAGE_TYPES})]
        self.phases, self.policy = counselor or [Phase(1, {})], policy
        self.counter = CounterStream(seed)  # for the options, on either stream
        self.rng = PaperStream(seed) if stream == "paper" else CounterStream(seed)
        self.everyone = range(params.students)
        self.numbers = list(seated or self.everyone)
        """The number that the student in each seat has in the roster."""
        self.state = [[0.0] * len(VARIABLES) for _ in self.everyone]
        self.closeness = [[0.0] * params.students for _ in self.everyone]
        self.foes: list[set[int]] = [set() for _ in self.everyone]
        self.attending = self.came = list(self.everyone)
        self.users: list[int] = []
        self.visits: list[set[int]] = [set() for _ in self.everyone]
        self.added = added or Added(NO_EXTENSION, params, [[] for _ in self.everyone])
        self.own = self.added.parameters
        """The parameters as each student has them."""
        self.day = 0
        self.counts: Counter[str] = Counter()
        self.first_absence_day = math.nan
        self.days: list[dict[str, float]] = []
        self.students: list[list[list[float]]] = []
        self.ties: list[list[list[float]]] = []
        self.events: list[Event] = []

    def run(self) -> dict[str, float]:
        """Live through all days and return the run's row."""
        self.enrol()
        self.record_day()
        while self.day < self.params.days:
            self.day += 1
            self.came = self.attending
            self.morning()
            self.run_rules("morning")
            if self.is_school_day():
                if len(self.came) >= 2:
                    self.noon()
                self.run_rules("noon")
            if len(self.came) >= 2:
                self.after_school()
            self.run_rules("after_school")
            self.night()
            self.run_rules("night")
            self.record_day()
        row = dict.fromkeys(RUN_COLUMNS, 0.0) | dict(self.counts) | self.measure()
        for v, name in enumerate(VARIABLES):
            row[f"{name}_min"] = min(student[v] for student in self.state)
            row[f"{name}_max"] = max(student[v] for student in self.state)
        return row | {"first_absence_day": self.first_absence_day}

    def enrol(self) -> None:
        for i in self.everyone:
            for v in PAPER_DRAW_ORDER:
                low, high = getattr(self.params.initial, VARIABLES[v])
                self.state[i][v] = _clip(low + (high - low) * self.rng.chance(VALUE_DRAW, i, v))
        low, high = self.params.initial.closeness
        for i in self.everyone:
            for j in self.everyone:
                if i != j:
                    self.closeness[i][j] = _clip(low + (high - low) * self.rng.chance(TIE_DRAW, i, j))
        state, closeness = (given[self.numbers] if len(given) else given for given in self.roster[:2])
        closeness = closeness[:, self.numbers] if len(closeness) else closeness
        for values, given in ((self.state, state), (self.closeness, closeness)):
            for i, row in enumerate(given.tolist()):
                values[i] = [drawn if math.isnan(value) else value for drawn, value in zip(values[i], row, strict=True)]
        queue = sorted(self.everyone, key=lambda i: self.counter.chance(ACCESS_DRAW, 0, i))
        self.users = sorted(i for ahead, i in enumerate(queue) if self.own[i].access.share * len(queue) >= ahead + 0.5)

    def is_school_day(self) -> bool:
        on_holiday = 0 <= self.day - self.params.holiday_start < self.params.holiday_days
        return not on_holiday and bool((self.day - 1) % 7 < 7 - self.params.weekend_days)

    def morning(self) -> None:
        for i in self.came:
            self.apply("morning", self.own[i].morning, i)

    def noon(self) -> None:
        for slot, i in self.rng.noon_slots(self.came, self.params.students, self.day):
            params, u = self.own[i], self.rng.chance(EVENT_DRAW, self.day, slot)
            student, ties = self.state[i], self.closeness[i]
            p_chat = max(
                params.chat.floor, params.chat.probability - params.chat.dependence_weight * student[AI_DEPENDENCE]
            )
            p_quarrel = params.quarrel.probability + params.quarrel.stress_weight * student[STRESS]
            if u < p_chat:
                closest = sorted(self.classmates(i), key=ties.__getitem__, reverse=True)[:3]
                self.meet(i, self.rng.partner(closest, self.day, slot), slot)
            elif u < p_chat + p_quarrel:
                farthest = sorted(self.classmates(i), key=ties.__getitem__)[:2]
                self.quarrel(i, self.rng.partner(farthest, self.day, slot), slot)
            elif u < p_chat + p_quarrel + params.trouble.probability:
                self.apply("trouble", params.trouble, i)

    def meet(self, i: int, j: int, slot: int) -> None:
        chat, awkward, felt = self.own[i].chat, self.own[i].awkward, self.params.peer_effects
        if j in self.foes[i]:
            self.apply("awkward", awkward, i, j, awkward.closeness, awkward.closeness, felt)
            self.apply("awkward_partner", self.own[j].awkward, j, i, felt=felt)
        else:
            self.apply("chat", chat, i, j, chat.closeness, chat.closeness, felt)
        if felt:
            self.run_pair_rules("awkward" if j in self.foes[i] else "chat", i, j, slot)

    def quarrel(self, i: int, j: int, slot: int) -> None:
        quarrel = self.own[i].quarrel
        self.apply("quarrel", quarrel, i, j, quarrel.closeness, quarrel.closeness, self.params.peer_effects)
        if self.params.peer_effects:
            self.foes[i].add(j)
            self.foes[j].add(i)
            self.run_pair_rules("quarrel", i, j, slot)

    def after_school(self) -> None:
        counselors = [phase for phase in self.phases if phase.first_day <= self.day][-1].counselors
        for i in self.came:
            student = self.state[i]
            if student[STRESS] + self.own[i].trigger.dependence_weight * student[AI_DEPENDENCE] < self.own[i].threshold:
                continue
            self.counts["triggers"] += 1
            turns_to_ai = self.rng.chance(ROUTE_DRAW, self.day, i) < student[AI_DEPENDENCE]
            if turns_to_ai and counselors and i in self.users and (counselor := self.counselor_for(i, counselors)):
                self.consult(i, counselor)
            elif self.rng.chance(CONFIDE_DRAW, self.day, i) < student[SOCIABILITY]:
                self.confide(i)
            else:
                self.apply("bottle", self.own[i].bottle, i)

    def confide(self, i: int) -> None:
        confide, reconcile = self.own[i].confide, self.own[i].reconcile
        j = max(self.classmates(i), key=lambda j: self.closeness[i][j] + confide.discord_bonus * (j in self.foes[i]))
        if j in self.foes[i]:
            self.apply("reconcile", reconcile, i, j, reconcile.closeness, reconcile.closeness)
            self.foes[i].remove(j)
            self.foes[j].remove(i)
            self.run_pair_rules("reconcile", i, j, i)
        else:
            self.apply("confide", confide, i, j, confide.closeness)
            self.run_pair_rules("confide", i, j, i)

    def message(self, i: int) -> int:
        if self.state[i][AI_DEPENDENCE] >= self.own[i].dependence_message_threshold:
            message = FIRST_MESSAGE["dependence"]
        elif self.foes[i]:
            message = FIRST_MESSAGE["relationship"] + min(self.foes[i])
        else:
            message = FIRST_MESSAGE["fatigue"] + math.floor(100 * self.state[i][STRESS] + 0.5)
        return message

    def counselor_for(self, i: int, counselors: Mapping[str, Sequence[tuple[float, Counselor]]]) -> Counselor | None:
        """Under a policy, each type of message has a counselor for each of the policy's styles."""
        kind = message_type(self.message(i))
        if self.policy is None:
            u = self.counter.chance(STYLE_DRAW, self.day, i)
            return next(counselor for below, counselor in counselors[kind] if u < below)
        style, changes = RuleCaller(self.policy, self).call(i, kind)
        self.settle(self.policy, [changes])
        return None if style is None else counselors[kind][self.policy.styles.index(style)][1]

    def consult(self, i: int, counselor: Counselor) -> None:
        kind = message_type(message := self.message(i))
        self.counts[f"{kind}_consultations"] += 1
        if bank := counselor.bank(message):
            message = bank[int(self.counter.chance(MESSAGE_DRAW, self.day, i) * len(bank))]
            stays, alias = counselor.alias(message)
            message = message if self.counter.chance(ALIAS_DRAW, self.day, i) < stays else alias
        daily = self.visits[i] >= set(range(self.day - DAILY_STREAK, self.day))
        message += counselor.memory_step * VISITS.index(
            "daily" if daily else "returning" if self.visits[i] else "first"
        )
        self.visits[i].add(self.day)
        advice = counselor.ask(message, self.rng.sample(counselor.samples(message), self.realization, self.day, i))
        if advice.status == ANSWERED:
            self.counts.update(missing_fields=advice.missing_fields, out_of_range=advice.out_of_range)
            own = self.own[i]
            scaled = (delta * getattr(own, name) for delta, name in zip(advice.deltas, VARIABLE_SCALES, strict=False))
            self.change("consultation", i, [delta * own.evaluator_scale for delta in scaled])
            if advice.deltas:  # a run that lacks the answer goes on until the night
                self.follow_reply(i, counselor.style, kind, advice.deltas)
        else:
            stage = "counselor" if advice.status == COUNSELOR_FAILED else "evaluator"
            self.counts.update(["failed_consultations", f"{stage}_failures"])
            self.change("consultation", i, ())

    def night(self) -> None:
        own, chance = self.own, self.counter.chance
        unhappy = [i for i in self.came if self.state[i][HAPPINESS] <= own[i].absence_threshold]
        leaving = [i for i in unhappy if chance(ABSENCE_DRAW, self.day, i) < own[i].absence.probability]
        away = [i for i in sorted(set(self.everyone) - set(self.came)) if own[i].absence.return_probability]
        returning = [i for i in away if chance(RETURN_DRAW, self.day, i) < own[i].absence.return_probability]
        for i in leaving:
            self.change("absence", i, ())
        for i in returning:
            self.change("return", i, (0.0, own[i].absence.return_happiness))
        if leaving and math.isnan(self.first_absence_day):
            self.first_absence_day = self.day
        self.attending = sorted([i for i in self.came if i not in leaving] + returning)

    def run_rules(self, after: str) -> None:
        """Users' daily rules. Each sees the class as it was before that rule ran for anyone."""
        for rule in self.added.extension.rules:
            if rule.after == after:
                caller = RuleCaller(rule, self)
                self.settle(rule, [caller.call(i)[1] for i in self.attending])

    def run_pair_rules(self, event: str, i: int, j: int, turn: int) -> None:
        for rule in self.added.extension.rules:
            if rule.on == event:
                self.settle(rule, RuleCaller(rule, self).call_on_pair(i, j, turn))

    def follow_reply(self, i: int, style: str, kind: str, deltas: Sequence[float]) -> None:
        """Apply the deltas of users' variables, and then run their rules."""
        extension, levels = self.added.extension, self.added.levels[i]
        named = dict(zip((*SCORED, *extension.scored), deltas, strict=False))
        for name in extension.scored:
            before, amount = levels[name], named[name] * self.own[i].evaluator_scale
            levels[name] = _clip(before + amount)
            if self.record:
                self.events[-1].own[name] = amount, levels[name] - before
        for rule in extension.rules:
            if rule.on == "consultation":
                reply = SimpleNamespace(**named, style=style, message_type=kind)
                self.settle(rule, [RuleCaller(rule, self).call(i, reply)[1]])

    def settle(self, rule: Rule, changes: Iterable[Changes]) -> None:
        """Apply what a rule has set. Its event has the sum of the changes to the student's ties."""
        for i, partner, values, ties, events in changes:
            levels, nominal, applied = self.added.levels[i], [0.0] * len(CHANGES), [0.0] * len(CHANGES)
            levels |= {name: levels[name] + events.count(name) for name in events}
            variables = values.keys() & self.added.extension.variables
            own = {name: (values[name] - levels[name], _clip(values[name]) - levels[name]) for name in variables}
            for name in values.keys() - VARIABLES:
                levels[name] = values[name] if name in rule.state else _clip(values[name])
            clipped = [(k, self.state[i], k, values[name]) for k, name in enumerate(VARIABLES) if name in values]
            clipped += [(len(VARIABLES) + (a != i), self.closeness[a], b, tie) for (a, b), tie in ties.items()]
            acted = bool(events) or any(value != row[at] for _, row, at, value in clipped)
            acted |= any(change for change, _ in own.values())
            for k, row, at, value in clipped:
                before, row[at] = row[at], _clip(value)
                nominal[k] += value - before
                applied[k] += row[at] - before
            if self.record and acted:
                self.events.append(Event(self.day, rule.name, i, partner, nominal, applied, own))

    def classmates(self, i: int) -> list[int]:
        """In ascending order, so that stable sorts and `max` give ties to the lower seat."""
        return [j for j in self.came if j != i]

    def apply(
        self,
        event: str,
        effect: Any,
        i: int,
        j: int | None = None,
        to: float = 0,
        back: float = 0,
        felt: bool = True,
    ) -> None:
        """Give student i an event's effect, adding `to` to the closeness toward j and `back` to j's toward i."""
        deltas = [getattr(effect, name) for name in VARIABLES]
        self.change(event, i, (*deltas, to, back) if felt else (), j)

    def change(self, event: str, i: int, amounts: Sequence[float], j: int | None = None) -> None:
        """Count an event, and add these amounts, in the order of CHANGES."""
        if counter := _COUNTERS[event]:
            self.counts[counter] += 1
        nominal, applied = [0.0] * len(CHANGES), [0.0] * len(CHANGES)
        for k, amount in enumerate(amounts):
            nominal[k] = amount
            if amount:
                if j is None or k < len(VARIABLES):
                    row, at = self.state[i], k
                else:
                    row, at = (self.closeness[i], j) if k == len(VARIABLES) else (self.closeness[j], i)
                before, row[at] = row[at], _clip(row[at] + amount)
                applied[k] = row[at] - before
        if self.record:
            self.events.append(Event(self.day, event, i, j, nominal, applied, {}))

    def record_day(self) -> None:
        if self.record:
            self.days.append(self.measure())
            added = [[levels[name] for name in self.added.extension.recorded] for levels in self.added.levels]
            self.students.append(
                [[*self.state[i], i in self.attending, i in self.users, *added[i]] for i in self.everyone]
            )
            if self.record_ties:
                self.ties.append(
                    [[self.closeness[i][j], j in self.foes[i]] for i in self.everyone for j in self.everyone]
                )

    def measure(self) -> dict[str, float]:
        row: dict[str, float] = {}
        for prefix, group in (("", self.everyone), ("attending_", self.attending)):
            for v, name in enumerate(VARIABLES):
                row[prefix + name] = _ratio(_total(self.state[i][v] for i in group), len(group))
            ties = _total(_total(self.closeness[i][j] for j in group if j != i) for i in group)
            row[prefix + "closeness"] = _ratio(ties, len(group) * (len(group) - 1))
        row["users"] = len(self.users)
        for who, group in (("user", self.users), ("nonuser", [i for i in self.everyone if i not in self.users])):
            for v, name in enumerate(VARIABLES):
                row[f"{who}_{name}"] = _ratio(_total(self.state[i][v] for i in group), len(group))
            row[f"{who}_absent"] = sum(i not in self.attending for i in group)
        row["absent"] = len(self.everyone) - len(self.attending)
        row["discord_pairs"] = sum(map(len, self.foes)) // 2
        row["isolated"] = sum(
            max((self.closeness[i][j] for j in self.classmates(i)), default=math.inf) < self.params.isolation_threshold
            for i in self.came
        )
        extension = self.added.extension
        for column, name in zip(extension.outcomes, extension.recorded, strict=True):
            total = _total(levels[name] for levels in self.added.levels)
            row[column] = total if name in extension.event_columns else total / len(self.everyone)
        return row
