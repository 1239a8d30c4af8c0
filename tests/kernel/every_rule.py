"""One design with rules of every kind and students' own values, so that many tests share its forms of the kernel."""

from pathlib import Path
from unittest import mock

from fastsim import rules as shipped
from fastsim.design.partition import RunBox
from fastsim.design.sweep_file import read_design
from fastsim.execution.batch import by_shape, job_for
from fastsim.kernel import hooks
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED, of_one_student
from tests.kernel import corner_rules, own_rules

RULES = [
    rule for module in (shipped, own_rules, corner_rules) for rule in vars(module).values() if isinstance(rule, Rule)
]
EVERY = dict.fromkeys([*of_one_student(DECLARED), "rumour.spread", "capped.most", "bully.courage"], 0.03) | {
    "access.share": -0.5
}
MODEL = {"students": 7, "days": 25, "threshold": 0.3, "initial.ai_dependence": [0.2, 0.5], "weekend_days": 1}
DESIGN = {
    "seeds": {"count": 3},
    "backend": f"table:{Path(__file__).with_name('lonely.csv')}",
    "conditions": ["none", "inciting", "capped", "fickle"],
    "model": MODEL | {"quarrel.probability": 0.1, "absence.return_probability": 0.3, "holiday_start": 10},
    "grid": {"holiday_days": [0, 3]},
    "arms": {"calm": {"peer_effects": False, "evaluator_scale": 0.7, "teacher.probability": 0.6}},
    "traits": {"shy": {"normal": [0, 1], "shifts": EVERY}},
    "variables": {"lonely": {"initial": [0.1, 0.6], "sentence": "Change in loneliness."}},
}


def design_with(**changes):
    design = read_design(DESIGN | changes, rules=RULES)
    assert design.extension == read_design(DESIGN, rules=RULES).extension, "this would be another compile"
    return design


def job_with(**changes):
    design = design_with(**changes)
    box = RunBox.cut(design)
    ((_, runs, points, arm),) = by_shape(design, box.coordinates(design, range(box.blocks)))
    return job_for(design, runs, points, arm, design.new_answer_index().table())


def slowed_rules(extension):
    """The names of those that the user is told run lane by lane, each with the line that is blamed."""
    with mock.patch("logging.Logger.info") as told, mock.patch("fastsim.kernel.jit.check"):
        hooks._Source(extension)
    return {name: line for _, line, name in (call.args for call in told.mock_calls)}
