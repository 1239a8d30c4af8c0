"""The CPU kernel: puts runs of one seed into lanes, and runs the compiled rules on each group."""

import functools
import hashlib
import logging
import math
import threading
from contextlib import nullcontext
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from fastsim.kernel.event_log import EventLog
from fastsim.kernel.hooks import compiled_extension, make_hooks
from fastsim.kernel.id_sets import ONE_WORD_CLASS, words_for
from fastsim.kernel.jit import OPTIONS, compiling, given_an_array
from fastsim.kernel.rng import POSITION, seed_key, seed_twister
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.rules.school_day import simulate
from fastsim.kernel.simd.llvm_types import BIT_MASKS, CHECKS_BOUNDS, as_grids, as_lane_record, lanes_dtype
from fastsim.kernel.state import ClassroomState, state_shapes
from fastsim.model.arrays import NOBODY, AnswerTable, Array, Job, Output, Roster, kernel_points, new_output
from fastsim.model.extension import NO_EXTENSION, PAIR_EVENTS, Extension
from fastsim.model.schema import EVENT_COLUMNS

log = logging.getLogger("fastsim")
_compile_lock = threading.Lock()

WIDTHS = (2, 4, 8)
FEWEST_GROUPS = 100
"""A job with fewer takes wider vectors that are compiled already, rather than wait for its own."""
LARGEST_LANE_CLASS = 1_000
"""Eight classes of this size take 64 MB. Larger ones run one at a time."""


def _lane_params(lane_words: Any, points: Array, words: Array, runs: Array, first: int, size: int) -> Any:
    for field in range(words.shape[1]):
        lanes = lane_words[field].lanes
        for lane in range(len(lanes)):
            lanes[lane] = words[runs[first + (lane if lane < size else 0)].point, field]
    return as_lane_record(lane_words, points[0])


@given_an_array(_lane_params)
def _params_of(lane_words: Any, points: Array, words: Array, runs: Array, first: int, size: int) -> Any:
    return points[runs[first].point]


def _paper_rng(twister: Any, seed: int) -> Any:
    seed_twister(twister, seed)
    return twister


@given_an_array(_paper_rng)
def _rng_of(twister: Any, seed: int) -> Any:
    return seed_key(seed)


def _run_groups(
    firsts: Array,
    sizes: Array,
    runs: Array,
    points: Array,
    words: Array,
    lane_words: Array | None,
    twister: Array | None,
    arrays: ClassroomState,
    table: AnswerTable,
    output: Output,
    roster: Roster,
) -> None:
    hooks, grids = make_hooks(), as_grids(table)
    classroom = ClassroomState(*as_grids(arrays)[:-1], hooks)  # type: ignore[call-arg]
    for g in range(len(firsts)):
        first, size = firsts[g], sizes[g]
        seed = runs[first].seed
        params = _params_of(lane_words, points, words, runs, first, size)
        group = Group(first, size, seed_key(seed), runs, grids, output, roster)
        simulate(classroom, params, _rng_of(twister, seed), group)


def source_digest(package: Path) -> str:
    """Of every file that the compiled code may have come from."""
    files = sorted(path for folder in ("kernel", "model") for path in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


class Form(NamedTuple):
    """What is compiled into the kernel. Everything else is data."""

    width: int
    on_paper: bool = False
    logged: bool = False
    large_class: bool = False
    extension: Extension = NO_EXTENSION

    @property
    def purpose(self) -> str:
        extras = ("on the paper stream", "with a log of events", "in large classes", "with your additions to the model")
        return " ".join(
            ["sweeps" if self.width > 1 else "single runs", *compress(extras, [*self[1:-1], any(self.extension)])]
        )


@functools.cache
def _compiled(form: Form) -> Any:
    """One form of the kernel, cached on disk under a name of its own.

    The name changes with any source, since Numba watches only this file. It also differs by form and by CPU, since
    processes that save under one name at the same time can leave one's code under the other's entry.
    """
    cpu = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
    added = compiled_extension(form.extension)
    identity = repr((source_digest(Path(__file__).parents[1]), cpu, BIT_MASKS, CHECKS_BOUNDS, form[:-1], added.digest))
    function = added.bound(_run_groups)
    function.__qualname__ = f"kernel_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        log.warning("No folder can hold the compiled kernel, so each start compiles it. Set NUMBA_CACHE_DIR to one.")
        return numba.njit(**OPTIONS)(function)


def _is_compiled(form: Form) -> bool:
    kernel = _compiled(form)
    return bool(kernel.signatures) or any(Path(kernel.stats.cache_path or "").glob(f"*{kernel.__qualname__}*.nbc"))


def _kernel_for(form: Form, arguments: tuple[Any, ...]) -> Any:
    """Loaded or compiled by one thread, while the others wait."""
    with _compile_lock:
        kernel = _compiled(form)
        if not kernel.signatures:
            with nullcontext() if _is_compiled(form) else compiling(f"for {form.purpose}, once on this machine"):
                kernel.compile(tuple(map(numba.typeof, arguments)))
    return kernel


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return np.ndarray(shape, dtype, memory, start)


def _place_in_seed(seeds: Array) -> Array:
    """For each run, how many of the same seed come just before it."""
    position = np.arange(len(seeds))
    places: Array = position - np.maximum.accumulate(np.where(np.diff(seeds, prepend=-1) != 0, position, 0))
    return places


def _new_event_log(job: Job) -> EventLog:
    consultations_only = "events" not in job.record
    # Each event can happen once for each student on a day, except that eight of the study's rule out another.
    pairs = sum(rule.on in PAIR_EVENTS for rule in job.extension.rules)  # these have a row for each of the two
    daily = 1 if consultations_only else len(job.extension.events) - 8 + pairs
    rows = np.zeros((len(job.runs) * job.students * job.days * daily + 1, len(job.extension.log_columns)))
    rows[0, : EVENT_COLUMNS.index("answer") + 1] = NOBODY
    return EventLog(rows, np.zeros(1, np.int64), consultations_only)


def _launches(job: Job) -> dict[Form, tuple[Array, Array]]:
    """The forms that these runs need, each with its groups: their first runs, and their sizes."""
    logged = bool(job.record & {"events", "consultations"})
    single = Form(1, job.stream == "paper", logged, job.students > ONE_WORD_CLASS, job.extension)
    places = _place_in_seed(job.runs["seed"])
    together = max(job.runs_per_seed, places.max(initial=0) + 1)
    if together == 1 or single.on_paper or logged or job.students > LARGEST_LANE_CLASS:
        return {single: (np.arange(len(places)), np.ones_like(places))}
    forms = [single._replace(width=width) for width in WIDTHS if width >= min(together, WIDTHS[-1])]
    few = np.count_nonzero(places == 0) < FEWEST_GROUPS
    wide = next(filter(_is_compiled, forms), forms[0]) if few else forms[0]
    firsts = np.flatnonzero(places % wide.width == 0)
    sizes = np.diff(firsts, append=len(places))
    # Runs that are left over from full vectors are quicker alone, if they are enough to be worth a second form.
    in_lanes = (4 * sizes > wide.width) | few
    in_lanes |= 4 * in_lanes.sum() >= 3 * len(sizes)
    alone = np.flatnonzero(np.repeat(~in_lanes, sizes))
    groups = {wide: (firsts[in_lanes], sizes[in_lanes]), single: (alone, np.ones_like(alone))}
    return {form: group for form, group in groups.items() if len(group[0])}


def is_compiled(job: Job) -> bool:
    """Whether `run_on_cpu` would find all that it needs for these runs in memory or on disk."""
    return all(map(_is_compiled, _launches(job)))


def run_on_cpu(job: Job) -> tuple[Output, Array]:
    """Returns the output and the events, as rows of `Extension.log_columns` in order of run and time.

    Neighbouring runs of one seed share lanes, which is several times quicker.
    """
    output, points = new_output(job), kernel_points(job.points)
    runs, _, table, roster, extension, *_ = job
    words = points.view(np.float64).reshape(len(points), -1)
    with _compile_lock:
        event_log, added = None, (extension.counters, compiled_extension(extension).own_columns(job.students))
    for form, (firsts, sizes) in _launches(job).items():
        if form.logged:
            event_log = _new_event_log(job)
        twister = np.zeros(POSITION + 1, np.int64) if form.on_paper else None
        value, lanes = (lanes_dtype(form.width), np.uint8) if form.width > 1 else (np.float64, np.bool_)
        lane_words = _aligned(words.shape[1:], value) if form.width > 1 else None
        shapes = state_shapes(job.students, value, lanes, *added)
        set_words = words_for(job.students) if form.large_class else None
        classroom = ClassroomState._make([job.students, set_words, *(_aligned(*s) for s in shapes), event_log, None])
        arguments = firsts, sizes, runs, points, words, lane_words, twister, classroom, table, output, roster
        _kernel_for(form, arguments)(*arguments)
    if event_log is None:
        return output, np.empty((0, len(job.extension.log_columns)))
    return output, event_log.rows[: event_log.used[0]]
