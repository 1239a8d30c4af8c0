"""One scene that the class plays together, by a vote on each turn."""

from collections import Counter

from fastsim.practice.game import Game, Option, Turn
from fastsim.practice.moves import Move

LETTERS = "ABCDE"


class Vote:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.counted: dict[Turn, tuple[int, int]] = {}
        """For each turn that was played: the votes for its message, and all the votes."""
        self._open(hand=0)

    def _open(self, hand: int) -> None:
        self.hand = hand
        self.options: list[Option] = [*self.game.options()[hand], self.game.option(Move.STAY_SILENT)]
        self.ballots: dict[str, int] = {}
        """Each learner's pick, by the key of their session. It lasts for one turn, and only sums are shown."""
        self.revealed = False

    def cast(self, key: str, option: Option) -> None:
        """A later vote replaces the learner's earlier one. One for a line that is no longer on offer is dropped."""
        if not self.game.over and any(option is offered for offered in self.options):
            self.ballots[key] = self.options.index(option)

    @property
    def tally(self) -> list[int]:
        counts = Counter(self.ballots.values())
        return [counts[index] for index in range(len(self.options))]

    @property
    def leaders(self) -> list[int]:
        """The options with the most votes: none before any vote, and several in a tie."""
        tally = self.tally
        return [index for index, count in enumerate(tally) if count and count == max(tally)]

    def play(self, index: int) -> None:
        option = self.options[index]
        self.game.commit(turn := self.game.draft(option.said, option.judgement))
        self.counted[turn] = self.tally[index], len(self.ballots)
        self._open(hand=0)

    def offer_others(self) -> None:
        self._open(1 - self.hand)

    def go_to(self, turn: Turn) -> None:
        self.game.go_to(turn)
        self._open(hand=0)
