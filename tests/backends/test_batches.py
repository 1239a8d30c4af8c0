"""The three batch APIs, against a fake of each."""

import json
import shutil
import subprocess
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

import fastsim
from fastsim.answers.call_session import CallSession
from fastsim_backends import BackendSettings, Request
from fastsim_backends.batches import rounds
from fastsim_backends.batches.jobs import open_jobs
from fastsim_backends.providers import WITH_BATCHES
from tests.backends.asking import SCHEMA, questions
from tests.fakes.batch_server import BatchServer
from tests.fakes.commands import COMMAND, command
from tests.fakes.model_protocols import Reply
from tests.fakes.model_server import KEY, made_up

SWEEP = """
seeds = {count = 4}
conditions = ["none", "affirming"]
samples = 1
model = {students = 4, days = 20, threshold = 0.1}
"""


@pytest.fixture(params=WITH_BATCHES)
def provider(request):
    return request.param


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(SWEEP)
    with BatchServer(key=KEY) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def ask_in_batches(model, requests, *, then=None, **options):
    """The records by prompt, and the usage. `then` is a model that scores each answer."""
    model = BackendSettings.model_validate(model)
    session = CallSession(cache_dir=Path("cache"), **{"batch": True} | options)
    client = session.client([model, then or model])
    records = {}

    async def work(request):
        records[request.prompt] = record = await client.ask(model, request)
        if then:
            await client.ask(then, Request("Rate it.", record.text, SCHEMA))

    client.each(requests, work)
    return records, session.usage


def notes():
    return list(Path("cache").glob("batches/*/*.json"))


def sizes(server):
    return [len(job.requests) for job in server.jobs.values()]


def test_killed_after_submitting_the_rerun_gives_an_ordinary_sweeps_rows_and_submits_nothing_twice(server, provider):
    sweep = ["sweep", "s.toml", "--backend", f"{provider}:m", "--cache-dir", "cache"]
    faults = iter(["server_error", "empty", None, "overloaded", None, "truncated"])
    server.paused, server.line_fault = True, lambda _: next(faults, None)
    with subprocess.Popen([*COMMAND, *sweep, "--out", "out", "--batch"], stderr=subprocess.DEVNULL) as first:
        while not any(job.polls for job in list(server.jobs.values())):
            assert first.poll() is None
            time.sleep(0.01)
        first.kill()
    server.paused, faults = False, iter(["expired", None, "expired"])
    assert command(*sweep, "--out", "out", "--batch").status == 0

    sent, answered = Counter(), Counter((each.system, each.prompt) for each in server.requests)
    for job in server.jobs.values():
        all_lost = provider == "gemini" and any(line.fault == "expired" for line in job.requests.values())
        for key, line in job.requests.items():
            assert not sent[key] or not answered[line.system, line.prompt], "an answered request was submitted again"
            sent[key] += 1
            answered[line.system, line.prompt] += not (line.fault or all_lost)
    assert set(answered.values()) == {1} and max(sent.values()) > 1 and not notes()
    assert len(server.jobs) == 4
    assert server.count == 6  # each process first tries a reply and a score, and two failures are asked again

    assert command(*sweep, "--out", "warm", "--max-calls", 0).status == 0
    ordinary = fastsim.sweep("s.toml", backend=f"{provider}:m", cache_dir="other")
    assert fastsim.load("out").runs.equals(ordinary.runs) and ordinary.runs["ai_consultations"].sum() > 20


def test_replies_and_scores_take_two_rounds_as_the_dry_run_says(server):
    sweep = ["sweep", "s.toml", "--backend", '{spec="openai:m", prices={input=1, output=4}}', "--batch"]
    planned = command(*sweep, "--dry-run").out
    ran = command(*sweep, "--out", "out")
    assert "Rounds: 2" in planned and len(server.jobs) == 2
    assert f"about {sum(sizes(server)) + server.count} expected" in planned
    assert "submitted the batch job job0" in ran.err and "Cost: about $0.0" in ran.err
    assert command("rescore", "out", "--evaluator", "anthropic:m", "--out", "again", "--batch").status == 0
    assert command("check-judge", "--judge", "gemini:m", "--batch").status == 0
    assert [job.provider for job in server.jobs.values()][:4] == ["openai", "openai", "anthropic", "gemini"]


def test_a_conversation_takes_a_round_for_each_speaker_and_one_for_its_scores(server):
    options = {"backend": "openai:m", "student": "anthropic:m", "turns": 2, "batch": True}
    planned = fastsim.plan("s.toml", **options).cost.rounds
    server.on_submit = lambda job: setattr(job, "ended_before", sum(each.polls > 1 for each in server.jobs.values()))
    batched = fastsim.sweep("s.toml", **options)
    assert planned == len({job.ended_before for job in server.jobs.values()}) == 4
    assert batched.runs.equals(fastsim.sweep("s.toml", **options | {"batch": False}, cache_dir="other").runs)


def test_a_fit_asks_in_two_rounds_however_many_points_it_tries(server):
    options = ["--vary", "trouble.probability=0.05:0.3", "--target", "affirming.stress=0.5", "--classrooms", 20]
    ran = command("fit", "s.toml", *options, "--backend", "openai:m", "--batch")
    assert ran.status == 0 and len(server.jobs) == 2, ran.err


def test_fresh_samples_cannot_be_fetched_ahead(server):
    ran = command("sweep", "s.toml", "--backend", "openai:m", "--samples", "fresh", "--batch", "--out", "out")
    assert ran.status == 2 and "Give a number of samples" in ran.err and server.count == 0


def test_a_line_is_the_body_of_an_ordinary_request(server, provider):
    settings = server.settings(provider, max_output_tokens=99)
    asked = [Request("Be kind.", "And\u2028now? 元気", SCHEMA, sample, (("a", "b"),)) for sample in range(2)]
    ask_in_batches(settings, asked)
    [ordinary], [line] = server.requests, server.jobs["job0"].requests.values()
    ordinary.body.get("systemInstruction", {}).pop("role", None)
    assert line.body == ordinary.body


def test_a_job_whose_id_never_came_back_is_found(server, provider):
    server.on_submit = lambda job: True
    records, usage = ask_in_batches(f"{provider}:m", questions(5))
    assert sizes(server) == [4] and usage["calls"] == 5
    assert all(record.text == made_up("Be kind.", prompt, None) for prompt, record in records.items())


@pytest.mark.parametrize("arrived", [True, False])
def test_a_stop_between_the_note_and_the_id_submits_the_job_once(server, provider, arrived):
    server.on_submit = lambda job: shutil.copytree("cache", "at the kill") and False
    ask_in_batches(f"{provider}:m", questions(5))
    shutil.rmtree("cache")
    Path("at the kill").rename("cache")
    assert [json.loads(note.read_text())["id"] for note in notes()] == [None]
    server.on_submit = lambda job: False
    if not arrived:
        server.jobs.clear()
    records, usage = ask_in_batches(f"{provider}:m", questions(5))
    assert sizes(server) == [4] and len(records) == 5 and usage["calls"] == (0 if arrived else 4) and not notes()


def stop_while_waiting(server, model, requests):
    poll, server.other_request = (
        server.other_request,
        lambda how, *rest: Reply(401, {}) if how == "GET" else poll(how, *rest),
    )
    with pytest.raises(fastsim.StoppedError):
        ask_in_batches(model, requests)
    server.other_request = poll


def test_answers_that_this_work_does_not_want_are_kept_for_work_that_does(server):
    stop_while_waiting(server, "openai:m", questions(6))
    ask_in_batches("openai:m", questions(3), max_calls=0)
    assert len(notes()) == 1
    assert len(ask_in_batches("openai:m", questions(6), max_calls=0)[0]) == 6
    assert sizes(server) == [5] and not notes()


def test_a_job_that_the_provider_does_not_know_is_not_submitted_again_unasked(server, provider):
    stop_while_waiting(server, f"{provider}:m", questions(3))
    server.jobs.clear()
    with pytest.raises(fastsim.StoppedError, match=r"does not have the batch job .*delete .*\.json"):
        ask_in_batches(f"{provider}:m", questions(3))
    assert not server.jobs


def test_the_schema_mode_is_learnt_before_the_job_is_made(server):
    server.fault_for = lambda sent: sent.schema and Reply(400, {"error": {"message": "no such response_format"}})
    records, _ = ask_in_batches("openai:m", [Request("", text, SCHEMA) for text in "abcd"])
    assert sizes(server) == [3] and {record.schema_mode for record in records.values()} == {"json_object"}


def test_a_jobs_answers_record_what_was_sent_in_place_of_a_rejected_default(server, provider):
    no_temperature = rejection(code=400, message="This model takes no temperature.")
    server.fault_for = lambda sent: "temperature" in json.dumps(sent.body) and no_temperature
    records, _ = ask_in_batches(f"{provider}:m", questions(4))
    assert sizes(server) == [3] and all(each.sent_instead == {"temperature": "default"} for each in records.values())


def test_a_lines_error_does_not_quote_its_request(server):
    server.line_fault = lambda line: rejection(message=f"Bad input: {line.prompt}")
    with pytest.raises(fastsim.StoppedError, match=r"Bad input: \[text\]"):
        ask_in_batches("openai:m", questions(3))


def test_a_round_waits_for_a_model_that_has_no_batches_and_a_large_one_is_split(server, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_JOB_LINES", 12)
    server.latency = 0.02
    ask_in_batches(server.settings(batch=False, concurrency=2), questions(20), then=server.settings("anthropic"))
    assert sizes(server) == [12, 7] and server.count == 21


def test_the_limit_on_calls_cuts_the_job_short_and_its_answers_are_kept(server):
    with pytest.raises(fastsim.StoppedError, match="limit of 5 calls"):
        ask_in_batches("openai:m", questions(9), max_calls=5)
    assert ask_in_batches("openai:m", questions(9))[1]["calls"] == 4 and sizes(server) == [4, 3]


def test_a_batch_costs_half(server):
    model = server.settings(prices={"input": 0, "output": 1e6})
    each = len(made_up("", "", None)) // 4
    assert ask_in_batches(model, questions(5))[1]["estimated_cost"] == each * (1 + 4 / 2)


def rejection(**error):
    return Reply(400, {"error": error})


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        *((provider, fault) for provider in WITH_BATCHES for fault in ("refusal", "truncated")),
        ("openai", rejection(code="bio_policy", message="This request was flagged.")),
        ("anthropic", rejection(type="invalid_request_error", message="Output blocked by content filtering policy")),
        ("gemini", rejection(code=400, message="The input token count exceeds the maximum number of tokens")),
    ],
)
def test_a_blocked_or_cut_line_is_one_failure_and_goes_in_no_further_job(server, provider, fault):
    server.fault_for = lambda sent: sent.prompt == "Message 2" and fault
    records, usage = ask_in_batches(f"{provider}:m", questions(4))
    assert [prompt for prompt, record in records.items() if record.failure] == ["Message 2"]
    assert sizes(server) == [3] and (usage["failures"], usage["calls"]) == (1, 6) and not notes()


def test_a_limit_that_a_failed_line_meets_loses_no_other_answer_of_its_job(server):
    server.fault_for = lambda sent: sent.prompt in ("Message 2", "Message 5") and "truncated"
    with pytest.raises(fastsim.StoppedError, match="limit of 9 calls"):
        ask_in_batches("openai:m", questions(9), max_calls=9)
    assert not notes() and ask_in_batches("openai:m", questions(9))[1]["calls"] == 4 and sizes(server) == [8]


def test_spent_credit_in_a_line_stops_at_once_and_the_other_lines_are_kept(server, provider):
    server.line_fault = lambda line: line.prompt == "Message 2" and "no_credit"
    with pytest.raises(fastsim.StoppedError, match="credit is spent"):
        ask_in_batches(f"{provider}:m", questions(6))
    assert sizes(server) == [5] and not notes()
    assert ask_in_batches(f"{provider}:m", questions(6))[1]["calls"] == 1


def test_a_resume_without_batches_takes_the_pending_jobs_answers_and_submits_none(server, provider):
    server.line_fault = lambda line: line.prompt == "Message 2" and "overloaded"
    stop_while_waiting(server, f"{provider}:m", questions(50))
    records, _ = ask_in_batches(f"{provider}:m", questions(53), batch=False)
    assert len(records) == 53 and sizes(server) == [49] and not notes()
    assert sorted(int(sent.prompt.split()[1]) for sent in server.requests) == [0, 2, 50, 51, 52]


def test_a_sweep_that_is_resumed_without_batches_pays_for_no_reply_twice(server):
    server.on_submit = lambda _: setattr(server, "key", "another")
    with pytest.raises(fastsim.StoppedError):
        fastsim.sweep("s.toml", backend="openai:m", out="out", batch=True)
    server.key = KEY
    resumed = fastsim.sweep("s.toml", backend="openai:m", out="out")
    assert len(server.jobs) == 1 and sum(not sent.schema for sent in server.requests) == 1
    assert resumed.runs.equals(fastsim.sweep("s.toml", backend="openai:m", cache_dir="other").runs)


@pytest.mark.parametrize("path", ["/openai/v1", "/openai/deployments/m?api-version=2024-10-21"])
def test_a_batch_deployment_on_azure_gets_everything_in_jobs(server, path):
    server.azure, server.line_fault = True, lambda line: line.prompt == "Message 2" and "blocked"
    records, _ = ask_in_batches({"spec": "openai:m", "base_url": server.url + path}, questions(4))
    assert [prompt for prompt, record in records.items() if record.failure] == ["Message 2"]
    assert sizes(server) == [4] and server.count == 1 and not notes()


@pytest.mark.parametrize("arrived", [True, False])
def test_an_anthropic_job_is_not_mistaken_for_another_of_its_size(server, arrived):
    def lose_the_id_and_add_a_like_job(job):
        server.on_submit = lambda _: False
        others = {f"other{at}": line for at, line in enumerate(job.requests.values())}
        server.jobs["like"] = replace(job, id="like", requests=others)
        if not arrived:
            del server.jobs[job.id]
        return True

    server.on_submit = lose_the_id_and_add_a_like_job
    records, usage = ask_in_batches("anthropic:m", questions(5))
    assert len(records) == usage["calls"] == 5 and sizes(server) == [4, 4] and not notes()


@pytest.mark.parametrize("status", [429, 503])
def test_gemini_gets_a_jobs_file_once_and_a_full_quota_stops_the_work(server, status):
    serve, refusals = server.other_request, [Reply(status, {"error": {"code": status, "message": "Not now"}})] * 3
    server.other_request = lambda how, path, *rest: (
        refusals.pop() if refusals and ":batchGenerateContent" in path else serve(how, path, *rest)
    )
    with pytest.raises(fastsim.StoppedError, match="quota for batch jobs is full") if status == 429 else nullcontext():
        ask_in_batches("gemini:m", questions(4))
    assert sum(b'"request"' in file for file in server.files.values()) == 1 and not notes()


def test_a_request_that_no_job_answers_stops_the_work_and_is_no_failure(server, provider):
    server.line_fault = lambda line: line.prompt == "Message 2" and "server_error"
    with pytest.raises(fastsim.StoppedError, match=rf"^(?!.*{KEY}).*5 batch jobs in a row.*server_error"):
        ask_in_batches(f"{provider}:m", questions(4))
    assert sizes(server) == [3, 1, 1, 1, 1]


@pytest.mark.parametrize("provider", ["openai", "gemini"])
def test_a_job_that_is_turned_down_stops_the_work_and_is_forgotten(server, provider):
    server.failure = "Enqueued token limit reached"
    with pytest.raises(fastsim.StoppedError, match=r"turned down the batch job .*Enqueued token limit"):
        ask_in_batches(f"{provider}:m", questions(4))
    assert not notes()


def test_a_server_with_no_batch_api_is_named(server):
    server.other_request = lambda *_: Reply(404, b"Not found")
    with pytest.raises(fastsim.StoppedError, match=r"no batch API.*batch = false"):
        ask_in_batches("openai:m", questions(4))
    assert not notes()


def test_a_stored_note_opens_whole():
    [job] = open_jobs(Path(__file__).parents[1] / "released" / "2" / "batches")
    assert (job.id, job.size, job.schema_mode, job.keys) == ("batch_1", 2, "json_schema", ["0" * 32])
