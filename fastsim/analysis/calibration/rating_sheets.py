"""The sheet on which people rate exchanges: writing it blind, and reading it back."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fastsim.analysis.arguments import Source, chosen_arm, named, opened
from fastsim.analysis.export import FORMAT, naming_write_faults, read_versioned
from fastsim.answers.call_options import check_range
from fastsim.design.design import DEFAULT_ARM
from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import user_path
from fastsim.files.rows import Row
from fastsim.files.text import loose_name
from fastsim.files.validation import plain
from fastsim.model.schema import SCORED
from fastsim.results.result import Result


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def items(result: Result, arm: str) -> pl.DataFrame:
    """Each distinct message and reply, with the evaluator's mean deltas. Its `item` depends on the words alone."""
    scored = result.exchanges.filter(pl.col("raw_stress").is_not_null(), arm=arm)
    if scored.is_empty():
        raise InputError(
            f"{named(result)}: no language model scored an exchange here, so there is nothing to rate. "
            "Use a sweep that had a model as its backend."
        )
    table = scored.group_by("message", "reply", maintain_order=True).agg(
        pl.first("style", "message_type"), *(pl.mean(f"raw_{name}").alias(name) for name in SCORED)
    )
    # With a letter first, no spreadsheet takes it for a number or a date.
    return table.with_columns(item=pl.Series([f"x{_digest(*words)[:12]}" for words in table[:, :2].iter_rows()]))


def export_ratings(
    result: Source, *, out: str | Path, count: int = 100, seed: int = 0, arm: str = DEFAULT_ARM
) -> pl.DataFrame:
    """Write messages and their replies to a CSV file for people to rate, and return its rows. See `calibrate`.

    They are drawn evenly from the styles and message types, shuffled, and show neither the style nor the scores.

    Args:
        result: A result that a language model scored, or its folder.
        out: The file to write. It must be new.
        count: How many replies, at most.
        seed: Which draw of the replies, and which order.
        arm: Which arm to use, if the design has several variants of its settings.

    >>> import fastsim
    >>> design = {"seeds": {"count": 5}, "conditions": ["none", "affirming"], "backend": "mock", "samples": 2}
    >>> scored = fastsim.sweep(design, cache_dir="cache")
    >>> sheet = fastsim.export_ratings(scored, out="to-rate.csv", count=10)
    >>> len(sheet), sheet.columns[:4]
    (10, ['item', 'message', 'reply', 'stress'])
    """
    count, seed = plain(count), plain(seed)
    check_range("count", count, 1, 100_000)
    result = opened(result)
    table = items(result, chosen_arm(result, arm))
    lots = {lot: pl.Series([_digest(lot, seed, item) for item in table["item"]]) for lot in ("draw", "order")}
    sheet = (
        table.with_columns(**lots)
        .sort(pl.col("draw").rank().over("style", "message_type"), "draw")
        .head(count)
        .sort("order")
        .select("item", "message", "reply", *(pl.lit(None, pl.Float64).alias(name) for name in SCORED))
        .with_columns(format=FORMAT)
    )
    path = user_path(out)
    with naming_write_faults(path):
        write_sheet(path, sheet.columns, sheet.iter_rows())
    return sheet


def read_ratings(paths: Sequence[Path], known: Sequence[str]) -> pl.DataFrame:
    """`rater, item` and the variables, for each row with a rating. A file is one rater, unless it has that column."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file of ratings is named twice, which would count one rater as two. Keep one.")
    ratings: list[tuple[object, ...]] = []
    seen, exchanges = dict[tuple[str, str], str](), set(known)
    for path in paths:
        before = len(ratings)
        for row in read_versioned(path, required=("item", *SCORED), optional=("rater",), unused=("message", "reply")):
            if (item := row.text("item").lower()) not in exchanges:
                raise row.error(
                    f"the item {quoted(row.text('item'))} is no exchange of this result. "
                    "Name the folder and arm that the sheet came from, and leave its items as they were."
                )
            if any(map(row.has, SCORED)):
                rater = loose_name(row.text("rater")) or str(path)
                if earlier := seen.get((rater, item)):
                    raise row.error(f'this item is rated at {earlier} too. Keep one, or name each in a "rater" column.')
                seen[rater, item] = location(path, row.line)
                ratings.append((rater, item, *(_rating(row, name) for name in SCORED)))
        if len(ratings) == before:
            raise InputError(f"{location(path)}: nothing is rated yet. Fill in numbers from -0.5 to 0.5.")
    return pl.DataFrame(ratings, {"rater": str, "item": str} | dict.fromkeys(SCORED, float), orient="row")


def _rating(row: Row, name: str) -> float | None:
    if not row.has(name):
        return None
    if abs(rating := row.number(name)) > 1:
        raise row.error(f'"{name}" is {rating:g}, but a level runs from 0 to 1. Rate the change from -0.5 to 0.5.')
    return rating
