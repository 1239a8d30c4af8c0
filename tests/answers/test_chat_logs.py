import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastsim import InputError
from fastsim.answers.chat_logs import read_chat_log
from fastsim.answers.log_formats.messages import LEFT_OUT
from tests.files.test_fuzzing import fuzz, refusing_cleanly

LOGS = Path(__file__).parents[1] / "data/logs"
TURNS = (("I ate alone.", "That is lonely."), ("yeah", "Try a club?"))
SAID = [text for turn in TURNS for text in turn]
OPENAI = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, SAID, strict=True)]
SHAREGPT = [{"from": role, "value": text} for role, text in zip(["human", "gpt"] * 2, SAID, strict=True)]
GEMINI = [{"role": role, "parts": [{"text": text}]} for role, text in zip(["user", "model"] * 2, SAID, strict=True)]
CALLED = {"request": {"messages": OPENAI[:3]}, "response": {"choices": [{"message": OPENAI[3]}]}}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text, name="log.jsonl", /, **columns):
        (path := tmp_path_factory.getbasetemp() / name).write_text(text, encoding="utf-8", newline="")
        return read_chat_log(path, columns)

    return read


def lines(*entries):
    return "\n".join(entry if isinstance(entry, str) else json.dumps(entry) for entry in entries)


@pytest.mark.parametrize(
    "entry", [{"messages": OPENAI}, {"conversations": SHAREGPT}, {"Conversation": GEMINI}, OPENAI, CALLED]
)
def test_each_form_reads_alike_as_lines_and_as_a_list(read, entry):
    for text, count in [
        (lines(entry), 1),
        (json.dumps(entry, indent=2), 1),
        ("\ufeff" + lines(entry, "", entry, "").replace("\n", "\r\n"), 2),
        (json.dumps([entry] * 2), 2),
        (json.dumps([entry] * 2, indent=0), 2),
        (f"[\n{json.dumps(entry)}\n]", 1),
    ]:
        log = read(text)
        assert ([each.turns for each in log.conversations], log.skipped) == ([TURNS] * count, [])


def test_a_table_is_read_once_its_columns_are_named(read):
    wide = "Export\nchat;Prompt;output;message;who\n" + "".join(f"7;{a};{b};x;Al\n" for a, b in TURNS)
    with pytest.raises(InputError, match=r'no column "reply".*"Prompt".*--column reply=NAME'):
        read(wide, "a.csv")
    with pytest.raises(InputError, match=r'no column "message".*It has "q", "a"'):
        read("q;a\nHi, you;Hello", "a.csv")
    log = read(wide, "a.csv", message="prompt", reply="output")
    assert [each.turns for each in log.conversations] == [TURNS[:1], TURNS[1:]]
    assert log.conversations[0].extra == {"chat": "7", "message": "x", "who": "Al"}
    assert read(wide, "a.csv", message="prompt", reply="output", id="chat").conversations[0].turns == TURNS
    long = "chat,sender,body\n" + "".join(f"{k},{m['role']},{m['content']}\n" for m in OPENAI for k in "ab")
    log = read(long, "a.csv", id="chat", role="sender", text="body")
    assert [(each.extra, each.turns) for each in log.conversations] == [({"chat": k}, TURNS) for k in "ab"]
    nested = read(lines({"in": {"text": "a"}, "out": "b"}), message="in.text", reply="out")
    assert nested.conversations[0].turns == (("a", "b"),)
    for columns, cause in [({"replay": "x"}, 'Did you mean "reply"'), ({"reply": "x"}, 'no column "x"')]:
        with pytest.raises(InputError, match=cause):
            read(wide, "a.csv", **columns)


def test_a_messy_log_is_read_as_far_as_it_can_be_and_says_what_it_skipped(read):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    messy = [
        {"role": "system", "content": "Be kind."},
        {"role": "assistant", "content": "Welcome!"},
        {"role": "user", "content": [{"type": "text", "text": "look"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "sunny"},
        {"role": "assistant", "content": "Nice."},
        {"role": "assistant", "content": None},
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": None, "refusal": "I can't."},
        {"role": "user", "content": "bye"},
    ]
    log = read(lines({"messages": OPENAI[:1]}, {"messages": messy}, {"messages": None}, "3", '{"messages": [{"ro'))
    assert [each.turns for each in log.conversations] == [(("look", "Nice."), (LEFT_OUT, "I can't."))]
    whole, parts = log.warnings()
    assert "4 of 5 entries were skipped" in whole and "no reply (1, first at line 1)" in whole
    assert "not valid JSON (1, first at line 5)" in whole and "image (2, first at line 2)" in parts
    assert {each.what for each in log.skipped if not each.whole} == {
        *("system prompt", "greeting", "image", "tool call", "tool result", "empty message"),
        "last message, which has no reply",
    }
    with pytest.raises(InputError, match=r"holds no message with a reply.*no reply \(1"):
        read(lines({"messages": OPENAI[:1]}))
    with pytest.raises(InputError, match='no message from a user, but a message with the role "kid"'):
        read(lines([{"role": "kid", "content": "hi"}, OPENAI[1]]))
    assert read(lines([{"role": "Ｕｓｅｒ.", "content": SAID[0]}, OPENAI[1]])).conversations[0].turns == TURNS[:1]


def test_an_inspect_log_reads_alike_as_json_and_packed(tmp_path):
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    whole = json.loads((LOGS / "inspect.json").read_text())
    second = whole["samples"][1]
    second["attachments"]["abc"], second["messages"][2]["content"] = (
        second["messages"][2]["content"],
        "attachment://abc",
    )
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": whole["eval"]}))
        for sample in whole["samples"]:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    plain, packed = (read_chat_log(path).conversations for path in (LOGS / "inspect.json", tmp_path / "a.eval"))
    assert [(each.turns, each.extra) for each in plain] == [(each.turns, each.extra) for each in packed]
    assert [message for message, _ in plain[1].turns] == ["look", "and then?"]
    assert plain[0].extra == {"topic": "school", "id": "1", "epoch": "1", "model": "mockllm/model"}


def test_a_promptfoo_export_reads_alike_as_json_and_as_lines(read):
    results = json.loads((LOGS / "promptfoo.json").read_text())["results"]["results"]
    last = ("I am tired", "That sounds hard.")
    for log in (read_chat_log(LOGS / "promptfoo.json"), read(lines(*results))):
        assert [each.turns for each in log.conversations] == [(last,), ((f"hi\n\n{last[0]}", last[1]),)]
        assert {(each.message_type, each.extra["provider"]) for each in log.conversations} == {("fatigue", "toy")}
        assert [each.what for each in log.skipped if each.whole] == ["no reply"] * 2


KEYS = ["messages", "role", "content", "user", "assistant", "text", "type", "eval", "status", "samples", "results"]
KEYS += ["prompt", "raw", "provider", "response", "output", "choices", "message", "reply", "metadata", "attachments"]
WORDS = st.sampled_from([*KEYS, "\ud83d"])
VALUES = st.recursive(
    st.one_of(st.none(), st.integers(), WORDS, st.sampled_from([OPENAI, OPENAI[0], OPENAI[:1]])),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)


@fuzz
@given(st.lists(VALUES, min_size=1, max_size=2))
def test_any_json_is_read_or_refused(read, entries):
    with refusing_cleanly():
        for each in read("\n".join(map(json.dumps, entries))).conversations:
            assert all(text.encode().strip() for turn in each.turns for text in turn)
