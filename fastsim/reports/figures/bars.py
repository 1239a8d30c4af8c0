"""Shares and sums by condition."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from fastsim.reports.figures import theme

# From dark to light, so that the order shows without colour, and none is a condition's.
_ROUTES = (
    ("ai_consultations", "Consulted the AI", "#2d2a55", "white"),
    ("confidings", "Confided in a classmate", "#6b6fa8", "white"),
    ("reconciliations", "Reconciled", "#b3b7dc", theme.INK),
    ("bottled", "Bottled it up", "#e4e7eb", theme.INK),
)
ROUTES = tuple(name for name, *_ in _ROUTES)


def route_shares(shares: pl.DataFrame) -> Figure:
    """`shares` has a row for each `condition`, with the share of triggers that took each of ROUTES."""
    figure, (axes,) = theme.panels(["Where a stressed student turned"], height=0.8 + 0.32 * len(shares), columns=1)
    left, at = np.zeros(len(shares)), np.arange(len(shares))
    for name, _, fill, ink in _ROUTES:
        share = shares[name].fill_null(0).to_numpy()
        axes.barh(at, share, 0.72, left, color=fill, edgecolor="white", linewidth=0.8)
        for row in np.flatnonzero(share >= 0.055).tolist():
            middle = left[row] + share[row] / 2
            axes.text(middle, row, f"{share[row]:.0%}", ha="center", va="center_baseline", **theme.font(9, ink))
        left = left + share
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    theme.name_rows(axes, shares["condition"].to_list())
    theme.legend(figure, [(words, Patch(color=fill)) for _, words, fill, _ in _ROUTES])
    return figure


def nominal_and_applied(changes: pl.DataFrame) -> Figure:
    """`changes` has a row for each `condition`, with `nominal_` and `applied_` `gains` and `losses`, all positive."""
    figure, panels = theme.panels(
        ["Self-reliance gained, per student", "Self-reliance lost, per student"],
        height=0.8 + 0.32 * len(changes),
        columns=2,
    )
    at, inks = np.arange(len(changes)), list(theme.colours(changes["condition"]).values())
    most = changes.select("nominal_gains", "nominal_losses").to_numpy().max(initial=0.01)
    for axes, side in zip(panels, ("gains", "losses"), strict=True):
        axes.barh(at, changes[f"nominal_{side}"].to_numpy(), 0.62, color="white", edgecolor=inks, linewidth=1.1)
        axes.barh(at, changes[f"applied_{side}"].to_numpy(), 0.62, color=inks)
        axes.set_xlim(0, 1.05 * most)
        theme.scale(axes, "x", ticks=5)
        theme.name_rows(axes, changes["condition"].to_list(), shown=axes is panels[0])
    nominal, applied = Patch(facecolor="white", edgecolor=theme.FAINT), Patch(color=theme.FAINT)
    theme.legend(
        figure, [("Nominal: what the events asked for", nominal), ("Applied: what clipping let through", applied)]
    )
    return figure
