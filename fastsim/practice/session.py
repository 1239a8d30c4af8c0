"""What the server holds for the class, and for each learner. All of it lives in memory only."""

import secrets
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from fastsim.errors import InputError
from fastsim.practice.disclosure import HELP_TEXT, discloses_harm
from fastsim.practice.game import Game, Option, Turn
from fastsim.practice.llm import Model, NoAnswer, RealHarm, judge, one_line, voiced
from fastsim.practice.review import HandedIn, handed_in
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import Scenario
from fastsim.practice.story import lessons

LONGEST_MESSAGE = 300
MOST_SESSIONS = 2_000
MOST_REVIEWS = 30
KEPT_SECONDS = 12 * 3600
LETTERS = "ABCDE"
PACES = {"slow": 2.0, "normal": 1.0, "instant": 0.0}
NOT_A_MOVE = "That didn't change anything in the chat. Try saying something to one of them."
NOT_JUDGED = "The AI didn't answer, so your message wasn't scored. Pick the closest line to go on, or send it again."

Stage = Literal["welcome", "learn", "pick", "scene", "review", "hand_in", "help"]
HelpCause = Literal["asked", "typed"]
STAGE_NAMES: dict[Stage, str] = {
    "welcome": "Arrived",
    "learn": "Learn",
    "pick": "Try",
    "scene": "Try",
    "review": "Review",
    "hand_in": "Review",
}
"""As the teacher sees them. The help page is not among them, so that the counts point to nobody."""


class View(Protocol):
    """The page that a learner has open."""

    @property
    def is_connected(self) -> bool: ...

    def redraw(self) -> None: ...

    def displace(self) -> None:
        """Another tab has taken the session over."""


@dataclass
class Tally:
    """What the teacher may know of the class. Only a review that was handed in says anything of one learner."""

    moves: Counter[Move] = field(default_factory=Counter)
    help: Counter[HelpCause] = field(default_factory=Counter)
    """How many learners have been shown the help page, for each cause."""
    reviews: dict[tuple[str, int], HandedIn] = field(default_factory=dict)
    """By the session's key and the game's seed, so that one game's review never replaces another's."""


class Vote:
    """One scene that the class plays together, by a vote on each turn."""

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


@dataclass
class Trainer:
    scenarios: list[Scenario]
    model: Model | None = None
    help_text: str = HELP_TEXT
    pace: str = "normal"
    paused: bool = False
    vote: Vote | None = None
    tally: Tally = field(default_factory=Tally)
    sessions: dict[str, "Session"] = field(default_factory=dict)

    def join(self) -> "Session":
        """A new learner. Those long gone are dropped, and past the limit, those with least to lose."""
        gone = [session for session in self.sessions.values() if not session.is_connected]
        for session in sorted(gone, key=lambda session: (session.has_progress, session.seen)):
            if len(self.sessions) >= MOST_SESSIONS or time.time() - session.seen > KEPT_SECONDS:
                del self.sessions[session.key]
        session = Session(self, self.pace)
        self.sessions[session.key] = session
        return session

    def stages(self) -> dict[str, int]:
        """How many learners are at each stage, and how many have begun but have no page open."""
        counts = dict.fromkeys([*STAGE_NAMES.values(), "Away"], 0)
        for session in self.sessions.values():
            if session.is_connected:
                counts[STAGE_NAMES[session.before_help if session.stage == "help" else session.stage]] += 1
            elif session.has_progress:
                counts["Away"] += 1
        return counts

    def redraw_all(self) -> None:
        """Whoever is reading the help page is left in peace."""
        for session in self.sessions.values():
            if session.stage != "help":
                session.redraw()

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self.redraw_all()

    def play_together(self, game: Game | None) -> None:
        self.vote = Vote(game) if game else None
        self.pause(False)

    def end_lesson(self) -> None:
        """Erase every game, count and review, for the next class."""
        self.paused, self.vote, self.tally = False, None, Tally()
        for session in list(self.sessions.values()):
            session.erase()


@dataclass(eq=False, repr=False)
class Session:
    trainer: Trainer
    pace: str
    key: str = field(default_factory=secrets.token_urlsafe)
    """The learner's browser keeps this, to get the session back."""
    seen: float = field(default_factory=time.time)
    view: View | None = None
    stage: Stage = "welcome"
    before_help: Stage = "welcome"
    help_causes: set[HelpCause] = field(default_factory=set)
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
    nickname: str = ""
    waiting: bool = False
    playing: int = 0
    games: dict[int, Game] = field(default_factory=dict)
    """The last game of each scenario, by its number: two scenarios may have one title."""
    unseen: Turn | None = None
    """A turn whose messages are still to be shown one at a time."""
    best: dict[int, int] = field(default_factory=dict)
    """The most gems of any finished try at each scenario. A record, never a sum, so replaying earns no more."""
    tries_handed_in: dict[int, list[Turn]] = field(default_factory=dict)
    """By the game's seed: the last turn of each try, when its review was handed in."""

    @property
    def game(self) -> Game | None:
        return self.games.get(self.playing)

    @property
    def begun(self) -> Game | None:
        """The picked scenario's game, if a move was made in it."""
        game = self.games.get(self.picked)
        return game if game and game.branches else None

    @property
    def has_progress(self) -> bool:
        return bool(self.games or self.lesson or self.stage != "welcome")

    @property
    def is_connected(self) -> bool:
        return self.view is not None and self.view.is_connected

    @property
    def is_held(self) -> bool:
        """Whether the teacher has the class's attention."""
        return self.trainer.paused or self.trainer.vote is not None

    @property
    def place(self) -> str:
        """What the browser's history holds of this screen."""
        return f"learn {self.lesson}" if self.stage == "learn" else self.stage

    def go_back_to(self, place: object) -> None:
        """Follow the browser's Back or Forward, if that screen can still be shown."""
        cards = {f"learn {number}": number for number in range(len(lessons()))}
        stages: list[Stage] = ["welcome", "pick"]
        if self.game:
            stages += ["scene", "review"] if self.game.branches else ["scene"]
        if self.is_held:
            self.stage = self.before_help if self.stage == "help" else self.stage
        elif isinstance(place, str) and place in cards:
            self.stage, self.lesson, self.answer = "learn", cards[place], None
        else:
            self.stage = next((stage for stage in stages if stage == place), self.stage)

    def redraw(self) -> None:
        if self.view:
            self.view.redraw()

    def erase(self) -> None:
        """The open page, if there is one, starts over with a new session."""
        self.trainer.sessions.pop(self.key, None)
        self.redraw()
        self.view = None

    def enter(self) -> None:
        """Begin a game of the picked scenario."""
        game = self.games[self.picked] = Game(self.trainer.scenarios[self.picked], self.role, secrets.randbits(32))
        self.resume(unseen=game.root)

    def resume(self, unseen: Turn | None = None) -> None:
        self.playing, self.unseen = self.picked, unseen
        self.stage, self.notice, self.draft, self.hand = "scene", "", "", 0

    def show_help(self, cause: HelpCause) -> None:
        self.trainer.tally.help[cause] += cause not in self.help_causes
        self.help_causes.add(cause)
        if self.stage != "help":
            self.before_help, self.stage = self.stage, "help"

    @property
    def reviews(self) -> dict[int, HandedIn]:
        """All that the teacher has of this learner, by the game's seed."""
        return {seed: review for (key, seed), review in self.trainer.tally.reviews.items() if key == self.key}

    def has_handed_in(self, game: Game) -> bool:
        """Whether the teacher has every turn of this game."""
        return game.seed in self.reviews and self.tries_handed_in[game.seed] == game.branches

    def hand_in(self, game: Game, *, with_typed: bool) -> None:
        """A copy of the review as it now is, in place of this game's earlier one. Raises `InputError` if refused."""
        if len(self.reviews.keys() - {game.seed}) >= MOST_REVIEWS:
            raise InputError(f"You have handed in {MOST_REVIEWS} reviews. Take one back first.")
        reviews = self.trainer.tally.reviews
        taken = [review.nickname for (key, _), review in reviews.items() if key != self.key]
        reviews[self.key, game.seed] = handed_in(game, self.nickname, with_typed=with_typed, taken=taken)
        self.tries_handed_in[game.seed] = list(game.branches)

    def take_back(self, seed: int) -> None:
        self.trainer.tally.reviews.pop((self.key, seed), None)
        self.tries_handed_in.pop(seed, None)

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
            written = replace(game.draft(text, judgement, private_messages=self.private_messages), typed=True)
            turn = await voiced(model, game.scenario, chat, written)
        except RealHarm:
            self.draft, self.notice = "", ""
            self.show_help("typed")
            return None
        except NoAnswer:
            self.notice, self.typing = NOT_JUDGED, False
            return None
        finally:
            self.waiting = False
        return self._commit(game, turn) if game.current is asked_at else None

    def _commit(self, game: Game, turn: Turn) -> Turn:
        game.commit(turn)
        self.trainer.tally.moves.update(turn.moves)
        self.notice, self.draft, self.hand = "", "", 0
        for number, own in self.games.items():
            if own is game and game.over:
                self.best[number] = max(game.gems(turn), self.best.get(number, 0))
        return turn
