"""What a page is made of. Every string in a block is plain text, which the template escapes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl
from matplotlib.figure import Figure

from fastsim.reports.formatting import cell, heading

MOST_ROWS = 60


class Text(NamedTuple):
    text: str
    warning: bool = False


class Bullets(NamedTuple):
    """Sentences, each after its lead in bold. A lead that is a condition has that condition's colour."""

    items: Sequence[tuple[str, str]]


class Banner(NamedTuple):
    """A pass or a failure, with its reasons."""

    passed: bool
    text: str
    reasons: Sequence[str] = ()


class Heading(NamedTuple):
    """Of a part of a section."""

    text: str


class Facts(NamedTuple):
    items: Sequence[tuple[str, str]]


class Chart(NamedTuple):
    name: str
    """The key in `Report.figures`, and the stem of its files."""
    figure: Figure
    caption: str


class HtmlTable(NamedTuple):
    name: str
    """The key in `Report.tables`, and the stem of its file."""
    frame: pl.DataFrame
    caption: str
    shown: pl.DataFrame | None = None
    """What the page shows instead of `frame`. Of either, it shows the first MOST_ROWS rows."""
    folded: bool = False
    names_above: bool = False
    """Whether the columns are headed by names of conditions, which keep their spelling."""
    marked: Sequence[int] = ()
    """The rows that are shown as failures."""
    saved: Sequence[Sequence[object]] | None = None
    """The rows for its CSV file, where a column mixes numbers with text and `frame` has them all as text."""

    @property
    def view(self) -> pl.DataFrame:
        return self.frame if self.shown is None else self.shown

    @property
    def header(self) -> list[str]:
        return self.view.columns if self.names_above else [heading(name) for name in self.view.columns]

    @property
    def rows(self) -> list[list[str]]:
        return [[cell(value) for value in row] for row in self.view.head(MOST_ROWS).iter_rows()]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set to the right."""
        return [
            column.dtype.is_numeric()
            or (column.dtype == pl.String and bool(column.head(MOST_ROWS).str.contains(r"^[+−<]?\d").all()))
            for column in self.view
        ]


class Exchanges(NamedTuple):
    """Rows of `Result.exchanges`, as cards."""

    name: str
    frame: pl.DataFrame


class Card(NamedTuple):
    title: str
    subtitle: str
    lines: Sequence[tuple[str, str]]
    """Who speaks, and what they say. Nothing is cut."""
    tags: Sequence[str] = ()


class Cards(NamedTuple):
    """Two to a row, where the page is wide enough."""

    name: str
    cards: Sequence[Card]


Block: TypeAlias = Text | Bullets | Banner | Heading | Facts | Chart | HtmlTable | Exchanges | Cards
Blocks: TypeAlias = Iterator[Block]
