"""How long a user waits: whole commands in new processes, beside the first release's."""

import io
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.tables import markdown
from bench.timed import ROOT, time_sweep, variables_for

FIRST_RELEASE = "564c7c4"
ROUNDS = 3
LARGE = "seeds = { count = 4 }\n[model]\nstudents = 2000"
LARGEST = 'seeds = { count = 1000000 }\nbackend = "mock"\n[model]\nstudents = 2000\ndays = 10000'
STUDY = str(ROOT / "examples/study.toml")


def _seconds(source: Path, *arguments: str, design: str = "", cold: bool = False, interrupt_after: float = 0) -> float:
    """Of a command, or from its Ctrl-C to its end. It runs in an empty folder that has `design` as design.toml."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "design.toml").write_text(design, encoding="utf-8")
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        options["env"] = variables_for(source) | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "fastsim", *arguments], **options) as process:
            if interrupt_after:
                time.sleep(interrupt_after)
                start = time.perf_counter()
                process.send_signal(signal.SIGINT)
        if process.returncode != (130 if interrupt_after else 0):
            raise SystemExit(f"`fastsim {' '.join(arguments)}` ended with the status {process.returncode}.")
        return time.perf_counter() - start


_SWEEP = ("sweep", "design.toml", "--out=out")
COMPARED: dict[str, Callable[[Path], float]] = {
    "`fastsim --help`": lambda source: _seconds(source, "--help"),
    "`fastsim run`": lambda source: _seconds(source, "run"),
    "the same, with nothing compiled": lambda source: _seconds(source, "run", cold=True),
    "`fastsim sweep examples/study.toml`": lambda source: _seconds(source, "sweep", STUDY, "--out=out"),
    "the same, with the compile": lambda source: _seconds(source, "sweep", STUDY, "--out=out", cold=True),
    "one run of 2,000 students, in a sweep on one core": lambda source: (
        time_sweep(LARGE, source=source).microseconds / 1e6
    ),
}
ALONE: dict[str, Callable[[], float]] = {
    "`--dry-run` at 2,000 students and 10,000 days": lambda: _seconds(ROOT, *_SWEEP, "--dry-run", design=LARGEST),
    "Ctrl-C in that sweep, until it has ended": lambda: _seconds(
        ROOT, *_SWEEP, design=LARGEST.replace("mock", "surrogate"), interrupt_after=10
    ),
    "Ctrl-C in a compile": lambda: _seconds(ROOT, "sweep", STUDY, "--out=out", cold=True, interrupt_after=2.5),
}


def table() -> str:
    """The two take turns, and each keeps its best. The rows of this version alone keep their worst."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    rows = []
    with tempfile.TemporaryDirectory() as first, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(first, filter="data")
        for name, measure in COMPARED.items():
            now, then = map(min, zip(*((measure(ROOT), measure(Path(first))) for _ in range(ROUNDS)), strict=True))
            rows.append([name, f"{now:.3g}", f"{then:.3g}", f"{now / then:.2f}"])
    rows += [[name, f"{max(measure() for _ in range(ROUNDS)):.3g}", "", ""] for name, measure in ALONE.items()]
    return markdown(["all cores", "seconds", "first release", "ratio"], rows)
