"""How a class changes from its first day to its last."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fastsim.model.schema import label, variables_in
from fastsim.reports.figures import theme

BAND = (0.1, 0.9)
_MOST_DAYS = 200


def trajectories(days: pl.DataFrame, *, outcomes: Sequence[str] = ()) -> Figure:
    """Each condition's mean by day, in a band that holds the middle 80% of its runs. `days` is a days table."""
    outcomes = outcomes or (*variables_in(days.columns), "absent")
    styles = theme.strokes(days["condition"].unique(maintain_order=True).to_list())
    known = days["day"].unique().sort()
    drawn = known.gather(np.unique(np.linspace(0, len(known) - 1, min(len(known), _MOST_DAYS)).astype(int)))
    values = pl.col(*outcomes)
    bands = (
        days.filter(pl.col("day").is_in(drawn.to_list()))
        .group_by("condition", "day", maintain_order=True)
        .agg(
            values.mean(),
            values.quantile(BAND[0], "linear").name.suffix("_low"),
            values.quantile(BAND[1], "linear").name.suffix("_high"),
        )
        .sort("day", maintain_order=True)
    )
    figure, panels = theme.panels([label(name) for name in outcomes], height=2.6, columns=3)
    for axes, outcome in zip(panels, outcomes, strict=True):
        for (condition,), band in bands.partition_by("condition", as_dict=True).items():
            day, mean, low, high = band.select("day", outcome, f"{outcome}_low", f"{outcome}_high").to_numpy().T
            axes.fill_between(day, low, high, color=styles[condition]["color"], alpha=0.11, linewidth=0)
            axes.plot(day, mean, **styles[condition])
        theme.scale(axes, "x", ticks=5, whole=True, lines=False)
        theme.scale(axes, "y", ticks=5, whole=days[outcome].dtype.is_integer())
        axes.margins(x=0)
        axes.set_xlabel("Day", **theme.font(9, theme.FAINT))
    theme.line_legend(figure, styles)
    return figure


def box_plots(students: pl.DataFrame, *, outcomes: Sequence[str] = ()) -> Figure:
    """Students' values on the first day, which all conditions share, and on the last day under each condition.

    A box holds the middle half, and its whiskers reach the least and the greatest. `students` is a students table.
    """
    outcomes = outcomes or variables_in(students.columns)
    first, last = students.select(first=pl.min("day"), last=pl.max("day")).row(0)
    ends = students.filter(day=last).partition_by("condition", as_dict=True)
    start = students.filter(day=first).unique(["seed", "student"])
    rows = [(f"day {first}, all", "white", start)]
    rows += [(f"day {last}, {name}", ink, ends[name,]) for name, ink in theme.colours(key[0] for key in ends).items()]
    titles = [label(name) for name in outcomes]
    figure, panels = theme.panels(titles, height=0.75 + 0.3 * len(rows), columns=len(titles))
    for axes, outcome in zip(panels, outcomes, strict=True):
        least, low, median, high, most = np.array(
            [np.quantile(frame[outcome].to_numpy(), [0, 0.25, 0.5, 0.75, 1]) for *_, frame in rows]
        ).T
        at = np.arange(len(rows))
        fills = [(fill, 1.0 if fill == "white" else 0.75) for _, fill, _ in rows]
        axes.hlines([*at, *at], [*least, *high], [*low, *most], color=theme.FAINT, linewidth=0.9)
        axes.barh(at, high - low, 0.58, low, color=fills, edgecolor=theme.FAINT, linewidth=0.7)
        axes.vlines(median, at - 0.36, at + 0.36, color="black", linewidth=1.6)
        axes.axhline(0.5, color="#9aa5b1", linewidth=0.7, linestyle=":")
        theme.scale(axes, "x")
        axes.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
        theme.name_rows(axes, [name for name, *_ in rows], shown=axes is panels[0])
    return figure
