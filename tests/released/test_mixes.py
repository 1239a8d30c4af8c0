"""A folder that varies a mix's weight and switch day, with a scale for one variable, as its release stored it."""

import shutil
from pathlib import Path

import fastsim


def test_it_opens_replays_and_is_still_its_sweep_files_design(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "2/mixes", tmp_path / "mixes")
    runs = fastsim.load(stored / "sweep").runs.filter(condition="late", seed=1)
    assert runs["mixes.late.switch_day"].to_list() == [4, 4, 9, 9] and runs["stress"].n_unique() == 3
    assert fastsim.replay(stored / "sweep").mismatches == []
    assert fastsim.sweep(stored / "sweep.toml", out=stored / "sweep").invocation["runs"] == 0
