"""How long a user waits: whole commands in new processes."""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.tables import markdown
from bench.timed import ENVIRONMENT, ROOT, time_sweep

ROUNDS = 3
LARGE = "seeds = { count = 4 }\n[model]\nstudents = 2000"
LARGEST = 'seeds = { count = 1000000 }\nbackend = "mock"\n[model]\nstudents = 2000\ndays = 10000'
STUDY = str(ROOT / "examples/study.toml")

BARE = "import fastsim; fastsim.sweep({'seeds': {'count': 10000}}, out='out').summary"
"""The yardstick of the README's first command, which adds a second opinion and margins and may take twice as long."""
FIRST, YARDSTICK = "`fastsim sweep examples/study.toml`", "10,000 classrooms of the surrogate alone, with no margins"


def _seconds(*arguments: str, design: str = "", cold: bool = False, interrupt_after: float = 0) -> float:
    """Of a command, or from its Ctrl-C to its end. It runs in an empty folder that has `design` as design.toml."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "design.toml").write_text(design, encoding="utf-8")
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        options["env"] = ENVIRONMENT | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        command = [sys.executable, *(() if arguments[0] == "-c" else ("-m", "fastsim")), *arguments]
        start = time.perf_counter()
        with subprocess.Popen(command, **options) as process:
            if interrupt_after:
                time.sleep(interrupt_after)
                start = time.perf_counter()
                process.send_signal(signal.SIGINT)
        if process.returncode != (130 if interrupt_after else 0):
            raise SystemExit(f"`fastsim {' '.join(arguments)}` ended with the status {process.returncode}.")
        return time.perf_counter() - start


def table() -> str:
    """The everyday commands keep their best of the rounds, and the worst cases their worst."""
    study, own = ("sweep", STUDY, "--out=out"), ("sweep", "design.toml", "--out=out")
    everyday: dict[str, Callable[[], float]] = {
        "`fastsim --help`": lambda: _seconds("--help"),
        "`fastsim run`": lambda: _seconds("run"),
        "the same, with nothing compiled": lambda: _seconds("run", cold=True),
        FIRST: lambda: _seconds(*study),
        "the same, with the compile": lambda: _seconds(*study, cold=True),
        YARDSTICK: lambda: _seconds("-c", BARE),
        "one run of 2,000 students, in a sweep on one core": lambda: time_sweep(LARGE).microseconds / 1e6,
    }
    worst_cases: dict[str, Callable[[], float]] = {
        "`--dry-run` at 2,000 students and 10,000 days": lambda: _seconds(*own, "--dry-run", design=LARGEST),
        "Ctrl-C in that sweep, until it has ended": lambda: _seconds(
            *own, design=LARGEST.replace("mock", "surrogate"), interrupt_after=10
        ),
        "Ctrl-C in a compile": lambda: _seconds(*study, cold=True, interrupt_after=2.5),
    }
    seconds = {
        name: kept(measure() for _ in range(ROUNDS))
        for kept, measures in ((min, everyday), (max, worst_cases))
        for name, measure in measures.items()
    }
    rows = [[name, f"{value:.3g}"] for name, value in seconds.items()]
    ratio = f"{FIRST} takes {seconds[FIRST] / seconds[YARDSTICK]:.2f} times as long as {YARDSTICK}."
    return f"{markdown(['all cores', 'seconds'], rows)}\n\n{ratio}"
