import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.app.event_text import entries
from fastsim.app.network import network_on, network_svg, parting_day
from fastsim.design.sweep_export import DETAIL
from fastsim.model.parameters import Parameters
from fastsim.model.reference import Classroom
from fastsim.model.schema import EVENTS, VARIABLES


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"students": 4},
        {"parameters": {"absence.return_probability": 0.3}},
        {"parameters": {"peer_effects": False}},
        {"parameters": {"initial.closeness": [0.9, 1]}},
    ],
)
def test_every_days_network_agrees_with_that_days_row(options):
    result = fastsim.run(conditions=["inciting"], record=DETAIL, **options)
    for row in result.days.iter_rows(named=True):
        network = network_on(result, "inciting", row["day"])
        size = len(network.closeness)
        assert network.closeness.sum() / (size * (size - 1)) == pytest.approx(row["closeness"], abs=1e-12)
        assert (len(network.discord), len(network.absent)) == (row["discord_pairs"], row["absent"])
        assert network.consulted_today == set(result.consultations.filter(day=row["day"])["student"])


def test_a_rosters_ties_are_the_networks(tmp_path):
    roster, ties = fastsim.export_roster(tmp_path, seed=7, students=5)
    result = fastsim.run(conditions=["none"], roster=roster, ties=ties, record=DETAIL)
    assert network_on(result, "none", 50).closeness.sum() / 20 == pytest.approx(result.runs["closeness"].item())


def test_each_tie_and_each_discord_is_the_references():
    classroom = Classroom(Parameters(students=4), 42)
    classroom.run()
    assert classroom.counts["reconciliations"]
    network = network_on(fastsim.run(conditions=["none"], students=4, record=DETAIL), "none", 50)
    np.testing.assert_allclose(network.closeness, classroom.closeness, rtol=0, atol=1e-12)
    assert network.discord == {(i, j) for i, foes in enumerate(classroom.foes) for j in foes if i < j}


def test_conditions_part_on_the_first_day_that_a_student_differs():
    result = fastsim.run(record=DETAIL)
    none, affirming = (result.students.filter(condition=name) for name in ("none", "affirming"))
    differs = pl.any_horizontal(none[name] != affirming[name] for name in VARIABLES)
    assert parting_day(result, "none", "affirming") == none.filter(differs)["day"].min() > 1
    assert parting_day(result, "none", "none") is None
    assert parting_day(fastsim.run(parameters={"threshold": 2}, record=DETAIL), "none", "blaming") is None


@pytest.mark.parametrize("students", [1, 2, 200])
def test_a_class_of_any_size_is_drawn(students, no_compile):
    result = fastsim.run(conditions=["none"], students=students, days=2, record=DETAIL)
    for names in (list(map(str, range(students))), ["<circle"] * students):
        assert network_svg(network_on(result, "none", 2), names, has_counselor=False).count("<circle") == students


def test_the_diary_has_words_for_every_event():
    result = fastsim.run(conditions=["affirming"], students=6, days=200, seed=3, record=DETAIL)
    told = entries(result, "affirming")
    assert len(told) == len(result.events)
    assert {entry.event for entry in told} <= set(EVENTS)
    assert {entry.phase for entry in told} == {"Morning", "Noon", "After school", "Night"}
    assert not [entry for entry in told if "None" in entry.sentence]
