"""Calibrating an evaluator: a blind sheet for people to rate, the scale that fits their ratings, and its findings."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fastsim.analysis import Analysis
from fastsim.analysis.arguments import Source, chosen_arm, chosen_baseline, named, opened
from fastsim.analysis.differences import cell_columns, cells_of, simulated_rows
from fastsim.analysis.export import FORMAT
from fastsim.analysis.intervals import REDRAWS, Perturbation, invalid_runs, perturbation, remarks, with_intervals
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, location, quoted
from fastsim.execution.resimulate import (
    MAX_CALIBRATION_POINTS,
    judged_outcomes,
    simulate_stored,
    stored_answers,
    within_budget,
)
from fastsim.files.csv_tables import read_sheet, write_sheet
from fastsim.files.paths import naming_write_faults, user_path
from fastsim.files.rows import Row
from fastsim.files.text import loose_name
from fastsim.files.validation import plain
from fastsim.findings.blocks import Blocks, Bullets, Text, table_of
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.parameters import VARIABLE_SCALES
from fastsim.model.schema import SCORED
from fastsim.options import check_range
from fastsim.results.findings import notes_on
from fastsim.results.result import Result, design_of, internals
from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.rater_agreement import compare_raters, fit_scale, repeatability
from fastsim.stats.variance_components import added

_FIGURES = ("bias", "rho", "sign_agreement", "alpha", "raters_alpha", "scale", "scale_low", "scale_high")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _after_opening(conversation: str) -> str:
    """A rater reads all that the evaluator read."""
    _, first, *rest = json.loads(conversation)
    further = (f"{'Student' if each['role'] == 'user' else 'Chatbot'}: {each['content']}" for each in rest)
    return "\n\n".join([first["content"], *further])


def items(result: Result, arm: str) -> pl.DataFrame:
    """Each distinct message and reply, with the evaluator's mean deltas. Its `item` depends on the words alone."""
    scored = result.exchanges.filter(pl.col("raw_stress").is_not_null(), arm=arm)
    if scored.is_empty():
        raise InputError(
            f"{named(result)}: no language model scored an exchange here, so there is nothing to rate. "
            "Use a sweep that had a model as its backend."
        )
    if "conversation" in scored.columns:
        scored = scored.with_columns(reply=pl.Series([_after_opening(text) for text in scored["conversation"]]))
    table = scored.group_by("message", "reply", maintain_order=True).agg(
        pl.first("style", "message_type"), *(ordered_mean(pl.col(f"raw_{name}")).alias(name) for name in SCORED)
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
        for row in read_sheet(
            path, required=("item", *SCORED), optional=("rater",), unused=("message", "reply"), version=FORMAT
        ):
            if (item := row.text("item").lower()) not in exchanges:
                raise row.error(
                    f"the item {quoted(row.text('item'))} is no exchange of this result. "
                    "Name the folder and arm that the sheet came from, and leave its items as they were."
                )
            if any(map(row.knows, SCORED)):
                rater = loose_name(row.text("rater")) or str(path)
                if earlier := seen.get((rater, item)):
                    raise row.error(f'this item is rated at {earlier} too. Keep one, or name each in a "rater" column.')
                seen[rater, item] = location(path, row.line)
                ratings.append((rater, item, *(_rating(row, name) for name in SCORED)))
        if len(ratings) == before:
            raise InputError(f"{location(path)}: nothing is rated yet. Fill in numbers from -0.5 to 0.5.")
    return pl.DataFrame(ratings, {"rater": str, "item": str} | dict.fromkeys(SCORED, float), orient="row")


def _rating(row: Row, name: str) -> float | None:
    if not row.knows(name):
        return None
    if abs(rating := row.number(name)) > 1:
        raise row.error(f'"{name}" is {rating:g}, but a level runs from 0 to 1. Rate the change from -0.5 to 0.5.')
    return rating


@dataclass(frozen=True, kw_only=True)
class Calibration(Analysis):
    """The evaluator against people's ratings, and the findings at the scale that fits them."""

    scales: pl.DataFrame
    """For each variable, the agreement with the raters and the fitted `scale`, which is null if ratings are too few."""
    differences: pl.DataFrame
    """Each finding `as_scored` with its margin, and `calibrated` with its 95% interval."""

    def _findings(self, brief: bool) -> Blocks:
        yield from table_of("scales", self.scales, "The evaluator against the raters' mean, and the scale that fits.")
        if fitted := self.scales.drop_nulls("scale")["variable", "scale"].rows():
            yield Text("To sweep with these scales, put them under [model], times any that it has:")
            yield Bullets([("", f"evaluator_scale_{name} = {scale:.3f}") for name, scale in fitted])
        caption = f"Differences from {self.baseline}, with 95% intervals. Low and high are the calibrated one's."
        columns = ("condition", "outcome", "pairs", "as_scored", "calibrated", "low", "high")
        yield from table_of("differences", self.differences, caption, *columns)
        yield from invalid_runs(self.differences)
        yield from remarks(self.differences)


def calibrate(
    result: Source, *, ratings: str | Path | Sequence[str | Path], arm: str = DEFAULT_ARM, baseline: str = BASELINE
) -> Calibration:
    """Scale the evaluator's scores to fit people's ratings, and simulate again with the scaled scores.

    It calls no model. Each variable gets its own scale, which a sweep takes as `evaluator_scale_stress` and so on.

    Args:
        result: The result that the ratings were exported from, or its folder.
        ratings: The sheets of `export_ratings`, filled in: a file for each rater, or one with a `rater` column.
        arm: Which arm to use, if the design has several variants of its settings.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> import polars as pl
    >>> design = {"seeds": {"count": 5}, "conditions": ["none", "affirming"], "backend": "mock", "samples": 2}
    >>> scored = fastsim.sweep(design, cache_dir="cache")
    >>> sheet = fastsim.export_ratings(scored, out="blank.csv", count=10)
    >>> sheet.with_columns(stress=pl.lit(-0.1)).write_csv("rated.csv")  # a rater's part, made up
    >>> fastsim.calibrate(scored, ratings="rated.csv").scales.drop_nulls("scale")["variable"].to_list()
    ['stress']
    """
    result = opened(result)
    arm, baseline = chosen_arm(result, arm), chosen_baseline(result, baseline)
    paths = [user_path(path) for path in ([ratings] if isinstance(ratings, str | Path) else ratings)]
    if not paths:
        raise InputError("There are no ratings. Name one file or more.")
    if design_of(result).points > MAX_CALIBRATION_POINTS:
        raise InputError(
            f"{named(result)}: calibration takes a design of up to {MAX_CALIBRATION_POINTS} points. Use a smaller one."
        )
    if own := [name for name in design_of(result).extension.own_parameters if name in VARIABLE_SCALES]:
        raise InputError(f'{named(result)}: students have their own "{own[0]}", so no one scale can be fitted.')
    scored = items(result, arm)
    rated = read_ratings(paths, scored["item"].to_list())
    scales = fit_scales(scored, rated)
    raters, exchanges = rated["rater"].n_unique(), rated["item"].n_unique()
    sources = [*result.sources, f"The scales are fitted to {raters:,} rater(s) of {exchanges:,} exchanges."]
    warnings = notes_on(design_of(result))
    for name, low in scales["variable", "scale_low"].rows():
        if low is None:
            warnings.append(f"There are too few ratings to fit a scale for {name}, so it is simulated as scored.")
        elif low <= 0:
            warnings.append(f"The ratings do not show that the evaluator has the direction of {name} right.")
    for name in design_of(result).extension.scored:
        warnings.append(f"Your own variable {name} is not rated, so it is simulated as scored.")
    differences = _simulate(result, arm, baseline, scales)
    return Calibration(scales=scales, differences=differences, sources=sources, warnings=warnings, baseline=baseline)


def fit_scales(scored: pl.DataFrame, rated: pl.DataFrame) -> pl.DataFrame:
    people = rated.group_by("item", maintain_order=True).agg(ordered_mean(pl.col(SCORED)))
    both = scored.join(people, on="item", suffix="_rated", maintain_order="left")
    rows = []
    for name in SCORED:
        ours, theirs = both[name].to_numpy(), both[f"{name}_rated"].to_numpy()
        among = repeatability(rated[name].to_numpy(), rated["item"].to_numpy())
        rows.append((name, *compare_raters(ours, theirs), among.alpha, *fit_scale(ours, theirs)))
    return pl.DataFrame(rows, {"variable": str, "items": int} | dict.fromkeys(_FIGURES, float), orient="row")


def _scaled(table: AnswerTable, factors: Array) -> AnswerTable:
    deltas = table.deltas.copy()
    deltas[:, : len(SCORED)] *= factors
    return table._replace(deltas=deltas)


def _simulate(result: Result, arm: str, baseline: str, scales: pl.DataFrame) -> pl.DataFrame:
    design = design_of(result)
    cells, base = cells_of(design, arm), design.conditions.index(baseline)
    stored, way = stored_answers(internals(result).answer_index), perturbation(result, design.arms[arm].source)
    factors = scales["scale"].fill_null(1).to_numpy()
    errors = ((scales["scale_high"] - scales["scale"]) / 1.96).fill_null(0).to_numpy()
    draws = np.random.default_rng(0).normal(factors, errors, (REDRAWS, len(factors)))
    many, few = (within_budget(design, len(cells) * repeats) for repeats in (4, way.repeats + REDRAWS))

    def findings(by: Array, *ways: Perturbation) -> pl.DataFrame:
        """At these factors, with the error of the answers and that which any further `ways` show."""
        if table := way.table:
            ways += (way._replace(table=lambda repeat: _scaled(table(repeat), by)),)
        simulated = simulate_stored(result, many, _scaled(stored, by)).outcomes(cells)
        rows = simulated_rows(design, cells, simulated, baseline, judged_outcomes(design))
        repeats = zip(*(each.replicates(result, few, cells, base).values() for each in ways), strict=True)
        noises = {at: added(*(each.noise(len(many.seeds)) for each in own)) for at, own in enumerate(repeats)}
        method = way.method.but("; the error of the fitted scales is counted too")
        return with_intervals(rows.with_columns(method.columns()), noises)

    as_scored = findings(np.ones(len(SCORED)))
    return findings(factors, Perturbation(way.method, REDRAWS, lambda repeat: _scaled(stored, draws[repeat]))).select(
        *(*cell_columns(design), *design.varied, "condition", "outcome", "pairs"),
        as_scored["difference"].alias("as_scored"),
        pl.col("difference").alias("calibrated"),
        *("low", "high", "coverage", "method", "substituted", "invalid_runs"),
        as_scored_margin=as_scored["high"] - as_scored["difference"],
    )
