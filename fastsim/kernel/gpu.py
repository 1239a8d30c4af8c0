"""The GPU kernel: each thread runs the compiled rules at width 1, on the `counter` stream."""

import functools
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numba import config, cuda, types

from fastsim.kernel import jit
from fastsim.kernel.hooks import compiled_extension, make_hooks
from fastsim.kernel.rng import SLOTS, seed_key
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.rules.school_day import simulate
from fastsim.kernel.simd.operations import lowest_bit, product
from fastsim.kernel.state import ClassroomState, state_shapes
from fastsim.model.arrays import AnswerTable, Array, Job, Output, Roster, kernel_points, new_output
from fastsim.model.extension import NO_EXTENSION, Extension
from fastsim.model.schema import RUN_COLUMNS

THREADS_PER_BLOCK = 64
MOST_REGISTERS = 128
"""So that a quarter of a multiprocessor's threads can run. The kernel would take more, which then spill."""
_LOCAL = ("counters", "rolls", "turns", "acts")
"""Their size is known, so they lie in a thread's local memory, where no register need hold an address."""
COUNTERS, ROLLS = len(RUN_COLUMNS), 3 * SLOTS
CHUNKS_IN_FLIGHT = 1 if config.ENABLE_CUDASIM else 2
"""One chunk's results are copied back while the next is simulated. The simulator is not thread-safe."""
_in_flight, _compile_lock = threading.Semaphore(CHUNKS_IN_FLIGHT), threading.Lock()
warnings.filterwarnings("ignore", "Grid size")  # a small design leaves the GPU idle, which is no fault


def _unfused_product(a: float, b: float) -> Any:
    return cuda.libdevice.dmul_rn(a, b)


def _lowest_bit(bits: int) -> Any:
    return cuda.ffs(bits) - 1


@functools.cache
def _register(function: Any) -> None:
    from numba.cuda.extending import overload

    def form(*kinds: Any) -> Any:
        if function is product and any(isinstance(kind, types.Float) for kind in kinds):
            return _unfused_product
        return _lowest_bit if function is lowest_bit else function

    overload(function, strict=False, target="cuda")(form)


def register_rules() -> None:
    if not config.ENABLE_CUDASIM:  # the simulator runs the rules as plain Python
        for function in jit.RULES:
            _register(function)


def workspace_shapes(
    students: int, threads: int, extension: Extension = NO_EXTENSION
) -> list[tuple[tuple[int, ...], Any]]:
    """A classroom's arrays for each thread. The thread is the last axis, so that neighbours read neighbouring words."""
    added = extension.counters, compiled_extension(extension).own_columns(students)
    shapes = zip(ClassroomState._fields[2:], state_shapes(students, np.float64, np.bool_, *added), strict=False)
    return [((*shape, threads), kind) for name, (shape, kind) in shapes if name not in _LOCAL]


def run_threads(
    first_run: int,
    runs: Array,
    points: Array,
    cells: Array,
    answers: Array,
    deltas: Array,
    shares: Array,
    given_state: Array,
    given_closeness: Array,
    given_own: Array,
    classrooms: Array,
    seated: Array,
    finals: Array,
    days: Array,
    students: Array,
    ties: Array,
    missed: Array,
    misses: Array,
    state: Array,
    closeness: Array,
    discord: Array,
    attends: Array,
    came: Array,
    access: Array,
    candidates: Array,
    stale: Array,
    foes: Array,
    triggered: Array,
    routes: Array,
    visits: Array,
    own: Array,
) -> None:
    """The CUDA simulator takes no tuples of arrays, so the table, roster, output and classroom arrive in pieces."""
    t = cuda.grid(1)
    run = first_run + t  # a loop over runs in each thread would take 40 more registers
    if t >= state.shape[2] or run >= len(runs):
        return
    classroom = ClassroomState(
        state.shape[0],
        len(foes) // state.shape[0],
        state[:, :, t],
        closeness[:, :, t],
        discord[:, :, t],
        attends[:, t],
        came[:, t],
        access[:, t],
        cuda.local.array(COUNTERS, np.float64),
        candidates[:, t],
        stale[:, t],
        foes[:, t],
        cuda.local.array(ROLLS, np.float64),
        cuda.local.array(SLOTS, np.int64),
        cuda.local.array(SLOTS, np.bool_),
        triggered[:, t],
        routes[:, :, t],
        visits[:, :, t],
        own[:, :, t],
        None,
        make_hooks(),
    )
    table, output = AnswerTable(cells, answers, deltas, shares), Output(finals, days, students, ties, missed, misses)
    key, roster = seed_key(runs[run]["seed"]), Roster(given_state, given_closeness, given_own, classrooms, seated)
    simulate(classroom, points[runs[run]["point"]], key, Group(run, 1, key, runs, table, output, roster))


@functools.cache
def kernel_for(extension: Extension) -> Any:
    entry = compiled_extension(extension).bound(run_threads)
    entry.__globals__["COUNTERS"] += extension.counters
    register_rules()
    return cuda.jit(entry, **{} if config.ENABLE_CUDASIM else {"max_registers": MOST_REGISTERS})


def for_each(kernel: Any, threads: int, queue: Any) -> Any:
    """The kernel, ready to be launched with so many threads."""
    block = min(threads, THREADS_PER_BLOCK)
    return kernel[-(-threads // block), block, queue]


def fetched(array: Any, queue: Any) -> Array:
    """A copy from the device, once the queue has got that far. Only a copy to pinned memory can overlap a kernel."""
    copy: Array = np.empty(array.shape, array.dtype)
    if array.size:
        with cuda.pinned(copy):
            array.copy_to_host(copy, stream=queue)
            queue.synchronize()
    return copy


def _workspace_bytes() -> float:
    """For one chunk's classrooms. Where they would need more, its runs are launched in turns."""
    free: float = cuda.current_context().get_memory_info().free
    return free / (CHUNKS_IN_FLIGHT + 1)


@contextmanager
def simulated(job: Job) -> Iterator[tuple[Output, Any]]:
    """Start the runs. Yields their output, whose arrays are on the device, and the CUDA stream that fills it."""
    runs, points, table, roster, extension, *_ = job
    shapes = new_output(job)
    workspace_for = functools.partial(workspace_shapes, job.students, extension=extension)
    with _compile_lock:
        kernel = kernel_for(extension)
    state_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in workspace_for(1))
    with _in_flight:
        queue = cuda.stream()
        given = [cuda.to_device(array, queue) for array in (runs, kernel_points(points), *table, *roster)]
        output = Output._make(
            cuda.to_device(array, queue) if array is shapes.missed else cuda.device_array_like(array, queue)
            for array in shapes
        )
        threads = max(1, int(min(len(runs), _workspace_bytes() / state_bytes)))
        workspace = [cuda.device_array(*array, stream=queue) for array in workspace_for(threads)]
        with _compile_lock, nullcontext() if getattr(kernel, "overloads", True) else jit.compiling("for the GPU"):
            for first in range(0, len(runs), threads):
                for_each(kernel, threads, queue)(first, *given, *output, *workspace)
        yield output, queue


def run_on_gpu(job: Job) -> tuple[Output, Array]:
    """As `run_on_cpu`, but for the `counter` stream only, and with no events."""
    assert job.stream == "counter"
    with simulated(job) as (output, queue):
        *tables, missed = (fetched(array, queue) for array in output[:-1])
        misses = fetched(output.misses, queue) if missed.any() else np.empty(output.misses.shape, np.int64)
    return Output._make([*tables, missed, misses]), np.empty((0, len(job.extension.log_columns)))
