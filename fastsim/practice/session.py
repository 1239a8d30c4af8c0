"""What the server holds for the class, and for each learner. All of it lives in memory only."""

import copy
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fastsim.practice.disclosure import discloses_harm
from fastsim.practice.game import Game, Option, Turn
from fastsim.practice.helplines import HELP_TEXT
from fastsim.practice.llm import Model, NoAnswer, RealHarm, judge, one_line, voiced
from fastsim.practice.rules import Role
from fastsim.practice.scenario import Scenario

LONGEST_MESSAGE = 300
PACES = {"slow": 2.0, "normal": 1.0, "instant": 0.0}
NOT_A_MOVE = "That didn't change anything in the chat. Try saying something to one of them."
NOT_JUDGED = "The AI didn't answer, so your message wasn't scored. Pick the closest line to go on, or send it again."

Stage = Literal["welcome", "learn", "pick", "scene", "review", "help", "edit"]


@dataclass
class Trainer:
    scenarios: list[Scenario]
    model: Model | None = None
    help_text: str = HELP_TEXT
    pace: str = "normal"


@dataclass(eq=False, repr=False)
class Session:
    trainer: Trainer
    pace: str
    tab: str | None = None
    stage: Stage = "welcome"
    before_help: Stage = "welcome"
    lesson: int = 0
    answer: int | None = None
    picked: int = 0
    role: Role = Role.VICTIMS_FRIEND
    hints: bool = False
    private_messages: bool = False
    typing: bool = True
    hand: int = 0
    notice: str = ""
    draft: str = ""
    waiting: bool = False
    game: Game | None = None
    games: dict[str, Game] = field(default_factory=dict)
    """The last game of each scenario, by its title."""
    edited: dict[str, Any] | None = None
    """The teacher's changes to a scenario, until they are used or cancelled."""
    unseen: Turn | None = None
    """A turn whose messages are still to be shown one at a time."""
    best: dict[str, int] = field(default_factory=dict)
    """The most gems of any finished try at each scenario. A record, never a sum, so replaying earns no more."""
    redraw: Callable[[], None] = lambda: None
    """Draws the page that the learner has open now, which a reload replaces."""

    def copied_to(self, tab: str | None) -> "Session":
        """For a duplicated or restored tab, which goes on from the same place without moving the first."""
        games = {title: copy.copy(game) for title, game in self.games.items()}
        for each in games.values():
            each.branches = list(each.branches)
        game, edited = self.game and games[self.game.scenario.title], copy.deepcopy(self.edited)
        return replace(self, tab=tab, game=game, games=games, edited=edited, best=dict(self.best), waiting=False)

    @property
    def begun(self) -> Game | None:
        """The picked scenario's game, if a move was made in it."""
        game = self.games.get(self.trainer.scenarios[self.picked].title)
        return game if game and game.branches else None

    def enter(self, game: Game | None = None) -> None:
        """Go back to a game, or begin a new one."""
        self.game = game or Game(self.trainer.scenarios[self.picked], self.role, secrets.randbits(32))
        self.games[self.game.scenario.title] = self.game
        self.stage, self.notice, self.draft, self.hand = "scene", "", "", 0
        self.unseen = None if game else self.game.root

    def show_help(self) -> None:
        if self.stage != "help":
            self.before_help, self.stage = self.stage, "help"

    def choose(self, game: Game, option: Option) -> Turn:
        return self._commit(game, game.draft(option.said, option.judgement, private_messages=self.private_messages))

    async def say(self, game: Game, text: str) -> Turn | None:
        """Play free text. Without a turn to show, the stage is now "help" or the notice says why not."""
        model, asked_at = self.trainer.model, game.current
        if model is None or self.waiting or game.over or self.stage != "scene":
            return None
        self.waiting = True
        try:
            if discloses_harm(text[: 20 * LONGEST_MESSAGE]):  # far more than the page sends, and quick to read
                raise RealHarm
            text = one_line(text)[:LONGEST_MESSAGE]
            chat = game.transcript()
            judgement = await judge(model, game.scenario, chat, text)
            if not judgement.counted:
                self.notice = NOT_A_MOVE
                return None
            written = game.draft(text, judgement, private_messages=self.private_messages)
            turn = await voiced(model, game.scenario, chat, written)
        except RealHarm:
            self.draft, self.notice = "", ""
            self.show_help()
            return None
        except NoAnswer:
            self.notice, self.typing = NOT_JUDGED, False
            return None
        finally:
            self.waiting = False
        return self._commit(game, turn) if game.current is asked_at else None

    def _commit(self, game: Game, turn: Turn) -> Turn:
        game.commit(turn)
        self.notice, self.draft, self.hand = "", "", 0
        if game.over:
            self.best[game.scenario.title] = max(game.gems(turn), self.best.get(game.scenario.title, 0))
        return turn
