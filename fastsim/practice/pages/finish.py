"""The two ways out of a scene: the review, and the help text."""

from functools import partial

from nicegui import ui

from fastsim.practice import review
from fastsim.practice.game import Game, Turn
from fastsim.practice.helplines import with_links
from fastsim.practice.pages.widgets import button, changing, portrait, stages
from fastsim.practice.session import Session
from fastsim.web.widgets import box, heading, text


def review_page(session: Session, game: Game) -> None:
    def show(turn: Turn) -> None:
        game.go_to(turn)
        session.redraw()

    def save() -> None:
        ui.download.content(review.document(game), "bystander-review.html", "text/html")

    if game.current not in game.branches:
        game.go_to(game.branches[-1])
    stages(session)
    with box("sheet wide"):
        if len(game.branches) > 1:
            with box("tools"):
                for number, last in enumerate(game.branches, start=1):
                    button(f"Try {number}", partial(show, last), "chip", aria_pressed=str(last is game.current).lower())
        ui.html(review.body(game), sanitize=False)
        with box("actions pinned"):
            button("‹ Back", changing(session, stage="scene"))
            button("Save", save)
            button("Print", lambda: ui.run_javascript("window.print()"))
            button("New chat", changing(session, stage="pick"), "btn primary")


def help_page(session: Session) -> None:
    with box("sheet help", role="alert"):
        portrait("scarf", "friendly")
        heading("Let's pause the game", "h1")
        for paragraph in session.trainer.help_text.splitlines():
            with box("lead"):
                for words, address in with_links(paragraph):
                    with box(tag="a", href=address) if address else box(tag="span"):
                        text(words)
        text("This game can't tell anyone for you, and nobody has been alerted. Please talk to a person.", "strong")
        button("I'm OK, go back", changing(session, stage=session.before_help))
