"""A sweep with a rule, a network and a bank with turns, a fit and an audit, as the second release stored them."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.results.result import design_of
from tests.fakes.commands import command

RULES = ["rules.py:nurse"]


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch, no_compile):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "2", tmp_path / "copy") / "together")


@pytest.mark.parametrize("folder", ["sweep", "audit/results", "audit/results-dependent"])
def test_it_replays_to_the_last_bit(folder, in_a_copy):
    result = fastsim.load(folder, rules=RULES)
    assert design_of(result).rules_version == 1 and result.runs["nurse.seen"].sum() > 0
    assert fastsim.replay(result).mismatches == []


def test_a_stopped_sweep_ends_as_it_began_and_a_new_one_seats_the_class_at_random(in_a_copy):
    stored = fastsim.load("sweep")
    assert_frame_equal(fastsim.sweep("sweep.toml", out="stopped", rules=RULES).students, stored.students)
    assert not fastsim.sweep("sweep.toml", out="new", rules=RULES).students.equals(stored.students)


def test_it_extends_as_it_began(in_a_copy):
    before = fastsim.load("sweep").runs
    Path("sweep.toml").write_text(Path("sweep.toml").read_text().replace("count = 3", "count = 5"))
    extended = fastsim.sweep("sweep.toml", out="sweep", rules=RULES)
    assert set(design_of(extended).roster.labels) == {"group", "phone"}, "what it stored stays"
    assert extended.invocation["runs"] == 6 and design_of(extended).rules_version == 1
    assert_frame_equal(extended.runs.filter(pl.col("seed") <= 3), before, check_exact=True)
    assert fastsim.replay(extended).mismatches == []


def test_its_roster_still_splits_it(in_a_copy):
    assert set(fastsim.split(fastsim.load("sweep", rules=RULES), by="group")["group"]) == {"a", "b"}


def test_the_audit_serves_as_the_earlier_one(in_a_copy):
    assert (
        command("audit", "audit.toml", "--no-judge", "--rule", *RULES, "--since", "audit", "--out", "new").status == 0
    )
    changes = json.loads(Path("new/audit.json").read_text())["changes"]
    assert [row["change"] for row in changes if row["class"]] == [0] * 12


def test_the_same_fit_gives_the_stored_tables(monkeypatch):
    monkeypatch.setattr("fastsim.kernel.cpu.FEWEST_GROUPS", 10**9)  # one form of the kernel then serves
    stored = Path(__file__).parent / "2" / "together"
    options = {"vary": {"nurse.chance": (0, 1)}, "targets": {"none.stress": 0.1}, "classrooms": 30}
    found = fastsim.fit(stored / "fit.toml", rules=f"{stored / RULES[0]}", **options)
    for name in ("parameters", "region"):
        assert_frame_equal(
            getattr(found, name), pl.read_csv(stored / f"fitted/{name}.csv"), check_dtypes=False, check_exact=True
        )
