"""Small parts that the views share. Text is always set as text, and figures are images."""

import base64
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure
from nicegui import run, ui

from fastsim.reports.figure_files import to_svg
from fastsim.reports.theme import WIDTH
from fastsim.web.widgets import box, text

FIELD = "dense outlined options-dense"
Source = Callable[[float], str]
"""A figure as an image's address, for a width in inches."""


def button(words: str, action: Callable[[], Any], *, main: bool = False) -> ui.button:
    return ui.button(words, on_click=lambda: action()).props(f"no-caps {'unelevated' if main else 'outline'}")


def entry(label: str, value: str = "") -> ui.input:
    return ui.input(label, value=value).props(FIELD)


def choice(label: str, options: Any, value: Any = None) -> ui.select:
    return ui.select(options, label=label, value=value).props(FIELD)


class _Slider(ui.slider):
    LOOPBACK = False  # a busy server's late echo would pull the handle back, and lose key presses


def slider(label: str, least: float, most: float, value: float, step: float = 1) -> ui.slider:
    made = _Slider(min=least, max=most, step=step, value=value)
    made.props["aria-label"] = label
    return made


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, words: Sequence[int] = (0,)) -> None:
    """The columns in `words` are set left. The others hold numbers. On a phone each cell shows its own heading."""
    columns = [
        {"name": str(at), "field": str(at), "label": label, "align": "left" if at in words else "right"}
        | {"style": f"--heading: {json.dumps(label, ensure_ascii=False)}"}
        for at, label in enumerate(header)
    ]
    cells = [{"id": line, **{str(at): cell for at, cell in enumerate(row)}} for line, row in enumerate(rows)]
    made = ui.table(columns=columns, rows=cells).props("dense flat bordered wrap-cells hide-bottom")
    made.props.update({"role": "region", "aria-label": name, "tabindex": 0})


def source_of(draw: Callable[..., Figure]) -> Source:
    """`draw` takes a `width`."""

    @functools.cache
    def source(width: float) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(to_svg(draw(width=width)).encode("utf-8")).decode()

    return source


def picture(description: str, source: Source, *, is_drawn: bool = False) -> None:
    """A figure, laid out anew where its labels would be too small, and on another thread, so that no tab waits.

    One that `is_drawn` at the full width shows at once.
    """
    wanted = WIDTH if is_drawn else None

    async def fit(pixels: float) -> None:
        nonlocal wanted
        if pixels and (width := 4 if pixels < 500 else 7 if pixels < 680 else WIDTH) != wanted:
            wanted = width
            drawn = await run.io_bound(source, width)
            if wanted == width and not frame.is_deleted:
                with frame.clear():
                    box("figure", "img", alt=description, src=drawn)

    with box("picture"):
        ui.element("q-resize-observer").on("resize", lambda event: fit(event.args["width"]))
        with box() as frame:
            box("figure", "img", alt=description, src=source(WIDTH)) if is_drawn else text("Drawing…", "note pending")
