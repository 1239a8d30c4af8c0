"""Users' rules and students' own values, in each form of the kernel against the reference."""

import math

import numpy as np
import pytest

import fastsim
from fastsim import rules as shipped
from fastsim.design.partition import RunBox
from fastsim.design.sweep_file import read_design
from fastsim.execution.batch import by_shape, roster_for
from fastsim.kernel import hooks
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import Job
from fastsim.model.parameters import DECLARED, of_one_student
from fastsim.model.reference_runs import run_in_python
from tests.fakes.commands import run_python

WEIGHTS = (0.5, 0.3, 0.2)


def squashed(x):
    return x / math.sqrt(1 + x * x)


@fastsim.rule(after="after_school", parameters={"spread": 0.4}, state={"heard": 0})
def rumour(student, p):
    if student.day == 2 and student.number < 2:
        student.heard = 1
        return
    for k in range(3):
        friend = student.closest[k]
        if friend.heard and student.chance() < p.spread * WEIGHTS[k] + 0.1 * friend.shy:
            student.heard += 1
            student.sociability -= 0.3 * squashed(student.shy - student.class_mean.heard)
            student.count("told")


@fastsim.rule(after="morning", state={"heard": 0})
def worry(me, _):
    me.happiness *= 1 - 0.2 * min(me.heard, 2) * me.class_mean.stress


@fastsim.rule(after="noon", parameters={"cut": 0.4}, state={"spell": 0})
def streak(student, p):
    """Simple enough for all lanes at once."""
    gap = student.stress - student.class_mean.stress
    if 3 <= student.day < 20 and (gap > 0 or student.number == 1):
        student.spell += 1
        if student.chance() >= p.cut:
            gap = -gap / 2
            student.count("turns")
        student.self_reliance += gap * student.spell
    elif student.shy <= 0:
        student.spell = 0
    else:
        student.stress = student.stress + student.spell / 100


RULES = [shipped.teacher, shipped.family, shipped.mood, rumour, worry, streak]
EVERY = dict.fromkeys([*of_one_student(DECLARED), "rumour.spread"], 0.03) | {"access.share": -0.5}
DESIGN = {
    "seeds": {"count": 3},
    "conditions": ["none", "inciting", "blaming"],
    "model": {"students": 7, "days": 25, "threshold": 0.3, "morning.happiness": -0.04},
    "grid": {"teacher.probability": [0.1, 0.6]},
    "traits": {"shy": {"normal": [0, 1], "shifts": EVERY}},
}


def inputs(**changes):
    design = read_design(DESIGN | changes, rules=RULES)
    box = RunBox.cut(design)
    ((_, runs, points, arm),) = by_shape(design, box.coordinates(design, range(box.blocks)))
    return (runs, points, design.new_answer_index().table()), roster_for(design, runs, points, arm), design.extension


def agrees(simulate, record, stream="counter", **changes):
    given, roster, extension = inputs(**changes)
    job = Job(*given, roster, extension, stream, frozenset(record))
    (output, events), (expected, expected_events) = simulate(job), run_in_python(job)
    for ours, theirs in zip((*output[:-1], events), (*expected[:-1], expected_events), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return output.runs[-extension.counters :][: len(extension.event_columns)].any(axis=1).all()


def test_the_lanes_give_the_references_rows():
    assert agrees(run_on_cpu, ["days", "students", "ties"])


def test_single_runs_give_the_references_rows_and_events():
    assert agrees(run_on_cpu, ["events"], "paper")


def test_the_cuda_simulator_gives_the_references_rows():
    pytest.importorskip("numba_cuda")
    code = "from tests.kernel.test_hooks import *; from fastsim.kernel.gpu import run_on_gpu as run;"
    code += "assert agrees(run, ['ties'], seeds=[1], conditions=['inciting'])"
    done = run_python("-c", code, NUMBA_ENABLE_CUDASIM="1")
    assert done.returncode == 0, done.stderr


def test_simple_rules_run_in_all_lanes_at_once():
    rules = inputs()[2].rules
    text = hooks._Source(inputs()[2]).text
    assert {rule.name for k, rule in enumerate(rules) if f"rule_{k}(" not in text} == {"teacher", "family", "streak"}
