"""Small jobs run in plain Python, and nobody can tell."""

import os
import subprocess
import sys

import numpy as np
import pytest

import fastsim
from fastsim.execution import batch
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import Job
from fastsim.model.reference_runs import run_in_python
from tests.kernel.classrooms import DETAIL, OPTIONS, points_of, random_roster, random_table, runs_of

SMALL = {"students": 6, "days": 12, "threshold": 0.3, "initial.ai_dependence": (0.2, 0.6)}


@pytest.mark.parametrize("stream", ["counter", "paper"])
@pytest.mark.parametrize("gaps", ["none", "spares", "misses"])
def test_it_gives_the_kernels_arrays(stream, gaps):
    table = random_table(2, 6)
    if gaps != "none":
        table.cells["count"][:, ::3] = 1
        table.cells["spare_count"] = 5 * (gaps == "spares")
    runs = runs_of(*((seed, seed % 2, seed % 2, seed % 5 - 2) for seed in range(15)))
    arguments = runs, points_of(SMALL, SMALL | OPTIONS), table
    options = {"stream": stream, "record": DETAIL | {"events"}, "roster": random_roster(1, 6)}
    (own, own_events), (other, other_events) = (run(Job(*arguments, **options)) for run in (run_in_python, run_on_cpu))
    assert own.missed.tolist() == other.missed.tolist()
    assert own.missed.any() == (gaps == "misses")
    whole, missed = own.missed == 0, np.arange(6) < own.missed[:, None]
    np.testing.assert_array_equal(own.misses[missed], other.misses[missed])
    for name in ("runs", "days", "students"):
        np.testing.assert_array_equal(getattr(own, name)[:, whole], getattr(other, name)[:, whole])
    assert own_events.tobytes() == other_events[whole[other_events[:, 0].astype(int)]].tobytes()


@pytest.mark.parametrize("backend", ["surrogate", "mock"])
def test_a_sweep_has_the_same_tables(backend, monkeypatch):
    mixes = {"a": {"weights": {"reality": 1, "blaming": 2}}, "b": {"from_day": {1: "none", 4: "a", 9: "inciting"}}}
    design = {"seeds": [1, 2], "model": SMALL, "mixes": mixes, "conditions": ["none", "solution", "a", "b"]}
    design |= {"backend": backend, "record": ["days", "students", "events", "consultations"]}
    compiled = fastsim.sweep(design)
    monkeypatch.setattr(batch, "_simulator", lambda *_: run_in_python)
    plain = fastsim.sweep(design)
    assert all(getattr(plain, table).equals(getattr(compiled, table)) for table in compiled.tables)


def test_a_first_run_and_a_dry_run_neither_compile_nor_load_numba(tmp_path):
    large = {"seeds": {"count": 10**6}, "model": {"students": 2000, "days": 10_000}, "backend": "mock"}
    code = f"import fastsim, sys; fastsim.run(); fastsim.plan({large}); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_job_of_middling_size_compiles_nothing_that_is_not_on_disk(tmp_path):
    code = "import fastsim, sys; fastsim.sweep({'seeds': {'count': 8}}); assert 'numba' in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert not list(tmp_path.rglob("*.nbc"))
