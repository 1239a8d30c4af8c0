"""The class as a network, under two conditions side by side."""

from nicegui import ui

from fastsim.analysis.notes import FRIENDLESS
from fastsim.app import network_svg
from fastsim.app.network import network_on, parting_day
from fastsim.app.pages.selection import Position
from fastsim.app.pages.widgets import button, number
from fastsim.design.mixes import BASELINE
from fastsim.results.result import Result, design_of
from fastsim.web.widgets import box, heading, text

_LEGEND = {
    "tie": "three closest (thicker is closer)",
    "discord": "discord",
    "absent": "absent",
    "today": "turned to the AI today",
    "ever": "on an earlier day",
}


def draw(result: Result, position: Position) -> None:
    design = design_of(result)

    def redraw() -> None:
        with sides.clear():
            for condition in (position.baseline, position.condition):
                _side(result, condition, position.day)

    def compare() -> None:
        day = parting_day(result, position.baseline, position.condition)
        days.props["marker-labels"] = [] if day is None else [{"value": day, "label": "▲ they part"}]
        with parting.clear():
            if day is None:
                text("The two never part: every event is the same.", "note")
            else:
                button(f"They part on day {day}", lambda: days.set_value(day))
        redraw()

    with box("line"):
        position.choose("Left", "baseline", design, compare)
        position.choose("Right", "condition", design, compare)
        parting = box()
    days = position.days(design, redraw)
    sides = box("sides")
    with box("legend"):
        for kind, words in _LEGEND.items():
            text(words, f"key {kind}")
    text(FRIENDLESS, "note")
    compare()


def _side(result: Result, condition: str, day: int) -> None:
    network = network_on(result, condition, day)
    closeness = result.days.filter(condition=condition, day=day)["closeness"].item()

    def listed(students: set[int]) -> str:
        return ", ".join(map(str, sorted(students))) or "nobody"

    with box("side", role="group", aria_label=f"{condition} on day {day}"):
        heading(condition, "h3")
        ui.html(network_svg.draw(network, has_counselor=condition != BASELINE), sanitize=False)
        text(f"Mean closeness {number(closeness)} · pairs in discord {len(network.discord)}")
        text(f"Absent: {listed(network.absent)}", "note")
        text(f"Turned to the AI today: {listed(network.consulted_today)}", "note")
