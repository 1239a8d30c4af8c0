"""The teacher's editor: another story, cast and lines for a scenario, beside a preview of how it plays."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from nicegui import events, ui

from fastsim.errors import InputError
from fastsim.files.toml import SIZE_LIMIT
from fastsim.practice import story
from fastsim.practice.draft import BACKS_DOWN, LABELS, LISTS, REPLY, Draft, NotReady, blank
from fastsim.practice.game import Game
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import button, confirm, link, live, portrait, script_button, sheet
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import PARTS, Look, Scenario, load, to_toml
from fastsim.practice.session import Trainer
from fastsim.web.widgets import box, heading, text

_PREVIEWED = (Move.STAY_SILENT, Move.CONFRONT, Move.COMFORT, Move.DISTRACT, Move.GET_ADULT)
_ABOUT_LISTS = (
    f"Under a learner's line, write its replies as “{REPLY} victim: thanks”, and as “{REPLY} {BACKS_DOWN}: ok, sorry” "
    "what the bully says if that line stops it. A character's own lists answer typed messages, and lines with no such "
    "replies. A list that you empty falls back to the general lines."
)


class Editor:
    def __init__(self, trainer: Trainer, number: int) -> None:
        self._trainer, self._number = trainer, number
        self._seed, self._list = 1, next(iter(LISTS))
        self._fields: dict[str, ui.input | ui.textarea | ui.select] = {}
        self._sent: set[str] = set()
        """The fields that the server has filled, until the teacher types there."""
        with sheet("editor"):
            with box("form"):
                self._form()
            with box("briefing preview", "section", aria_label="Preview", tabindex="0"):
                with box("spread"):
                    heading("Preview")
                    button("Show other lines", self._another, "link")
                self._preview = box("log")
        with box("footer"):
            self._look = live(self._state, lambda _: self._follow())
            with box("actions"):
                link("‹ The teacher's view", "/teacher")
                lost = "The form and the class both go back to the story that the trainer was started with."
                button("Undo all", partial(confirm, "Undo all changes?", lost, "Keep them", {"Undo them": self._undo}))
                button("Save as a file", self._download)
                button("Use for the class", self._use, "btn primary")

    @property
    def _draft(self) -> Draft:
        return self._trainer.drafts[self._number]

    def _state(self) -> object:
        draft, used = self._draft, self._trainer.scenarios[self._number]
        return draft, dict(draft.typed), draft.said_to_be_new, used, self._seed, self._list

    def _form(self) -> None:
        heading("Change names and story", "h1")
        text("Don't use the names of real pupils. Games that have begun keep their old story.", "fine")
        with box("actions"):
            too_big = partial(self._refuse, "That file is too big for a story.")
            self._upload = ui.upload(
                auto_upload=True, max_file_size=SIZE_LIMIT, on_upload=self._open, on_rejected=too_big
            ).classes("hidden")
            script_button("Open a saved story", "document.querySelector('[type=file]').click()")
            button("Start a blank story", lambda: self._replace(blank(self._draft.base)))
        self._refusal = box(role="alert")
        self._field("title")
        self._field("background", long=True)
        text("{bully}, {reinforcer}, {victim} and {adult} stand for the names.", "fine")
        with box("verdict wrong") as self._new_story:
            self._is_new = ui.checkbox("It's a new story: take out the old story's lines", value=self._draft.is_new)
            self._is_new.on_value_change(self._say_if_new)
            text("Whatever you wrote yourself stays.", "fine")
        for key in ("summary", "chat", "adult"):
            self._field(key)
        for who in PARTS:
            self._character(who)
        heading("What they say")
        self._field("openings", long=True)
        text("Start each line with who says it. An empty line begins another opening; each game draws one.", "fine")
        lists = ui.select(LISTS, label="Which lines", value=self._list).props("outlined dense")
        lists.on_value_change(lambda event: self._show_list(event.value))
        self._lines = ui.textarea("The lines, one to a row", value=self._draft.text(self._list))
        self._lines.props("outlined dense hide-bottom-space autogrow")
        self._lines.on_value_change(lambda e: self._write(self._list, e.value))
        text(_ABOUT_LISTS, "fine")

    def _field(self, key: str, *, long: bool = False) -> None:
        field = self._fields[key] = (ui.textarea if long else ui.input)(LABELS[key], value=self._draft.text(key))
        field.props("outlined dense hide-bottom-space" + " autogrow" * long)
        field.on_value_change(lambda e: self._write(key, e.value))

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
            self._field(f"cast.{who}.name")
            looks = ui.select(list(get_args(Look)), label=LABELS[key], value=self._draft.text(key))
            looks.props("outlined dense").on_value_change(lambda event: dress(event.value))
            self._fields[key] = looks.on_value_change(lambda event: self._write(key, event.value))
            self._field(f"cast.{who}.traits", long=True)

    def _changed(self) -> None:
        self._trainer.save_stories()
        self._look()

    def _write(self, key: str, value: str | None) -> None:
        if (value or "") != self._draft.text(key):
            self._draft.write(key, value or "")
            if key in self._sent:
                self._sent.remove(key)
                field = self._fields.get(key, self._lines)
                ui.run_javascript(f"trainer.retype('{field.html_id}')")
            self._changed()

    def _say_if_new(self) -> None:
        if self._is_new.value != self._draft.is_new:
            self._draft.said_to_be_new = self._is_new.value
            self._changed()

    def _show_list(self, key: str) -> None:
        self._list = key
        self._look()

    def _another(self) -> None:
        self._seed += 1
        self._look()

    def _undo(self) -> None:
        self._trainer.drafts[self._number] = Draft(original := self._trainer.originals[self._number])
        self._trainer.use_story(self._number, original)
        self._look()

    def _refuse(self, why: str) -> None:
        with self._refusal.clear():
            text(why, "verdict wrong")

    async def _open(self, upload: events.UploadEventArguments) -> None:
        self._upload.reset()
        with TemporaryDirectory() as folder:
            await upload.file.save(path := Path(folder, "story.toml"))
            try:
                self._replace(load(path))
            except InputError as error:
                self._refuse(str(error).replace(str(path), upload.file.name))

    def _replace(self, scenario: Scenario) -> None:
        def replace() -> None:
            self._trainer.drafts[self._number] = Draft(scenario)
            self._changed()

        self._refusal.clear()
        if self._draft.is_changed:
            lost = "What you typed in this form is lost, unless you have saved it as a file."
            confirm("Replace this story?", lost, "Keep it", {"Replace it": replace})
        else:
            replace()

    def _follow(self) -> None:
        """Bring the fields, the preview and the status into line with the draft."""
        draft, used = self._draft, self._trainer.scenarios[self._number]
        scenario, faults = None, {}
        try:
            scenario = draft.scenario()
        except NotReady as error:
            faults = error.faults
            text(f"Not ready. {error}", "verdict wrong").props("role=status")
        for key, field in [*self._fields.items(), (self._list, self._lines)]:
            field.without_auto_validation()  # which would clear the error
            if field.value != (words := draft.text(key)):
                field.value = words
                self._sent.add(key)
            field.error = faults.get(key)
        self._new_story.visible, self._is_new.value = draft.may_be_new, draft.is_new
        self._draw_preview(scenario)
        if scenario == used:
            text("The class has this story.", "verdict right").props("role=status")
        elif scenario:
            status = f"The class still has “{used.title}” as it was. Press Use for the class to change that."
            text(status, "verdict wrong").props("role=status")

    def _draw_preview(self, scenario: Scenario | None) -> None:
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

    def _ready(self) -> Scenario | None:
        """None while the status line names a fault."""
        try:
            return self._draft.scenario()
        except NotReady:
            return None

    def _download(self) -> None:
        if scenario := self._ready():
            ui.download.content(to_toml(scenario), "scenario.toml", "application/toml")

    def _use(self) -> None:
        if scenario := self._ready():
            self._trainer.use_story(self._number, scenario)
            self._look()
