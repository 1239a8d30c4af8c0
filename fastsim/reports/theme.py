"""What all figures share: colours, names, fonts and the frame of panels."""

import functools
import math
import textwrap
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, ParamSpec

import polars as pl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

INK, FAINT, RULE = "#1f2933", "#52606d", "#e4e7eb"
WIDTH = 10.0
"""In inches, on a page. For print, a figure is laid out again at another width."""
_MARGIN = 0.07
"""In inches, around a figure."""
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
    widths = list(map(_width, text))
    if sum(widths) <= most:
        return text
    keep = max(1, int(most * len(text) / sum(widths)) // 2 - 1)
    return f"{text[:keep]}…{text[-keep:]}"


def wrapped(text: str, most: int) -> str:
    """Printable lines of about `most` Latin letters' width. Only a text of over five such lines is shortened."""
    text = fitted(text, 5 * most)
    letters = max(1, most * len(text) // max(len(text), sum(map(_width, text)), 1))
    # A name made with underscores breaks after them, as one with hyphens does.
    lines = textwrap.wrap(text.replace("_", "_\t") if len(text) > letters else text, letters, tabsize=1)
    return "\n".join(lines).replace("_ ", "_")


def _width(letter: str) -> int:
    return 2 if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%" else 1


def panels(
    titles: Sequence[str],
    *,
    height: float,
    width: float = WIDTH,
    columns: int | None = None,
    narrowest: float = 1.35,
    extra: float = 0.3,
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
    letters = max(16, int(11 * (width - 2.3) / columns))  # names of rows may take two inches
    headline, titles = wrapped(headline, int(11 * width)), [wrapped(title, letters) for title in titles]
    height += 0.17 * max((title.count("\n") for title in titles), default=0)
    size = (width, rows * height + extra * bool(headline) + 0.2 * headline.count("\n"))
    figure = Drawing(size, dpi=72, facecolor="white", layout="constrained")
    FigureCanvasAgg(figure)
    if headline:
        figure.suptitle(headline, x=_MARGIN / width, ha="left", **font(11.5))
    grid = figure.add_gridspec(rows, columns, wspace=0.05 * columns**0.5, hspace=0.08)
    made = [figure.add_subplot(grid[divmod(at, columns)]) for at in range(len(titles))]
    for axes, title in zip(made, titles, strict=True):
        style = font(10.5 if width >= WIDTH and columns < 5 else 9.5)
        if title.isascii():  # other fonts may lack a bold
            style.update(fontweight="bold", fontfamily=_FAMILIES[0])
        axes.set_title(title, loc="left", y=1, **style)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color("#9aa5b1")
        axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=FAINT)
        axes.set_axisbelow(True)
    return figure, made


def stamp(figure: Figure, text: str, where: str = "") -> None:
    """Small print at the foot, which stays with the figure wherever it is pasted. `where` is its arm and point."""
    letters = int(16 * figure.get_figwidth())
    where = fitted(where, 600).replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    lines = [line for each in (where, fitted(text, 400)) for line in textwrap.wrap(each, letters)]
    room = 0.07 + 0.13 * len(lines)
    figure.set_figheight(figure.get_figheight() + room)
    corner = 1 - _MARGIN / figure.get_figwidth(), 0.05 / figure.get_figheight()
    figure.text(*corner, "\n".join(lines), ha="right", va="bottom", **font(7.5, FAINT))
    foot = room / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, foot, 1, 1 - foot), w_pad=_MARGIN, h_pad=_MARGIN)
    for made in figure.legends:
        made.borderaxespad += room * 72 / made.prop.get_size_in_points()


def numeral(value: float, _position: object = None) -> str:
    return f"{round(value, 12) + 0.0:g}".replace("-", "−")


class _Spaced(MaxNLocator):
    """Leaves out every other tick of a horizontal axis until the labels stand clear of each other."""

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        ticks, (low, high) = list(super().__call__()), axis.get_view_interval()
        points_per_unit = 72 * axis.axes.bbox.width / axis.figure.dpi / (high - low)
        while len(ticks) > 2 and (step := ticks[1] - ticks[0]) * points_per_unit < _label_points(ticks, low, high):
            ticks = [tick for tick in ticks if round(tick / step) % 2 == 0]
        return ticks


def _label_points(ticks: Sequence[float], low: float, high: float) -> float:
    """The least distance between the middles of neighbouring labels."""
    letters = [len(numeral(tick)) for tick in ticks if low <= tick <= high]
    return 4 + 3 * max(map(sum, pairwise(letters)), default=0)


def scale(axes: Axes, side: str, *, ticks: int = 4, whole: bool = False, lines: bool = True) -> None:
    """A numeric axis with few enough ticks that their labels cannot meet."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_major_locator((_Spaced if side == "x" else MaxNLocator)(ticks, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(FuncFormatter(numeral))
    if lines:
        axis.grid(True, color=RULE, linewidth=0.8)


def name_rows(axes: Axes, names: Sequence[str], around: float = 0.8) -> None:
    """Rows 0, 1, … from the top. The panels on the left alone show their names, and the figure grows to hold those.

    `around` is the height in inches of a panel's title and axis.
    """
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    place, figure = axes.get_subplotspec(), axes.get_figure(root=True)
    assert place is not None and figure is not None
    rows, columns = place.get_gridspec().get_geometry()
    letters = min(26, max(12, int(13 * (figure.get_figwidth() - 1.4 * columns))))
    named = [wrapped(name, letters) for name in names] if place.is_first_col() else []
    axes.set_yticks(range(len(named)), named, linespacing=1.15, **font())
    if lines := max((name.count("\n") for name in named), default=0):
        figure.set_figheight(max(figure.get_figheight(), 0.3 + rows * (around + len(named) * (0.2 + 0.15 * lines))))


def legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """Below the panels, in as many columns as fit. The figure grows to hold it."""
    width = figure.get_figwidth()
    names = [wrapped(name, min(48, int(12 * width) - 8)) for name, _ in entries]
    if not names:
        return
    longest = [max(name.split("\n"), key=len) for name in names]
    widths = [0.7 + 0.075 * (len(line) + sum(not letter.isascii() for letter in line)) for line in longest]
    columns = len(names) if sum(widths) < width else max(1, int(width / max(widths) / 1.05))
    row = 0.24 + 0.16 * max(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + 0.15 + row * math.ceil(len(names) / columns))
    # Names are set afterwards, since matplotlib would skip one that starts with an underscore.
    handles = [handle for _, handle in entries]
    made = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=columns, frameon=False)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **font())


def line_legend(figure: Figure, styles: dict[str, dict[str, Any]], band: str = "") -> None:
    """`band` says what the bands around the lines hold, if there are any."""
    lines: list[tuple[str, Artist]] = [(name, Line2D([], [], **style)) for name, style in styles.items()]
    legend(figure, lines + [(band, Patch(color=FAINT, alpha=0.25, linewidth=0))] * bool(band))
