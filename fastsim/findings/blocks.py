"""What findings are made of. Every string in a block is plain text, which each renderer escapes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import polars as pl

from fastsim.findings.formatting import OUTCOME_LABEL, cell, heading, number, to_margin, with_margins

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 60
_PLACES = ("folder", "arm", "point")
_OF_THE_INTERVAL = ("difference", "shift", "calibrated", "low", "high")


class Text(NamedTuple):
    text: str
    warning: bool = False


class Bullets(NamedTuple):
    """Sentences, each after its lead in bold. A lead that is a condition has that condition's colour."""

    items: Sequence[tuple[str, str]]

    @property
    def lines(self) -> list[str]:
        return [f"{lead}: {text}" if lead else text for lead, text in self.items]


class Facts(Bullets):
    """A page sets these out as terms and their definitions."""


class Banner(NamedTuple):
    """A pass or a failure, with its reasons."""

    passed: bool
    text: str
    reasons: Sequence[str] = ()


class Heading(NamedTuple):
    """Of a part of a section."""

    text: str


class Chart(NamedTuple):
    name: str
    """The key in `Report.figures`, and the stem of its files."""
    figure: "Figure"
    caption: str


class Table(NamedTuple):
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

    def rows(self, most: int = MOST_ROWS) -> list[list[str]]:
        return [[cell(value) for value in row] for row in self.view.head(most).iter_rows()]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set to the right."""
        return [
            column.dtype.is_numeric()
            or (column.dtype == pl.String and bool(column.head(MOST_ROWS).str.contains(r"^[+−<]?\d|^–$").all()))
            for column in self.view
        ]


class Card(NamedTuple):
    title: str
    subtitle: str
    lines: Sequence[tuple[str, str]]
    """Who speaks, and what they say. Nothing is cut."""
    tags: Sequence[str] = ()

    def as_text(self, most: int | None = None) -> str:
        """Every line of a speaker's words starts with a bar, so that none can pass for a line of fastsim's own."""
        lines = [f"{self.title}, {self.subtitle}"]
        for who, text in self.lines:
            cut = text if most is None or len(text) <= most else f"{text[:most]}… (the report has all of it)"
            lines += [f"  {who * (at == 0):<9} | {line}" for at, line in enumerate(cut.splitlines() or [""])]
        return "\n".join(lines)


class Cards(NamedTuple):
    """Two to a row, where the page is wide enough."""

    name: str
    cards: Sequence[Card]
    frame: pl.DataFrame | None = None
    """Their rows, if `Report.tables` is to have them."""


Block: TypeAlias = Text | Bullets | Banner | Heading | Chart | Table | Cards
Blocks: TypeAlias = Iterator[Block]


def table_of(name: str, frame: pl.DataFrame, caption: str, *columns: str | pl.Expr) -> Blocks:
    """A table of these columns, after the folder, arm and point wherever those tell rows apart. No rows give none."""
    if frame.is_empty():
        return
    chosen = frame.select(columns or pl.all())
    places = [own for own in frame if own.name in _PLACES and own.name not in chosen and own.n_unique() > 1]
    shown = pl.DataFrame([*places, *(_worded(column, frame) for column in chosen)])
    yield Table(name, frame, caption, shown.with_columns(OUTCOME_LABEL) if "outcome" in shown else shown)


def _worded(column: pl.Series, frame: pl.DataFrame) -> pl.Series:
    if not column.dtype.is_float():  # such as the words under a user's outcome that has one of these names
        return column
    if f"{column.name}_margin" in frame:
        texts = with_margins(frame, column.name)
    elif column.name in _OF_THE_INTERVAL and "high" in frame:
        texts = to_margin(frame, column.name).to_list()
    elif column.name == "bias":
        texts = [number(bias, signed=True) for bias in column]
    elif column.name in ("p", "p_holm"):
        texts = ["<0.001" if p is not None and p < 0.001 else number(p) for p in column]
    else:
        return column
    return pl.Series(column.name, texts).set(column.is_null(), None)
