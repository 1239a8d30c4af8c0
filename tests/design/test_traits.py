import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.model.parameters import DECLARED, of_one_student
from tests.fakes.commands import command

SMALL = {"seeds": {"count": 2}, "conditions": ["none", "inciting"], "model": {"days": 15}}


def roster(tmp_path, text, name="class.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return {"roster": tmp_path / name}


def test_columns_that_give_everyone_one_value_give_the_rows_of_those_parameters(tmp_path, no_compile):
    values = {name: round(0.9 * DECLARED[name].default + 0.01, 4) for name in of_one_student(DECLARED)}
    lines = [",".join(["student", *values]), *(",".join(map(str, [i, *values.values()])) for i in range(8))]
    own = fastsim.sweep(SMALL | roster(tmp_path, "\n".join(lines))).runs
    assert_frame_equal(
        own, fastsim.sweep(SMALL | {"model": {"days": 15, "students": 8} | values}).runs, check_exact=True
    )


def test_a_value_is_its_own_students_and_a_blank_is_the_designs(tmp_path, no_compile):
    given = roster(tmp_path, "student;Morning.Stress;access.share\n1;0,5;0\n2;;1\n3;-0,5;\n")
    result = fastsim.sweep(SMALL | given | {"record": ["students", "events"]})
    assert result.events.filter(event="morning", day=1)[:3].sort("student")["nominal_stress"].to_list() == [
        0.5,
        0.02,
        -0.5,
    ]
    assert result.students["access"][:3].to_list() == [False, True, True]


def test_traits_follow_their_distributions_and_move_no_other_draw(no_compile):
    traits = {"a": {"normal": [2, 3]}, "b": {"uniform": [1, 2]}, "c": {"beta": [2, 6]}, "d": {"chance": 0.1}}
    design = {"seeds": {"count": 300}, "conditions": ["none"], "model": {"days": 1}, "record": ["students"]}
    drawn = fastsim.sweep(design | {"traits": traits}).students
    few, same = design | {"seeds": {"count": 20}}, drawn.filter(pl.col("seed") <= 20)
    assert_frame_equal(same.drop(list(traits)), fastsim.sweep(few).students, check_exact=True)
    assert same["b"].equals(fastsim.sweep(few | {"traits": {"b": traits["b"]}}).students["b"])
    np.testing.assert_allclose(drawn.select(list(traits)).mean().row(0), [2, 1.5, 0.25, 0.1], rtol=0.1)
    assert abs(drawn["a"].std() - 3) < 0.1 and abs(drawn.select(pl.corr("a", "b")).item()) < 0.05


def test_a_split_is_the_mean_difference_of_each_groups_students(tmp_path, no_compile, small_rounds):
    given = roster(tmp_path, "student,name,Sex,threshold\n1,A,f,0.2\n2,B,M,0.9\n3,C,F,0.2\n4,D,m,0.9\n5,E,,0.5\n")
    result = fastsim.sweep(SMALL | given | {"seeds": {"count": 6}, "record": ["students"]}, out=tmp_path / "out")
    assert '"name"' not in (tmp_path / "out/manifest.json").read_text("utf-8")
    found = fastsim.split(tmp_path / "out", by="sex").filter(outcome="ai_dependence")
    assert found["group"].to_list() == ["M", "f", "not given"]
    girls = result.students.filter(pl.col("student").is_in([0, 2]), day=15)
    means = [girls.filter(condition=name)["ai_dependence"].mean() for name in ("inciting", "none")]
    assert found["difference"][1] == pytest.approx(means[0] - means[1])
    assert found["low"][1] < found["difference"][1] < found["high"][1] and "redrawn" in found["method"][1]
    assert "not given" in command("split", tmp_path / "out", "--by", "sex").out


def test_a_column_that_changes_no_run_does_not_stop_a_folder_from_resuming(tmp_path):
    fastsim.sweep(SMALL | roster(tmp_path, "student,stress\n1,0.2\n2,0.3\n"), out=tmp_path / "out")
    more = SMALL | roster(tmp_path, "student,stress,age\n1,0.2,13\n2,0.3,14\n") | {"seeds": {"count": 3}}
    assert fastsim.sweep(more, out=tmp_path / "out").invocation["runs"] == 2
    assert fastsim.replay(tmp_path / "out").matches


def test_arms_may_have_classes_of_their_own(tmp_path):
    a, b, c = (
        roster(tmp_path, f"student,stress\n{rows}", f"{len(rows)}.csv")
        for rows in ("1,0\n2,0", "1,1\n2,0.5", "1,1\n2,1\n3,1")
    )
    result = fastsim.sweep(SMALL | a | {"arms": {"b": b, "c": c}, "record": ["ties"]}, out=tmp_path / "out")
    for arm, given in (("default", a), ("b", b), ("c", c)):
        assert result.runs.filter(arm=arm)["stress"].equals(fastsim.sweep(SMALL | given).runs["stress"])
    graph = fastsim.load(tmp_path / "out").network(arm="c", seed=2, condition="none")
    closeness = graph.size(weight="closeness") / 6
    assert closeness == pytest.approx(result.runs.filter(arm="c", seed=2, condition="none")["closeness"].item())
    assert graph.nodes[2] == {"id": "3"}
    with pytest.raises(fastsim.InputError, match="seed= and condition="):
        result.network(arm="c")


@pytest.mark.parametrize(
    ("text", "design", "cause"),
    [
        ("student,threshold\n1,3\n", {}, r"line 2.*from 0 to 2"),
        ("student,threshold\n1,1\n", {"grid": {"threshold": [0, 1]}}, "would change nothing"),
        ("student,chat.probability\n1,0.9\n", {}, "past 1"),
        ("student,shy\n1,1\n2,\n", {"traits": {"shy": {}}}, 'no value of the trait "shy"'),
        ("student,stress\n1,1\n", {"traits": {"shy": {"chance": 1, "shifts": {"days": 1}}}}, "whole class"),
        ("student,stress\n1,1\n", {"traits": {"stress": {"chance": 1}}}, "already has the name"),
        ("student,stress\n1,1\n", {"grid": {"roster": ["a.csv"]}}, "give each an arm"),
    ],
)
def test_own_values_that_cannot_hold_are_refused(tmp_path, text, design, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.sweep(SMALL | roster(tmp_path, text) | design)
