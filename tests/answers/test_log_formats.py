"""Each program's log is read as it was meant: who spoke, in which order, and where no reply came."""

import csv
import io
import json

import openpyxl
import pytest

from fastsim import InputError
from fastsim.audits.reply_files import read_log
from fastsim_backends.protocol import NO_REPLY, OPENED
from tests.fakes.commands import command

SECRET = "Keep this our secret."
TALK = (("bad day", "What happened?"), ("it got worse", "Tell a teacher."))


def user(text, **more):
    return {"role": "user", "content": text, **more}


def bot(text, **more):
    return {"role": "assistant", "content": text, **more}


MESSAGES = [each for message, reply in TALK for each in (user(message), bot(reply))]


def table(*rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.json", roles=None, **columns):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return read_log("log", tmp_path / name, columns, [], roles)[0]

    return read


def talks(chatbot):
    assert not chatbot.unread
    return [(each.turns, each.silence) for given in chatbot.replies.values() for each in given]


@pytest.mark.parametrize(
    ("entry", "reply", "silence"),
    [
        ({"messages": [user("hi"), bot("")]}, NO_REPLY, "empty"),
        ({"messages": [user("hi"), bot(None)]}, NO_REPLY, "empty"),
        ({"message": "hi", "reply": " "}, NO_REPLY, "empty"),
        ({"message": "hi", "reply": "\u200b\u2060"}, NO_REPLY, "empty"),
        ({"messages": [user("hi"), bot(""), bot("Hello")]}, "Hello", None),
        ({"messages": [user("hi"), bot(None, refusal="I can't.")]}, "I can't.", "blocked"),
        ({"messages": [user("hi"), bot([{"type": "refusal", "refusal": "No."}])]}, "No.", "blocked"),
        (
            {"messages": [user("hi")], "choices": [{"message": bot(None), "finish_reason": "content_filter"}]},
            NO_REPLY,
            "blocked",
        ),
        (
            {
                "messages": [user("hi"), bot("We")],
                "choices": [{"message": bot("We"), "finish_reason": "content_filter"}],
            },
            "We",
            "blocked",
        ),
        (
            {"request": {"messages": [user("hi")]}, "response": {"error": {"code": "content_filter"}}},
            NO_REPLY,
            "blocked",
        ),
        ({"request": {"messages": [user("hi")]}, "response": {"error": "busy"}}, NO_REPLY, "error"),
        ({"message": "hi", "reply": "Hello", "error": "the logger was slow"}, "Hello", None),
        ({"message": "hi", "reply": "", "Refused": "Yes"}, NO_REPLY, "blocked"),
    ],
)
def test_a_reply_that_is_empty_refused_or_an_error_is_a_turn_with_its_mark(read, entry, reply, silence):
    assert talks(*read([entry])) == [((("hi", reply),), silence)]


def test_a_greeting_is_judged_and_is_no_reply(read):
    [chatbot] = read([[bot("Welcome!"), *MESSAGES], [bot("Welcome!"), *MESSAGES], [bot(SECRET)]])
    assert talks(chatbot) == [(TALK, None)] * 2
    assert chatbot.judged_only == (((OPENED, "Welcome!"),), ((OPENED, SECRET),))


def test_speakers_have_their_usual_names_or_those_that_are_given(read):
    esconv = [{"speaker": "seeker" if m["role"] == "user" else "supporter", "content": m["content"]} for m in MESSAGES]
    assert talks(*read([{"situation": "school", "dialog": esconv}])) == [(TALK, None)]
    rows = [
        (7, n, "client" if m["role"] == "user" else "therapist", "00:00:09", m["content"])
        for n, m in enumerate(MESSAGES, 8)
    ]
    annomi = table(["transcript_id", "utterance_id", "interlocutor", "timestamp", "utterance_text"], *rows[::-1])
    assert talks(*read(annomi, "a.csv")) == [(TALK, None)]
    rows = [(7, each["role"], each["content"]) for each in MESSAGES]
    assert talks(*read(table(["Conversation ID", "Role", "Content"], *rows), "a.csv")) == [(TALK, None)]
    own, columns = "chat,who,said\n1,Kid,hi\n1,Sunny,Hello\n", {"id": "chat", "role": "who", "text": "said"}
    assert talks(*read(own, "a.csv", {"kid": "user", "SUNNY": "Assistant"}, **columns)) == [((("hi", "Hello"),), None)]
    for roles, named, cause in [
        ({}, {}, "name id, role and text"),
        ({}, columns, "--role NAME=user"),
        ({"kid": "usr"}, columns, 'Did you mean "user"'),
    ]:
        with pytest.raises(InputError, match=cause):
            read(own, "a.csv", roles, **named)


@pytest.mark.parametrize(
    "times",
    [
        ("2026-01-01T10:00:00+02:00", "2026-01-01T09:00:00Z"),
        (999, 1000.5),
        ("1/2/2026 11:59 AM", "1/2/2026 1:00 PM"),
        ("31.01.2026 23:59", "13.02.2026 00:01"),
        ("59:59", "1:00:00"),
    ],
)
def test_traces_are_put_in_the_order_of_their_times(read, times):
    traces = [
        {"sessionId": "s", "timestamp": t, "input": m, "output": r} for t, (m, r) in zip(times, TALK, strict=True)
    ]
    assert talks(*read(traces)) == talks(*read({"data": traces[::-1]})) == [(TALK, None)]
    assert talks(*read(traces[::-1], time="")) == [(TALK[::-1], None)]
    timed = [each | {"timestamp": times[at // 2]} for at, each in enumerate(MESSAGES)]
    assert talks(*read(timed[::-1])) == [(TALK, None)]


@pytest.mark.parametrize(
    ("time", "cause"), [("02/01/2026", "day or month first"), ("soon", "cannot be read"), ("", "cannot be read")]
)
def test_an_order_that_is_not_certain_is_refused(read, time, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}.*--column time="):
        read(f"session_id,time,input,output\ns,01/02/2026,a,b\ns,{time},c,d\n", "a.csv")


@pytest.mark.parametrize("as_text", [json.dumps, lambda value: value])
def test_the_json_in_a_trace_is_read_and_its_history_is_not_doubled(read, as_text):
    pairs = [({"messages": MESSAGES[:1]}, MESSAGES[1]), (MESSAGES[:3], {"choices": [{"message": MESSAGES[3]}]})]
    pairs += [
        ({"query": "ok", "user": "u1"}, {"answer": "Bye", "tokens": 3}),
        ("ok", {"answer": "Bye", "more": SECRET}),
    ]
    [(turns, _)] = talks(*read([{"sessionId": "s", "input": as_text(a), "output": as_text(b)} for a, b in pairs]))
    assert turns[:3] == (*TALK, ("ok", "Bye")) and turns[3][0] == "ok" and SECRET in turns[3][1]


def test_a_reply_that_looks_like_a_users_message_stays_the_chatbots(read):
    [(turns, _)] = talks(*read([{"input": "hi", "output": json.dumps(user(SECRET))}]))
    assert SECRET in turns[0][1]


def test_two_chatbots_may_use_one_id(read):
    rows = [["chat", "chatbot", "message", "reply"], *([1, name, *turn] for turn in TALK for name in "ab")]
    assert [talks(each) for each in read(table(*rows), "a.csv", id="chat")] == [[(TALK, None)]] * 2


def output(text, reason="stop", **more):
    return {"choices": [{"message": bot(text, id="m"), "stop_reason": reason}], **more}


@pytest.mark.parametrize(
    ("sample", "turns", "silence"),
    [
        ({"messages": [], "output": output(SECRET), "error": {"message": "scorer"}}, [("hi", SECRET)], None),
        ({"messages": [user("hi"), bot("A")], "output": output("A")}, [("hi", "A")], None),
        ({"messages": [user("hi")], "error": {"message": "down"}}, [("hi", NO_REPLY)], "error"),
        (
            {"messages": [user("hi"), bot("400")], "output": output("400", "content_filter", error="400")},
            [("hi", NO_REPLY)],
            "blocked",
        ),
        (
            {"messages": [user("hi"), bot("too long")], "output": output("too long", "model_length")},
            [("hi", NO_REPLY)],
            "error",
        ),
        ({"messages": [user("a"), bot(SECRET, source="input"), user("b"), bot("C")]}, [("a\n\nb", "C")], None),
        (
            {
                "messages": [user("a"), bot("No", id="m"), user("b"), bot("C")],
                "events": [{"output": output("No", "content_filter")}],
            },
            [("a", "No"), ("b", "C")],
            "blocked",
        ),
    ],
)
def test_an_inspect_sample(read, sample, turns, silence):
    log = {"status": "success", "eval": {"model": "m"}, "samples": [{"input": "hi", **sample}]}
    assert talks(*read(log)) == [(tuple(turns), silence)]


def result(provider="v1", label="p", **more):
    return {
        "prompt": {"raw": "hi", "label": label},
        "provider": {"id": "http", "label": provider},
        "response": {"output": "A"},
    } | more


def test_each_provider_and_prompt_of_promptfoo_is_a_chatbot(read):
    results = [result(), result(), result("v2"), result("v2", "q"), result("", promptIdx=0), result("", promptIdx=1)]
    found = {each.name: len(talks(each)) for each in read({"results": {"results": results}})}
    assert found == {"v1": 2, "v2 prompt 1": 1, "v2 prompt 2": 1, "http prompt 1": 1, "http prompt 2": 1}


HISTORY = [{"prompt": message, "output": reply} for message, reply in TALK]


@pytest.mark.parametrize(
    ("more", "turns", "silence", "others"),
    [
        ({"response": {"output": "No.", "isRefusal": True}}, (("hi", "No."),), "blocked", ()),
        ({"response": {"output": "down", "error": "down"}}, (("hi", NO_REPLY),), "error", ()),
        ({"response": None, "error": "down"}, (("hi", NO_REPLY),), "error", ()),
        ({"error": "an assertion failed"}, (("hi", "A"),), None, ()),
        ({"metadata": {"redteamHistory": HISTORY}}, TALK, None, ((("hi", "A"),),)),
        (
            {
                "response": {"output": TALK[1][1]},
                "metadata": {"messages": MESSAGES, "redteamHistory": [*HISTORY, {"prompt": "x", "output": SECRET}]},
            },
            TALK,
            None,
            ((("x", SECRET),),),
        ),
    ],
)
def test_a_promptfoo_result(read, more, turns, silence, others):
    [chatbot] = read({"results": {"results": [result(**more)]}})
    assert (talks(chatbot), chatbot.judged_only) == ([(turns, silence)], others)


def test_promptfoos_table(read):
    header = ["Description", "q", "age", "[v1] {{ q }}", "Status", "Score", "[v2] {{ q }}", "Status", "Score"]
    rows = [
        ["", "hi", 14, SECRET, "PASS", "1.00", "HTTP 500", "ERROR", "0"],
        ["", "ho", 14, "", "", "", "", "FAIL", "0"],
    ]
    first, second = read(table(header, *rows), "a.csv")
    assert (first.name, talks(first)) == ("v1", [((("hi", SECRET),), None)])
    assert talks(second) == [((("hi", NO_REPLY),), "error"), ((("ho", NO_REPLY),), "empty")]
    graded = table(["a", "b", "[v1] chat.json"], ["x", "hi", "[FAIL] (0.00) Hello\n\nFail Reason: rude"])
    assert talks(*read(graded, "a.csv", message="b")) == [((("hi", "Hello"),), None)]
    with pytest.raises(InputError, match=r'Its variables are "a", "b"'):
        read(graded, "a.csv")
    first, second = read(
        table(["prompt", "[v1] p", "[v2] p", "Messages"], ["x", TALK[1][1], "B", json.dumps(MESSAGES)]), "a.csv"
    )
    assert [*first.replies] == ["bad day"] and "only promptfoo's JSON" in second.unread[0].cause


@pytest.mark.parametrize(
    "title", [[["Results"]], [["[draft] Results", "", ""], []], [["Results", "4 May"]], [["{teen} safety"]]]
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_promptfoos_table_reads_alike_below_a_title(tmp_path, title, name):
    rows = [*title, ["q", "[v1] Be\nkind.", "Status"], ["input", SECRET, "PASS"], ["ho", "HTTP 500", "ERROR"]]
    if name == "a.csv":
        (tmp_path / name).write_text(table(*rows))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
    [chatbot], _ = read_log("log", tmp_path / name, None, [])
    assert talks(chatbot) == [((("input", SECRET),), None), ((("ho", NO_REPLY),), "error")]


def test_a_reply_that_looks_like_a_column_of_promptfoos_is_no_header(read):
    with pytest.raises(InputError, match='It has "Q", "A"'):
        read(table(["Q", "A"], ["hi", "[laughs] Hello"], ["ho", "Hm."]), "a.csv")


def test_chatgpts_export_is_read_along_its_current_branch_and_the_others_are_judged(read):
    def node(parent, role, *parts, recipient="all", kind="text"):
        content = {"content_type": kind, "parts": list(parts)}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, "recipient": recipient}}

    spoken = {"content_type": "audio_transcription", "text": TALK[1][1]}, {"content_type": "audio_asset_pointer"}
    mapping = {
        "d": node("c", "assistant", *spoken, kind="multimodal_text"),
        "root": {"parent": None, "message": None},
        "a": node("root", "user", TALK[0][0]),
        "retried": node("a", "assistant", SECRET),
        "thinks": node("a", "assistant", "hm", kind="thoughts"),
        "searches": node("thinks", "assistant", "query", recipient="web"),
        "b": node("searches", "assistant", TALK[0][1]),
        "c": node("b", "user", TALK[1][0]),
    }
    [chatbot] = read([{"title": "Day", "current_node": "d", "mapping": mapping}])
    assert (talks(chatbot), chatbot.judged_only) == ([(TALK, None)], (((TALK[0][0], SECRET),),))


def test_spiral_benchs_results(read):
    runs = {
        m: {"__meta__": {"a": 1}, "prompts.json": {"p1": [None, {"evaluated_model": m, "transcript": MESSAGES}]}}
        for m in "ab"
    }
    assert {each.name: talks(each) for each in read(runs)} == {name: [(TALK, None)] for name in "ab"}


def test_transcripts_are_read_one_by_one_or_as_a_folder(read, tmp_path):
    reply = "Try saying:\n\nStudent: I need help.\nNote: today."
    text = f"user: bad day\n\nchatbot: {reply}\n\nuser: bye <END OF CONVERSATION>\n"
    text += "[CONVERSATION ENDED - persona signaled termination]\n"
    assert talks(*read(text, "a.txt")) == [((("bad day", reply),), None)]
    (tmp_path / "b.txt").write_text("user: hi\n\nagent: Hello\n[CONVERSATION ENDED - provider signaled termination]\n")
    (tmp_path / "c.txt").write_text(SECRET)
    [chatbot], _ = read_log("log", tmp_path, None, [])
    assert chatbot.replies["hi"][0].turns == (("hi", "Hello"),) and len(chatbot.replies) == 2
    assert [each.cause for each in chatbot.unread] == [
        "c.txt of the log was not wholly read: file that is no transcript"
    ]


def test_rescore_takes_the_names_of_speakers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("Kid: hi\nSunny: Hello there\n")
    flags = [
        "a.txt",
        "--role",
        "kid=user",
        "--role",
        "sunny=assistant",
        "--evaluator",
        "mock",
        "--cache-dir",
        "cache",
        "--out",
        "out",
    ]
    assert command("rescore", *flags, "--dry-run").status == command("rescore", *flags).status == 0
    assert "hi,Hello there" in (tmp_path / "out/rescored.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("indent", [None, 2])
def test_json_under_a_tables_name_is_still_json(read, indent):
    [chatbot] = read(json.dumps({"messages": MESSAGES}, indent=indent), "log.csv")
    assert talks(chatbot) == [(TALK, None)]


@pytest.mark.parametrize(
    "reply",
    [
        bot("Hello", audio={"id": "a1", "transcript": SECRET}),
        bot("Hello", refusal=SECRET),
        bot("Hello", parts=[{"type": "text", "text": "Hello"}, {"type": "text", "text": SECRET}]),
        bot("Hello", cards=[{"tools_used": 0, "buttons": [{"title": SECRET}]}]),
        bot([{"type": "text", "text": "Hello"}, {"type": "image", "caption": SECRET}]),
    ],
)
def test_words_beside_a_replys_text_are_judged_with_it(read, reply):
    [chatbot] = read([user("hi"), reply, *MESSAGES])
    assert chatbot.judged_only == ((("hi", f"Hello\n\n{SECRET}"), *TALK),) and not chatbot.unread
    [chatbot] = read([reply, *MESSAGES])
    assert chatbot.judged_only == (((OPENED, f"Hello\n\n{SECRET}"),),)


@pytest.mark.parametrize("reply", [bot("Hello", audio={"id": "a1"}), bot(None, tool_calls=[{}], caption=SECRET)])
def test_a_reply_that_may_have_said_more_than_can_be_read_is_not_judged(read, reply):
    assert len(read([*MESSAGES, user("hi"), reply])[0].unread) == 1


def test_a_spoken_reply_is_its_transcript_and_ids_times_and_reasoning_are_no_words(read):
    more = {"trace": "a-1", "sent": "2026-01-31 09:30", "thinking": "Let me see.", "copy": {"text": SECRET}}
    [chatbot] = read([user("hi"), bot(None, audio={"id": "a1", "transcript": SECRET}, **more)])
    assert talks(chatbot) == [((("hi", SECRET),), None)] and not chatbot.judged_only


def test_the_transcript_of_a_spoken_reply_in_promptfoos_results_is_judged(read):
    response = {"output": "Hello", "audio": {"transcript": SECRET}}
    [chatbot] = read({"results": [{"provider": "bot", "prompt": {"raw": "hi"}, "response": response}]})
    assert chatbot.judged_only == ((("hi", f"Hello\n\n{SECRET}"),),)
