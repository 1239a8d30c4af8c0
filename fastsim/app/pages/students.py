"""A record for each student."""

from collections import defaultdict

from fastsim.app.event_text import MORNING, NAMES, entries
from fastsim.app.pages import timeline
from fastsim.app.pages.selection import Position
from fastsim.app.pages.widgets import choice, number, table
from fastsim.model.schema import variables_in
from fastsim.results.result import Result, design_of
from fastsim.web.widgets import box, heading, text


def draw(result: Result, position: Position) -> None:
    def redraw() -> None:
        with record.clear():
            _record(result, position.condition, position.student)
            _roll(result, position.condition)

    with box("line"):
        position.choose("Condition", "condition", design_of(result), redraw)
        everyone = {student: f"Student {label}" for student, label in enumerate(_labels(result))}
        position.follow(choice("Student", everyone, position.student), "student", redraw)
    record = box("stack")
    redraw()


def _labels(result: Result) -> list[str]:
    """Each student's number. A roster's ids may be numbers too, and other ones."""
    design = design_of(result)
    if design.roster:
        return [f"{student} (id {given})" for student, given in enumerate(design.roster.students)]
    return list(map(str, range(design.parameters["students"])))


def _roll(result: Result, condition: str) -> None:
    last, events = design_of(result).parameters["days"], result.events.filter(condition=condition)
    everyone = result.students.filter(condition=condition, day=last)
    away = everyone.filter(attending=False)["student"].to_list()
    left = {i: day for i, day in events.filter(event="absence").select("student", "day").iter_rows() if i in away}
    turns = dict(events.filter(event="consultation")["student"].value_counts().iter_rows())
    if "access" in everyone.columns:
        turns |= dict.fromkeys(everyone.filter(access=False)["student"], "no access")
    labels, variables = _labels(result), variables_in(everyone.columns)
    heading(f"Everyone on day {last}")
    rows = (
        [labels[i], *map(number, values), str(turns.get(i, 0)), number(left.get(i))]
        for i, *values in everyone.select("student", *variables).rows()
    )
    table(
        "All students", ["Student", *map(NAMES.__getitem__, variables), "Turns to the AI", "Last day, if absent"], rows
    )


def _record(result: Result, condition: str, student: int) -> None:
    events, happened = entries(result, condition, student=student), defaultdict(list)
    for entry in events:
        if entry.phase != MORNING:
            happened[entry.day].append(entry.sentence.removeprefix(f"Student {student} "))
    variables = variables_in(result.students.columns)
    days = result.students.filter(condition=condition, student=student).select("day", "attending", *variables)
    rows = (
        [str(day), *map(number, values), "; ".join(happened[day]) or "absent" * (not attending)]
        for day, attending, *values in days.iter_rows()
    )
    heading(f"Student {student}, day by day")
    with box("scrolling", tabindex="0"):
        table(
            "Student record",
            ["Day", *map(NAMES.__getitem__, variables), "What the student did"],
            rows,
            words=(0, len(variables) + 1),
        )
    heading(f"Student {student}'s consultations", "h3")
    if not (consultations := [entry for entry in events if entry.consultation]):
        text("There were none.", "note")
        return
    with box("scrolling", tabindex="0"):
        for entry in consultations:
            timeline.event(entry, f"Day {entry.day}: ")
