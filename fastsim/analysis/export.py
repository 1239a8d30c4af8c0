"""Saving an analysis's tables as CSV, without ever replacing a file."""

import filecmp
import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import naming_write_faults

FORMAT = 1


def save_tables(found: Mapping[str, Any], folder: Path, page: str | None = None) -> Path:
    """Write `found["sources"]`, each frame that has rows and the `page`, and return the folder that holds them.

    That is `folder`, unless it holds anything but these very tables: then it is `folder-2`, and so on.
    """
    tables = {f"{name}.csv": flat(v) for name, v in found.items() if isinstance(v, pl.DataFrame) and len(v)}
    tables["sources.csv"] = pl.DataFrame({"source": found["sources"]})
    if "runs.csv" in tables:  # the one table that is read again
        tables["runs.csv"] = tables["runs.csv"].with_columns(format=FORMAT)
    folder = folder.resolve()
    with naming_write_faults(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
            for name, table in tables.items():
                write_sheet(Path(temporary, name), table.columns, table.iter_rows())
            if page is not None:
                Path(temporary, "report.html").write_bytes(page.encode("utf-8", "replace"))
            return _publish(Path(temporary), folder, sorted(path.name for path in Path(temporary).iterdir()))


def _publish(written: Path, folder: Path, names: list[str]) -> Path:
    for number in itertools.count(1):
        target = folder if number == 1 else folder.with_name(f"{folder.name}-{number}")
        if target.is_dir() and filecmp.cmpfiles(written, target, names, shallow=False)[0] == names:
            break
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            target.mkdir(exist_ok=True)
            for name in names:
                (written / name).rename(target / name)
            break
    return target


def flat(table: pl.DataFrame) -> pl.DataFrame:
    """A parameter that is a range is one cell."""
    ranges = [name for name, kind in table.schema.items() if kind == pl.List]
    return table.with_columns(pl.col(name).cast(pl.List(pl.String)).list.join(" to ") for name in ranges)
