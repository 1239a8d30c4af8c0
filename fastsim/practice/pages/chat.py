"""The parts of a chat that a learner's scene, the projector and the editor's preview all show."""

from collections.abc import Callable

from fastsim.practice import rules
from fastsim.practice.endings import told
from fastsim.practice.game import Game, Line, Option, Turn
from fastsim.practice.moves import CONSTRUCTIVE, GUIDES, PRIVATE
from fastsim.practice.pages.widgets import button, portrait
from fastsim.practice.scenario import PARTS
from fastsim.web.widgets import box, heading, text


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
    title, words = told(game, game.current)
    with box(f"ending {game.ending(game.current)}"):
        heading(title)
        text(words)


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
    with box("coach " + ("right" if turn.moves[0] in CONSTRUCTIVE else "wrong")):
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
        _meter(f"{victim}'s joy", levels.joy, "joy")
        _meter(f"{victim}'s trust", levels.trust, "trust")


def _meter(name: str, value: float, kind: str) -> None:
    with box(f"meter {kind}", role="meter", aria_label=name, aria_valuenow=f"{value:.0f}"):
        text(name)
        with box("track"):
            box().style(f"width: {value:.0f}%")
