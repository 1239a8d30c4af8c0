"""Runs that were made elsewhere, as CSV files."""

import unicodedata
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.analysis.export import FORMAT
from fastsim.design.checks import MAX_SEED
from fastsim.design.design import DEFAULT_ARM
from fastsim.errors import location, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.rows import Row
from fastsim.files.validation import choose
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.results.tables import MEASURES

RUN_KEYS = {"arm": pl.String, "seed": pl.Int64, "realization": pl.Int64, "condition": pl.String}
MOST_CLASSROOMS, MOST_CONDITIONS = 10_000, 100
_TRUTH = {"true": True, "yes": True, "1": True, "wahr": True, "false": False, "no": False, "0": False, "falsch": False}
_FIGURES = ("mean", "sd", "min", "max")


def read_runs(path: Path, *, seed: int | None = None) -> pl.DataFrame:
    """A row for each run. `seed` stands in for that column if the file lacks it."""
    required = ("condition", *STUDY_OUTCOMES, *(["seed"] if seed is None else []))
    optional = [name for name in (*RUN_KEYS, "valid") if name not in required]
    runs, lines = [], dict[tuple[Any, ...], int]()
    seeds, conditions = set[int | None](), set[str]()
    for row in read_sheet(path, required=required, optional=optional, unused=MEASURES["runs"], version=FORMAT):
        key = (
            _name(row, "arm") if "arm" in row.cells else DEFAULT_ARM,
            _number(row, "seed") if "seed" in row.cells else seed,
            _number(row, "realization") if "realization" in row.cells else 0,
            _name(row, "condition"),
        )
        if lines.setdefault(key, row.line) != row.line:
            raise row.error(f'this run is on line {lines[key]} too. Remove one, or number repeats in "realization".')
        seeds.add(key[1])
        conditions.add(key[3])
        if len(seeds) > MOST_CLASSROOMS or len(conditions) > MOST_CONDITIONS:
            raise row.error(
                f"the protocol takes up to {MOST_CLASSROOMS:,} seeds and {MOST_CONDITIONS} conditions. Keep fewer."
            )
        if (valid := _TRUTH.get(row.text("valid").lower()) if "valid" in row.cells else True) is None:
            raise row.error(f'"valid" is {quoted(row.text("valid"))}, but must be true or false.')
        runs.append((*key, *(_outcome(row, name) if valid else None for name in STUDY_OUTCOMES), valid))
    schema = RUN_KEYS | dict.fromkeys(STUDY_OUTCOMES, pl.Float64) | {"valid": pl.Boolean}
    return pl.DataFrame(runs, schema, orient="row")


def read_spread(path: Path, conditions: list[str]) -> pl.DataFrame:
    """A summary of one classroom's realizations: `condition, outcome, mean, sd, min, max`."""
    rows: dict[tuple[str, str], list[float]] = {}
    for row in read_sheet(path, required=("condition", "outcome", *_FIGURES)):
        where = location(path, row.line)
        condition = choose(row.text("condition"), conditions, what="condition", source=where)
        finding = condition, choose(row.text("outcome"), STUDY_OUTCOMES, what="outcome", source=where)
        if finding in rows:
            raise row.error(f"{finding[1]} under {quoted(condition)} has a second row. Keep one.")
        mean, sd, least, most = rows[finding] = [row.number(name) for name in _FIGURES]
        if sd < 0 or not least <= mean <= most:
            raise row.error('"mean" must lie from "min" to "max", and "sd" cannot be negative. Check the columns.')
    return pl.DataFrame([(*key, *row) for key, row in rows.items()], ["condition", "outcome", *_FIGURES], orient="row")


def _name(row: Row, column: str) -> str:
    if not row.has(column):
        raise row.error(f'"{column}" is blank. Fill it in, or remove the row.')
    name = " ".join(unicodedata.normalize("NFKC", row.text(column)).lower().split())
    return name.rstrip(".") or name


def _number(row: Row, column: str) -> int:
    if not 0 <= (number := row.integer(column)) <= MAX_SEED:
        raise row.error(f'"{column}" is {quoted(row.text(column))}, but must be from 0 to {MAX_SEED:,}.')
    return number


def _outcome(row: Row, column: str) -> float:
    most = 1_000_000 if column == "absent" else 1
    if not 0 <= (value := row.number(column)) <= most:
        raise row.error(f'"{column}" is {value:g}, but must be from 0 to {most:,}.')
    return value
