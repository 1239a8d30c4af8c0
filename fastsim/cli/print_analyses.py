"""What the analyses found, as the commands show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.analysis.export import save_tables
from fastsim.answers.sources import CAVEAT
from fastsim.cli.print_results import show_sources
from fastsim.cli.terminal import notice, say, show_table

_MOST_ROWS = 150
_PLACES = ["folder", "arm", "point"]
_SIGNED = {"difference", "shift", "as_scored", "calibrated", "bias", "excess", "z", "low", "high", "least", "most"}


def _cell(name: str, row: Mapping[str, Any]) -> str:
    value = row[name]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name in ("p", "p_holm") and value < 0.001:
        return "<0.001"
    return f"{value:+.3f}" if name in _SIGNED else f"{value:.3f}"


def show_columns(title: str, table: pl.DataFrame, *columns: str) -> None:
    """These columns, after the folder, arm and point wherever those tell rows apart."""
    if table.is_empty():
        return
    names = [name for name in _PLACES if name in table.columns and table[name].n_unique() > 1]
    names += [name for name in columns if name not in names]
    rows = ([_cell(name, row) for name in names] for row in table.head(_MOST_ROWS).iter_rows(named=True))
    left = next((at for at, name in enumerate(names) if name != "point" and table[name].dtype != pl.String), len(names))
    show_table(title, names, rows, names=left)
    if len(table) > _MOST_ROWS:
        say(f"Only {_MOST_ROWS} of {len(table):,} rows are shown. Python, or --out, gives them all.\n")


@contextmanager
def saved(
    found: Mapping[str, Any], tables: Path | None, *, calibrated: bool = False, page: str | None = None
) -> Iterator[None]:
    """Save the tables if there is a place for them, let the body show them, and say where the numbers came from.

    Saving comes first, since printing ends the command when a reader such as `head` has had enough.
    """
    folder = None if tables is None else save_tables(found, tables, page)
    yield
    show_sources(found["sources"], found.get("warnings", ()))
    notice("These are simulation quantities, not psychological measurements." if calibrated else CAVEAT)
    if folder is not None:
        notice(f"The tables are in {folder}.")
