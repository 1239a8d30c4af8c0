"""Figures: plain functions from polars frames to matplotlib figures. With no global state, threads may draw.

Each takes a `width` in inches, and keeps the numbers that it drew as its `data`.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from fastsim.findings.formatting import heading
from fastsim.model.schema import RUN_COLUMNS, SCORED, STUDY_OUTCOMES, label, variables_in
from fastsim.reports import theme
from fastsim.reports.theme import WIDTH, Drawing, redrawable
from fastsim.results.tables import scored_in
from fastsim.stats.group_sums import ordered_mean

_INTERVAL = "95% interval"
_LAYERS: list[tuple[str, tuple[str, str], dict[str, Any]]] = [
    (_INTERVAL, ("low", "high"), {"linewidth": 1.8}),
    ("95% interval over classrooms alone", ("classroom_low", "classroom_high"), {"linewidth": 7, "alpha": 0.3}),
]
# From dark to light, so that the order shows without colour, and none is a condition's.
_ROUTES = (
    ("ai_consultations", "Consulted the AI", "#2d2a55", "white"),
    ("confidings", "Confided in a classmate", "#6b6fa8", "white"),
    ("reconciliations", "Reconciled", "#b3b7dc", theme.INK),
    ("bottled", "Bottled it up", "#e4e7eb", theme.INK),
)
ROUTES = tuple(name for name, *_ in _ROUTES)
_NO_VALUE = "#8a949e"
_SIGNED = colormaps["PuOr_r"].with_extremes(bad=_NO_VALUE)
_UNSIGNED = colormaps["YlGnBu"].with_extremes(bad=_NO_VALUE)
_CROSS: dict[str, Any] = {"marker": "X", "markersize": 6, "color": "black", "mec": "white", "mew": 0.5, "linestyle": ""}
# Shapes tell them apart without colour, and no colour is a condition's.
MARKS = (("o", "#1f2933"), ("D", "#b3541e"), ("s", "#6b6fa8"), ("^", "#117733"), ("v", "#882255"), ("P", "#999933"))
_MOST_DAYS = 200


def _distinct(frame: pl.DataFrame, column: str) -> list[Any]:
    return frame[column].unique(maintain_order=True).to_list()


def _outcome_panels(outcomes: Sequence[str], **layout: Any) -> tuple[Drawing, dict[str, Axes]]:
    layout.setdefault("columns", len(STUDY_OUTCOMES))  # so that the user's own begin a new row
    titles = [heading(name).replace(".", ": ") for name in outcomes]  # a line can then break after a rule's name
    figure, panels = theme.panels(titles, **layout)
    return figure, dict(zip(outcomes, panels, strict=True))


def outcomes_to_draw(frame: pl.DataFrame) -> list[str]:
    """The study's outcomes that it has, and then the user's own."""
    given = _distinct(frame, "outcome")
    return [name for name in STUDY_OUTCOMES if name in given] + [name for name in given if name not in RUN_COLUMNS]


def _forest_axes(axes: Axes, names: Sequence[str]) -> None:
    roomy = np.ptp(axes.get_xlim()) > 0.5 and axes.figure.bbox.width >= 72 * WIDTH
    theme.scale(axes, "x", ticks=4 if roomy else 3)
    theme.name_rows(axes, names)


def _dots_hide_classrooms(intervals: pl.DataFrame) -> bool:
    """Then the legend would name a mark that nobody can find."""
    span = (pl.max("high").clip(lower_bound=0) - pl.min("low").clip(upper_bound=0)).over("outcome")
    return bool(intervals.select((pl.col("classroom_high") - pl.col("classroom_low") < 0.06 * span).all()).item())


@redrawable
def differences(intervals: pl.DataFrame, *, baseline: str = "none", title: str = "", width: float = WIDTH) -> Drawing:
    """Paired differences with their intervals. `intervals` has a row for each condition and outcome.

    It has `condition`, `outcome`, `difference`, `low` and `high`. With `classroom_low` and `classroom_high`, the
    interval over classrooms alone is drawn as well, unless the dots would hide it.
    """
    names, outcomes = _distinct(intervals, "condition"), outcomes_to_draw(intervals)
    figure, panels = _outcome_panels(outcomes, width=width, height=1.0 + 0.32 * len(names), headline=title)
    colours = theme.colours(names)
    layers = [
        (name, ends, style)
        for name, ends, style in _LAYERS
        if ends[0] in intervals.columns and intervals[ends[0]].is_not_null().any()
    ]
    if len(layers) == 2 and _dots_hide_classrooms(intervals.filter(pl.col("outcome").is_in(outcomes))):
        layers.pop()
    for outcome, axes in panels.items():
        rows = intervals.filter(outcome=outcome)
        at, inks = [names.index(name) for name in rows["condition"]], [colours[name] for name in rows["condition"]]
        axes.axvline(0, color=theme.FAINT, linewidth=0.9)
        for _, ends, style in layers:
            axes.hlines(at, *rows.select(ends).cast(pl.Float64).to_numpy().T, color=inks, **style)
        axes.scatter(rows["difference"].to_numpy(), at, 32, inks, zorder=3, edgecolors="white", linewidths=0.8)
        axes.margins(x=0.1)
        _forest_axes(axes, names)
    dot = Line2D([], [], color=theme.FAINT, marker="o", markersize=5, linestyle="")
    lines = [(name, Line2D([], [], color=theme.FAINT, **style)) for name, _, style in layers]
    theme.legend(figure, [(f"Difference from {baseline}", dot), *lines])
    drawn = ("condition", "outcome", "difference", *(end for _, ends, _ in layers for end in ends))
    figure.data = intervals.filter(pl.col("outcome").is_in(outcomes)).select(drawn)
    return figure


@redrawable
def side_by_side(
    rows: pl.DataFrame,
    *,
    signed: bool = False,
    title: str = "",
    marks: Sequence[tuple[str, str]] = MARKS,
    width: float = WIDTH,
) -> Drawing:
    """A panel for each `outcome` and a band for each `name`, with each `series`' `value` from `low` to `high`.

    `signed` marks 0. The series take their shapes and colours from `marks`. A mark is hollow where the column `hollow`,
    if there is one, is true.
    """
    outcomes, names, series = (_distinct(rows, key) for key in ("outcome", "name", "series"))
    height = 0.8 + len(names) * (0.14 + 0.11 * len(series))
    columns = len(outcomes) if len(outcomes) <= 5 else 3
    figure, panels = _outcome_panels(outcomes, width=width, height=height, columns=columns, headline=title)
    mark_of = dict(zip(series, cycle(marks), strict=False))
    shifts = dict(zip(series, np.linspace(-0.55, 0.55, len(series) + 2)[1:-1], strict=True))
    for outcome, axes in panels.items():
        for band in range(0, len(names), 2):
            axes.axhspan(band - 0.5, band + 0.5, color="#f5f7fa", linewidth=0, zorder=0)
        if signed:
            axes.axvline(0, color=theme.FAINT, linewidth=0.9)
        for (key,), own in rows.filter(outcome=outcome).partition_by("series", as_dict=True).items():
            (shape, ink), at = mark_of[key], [names.index(name) + shifts[key] for name in own["name"]]
            value, low, high = own.select("value", "low", "high").cast(pl.Float64).to_numpy().T
            fills = ["white" if hollow else ink for hollow in own["hollow"]] if "hollow" in own else ink
            axes.hlines(at, low, high, color=ink, linewidth=1.3)
            axes.scatter(value, at, 17, fills, marker=shape, edgecolors=ink, linewidths=0.9, zorder=3)
        axes.margins(x=0.1)
        theme.scale(axes, "x", ticks=3)
        theme.name_rows(axes, names)
    keys = [(key, Line2D([], [], color=ink, marker=shape, markersize=4.5)) for key, (shape, ink) in mark_of.items()]
    theme.legend(figure, keys)
    figure.data = rows
    return figure


def arm_differences(intervals: pl.DataFrame, *, baseline: str = "none") -> Drawing:
    """As `differences`, with a band of rows for each `arm`."""
    rows = intervals.select("outcome", "low", "high", name="arm", series="condition", value="difference")
    marks = [("o", ink) for ink in theme.colours(intervals["condition"]).values()]
    title = f"Difference from {baseline}, by arm" + f", with its {_INTERVAL}" * bool(rows["low"].count())
    figure = side_by_side(rows, signed=True, title=title, marks=marks)
    figure.data = intervals.select("arm", "condition", "outcome", "difference", "low", "high")
    return figure


@redrawable
def sobol_indices(indices: pl.DataFrame, *, title: str, width: float = WIDTH) -> Drawing:
    """`indices` has a row for each `outcome` and `parameter`, with `first` and `total` and their `_low` and `_high`."""
    names = _distinct(indices, "parameter")
    figure, panels = _outcome_panels(
        outcomes_to_draw(indices), width=width, height=0.9 + 0.4 * len(names), headline=title
    )
    kinds = (("first", "First-order index", -0.15, "white"), ("total", "Total index", 0.15, theme.INK))
    for outcome, axes in panels.items():
        rows = indices.filter(outcome=outcome)
        at = np.array([names.index(name) for name in rows["parameter"]])
        axes.vlines([0, 1], -1, len(names), color="#9aa5b1", linewidth=0.9)
        for kind, _, shift, fill in kinds:
            index, low, high = rows.select(kind, f"{kind}_low", f"{kind}_high").to_numpy().T
            axes.hlines(at + shift, low, high, color=theme.INK, linewidth=1.2)
            axes.scatter(index, at + shift, 22, fill, edgecolors=theme.INK, zorder=3)
        _forest_axes(axes, names)
    marks = [(name, Line2D([], [], color=theme.INK, marker="o", markerfacecolor=fill)) for _, name, _, fill in kinds]
    theme.legend(figure, [*marks, (_INTERVAL, Line2D([], [], color=theme.FAINT, linewidth=1.3))])
    figure.data = indices.filter(pl.col("outcome").is_in(list(panels))).select(
        "outcome", "parameter", "^(first|total).*$"
    )
    return figure


@redrawable
def route_shares(shares: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """`shares` has a row for each `condition`, with the share of triggers that took each of ROUTES."""
    figure, (axes,) = theme.panels(["Where a stressed student turned"], width=width, height=0.8 + 0.32 * len(shares))
    left, at = np.zeros(len(shares)), np.arange(len(shares))
    for name, _, fill, ink in _ROUTES:
        share = shares[name].fill_null(0).to_numpy()
        axes.barh(at, share, 0.72, left, color=fill, edgecolor="white", linewidth=0.8)
        for row in np.flatnonzero(share >= 0.495 / (width - 1)).tolist():
            middle = left[row] + share[row] / 2
            axes.text(middle, row, f"{share[row]:.0%}", ha="center", va="center_baseline", **theme.font(9, ink))
        left = left + share
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    theme.name_rows(axes, shares["condition"].to_list())
    theme.legend(figure, [(words, Patch(color=fill)) for _, words, fill, _ in _ROUTES])
    figure.data = shares.select("condition", *ROUTES)
    return figure


@redrawable
def nominal_and_applied(changes: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """`changes` has a row for each `condition`, with `nominal_` and `applied_` `gains` and `losses`, all positive."""
    titles = ["Self-reliance gained, per student", "Self-reliance lost, per student"]
    figure, panels = theme.panels(titles, width=width, narrowest=3, height=0.8 + 0.32 * len(changes))
    at, inks = np.arange(len(changes)), list(theme.colours(changes["condition"]).values())
    most = changes.select("nominal_gains", "nominal_losses").to_numpy().max(initial=0.01)
    for axes, side in zip(panels, ("gains", "losses"), strict=True):
        axes.barh(at, changes[f"nominal_{side}"].to_numpy(), 0.62, color="white", edgecolor=inks, linewidth=1.1)
        axes.barh(at, changes[f"applied_{side}"].to_numpy(), 0.62, color=inks)
        axes.set_xlim(0, 1.05 * most)
        theme.scale(axes, "x", ticks=5)
        theme.name_rows(axes, changes["condition"].to_list())
    nominal = "Nominal: what the events asked for", Patch(facecolor="white", edgecolor=theme.FAINT)
    theme.legend(figure, [nominal, ("Applied: what clipping let through", Patch(color=theme.FAINT))])
    figure.data = changes
    return figure


def _word(value: Any) -> str:
    if isinstance(value, list):
        return "–".join(map(_word, value))
    return f"{value:.3g}".replace("-", "−") if isinstance(value, float) else str(value).lower()


def _some(values: Sequence[Any], letters: int) -> tuple[range, list[str]]:
    """The places and words of as many evenly spaced values as fit in this many letters."""
    words = [_word(value) for value in values]
    at = range(0, len(words), -(-len(words) // max(1, letters // (max(map(len, words)) + 2))))
    return at, [words[index] for index in at]


@redrawable
def heat_maps(cells: pl.DataFrame, *, x: str, y: str, title: str, signed: bool = True, width: float = WIDTH) -> Drawing:
    """A map of `value` over two parameters for each `condition`, all on one scale.

    `signed` centres the scale on 0, and draws the line along which a value changes its sign. If there is a
    `margin`, a cross marks each value that is within it of 0.
    """
    xs, ys = (cells[name].unique().sort().to_list() for name in (x, y))
    groups = cells.with_columns(pl.col(x, y).rank("dense").name.suffix(" at") - 1).partition_by("condition")
    values = cells["value"].drop_nulls().to_numpy()
    most = float(np.abs(values).max(initial=1e-9))
    colours, least = (_SIGNED, -most) if signed else (_UNSIGNED, values.min(initial=most))
    norm = Normalize(least, most)
    columns, names = min(len(groups), 3 if len(groups) <= 6 else 4), [group["condition"][0] for group in groups]
    figure, panels = theme.panels(names, width=width, height=2.3, columns=columns, extra=0.4, headline=title)
    columns, contours, crosses = panels[0].get_gridspec().ncols, 0, 0  # type: ignore[union-attr]
    for number, (axes, group) in enumerate(zip(panels, groups, strict=True)):
        image = np.full((len(ys), len(xs)), np.nan)
        image[group[f"{y} at"].to_numpy(), group[f"{x} at"].to_numpy()] = group["value"].to_numpy()
        shown = axes.imshow(image, colours, norm, origin="lower", aspect="auto", interpolation="none")
        if signed and min(image.shape) > 1 and (image < 0).any() and (image > 0).any():
            contours += len(axes.contour(image, levels=[0], colors=theme.INK, linewidths=1.2).get_paths()[0])
        if signed and "margin" in group:
            unclear = group.filter(pl.col("value").abs() <= pl.col("margin")).select(f"{x} at", f"{y} at")
            axes.plot(*unclear.to_numpy().T, **_CROSS)
            crosses += len(unclear)
        axes.set_xticks(*_some(xs, int(11.3 * (width - 1.5) / columns)))
        rows = range(0, len(ys), -(-len(ys) // 7))
        axes.set_yticks(rows, [_word(ys[row]) for row in rows])
        if number % columns == 0:
            axes.set_ylabel(theme.wrapped(y, 22), **theme.font(8.5, theme.FAINT))
        axes.set_xlabel(theme.wrapped(x, int(13 * (width - 1.5) / columns)), **theme.font(8.5, theme.FAINT))
        axes.spines["bottom"].set_visible(False)
    bar = figure.colorbar(shown, ax=panels, aspect=30, pad=0.02, format=lambda value, _: theme.numeral(value))
    bar.ax.tick_params(length=0, labelsize=9, labelcolor=theme.FAINT)
    bar.set_label("Difference" if signed else "Mean", **theme.font(8.5, theme.FAINT))
    bar.ax.spines[:].set_visible(False)
    if bar.solids is not None:
        bar.solids.set(edgecolor="face", rasterized=False)  # or seams show between its steps
    zero = "No difference (interpolated)", Line2D([], [], color=theme.INK, linewidth=1.2)
    cross = f"The {_INTERVAL} holds 0", Line2D([], [], **_CROSS)
    gap = "No point, or too few valid runs", Patch(color=_NO_VALUE)
    gaps = len(values) < len(groups) * len(xs) * len(ys)
    theme.legend(figure, [zero] * bool(contours) + [cross] * bool(crosses) + [gap] * gaps)
    figure.data = cells.select("condition", x, y, "value", "^margin$")
    return figure


@redrawable
def responses(
    cells: pl.DataFrame,
    *,
    x: str,
    title: str,
    signed: bool,
    outcomes: Sequence[str] = (),
    width: float = WIDTH,
) -> Drawing:
    """A line for each `condition`: the `value` of each `outcome` against one parameter. `signed` marks 0.

    A `margin` is half the width of the value's 95% interval, which is drawn as a band.
    """
    margin = pl.col("margin") if "margin" in cells else pl.lit(None, pl.Float64)
    cells = cells.with_columns(low=pl.col("value") - margin, high=pl.col("value") + margin)
    styles = theme.strokes(_distinct(cells, "condition"))
    levels, numeric = cells[x].unique().sort().to_list(), cells[x].dtype.is_numeric()
    cells = cells.sort(x, maintain_order=True).with_columns(at=pl.col(x) if numeric else pl.col(x).rank("dense") - 1)
    figure, panels = _outcome_panels(outcomes or outcomes_to_draw(cells), width=width, height=2.4, headline=title)
    for outcome, axes in panels.items():
        for (condition,), line in cells.filter(outcome=outcome).partition_by("condition", as_dict=True).items():
            marker = "o" if len(levels) <= 8 else ""
            at, value, low, high = line.select("at", "value", "low", "high").cast(pl.Float64).to_numpy().T
            axes.fill_between(at, low, high, color=styles[condition]["color"], alpha=0.18, linewidth=0)
            axes.plot(at, value, marker=marker, markersize=3, **styles[condition])
        if signed:
            axes.axhline(0, color=theme.FAINT, linewidth=0.9, zorder=1)
        theme.scale(axes, "y", ticks=5)
        if numeric:
            theme.scale(axes, "x", ticks=3, whole=cells[x].dtype.is_integer(), lines=False)
        else:
            axes.set_xticks(*_some(levels, 20))
    in_one_row = width >= 8 and len(panels) <= len(STUDY_OUTCOMES)
    figure.axes[len(panels) // 2 if in_one_row else -1].set_xlabel(theme.wrapped(x, int(5.5 * width)), **theme.font())
    theme.line_legend(figure, styles, _INTERVAL * cells["low"].is_not_null().any())
    figure.data = cells.select("condition", "outcome", x, "value", "low", "high")
    return figure


@redrawable
def delta_map(deltas: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """`deltas` has a row for each `condition` and `message_type`, with each variable's mean and `clipped_` share."""
    names = [f"{style}, {kind}" for style, kind in deltas.select("condition", "message_type").rows()]
    scored = scored_in(deltas.columns, "clipped_")
    titles, tight = ["Mean delta of a consultation", "Share of updates clipped"], width < 5.5 or 8.5 <= width < WIDTH
    room, narrowest = (width - 2) / len(scored), 3.75 if len(scored) == len(SCORED) else width
    tight |= room < 0.7
    figure, panels = theme.panels(
        titles, width=width, narrowest=narrowest, height=0.9 + 0.9 * tight + 0.26 * len(names)
    )
    size = min(9 - tight, 21 * room)
    maps = (
        (deltas.select(scored), _SIGNED, Normalize(-0.6, 0.6), "{:+.2f}"),
        (deltas.select(f"clipped_{name}" for name in scored), colormaps["Greys"], Normalize(0, 1.25), "{:.0%}"),
    )
    for axes, (frame, colours, norm, form) in zip(panels, maps, strict=True):
        values = frame.to_numpy()
        edges = np.arange(len(scored) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
        axes.pcolormesh(*edges, values, cmap=colours, norm=norm, edgecolors="white", linewidth=1)
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if np.dot(colours(norm(value))[:3], (0.3, 0.59, 0.11)) < 0.5 else "black"
            words = theme.fitted(form.format(round(value, 2) + 0.0).replace("-", "−"), 9)
            axes.text(column, row, words, ha="center", va="center_baseline", **theme.font(size, ink))
        heads = [theme.fitted(label(name), 16).replace("-", "-\n").replace(" ", "\n", 1) for name in scored]
        axes.set_xticks(range(len(heads)), heads, rotation=90 * tight, **theme.font(8.5))
        theme.name_rows(axes, names, 0.9 + 0.9 * tight)
        axes.spines["bottom"].set_visible(False)
    keys = ("Scored as a fall", _SIGNED(0.25)), ("Scored as a rise", _SIGNED(0.75)), ("Cut short at 0 or 1", "#8a8a8a")
    theme.legend(figure, [(words, Patch(color=fill)) for words, fill in keys])
    figure.data = deltas.select("condition", "message_type", *scored, "^clipped_.*$")
    return figure


@redrawable
def trajectories(days: pl.DataFrame, *, outcomes: Sequence[str] = (), width: float = WIDTH) -> Drawing:
    """Each condition's mean by day, in a band that holds the middle 80% of its runs. `days` is a days table."""
    outcomes = outcomes or (*variables_in(days.columns), "absent")
    styles = theme.strokes(_distinct(days, "condition"))
    known = days["day"].unique().sort()
    drawn = known.gather(np.unique(np.linspace(0, len(known) - 1, min(len(known), _MOST_DAYS)).astype(int)))
    values = pl.col(*outcomes)
    lows, highs = (values.quantile(share, "linear").name.suffix(end) for share, end in ((0.1, "_low"), (0.9, "_high")))
    groups = days.filter(pl.col("day").is_in(drawn.to_list())).group_by("condition", "day", maintain_order=True)
    bands = groups.agg(ordered_mean(values), lows, highs).sort("day", maintain_order=True)
    figure, panels = _outcome_panels(outcomes, width=width, height=2.6, columns=3)
    for outcome, axes in panels.items():
        for (condition,), band in bands.partition_by("condition", as_dict=True).items():
            day, mean, low, high = band.select("day", outcome, f"{outcome}_low", f"{outcome}_high").to_numpy().T
            axes.fill_between(day, low, high, color=styles[condition]["color"], alpha=0.11, linewidth=0)
            axes.plot(day, mean, **styles[condition])
        theme.scale(axes, "x", ticks=5 if width > 6 else 3, whole=True, lines=False)
        theme.scale(axes, "y", ticks=5, whole=days[outcome].dtype.is_integer())
        axes.margins(x=0)
        axes.set_xlabel("Day", **theme.font(9, theme.FAINT))
    spread = any((bands[f"{name}_low"] < bands[f"{name}_high"]).any() for name in outcomes)
    theme.line_legend(figure, styles, "Middle 80% of the classrooms" * spread)
    figure.data = bands
    return figure


@redrawable
def box_plots(students: pl.DataFrame, *, variables: Sequence[str] = (), width: float = WIDTH) -> Drawing:
    """Students' values on the first day, which all conditions share, and on the last day under each condition.

    A box holds the middle half, and its whiskers reach the least and the greatest. `students` is a students table.
    """
    first, last = students.select(first=pl.min("day"), last=pl.max("day")).row(0)
    ends = students.filter(day=last).partition_by("condition", as_dict=True)
    start = students.filter(day=first).unique(["seed", "student"])
    rows = [(f"day {first}, all", "white", start)]
    rows += [(f"day {last}, {name}", ink, ends[name,]) for name, ink in theme.colours(key[0] for key in ends).items()]
    figure, panels = _outcome_panels(
        variables or variables_in(students.columns), width=width, height=0.75 + 0.3 * len(rows)
    )
    boxes = []
    for outcome, axes in panels.items():
        quartiles = [np.quantile(frame[outcome].to_numpy(), [0, 0.25, 0.5, 0.75, 1]) for *_, frame in rows]
        least, low, median, high, most = np.transpose(quartiles)
        boxes += [(row[0], outcome, *five) for row, five in zip(rows, quartiles, strict=True)]
        at = np.arange(len(rows))
        fills = [(fill, 1.0 if fill == "white" else 0.75) for _, fill, _ in rows]
        axes.hlines([*at, *at], [*least, *high], [*low, *most], color=theme.FAINT, linewidth=0.9)
        axes.barh(at, high - low, 0.58, low, color=fills, edgecolor=theme.FAINT, linewidth=0.7)
        axes.vlines(median, at - 0.36, at + 0.36, color="black", linewidth=1.6)
        axes.axhline(0.5, color="#9aa5b1", linewidth=0.7, linestyle=":")
        theme.scale(axes, "x")
        axes.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
        theme.name_rows(axes, [name for name, *_ in rows])
    box = "Middle half of the students", Patch(facecolor="white", edgecolor=theme.FAINT)
    bar = "Median", Line2D([], [], color="black", marker="|", markersize=10, markeredgewidth=1.6, linestyle="")
    theme.legend(figure, [box, bar, ("Least to greatest", Line2D([], [], color=theme.FAINT, linewidth=0.9))])
    columns = ["students", "variable", "minimum", "lower_quartile", "median", "upper_quartile", "maximum"]
    figure.data = pl.DataFrame(boxes, columns, orient="row")
    return figure
