"""The four views of one classroom: the overview, the students, the timeline and the network."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import polars as pl
from nicegui import ui

from fastsim.app.event_text import MORNING, Entry, deltas, entries, short_label
from fastsim.app.names import called
from fastsim.app.network import network_on, network_svg, parting_day
from fastsim.app.pages.conversations import said_in, scores_over_turns
from fastsim.app.pages.widgets import button, choice, picture, slider, source_of, table
from fastsim.app.shown import Shown, written
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.findings.formatting import cell, number
from fastsim.model.schema import variables_in
from fastsim.reports import figures
from fastsim.results.findings import FRIENDLESS, links_classmates
from fastsim.results.result import Result, design_of
from fastsim.web.widgets import box, heading, text

_SECONDS_A_DAY = 0.5
_LEGEND = {
    "tie": "three closest (thicker is closer)",
    "discord": "discord",
    "absent": "absent",
    "today": "turned to the AI today",
    "ever": "on an earlier day",
}


@dataclass
class Position:
    """Where a reader is. The views share it, so a day found in one is open in the next."""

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
        control.bind_value_to(self, name).on_value_change(redraw)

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


def _overview(shown: Shown, _: Position) -> None:
    result, last = shown.result, shown.design.parameters["days"]
    heading(f"The class on day {last}")
    text("Class means and counts, and under each its change from day 0.", "note")
    _headlines(result, last)
    if own := _own_outcomes(result, result.runs):
        heading("Your own outcomes", "h3")
        text("A count is the class's total, and any other value its mean.", "note")
        rows = ([condition, *map(cell, values)] for condition, *values in result.runs["condition", *own].rows())
        table("Your own outcomes", ["Condition", *map(short_label, own)], rows)
    heading("Day by day")
    drawn = [*variables_in(result.days.columns), "absent", *_own_outcomes(result, result.days)]
    picture("Class means on each day", source_of(partial(figures.trajectories, result.days, outcomes=drawn)))
    heading("Students on the first and the last day")
    text("A box holds the middle half of the class. Its whiskers reach the least and the greatest value.", "note")
    picture("Box plots of the first and the last day", source_of(partial(figures.box_plots, result.students)))
    text("The same in numbers. SD is the sample standard deviation over students, absent ones included.", "note")
    _spread(result, last)
    scores_over_turns(result)


def _own_outcomes(result: Result, rows: pl.DataFrame) -> list[str]:
    """What the user's rules and variables add to one of the result's tables."""
    return [name for name in design_of(result).extension.outcomes if name in rows]


def _headlines(result: Result, last: int) -> None:
    names = (*variables_in(result.days.columns), "absent", "isolated")
    start, rows = result.days.row(0, named=True), []
    for end, run in zip(result.days.filter(day=last).to_dicts(), result.runs.to_dicts(), strict=True):
        digits = {name: 0 if isinstance(end[name], int) else 3 for name in names}
        cells = [f"{cell(end[n])}\n{number(end[n] - start[n], signed=True, digits=digits[n])}" for n in names]
        rows.append([run["condition"] + "\nnot valid" * (not run["valid"]), *cells, cell(run["ai_consultations"])])
    table("Headline figures", ["Condition", *map(short_label, names), "Turns to the AI"], rows)


def _spread(result: Result, last: int) -> None:
    students, conditions = result.students, design_of(result).conditions
    groups = {"day 0, all": students.filter(day=0, condition=conditions[0])}
    groups |= {f"day {last}, {name}": students.filter(day=last, condition=name) for name in conditions}
    rows = []
    for name in variables_in(students.columns):
        values = pl.col(name)
        for at, (group, frame) in enumerate(groups.items()):
            spread = frame.select(mean=values.mean(), sd=values.std(), least=values.min(), most=values.max()).row(0)
            rows.append([short_label(name) * (not at), group, *map(number, spread)])
    table("Spread over students", ["Variable", "Students", "Mean", "SD", "Minimum", "Maximum"], rows, words=(0, 1))


def _students(shown: Shown, position: Position) -> None:
    def redraw() -> None:
        with record.clear():
            _record(shown, position.condition, position.student)
            _roll(shown, position.condition)

    with box("line"):
        position.choose("Condition", "condition", shown.design, redraw)
        everyone = {student: called(name, "Student") for student, name in enumerate(shown.names)}
        position.follow(choice("Student", everyone, position.student), "student", redraw)
    record = box("stack")
    redraw()


def _roll(shown: Shown, condition: str) -> None:
    result = shown.result
    last, events = shown.design.parameters["days"], result.events.filter(condition=condition)
    everyone = result.students.filter(condition=condition, day=last)
    away = everyone.filter(attending=False)["student"].to_list()
    left = {i: day for i, day in events.filter(event="absence").select("student", "day").iter_rows() if i in away}
    turns = dict(events.filter(event="consultation")["student"].value_counts().iter_rows())
    if "access" in everyone.columns:
        turns |= dict.fromkeys(everyone.filter(access=False)["student"], "no access")
    variables = [*variables_in(everyone.columns), *_own_outcomes(result, everyone)]
    heading(f"Everyone on day {last}")
    rows = (
        [shown.names[i], *map(cell, values), str(turns.get(i, 0)), cell(left.get(i))]
        for i, *values in everyone.select("student", *variables).rows()
    )
    header = ["Student", *map(short_label, variables), "Turns to the AI", "Last day, if absent"]
    table("All students", header, rows)


def _record(shown: Shown, condition: str, student: int) -> None:
    result, name = shown.result, called(shown.names[student], "Student")
    events, happened = entries(result, condition, shown.names, student=student), defaultdict(list)
    for entry in events:
        happened[entry.day].append(f"{entry.did if entry.student == student else entry.sentence}: {entry.changes}")
    own = result.students.filter(condition=condition, student=student)
    variables = [*variables_in(own.columns), *_own_outcomes(result, own)]
    rows = (
        [str(day), *map(cell, values), "\n".join(happened[day]) or "absent" * (not attending)]
        for day, attending, *values in own.select("day", "attending", *variables).iter_rows()
    )
    heading(f"{name}, day by day")
    text(_own_values(shown.design, own.row(0, named=True)), "note")
    header = ["Day", *map(short_label, variables), "What happened, and what it changed"]
    with box("scrolling", tabindex="0", role="group", aria_label="Days"):
        table("Student record", header, rows, words=(0, len(header) - 1))
    heading(f"{name}'s consultations", "h3")
    if not (consultations := [entry for entry in events if entry.consultation]):
        text("There were none.", "note")
        return
    with box("scrolling", tabindex="0", role="group", aria_label="Consultations"):
        for entry in consultations:
            _event(result, entry, f"Day {entry.day}: ")


def _own_values(design: Design, row: Mapping[str, Any]) -> str:
    """A student's traits, and the other columns of the roster."""
    columns = {**design.roster.columns, **design.roster.labels} if design.roster else {}
    given = {name: column[row["student"]] for name, column in columns.items()}
    values = given | {name: round(row[name], 3) for name in design.traits if row.get(name) is not None}
    phrases = [f"{name} {written(value)}" for name, value in values.items() if value is not None]
    return f"Own values: {', '.join(phrases)}." * bool(phrases)


def _timeline(shown: Shown, position: Position) -> None:
    """Every event of one day, with the whole text of each consultation."""
    result = shown.result

    def redraw() -> None:
        skipping.enabled = position.condition in result.consultations["condition"]
        with day.clear():
            _day(result, entries(result, position.condition, shown.names, day=position.day), position.day)

    def skip() -> None:
        consulted = result.consultations.filter(condition=position.condition)["day"]
        days.value = next((later for later in consulted if later > position.day), consulted[0])

    with box("line"):
        position.choose("Condition", "condition", design_of(result), redraw)
        skipping = button("Next day with a consultation", skip)
    days = position.days(design_of(result), redraw)
    day = box("day", role="region", aria_label="Events")
    redraw()


def _day(result: Result, events: list[Entry], day: int) -> None:
    if not events:
        text("Nobody attends." if day else "Day 0 is the class as it starts. Nothing has happened yet.", "note")
    for phase, group in groupby(events, lambda entry: entry.phase):
        listed = list(group)
        if phase == MORNING:
            came = sum(entry.event == "morning" for entry in listed)
            frame: ui.element = ui.expansion(f"{phase}: {came} come to school").props("dense")
        else:
            heading(phase, "h3")
            frame = box()
        with frame:
            for entry in listed:
                _event(result, entry)


def _event(result: Result, entry: Entry, prefix: str = "") -> None:
    with box(f"event {entry.event}"):
        text(prefix + entry.sentence, "sentence")
        text(entry.changes, "note")
        if (row := entry.consultation) is None:
            return
        with box("exchange"):
            style = None if row.get("style") == row["condition"] else row.get("style")
            lines = [("Style", style), ("Type", row["message_type"]), *said_in(result, row)]
            lines += [("Reason", row["reason"]), ("Failure", row["failure"])]
            if not row["failure"]:
                lines.append(("Scores", f"{deltas(row, 'raw_')} (before scaling and clipping)"))
            names_a_classmate = row["message_type"] == "relationship" and re.search(r"\d", row["message"] or "")
            if row["message"] is None:
                lines.append(("Text", "There is none: the scores come from a table of deltas."))
            elif design_of(result).roster and names_a_classmate:
                lines.append(("Names", "No name is sent to a model, so a message calls a classmate by a number."))
            for label, words in lines:
                if words is not None:
                    text(label, "term")
                    text(words, f"words {label.lower().replace(' ', '-')}")


def _network(shown: Shown, position: Position) -> None:
    result, design = shown.result, shown.design

    def redraw() -> None:
        with sides.clear():
            for condition in (position.baseline, position.condition):
                _side(shown, condition, position.day)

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
    if design.roster:
        text("Day 0 shows the class as it was loaded.", "note")
    if not links_classmates(design):
        text(FRIENDLESS, "note")
    compare()


def _side(shown: Shown, condition: str, day: int) -> None:
    network = network_on(shown.result, condition, day)
    closeness = shown.result.days.filter(condition=condition, day=day)["closeness"].item()

    def listed(students: set[int]) -> str:
        return ", ".join(shown.names[student] for student in sorted(students)) or "nobody"

    with box("side", role="group", aria_label=f"{condition} on day {day}"):
        heading(condition, "h3")
        ui.html(network_svg(network, shown.names, has_counselor=condition != BASELINE), sanitize=False)
        text(f"Mean closeness {number(closeness)} · pairs in discord {len(network.discord)}")
        text(f"Absent: {listed(network.absent)}", "note")
        text(f"Turned to the AI today: {listed(network.consulted_today)}", "note")


VIEWS = {"Overview": _overview, "Students": _students, "Timeline": _timeline, "Network": _network}
