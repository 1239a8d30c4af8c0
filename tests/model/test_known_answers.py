"""The study's no-AI runs, and two runs of an independent port, from the compiled kernel on the paper stream."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import Job
from fastsim.model.schema import RUN_COLUMNS, VARIABLES
from tests.kernel.classrooms import points_of, runs_of, table_by_type

STUDY = pl.read_csv(Path(__file__).parents[2] / "fastsim/study/data/ten_classrooms.csv")


def exactly(expected):
    return pytest.approx(expected, abs=1e-12, rel=0)


def test_seed_42_without_ai():
    result = fastsim.run(seed=42, conditions=["none"], stream="paper", record=["days", "events"])
    days, row = result.days.select(VARIABLES), result.runs.row(0, named=True)
    assert days.row(0) == exactly(
        (0.25213087682721913, 0.5519624678091514, 0.5095584534304789, 0.5102759125147667, 0.1159630662357678)
    )
    assert days.row(1)[:2] == exactly((0.2791308768272192, 0.5409624678091515))
    assert days.row(50) == exactly(
        (0.485430699062874, 0.617974326483316, 0.7813871546871305, 0.6382759125147668, 0.11496306623576782)
    )
    assert tuple(row[name] for name in VARIABLES) == days.row(50)
    assert row["closeness"] == exactly(0.2766218213638853)
    counts = {"absent": 2, "first_absence_day": 29, "discord_pairs": 22, "agent_days": 964, "chats": 404, "awkward": 0}
    counts |= {
        "quarrels": 51,
        "troubles": 164,
        "triggers": 273,
        "confidings": 161,
        "reconciliations": 1,
        "bottled": 111,
    }
    assert {name: row[name] for name in counts} == counts
    gains = result.events.select("nominal_self_reliance", "applied_self_reliance").sum().row(0)
    assert gains == pytest.approx((6.610, 5.437), abs=5e-4)


def test_a_class_of_four():
    row = fastsim.run(seed=42, students=4, conditions=["none"], stream="paper").runs.row(0, named=True)
    assert (row["stress"], row["happiness"]) == exactly((0.6491230726019602, 0.6184088532947523))
    assert (row["awkward"], row["reconciliations"], row["absent"]) == (8, 4, 1)


def test_a_counselor_with_fixed_deltas():
    deltas = {
        "dependence": (-0.2, 0, -0.25, -0.2, 0.4),
        "relationship": (0.1, -0.2, -0.1, -0.2, 0.2),
        "fatigue": (-0.1, 0.05, 0, 0, 0.15),
    }
    output, _ = run_on_cpu(Job(runs_of((42, 0, 0, 0)), points_of({}), table_by_type(deltas), stream="paper"))
    row = dict(zip(RUN_COLUMNS, output.runs[:, 0], strict=True))
    assert (row["stress"], row["ai_dependence"]) == exactly((0.4825614958178065, 0.5924252276746661))
    assert [row["absent"], *(row[f"{kind}_consultations"] for kind in deltas)] == [8, 33, 20, 8]


def test_the_studys_ten_classrooms_without_ai():
    runs = fastsim.sweep({"seeds": {"first": 41, "count": 10}, "conditions": ["none"], "stream": "paper"}).runs
    study = STUDY.filter(condition="none").drop("condition")
    np.testing.assert_allclose(runs.select(study.columns).to_numpy(), study.to_numpy(), atol=5e-4 + 1e-12, rtol=0)


def test_the_main_job_lands_near_the_studys_means(tmp_path):
    runs = fastsim.sweep(Path(__file__).parents[2] / "examples/study.toml", out=tmp_path).runs.filter(arm="default")
    assert len(runs) == 14_000
    ours, theirs = (
        frame.select(STUDY.columns).group_by("condition").mean().sort("condition") for frame in (runs, STUDY)
    )
    for outcome in STUDY.columns[2:]:
        assert (ours[outcome] - theirs[outcome]).abs().max() < (1.2 if outcome == "absent" else 0.07)
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    for (condition, *own), (_, *study) in zip(*(frame.drop("seed").rows() for frame in (ours, theirs)), strict=True):
        cells = [f"{a:.{n}f} ({b:.{n}f})" for a, b, n in zip(own, study, (3, 3, 3, 3, 1), strict=True)]
        assert f"| {condition} | {' | '.join(cells)} |" in readme
