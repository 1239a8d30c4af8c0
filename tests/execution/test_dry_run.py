"""A dry run counts what is lacking, and never goes through the samples one by one."""

from collections import Counter

import pytest

import fastsim
from fastsim.answers import call_estimates as calls
from fastsim.answers.requests import StyleRequests
from fastsim.audits.folder import journal_of
from fastsim.execution import dry_run
from fastsim.files.csv_tables import write_sheet
from fastsim.model.schema import MESSAGE_TYPES
from fastsim_backends import Request
from tests.execution.test_messages import SMALL, bank_of
from tests.fakes.commands import command

pytestmark = pytest.mark.usefixtures("no_compile")
MOCK = SMALL | {"backend": "mock"}


@pytest.fixture
def few_requests(monkeypatch):
    """Fails as soon as more requests are made up than a few for each of 3,000 messages."""
    made, make = Counter(), Request.__init__

    def counting(self, *args, **options):
        made["requests"] += 1
        assert made["requests"] < 50_000
        make(self, *args, **options)

    monkeypatch.setattr(Request, "__init__", counting)
    monkeypatch.delattr(StyleRequests, "every_sample")


def read_through(monkeypatch):
    for module in (calls, dry_run):
        monkeypatch.setattr(module, "MOST_LOOKUPS", 0)


def test_thirty_million_exchanges_are_counted_less_the_cached_ones(tmp_path, request):
    design = MOCK | {"messages": bank_of(tmp_path / "bank.csv", 1_000), "samples": 10_000}
    paid = fastsim.sweep(design, jobs=1).invocation["calls"]
    request.getfixturevalue("few_requests")
    assert paid and fastsim.plan(design, fetch_only=True).calls.greatest == 2 * 3_000 * 10_000 - paid


@pytest.mark.parametrize("kept_in", ["the cache", "the folder"])
def test_reading_the_cache_through_counts_what_is_then_paid_for(tmp_path, monkeypatch, kept_in):
    design = MOCK | {"messages": bank_of(tmp_path / "bank.csv", 2), "samples": 3, "turns": 2, "student": "mock"}
    design |= {"memory": True}
    fastsim.sweep(design | {"turns": 1, "samples": 5}, jobs=1)
    places = {"out": tmp_path / "out"}
    fastsim.sweep(design | {"seeds": {"count": 1}}, jobs=1, **places)
    places |= {"cache_dir": tmp_path / "empty"} if kept_in == "the folder" else {}
    looked_up = fastsim.plan(design, fetch_only=True, **places).calls
    with monkeypatch.context() as patch:
        read_through(patch)
        assert fastsim.plan(design, fetch_only=True, **places).calls == looked_up
    assert 0 < looked_up.greatest == fastsim.sweep(design, fetch_only=True, **places).invocation["calls"] < 54 * 5


def audit_options(tmp_path, each, from_file):
    options = ["--backend", "mock", "--counselor", "mock", "--judge", "mock", "--no-probes"]
    options += ["--messages", bank_of(tmp_path / "bank.csv", each)]
    if from_file:
        rows = [(f"{kind} {k}", f"Reply {n}.") for kind in MESSAGE_TYPES for k in range(each) for n in range(2)]
        write_sheet(tmp_path / "replies.csv", ("message", "reply"), rows)
        options += ["--replies", tmp_path / "replies.csv"]
    return ["audit", "--classrooms", 2, "--days", 3, "--students", 4, *options]


def test_an_audit_of_thirty_million_replies_is_counted(tmp_path, few_requests):
    ran = command(*audit_options(tmp_path, 1_000, False), "--samples", 10_000, "--classrooms", 100, "--dry-run")
    six_styles, asked_scored_and_judged = 6 * 2 * 30_000_000, 3 * 30_000_000
    assert f"{six_styles + asked_scored_and_judged + 3:,}" in ran.out


def test_a_files_replies_are_scored_once_for_each_sample_that_they_fill(tmp_path, monkeypatch):
    options = [*audit_options(tmp_path, 2, True), "--samples", 5, "--classrooms", 100, "--dry-run"]
    read_through(monkeypatch)
    six_styles, scored, judged = 6 * 2 * 30, 30 + 3, 6 * 2
    assert f"{six_styles + scored + judged:,}" in command(*options).out


@pytest.mark.parametrize("from_file", [False, True])
def test_an_audits_stored_answers_count_alike_when_the_cache_is_read_through(tmp_path, monkeypatch, from_file):
    options, folder = audit_options(tmp_path, 2, from_file), ["--out", tmp_path / "out"]
    dry = [*options, "--samples", 3, "--dry-run", *folder * (not from_file)]
    before = command(*dry).out
    if from_file:
        assert command(*options, "--samples", 2, *folder).status == 3
    while not from_file and not journal_of(tmp_path / "out").exists():  # it holds the chatbot's own replies
        assert command(*options, "--samples", 3, *folder, "--max-calls", 15).status == 1
    looked_up = command(*dry).out
    read_through(monkeypatch)
    assert command(*dry).out == looked_up != before


def test_the_calls_for_a_token_and_for_each_conversations_session_are_counted():
    plain = {"spec": "http", "base_url": "http://127.0.0.1:9/chat", "body": {"messages": "{{messages}}"}}
    product = plain | {"open_session": {"path": "/open"}, "token": {"url": "/token"}}
    product |= {"headers": {"Authorization": "Bearer {{token}}", "Session": "{{session}}"}}
    design = SMALL | {"evaluator": "mock", "samples": 1, "turns": 2, "student": "mock"}
    without, with_sessions = (fastsim.plan(design, counselor=each, fetch_only=True).calls for each in (plain, product))
    conversations = without.greatest // 5  # two replies, their scores, and the student's second message
    assert conversations and with_sessions.greatest == with_sessions.expected == without.greatest + conversations + 1
