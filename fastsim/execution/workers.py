"""The work on one chunk, and the threads or Dask workers that do it. A worker calls no model and writes no file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import polars as pl

from fastsim.design.design import Design
from fastsim.design.partition import Chunk, RunBox
from fastsim.errors import InputError, StoppedError, printable
from fastsim.execution.batch import Batch, Device
from fastsim.model.arrays import AnswerTable
from fastsim.results.parquet import to_parquet
from fastsim.results.summary import summarise_chunk

CONNECT_SECONDS = 15
ChunkTables = dict[str, Any]
"""Each recorded table of a chunk, as a frame or as Parquet bytes."""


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


def work(job: Job, chunk: Chunk, batch: Batch | None = None) -> tuple[Chunk, ChunkTables | Batch]:
    """A chunk's tables, or else its batch, which lacks answers. Give that back with a fuller table to go on."""
    run_box = job.run_boxes[chunk.run_box]
    if batch is None:
        batch = Batch(job.design, run_box.coordinates(job.design, chunk.blocks), job.table, job.device)
    else:
        batch.retry(job.table)
    if len(batch.misses()):
        return chunk, batch
    if job.design.record == ("summary",):
        frames = {"summary": summarise_chunk(job.design, run_box, chunk, batch.finals())}
    else:
        frames = batch.frames(job.answers)
    if not job.design_hashes:
        return chunk, frames
    return chunk, {name: to_parquet(frame, job.design_hashes[chunk.run_box]) for name, frame in frames.items()}


@contextmanager
def worker_pool(jobs: int | None, dask: str | None) -> Iterator[int]:
    """Set joblib to threads on this machine, or to a Dask cluster. Yields the number of workers."""
    if dask is None:
        with joblib.parallel_config(backend="threading", n_jobs=jobs or joblib.cpu_count()):
            yield jobs or joblib.cpu_count()
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--dask needs the "dask" extra. In a clone of fastsim, run: pip install ".[dask]"') from None
    try:
        client = Client(dask, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise InputError(f"--dask: {printable(str(error))}. Write an address like tcp://HOST:8786.") from None
    except (OSError, RuntimeError):
        raise StoppedError(
            f"No Dask scheduler answers at {printable(dask)}. Start it, then run the same command."
        ) from None
    with client, joblib.parallel_config(backend="dask", client=client, n_jobs=-1, wait_for_workers_timeout=600):
        yield max(1, joblib.effective_n_jobs(-1))


def each_result(job: Job, tasks: Sequence[tuple[Chunk, Batch | None]]) -> Iterator[tuple[Chunk, ChunkTables | Batch]]:
    """Work on the tasks in the current workforce, and yield the results as they come."""
    parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
    results = parallel(joblib.delayed(work)(job, *task) for task in tasks)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it before the filter below is set)
            yield result
    finally:
        with warnings.catch_warnings():  # on a stop, joblib would advise on the tasks that it drops
            warnings.filterwarnings("ignore", module="joblib")
            results.close()
