"""A token in an address's path reaches the server, and nothing that is stored or shown."""

import logging
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

import fastsim
from fastsim.design.sweep_export import sweep_text
from fastsim_backends import BackendSettings, Halt
from fastsim_cache import AnswerStore, addresses
from tests.backends.asking import ask
from tests.fakes.commands import command
from tests.fakes.model_protocols import Reply
from tests.fakes.product_server import ProductServer

TOKEN = "T0k3n9f3a7c1e55"
SMALL = {"conditions": ["affirming"], "samples": 1, "model": {"days": 2, "threshold": 0}}
AUDIT = {"evaluator": "mock", "counselor": "mock", "samples": 1, "classrooms": 2, "days": 2, "probes": False}


@pytest.fixture(autouse=True)
def _in_a_folder(monkeypatch, tmp_path, no_compile):
    monkeypatch.chdir(tmp_path)


def with_token(server, provider="openai"):
    return server.base_url(provider).replace(server.url, f"{server.url}/hook/{TOKEN}")


def files_with_token(folder="."):
    return [file for file in Path(folder).rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]


@contextmanager
def storing_whole_paths():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(addresses, "_PLAIN_PATH", re.compile(".*"))
        addresses.public_address.cache_clear()
        yield
    addresses.public_address.cache_clear()


def test_the_path_is_sent_and_is_in_no_record_log_or_error(server, provider, caplog, dead_url):
    caplog.set_level(logging.DEBUG)
    settings = server.settings(provider, base_url=with_token(server, provider))
    server.respond = lambda *_: f"You came by {TOKEN}"
    server.faults.extend([None, Reply(404, f"Cannot POST /hook/{TOKEN}/x".encode())])
    record = ask(settings)
    with pytest.raises(Halt, match="Cannot POST") as not_found:
        ask(settings)
    with pytest.raises(Halt, match="cannot connect") as no_server:
        ask(server.settings(provider, base_url=f"{dead_url}/hook/{TOKEN}"))
    assert all(sent.path.startswith(f"/hook/{TOKEN}/v1") for sent in server.requests)
    assert TOKEN not in f"{record} {not_found.value} {no_server.value} {caplog.text} {settings.model_dump()}"


def test_an_audit_and_its_cache_hold_no_token():
    with ProductServer() as bot:
        fastsim.audit(backend=f"{bot.url}{TOKEN}/bot?key={TOKEN}", cache_dir="cache", out="audit", **AUDIT)
    assert {sent.path for sent in bot.requests} == {f"/chat/{TOKEN}/bot?key={TOKEN}"}
    assert files_with_token() == []


@pytest.mark.parametrize(
    "backend", [f"http://localhost/{TOKEN}", {"spec": "openai:m", "base_url": f"http://localhost/{TOKEN}"}]
)
def test_a_downloaded_sweep_file_holds_no_token_and_says_so(backend):
    text = sweep_text({"backend": backend})
    assert TOKEN not in text and "in place of /hidden-" in text


@pytest.mark.parametrize("path", ["", "/v1", "/api/v1", "/openai/deployments/ours"])
def test_a_usual_path_stays_and_other_paths_stay_apart(path):
    def stored(url):
        return BackendSettings(spec="openai:m", base_url=url).identity()["base_url"]

    url = f"http://localhost:1{path}"
    assert stored(url) == url and stored(f"{url}/a") != stored(f"{url}/b") == stored(stored(f"{url}/b"))


def test_what_was_stored_with_a_whole_path_is_not_paid_for_again(server):
    design = SMALL | {"seeds": [1], "backend": {"spec": "openai:m", "base_url": with_token(server)}}
    with storing_whole_paths():
        runs = fastsim.sweep(design, cache_dir="cache", out="old").runs
        assert command("cache", "export", "old.jsonl", "--cache-dir", "cache").status == 0
    assert files_with_token("old") and files_with_token("cache")
    paid = server.count

    assert fastsim.sweep(design, cache_dir="cache", out="new", max_calls=0).runs.equals(runs)
    assert command("cache", "import", "old.jsonl", "old", "--cache-dir", "imported").status == 0
    assert fastsim.sweep(design, cache_dir="imported", max_calls=0).runs.equals(runs)
    with AnswerStore("cache") as store:
        assert store.stats().answers == paid and TOKEN not in str(list(store.records()))

    more = design | {"seeds": [1, 2]}
    for _ in range(2):  # the second reads the manifest that the first has written
        resumed = fastsim.sweep(more, cache_dir="empty", out="old")
    assert resumed.invocation["runs"] == 0
    assert len({repr(sent.body) for sent in server.requests}) == server.count
    assert resumed.runs.equals(fastsim.sweep(more, cache_dir="cache").runs)
    assert TOKEN not in Path("old/manifest.json").read_text()
    assert not any(map(files_with_token, ("new", "imported", "empty")))


def test_an_audit_that_was_stored_with_a_whole_path_is_still_compared_with(server):
    model = {"spec": "openai:m", "base_url": with_token(server)}
    with storing_whole_paths():
        fastsim.audit(backend="mock", out="old", **AUDIT | {"evaluator": model})
    paid = server.count + 9  # the trials of the evaluator and the judge
    found = fastsim.audit(backend="mock", out="new", since="old", **AUDIT | {"evaluator": model})
    assert server.count == paid and files_with_token("new") == []
    assert "another judge" not in str(found.changes.to_dicts())
