"""Scripted learners, for seeing whether a scenario can be won and rewards the right things."""

from dataclasses import dataclass
from itertools import cycle
from random import Random
from statistics import fmean

from fastsim.practice import rules
from fastsim.practice.game import Game
from fastsim.practice.rules import CONSTRUCTIVE, Ending, Move, Role
from fastsim.practice.scenario import Scenario

UNHELPFUL = {"silent": Move.STAY_SILENT, "aggressive": Move.ATTACK, "joins in": Move.JOIN_IN}
ONE_MOVE = {f"{move.replace('_', ' ')} only": move for move in CONSTRUCTIVE}
LEARNERS = {name: [move] for name, move in (UNHELPFUL | ONE_MOVE).items()} | {"mixed": list(CONSTRUCTIVE)}
"""Each learner's moves. It goes round them in a random order, with no eye on the state."""


@dataclass(frozen=True)
class Outcome:
    """Means over the seeds. `backed_down` and `best_ending` are shares of them."""

    learner: str
    joy: float
    trust: float
    gems: float
    backed_down: float
    best_ending: float

    @property
    def wellbeing(self) -> float:
        return (self.joy + self.trust) / 2


def play_all(scenario: Scenario, role: Role, seeds: int) -> list[Outcome]:
    """Every learner on seeds 1 to `seeds`. A seed deals each of them the same luck and the same wordings."""
    return [_outcome(name, scenario, role, seeds) for name in LEARNERS]


def _outcome(name: str, scenario: Scenario, role: Role, seeds: int) -> Outcome:
    known, start, ends = LEARNERS[name], scenario.start.state(), []
    for seed in range(1, seeds + 1):
        game, moves = Game(scenario, role, seed), cycle(Random(f"mixed {seed}").sample(known, len(known)))
        while not game.over:
            game.play(next(moves))
        ends.append(game.current.state)
    return Outcome(
        name,
        fmean(end.levels.joy for end in ends),
        fmean(end.levels.trust for end in ends),
        fmean(rules.gems(start, end) for end in ends),
        fmean(end.backed_down for end in ends),
        fmean(rules.ending(start, end) is Ending.TURNED_AROUND for end in ends),
    )


def faults(outcomes: list[Outcome]) -> list[str]:
    """What these outcomes show to be wrong with the scenario's balance."""
    by_name = {outcome.learner: outcome for outcome in outcomes}
    pairs = [("mixed", name) for name in ONE_MOVE] + [(good, bad) for good in ONE_MOVE for bad in UNHELPFUL]
    found = [f'"{a}" does no better than "{b}"' for a, b in pairs if by_name[a].wellbeing <= by_name[b].wellbeing]
    if not by_name["mixed"].best_ending:
        found.insert(0, "mixed play never reaches the best ending")
    return found
