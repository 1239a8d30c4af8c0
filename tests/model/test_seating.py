"""With a class from files, ids and the order of rows decide nothing beyond chance."""

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.execution import batch

SIZE = 16


def ring(folder, ids=range(SIZE)):
    """Each pupil is tied to both neighbours."""
    path = folder / "ring.csv"
    path.write_text("from,to\n" + "".join(f"{ids[i]},{ids[(i + d) % SIZE]}\n" for i in range(SIZE) for d in (1, -1)))
    return path


def test_in_a_ring_all_pupils_have_the_same_mean_happiness(tmp_path):
    design = {"seeds": {"count": 1000}, "conditions": ["none"], "ties": ring(tmp_path), "record": ["students"]}
    last = fastsim.sweep(design).scan("students").filter(day=50).collect()
    happiness = last["happiness"].to_numpy().reshape(-1, SIZE)
    apart = happiness - happiness.mean(axis=1, keepdims=True)
    errors = apart.std(axis=0) / np.sqrt(len(apart))
    assert errors.max() < 0.01, "enough seeds to see a bias"
    assert (np.abs(apart.mean(axis=0)) < 3.5 * errors).all()


def test_quarrels_fall_evenly_on_equally_distant_classmates(tmp_path):
    design = {"seeds": {"count": 300}, "conditions": ["none"], "ties": ring(tmp_path), "record": ["events"]}
    partners = fastsim.sweep(design).scan("events").filter(event="quarrel").select("partner").collect()["partner"]
    assert (partners < 4).mean() == pytest.approx(4 / SIZE, abs=0.05)


def test_a_difference_between_groups_does_not_follow_their_ids(tmp_path):
    """The same pupils, with the girls first and then with the boys first."""
    gaps = []
    for ids in (range(SIZE), range(SIZE)[::-1]):
        roster = tmp_path / "roster.csv"
        roster.write_text("student,sex\n" + "".join(f"{ids[i]},{'fm'[i >= SIZE // 2]}\n" for i in range(SIZE)))
        design = {"seeds": {"count": 1000}, "conditions": ["none", "affirming"], "roster": roster}
        groups = fastsim.split(fastsim.sweep(design | {"ties": ring(tmp_path, ids)}), by="sex")
        gaps.append(groups.filter(outcome="happiness")["difference"].diff()[1])
    assert gaps == pytest.approx([0, 0], abs=0.015)


@fastsim.rule(after="morning")
def marks_the_third(student, p):
    if student.number == 2:
        student.ai_dependence = student.chance() / 4 + student.shy


@fastsim.rule(after="morning")
def marks_her_friends(student, p):
    for friend in student.closest:
        if friend.number == 2 and friend.closeness > 0.9:
            student.self_reliance = 0.0


@pytest.mark.parametrize("in_python", [False, True])
def test_tables_and_rules_go_by_the_students_own_numbers(tmp_path, monkeypatch, in_python):
    if in_python:
        monkeypatch.setattr(batch, "_simulator", lambda *_: batch.run_in_python)
    roster = tmp_path / "roster.csv"
    roster.write_text("student,stress,shy\n" + "".join(f"{i},{i / SIZE},{0.75 * (i == 2)}\n" for i in range(SIZE)))
    design = {"seeds": {"count": 4}, "conditions": ["none"], "model": {"days": 1}, "roster": roster}
    design |= {"ties": ring(tmp_path), "record": ["students", "ties", "events"]}
    result = fastsim.sweep(design, rules=[marks_the_third, marks_her_friends])
    first = result.students.filter(day=0)
    assert first["stress"].equals(first["student"] / SIZE, check_names=False)
    assert set(first.filter(shy=0.75)["student"]) == {2}
    neighbours = ((pl.col("student") - pl.col("classmate")) % SIZE).is_in([1, SIZE - 1])
    assert result.ties.filter(day=0).select((pl.col("closeness") == neighbours).all()).item()
    marked = result.events.filter(event="marks_the_third")
    assert marked["student"].to_list() == [2] * 4 and marked["applied_ai_dependence"].min() > 0.4
    assert set(result.events.filter(event="marks_her_friends")["student"]) == {1, 3}
    assert (
        result.events.filter(event="chat")
        .select(((pl.col("student") - pl.col("partner")) % SIZE).is_in([1, SIZE - 1]).mean())
        .item()
        > 0.5
    )


def test_the_paper_stream_seats_students_in_order_of_id(tmp_path):
    roster, ties = fastsim.export_roster(tmp_path, stream="paper", students=6)
    same = {"stream": "paper", "record": ["students"], "conditions": ["none"], "days": 5}
    assert fastsim.run(roster=roster, ties=ties, **same).students.equals(fastsim.run(students=6, **same).students)


def test_an_exported_class_gives_the_same_run_under_a_rule(tmp_path, no_compile):
    roster, ties = fastsim.export_roster(tmp_path, seed=7, students=6)
    same = {"seed": 7, "rules": ["fastsim.rules:family"], "conditions": ["blaming"], "days": 10}
    assert fastsim.run(roster=roster, ties=ties, **same).runs.equals(fastsim.run(students=6, **same).runs)
