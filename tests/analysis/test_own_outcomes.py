"""A variable, a rule's state and its count are outcomes wherever the model's own are."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.analysis.closing import closing_blocks
from fastsim.analysis.precision import Round
from fastsim.analysis.robustness import stored_robustness
from fastsim.findings.blocks import Table
from fastsim.reports.sections.parameters import _with_scatter
from fastsim.results.result import design_of

pytestmark = pytest.mark.usefixtures("no_compile")
OWN = ["mirror.never", "mirror.visits", "copy", "user_mood"]


@fastsim.rule(on="consultation", state={"user_mood": 0})
def mirror(student, reply, p):
    student.count("visits")
    student.user_mood += student.shy
    if student.day < 0:
        student.count("never")


@fastsim.rule(after="night")
def follow(student, p):
    student.copy = student.stress


def sweep(out=None, **more):
    design = {
        "seeds": {"count": 6},
        "conditions": ["none", "solution"],
        "model": {"days": 4, "students": 5, "threshold": 0.2},
        "traits": {"shy": {"chance": 0.5}},
        "variables": {"copy": {"initial": [0.1, 0.3]}},
    }
    return fastsim.sweep(design | more, rules=[mirror, follow], out=out)


def test_a_variable_that_copies_stress_has_its_interval_and_a_count_that_of_its_runs(small_rounds):
    result = sweep()
    rows = {row.pop("outcome"): row for row in fastsim.intervals(result).iter_rows(named=True)}
    assert list(rows)[-4:] == sorted(OWN[:2], key=list(rows).index) + OWN[2:]
    assert rows["copy"] == pytest.approx(rows["stress"]) and rows["copy"]["answer_se"] > 0
    visits = result.runs.filter(condition="solution")["ai_consultations"]
    assert rows["mirror.visits"]["difference"] == pytest.approx(visits.mean()) and visits.mean() > 0
    assert rows["mirror.visits"]["classroom_se"] == pytest.approx(visits.std() / 6**0.5)
    assert rows["mirror.never"]["high"] > 0, "six classrooms cannot rule out a rare event"
    tables = {block.name: block for block in closing_blocks(result) if isinstance(block, Table)}
    assert set(OWN) <= set(tables["means"].view.columns) & set(tables["differences"].view.columns)


def test_a_precision_counts_them_each_in_its_own_unit(small_rounds):
    result = sweep(model={"days": 8, "students": 3, "threshold": 0, "initial.ai_dependence": [0.9, 1]})
    margins = {margin.outcome: margin for margin in Round.of(design_of(result), result).margins}
    visits = result.runs.filter(condition="solution")["mirror.visits"].mean()
    assert [margins[name].unit for name in ("copy", "mirror.never", "absent")] == [1, 3, 3]
    assert margins["mirror.visits"].unit == pytest.approx(visits) and visits > 3
    row = fastsim.intervals(result).filter(outcome="mirror.visits").row(0, named=True)
    assert margins["mirror.visits"].whole == pytest.approx((row["high"] - row["difference"]) / visits)
    assert str(margins["mirror.never"]) == "±0.153 (mirror.never under solution, as a share of 3)"


@fastsim.rule(after="night", state={"value": 0})
def echo(student, p):
    student.value = student.ai_dependence


def test_the_protocol_judges_them_as_it_does_the_outcome_that_they_copy(small_rounds, tmp_path):
    model = {"students": 3, "days": 3, "threshold": 0, "initial.ai_dependence": [0.5, 0.6]}
    keys = {"classrooms": 3, "realizations": 2, "conditions": ["none", "affirming"], "parameters": model}
    verdicts = fastsim.robustness(**keys, rules=[echo], out=tmp_path).verdicts
    own, original = (verdicts.filter(outcome=name).drop("outcome") for name in ("value", "ai_dependence"))
    assert_frame_equal(own, original)
    assert stored_robustness(fastsim.load(tmp_path, rules=[echo])).verdicts["outcome"].equals(verdicts["outcome"])


def test_a_stored_summary_has_them_as_the_runs_do(tmp_path):
    sweep(tmp_path / "out", record=["summary"])
    assert_frame_equal(fastsim.load(tmp_path / "out").summary, sweep().summary)


def test_the_report_draws_them_by_day_over_a_grid_and_by_group(monkeypatch):
    monkeypatch.setattr("fastsim.analysis.intervals.REDRAWS", 2)
    made = fastsim.report(sweep(seeds={"count": 3}, grid={"threshold": [0.1, 0.2]}), by="shy")
    for name in ("differences", "response_threshold", "split", "contrasts"):
        assert set(OWN) <= set(made.figures[name].data["outcome"]), name
    assert set(OWN) <= set(made.figures["trajectories"].data.columns)
    assert "mirror.visits" in made.findings[0] and "users" not in made.figures


def test_a_contrast_is_taken_within_each_classroom(monkeypatch):
    monkeypatch.setattr("fastsim.analysis.intervals.REDRAWS", 2)
    result = sweep(record=["students"])
    last = result.students.filter(day=4).group_by("seed", "condition", "shy").agg(pl.mean("user_mood"))
    signs = (2 * pl.col("shy") - 1) * pl.when(pl.col("condition") == "none").then(-1).otherwise(1)
    each = last.group_by("seed").agg(gap=(signs * pl.col("user_mood")).sum(), groups=pl.len()).filter(groups=4)["gap"]
    first, second = fastsim.split(result, by="shy").filter(outcome="user_mood").iter_rows(named=True)
    assert first["contrast"] is None and second["contrast"] == pytest.approx(each.mean()) and each.mean() > 0
    assert second["contrast_high"] - second["contrast"] >= 2.5 * each.std() / len(each) ** 0.5


def test_sampled_points_that_agree_on_absence_widen_no_band():
    lines = pl.DataFrame({"condition": ["a"], "x": [1], "outcome": ["absent"], "margin": [0.01]})
    points = pl.LazyFrame({"condition": ["a"] * 3, "x": [1] * 3, "absent": np.zeros(3)})
    assert _with_scatter(lines, points, "x", ["absent"])["margin"].item() == 0.01
