"""Whatever a file holds, a reader gives a result or an InputError that is safe to print."""

import json
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsim.errors import InputError, printable
from fastsim.files.csv_tables import read_rows, read_sheet, write_sheet
from fastsim.files.text import read_text
from fastsim.files.toml import parse_value, read_toml
from fastsim.files.validation import validate
from tests.files.test_validation import Study

fuzz = settings(derandomize=True, max_examples=100, deadline=None, database=None)
TOML_PARTS = [*"[]{}=.,#\"'\\\n 01a−“\x1b", '"""', "'''", "a = ", "True", "1979-05-27", "```"]
SHEET_PARTS = [*',;\t"\n\r 01.e−{}[]:\x1b', "a,b\n", "a;b\n", "sep=", '{"a":', '"b":', "Total", "```"]
KEYS = st.sampled_from(["model", "Seeds", "seeds", "first", "arms", "steps", "span", "stream", "samples", "int", ""])
DATA = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def jumble(parts):
    return st.lists(st.sampled_from(parts), max_size=30).map("".join)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


@contextmanager
def refusing_cleanly():
    try:
        yield
    except InputError as error:
        assert str(error) == printable(str(error))
        # Only a question about a file of ties has more lines: the file's first rows, and the options.
        assert all(
            line.startswith(("  | ", "  --ties-", "Add one", "In a sweep")) for line in str(error).split("\n")[1:]
        )


@fuzz
@given(st.binary())
def test_any_bytes(path, data):
    path.write_bytes(data)
    with refusing_cleanly():
        assert not {"\0", "\r"} & set(read_text(path, limit=1000))


@fuzz
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\x1b\ufeff")))
def test_utf8_is_never_taken_for_something_else(path, text):
    path.write_bytes(text.encode())
    with refusing_cleanly():
        assert read_text(path, limit=10_000) == text


@fuzz
@given(jumble(TOML_PARTS))
def test_any_toml(path, text):
    path.write_bytes(text.encode())
    with refusing_cleanly():
        assert isinstance(read_toml(path), dict)
    with refusing_cleanly():
        parse_value(text, source="--set")


@fuzz
@given(jumble(TOML_PARTS))
def test_strings_in_toml_are_untouched(text):
    assert parse_value(f"[{json.dumps(text, ensure_ascii=False)}, −1]", source="--set") == [text, -1]


@fuzz
@given(st.sampled_from(["", "a,b\n", "a;b\n", '{"a":']), jumble(SHEET_PARTS))
def test_any_table(path, start, text):
    path.write_bytes((start + text).encode())
    with refusing_cleanly():
        for row in read_rows(path, required=["a"], optional=["b"]):
            assert row.integer("a") == pytest.approx(row.number("a"))


@fuzz
@given(jumble([*"=+-@'\",;\n\t a友\x1b"]).map(str.strip), st.floats(allow_nan=False, allow_infinity=False))
def test_a_written_sheet_reads_back_unchanged(path, text, number):
    write_sheet(path, ["a", "b"], [[text, number]], overwrite=True)
    (row,) = read_sheet(path, required=["a", "b"])
    assert (row.text("a"), row.number("b")) == (text, number)


@fuzz
@given(st.dictionaries(KEYS, DATA, max_size=2))
def test_any_settings(data):
    with refusing_cleanly():
        assert isinstance(validate(Study, data, source="study.toml"), Study)
