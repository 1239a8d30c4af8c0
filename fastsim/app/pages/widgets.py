"""Small parts that the views share. Text is always set as text, and figures are images."""

import base64
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure
from nicegui import background_tasks, run, ui

from fastsim.reports.figure_files import to_svg
from fastsim.web.widgets import box, text

FIELD = "dense outlined options-dense"


def button(words: str, action: Callable[[], Any], *, main: bool = False) -> ui.button:
    return ui.button(words, on_click=lambda: action()).props(f"no-caps {'unelevated' if main else 'outline'}")


def entry(label: str, value: str) -> ui.input:
    return ui.input(label, value=value).props(FIELD)


def choice(label: str, options: Any, value: Any) -> ui.select:
    return ui.select(options, label=label, value=value).props(FIELD)


class _Slider(ui.slider):
    LOOPBACK = False  # a busy server's late echo would pull the handle back, and lose key presses


def slider(label: str, least: float, most: float, value: float, step: float = 1) -> ui.slider:
    made = _Slider(min=least, max=most, step=step, value=value)
    made.props["aria-label"] = label
    return made


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, words: Sequence[int] = (0,)) -> None:
    """The columns in `words` are set left. The others hold numbers."""
    columns = [
        {"name": str(at), "field": str(at), "label": label, "align": "left" if at in words else "right"}
        for at, label in enumerate(header)
    ]
    cells = [{"id": line, **{str(at): cell for at, cell in enumerate(row)}} for line, row in enumerate(rows)]
    made = ui.table(columns=columns, rows=cells).props("dense flat bordered wrap-cells hide-bottom")
    made.props.update({"role": "region", "aria-label": name, "tabindex": 0})


def as_source(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(figure).encode("utf-8")).decode("ascii")


def picture(description: str, source: str) -> None:
    box("figure", "img", alt=description, src=source)


def picture_soon(description: str, draw: Callable[[], Figure]) -> None:
    """A figure that is drawn on another thread, so that no tab waits for it."""
    with box() as frame:
        text("Drawing…", "note pending")

    async def fill() -> None:
        source = await run.io_bound(lambda: as_source(draw()))
        if not frame.is_deleted:
            with frame.clear():
                picture(description, source)

    background_tasks.create(fill())
