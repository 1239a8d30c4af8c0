"""Figures as SVG for a page, and as files."""

import io
import re
import threading
import zlib
from typing import Any

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

FORMATS = ("svg", "pdf", "png")
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_FONTS = "'Helvetica Neue', Arial, 'Liberation Sans', 'Hiragino Sans', 'Yu Gothic', 'Noto Sans CJK JP', sans-serif"
_TAG = re.compile(r"<[^>]*>")
_REFERENCE = re.compile(r'(\bid="|url\(#|href="#)([^")]+)')
_DRAWING = threading.Lock()
"""Saving changes a figure's resolution for a moment, and two threads may hold the same figure."""


class _TextAsText(RendererSVG):
    """Labels stay text, which readers can search and their own fonts can draw. matplotlib's switch for it is global."""

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "center"]
        svg: Any = self  # matplotlib's SVG backend has no annotations
        width = svg.get_text_width_height_descent(s, prop, False)[0]
        attributes = {
            "transform": f"translate({x:.2f} {y:.2f}) rotate({-angle:g})",
            "x": f"{share * width:.2f}",
            "text-anchor": anchor,
            "font-size": f"{prop.get_size_in_points():g}",
            "font-weight": str(prop.get_weight()),
            "fill": to_hex(gc.get_rgb()),
        }
        svg.writer.element("text", s, attrib=attributes)


def to_svg(figure: Figure) -> str:
    """An `<svg>` element that can stand in a page beside others, or alone in a file. Equal figures give equal text."""
    buffer = io.StringIO()
    with _DRAWING:
        width, height = figure.get_size_inches() * 72
        renderer: Any = _TextAsText(width, height, buffer)  # type: ignore[no-untyped-call]
        figure.draw(renderer)
        renderer.finalize()
    svg = buffer.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = svg.replace("<svg", f'<svg font-family="{_FONTS}" stroke-linejoin="round"', 1)
    return _with_own_ids(re.sub(r"\s*\n\s*", " ", svg).strip())


def _with_own_ids(svg: str) -> str:
    """matplotlib's ids are random or shared by every figure. These follow from the picture."""
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        return f"{found[1]}\0{numbers.setdefault(found[2], len(numbers))}"

    svg = _TAG.sub(lambda tag: _REFERENCE.sub(numbered, tag[0]), svg)
    return svg.replace("\0", f"f{zlib.crc32(svg.encode()):08x}-")


def to_bytes(figure: Figure, kind: str) -> bytes:
    """The contents of a file in one of FORMATS."""
    if kind == "svg":
        return to_svg(figure).encode("utf-8")
    buffer = io.BytesIO()
    with _DRAWING:
        figure.savefig(buffer, format=kind, dpi=200, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
