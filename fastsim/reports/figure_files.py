"""Figures as SVG for a page, and as files."""

import importlib
import io
import re
import threading
import zlib
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fastsim.errors import InputError, quoted

FORMATS = ("svg", "pdf", "png")
PRINT_SCALE = 0.8
"""For print, a figure is laid out this much wider and then shrunk, so that its labels come to 7 or 8 points."""
NARROWEST, WIDEST = 3, 12
_PER_INCH = {"in": 1, "mm": 25.4, "cm": 2.54, "pt": 72.27}
_PDF = {"CreationDate": None}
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


def inches(width: float | str) -> float:
    """A width such as "85mm", or TeX's "241.02pt". A bare number is in inches."""
    found = re.fullmatch(r"(\d{1,9}(?:[.,]\d*)?) *(in|mm|cm|pt)?", str(width).strip().lower(), re.ASCII)
    value = float(found[1].replace(",", ".")) / _PER_INCH[found[2] or "in"] if found else 0
    if not NARROWEST <= round(value, 1) <= WIDEST:
        raise InputError(
            f'width is {quoted(str(width))}, but must be from {NARROWEST} to {WIDEST} inches. Write it as "85mm", '
            '"8.5cm", "3.4in" or "241pt".'
        )
    return value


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


def to_bytes(figure: Figure, kind: str, scale: float = 1) -> bytes:
    """The contents of a file in one of FORMATS, which says that the figure is `scale` times its own size."""
    if kind == "svg":
        sized = re.compile(r'\b(width|height)="([\d.]+)pt"')
        return sized.sub(lambda found: f'{found[1]}="{float(found[2]) * scale:g}pt"', to_svg(figure), 2).encode("utf-8")
    buffer = io.BytesIO()
    with _DRAWING:
        if kind == "png":
            dpi = 200 if scale == 1 else 600
            figure.savefig(buffer, format=kind, dpi=dpi * scale, pil_kwargs={"dpi": (dpi, dpi)})
        else:
            with matplotlib.rc_context({"pdf.fonttype": 42}):  # TrueType. Journals refuse the default, Type 3
                _write_pdf(figure, buffer, scale)
    return buffer.getvalue()


def _write_pdf(figure: Figure, buffer: io.BytesIO, scale: float) -> None:
    if scale == 1:
        return figure.savefig(buffer, format="pdf", dpi=200, metadata=_PDF)
    pdf: Any = importlib.import_module("matplotlib.backends.backend_pdf")  # savefig cannot scale a page
    file, (width, height) = pdf.PdfFile(buffer, _PDF), figure.get_size_inches()
    file.newPage(width * scale, height * scale)
    file.width, file.height = width, height  # or lines are cut off where the smaller page ends
    file.output(scale, 0, 0, scale, 0, 0, pdf.Op.concat_matrix)
    renderer = pdf.RendererPdf(file, 72, height, width)
    figure.draw(renderer)
    renderer.finalize()
    file.finalize()
    file.close()
