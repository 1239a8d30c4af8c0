"""The teacher's editor: another story, cast and lines for a scenario, beside a preview of how it plays."""

from functools import partial
from typing import Any, get_args

from nicegui import ui

from fastsim.errors import InputError
from fastsim.files.validation import validate
from fastsim.practice import story
from fastsim.practice.game import Game
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import button, confirm, link, portrait, sheet
from fastsim.practice.rules import GUIDES, Move, Role
from fastsim.practice.scenario import PARTS, Look, Scenario, Spoken, general, to_toml
from fastsim.practice.session import Trainer
from fastsim.web.widgets import box, heading, text

_ANSWERS = {move: f"answers “{GUIDES[Move(move)].name}”" for move in get_args(Spoken)}
_CUES = _ANSWERS | {
    "taunt": "keeps going",
    "repeat": "answers a repeated move",
    "backs_down": "backs down",
    "calm": "after it has stopped",
    "private": "writes in private",
    "cheers": "laughs along",
    "wavers": "is unsure",
    "turns": "stops laughing",
    "sinks": "gets no help",
    "relieved": "feels better",
    "shaken": "still feels bad after it has stopped",
}
LISTS = {
    **{f"lines.{who}.{cue}": f"The {who} {_CUES[cue]}" for who, cues in general().lines for cue in cues},
    **{f"choices.{move}": f"Learner: {GUIDES[Move(move)].name}" for move in _ANSWERS},
    **{f"choices_after.{move}": f"Learner, after it has stopped: {GUIDES[Move(move)].name}" for move in _ANSWERS},
}
"""Each list of lines, by its key in a scenario file, with its name in the editor."""
OF_THE_STORY = ("summary", "chat", "openings", *LISTS)
_PREVIEWED = (Move.STAY_SILENT, Move.CONFRONT, Move.COMFORT, Move.DISTRACT, Move.GET_ADULT)


def _at(table: Any, key: str) -> Any:
    for part in key.split("."):
        table = table.get(part) if table else None
    return table


def _put(table: dict[str, Any], key: str, value: object) -> None:
    *outer, last = key.split(".")
    for part in outer:
        table = table.setdefault(part, {})
    table[last] = value


def _said(line: str | dict[str, Any]) -> str:
    return line if isinstance(line, str) else line["say"]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


class Draft:
    """A scenario while the teacher edits it. When its story changes, the lines about the old story give way.

    Every field is text, under its key in a scenario file: "title", "cast.bully.name", "lines.bully.taunt".
    """

    def __init__(self, original: Scenario) -> None:
        self.original = original
        self.typed: dict[str, str] = {}
        self.keep_lines = False
        """Whether the old lines stay although the background has changed."""
        self._own = original.model_dump(exclude_defaults=True)
        self._general = general().model_dump(exclude_defaults=True) | {"chat": Scenario.model_fields["chat"].default}

    @property
    def has_new_story(self) -> bool:
        return self.text("background").split() != self.original.background.split()

    def _inherited(self, key: str) -> Any:
        outdated = key in OF_THE_STORY and self.has_new_story and not self.keep_lines
        return None if outdated else _at(self._own, key)

    def text(self, key: str) -> str:
        if key in self.typed:
            return self.typed[key]
        value = self._inherited(key) or _at(self._general, key) or ""
        if key == "openings":
            return "\n\n".join("\n".join(opening) for opening in value)
        return "\n".join(map(_said, value)) if key in LISTS else str(value)

    def write(self, key: str, text: str) -> None:
        if text != self.text(key):
            self.typed[key] = text

    def scenario(self) -> Scenario:
        """Raises `InputError`, which names the field at fault."""
        data: dict[str, Any] = {key: self._own[key] for key in ("turns", "start") if key in self._own}
        cast = (f"cast.{who}.{part}" for who in PARTS for part in ("name", "look", "traits"))
        for key in ("title", "summary", "chat", "background", "adult", *cast):
            _put(data, key, self.text(key))
        data["openings"] = self._openings() or self._general["openings"]
        for key in LISTS:
            # A choice that is left as it was keeps its own scores and coaching.
            known = {_said(line): line for line in _at(self._own, key) or ()}
            typed = [known.get(line, line) for line in _lines(self.typed.get(key, ""))]
            if lines := typed if key in self.typed else self._inherited(key):
                _put(data, key, lines)
        return validate(Scenario, data, source="Not ready")

    def _openings(self) -> list[list[str]]:
        """An empty line ends an opening. A speaker may go by part or by name."""
        parts = {self.text(f"cast.{who}.name").strip().casefold(): who for who in PARTS}
        openings: list[list[str]] = [[]]
        for line in self.text("openings").splitlines():
            if line.strip():
                who, colon, words = line.partition(":")
                openings[-1].append(parts.get(who.strip().casefold(), who.strip(" {}")) + colon + words)
            else:
                openings.append([])
        return list(filter(None, openings))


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
