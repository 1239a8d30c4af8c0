"""What the whole room may see: the code to join, and the scene that the class plays together. Never a count of help."""

import secrets
from collections.abc import Callable
from functools import partial

import segno
from nicegui import ui

from fastsim.practice import story
from fastsim.practice.game import Game
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import button, confirm, live, sheet
from fastsim.practice.rules import Role
from fastsim.practice.session import Trainer
from fastsim.practice.vote import LETTERS, Vote
from fastsim.web.server import network_addresses
from fastsim.web.widgets import box, heading, text


class Invitation:
    """The address at which phones join. A computer may have several, and only the teacher can tell which one works."""

    def __init__(self, classroom: bool) -> None:
        self._classroom, self._chosen = classroom, ""

    def draw(self, *, choosing: bool = False) -> None:
        addresses = network_addresses(ui.context.client.request.scope["server"][1])
        if not self._classroom:
            text("Only this computer can play. For phones to join, start the trainer with:")
            text("fastsim practice --classroom", "address")
        elif not addresses:
            text("This computer is on no network. Connect it to the one that the phones use, and reload this page.")
        else:
            live(lambda: self._chosen, partial(self._code, addresses, choosing))

    def _code(self, addresses: list[str], choosing: bool) -> None:
        address = self._chosen if self._chosen in addresses else addresses[0]
        box("qr", "img", src=segno.make_qr(address).svg_data_uri(light="#fff"), alt=f"QR code for {address}")
        text(address, "address")
        text("Phones must be on the same network as this computer.", "fine")
        for other in addresses * choosing:
            if other != address:
                button(f"Can't they connect? Try {other}", partial(setattr, self, "_chosen", other), "link")


class Projector:
    def __init__(self, trainer: Trainer, invitation: Invitation, frame: ui.element) -> None:
        self._trainer, self._invitation = trainer, invitation
        self._scenario, self._role = 0, Role.CLASS_LEADER
        with frame:
            self._look = live(self._state, self._draw)

    def _state(self) -> object:
        vote = self._trainer.vote
        return self._scenario, self._role, self._trainer.paused, vote and (vote, vote.game.current, vote.hand)

    def _then_redraw(self, action: Callable[[], object]) -> Callable[[], None]:
        def act() -> None:
            action()
            self._trainer.redraw_all()
            self._look()

        return act

    def _draw(self) -> None:
        if self._trainer.vote:
            self._scene(self._trainer.vote)
        else:
            self._lobby()

    def _lobby(self) -> None:
        trainer = self._trainer
        scenario = trainer.scenarios[self._scenario]

        def pick(name: str, value: object) -> None:
            setattr(self, name, value)
            self._look()

        def start() -> None:
            trainer.play_together(Game(trainer.scenarios[self._scenario], self._role, secrets.randbits(32)))
            self._look()

        with sheet("panels"):
            with box("briefing joining"):
                heading("Scan to join", "h1")
                self._invitation.draw()
                live(self._present, lambda: text(f"{self._present()} here", "strong"))
            with box("briefing"):
                heading("Play one scene together")
                for number, other in enumerate(trainer.scenarios):
                    button(
                        other.title, partial(pick, "_scenario", number), "card", aria_pressed=number == self._scenario
                    )
                with box("roles", role="group", aria_label="The class plays"):
                    for role, (name, _) in story.ROLES.items():
                        button(
                            scenario.fill(name), partial(pick, "_role", role), "card", aria_pressed=role is self._role
                        )
                button("Start the vote", start, "btn primary")
                text("Every phone turns into a ballot. Learners' own games wait for them.", "fine")

    def _present(self) -> int:
        return sum(session.is_connected for session in self._trainer.sessions.values())

    def _scene(self, vote: Vote) -> None:
        game, scenario = vote.game, vote.game.scenario
        stop = self._then_redraw(partial(self._trainer.play_together, None))
        with box("scene"):
            with box("top", "header"):
                with box("title"):
                    heading(scenario.chat, "h1")
                    progress = "Finished" if game.over else f"Turn {game.current.state.turn + 1} of {scenario.turns}"
                    text(f"{progress} · {scenario.fill(story.ROLES[game.role][0])}", "fine")
                text(f"💎 {game.gems(game.current)}", "gems")
                lost = "This scene is erased, and learners go back to their own games."
                ask = partial(confirm, "Stop playing together?", lost, "Go on", "Stop", stop)
                button("Back to own games", stop if game.over else ask, "chip")
            with box("cast", tabindex="0", role="group", aria_label="How everyone feels"):
                chat.cast(game, game.current)
            with box("scroller", tabindex="0", role="group", aria_label="Chat"), box("log", role="log"):
                text(scenario.fill(scenario.background), "aside")
                for turn in game.current.path:
                    votes, voters = vote.counted.get(turn, (0, 0))
                    if voters:
                        text(f"{votes} of {voters} voted for:", "aside")
                    chat.whole_turn(game, turn, self._then_redraw(partial(vote.go_to, turn.parent or turn)))
            with box("composer", tabindex="0", role="group", aria_label="The vote"):
                if game.over:
                    chat.ending(game)
                else:
                    self._poll(vote)

    def _poll(self, vote: Vote) -> None:
        """The votes are hidden until the teacher shows them, so that nobody just follows the crowd."""

        def play_winner() -> None:
            if len(leaders := vote.leaders) == 1:
                vote.play(leaders[0])

        def count(index: int) -> None:
            text(str(vote.tally[index]) * vote.revealed, "count")

        def status() -> None:
            leaders = " and ".join(LETTERS[index] for index in vote.leaders)
            words = f"{len(vote.ballots)} of {max(self._present(), len(vote.ballots))} have voted."
            if vote.revealed and len(vote.leaders) != 1:
                words += f" A tie between {leaders}: pick one above." if leaders else " Pick a line above."
            text(words, "strong").props("role=status")

        def next_step() -> None:
            if not vote.revealed:
                button("Show the votes", partial(setattr, vote, "revealed", True), "btn primary next")
            elif len(vote.leaders) == 1:
                button("Play the winner", self._then_redraw(play_winner), "btn primary next")

        heading("What should we say?")
        for index, option in enumerate(vote.options):
            with button(
                "", self._then_redraw(partial(vote.play, index)), "card", data_move=option.judgement.moves[0].value
            ):
                text(LETTERS[index], "letter")
                with box("words"):
                    chat.option_words(vote.game, option)
                live(lambda: vote.revealed and vote.tally, partial(count, index))
        live(lambda: (vote.tally, vote.revealed, self._present()), status)
        with box("actions"):
            if self._trainer.paused:
                button("Resume for all", self._then_redraw(partial(self._trainer.pause, False)), "btn primary next")
            live(lambda: (vote.revealed, vote.revealed and len(vote.leaders) == 1), next_step)
            button("Other ideas", self._then_redraw(vote.offer_others))
