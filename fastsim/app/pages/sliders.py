"""A slider for any numeric parameter. It moves that parameter's own control, and follows it."""

from collections.abc import Awaitable, Callable

from nicegui import ui

from fastsim.app.pages.controls import Controls
from fastsim.app.pages.widgets import choice, slider
from fastsim.app.settings import as_typed, read_number
from fastsim.errors import InputError
from fastsim.model.parameters import DECLARED
from fastsim.web.widgets import box, text

_USEFUL_MOST = {"students": 60, "days": 200, "threshold": 1.2, "evaluator_scale": 2}
"""Where the declared bound is too wide for a hand to place the value."""


def _bounds(name: str) -> tuple[float, float] | None:
    declared = DECLARED[name]
    found = {end: getattr(rule, end) for rule in declared.metadata for end in ("ge", "le") if hasattr(rule, end)}
    if type(declared.default) not in (int, float) or len(found) < 2:
        return None
    return found["ge"], _USEFUL_MOST.get(name, found["le"])


SLIDING = {name: bounds for name in DECLARED if (bounds := _bounds(name))}


class ParameterSlider:
    def __init__(self, label: str, name: str, controls: Controls, moved: Callable[[], Awaitable[None]]) -> None:
        self._controls, self._moved = controls, moved
        self._following = False
        with box("line sliding"):
            self._name = choice(label, list(SLIDING), name).on_value_change(self._draw)
            self._frame = box("line")
        self._draw()

    def _current(self) -> float | None:
        name = self._name.value
        typed = self._controls.settings.parameters.get(name, as_typed(DECLARED[name].default))
        try:
            value = read_number(str(typed), name)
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
