"""The teacher's editor: another story, cast and lines for a scenario, beside a preview of how it plays."""

from functools import partial
from typing import get_args

from nicegui import ui

from fastsim.errors import InputError
from fastsim.practice import story
from fastsim.practice.draft import LISTS, Draft
from fastsim.practice.game import Game
from fastsim.practice.moves import Move
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import button, confirm, link, portrait, sheet
from fastsim.practice.rules import Role
from fastsim.practice.scenario import PARTS, Look, Scenario, to_toml
from fastsim.practice.session import Trainer
from fastsim.web.widgets import box, heading, text

_PREVIEWED = (Move.STAY_SILENT, Move.CONFRONT, Move.COMFORT, Move.DISTRACT, Move.GET_ADULT)


class Editor:
    def __init__(self, trainer: Trainer, number: int, draft: Draft) -> None:
        self._trainer, self._number, self._draft = trainer, number, draft
        self._seed, self._list = 1, next(iter(LISTS))
        self._fields: dict[str, ui.input | ui.textarea | ui.select] = {}
        with sheet("editor"):
            with box("form"):
                self._form()
            with box("briefing preview", "section", aria_label="Preview", tabindex="0"):
                with box("spread"):
                    heading("Preview")
                    button("Show other lines", self._another, "link")
                self._preview = box("log")
        with box("footer"):
            self._status = box(role="status")
            with box("actions"):
                link("‹ The teacher's view", "/teacher")
                lost = "The form goes back to the scenario as it was when the trainer started."
                button("Undo all", partial(confirm, "Undo all changes?", lost, "Keep them", "Undo them", self._undo))
                button("Save as a file", self._download)
                button("Use for the class", self._use, "btn primary")
        self._follow()

    def _form(self) -> None:
        heading("Change names and story", "h1")
        text("Don't use the names of real pupils. Games that have begun keep their old story.", "fine")
        self._field("title", "Title")
        self._field("background", "Background", long=True)
        text("{bully}, {reinforcer}, {victim} and {adult} stand for the names.", "fine")
        with box("verdict wrong") as self._new_story:
            text("The story has changed, so general lines take the place of those that you have not rewritten.")
            self._keep = ui.checkbox("It's the same story: keep its lines", value=self._draft.keep_lines)
            self._keep.on_value_change(self._keep_lines)
        self._field("summary", "The line on its card")
        self._field("chat", "Name of the chat")
        self._field("adult", "The adult who can help")
        for who in PARTS:
            self._character(who)
        heading("What they say")
        self._field("openings", "How the chat opens", long=True)
        text("Start each line with who says it. An empty line begins another opening; each game draws one.", "fine")
        lists = ui.select(LISTS, label="Which lines", value=self._list).props("outlined dense")
        lists.on_value_change(lambda event: self._show_list(event.value))
        self._lines = ui.textarea("The lines, one to a row", value=self._draft.text(self._list))
        self._lines.props("outlined dense autogrow").on_value_change(lambda e: self._write(self._list, e.value))
        text("A list that you empty falls back to the general lines.", "fine")

    def _field(self, key: str, label: str, *, long: bool = False) -> None:
        field = self._fields[key] = (ui.textarea if long else ui.input)(label, value=self._draft.text(key))
        field.props("outlined dense" + " autogrow" * long).on_value_change(lambda e: self._write(key, e.value))

    def _character(self, who: str) -> None:
        key = f"cast.{who}.look"

        def dress(look: str) -> None:
            with picture.clear():
                portrait(look, "friendly")

        with box("briefing"):
            with box("person"):
                picture = box()
                text(story.PART_NAMES[who], "strong")
            dress(self._draft.text(key))
            self._field(f"cast.{who}.name", f"Name of the {who}")
            looks = ui.select(list(get_args(Look)), label=f"Look of the {who}", value=self._draft.text(key))
            looks.props("outlined dense").on_value_change(lambda event: dress(event.value))
            self._fields[key] = looks.on_value_change(lambda event: self._write(key, event.value))
            self._field(f"cast.{who}.traits", f"Traits of the {who}", long=True)

    def _write(self, key: str, value: str | None) -> None:
        if (value or "") != self._draft.text(key):
            self._draft.write(key, value or "")
            self._follow()

    def _keep_lines(self) -> None:
        self._draft.keep_lines = bool(self._keep.value)
        self._follow()

    def _show_list(self, key: str) -> None:
        self._list = key
        self._lines.value = self._draft.text(key)

    def _another(self) -> None:
        self._seed += 1
        self._follow()

    def _undo(self) -> None:
        self._draft.typed.clear()
        self._keep.value = False
        self._follow()

    def _follow(self) -> None:
        """Bring the other fields and the preview into line with the draft."""
        for key, field in [*self._fields.items(), (self._list, self._lines)]:
            field.value = self._draft.text(key)
        self._new_story.visible = self._draft.has_new_story
        scenario = self._checked()
        with self._preview.clear():
            if scenario is None:
                text("The preview comes back once the problem below is mended.", "aside")
                return
            game = Game(scenario, Role.VICTIMS_FRIEND, self._seed)
            for move in _PREVIEWED[: scenario.turns]:
                game.play(move)
            text(f"{scenario.title} · {scenario.chat}", "aside strong")
            text(scenario.fill(scenario.background), "aside")
            for turn in game.current.path:
                if turn.parent:
                    chat.own_message(turn.said)
                for line in turn.replies:
                    chat.message(game, turn, line)

    def _checked(self) -> Scenario | None:
        with self._status.clear():
            try:
                scenario = self._draft.scenario()
            except InputError as error:
                text(str(error), "verdict wrong")
                return None
            if self._draft.typed and scenario == self._trainer.scenarios[self._number]:
                text("The class has this story until the trainer stops. Save it as a file to keep it.", "verdict right")
            return scenario

    def _download(self) -> None:
        if scenario := self._checked():
            ui.download.content(to_toml(scenario), "scenario.toml", "application/toml")

    def _use(self) -> None:
        if scenario := self._checked():
            self._trainer.scenarios[self._number] = scenario
            for session in self._trainer.sessions.values():
                if session.stage == "pick":
                    session.redraw()
            self._checked()
