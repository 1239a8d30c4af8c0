"""Many classrooms: each style's paired difference from `none`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

import fastsim
from fastsim.analysis.intervals import is_quick, remarks
from fastsim.analysis.survival import METHOD, ONE_SOURCE, by_source, judged, survival_blocks
from fastsim.answers.sources import describe
from fastsim.app.event_text import short_label
from fastsim.app.pages.conversations import scores_over_turns
from fastsim.app.pages.widgets import Source, button, picture, source_of, table
from fastsim.app.shown import Shown, wording, written
from fastsim.design.evaluators import scorer_groups
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.findings.blocks import Block, Table, Text
from fastsim.findings.formatting import cell as cell_text
from fastsim.reports import figures
from fastsim.reports.theme import WIDTH
from fastsim.results.findings import MOST_CELLS, shown_differences, shown_means
from fastsim.web.widgets import box, heading, text

MAX_CELLS = 2_000


@dataclass(frozen=True, eq=False)
class Comparison:
    """One cell of a result, with its figure, so that labels, figure and tables reach the page together."""

    shown: Shown
    cells: list[dict[str, Any]]
    cell: int
    summary: pl.DataFrame
    paired: pl.DataFrame
    figure: Source | None
    intervals: pl.DataFrame | None
    """Of all cells. They take many more runs than a moving slider can wait for."""
    further: list[Block]
    """What stands below the differences: the verdicts over sources of scores, and remarks."""

    def cell_names(self) -> dict[int, str]:
        return {
            at: ", ".join(f"{name} {written(value)}" for name, value in cell.items() if name != "point")
            for at, cell in enumerate(self.cells)
        }


def compare(shown: Shown, cell: int = 0, intervals: pl.DataFrame | None = None) -> Comparison:
    design = shown.design
    if design.cells > MAX_CELLS:
        raise InputError(
            f"These results have {design.cells:,} arms and grid points, and the page lists up to {MAX_CELLS:,}. "
            "Use fastsim report."
        )
    keys, everything = ["arm", *["point"] * bool(design.grid)], shown.result.summary
    cells = everything.unique(keys, maintain_order=True).select(*keys, *design.varied).to_dicts()
    here = {key: cells[cell][key] for key in keys}
    is_shown = pl.col("outcome").is_in(design.shown_outcomes)
    summary, further = everything.filter(is_shown, **here), list[Block]()
    if intervals is None:
        unknown = pl.lit(None, pl.Float64)
        paired = summary.filter(pl.col("condition") != BASELINE).with_columns(low=unknown, high=unknown)
    else:
        paired = intervals.filter(is_shown, **here)
        further += [*remarks(paired), *_second_opinion(shown, intervals.filter(is_shown), here)]
    paired, figure = paired.drop_nulls("difference"), None
    if len(paired):
        (figure := source_of(partial(figures.differences, paired)))(WIDTH)
    return Comparison(shown, cells, cell, summary, paired, figure, intervals, further)


def _second_opinion(shown: Shown, intervals: pl.DataFrame, here: dict[str, Any]) -> Iterable[Block]:
    arms = next(group for group in scorer_groups(shown.design) if here["arm"] in group)
    if len(arms) == 1:
        return [Text(ONE_SOURCE)] * bool(intervals["low"].count())
    rows = intervals.filter(pl.col("arm").is_in(list(arms)), **{key: here[key] for key in here if key != "arm"})
    return [*survival_blocks(judged(by_source(rows, shown.design)), "Under each source of scores"), Text(METHOD)]


def with_intervals(shown: Shown, cell: int = 0) -> Comparison:
    return compare(shown, cell, fastsim.intervals(shown.result))


def with_quick_intervals(shown: Shown) -> Comparison:
    """With its intervals if `fastsim sweep` would print them."""
    design = shown.design
    has_tables = design.is_paired and design.cells <= MOST_CELLS
    runnable = all(rule.lines for rule in design.rules)
    return with_intervals(shown) if has_tables and runnable and is_quick(design) else compare(shown)


def draw(comparison: Comparison, add_intervals: Callable[[], Any]) -> None:
    arms, paired = comparison.shown.design.arms, comparison.paired
    source = arms[comparison.cells[comparison.cell]["arm"]].source
    if any(arm.source != source for arm in arms.values()):
        text(f"In this arm: {describe(source)} {', '.join(wording(source))}", "note")
    heading("Difference from none in the same classroom, on the last day")
    if comparison.figure is None:
        text('There is nothing to pair. That needs valid runs of "none" and of a style.', "note")
    else:
        picture("Paired differences from none", comparison.figure, is_drawn=True)
        if paired["low"].count():
            text("± gives the 95% interval.", "note")
        elif comparison.intervals is None and (paired["pairs"] > 1).any():
            with box("line widening"):
                text("These differences have no margins yet, since those take many more runs.", "note")
                button("Add 95% intervals", add_intervals)
        _table("Paired differences", shown_differences(paired), paired, "pairs")
    for block in comparison.further:
        _draw_block(block)
    heading("Last day's mean", "h3")
    _table("Means", shown_means(comparison.summary), comparison.summary, "classrooms")
    scores_over_turns(comparison.shown.result, comparison.cells[comparison.cell]["arm"])


def _draw_block(block: Block) -> None:
    match block:
        case Text(words, warning):
            text(words, "warning" if warning else "note")
        case Table(caption=caption):
            heading(caption, "h3")
            names = [*block.numeric, True].index(True)
            table(caption, block.header, block.rows(block.view.height), words=range(names))


def _table(name: str, shown: pl.DataFrame, rows: pl.DataFrame, count: str) -> None:
    classrooms = dict(rows.filter(outcome="stress").select("condition", count).iter_rows())
    outcomes = rows["outcome"].unique(maintain_order=True)
    cells = ([*map(cell_text, row), f"{classrooms[row[0]]:,}"] for row in shown.select("condition", *outcomes).rows())
    table(name, ["Condition", *map(short_label, outcomes), "Classrooms"], cells)
