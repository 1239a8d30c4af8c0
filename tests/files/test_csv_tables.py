import numpy as np
import polars as pl
import pytest

from fastsim.errors import InputError
from fastsim.files.csv_tables import read_rows, read_sheet, write_sheet


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "deltas.csv").write_bytes(text.encode(encoding))
        return read_rows(tmp_path / "deltas.csv", required=["message_type", "stress"], optional=["stress_sd"])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "message_type,stress\na,-0.25\nb,1.125",
        "{draft} Deltas\nmessage_type,stress\na,-0.25\nb,1.125",
        "message_type;stress\r\na;-0,25\r\nb;1,125\r\n",
        'message_type,stress\na,"-0,25"\nb,"1,125"\n',
        "Message Type\tSTRESS\na\t−0.25\nb\t1.125\n",
        "sep=:\nstress:message-type\n-.25:a\n1.125:b\n",
        '"Stress, by type\n\n,,,\n,message_type,,stress\n,a,,-0.25\n,,,\n,b,,1.125\n\n',
        'stress\nnote, message_type , stress\nx, a , -2.5E-01\ny, "b", +1.125\n',
        '"message\ntype",stress\na,-0.25,\nb,1.125,\n',
        "message_type,stress\na,'-0.25\nmessage_type,stress\nb,１．１２５\n",
        "```csv\nmessage_type,stress\na,-0.25\nb,1.125\n```",
        '{"Message Type": "a", "stress": -0.25, "x": [1]}\n\n{"stress": "1.125", "message_type": "b"}\n',
    ],
)
def test_every_way_of_saving_gives_the_same_rows(read, text, encoding):
    rows = [(row.text("message_type"), row.number("stress"), row.has("stress_sd")) for row in read(text, encoding)]
    assert rows == [("a", -0.25, False), ("b", 1.125, False)]


def test_rows_know_their_line_past_titles_and_cells_of_many_lines(read):
    first, second = read('Title\nmessage_type,stress\n"one\r\n""two""",1\n\nb,2\n')
    assert (first.line, first.text("message_type")) == (3, 'one\n"two"')
    assert str(second.error("no good.")).endswith("deltas.csv, line 6: no good.")


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1'234.5"])
def test_thousands_are_read_where_they_are_beyond_doubt(read, cell):
    assert read(f"message_type;stress\na;{cell}")[0].number("stress") == 1234.5


@pytest.mark.parametrize("cells", ["1,234", "1.234", "1.234\nb;0,5", "1,234\nb;0.5", "1,234\nb;0.5\nc;0,5"])
def test_a_number_that_could_be_thousands_is_refused(read, cells):
    with pytest.raises(InputError, match=r"line 2: .*fraction or thousands"):
        read(f"message_type;stress\na;{cells}")[0].number("stress")


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1e999", "#DIV/0!", "5 kg", "%", "1_0", "1.2.3", "(0.1)", "2²"])
def test_a_cell_that_is_no_finite_number_names_its_place(read, cell):
    with pytest.raises(InputError, match=r'deltas\.csv, line 2: "stress" is '):
        read(f"message_type,stress\na,{cell}")[0].number("stress")


def test_whole_numbers_are_exact(read):
    large, dotted, fraction = read("message_type,stress\na,9007199254740993\nb,3.0\nc,2.5")
    assert (large.integer("stress"), dotted.integer("stress")) == (2**53 + 1, 3)
    with pytest.raises(InputError, match="whole number"):
        fraction.integer("stress")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "file is empty"),
        ("message_type,stress\n", "no rows"),
        ("message_type,happiness\na,1", 'line 1: there is no column "stress"'),
        ("message_type,stres\na,1", 'unknown column "stres". Did you mean "stress"'),
        ("message_type,stress,stress_std\na,1,1", 'Did you mean "stress_sd"'),
        ("message_type,stress,SD stress\na,1,1", 'Did you mean "stress_sd"'),
        ("message_type,stress,Stress\na,1,1", '"stress" appears twice'),
        ("message_type,stress\na,0,5", "line 2: this row has 3 cell.*decimals with a point"),
        ("message_type,stress,stress_sd\na,1,\nb,0,5,", "line 3: this row has 4 cell"),
        ("message_type,stress\na,1\nb", "line 3: this row has 1 cell"),
        ('message_type,stress\n"a,1\nb,2', "line 2: a quote is not closed"),
        ("message_type,stress\na,1\nTotal,1", "line 3: .*row of totals"),
        ('{"message_type": "a", "stress": 1}\n{"stress": 1', "line 2: this is not valid JSON"),
        ('{"message_type": "a", "stress": 1, "stress": 2}', "appears twice"),
        ('{"message_type": ["a"], "stress": 1}', "list or an object"),
        ('[{"message_type": "a", "stress": 1}]', "not a JSON object"),
        ('{"stress": 1}', 'no column "message_type"'),
    ],
)
def test_a_broken_table_names_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(("filler", "limit"), [("\n", "1,000,000 lines"), (",", "16,384 columns")])
def test_a_table_past_a_limit_is_refused(read, filler, limit):
    with pytest.raises(InputError, match=limit):
        read("message_type,stress" + filler * 1_000_001)


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    path = tmp_path / "out.csv"
    texts = ["=1+1", "+a", "-b", "@c", "\t=d", "'=e", "'tis", '友,"\n;']
    values = [-0.5, np.float64(-1.125), np.int64(-3), None, float("nan"), 1e-20, 0, 1]
    write_sheet(path, ["text", "value"], zip(texts, values, strict=True))
    saved = pl.read_csv(path)
    assert saved["text"].to_list() == ["'" + text for text in texts[:6]] + texts[6:]
    assert saved["value"].to_list() == [-0.5, -1.125, -3, None, None, 1e-20, 0, 1]
    assert [row.text("text") for row in read_sheet(path, required=["text"])] == texts


def test_a_lone_cell_that_reads_like_its_header_is_a_row(tmp_path):
    write_sheet(tmp_path / "out.csv", ["message"], [["message"]])
    assert read_sheet(tmp_path / "out.csv", required=["message"])[0].line == 2


def test_a_sheet_replaces_a_file_only_when_told_to(tmp_path):
    path = tmp_path / "out.csv"
    write_sheet(path, ["a"], [[1]])
    with pytest.raises(InputError, match="already exists"):
        write_sheet(path, ["a"], [[2]])
    write_sheet(path, ["a"], [[3]], overwrite=True)
    assert read_sheet(path, required=["a"])[0].integer("a") == 3
