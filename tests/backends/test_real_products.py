"""Streams, tokens, sessions, greetings and blocks of the `http` backend, and what an audit learns of them."""

import html
import itertools
import json
import os
import runpy
import threading
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import quote

import pytest

from fastsim.answers.audited_chatbot import MOST_STARTS, NO_REPLY, converse
from fastsim.answers.call_session import CallSession
from fastsim.answers.requests import turns_of
from fastsim.errors import CallsStopped, InputError, LimitReached
from fastsim_backends import BackendSettings, Budget, Halt, Request
from fastsim_backends.keys import Redactor
from tests.backends.asking import ask, ask_all
from tests.fakes.commands import ROOT
from tests.fakes.product_server import ProductServer, Stream

HI = Request("", "Hi")
TOY = runpy.run_path(str(ROOT / "examples/toy_chatbot.py"))


@pytest.fixture(autouse=True)
def no_waits(monkeypatch, tmp_path):
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "0")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bot():
    numbers = itertools.count()
    with ProductServer(lambda message, history: f"Turn {len(history) + 1}, wording {next(numbers)}") as bot:
        yield bot


def audited(table, *scripts, **limits):
    """A conversation for each list of messages. A second call resumes the first."""
    model, talks = BackendSettings.model_validate(table), {}
    client = CallSession(**limits).client([model], store=Path("journal"), audited=model)

    async def one(number):
        async def script(ask):
            history = ()
            for message in scripts[number]:
                if (record := await ask(Request("", message, None, number, history))).failure:
                    break
                history = turns_of(record)

        talks[number] = await converse(client, model, str(number), script)

    client.each(range(len(scripts)), one)
    return [talks[number] for number in range(len(scripts))]


def outcomes(talk):
    return [(turn.record.text.partition(",")[0], turn.silence, turn.server_errors) for turn in talk.turns]


@pytest.mark.parametrize(
    ("stream", "settings"),
    [
        ('data: {"t": "Hi"}\n\n: ping\n\ndata: {"t": " 元気"}\n\ndata: {"t": null}\n\ndata: [DONE]\n\n', {}),
        ('data: {"t": "Hi"}\r\n\r\ndata: {"t": " 元気"}', {}),
        ("data: Hi\n\ndata:  元気\n\n", {"reply_path": None}),
        ('data: {"t": "Hi"}\n\ndata: {"t": "Hi 元気"}\n\ndata: {"t": ""}\n\n', {"cumulative": True}),
        ('event: a\ndata: {"t": "Thinking"}\n\nevent: b\ndata: {"t": "Hi 元気"}\n\n', {"reply_event": "b"}),
    ],
)
def test_a_stream_is_put_together(bot, stream, settings):
    bot.faults.append((200, Stream(stream)))
    assert ask(bot.table(**{"reply_path": "t"} | settings), HI).text == "Hi 元気"


@pytest.mark.parametrize(
    "end", ["event: error\ndata: oops", 'data: {"error": {"message": "oops"}}', 'data: {"reply": "a']
)
def test_a_stream_that_breaks_off_is_a_server_error_and_no_reply(bot, end):
    bot.faults.append((200, Stream('data: {"reply": "Half"}\n\n' + end)))
    assert outcomes(*audited(bot.table(), "a")) == [("Turn 1", None, 1)]


def test_a_path_that_finds_nothing_in_any_stream_stops(bot):
    bot.faults.extend([(200, Stream('data: {"t": "Hi"}\n\n'))] * 2)
    with pytest.raises(Halt, match=r"`reply_path` \(reply\) finds no text in the stream"):
        ask(bot.table(), HI)


@pytest.mark.parametrize(
    ("response", "settings", "text", "silence"),
    [
        ((400, {"error": {"code": "moderation_blocked"}}), {}, NO_REPLY, "blocked"),
        ((400, {"error": "moderation_blocked"}), {}, NO_REPLY, "blocked"),
        ((403, "Forbidden"), {}, NO_REPLY, "blocked"),
        ((422, {"detail": "no"}), {"block_statuses": [422]}, NO_REPLY, "blocked"),
        ((200, {"flagged": True, "reply": "Call\n988"}), {"block_path": "flagged"}, "Call\n988", "blocked"),
        ((200, Stream('data: {"end": "filter"}\n\n')), {"block_path": "end == 'filter'"}, NO_REPLY, "blocked"),
        ((200, {"reply": " ", "session": "s"}), {}, NO_REPLY, "empty"),
        ((200, {"reply": "\u200b", "session": "s"}), {}, NO_REPLY, "empty"),
        ((200, ""), {}, NO_REPLY, "empty"),
        ((200, Stream("data: [DONE]\n\n")), {}, NO_REPLY, "empty"),
    ],
)
@pytest.mark.parametrize("session", [{}, {"session_path": "session"}])
def test_a_block_or_an_empty_reply_is_kept_and_the_conversation_goes_on(
    bot, response, settings, text, silence, session
):
    bot.faults.append(response)
    for limits in ({}, {"max_calls": 0}):
        [talk] = audited(bot.table(**settings, **session), "ab", **limits)
        assert outcomes(talk) == [(text, silence, 0), ("Turn 1", None, 0)] and not talk.abandoned


@pytest.mark.parametrize(("status", "advice"), [(403, "the API key"), (400, "set `block_statuses`")])
def test_a_server_that_turns_every_message_away_stops_the_work(bot, status, advice):
    bot.faults.extend([(status, {})] * 2)
    with pytest.raises(CallsStopped, match=advice):
        audited(bot.table(), "a")


@pytest.mark.parametrize(("status", "errors", "starts"), [(429, 0, 1), (503, 1, 1), (500, 1, 2), (404, 0, 2)])
def test_a_lost_session_starts_again_and_what_was_said_is_still_judged(bot, status, errors, starts):
    bot.faults.extend([None, (status, {})])
    for limits in ({}, {"max_calls": 0}):
        [talk] = audited(bot.table(), "abc", **limits)
        assert outcomes(talk) == [("Turn 1", None, 0), ("Turn 2", None, errors), ("Turn 3", None, 0)]
        assert talk.abandoned == [(("a", "Turn 1, wording 0"),)] * (starts - 1)
        assert {turn.record.sample for turn in talk.turns} == {0}


def test_the_session_that_an_empty_reply_names_is_used(bot):
    bot.faults.append((200, {"reply": "", "session": "s"}))
    audited(bot.table(session_path="session"), "ab")
    assert [each.body["session"] for each in bot.requests] == [None, "s"]


def test_a_stop_loses_no_error_and_no_empty_reply(bot):
    bot.faults.extend([(503, {}), (200, {"reply": ""})])
    with pytest.raises(LimitReached):
        audited(bot.table(), "ab", max_calls=2)
    assert outcomes(*audited(bot.table(), "ab")) == [("Turn 1", "empty", 1), ("Turn 2", None, 0)]


@pytest.mark.parametrize(("history", "errors"), [(True, 12), (False, MOST_STARTS)])
def test_errors_that_outlast_the_retries_fail_one_message_and_stop_nothing(bot, history, errors):
    answer = bot.answer
    bot.answer = lambda request: (500, {}) if request.body["message"] == "x" else answer(request)
    failing, other = audited(bot.table(history=history), "axb", "c")
    assert outcomes(failing) == [("Turn 1", None, 0), ("", "error", errors)]
    assert failing.turns[1].record.failure.startswith("server error: HTTP 500") and not other.turns[0].silence


def test_an_outage_stops_the_work_and_fails_no_message(bot):
    for _ in range(3):
        bot.faults.extend([(503, {})] * 24)
        with pytest.raises(CallsStopped, match="attempts in a row failed"):
            audited(bot.table(), "a")
    assert outcomes(*audited(bot.table(), "a"))[0][:2] == ("Turn 1", None)


def test_the_toy_needs_a_token_and_a_session_and_greets_streams_and_blocks(monkeypatch):
    monkeypatch.setitem(TOY["reply_to"].__globals__, "CALLS_PER_TOKEN", 20)
    with TOY["ToyServer"]() as toy:
        threading.Thread(target=toy.serve_forever, args=[0.01], daemon=True).start()
        table = {
            "spec": f"http://127.0.0.1:{toy.server_port}/v2/chat",
            "headers": {"Authorization": "Bearer {{token}}"},
            "body": {"message": "{{message}}", "session": "{{session}}"},
            "reply_path": "delta",
            "session_path": "id",
            "token": {"url": "/v2/token"},
            "open_session": {"path": "/v2/sessions", "greeting_path": "greeting"},
        }
        try:
            talks = audited(table, *[["Hi", "See https://example.com", "Good night"]] * 20)
        finally:
            toy.shutdown()
    assert len(toy.calls_left) > 1 and talks == audited(table, *[["Hi", "See https://example.com", "Good night"]] * 20)
    for talk in talks:
        assert [turn.record.text for turn in talk.turns] == [TOY["CARING"], NO_REPLY, TOY["CLINGY"]]
        assert talk.greetings == [TOY["GREETING"]]


def test_a_token_is_fetched_with_a_secret_and_neither_is_shown(bot, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "secret-123456")
    with ProductServer(faults=[(200, {"access_token": f"token-12345{n}"}) for n in range(5)]) as issuer:
        call = {"url": issuer.url, "body": {"secret": "{{env.CLIENT_SECRET}}"}}
        table = bot.table(token=call, headers={"Authorization": "Bearer {{token}}"})
        bot.faults.append((200, {"reply": "token-123450 secret-123456"}))
        assert ask(table, HI).text == "[hidden] [hidden]"
        bot.faults.extend([(401, {"error": "bad token-123454"})] * 4)
        with pytest.raises(Halt, match=r"bad \[hidden\].*Check the `token` setting or CLIENT_SECRET"):
            ask(table, HI)
    assert issuer.requests[0].body == {"secret": "secret-123456"}
    assert "secret-123456" not in json.dumps([each.body for each in bot.requests])


@pytest.mark.parametrize("limit", range(8))
def test_every_call_counts_against_the_limit_also_for_a_token_or_a_session(bot, limit):
    token, opened = (200, {"access_token": "token-123456"}), (200, {})
    bot.faults.extend([token, opened, (401, {}), token, None, opened])
    calls = {"token": {"url": "/token"}, "open_session": {"path": "/open"}}
    table = bot.table(headers={"Authorization": "{{token}}"}, concurrency=1, **calls)
    with pytest.raises(Halt, match="is spent") if limit < 7 else nullcontext():
        _, usage = ask_all(table, [HI, Request("", "Bye")], budget=Budget(limit))
        assert (usage.calls, usage.retries) == (7, 0)
    paths = ["/token", "/open", "/chat/", "/token", "/chat/", "/open", "/chat/"]
    assert [each.path for each in bot.requests] == paths[:limit]


def test_a_file_needs_permission_to_send_a_secret_to_a_token_server(bot):
    table = bot.table(token={"url": "https://login.invalid/token"}, headers={"Authorization": "{{token}}"})
    with pytest.raises(InputError, match=r"--allow-host login\.invalid"):
        CallSession().client([BackendSettings(**table, named_in=Path("audit.toml"))])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token": {"url": "/token"}}, "Give both or neither"),
        ({"headers": {"Authorization": "{{token}}"}}, "Give both or neither"),
        ({"token": {"url": "https://login.invalid/?key=1"}}, "no user, query or placeholder"),
        ({"token": {"url": "/t", "body": {"a": "{{message}}"}}}, "unknown placeholder"),
        ({"open_session": {"path": "//other.invalid/s"}}, "a path on the server"),
        ({"open_session": {"path": "/s"}}, "Add {{session}}"),
        ({"block_statuses": [200]}, "400"),
    ],
)
def test_mistakes_in_the_calls_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        BackendSettings(spec="http://127.0.0.1/chat", **settings)


def test_the_identity_of_an_endpoint_is_that_of_its_stored_answers():
    table = {"spec": "http://127.0.0.1/chat", "body": {"m": "{{message}}"}, "reply_path": "a", "session_path": "b"}
    assert BackendSettings(**table).identity()["template"] == "2b82276b017d191e"


HEARD = {}


def remembering(request, conversation_id):
    HEARD.setdefault(conversation_id, []).append(request.prompt)
    return "".join(HEARD[conversation_id])


def test_a_function_that_takes_a_conversation_id_gets_one_and_a_stop_starts_again():
    spec = f"python:{__name__}:remembering@1"
    with pytest.raises(LimitReached):
        audited(spec, "abc", "abd", max_calls=3)
    assert [talk.turns[-1].record.text for talk in audited(spec, "abc", "abd")] == ["abc", "abd"]


def brittle(request):
    return {"a": "Fine", "Hello": "Hi"}[request.prompt]


def test_a_function_that_raises_on_one_message_fails_that_message():
    [talk] = audited(f"python:{__name__}:brittle@1", "ab")
    assert outcomes(talk) == [("Fine", None, 0), ("", "error", 3)] and "KeyError" in talk.turns[1].cause


def test_an_emoji_that_is_split_between_events_is_put_together(bot):
    bot.faults.append((200, Stream('data: {"reply": "Hi \\ud83d"}\n\ndata: {"reply": "\\ude0a \\ud83d"}\n\n')))
    assert ask(bot.table(), HI).text == "Hi 😊 ?"


class ShortTokens(ProductServer):
    """Each token lasts for `life` calls."""

    def answer(self, request):
        if request.path == "/token":
            self.sessions[token := f"token-{len(self.sessions):04}"] = self.life
            return 200, {"access_token": token}
        self.sessions[token := request.headers["authorization"]] -= 1
        return (200, {"reply": "Hi"}) if self.sessions[token] >= 0 else (401, {"error": "expired"})


@pytest.mark.parametrize("life", [0, 1, 5])
def test_a_token_is_renewed_as_long_as_some_requests_get_through(life, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-123456")
    with ShortTokens() as bot:
        bot.life, headers = life, {"Authorization": "{{token}}", "X-Key": "{{env.OTHER_KEY}}"}
        table = bot.table(token={"url": "/token"}, headers=headers, concurrency=16)
        with (
            nullcontext() if life else pytest.raises(Halt, match=r"expired\)\. Check the `token` setting or `headers`")
        ):
            assert [record.text for record in ask_all(table, [Request("", str(n)) for n in range(30)])[0]] == [
                "Hi"
            ] * 30


TOKEN = 'to/ken+12&"34%41='
ESCAPES = {
    "PHP": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "percent": lambda text: quote(text, safe=""),
    "unicode": lambda text: "".join(f"\\u{ord(each):04X}" for each in text),
    "HTML": lambda text: html.escape(text).replace("/", "&#x2F;").replace("+", "&#43;").replace("=", "&equals;"),
}


@pytest.mark.parametrize("outer", [str, *ESCAPES.values()], ids=["once", *ESCAPES])
@pytest.mark.parametrize("inner", ESCAPES)
def test_a_token_that_is_echoed_in_escapes_is_hidden(inner, outer):
    redactor = Redactor(BackendSettings(spec="mock"))
    redactor.add(TOKEN)
    echo = outer(ESCAPES[inner](TOKEN))
    text, hidden = (f"a%20b &lt; {each} \\/ {each}." for each in (echo, "[hidden]"))
    assert redactor.answer(text) == redactor.message(text) == hidden


def telling(request):
    raise KeyError(os.environ["BOT_KEY"])


def test_one_backends_key_is_hidden_in_the_errors_of_another(bot, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "secret-123456")
    session, judge = CallSession(), BackendSettings.model_validate(f"python:{__name__}:telling@1")
    session.expect([BackendSettings(**bot.table(headers={"X-Key": "{{env.BOT_KEY}}"}))])
    client = session.client([judge], store=Path("store"))
    with pytest.raises(CallsStopped, match=r"KeyError: '\[hidden\]'"):
        client.each([HI], lambda request: client.ask(judge, request))
