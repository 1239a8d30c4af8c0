"""Each kind of file, a few edits away from a good one, gives a result that keeps its rules or one clean error."""

import json
import re
from contextlib import suppress
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastsim.answers.chat_logs import read_chat_log
from fastsim.answers.delta_tables import read_delta_table
from fastsim.answers.prompts import PACKS, read_prompts, read_wordings
from fastsim.design.rosters import read_class_list
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError
from fastsim.execution.rescore_file import exchanges_of
from fastsim_cache import AnswerStore, CacheError, read_records, write_records
from fastsim_cache.records import decode_line, encode_line
from tests.cache.sample_records import record
from tests.files.test_fuzzing import fuzz, refusing_cleanly

SWEEP = """format = 1
seeds = { first = 3, count = 20 }
realizations = [0, 2]
conditions = ["none", "half", "late"]
record = ["days"]
samples = 2
model = { threshold = 0.45, initial.stress = [0.1, 0.6] }
mixes.half.weights = { inciting = 0.25, solution = 1.5 }
mixes.late.from_day = { 1 = "none", 9 = "half" }
mixes.triage.by_type = { dependence = "reality", relationship = "solution", fatigue = { blaming = 1 } }
arms.calm = { quarrel.probability = 0.05, backend = { spec = "mock", temperature = 0.5 }, labels = "neutral" }
arms.worded = { backend = "mock", prompts = { base = "english", styles.reality = ["a", "b"] } }
"""
DESIGNS = [
    SWEEP + "grid.students = [5, 10]",
    SWEEP + 'sample = { method = "latin", count = 4, ranges.days = [5, 9] }',
]
DELTAS = """style,message_type,n,stress,happiness,self_reliance,sociability,ai_dependence,stress_sd
kind,fatigue,3,-0.1,0.1,0,0,0.2,0.05
kind,dependence,,0.1,0.1,0,0,0.2,
"""
ROSTER, TIES = "student,stress,happiness\nAna,0.2,\n7,1,0.5\n", "student,classmate,closeness\nAna,7,0.8\n7,ana,0\n"
EXCHANGES = [
    "style,message_type,message,reply,stress\nkind,fatigue,Tired,Rest,-0.1\nkind,,Hello,Hi,\n",
    '{"style": "kind", "message_type": "fatigue", "message": "Tired", "reply": "Rest", "stress": -0.1}\n',
]
NUMBERS = ["0", "-1", "1", "2", "0.5", "1e308", "1e-320", "nan", "inf", "9" * 19, "9" * 400, "0x" + "f" * 4000]
TEXTS = ['""', '" "', '"none"', '"x/y"', '"\\u0000"', '"\\u001b[2J"', '"table:x"', '"recorded:\\u0000"', '"²"']
VALUES = [*NUMBERS, *TEXTS, "true", "[]", "[[]]", "[1, 1]", '["a", 1]', "{}", "{ a = {} }", "1979-05-27", "null"]
WORDS = ["", "none", "Format", "default", "roster", "prompts", "base", "student", "reply", "７", "\x1b", "友"]


@st.composite
def edited(draw, texts):
    """One of the texts, with one or two of its values or names replaced."""
    pieces = re.split(r"""("[^"\n]*"|\[[^\[\]\n]*\](?!\n\w)|-?\d[\d.]*|\w+)""", draw(st.sampled_from(texts)))
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.sampled_from(range(1, len(pieces), 2)))
        pieces[at] = draw(st.sampled_from(WORDS + pieces[1::2] if pieces[at].isidentifier() else VALUES))
    return "".join(pieces)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")

    def saved(text, name="file"):
        (folder / name).write_text(text, encoding="utf-8")
        return folder / name

    return saved


def test_the_files_are_good_before_any_edit(saved):
    assert [read_design(saved(text)).runs for text in DESIGNS] == [960, 1920]
    assert list(read_delta_table(saved(DELTAS)).styles) == ["kind"]
    assert len(read_class_list(saved(ROSTER), saved(TIES, "ties")).ties) == 2
    assert [len(exchanges_of(read_chat_log(saved(text)), read_prompts("english"))) for text in EXCHANGES] == [2, 1]


@fuzz
@given(edited(DESIGNS))
def test_sweep_files(saved, text):
    with refusing_cleanly():
        design = read_design(saved(text))
        assert design.runs > 0
        assert all(0 < share.share <= 1 for mix in design.mixes.values() for share in mix)


@fuzz
@given(edited([re.sub(r'"[^"{]{30,}"|#.*', '"Words"', (PACKS / "english.toml").read_text()).partition("\n")[2]]))
def test_prompt_packs(saved, text):
    with refusing_cleanly():
        for pack in read_wordings(saved(text)).values():
            assert len({pack.message(number) for number in range(1, 110)}) == 109


@fuzz
@given(edited([DELTAS]))
def test_delta_tables(saved, text):
    with refusing_cleanly():
        table = read_delta_table(saved(text))
        assert all((np.abs(table.draw(style, "relationship")) <= 1).all() for style in table.styles)


@fuzz
@given(st.tuples(edited([ROSTER]), st.just(TIES)) | st.tuples(st.just(ROSTER), edited([TIES])))
def test_rosters_and_ties(saved, texts):
    with refusing_cleanly():
        arrays = read_class_list(saved(texts[0]), saved(texts[1], "ties")).arrays()
        assert not any(((array < 0) | (array > 1)).any() for array in arrays)


@fuzz
@given(edited(EXCHANGES))
def test_exchanges(saved, text):
    with refusing_cleanly():
        for exchange in exchanges_of(read_chat_log(saved(text)), read_prompts("english")):
            assert exchange["message"].strip() and np.isfinite(exchange["old_stress"] or 0)


@fuzz
@given(st.data())
def test_exports_with_good_checksums_on_bad_fields(saved, data):
    write_records(path := saved(""), [record()])
    header, *lines = path.read_bytes().splitlines()
    context, answer, end = fields = [decode_line(line) for line in lines]
    changed = data.draw(st.sampled_from([context, answer]))
    changed[data.draw(st.sampled_from(list(changed)))] = data.draw(st.sampled_from([None, -1, 0.5, "", [], {}, True]))
    end["total"] = crc32(json.loads(encode_line(answer))["crc"].encode())
    path.write_bytes(b"\n".join([header, *map(encode_line, fields)]))
    with suppress(CacheError), AnswerStore(path.with_name("cache")) as store:
        store.import_from(path)
        assert all(isinstance(each.text, str) for each in read_records(path)) and store.stats().input_tokens < 99


@pytest.mark.parametrize("line", ["format = 2", "Format = 2", 'format = "2"'])
def test_a_newer_sweep_file_is_refused_however_it_says_so(saved, line):
    with pytest.raises(InputError, match='has format "2"'):
        read_design(saved(f"{line}\nseeds = [1]"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('roster = "~no such user.csv"', "no such file"),
        ('backend = "mock"\nprompts.base = "~no such user.toml"', "no such file"),
        (f'backend = "recorded:{"a" * 5000}"', "holds no answers"),
        (f"format = 0x{'f' * 4000}", "number is too long"),
    ],
    ids=["roster", "pack", "recording", "number"],
)
def test_odd_names_and_numbers_are_refused_with_the_cause(saved, line, cause):
    with pytest.raises(InputError, match=cause):
        read_design(saved(f"seeds = [1]\n{line}"))


def test_a_style_is_the_same_in_any_width_case_or_padding(saved):
    text = "".join(
        json.dumps({"style": style, "message": "a", "reply": "b"}) + "\n" for style in (" Kind ", "ｋｉｎｄ")
    )
    assert [each["style"] for each in exchanges_of(read_chat_log(saved(text)), read_prompts("english"))] == [
        "kind",
        "kind",
    ]
