"""Running a design: simulate what is left, fetch the answers that runs lack, and store each finished chunk."""

import errno
import importlib.util
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsim.answers.call_session import CallSession
from fastsim.design.design import Design
from fastsim.design.partition import CHUNK_RUNS, WHOLE, Chunk, Shard, chunk_runs, gaps, split
from fastsim.errors import InputError, StoppedError, location, printable, quoted
from fastsim.execution.batch import Batch, Device
from fastsim.execution.cluster import Cluster, connect
from fastsim.execution.workers import Job, Task, Threads
from fastsim.options import check_range, is_numpy_integer
from fastsim.results.result import Result
from fastsim.results.storage import FolderStorage, MemoryStorage, ResultStorage
from fastsim.results.tables import answers_frame

if TYPE_CHECKING:
    from fastsim.execution.fetcher import AnswerFetcher
    from fastsim_cache import Record

GPU_CHUNK_RUNS = 262_144
WAVE_CHUNKS = 16
"""This many chunks, or two for each worker, wait together for the answers that they lack."""


@dataclass(frozen=True)
class RunOptions:
    """How a design is run. None of this changes a row."""

    session: CallSession
    _: KW_ONLY
    jobs: int | None = None
    chunk_size: int | None = None
    device: Device = "cpu"
    dask: str | None = None
    shard: Shard | None = None
    fetch_only: bool = False
    retry_failed: bool = False
    warn: bool = True
    preload: bool = True
    """Whether a large design first takes all that the cache holds for it, and not only what its runs come to need."""
    log: bool = True
    """False for a part of some larger work, which has one log."""

    def __post_init__(self) -> None:
        for name in ("jobs", "chunk_size"):
            if is_numpy_integer(value := getattr(self, name)):
                object.__setattr__(self, name, int(value))
        check_range("jobs", self.jobs, 1, 4096)
        check_range("chunk_size", self.chunk_size, 1, 10**7)
        if self.device not in ("cpu", "cuda"):
            raise InputError(f'device is {quoted(str(self.device))}, but must be "cpu" or "cuda".')

    def check(self, design: Design, out: Path | None) -> None:
        if out is None and (self.shard or self.fetch_only):
            raise InputError("A shard and fetch_only need a folder. Name one as `out`.")
        if self.shard and (self.fetch_only or self.retry_failed):
            raise InputError("A shard never calls a model. Run --fetch-only or --retry-failed once, without --shard.")
        if (self.shard or self.dask or self.fetch_only) and design.has_fresh_samples:
            raise InputError(
                'With samples = "fresh", the answers cannot be fetched ahead, and workers never call a model. '
                "Give a number of samples."
            )
        design.check_runnable("the result")
        if design.rules:  # before a folder records a rule that cannot run, and before any model is paid
            from fastsim.kernel.hooks import compiled_extension

            compiled_extension(design.extension)
        if design.connections:
            from fastsim.execution.fetcher import fetches_ahead

            self.session.hosts.checked(() if self.shard else design.connections.values())
            fetches_ahead(design, self.session.batch)  # refuses fresh samples before a folder is made
        if self.device == "cuda":
            require_gpu(design, here=self.dask is None)


def execute(
    design: Design, out: Path | None, options: RunOptions, replies: "Mapping[str, Record] | None" = None
) -> Result:
    """Run whatever the folder `out` lacks of the design, or all of it in memory. `replies` are stored there first."""
    options.check(design, out)
    resumable = options.session.resumable(out, sorted(design.connections), options.retry_failed)
    if out is None:
        with resumable:
            return _Execution(MemoryStorage(design), options).run(replies)
    try:
        with FolderStorage.to_write(out, design, options.shard or WHOLE) as folder, resumable:
            return _Execution(folder, options).run(replies)
    except OSError as error:
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Mend that"
        raise StoppedError(
            f"{location(out)}: writing failed ({error.strerror or error}). Every finished run is kept. "
            f"{fix}, and the same command goes on from here."
        ) from None


@contextmanager
def logged(options: RunOptions, write: Callable[[Mapping[str, Any]], None]) -> Iterator[dict[str, Any]]:
    """The log's entry for the work of this block, which is written however that ends."""
    started, clock, before = datetime.now(UTC), time.perf_counter(), Counter(options.session.usage)
    entry: dict[str, Any] = {"started": started.isoformat(timespec="seconds"), "outcome": "stopped"}
    entry |= {"seconds": 0.0, "runs": 0, "rounds": 0, "calls": 0}
    try:
        yield entry
        entry["outcome"] = "done"
    finally:
        entry["seconds"] = time.perf_counter() - clock
        entry |= {name: now - before[name] for name, now in options.session.usage.items()}
        with suppress(OSError, InputError):  # on a full disk, the error that matters is the first one
            if options.log:
                write({**entry, "device": options.device, "shard": options.shard})


class _Execution:
    def __init__(self, store: ResultStorage, options: RunOptions) -> None:
        self.store, self.design, self.options = store, store.design, options
        self.answer_index = self.design.new_answer_index()
        self.fetcher: AnswerFetcher | None = None
        self.total = self.done = self.simulated = self.rounds = 0

    def run(self, replies: "Mapping[str, Record] | None") -> Result:
        options = self.options
        with logged(options, self.store.log) as entry:
            try:
                if self.answer_index.requests:
                    self._prepare_answers(replies or {})
                if not options.fetch_only:
                    self._simulate()
            finally:
                entry |= {"runs": self.simulated, "rounds": self.rounds}
        if self.answer_index.requests and options.warn:
            from fastsim.answers.scores import warn_if_degenerate

            for evaluator, deltas in self.answer_index.deltas_by_evaluator().items():
                warn_if_degenerate(evaluator, deltas)
        return Result(self.store, invocation=entry, answer_index=self.answer_index)

    def _prepare_answers(self, replies: "Mapping[str, Record]") -> None:
        from fastsim.execution.fetcher import AnswerFetcher

        options, stored = self.options, self.store.records()
        if new := {key: record for key, record in replies.items() if key not in stored}:
            self.store.keep(new)
        self.answer_index.add_records(stored | new)
        if options.shard:
            return
        self.fetcher = AnswerFetcher(self.store, self.answer_index, options.session)
        if options.retry_failed:
            self.fetcher.retry_failed()
        self.fetcher.prepare(preloading=options.preload)
        if options.fetch_only or options.dask:
            self.fetcher.fetch_all()

    def _simulate(self) -> None:
        options, run_boxes = self.options, self.store.run_boxes
        share = (options.shard or WHOLE).share(run_boxes)
        left = list(gaps(share, self.store.parts()))
        self.total = sum(chunk.runs(run_boxes) for chunk in share)
        self.done = self.total - sum(chunk.runs(run_boxes) for chunk in left)
        options.session.report_progress("runs", self.done, self.total)
        on_gpu = options.device == "cuda"
        size = options.chunk_size or chunk_runs(self.design, GPU_CHUNK_RUNS if on_gpu else CHUNK_RUNS)
        with connect(options.dask) if options.dask else nullcontext(Threads(options.jobs)) as workers:
            chunks = [chunk for gap in left for chunk in split(gap, run_boxes, size, 1 if on_gpu else workers.count)]
            may_miss = self.answer_index.requests and not options.dask
            wave = max(WAVE_CHUNKS, 2 * workers.count) if may_miss else max(1, len(chunks))
            job = self._job()
            for start in range(0, len(chunks), wave):
                job = self._run_wave(job, chunks[start : start + wave], workers)
        if self.rounds:  # arms can share requests, so one's answers may complete another's exchanges, as on loading
            self.answer_index.add_records({})

    def _job(self) -> Job:
        answers = answers_frame(self.answer_index) if "consultations" in self.design.record else None
        design, table = self.design.changed(connections={}), self.answer_index.table()
        return Job(design, self.store.run_boxes, table, answers, self.options.device, self.store.design_hashes)

    def _run_wave(self, job: Job, chunks: list[Chunk], workers: Threads | Cluster) -> Job:
        tasks: list[Task] = [(chunk, None) for chunk in chunks]
        while True:
            waiting: list[tuple[Chunk, Batch]] = []
            for chunk, outcome in workers.each_result(job, tasks):
                if isinstance(outcome, Batch):
                    waiting.append((chunk, outcome))
                else:
                    self.store.write(chunk, outcome)
                    runs = chunk.runs(self.store.run_boxes)
                    self.done, self.simulated = self.done + runs, self.simulated + runs
                    self.options.session.report_progress("runs", self.done, self.total)
            if not waiting:
                return job
            misses = np.concatenate([batch.misses() for _, batch in waiting])
            if self.fetcher is None:
                lacking = printable(self.answer_index.name_messages(misses.tolist()))
                raise StoppedError(
                    f"A shard never calls a model, and the folder lacks {lacking}. "
                    "Run this sweep once with --fetch-only, and then the shards."
                )
            self.fetcher.fetch_misses(misses)
            self.rounds += 1
            job, tasks = self._job(), list(waiting)


def require_gpu(design: Design, *, here: bool) -> None:
    """Refuse a design that the GPU cannot run and, if it is to run `here`, a machine that has none."""
    if design.stream != "counter":
        raise InputError('The GPU runs the "counter" stream only. Use that stream, or --device cpu.')
    if logged := [table for table in design.record if table in ("events", "consultations")]:
        raise InputError(f'The GPU cannot record "{logged[0]}". Take it out of "record", or use --device cpu.')
    for rule in design.rules:
        from fastsim.kernel.rule_compiler import rounds_otherwise_on_a_gpu

        if line := rounds_otherwise_on_a_gpu(rule):
            raise InputError(
                f"{line}: a GPU rounds powers and functions such as math.exp in its own way, so its rows would differ. "
                "Write this with + - * / and math.sqrt, or use --device cpu."
            )
    if not here:
        return
    if importlib.util.find_spec("numba_cuda") is None:
        raise InputError(
            '--device cuda needs the "cuda" extra. In a clone of fastsim, run: pip install ".[cuda]" '
            '(or ".[cuda13]" for CUDA 13).'
        )
    from numba import cuda

    try:
        found = cuda.is_available()
    except Exception:  # a missing driver library is reported in several ways
        found = False
    if not found:
        raise InputError("--device cuda: no NVIDIA GPU with a working driver was found. Use --device cpu.")
