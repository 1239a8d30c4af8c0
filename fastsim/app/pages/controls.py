"""The settings beside the views, and their sliders. They only ever make a `Settings`: no view reads a control."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from nicegui import ui

from fastsim.app.pages.widgets import FIELD, button, choice, entry, slider
from fastsim.app.settings import (
    BACKEND_DETAILS,
    BACKENDS,
    GIVEN,
    MIX_EXAMPLE,
    OWN_FILE,
    PRESETS,
    Settings,
    as_typed,
    read_number,
)
from fastsim.app.shown import MAIN_PARAMETERS
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.model.parameters import DECLARED
from fastsim.web.widgets import box, heading, text

_USEFUL_MOST = {"students": 60, "days": 200, "threshold": 1.2, "evaluator_scale": 2}
"""Where the declared bound is too wide for a hand to place the value."""


class Controls:
    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        self.settings, self._on_change = settings, on_change
        self._inputs: dict[str, list[Any]] = {}
        self._presets()
        with box("pairs"):
            for name in MAIN_PARAMETERS:
                self._parameter(name, name.replace("_", " ").capitalize())
            self.link(entry("Seed", settings.seed), "seed")
            self.link(choice("Random stream", ["counter", "paper"], settings.stream), "stream")
        heading("Conditions", "h3")
        self._conditions = box("pairs ticks", role="group", aria_label="Conditions")
        with ui.expansion("Mixed conditions", value=bool(settings.mixes)).props("dense"):
            self.link(ui.textarea("One mix on each line", value=settings.mixes).props(f"{FIELD} rows=4"), "mixes")
            text(f"As under [mixes] in a sweep file: {MIX_EXAMPLE}", "note")
        heading("Counselor and evaluator", "h3")
        self._source()
        with ui.expansion("Advanced").props("dense"):
            self._advanced()

    def change(self, **values: Any) -> None:
        self.settings = replace(self.settings, **values)
        self._on_change()

    def set_parameter(self, name: str, value: Any) -> None:
        typed = as_typed(value)
        for control, part in zip(self._inputs[name], typed if isinstance(typed, tuple) else [typed], strict=True):
            control.value = part

    def link(self, control: Any, name: str) -> Any:
        return control.on_value_change(lambda event: self.change(**{name: event.value}))

    def _presets(self) -> None:
        def apply(preset: dict[str, Any]) -> None:
            for name, declared in DECLARED.items():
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
            control.on_value_change(read).props["title"] = DECLARED[name].description or ""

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
        settings, given = self.settings, {GIVEN: "From the command line"}
        backends = (given if settings.launch.models else {}) | BACKENDS
        packs = (given if settings.launch.prompts else {}) | {"english": "English", "japanese": "Japanese"}
        backend = self.link(choice("Backend", backends, settings.backend), "backend")
        self._detail = self.link(entry("Model", settings.backend_detail), "backend_detail")
        self._prompts = self.link(choice("Prompts", packs | {OWN_FILE: "My prompt pack"}, settings.prompts), "prompts")
        self._prompts_file = self.link(entry("Prompt pack file", settings.prompts_file), "prompts_file")
        self._remark = text("", "note")
        self._editor = ui.expansion("Edit a style's prompt").props("dense")
        self._drawn: object = None
        self._prompts.on_value_change(lambda: self.change(edits={}))
        for control in (backend, self._detail, self._prompts, self._prompts_file):
            control.on_value_change(self._follow_source)
        self._follow_source()

    def _follow_source(self) -> None:
        """Offer the fields, conditions and prompts that the chosen backend and pack have."""
        settings, reads_text = self.settings, self.settings.reads_text
        self._detail.visible = settings.backend in BACKEND_DETAILS
        self._detail.label = BACKEND_DETAILS.get(settings.backend, "Model")
        self._prompts.visible = self._editor.visible = reads_text
        self._prompts_file.visible = reads_text and settings.prompts == OWN_FILE
        self._remark.text = "" if reads_text else "A table of deltas reads no text. Choose a model to edit prompts."
        try:
            prompts = settings.unedited_prompts().styles if reads_text else dict.fromkeys(settings.styles(), "")
        except InputError as error:
            self._remark.text = str(error)
            return
        if prompts != self._drawn:
            self._drawn = prompts
            with self._conditions.clear():
                for name in (BASELINE, *prompts):
                    self._condition(name)
            with self._editor.clear():
                self._edit_prompts(prompts)

    def _condition(self, name: str) -> None:
        def tick(ticked: bool | None) -> None:
            self.change(left_out=self.settings.left_out - {name} if ticked else self.settings.left_out | {name})

        ui.checkbox(name, value=name not in self.settings.left_out, on_change=lambda e: tick(e.value)).props("dense")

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


def _bounds(name: str) -> tuple[float, float] | None:
    declared = DECLARED[name]
    found = {end: getattr(rule, end) for rule in declared.metadata for end in ("ge", "le") if hasattr(rule, end)}
    if type(declared.default) not in (int, float) or len(found) < 2:
        return None
    return found["ge"], _USEFUL_MOST.get(name, found["le"])


SLIDING = {name: bounds for name in DECLARED if (bounds := _bounds(name))}


class ParameterSlider:
    """A slider for any numeric parameter. It moves that parameter's own control, and follows it."""

    def __init__(self, label: str, name: str, controls: Controls, moved: Callable[[], Awaitable[None]]) -> None:
        self._controls, self._moved = controls, moved
        self._following = False
        with box("line sliding"):
            self._name = choice(label, list(SLIDING), name).on_value_change(self._draw)
            self._frame = box("line")
        self._draw()

    def _current(self) -> float | None:
        name = self._name.value
        try:
            value = read_number(str(self._controls.settings.typed(name)), name)
        except InputError:
            return None
        return value if abs(value) < 10**6 else None

    def _draw(self) -> None:
        name = self._name.value
        whole = isinstance(DECLARED[name].default, int)
        with self._frame.clear():
            self._reading = text("", "reading")
            self._slider: ui.slider = slider(name, *SLIDING[name], DECLARED[name].default, 1 if whole else 0.01)
        self.follow()
        self._slider.on_value_change(self._move)

    def follow(self) -> None:
        value = self._current()
        self._reading.text = "–" if value is None else f"{value:g}"
        if value is not None:
            self._following = True
            self._slider.value = value
            self._following = False

    def _move(self) -> Awaitable[None] | None:
        if self._following or self._slider.value is None:
            return None
        name = self._name.value
        self._controls.set_parameter(name, type(DECLARED[name].default)(self._slider.value))
        return self._moved()
