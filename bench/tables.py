"""The measurements, each as a Markdown table."""

import math
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version

import cpuinfo
import joblib

import fastsim
from bench import peers
from bench.timed import ROOT, time_sweep

ROUNDS = 3
CLASSROOMS = 40_000
RULES = [f"--rule=fastsim.rules:{name}" for name in ("teacher", "family", "mood")]
GRID = """seeds = { count = 1600 }
[grid]
threshold = [0.3, 0.4, 0.5, 0.6, 0.7]
evaluator_scale = [0.1, 0.3, 0.5, 0.75, 1.0]
"""


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hardware() -> str:
    cpu = cpuinfo.get_cpu_info()
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "AVX2, no AVX-512" if "avx2" in cpu["flags"] else "no AVX2"
    software = ", ".join(f"{name} {version(name)}" for name in ("numba", "polars", "mesa"))
    return (
        f"Measured on {cpu['brand_raw']} ({vectors}), {joblib.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, {software}."
    )


def comparison() -> str:
    """The contestants take turns, so that a slow minute of the machine hits them alike. Each keeps its best."""
    seven = f"seeds = {{ count = {CLASSROOMS} }}"
    singles = [
        f'seeds = {{ count = {CLASSROOMS // 2} }}\nconditions = ["{name}"]' for name in fastsim.run().runs["condition"]
    ]
    stress = fastsim.sweep({"seeds": {"count": CLASSROOMS}}).runs["stress"].mean()
    contestants = {
        "Mesa 3": lambda: peers.mesa(70),
        "plain Python (the reference)": lambda: peers.plain_python(140),
        "plain C": lambda: peers.plain_c(56_000),
        "fastsim, one run per seed": lambda: (
            sum(time_sweep(one).microseconds for one in singles) / len(singles),
            stress,
        ),
        "**fastsim**": lambda: (time_sweep(seven).microseconds, stress),
        "fastsim, with the three shipped rules": lambda: (time_sweep(seven, *RULES).microseconds, math.nan),
        "fastsim, a grid of 5 thresholds by 5 scales": lambda: (time_sweep(GRID).microseconds, math.nan),
    }
    if joblib.cpu_count() > 1:
        contestants["fastsim, two cores"] = lambda: (time_sweep(seven, cores=2).microseconds, stress)
    rounds = [{name: measure() for name, measure in contestants.items()} for _ in range(ROUNDS)]
    best = {name: min(figures[name] for figures in rounds) for name in contestants}
    rows = (
        [
            name,
            f"{cost:,.1f}",
            f"{60e6 / cost:,.0f}",
            f"{best['plain C'][0] / cost:.3g}×",
            f"{mean:.3f}".replace("nan", ""),
        ]
        for name, (cost, mean) in best.items()
    )
    return markdown(["one core, unless it says two", "µs a run", "runs a minute", "against C", "mean stress"], rows)


def widths() -> str:
    """Few conditions in the vectors that the kernel chooses, and in those of eight lanes."""
    names = ["none", "affirming", "solution", "blaming"]
    contestants = {
        (count, width): partial(
            time_sweep, f"seeds = {{ count = {CLASSROOMS} }}\nconditions = {names[:count]}", width=width
        )
        for count in (2, 4)
        for width in (None, 8)
    }
    rounds = [
        {key: sweep().microseconds for key, sweep in contestants.items()} | {"C": peers.plain_c(56_000)[0]}
        for _ in range(ROUNDS)
    ]
    best = {key: min(figures[key] for figures in rounds) for key in rounds[0]}
    rows = (
        [f"{n}", f"{best[n, None]:.1f}", f"{best['C'] / best[n, None]:.2f}×", f"{best[n, None] / best[n, 8]:.2f}"]
        for n in (2, 4)
    )
    return markdown(["conditions, one core", "µs a run", "against C", "share of the time in eight lanes"], rows)


def additions() -> str:
    """Each has seven conditions. A policy takes the place of a style, and a rule acts in all."""
    styles = list(fastsim.run().runs["condition"])

    def sweep(example: str, *rules: str, policy: str = "") -> float:
        conditions = [policy if policy and name == "listening" else name for name in styles]
        flags = (f"--rule={ROOT}/examples/rules/{example}.py:{name}" for name in (*rules, *[policy] * bool(policy)))
        return time_sweep(f"seeds = {{ count = {CLASSROOMS} }}\nconditions = {conditions}", *flags).microseconds

    contestants = {
        "no rules": lambda: sweep(""),
        "bullying": lambda: sweep("bullying", "bullying"),
        "a cap on visits": lambda: sweep("capped", policy="capped"),
        "practical as dependence rises": lambda: sweep("practical", policy="practical"),
        "referral to a counsellor": lambda: sweep("referral", "school_counsellor", policy="referral"),
    }
    rounds = [{name: measure() for name, measure in contestants.items()} for _ in range(ROUNDS)]
    best = {name: min(figures[name] for figures in rounds) for name in contestants}
    rows = ([name, f"{cost:.1f}", f"{cost / best['no rules']:.2f}×"] for name, cost in best.items())
    return markdown(["one core", "µs a run", "against no rules"], rows)


def memory() -> str:
    sweeps = [time_sweep(f"seeds = {{ count = {count} }}", cores=None) for count in (14_286, 142_858, 1_428_572)]
    rows = ([f"{sweep.runs:,}", f"{sweep.seconds:.1f}", f"{sweep.peak_bytes / 1e6:.0f}"] for sweep in sweeps)
    return markdown(["runs, all cores", "seconds", "peak memory, MB"], rows)


def models(latency: float = 0.2, concurrency: int = 64) -> str:
    """The main job against the tests' fake server, which runs in a process of its own."""
    design = "seeds = { count = 10000 }"
    serve = [sys.executable, "-m", "tests.fakes.model_server", "--latency", str(latency)]
    with (
        tempfile.TemporaryDirectory() as cache,
        subprocess.Popen(serve, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            backend = (
                f'{{spec="openai:fake", base_url="{server.stdout.readline().strip()}/v1", concurrency={concurrency}}}'
            )
            asking = (f"--backend={backend}", f"--cache-dir={cache}")
            cold = time_sweep(design, *asking, cores=None)
            pairs = [
                (time_sweep(design, cores=None), time_sweep(design, *asking, cores=None)) for _ in range(2 * ROUNDS)
            ]
        finally:
            server.kill()
    surrogate, warm = map(min, zip(*pairs, strict=True))
    ideal = cold.calls * latency / concurrency
    rows = [
        ["surrogate", "0", f"{surrogate.seconds:.2f}", ""],
        [
            "empty cache",
            f"{cold.calls:,}",
            f"{cold.seconds:.2f}",
            f"{(cold.seconds - surrogate.seconds) / ideal:.2f}× the ideal wait",
        ],
        [
            "warm cache",
            f"{warm.calls:,}",
            f"{warm.seconds:.2f}",
            f"{warm.seconds / surrogate.seconds:.2f}× the surrogate",
        ],
    ]
    return markdown(
        [f"70,000 runs, {latency * 1000:.0f} ms latency, concurrency {concurrency}", "requests", "seconds", "ratio"],
        rows,
    )
