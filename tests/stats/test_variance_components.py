import numpy as np
import pytest
from scipy import stats

from fastsim.stats.variance_components import VarianceComponent, added, answer_noise, joint_margin

pytestmark = pytest.mark.filterwarnings("error")


def of_classrooms(values):
    return VarianceComponent(values.var(ddof=1) / len(values), len(values) - 1)


def of_answers(means, jackknife=True):
    """In two classrooms that other answers move alike."""
    return answer_noise(np.outer(means, [1.0, 1.0]), jackknife=jackknife, classrooms=2)


def trial(generator, classrooms):
    """An outcome that is linear in three messages' deltas, of which five noisy answers each are stored."""
    deltas, weights = np.array([-0.2, 0.1, 0.3]), np.array([2.0, 1.0, 0.5])
    answers = deltas + generator.normal(0, 0.05, (5, 3))
    luck = generator.normal(0, 0.1, classrooms)
    outcomes = luck + answers.mean(axis=0) @ weights
    left_out = [luck.mean() + np.delete(answers, group, axis=0).mean(axis=0) @ weights for group in range(5)]
    alone = of_classrooms(outcomes)
    return abs(outcomes.mean() - deltas @ weights), (alone + of_answers(left_out)).margin, 1.96 * alone.variance**0.5


@pytest.mark.parametrize("classrooms", [5, 2_000])
def test_five_groups_cover_a_linear_truth_where_classrooms_alone_do_not(classrooms):
    generator = np.random.default_rng(1)
    error, both, alone = np.transpose([trial(generator, classrooms) for _ in range(600)])
    assert 0.90 <= np.mean(error <= both) <= 0.99
    assert np.mean(error <= alone) < 0.85


@pytest.mark.parametrize("groups", [2, 3])
def test_few_groups_still_cover_the_truth(groups):
    generator, covered = np.random.default_rng(2), []
    for _ in range(1000):
        answers, luck = generator.normal(0, 1, groups), generator.normal(0, 1, (groups + 1, 50))
        left_out = np.array([np.delete(answers, group).mean() for group in range(groups)])
        noise = answer_noise(left_out[:, None] + luck[1:], jackknife=True, classrooms=50)
        covered.append(abs(answers.mean() + luck[0].mean()) <= joint_margin(of_classrooms(luck[0]), noise))
    assert 0.94 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("harm", [0, 5])
def test_five_samples_cover_94_to_96_percent_also_with_a_rare_harmful_answer(harm):
    generator, covered = np.random.default_rng(3), []
    for _ in range(4000):
        answers = generator.normal(0, 1, (5, 20)) + harm * ((generator.random((5, 20)) < 0.02) - 0.02)
        luck = generator.normal(0, 0.5, (6, 50))
        left_out = np.array([np.delete(answers, group, axis=0).mean() for group in range(5)])
        noise = answer_noise(left_out[:, None] + luck[0] + 0.3 * luck[1:], jackknife=True, classrooms=50)
        covered.append(abs(answers.mean() + luck[0].mean()) <= joint_margin(of_classrooms(luck[0]), noise))
    assert 0.94 <= np.mean(covered) <= 0.96  # Satterthwaite's interval covers 0.93


def test_the_sources_combine_as_in_welchs_interval():
    first, second = np.array([1.0, 2, 4, 9]), np.array([0.0, 1, 1, 2, 3])
    both = added(of_classrooms(first), of_answers([np.delete(second, group).mean() for group in range(5)]))
    welch = stats.ttest_ind(first, second, equal_var=False)
    assert (2 * both.margin, both.degrees_of_freedom) == pytest.approx((np.ptp(welch.confidence_interval()), welch.df))


def test_redraws_give_their_own_variance():
    assert of_answers([1, 2, 3], jackknife=False) == VarianceComponent(1, 2)


@pytest.mark.parametrize("means", [[], [1], [1, np.nan]])
def test_an_unknown_source_leaves_the_sum_unknown(means):
    assert added(VarianceComponent(1, 3), of_answers(means)) is None


def test_no_noise_gives_a_point():
    assert (VarianceComponent(0, 3) + of_answers([1, 1])).margin == 0
