import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.design.design import DEFAULT_ARM
from fastsim.execution.resimulate import stored_answers
from fastsim.findings.blocks import Table
from fastsim.findings.formatting import with_margins
from fastsim.fitting.candidates import OUT_OF_LIMITS, Candidates, Limit, read_goal, read_limit
from fastsim.fitting.populations import read_start
from fastsim.model.schema import SCORED
from tests.fakes.commands import command

BUSY = {"days": 6, "threshold": 0, "initial.ai_dependence": [0.5, 0.5], "dependence_message_threshold": 1}


def design(tmp_path, rows, **keys):
    """`rows` has a style, a message type and its mean deltas. Each has an SD of 0.03."""
    header = ["style", "message_type", "n", *SCORED, *(f"{name}_sd" for name in SCORED)]
    lines = [
        [style, kind, 10**6, *(deltas.get(name, 0) for name in SCORED), *[0.03] * 5] for style, kind, deltas in rows
    ]
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, line)) for line in [header, *lines]), "utf-8")
    return {"seeds": [1], "model": BUSY, "backend": f"table:{tmp_path / 't.csv'}"} | keys


def test_the_best_mix_under_a_limit_is_found(tmp_path):
    """Only 1 part of `warm` in 4 leaves dependence as it was, and `cold` undoes no more than `firm` does."""
    rows = [
        ("warm", "fatigue", {"stress": -0.1, "ai_dependence": 0.06}),
        ("firm", "fatigue", {"stress": -0.06, "ai_dependence": -0.02}),
        ("cold", "fatigue", {"stress": 0.05, "ai_dependence": -0.02}),
    ]
    found = fastsim.search(design(tmp_path, rows), minimize="stress", limits=["ai_dependence <= 0.5"], classrooms=100)
    assert list(found.best.values()) == pytest.approx([0, 0.75, 0.25], abs=0.04)
    (lead,) = with_margins(found.differences.filter(rival="firm", outcome="stress"))
    assert found.improves and found.verdict.endswith(f"From the nearest, firm, stress differs by {lead}.")
    assert found.differences.filter(rival="warm")["within_limits"].unique().to_list() == [False]
    front = found.front.filter(kind="front")
    assert front["ai_dependence"].max() > 0.6 and front["mixes.blend.cold"].median() == 0
    assert pl.select(pl.corr(front["stress"], front["ai_dependence"], method="spearman")).item() < -0.9
    assert found.figure.axes[0].get_xlabel() == "AI dependence"


def test_the_best_style_for_each_type_of_message_is_found(tmp_path):
    gains = {("a", "fatigue"): 0.05, ("a", "dependence"): -0.05, ("b", "fatigue"): -0.05, ("b", "dependence"): 0.05}
    rows = [(*cell, {"self_reliance": gain}) for cell, gain in gains.items()]
    by_type = {"fatigue": {"a": 1, "b": 1}, "dependence": {"a": 1, "b": 1}, "relationship": "a"}
    model = BUSY | {"dependence_message_threshold": 0.5}
    found = fastsim.search(
        design(tmp_path, rows, mixes={"m": {"by_type": by_type}}, model=model), maximize="self_reliance", classrooms=40
    )
    assert found.policy == "b for dependence, a for relationship, a for fatigue" and found.improves


@pytest.mark.parametrize("seed", range(3))
def test_identical_styles_give_no_gain_though_one_wins_the_search(tmp_path, seed):
    rows = [(style, "fatigue", {"stress": -0.08}) for style in "abcd"]
    found = fastsim.search(design(tmp_path, rows), minimize="stress", classrooms=40, seed=seed)
    assert not found.improves and found.verdict.startswith("No clear gain")
    gaps = found.differences.filter(outcome="stress")
    assert gaps.filter(rival="none")["high"].item() < 0
    assert gaps.filter(pl.col("rival") != "none")["difference"].abs().max() < 0.005


def test_a_limit_that_nothing_keeps_is_said_to_be_broken(tmp_path):
    rows = [(style, "fatigue", {"stress": -0.08}) for style in "ab"]
    found = fastsim.search(design(tmp_path, rows), minimize="stress", limits="happiness >= none + 0.3", classrooms=20)
    assert (found.improves, found.limits["verdict"].item()) == (False, "broken")
    assert found.warnings == ["No policy that the search tried keeps all the limits, so there is no best one."]
    (gap,) = with_margins(found.limits, "excess", signed=False)
    assert f"The nearest policy misses happiness >= none + 0.3 by {gap}. No rival keeps the limits." in found.verdict
    assert [block.name for block in found.blocks(brief=True) if isinstance(block, Table)] == ["parameters", "limits"]
    found.report.export(tmp_path, formats=["tex"])
    whole = (tmp_path / "all.tex").read_text("utf-8")
    assert "no best one" in whole and "nearest policy" in whole and "winner" not in whole and "best policy" not in whole
    assert "there is no best one" in (tmp_path / "outcomes.tex").read_text("utf-8")


def test_a_student_too_many_is_a_nearer_miss_than_a_third_of_a_scale(tmp_path):
    rows = [("a", "fatigue", {"stress": 0.2, "happiness": -0.03}), ("b", "fatigue", {"stress": -0.03})]
    model = BUSY | {"days": 20}
    start = read_start(design(tmp_path, rows, model=model), 20, 0, DEFAULT_ARM, (), None)
    populations, goal = read_goal(start, "stress", None, ["absent <= 0", "ai_dependence <= 0.5"], None, None, None)
    candidates = Candidates(populations, goal, stored_answers)
    assert candidates.outcomes[:3] == ["stress", "absent", "ai_dependence"]
    one_student, a_third = candidates.cost(np.array([[0.5, 1, 0.5], [0.5, 0, 0.83]]), goal.limits)
    assert OUT_OF_LIMITS < one_student < a_third


def test_a_rival_that_keeps_the_limits_is_named_where_no_policy_does(tmp_path):
    rows = [(style, "fatigue", {"ai_dependence": 0.05}) for style in "ab"]
    aim = {"minimize": "stress", "limits": ["ai_dependence <= none", "absent <= 0"], "classrooms": 20}
    found = fastsim.search(design(tmp_path, rows, model=BUSY | {"days": 2}), **aim)
    assert not found.improves and "the limits are kept by the class without AI." in found.verdict
    assert "absent" not in found.verdict
    # That 100 classrooms had no absence does not show that none would.
    assert found.limits["excess", "high"].row(1) == (0, pytest.approx(1 - 0.025 ** (1 / 100)))


def test_a_lead_that_may_be_the_whole_classs_says_so(tmp_path):
    own = design(tmp_path, [("a", "fatigue", {})], model={"days": 3})
    found = fastsim.search(own, minimize="stress", vary={"morning.stress": (-0.05, 0.02)}, classrooms=20)
    assert found.best == {"morning.stress": -0.05} and "The rivals keep the design's morning.stress" in found.verdict


def test_a_style_that_wins_alone_is_not_compared_with_itself(tmp_path):
    rows = [("a", "fatigue", {"stress": -0.08}), ("b", "fatigue", {"stress": 0.08})]
    found = fastsim.search(design(tmp_path, rows), minimize="stress", classrooms=20)
    assert (found.policy, found.improves) == ("a", False)
    assert found.verdict.startswith("No clear gain over a: the search ended at that policy")
    assert set(found.differences["rival"]) == {"none", "b", "equal shares of all styles"}


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("Absent<2", Limit("absent", 1, None, 2)),
        ("absent ≥ None - .5", Limit("absent", -1, "none", -0.5)),
        ("absent <= gpt-4", Limit("absent", 1, "gpt-4", 0)),
        ("absent <= gpt-4+1", Limit("absent", 1, "gpt-4", 1)),
    ],
)
def test_limits_are_read_as_people_write_them(text, limit):
    assert (
        read_limit(text, ["absent"], ["none", "gpt-4"])
        == limit
        == read_limit(str(limit), ["absent"], ["none", "gpt-4"])
    )


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({}, {"maximize": "happiness"}, "Name one outcome"),
        ({}, {"limits": ["absent = 2"]}, "write it like"),
        ({}, {"limits": ["absent <= nome"]}, 'Did you mean "none"'),
        ({}, {"limits": {"absent": 2}}, "must be a list"),
        ({}, {"against": "stress"}, "Name another"),
        ({}, {"vary": {"access.share": (0, 1)}}, "Say which condition"),
        ({"conditions": ["solution"]}, {}, "no weights or switch days"),
    ],
)
def test_bad_input_gets_its_cause(keys, options, words):
    with pytest.raises(fastsim.InputError, match=words):
        fastsim.search({"seeds": [1]} | keys, minimize="stress", **options)


def test_the_command_searches_any_parameter(tmp_path):
    (tmp_path / "d.toml").write_text('seeds = [1]\nconditions = ["blaming"]\n[model]\ndays = 5\nthreshold = 0', "utf-8")
    words = ["--minimize", "stress", "--vary", "access.share=0:1", "--classrooms", 20, "--out", tmp_path / "s"]
    ran = command("search", tmp_path / "d.toml", *words)
    assert (ran.status, "No clear gain over none" in ran.out) == (0, True)
    assert pl.read_csv(tmp_path / "s/front.csv").filter(kind="winner")["access.share"].item() < 0.03
    assert 'id="figure-front"' in (tmp_path / "s/report.html").read_text("utf-8")
