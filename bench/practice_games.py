"""Print random games of the bystander trainer, for a reader to mark each reply that misses its line.

python -m bench.practice_games SCENARIO FIRST_SEED GAMES
"""

import sys
from itertools import count
from random import Random

from fastsim.practice import rules, story
from fastsim.practice.game import Game
from fastsim.practice.rules import CONSTRUCTIVE, HARMFUL, Move, Role
from fastsim.practice.scenario import load

GOOD, BAD = CONSTRUCTIVE, (*HARMFUL, Move.STAY_SILENT)
HABITS = (GOOD, tuple(Move), GOOD, tuple(Move), (*BAD, *BAD, *GOOD), BAD)

scenario, first_seed, games = load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
numbers = count(1)
print(f"# {scenario.title}\n\n{scenario.fill(scenario.background)}")
for seed in range(first_seed, first_seed + games):
    luck = Random(f"{scenario.title} {seed}")
    game = Game(scenario, luck.choice(list(Role)), seed)
    while not game.over:
        option = game.option(luck.choice(HABITS[seed % len(HABITS)]))
        game.commit(game.draft(option.said, option.judgement, private_messages=seed % 5 == 0))
    print(f"\n## Game {seed}. You are: {scenario.fill(story.ROLES[game.role][0])}")
    for turn in game.current.path:
        if turn.parent:
            print(f"\nYou{f' (only to {scenario.cast.victim.name})' * turn.private}: {turn.said or '(say nothing)'}")
        for line in turn.replies:
            number = f"[{next(numbers)}] " if turn.parent else ""
            name, face = scenario.character(line.who).name, rules.emotions(turn.state)[line.who]
            print(f"  {number}{name} ({face}{', only to you' * line.private}): {line.text}")
    print("\nEnding: {}. {}".format(*story.told(game, game.current)))
    print("Faces:", *(f"{scenario.character(who).name} {face}." for who, face in rules.emotions(turn.state).items()))
