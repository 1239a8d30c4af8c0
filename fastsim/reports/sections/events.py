"""What happened in class, and what it did to self-reliance."""

import polars as pl

from fastsim.model.schema import EVENT_COUNTERS
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Block, Chart, HtmlTable, Section, Text
from fastsim.reports.figures.bars import ROUTES


def events(data: ReportData) -> Section | None:
    if (runs := data.runs) is None:
        return None
    counts = [name for name in EVENT_COUNTERS if name != "agent_days" and name in runs.collect_schema()]
    sums = data.by_condition(runs, pl.sum("agent_days", *counts))
    rates = sums.select("condition", pl.col(counts) * 100 / pl.col("agent_days"))
    shown = rates.with_columns(pl.Series(name, [f"{rate:.2f}" for rate in rates[name]]) for name in counts)
    caption = f"Events per 100 agent-days. An agent-day is one student attending for one day. {data.runs_note}"
    blocks: list[Block] = [HtmlTable("event_rates", rates, caption, shown)]
    if not sums["triggers"].sum():
        return Section("Events", [*blocks, Text("No student was ever stressed enough to seek someone out.")])
    shares = sums.select("condition", (pl.col(ROUTES) / pl.col("triggers")).fill_nan(None))
    caption = "A trigger is an evening on which a student is stressed enough to seek someone. Each takes one route."
    blocks += [
        Chart("route_shares", figures.route_shares(shares), caption),
        HtmlTable("route_shares", shares, "Route shares", folded=True),
    ]
    return Section("Events", blocks)


def _changes(events: pl.LazyFrame) -> pl.LazyFrame:
    sums = {
        f"{kind}_{side}": (pl.col(f"{kind}_self_reliance") * sign).clip(0).sum()
        for side, sign in (("gains", 1), ("losses", -1))
        for kind in ("nominal", "applied")
    }
    moved = events.filter(pl.col("nominal_self_reliance") != 0)
    return moved.group_by("condition", "seed", "event", maintain_order=True).agg(**sums)


def self_reliance(data: ReportData) -> Section | None:
    if (sample := data.sample("events", 100, _changes)) is None:
        return None
    amounts = pl.col("^(nominal|applied)_.*$")
    students = sample.runs.group_by("condition").agg(students=pl.len() * data.parameters["students"])
    by_event = data.ordered(
        sample.rows.group_by("condition", "event")
        .agg(amounts.sum())
        .join(students, on="condition")
        .select("condition", "event", amounts / pl.col("students"))
        .sort("event")
    )
    totals = by_event.group_by("condition", maintain_order=True).agg(amounts.sum())
    text = (
        "Self-reliance is an outcome only: no rule reads it. A change that would carry it past 0 or 1 is clipped, "
        "so the last day's value can understate what the events asked for."
    )
    gains, bottled = (rows["applied_gains"].sum() for rows in (by_event, by_event.filter(event="bottle")))
    if bottled:
        share = float(bottled) / float(gains)
        text += f" Bottling stress up also raises it, and gave {share:.0%} of the gains over all conditions."
    return Section(
        "Nominal and applied self-reliance",
        [
            Text(text),
            Chart("self_reliance", figures.nominal_and_applied(totals), f"Sums over the term. {sample.note}"),
            HtmlTable("self_reliance", by_event, "The same sums by event", folded=True),
        ],
    )
