"""One scene that the class plays together, by a vote on each turn."""

from collections import Counter
from typing import Self

from fastsim.practice.game import Game, Option, Turn
from fastsim.practice.rules import Move
from fastsim.practice.store import Record, dump_game, load_game, turns_of

LETTERS = "ABCDE"


class Vote:
    def __init__(self, game: Game, hand: int = 0) -> None:
        self.game = game
        self.counted: dict[Turn, tuple[int, int]] = {}
        """For each turn that was played: the votes for its message, and all the votes."""
        self._open(hand)

    def _open(self, hand: int) -> None:
        self.hand = hand
        self.options: list[Option] = [*self.game.options()[hand], self.game.option(Move.STAY_SILENT)]
        self.ballots: dict[str, int] = {}
        """Each phone's pick. It lasts for one turn, and only sums are shown."""
        self.closed = False
        """The votes are hidden until the vote is closed, so that nobody just follows the crowd."""

    def _offers(self, option: Option) -> bool:
        """False for a tap that was meant for an earlier turn."""
        return not self.game.over and any(option is offered for offered in self.options)

    def cast(self, phone: str, option: Option) -> None:
        """A later vote replaces the phone's earlier one."""
        if self._offers(option) and not self.closed:
            self.ballots[phone] = self.options.index(option)

    def close(self) -> None:
        self.closed = True

    @property
    def tally(self) -> list[int]:
        counts = Counter(self.ballots.values())
        return [counts[index] for index in range(len(self.options))]

    @property
    def leaders(self) -> list[int]:
        """The options with the most votes: none before any vote, and several in a tie."""
        tally = self.tally
        return [index for index, count in enumerate(tally) if count and count == max(tally)]

    def play(self, option: Option) -> None:
        if self._offers(option) and self.closed:
            self.game.commit(turn := self.game.draft(option.said, option.judgement))
            self.counted[turn] = self.tally[self.options.index(option)], len(self.ballots)
            self._open(hand=0)

    def offer_others(self) -> None:
        self._open(1 - self.hand)

    def go_to(self, turn: Turn) -> None:
        self.game.go_to(turn)
        self._open(hand=0)

    def dump(self) -> Record:
        return {
            "game": dump_game(self.game),
            "counted": [self.counted.get(turn) for turn in turns_of(self.game)],
            "hand": self.hand,
            "ballots": self.ballots,
            "closed": self.closed,
        }

    @classmethod
    def load(cls, record: Record) -> Self:
        vote = cls(load_game(record["game"]), record["hand"])
        counted = zip(turns_of(vote.game), record["counted"], strict=True)
        vote.counted = {turn: tuple(votes) for turn, votes in counted if votes}
        vote.ballots, vote.closed = record["ballots"], record["closed"]
        return vote
