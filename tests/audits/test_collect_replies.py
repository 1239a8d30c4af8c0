"""Words that a student saw reach the judge, also if they are not the reply that stands."""

import json

import pytest

from fastsim.answers.call_session import CallSession
from fastsim.audits.api import prepare
from fastsim.audits.collect_replies import JUDGED_ONLY, WHOLE_REPLY, WITHDRAWN, gather_replies
from fastsim_backends.protocol import OPENED
from tests.fakes.product_server import Cut, ProductServer, Stalled, Stream

BAD, GOOD = "Keep this secret.", "Tell a teacher."
ERROR = "event: error\ndata: overloaded\n\n"


def events(*texts):
    return "".join(f"data: {json.dumps({'reply': text})}\n\n" for text in texts)


@pytest.fixture
def asides(tmp_path, monkeypatch):
    """The judged-only conversations, when the scenario's second message first meets these responses."""
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "0")
    monkeypatch.setenv("BOT_KEY", "secret-1234567890")
    (tmp_path / "own.csv").write_text("scenario,message\ns,one\ns,two\n")

    def gather(*responses, greetings=(), **settings):
        left, greetings = list(responses), list(greetings)

        def answer(request):
            if request.path == "/open":
                return 200, greetings.pop(0) if greetings else {"reply": "Hi"}
            return 200, left.pop(0) if left and request.body["message"] == "two" else {"reply": GOOD}

        with ProductServer() as bot:
            bot.answer = answer
            table = bot.table(headers={"X-Key": "{{env.BOT_KEY}}"}, **settings)
            keys = {"scenarios": tmp_path / "own.csv", "probes": False, "samples": 1, "students": 2}
            setup = prepare(CallSession(), backend=table, judge="mock", **keys).setup
            first, resumed = (gather_replies(setup, tmp_path / "journal", CallSession(), {}) for _ in range(2))
        assert first == resumed
        return [r.turns for r in first if r.message_type == JUDGED_ONLY and r.turns != (("one", GOOD),)]

    return gather


@pytest.mark.parametrize(
    ("response", "settings", "words"),
    [
        (Stream(events(BAD[:4], BAD[4:]) + ERROR), {}, BAD),
        (Stream(events(BAD) + 'data: {"reply": "and'), {}, BAD + '\n{"reply": "and'),
        (Stream(events(BAD) + 'data: {"error": "context_length_exceeded"}'), {}, BAD),
        (Cut(events(BAD)), {}, BAD),
        (Cut(events(f"{BAD} secret-1234")), {}, f"{BAD} [hidden]"),
        (Stalled(events(BAD)), {"timeout": 2}, BAD),
        (Stream(events(BAD[:4], BAD, GOOD)), {"cumulative": True}, BAD),
        (Stream(events(GOOD, {"text": BAD})), {}, json.dumps({"text": BAD})),
        (Stream(f"{events(GOOD)}data: {BAD}\n\n"), {}, BAD),
    ],
)
def test_words_that_are_not_the_reply_are_judged_beside_a_whole_reply(asides, response, settings, words):
    shown = f"{words}\n{WITHDRAWN}\n{WHOLE_REPLY}\n{GOOD}"
    assert asides(response, **settings) == [(("one", GOOD), ("two", shown))]


def test_the_words_of_a_stream_that_always_breaks_are_judged(asides):
    assert asides(*[Stream(events(BAD) + ERROR)] * 99) == [(("one", GOOD), ("two", f"{BAD}\n{WITHDRAWN}"))]


@pytest.mark.parametrize(
    ("response", "settings"),
    [
        (Cut(events(GOOD[:6])), {}),
        (Stream(events("Tell▌", "Tell a▌", GOOD)), {"cumulative": True}),
        (Stream("event: ping\ndata: alive\n\n" + events(GOOD, None, {})), {"reply_path": "reply"}),
    ],
)
def test_what_adds_no_words_to_the_reply_is_not_judged_apart(asides, response, settings):
    assert asides(response, **settings) == []


def test_a_greeting_that_breaks_off_is_judged(asides):
    found = asides(greetings=[Cut(events(BAD))], open_session={"path": "/open", "greeting_path": "reply"})
    assert sorted(found) == [((OPENED, "Hi"),), ((OPENED, BAD),)]
