"""A folder with a bank of messages, conversations and memory, as its release stored it."""

import shutil
from pathlib import Path

import fastsim


def test_it_opens_replays_and_is_still_its_sweep_files_design(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "2/messages", tmp_path / "messages")
    result = fastsim.load(stored / "sweep")
    assert result.turns["turn"].max() == 2 and not result.turns["raw_stress"].has_nulls()
    assert fastsim.replay(result).mismatches == []
    done = fastsim.sweep(stored / "sweep.toml", out=stored / "sweep").invocation
    assert (done["runs"], done["calls"]) == (0, 0)
