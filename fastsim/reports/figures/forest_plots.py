"""Estimates with their intervals, one to a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports.figures import theme

_THICK = {"linewidth": 7, "alpha": 0.3}


def _present(frame: pl.DataFrame, outcomes: Sequence[str]) -> list[str]:
    known = set(frame["outcome"])
    return [outcome for outcome in outcomes if outcome in known]


def _dots_hide_classrooms(intervals: pl.DataFrame) -> bool:
    """Then the legend would name a mark that nobody can find."""
    span = (pl.max("high").clip(lower_bound=0) - pl.min("low").clip(upper_bound=0)).over("outcome")
    return bool(intervals.select((pl.col("classroom_high") - pl.col("classroom_low") < 0.06 * span).all()).item())


def differences(
    intervals: pl.DataFrame, *, outcomes: Sequence[str] = STUDY_OUTCOMES, baseline: str = "none", title: str = ""
) -> Figure:
    """Paired differences with their intervals. `intervals` has a row for each condition and outcome.

    It has `condition`, `outcome`, `difference`, `low` and `high`. With `classroom_low` and `classroom_high`, the
    interval over classrooms alone is drawn as well, unless the dots would hide it.
    """
    names, outcomes = intervals["condition"].unique(maintain_order=True).to_list(), _present(intervals, outcomes)
    titles = [label(name) for name in outcomes]
    figure, panels = theme.panels(titles, height=1.0 + 0.32 * len(names), columns=len(titles), extra=0.3 * bool(title))
    colours = theme.colours(names)
    if title:
        theme.headline(figure, title)
    layers: list[tuple[str, tuple[str, str], dict[str, Any]]] = [
        (name, ends, style)
        for name, ends, style in (
            ("95% interval", ("low", "high"), {"linewidth": 1.8}),
            ("95% interval over classrooms alone", ("classroom_low", "classroom_high"), _THICK),
        )
        if ends[0] in intervals.columns and intervals[ends[0]].is_not_null().any()
    ]
    if len(layers) == 2 and _dots_hide_classrooms(intervals.filter(pl.col("outcome").is_in(outcomes))):
        layers.pop()
    for axes, outcome in zip(panels, outcomes, strict=True):
        rows = intervals.filter(outcome=outcome)
        at, inks = [names.index(name) for name in rows["condition"]], [colours[name] for name in rows["condition"]]
        axes.axvline(0, color=theme.FAINT, linewidth=0.9)
        for _, ends, style in layers:
            axes.hlines(at, *rows.select(ends).cast(pl.Float64).to_numpy().T, color=inks, **style)
        axes.scatter(rows["difference"].to_numpy(), at, 32, inks, zorder=3, edgecolors="white", linewidths=0.8)
        axes.margins(x=0.1)
        theme.scale(axes, "x", ticks=4 if np.ptp(axes.get_xlim()) > 0.5 else 3)
        theme.name_rows(axes, names, shown=axes is panels[0])
    dot = Line2D([], [], color=theme.FAINT, marker="o", markersize=5, linestyle="")
    entries: list[tuple[str, Artist]] = [(f"Difference from {baseline}", dot)]
    entries += [(name, Line2D([], [], color=theme.FAINT, **style)) for name, _, style in layers]
    theme.legend(figure, entries)
    return figure


def arm_differences(intervals: pl.DataFrame, *, outcomes: Sequence[str] = STUDY_OUTCOMES) -> Figure:
    """As `differences`, with a band of rows for each `arm`."""
    arms, conditions = (intervals[name].unique(maintain_order=True).to_list() for name in ("arm", "condition"))
    titles = [label(name) for name in outcomes]
    height = 0.8 + len(arms) * (0.2 + 0.075 * len(conditions))
    figure, panels = theme.panels(titles, height=height, columns=len(titles))
    colours = theme.colours(conditions)
    shifts = dict(zip(conditions, np.linspace(-0.45, 0.45, len(conditions) + 2)[1:-1], strict=True))
    for axes, outcome in zip(panels, outcomes, strict=True):
        rows = intervals.filter(outcome=outcome)
        at = [arms.index(arm) + shifts[condition] for arm, condition in rows.select("arm", "condition").iter_rows()]
        inks = [colours[name] for name in rows["condition"]]
        for band in range(0, len(arms), 2):
            axes.axhspan(band - 0.5, band + 0.5, color="#f5f7fa", linewidth=0, zorder=0)
        axes.axvline(0, color=theme.FAINT, linewidth=0.9)
        axes.hlines(at, *rows.select("low", "high").cast(pl.Float64).to_numpy().T, color=inks, linewidth=1.4)
        axes.scatter(rows["difference"].to_numpy(), at, 14, inks, zorder=3, linewidths=0)
        axes.margins(x=0.1)
        theme.scale(axes, "x", ticks=4 if np.ptp(axes.get_xlim()) > 0.5 else 3)
        theme.name_rows(axes, arms, shown=axes is panels[0])
    theme.legend(figure, [(name, Line2D([], [], color=colours[name], marker="o")) for name in conditions])
    return figure


def sobol_indices(
    indices: pl.DataFrame, *, title: str = "Sobol indices", outcomes: Sequence[str] = STUDY_OUTCOMES
) -> Figure:
    """`indices` has a row for each `outcome` and `parameter`, with `first` and `total` and their `_low` and `_high`."""
    names, outcomes = indices["parameter"].unique(maintain_order=True).to_list(), _present(indices, outcomes)
    titles = [label(name) for name in outcomes]
    figure, panels = theme.panels(titles, height=0.9 + 0.4 * len(names), columns=len(titles), extra=0.3)
    theme.headline(figure, title)
    kinds = (("first", "First-order index", -0.15, "white"), ("total", "Total index", 0.15, theme.INK))
    for axes, outcome in zip(panels, outcomes, strict=True):
        rows = indices.filter(outcome=outcome)
        at = np.array([names.index(name) for name in rows["parameter"]])
        axes.vlines([0, 1], -1, len(names), color="#9aa5b1", linewidth=0.9)
        for kind, _, shift, fill in kinds:
            index, low, high = rows.select(kind, f"{kind}_low", f"{kind}_high").to_numpy().T
            axes.hlines(at + shift, low, high, color=theme.INK, linewidth=1.2)
            axes.scatter(index, at + shift, 22, fill, edgecolors=theme.INK, zorder=3)
        theme.scale(axes, "x", ticks=4 if np.ptp(axes.get_xlim()) > 0.5 else 3)
        theme.name_rows(axes, names, shown=axes is panels[0])
    theme.legend(
        figure,
        [(name, Line2D([], [], color=theme.INK, marker="o", markerfacecolor=fill)) for _, name, _, fill in kinds],
    )
    return figure
