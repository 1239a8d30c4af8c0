import pytest

import fastsim
from fastsim.execution import resimulate
from fastsim.execution.resimulate import simulate_stored
from fastsim.results.result import design_of, internals

DESIGN = {"seeds": [1, 2], "conditions": ["none", "affirming"], "model": {"days": 10}, "record": ["consultations"]}


def test_a_stored_design_gives_its_own_rows_again():
    result = fastsim.sweep(DESIGN, backend="mock", samples=2)
    again = simulate_stored(result, design_of(result)).as_result()
    assert len(result.consultations)
    assert again.runs.equals(result.runs)
    assert again.consultations.equals(result.consultations)


def test_a_larger_class_gets_a_table_of_its_own_and_refuses_the_smaller_one():
    result = fastsim.sweep(DESIGN)
    design = design_of(result)
    larger = design.changed(parameters=design.parameters | {"students": 30})
    direct = fastsim.sweep(DESIGN | {"model": {"days": 10, "students": 30}})
    assert simulate_stored(result, larger).as_result().runs.equals(direct.runs)
    with pytest.raises(ValueError, match="fewer messages"):
        simulate_stored(result, larger, internals(result).answer_index.table())


def test_results_of_other_rules_are_never_run_again(monkeypatch):
    result = fastsim.sweep(DESIGN)
    monkeypatch.setattr(resimulate, "RULES_VERSION", 1)
    with pytest.raises(fastsim.InputError, match="version 2 of the rules, and this fastsim has version 1"):
        fastsim.replay(result)
    assert set(fastsim.intervals(result)["method"]) == {
        "classrooms only: these runs were made by another version of the rules"
    }
