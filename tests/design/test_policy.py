import runpy

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from tests.fakes.commands import ROOT

pytestmark = pytest.mark.usefixtures("no_compile")
SMALL = {"seeds": {"count": 3}, "model": {"students": 8, "days": 20, "initial.ai_dependence": [0.2, 0.5]}}


def example(name):
    return runpy.run_path(str(ROOT / f"examples/rules/{name}.py"))[name]


@fastsim.policy(parameters={"open": 1})
def steady(student, message_type, p):
    return "affirming" if p.open else None


def test_a_policy_of_one_style_gives_that_styles_rows_and_costs_no_further_call():
    design = SMALL | {"backend": "mock", "samples": 2, "record": ["students", "events", "consultations"]}
    alone = fastsim.sweep(design | {"conditions": ["affirming"]})
    chosen = fastsim.sweep(design | {"conditions": ["steady"]}, rules=[steady])
    assert alone.invocation["calls"] > chosen.invocation["calls"] == 0
    for table in alone.tables:
        assert_frame_equal(*(getattr(each, table).drop("condition") for each in (alone, chosen)), check_exact=True)


def test_a_policy_that_never_answers_gives_the_rows_of_no_ai():
    runs = fastsim.sweep(SMALL | {"arms": {"shut": {"steady.open": 0}}}, rules=[steady]).runs
    none, shut = (runs.filter(arm="shut", condition=name).drop("condition") for name in ("none", "steady"))
    assert_frame_equal(none, shut, check_exact=True)
    assert runs.filter(arm="default", condition="steady")["ai_consultations"].sum() > 0


def test_a_cap_holds_for_each_student_and_only_in_its_own_condition():
    design = SMALL | {"conditions": ["affirming", "capped"], "record": ["consultations", "students"]}
    result = fastsim.sweep(design, rules=[example("capped")])
    visits = result.consultations.group_by("condition", "seed", "student").len()
    most = dict(visits.group_by("condition").agg(pl.max("len")).iter_rows())
    assert most["affirming"] > most["capped"] == 3
    last = result.students.filter(day=20).group_by("condition", "seed", maintain_order=True)
    sums = last.agg(pl.sum("visits", "capped.turned_away"))
    assert sums["capped.turned_away"].equals(result.runs["capped.turned_away"])
    assert (sums["visits"] / 8).equals(result.runs["visits"])
    assert set(result.runs.filter(condition="affirming")["visits"]) == {0}


def test_each_message_goes_to_the_style_that_the_policy_returned():
    design = SMALL | {"conditions": ["practical"], "record": ["consultations", "students"]}
    design["arms"] = {"other": {"backend": "mock"}}
    result = fastsim.sweep(design, rules=[example("practical")])
    before = result.students.select("arm", "seed", "student", "ai_dependence", day=pl.col("day") + 1)
    rows = result.consultations.join(before, on=["arm", "seed", "student", "day"])
    assert set(rows.select(pl.col("ai_dependence") > 0.3, "style").rows()) == {(True, "solution"), (False, "affirming")}


def test_a_policy_cannot_take_another_conditions_name():
    with pytest.raises(fastsim.InputError, match="the policy steady has the name of another condition"):
        fastsim.sweep(SMALL | {"mixes": {"steady": {"weights": {"solution": 1}}}}, rules=[steady])
