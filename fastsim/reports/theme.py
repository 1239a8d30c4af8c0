"""What all figures share: colours, names, fonts and the frame of panels."""

import functools
import math
import textwrap
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec

import polars as pl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

INK, FAINT, RULE = "#1f2933", "#52606d", "#e4e7eb"
WIDTH = 10.0
"""In inches, on a page. For print, a figure is laid out again at another width."""
_Arguments = ParamSpec("_Arguments")

# Okabe and Ito's palette for the study's conditions, and Paul Tol's muted one for any other.
_COLOURS = {
    "none": "#444444",
    "affirming": "#E69F00",
    "listening": "#56B4E9",
    "solution": "#009E73",
    "reality": "#0072B2",
    "inciting": "#D55E00",
    "blaming": "#CC79A7",
}
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#AA4499", "#117733")
_DASHES = ("-", "--", ":", "-.")
_JAPANESE = ("Noto Sans CJK JP", "Noto Sans JP", "Hiragino Sans", "Yu Gothic", "Meiryo", "MS Gothic", "IPAexGothic")
# The last holds the place of a missing glyph, which a browser then draws from its own fonts.
_FAMILIES = ("DejaVu Sans", *_JAPANESE, "IPAGothic", "Last Resort High-Efficiency")


class Drawing(Figure):
    """A figure that keeps what an export needs."""

    data: pl.DataFrame | None = None
    """Every number that is drawn."""
    redraw: "Callable[..., Drawing] | None" = None
    """Draws it anew at a `width`."""


def redrawable(draw: Callable[_Arguments, Drawing]) -> Callable[_Arguments, Drawing]:
    """For a function that takes a `width`: its figures remember how they were made."""

    @functools.wraps(draw)
    def remembering(*args: _Arguments.args, **options: _Arguments.kwargs) -> Drawing:
        figure = draw(*args, **options)
        figure.redraw = functools.partial(remembering, *args, **options)
        return figure

    return remembering


def colours(conditions: Iterable[str]) -> dict[str, str]:
    """Each condition's colour. It follows from the name, unless an earlier one has taken it and another is free."""
    inks: dict[str, str] = {}
    for name in dict.fromkeys(conditions):
        first = zlib.crc32(ascii(name).encode()) % len(_OTHER_COLOURS)
        free = (ink for ink in _OTHER_COLOURS[first:] + _OTHER_COLOURS[:first] if ink not in inks.values())
        inks[name] = _COLOURS.get(name) or next(free, _OTHER_COLOURS[first])
    return inks


def strokes(conditions: Sequence[str]) -> dict[str, dict[str, Any]]:
    """How each condition's line is drawn. Dashes tell apart those that share a colour."""
    seen = Counter({_COLOURS["none"]: 1})
    styles = {}
    for condition, ink in colours(conditions).items():
        styles[condition] = {"color": ink, "linestyle": _DASHES[seen[ink] % len(_DASHES)], "linewidth": 1.7}
        seen[ink] += 1
    return styles


@functools.cache
def _installed_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [family for family in _FAMILIES if family in installed]


def font(size: float = 9.5, ink: str = INK) -> dict[str, Any]:
    """The options for any text. Text is never read as mathematics."""
    return {"fontfamily": _installed_families(), "fontsize": size, "color": ink, "parse_math": False, "usetex": False}


def fitted(text: str, most: int = 26) -> str:
    """One printable line of about `most` Latin letters' width. It keeps both ends, where names tend to differ."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    widths = [2 if unicodedata.east_asian_width(c) in "WF" or c in "MWmw@%" else 1 for c in text]
    if sum(widths) <= most:
        return text
    keep = max(1, int(most * len(text) / sum(widths)) // 2 - 1)
    return f"{text[:keep]}…{text[-keep:]}"


def panels(
    titles: Sequence[str],
    *,
    height: float,
    width: float = WIDTH,
    columns: int | None = None,
    narrowest: float = 1.35,
    extra: float = 0.0,
    headline: str = "",
) -> tuple[Drawing, list[Axes]]:
    """A panel of this height for each title, by default in one row, and `extra` inches for a headline.

    Panels that would be narrower than `narrowest` go into more rows, which are then lower.
    """
    wanted = max(1, min(columns or len(titles), len(titles)))
    columns = min(wanted, max(1, int((width - 1) / narrowest)))
    rows = max(1, math.ceil(len(titles) / columns))
    columns = math.ceil(len(titles) / rows) if columns < wanted else columns
    height *= 0.75 if columns < wanted else 1
    lines = textwrap.wrap(fitted(headline, 90), int(10 * width))
    size = (width, rows * height + extra + 0.2 * len(lines[1:]))
    figure = Drawing(size, dpi=72, facecolor="white", layout="constrained")
    FigureCanvasAgg(figure)
    if lines:
        figure.suptitle("\n".join(lines), x=0.005, ha="left", **font(11.5))
    grid = figure.add_gridspec(rows, columns, wspace=0.05 * columns**0.5, hspace=0.08)
    made = [figure.add_subplot(grid[divmod(at, columns)]) for at in range(len(titles))]
    for axes, title in zip(made, titles, strict=True):
        style = font(10.5 if width >= WIDTH else 9.5)
        if title.isascii():  # other fonts may lack a bold
            style.update(fontweight="bold", fontfamily=_FAMILIES[0])
        axes.set_title(fitted(title, int(10 * width / columns)), loc="left", y=1, **style)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color("#9aa5b1")
        axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=FAINT)
        axes.set_axisbelow(True)
    return figure, made


def stamp(figure: Figure, text: str) -> None:
    """A line of small print at the foot, which stays with the figure wherever it is pasted."""
    lines = textwrap.wrap(fitted(text, 240), int(16 * figure.get_figwidth()))
    room = 0.07 + 0.13 * len(lines)
    figure.set_figheight(figure.get_figheight() + room)
    figure.text(0.995, 0.05 / figure.get_figheight(), "\n".join(lines), ha="right", va="bottom", **font(7.5, FAINT))
    foot = room / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, foot, 1, 1 - foot))
    for made in figure.legends:
        made.borderaxespad += room * 72 / made.prop.get_size_in_points()


def numeral(value: float, _position: object = None) -> str:
    return f"{round(value, 12) + 0.0:g}".replace("-", "−")


def scale(axes: Axes, side: str, *, ticks: int = 4, whole: bool = False, lines: bool = True) -> None:
    """A numeric axis with few enough ticks that their labels cannot meet."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(FuncFormatter(numeral))
    if lines:
        axis.grid(True, color=RULE, linewidth=0.8)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Rows 0, 1, … from the top. The panels on the left alone show their names."""
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    place, letters = axes.get_subplotspec(), min(26, int(6.2 * axes.figure.bbox.width / 72))
    named = [fitted(name, letters) for name in names] if place and place.is_first_col() else []
    axes.set_yticks(range(len(named)), named, **font())


def legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """Below the panels, in as many columns as fit. The figure grows to hold it."""
    names = [fitted(name, 44) for name, _ in entries]
    if not names:
        return
    widths = [0.7 + 0.075 * (len(name) + sum(not letter.isascii() for letter in name)) for name in names]
    width = figure.get_figwidth()
    columns = len(names) if sum(widths) < width else max(1, int(width / max(widths) / 1.05))
    figure.set_figheight(figure.get_figheight() + 0.15 + 0.24 * math.ceil(len(names) / columns))
    # Names are set afterwards, since matplotlib would skip one that starts with an underscore.
    handles = [handle for _, handle in entries]
    made = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=columns, frameon=False)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **font())


def line_legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    legend(figure, [(name, Line2D([], [], **style)) for name, style in styles.items()])
