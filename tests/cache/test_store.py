import os
import subprocess
import sys
from dataclasses import replace

import diskcache
import pytest

from fastsim_cache import AnswerStore, CacheError, Record, answer_key, read_records, write_records
from tests.cache.sample_records import record


@pytest.fixture
def store(tmp_path):
    with AnswerStore(tmp_path / "cache") as store:
        yield store


def overwrite(store, key, value):
    store.close()
    with diskcache.Cache(store.folder) as plain:
        plain[key] = value(plain[key]) if callable(value) else value


def test_the_first_answer_wins_and_outlives_the_store(store):
    first = record(text="long " * 20_000)
    assert store.add(first) == first
    assert store.add(record(text="later")) == first
    assert AnswerStore(store.folder).get_many([first.key, "unknown"]) == {first.key: first}


def test_thousands_of_keys_are_read_at_once(store, tmp_path):
    records = {each.key: each for each in map(record, range(2000))}
    write_records(tmp_path / "many.jsonl", records.values())
    store.import_from(tmp_path / "many.jsonl")
    assert store.get_many(records) == records


def test_failures_and_wrong_keys_are_never_stored(store, tmp_path):
    with pytest.raises(CacheError, match="failure"):
        store.add(record(failure="refused"))
    with pytest.raises(CacheError, match="key"):
        store.add(replace(record(), prompt="another"))
    write_records(tmp_path / "wrong.jsonl", [record(1), replace(record(), prompt="another")])
    with pytest.raises(CacheError, match="key"):
        store.import_from(tmp_path / "wrong.jsonl")
    assert store.stats().answers == 0


def test_the_folder_comes_from_the_environment_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTSIM_CACHE_DIR", str(tmp_path / "chosen"))
    with AnswerStore() as store:
        store.add(record())
    assert store.folder == tmp_path / "chosen"
    assert os.name == "nt" or store.folder.stat().st_mode & 0o777 == 0o700


def test_nothing_is_evicted(store):
    store.add(record(0))
    store.close()
    with diskcache.Cache(store.folder) as plain:
        plain.reset("size_limit", 1)
    for sample in range(1, 30):
        store.add(record(sample))
    assert store.stats().answers == 30


def test_a_pickle_is_never_loaded(store, monkeypatch):
    store.add(record())
    overwrite(store, record().key, {"a": "pickled dict"})
    monkeypatch.setattr("pickle.load", lambda *_: pytest.fail("unpickled"))
    with pytest.raises(CacheError, match="damaged"):
        store.get_many([record().key])
    with pytest.raises(CacheError, match="damaged"):
        store.get(record().key)


def test_a_damaged_answer_is_refused_and_the_others_can_be_saved(store, tmp_path):
    store.add(record(0))
    store.add(record(1))
    overwrite(store, record(0).key, lambda line: line.replace("An answer", "An edit"))
    with pytest.raises(CacheError, match="--skip-damaged"):
        store.get_many([record(0).key])
    with pytest.raises(CacheError):
        store.export_to(tmp_path / "saved.jsonl")
    assert store.export_to(tmp_path / "saved.jsonl", skip_damaged=True) == (1, True)
    assert list(read_records(tmp_path / "saved.jsonl")) == [record(1)]


@pytest.mark.parametrize(
    ("name", "message"), [("cache.db", "damaged.*move the folder"), ("fastsim-cache-version", "version '222.*Upgrade")]
)
def test_a_damaged_or_newer_store_is_refused(store, name, message):
    store.add(record())
    store.close()
    (store.folder / name).write_bytes(b"2" * 5000)
    with pytest.raises(CacheError, match=message):
        store.get_many([record().key])


def test_a_file_in_place_of_the_folder_is_explained(store):
    store.folder.touch()
    with pytest.raises(CacheError, match="--cache-dir"):
        store.get_many([])


def test_import_keeps_earlier_answers_and_skips_failures(store, tmp_path):
    store.add(record(0))
    store.add(record(1))
    write_records(tmp_path / "in.jsonl", [record(0), record(1, text="other"), record(2), record(3, failure="empty")])
    assert store.import_from(tmp_path / "in.jsonl") == {"added": 1, "present": 1, "conflict": 1, "failure": 1}
    assert [found.text for found in store.get_many(record(n).key for n in range(4)).values()] == ["An answer"] * 3


def test_processes_that_create_a_store_at_once_agree_on_every_answer(tmp_path, pytestconfig):
    program = """
import sys, filelock, fastsim_cache.database
from fastsim_cache import AnswerStore
from tests.cache.sample_records import record
print(flush=True), input()
with AnswerStore(sys.argv[1]) as store:
    print([store.add(record(sample, text=sys.argv[2])).text for sample in range(100)])
"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath, "bufsize": 0}
    writers = [subprocess.Popen([sys.executable, "-c", program, tmp_path / "new", name], **options) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    assert len({writer.communicate()[0] for writer in writers}) == 1
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert AnswerStore(tmp_path / "new").stats().answers == 100


def test_a_stored_record_is_exported_as_it_is_and_a_changed_one_as_it_became(tmp_path):
    key = answer_key({"spec": "mock"}, "Be kind.", "Hello", None, 0)
    with AnswerStore(tmp_path / "cache") as store:
        store.add(Record(key, {"spec": "mock"}, "Be kind.", "Hello", None, 0, "Hi!", None, 4, 2))
        records = [stored := store.get(key), replace(stored, text="Other")]
    write_records(tmp_path / "answers.jsonl", records)
    assert list(read_records(tmp_path / "answers.jsonl")) == records
