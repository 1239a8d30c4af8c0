"""Whole sweeps with rules at Python's corners, in the forms of the kernel that test_hooks.py compiles."""

import inspect
import runpy

import numpy as np
import pytest

import fastsim
from fastsim.design.partition import RunBox
from fastsim.design.sweep_file import read_design
from fastsim.execution.batch import Batch
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model import reference_rules
from fastsim.model.extension import Extension
from fastsim.model.reference_runs import run_in_python
from tests.kernel import corner_rules
from tests.kernel.every_rule import MODEL, design_with, job_with, slowed_rules

FAULTS = [
    ({"pair.case": 1}, "(friend.day - 2)", "ZeroDivisionError: .* on day 2"),
    ({"pair.case": 2}, "friend.day * 10", "closeness is set to a value that is not a finite number"),
    ({"ties.by": 1e200}, "other.closeness *=", "closeness is set to a value that is not a finite number"),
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


def with_every_rule(**keys):
    return lambda model: design_with(seeds=[4], model=MODEL | model, grid={}, **keys)


def with_these_rules(model):
    """For the CUDA simulator, which compiles nothing and is slow."""
    rules = [corner_rules.simple, corner_rules.general, corner_rules.pair, corner_rules.ties]
    return read_design({"seeds": [4], "conditions": ["none"], "model": model}, rules=rules)


def simulated(design_for, device, **model):
    design = design_for({"days": 3, "students": 5} | model)
    box = RunBox.cut(design)
    return Batch(design, box.coordinates(design, range(box.blocks)), design.new_answer_index().table(), device)


def check_faults(design_for, device):
    lines = inspect.getsource(corner_rules).splitlines()
    for model, text, cause in FAULTS:
        line = 1 + next(k for k, each in enumerate(lines) if text in each)
        with pytest.raises(fastsim.InputError, match=rf"^corner_rules.py, line {line}: {cause}.* seed 4\.$"):
            simulated(design_for, device, **model)
    for by in (0, 1):
        batch = simulated(design_for, device, **{"simple.by": by})
        runs = dict(zip(batch.design.run_columns, batch.finals(), strict=False))
        assert (runs["simple.spared"] == runs["agent_days"] * (by == 0)).all()
        assert runs["rounded"] == pytest.approx(2.67 / 10, abs=1e-15)


@pytest.mark.parametrize("keys", [{}, {"stream": "paper", "record": ["events"]}], ids=["in lanes", "alone"])
def test_a_sweep_stops_where_python_would_and_only_there(keys):
    check_faults(with_every_rule(**keys), "cpu")


def test_generated_rules_in_all_lanes_give_the_values_and_faults_of_the_users_function(monkeypatch):
    grid = {"probe.case": list(range(corner_rules.CASES)), "probe.x": [0, 1, -2, 0.3, 2, -0.5, 7, 0.5]}
    job = job_with(seeds=[1], model=MODEL | {"days": 2, "students": 3}, grid=grid, arms={})
    call, own = reference_rules._call, corner_rules.plain_probe
    monkeypatch.setattr(
        reference_rules,
        "_call",
        lambda rule, given, when: own(*given) if rule.name == "probe" else call(rule, given, when),
    )
    ours = run_on_cpu(job)[0].runs
    assert 0 < np.count_nonzero(ours[-1]) < len(job.runs)
    for k in range(len(job.runs)):
        alone = job._replace(runs=job.runs[k : k + 1], roster=job.roster._replace(classrooms=job.roster.classrooms[:1]))
        if ours[-1, k]:
            with pytest.raises(ZeroDivisionError):
                run_in_python(alone)
        else:
            np.testing.assert_array_equal(ours[:, k], run_in_python(alone)[0].runs[:, 0])


@pytest.mark.parametrize(
    "line",
    [
        "z = student.day * 999_999_999 * 999_999_999",
        "if p.x > 0: z = 1",
        "for friend in student.classmates: z = 1",
        "z = 1\n    for friend in student.classmates: z *= 3",
        "z = 1\n    for friend in student.classmates: z += z",
    ],
)
def test_what_floats_in_lanes_cannot_show_runs_lane_by_lane(tmp_path, line):
    (tmp_path / "mine.py").write_text(f"def probe(student, p):\n    {line}\n    student.stress = z\n", "utf-8")
    rule = fastsim.rule(after="night", parameters={"x": 0})(runpy.run_path(str(tmp_path / "mine.py"))["probe"])
    assert list(slowed_rules(Extension((rule,)))) == ["probe"]
