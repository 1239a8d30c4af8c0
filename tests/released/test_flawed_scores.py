"""A folder of version 1 of the rules. One of its answers lacks a score, and one gives stress -10."""

import json
import shutil
from pathlib import Path

import pytest

import fastsim
from fastsim.results.result import design_of
from tests.fakes.commands import command

pytestmark = pytest.mark.usefixtures("no_compile")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "2/flawed_scores/sweep", tmp_path / "sweep")


def test_it_opens_and_replays_with_its_scores_as_they_were_applied(folder):
    result = fastsim.load(folder)
    assert result.runs.select("missing_fields", "out_of_range", "valid").row(-1) == (1, 1, True)
    assert result.exchanges["raw_stress"].min() == result.turns["raw_stress"].min() == -10
    assert fastsim.replay(folder).mismatches == []
    (warning,) = fastsim.report(result).warnings
    assert warning.startswith("2 stored answer(s) lack a score")


def test_its_own_answers_are_no_scores_in_a_rescoring_which_keeps_its_classes(folder, tmp_path):
    command("rescore", str(folder), "--evaluator", f"recorded:{folder}", "--out", str(tmp_path / "new"))
    new = fastsim.load(tmp_path / "new")
    assert sorted(new.exchanges["failure"].drop_nulls()) == [
        "unusable: h_real_delta is missing",
        "unusable: stress_delta is -10, outside ±0.5",
    ]
    assert new.runs.select("missing_fields", "out_of_range", "valid").row(-1) == (0, 0, False)
    assert design_of(new).rules_version == json.loads((folder / "manifest.json").read_text())["design"]["rules_version"]
    assert fastsim.replay(new).matches
