"""The figures of a fit's region and of a search's trade-off front."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import polars as pl
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from fastsim.model.schema import label
from fastsim.reports import theme
from fastsim.reports.theme import WIDTH, Drawing, redrawable

MOST_PARAMETERS, MOST_RIVALS = 5, 16
_CLOUD, _BEST = "#6b6fa8", "#b3541e"


def _mark(shape: str, ink: str, size: float = 5, line: Literal["", "-"] = "") -> Artist:
    return Line2D([], [], color=ink, marker=shape, markersize=size, linestyle=line)


@redrawable
def region(points: pl.DataFrame, ranges: Sequence[Sequence[float]], *, width: float = WIDTH) -> Drawing:
    """A panel for each pair of the columns of `points`, whose first row is the best, over their whole `ranges`."""
    ends, pairs = dict(zip(points.columns, ranges, strict=True)), list(combinations(points.columns, 2))
    figure, panels = theme.panels([""] * len(pairs), width=width, height=2.8, columns=3, narrowest=2.1)
    for (x, y), axes in zip(pairs, panels, strict=True):
        axes.scatter(points[x].to_numpy(), points[y].to_numpy(), 7, _CLOUD, alpha=0.5, linewidths=0, clip_on=False)
        axes.scatter(points[x][0], points[y][0], 55, _BEST, marker="+", linewidths=1.6, clip_on=False)
        axes.set(xlim=ends[x], ylim=ends[y])
        axes.set_xlabel(theme.fitted(x, 34), **theme.font(9))
        axes.set_ylabel(theme.fitted(y, 26), **theme.font(9))
        for side in "xy":
            theme.scale(axes, side)
    theme.legend(figure, [("Values in the region", _mark("o", _CLOUD, 3)), ("Best", _mark("+", _BEST, 8))])
    figure.data = points
    return figure


@redrawable
def front(
    policies: pl.DataFrame, *, x: str, y: str, limits: Sequence[float], chosen: str, width: float = WIDTH
) -> Drawing:
    """`policies` is `Search.front`, `limits` are those on `x`, and `chosen` labels the search's choice."""
    figure, (axes,) = theme.panels([f"{label(y)} against {label(x)}"], width=width, height=min(4.6, 0.8 * width))
    line, winner, rivals = (policies.filter(kind=kind) for kind in ("front", "winner", "rival"))
    axes.plot(*line.select(x, y).to_numpy().T, color=_CLOUD, marker="o", markersize=3.5, linewidth=1.3)
    axes.scatter(winner[x].to_numpy(), winner[y].to_numpy(), 150, "none", marker="*", edgecolors="black", zorder=5)
    star = Line2D([], [], color="black", marker="*", markersize=11, markerfacecolor="none", linestyle="")
    entries = [("Trade-off front", _mark("o", _CLOUD, 3.5, "-")), (chosen, star)]
    inks = theme.colours(rivals["policy"])
    for at, (name, across, up) in enumerate(rivals.head(MOST_RIVALS).select("policy", x, y).drop_nulls().iter_rows()):
        shape = "sD^vP<>X"[at % 8]
        axes.scatter(across, up, 38, inks[name], marker=shape, linewidths=0, zorder=4)
        entries.append((name, _mark(shape, inks[name])))
    for limit in limits:
        axes.axvline(limit, color=theme.FAINT, linewidth=1, linestyle="--")
    entries += [("Limit", Line2D([], [], color=theme.FAINT, linewidth=1, linestyle="--"))] * bool(limits)
    axes.set_xlabel(label(x), **theme.font())
    axes.set_ylabel(label(y), **theme.font())
    for side in "xy":
        theme.scale(axes, side, ticks=6)
    theme.legend(figure, entries)
    figure.data = policies.select("kind", "policy", x, y).with_columns(
        pl.lit(limit).alias(f"limit_{at}") for at, limit in enumerate(limits, start=1)
    )
    return figure
