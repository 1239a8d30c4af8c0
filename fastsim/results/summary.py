"""Counts, means, variances and paired differences for each cell and condition.

The unit is a classroom: its valid realizations are averaged first. Each block is summed from left to right and blocks
are merged in order, so the figures do not depend on how the work was cut, nor on whether rows were kept.
"""

import functools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import Chunk, Coordinates, RunBox
from fastsim.model.arrays import NOBODY, Array
from fastsim.model.schema import ACCESS_COLUMNS, CLASS_OUTCOMES
from fastsim.results.tables import cell_keys, is_valid
from fastsim.results.validity import too_many

_OUTCOMES = (*CLASS_OUTCOMES, *ACCESS_COLUMNS[1:])
TOTALS = ("ai_consultations", "failed_consultations", "substituted_consultations")
_THREADS, _BLOCKS_AHEAD = 2, 16
_COUNTS = ("runs", "invalid_runs", *TOTALS)
_MOMENTS = (("classrooms", "mean", "variance"), ("pairs", "difference", "difference_variance"))
FIGURES = (*_MOMENTS[0], *_MOMENTS[1], *_COUNTS)
_WHOLE_NUMBERS = ("classrooms", "pairs", *_COUNTS)


def outcomes_of(design: Design) -> list[str]:
    return [name for name in _OUTCOMES if name not in design.unused_columns] + design.own_outcomes


def _sum_and_count(values: Array, axis: int) -> tuple[Array, Array]:
    """NumPy adds in order along any axis but the last."""
    known = ~np.isnan(values)
    return np.where(known, values, 0.0).sum(axis), known.sum(axis)


def _moments(values: Array) -> tuple[Array, Array, Array]:
    total, count = _sum_and_count(values, 0)
    mean = total / count
    return count, mean, _sum_and_count((values - mean) ** 2, 0)[0] / np.maximum(count - 1, 0)


def _frame(design: Design, cells: Array, conditions: Array, outcomes: Sequence[str], figures: Array) -> pl.DataFrame:
    """A row for each cell, condition and outcome, from an array of FIGURES by those three."""
    cell, condition, outcome = np.indices(figures.shape[1:]).reshape(3, -1)
    columns = [
        pl.Series(name, values.reshape(-1), nan_to_null=True).cast(pl.Int64 if name in _WHOLE_NUMBERS else pl.Float64)
        for name, values in zip(FIGURES, figures, strict=True)
    ]
    keys = cell_keys(design, cells[cell], conditions[condition])
    return keys.hstack([pl.Series("outcome", outcomes).gather(outcome), *columns])


def _conditions(design: Design, run_box: RunBox) -> Array:
    return np.array([design.conditions.index(condition) for condition in run_box.conditions])


def _baseline(run_box: RunBox) -> int:
    return run_box.conditions.index(BASELINE) if BASELINE in run_box.conditions else NOBODY


def _figures(measures: Array, baseline: int) -> Array:
    """One block's [FIGURES, cell, condition, outcome]. `execution/gpu_sums.py` takes the same steps on the GPU.

    `measures` is [seed, cell, realization, condition, outcomes and then TOTALS and validity], and NaN for a run that
    is not there. `baseline` is a condition, or NOBODY.
    """
    outcomes, totals, valid = np.split(measures, [-len(TOTALS) - 1, -1], axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        classrooms = np.divide(*_sum_and_count(np.where(valid == 1, outcomes, np.nan), 2))
        differences = classrooms - (np.nan if baseline == NOBODY else classrooms[:, :, [baseline]])
        moments = *_moments(classrooms), *_moments(differences)
    counts = [valid >= 0, valid == 0, *np.split(totals, len(TOTALS), axis=-1)]
    return np.stack(np.broadcast_arrays(*moments, *(np.nansum(count, axis=(0, 2)) for count in counts)))


def figures_on_cpu(finals: Array, runs: Array, columns: Sequence[int], baseline: int) -> Array:
    """One block's figures. `runs` is [seed, cell, realization, condition], and `columns` the outcomes and TOTALS."""
    own = finals[:, runs.min() : runs.max() + 1]
    return _figures(np.vstack([own[list(columns)], is_valid(own)]).T[runs - runs.min()], baseline)


def summarise_chunk(
    design: Design, run_box: RunBox, chunk: Chunk, figures_of: Callable[[Array, Sequence[int], int], Array]
) -> pl.DataFrame:
    """The stored form of a summary: the figures of each block, in order. `figures_of` is as `figures_on_cpu`."""
    outcomes, frames, first = outcomes_of(design), [], 0
    columns = [design.run_columns.index(name) for name in (*outcomes, *TOTALS)]
    for block in chunk.blocks:
        cells, seeds, realizations, conditions = run_box.block(block)
        shape = len(seeds), len(cells), len(realizations), len(conditions)
        figures = figures_of(first + np.arange(math.prod(shape)).reshape(shape), columns, _baseline(run_box))
        first += math.prod(shape)
        frame = _frame(design, run_box.design_cells(design, cells), _conditions(design, run_box), outcomes, figures)
        frames.append(frame.with_columns(block=pl.lit(block, pl.Int64)))
    return pl.concat(frames)


Reader = Callable[[str, Chunk, list[str] | None], pl.DataFrame]
"""Reads some columns, or all, of one table's part."""
Block = tuple[RunBox, int, Array]


def _stored_blocks(
    design: Design, run_boxes: Sequence[RunBox], parts: Iterable[Chunk], read: Reader, outcomes: Sequence[str]
) -> Iterator[Block]:
    for part in parts:
        frames = read("summary", part, None).filter(pl.col("outcome").is_in(outcomes)).partition_by("block")
        for block, frame in zip(part.blocks, frames, strict=True):
            shape = len(FIGURES), -1, len(design.conditions), len(outcomes)
            yield (run_boxes[part.run_box], block, frame.select(FIGURES).to_numpy().T.reshape(shape))


def part_bounds(design: Design, run_boxes: Sequence[RunBox], parts: Sequence[Chunk]) -> Array:
    """[4, part]: each part's least and greatest cell, and its least and greatest seed."""
    bounds = []
    for part in parts:
        run_box = run_boxes[part.run_box]
        blocks = [run_box.block(block) for block in part.blocks]
        cells = run_box.design_cells(design, range(blocks[0][0].start, blocks[-1][0].stop))
        first, last = min(block[1].start for block in blocks), max(block[1].stop for block in blocks) - 1
        bounds.append((cells.min(), cells.max(), *(run_box.seeds.at(range(at, at + 1))[0] for at in (first, last))))
    return np.array(bounds).reshape(-1, 4).T


def _blocks_of_runs(
    design: Design, run_boxes: Sequence[RunBox], parts: Sequence[Chunk], read: Reader, outcomes: Sequence[str]
) -> Iterator[Block]:
    """Gather each block of the whole design from the parts that overlap it, so that memory stays bounded."""
    whole, columns = RunBox.cut(design, summary=True), [*outcomes, *TOTALS, "valid"]
    bounds = part_bounds(design, run_boxes, parts)

    @functools.lru_cache(maxsize=4 * _THREADS)
    def contents(part: Chunk) -> tuple[Coordinates, Array]:
        at = run_boxes[part.run_box].coordinates(design, part.blocks)
        at = at._replace(seed=whole.seeds.positions(at.seed), realization=whole.realizations.positions(at.realization))
        return at, read("runs", part, columns).to_numpy(order="c").astype(np.float64, copy=False)

    def summed(block: int) -> Block:
        cells, seeds, realizations, conditions = whole.block(block)
        measures = np.full((len(seeds), len(cells), len(realizations), len(conditions), len(columns)), np.nan)
        least, most = whole.seeds.at(seeds)[[0, -1]]
        overlaps = (bounds[0] < cells.stop) & (bounds[1] >= cells.start) & (bounds[2] <= most) & (bounds[3] >= least)
        for at, rows in (contents(parts[index]) for index in np.flatnonzero(overlaps).tolist()):
            own = (at.cell >= cells.start) & (at.cell < cells.stop) & (at.seed >= seeds.start) & (at.seed < seeds.stop)
            measures[at.seed[own] - seeds.start, at.cell[own] - cells.start, at.realization[own], at.condition[own]] = (
                rows[own]
            )
        return whole, block, _figures(measures, _baseline(whole))

    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, whole.blocks, _BLOCKS_AHEAD):
            yield from threads.map(summed, range(start, min(start + _BLOCKS_AHEAD, whole.blocks)))


def summarise(
    design: Design,
    run_boxes: Sequence[RunBox],
    parts: Sequence[Chunk],
    read: Reader,
    only: Container[str],
) -> pl.DataFrame:
    """The summary of these parts, for `only` these outcomes. Too many invalid runs leave a figure null."""
    outcomes = [name for name in outcomes_of(design) if name in only]
    blocks = _stored_blocks if design.record == ("summary",) else _blocks_of_runs
    merged = np.zeros((len(FIGURES), design.cells, len(design.conditions), len(outcomes)))
    sums = dict(zip(FIGURES, merged, strict=True))  # a variance is held as a sum of squares
    for run_box, block, figures in blocks(design, run_boxes, parts, read, outcomes):
        at = np.ix_(run_box.design_cells(design, run_box.block(block)[0]), _conditions(design, run_box))
        new = dict(zip(FIGURES, np.nan_to_num(figures), strict=True))
        for name in _COUNTS:
            sums[name][at] += new[name]
        for count, mean, squares in _MOMENTS:  # Chan, Golub and LeVeque's update
            before, shift = sums[count][at], new[mean] - sums[mean][at]
            share = new[count] / np.maximum(before + new[count], 1)
            sums[squares][at] += new[squares] * np.maximum(new[count] - 1, 0) + shift**2 * before * share
            sums[mean][at] += shift * share
            sums[count][at] += new[count]
    biased = too_many(sums["invalid_runs"], sums["runs"])
    baseline = biased[:, [design.conditions.index(BASELINE)]] if BASELINE in design.conditions else False
    for (count, mean, squares), withheld in zip(_MOMENTS, (biased, biased | baseline), strict=True):
        sums[mean][withheld | (sums[count] == 0)] = np.nan
        sums[squares] /= np.where(~withheld & (sums[count] > 1), sums[count] - 1, np.nan)
    return _frame(design, np.arange(design.cells), np.arange(len(design.conditions)), outcomes, merged)
