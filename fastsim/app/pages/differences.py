"""Many classrooms: each style's paired difference from `none`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

import fastsim
from fastsim.answers.sources import describe
from fastsim.app.event_text import NAMES
from fastsim.app.pages.conversations import scores_over_turns
from fastsim.app.pages.widgets import as_source, button, picture, table
from fastsim.app.shown import Shown, wording, written
from fastsim.errors import InputError
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports import figures
from fastsim.results.findings import paired_differences, shown_differences, shown_means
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
    figure: str | None
    whole: pl.DataFrame | None = None
    """The intervals that count the shared answers' error too, once they have been asked for."""

    def cell_names(self) -> dict[int, str]:
        return {
            at: ", ".join(f"{name} {written(value)}" for name, value in cell.items() if name != "point")
            for at, cell in enumerate(self.cells)
        }


def compare(shown: Shown, cell: int = 0) -> Comparison:
    design = shown.design
    if design.cells > MAX_CELLS:
        raise InputError(
            f"These results have {design.cells:,} arms and grid points, and the page lists up to {MAX_CELLS:,}. "
            "Use fastsim report."
        )
    keys, everything = ["arm", *["point"] * bool(design.grid)], shown.result.summary
    cells = everything.unique(keys, maintain_order=True).select(*keys, *design.varied).to_dicts()
    summary = everything.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), **{key: cells[cell][key] for key in keys})
    paired = paired_differences(summary, design.arms[cells[cell]["arm"]].source)
    difference, margin = pl.col("difference"), pl.col("margin")
    intervals = paired.with_columns(low=difference - margin, high=difference + margin)
    figure = as_source(figures.differences(intervals)) if len(paired) else None
    return Comparison(shown, cells, cell, summary, paired, figure)


def widen(comparison: Comparison) -> Comparison:
    """With the report's intervals. They take many more runs than a moving slider can wait for."""
    cell = comparison.cells[comparison.cell]
    whole = fastsim.intervals(comparison.shown.result).filter(
        pl.col("outcome").is_in(STUDY_OUTCOMES),
        pl.col("difference").is_not_null(),
        **{key: cell[key] for key in ("arm", "point") if key in cell},
    )
    return replace(comparison, whole=whole, figure=as_source(figures.differences(whole)))


def draw(comparison: Comparison, on_widen: Callable[[], Any]) -> None:
    arms = comparison.shown.design.arms
    source = arms[comparison.cells[comparison.cell]["arm"]].source
    if any(arm.source != source for arm in arms.values()):
        text(f"In this arm: {describe(source)} {', '.join(wording(source))}", "note")
    heading("Difference from none in the same classroom, on the last day")
    if comparison.figure is None:
        text('There is nothing to pair. That needs valid runs of "none" and of a style.', "note")
    else:
        picture("Paired differences from none", comparison.figure)
        if comparison.whole is not None:
            methods = "; ".join(comparison.whole["method"].unique(maintain_order=True))
            text(f"± gives the 95% interval, which covers {methods}.", "note")
        elif comparison.paired["margin"].is_not_null().any():
            text("± gives the 95% t interval over classrooms, which share no answers.", "note")
        elif (comparison.paired["pairs"] > 1).any():
            why = "Intervals must count the error of the answers that all classrooms share. That takes more runs."
            with box("line widening"):
                text(why, "note")
                button("Add 95% intervals", on_widen)
        rows = comparison.paired if comparison.whole is None else comparison.whole
        _table("Paired differences", shown_differences(rows), rows, "pairs")
    heading("Last day's mean", "h3")
    _table("Means", shown_means(comparison.summary), comparison.summary, "classrooms")
    scores_over_turns(comparison.shown.result, comparison.cells[comparison.cell]["arm"])


def _table(name: str, shown: pl.DataFrame, rows: pl.DataFrame, count: str) -> None:
    classrooms = dict(rows.filter(outcome="stress").select("condition", count).iter_rows())
    cells = ([*row, f"{classrooms[row[0]]:,}"] for row in shown.select("condition", *STUDY_OUTCOMES).iter_rows())
    table(name, ["Condition", *(NAMES[outcome] for outcome in STUDY_OUTCOMES), "Classrooms"], cells)
