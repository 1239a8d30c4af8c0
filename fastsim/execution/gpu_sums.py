"""A summary's sums, taken on the GPU so that no row is copied back. They have the digits of `results/summary.py`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numba import cuda

from fastsim.design.design import Design
from fastsim.design.partition import Chunk, Coordinates, RunBox
from fastsim.execution.batch import by_shape, distinct_runs, job_for
from fastsim.kernel.gpu import fetched, for_each, simulated
from fastsim.kernel.simd.operations import product
from fastsim.model.arrays import NOBODY, AnswerTable, Array
from fastsim.model.schema import RUN_COLUMNS
from fastsim.results.summary import FIGURES, TOTALS, summarise_chunk
from fastsim.results.tables import MOST_FAILED_PERCENT

FAILED, ATTEMPTS = map(RUN_COLUMNS.index, ("failed_consultations", "ai_consultations"))
PAIRS, RUNS, INVALID, FIRST_TOTAL = map(FIGURES.index, ("pairs", "runs", "invalid_runs", TOTALS[0]))
TOTAL_COUNT = len(TOTALS)


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _is_valid(finals: Array, run: int) -> Any:
    return 100 * finals[FAILED, run] <= MOST_FAILED_PERCENT * finals[ATTEMPTS, run]


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _classroom_mean(finals: Array, realizations: Array, column: int) -> Any:
    total, count = 0.0, 0
    for run in realizations:
        if _is_valid(finals, run) and not math.isnan(finals[column, run]):
            total, count = total + finals[column, run], count + 1
    return total / count if count else math.nan


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _moments(finals: Array, runs: Array, column: int, condition: int, less: int, figures: Array) -> None:
    """Of a condition's classrooms, less those of another unless that is NOBODY. `runs` is of one cell."""
    count, total, squares, mean = 0, 0.0, 0.0, math.nan
    for second_pass in range(2):
        for seed in range(len(runs)):
            value = _classroom_mean(finals, runs[seed, :, condition], column)
            if less != NOBODY:
                value -= _classroom_mean(finals, runs[seed, :, less], column)
            if math.isnan(value):
                continue
            if second_pass:
                squares += product(value - mean, value - mean)
            else:
                total, count = total + value, count + 1
        mean = total / count if count else math.nan
    figures[0], figures[1], figures[2] = count, mean, squares / (count - 1) if count > 1 else math.nan


def sum_threads(finals: Array, runs: Array, columns: Array, baseline: int, figures: Array) -> None:
    """Each thread takes one outcome of one cell and condition, so that its sums run from left to right."""
    t, (_, cells, conditions, outcomes) = cuda.grid(1), figures.shape
    cell, condition, outcome = t // (conditions * outcomes), t // outcomes % conditions, t % outcomes
    if cell >= cells:
        return
    own = figures[:, cell, condition, outcome]
    own[:] = 0.0
    _moments(finals, runs[:, cell], columns[outcome], condition, NOBODY, own)
    if baseline == NOBODY:
        own[PAIRS + 1] = own[PAIRS + 2] = math.nan
    else:
        _moments(finals, runs[:, cell], columns[outcome], condition, baseline, own[PAIRS:])
    for seed in range(len(runs)):
        for run in runs[seed, cell, :, condition]:
            own[RUNS] += 1
            own[INVALID] += not _is_valid(finals, run)
            for k in range(TOTAL_COUNT):
                own[FIRST_TOTAL + k] += finals[columns[outcomes + k], run]


_kernel = cuda.jit(sum_threads)


def summarise_on_gpu(
    design: Design, run_box: RunBox, chunk: Chunk, at: Coordinates, table: AnswerTable
) -> pl.DataFrame | None:
    """As `summarise_chunk`. None if the runs differ in shape or lack an answer, or users' rules need checking."""
    (_, runs, points, arm), *others = by_shape(design, at)
    if others or design.rules:
        return None
    distinct, places = distinct_runs(runs, points)
    with simulated(job_for(design, distinct, points, arm, table)) as (output, queue):

        def figures_of(block: Array, columns: Sequence[int], baseline: int) -> Array:
            shape = len(FIGURES), block.shape[1], block.shape[3], len(columns) - TOTAL_COUNT
            figures = cuda.device_array(shape, stream=queue)
            given = (cuda.to_device(a, queue) for a in (block if places is None else places[block], np.array(columns)))
            for_each(_kernel, math.prod(shape[1:]), queue)(output.runs, *given, baseline, figures)
            return fetched(figures, queue)

        return None if fetched(output.missed, queue).any() else summarise_chunk(design, run_box, chunk, figures_of)
