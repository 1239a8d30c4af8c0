"""The public functions, called as Python programmers would expect to call them."""

import subprocess
import sys

import numpy as np
import pytest

import fastsim

SMALL = {"seeds": [1, 2], "model": {"students": 4, "days": 8, "threshold": 0.3}, "backend": "mock", "samples": 2}
FORKING = """
import multiprocessing, fastsim

def work(seed):
    try:
        return len(fastsim.run(seed=seed, days=2).runs)
    except fastsim.StoppedError as error:
        return str(error)

work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work, [1]).get(timeout=60))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_pool_is_refused_with_advice():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True)
    assert 'get_context("spawn")' in done.stdout


def test_numpy_integers_serve_as_integers(tmp_path):
    ours, theirs = (
        fastsim.export_roster(tmp_path / "a", seed=7),
        fastsim.export_roster(tmp_path / "b", seed=np.int64(7)),
    )
    assert [path.read_bytes() for path in ours] == [path.read_bytes() for path in theirs]
    options = {"jobs": np.int64(1), "chunk_size": np.int32(100), "max_calls": np.int64(999)}
    assert fastsim.sweep(SMALL, out=tmp_path / "c", **options).runs.equals(fastsim.sweep(SMALL).runs)


@pytest.mark.parametrize("stored", [False, True])
def test_a_result_can_be_replayed_and_rescored(tmp_path, stored):
    result = fastsim.sweep(SMALL, out=tmp_path / "out" if stored else None)
    replayed = fastsim.replay(result)
    assert (replayed.runs, replayed.mismatches) == (14, [])
    assert fastsim.rescore(result, evaluator="mock").result.runs.equals(result.runs)


def test_progress_can_be_true(tmp_path, capsys):
    fastsim.sweep(SMALL, out=tmp_path, progress=True)
    assert capsys.readouterr().err.endswith("14 of 14 runs\n")
    fastsim.replay(tmp_path, progress=True)
    assert capsys.readouterr().err.endswith("14 of 14 runs\n")


def test_a_range_of_seeds_is_not_expanded():
    assert fastsim.plan({"seeds": range(10**9), "record": ["summary"]}).runs == 7 * 10**9
    assert fastsim.sweep({"seeds": range(5, 2, -1)}).runs.equals(fastsim.sweep({"seeds": [5, 4, 3]}).runs)
    with pytest.raises(fastsim.InputError, match="lists more than 10,000,000"):
        fastsim.plan({"seeds": range(0, 10**12, 2)})
