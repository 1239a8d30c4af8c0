"""The one page, which draws whichever stage its learner has reached."""

from nicegui import Client, app, ui

from fastsim.practice import review
from fastsim.practice.disclosure import detector
from fastsim.practice.pages import screens
from fastsim.practice.pages.scene import Scene
from fastsim.practice.pages.widgets import help_button, refocus
from fastsim.practice.scenario import DATA
from fastsim.practice.session import Session, Trainer
from fastsim.web.guard import is_loopback
from fastsim.web.widgets import box


def add_pages(trainer: Trainer) -> None:
    if trainer.model:
        detector()  # fitted before the server starts, since every page would stand still meanwhile
    style = (DATA / "trainer.css").read_text(encoding="utf-8") + review.STYLE

    @ui.page("/")
    async def page(client: Client) -> None:
        ui.add_head_html(f"<style>{style}</style>")
        frame = box("trainer", "main", tabindex="-1")
        await client.connected()
        if client.is_deleted:
            return
        session: Session = app.storage.tab.setdefault("session", Session(trainer, trainer.pace))
        if session.tab != client.tab_id:
            session = app.storage.tab["session"] = session.copied_to(client.tab_id)
        # A learner who could rename the cast could put a real classmate in the victim's place.
        is_teacher = client.request.client is not None and is_loopback(client.request.client.host)

        def redraw() -> None:
            if client.is_deleted:
                return
            with frame.clear():
                _draw(session, is_teacher)
                refocus()

        session.redraw = redraw
        redraw()


def _draw(session: Session, is_teacher: bool) -> None:
    if session.stage != "help":
        help_button(session, "Need help for real?", "link real-help")
    match session.stage:
        case "learn":
            screens.lesson(session)
        case "pick":
            screens.pick(session, is_teacher=is_teacher)
        case "edit" if is_teacher:
            screens.Editor(session)
        case "scene" if session.game:
            Scene(session, session.game)
        case "review" if session.game:
            screens.review_page(session, session.game)
        case "help":
            screens.help_page(session)
        case _:
            screens.welcome(session)
