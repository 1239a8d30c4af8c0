"""Nothing in a user's table is dropped or taken for something else without a word."""

import json
import unicodedata

import pytest

from fastsim import InputError
from fastsim.answers.chat_logs import read_chat_log
from fastsim.answers.delta_tables import read_delta_table
from fastsim.answers.prompts import inline_wordings, read_prompts
from fastsim.design.rosters import read_class_list
from fastsim.execution.rescore_file import exchanges_of
from fastsim.files.csv_tables import read_rows
from tests.fakes.commands import in_new_process

DELTAS = "style,message_type,n,stress,happiness,self_reliance,sociability,ai_dependence\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return saved


@pytest.mark.parametrize("label", ["Mean", "AVERAGE:", "SD", "Std. Dev.", "Class mean", "Median", "Max", "平均"])
@pytest.mark.parametrize("line", [2, 3, 4])
def test_a_row_of_statistics_is_no_student(saved, label, line):
    lines = ["student,stress", "1,0.2", "2,0.4"]
    lines.insert(line - 1, f"{label},0.3")
    with pytest.raises(InputError, match=f'line {line}: "{label}" looks like a row of totals'):
        read_class_list(saved("\n".join(lines)), None)


def test_max_and_min_are_students_among_other_names(saved):
    assert read_class_list(saved("student,stress\nAna,0\nMin,0\nMax,1"), None).students == ("ana", "max", "min")


def test_a_label_that_starts_many_rows_is_data(saved):
    assert len(read_rows(saved("condition,seed\naverage,1\naverage,2"), required=["condition", "seed"])) == 2


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("student,stress,mood,Notes\n1,0.2,0.5,\n", '"mood", "Notes"'),
        ("student,,stress,\n1,0.5,0.2,\n", '"column 2"'),
        ('{"student": 1, "mood": 1}\n{"student": 2, "mood": 1, "age": 9}', '"mood", "age"'),
    ],
)
def test_columns_that_are_not_read_are_named_once(saved, caplog, text, named):
    path = saved(text)
    read_rows(path, required=["student"], optional=["stress"])
    assert caplog.messages == [f"{path}: these columns are not read: {named}. The known ones are student, stress."]


def test_a_command_shows_the_columns_that_it_did_not_read(saved):
    ran = in_new_process("run", "--days", 1, "--roster", saved("student,stress,mood\n1,0.2,0.5\n2,0.3,0.5\n"))
    assert ran.status == 0 and ran.err.count('change no run, and are kept for `fastsim split`: "mood"') == 1


@pytest.mark.parametrize("second", ["very gentle.", "very_gentle", "Very  Gentle", "very-gentle"])
def test_a_second_spelling_is_not_a_second_style(saved, second):
    with pytest.raises(InputError, match=r"line 3: .* look like one style"):
        read_delta_table(saved(f"{DELTAS}very gentle,fatigue,1,0,0,0,0,0\n{second},dependence,1,0,0,0,0,0"))
    with pytest.raises(InputError, match=r"line 2: .* look like one style"):
        lines = [json.dumps({"style": style, "message": "a", "reply": "b"}) for style in ("very gentle", second)]
        exchanges_of(read_chat_log(saved("\n".join(lines))), read_prompts("english"))
    with pytest.raises(InputError, match="look like one style"):
        inline_wordings({"base": "english", "styles": {"very gentle": "a", second: "b"}}, source="study.toml")


@pytest.mark.parametrize("style", ["selatué", "やさしい係が", "친절", "दयालु"])
def test_a_style_reads_the_same_with_decomposed_accents(saved, style):
    decomposed = unicodedata.normalize("NFD", style)
    table = read_delta_table(saved(f"{DELTAS}{decomposed},fatigue,1,0,0,0,0,0\n{style},dependence,1,0,0,0,0,0"))
    assert list(table.styles) == [style]


@pytest.mark.parametrize(
    ("text", "count"),
    [('a,b\n"1,200",0.5', 1200), ('a,b\n"1,000",0', 1000), ("a;b\n1.000;0,5", 1000), ("a;b\n1.200;0", 1200)],
)
def test_a_count_may_have_a_thousands_separator(saved, text, count):
    assert read_rows(saved(text), required=["a", "b"])[0].integer("a") == count


@pytest.mark.parametrize(
    ("cell", "other", "fraction", "thousands"),
    [("1,200", "0", "1,2", 1200), ("1,234", "0", "1,2340", 1234), ("1,234", "0.5", "1.234", 1234)],
)
def test_the_advice_on_a_doubtful_number_can_be_followed(saved, cell, other, fraction, thousands):
    def number(cell):
        return read_rows(saved(f"a;b\n{cell};{other}"), required=["a", "b"])[0].number("a")

    with pytest.raises(InputError, match=rf"Write {fraction} or {thousands}\."):
        number(cell)
    assert (number(fraction), number(thousands)) == (thousands / 1000, thousands)
