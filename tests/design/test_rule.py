import json
import re
import runpy
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.kernel.rule_compiler import rounds_otherwise_on_a_gpu
from fastsim.model.extension import Extension, Rule
from tests.fakes.commands import command
from tests.kernel.every_rule import slowed_rules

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


@fastsim.rule(on="quarrel")
def sting(student, classmate, p):
    student.stress += 0.12
    classmate.closeness -= 0.15
    classmate.closeness_back -= 0.15


def test_a_rule_that_redoes_a_quarrel_gives_the_built_in_rows(no_compile):
    design = SMALL | {
        "conditions": ["none", "inciting"],
        "grid": {"peer_effects": [True, False]},
        "record": ["students", "ties"],
    }
    ours = fastsim.sweep(design | {"model": {"days": 20, "quarrel.stress": 0, "quarrel.closeness": 0}}, rules=[sting])
    built_in = fastsim.sweep(design)
    for table in built_in.tables:
        assert_frame_equal(getattr(ours, table), getattr(built_in, table), check_exact=True)


def test_under_bullying_two_networks_of_one_size_and_density_differ(no_compile):
    folder = ROOT / "examples/rules"
    design = {"seeds": {"count": 12}, "conditions": ["none"], "ties": folder / "circles.csv"}
    design["arms"] = {"stars": {"ties": folder / "stars.csv"}}
    runs = fastsim.sweep(design, rules=f"{folder / 'bullying.py'}:bullying").runs
    circles, stars = (runs.filter(arm=arm) for arm in ("default", "stars"))
    assert stars["bullying.hurt_targets"].mean() > 3 * circles["bullying.hurt_targets"].mean()
    assert stars["absent"].mean() > circles["absent"].mean() + 1


def test_days_without_school_have_no_noon_and_keep_the_chatbot(no_compile):
    calendar = {"holiday_start": 9, "holiday_days": 3, "weekend_days": 2, "teacher.below": 2, "teacher.probability": 1}
    calendar |= {"threshold": 0, "initial.ai_dependence": [0.5, 0.5]}
    options = {"days": 15, "parameters": calendar, "conditions": ["affirming"], "record": ["events"]}
    events = fastsim.run(rules="fastsim.rules:teacher", **options).events
    at_noon = events.filter(pl.col("event").is_in(["chat", "awkward", "quarrel", "trouble", "teacher"]))
    assert set(at_noon["day"]) == set(at_noon.filter(event="teacher")["day"]) == {1, 2, 3, 4, 5, 8, 12, 15}
    assert set(events.filter(event="consultation")["day"]) == set(range(1, 16))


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


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ('rule(on="quarrel")', "other.stres += 1", 'Did you mean "stress"'),
        ('rule(on="quarrel")', "student.stress = other.hapiness", 'Did you mean "happiness"'),
        ('rule(on="quarrel")', "student.stress += other.shy", 'no "shy"'),
        ('rule(on="quarrel")', "student.closeness = 1", "cannot be set"),
        ('rule(on="quarrel")', "other.closest[0].stress = 1", "only student and other"),
        ('rule(on="quarrel")', "for each in other.classmates: each.closeness = 1", "only student and other"),
        ('rule(on="quarrel")', "student.stress = other.classmates[0].stress", "for classmate in"),
        ('rule(on="quarrel")', "other.count('x')", "student.count"),
        ('rule(on="quarrel")', "alias = other", "not other itself"),
        ('rule(on="quarrel")', "other.stress = 1 / (student.day - student.day)", "ZeroDivisionError"),
        ('rule(on="chat")', "other.closeness_back = 1e308 * 10", "not a finite number"),
        ('rule(on="consultation")', "student.stress += other.stres", 'no "stres"'),
        ('rule(on="consultation")', "other.stress = 0", "only its own student"),
        ('rule(on="consultation")', "if other.style == 'afirming': pass", 'Did you mean "affirming"'),
        ('rule(on="consultation")', "student.stress = other.style", "names in quotes"),
        ("policy()", "return 'Affirming'", 'as "affirming"'),
        ("policy()", "return 'kind'", 'unknown style "kind"'),
        ("policy()", "return 'none'", "None without quotes"),
        ("policy()", "return 1", "a name in quotes"),
        ("policy()", "if other == 'tired': pass", 'unknown message type "tired"'),
        ("policy()", "student.stress = 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_fault_of_a_rule_on_an_event_or_of_a_policy_is_named_by_its_line(tmp_path, kind, line, cause, no_compile):
    text = f"import fastsim\n@fastsim.{kind}\ndef mine(student, other, p):\n    {line}\n"
    with pytest.raises(fastsim.InputError, match=rf"^mine.py, line 4: .*{re.escape(cause)}"):
        fastsim.sweep(SMALL, rules=[made(tmp_path, text + "    return 'solution'\n" * ("policy" in kind), "mine")])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "one of after and on"),
        ('on="quarel"', 'Did you mean "quarrel"'),
        ('on="chat"', "(student, classmate, p)"),
    ],
)
def test_a_rule_says_when_it_runs(tmp_path, options, cause):
    with pytest.raises(fastsim.InputError, match=re.escape(cause)):
        made(tmp_path, EXAM.replace('after="morning", parameters={"amount": 0.02}', options))


def test_a_gpu_refuses_what_it_would_round_otherwise(tmp_path):
    with pytest.raises(fastsim.InputError, match=r"mine.py\D+5: a GPU rounds"):
        fastsim.sweep(SMALL, rules=[made(tmp_path, EXAM.replace("p.amount\n", "p.amount**3\n"))], device="cuda")


@pytest.mark.parametrize(
    ("above", "value", "refused"),
    [
        ("import math as m", "m.exp(p.gamma)", True),
        ("from math import exp", "exp(p.gamma)", True),
        ("import math", "math.sqrt(p.gamma) * math.pi", False),
    ],
)
def test_a_gpu_takes_a_parameter_that_is_named_like_a_function_of_math(tmp_path, above, value, refused):
    rule = made(tmp_path, f"{above}\n{EXAM.replace('p.amount', value).replace('amount', 'gamma')}")
    assert rounds_otherwise_on_a_gpu(rule) == ("mine.py, line 6" if refused else None)


def test_what_cannot_be_compiled_in_a_helper_is_named_by_the_helpers_line(tmp_path):
    text = "def twice(x):\n    y = 2 * x\n    return y.stress\n" + EXAM.replace("p.amount\n", "twice(p.amount)\n")
    with pytest.raises(fastsim.InputError, match=r"^mine.py, line 3: fastsim cannot compile `return y.stress`"):
        fastsim.sweep(SMALL, rules=[made(tmp_path, text)])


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


@pytest.mark.parametrize("name", ["bullying", "capped", "practical", "referral", "loneliness"])
def test_the_guide_has_each_examples_rules_and_figure_and_they_stay_in_lanes(name):
    path, guide = ROOT / f"examples/rules/{name}.py", (ROOT / "docs/rules.md").read_text("utf-8")
    rules = [rule for rule in runpy.run_path(str(path)).values() if isinstance(rule, Rule)]
    assert path.read_text("utf-8").count("\n") <= 30 and f"images/{name}.png" in guide
    assert all(rule.source in guide for rule in rules)
    assert slowed_rules(Extension(tuple(rules), variables=("loneliness",))) == {}


def test_the_shipped_rules_act_in_their_stated_directions(no_compile):
    rules = [f"fastsim.rules:{name}" for name in ("teacher", "family", "mood")]
    off = {"teacher.probability": 0, "family.probability": 0, "mood.rate": 0}
    plain = {"seeds": {"count": 8}, "conditions": ["listening"], "model": {"students": 8, "days": 40}}
    design = plain | {"model": plain["model"] | off, "arms": {name: {name: 0.5} for name in off}}
    runs = fastsim.sweep(design, rules=rules).runs
    assert runs.filter(arm="default")["happiness"].equals(fastsim.sweep(plain).runs["happiness"])
    spread = (pl.col("happiness_max") - pl.col("happiness_min")).mean()
    means = runs.group_by("arm", maintain_order=True).agg(pl.mean("absent", "stress", "teacher.talks"), spread=spread)
    usual, teacher, family, mood = means.iter_rows(named=True)
    assert teacher["absent"] < usual["absent"] and teacher["teacher.talks"] > usual["teacher.talks"] == 0
    assert family["stress"] < usual["stress"] and mood["spread"] < usual["spread"]
