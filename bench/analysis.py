"""How long `fastsim robustness` and the report of a million runs take.

Each command runs as a user runs it, in a new process, after one just large enough to use the kernel has compiled it.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.tables import markdown
from bench.timed import ENVIRONMENT, ROOT

CLASSROOMS = 142_858


_COMMAND = """
import atexit
from bench.timed import peak_bytes
atexit.register(lambda: print(peak_bytes()))
import fastsim.__main__
"""


def measured(folder: Path, *arguments: str) -> list[str]:
    command = [sys.executable, "-c", _COMMAND, *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
    return [f"{time.perf_counter() - start:.1f}", f"{int(done.stdout.split()[-1]) / 1e6:,.0f}"]


def table() -> str:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        measured(folder, "robustness", "--out", "warm", "--classrooms", "2000", "--setting", "basic")
        measured(folder, "report", "warm")
        rows = [["`fastsim robustness`", *measured(folder, "robustness", "--out", "protocol")]]
        measured(folder, "sweep", str(ROOT / "examples/study.toml"), "--out", "study")
        rows.append(["`fastsim report` of `examples/study.toml`", *measured(folder, "report", "study")])
        (folder / "design.toml").write_text(f"seeds = {{ count = {CLASSROOMS} }}", encoding="utf-8")
        measured(folder, "sweep", "design.toml", "--out", "sweep")
        cost = measured(folder, "report", "sweep")
        size = (folder / "sweep/report.html").stat().st_size
        rows.append([f"`fastsim report` of {7 * CLASSROOMS:,} runs, a file of {size / 1e6:.2f} MB", *cost])
    return markdown(["whole command, all cores", "seconds", "peak memory, MB"], rows)
