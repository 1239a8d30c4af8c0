"""The GPU kernel: each thread runs the compiled rules at width 1, on the `counter` stream."""

import math
import threading
import warnings
from typing import Any

import numpy as np
from numba import config, cuda

from fastsim.kernel import jit
from fastsim.kernel.rng import seed_key
from fastsim.kernel.rules.consultation import Group
from fastsim.kernel.rules.school_day import simulate
from fastsim.kernel.simd.operations import lowest_bit, product
from fastsim.kernel.state import ClassroomState, state_shapes
from fastsim.model.arrays import NO_ROSTER, AnswerTable, Array, Output, Roster, check_inputs, kernel_points, new_output
from fastsim.model.schema import EVENT_COLUMNS

WORKSPACE_BYTES = 2 * 2**30
"""For the classrooms in flight. Where they would need more, each thread takes several runs in turn."""
THREADS_PER_BLOCK = 64
_one_launch_at_a_time = threading.Lock()


def _unfused_product(a: float, b: float) -> Any:
    return cuda.libdevice.dmul_rn(a, b)


def _lowest_bit(bits: int) -> Any:
    return cuda.ffs(bits) - 1


def _register_rules() -> None:
    from numba.cuda.extending import overload

    for function in jit.RULES:
        form = {product: _unfused_product, lowest_bit: _lowest_bit}.get(function, function)
        overload(function, strict=False, target="cuda")(lambda *_, form=form: form)


if not config.ENABLE_CUDASIM:  # the simulator runs the rules as plain Python
    _register_rules()


def workspace_shapes(students: int, threads: int) -> list[tuple[tuple[int, ...], Any]]:
    """A classroom's arrays for each thread. The thread is the last axis, so that neighbours read neighbouring words."""
    return [((*shape, threads), kind) for shape, kind in state_shapes(students, np.float64, np.bool_)]


def run_threads(
    runs: Array,
    points: Array,
    cells: Array,
    answers: Array,
    deltas: Array,
    shares: Array,
    given_state: Array,
    given_closeness: Array,
    finals: Array,
    days: Array,
    students: Array,
    missed: Array,
    misses: Array,
    state: Array,
    closeness: Array,
    discord: Array,
    attends: Array,
    came: Array,
    access: Array,
    counters: Array,
    candidates: Array,
    stale: Array,
    foes: Array,
    rolls: Array,
    triggered: Array,
    routes: Array,
) -> None:
    """The CUDA simulator takes no tuples of arrays, so the table, roster, output and classroom arrive in pieces."""
    t, threads = cuda.grid(1), state.shape[2]
    if t >= threads:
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
        counters[:, t],
        candidates[:, t],
        stale[:, t],
        foes[:, t],
        rolls[:, t],
        triggered[:, t],
        routes[:, :, t],
        None,
    )
    table, output = AnswerTable(cells, answers, deltas, shares), Output(finals, days, students, missed, misses)
    roster = Roster(given_state, given_closeness)
    for run in range(t, len(runs), threads):
        key = seed_key(runs[run]["seed"])
        simulate(classroom, points[runs[run]["point"]], key, Group(run, 1, key, runs, table, output, roster))


_kernel = cuda.jit(run_threads)


def run_on_gpu(
    runs: Array,
    points: Array,
    table: AnswerTable,
    *,
    stream: str = "counter",
    record: frozenset[str] = frozenset(),
    roster: Roster = NO_ROSTER,
) -> tuple[Output, Array]:
    """As `run_on_cpu`, but for the `counter` stream only, and with no events."""
    assert stream == "counter"
    check_inputs(runs, points, table, roster)
    students = int(points[0]["students"])
    output = new_output(len(runs), students, int(points[0]["days"]), record)
    state_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in workspace_shapes(students, 1))
    threads = max(1, min(len(runs), WORKSPACE_BYTES // state_bytes))
    block = min(threads, THREADS_PER_BLOCK)
    with _one_launch_at_a_time, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Grid size")  # a small design leaves the GPU idle, which is no fault
        given = [cuda.to_device(array) for array in (runs, kernel_points(points), *table, *roster)]
        results = [
            cuda.to_device(array) if array is output.missed else cuda.device_array(array.shape, array.dtype)
            for array in output
        ]
        workspace = [cuda.device_array(shape, kind) for shape, kind in workspace_shapes(students, threads)]
        _kernel[-(-threads // block), block](*given, *results, *workspace)
        for array, result in zip(output, results, strict=True):
            if array.size and (array is not output.misses or output.missed.any()):
                result.copy_to_host(array)
    return output, np.empty((0, len(EVENT_COLUMNS)))
