"""How time and memory grow with runs, class size, days, grid points, cores and the GPU."""

from pathlib import Path

import joblib
from matplotlib.figure import Figure

from bench.tables import markdown
from bench.timed import Timing, time_sweep
from fastsim import InputError
from fastsim.design.sweep_file import read_design
from fastsim.execution.runner import require_gpu

Curves = dict[str, dict[int, Timing]]
STUDENT_DAYS = 10_000_000
"""For each condition: enough that a point takes a second or more."""


def _classrooms(count: int, more: str = "") -> str:
    return f"seeds = {{ count = {max(count, 2)} }}\n{more}"


def _has_gpu() -> bool:
    try:
        require_gpu(read_design({"seeds": [1]}), here=True)
    except InputError:
        return False
    return True


def measure() -> Curves:
    def grid(points: int) -> str:
        return _classrooms(10_000 // points, f"[grid]\nthreshold = {[0.5 + k / 1e9 for k in range(points)]}")

    cores = sorted({min(2**power, joblib.cpu_count(only_physical_cores=True)) for power in range(9)})
    curves = {
        "runs": {7 * n: time_sweep(_classrooms(n)) for n in (100, 1_000, 10_000, 100_000)},
        "students": {  # twice, since the first sweep of a large class compiles
            n: min(
                time_sweep(_classrooms(STUDENT_DAYS // (n * (50 + n)), f"[model]\nstudents = {n}")) for _ in range(2)
            )
            for n in (20, 64, 200, 640, 2000)
        },
        "days": {
            n: time_sweep(_classrooms(STUDENT_DAYS // (20 * n), f"[model]\ndays = {n}")) for n in (10, 50, 500, 5000)
        },
        "grid points": {n: time_sweep(grid(n)) for n in (1, 10, 100, 1000, 5000)},
        "cores": {n: min(time_sweep(_classrooms(20_000 * n), cores=n) for _ in range(3)) for n in cores},
    }
    if _has_gpu():
        summary = 'record = ["summary"]'
        sizes = (10**5, 10**6, 10**7, 142_857_143)
        curves["runs on the GPU"] = {
            7 * n: time_sweep(_classrooms(n, summary), "--device=cuda", cores=None) for n in sizes
        }
    return curves


def table(curves: Curves) -> str:
    rows = (
        [name, f"{size:,}", f"{timing.microseconds:,.1f}", f"{timing.peak_bytes / 1e6:.0f}"]
        for name, curve in curves.items()
        for size, timing in curve.items()
    )
    return markdown(["what grows", "to", "µs a run", "peak memory, MB"], rows)


def draw(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(2.6 * len(curves), 2.9), layout="constrained")
    for axes, (name, curve) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        costs = [timing.microseconds for timing in curve.values()]
        axes.plot(list(curve), costs, "o-", color="#0072b2")
        axes.set(xlabel=name, **({"xticks": list(curve)} if name == "cores" else {"xscale": "log"}))
        axes.set(**({"yscale": "log"} if name in ("students", "days") else {"ylim": (0, 1.15 * max(costs))}))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("µs a run")
    figure.savefig(path, dpi=110)
