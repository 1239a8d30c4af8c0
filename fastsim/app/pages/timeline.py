"""Every event of one day, with the whole text of each consultation."""

from itertools import groupby

from nicegui import ui

from fastsim.app.event_text import MORNING, Entry, deltas, entries
from fastsim.app.pages.selection import Position
from fastsim.app.pages.widgets import button
from fastsim.results.result import Result, design_of
from fastsim.web.widgets import box, heading, text

_TEXTS = {"message": "Message", "reply": "Reply", "reason": "Reason", "failure": "Failure"}


def draw(result: Result, position: Position) -> None:
    def redraw() -> None:
        skipping.enabled = position.condition in result.consultations["condition"]
        with day.clear():
            _day(entries(result, position.condition, day=position.day), position.day)

    def skip() -> None:
        consulted = result.consultations.filter(condition=position.condition)["day"]
        days.value = next((later for later in consulted if later > position.day), consulted[0])

    with box("line"):
        position.choose("Condition", "condition", design_of(result), redraw)
        skipping = button("Next day with a consultation", skip)
    days = position.days(design_of(result), redraw)
    day = box("day", role="region", aria_label="Events")
    redraw()


def _day(events: list[Entry], day: int) -> None:
    if not events:
        text("Nobody attends." if day else "Day 0 is the class as it starts. Nothing has happened yet.", "note")
    for phase, group in groupby(events, lambda entry: entry.phase):
        listed = list(group)
        if phase == MORNING:
            frame: ui.element = ui.expansion(f"{phase}: {len(listed)} come to school").props("dense")
        else:
            heading(phase, "h3")
            frame = box()
        with frame:
            for entry in listed:
                event(entry)


def event(entry: Entry, prefix: str = "") -> None:
    with box(f"event {entry.event}"):
        text(prefix + entry.sentence, "sentence")
        text("" if entry.event == "absence" else entry.changes, "note")
        if (row := entry.consultation) is None:
            return
        with box("exchange"):
            style = None if row.get("style") == row["condition"] else row.get("style")
            lines = {"Style": style, "Type": row["message_type"]} | {label: row[name] for name, label in _TEXTS.items()}
            lines["Scores"] = None if row["failure"] else f"{deltas(row, 'raw_')} (before scaling and clipping)"
            if row["message"] is None:
                lines["Text"] = "There is none: the scores come from a table of deltas."
            for label, words in lines.items():
                if words is not None:
                    text(label, "term")
                    text(words, f"words {label.lower()}")
