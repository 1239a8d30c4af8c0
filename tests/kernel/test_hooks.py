"""Users' rules and students' own values, in each form of the kernel against the reference."""

from pathlib import Path

import numpy as np
import pytest

from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.reference_runs import run_in_python
from tests.fakes.commands import run_python
from tests.kernel.every_rule import design_with, job_with, slowed_rules

ON_THE_SIMULATOR = """
from fastsim.kernel.gpu import run_on_gpu
from tests.kernel import test_hooks, test_rule_faults

test_hooks.agrees(run_on_gpu, ["ties", "days", "students"], seeds=[1], grid={}, arms={})
test_rule_faults.check_faults(test_rule_faults.with_these_rules, "cuda")
"""


def agrees(simulate, record, **changes):
    job = job_with(**changes)._replace(record=frozenset(record))
    (output, events), (expected, expected_events) = simulate(job), run_in_python(job)
    for ours, theirs in zip((*output[:-1], events), (*expected[:-1], expected_events), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    rows = zip(job.extension.outcomes, output.runs[-job.extension.counters :], strict=False)
    untested = [name for name, row in rows if not row.any()]
    assert untested == ["simple.spared", "simple.hidden", "general.fired"], "test_rule_faults.py turns these on"


def test_the_lanes_give_the_references_rows():
    agrees(run_on_cpu, ["days", "students", "ties"])


def test_single_runs_give_the_references_rows_and_events():
    agrees(run_on_cpu, ["events"], stream="paper")


def test_the_cuda_simulator_gives_the_references_rows_and_stops_at_the_same_lines():
    pytest.importorskip("numba_cuda")
    done = run_python("-c", ON_THE_SIMULATOR, NUMBA_ENABLE_CUDASIM="1")
    assert done.returncode == 0, done.stderr


def test_only_rules_that_call_a_function_leave_the_lanes_and_the_line_is_logged():
    slowed = slowed_rules(design_with().extension)
    causes = {
        "rumour": "range(3)",
        "general": "int(",
        "burden": "squashed(",
        "sting": "squashed(",
        "fickle": "squashed(",
    }
    assert slowed.keys() == causes.keys()
    for name, cause in causes.items():
        file, _, line = slowed[name].partition(", line ")
        assert cause in Path(__file__).with_name(file).read_text("utf-8").splitlines()[int(line) - 1]
