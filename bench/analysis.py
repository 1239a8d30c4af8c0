"""How long `fastsim robustness` and the report of a million runs take: `python -m bench.analysis`.

Each command runs as a user runs it, in a new process, after a small one has compiled the kernel. Linux and macOS only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONDITIONS = 7


def measured(folder: Path, *arguments: str) -> str:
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
    return f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), peak memory {peak / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.analysis", description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000, help="in the sweep that is reported on")
    classrooms = -(-parser.parse_args().runs // CONDITIONS)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        measured(folder, "robustness", "--out", "warm", "--classrooms", "2", "--setting", "basic")
        measured(folder, "report", "warm")
        print(f"fastsim robustness: {measured(folder, 'robustness', '--out', 'protocol')}", flush=True)
        (folder / "design.toml").write_text(f"seeds = {{ count = {classrooms} }}", encoding="utf-8")
        measured(folder, "sweep", "design.toml", "--out", "sweep")
        cost = measured(folder, "report", "sweep")
        size = (folder / "sweep/report.html").stat().st_size
        print(f"fastsim report, {classrooms * CONDITIONS:,} runs: {cost}, file {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
