import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsim_cache import CacheError, read_records, write_records
from tests.cache.sample_records import SCHEMA, record

RECORDS = [record(0), record(2**63, text='two\nlines \u2028 "quoted"'), record(2, schema=None, failure="refused: no")]


@pytest.fixture
def path(tmp_path):
    write_records(tmp_path / "answers.jsonl", RECORDS)
    return tmp_path / "answers.jsonl"


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(st.characters() | st.sampled_from("\ud800\r\n\\\0")))
def test_any_text_comes_back_as_it_was(tmp_path_factory, text):
    path, written = tmp_path_factory.getbasetemp() / "any.jsonl", record(text=text, prompt=text, system=text)
    write_records(path, [written])
    assert list(read_records(path)) == [written]


def test_a_shared_context_is_written_once_and_others_stay_apart(path):
    def records():
        return (record(n, schema=deepcopy(SCHEMA) | {"title": str(n % 3)}) for n in range(30))

    assert write_records(path, records()) == 30
    assert path.read_text(encoding="utf-8").count("Be kind.") == 3
    assert list(read_records(path)) == list(records())


def test_a_bom_carriage_returns_and_blank_lines_do_no_harm(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert list(read_records(path)) == RECORDS


def test_json_written_anew_reads_the_same_and_a_change_in_it_is_still_found(path):
    respelled = b"\n".join(json.dumps(json.loads(line)).encode() for line in path.read_bytes().splitlines())
    path.write_bytes(respelled)
    assert list(read_records(path)) == RECORDS
    path.write_bytes(respelled.replace(b"quoted", b"edited"))
    with pytest.raises(CacheError, match="line 4"):
        list(read_records(path))


def test_a_changed_answer_is_named_by_file_and_line(path):
    path.write_bytes(path.read_bytes().replace(b"quoted", b"edited"))
    with pytest.raises(CacheError, match=r"answers\.jsonl, line 4: was changed"):
        list(read_records(path))


def test_every_cut_and_every_changed_byte_is_noticed(path):
    whole = path.read_bytes().rstrip()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            if whole[at : at + 1] == b"\n" and len(damaged) > at:
                continue
            path.write_bytes(damaged)
            with pytest.raises(CacheError, match=r"answers\.jsonl"):
                list(read_records(path))


@pytest.mark.parametrize("kept", [[0, 1, 2, 4, 5, 6], [0, 1, 2, 2, 4, 5, 6], [0, 2, 3, 4, 5, 6], [*range(7), 2]])
def test_lost_and_repeated_lines_are_noticed(path, kept):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[number] for number in kept))
    with pytest.raises(CacheError, match=r"line \d"):
        list(read_records(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": "fastsim-answers", "version": 2}', "version 2.*Upgrade"),
        (b'{"message": "hello"}', "not the header"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
)
def test_other_files_are_refused_with_the_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(CacheError, match=message):
        list(read_records(path))


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(path, tmp_path):
    def interrupted():
        yield record(9)
        assert len(list((tmp_path / "tmp").iterdir())) == 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_records(path, interrupted(), temporary_folder=tmp_path / "tmp")
    assert list(read_records(path)) == RECORDS
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]
