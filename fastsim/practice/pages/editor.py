"""The teacher's page: another title, story and cast for a scenario."""

from typing import Any, get_args

from nicegui import ui

from fastsim.errors import InputError
from fastsim.files.validation import validate
from fastsim.practice import story
from fastsim.practice.pages.widgets import button, changing, portrait
from fastsim.practice.scenario import PARTS, Look, Scenario, to_toml
from fastsim.practice.session import Session
from fastsim.web.widgets import box, heading, text


class Editor:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.data = session.edited = session.edited or session.trainer.scenarios[session.picked].model_dump()
        with box("sheet wide editor"):
            heading("Change names and story", "h1")
            text("Don't use the names of real pupils. Games that have begun keep their old cast.", "fine")
            _field(self.data, "title", "Title")
            _field(self.data, "chat", "Name of the chat")
            _field(self.data, "adult", "The adult who can help")
            _field(self.data, "background", "Background", long=True)
            text("{bully}, {reinforcer}, {victim} and {adult} stand for the names.", "fine")
            with box("cards"):
                for who in PARTS:
                    _character(self.data["cast"][who], who)
            self.problem = box(role="alert")
            with box("actions pinned"):
                button("Cancel", changing(session, stage="pick", edited=None))
                button("Save as a file", self._download)
                button("Use for the class", self._use, "btn primary")

    def _checked(self) -> Scenario | None:
        try:
            self.problem.clear()
            return validate(Scenario, self.data, source="Not saved")
        except InputError as error:
            with self.problem:
                text(str(error), "verdict wrong")
                ui.run_javascript("setTimeout(() => document.querySelector('.sheet').scrollTo(0, 1e5), 50)")
            return None

    def _download(self) -> None:
        if scenario := self._checked():
            ui.download.content(to_toml(scenario), "scenario.toml", "application/toml")

    def _use(self) -> None:
        if scenario := self._checked():
            self.session.trainer.scenarios[self.session.picked] = scenario
            changing(self.session, stage="pick", edited=None)()


def _field(table: dict[str, Any], key: str, label: str, *, long: bool = False) -> None:
    field = (ui.textarea if long else ui.input)(label, value=table[key]).props("outlined dense" + " autogrow" * long)
    field.on_value_change(lambda event: table.update({key: event.value or ""}))


def _character(table: dict[str, Any], who: str) -> None:
    def dress(look: str) -> None:
        table["look"] = look
        with picture.clear():
            portrait(look, "friendly")

    with box("briefing"):
        with box("person"):
            picture = box()
            text(story.PART_NAMES[who], "strong")
        dress(table["look"])
        _field(table, "name", f"Name of the {who}")
        looks = ui.select(list(get_args(Look)), label="Look", value=table["look"]).props("outlined dense")
        looks.on_value_change(lambda event: dress(event.value))
        _field(table, "traits", f"Traits of the {who}", long=True)
