"""Sliders for numeric parameters. Each moves its parameter's own control, and follows it."""

import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from nicegui import ui

from fastsim.app.pages.widgets import choice, slider
from fastsim.app.settings import read_number
from fastsim.design.parameter_values import Declared
from fastsim.errors import InputError
from fastsim.model.parameters import DECLARED, bounds_of
from fastsim.web.widgets import box, text

if TYPE_CHECKING:
    from fastsim.app.pages.controls import Controls

Moved = Callable[[], Awaitable[None]]
_USEFUL_MOST = {"students": 60, "days": 200, "threshold": 1.2, "evaluator_scale": 2}
"""Where the declared bound is too wide for a hand to place the value."""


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
    def __init__(self, name: str, controls: "Controls", moved: Moved, label: str = "") -> None:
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


def any_slider(label: str, name: str, controls: "Controls", moved: Moved) -> None:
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
