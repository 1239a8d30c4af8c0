import tracemalloc

import numpy as np
import pytest
from scipy import stats

from fastsim.stats.paired_tests import bootstrap_interval, holm, sign_flip_p


@pytest.mark.parametrize("count", [2, 3, 8, 11])
def test_the_exact_p_is_scipys(count):
    differences = np.random.default_rng(count).normal(0.4, 1, count).round(1)
    expected = stats.permutation_test((differences,), np.mean, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_p(differences) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("count", "error"), [(32, 1e-12), (33, 0.015), (200, 0.015)])
def test_differences_of_one_size_give_the_sign_test(count, error):
    positive = count // 2 + 5
    differences = np.where(np.arange(count) < positive, 0.1, -0.1)
    assert sign_flip_p(differences) == pytest.approx(stats.binomtest(positive, count).pvalue, abs=error)


def test_ten_thousand_classrooms_need_little_memory():
    differences = np.random.default_rng(0).normal(1, 1, 10_000)
    tracemalloc.start()
    try:
        p, (low, high) = sign_flip_p(differences), bootstrap_interval(differences)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64e6
    assert p == 1 / 2000
    assert high - low == pytest.approx(2 * 1.96 / 100, rel=0.1)


def test_holm_steps_down_and_keeps_the_order():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6, 0.7])) == pytest.approx([0.12, 0.05, 0.12, 1, 1])
