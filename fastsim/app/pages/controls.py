"""The settings beside the views. They only ever make a `Settings`: no view reads a control."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from nicegui import ui

from fastsim.app.conditions import meaning, rule_purpose
from fastsim.app.pages.sliders import Moved, ParameterSlider
from fastsim.app.pages.widgets import FIELD, button, choice, entry
from fastsim.app.settings import (
    BACKEND_DETAILS,
    BACKENDS,
    GIVEN,
    MESSAGES,
    MIX_EXAMPLE,
    OWN_FILE,
    PRESETS,
    STUDENTS,
    TIE_OPTIONS,
    Settings,
    as_typed,
)
from fastsim.app.shown import MAIN_PARAMETERS
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED
from fastsim.web.widgets import box, heading, text

_GIVEN = {GIVEN: "From the command line"}
_TIE_CHOICES = {"ties_direction": ("directed", "mutual"), "ties_unlisted": ("zero", "drawn")}


class Controls:
    def __init__(self, settings: Settings, on_change: Callable[[], None], slid: Moved) -> None:
        self.settings, self._on_change = settings, on_change
        self.sliders: list[ParameterSlider] = []
        self._inputs: dict[str, list[Any]] = {}
        self._meanings: dict[str, tuple[ui.label, str]] = {}
        self._presets()
        with box("pairs"):
            for name in MAIN_PARAMETERS:
                self._parameter(name, name.replace("_", " ").capitalize())
            self.link(entry("Seed", settings.seed), "seed")
            self.link(choice("Random stream", ["counter", "paper"], settings.stream), "stream")
        self._class_files()
        if settings.launch.rules:
            heading("Your rules", "h3")
        for rule in settings.launch.rules:
            self._rule(rule, slid)
        heading("Conditions: the chatbot's style", "h3")
        self._conditions = box("ticks", role="group", aria_label="Conditions")
        with ui.expansion("Mixed conditions", value=bool(settings.mixes)).props("dense"):
            self.link(ui.textarea("One mix on each line", value=settings.mixes).props(f"{FIELD} rows=4"), "mixes")
            text(f"As under [mixes] in a sweep file: {MIX_EXAMPLE}", "note")
        heading("Counselor and evaluator", "h3")
        self._source()
        with ui.expansion("Advanced").props("dense"):
            self._advanced()

    def change(self, **values: Any) -> None:
        self.settings = replace(self.settings, **values)
        self._follow()
        self._on_change()

    def _follow(self) -> None:
        """Bring all that depends on another control into line."""
        settings = self.settings
        self.sliders = [slider for slider in self.sliders if not slider.element.is_deleted]
        for slider in self.sliders:
            slider.follow()
        for name, (label, prompt) in self._meanings.items():
            label.text = meaning(name, prompt and settings.edits.get(name, prompt))
        self._inputs["students"][0].enabled = not (settings.roster + settings.ties).strip()
        self._tie_options.visible = bool(settings.ties.strip())
        self._messages_file.visible = settings.messages == OWN_FILE
        self._student.visible = settings.turns.strip() != "1"

    def set_parameter(self, name: str, value: Any) -> None:
        typed = as_typed(value)
        for control, part in zip(self._inputs[name], typed if isinstance(typed, tuple) else [typed], strict=True):
            control.value = part

    def link(self, control: Any, name: str) -> Any:
        return control.on_value_change(lambda event: self.change(**{name: event.value}))

    def _presets(self) -> None:
        def apply(preset: dict[str, Any]) -> None:
            for name, declared in self.settings.launch.declared.items():
                self.set_parameter(name, preset.get(name, declared.default))

        heading("The study's settings", "h3")
        with box("presets"):
            for name, preset in PRESETS.items():
                button(name, partial(apply, preset)).props("dense")

    def _parameter(self, name: str, label: str) -> None:
        typed = self.settings.typed(name)
        controls: list[Any]
        if isinstance(typed, bool):
            controls = [ui.checkbox(label, value=typed).props("dense")]
        elif isinstance(typed, tuple):
            with box("pairs"):
                controls = [entry(f"{label} {end}", part) for end, part in zip(("low", "high"), typed, strict=True)]
        else:
            controls = [entry(label, typed)]

        def read() -> None:
            values = tuple(control.value for control in controls)
            self.change(parameters={**self.settings.parameters, name: values if len(values) > 1 else values[0]})

        self._inputs[name] = controls
        for control in controls:
            control.on_value_change(read).props["title"] = self.settings.launch.declared[name].description or ""

    def _class_files(self) -> None:
        settings = self.settings
        with ui.expansion("Your own class", value=bool(settings.roster or settings.ties)).props("dense"):
            self.link(entry("File of ties", settings.ties), "ties")
            with box("stack") as self._tie_options:
                for key, label in TIE_OPTIONS.items():
                    value, options = getattr(settings, key), _TIE_CHOICES.get(key)
                    choices = {"": "As the file says"} | {option: option for option in options or ()}
                    self.link(choice(label, choices, value) if options else entry(label, value), key)
            self.link(entry("Roster file", settings.roster), "roster")
            text("Either will do: a network of who is close to whom, or a table of the students.", "note")

    def _rule(self, rule: Rule, slid: Moved) -> None:
        self._tick(f"{rule.name}, after {rule.after.removeprefix('after_')}", rule.name, "rules_off")
        if purpose := rule_purpose(rule):
            text(purpose, "note")
        for name in rule.defaults:
            with box("of-rule"):
                self._parameter(name, name)
                ParameterSlider(name, self, slid, f"Slider of {name}")

    def _tick(self, label: str, name: str, unticked: str) -> None:
        """A checkbox for whether `name` is out of a set in the settings."""

        def tick(ticked: bool | None) -> None:
            names = getattr(self.settings, unticked)
            self.change(**{unticked: names - {name} if ticked else names | {name}})

        value = name not in getattr(self.settings, unticked)
        ui.checkbox(label, value=value, on_change=lambda event: tick(event.value)).props("dense")

    def _advanced(self) -> None:
        general_first = sorted(DECLARED, key=lambda name: "." in name)
        for title, names in groupby(general_first, lambda name: name.rpartition(".")[0]):
            with ui.expansion(title or "general").props("dense").classes("section"):
                said = set()
                for name in names:
                    if name not in MAIN_PARAMETERS:
                        self._parameter(name, name)
                        if (description := DECLARED[name].description or "") not in said:
                            said.add(description)
                            text(description, "note")

    def _source(self) -> None:
        settings = self.settings
        backends = (_GIVEN if settings.launch.models else {}) | BACKENDS
        packs = (_GIVEN if "prompts" in settings.launch.options else {}) | {
            "english": "English",
            "japanese": "Japanese",
        }
        backend = self.link(choice("Backend", backends, settings.backend), "backend")
        self._detail = self.link(entry("Model", settings.backend_detail), "backend_detail")
        self._prompts = choice("Prompts", packs | {OWN_FILE: "My prompt pack"}, settings.prompts)
        self._prompts_file = self.link(entry("Prompt pack file", settings.prompts_file), "prompts_file")
        self._remark = text("", "note")
        self._editor = ui.expansion("Edit a style's prompt").props("dense")
        self._talk = self._conversations()
        self._drawn: object = None
        self._prompts.on_value_change(lambda event: self._switch_pack(event.value))
        for control in (backend, self._detail, self._prompts, self._prompts_file):
            control.on_value_change(self._follow_source)
        self._follow_source()

    def _conversations(self) -> ui.expansion:
        settings = self.settings
        students = STUDENTS | (_GIVEN if "student" in settings.launch.options else {})
        in_use = bool(settings.messages or settings.memory) or settings.turns != "1"
        with ui.expansion("Messages and conversations", value=in_use).props("dense") as section:
            self.link(choice("Messages", MESSAGES, settings.messages), "messages")
            self._messages_file = self.link(entry("Message bank file", settings.messages_file), "messages_file")
            self.link(entry("Turns", settings.turns), "turns")
            self._student = self.link(choice("Who writes the further messages", students, settings.student), "student")
            self.link(
                ui.checkbox("The chatbot is told of earlier visits", value=settings.memory).props("dense"), "memory"
            )
        return section

    def _switch_pack(self, pack: str) -> None:
        self.settings = self.settings.with_pack(pack)
        self.change()

    def _follow_source(self) -> None:
        """Offer the fields, conditions and prompts that the chosen backend and pack have."""
        settings, reads_text = self.settings, self.settings.reads_text
        self._detail.visible = settings.backend in BACKEND_DETAILS
        self._detail.label = BACKEND_DETAILS.get(settings.backend, "Model")
        self._prompts.visible = self._editor.visible = self._talk.visible = reads_text
        self._prompts_file.visible = reads_text and settings.prompts == OWN_FILE
        kept = "Your edits to another pack are kept, and come back with it." * any(settings.other_edits.values())
        self._remark.text = kept if reads_text else "A table of deltas reads no text. Choose a model to edit prompts."
        try:
            prompts = settings.unedited_prompts().styles if reads_text else dict.fromkeys(settings.styles(), "")
        except InputError as error:
            self._remark.text = str(error)
            return
        if (settings.prompts, prompts) != self._drawn:
            self._drawn, self._meanings = (settings.prompts, prompts), {}
            with self._conditions.clear():
                for name, prompt in {BASELINE: "", **prompts}.items():
                    self._tick(name, name, "left_out")
                    self._meanings[name] = text("", "note"), prompt
            with self._editor.clear():
                self._edit_prompts(prompts)
            self._follow()

    def _edit_prompts(self, prompts: dict[str, str]) -> None:
        def current() -> str:
            return self.settings.edits.get(style.value, prompts[style.value])

        def edit() -> None:
            edits = {**self.settings.edits, style.value: prompt.value}
            self.change(edits={name: words for name, words in edits.items() if words != prompts.get(name)})

        style = choice("Style", list(prompts), next(iter(prompts)))
        prompt = ui.textarea("System prompt", value=current(), on_change=edit).props(f"{FIELD} rows=8")
        style.on_value_change(lambda: prompt.set_value(current()))
        button("Restore this prompt", lambda: prompt.set_value(prompts[style.value]))
