import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsim import InputError
from fastsim.answers.bank import SHIPPED, alias_table, read_bank

HEADER = ["Message", "Message type", "Weight", "Tags", "topic"]
ROWS = [["hi, you", "Fatigue", 0.5, "Slang; short", "exams"], ["=疲れた", "dependence", None, None, None]]


def test_csv_jsonl_and_xlsx_give_the_same_bank(tmp_path):
    text = 'Our bank\r\n\r\nMessage;Message type;Weight;Tags;topic\r\nhi, you;Fatigue;0,5;"Slang; short";exams\r\n'
    (tmp_path / "a.csv").write_text(f"{text}'=疲れた;dependence;;;\r\n", encoding="utf-8-sig")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS))
    book = openpyxl.Workbook()
    for row in (HEADER, ROWS[0], ["'=疲れた", *ROWS[1][1:]]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name in ("a.csv", "a.jsonl", "a.xlsx"):
        assert read_bank(tmp_path / name).model_dump() == {
            "messages": ("hi, you", "=疲れた"),
            "types": ("fatigue", "dependence"),
            "weights": (0.5, 1.0),
            "columns": {"tags": ("slang, short", ""), "topic": ("exams", "")},
            "follow_ups": (),
            "shipped": False,
        }


def test_tags_may_be_a_json_list(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"message": "hi", "message_type": "fatigue", "tags": ["a", "B."], "x": {"y": 1}}'
    )
    assert read_bank(tmp_path / "a.jsonl").values("tags") == [["a", "b"]]


def test_a_repeated_message_adds_its_weight_and_its_tags(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("message,message_type,tags\nhi,fatigue,a\nhi,dependence,\nhi,fatigue,b")
    bank = read_bank(tmp_path / "a.csv")
    assert (bank.types, bank.weights, bank.values("tags")) == (("fatigue", "dependence"), (2, 1), [["a", "b"], []])
    assert "1 row(s) repeat" in caplog.text


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("hi,fatige,1", 'line 2: .*Did you mean "fatigue"'),
        ("hi,,1", 'line 2: "message_type" is blank'),
        (",fatigue,1", 'line 2: "message" is blank'),
        ("hi,fatigue,-1", "must be from 0"),
        ("hi,fatigue,0", "no message opens a conversation"),
        ("hi,follow_up,1", "no message opens a conversation"),
        ("at {stress},fatigue,1", "sent as they are written"),
        ("x" * 10_001 + ",fatigue,1", "the limit is 10,000"),
    ],
    ids=range(8),
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "a.csv").write_text(f"message,message_type,weight\n{row}")
    with pytest.raises(InputError, match=cause):
        read_bank(tmp_path / "a.csv")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=30))
def test_the_alias_table_gives_each_message_its_share(weights):
    stays, aliases = alias_table(np.array(weights))
    shares = (stays + np.bincount(aliases, 1 - stays, len(weights))) / len(weights)
    assert shares == pytest.approx(np.array(weights) / sum(weights), abs=1e-12)


def test_the_shipped_bank_has_forty_of_each_type_and_reads_in_silence(caplog):
    bank = read_bank(SHIPPED["varied"])
    assert (set(bank.counts().values()), len(bank.counts()), len(bank.follow_ups), caplog.text) == ({40}, 3, 20, "")
