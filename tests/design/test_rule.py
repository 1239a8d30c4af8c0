import json
import re
import runpy
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from tests.fakes.commands import command

ROOT = Path(__file__).parents[2]
EXAM = """import fastsim

@fastsim.rule(after="morning", parameters={"amount": 0.02})
def exam_week(student, p):
    student.stress += p.amount
"""
SMALL = {"seeds": {"count": 4}, "model": {"days": 20}}


def made(tmp_path, text, name="exam_week"):
    (tmp_path / "mine.py").write_text(text, "utf-8")
    return runpy.run_path(str(tmp_path / "mine.py"))[name]


def test_a_rule_that_redoes_the_morning_gives_the_built_in_rows(tmp_path):
    design = SMALL | {"model": {"days": 20, "morning.stress": 0}}
    ours = fastsim.sweep(design, rules=[made(tmp_path, EXAM)]).runs
    assert_frame_equal(ours, fastsim.sweep(SMALL).runs, check_exact=True)


def test_a_rules_parameter_is_varied_like_any_other(tmp_path):
    rule = made(tmp_path, EXAM)
    grid = fastsim.sweep(SMALL | {"grid": {"exam_week.amount": [0, 0.05]}}, rules=[rule])
    arms = fastsim.sweep(SMALL | {"arms": {"more": {"exam_week.amount": 0.05}}}, rules=rule).runs
    assert grid.runs.filter(point=0)["stress"].equals(fastsim.sweep(SMALL).runs["stress"])
    assert grid.runs.filter(point=1)["stress"].equals(arms.filter(arm="more")["stress"])
    assert fastsim.sensitivity(grid, parameter="exam_week.amount").scan["value"].max() == 0.05
    sample = {"method": "sobol", "count": 8, "ranges": {"exam_week.amount": [0, 0.1], "threshold": [0.4, 0.6]}}
    indices = fastsim.sensitivity(fastsim.sweep(SMALL | {"sample": sample}, rules=[rule])).indices
    assert "exam_week.amount" in indices["parameter"]


def test_a_folder_records_its_rule_and_never_runs_it(tmp_path):
    (tmp_path / "s.toml").write_text("seeds = [1, 2]\n[model]\ndays = 5\nexam_week.amount = 0.1", "utf-8")
    rule, out, spec = made(tmp_path, EXAM), tmp_path / "out", f"{tmp_path / 'mine.py'}:exam_week"
    assert "--rule" in command("sweep", tmp_path / "s.toml", "--out", out).err
    assert command("sweep", tmp_path / "s.toml", "--out", out, "--rule", spec).status == 0
    assert '"exam_week.amount"?' in command("run", "--rule", spec, "--set", "amount=1").err
    (stored,) = json.loads((out / "manifest.json").read_bytes())["design"]["rules"]
    assert (stored["source"], stored["sha256"]) == (EXAM.partition("})\n")[2], rule.sha256)
    assert len(fastsim.load(out).runs) == 14
    for name in ("replay", "report", "sensitivity"):
        refused = command(name, out)
        assert (refused.status, "--rule MODULE:exam_week" in refused.err) == (2, True)
    assert command("replay", out, "--rule", spec).status == 0
    fastsim.sweep({"seeds": [1, 2], "model": {"days": 5}}, out=tmp_path / "plain")
    assert "the rules differ" in command("compare", tmp_path / "plain", out, "--rule", spec).err

    made(tmp_path, EXAM.replace("+= p", "-= p"))
    assert "exam_week has changed" in command("sweep", tmp_path / "s.toml", "--out", out, "--rule", spec).err
    assert "exam_week has changed" in command("replay", out, "--rule", spec).err

    (out / "manifest.json.bak").unlink()
    manifest = json.loads((out / "manifest.json").read_bytes())
    manifest["design"]["rules"][0]["lines"] = ["a", "b"]
    (out / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    assert "damaged" in command("replay", out).err


def test_a_changed_constant_or_helper_changes_the_rule(tmp_path):
    text = "K = 2\ndef twice(x):\n    return K * x\n" + EXAM.replace("p.amount\n", "twice(p.amount)\n")
    texts = (text, text.replace("K = 2", "K = 3"), text.replace("K * x", "K + x"), "import os\n" + text)
    assert len({made(tmp_path, each).sha256 for each in texts}) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("student.stres += 1", "cannot be set"),
        ("student.stress += student.shy", 'no "shy"'),
        ("student.stress += p.amout", 'no parameter "amout"'),
        ("student.stress += random.random()", "student.chance()"),
        ("student.closest[0].stress = 1", "only its own student"),
        ("student.stress += student.class_mean.stres", "stres"),
        ("student.stress = sum([1, 2])", 'cannot use "sum"'),
        ("student.stress = [1.0, 2.0][student.number]", "cannot compile"),
        ("student.stress += 'a'", "cannot compile"),
        ("student.stress = math.hypot(3, 4)", "no such math.hypot"),
        ("student.stress = 1 / 18446744073709551616", "64 bits"),
        ("student.stress = student.day is student.number", "Compare numbers"),
        ("student.stress = student.count('x')", "cannot compile"),
        ("student.stress = max(student.closest[0])", "cannot compile"),
        ("student.stress = student.class_mean.day", "cannot compile"),
        ("student.stress = len(student.closest[: student.day])", "fixed whole numbers"),
        ("student.stress + 1", "changes nothing"),
        ("if student.chance(): pass", "Compare it"),
        ("return 1", "returns nothing"),
        ("import os", "only assignments"),
    ],
)
def test_a_fault_is_named_by_its_line_before_anything_is_stored(tmp_path, line, cause):
    with pytest.raises(fastsim.InputError, match=re.escape(cause)) as caught:
        rule = made(tmp_path, f"import math, random\n{EXAM}    {line}\n    student.happiness += 0\n")
        fastsim.sweep(SMALL, rules=[rule], out=tmp_path / "out")
    assert re.match(r"mine.py\D+7\b", str(caught.value)) and len(str(caught.value)) < 400
    assert not (tmp_path / "out").exists()


def test_a_gpu_refuses_what_it_would_round_otherwise(tmp_path):
    with pytest.raises(fastsim.InputError, match=r"mine.py\D+5: a GPU rounds"):
        fastsim.sweep(SMALL, rules=[made(tmp_path, EXAM.replace("p.amount\n", "p.amount**3\n"))], device="cuda")


def test_dask_workers_need_no_file_of_the_rule(tmp_path):
    from distributed import LocalCluster

    rule = made(tmp_path, EXAM)
    (tmp_path / "mine.py").unlink()
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
        there = fastsim.sweep(SMALL, rules=[rule], dask=cluster.scheduler_address).runs
    assert_frame_equal(there, fastsim.sweep(SMALL, rules=[rule]).runs, check_exact=True)


def test_the_tutorial_is_the_example_and_is_short():
    example = (ROOT / "examples/own_rule.py").read_text("utf-8")
    assert example.partition("\n\n")[2] in (ROOT / "docs/rules.md").read_text("utf-8")
    assert example.count("\n") < 30


def test_the_shipped_rules_act_in_their_stated_directions():
    rules = [f"fastsim.rules:{name}" for name in ("teacher", "family", "mood")]
    off = {"teacher.probability": 0, "family.probability": 0, "mood.rate": 0}
    design = {"seeds": {"count": 100}, "model": off, "arms": {name: {name: 0.5} for name in off}}
    runs = fastsim.sweep(design, rules=rules).runs
    assert runs.filter(arm="default")["happiness"].equals(fastsim.sweep({"seeds": {"count": 100}}).runs["happiness"])
    spread = (pl.col("happiness_max") - pl.col("happiness_min")).mean()
    means = runs.group_by("arm", maintain_order=True).agg(pl.mean("absent", "stress", "teacher.talks"), spread=spread)
    usual, teacher, family, mood = means.iter_rows(named=True)
    assert teacher["absent"] < usual["absent"] and teacher["teacher.talks"] > usual["teacher.talks"] == 0
    assert family["stress"] < usual["stress"] and mood["spread"] < usual["spread"]
