"""Where a reader is within one classroom. The views share it, so a day found in one is open in the next."""

from collections.abc import Callable
from dataclasses import dataclass

from nicegui import ui

from fastsim.app.pages.widgets import button, choice, slider
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.web.widgets import box, text

_SECONDS_A_DAY = 0.5


@dataclass
class Position:
    baseline: str = BASELINE
    condition: str = ""
    day: int = 1
    student: int = 0

    def fit(self, design: Design) -> None:
        conditions = design.conditions
        self.baseline = self.baseline if self.baseline in conditions else conditions[0]
        self.condition = self.condition if self.condition in conditions else conditions[:2][-1]
        self.day = min(self.day, design.parameters["days"])
        self.student = min(self.student, design.parameters["students"] - 1)

    def follow(self, control: ui.select | ui.slider, name: str, redraw: Callable[[], None]) -> None:
        def move() -> None:
            setattr(self, name, control.value)
            redraw()

        control.on_value_change(move)

    def choose(self, label: str, name: str, design: Design, redraw: Callable[[], None]) -> None:
        self.follow(choice(label, list(design.conditions), getattr(self, name)), name, redraw)

    def days(self, design: Design, redraw: Callable[[], None]) -> ui.slider:
        """A slider over the days, with a play button."""
        last = design.parameters["days"]

        def play(playing: bool) -> None:
            timer.active, toggle.text = playing, "Pause" if playing else "Play"
            if playing and self.day == last:
                days.value = 0

        def step() -> None:
            days.value = min(self.day + 1, last)
            if self.day == last:
                play(False)

        def show() -> None:
            label.text = f"Day {self.day} of {last}"
            redraw()

        with box("line days"):
            toggle = button("Play", lambda: play(not timer.active))
            label = text(f"Day {self.day} of {last}", "reading")
            days = slider("Day", 0, last, self.day)
        timer = ui.timer(_SECONDS_A_DAY, step, active=False, immediate=False)
        self.follow(days, "day", show)
        return days
