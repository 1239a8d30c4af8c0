"""What a search is asked for, and the policies that it tries in its own classrooms and answers."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE, PREFIX, WrittenMix, described, is_switch_day, parameters_of_mix, read_mixes
from fastsim.errors import InputError, quoted
from fastsim.execution.resimulate import mean_of_known
from fastsim.files.text import loose_name
from fastsim.files.validation import choose
from fastsim.findings.formatting import listed
from fastsim.fitting.populations import Answers, Populations, Start, outcomes_in
from fastsim.fitting.ranges import Ranges, Trials
from fastsim.fitting.targets import MOST_TARGETS
from fastsim.model.arrays import Array
from fastsim.stats.paired_tests import TOLERANCE

_GENERATIONS, _FRONT_STOPS, _FRONT_GENERATIONS, _FRONT_POINTS = 20, 6, 4, 23
OUT_OF_LIMITS = 1e9
_BETTER_HIGH = re.compile("(attending_|user_|nonuser_)?(happiness|self_reliance|sociability|closeness)")
_NUMBER = r"(?:\d{1,12}\.?\d*|\.\d+)"


class Limit(NamedTuple):
    outcome: str
    sign: int
    """1 for an upper limit, and -1 for a lower one."""
    condition: str | None
    """The limit is this condition's mean, if there is one, plus `offset`."""
    offset: float

    def __str__(self) -> str:
        shift = f" {'+' if self.offset > 0 else '-'} {math.fabs(self.offset):g}" * bool(self.offset)
        bound = f"{self.condition}{shift}" if self.condition else f"{self.offset:g}"
        return f"{self.outcome} {'<=' if self.sign > 0 else '>='} {bound}"


def read_limit(text: str, outcomes: Sequence[str], conditions: Sequence[str]) -> Limit:
    where = f"limit {quoted(str(text))}"
    if not (found := re.fullmatch(r"([^<>≤≥]+)([<>]=?|[≤≥])([^<>≤≥]+)", str(text)[:300])):
        raise InputError(
            f'{where}: write it like "absent <= 2", "ai_dependence <= none" or "happiness >= none - 0.05".'
        )
    outcome, bound = choose(found[1].strip(), outcomes, what="outcome", source=where), found[3].strip()
    sign, offset = 1 if found[2][0] in "<≤" else -1, 0.0
    if re.fullmatch(f"[+-]?{_NUMBER}", bound, re.ASCII):
        return Limit(outcome, sign, None, float(bound))
    shifted = re.fullmatch(rf"(.+?) *([+-]) *({_NUMBER})", bound, re.ASCII)
    if shifted and loose_name(bound) not in map(loose_name, conditions):
        bound, offset = shifted[1], float(shifted[2] + shifted[3])
    return Limit(outcome, sign, choose(bound, conditions, what="number or condition", source=where), offset)


class Goal(NamedTuple):
    condition: str
    outcome: str
    sign: int
    """1 to lower it, and -1 to raise it."""
    limits: Sequence[Limit]
    against: str
    """The front's other outcome."""
    start: str
    """What the condition is called as a rival, with the values that it had before the search."""
    ranges: Ranges


def read_goal(
    start: Start,
    minimize: str | None,
    maximize: str | None,
    limits: Sequence[str],
    condition: str | None,
    vary: Mapping[str, Sequence[float]] | None,
    against: str | None,
) -> tuple[Populations, Goal]:
    """Check the arguments of `search`. Nothing is simulated yet."""
    if (minimize is None) == (maximize is None):
        raise InputError("Name one outcome to minimize, or one to maximize.")
    design, condition = _policy(start.design, condition, vary is None)
    outcomes, texts = outcomes_in(design), [limits] if isinstance(limits, str) else list(limits)
    if isinstance(limits, Mapping) or len(texts) > MOST_TARGETS:
        raise InputError(f'limits must be a list of up to {MOST_TARGETS} texts, such as ["ai_dependence <= none"].')
    styles = [share.style for share in design.mix_of(condition)]
    conditions = list(dict.fromkeys([BASELINE, *styles, *design.conditions]))
    outcome = choose(str(minimize or maximize), outcomes, what="outcome", source="options")
    read = [read_limit(text, outcomes, conditions) for text in texts]
    others = [name for name in (*(limit.outcome for limit in read), "ai_dependence", "stress") if name != outcome]
    against = others[0] if against is None else choose(against, outcomes, what="outcome", source="against")
    if against == outcome:
        raise InputError(f'against is "{against}", the outcome that is searched on. Name another.')
    ranges = Ranges(_whole_mix(design, condition) if vary is None else vary, design, as_shares=True)
    own = (f"{PREFIX}{condition}.", f"{condition}.")
    of_conditions = (PREFIX, *(f"{name}." for name in design.policies))
    if idle := [name for name in ranges.names if name.startswith(of_conditions) and not name.startswith(own)]:
        raise InputError(f'vary: "{idle[0]}" is no parameter of the condition "{condition}". Remove it.')
    as_rival = f"{condition}, as written" if condition in start.design.conditions else "equal shares of all styles"
    goal = Goal(condition, outcome, 1 if minimize else -1, read, against, as_rival, ranges)
    return Populations(start, design, conditions), goal


def _policy(design: Design, condition: str | None, needs_mix: bool) -> tuple[Design, str]:
    """The condition to improve, which may be a new one."""
    if condition is not None:
        return design, choose(condition, design.conditions, what="condition", source="options")
    counseled = [name for name in design.conditions if name != BASELINE]
    tunable = [*design.mixes, *(name for name in design.policies if name in counseled)]
    if len(choices := tunable or counseled or [BASELINE]) == 1:
        return design, choices[0]
    if tunable or not needs_mix:
        raise InputError(f"Say which condition to improve, with --condition: {', '.join(choices)}.")
    styles = design.arms[DEFAULT_ARM].source.styles
    name = next(name for name in ("blend", *(f"blend {n}" for n in range(2, len(styles) + 2))) if name not in styles)
    mixes = read_mixes({name: WrittenMix(weights=dict.fromkeys(counseled, 1.0))}, counseled, "options")
    parameters = design.parameters | parameters_of_mix(name, mixes[name])
    return design.changed(conditions=(*design.conditions, name), mixes=mixes, parameters=parameters), name


def _whole_mix(design: Design, condition: str) -> dict[str, list[int]]:
    days = [1, design.parameters["days"] + 1]  # from the start, to never
    own = {n: days if is_switch_day(n) else [0, 1] for n in design.parameters if n.startswith(f"{PREFIX}{condition}.")}
    if (policy := design.policies.get(condition)) and policy.defaults:
        raise InputError(
            f"Give a range to each parameter of the policy {condition} that is to be tuned, as in "
            f"--vary {next(iter(policy.defaults))}=LOW:HIGH."
        )
    if not own:
        raise InputError(
            f'The condition "{condition}" has no weights or switch days to search. Give the design two styles or a '
            "mix, or name parameters with --vary."
        )
    return own


class Candidates:
    def __init__(self, populations: Populations, goal: Goal, answers: Answers) -> None:
        self.goal, self.design, self.ranges = goal, populations.design, goal.ranges
        self.seeds, self.seed = populations.start.seeds, populations.start.seed
        limited = [limit.outcome for limit in goal.limits]
        self.outcomes = list(dict.fromkeys([goal.outcome, goal.against, *limited, *self.design.shown_outcomes]))
        columns = [(name, None) for name in self.outcomes]
        self.run = partial(populations.run, seeds=self.seeds.search, columns=columns, answers=answers)
        self.written = {name: [self.design.parameters[name]] for name in self.ranges.names}
        self.rivals = [(0, name) for name in self.design.conditions]
        self.trials = Trials(self.ranges, self.tried)
        points = self.ranges.population() * (_GENERATIONS + 4) + 16 * _FRONT_STOPS * _FRONT_GENERATIONS
        populations.expected_runs = (points + 40 * len(self.rivals)) * len(self.seeds.search)
        rivals = self.run(self.written, self.rivals)
        self.reference, runs = mean_of_known(rivals, 1), np.concatenate(rivals)
        sds = np.sqrt(mean_of_known((runs - mean_of_known(runs, 0)) ** 2, 0))
        self._units = dict(zip(self.outcomes, np.where(sds > TOLERANCE, sds, 1), strict=True))
        own = [limit.sign for limit in goal.limits if limit.outcome == goal.against]
        self.against_sign = own[0] if own else -1 if _BETTER_HIGH.fullmatch(goal.against) else 1

    def tried(self, points: dict[str, list[Any]]) -> Array:
        cases = [(at, self.goal.condition) for at in range(len(next(iter(points.values()))))]
        return mean_of_known(self.run(points, cases), 1)

    def excess(self, limit: Limit, own: Array, rivals: Array) -> Array:
        """How far [outcome, ...] lies beyond a limit, given the rivals' values as [rival, outcome, ...]."""
        at = self.outcomes.index(limit.outcome)
        bound = limit.offset + (rivals[self.design.conditions.index(limit.condition), at] if limit.condition else 0)
        return np.asarray(limit.sign * (own[at] - bound))

    def cost(self, means: Array, limits: Sequence[Limit]) -> Array:
        """Any policy within the limits beats any outside them, of which the nearer is the better.

        Each excess counts in SDs of the rivals' classrooms, so that students and levels can be added.
        """
        excess = sum(
            np.maximum(0, self.excess(limit, means.T, self.reference)) / self._units[limit.outcome] for limit in limits
        )
        costs = np.where(excess <= TOLERANCE, self.goal.sign * means[:, 0], OUT_OF_LIMITS * (1 + excess))
        return np.nan_to_num(costs, nan=OUT_OF_LIMITS**3)

    def improve(self, limits: Sequence[Limit], size: int, generations: int) -> None:
        """Evolve the best of all that were tried."""
        cost = partial(self.cost, limits=limits)
        start = self.trials.points[np.resize(np.argsort(cost(self.trials.means), kind="stable"), size)]
        self.trials.evolve(cost, start, generations, seed=self.seed, settled=1e-4)

    def on_front(self, limits: Sequence[Limit]) -> Array:
        """The places of the trials that keep these limits, and that no other beats in both outcomes."""
        costs, other = self.cost(self.trials.means, limits), self.against_sign * self.trials.means[:, 1]
        order = np.lexsort((costs, other))
        order = order[(costs[order] < OUT_OF_LIMITS) & np.isfinite(other[order])]
        unbeaten: Array = order[costs[order] < np.minimum.accumulate(np.append(np.inf, costs[order]))[:-1]]
        return unbeaten

    def explore(self) -> tuple[int, Array]:
        """The places among the trials of the winner, and of some policies along the front."""
        goal, size = self.goal, self.ranges.population()
        one_high = np.eye(len(self.ranges))
        self.trials(np.vstack([one_high, 1 - one_high, 0 * one_high, self.ranges.spread(4 * size, self.seed)]))
        self.improve(goal.limits, size, _GENERATIONS)
        others = [limit for limit in goal.limits if limit.outcome != goal.against]
        if len(front := self.on_front(others)) > 1:
            first, last = self.trials.means[front[[0, -1]], 1]
            for stop in np.linspace(first, last, _FRONT_STOPS + 1)[1:].tolist():
                self.improve([*others, Limit(goal.against, self.against_sign, None, stop)], 16, _FRONT_GENERATIONS)
        if len(front := self.on_front(others)) > _FRONT_POINTS:
            means = self.trials.means[front, :2]
            along = (np.abs(means - means[0]) / np.ptp(means, axis=0)).sum(axis=1)  # from 0 to 2
            front = front[np.unique(np.abs(along - np.linspace(0, 2, _FRONT_POINTS)[:, None]).argmin(axis=1))]
        return self._winner(), front

    def _winner(self) -> int:
        """A whole number is preferred if it does as well, for a cap of 1.4 visits is one of 2."""
        cost = partial(self.cost, limits=self.goal.limits)
        best = self.trials.points[cost(self.trials.means).argmin()]
        for at in range(len(self.ranges)):
            near = np.vstack([self.ranges.whole_neighbours(best, at), best])
            best = near[cost(self.trials(near)).argmin()]
        return self.trials.place(best)

    def in_words(self, values: Mapping[str, Any]) -> str:
        name, design = self.goal.condition, self.design
        who = described(design.mix_at(name, design.parameters | dict(values))) if name in design.mixes else name
        others = [f"{key} = {value:.12g}" for key, value in values.items() if not key.startswith(PREFIX)]
        return who + f", with {listed(others)}" * bool(others)
