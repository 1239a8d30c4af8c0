import numpy as np
import pytest

from fastsim.stats.rater_agreement import compare_raters, fit_scale, repeatability

pytestmark = pytest.mark.filterwarnings("error")


def test_alpha_matches_krippendorffs_example_with_missing_values():
    """Four observers of twelve units, from Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = [
        [1, 2, 3, 3, 2, 1, 4, 1, 2, None, None, None],
        [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, None, 3],
        [None, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, None],
        [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, None],
    ]
    assert round(repeatability(np.ravel(observers), np.tile(range(12), 4)).alpha, 3) == 0.849


def test_a_shifted_rater_has_a_bias_but_the_same_ranks():
    found = compare_raters([0, 1, 2, 3, None], [-1, 0, 1, 2, 7])
    assert found == pytest.approx((4, 1, 1, 0.5, 17 / 24))


def test_what_the_items_cannot_tell_is_none():
    assert compare_raters([1, None], [None, 1]) == (0, None, None, None, None)
    assert compare_raters([0.1] * 3, [0.1] * 3) == (3, 0, None, 1, None)
    assert compare_raters([1], [2]).rho is None
    assert repeatability([1, 2], ["a", "b"]) == repeatability([], []) == (0, 0, None, None)
    assert fit_scale([0, 0], [1, 2]) == fit_scale([0, 2], [1, 1]) == (None, None, None)


def test_repeatability_pools_the_inputs_that_were_asked_again():
    found = repeatability([1, 5, 2, 5, 3, 9], ["a", "b", "a", "b", "a", "c"])
    assert found == pytest.approx((2, 1, np.sqrt(2 / 3), 1 - 0.6 / 3.2))


def test_a_planted_scale_is_recovered_though_noise_grows_with_the_change():
    generator = np.random.default_rng(0)
    fits = []
    for _ in range(500):
        scores = generator.uniform(-0.5, 0.5, 40)
        fits.append(fit_scale(scores, 0.3 * scores + generator.normal(0, 0.02 + 0.2 * abs(scores))))
    assert np.mean([scale for scale, _, _ in fits]) == pytest.approx(0.3, abs=0.005)
    assert 0.92 <= np.mean([low <= 0.3 <= high for _, low, high in fits]) <= 0.98
