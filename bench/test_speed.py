"""For pytest-benchmark, which can save and compare runs: `pytest bench`. Every case does the same 7,000 runs."""

import itertools

import pytest

import fastsim
from bench import peers

SEEDS = {"seeds": {"count": 1000}}


def test_plain_c(benchmark):
    assert benchmark(peers.plain_c, 7000)[1] == pytest.approx(0.56, abs=0.01)


@pytest.mark.parametrize("keys", [{}, {"stream": "paper"}, {"record": ["days"]}, {"record": ["summary"]}], ids=str)
def test_sweep(benchmark, tmp_path, keys):
    folders = (tmp_path / str(number) for number in itertools.count())
    result = benchmark.pedantic(
        lambda: fastsim.sweep(SEEDS | keys, out=next(folders), jobs=1), rounds=10, warmup_rounds=1
    )
    assert result.summary.filter(outcome="stress")["mean"].mean() == pytest.approx(0.56, abs=0.01)
