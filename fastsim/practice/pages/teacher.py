"""The teacher's pages, which open on the server's own computer alone, and the view of the class among them."""

from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from nicegui import APIRouter, app, ui

from fastsim.practice import review
from fastsim.practice.draft import Draft
from fastsim.practice.moves import CONSTRUCTIVE, GUIDES, Move
from fastsim.practice.pages.editor import Editor
from fastsim.practice.pages.projector import Invitation, Projector
from fastsim.practice.pages.widgets import button, confirm, link, live, open_page, sheet
from fastsim.practice.scenario import DATA
from fastsim.practice.session import Trainer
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
    def story(number: int) -> None:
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
            button(
                "End the lesson", partial(confirm, "End the lesson?", lost, "Not yet", "Erase all", trainer.end_lesson)
            )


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
        text(
            f"{len(reviews)} handed in, {len(set(reviews) - saved)} not saved yet" if reviews else "None yet", "strong"
        )
        text(", ".join(each.nickname for each in reviews))

    listing = box()
    save_button = button("Save all as one file", save)
    text("Learners hand in by choice, from their review. What is not saved is lost when the trainer stops.", "fine")
    with listing:
        live(lambda: (list(trainer.tally.reviews.values()), len(saved)), draw)
