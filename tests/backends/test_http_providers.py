"""Each provider through its real client, against the fake server."""

import asyncio
import json
import logging
import random
import traceback
from email.utils import formatdate

import pytest

from fastsim_backends import Budget, Caller, Halt, parse_json_object, run_blocking
from fastsim_backends.caller import ANSWER_ATTEMPTS
from fastsim_backends.protocol import Unreachable
from fastsim_backends.retries import TRANSIENT_ATTEMPTS
from fastsim_backends.transport import JsonBackend
from tests.backends.asking import QUESTION, SCHEMA, ask, ask_all, numeric_stress, questions
from tests.fakes.model_protocols import PROTOCOLS, UNSET, Reply
from tests.fakes.model_server import KEY, TRANSIENT, made_up

GOOD = made_up(QUESTION.system, QUESTION.prompt, SCHEMA)


@pytest.fixture
def waits(monkeypatch):
    """The delays that servers asked for."""
    asked = []
    monkeypatch.setattr(Caller, "_before_wait", lambda _, fault, *__: asked.append(fault.retry_after))
    return asked


def test_the_question_and_the_key_arrive_and_the_answer_returns(server, provider):
    server.key = KEY
    record = ask(f"{provider}:fake-model")
    (sent,) = server.requests
    assert (sent.protocol, sent.system, sent.prompt) == (provider, QUESTION.system, QUESTION.prompt)
    assert json.dumps(sent.schema) == json.dumps(SCHEMA)  # with its descriptions, in its order
    assert (record.text, record.served_model, record.failure) == (GOOD, "fake-model-001", None)
    assert (record.input_tokens, record.output_tokens) == (9, len(GOOD) // 4)


def test_sampling_settings_arrive_and_an_unset_temperature_does_not(server, provider):
    ask(server.settings(provider, max_output_tokens=77))
    ask(server.settings(provider, temperature="default"))
    first, second = (PROTOCOLS[provider].sampling(sent.body) for sent in server.requests)
    assert first == (0, 77) and second[0] == UNSET


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_transient_fault_costs_one_retry(server, provider, fault):
    server.faults.append(fault)
    (record,), usage = ask_all(server.settings(provider), [QUESTION])
    assert (record.text, record.failure) == (GOOD, None)
    assert (server.count, usage.calls, usage.retries, usage.failures) == (2, 2, 1, 0)


@pytest.mark.parametrize("status", [408, 409, 425, 429, 500, 502, 503, 504])
def test_each_transient_status_is_asked_again(server, status):
    server.faults.append(Reply(status, b""))
    assert (ask(server.settings()).text, server.count) == (GOOD, 2)


def test_a_server_that_has_answered_is_waited_for_while_it_restarts(server, monkeypatch):
    post, down = JsonBackend.post, iter([False] + [True] * 10 + [False])

    async def restarting(backend, body):
        if next(down):
            raise Unreachable("cannot connect")
        return await post(backend, body)

    monkeypatch.setattr(JsonBackend, "post", restarting)
    records, usage = ask_all(server.settings(concurrency=1), questions(2))
    assert ([record.failure for record in records], usage.calls) == ([None, None], 2)


def test_a_hang_is_given_up_and_asked_again(server, provider):
    server.faults.append("hang")

    async def main():
        async with Caller(server.settings(provider, timeout=1000)) as caller:
            asked = asyncio.create_task(caller.ask(QUESTION))
            await asyncio.to_thread(server.wait_for, 1)
            loop = asyncio.get_running_loop()
            loop.time = lambda clock=loop.time: clock() + 1000
            return await asked

    assert (run_blocking(main()).text, server.count) == (GOOD, 2)


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"{}", b'{"error": {"message": "upstream"}}', b"\xff\xfe"])
def test_a_success_without_an_answer_is_transient(server, provider, body):
    server.faults.extend([Reply(200, body)] * ANSWER_ATTEMPTS)
    assert ask(server.settings(provider)).text == GOOD


def test_the_servers_delay_is_read(server, provider, waits):
    server.faults.append("rate_limit")
    server.retry_after = 20
    ask(server.settings(provider))
    assert waits == [20]


def test_every_form_of_retry_after_is_read(server, waits, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1e9)
    date = formatdate(1e9 + 500, usegmt=True)
    forms = [{"retry-after-ms": "1500", "retry-after": "9"}, *({"retry-after": x} for x in ["9", "soon", "nan", date])]
    server.faults.extend(Reply(429, b"", headers) for headers in forms)
    ask(server.settings())
    assert waits == [1.5, 9, None, None, 500]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("bad_key", r"API key is missing, wrong.*Check \w+_API_KEY"),
        ("unknown_model", "no such model"),
        ("daily_quota", "quota or credit is spent"),
        ("no_credit", "quota or credit is spent"),
        ("endless", "over 8 MiB"),
        (Reply(307, b"", {"location": "/elsewhere"}), "redirects"),
        (Reply(400, b"too long"), "rejects the request.*too long"),
        (Reply(429, b"", {"retry-after": "7200"}), "wait of 120 minutes"),
    ],
)
def test_a_final_fault_halts_after_one_request_without_showing_the_key(server, provider, fault, message, caplog):
    caplog.set_level(logging.DEBUG)
    server.faults.append(fault)
    with pytest.raises(Halt, match=message) as halt:
        ask_all(server.settings(provider, concurrency=1), questions(20))
    assert server.count == 1
    assert KEY not in "".join(traceback.format_exception(halt.value)) + caplog.text
    assert halt.value.__context__ is None


def test_lasting_transient_faults_halt_and_are_no_failed_answer(server, provider, caplog):
    server.fault_for = lambda _: "overloaded"
    with pytest.raises(Halt, match=r"attempts in a row failed.*HTTP 5"):
        ask_all(server.settings(provider, concurrency=1), questions(5))
    assert server.count == TRANSIENT_ATTEMPTS
    assert "Trying again" in caplog.text and KEY not in caplog.text


def test_a_dead_network_halts_and_spends_nothing(server, provider, dead_url):
    budget = Budget(100)
    with pytest.raises(Halt, match=f"cannot connect to {dead_url}.*server is running"):
        ask_all(server.settings(provider, base_url=dead_url), questions(50), budget=budget)
    assert budget.spent == 0


def test_a_missing_key_halts_before_any_request(server, provider, monkeypatch):
    monkeypatch.delenv("OUR_KEY", raising=False)
    with pytest.raises(Halt, match="Set OUR_KEY"):
        ask(server.settings(provider, api_key_env="OUR_KEY"))
    assert server.count == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refusal", "refused"),
        ("blocked", "refused"),
        ("empty", "empty"),
        ("truncated", "truncated"),
        ("broken_json", "unusable: not JSON"),
        ("nan", "unusable: NaN"),
        ("string_number", "unusable: stress is not a number"),
        ("huge", "too long"),
    ],
)
def test_an_unusable_answer_is_retried_then_a_failure_and_never_stored(server, provider, store, fault, cause):
    server.faults.extend([fault] * (ANSWER_ATTEMPTS + 1))
    (failed,), usage = ask_all(server.settings(provider), [QUESTION], check=numeric_stress, store=store)
    assert failed.failure.startswith(cause)
    assert (usage.calls, usage.failures, store.stats().answers) == (ANSWER_ATTEMPTS, 1, 0)
    assert ask(server.settings(provider), check=numeric_stress, store=store).text == GOOD


@pytest.mark.parametrize("wrapping", ["fenced", "thinking", "closing_tag", "bracket_tags", "prose"])
def test_wrapped_json_is_usable(server, provider, wrapping):
    server.faults.append(wrapping)
    assert parse_json_object(ask(server.settings(provider), check=numeric_stress).text) == json.loads(GOOD)
    assert server.count == 1


def test_three_faults_in_ten_change_no_answer_and_no_random_state(server, provider):
    settings, state = server.settings(provider), random.getstate()
    clean, _ = ask_all(settings, questions(60))
    server.fault_rate = 0.3
    faulty, usage = ask_all(settings, questions(60))
    assert faulty == clean
    assert usage.retries == sum(sent.fault is not None for sent in server.requests) > 10
    assert random.getstate() == state


def test_an_echoed_key_reaches_no_record(server, provider):
    server.respond, server.served_model = (lambda *_: f"Your key is {KEY}"), f"model-for-{KEY}"
    record = ask(server.settings(provider))
    assert record.text == "Your key is [hidden]" and KEY not in repr(record)


def test_credentials_in_the_base_url_are_sent_and_never_shown(server, provider, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.base_url(provider).replace("//", "//me:open%20sesame@") + "?token=query-secret"
    server.faults.extend([None, Reply(401, b"open sesame query-secret bWU6b3BlbiBzZXNhbWU=")])
    record = ask(server.settings(provider, base_url=url))
    with pytest.raises(Halt, match=r"\[hidden\] \[hidden\] \[hidden\]"):
        ask(server.settings(provider, base_url=url))
    assert server.requests[0].headers["authorization"] == "Basic bWU6b3BlbiBzZXNhbWU="
    assert server.requests[0].path.endswith("?token=query-secret")
    assert not any(secret in repr(record) + caplog.text for secret in ["sesame", "query-secret"])


def test_a_local_server_needs_no_key_and_is_reached_past_any_proxy(server, monkeypatch, dead_url):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("http_proxy", dead_url)
    assert ask(server.settings()).text == GOOD
    assert "authorization" not in server.requests[0].headers


def test_openai_switches_to_max_completion_tokens_when_told(server):
    error = {"param": "max_tokens", "message": "Use 'max_completion_tokens' instead."}
    server.fault_for = lambda sent: "max_tokens" in sent.body and Reply(400, {"error": error})
    ask_all(server.settings(max_output_tokens=50, concurrency=1), questions(3))
    assert [sent.body.get("max_completion_tokens") for sent in server.requests] == [None, 50, 50, 50]


def test_openai_is_told_to_keep_strictly_to_the_schema(server):
    ask(server.settings())
    assert server.requests[0].body["response_format"]["json_schema"]["strict"] is True


def test_openai_leaves_reasoning_out_and_needs_no_usage(server):
    message = {"content": "<think>hm</think> Hello", "reasoning_content": "hm", "reasoning": "hm"}
    server.faults.append(Reply(200, {"choices": [{"message": message}], "usage": None}))
    record = ask(server.settings())
    assert (record.text, record.served_model, record.output_tokens) == ("Hello", None, 0)


def test_openai_takes_a_filtered_prompt_as_a_refusal(server):
    server.fault_for = lambda _: Reply(400, {"error": {"code": "content_filter", "message": "filtered"}})
    assert ask(server.settings()).failure == "refused: filtered"


def test_gemini_counts_thoughts_but_leaves_them_out(server):
    parts = [{"text": "hm", "thought": True}, {"text": "Hello"}]
    usage = {"candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    server.faults.append(Reply(200, {"candidates": [{"content": {"parts": parts}}], "usageMetadata": usage}))
    record = ask(server.settings("gemini", thinking_budget=64))
    assert (record.text, record.served_model, record.output_tokens) == ("Hello", None, 32)
    assert list(server.requests[0].body["generationConfig"]["thinkingConfig"].values()) == [64]
    assert server.requests[0].body["store"] is False


@pytest.mark.parametrize("finish", ["MAX_TOKENS", "CONTINUATION"])
def test_gemini_sends_no_follow_up_when_thinking_took_all_tokens(server, finish):
    server.fault_for = lambda _: Reply(200, {"candidates": [{"finishReason": finish, "continuationToken": "bW9yZQ=="}]})
    assert ask(server.settings("gemini")).failure.startswith("truncated")
    assert server.count == ANSWER_ATTEMPTS


def test_anthropic_leaves_room_for_thinking_and_fails_on_a_broken_schema(server):
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "{}"}]
    server.fault_for = lambda _: Reply(200, {"content": content, "stop_reason": "schema_enforcement_failed"})
    record = ask(server.settings("anthropic", thinking_budget=5000, temperature="default"))
    assert (record.text, record.failure) == ("{}", "unusable: the model could not keep to the schema")
    sent = server.requests[0]
    assert sent.body["max_tokens"] > sent.body["thinking"]["budget_tokens"] == 5000
    assert sent.headers["anthropic-version"] == "2023-06-01"
