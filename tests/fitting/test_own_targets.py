"""Differences as targets, a style's deltas as parameters, and users' own outcomes and policies."""

import pytest

import fastsim
from fastsim.design.sweep_file import read_design
from fastsim.execution.resimulate import stored_answers
from fastsim.fitting.candidates import Candidates, read_goal
from fastsim.fitting.populations import read_start
from fastsim.fitting.targets import read_targets

SMALL = {"seeds": [1], "model": {"days": 3, "students": 3, "threshold": 0.0, "initial.ai_dependence": [0.9, 1]}}


@fastsim.policy(parameters={"most": 3}, state={"visits": 0, "unhappiness": 0})
def capped(student, message_type, p):
    if student.visits >= p.most:
        student.count("turned_away")
        return None
    student.visits += 1
    return "solution"


def table(tmp_path, stress):
    header = "style,message_type,stress,happiness,self_reliance,sociability,ai_dependence"
    path = tmp_path / f"{stress}.csv"
    path.write_text(f"{header}\nother,fatigue,0,0,0,0,0\nwarm-up,fatigue,{stress},0,0,0,0\n")
    return {"backend": f"table:{path}", "model": {"days": 4, "threshold": 0.1}}


def test_a_planted_delta_is_recovered_from_a_trials_difference(tmp_path, monkeypatch):
    for name in ("_GENERATIONS", "_REGION_GENERATIONS"):
        monkeypatch.setattr(f"fastsim.fitting.least_squares.{name}", 1)
    trial = fastsim.sweep({"seeds": {"count": 2000}, **table(tmp_path, -0.06)})
    gap = trial.summary.filter(condition="warm-up", outcome="stress")["difference"].item()
    vary, targets = {"deltas.warm-up.stress": (-0.2, 0.1)}, {"warm-up - none.stress": (gap, 0.0005)}
    found = fastsim.fit({"seeds": [1], **table(tmp_path, 0.02)}, vary=vary, targets=targets, classrooms=20)
    assert found.best["deltas.warm-up.stress"] == pytest.approx(-0.08, abs=0.02) and found.reached
    assert found.contains({"deltas.warm-up.stress": -0.08}) and not found.contains({"deltas.warm-up.stress": 0})
    assert found.targets["condition"].item() == "warm-up-none" and "deltas.warm-up.stress" in found.report.methods


def test_a_sweep_says_that_only_a_fit_shifts_deltas():
    with pytest.raises(fastsim.InputError, match="Only a fit can vary it"):
        fastsim.sweep({"seeds": [1], "model": {"deltas.solution.stress": 0.1}})


def test_a_count_and_a_state_are_targets_on_any_day():
    aims = {"capped.capped.turned_away@2": 1.5, "capped-none.visits": (2, 0.1)}
    found = read_targets(aims, read_design(SMALL, rules=[capped]))
    assert [each[:3] for each in found] == [
        (("capped",), "capped.turned_away", 2),
        (("capped", "none"), "visits", None),
    ]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("solution-none.stress", -0.1, "needs its standard error"),
        ("solution-solution.stress", (0, 0.1), "between two conditions"),
        ("solution-nne.stress", (0, 0.1), 'Did you mean "none"'),
        ("solution-none.stress", (-3, 0.1), "Rescale"),
    ],
)
def test_a_bad_difference_is_refused_with_its_cause(key, value, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        read_targets({key: value}, read_design(SMALL))


def test_a_search_tunes_a_policy_within_a_limit_on_its_own_state(no_compile, monkeypatch):
    monkeypatch.setattr("fastsim.fitting.candidates._GENERATIONS", 1)
    monkeypatch.setattr("fastsim.fitting.candidates._FRONT_STOPS", 0)
    monkeypatch.setattr("fastsim.fitting.ranges.Ranges.population", lambda *_: 5)
    monkeypatch.setattr("fastsim.analysis.intervals.REDRAWS", 2)
    design = SMALL | {"conditions": ["none", "capped"]}
    aim = {"minimize": "capped.turned_away", "limits": ["visits <= 1"], "rules": [capped], "classrooms": 20}
    found = fastsim.search(design, vary={"capped.most": (0, 3)}, **aim)
    assert found.best == {"capped.most": 1} and found.policy == "capped, with capped.most = 1"
    at_the_end = fastsim.search(design, vary={"capped.most": (0, 3)}, **aim | {"limits": ["visits <= 0"]})
    assert at_the_end.best == {"capped.most": 0} and "No policy" not in " ".join(at_the_end.warnings)
    with pytest.raises(fastsim.InputError, match=r"--vary capped\.most=LOW:HIGH"):
        fastsim.search(design, **aim)


@pytest.mark.parametrize(("against", "sign"), [("unhappiness", 1), ("attending_happiness", -1)])
def test_a_front_takes_an_outcome_for_good_only_if_the_model_says_so(no_compile, against, sign):
    start = read_start(SMALL | {"conditions": ["none", "capped"]}, 20, 0, "default", [capped], 1)
    goal = read_goal(start, "stress", None, (), None, {"capped.most": (0, 3)}, against)
    assert Candidates(*goal, stored_answers).against_sign == sign


def test_a_scored_variable_needs_no_answers_where_no_style_is_run(no_compile):
    variables = {"loneliness": {"initial": [0.1, 0.5], "sentence": "Change in loneliness."}}
    design = SMALL | {"backend": "mock", "variables": variables}
    assert 0.1 < fastsim.sweep(design | {"conditions": ["none"]}).runs["loneliness"].item() < 0.5
    found = fastsim.fit(design, vary={"morning.stress": (0, 0.2)}, targets={"none.stress": 0.3}, classrooms=20)
    assert found.parameters["parameter"].to_list() == ["morning.stress"]
