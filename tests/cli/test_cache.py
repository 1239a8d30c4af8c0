import pytest
from typer.testing import CliRunner

from fastsim.cli.commands.cache import app
from fastsim.errors import InputError
from fastsim_cache import AnswerStore, read_records, write_records
from tests.cache.sample_records import record


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FASTSIM_CACHE_DIR", str(tmp_path / "default"))


def cache(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_answers_travel_from_a_result_folder_through_two_caches():
    write_records("result/answers/a.jsonl", [record(0), record(1)])
    write_records("result/answers/b.jsonl", [record(2, failure="refused")])
    imported = cache("import", "result")
    assert "Added 2 answers" in imported and "Skipped 1 failure," in imported
    assert "Wrote 2 answers" in cache("export", "all.jsonl")
    assert sorted(found.sample for found in read_records("all.jsonl")) == [0, 1]
    cache("import", "all.jsonl", "--cache-dir", "other")
    stats = cache("stats", "--cache-dir", "other")
    assert "22 in, 14 out" in stats and "2  spec=mock" in stats


def test_looking_at_no_cache_makes_none(tmp_path):
    assert "Answers  0" in cache("stats")
    with pytest.raises(InputError, match="no cache here"):
        cache("export", "all.jsonl")
    assert not any(tmp_path.iterdir())


def test_export_never_overwrites(tmp_path):
    AnswerStore().add(record())
    (tmp_path / "notes.jsonl").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"notes\.jsonl: exists already"):
        cache("export", "notes.jsonl")
    assert (tmp_path / "notes.jsonl").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("source", "message"), [("cut.jsonl", "cut short"), ("gone", "cannot be read"), (".", "no ans")]
)
def test_one_bad_source_imports_nothing(tmp_path, source, message):
    write_records("good.jsonl", [record()])
    (tmp_path / "cut.jsonl").write_bytes(b"\n".join((tmp_path / "good.jsonl").read_bytes().splitlines()[:-1]))
    with pytest.raises(InputError, match=message):
        cache("import", "good.jsonl", source)
    assert AnswerStore().stats().answers == 0


def test_a_model_name_cannot_steer_the_terminal():
    AnswerStore().add(record(model={"spec": "\x1b]0;title\x07"}))
    assert r"\x1b]0;title\x07" in cache("stats")
