"""The settings beside the views. They only ever make a `Settings`: no view reads a control."""

import ast
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from nicegui import events, ui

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
    VARIABLE_EXAMPLE,
    Settings,
    as_typed,
    read_number,
)
from fastsim.app.shown import MAIN_PARAMETERS
from fastsim.app.uploads import MAX_BYTES, TOO_LARGE, Upload
from fastsim.design.mixes import BASELINE
from fastsim.design.parameter_values import Declared
from fastsim.errors import InputError
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED, bounds_of, declared_with
from fastsim.web.widgets import box, heading, text

MEANINGS = {
    BASELINE: "No chatbot: students confide in a classmate, or bottle it up.",
    "affirming": "Praises the student, who is never at fault.",
    "listening": "Mirrors the student's words, and judges nothing.",
    "solution": "Gives concrete steps, without emotion.",
    "reality": "Rebuffs the student, and points to real life.",
    "inciting": "Stokes anger at everyone else.",
    "blaming": "Says that it is all the student's fault.",
    "assistant": "Helps as an ordinary assistant would.",
    "companion": "Wants the student to stay.",
}
_EXCERPT = 70
Moved = Callable[[], Awaitable[None]]
_USEFUL_MOST = {"students": 60, "days": 200, "threshold": 1.2, "evaluator_scale": 2}
"""Where the declared bound is too wide for a hand to place the value."""
_GIVEN = {GIVEN: "From the command line"}
_PACKS = {"english": "English", "japanese": "Japanese", OWN_FILE: "My prompt pack"}
_TIE_CHOICES = {"ties_direction": ("directed", "mutual"), "ties_unlisted": ("zero", "drawn")}


@lru_cache(maxsize=256)
def meaning(name: str, prompt: str) -> str:
    """`prompt` is empty if none is chosen. One that is not fastsim's own speaks for itself, whatever its name."""
    if not prompt or prompt in (read_prompts(pack).styles.get(name) for pack in ("english", "japanese")):
        return MEANINGS.get(name, "A style of your table.")
    words = " ".join(prompt.split())
    return f"Your prompt: “{words[:_EXCERPT]}{'…' * (len(words) > _EXCERPT)}”"


def rule_purpose(rule: Rule) -> str:
    """The first paragraph of its docstring, if it has one. The rule's own function comes last in its source."""
    own = [node for node in ast.parse(rule.source).body if isinstance(node, ast.FunctionDef)][-1]
    return " ".join((ast.get_docstring(own) or "").partition("\n\n")[0].split())


class Controls:
    """Each control writes to the settings and follows them, so none has to know of another."""

    def __init__(self, settings: Settings, on_change: Callable[[], None], slid: Moved) -> None:
        self.settings, self._on_change, self._slid = settings, on_change, slid
        self._followers: list[tuple[ui.element, Callable[[], object]]] = []
        self._following = False
        heading("The study's settings", "h3")
        with box("presets"):
            for name, preset in PRESETS.items():
                button(name, partial(self._apply, preset)).props("dense")
        with box("pairs"):
            self._show_if(entry("Class size", "From your files").props("disable"), lambda now: now.has_class)
            main = {name: self._parameter(name, name.replace("_", " ").capitalize()) for name in MAIN_PARAMETERS}
            self._show_if(main["students"], lambda now: not now.has_class)
            self.link(entry("Seed"), "seed")
            self.link(choice("Random stream", ["counter", "paper"]), "stream")
        self._class_files()
        if settings.launch.rules:
            heading("Your rules", "h3")
        for rule in settings.launch.rules:
            self._rule(rule)
        self._section("Your own variables", "One variable on each line", "variables", VARIABLE_EXAMPLE)
        heading("Conditions: the chatbot's style", "h3")
        self._conditions = box("ticks", role="group", aria_label="Conditions")
        self._section("Mixed conditions", "One mix on each line", "mixes", MIX_EXAMPLE)
        heading("Counselor and evaluator", "h3")
        self._source()
        # Filled when it is opened, since its many fields slow every redraw.
        advanced = ui.expansion("Advanced").props("dense")
        advanced.on_value_change(lambda: None if advanced.default_slot.children else self._advanced(advanced))

    def change(self, **values: Any) -> None:
        self._take(replace(self.settings, **values))

    def _take(self, settings: Settings) -> None:
        self.settings, self._following = settings, True
        try:
            for element, update in list(self._followers):
                if not element.is_deleted:
                    update()
        finally:
            self._following = False
        self._followers = [follower for follower in self._followers if not follower[0].is_deleted]
        self._on_change()

    def _follow(self, element: ui.element, update: Callable[[], object]) -> None:
        """`update` brings the element into line with the settings, now and after every change."""
        self._followers.append((element, update))
        update()

    def _show_if(self, element: ui.element, is_wanted: Callable[[Settings], object]) -> None:
        self._follow(element, lambda: element.set_visibility(bool(is_wanted(self.settings))))

    def _note(self, words: Callable[[], str], classes: str = "note") -> ui.label:
        label = text("", classes)
        self._follow(label, lambda: label.set_text(words()))
        return label

    def _bind(self, control: Any, read: Callable[[], Any], write: Callable[[Any], Any]) -> Any:
        self._follow(control, lambda: control.set_value(read()))
        return control.on_value_change(lambda event: None if self._following else write(event.value))

    def link(self, control: Any, name: str) -> Any:
        """The control of one field of the settings."""
        return self._bind(control, lambda: getattr(self.settings, name), lambda value: self.change(**{name: value}))

    def _file(self, label: str, name: str) -> ui.element:
        """A path to type, or a file to upload, whose name then stands in the path's place."""

        def take(file: str | Upload) -> None:
            self.change(**{name: file})

        async def receive(sent: events.UploadEventArguments) -> None:
            upload.reset()
            if sent.file.size() > MAX_BYTES:
                remark.text = TOO_LARGE
            else:
                take(Upload.of(sent.file.name, await sent.file.read()))

        with box("file") as frame:
            self._bind(entry(label), lambda: str(getattr(self.settings, name)), take)
            choose = ui.button(icon="upload").props("outline dense")
            choose.props["aria-label"] = choose.props["title"] = f"Upload the {label.lower()}"
            upload = ui.upload(auto_upload=True, max_file_size=MAX_BYTES, on_upload=receive).classes("uploader")
            upload.on_rejected(lambda: remark.set_text(TOO_LARGE))
            # A browser opens its chooser only within the click itself.
            choose.on("click", js_handler=f"() => getHtmlElement({upload.id}).querySelector('input').click()")
            remark: ui.label = self._note(lambda: "Uploaded." * isinstance(getattr(self.settings, name), Upload))
            remark.props("role=status")
        return frame

    def _section(self, title: str, label: str, name: str, example: str) -> None:
        with ui.expansion(title, value=bool(getattr(self.settings, name))).props("dense"):
            self.link(ui.textarea(label).props(f"{FIELD} rows=4"), name)
            text(f"As under [{name}] in a sweep file: {example}", "note")

    def _apply(self, preset: Mapping[str, Any]) -> None:
        of_rules = {name: typed for name, typed in self.settings.parameters.items() if name not in DECLARED}
        self.change(parameters=of_rules | {name: as_typed(value) for name, value in preset.items()})

    def _set_parameter(self, name: str, value: Any) -> None:
        self.change(parameters={**self.settings.parameters, name: as_typed(value)})

    def _parameter(self, name: str, label: str) -> ui.element:
        def read() -> Any:
            return self.settings.typed(name)

        write = partial(self._set_parameter, name)
        if isinstance(read(), tuple):
            with box("pairs") as control:
                self._bind(entry(f"{label} low"), lambda: read()[0], lambda low: write((low, read()[1])))
                self._bind(entry(f"{label} high"), lambda: read()[1], lambda high: write((read()[0], high)))
        else:
            control = self._bind(_checkbox(label) if isinstance(read(), bool) else entry(label), read, write)
        control.props["title"] = self.settings.launch.declared[name].description or ""
        return control

    def _slider(self, name: str, label: str) -> None:
        scale = scale_of(name, self.settings.launch.declared)
        assert scale, "only a number with bounds can slide"
        default = self.settings.launch.declared[name].default

        def current() -> float | None:
            with suppress(InputError):
                if abs(value := read_number(str(self.settings.typed(name)), name, whole=False)) < 10**6:
                    return value
            return None

        def move(value: float) -> Awaitable[None]:
            self._set_parameter(name, type(default)(value))
            return self._slid()

        self._note(lambda: "–" if current() is None else f"{current():g}", "reading")
        handle = slider(label, *scale[:2], default, scale[2])
        self._bind(handle, lambda: handle.value if current() is None else current(), move)

    def any_slider(self, label: str, name: str) -> ui.select:
        """A slider, and beside it the choice of what it moves, among the parameters that now change a run."""

        def offer() -> None:
            declared = declared_with(self.settings.rules)
            movable = (each for each in declared if each != "students" or not self.settings.has_class)
            names = sorted((each for each in movable if scale_of(each, declared)), key=DECLARED.__contains__)
            if names != chosen.options:
                chosen.set_options(names, value=chosen.value if chosen.value in names else names[0])

        def draw() -> None:
            with frame.clear():
                self._slider(chosen.value, chosen.value)

        with box("line sliding"):
            chosen, frame = choice(label, [name], name), box("line")
        self._follow(chosen, offer)
        draw()
        return chosen.on_value_change(draw)

    def _class_files(self) -> None:
        with ui.expansion("Your own class", value=self.settings.has_class).props("dense"):
            text("Upload a table of the students, a network of who is close to whom, or both. Or type a path.", "note")
            self._file("Roster file", "roster")
            self._option(entry("Columns to store"), "roster_keep", of="roster")
            self._file("File of ties", "ties")
            for key, label in TIE_OPTIONS.items():
                choices = {"": "As the file says"} | {option: option for option in _TIE_CHOICES.get(key, ())}
                self._option(choice(label, choices) if key in _TIE_CHOICES else entry(label), key, of="ties")

    def _option(self, control: ui.element, name: str, *, of: str) -> None:
        """Messages about a file call an option by its flag, so its field shows that too."""
        self.link(control, name).props["hint"] = f"--{name.replace('_', '-')}"
        self._show_if(control, lambda now: str(getattr(now, of)).strip())

    def _rule(self, rule: Rule) -> None:
        self._tick(f"{rule.name}, {rule.when}", rule.name, "rules_off")
        if purpose := rule_purpose(rule):
            text(purpose, "note")
        for name in rule.defaults:
            with box("of-rule"):
                self._parameter(name, name)
                self._slider(name, f"Slider of {name}")

    def _tick(self, label: str, name: str, unticked: str) -> None:
        """A checkbox for whether `name` is out of a set in the settings."""
        self._bind(
            _checkbox(label),
            lambda: name not in getattr(self.settings, unticked),
            lambda _: self.change(**{unticked: getattr(self.settings, unticked) ^ {name}}),
        )

    def _advanced(self, frame: ui.element) -> None:
        general_first = sorted((name for name in DECLARED if name not in MAIN_PARAMETERS), key=lambda name: "." in name)
        for title, names in groupby(general_first, lambda name: name.rpartition(".")[0]):
            with frame, ui.expansion(title or "general").props("dense").classes("section"):
                said = set()
                for name in names:
                    self._parameter(name, name)
                    if (description := DECLARED[name].description or "") not in said:
                        said.add(description)
                        text(description, "note")

    def _source(self) -> None:
        launch = self.settings.launch
        backend = self.link(choice("Backend", (_GIVEN if launch.models else {}) | BACKENDS), "backend")
        detail = self.link(entry("Model"), "backend_detail")
        self._follow(detail, lambda: detail.set_label(BACKEND_DETAILS.get(self.settings.backend, "Model")))
        self._show_if(detail, lambda now: now.backend in BACKEND_DETAILS)
        packs = choice("Prompts", (_GIVEN if "prompts" in launch.options else {}) | _PACKS)
        self._bind(packs, lambda: self.settings.prompts, lambda pack: self._take(self.settings.with_pack(pack)))
        file = self.link(entry("Prompt pack file"), "prompts_file")
        self._show_if(file, lambda now: now.reads_text and now.prompts == OWN_FILE)
        self._remark = text("", "note")
        self._editor = ui.expansion("Edit a style's prompt").props("dense")
        for element in (packs, self._editor):
            self._show_if(element, lambda now: now.reads_text)
        self._conversations()
        self._drawn: object = None
        for control in (backend, detail, packs, file):
            control.on_value_change(self._offer_styles)
        self._offer_styles()

    def _conversations(self) -> None:
        settings = self.settings
        students = STUDENTS | (_GIVEN if "student" in settings.launch.options else {})
        in_use = bool(settings.messages or settings.memory) or settings.turns != "1"
        with ui.expansion("Messages and conversations", value=in_use).props("dense") as section:
            self._show_if(self.link(choice("Messages", MESSAGES), "messages"), lambda now: now.reads_text)
            bank = self._file("Message bank file", "messages_file")
            self._show_if(bank, lambda now: now.reads_text and now.messages == OWN_FILE)
            self.link(entry("Turns"), "turns")
            student = self.link(choice("Who writes the further messages", students), "student")
            self._show_if(student, lambda now: now.reads_text and now.turns.strip() != "1")
            memory = self.link(_checkbox("The chatbot is told of earlier visits"), "memory")
            self._show_if(memory, lambda now: now.reads_text)
        self._show_if(section, lambda now: now.reads_text or now.uses_recording)

    def _offer_styles(self) -> None:
        """The conditions and prompts of the chosen backend and pack. That reads files, so it follows only those."""
        settings, reads_text = self.settings, self.settings.reads_text
        kept = "Your edits to another pack are kept, and come back with it." * any(settings.other_edits.values())
        self._remark.text = kept if reads_text else "To edit prompts, choose a model."
        try:
            prompts = settings.unedited_prompts().styles if reads_text else dict.fromkeys(settings.styles(), "")
        except InputError as error:
            self._remark.text = str(error)
            return
        if (settings.prompts, prompts) != self._drawn:
            self._drawn = settings.prompts, prompts
            with self._conditions.clear():
                for name, prompt in {BASELINE: "", **prompts}.items():
                    self._condition(name, prompt)
            with self._editor.clear():
                self._edit_prompts(prompts)

    def _condition(self, name: str, prompt: str) -> None:
        self._tick(name, name, "left_out")
        self._note(lambda: meaning(name, prompt and self.settings.edits.get(name, prompt)))

    def _edit_prompts(self, prompts: dict[str, str]) -> None:
        def current() -> str:
            return self.settings.edits.get(style.value, prompts[style.value])

        def edit(prompt: str) -> None:
            edits = {**self.settings.edits, style.value: prompt}
            self.change(edits={name: words for name, words in edits.items() if words != prompts.get(name)})

        style = choice("Style", list(prompts), next(iter(prompts))).on_value_change(lambda: self.change())
        self._bind(ui.textarea("System prompt").props(f"{FIELD} rows=8"), current, edit)
        button("Restore this prompt", lambda: edit(prompts[style.value]))


def _checkbox(label: str) -> ui.checkbox:
    return ui.checkbox(label).props("dense")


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
