"""Kills, full disks and damage, through the real commands. No stored answer is lost, and no damaged one is believed."""

import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

import fastsim
from fastsim_cache import AnswerStore, CacheError, read_records, write_records
from fastsim_cache.salvage import PAGE
from tests.cache.sample_records import record
from tests.fakes.commands import COMMAND, command, in_new_process
from tests.fakes.model_server import ModelServer, made_up

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
# Every hundredth is longer than a page of the database.
RECORDS = {each.key: each for each in (record(n, text=f"{n} " * (20 if n % 100 else 9 + 2 * n)) for n in range(3000))}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    write_records(path := tmp_path_factory.mktemp("accidents") / "all.jsonl", RECORDS.values())
    assert command("cache", "import", path, "--cache-dir", path.with_name("cache")).status == 0
    return path


@pytest.fixture
def cache(export, tmp_path):
    return shutil.copytree(export.with_name("cache"), tmp_path / "cache")


def count_sound(records):
    records = list(records)
    assert all(each == RECORDS[each.key] for each in records)
    return len(records)


def held(folder):
    with AnswerStore(folder) as store:
        count = count_sound(store.get_many(RECORDS).values())
        assert store.stats().answers == count
    return count


def kill_at(function, call, *arguments):
    """Run a command in a process that gets SIGKILL as it enters that call of `function`, and so in mid-run."""
    program = f"""
import itertools, os, pkgutil, signal, unittest.mock
original, calls = pkgutil.resolve_name({function!r}), itertools.count(1)

def dying(*arguments):
    if next(calls) == {call}:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)

unittest.mock.patch({function!r}, dying).start()
from fastsim.cli import main
main()
"""
    assert subprocess.run([sys.executable, "-c", program, *map(str, arguments)]).returncode == -signal.SIGKILL


@posix
def test_a_killed_import_keeps_what_it_stored_and_goes_on(export, tmp_path):
    folder = tmp_path / "cache"
    arguments = ("cache", "import", export, "--cache-dir", folder)
    for function, call, stored in [
        ("os.fsync", 1, 0),  # while the cache is being made
        ("fastsim_cache.database.Database.add", 1500, 1000),  # these two in the middle of a transaction
        ("fastsim_cache.database.Database.add", 2999, 2000),
    ]:
        kill_at(function, call, *arguments)
        assert folder.exists() and held(folder) == stored
    assert command(*arguments).status == 0
    assert held(folder) == len(RECORDS)


@posix
def test_a_killed_export_leaves_no_part_under_its_name(cache, tmp_path):
    arguments = ("cache", "export", out := tmp_path / "out.jsonl", "--cache-dir", cache)
    kill_at("fastsim_cache.jsonl_export.record_line", 2000, *arguments)
    (part,) = tmp_path.glob(".*.tmp")
    assert part.stat().st_size > 0 and not out.exists()
    assert command(*arguments).status == 0
    assert count_sound(read_records(out)) == len(RECORDS)


def with_files_of_at_most(limit, *arguments):
    import resource

    return in_new_process(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))


@posix
def test_an_import_on_a_full_disk_says_so_and_goes_on(export, tmp_path):
    arguments = ("cache", "import", export, "--cache-dir", tmp_path / "cache")
    full = with_files_of_at_most(1_000_000, *arguments)
    assert full.status == 2 and "Free some space" in full.err and full.err.count("\n") == 1
    assert 0 < held(tmp_path / "cache") < len(RECORDS)
    assert command(*arguments).status == 0
    assert held(tmp_path / "cache") == len(RECORDS)


@posix
def test_an_export_to_a_full_disk_says_only_that_and_leaves_nothing(cache, tmp_path):
    full = with_files_of_at_most(300_000, "cache", "export", tmp_path / "out.jsonl", "--cache-dir", cache)
    assert full.status == 2 and "free space" in full.err and full.err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [cache]


def blanked(page):
    return lambda data: data[: page * PAGE] + bytes(PAGE) + data[(page + 1) * PAGE :]


def saved(cache):
    out = cache.with_name("saved.jsonl")
    assert "is damaged" in command("cache", "export", "--skip-damaged", out, "--cache-dir", cache).out
    return count_sound(read_records(out))


@pytest.mark.parametrize(
    ("damage", "least"),
    [
        pytest.param(lambda data: b"", 0, id="emptied"),
        pytest.param(lambda data: data[: len(data) // 2 + 77], 1400, id="cut in half"),
        pytest.param(lambda data: data[:-PAGE], 2980, id="last page lost"),
        pytest.param(blanked(0), 3000, id="header"),
        pytest.param(blanked(4), 3000, id="root of the table"),
        pytest.param(blanked(100), 2980, id="a page in the middle"),
        pytest.param(lambda data: data.replace(b"disk_min_file", b"disk_min_fil?"), 3000, id="a setting"),
        pytest.param(lambda data: data.replace(b"1234 1234", b"1234 1235"), 2999, id="an answer"),
        pytest.param(lambda data: re.sub(max(RECORDS).encode() + b'(?!")', b"0" * 32, data, count=1), 3000, id="a key"),
    ],
)
def test_damage_is_named_and_the_sound_answers_can_be_saved(cache, damage, least):
    (cache / "cache.db").write_bytes(damage((cache / "cache.db").read_bytes()))
    with suppress(CacheError), AnswerStore(cache) as store:
        assert count_sound(store.get_many(RECORDS).values()) > 0
    for words in (["stats"], ["export", cache.with_name("all.jsonl")]):
        ran = command("cache", *words, "--cache-dir", cache)
        assert ran.status == 2 and "--skip-damaged" in ran.err
    assert saved(cache) >= least


def test_answers_that_are_only_in_the_log_are_saved_too(tmp_path):
    with AnswerStore(tmp_path / "open") as store:
        for each in list(RECORDS.values())[:20]:
            store.add(each)
        killed = shutil.copytree(store.folder, tmp_path / "killed", ignore=shutil.ignore_patterns("*-shm"))
    (killed / "cache.db").unlink()
    assert saved(killed) == 20


def test_an_answer_under_the_key_of_another_is_damage(cache):
    with closing(sqlite3.connect(cache / "cache.db")) as database, database:
        database.execute("UPDATE Cache SET key = 'other' WHERE key = ?", [max(RECORDS)])
    with AnswerStore(cache) as store, pytest.raises(CacheError, match="another answer's key"):
        store.get_many(["other"])


def test_two_sweeps_at_once_on_one_cache_use_the_same_answers(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(
        'seeds = {count = 50}\nconditions = ["blaming"]\nsamples = 1\nmodel.students = 3\nmodel.days = 6'
    )
    noise = random.Random(0)
    with ModelServer(lambda system, prompt, schema: made_up(system, f"{prompt}{noise.random()}", schema)) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        server.hold = lambda _: server.peak < 2  # the first waits until the second has begun
        arguments = ["sweep", tmp_path / "s.toml", "--backend", "openai:m", "--concurrency", "1", "--out"]
        sweeps = [subprocess.Popen([*COMMAND, *arguments, tmp_path / name]) for name in "ab"]
        assert [sweep.wait(600) for sweep in sweeps] == [0, 0] and server.peak == 2
        assert command(*arguments, tmp_path / "c", "--max-calls", "0").status == 0
    first, *others = (fastsim.load(tmp_path / name).runs for name in "abc")
    assert first["ai_consultations"].sum() > 0 and all(first.equals(other) for other in others)
