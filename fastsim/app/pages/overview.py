"""One classroom at a glance: headline figures, trajectories and the spread over students."""

import polars as pl

from fastsim.app.event_text import NAMES
from fastsim.app.pages.widgets import number, picture_soon, table
from fastsim.model.schema import variables_in
from fastsim.reports import figures
from fastsim.results.result import Result, design_of
from fastsim.web.widgets import heading, text


def draw(result: Result) -> None:
    last = design_of(result).parameters["days"]
    heading(f"The class on day {last}")
    text("Class means and counts, and under each its change from day 0.", "note")
    _headlines(result, last)
    heading("Day by day")
    picture_soon("Class means on each day, by condition", lambda: figures.trajectories(result.days))
    heading("Students on the first and the last day")
    text("A box holds the middle half of the class. Its whiskers reach the least and the greatest value.", "note")
    picture_soon("Box plots of the first and the last day", lambda: figures.box_plots(result.students))
    text("The same in numbers. SD is the sample standard deviation over students, absent ones included.", "note")
    _spread(result, last)


def _headlines(result: Result, last: int) -> None:
    names = (*variables_in(result.days.columns), "absent", "isolated")
    start, rows = result.days.row(0, named=True), []
    for end, run in zip(result.days.filter(day=last).to_dicts(), result.runs.to_dicts(), strict=True):
        cells = [f"{number(end[name])}\n{number(end[name] - start[name], sign='+')}" for name in names]
        rows.append([run["condition"] + "\nnot valid" * (not run["valid"]), *cells, number(run["ai_consultations"])])
    table("Headline figures", ["Condition", *map(NAMES.__getitem__, names), "Turns to the AI"], rows)


def _spread(result: Result, last: int) -> None:
    students, conditions = result.students, design_of(result).conditions
    groups = {"day 0, all": students.filter(day=0, condition=conditions[0])}
    groups |= {f"day {last}, {name}": students.filter(day=last, condition=name) for name in conditions}
    rows = []
    for name in variables_in(students.columns):
        values = pl.col(name)
        for at, (group, frame) in enumerate(groups.items()):
            spread = frame.select(mean=values.mean(), sd=values.std(), least=values.min(), most=values.max()).row(0)
            rows.append([NAMES[name] * (not at), group, *map(number, spread)])
    table("Spread over students", ["Variable", "Students", "Mean", "SD", "Minimum", "Maximum"], rows, words=(0, 1))
