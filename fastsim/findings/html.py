"""Blocks as HTML: a whole page, or a fragment for a notebook or the app."""

from collections.abc import Iterable
from typing import Any

import jinja2

from fastsim.answers.sources import CAVEAT
from fastsim.findings.blocks import MOST_ROWS, Block
from fastsim.findings.formatting import excerpt

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fastsim.findings"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(excerpt=excerpt, kind=lambda block: type(block).__name__)
_TEMPLATES.globals.update(caveat=CAVEAT, most_rows=MOST_ROWS)


def page(**values: Any) -> str:
    """`values` are those that page.html names."""
    return _TEMPLATES.get_template("page.html").render(**values)


def fragment(blocks: Iterable[Block]) -> str:
    """It takes the style of the page around it, and the blocks hold no chart."""
    return _TEMPLATES.get_template("blocks.html").render(blocks=blocks, colours={})
