"""Models that reject a temperature, or our word for no reasoning. The errors are in the services' own words."""

import json

import pytest

from fastsim_backends import Halt, Request
from fastsim_cache import read_records
from tests.backends.asking import ask, ask_all, questions
from tests.fakes.commands import command
from tests.fakes.model_protocols import PROTOCOLS, UNSET, Reply

NO_TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model."
NO_DISABLED = '"thinking.type.disabled" is not supported for this model.'
NO_MINIMAL = "Thinking level MINIMAL is not supported for this model. Please retry with other thinking level."


def rejecting(word, message):
    return lambda sent: word in json.dumps(sent.body) and Reply(400, {"error": {"message": message}})


def temperatures(server):
    return [PROTOCOLS[sent.protocol].sampling(sent.body)[0] for sent in server.requests]


def test_the_default_temperature_is_dropped_once_and_recorded_under_the_same_key(server, provider, store, caplog):
    accepted, settings = ask(server.settings(provider), questions(1)[0]), server.settings(provider)
    server.requests.clear()
    server.fault_for, server.hold = rejecting('"temperature"', NO_TEMPERATURE), lambda _: server.count < 8
    records, _ = ask_all(settings, questions(12), store=store)
    assert temperatures(server) == [0] * 8 + [UNSET] * 12
    assert [record.sent_instead for record in records] == [{"temperature": "default"}] * 12
    assert accepted.sent_instead is None and store.get(accepted.key).sent_instead == {"temperature": "default"}
    assert caplog.text.count("rejects temperature") == 1


def test_a_temperature_that_the_user_set_is_never_dropped(server, provider):
    server.fault_for, by_default = rejecting('"temperature"', NO_TEMPERATURE), server.settings(provider)
    ask(by_default)
    with pytest.raises(Halt, match='Set temperature = "default"'):
        ask(server.settings(provider, temperature=0))
    assert temperatures(server) == [0, UNSET, 0]


def test_claude_thinks_within_a_budget_without_the_default_temperature(server):
    assert ask(server.settings("anthropic", thinking_budget=2000)).sent_instead == {"temperature": "default"}
    assert server.requests[-1].body["thinking"]["budget_tokens"] == 2000


@pytest.mark.parametrize(
    ("provider", "word", "message", "sent", "more"),
    [
        ("anthropic", "disabled", NO_DISABLED, '"effort": "low"', {"temperature": "default"}),
        ("gemini", "MINIMAL", NO_MINIMAL, '"LOW"', {}),
        ("vertex", "MINIMAL", NO_MINIMAL, '"LOW"', {}),
    ],
)
def test_a_model_that_must_think_thinks_as_little_as_it_can(server, provider, word, message, sent, more):
    server.fault_for = rejecting(word, message)
    record = ask(server.settings(provider, reasoning="none"), Request("", "Hello"))
    assert record.sent_instead == {"reasoning": "low", **more} and record.model["reasoning"] == "none"
    assert sent in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize(
    ("provider", "setting"),
    [("anthropic", {"thinking_budget": 0}), ("gemini", {"reasoning": "medium"}), ("openai", {"reasoning": "none"})],
)
def test_reasoning_that_is_sent_as_the_user_set_it_is_never_changed(server, provider, setting):
    server.fault_for = rejecting("", "This thinking level is not supported")
    with pytest.raises(Halt, match="not supported"):
        ask(server.settings(provider, **setting))
    assert server.count == 1


def test_the_first_command_works_and_its_folder_says_what_was_sent(server, tmp_path, no_compile):
    server.fault_for = rejecting('"temperature"', "`temperature` is deprecated for this model.")
    ran = command("run", "--backend", "anthropic:m", "--samples", 1, "--max-calls", 500, "--out", tmp_path / "out")
    assert ran.status == 0 and ran.err.count("rejects temperature") == 1
    records = [record for file in (tmp_path / "out/answers").iterdir() for record in read_records(file)]
    assert records and all(record.sent_instead == {"temperature": "default"} for record in records)
