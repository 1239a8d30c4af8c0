import numpy as np
import polars as pl
import pytest
from scipy import stats

import fastsim
from fastsim.analysis import intervals
from fastsim.stats.variance_components import VarianceComponent, answer_noise
from tests.analysis import evaluators

SMALL = {
    "seeds": {"count": 30},
    "conditions": ["none", "affirming", "solution"],
    "model": {"days": 10, "threshold": 0.3},
}
HEADER = "style,message_type,stress,happiness,self_reliance,sociability,ai_dependence"
# On the one day, each student consults with chance 0.5 and otherwise confides to no effect. Nothing is clipped.
LINEAR = {
    "conditions": ["none", "affirming"],
    "model": {"days": 1, "threshold": 0, "initial": {"ai_dependence": [0.5, 0.5]}}
    | {event: {"self_reliance": 0} for event in ("confide", "reconcile", "bottle")},
}
LINEAR_TRUTH = 0.5 * 0.02


@pytest.mark.slow
def test_the_intervals_cover_a_linear_truth_through_a_noisy_evaluator(monkeypatch):
    monkeypatch.setattr(evaluators, "noise", np.random.default_rng(0))
    rows = []
    for trial in range(120):
        design = LINEAR | {"seeds": {"first": 100 * trial, "count": 100}, "samples": 5}
        evaluator = evaluators.spec("noisy", trial)
        result = fastsim.sweep(design, counselor="mock", evaluator=evaluator, concurrency=1, jobs=1)
        rows.append(fastsim.intervals(result).filter(outcome="self_reliance"))
    both, alone = (
        pl.concat(rows).select(pl.lit(LINEAR_TRUTH).is_between(f"{kind}low", f"{kind}high").mean()).item()
        for kind in ("", "classroom_")
    )
    assert 0.90 <= both <= 0.99
    assert alone < 0.4


def test_exact_answers_leave_the_classrooms_t_interval():
    values = np.array([0.1, 0.3, 0.8])
    row = {
        "pairs": 3,
        "difference": values.mean(),
        "difference_variance": values.var(ddof=1),
        "coverage": "answers",
        "method": "",
    }
    found = intervals.with_intervals(pl.DataFrame(row), {0: VarianceComponent(0, 4)})
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert found.select("low", "high", "classroom_low", "classroom_high").row(0) == pytest.approx((*expected,) * 2)


def test_redrawing_a_table_gives_the_standard_error_of_its_mean(tmp_path):
    sds = ",".join(f"{name}_sd" for name in HEADER.split(",")[2:])
    (tmp_path / "t.csv").write_text(f"{HEADER},n,{sds}\naffirming,dependence,0,0,0.02,0,0,16,0,0,0.08,0,0\n", "utf-8")
    result = fastsim.sweep(LINEAR | {"seeds": {"count": 100}, "backend": f"table:{tmp_path / 't.csv'}"})
    row = fastsim.intervals(result).filter(outcome="self_reliance").row(0, named=True)
    assert row["answer_se"] == pytest.approx(0.5 * 0.08 / 16**0.5, rel=0.3)
    assert row["low"] < row["classroom_low"] < row["difference"] < row["classroom_high"] < row["high"]


@pytest.mark.parametrize("n", [100_000, ""])
def test_identical_styles_seldom_differ_though_each_has_its_own_draws(tmp_path, n):
    sds = ",".join(f"{name}_sd" for name in HEADER.split(",")[2:])
    styles = [f"style{number}" for number in range(12)]
    rows = "".join(f"{style},dependence,0,0,0,0,0,{n},0.1,0.1,0.1,0.1,0.1\n" for style in styles)
    (tmp_path / "t.csv").write_text(f"{HEADER},n,{sds}\n{rows}", "utf-8")
    design = LINEAR | {"conditions": styles, "seeds": {"count": 4000}, "backend": f"table:{tmp_path / 't.csv'}"}
    table = fastsim.intervals(fastsim.sweep(design, jobs=1), baseline="style0").filter(pl.col("outcome") != "absent")
    both, alone = (
        table.select((pl.col(f"{kind}low") * pl.col(f"{kind}high") > 0).mean()).item() for kind in ("", "classroom_")
    )
    assert both <= 0.1 < 0.4 <= alone
    # Half the class consults, and each of two styles has 1,024 draws.
    reliance = table.filter(outcome="self_reliance")["answer_se"].mean()
    assert reliance == pytest.approx(0.5 * 0.1 * (2 / 1024) ** 0.5, rel=0.25)


def test_the_chance_of_simulating_again_is_not_taken_for_the_answers_error():
    generator = np.random.default_rng(0)
    found = [
        answer_noise(
            generator.normal(0, 0.1, (5, 1)) + generator.normal(0, 1, (5, 100)), jackknife=False, classrooms=100
        )
        for _ in range(400)
    ]
    assert np.mean([noise.variance for noise in found]) == pytest.approx(0.01, abs=0.003)  # 0.02 with the chance


@pytest.mark.parametrize(
    ("keys", "coverage", "method"),
    [
        ({"backend": "mock", "samples": "fresh", "seeds": [1, 2]}, "independent", "share no answers"),
        ({"backend": "mock", "samples": 1, "seeds": [1, 2]}, "classrooms_only", "one sample of each message"),
        ({"seeds": [1]}, "none", "one classroom"),
    ],
)
def test_where_answers_are_not_assessed_the_method_says_why(keys, coverage, method):
    table = fastsim.intervals(fastsim.sweep(SMALL | keys))
    assert table["method"].str.contains(method).all()
    assert set(table["coverage"]) == {coverage}
    assert table["answer_se"].is_null().all()
    assert table["low"].equals(table["classroom_low"])


def test_a_design_that_exceeds_the_budget_still_gets_its_answers_error(monkeypatch):
    monkeypatch.setattr("fastsim.execution.resimulate.BUDGET", 1)
    table = fastsim.intervals(fastsim.sweep(SMALL | {"grid": {"evaluator_scale": [0.5, 1]}}))
    assert (table.filter(outcome="stress")["answer_se"] > 0).to_list() == [True] * 4


def test_points_past_the_limit_say_so(monkeypatch):
    monkeypatch.setattr(intervals, "MAX_ASSESSED_CELLS", 1)
    table = fastsim.intervals(fastsim.sweep(SMALL | {"grid": {"evaluator_scale": [0.5, 1]}}))
    assert table.filter(point=0)["answer_se"].is_not_null().all()
    assert table.filter(point=1)["method"].str.starts_with("classrooms only").all()


def test_another_baseline_mirrors_the_interval():
    result = fastsim.sweep(SMALL)
    usual = fastsim.intervals(result).filter(condition="solution")
    mirrored = fastsim.intervals(result, baseline="Solution").filter(condition="none")
    assert mirrored["high"].to_list() == pytest.approx((-usual["low"]).to_list())


def test_a_summary_gives_the_same_intervals_but_no_other_baseline():
    summary = fastsim.sweep(SMALL | {"record": ["summary"]})
    assert fastsim.intervals(summary).equals(fastsim.intervals(fastsim.sweep(SMALL)))
    with pytest.raises(fastsim.InputError, match="no classrooms to pair"):
        fastsim.intervals(summary, baseline="solution")


def test_one_condition_has_no_rows_and_no_baseline_is_named():
    assert fastsim.intervals(fastsim.sweep(SMALL | {"conditions": ["none"]})).is_empty()
    with pytest.raises(fastsim.InputError, match='no condition "none"'):
        fastsim.intervals(fastsim.sweep(SMALL | {"conditions": ["solution"]}))


@pytest.mark.parametrize("every_message", [False, True])
def test_messages_that_only_the_repeats_send_are_counted(tmp_path, every_message):
    design = SMALL | {"seeds": [1, 2, 3], "conditions": ["none", "affirming"], "backend": "mock", "samples": 2}
    if every_message:
        fastsim.sweep(design, out=tmp_path / "r", fetch_only=True)
    table = fastsim.intervals(fastsim.sweep(design, out=tmp_path / "r"))
    assert (table["substituted"].sum(), table["substituted_again"].sum() == 0) == (0, every_message)


def test_an_absence_that_no_classroom_had_is_not_known_to_be_zero():
    design = {"conditions": ["none", "solution"], "model": {"students": 8, "days": 10}}
    few, many = (
        fastsim.intervals(fastsim.sweep(design | {"seeds": {"count": count}})).filter(outcome="absent")
        for count in (20, 4000)
    )
    assert few["difference"].item() == 0 and few["high"].item() == pytest.approx(1 - 0.025 ** (1 / 20))
    assert few["low"].item() < 0 < many["difference"].item() < few["high"].item()


@pytest.mark.parametrize(
    "answers", [{}, {"backend": "mock"}, {"backend": "mock", "samples": 3}, {"backend": "recorded"}], ids=str
)
def test_the_reference_gives_the_kernels_intervals(answers, monkeypatch, request):
    monkeypatch.setattr(intervals, "REDRAWS", 3)
    model = {"days": 4, "students": 4, "threshold": 0.2, "initial.ai_dependence": [0.3, 0.9]}
    result = fastsim.sweep(SMALL | {"seeds": {"count": 6}, "model": model} | answers)
    compiled = fastsim.intervals(result)
    request.getfixturevalue("no_compile")
    assert compiled["answer_se"].max() > 0
    assert fastsim.intervals(result).equals(compiled)


def test_a_trace_of_error_in_the_answers_does_not_take_a_rare_counts_margin_away():
    rows = pl.DataFrame({"outcome": ["rule.rare", "absent_share"], "pairs": 40, "difference": 0.0})
    rows = rows.with_columns(intervals.Method(intervals.Coverage.ANSWERS).columns(), difference_variance=0.0)
    found = intervals.with_intervals(rows, dict.fromkeys(range(2), VarianceComponent(1e-19, 19)))
    assert found["high"].to_list() == pytest.approx([1 - 0.025 ** (1 / 40)] * 2)
