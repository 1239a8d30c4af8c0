"""Whole sweeps with rules at Python's corners. Parameters choose the case, so each form is compiled once."""

import inspect
import math
import random
import runpy

import numpy as np
import pytest

import fastsim
from fastsim.design.partition import RunBox
from fastsim.design.sweep_file import read_design
from fastsim.execution.batch import Batch, by_shape, job_for
from fastsim.kernel import hooks
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model import reference_rules
from fastsim.model.reference_runs import run_in_python
from tests.fakes.commands import run_python


@fastsim.rule(after="morning", parameters={"case": 0, "by": 1})
def simple(student, p):
    if p.case == 1:
        student.stress += 0.1 / (student.day - 2)
    if p.by == 0 or 0 < p.by < 1 / p.by or (p.by > 0 and 1 / p.by > 5):
        student.count("spared")
    if p.case == 2 and 1 / p.by > 0:
        student.count("hidden")
    if p.case == 3:
        student.happiness = p.by * p.by


def root(x):
    return math.sqrt(x)


@fastsim.rule(after="night", parameters={"case": 0})
def general(student, p):
    if p.case == 1 and student.day % int(p.case - 1) == 0:
        student.count("fired")
    elif p.case == 2:
        student.stress = max(0, min(1, root(-1)))
    elif p.case == 3:
        student.stress = student.closest[student.day].stress
    elif p.case == 4:
        student.stress = 1 << (21 * student.day) > 0
    if p.case != 5:
        late = round(2.675, 2)
    student.happiness = late / 10
    while p.case == 6:
        student.stress += 1 // (student.day - 1)


FAULTS = [
    ({"simple.case": 1}, "0.1 / (student", "ZeroDivisionError: .* on day 2"),
    ({"simple.case": 2, "simple.by": 0}, "p.case == 2 and 1 /", "ZeroDivisionError"),
    ({"simple.case": 3, "simple.by": 1e200}, "p.by * p.by", "happiness is set to a value that is not a finite number"),
    ({"general.case": 1}, "% int(", "ZeroDivisionError"),
    ({"general.case": 2}, "math.sqrt(x)", "ValueError"),
    ({"general.case": 3}, "closest[", "IndexError: .* on day 3"),
    ({"general.case": 4}, "1 << (", "this needs .* 64 bits"),
    ({"general.case": 5}, "late / 10", "UnboundLocalError"),
    ({"general.case": 6}, "1 // (", "ZeroDivisionError"),
]
IN_LANES, ALONE = ["none", "inciting", "blaming"], ["none"]


def simulated(conditions, device="cpu", grid=None, **model):
    given = {"seeds": [4], "conditions": conditions, "model": {"days": 3, "students": 5, **model}, "grid": grid or {}}
    design = read_design(given, rules=[simple, general])
    box = RunBox.cut(design)
    batch = Batch(design, box.coordinates(design, range(box.blocks)), design.new_answer_index().table(), device)
    return batch.frames(None)["runs"]


def check_faults(conditions, device):
    lines = inspect.getsource(inspect.getmodule(root)).splitlines()
    for model, text, cause in FAULTS:
        line = 1 + next(k for k, each in enumerate(lines) if text in each)
        with pytest.raises(fastsim.InputError, match=rf"^test_rule_faults.py, line {line}: {cause}.* seed 4\.$"):
            simulated(conditions, device, **model)
    runs = simulated(conditions, device, grid={"simple.by": [0, 1]})
    assert runs["simple.spared"].unique(maintain_order=True).to_list() == [15, 0]
    assert set(runs["happiness_max"]) == {2.67 / 10}


@pytest.mark.parametrize("conditions", [IN_LANES, ALONE])
def test_a_sweep_stops_where_python_would_and_only_there(conditions):
    check_faults(conditions, "cpu")


def test_the_cuda_simulator_stops_at_the_same_lines():
    pytest.importorskip("numba_cuda")
    code = "from tests.kernel.test_rule_faults import *; check_faults(ALONE, 'cuda')"
    done = run_python("-c", code, NUMBA_ENABLE_CUDASIM="1")
    assert done.returncode == 0, done.stderr


def number(rng, depth):
    if not depth:
        return rng.choice(["p.x", "p.x", "student.day", "student.number", "student.stress", "2", "-0.5", "True", "z"])
    return f"({number(rng, depth - 1)} {rng.choice('+-*//')} {number(rng, rng.randrange(depth))})"


def condition(rng, depth):
    if depth:
        return f"({condition(rng, depth - 1)} {rng.choice(['and', 'or'])} {condition(rng, depth - 1)})"
    return "".join(f"{number(rng, 1)} {rng.choice(['<', '<=', '==', '>'])} " for _ in range(rng.randint(1, 2))) + "p.x"


def test_generated_rules_in_all_lanes_give_the_values_and_faults_of_the_users_function(tmp_path, monkeypatch):
    rng, cases = random.Random(3), 8
    text = "def probe(student, p):\n    z = 1\n"
    for k in range(cases):
        text += f"    if p.case == {k}:\n        if {condition(rng, k % 2)}:\n            z = {number(rng, 2)}\n"
    text += "    student.happiness = 0.5 + z / 64\n"
    (tmp_path / "mine.py").write_text(text, "utf-8")
    own = runpy.run_path(str(tmp_path / "mine.py"))["probe"]
    grid = {"probe.case": list(range(cases)), "probe.x": [0, 1, -2, 0.3, 2, -0.5, 7, 0.5]}
    design = read_design(
        {"seeds": [1], "conditions": ALONE, "model": {"days": 2, "students": 3}, "grid": grid},
        rules=[fastsim.rule(after="night", parameters={"case": 0, "x": 0})(own)],
    )
    box, table = RunBox.cut(design), design.new_answer_index().table()
    ((_, runs, points, arm),) = by_shape(design, box.coordinates(design, range(box.blocks)))
    assert "rule_0(" not in hooks._Source(design.extension).text

    def finals(simulate, runs):
        return simulate(job_for(design, runs, points, arm, table))[0].runs

    monkeypatch.setattr(reference_rules, "_call", lambda rule, student, p, when: own(student, p))
    ours = finals(run_on_cpu, runs)
    assert 0 < np.count_nonzero(ours[-1]) < len(runs)
    for k in range(len(runs)):
        if ours[-1, k]:
            with pytest.raises(ZeroDivisionError):
                finals(run_in_python, runs[k : k + 1])
        else:
            np.testing.assert_array_equal(ours[:, k], finals(run_in_python, runs[k : k + 1])[:, 0])


@pytest.mark.parametrize("line", ["z = student.day * 999_999_999 * 999_999_999", "if p.x > 0: z = 1"])
def test_what_floats_in_lanes_cannot_show_runs_lane_by_lane(tmp_path, line):
    (tmp_path / "mine.py").write_text(f"def probe(student, p):\n    {line}\n    student.stress = z\n", "utf-8")
    rule = fastsim.rule(after="night", parameters={"x": 0})(runpy.run_path(str(tmp_path / "mine.py"))["probe"])
    assert "rule_0(" in hooks._Source(read_design({"seeds": [1]}, rules=[rule]).extension).text
