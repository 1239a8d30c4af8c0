"""The term: day by day, student by student, and what happened in class."""

import polars as pl

from fastsim.findings.blocks import Blocks, Chart, Table, Text
from fastsim.model.schema import EVENT_COUNTERS, variables_in
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.results.summary import outcomes_of
from fastsim.stats.group_sums import ordered_mean, ordered_sum, streamed_sum


def courses(data: ReportData) -> Blocks:
    blocks = [*_trajectories(data), *_students(data)]
    lacking = "No day can be shown: no run is valid, or the runs are too large to repeat here or follow other rules."
    yield from blocks or [Text(lacking)]


def _trajectories(data: ReportData) -> Blocks:
    outcomes = (*variables_in(outcomes_of(data.design)), "absent", *data.design.own_outcomes)
    columns = pl.selectors.by_name("condition", "seed", "day", *outcomes, require_all=False)
    if (sample := data.sample("days", 1000, lambda days: days.select(columns))) is None:
        return
    outcomes = tuple(name for name in outcomes if name in sample.rows)  # rules version 1 counts only in `runs`
    means = sample.rows.group_by("condition", "day", maintain_order=True).agg(ordered_mean(pl.col(outcomes)))
    band = " A band holds the middle 80% of the classrooms: it is their spread, and no interval for the mean."
    counts = " A rule's count is the class's total so far." * any(
        n in outcomes for n in data.design.extension.event_columns
    )
    caption = f"Class means by day.{counts}{band * (sample.runs['seed'].n_unique() > 1)} {sample.note}"
    yield Chart("trajectories", figures.trajectories(sample.rows, outcomes=outcomes), caption)
    yield Table("trajectories", means, "Means by day", folded=True)


def _students(data: ReportData) -> Blocks:
    ends = pl.col("day").is_in([0, data.parameters["days"]])
    variables = [*variables_in(outcomes_of(data.design)), *data.design.variables]
    columns = ("condition", "seed", "day", "student", *variables)
    if (sample := data.sample("students", 200, lambda rows: rows.filter(ends).select(columns))) is None:
        return
    value = pl.col("value")
    spread = (
        sample.rows.unpivot(variables, index=["condition", "day"])
        .group_by("condition", "variable", "day", maintain_order=True)
        .agg(mean=ordered_mean(value), SD=value.std(), minimum=value.min(), median=value.median(), maximum=value.max())
    )
    caption = (
        "Single students on the first and the last day, absent ones included. A box holds the middle half, its bar is "
        f"the median, and its whiskers reach the least and the greatest. {sample.note}"
    )
    yield Chart("box_plots", figures.box_plots(sample.rows, variables=variables), caption)
    yield Table("students", spread, "Students on the first and the last day", folded=True)


def events(data: ReportData) -> Blocks:
    if (runs := data.runs) is None:
        return
    counts = [name for name in EVENT_COUNTERS if name != "agent_days" and name in runs.collect_schema()]
    sums = data.by_condition(runs, pl.sum("agent_days", *counts))
    rates = sums.select("condition", pl.col(counts) * 100 / pl.col("agent_days"))
    shown = rates.with_columns(pl.Series(name, [f"{rate:.2f}" for rate in rates[name]]) for name in counts)
    caption = f"Events per 100 agent-days. An agent-day is one student attending for one day. {data.runs_note}"
    yield Table("event_rates", rates, caption, shown)
    if not sums["triggers"].sum():
        yield Text("No student was ever stressed enough to seek someone out.")
        return
    shares = sums.select("condition", (pl.col(figures.ROUTES) / pl.col("triggers")).fill_nan(None))
    caption = "A trigger is an evening on which a student is stressed enough to seek someone. Each takes one route."
    yield Chart("route_shares", figures.route_shares(shares), caption)
    yield Table("route_shares", shares, "Route shares", folded=True)


def _changes(events: pl.LazyFrame) -> pl.LazyFrame:
    sums = {
        f"{kind}_{side}": streamed_sum((pl.col(f"{kind}_self_reliance") * sign).clip(0))
        for side, sign in (("gains", 1), ("losses", -1))
        for kind in ("nominal", "applied")
    }
    moved = events.filter(pl.col("nominal_self_reliance") != 0)
    return moved.group_by("condition", "seed", "event", maintain_order=True).agg(**sums)


def self_reliance(data: ReportData) -> Blocks:
    if (sample := data.sample("events", 100, _changes)) is None:
        return
    amounts = pl.col("^(nominal|applied)_.*$")
    students = sample.runs.group_by("condition").agg(students=pl.len() * data.parameters["students"])
    by_event = data.ordered(
        sample.rows.group_by("condition", "event", maintain_order=True)
        .agg(ordered_sum(amounts))
        .join(students, on="condition")
        .select("condition", "event", amounts / pl.col("students"))
        .sort("event")
    )
    totals = by_event.group_by("condition", maintain_order=True).agg(ordered_sum(amounts))
    text = (
        "Self-reliance is an outcome only: no rule reads it. A change that would carry it past 0 or 1 is clipped, "
        "so the last day's value can understate what the events asked for."
    )
    gains, bottled = (rows["applied_gains"].sum() for rows in (by_event, by_event.filter(event="bottle")))
    if bottled:
        share = float(bottled) / float(gains)
        text += f" Bottling stress up also raises it, and gave {share:.0%} of the gains over all conditions."
    yield Text(text)
    yield Chart("self_reliance", figures.nominal_and_applied(totals), f"Sums over the term. {sample.note}")
    yield Table("self_reliance", by_event, "Self-reliance gained and lost per student, by event", folded=True)
