"""The same classrooms in plain C, in plain Python and in Mesa. Each gives microseconds a run, and the mean stress."""

import functools
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.timed import pin
from fastsim.answers.delta_tables import surrogate
from fastsim.model.parameters import Parameters
from fastsim.model.reference import Advice, Classroom, Counselor
from fastsim.model.schema import MESSAGE_TYPES, message_type

Deltas = dict[str, tuple[float, ...]]
STYLES: list[Deltas] = [
    {kind: cells.get(kind, cells["relationship"]).means for kind in MESSAGE_TYPES}
    for cells in surrogate().styles.values()
]
"""The peers use each cell's mean, where fastsim draws around it."""
CONDITIONS: list[Deltas | None] = [None, *STYLES]


@functools.cache
def _compiled() -> tuple[tempfile.TemporaryDirectory[str], Path]:
    compiler = shutil.which("gcc") or shutil.which("cc")
    if compiler is None:
        raise SystemExit("The baseline needs a C compiler. Install gcc.")
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "plain")
    subprocess.run([compiler, "-O3", "-march=native", Path(__file__).with_name("plain.c"), "-o", program], check=True)
    return folder, program


def plain_c(runs: int) -> tuple[float, float]:
    deltas = [str(delta) for style in STYLES for kind in MESSAGE_TYPES for delta in style[kind]]
    done = subprocess.run(
        [_compiled()[1], str(runs), *deltas], capture_output=True, check=True, preexec_fn=lambda: pin(1)
    )
    stress, microseconds = map(float, done.stdout.split())
    return microseconds, stress


def _timed(runs: int, stress_of: Callable[[int, Deltas | None], float]) -> tuple[float, float]:
    start = time.perf_counter()
    total = sum(stress_of(run // len(CONDITIONS), CONDITIONS[run % len(CONDITIONS)]) for run in range(runs))
    return 1e6 * (time.perf_counter() - start) / runs, total / runs


def plain_python(runs: int) -> tuple[float, float]:
    rules = Parameters()

    def stress_of(seed: int, deltas: Deltas | None) -> float:
        counselor = deltas and Counselor(lambda _: 1, lambda message, _: Advice(deltas[message_type(message)]))
        return Classroom(rules, seed, stream="paper", counselor=counselor).run()["stress"]

    return _timed(runs, stress_of)


def mesa(runs: int) -> tuple[float, float]:
    from bench.mesa_model import run_classroom

    return _timed(runs, lambda seed, deltas: run_classroom(seed, deltas)["stress"])
