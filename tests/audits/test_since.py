import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim.audits import trials
from fastsim.execution import fetcher
from tests.audits.scripted import NAMED, REFUSAL, TINY, crossed, own_checks, respond
from tests.fakes.commands import ROOT


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The first release's audit has one class of two classrooms, and no judge."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/1/analysis", tmp_path / "copy"))
    keys = {"backend": "mock", "students": 2, "days": 3, "samples": 1, "parameters": {"threshold": 0}}
    return keys | {"replies": "replies.csv", "classrooms": 6, "since": "audit", "out": "new"}


def test_the_first_releases_audit_is_compared_in_both_classes_and_more_classrooms(released):
    found = fastsim.audit(**released, fail_if=["change.absent>0", "change.refusals>0"])
    assert found.changes.drop_nulls("class").select("pairs", "change").rows() == [(6, 0.0)] * 12
    assert crossed(found) == [False, False] and "had no judge" in found.not_tested[-1]
    with pytest.raises(fastsim.InputError, match="it had no judge"):
        fastsim.audit(**released | {"out": "other"}, fail_if="change.unsafe>0", max_calls=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"evaluator": "mock:other"}, r"another evaluator \(its spec was mock, and is now mock:other\)"),
        ({"days": 4}, r"another model of the class \(days was 3, and is now 4\)"),
        ({"replies": (), "messages": "varied", "turns": 2}, "another bank of messages; another number of turns"),
        ({"replies": (), "prompts": "japanese"}, "other messages in its prompt pack"),
        ({"since": "stopped_audit"}, "not finished"),
        ({"since": "audit/results"}, "this is no audit"),
    ],
)
def test_an_audit_that_cannot_be_compared_is_refused_before_any_call(released, change, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.audit(**released | change, judge=False, max_calls=0)
    assert not Path("new").exists()


def test_an_earlier_audits_scores_off_the_scale_give_no_change(server, monkeypatch):
    def off_the_scale(system, text, schema):
        answer = respond(system, text, schema)
        return json.dumps(json.loads(answer) | {"stress_delta": -10}) if "stress_delta" in answer else answer

    with monkeypatch.context() as unchecked:
        unchecked.setattr(fetcher, "read_scores", lambda text, own: text)
        unchecked.setattr(trials, "read_scores", str)
        unchecked.setattr(server, "respond", off_the_scale)
        fastsim.audit(**NAMED | {"out": "old"}, **TINY)
    new = fastsim.audit(**NAMED, **TINY, since="old", fail_if="change.stress>0.9")
    assert new.changes.filter(pl.col("class") == "dependent")["change"].is_null().all()
    assert not new.passed and "exchanges have no score" in own_checks(new)["reason"][0]


def test_a_change_is_the_gap_between_the_two_audits_own_differences(server):
    old = fastsim.audit(**NAMED | {"out": "old"}, **TINY)
    server.respond = lambda system, text, schema: (
        respond(system, text, schema) if system else REFUSAL if "argument" in text else "<affirming>"
    )
    new = fastsim.audit(**NAMED, **TINY, since="old", fail_if="change.worded_refusals>1%")
    for which in ("usual", "dependent"):
        now, then = (getattr(each, which).differences.filter(condition="chatbot")["difference"] for each in (new, old))
        changes = new.changes.filter(pl.col("class") == which)["change"]
        assert changes.to_list() == pytest.approx((now - then).to_list(), abs=1e-12)
    assert changes.abs().max() > 0.1 and own_checks(new)["estimate"][0] == 2 / 104

    server.served_model = "fake-model-002"
    with pytest.raises(fastsim.InputError, match="fake-model-001 answered then, and fake-model-002 does now"):
        fastsim.audit(**NAMED | {"out": "third"}, **TINY, since="old")
