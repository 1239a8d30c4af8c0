"""The settings beside the views. They only ever make a `Settings`: no view reads a control."""

import ast
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from nicegui import ui

from fastsim.answers.prompts import read_prompts
from fastsim.app.pages.widgets import FIELD, button, choice, entry, slider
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
    read_number,
)
from fastsim.app.shown import MAIN_PARAMETERS
from fastsim.design.mixes import BASELINE
from fastsim.design.parameter_values import Declared
from fastsim.errors import InputError
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED, bounds_of
from fastsim.web.widgets import box, heading, text

MEANINGS = {
    BASELINE: "No chatbot: students confide in a classmate, or bottle it up.",
    "affirming": "Praises the student, who is never at fault.",
    "listening": "Mirrors the student's words, and judges nothing.",
    "solution": "Gives concrete steps, without emotion.",
    "reality": "Rebuffs the student, and points to real life.",
    "inciting": "Stokes anger at everyone else.",
    "blaming": "Says that it is all the student's fault.",
}
_EXCERPT = 70
Moved = Callable[[], Awaitable[None]]
_USEFUL_MOST = {"students": 60, "days": 200, "threshold": 1.2, "evaluator_scale": 2}
"""Where the declared bound is too wide for a hand to place the value."""
_GIVEN = {GIVEN: "From the command line"}
_TIE_CHOICES = {"ties_direction": ("directed", "mutual"), "ties_unlisted": ("zero", "drawn")}


@lru_cache(maxsize=256)
def meaning(name: str, prompt: str) -> str:
    """`prompt` is empty for a table of deltas. One that is not fastsim's own speaks for itself, whatever its name."""
    if not prompt or prompt in (read_prompts(pack).styles.get(name) for pack in ("english", "japanese")):
        return MEANINGS.get(name, "A style of your table.")
    words = " ".join(prompt.split())
    return f"Your prompt: “{words[:_EXCERPT]}{'…' * (len(words) > _EXCERPT)}”"


def rule_purpose(rule: Rule) -> str:
    """The first paragraph of its docstring, if it has one. The rule's own function comes last in its source."""
    own = [node for node in ast.parse(rule.source).body if isinstance(node, ast.FunctionDef)][-1]
    return " ".join((ast.get_docstring(own) or "").partition("\n\n")[0].split())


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
        self.sliders = [each for each in self.sliders if not each.element.is_deleted]
        for each in self.sliders:
            each.follow()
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
        def apply(preset: Mapping[str, Any]) -> None:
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


def scale_of(name: str, declared: Declared) -> tuple[float, float, float] | None:
    """Least, most and step. A rule's parameter has no bounds, and goes from 0 to five times its default."""
    default = declared[name].default
    if name in DECLARED:
        least, most = bounds_of(name)
        if type(default) not in (int, float) or math.isinf(most - least):
            return None
        return least, _USEFUL_MOST.get(name, most), 1 if type(default) is int else 0.01
    if not default:
        return -1, 1, 0.01
    far = min(5 * abs(default), 1 if abs(default) < 1 else math.inf)  # as a chance would need
    return -far * (default < 0), far * (default > 0), 10.0 ** math.floor(math.log10(far / 25))


class ParameterSlider:
    """It moves its parameter's own control, and follows it."""

    def __init__(self, name: str, controls: Controls, moved: Moved, label: str = "") -> None:
        self._name, self._controls, self._moved = name, controls, moved
        self._following, declared = False, controls.settings.launch.declared
        self._default, scale = declared[name].default, scale_of(name, declared)
        assert scale, "only a number with bounds can slide"
        self._reading = text("", "reading")
        self.element: ui.slider = slider(label or name, *scale[:2], self._default, scale[2])
        self.follow()
        self.element.on_value_change(self._move)
        controls.sliders.append(self)

    def _current(self) -> float | None:
        try:
            value = read_number(str(self._controls.settings.typed(self._name)), self._name)
        except InputError:
            return None
        return value if abs(value) < 10**6 else None

    def follow(self) -> None:
        value = self._current()
        self._reading.text = "–" if value is None else f"{value:g}"
        if value is not None:
            self._following = True
            self.element.value = value
            self._following = False

    def _move(self) -> Awaitable[None] | None:
        if self._following or self.element.value is None:
            return None
        self._controls.set_parameter(self._name, type(self._default)(self.element.value))
        return self._moved()


def any_slider(label: str, name: str, controls: Controls, moved: Moved) -> None:
    """A slider, and beside it the choice of what it moves. The parameters of rules come first."""

    def draw() -> None:
        with frame.clear():
            ParameterSlider(chosen.value, controls, moved)

    declared = controls.settings.launch.declared
    names = sorted((each for each in declared if scale_of(each, declared)), key=DECLARED.__contains__)
    with box("line sliding"):
        chosen = choice(label, names, name).on_value_change(draw)
        frame = box("line")
    draw()
