"""The learners' one page, which draws whichever stage its learner has reached."""

import json

from fastapi import Depends
from nicegui import Client, app, ui

from fastsim.practice.disclosure import detector
from fastsim.practice.pages import screens, teacher
from fastsim.practice.pages.chat import Scene
from fastsim.practice.pages.widgets import help_button, link, open_page
from fastsim.practice.session import NOT_SENT, Player, Trainer
from fastsim.practice.store import digest
from fastsim.web.widgets import box

_ANSWER_SECONDS = 120  # thirty phones may share one weak wireless network
_EXPIRY_CHECK_SECONDS = 600


def add_pages(trainer: Trainer, *, classroom: bool = False) -> None:
    if trainer.model or classroom:
        detector()  # fitted before the server starts, since every page would stand still meanwhile
    teacher.add_pages(trainer, classroom=classroom)
    app.timer(_EXPIRY_CHECK_SECONDS, lambda: trainer.end_lesson() if trainer.store.is_stale else None)

    @ui.page("/")
    async def page(client: Client) -> None:
        await LearnerPage(trainer, client).greet()

    @ui.page("/teacher/play", dependencies=[Depends(teacher.only_the_teacher)])
    async def teachers_own(client: Client) -> None:
        await LearnerPage(trainer, client, is_teacher=True).greet()


class LearnerPage:
    """A player has one page at a time. A reload gets it back by its key, and any other tab by the learner's secret."""

    def __init__(self, trainer: Trainer, client: Client, *, is_teacher: bool = False) -> None:
        self._trainer, self._client, self._is_teacher = trainer, client, is_teacher
        self._player: Player | None = None
        self._token = ""
        self._links_to_teacher = teacher.is_teachers_computer(client.request) and not is_teacher
        with open_page():
            with box("strip"):
                if is_teacher:
                    link("‹ The teacher's view (you are not counted)", "/teacher", "link")
                help_button("Need help for real?", "link real-help")
            self._frame = box("live")
            screens.help_page(trainer.help_text)
        ui.on("went", lambda event: self._went(event.args))
        ui.on("helped", lambda event: self._helped(event.args))

    @property
    def is_connected(self) -> bool:
        return self._client.has_socket_connection

    async def greet(self) -> None:
        await self._client.connected()
        if self._client.is_deleted:
            return
        try:
            remembered = await self._client.run_javascript("trainer.remembered()", timeout=_ANSWER_SECONDS)
        except TimeoutError:
            return ui.navigate.reload()
        if self._client.is_deleted or not remembered:
            return
        token, key, had_unsent = map(str, remembered)
        if self._is_teacher:
            own = next((player for player in self._trainer.players.values() if player.is_teacher), None)
        else:
            self._token, own = token, self._trainer.players.get(key)
        if own and had_unsent and not own.token:  # no page has had this player since the trainer started
            own.notice = NOT_SENT
        self.take(own if own and own.phone == digest(self._token) else self._newcomer())

    def _newcomer(self) -> Player:
        return self._trainer.join(self._token, is_teacher=self._is_teacher)

    def take(self, player: Player) -> None:
        if player.view and player.view is not self:
            player.view.displace()
        self._leave()
        player.view, player.token, self._player = self, self._token, player
        self._client.run_javascript(f"trainer.remember({json.dumps(player.key)})")
        self.redraw()

    def _leave(self) -> None:
        if self._player:
            self._player.view, self._player = None, None

    def displace(self) -> None:
        self._leave()
        if not self._client.is_deleted:
            with self._frame.clear():
                ui.run_javascript("trainer.remember('')")
                screens.displaced(ui.navigate.reload)

    def redraw(self, *, went_to: object = None) -> None:
        """A screen that the browser's Back asked for adds no history: by now the browser may have moved on again."""
        player = self._player
        if player is None or self._client.is_deleted:
            return
        if player.key not in self._trainer.players:
            return self.take(self._newcomer())
        with self._frame.clear():
            self._draw(player)
            arrival = "shown" if went_to is None or player.is_held else "went" if player.place == went_to else "gone"
            ui.run_javascript(f"trainer.drawn({json.dumps(player.place)}, '{arrival}')")
            if player.needs_help:
                ui.run_javascript("trainer.openHelp('typed')")

    def _went(self, place: object) -> None:
        if self._player and place != self._player.place:
            self._player.go_back_to(place)
            self._player.save()
            self.redraw(went_to=place)

    def _helped(self, cause: object) -> None:
        """The browser opens the help page by itself, and says so until it is heard."""
        if player := self._player:
            player.needs_help, has_notice = False, bool(player.notice)
            player.count_help("typed" if cause == "typed" else "asked")
            ui.run_javascript("trainer.helpCounted()")
            if has_notice:
                self.redraw()

    def _draw(self, player: Player) -> None:
        vote = self._trainer.vote
        if player.is_held:
            return screens.ballot(player, vote) if vote and not self._trainer.paused else screens.paused()
        match player.stage:
            case "returning":
                screens.welcome_back(player)
            case stage if stage != "welcome" and not (player.knows_secret or player.is_teacher):
                screens.own_secret(player)
            case "learn":
                screens.lesson(player)
            case "pick":
                screens.pick(player, links_to_teacher=self._links_to_teacher)
            case "scene" if player.game:
                Scene(player, player.game)
            case "review" if player.game:
                screens.review_page(player, player.game)
            case "hand_in" if player.game:
                screens.hand_in(player, player.game)
            case _:
                screens.welcome(player, links_to_teacher=self._links_to_teacher)
