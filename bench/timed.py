"""One timed `fastsim sweep` in a process of its own: `python bench/timed.py REQUEST`, both ways in JSON.

The process pins itself before anything starts a thread, runs a tiny sweep to get start-up out of the way, and then
times the command itself, with its Parquet output and its closing table.
"""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in ("", "backends", "cache")),
    "PYTHONDONTWRITEBYTECODE": "",
}
"""In this, a process imports fastsim from this checkout."""


class Timing(NamedTuple):
    seconds: float
    runs: int
    calls: int
    peak_bytes: int

    @property
    def microseconds(self) -> float:
        """For each run."""
        return 1e6 * self.seconds / self.runs


def pin(cores: int | None) -> None:
    """Only Linux can pin; elsewhere the number of jobs has to do."""
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])


def peak_bytes() -> int:
    """Of this process. Linux's `ru_maxrss` would start from the peak of the process that started this one."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def time_sweep(design: str, *arguments: str, cores: int | None = 1, width: int | None = None) -> Timing:
    """`design` is the text of a sweep file. `width` overrules the kernel's choice of vectors."""
    request = {"design": design, "arguments": arguments, "cores": cores, "width": width}
    command = [sys.executable, "-P", __file__, json.dumps(request)]
    return Timing(*json.loads(subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True).stdout))


def _sweep(folder: Path, design: str, arguments: list[str]) -> Timing:
    """The closing table has its means and no margins, whose further runs would count as the sweep's own."""
    from fastsim.analysis import closing
    from fastsim.cli import app

    closing.is_quick = lambda _: False
    folder.mkdir()
    (folder / "design.toml").write_text(design, encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        app(["sweep", str(folder / "design.toml"), "--out", str(folder / "out"), *arguments], standalone_mode=False)
        seconds = time.perf_counter() - start
    (log,) = (json.loads(path.read_bytes()) for path in (folder / "out/logs").iterdir())
    return Timing(seconds, log["runs"], log["calls"], peak_bytes())


def main() -> None:
    request = json.loads(sys.argv[1])
    pin(request["cores"])
    arguments = request["arguments"] + ([f"--jobs={request['cores']}"] if request["cores"] else [])
    from fastsim.kernel import cpu

    cpu.WIDTHS = (request["width"],) if request["width"] else cpu.WIDTHS
    with tempfile.TemporaryDirectory() as folder:
        device = [argument for argument in arguments if argument.startswith(("--device", "--rule"))]
        conditions = "".join(re.findall("^conditions = .*", request["design"], re.MULTILINE))
        for at, warm in enumerate(('conditions = ["none"]', conditions)):  # single runs, and the design's own width
            _sweep(Path(folder, f"warm-{at}"), f"seeds = {{ count = 500 }}\n{warm}", device)
        print(json.dumps(_sweep(Path(folder, "timed"), request["design"], arguments)))


if __name__ == "__main__":
    main()
