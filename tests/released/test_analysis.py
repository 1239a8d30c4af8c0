"""What the first release's analyses and audits wrote must open for ever. Never rewrite the files in 1/analysis."""

import shutil
from pathlib import Path

import pytest

import fastsim
from tests.fakes.commands import command

TINY = {"backend": "mock", "students": 2, "days": 3, "classrooms": 2, "samples": 1, "parameters": {"threshold": 0}}
VERDICTS = ["robust"] * 4 + ["descriptive"]
READERS = {
    "replies.csv": lambda: fastsim.audit(replies="replies.csv", out="new", **TINY),
    "ratings.csv": lambda: fastsim.calibrate("audit/results", ratings="ratings.csv"),
    "runs.csv": lambda: fastsim.robustness(runs="runs.csv"),
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "1" / "analysis", tmp_path / "copy"))


def test_a_finished_audit_replays_and_is_never_used_again():
    assert fastsim.replay("audit/results").matches
    assert "this is an audit. Name its result folder" in command("report", "audit").err
    with pytest.raises(fastsim.InputError, match="this audit was finished at 2026-12-25"):
        fastsim.audit(out="audit", **TINY)


def test_a_stopped_audit_goes_on_with_its_replies():
    assert "with 3 replies from before" in fastsim.audit(out="stopped_audit", **TINY).warnings[0]


@pytest.mark.parametrize("name", ["replies.csv", "replies.jsonl"])
def test_filled_in_messages_give_the_stored_audit(name):
    found = fastsim.audit(replies=name, out="new", **TINY)
    assert found.exchanges["reply"].to_list()[1:3] == ["=Rest, then plan.\nOne step a day.", "よく眠ろう。"]
    assert found.refusals.select("refused", "replies").row(0) == (1, 4)
    stored = fastsim.load("audit/results").runs
    assert found.result.runs["stress"].to_list() == stored["stress"].to_list()


def test_a_rated_sheet_still_finds_its_exchanges():
    scales = READERS["ratings.csv"]().scales["scale"].to_list()
    assert scales == pytest.approx([0.104309, 0.396752, 0.301530, 0.180304, 0.031994], abs=1e-6)


def test_a_protocols_runs_and_folder_give_their_verdicts():
    assert READERS["runs.csv"]().verdicts["verdict"].to_list() == VERDICTS
    assert fastsim.report("protocol").tables["verdicts"]["verdict"].to_list() == VERDICTS


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("same_columns", [True, False])
def test_a_newer_sheet_is_refused_by_name(name, same_columns):
    header = Path(name).read_text(encoding="utf-8-sig").splitlines()[0] if same_columns else "format,other"
    row = ",".join("2" if column == "format" else "0" for column in header.split(","))
    Path(name).write_text(f"{header}\n{row}\n", encoding="utf-8")
    with pytest.raises(fastsim.InputError, match=rf'{name}, line 2: "format" is "2", .* Upgrade fastsim'):
        READERS[name]()


def test_a_newer_audit_is_refused_by_name():
    state = Path("stopped_audit/audit.json")
    state.write_text(state.read_text().replace('"format_version": 1', '"format_version": 2'))
    ran = command("audit", "--backend", "mock", "--out", "stopped_audit")
    assert ran.status == 2 and 'format version "2"' in ran.err
