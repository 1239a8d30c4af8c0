"""The teacher's pages, which open on the server's own computer alone: the view of the class, and the projector."""

import secrets
from collections import Counter
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

import segno
from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse
from nicegui import APIRouter, app, ui

from fastsim.practice import review
from fastsim.practice.game import Game, Option
from fastsim.practice.pages import chat
from fastsim.practice.pages.editor import Editor
from fastsim.practice.pages.widgets import button, confirm, in_turn, link, live, open_page, script_button, sheet
from fastsim.practice.rules import GUIDES, Move, Role
from fastsim.practice.scenario import DATA, Scenario
from fastsim.practice.session import Trainer
from fastsim.practice.store import digest
from fastsim.practice.vote import LETTERS, Vote
from fastsim.web.server import network_addresses
from fastsim.web.widgets import box, heading, text

_RELOAD_ON_CHANGE = """setInterval(() => fetch(location.pathname).then((got) => got.text())
  .then((page) => page.includes("%s") || location.reload(), () => {}), 3000)"""
"""So that an open tab does not go on showing words that were taken back."""


def is_teachers_computer(request: Request) -> bool:
    """By the connection's own address. The Host must agree, or a proxy on this computer would let everyone in."""
    host = urlsplit(f"//{request.headers.get('host', '')}").hostname
    return request.client is not None and request.client.host == "127.0.0.1" and host in ("127.0.0.1", "localhost")


def only_the_teacher(request: Request) -> None:
    if not is_teachers_computer(request):
        raise HTTPException(403, "This page opens only on the teacher's computer, at the address that fastsim printed.")


def add_pages(trainer: Trainer, *, classroom: bool) -> None:
    router = APIRouter(prefix="/teacher", dependencies=[Depends(only_the_teacher)])
    invitation = Invitation(classroom)

    @router.page("", title="The teacher's view")
    def desk() -> None:
        with open_page("teacher"):
            _desk(trainer, invitation)

    @router.page("/projector", title="The projector")
    def projector() -> None:
        Projector(trainer, invitation, open_page("projector"))

    @router.page("/story/{number}", title="Change names and story")
    def editor(number: int) -> None:
        if not 1 <= number <= len(trainer.scenarios):
            raise HTTPException(404, "There is no such scenario.")
        with open_page("teacher"):
            Editor(trainer, number - 1)

    @router.get("/reviews")
    async def reviews() -> HTMLResponse:
        page = review.class_document(trainer.tally.reviews)
        watching = page.replace("</main></html>", f"</main><script>{_RELOAD_ON_CHANGE % digest(page)}</script></html>")
        return HTMLResponse(watching, headers={"cache-control": "no-store"})

    @router.page("/plan", title="A lesson plan for 45 minutes")
    def plan() -> None:
        with open_page("teacher"):
            with sheet("wide"):
                ui.markdown((DATA / "lesson-plan.md").read_text(encoding="utf-8"), sanitize=False).classes("plan")
            with box("footer"), box("actions"):
                link("‹ The teacher's view", "/teacher")
                script_button("Print", "window.print()", "btn primary")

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

    def _code(self, addresses: list[str], choosing: bool, chosen: str) -> None:
        address = chosen if chosen in addresses else addresses[0]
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
    live(lambda: trainer.store.fault, _store_fault)
    with sheet("panels"):
        with _panel("Join"):
            invitation.draw(choosing=True)
        with _panel("Where the class is"):
            live(lambda: (trainer.stages(), trainer.paused, trainer.vote), lambda now: _stages(*now))
        with _panel("Moves chosen"):
            live(lambda: trainer.tally.moves.copy(), _moves)
        with _panel("Real help"):
            live(lambda: trainer.tally.helped, partial(_help, trainer))
        with _panel("Reviews handed in"):
            _reviews(trainer)
        with _panel("Before and after"):
            text("Change names and story:", "fine")
            live(lambda: list(trainer.scenarios), _story_links)
            link("Play as a learner", "/teacher/play")
            button("End the lesson", partial(_ask_to_end, trainer))
            text("Until you end it, the lesson is kept on this computer, even if the trainer stops.", "fine")


def _store_fault(fault: str) -> None:
    if fault:
        warning = f"The lesson is not being kept ({fault}). Save the reviews before you stop the trainer."
        text(warning, "verdict wrong").props("role=alert")


def _story_links(scenarios: list[Scenario]) -> None:
    for number, scenario in enumerate(scenarios, start=1):
        link(scenario.title, f"/teacher/story/{number}", "link")


def _counted(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"


def _ask_to_end(trainer: Trainer) -> None:
    tally, edited = trainer.tally, sum(map(trainer.is_edited, range(len(trainer.scenarios))))
    games = sum(len(player.games) for player in trainer.learners)
    lost = (
        f"This erases all counts, {_counted(games, 'game', 'games')} and "
        f"{_counted(len(tally.hand_ins), 'review', 'reviews')}, {tally.unsaved} not saved yet."
    )
    actions: dict[str, Callable[[], object]] = {"Erase all": trainer.end_lesson}
    if edited:
        lost += f" Your changes to {_counted(edited, 'story', 'stories')} go too, unless you keep them."
        actions = {"Erase, but keep my stories": partial(trainer.end_lesson, keep_stories=True)} | actions
    confirm("End the lesson?", lost, "Not yet", actions)


def _panel(title: str) -> ui.element:
    with box("briefing", "section", aria_label=title) as panel:
        heading(title)
    return panel


def _pause_button(trainer: Trainer, paused: bool) -> None:
    button("Resume for all" if paused else "Pause for all", partial(trainer.pause, not paused), "btn primary next")


def _bar(name: str, count: int, most: int, kind: str = "") -> None:
    with box(f"bar {kind}", data_name=name):
        text(name)
        with box("track"):
            box().style(f"width: {100 * count / max(1, most):.0f}%")
        text(f"{count:,}", "count")


def _stages(counts: dict[str, int], paused: bool, vote: Vote | None) -> None:
    for name, count in counts.items():
        _bar(name, count, max(counts.values()))
    text("Away: the phone is asleep or the tab is closed. The game is kept.", "fine")
    if paused:
        text("The class is paused.", "verdict wrong")
    elif vote:
        text("The class is playing together. Stop that on the projector's page.", "verdict right")


def _moves(counts: Counter[Move]) -> None:
    for move in Move:
        _bar(GUIDES[move].name, counts[move], max(counts.values(), default=0), chat.verdict_on(move))
    text("In learners' own games, rewound turns included.", "fine")


def _help(trainer: Trainer, counts: tuple[int, int]) -> None:
    asked, typed = counts
    with box("verdict wrong" if asked or typed else "", role="status"):
        text(f"Learners who asked for help: {asked}", "strong")
        if trainer.model or typed:
            text(f"Learners who may have typed a disclosure: {typed}", "strong")
    text(
        "You never see who or what, and learners are told so. Some press out of curiosity, and a 0 does not mean that "
        "all is well. Tell the whole class where to find you afterwards. Keep this page off the projector.",
        "fine",
    )


def _reviews(trainer: Trainer) -> None:
    def save() -> None:
        ui.download.content(review.class_document(trainer.tally.reviews), "class-reviews.html", "text/html")
        trainer.mark_reviews_saved()

    def draw(hand_ins: list[review.HandIn]) -> None:
        text(f"{len(hand_ins)} handed in, {trainer.tally.unsaved} not saved yet" if hand_ins else "None yet", "strong")
        with box("nicknames"):
            for number, each in enumerate(review.in_order(trainer.tally.reviews), start=1):
                link(each.nickname, f"/teacher/reviews#review-{number}", "link", target="_blank")
        save_button.props["disabled"] = not hand_ins

    listing = box()
    save_button = button("Save all as one file", save)
    text("Learners hand in by choice, from their review. Press a nickname to read one.", "fine")
    with listing:
        live(lambda: list(trainer.tally.hand_ins.values()), draw)


class Projector:
    """What the whole room may see: the code to join, and the scene that the class plays. Never a count of help."""

    def __init__(self, trainer: Trainer, invitation: Invitation, frame: ui.element) -> None:
        self._trainer, self._invitation = trainer, invitation
        self._scenario, self._role = 0, Role.CLASS_LEADER
        with frame:
            self._look = live(self._state, lambda _: self._scene(trainer.vote) if trainer.vote else self._lobby())

    def _state(self) -> object:
        trainer, vote = self._trainer, self._trainer.vote
        if vote:
            return trainer.paused, vote, vote.game.current, vote.hand, vote.closed
        return trainer.paused, list(trainer.scenarios), self._scenario, self._role

    def _then_redraw(self, action: Callable[[], object]) -> Callable[[], None]:
        return in_turn(action, self._trainer.announce, lambda: self._look())  # `_look` is unset in the first draw

    def _pause_notice(self) -> None:
        if self._trainer.paused:
            with box("verdict wrong spread"):
                text("The class is paused, so phones show no ballot.")
                button("Resume for all", self._then_redraw(partial(self._trainer.pause, False)))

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
                live(lambda: trainer.phones_present, lambda count: text(f"{count} here", "strong"))
            with box("briefing"):
                heading("Play one scene together")
                for number, other in enumerate(trainer.scenarios):
                    action = partial(pick, "_scenario", number)
                    button(other.title, action, "card", aria_pressed=number == self._scenario)
                chat.roles(scenario, self._role, partial(pick, "_role"), "The class plays")
                button("Start the vote", start, "btn primary")
                text("Every phone turns into a ballot. Learners' own games wait for them.", "fine")
                self._pause_notice()

    def _scene(self, vote: Vote) -> None:
        game = vote.game
        stop = self._then_redraw(partial(self._trainer.play_together, None))
        frame = chat.Frame(role="group", aria_label="The vote", tabindex="0")
        with frame.top:
            with box("title"):
                chat.title(game, game.current)
            text(f"💎 {game.gems(game.current)}", "gems")
            lost = "This scene is erased, and learners go back to their own games."
            ask = partial(confirm, "Stop playing together?", lost, "Keep playing", {"Stop": stop})
            button("Back to own games", ask, "chip")
        with frame.cast:
            chat.cast(game, game.current)
            with box("latecomers"):
                self._invitation.draw()
        with frame.log:
            self._chat(vote)
        with frame.composer:
            self._pause_notice()
            if game.over:
                chat.ending(game)
            else:
                self._poll(vote)

    def _chat(self, vote: Vote) -> None:
        game, lost = vote.game, "The votes on this turn, and on all after it, are erased."
        text(game.scenario.fill(game.scenario.background), "aside")
        for turn in game.current.path:
            votes, voters = vote.counted.get(turn, (0, 0))
            if voters:
                text(f"{votes} of {voters} voted for:", "aside")
            rewind = self._then_redraw(partial(vote.go_to, turn.parent or turn))
            chat.whole_turn(game, turn, partial(confirm, "Rewind?", lost, "Keep playing", {"Erase and rewind": rewind}))

    def _poll(self, vote: Vote) -> None:
        trainer, leaders = self._trainer, vote.leaders if vote.closed else []

        def play(option: Option) -> Callable[[], None]:
            return self._then_redraw(partial(vote.play, option))

        def status(counts: tuple[int, int]) -> None:
            words = f"{counts[0]} of {max(counts)} have voted."
            letters = " and ".join(LETTERS[index] for index in leaders)
            if vote.closed:
                tie = f" A tie between {letters}: pick one above."
                words += {0: " Pick a line above.", 1: f" {letters} wins."}.get(len(leaders), tie)
            text(words, "strong").props("role=status")

        def offer_others() -> None:
            offer = self._then_redraw(vote.offer_others)
            if vote.ballots:
                lost = f"This erases {_counted(len(vote.ballots), 'vote', 'votes')}, and the class votes again."
                confirm("Show other lines?", lost, "Keep the votes", {"Erase the votes": offer})
            else:
                offer()

        with box("spread"):
            heading("What should we say?")
            button("Other ideas", offer_others, "chip")
        for index, option in enumerate(vote.options):
            move = option.judgement.moves[0].value
            with button("", play(option), "card" + " leader" * (index in leaders), data_move=move) as card:
                text(LETTERS[index], "letter")
                with box("words"):
                    chat.option_words(vote.game, option)
                text(str(vote.tally[index]) * vote.closed, "count")
            card.props["disabled"] = not vote.closed
        live(lambda: (len(vote.ballots), trainer.phones_present), status)
        if not vote.closed:
            button("Show the votes", self._then_redraw(vote.close), "btn primary next")
        elif len(leaders) == 1:
            button("Play the winner", play(vote.options[leaders[0]]), "btn primary next")
