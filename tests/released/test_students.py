"""A folder with rules, traits, a roster's own values and a network, as its release stored it."""

import shutil
from pathlib import Path

import fastsim
from tests.fakes.commands import command

RULES = [f"fastsim.rules:{name}" for name in ("teacher", "family", "mood")]


def test_it_opens_replays_and_is_still_its_sweep_files_design(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "2/students", tmp_path / "students")
    assert fastsim.load(stored / "sweep").runs["teacher.talks"].sum() > 0
    assert fastsim.replay(fastsim.load(stored / "sweep", rules=RULES)).mismatches == []
    assert fastsim.sweep(stored / "sweep.toml", out=stored / "sweep", rules=RULES).invocation["runs"] == 0
    assert (
        "teacher.talks"
        in command("sweep", stored / "sweep.toml", "--out", stored / "sweep", *(f"--rule={r}" for r in RULES)).out
    )
