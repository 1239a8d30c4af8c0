"""Counts, means, variances and paired differences for each cell and condition.

The unit is a classroom: its valid realizations are averaged first. Each block is summed from left to right and blocks
are merged in order, so the figures do not depend on how the work was cut, nor on whether rows were kept.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import Chunk, Coordinates, RunBox
from fastsim.model.arrays import Array
from fastsim.model.schema import ACCESS_COLUMNS, CLASS_OUTCOMES, RUN_COLUMNS
from fastsim.results.tables import cell_keys, is_valid

_OUTCOMES = (*CLASS_OUTCOMES, *ACCESS_COLUMNS[1:])
TOTALS = ("ai_consultations", "failed_consultations", "substituted_consultations")
_THREADS, _BLOCKS_AHEAD = 2, 16
_COUNTS = ("runs", "invalid_runs", *TOTALS)
_MOMENTS = (("classrooms", "mean", "variance"), ("pairs", "difference", "difference_variance"))


def outcomes_of(design: Design) -> list[str]:
    return [name for name in _OUTCOMES if name not in design.unused_columns]


def _measured(design: Design) -> list[str]:
    return [*outcomes_of(design), *TOTALS]


def _sum_and_count(values: Array, axis: int) -> tuple[Array, Array]:
    """NumPy adds in order along any axis but the last."""
    known = ~np.isnan(values)
    return np.where(known, values, 0.0).sum(axis), known.sum(axis)


def _moments(values: Array) -> tuple[Array, Array, Array]:
    total, count = _sum_and_count(values, 0)
    mean = total / count
    return count, mean, _sum_and_count((values - mean) ** 2, 0)[0] / np.maximum(count - 1, 0)


def _frame(design: Design, cells: Array, conditions: Array, columns: dict[str, Array]) -> pl.DataFrame:
    """A row for each cell, condition and outcome, from arrays of that shape."""
    shape = (len(cells), len(conditions), len(outcomes_of(design)))
    cell, condition, outcome = np.indices(shape).reshape(3, -1)
    figures = [
        pl.Series(name, np.broadcast_to(values, shape).reshape(-1), nan_to_null=True)
        for name, values in columns.items()
    ]
    keys = cell_keys(design, cells[cell], conditions[condition])
    return keys.hstack([pl.Series("outcome", outcomes_of(design)).gather(outcome), *figures])


def _conditions(design: Design, run_box: RunBox) -> Array:
    return np.array([design.conditions.index(condition) for condition in run_box.conditions])


def _block_frame(design: Design, run_box: RunBox, block: int, measures: Array) -> pl.DataFrame:
    """`measures` is [run, `_measured` and then validity], in block order, and NaN for a run that is not there."""
    cells, seeds, realizations, conditions = run_box.block(block)
    measures = np.ascontiguousarray(measures).reshape(len(seeds), len(cells), len(realizations), len(conditions), -1)
    valid, outcomes = measures[..., -1:], len(outcomes_of(design))
    columns: dict[str, Array] = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        classrooms = np.divide(*_sum_and_count(np.where(valid == 1, measures[..., :outcomes], np.nan), 2))
        baseline = classrooms[:, :, [run_box.conditions.index(BASELINE)]] if BASELINE in run_box.conditions else np.nan
        for names, values in zip(_MOMENTS, (classrooms, classrooms - baseline), strict=True):
            columns.update(zip(names, _moments(values), strict=True))
    counts = np.concatenate([valid >= 0, valid == 0, np.nan_to_num(measures[..., outcomes:-1])], axis=-1)
    totals = counts.sum(axis=(0, 2)).astype(np.int64)
    columns.update({name: totals[..., [at]] for at, name in enumerate(_COUNTS)})
    return _frame(design, run_box.design_cells(design, cells), _conditions(design, run_box), columns)


def summarise_chunk(design: Design, run_box: RunBox, chunk: Chunk, finals: Array) -> pl.DataFrame:
    """The stored form of a summary: the figures of each block, in order."""
    rows = [RUN_COLUMNS.index(name) for name in _measured(design)]
    measures, start = np.vstack([finals[rows], is_valid(finals)]).T, run_box.runs_before(chunk.start)
    return pl.concat(
        _block_frame(
            design,
            run_box,
            block,
            measures[run_box.runs_before(block) - start : run_box.runs_before(block + 1) - start],
        ).with_columns(block=pl.lit(block, pl.Int64))
        for block in chunk.blocks
    )


Reader = Callable[[Chunk], pl.DataFrame]
Block = tuple[RunBox, int, pl.DataFrame]


def _stored_blocks(run_boxes: Sequence[RunBox], parts: Iterable[Chunk], read: Reader) -> Iterator[Block]:
    for part in parts:
        for block, frame in zip(part.blocks, read(part).partition_by("block"), strict=True):
            yield run_boxes[part.run_box], block, frame


def part_bounds(design: Design, run_box: RunBox, part: Chunk) -> tuple[int, int, int, int]:
    """The least and greatest cell and seed of a part."""
    blocks = [run_box.block(block) for block in part.blocks]
    cells = run_box.design_cells(design, range(blocks[0][0].start, blocks[-1][0].stop))
    first, last = min(block[1].start for block in blocks), max(block[1].stop for block in blocks)
    return (
        cells.min(),
        cells.max(),
        run_box.seeds.at(range(first, first + 1))[0],
        run_box.seeds.at(range(last - 1, last))[0],
    )


def _blocks_of_runs(
    design: Design, run_boxes: Sequence[RunBox], parts: Sequence[Chunk], read: Reader
) -> Iterator[Block]:
    """Gather each block of the whole design from the parts that overlap it, so that memory stays bounded."""
    whole = RunBox.cut(design, summary=True)
    bounds = np.array([part_bounds(design, run_boxes[part.run_box], part) for part in parts]).reshape(-1, 4).T

    @functools.lru_cache(maxsize=4 * _THREADS)
    def contents(part: Chunk) -> tuple[Coordinates, Array]:
        at = run_boxes[part.run_box].coordinates(design, part.blocks)
        at = at._replace(seed=whole.seeds.positions(at.seed), realization=whole.realizations.positions(at.realization))
        return at, read(part).to_numpy(order="c").astype(np.float64, copy=False)

    def summed(block: int) -> Block:
        cells, seeds, realizations, conditions = whole.block(block)
        measures = np.full(
            (len(seeds), len(cells), len(realizations), len(conditions), len(_measured(design)) + 1), np.nan
        )
        least, most = whole.seeds.at(seeds)[[0, -1]]
        overlaps = (bounds[0] < cells.stop) & (bounds[1] >= cells.start) & (bounds[2] <= most) & (bounds[3] >= least)
        for at, rows in (contents(parts[index]) for index in np.flatnonzero(overlaps).tolist()):
            own = (at.cell >= cells.start) & (at.cell < cells.stop) & (at.seed >= seeds.start) & (at.seed < seeds.stop)
            measures[at.seed[own] - seeds.start, at.cell[own] - cells.start, at.realization[own], at.condition[own]] = (
                rows[own]
            )
        return whole, block, _block_frame(design, whole, block, measures)

    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, whole.blocks, _BLOCKS_AHEAD):
            yield from threads.map(summed, range(start, min(start + _BLOCKS_AHEAD, whole.blocks)))


def summarise(
    design: Design,
    run_boxes: Sequence[RunBox],
    parts: Sequence[Chunk],
    read: Callable[[str, Chunk, list[str] | None], pl.DataFrame],
) -> pl.DataFrame:
    """The summary of these parts, which `read(table, part, columns)` reads."""
    if design.record == ("summary",):
        blocks = _stored_blocks(run_boxes, parts, lambda part: read("summary", part, None))
    else:
        blocks = _blocks_of_runs(
            design, run_boxes, parts, lambda part: read("runs", part, [*_measured(design), "valid"])
        )
    shape = (design.cells, len(design.conditions), len(outcomes_of(design)))
    sums = {name: np.zeros(shape) for names in _MOMENTS for name in names}  # a variance is held as a sum of squares
    totals = {name: np.zeros((*shape[:2], 1), np.int64) for name in _COUNTS}
    for run_box, block, frame in blocks:
        at = np.ix_(run_box.design_cells(design, run_box.block(block)[0]), _conditions(design, run_box))
        new = {name: np.nan_to_num(frame[name].to_numpy()).reshape(-1, *shape[1:]) for name in (*sums, *totals)}
        for name, total in totals.items():
            total[at] += new[name][..., :1]
        for count, mean, squares in _MOMENTS:  # Chan, Golub and LeVeque's update
            before, shift = sums[count][at], new[mean] - sums[mean][at]
            share = new[count] / np.maximum(before + new[count], 1)
            sums[squares][at] += new[squares] * np.maximum(new[count] - 1, 0) + shift**2 * before * share
            sums[mean][at] += shift * share
            sums[count][at] += new[count]
    for count, mean, squares in _MOMENTS:
        n = sums[count] = sums[count].astype(np.int64)
        sums[mean] = np.where(n > 0, sums[mean], np.nan)
        sums[squares] = np.where(n > 1, sums[squares] / np.maximum(n - 1, 1), np.nan)
    return _frame(design, np.arange(shape[0]), np.arange(shape[1]), sums | totals)
