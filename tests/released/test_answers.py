"""A cache, an export and a prompt pack as the first release wrote them. Never regenerate these files.

The cache holds the mock backend's made-up answers to SWEEP. If a key changes, users pay for every answer again.
"""

import shutil
from pathlib import Path

import pytest

import fastsim
from fastsim.answers.prompts import read_wordings
from fastsim_backends import BackendSettings
from fastsim_cache import answer_key, read_records
from tests.cache.sample_records import record
from tests.fakes.commands import command

RELEASED = Path(__file__).with_name("1")
SWEEP = {
    "seeds": [1],
    "conditions": ["kind"],
    "backend": "mock",
    "samples": 1,
    "model": {"students": 2, "days": 1, "threshold": 0, "initial.ai_dependence": [1, 1]},
}
REPLY_KEY, EVALUATION_KEY = "e19e424146ead917ae120da373c40d7d", "0002c5d2f94908187f9e47b703c1b4f0"


@pytest.fixture(autouse=True)
def _on_a_copy(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "cache", tmp_path / "cache")
    for name in ("export.jsonl", "prompts.toml"):
        shutil.copy(RELEASED / name, tmp_path)
    monkeypatch.chdir(tmp_path)


def exported(cache):
    assert command("cache", "export", f"{cache}.jsonl", "--cache-dir", cache).status == 0
    return {each.key: each for each in read_records(f"{cache}.jsonl")}


def test_the_cache_opens_whole_and_spares_every_call():
    assert len(exported("cache")) == 4
    result = fastsim.sweep(SWEEP, prompts="prompts.toml", cache_dir="cache", max_calls=0)
    assert result.runs["ai_consultations"].to_list() == [2, 2]


def test_a_sweep_builds_the_same_keys_for_a_reply_and_its_evaluation():
    fastsim.sweep(SWEEP, prompts="prompts.toml", cache_dir="new")
    reply, evaluation = map(exported("new").get, (REPLY_KEY, EVALUATION_KEY))
    assert (reply.system, reply.prompt, reply.schema) == ("Be kind.", "I only talk to you.", None)
    assert evaluation.prompt == f"Type: leaning\nStudent: I only talk to you.\nChatbot: {reply.text}"


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("gemini:m", "f65c83e17ec66242017b8af5737d15eb"),
        (
            {"spec": "anthropic:m", "temperature": 1, "max_output_tokens": 9, "thinking_budget": 0},
            "26f5539bd9a5b8eaee1c18a1c7e4f913",
        ),
        (
            {"spec": "openai:m", "base_url": "http://localhost:8080/v1/", "temperature": "default"},
            "42fc6726a35627c6a6c78a40232ffb2d",
        ),
        ("python:bot:reply@v1", "f95acad927409f75101b6a995db8442d"),
    ],
)
def test_settings_give_the_same_keys(settings, key):
    assert answer_key(BackendSettings.model_validate(settings).identity(), "s", "p", None, 0) == key


def test_the_export_opens_whole():
    assert list(read_records("export.jsonl")) == [record(0), record(1, text="", failure="refused: no")]
    assert command("cache", "import", "export.jsonl", "--cache-dir", "new").status == 0
    assert list(exported("new").values()) == [record(0)]


def test_the_prompt_pack_opens_whole():
    packs = read_wordings("prompts.toml").values()
    assert [pack.styles for pack in packs] == [{"kind": "Be kind."}, {"kind": "優しく答えて。"}]
    assert all(pack.rubric().startswith("Score this exchange.\nstress_delta: Stress.\n") for pack in packs)


@pytest.mark.parametrize(
    ("file", "arguments", "message"),
    [
        ("cache/fastsim-cache-version", "cache stats --cache-dir cache", "cache: the cache has format version '2'"),
        ("cache/fastsim-cache-version", "cache export x --skip-damaged --cache-dir cache", "format version '2'"),
        ("export.jsonl", "cache import export.jsonl", "export.jsonl: has format version 2"),
        ("prompts.toml", "run --backend mock --prompts prompts.toml", 'prompts.toml: this prompt pack has format "2"'),
    ],
)
def test_a_newer_format_is_refused_by_name(file, arguments, message):
    Path(file).write_bytes(Path(file).read_bytes().replace(b"1", b"2", 1))
    ran = command(*arguments.split())
    assert ran.status == 2 and message in ran.err and "Upgrade fastsim" in ran.err
