"""A result's differences from a baseline condition in the same classroom."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastsim.analysis.arguments import named
from fastsim.design.design import Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.execution.resimulate import Simulated, judged_outcomes
from fastsim.model.arrays import Array
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import cell_keys
from fastsim.results.validity import withhold
from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.paired_tests import TOLERANCE

EXCLUDES_ZERO = (pl.col("low") > TOLERANCE) | (pl.col("high") < -TOLERANCE)
PAIRED_FIGURES = ("difference", "difference_variance")
_OUTCOMES = pl.selectors.float()
"""In a frame of classrooms, every other column is a key."""


def cell_columns(design: Design) -> list[str]:
    return ["arm", "point"] if design.grid else ["arm"]


def cells_of(design: Design, arm: str) -> range:
    first = list(design.arms).index(arm) * design.points
    return range(first, first + design.points)


def keyed(table: pl.DataFrame, **keys: str) -> pl.DataFrame:
    """With a first column for each of these constants."""
    return table.select(*(pl.lit(value).alias(name) for name, value in keys.items()), pl.all())


def by_classroom(result: Result, baseline: str, seeds: IntegerRanges) -> pl.DataFrame:
    """A row for each cell, seed and condition, with each outcome's difference. Valid realizations are averaged.

    A mean over these rows stands only where `paired_rows` has one.
    """
    if "runs" not in result.tables:
        raise InputError(
            f'{named(result)}: a summary keeps only the mean differences from "none", and no classrooms to pair '
            'anew. Take "summary" out of "record", and run again.'
        )
    runs, classroom = internals(result).runs_in(seeds).filter("valid"), [*cell_columns(design_of(result)), "seed"]
    # Sorted, so that sums run in one order however the work was cut.
    outcomes = judged_outcomes(design_of(result))
    runs = runs.select(*classroom, "realization", "condition", *outcomes).sort("seed", "realization")
    means = runs.collect().group_by(*classroom, "condition", maintain_order=True).agg(ordered_mean(pl.col(outcomes)))
    return less(means.filter(pl.col("condition") != baseline), means.filter(condition=baseline), on=classroom)


def less(values: pl.DataFrame, others: pl.DataFrame, *, on: list[str]) -> pl.DataFrame:
    """The outcomes of `values` less those of the matching rows of `others`, where both have them."""
    outcomes = [name for name in values.select(_OUTCOMES).columns if name in others]
    both = values.join(others.select(*on, *outcomes), on=on, maintain_order="left")
    return both.select(*values.drop(_OUTCOMES).columns, *(pl.col(n) - pl.col(f"{n}_right") for n in outcomes))


def moments(differences: pl.DataFrame) -> pl.DataFrame:
    """`by_classroom` rows as `pairs, difference, difference_variance` for each cell, condition and outcome."""
    groups = differences.group_by(differences.drop("seed", _OUTCOMES).columns, maintain_order=True)
    return pl.concat(
        groups.agg(
            outcome=pl.lit(name),
            pairs=pl.count(name).cast(pl.Int64),
            difference=ordered_mean(pl.col(name)),
            difference_variance=pl.var(name),
        )
        for name in differences.select(_OUTCOMES).columns
    )


def moments_of(differences: Array) -> dict[str, pl.Series]:
    """The same three columns, for each row of [row, classroom]. NaN is a classroom with no pair."""
    known = pl.Series(differences, nan_to_null=True).arr.to_list().list.drop_nulls().list
    return {"pairs": known.len().cast(pl.Int64), "difference": known.mean(), "difference_variance": known.var()}


def paired_rows(result: Result, baseline: str, seeds: IntegerRanges) -> pl.DataFrame:
    """The summary's rows for the other conditions, in its order, with their differences in these classrooms."""
    design = design_of(result)
    rows = result.summary.filter(pl.col("condition") != baseline, pl.col("outcome").is_in(judged_outcomes(design)))
    if baseline != BASELINE or seeds != design.seeds:
        finding = [*cell_columns(design), "condition", "outcome"]
        rows = (
            rows.drop("pairs", *PAIRED_FIGURES)
            .join(moments(by_classroom(result, baseline, seeds)), on=finding, how="left", maintain_order="left")
            .with_columns(pl.col("pairs").fill_null(0))
        )
    return withhold(rows, internals(result).run_counts(seeds), baseline, *PAIRED_FIGURES)


def simulated_rows(
    design: Design, cells: Sequence[int], simulated: Simulated, baseline: str, outcomes: Sequence[str]
) -> pl.DataFrame:
    """As `paired_rows`, of runs that were simulated again in these cells, with their `substituted` and `borrowed`."""
    base = design.conditions.index(baseline)
    others = np.delete(np.arange(len(design.conditions)), base)
    differences = simulated.against(base)[:, :, others]
    cell, other, outcome = np.indices(differences.shape[1:]).reshape(3, -1)
    rows = cell_keys(design, np.array(cells)[cell], others[other]).with_columns(
        outcome=pl.Series(outcomes).gather(outcome),
        **moments_of(differences.reshape(len(differences), -1).T),
        substituted=simulated.substituted[cell, others[other]],
        borrowed=simulated.borrowed[cell, others[other]],
    )
    return withhold(rows, simulated.counts, baseline, *PAIRED_FIGURES)
