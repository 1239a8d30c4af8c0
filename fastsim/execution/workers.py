"""The work on one chunk, and the threads that do it. A worker calls no model and writes no file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import joblib
import polars as pl

from fastsim.design.design import Design
from fastsim.design.partition import Chunk, RunBox
from fastsim.execution.batch import Batch, Device
from fastsim.model.arrays import AnswerTable
from fastsim.results.parquet import to_parquet
from fastsim.results.summary import figures_on_cpu, summarise_chunk

Item = TypeVar("Item")
Made = TypeVar("Made")
_FEW_THREADS = 4
"""Each holds the tables of its own simulation."""
TASKS_FOR_EACH_WORKER = 2
"""Under way at a time: enough that none waits, and few enough that results cannot pile up in memory."""
ChunkTables = dict[str, Any]
"""Each recorded table of a chunk, as a frame or as Parquet bytes."""
Task = tuple[Chunk, Batch | None]
Done = tuple[Chunk, ChunkTables | Batch]


@dataclass(frozen=True)
class Job:
    design: Design
    run_boxes: Sequence[RunBox]
    table: AnswerTable
    answers: pl.DataFrame | None = None
    """Needed to record consultations: see `answers_frame`."""
    device: Device = "cpu"
    design_hashes: Sequence[str] = ()
    """For each run box. With them, tables come back as Parquet bytes."""


def work(job: Job, chunk: Chunk, batch: Batch | None = None) -> Done:
    """A chunk's tables, or else its batch, which lacks answers. Give that back with a fuller table to go on."""
    run_box, is_summary = job.run_boxes[chunk.run_box], job.design.record == ("summary",)
    if batch is None:
        at = run_box.coordinates(job.design, chunk.blocks)
        if is_summary and job.device == "cuda":
            from fastsim.execution.gpu_sums import summarise_on_gpu

            if (summary := summarise_on_gpu(job.design, run_box, chunk, at, job.table)) is not None:
                return _done(job, chunk, {"summary": summary})
        batch = Batch(job.design, at, job.table, job.device)
    else:
        batch.retry(job.table)
    if len(batch.misses()):
        return chunk, batch
    if is_summary:
        summary = summarise_chunk(job.design, run_box, chunk, partial(figures_on_cpu, batch.finals()))
        return _done(job, chunk, {"summary": summary})
    return _done(job, chunk, batch.frames(job.answers))


def _done(job: Job, chunk: Chunk, frames: dict[str, pl.DataFrame]) -> Done:
    if not job.design_hashes:
        return chunk, frames
    return chunk, {name: to_parquet(frame, job.design_hashes[chunk.run_box]) for name, frame in frames.items()}


def _next(finished: SimpleQueue[Done | BaseException]) -> Done | BaseException:
    """An endless wait would miss a Ctrl-C that the system gives to another thread."""
    while True:
        with suppress(Empty):
            return finished.get(timeout=0.1)


class Threads:
    """This machine's workers. An interrupt does not wait for them, as it would for a `ThreadPoolExecutor`'s."""

    def __init__(self, jobs: int | None = None) -> None:
        self.count: int = jobs or joblib.cpu_count()

    def each_result(self, job: Job, tasks: Sequence[Task]) -> Iterator[Done]:
        """Work on the tasks, and yield the results as they come. The workers go on while the caller stores one."""
        finished: SimpleQueue[Done | BaseException] = SimpleQueue()
        ahead = min(len(tasks), TASKS_FOR_EACH_WORKER * self.count)
        with ThreadPool(max(1, min(self.count, len(tasks)))) as pool:
            for at in range(len(tasks) + ahead):
                result = _next(finished) if at >= ahead else None
                if isinstance(result, BaseException):
                    raise result
                if at < len(tasks):
                    pool.apply_async(work, (job, *tasks[at]), callback=finished.put, error_callback=finished.put)
                if result is not None:
                    yield result


def on_few_threads(simulate: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """In order. This is for simulations that are often too small to share among threads."""
    with ThreadPool(min(_FEW_THREADS, Threads().count)) as pool:
        return pool.map(simulate, items, chunksize=1)
