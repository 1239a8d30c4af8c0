"""The teacher's pages, which open on the server's own computer alone: the view of the class, and the projector."""

import secrets
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

import segno
from fastapi import Depends, HTTPException, Request
from nicegui import APIRouter, app, ui

from fastsim.practice import review, story
from fastsim.practice.game import Game
from fastsim.practice.pages import chat
from fastsim.practice.pages.editor import Draft, Editor
from fastsim.practice.pages.widgets import button, confirm, in_turn, link, live, open_page, sheet
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, Move, Role
from fastsim.practice.scenario import DATA
from fastsim.practice.session import LETTERS, Trainer, Vote
from fastsim.web.server import network_addresses
from fastsim.web.widgets import box, heading, text


def is_teachers_computer(request: Request) -> bool:
    """By the connection's own address. The Host must agree, or a proxy on this computer would let everyone in."""
    host = urlsplit(f"//{request.headers.get('host', '')}").hostname
    return request.client is not None and request.client.host == "127.0.0.1" and host in ("127.0.0.1", "localhost")


def _only_the_teacher(request: Request) -> None:
    if not is_teachers_computer(request):
        raise HTTPException(403, "This page opens only on the teacher's computer, at the address that fastsim printed.")


def add_pages(trainer: Trainer, *, classroom: bool) -> None:
    router = APIRouter(prefix="/teacher", dependencies=[Depends(_only_the_teacher)])
    invitation, drafts = Invitation(classroom), [Draft(scenario) for scenario in trainer.scenarios]

    @router.page("", title="The teacher's view")
    def desk() -> None:
        with open_page("teacher"):
            _desk(trainer, invitation)

    @router.page("/projector", title="The projector")
    def projector() -> None:
        Projector(trainer, invitation, open_page("projector"))

    @router.page("/story/{number}", title="Change names and story")
    def editor(number: int) -> None:
        if not 1 <= number <= len(drafts):
            raise HTTPException(404, "There is no such scenario.")
        with open_page("teacher"):
            Editor(trainer, number - 1, drafts[number - 1])

    @router.page("/plan", title="A lesson plan for 45 minutes")
    def plan() -> None:
        with open_page("teacher"):
            with sheet("wide"):
                ui.markdown((DATA / "lesson-plan.md").read_text(encoding="utf-8"), sanitize=False).classes("plan")
            with box("footer"), box("actions"):
                link("‹ The teacher's view", "/teacher")
                button("Print", lambda: ui.run_javascript("window.print()"), "btn primary")

    app.include_router(router)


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


def _desk(trainer: Trainer, invitation: Invitation) -> None:
    with box("stages", "header"):
        heading("The teacher's view", "h1")
        with box("actions"):
            live(lambda: trainer.paused, partial(_pause_button, trainer))
            link("Open the projector", "/teacher/projector", target="_blank")
            link("Lesson plan", "/teacher/plan")
    with sheet("panels"):
        with _panel("Join"):
            invitation.draw(choosing=True)
        with _panel("Where the class is"):
            live(lambda: (trainer.stages(), trainer.paused, trainer.vote), lambda: _stages(trainer))
        with _panel("Moves chosen"):
            live(lambda: dict(trainer.tally.moves), lambda: _moves(trainer))
        with _panel("Real help"):
            live(lambda: dict(trainer.tally.help), lambda: _help(trainer))
        with _panel("Reviews handed in"):
            _reviews(trainer)
        with _panel("Before and after"):
            text("Change names and story:", "fine")
            for number, scenario in enumerate(trainer.scenarios, start=1):
                link(scenario.title, f"/teacher/story/{number}", "link")
            link("Play as a learner", "/")
            lost = "Every game, count and review is erased, for the next class. Save the reviews first."
            end = partial(confirm, "End the lesson?", lost, "Not yet", "Erase all", trainer.end_lesson)
            button("End the lesson", end)


def _panel(title: str) -> ui.element:
    with box("briefing", "section", aria_label=title) as panel:
        heading(title)
    return panel


def _pause_button(trainer: Trainer) -> None:
    words = "Resume for all" if trainer.paused else "Pause for all"
    button(words, partial(trainer.pause, not trainer.paused), "btn primary next")


def _bars(counts: Mapping[str, int], kind: Callable[[str], str] = lambda name: "") -> None:
    for name, count in counts.items():
        with box(f"bar {kind(name)}", data_name=name):
            text(name)
            with box("track"):
                box().style(f"width: {100 * count / max(1, *counts.values()):.0f}%")
            text(f"{count:,}", "count")


def _stages(trainer: Trainer) -> None:
    _bars(trainer.stages())
    text("Away: the phone is asleep or the tab is closed. The game is kept.", "fine")
    if trainer.paused:
        text("The class is paused.", "verdict wrong")
    elif trainer.vote:
        text("The class is playing together. Stop that on the projector's page.", "verdict right")


def _moves(trainer: Trainer) -> None:
    helpful = {GUIDES[move].name for move in CONSTRUCTIVE}
    counts = {GUIDES[move].name: trainer.tally.moves[move] for move in Move}
    _bars(counts, lambda name: "right" if name in helpful else "wrong")
    text("In learners' own games, rewound turns included.", "fine")


def _help(trainer: Trainer) -> None:
    counts = trainer.tally.help
    with box("verdict wrong" if counts.total() else "", role="status"):
        text(f"Learners who asked for help: {counts['asked']}", "strong")
        if trainer.model:
            text(f"Learners who may have typed a disclosure: {counts['typed']}", "strong")
    text(
        "You never see who or what, and learners are told so. Some press out of curiosity, and a 0 does not mean that "
        "all is well. Tell the whole class where to find you afterwards. Keep this page off the projector.",
        "fine",
    )


def _reviews(trainer: Trainer) -> None:
    saved: set[review.HandedIn] = set()

    def save() -> None:
        saved.update(reviews := list(trainer.tally.reviews.values()))
        ui.download.content(review.class_document(reviews), "class-reviews.html", "text/html")

    def draw() -> None:
        reviews = review.in_order(trainer.tally.reviews.values())
        save_button.props["disabled"] = not reviews
        unsaved = len(set(reviews) - saved)
        text(f"{len(reviews)} handed in, {unsaved} not saved yet" if reviews else "None yet", "strong")
        text(", ".join(each.nickname for each in reviews))

    listing = box()
    save_button = button("Save all as one file", save)
    text("Learners hand in by choice, from their review. What is not saved is lost when the trainer stops.", "fine")
    with listing:
        live(lambda: (list(trainer.tally.reviews.values()), len(saved)), draw)


class Projector:
    """What the whole room may see: the code to join, and the scene that the class plays. Never a count of help."""

    def __init__(self, trainer: Trainer, invitation: Invitation, frame: ui.element) -> None:
        self._trainer, self._invitation = trainer, invitation
        self._scenario, self._role = 0, Role.CLASS_LEADER
        with frame:
            self._look = live(self._state, self._draw)

    def _state(self) -> object:
        vote = self._trainer.vote
        return self._scenario, self._role, self._trainer.paused, vote and (vote, vote.game.current, vote.hand)

    def _then_redraw(self, action: Callable[[], object]) -> Callable[[], None]:
        return in_turn(action, self._trainer.redraw_all, lambda: self._look())  # `_look` is unset in the first draw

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
                    action = partial(pick, "_scenario", number)
                    button(other.title, action, "card", aria_pressed=number == self._scenario)
                with box("roles", role="group", aria_label="The class plays"):
                    for role, (name, _) in story.ROLES.items():
                        action = partial(pick, "_role", role)
                        button(scenario.fill(name), action, "card", aria_pressed=role is self._role)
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
                    chat.title(game, game.current)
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
            play = self._then_redraw(partial(vote.play, index))
            with button("", play, "card", data_move=option.judgement.moves[0].value):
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
