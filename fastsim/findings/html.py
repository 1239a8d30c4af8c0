"""Blocks as HTML: a whole page, or a fragment for a notebook or the app."""

import functools
from collections.abc import Iterable
from typing import Any

import jinja2

from fastsim.answers.sources import CAVEAT
from fastsim.findings.blocks import MOST_ROWS, Block
from fastsim.findings.formatting import excerpt


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastsim.findings"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(excerpt=excerpt, kind=lambda block: type(block).__name__)
    environment.globals.update(caveat=CAVEAT, most_rows=MOST_ROWS)
    return environment


def page(**values: Any) -> str:
    """`values` are those that page.html names."""
    return _templates().get_template("page.html").render(**values)


def fragment(blocks: Iterable[Block]) -> str:
    """It takes the style of the page around it, and the blocks hold no chart."""
    return _templates().get_template("blocks.html").render(blocks=blocks, colours={})
