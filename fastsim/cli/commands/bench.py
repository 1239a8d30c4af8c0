"""`fastsim bench`."""

import json
import tempfile
import time
from typing import Annotated

from typer import Option

import fastsim
from fastsim.cli import options as shared
from fastsim.cli.terminal import say, show_table, working


def bench(
    classrooms: Annotated[
        int, Option(metavar="N", help="Classrooms in each timed sweep, each under 7 conditions.")
    ] = 20_000,
    jobs: shared.Jobs = None,
    device: shared.Device = "cpu",
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure this machine's runs a second: the default classroom on the surrogate, with Parquet output."""
    import joblib

    from fastsim.results.result import design_of

    def timed(count: int, threads: int) -> tuple[int, float]:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            result = fastsim.sweep({"seeds": {"count": count}}, out=folder, jobs=threads, device=device)  # type: ignore[arg-type]
            return design_of(result).runs, time.perf_counter() - start

    figures, rows = [], []
    with working():
        timed(100, 1)  # compiles or loads the kernel
        for threads in sorted({1, joblib.cpu_count()}) if jobs is None else [jobs]:
            runs, seconds = min(timed(classrooms, threads) for _ in range(3))
            rate = runs / seconds
            figures.append(
                {"device": device, "jobs": threads, "runs": runs, "seconds": seconds, "runs_per_second": rate}
            )
            rows.append([device, str(threads), f"{rate:,.0f}", f"{60 * rate:,.0f}", f"{1e6 / rate:.1f}"])
    if as_json:
        print(json.dumps({"benchmarks": figures}))
        return
    header = ["device", "jobs", "runs a second", "runs a minute", "µs a run"]
    show_table(f"The best of 3 sweeps of {runs:,} runs", header, rows)
    say("A run is 20 students for 50 days. No language model was asked, and start-up is left out.")
