from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from fastsim.analysis.uncertainty import classroom_noise, combined_interval, jackknife_noise, redraw_noise

pytestmark = pytest.mark.filterwarnings("error")


def trial(generator, classrooms):
    """An outcome that is linear in three messages' deltas, of which five noisy answers each are stored."""
    deltas, weights = np.array([-0.2, 0.1, 0.3]), np.array([2.0, 1.0, 0.5])
    answers = deltas + generator.normal(0, 0.05, (5, 3))
    luck = generator.normal(0, 0.1, classrooms)
    outcomes = luck + answers.mean(axis=0) @ weights
    left_out = [luck.mean() + np.delete(answers, group, axis=0).mean(axis=0) @ weights for group in range(5)]
    noise = classroom_noise(outcomes.std(ddof=1), classrooms)
    return deltas @ weights, combined_interval(outcomes.mean(), classrooms=noise, answers=jackknife_noise(left_out))


@pytest.mark.parametrize("classrooms", [5, 2_000])
def test_five_groups_cover_a_linear_truth_where_classrooms_alone_do_not(classrooms):
    generator = np.random.default_rng(1)
    trials = [trial(generator, classrooms) for _ in range(600)]
    assert 0.90 <= np.mean([found.ci_low <= truth <= found.ci_high for truth, found in trials]) <= 0.99
    assert np.mean([abs(found.mean - truth) <= 1.96 * found.classroom_se for truth, found in trials]) < 0.85


def test_the_sources_combine_as_in_welchs_interval():
    first, second = np.array([1.0, 2, 4, 9]), np.array([0.0, 1, 1, 2, 3])
    found = combined_interval(
        first.mean() - second.mean(),
        classrooms=classroom_noise(first.std(ddof=1), 4),
        answers=jackknife_noise([np.delete(second, group).mean() for group in range(5)]),
    )
    welch = stats.ttest_ind(first, second, equal_var=False)
    assert astuple(found)[1:] == pytest.approx(
        (*welch.confidence_interval(), stats.sem(first), stats.sem(second), welch.df)
    )


def test_redraws_give_their_own_variance():
    assert astuple(redraw_noise([1, 2, 3])) == (1, 2)


@pytest.mark.parametrize("means", [[], [1], [1, np.nan]])
def test_an_unknown_source_gives_no_interval(means):
    found = combined_interval(1, classrooms=classroom_noise(2, 4), answers=jackknife_noise(means))
    assert astuple(found) == (1, None, None, 1, None, None)


def test_one_classroom_has_no_noise_to_measure():
    assert classroom_noise(0, 1) is None


def test_no_noise_gives_a_point():
    found = combined_interval(1, classrooms=classroom_noise(0, 4), answers=redraw_noise([1, 1]))
    assert (found.ci_low, found.ci_high) == (1, 1)
