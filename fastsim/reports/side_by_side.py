"""A figure of several estimates of the same things: under each evaluator, or the model's beside the data."""

from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.lines import Line2D

from fastsim.model.schema import label
from fastsim.reports import theme
from fastsim.reports.theme import WIDTH, Drawing, redrawable

# Shapes tell them apart without colour, and no colour is a condition's.
_MARKS = (("o", "#1f2933"), ("D", "#b3541e"), ("s", "#6b6fa8"), ("^", "#117733"), ("v", "#882255"), ("P", "#999933"))


@redrawable
def side_by_side(rows: pl.DataFrame, *, signed: bool = False, title: str = "", width: float = WIDTH) -> Drawing:
    """A panel for each `outcome` and a band for each `name`, with each `series`' `value` from `low` to `high`.

    `signed` marks 0. A mark is hollow where the column `hollow`, if there is one, is true.
    """
    outcomes, names, series = (rows[key].unique(maintain_order=True).to_list() for key in ("outcome", "name", "series"))
    figure, panels = theme.panels(
        [label(outcome) for outcome in outcomes],
        width=width,
        columns=len(outcomes) if len(outcomes) <= 5 else 3,
        height=0.8 + len(names) * (0.14 + 0.11 * len(series)),
        extra=0.3 * bool(title),
        headline=title,
    )
    marks = dict(zip(series, cycle(_MARKS), strict=False))
    shifts = dict(zip(series, np.linspace(-0.55, 0.55, len(series) + 2)[1:-1], strict=True))
    for outcome, axes in zip(outcomes, panels, strict=True):
        for band in range(0, len(names), 2):
            axes.axhspan(band - 0.5, band + 0.5, color="#f5f7fa", linewidth=0, zorder=0)
        if signed:
            axes.axvline(0, color=theme.FAINT, linewidth=0.9)
        for (key,), own in rows.filter(outcome=outcome).partition_by("series", as_dict=True).items():
            (shape, ink), at = marks[key], [names.index(name) + shifts[key] for name in own["name"]]
            value, low, high = own.select("value", "low", "high").cast(pl.Float64).to_numpy().T
            fills = ["white" if hollow else ink for hollow in own["hollow"]] if "hollow" in own else ink
            axes.hlines(at, low, high, color=ink, linewidth=1.3)
            axes.scatter(value, at, 17, fills, marker=shape, edgecolors=ink, linewidths=0.9, zorder=3)
        axes.margins(x=0.1)
        theme.scale(axes, "x", ticks=3)
        theme.name_rows(axes, names)
    theme.legend(
        figure, [(key, Line2D([], [], color=ink, marker=shape, markersize=4.5)) for key, (shape, ink) in marks.items()]
    )
    figure.data = rows
    return figure
