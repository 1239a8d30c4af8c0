"""A server's bill never passes the limit on cost, and the limit changes no answer."""

import random
import re
from collections import Counter

import pytest

import fastsim
from fastsim.answers.call_session import CallSession
from fastsim.errors import LimitReached
from fastsim_backends import Request
from fastsim_backends.providers import WITH_BATCHES
from tests.backends.asking import SCHEMA, questions
from tests.fakes.billing_server import PRICES, BillingServer
from tests.fakes.commands import command
from tests.fakes.model_protocols import Reply

DESIGN = {"seeds": [1, 2], "conditions": ["affirming"], "samples": 1, "model": {"students": 4, "threshold": 0.1}}


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with BillingServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def ask_each(session, model, requests, then=None):
    """The records by prompt. `then` is a model that scores each answer."""
    client, records = session.client([model, then or model]), {}

    async def work(request):
        records[request.prompt] = record = await client.ask(model, request)
        if then:
            await client.ask(then, Request("Rate it.", record.text + request.prompt, SCHEMA))

    client.each(requests, work)
    return records


@pytest.mark.parametrize("seed", range(30))
def test_no_bill_passes_the_limit(server, seed):
    draw = random.Random(seed)
    longest, limit = draw.choice([50, 2000, 4000, 30_000]), draw.choice([0.02, 0.05, 0.3, 1])
    server.length = lambda sent: random.Random(sent.prompt).randint(longest // 3, longest)
    server.reasons_apart, server.fault_rate = draw.random() < 0.5, draw.choice([0, 0.2])
    server.random_faults = ("server_error", "overloaded", "rate_limit", "refusal", "empty")
    counselor, evaluator = (
        server.settings(draw.choice(WITH_BATCHES), prices=PRICES, max_output_tokens=cap, revision=role)
        for role, cap in (("a", draw.choice([None, None, 500])), ("b", None))
    )
    session = CallSession(max_cost=limit, concurrency=draw.choice([1, 4, 32]), batch=seed % 3 == 0)
    requests = [Request("Be kind.", f"{at} " + "元気" * draw.choice([1, 4000])) for at in range(60)]
    with pytest.raises(LimitReached, match="could pass the limit on cost"):
        ask_each(session, counselor, requests, then=evaluator)
    shown = session.usage["estimated_cost"] + session.usage["unconfirmed_cost"]
    assert server.bill <= shown + 1e-9 and shown <= limit
    assert server.bill > 0 or limit < 0.3


def test_calls_wait_for_each_other_until_the_money_is_spent(server):
    server.length, server.latency = lambda _: 100, 0.002
    with pytest.raises(LimitReached):
        ask_each(CallSession(max_cost=0.2), server.settings(prices=PRICES, concurrency=32), questions(200))
    assert 0.19 < server.bill <= 0.2 and server.peak <= 3


def test_a_batch_goes_in_as_many_rounds_as_the_limit_needs(server):
    server.length = lambda _: 100
    records = ask_each(CallSession(max_cost=0.2, batch=True), server.settings(prices=PRICES), questions(40))
    assert len(records) == 40 and [len(job.requests) for job in server.jobs.values()] == [21, 18]


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("provider", WITH_BATCHES)
def test_a_limit_changes_no_key_and_no_answer(server, provider, batch, tmp_path):
    """Some answers outgrow the first caps, and some the model's own bound, which a later cap is rejected for."""
    server.length = lambda sent: [60, 3000, 9000, 10**6][int(sent.prompt.split()[1]) % 4]
    server.most_tokens, model = 16_384, server.settings(provider, prices=PRICES)
    limited = ask_each(CallSession(max_cost=100, batch=batch), model, questions(8))
    assert limited == ask_each(CallSession(cache_dir=tmp_path / "other"), model, questions(8))
    assert sum(not record.failure for record in limited.values()) == (4 if provider == "anthropic" else 6)


def test_an_answer_that_the_limit_cut_is_not_kept_as_a_failure(server):
    model = {"spec": "openai:m", "prices": PRICES}
    with pytest.raises(LimitReached):
        fastsim.sweep(DESIGN, backend=model, max_cost=0.025, out="out")
    assert [sent.cap for sent in server.requests] == [1024]
    resumed = fastsim.sweep(DESIGN, backend=model, max_cost=100, out="out")
    assert resumed.exchanges["failure"].is_null().all()
    assert resumed.runs.equals(fastsim.sweep(DESIGN, backend=model, cache_dir="other").runs)


def test_a_resume_never_sends_a_cap_that_has_already_cut_that_answer(server):
    server.length = lambda _: 10_000
    for _ in range(4):
        with pytest.raises(LimitReached):
            fastsim.sweep(DESIGN, backend={"spec": "openai:m", "prices": PRICES}, max_cost=0.15, out="out")
    assert [sent.cap for sent in server.requests] == [4096, 8192]


def test_one_call_finds_a_cap_that_is_wide_enough_before_many_are_sent(server):
    server.length, server.latency = lambda _: 10_000, 0.002
    records = ask_each(CallSession(max_cost=10, concurrency=32), server.settings(prices=PRICES), questions(30))
    assert len(records) == 30 and server.count == 31 and server.peak > 1


def test_a_job_remembers_its_caps_for_the_command_that_reads_it(server):
    model, poll = server.settings(prices=PRICES), server.other_request
    server.length = lambda sent: 10 if sent.prompt == "Message 0" else 2000
    server.other_request = lambda how, *rest: Reply(401, {}) if how == "GET" else poll(how, *rest)
    stopped = CallSession(max_cost=1, batch=True)
    with pytest.raises(fastsim.StoppedError):
        ask_each(stopped, model, questions(3))
    assert server.bill <= stopped.usage["estimated_cost"] + stopped.usage["unconfirmed_cost"]
    server.other_request, server.fault_for = poll, lambda _: "refusal"
    ask_each(CallSession(), model, questions(3))
    assert Counter(sent.prompt for sent in server.requests)["Message 1"] == 3  # the cut line was no attempt


def test_a_cap_that_does_not_fit_the_context_is_left_out(server):
    too_long = Reply(400, {"error": {"message": "This model's maximum context length is 4096 tokens."}})
    server.fault_for = lambda sent: "max_tokens" in sent.body and too_long
    [record] = ask_each(CallSession(max_cost=1), server.settings(prices=PRICES), questions(1)).values()
    assert record.failure is None and server.count == 2


def test_reasoning_that_only_the_total_shows_is_counted(server):
    server.reasons_apart, session = True, CallSession()
    ask_each(session, server.settings(prices=PRICES), questions(3))
    assert session.usage["output_tokens"] == 6000 and session.usage["estimated_cost"] == pytest.approx(server.bill)


@pytest.mark.parametrize("fault", ["hang", "cut", "cut_body"])
def test_calls_whose_answers_never_come_count_in_full(server, fault):
    server.fault_for, server.length = lambda _: fault, lambda _: 4096
    backend = '{spec="openai:m", prices={input=3, output=15}, timeout=0.2}'
    ran = command("run", "--backend", backend, "--samples", 1, "--max-cost", 0.2)
    shown = float(re.search(r"up to \$([\d.]+) more, for calls whose answers have not come", ran.err)[1])
    assert ran.status == 1 and server.bill <= 0.2 and 0.18 < shown <= 0.2


def test_calls_that_were_turned_away_cost_nothing(server):
    server.faults.extend(["rate_limit", "overloaded"] * 5)
    session = CallSession(max_cost=0.07)
    ask_each(session, server.settings(prices=PRICES), questions(1))
    assert server.count == 11 and session.usage["unconfirmed_cost"] == 0


def test_a_server_that_ignores_the_cap_is_not_asked_again(server):
    server.heeds_caps, server.length = False, lambda _: 9000
    with pytest.raises(LimitReached, match="billed more for a call than its cap allows"):
        ask_each(CallSession(max_cost=5), server.settings(prices=PRICES, concurrency=1), questions(9))
    assert server.count == 1


@pytest.mark.parametrize(
    ("evaluator", "advice"),
    [
        ({"spec": "openai:unheard-of"}, "prices = {input"),
        ({"spec": "python:json:dumps@1", "prices": PRICES}, "max_output_tokens"),
        ({"spec": "openai:x-ai/grok-4", "prices": PRICES}, "no cap bounds the reasoning"),
    ],
)
def test_a_limit_that_a_later_model_cannot_keep_stops_the_first_call(server, evaluator, advice):
    priced = {"spec": "openai:m", "prices": PRICES}
    with pytest.raises(LimitReached, match=advice):
        fastsim.sweep(DESIGN, counselor=priced, evaluator=evaluator, max_cost=5)
    with pytest.raises(LimitReached, match=advice):
        fastsim.audit(backend=priced, judge=evaluator, classrooms=2, samples=1, max_cost=5, out="audit")
    assert server.count == 0


def test_no_cap_is_sent_without_a_limit_or_in_place_of_the_users_own(server):
    for cap, limit in ((None, None), (9000, 1)):
        ask_each(CallSession(max_cost=limit), server.settings(prices=PRICES, max_output_tokens=cap), questions(1))
    assert [sent.cap for sent in server.requests] == [None, 9000]
