"""Values over parameters, and over styles and message types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastsim.model.schema import SCORED, STUDY_OUTCOMES, label
from fastsim.reports.figures import theme

_SIGNED = colormaps["PuOr_r"].with_extremes(bad="#8a949e")
_UNSIGNED = colormaps["YlGnBu"].with_extremes(bad="#8a949e")


def _word(value: Any) -> str:
    if isinstance(value, list):
        return "–".join(map(_word, value))
    return f"{value:.3g}".replace("-", "−") if isinstance(value, float) else str(value).lower()


def _some(values: Sequence[Any], letters: int) -> tuple[range, list[str]]:
    """The places and words of as many evenly spaced values as fit in this many letters."""
    words = [_word(value) for value in values]
    at = range(0, len(words), -(-len(words) // max(1, letters // (max(map(len, words)) + 2))))
    return at, [words[index] for index in at]


def _frameless(axes: Axes) -> None:
    axes.spines["bottom"].set_visible(False)


def heat_maps(cells: pl.DataFrame, *, x: str, y: str, title: str, signed: bool = True) -> Figure:
    """A map of `value` over two parameters for each `condition`, all on one scale, which `signed` centres on 0."""
    xs, ys = (cells[name].unique().sort().to_list() for name in (x, y))
    groups = cells.with_columns(pl.col(x, y).rank("dense").name.suffix(" at") - 1).partition_by("condition")
    values = cells["value"].drop_nulls().to_numpy()
    most = float(np.abs(values).max(initial=1e-9))
    norm = Normalize(-most, most) if signed else Normalize(values.min(initial=most), most)
    columns = min(len(groups), 3 if len(groups) <= 6 else 4)
    figure, panels = theme.panels([group["condition"][0] for group in groups], height=2.3, columns=columns, extra=0.4)
    for number, (axes, group) in enumerate(zip(panels, groups, strict=True)):
        image = np.full((len(ys), len(xs)), np.nan)
        image[group[f"{y} at"].to_numpy(), group[f"{x} at"].to_numpy()] = group["value"].to_numpy()
        shown = axes.imshow(
            image, _SIGNED if signed else _UNSIGNED, norm, origin="lower", aspect="auto", interpolation="none"
        )
        axes.set_xticks(*_some(xs, 96 // columns))
        rows = range(0, len(ys), -(-len(ys) // 7))
        axes.set_yticks(rows, [_word(ys[row]) for row in rows])
        if number % columns == 0:
            axes.set_ylabel(y, **theme.font(8.5, theme.FAINT))
        axes.set_xlabel(x, **theme.font(8.5, theme.FAINT))
        _frameless(axes)
    bar = figure.colorbar(shown, ax=panels, aspect=30, pad=0.02, format=lambda value, _: theme.numeral(value))
    bar.ax.tick_params(length=0, labelsize=9, labelcolor=theme.FAINT)
    bar.ax.spines[:].set_visible(False)
    if bar.solids is not None:
        bar.solids.set(edgecolor="face", rasterized=False)  # or seams show between its steps
    theme.headline(figure, title)
    return figure


def responses(
    cells: pl.DataFrame, *, x: str, title: str, signed: bool = True, outcomes: Sequence[str] = STUDY_OUTCOMES
) -> Figure:
    """A line for each `condition`: the `value` of each `outcome` against one parameter. `signed` marks 0."""
    styles = theme.strokes(cells["condition"].unique(maintain_order=True).to_list())
    levels, numeric = cells[x].unique().sort().to_list(), cells[x].dtype.is_numeric()
    cells = cells.sort(x, maintain_order=True).with_columns(at=pl.col(x) if numeric else pl.col(x).rank("dense") - 1)
    figure, panels = theme.panels([label(name) for name in outcomes], height=2.4, columns=len(outcomes), extra=0.3)
    for axes, outcome in zip(panels, outcomes, strict=True):
        for (condition,), line in cells.filter(outcome=outcome).partition_by("condition", as_dict=True).items():
            marker = "o" if len(levels) <= 8 else ""
            axes.plot(line["at"].to_numpy(), line["value"].to_numpy(), marker=marker, markersize=3, **styles[condition])
        if signed:
            axes.axhline(0, color=theme.FAINT, linewidth=0.9, zorder=1)
        theme.scale(axes, "y", ticks=5)
        if numeric:
            theme.scale(axes, "x", ticks=3, whole=cells[x].dtype.is_integer(), lines=False)
        else:
            axes.set_xticks(*_some(levels, 20))
    panels[len(panels) // 2].set_xlabel(x, **theme.font())
    theme.headline(figure, title)
    theme.line_legend(figure, styles)
    return figure


def delta_map(deltas: pl.DataFrame) -> Figure:
    """`deltas` has a row for each `condition` and `message_type`, with each variable's mean and `clipped_` share."""
    names = [f"{theme.fitted(style, 13)}, {kind}" for style, kind in deltas.select("condition", "message_type").rows()]
    figure, panels = theme.panels(["Mean delta", "Share of updates clipped"], height=0.9 + 0.26 * len(names), columns=2)
    maps = (
        (deltas.select(SCORED), _SIGNED, Normalize(-0.6, 0.6), "{:+.2f}"),
        (deltas.select(f"clipped_{name}" for name in SCORED), colormaps["Greys"], Normalize(0, 1.25), "{:.0%}"),
    )
    for axes, (frame, colours, norm, form) in zip(panels, maps, strict=True):
        values = frame.to_numpy()
        edges = np.arange(len(SCORED) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
        axes.pcolormesh(*edges, values, cmap=colours, norm=norm, edgecolors="white", linewidth=1)
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if np.dot(colours(norm(value))[:3], (0.3, 0.59, 0.11)) < 0.5 else "black"
            words = theme.fitted(form.format(round(value, 2) + 0.0).replace("-", "−"), 9)
            axes.text(column, row, words, ha="center", va="center_baseline", **theme.font(9, ink))
        heads = [label(name).replace("-", "-\n").replace(" ", "\n") for name in SCORED]
        axes.set_xticks(range(len(heads)), heads, **theme.font(8.5))
        theme.name_rows(axes, names, shown=axes is panels[0])
        _frameless(axes)
    return figure
