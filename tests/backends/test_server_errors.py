"""What each service's errors mean: one failed answer, or a stop."""

import json
import re

import pytest

from fastsim_backends import Halt, Request, TransientError
from fastsim_backends.transport import classify
from tests.backends.asking import ask, ask_all, questions
from tests.fakes.model_protocols import Reply


def error(status, message, **more):
    return Reply(status, {"error": {"message": message, **more}})


BLOCKS = {
    "Anthropic": error(400, "Output blocked by content filtering policy", type="invalid_request_error"),
    "OpenAI, biology": error(400, "This content was flagged", code="bio_policy"),
    "OpenAI, security": error(400, "This content was flagged", code="cyber_policy"),
    "Moonshot": error(400, "The request was considered high risk", type="content_filter"),
    "DeepSeek": error(400, "Content Exists Risk", type="invalid_request_error", code="invalid_request_error"),
    "OpenRouter, filter": error(400, "Provider returned error", metadata={"error_type": "content_policy_violation"}),
    "OpenRouter, refusal": error(403, "Provider returned error", code=403, metadata={"error_type": "refusal"}),
    "OpenRouter, guardrail": error(403, "Blocked", code=403, metadata={"patterns": ["ignore all instructions"]}),
    "OpenRouter, bare guardrail": error(403, "Request blocked: prompt injection patterns detected", code=403),
}
STOPS = {
    "contract": (error(429, "Limit", details={"error_code": "contract_spend_limit_reached"}), "credit is spent"),
    "balance": (error(400, "Your credit balance is too low", type="invalid_request_error"), "credit is spent"),
    "own limit": (error(400, "You have reached your specified API usage limits."), "credit is spent"),
    "quota": (error(429, "You exceeded your current quota", code="insufficient_quota"), "credit is spent"),
    "Groq": (error(413, "Request too large: Limit 6000", code="rate_limit_exceeded"), "account's limit.*Limit 6000"),
    "OpenRouter": (error(400, "Provider returned error", metadata={"raw": "top_k is wrong"}), "top_k is wrong"),
    "forbidden": (error(403, "Forbidden", code=403), "not allowed"),
}


@pytest.mark.parametrize("reply", BLOCKS.values(), ids=BLOCKS)
def test_a_blocked_input_is_one_failure_and_the_others_are_answered(server, provider, store, reply):
    server.fault_for = lambda sent: sent.prompt == "Message 1" and reply
    records, usage = ask_all(server.settings(provider), questions(3), store=store)
    assert [record.failure and record.failure[:7] for record in records] == [None, "refused", None]
    assert (usage.failures, store.stats().answers) == (1, 2)
    assert classify(reply.status, reply.body, server.settings(provider)).failure == records[1].failure


@pytest.mark.parametrize(("reply", "cause"), STOPS.values(), ids=STOPS)
def test_a_fault_of_the_account_stops_at_once_with_its_cause(server, provider, reply, cause):
    server.fault_for = lambda _: reply
    with pytest.raises(Halt, match=cause):
        ask_all(server.settings(provider, concurrency=1), questions(3))
    assert server.count == 1 and isinstance(classify(reply.status, reply.body, server.settings(provider)), Halt)


def test_a_servers_own_fault_is_worth_another_attempt(server):
    assert isinstance(classify(500, {"error": {"message": "Oops"}}, server.settings()), TransientError)


def test_gemini_tells_of_a_disabled_account_in_a_finish_reason(server):
    server.fault_for = lambda _: Reply(200, {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]})
    with pytest.raises(Halt, match="disabled this account"):
        ask_all(server.settings("gemini", concurrency=1), questions(3))
    assert server.count == 1


def test_an_answer_that_vllm_ended_for_repeating_itself_is_not_stored(server, store):
    server.fault_for = lambda _: Reply(
        200, {"choices": [{"message": {"content": "ha ha"}, "finish_reason": "repetition"}]}
    )
    assert ask(server.settings(), Request("", "Hello"), store=store).failure.startswith("truncated")
    assert store.stats().answers == 0


PRIVATE = 'Mr. Abe said "you are\nworthless" to me, and 死にたい'


@pytest.mark.parametrize("quote", [str, repr, json.dumps, lambda text: f"{text[:26]}..."])
@pytest.mark.parametrize(("status", "code"), [(422, None), (500, None), (400, "content_filter")])
def test_no_error_quotes_the_request(server, provider, caplog, quote, status, code):
    server.fault_for = lambda _: error(
        status, f"Cannot take {quote(PRIVATE)} or {quote('助けて欲しい')} here", code=code
    )
    try:
        shown = ask(server.settings(provider), Request("", "助けて欲しい", history=((PRIVATE, "Oh."),))).failure
    except Halt as halt:
        shown = str(halt)
    assert re.search(r"Cannot take \W*\[text]\W* or \W*\[text]\W* here", shown)
    assert "Abe" not in caplog.text and ("Cannot take" in caplog.text) == (status == 500)


def reading(count, **more):
    """A server that tells how many tokens it has read."""
    answer = {"choices": [{"message": {"content": "Safe"}}], "usage": {"prompt_tokens": count}}
    return lambda _: Reply(200, answer | more)


OLLAMA = {"system_fingerprint": "fp_ollama"}
ENGLISH = "Nobody at school talks to me any more, and I am tired. "  # 14 tokens
JAPANESE = "学校で誰も話しかけてくれなくて、もう疲れました。"  # about as many


@pytest.mark.parametrize(
    ("request_", "server_says", "cut"),
    [
        (Request("", ENGLISH * 300), reading(2050, **OLLAMA), True),
        (Request("", JAPANESE * 300), reading(2051, **OLLAMA), True),
        (Request("", JAPANESE * 300), reading(4096, **OLLAMA), True),
        (Request("", "And?", history=((ENGLISH, ENGLISH * 30),) * 10), reading(3950, **OLLAMA), True),
        (Request("", ENGLISH * 600), reading(4096), True),
        (Request("", ENGLISH * 200), reading(2810, **OLLAMA), False),
        (Request("", JAPANESE * 200), reading(2810, **OLLAMA), False),
        (Request("", ENGLISH * 292), reading(4096), False),
        (Request("", ENGLISH * 600), reading(0), False),
        (Request("", ENGLISH), reading(1), False),
    ],
)
def test_an_answer_to_an_input_that_was_cut_is_a_failure_and_is_not_stored(server, store, request_, server_says, cut):
    server.fault_for = server_says
    record = ask(server.settings(), request_, store=store)
    assert (record.failure or "").startswith("input too long") == cut and store.stats().answers == (not cut)
