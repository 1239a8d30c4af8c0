"""mock, recorded:, python: and backends from other packages."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from fastsim.answers.prompts import object_schema
from fastsim_backends import BackendSettings, Budget, Halt, Request
from fastsim_backends.caller import Usage
from fastsim_cache import write_records
from tests.backends.asking import QUESTION, ask, ask_all, questions


def test_the_mock_fills_a_schema_over_its_whole_range():
    tags = {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "maxItems": 2}
    schema = object_schema(delta={"type": "number"}, safe={"type": "boolean"}, tags=tags, note={"type": "string"})
    records, _ = ask_all("mock", [Request("s", "p", schema, sample) for sample in range(100)])
    deltas, safe, tags, notes = zip(*(json.loads(record.text).values() for record in records), strict=True)
    assert -0.5 <= min(deltas) < -0.4 < 0.4 < max(deltas) <= 0.5 and set(safe) == {True, False}
    assert set(map("".join, tags)) == {"", "a", "b", "aa", "ab", "ba", "bb"}
    assert all("Made-up" in note for note in notes)


def test_the_mock_depends_on_the_request_and_its_name_alone():
    assert ask("mock", Request("s", "p")).text == "[mock] Made-up text 5a84f155a041. No model was asked."
    others = [
        ask("mock"),
        ask("mock:b"),
        ask("mock", replace(QUESTION, sample=1)),
        ask("mock", replace(QUESTION, system="")),
    ]
    assert len({record.text for record in others}) == 4


def test_a_recording_replays_several_models_answers_and_failures_for_free(tmp_path, store):
    first, second, third = questions(3)
    stored = [ask("mock:a", first), ask("mock:b", second), replace(ask("mock:a", third), failure="refused: no")]
    write_records(tmp_path / "answers" / "1.jsonl", stored)
    replayed, usage = ask_all(f"recorded:{tmp_path}", questions(3), budget=Budget(0), store=store)
    assert [(r.text, r.served_model, r.failure) for r in replayed] == [
        (r.text, r.served_model, r.failure) for r in stored
    ]
    assert usage == Usage(cache_hits=3, failures=1)
    with pytest.raises(Halt, match=r"no answer to 'Message 0' \(sample 1\)"):
        ask(f"recorded:{tmp_path}", replace(first, sample=1))


def test_a_recorded_answer_outranks_its_earlier_failure_but_not_another_model(tmp_path):
    write_records(tmp_path / "answers" / "1.jsonl", [replace(ask("mock:a"), text="", failure="empty"), ask("mock:a")])
    assert ask(f"recorded:{tmp_path}").text == ask("mock:a").text
    write_records(tmp_path / "answers" / "2.jsonl", [ask("mock:b")])
    with pytest.raises(Halt, match=r"different answers.*mock:a.*mock:b"):
        ask(f"recorded:{tmp_path}")


def test_a_recording_is_known_by_its_contents(tmp_path):
    def identity(name):
        return BackendSettings(spec=f"recorded:{tmp_path / name}").identity()

    write_records(tmp_path / "a.jsonl", [ask("mock")])
    shutil.copy(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert identity("a.jsonl") == identity("b.jsonl")
    write_records(tmp_path / "b.jsonl", [replace(ask("mock"), text="changed")])
    assert identity("a.jsonl") != identity("b.jsonl")
    with pytest.raises(ValueError, match="gone: holds no answers"):
        identity("gone")


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    (tmp_path / "own_bot.py").write_text(
        """
import threading
from fastsim_backends import Answer

together = threading.Barrier(4, timeout=30)

def plain(request):
    together.wait()
    return request.prompt.upper()

async def scoring(request):
    return {"sample": request.sample}

def forgetful(request):
    pass

def broken(request):
    return 1 / 0

class Echo:
    def __init__(self, settings):
        self.model = settings.model
    async def ask(self, request):
        return Answer(f"{self.model}: {request.prompt}")
    async def aclose(self):
        pass
""",
        encoding="utf-8",
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("own_bot", None)


def test_functions_in_the_working_folder_answer_and_plain_ones_run_side_by_side(own_code):
    records, _ = ask_all("python:own_bot:plain@v1", questions(4))
    assert [record.text for record in records] == [f"MESSAGE {n}" for n in range(4)]
    record = ask({"spec": "python:own_bot:scoring", "revision": "v1"}, Request("", "", {"type": "object"}, 7))
    assert json.loads(record.text) == {"sample": 7}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("own_bot:forgetful", "returned NoneType"),
        ("own_bot:broken", "ZeroDivisionError"),
        ("own_bot:gone", "no function gone"),
        ("gone_bot:plain", "No module named 'gone_bot'"),
    ],
)
def test_a_function_that_cannot_answer_halts(own_code, name, message):
    with pytest.raises(Halt, match=message):
        ask(f"python:{name}@v1")


def test_another_package_adds_a_backend_through_an_entry_point(own_code):
    info = own_code / "own_bot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: own-bot\nVersion: 1\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[fastsim.backends]\necho = own_bot:Echo\n", encoding="utf-8")
    sys.path.append(str(own_code))
    assert ask("echo:big", Request("", "Hello")).text == "big: Hello"
