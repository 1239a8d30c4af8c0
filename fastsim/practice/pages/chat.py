"""The group chat: its parts, which the projector and the editor show too, and a learner's paced scene."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from nicegui import background_tasks, ui

from fastsim.practice import rules, story
from fastsim.practice.game import Game, Line, Option, Turn
from fastsim.practice.pages.widgets import button, changing, help_button, portrait, refocus, secret_links
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, PRIVATE, Move, Role
from fastsim.practice.scenario import PARTS, Scenario
from fastsim.practice.session import LONGEST_MESSAGE, PACES, Player
from fastsim.web.widgets import box, heading, text

_DOUBLE_TAP_SECONDS = 0.45
"""However fast the pace, no choice appears so soon that the second half of a double tap would land on it."""


def title(game: Game, turn: Turn) -> None:
    heading(game.scenario.chat, "h1")
    progress = "Finished" if game.ending(turn) else f"Turn {turn.state.turn + 1} of {game.scenario.turns}"
    text(f"{progress} · {game.scenario.fill(story.ROLES[game.role][0])}", "fine")


def verdict_on(move: Move) -> str:
    return "right" if move in CONSTRUCTIVE else "wrong"


def roles(scenario: Scenario, chosen: Role, choose: Callable[[Role], object], question: str) -> None:
    with box("roles", role="group", aria_label=question):
        for role, (name, _) in story.ROLES.items():
            button(scenario.fill(name), partial(choose, role), "card", aria_pressed=role is chosen)


def whole_turn(game: Game, turn: Turn, undo: Callable[[], object] | None = None) -> None:
    coaching(game, turn, undo)
    for line in turn.replies:
        message(game, turn, line)
    if turn.notice:
        text(turn.notice, "aside notice")


def option_words(game: Game, option: Option, *, named: bool = False) -> None:
    move = option.judgement.moves[0]
    tags = [GUIDES[move].name] * named + [f"🔒 only to {game.scenario.cast.victim.name}"] * (move in PRIVATE)
    if tags:
        text(" · ".join(tags), "who")
    text(option.said or "Say nothing")


def ending(game: Game) -> None:
    told = story.told(game, game.current)
    with box(f"ending {game.ending(game.current)}"):
        heading(told.title)
        text(told.words)


def message(game: Game, turn: Turn, line: Line) -> None:
    character = game.scenario.character(line.who)
    with box(f"msg {line.who}{' private' * line.private}"):
        portrait(character.look, rules.emotions(turn.state)[line.who])
        with box("bubble"):
            text(character.name + " · 🔒 only to you" * line.private, "who")
            text(line.text, "words")


def own_message(said: str, private_to: str = "") -> None:
    if not said:
        text("You say nothing.", "aside")
        return
    with box("msg mine"), box("bubble"):
        if private_to:
            text(f"🔒 only to {private_to}", "who")
        text(said, "words")


def coaching(game: Game, turn: Turn, undo: Callable[[], object] | None) -> None:
    """The learner's message, with its scores, their reason and a better wording."""
    judgement = turn.judgement
    if judgement is None or turn.parent is None:
        return
    own_message(turn.said, game.scenario.cast.victim.name if turn.private else "")
    with box(f"coach {verdict_on(turn.moves[0])}"):
        with box("spread"):
            won = game.gems(turn) - game.gems(turn.parent)
            text(turn.move_names + (f"  {won:+d} 💎" if won else ""), "strong")
            if undo:
                button("↩ Rewind", undo, "link", aria_label=f"Rewind turn {turn.state.turn}")
        with box("scores"):
            for name, score in (("Constructive", judgement.constructive), ("Aggressive", judgement.aggressive)):
                with box(name.lower(), role="img", aria_label=f"{name}: {score} of 4"):
                    text(name)
                    text("●" * score + "○" * (4 - score), "dots")
        text(judgement.reason)
        if judgement.better:
            text(f"You could say: “{judgement.better}”", "better")


def cast(game: Game, turn: Turn) -> None:
    feelings, levels = rules.emotions(turn.state), turn.state.levels
    earlier = rules.emotions((turn.parent or turn).state)
    with box("faces"):
        for who in PARTS:
            character = game.scenario.character(who)
            with box(f"member {who}"):
                portrait(character.look, feelings[who], "changed" * (feelings[who] != earlier[who]))
                with box():
                    text(character.name, "who")
                    text(feelings[who], "feeling")
    victim = game.scenario.cast.victim.name
    with box("meters"):
        _meter("Crowd laughing", levels.crowd, "crowd")
        _meter("joy", levels.joy, "joy", f"{victim}'s ")
        _meter("trust", levels.trust, "trust", f"{victim}'s ")


def _meter(name: str, value: float, kind: str, whose: str = "") -> None:
    """Where a meter sits under its owner's face, `whose` is hidden."""
    with box(f"meter {kind}", role="meter", aria_label=whose + name, aria_valuenow=f"{value:.0f}"):
        text(whose, "whose")
        text(name, "what")
        with box("track"):
            box().style(f"width: {value:.0f}%")


class Frame:
    """The empty parts of a scene."""

    def __init__(self, **of_composer: str) -> None:
        with box("scene"):
            self.top = box("top", "header")
            self.cast = box("cast", tabindex="0", role="group", aria_label="How everyone feels")
            with box("talk"):
                # The outer box runs bottom-up, which keeps the newest message in view when a keyboard opens.
                with box("scroller", tabindex="0", role="group", aria_label="Chat"):
                    self.log = box("log", role="log")
                self.composer = box("composer", "div", **of_composer)


class Scene(Frame):
    def __init__(self, player: Player, game: Game) -> None:
        super().__init__(tabindex="-1")
        self.player, self.game = player, game
        self.busy, self.quiet_until = False, 0.0
        self._header()
        unseen, player.unseen = player.unseen, None
        *earlier, last = game.current.path
        with self.log:
            text(game.scenario.fill(game.scenario.background), "aside")
            for turn in earlier:
                self._whole(turn)
            if last is not unseen:
                self._whole(last)
        if last is unseen:
            self._draw_status(last.parent or last)
            background_tasks.create(self._reveal(last))
        else:
            self._settle()

    def _header(self) -> None:
        player = self.player
        with self.top:
            button("‹", changing(player, stage="pick"), "round", aria_label="Pick another chat")
            self.title = box("title")
            self.gems = text("", "gems")
            with box("round", "button", type="button", aria_label="Settings", aria_haspopup="dialog"):
                text("⋯")
                with ui.menu().props("role=dialog aria-label=Settings"), box("settings"):
                    text("Pace of messages", "strong")
                    paces = ui.toggle({pace: pace.capitalize() for pace in PACES}, value=player.pace)
                    paces.props("no-caps unelevated").bind_value_to(player, "pace").on_value_change(player.save)
                    private = ui.switch("Let them message me in private", value=player.private_messages)
                    private.bind_value_to(player, "private_messages").on_value_change(player.save)
                    secret_links(player)

    def _whole(self, turn: Turn) -> None:
        whole_turn(self.game, turn, partial(self._go_to, turn.parent))

    async def _reveal(self, turn: Turn) -> None:
        """Show a new turn one message at a time. It is already in the game, so a reload loses nothing."""
        self._hold()
        self.quiet_until = time.monotonic() + _DOUBLE_TAP_SECONDS
        with self.log:
            coaching(self.game, turn, partial(self._go_to, turn.parent))
        unread = turn.judgement.reason if turn.judgement else ""
        for line in turn.replies:
            if pause := PACES[self.player.pace] * min(3.0, 0.8 + len(unread) / 50):
                self._hold(f"{self.game.scenario.character(line.who).name} is typing…")
                await asyncio.sleep(pause)
            if self.log.is_deleted:
                return
            with self.log:
                message(self.game, turn, line)
            unread = line.text
        await asyncio.sleep(self.quiet_until - time.monotonic())
        if self.log.is_deleted:
            return
        with self.log:
            if turn.notice:
                text(turn.notice, "aside notice")
        self._settle()

    def _hold(self, why: str = "") -> None:
        self.busy = True
        with self.composer.clear():
            text(why, "typing")
            ui.run_javascript("trainer.follow()")

    def _draw_status(self, turn: Turn) -> None:
        with self.title.clear():
            title(self.game, turn)
        self.gems.text = f"💎 {self.game.gems(turn)}"
        with self.cast.clear():
            cast(self.game, turn)

    def _settle(self) -> None:
        self._draw_status(self.game.current)
        if self.player.waiting:
            self._hold("Reading your message…")
        else:
            self._draw_composer()
            self.log.client.run_javascript("trainer.follow()")

    def _draw_composer(self) -> None:
        player, game = self.player, self.game
        self.busy = False
        with self.composer.clear():
            if game.over:
                ending(game)
                button("See your review", changing(player, stage="review"), "btn primary next")
            else:
                self._tries()
                if player.notice:
                    # A message that got no score may be a call for help that nothing recognised.
                    with box("verdict wrong", role="status"):
                        text(player.notice)
                        with box("spread"):
                            text("Was it about real life? Please tell an adult you trust.", "strong")
                            help_button("Get help", "btn primary")
                if player.trainer.model and player.typing:
                    self._text_field()
                else:
                    self._options()
                self._tools()
            refocus()

    def _tries(self) -> None:
        """After a rollback: what earlier tries did from this very point."""
        here = self.game.current
        tried = [last for last in self.game.branches if here in last.path[:-1]]
        with box("tried") if tried else self.composer:
            for last in tried[-2:]:
                step = last.path[here.state.turn + 1]
                told = f"Try {self.game.branches.index(last) + 1}: {step.move_names} → "
                told += f"{self.game.scenario.cast.victim.name} felt {rules.emotions(step.state)['victim']}"
                button(told, partial(self._go_to, last), "link")

    def _options(self) -> None:
        with box("options"):
            for option in self.game.options()[self.player.hand]:
                move = option.judgement.moves[0]
                with button("", partial(self._choose, option), "option", data_move=move.value):
                    option_words(self.game, option, named=self.player.hints)

    def _text_field(self) -> None:
        player = self.player
        if player.hints:
            with box("hints"):
                for move in CONSTRUCTIVE:
                    with box():
                        text(GUIDES[move].name, "strong")
                        text(GUIDES[move].meaning)
        with box("write"):
            field = ui.input(placeholder="Type your message", value=player.draft)
            field.props(f"outlined rounded dense maxlength={LONGEST_MESSAGE} autocomplete=off")
            field.props["aria-label"] = "Your message"
            field.on_value_change(lambda event: setattr(player, "draft", event.value or ""))
            field.on("keydown.enter", self._send, args=[])
            button("Send", self._send, "btn primary")

    def _tools(self) -> None:
        player = self.player
        typing = bool(player.trainer.model and player.typing)

        def switch(name: str, value: object) -> None:
            if not self.busy:
                setattr(player, name, value)
                player.notice = "" if name == "typing" else player.notice
                player.save()
                self._draw_composer()

        with box("tools"):
            if not typing:
                button("More ideas", partial(switch, "hand", 1 - player.hand), "chip")
            if player.trainer.model:
                button("Pick a line" if typing else "Type it", partial(switch, "typing", not typing), "chip")
            button("Hints", partial(switch, "hints", not player.hints), "chip", aria_pressed=player.hints)
            silence = self.game.option(Move.STAY_SILENT)
            button("Say nothing", partial(self._choose, silence), "chip", data_move=Move.STAY_SILENT.value)

    def _ready(self) -> bool:
        """False for a second tap on a button, which can arrive before the first has removed it."""
        return not (self.busy or self.player.waiting or self.game.over or self.log.is_deleted)

    async def _choose(self, option: Option) -> None:
        if self._ready():
            await self._reveal(self.player.choose(self.game, option))

    async def _send(self) -> None:
        said = self.player.draft.strip()
        if not said or not self._ready():
            return
        self._hold("Reading your message…")
        with self.log, box("pending") as pending:
            own_message(said[:LONGEST_MESSAGE])
        turn = await self.player.say(self.game, said)
        if turn is None or self.log.is_deleted:
            self.player.redraw()
        else:
            pending.delete()
            await self._reveal(turn)

    def _go_to(self, turn: Turn | None) -> None:
        if turn and not self.player.waiting and time.monotonic() >= self.quiet_until:
            self.game.go_to(turn)
            changing(self.player, notice="", hand=0)()
