"""The benchmark's peers simulate the same model."""

import numpy as np
import pytest

from bench import peers
from bench.mesa_model import run_classroom
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import NO_COUNSELOR, Job
from fastsim.model.schema import RUN_COLUMNS
from tests.kernel.classrooms import points_of, runs_of, table_by_type


def kernel(seeds, deltas):
    runs = runs_of(*((seed, 0, 0, 0 if deltas else NO_COUNSELOR) for seed in seeds))
    output, _ = run_on_cpu(Job(runs, points_of({}), table_by_type(deltas or peers.STYLES[0])))
    return dict(zip(RUN_COLUMNS, output.runs, strict=True))


@pytest.mark.parametrize("condition", [0, 1, 5])
def test_mesa_agrees_in_distribution(condition):
    from scipy.stats import ks_2samp

    deltas = peers.CONDITIONS[condition]
    theirs, ours = [run_classroom(seed, deltas) for seed in range(120)], kernel(range(2000), deltas)
    for name in theirs[0]:
        assert ks_2samp([row[name] for row in theirs], ours[name]).pvalue > 0.001, name


def test_plain_c_agrees_in_mean_stress():
    ours = np.mean([kernel(range(2000), deltas)["stress"] for deltas in peers.CONDITIONS])
    assert peers.plain_c(14_000)[1] == pytest.approx(ours, abs=0.004)
