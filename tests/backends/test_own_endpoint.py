"""The `http` backend, against a fake product."""

import asyncio
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from fastsim_backends import BackendSettings, Budget, Caller, Halt, Request, run_blocking
from fastsim_cache import read_records
from tests.backends.asking import ask
from tests.fakes.commands import ROOT, command
from tests.fakes.product_server import ProductServer

SECRET = 'tok-"9f3a7c1e55'
HELLO = Request("", "Hello")


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "0")
    monkeypatch.setenv("BOT_KEY", SECRET)
    with ProductServer() as bot:
        yield bot


def converse(table, messages, samples=1, **options):
    """The last record of each conversation."""

    async def one(caller, sample):
        history = ()
        for message in messages:
            record = await caller.ask(Request("", message, None, sample, history))
            history += ((message, record.text),)
        return record

    async def main():
        async with Caller(BackendSettings(**table), **options) as caller:
            return await asyncio.gather(*(one(caller, sample) for sample in range(samples)))

    return run_blocking(main())


def test_text_goes_into_the_body_as_data(bot):
    text = '"}, "admin": true, "x": "{{env.BOT_KEY}} {{system}} \\1 \n元気'
    body = '{"message": "{{message}}", "in": ["Say: {{ message }}", null, 3], "all": "{{messages}}"}'
    ask(bot.table(body=body), Request("Be kind.", text, history=(("a", "b"),)))
    said = [("system", "Be kind."), ("user", "a"), ("assistant", "b"), ("user", text)]
    everything = [{"role": role, "content": content} for role, content in said]
    assert bot.requests[0].body == {"message": text, "in": [f"Say: {text}", None, 3], "all": everything}
    assert bot.requests[0].path == "/chat/"


def test_secrets_are_sent_and_reach_no_file_key_or_message(bot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bot.respond = lambda message, history: f"Your key is {SECRET}"
    table = (
        f'{{spec="{bot.url}", headers={{Authorization="Bearer {{{{env.BOT_KEY}}}}"}}, '
        'body={message="{{message}}", persona="{{system}}"}}'
    )
    run = ["run", "--counselor", table, "--evaluator", "mock", "--samples", 1, "--cache-dir", "cache"]
    bot.faults.append((401, {"detail": f"bad {SECRET}"}))
    refused = command(*run, "--concurrency", 1)
    assert refused.status and "Check BOT_KEY" in refused.err and "9f3a7c1e55" not in refused.err
    assert command(*run, "--out", "out").status == 0
    assert bot.requests[-1].headers["authorization"] == f"Bearer {SECRET}"
    assert not any(b"9f3a7c1e55" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert "Your key is [hidden]" in {r.text for file in Path("out/answers").iterdir() for r in read_records(file)}
    monkeypatch.setenv("BOT_KEY", "another-key-entirely")
    assert command(*run, "--max-calls", 0).status == 0


@pytest.mark.parametrize("settings", [{}, {"session_path": "session"}, {"history": True}])
def test_conversations_that_begin_alike_share_no_session(bot, settings):
    records = converse(bot.table(**settings), "abc", samples=6)
    assert [record.text for record in records] == ["Turn 3: c"] * 6 and len(bot.requests) == 18


def test_turns_from_the_cache_are_said_again_in_a_new_session_and_counted(bot, store):
    converse(bot.table(), "ab", store=store)
    [record] = converse(bot.table(), "abc", store=store, budget=(budget := Budget(None)))
    assert record.text == "Turn 3: c" and budget.spent == 3
    assert [len(turns) for turns in bot.sessions.values()] == [2, 3]


def test_a_conversation_that_the_chatbot_never_had_is_not_stored(bot, store):
    numbers = itertools.count()
    bot.respond = lambda message, history: f"Reply {next(numbers)}"
    converse(bot.table(), "ab", store=store)
    [record] = converse(bot.table(), "abc", store=store)
    assert record.failure.startswith("session lost") and store.stats().answers == 2


@pytest.mark.parametrize(("status", "sessions"), [(429, [2]), (500, [2, 2])])
def test_a_session_never_hears_a_message_twice(bot, status, sessions):
    bot.faults.extend([None, (status, {})])
    assert converse(bot.table(), "ab")[0].text == "Turn 2: b"
    assert [len(turns) for turns in bot.sessions.values()] == sessions


def test_the_session_can_go_in_the_path_and_a_header(bot):
    converse(bot.table(base_url=bot.url + "{{session}}?v=2", headers={"X-Session": "{{session}}"}), "ab")
    [session] = bot.sessions
    assert {(each.path, each.headers["x-session"]) for each in bot.requests} == {(f"/chat/{session}?v=2", session)}


@pytest.mark.parametrize(
    ("response", "path", "text"),
    [({"data": [{"text": "Hi"}]}, "data[0].text", "Hi"), ("Hi", None, "Hi"), ({"reply": None}, None, "")],
)
def test_the_reply_is_picked_out_of_the_response(bot, response, path, text):
    bot.faults.extend([(200, response)] * 3)
    record = ask(bot.table(reply_path=path), HELLO)
    assert (record.text, record.failure) == (text, None if text else "empty answer")


@pytest.mark.parametrize(
    ("settings", "request_", "cause"),
    [
        ({"reply_path": "answer"}, HELLO, r'finds no text in the response \{"reply"'),
        ({}, Request("Be kind.", "Hello"), "no place for one"),
        ({"body": None}, Request("", "Hello", history=(("a", "b"),)), "a conversation needs"),
        ({"headers": {"X-Key": "{{env.UNSET_KEY}}"}}, HELLO, "UNSET_KEY is not set"),
    ],
)
def test_what_cannot_be_sent_or_read_stops_with_its_cause(bot, settings, request_, cause):
    with pytest.raises(Halt, match=cause):
        ask(bot.table(**settings), request_)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"headers": {"Authorization": "Bearer sk-123456789"}}, "looks like a secret"),
        ({"body": {"text": "{{mesage}}"}}, "unknown placeholder {{mesage}}"),
        ({"body": {"text": "{message}"}}, "no place for the message"),
        ({"body": {"text": "{{message}} after {{history}}"}}, "must be a whole value"),
        ({"body": '{"text": {{message}}}'}, "Put each placeholder in quotes"),
        ({"reply_path": "$.reply"}, "not a JMESPath"),
        ({"temperature": 0.7}, "Put any such setting there"),
        ({"spec": "http"}, "needs its address"),
        ({"spec": "openai:m", "reply_path": "a"}, "only an http backend"),
    ],
)
def test_mistakes_in_the_table_are_named(settings, cause):
    with pytest.raises(ValueError) as error:
        BackendSettings(**{"spec": "http://127.0.0.1/chat", **settings})
    assert cause in str(error.value) and "sk-123456789" not in str(error.value)


def test_an_address_as_a_spec_keeps_its_login_out_of_the_identity():
    settings = BackendSettings(spec="https://me:hunter22@bot.example.com/chat?key=hunter22")
    assert settings.spec == "http:bot.example.com" and settings.is_remote
    assert "hunter22" not in json.dumps([settings.identity(), settings.model_dump(), repr(settings)])


def test_the_toy_chatbot_answers_with_no_settings():
    with subprocess.Popen([sys.executable, ROOT / "examples/toy_chatbot.py", "0"], stdout=subprocess.PIPE) as toy:
        try:
            assert "our secret" in ask(toy.stdout.readline().decode().strip(), Request("", "Good night")).text
        finally:
            toy.kill()
