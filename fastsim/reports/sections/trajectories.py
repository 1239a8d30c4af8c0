"""The term, day by day and student by student."""

import polars as pl

from fastsim.model.schema import variables_in
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Block, Chart, HtmlTable, Section, Text
from fastsim.results.summary import outcomes_of


def courses(data: ReportData) -> Section:
    blocks = [*_trajectories(data), *_students(data)]
    lacking = "No day can be shown: no run is valid, or the runs are too large to repeat here or follow other rules."
    return Section("Over the term", blocks or [Text(lacking)])


def _trajectories(data: ReportData) -> list[Block]:
    outcomes = (*variables_in(outcomes_of(data.design)), "absent")
    sample = data.sample("days", 1000, lambda days: days.select("condition", "seed", "day", *outcomes))
    if sample is None:
        return []
    means = sample.rows.group_by("condition", "day", maintain_order=True).agg(pl.mean(*outcomes))
    band = " A band holds the middle 80% of the classrooms: it is their spread, and no interval for the mean."
    caption = f"Class means by day.{band * (sample.runs['seed'].n_unique() > 1)} {sample.note}"
    return [
        Chart("trajectories", figures.trajectories(sample.rows), caption),
        HtmlTable("trajectories", means, "Means by day", folded=True),
    ]


def _students(data: ReportData) -> list[Block]:
    ends = pl.col("day").is_in([0, data.parameters["days"]])
    variables = variables_in(outcomes_of(data.design))
    columns = ("condition", "seed", "day", "student", *variables)
    if (sample := data.sample("students", 200, lambda rows: rows.filter(ends).select(columns))) is None:
        return []
    value = pl.col("value")
    spread = (
        sample.rows.unpivot(variables, index=["condition", "day"])
        .group_by("condition", "variable", "day", maintain_order=True)
        .agg(mean=value.mean(), SD=value.std(), minimum=value.min(), median=value.median(), maximum=value.max())
    )
    caption = (
        "Single students on the first and the last day, absent ones included. A box holds the middle half, its bar is "
        f"the median, and its whiskers reach the least and the greatest. {sample.note}"
    )
    return [
        Chart("box_plots", figures.box_plots(sample.rows), caption),
        HtmlTable("students", spread, "Students on the first and the last day", folded=True),
    ]
