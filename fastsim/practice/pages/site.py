"""The learners' one page, which draws whichever stage its learner has reached."""

import json
import time
from collections.abc import MutableMapping
from functools import partial

from nicegui import Client, app, ui

from fastsim.practice.disclosure import detector
from fastsim.practice.pages import screens, teacher
from fastsim.practice.pages.chat import Scene
from fastsim.practice.pages.widgets import button, help_button, open_page, refocus
from fastsim.practice.session import Session, Trainer

_ANSWER_SECONDS = 120  # thirty phones may share one weak wireless network


def add_pages(trainer: Trainer, *, classroom: bool = False) -> None:
    if trainer.model:
        detector()  # fitted before the server starts, since every page would stand still meanwhile
    teacher.add_pages(trainer, classroom=classroom)

    @ui.page("/")
    async def page(client: Client) -> None:
        view = LearnerPage(trainer, client)
        await client.connected()
        if client.is_deleted:
            return
        view.tab = app.storage.tab
        if session := trainer.sessions.get(view.tab.get("key", "")):
            return view.take(session)
        try:
            key = await client.run_javascript("trainer.remembered()", timeout=_ANSWER_SECONDS)
        except TimeoutError:
            return ui.navigate.reload()
        if not client.is_deleted:
            view.greet(trainer.sessions.get(str(key)))


class LearnerPage:
    """A session has one page at a time. Its key is in the tab for a reload, and in the browser for a new tab."""

    def __init__(self, trainer: Trainer, client: Client) -> None:
        self._trainer, self._client, self._frame = trainer, client, open_page()
        self._session: Session | None = None
        self.tab: MutableMapping[str, str] = {}
        self._is_teacher = teacher.is_teachers_computer(client.request)
        ui.on("went", lambda event: self._went(event.args))
        client.on_disconnect(self._touch)

    @property
    def is_connected(self) -> bool:
        return self._client.has_socket_connection

    def greet(self, earlier: Session | None) -> None:
        if earlier is None or not earlier.has_progress:
            return self.take(self._trainer.join())

        def ask_for_help() -> None:
            (session := self._trainer.join()).show_help("asked")
            self.take(session)

        with self._frame.clear():
            button("Need help for real?", ask_for_help, "link real-help")
            screens.welcome_back(partial(self.take, earlier), lambda: self.take(self._trainer.join()))
            refocus()

    def take(self, session: Session) -> None:
        if session.view and session.view is not self:
            session.view.displace()
        session.view, self._session = self, session
        self.tab["key"] = session.key
        self.redraw()

    def displace(self) -> None:
        session, self._session = self._session, None
        if session and not self._client.is_deleted:
            with self._frame.clear():
                screens.displaced(partial(self.take, session))

    def redraw(self, *, went_to: object = None) -> None:
        """A screen that the browser's Back asked for adds no history: by now the browser may have moved on again."""
        session = self._session
        if session is None or self._client.is_deleted:
            return
        if session.key not in self._trainer.sessions:
            return self.take(self._trainer.join())
        self._touch()
        with self._frame.clear():
            self._draw(session)
            place = None if session.place == went_to else session.place
            # A second tab that is only opened must not make the browser forget the game in the first.
            ui.run_javascript(f"trainer.drawn({json.dumps(place)}, {json.dumps(session.has_progress and session.key)})")

    def _touch(self) -> None:
        if self._session:
            self._session.seen = time.time()

    def _went(self, place: object) -> None:
        if self._session and place != self._session.place:
            self._session.go_back_to(place)
            self.redraw(went_to=place)

    def _draw(self, session: Session) -> None:
        if session.stage == "help":
            return screens.help_page(session)
        help_button(session, "Need help for real?", "link real-help")
        if self._trainer.paused:
            return screens.paused()
        if self._trainer.vote:
            return screens.ballot(session, self._trainer.vote)
        match session.stage:
            case "learn":
                screens.lesson(session)
            case "pick":
                screens.pick(session, is_teacher=self._is_teacher)
            case "scene" if session.game:
                Scene(session, session.game)
            case "review" if session.game:
                screens.review_page(session, session.game)
            case "hand_in" if session.game:
                screens.hand_in(session, session.game)
            case _:
                screens.welcome(session, is_teacher=self._is_teacher)
