"""What the server holds during one lesson, for the class and for each learner, and which of it goes to the store."""

import math
import secrets
import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, Protocol, Self

from markupsafe import Markup
from pydantic import TypeAdapter

from fastsim.errors import InputError
from fastsim.practice.disclosure import discloses_harm, nickname_discloses_harm
from fastsim.practice.draft import Draft
from fastsim.practice.game import Game, Option, Turn
from fastsim.practice.help_text import HELP_TEXT
from fastsim.practice.llm import Model, NoAnswer, RealHarm, judge, one_line, voiced
from fastsim.practice.review import HandedIn, HandIn, handed_in
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import Scenario
from fastsim.practice.secret import Guesses, Secret, deal
from fastsim.practice.store import (
    KEPT_SECONDS,
    Record,
    Store,
    digest,
    dump_game,
    dump_scenario,
    load_game,
    load_scenario,
    story_key,
    turns_of,
)
from fastsim.practice.story import lessons
from fastsim.practice.vote import Vote

MOST_PLAYERS = 2_000
LONGEST_MESSAGE = 300
MOST_REVIEWS = 30
PACES = {"slow": 2.0, "normal": 1.0, "instant": 0.0}
NOT_A_MOVE = "That didn't change anything in the chat. Try saying something to one of them."
NOT_JUDGED = "The AI didn't answer, so your message wasn't scored. Pick the closest line, or go back to “Type it”."
NOT_SENT = "The connection was lost, and your last message wasn't sent. Type it again."

Stage = Literal["returning", "welcome", "learn", "pick", "scene", "review", "hand_in"]
HelpCause = Literal["asked", "typed"]
STAGE_NAMES: dict[Stage, str] = {
    "returning": "Arrived",
    "welcome": "Arrived",
    "learn": "Learn",
    "pick": "Try",
    "scene": "Try",
    "review": "Review",
    "hand_in": "Review",
}
"""As the teacher sees them. The help page lies over a stage and is none itself, so the counts point to nobody."""


class View(Protocol):
    """The page that a learner has open."""

    @property
    def is_connected(self) -> bool: ...

    def redraw(self) -> None: ...

    def take(self, player: "Player") -> None:
        """Show this player from now on."""

    def displace(self) -> None:
        """Another tab has taken over."""


@dataclass(eq=False, repr=False, kw_only=True)
class Progress:
    """All of a learner that goes to the store, beside the games. Nothing that they typed belongs here."""

    phone: str = ""
    """A digest of the token that the phone keeps, so that reading the store opens nobody's game."""
    secret: Secret = ("", "")
    knows_secret: bool = False
    is_teacher: bool = False
    seen: float = field(default_factory=time.time)
    stage: Stage = "welcome"
    lesson: int = 0
    answer: int | None = None
    picked: int = 0
    playing: int = 0
    role: Role = Role.VICTIMS_FRIEND
    pace: str = "normal"
    hints: bool = False
    private_messages: bool = False
    typing: bool = True
    hand: int = 0
    best: dict[str, int] = field(default_factory=dict)
    """The most gems of any finished try at each story. A record, never a sum, so replaying earns no more."""


_PROGRESS = TypeAdapter(Progress)


@dataclass(eq=False, repr=False)
class Player(Progress):
    trainer: "Trainer"
    key: str = field(default_factory=secrets.token_urlsafe)
    """The learner's tab keeps this, to get the games back after a reload."""
    token: str = ""
    view: View | None = None
    needs_help: bool = False
    """Whether the learner typed something worrying, and has yet to be shown the help page."""
    notice: str = ""
    draft: str = ""
    nickname: str = ""
    waiting: bool = False
    games: dict[int, Game] = field(default_factory=dict)
    """The last game of each scenario, by its number: two scenarios may have one title."""
    unseen: Turn | None = None
    """A turn whose messages are still to be shown one at a time."""
    tries_handed_in: dict[int, list[Turn]] = field(default_factory=dict)
    """By the game's seed: the last turn of each try, when its review was handed in."""

    def save(self) -> None:
        if self.key not in self.trainer.players:
            return
        self.seen = time.time()
        if self.has_progress:
            games = {number: self._dump(game) for number, game in self.games.items()}
            record = {"progress": _PROGRESS.dump_python(self, mode="json"), "games": games}
            self.trainer.store.put("learner", self.key, record)
        self.trainer.save()

    def _dump(self, game: Game) -> Record:
        tries, hand_in = self.tries_handed_in.get(game.seed, []), self.hand_ins.get(game.seed)
        shared = {turn for last in tries for turn in last.path} if hand_in and hand_in.with_typed else set()
        turns = turns_of(game)
        return dump_game(game, shared) | {"handed_in": [turns.index(last) for last in tries if last in turns]}

    @classmethod
    def load(cls, trainer: "Trainer", key: str, record: Record) -> Self:
        player = cls(trainer, key, **vars(_PROGRESS.validate_python(record["progress"])))
        player.picked = min(player.picked, len(trainer.scenarios) - 1)
        for number, stored in record["games"].items():
            game = player.games[int(number)] = load_game(stored)
            player.tries_handed_in[game.seed] = [turns_of(game)[index] for index in stored["handed_in"]]
        return player

    @property
    def game(self) -> Game | None:
        return self.games.get(self.playing)

    @property
    def begun(self) -> Game | None:
        """The picked scenario's game, if a move was made in it."""
        game = self.games.get(self.picked)
        return game if game and game.branches else None

    @property
    def best_gems(self) -> dict[int, int]:
        """By the scenario's number, for the stories that the class now has."""
        keys = (story_key(*numbered) for numbered in enumerate(self.trainer.scenarios))
        return {number: self.best[key] for number, key in enumerate(keys) if key in self.best}

    @property
    def has_progress(self) -> bool:
        return self.knows_secret or bool(self.games)

    @property
    def is_connected(self) -> bool:
        return self.view is not None and self.view.is_connected

    @property
    def is_held(self) -> bool:
        """Whether the teacher has the class's attention."""
        return not self.is_teacher and (self.trainer.paused or self.trainer.vote is not None)

    @property
    def _is_counted(self) -> bool:
        return not self.is_teacher and self.key in self.trainer.players

    @property
    def place(self) -> str:
        """What the browser's history holds of this screen."""
        if self.stage == "returning" or not (self.has_progress or self.is_teacher):
            return "welcome"
        return f"learn {self.lesson}" if self.stage == "learn" else self.stage

    def go_back_to(self, place: object) -> None:
        """Follow the browser's Back or Forward, if that screen can still be shown."""
        cards = {f"learn {number}": number for number in range(len(lessons()))}
        stages: list[Stage] = ["welcome", "pick"]
        if self.game:
            stages += ["scene", "review"] if self.game.branches else ["scene"]
        if self.is_held or not (self.has_progress or self.is_teacher):
            return
        if isinstance(place, str) and place in cards:
            self.stage, self.lesson, self.answer = "learn", cards[place], None
        else:
            self.stage = next((stage for stage in stages if stage == place), self.stage)

    def redraw(self) -> None:
        """Keep a change, and show it."""
        self.save()
        if self.view:
            self.view.redraw()

    def erase(self) -> None:
        """The open page, if there is one, starts over with a new player."""
        self.trainer.forget(self)
        self.trainer.save()
        self.redraw()

    def pass_on(self) -> None:
        """Leave the page to whoever comes next."""
        self.forget_unsent()
        if self.view:
            self.view.take(self.trainer.join(self.token))

    def claim_phone(self) -> None:
        """Somebody else may have left a game open in another tab."""
        for other in self.trainer.begun_on(self.phone):
            if other is not self and other.view:
                other.view.displace()

    def find_own(self, secret: Secret) -> "Player":
        """The game on this phone that has the secret. Raises `InputError` if there is none."""
        guesses = self.trainer.guesses[self.phone]
        if guesses.seconds_left:
            raise InputError(f"Too many wrong tries. Wait {math.ceil(guesses.seconds_left)} seconds, and try again.")
        for own in self.trainer.begun_on(self.phone):
            if own.secret == secret:
                own.forget_unsent()
                own.claim_phone()
                return own
        guesses.count_wrong()
        raise InputError("No game on this device has that secret.")

    def pick(self, number: int) -> None:
        self.picked = number
        if self.begun:
            self.role = self.begun.role

    def enter(self) -> None:
        """Begin a game of the picked scenario."""
        game = self.games[self.picked] = Game(self.trainer.scenarios[self.picked], self.role, secrets.randbits(32))
        self.resume(unseen=game.root)

    def resume(self, unseen: Turn | None = None) -> None:
        self.playing, self.unseen, self.role = self.picked, unseen, self.games[self.picked].role
        self.stage, self.notice, self.draft, self.hand = "scene", "", "", 0

    def forget_unsent(self) -> None:
        self.draft, self.nickname, self.notice = "", "", ""

    def count_help(self, cause: HelpCause) -> None:
        self.forget_unsent()
        if self._is_counted:
            self.trainer.tally.help[cause].add(digest(self.token + self.key))
            self.trainer.save()

    def _heard_of_harm(self) -> None:
        self.needs_help = True
        self.count_help("typed")

    @property
    def hand_ins(self) -> dict[int, HandIn]:
        """All that the teacher has of this learner, by the game's seed."""
        return {seed: hand_in for (key, seed), hand_in in self.trainer.tally.hand_ins.items() if key == self.key}

    def has_handed_in(self, game: Game) -> bool:
        """Whether the teacher has every turn of this game."""
        return game.seed in self.hand_ins and self.tries_handed_in[game.seed] == game.branches

    def hand_in(self, game: Game, *, with_typed: bool) -> None:
        """A copy of the review as it now is, in place of this game's earlier one. Raises `InputError` if refused."""
        if self.nickname.strip() and nickname_discloses_harm(self.nickname[:LONGEST_MESSAGE]):
            return self._heard_of_harm()
        if len(self.hand_ins.keys() - {game.seed}) >= MOST_REVIEWS:
            raise InputError(f"You have handed in {MOST_REVIEWS} reviews. Take one back first.")
        taken = [each.review.nickname for (key, _), each in self.trainer.tally.hand_ins.items() if key != self.key]
        review = handed_in(game, self.nickname, with_typed=with_typed, taken=taken)
        self.trainer.put_hand_in(self.key, game.seed, HandIn(review, with_typed))
        self.tries_handed_in[game.seed] = list(game.branches)
        self.save()

    def take_back(self, seed: int) -> None:
        self.trainer.put_hand_in(self.key, seed, None)
        self.tries_handed_in.pop(seed, None)
        self.save()

    def choose(self, game: Game, option: Option) -> Turn:
        return self._commit(game, game.draft(option.said, option.judgement, private_messages=self.private_messages))

    async def say(self, game: Game, text: str) -> Turn | None:
        """Play free text. Without a turn to show, the learner needs help or the notice says why not."""
        model, asked_at = self.trainer.model, game.current
        if model is None or self.waiting or game.over or self.needs_help:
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
            self._heard_of_harm()
            return None
        except NoAnswer:
            self.notice, self.typing = NOT_JUDGED, False
            return None
        finally:
            self.waiting = False
        return self._commit(game, turn) if game.current is asked_at else None

    def _commit(self, game: Game, turn: Turn) -> Turn:
        """A turn that was played before from the same point leads back into its try, and adds none."""
        if earlier := next((other for other in turns_of(game) if vars(other) == vars(turn)), None):
            game.go_to(turn := earlier)
        else:
            game.commit(turn)
        if self._is_counted:
            self.trainer.tally.moves.update(turn.moves)
        self.notice, self.draft, self.hand = "", "", 0
        for number, own in self.games.items():
            if own is game and game.over:
                story = story_key(number, game.scenario)
                self.best[story] = max(game.gems(turn), self.best.get(story, 0))
        self.save()
        return turn


@dataclass
class Tally:
    """What the teacher may know of the class. Only a review that was handed in says anything of one learner."""

    moves: Counter[Move] = field(default_factory=Counter)
    help: defaultdict[HelpCause, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each cause, a mark of each learner who was shown the help page. Nothing in the store tells whose it is."""
    hand_ins: dict[tuple[str, int], HandIn] = field(default_factory=dict)
    """By the player's key and the game's seed, so that one game's review never replaces another's."""

    @property
    def reviews(self) -> list[HandedIn]:
        return [each.review for each in self.hand_ins.values()]

    @property
    def helped(self) -> tuple[int, int]:
        return len(self.help["asked"]), len(self.help["typed"])

    @property
    def unsaved(self) -> int:
        return sum(not each.saved for each in self.hand_ins.values())


class Trainer:
    def __init__(self, scenarios: list[Scenario], model: Model | None = None) -> None:
        self.originals, self.model = scenarios, model
        self.help_text, self.pace, self.store = HELP_TEXT, "normal", Store()
        self.players: dict[str, Player] = {}
        self._begin_lesson()
        self._restore_stories({})

    def _begin_lesson(self) -> None:
        self.paused, self.tally = False, Tally()
        self.vote: Vote | None = None
        self.guesses: defaultdict[str, Guesses] = defaultdict(Guesses)

    def _restore_stories(self, records: dict[str, Record]) -> None:
        """An edit belongs to the scenario that it began from, which another command may not offer."""
        self.scenarios = list(self.originals)
        """The stories that the class has."""
        self.drafts = list(map(Draft, self.originals))
        for number, original in enumerate(self.originals):
            if record := records.get(story_key(number, original)):
                self.scenarios[number], self.drafts[number] = load_scenario(record["used"]), Draft.load(record["draft"])

    def keep_in(self, store: Store) -> None:
        """Go on with the lesson that the store holds, and keep every change there."""
        self.store = store
        self._restore_stories(store.read("story"))
        for record in store.read("class").values():
            self.paused, self.vote = record["paused"], record["vote"] and Vote.load(record["vote"])
            self.tally.moves.update({Move(move): count for move, count in record["moves"].items()})
            for cause, marks in record["help"].items():
                self.tally.help[cause].update(marks)
        for name, record in store.read("review").items():
            key, seed = name.split()
            review = HandedIn(**record["review"] | {"body": Markup(record["review"]["body"])})
            self.tally.hand_ins[key, int(seed)] = HandIn(review, record["with_typed"], record["saved"])
        self.players = {key: Player.load(self, key, record) for key, record in store.read("learner").items()}

    def save(self) -> None:
        """The state of the class, together with all else that was put in the store."""
        record = {
            "paused": self.paused,
            "vote": self.vote and self.vote.dump(),
            "moves": self.tally.moves,
            "help": {cause: sorted(marks) for cause, marks in self.tally.help.items() if marks},
        }
        self.store.put("class", "", record if any(record.values()) else None)
        self.store.commit()

    def save_stories(self) -> None:
        for number, original in enumerate(self.originals):
            record = {"used": dump_scenario(self.scenarios[number]), "draft": self.drafts[number].dump()}
            self.store.put("story", story_key(number, original), record if self.is_edited(number) else None)
        self.save()

    def put_hand_in(self, key: str, seed: int, hand_in: HandIn | None) -> None:
        if hand_in:
            self.tally.hand_ins[key, seed] = hand_in
        else:
            self.tally.hand_ins.pop((key, seed), None)
        self.store.put("review", f"{key} {seed}", asdict(hand_in) if hand_in else None)

    def mark_reviews_saved(self) -> None:
        for (key, seed), hand_in in self.tally.hand_ins.items():
            self.put_hand_in(key, seed, replace(hand_in, saved=True))
        self.save()

    @property
    def learners(self) -> list[Player]:
        return [player for player in self.players.values() if not player.is_teacher]

    @property
    def phones_present(self) -> int:
        return len({player.phone for player in self.learners if player.is_connected})

    def begun_on(self, phone: str) -> list[Player]:
        return [player for player in self.learners if player.phone == phone and player.has_progress]

    def join(self, token: str = "", *, is_teacher: bool = False) -> Player:
        """A new learner on the phone that keeps `token`. Those long gone are dropped, or those with least to lose."""
        gone = [player for player in self.players.values() if not player.is_connected]
        for player in sorted(gone, key=lambda player: (player.has_progress, player.seen)):
            if len(self.players) >= MOST_PLAYERS or time.time() - player.seen > KEPT_SECONDS:
                self.forget(player)
        others = [] if is_teacher else self.begun_on(digest(token))
        player = Player(self, token=token, phone=digest(token), pace=self.pace, is_teacher=is_teacher)
        player.secret = deal([other.secret for other in others])
        player.stage = "returning" if others else "welcome"
        self.players[player.key] = player
        return player

    def forget(self, player: Player) -> None:
        self.players.pop(player.key, None)
        self.store.put("learner", player.key, None)

    def stages(self) -> dict[str, int]:
        """How many learners are at each stage, and how many have begun but have no page open."""
        counts = dict.fromkeys([*STAGE_NAMES.values(), "Away"], 0)
        for player in self.learners:
            if player.is_connected or player.has_progress:
                counts[STAGE_NAMES[player.stage] if player.is_connected else "Away"] += 1
        return counts

    def announce(self, phone: str | None = None) -> None:
        """Keep a change to the class, and show it on every phone, or in all the tabs of this one."""
        self.save()
        for player in self.learners:
            if player.view and phone in (None, player.phone):
                player.view.redraw()

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self.announce()

    def play_together(self, game: Game | None) -> None:
        self.vote = Vote(game) if game else None
        self.announce()

    def is_edited(self, number: int) -> bool:
        original, draft = self.originals[number], self.drafts[number]
        return draft.is_changed or not original == draft.base == self.scenarios[number]

    def use_story(self, number: int, scenario: Scenario) -> None:
        self.scenarios[number] = scenario
        self.save_stories()
        for player in list(self.players.values()):
            if player.stage == "pick":
                player.redraw()

    def end_lesson(self, *, keep_stories: bool = False) -> None:
        """Erase every game, count and review, for the next class."""
        players, self.players = self.players, {}
        self._begin_lesson()
        if not keep_stories:
            self._restore_stories({})
        self.store.clear()
        self.save_stories()
        for player in players.values():
            player.redraw()
