"""The search itself: policies that are tried in its own classrooms and answers, its winner, and its front."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastsim.design.mixes import (
    BASELINE,
    PREFIX,
    described,
)
from fastsim.execution.resimulate import mean_of_known
from fastsim.findings.formatting import listed
from fastsim.fitting.held_out import held_out
from fastsim.fitting.limits import Limit
from fastsim.fitting.populations import Populations, Seeds
from fastsim.fitting.ranges import Ranges, Trials
from fastsim.model.arrays import Array
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.stats.paired_tests import TOLERANCE

_GENERATIONS, _FRONT_STOPS, _FRONT_GENERATIONS, _FRONT_POINTS = 20, 6, 4, 23
OUT_OF_LIMITS = 1e9
_BETTER_HIGH = ("happiness", "self_reliance", "sociability", "closeness")


@dataclass(frozen=True)
class Goal:
    condition: str
    outcome: str
    sign: int
    """1 to lower it, and -1 to raise it."""
    limits: Sequence[Limit]
    against: str
    """The front's other outcome."""
    start: str
    """What the condition is called as a rival, with the values that it had before the search."""


class Candidates:
    def __init__(self, populations: Populations, ranges: Ranges, goal: Goal, seeds: Seeds, seed: int) -> None:
        self.populations, self.ranges, self.goal, self.seeds, self.seed = populations, ranges, goal, seeds, seed
        self.design, self.answers = populations.design, held_out(populations)
        limited = [limit.outcome for limit in goal.limits]
        self.outcomes = list(dict.fromkeys([goal.outcome, goal.against, *limited, *STUDY_OUTCOMES]))
        self.run = partial(populations.run, columns=[(name, None) for name in self.outcomes])
        self.written = {name: [self.design.parameters[name]] for name in ranges.names}
        self.rivals = [(0, name) for name in self.design.conditions]
        self.trials = Trials(ranges, self.tried)
        points = ranges.population() * (_GENERATIONS + 4) + 16 * _FRONT_STOPS * _FRONT_GENERATIONS
        populations.expected_runs = (points + 40 * len(self.rivals)) * len(seeds.search)
        self.reference = mean_of_known(
            self.run(self.written, self.rivals, seeds.search, answers=self.answers.search), 1
        )
        own = [limit.sign for limit in goal.limits if limit.outcome == goal.against]
        self.against_sign = own[0] if own else -1 if goal.against.endswith(_BETTER_HIGH) else 1

    def tried(self, points: dict[str, list[Any]]) -> Array:
        cases = [(at, self.goal.condition) for at in range(len(next(iter(points.values()))))]
        return mean_of_known(self.run(points, cases, self.seeds.search, answers=self.answers.search), 1)

    def bound(self, limit: Limit, rivals: Array) -> Array:
        """From the rivals' values as [rival, ..., outcome]."""
        own: Array = rivals[
            self.design.conditions.index(limit.condition or BASELINE), ..., self.outcomes.index(limit.outcome)
        ]
        return (own if limit.condition else np.zeros_like(own)) + limit.offset

    def cost(self, means: Array, limits: Sequence[Limit]) -> Array:
        """Any policy within the limits beats any outside them, of which the nearer is the better."""
        excess = np.zeros(len(means))
        for limit in limits:
            over = limit.sign * (means[:, self.outcomes.index(limit.outcome)] - self.bound(limit, self.reference))
            excess += np.maximum(0, over)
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
        self.trials(np.vstack([np.eye(len(self.ranges)), self.ranges.spread(4 * size, self.seed)]))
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
        return int(self.cost(self.trials.means, goal.limits).argmin()), front

    def in_words(self, values: Mapping[str, Any]) -> str:
        name, design = self.goal.condition, self.design
        who = described(design.mix_at(name, design.parameters | dict(values))) if name in design.mixes else name
        others = [f"{key} = {value:.3g}" for key, value in values.items() if not key.startswith(PREFIX)]
        return who + f", with {listed(others)}" * bool(others)
