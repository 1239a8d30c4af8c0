from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastsim.analysis.protocol import SCALED, arm_values, judge, observations
from fastsim.analysis.verdicts import apply_protocol
from fastsim.errors import InputError
from fastsim.model.schema import STUDY_OUTCOMES

pytestmark = pytest.mark.filterwarnings("error")
FINDING = ["condition", "outcome"]
JUDGED = ["rule_1", "rule_2", "rule_3", "verdict"]


def printed(name):
    return pl.read_csv(Path(__file__).parents[2] / "fastsim/study/data" / f"{name}.csv")


@pytest.fixture(scope="module")
def study_runs():
    scaled = printed("scale_0.3").with_columns(seed=42, arm=pl.lit(SCALED))
    both = [printed("ten_classrooms").with_columns(arm=pl.lit("default")), scaled]
    return pl.concat(both, how="diagonal_relaxed").with_columns(realization=0, valid=True)


@pytest.fixture(scope="module")
def study(study_runs):
    return apply_protocol(study_runs)


def test_the_studys_paired_differences_come_out(study):
    expected = printed("paired_differences")
    assert study.differences.select(*FINDING, "same_sign").rows() == expected.select(*FINDING, "same_sign").rows()
    for ours, theirs in zip(study.differences.to_dicts(), expected.to_dicts(), strict=True):
        assert ours["difference"] == pytest.approx(theirs["mean"], abs=0.001)
        for end in ("low", "high"):
            assert ours[end] == pytest.approx(
                theirs[f"ci_{end}"], abs=0.2 + 1e-9 if ours["outcome"] == "absent" else 0.005
            )
        # The study worked from unrounded values, which gave .312 for this one.
        rounding_matters = (ours["condition"], ours["outcome"]) == ("solution", "stress")
        assert round(ours["p"], 3) == (0.316 if rounding_matters else theirs["p"])
    assert study.differences["p_holm"].min() == 30 * 2 / 1024


def test_the_studys_w_and_rho_come_out(study):
    assert study.concordance["w"].round(3).to_list() == [0.896, 0.912, 0.935, 0.954, 0.906]
    assert study.arms["rho"].round(2).to_list() == [0.54, 0.75, 0.89, 0.93, 0.65]


def test_the_studys_thirty_verdicts_come_out(study, study_runs):
    # The study prints only a summary of its realizations. Without a counselor they are all the same run.
    none = printed("ten_classrooms").filter(seed=42, condition="none").unpivot(STUDY_OUTCOMES, variable_name="outcome")
    spread = printed("realizations").join(none, on="outcome")
    spread = spread.with_columns(
        pl.col("mean", "min", "max") - pl.col("value"), seed=pl.lit(42, pl.Int64), realizations=7
    )
    scaled = arm_values(observations(study_runs), "none").with_columns(pl.col(FINDING).cast(pl.String))
    verdicts = judge(study.differences, spread, scaled, seeds=pl.Series([42]))
    expected = printed("verdicts").with_columns(pl.col("^rule_.$") == "yes")
    as_printed = verdicts.with_columns(verdict=pl.col("study_verdict").replace("consistent", "descriptive"))
    assert_frame_equal(as_printed.select(expected.columns), expected, check_row_order=False)
    assert len(verdicts.filter(study_verdict="consistent")) == 13


def test_a_rule_that_lacks_its_runs_never_makes_a_finding_robust(study):
    assert study.focus == 42
    assert study.verdicts["rule_2"].null_count() == 30
    assert set(study.verdicts["verdict"]) == {"undecided", "descriptive"}
    assert set(study.recurrence["classrooms"]) == {0}


def made_up(stress, *, seeds=10, realizations=3, conditions=("none", "a", "b")):
    rows = [
        (arm, seed, realization, condition, float(stress(arm, seed, realization, level)), True)
        for arm, repeats in (("default", realizations), (SCALED, 1))
        for seed in range(seeds)
        for realization in range(repeats)
        for level, condition in enumerate(conditions)
    ]
    return pl.DataFrame(rows, ["arm", "seed", "realization", "condition", "stress", "valid"], orient="row")


def steady(arm, seed, realization, level):
    return seed + level * (1 + realization / 10) * (0.3 if arm == SCALED else 1)


def protocol(runs, **options):
    return apply_protocol(runs, **{"outcomes": ["stress"]} | options)


def test_realizations_are_averaged_first_and_bound_the_arms():
    result = protocol(made_up(steady))
    assert result.differences["pairs"].to_list() == [10, 10]
    assert result.differences["difference"].to_list() == pytest.approx([1.1, 2.2])
    assert result.realizations.filter(seed=0, condition="a").row(0)[3:] == pytest.approx((3, 1.1, 0.1, 1, 1.2))
    assert result.arms.filter(seed=0).row(0)[3:] == pytest.approx((2, 2, 1, 2))
    assert result.verdicts["verdict"].to_list() == ["robust", "robust"]


def test_recurrence_counts_the_classrooms_that_would_give_the_same_verdict():
    def stress(arm, seed, realization, level):
        if (arm, seed, level) == (SCALED, 1, 1):
            return 9  # keeps its sign, but upsets the ranking
        if (arm, seed, realization, level) == ("default", 2, 2, 1):
            return 1.5  # one realization of the other sign
        return steady(arm, seed, realization, level)

    result = protocol(made_up(stress), focus=1)
    assert result.verdicts[FINDING + JUDGED].row(0) == ("a", "stress", True, True, False, "consistent")
    assert result.recurrence.row(0)[2:] == pytest.approx((10, 0.9, 0.9, 0.8, 0.1, 0.1))


def test_a_baseline_that_was_run_once_serves_every_realization():
    runs = made_up(steady)
    once = runs.filter((pl.col("condition") != "none") | (pl.col("realization") == 0))
    assert_frame_equal(protocol(once).recurrence, protocol(runs).recurrence)


def test_another_baseline_is_paired_by_realization():
    result = protocol(made_up(lambda arm, seed, realization, level: 5 * realization + level), baseline="a")
    assert result.differences.select("condition", "difference").rows() == [("none", -1), ("b", 1)]
    assert result.verdicts["rule_2"].to_list() == [True, True]


def test_invalid_runs_are_left_out():
    spoilt = (pl.col("seed") == 3) & (pl.col("condition") == "a")
    result = protocol(made_up(steady, seeds=20).with_columns(valid=~spoilt, stress=pl.col("stress") - 99 * spoilt))
    assert result.differences.select("pairs", "same_sign").rows() == [(19, 19), (20, 20)]
    assert result.concordance.row(0) == ("stress", 19, 1)
    assert result.recurrence["classrooms"].to_list() == [19, 20]
    assert "leave out runs that are not valid" in result.warnings[0]


def test_the_order_of_seeds_does_not_matter():
    generator = np.random.default_rng(0)
    runs = made_up(lambda *_: generator.random(), seeds=40)
    backwards = runs.sort("seed", descending=True, maintain_order=True)
    assert_frame_equal(protocol(runs).differences, protocol(backwards).differences, check_exact=True)


def test_one_classroom_gives_nulls():
    result = protocol(made_up(steady, seeds=1, realizations=1))
    assert result.differences.row(0)[2:] == (1, 1, None, None, 1, 1, True, 1)
    assert result.concordance["w"].to_list() == result.arms["outside_range"].to_list() == [None]
    assert result.verdicts[JUDGED].row(0) == (None, None, True, "undecided")


def test_values_that_differ_only_by_rounding_have_no_sign_and_no_ranking():
    result = protocol(made_up(lambda arm, seed, realization, level: 0.1 + 0.2 if level else 0.3))
    assert result.differences.row(0)[2:] == (10, 0, 0, 0, 0, 1, True, 1)
    assert result.concordance["w"].is_null().all() and result.arms["rho"].is_null().all()
    assert result.verdicts[JUDGED].row(0) == (False, False, False, "descriptive")


def test_conditions_that_share_no_classroom_have_no_differences():
    result = protocol(made_up(steady).filter((pl.col("seed") < 5) == (pl.col("condition") == "none")))
    assert result.differences.is_empty() and result.verdicts.is_empty()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda runs: runs.filter(condition="none"), "a condition to compare"),
        (lambda runs: runs.remove(condition="none"), "another baseline"),
        (lambda runs: runs.with_columns(valid=False), "no valid run"),
    ],
)
def test_runs_that_cannot_be_judged_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        protocol(change(made_up(steady)))
