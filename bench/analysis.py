"""How long `fastsim robustness` and the report of a million runs take.

Each command runs as a user runs it, in a new process, after a small one has compiled the kernel. Linux and macOS only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.tables import markdown

CLASSROOMS = 142_858


def measured(folder: Path, *arguments: str) -> list[str]:
    command = [sys.executable, "-m", "fastsim", *arguments]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, this gives the peak of this child alone
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"fastsim {' '.join(arguments)} failed:\n{log.read().decode(errors='replace')}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [f"{seconds:.1f}", f"{peak / 1e6:,.0f}"]


def table() -> str:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        measured(folder, "robustness", "--out", "warm", "--classrooms", "2", "--setting", "basic")
        measured(folder, "report", "warm")
        rows = [["`fastsim robustness`", *measured(folder, "robustness", "--out", "protocol")]]
        (folder / "design.toml").write_text(f"seeds = {{ count = {CLASSROOMS} }}", encoding="utf-8")
        measured(folder, "sweep", "design.toml", "--out", "sweep")
        cost = measured(folder, "report", "sweep")
        size = (folder / "sweep/report.html").stat().st_size
        rows.append([f"`fastsim report` of {7 * CLASSROOMS:,} runs, a file of {size / 1e6:.2f} MB", *cost])
    return markdown(["whole command, all cores", "seconds", "peak memory, MB"], rows)
