"""What a sweep ends with: its differences from no AI, with their margins and verdicts."""

from itertools import product

import polars as pl

from fastsim.analysis.intervals import Coverage, intervals, is_quick, remarks
from fastsim.analysis.survival import ONE_SOURCE, judged, survival_blocks
from fastsim.answers.sources import ModelSource
from fastsim.design.design import Design
from fastsim.design.evaluators import replaced_scorers, scorer_groups
from fastsim.design.mixes import BASELINE
from fastsim.findings.blocks import Blocks, Table, Text
from fastsim.results.findings import MOST_CELLS, cell_in_words, groups_in, in_cell, mean_table, shown_differences
from fastsim.results.result import Result, design_of, internals

_LEAVES_OUT_ANSWERS = pl.col("coverage").is_in([Coverage.CLASSROOMS_ONLY, Coverage.TABLE_DRAWS])


def closing_blocks(result: Result, rescored: Result | None = None) -> Blocks:
    """For each arm and grid point. Arms that differ only in who scores share a table.

    `rescored` is the result whose replies these are. Its own scores of them lead each table.
    """
    stored, design, groups = internals(result), design_of(result), list(scorer_groups(design_of(result)))
    if stored.lacking() or len(groups) * design.points > MOST_CELLS or not (design.is_paired and is_quick(design)):
        yield from stored.blocks()
        return
    found, before, alone = intervals(result), None, False
    old = design_of(rescored) if rescored is not None and not internals(rescored).lacking() else None
    if rescored is not None and old and any(replaced_scorers(old, design, group) for group in groups):
        before = intervals(rescored)
    for group, point, (prefix, who) in product(groups, range(design.points), groups_in(design).items()):
        means, rows = (in_cell(design, each, list(group), point, prefix) for each in (result.summary, found))
        caption = f"Difference from {BASELINE} in the same classroom"
        caption += ", with its 95% interval" * bool(rows["low"].count()) + who
        caption += cell_in_words(design, means, with_arm=len(groups) > 1)
        sources = {scorer: rows.filter(arm=arm) for arm, scorer in group.items()}
        if old and before is not None:
            replaced = replaced_scorers(old, design, group).items()
            own = {scorer: in_cell(old, before, [arm], point, prefix) for arm, scorer in replaced}
            sources = own | {group[arm]: sources[group[arm]] for arm in _models_first(design, list(group))}
        if len(sources) > 1:
            named = (each.drop("arm").with_columns(source=pl.lit(scorer)) for scorer, each in sources.items())
            rows = pl.concat(named, how="diagonal").with_columns(arm=pl.lit(next(iter(group))))
            yield from survival_blocks(judged(rows), caption, f"{prefix}survival")
            continue
        alone = True
        if not prefix:
            yield mean_table(design, means)
        if len(rows := rows.drop_nulls("difference")):
            yield Table(f"{prefix}differences", rows, caption, shown_differences(rows))
    shown = [found] if before is None else [found, before]
    yield from remarks(pl.concat(each.filter(_LEAVES_OUT_ANSWERS).select("method") for each in shown))
    if found["low"].count() and alone:
        yield Text(ONE_SOURCE)
    yield from stored.further_blocks()


def _models_first(design: Design, arms: list[str]) -> list[str]:
    """A table of deltas scored none of the replies, so it follows the evaluators that did."""
    return sorted(arms, key=lambda arm: not isinstance(design.arms[arm].source, ModelSource))
