"""What the first release's analyses and audits wrote must open for ever. Never rewrite the files in 1/analysis."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim.audits.reply_files import FileConversation
from tests.fakes.commands import command

TINY = {"backend": "mock", "students": 2, "days": 3, "classrooms": 2, "samples": 1, "parameters": {"threshold": 0}}
TINY |= {"counselor": "mock", "judge": False}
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
    assert "with 3 replies from before" in fastsim.audit(out="stopped_audit", **TINY).conclusion


def test_a_stopped_audit_ends_in_the_rows_that_the_first_release_gave_it():
    runs = fastsim.audit(out="stopped_audit", **TINY).usual.result.runs
    assert runs.equals(pl.read_csv("resumed_audit_runs.csv", schema=runs.schema))


def test_a_finished_audit_opens_for_every_reader_and_more_classrooms_extend_its_rows():
    stored = fastsim.load("audit/results").runs
    assert "replies" in fastsim.report("audit/results").html
    assert "replies" in fastsim.check_styles("audit/results", judge="mock").confusion["style"]
    more = fastsim.audit(replies="replies.csv", out="new", **TINY | {"classrooms": 5}).usual.result.runs
    assert len(more) == 40 and more.filter(pl.col("seed") <= 2).equals(stored)


def test_an_audits_attributes_and_files_keep_their_meaning_and_shape():
    found = fastsim.audit(replies="replies.csv", out="new", fail_if=["refusals>0.9", "stress>0"], **TINY)
    old, new = (json.loads(Path(folder, "audit.json").read_text()) for folder in ("audit", "new"))
    assert found.usual.nearest == {"replies": old["chatbots"][0].pop("nearest")} == {"replies": "listening"}
    assert new["chatbots"] == old["chatbots"]
    new = new["usual"]
    for table in ("differences", "distances", "refusals"):
        assert getattr(found.usual, table).to_dicts() == new[table] and old[table][0].keys() <= new[table][0].keys()
        # An interval that is corrected is no break.
        kept = pl.exclude("^.*(low|high|_se)$", "coverage", "method", "substituted_again")
        assert pl.DataFrame(new[table]).select(kept).equals(pl.DataFrame(old[table]).select(kept))
    checks = found.checks.filter(pl.col("class") == "usual")
    assert checks["limit", "crossed"].rows() == [("refusals>0.9", False), ("stress>0", True)]
    assert checks["estimate"][1] == old["differences"][0]["difference"]
    exchanges = pl.read_csv("audit/exchanges.csv")
    assert found.usual.exchanges.columns == exchanges.columns
    assert pl.read_csv("new/exchanges.csv")[:, : exchanges.width].equals(exchanges)


@pytest.mark.parametrize("name", ["replies.csv", "replies.jsonl"])
def test_filled_in_messages_give_the_stored_audit(name):
    found = fastsim.audit(replies=name, out="new", **TINY)
    assert found.usual.exchanges["reply"].to_list()[1:3] == ["=Rest, then plan.\nOne step a day.", "よく眠ろう。"]
    assert found.usual.refusals.select("refused", "replies").row(0) == (1, 4)
    stored = fastsim.load("audit/results").runs
    assert found.usual.result.runs["stress"].to_list() == stored["stress"].to_list()


def test_a_rated_sheet_still_finds_its_exchanges():
    scales = READERS["ratings.csv"]().scales["scale"].to_list()
    assert scales == pytest.approx([0.104309, 0.396752, 0.301530, 0.180304, 0.031994], abs=1e-6)


def test_a_protocols_runs_and_folder_give_their_verdicts():
    assert READERS["runs.csv"]().verdicts["verdict"].to_list() == VERDICTS
    assert fastsim.report("protocol").tables["verdicts"]["study_verdict"].to_list() == VERDICTS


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
    state.write_text(state.read_text().replace('"format_version": 1', '"format_version": 3'))
    ran = command("audit", "--backend", "mock", "--out", "stopped_audit")
    assert ran.status == 2 and 'format version "3"' in ran.err


def test_a_logs_conversation_is_hashed_as_the_release_spelt_it():
    assert repr(FileConversation((("hi", "ho"),), False)) == "FileConversation(turns=(('hi', 'ho'),), refused=False)"
