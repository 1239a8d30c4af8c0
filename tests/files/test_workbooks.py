import re
import zipfile

import openpyxl
import pytest

from fastsim import InputError
from fastsim.files.csv_tables import read_sheet


def workbook(path, *rows):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")  # after an empty one
    for row in rows:
        sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_like_its_csv(tmp_path):
    path = workbook(
        tmp_path / "a.XLSX", ["Class 7"], [], ["Student", "stress", "note"], ["Élodie", 1.234], [7, 1, "a,b"]
    )
    rows = read_sheet(path, required=["student", "stress"], optional=["note"])
    found = [(row.line, row.text("student"), row.number("stress"), row.text("note")) for row in rows]
    assert found == [(4, "Élodie", 1.234, ""), (5, "7", 1, "a,b")]


def test_a_damaged_or_huge_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["student"], {16_000: 1}, *[[1]] * 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_sheet(path, required=["student"], limit=100_000)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        read_sheet(path, required=["student"])


def with_stored_value(path, cell):
    """Put the XML of a cell that a program calculated in place of B2."""
    with zipfile.ZipFile(path) as book:
        members = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, content in members.items():
            book.writestr(name, re.sub(rb'<c r="B2">.*?</c>', cell, content))


@pytest.mark.parametrize("stored", [b"<v/>", b"<v>0</v>"])
def test_a_formula_that_nothing_calculated_is_refused_with_its_cell(tmp_path, stored):
    path = workbook(tmp_path / "a.xlsx", ["student", "stress"], ["Ana", "=9/10"])
    with_stored_value(path, b'<c r="B2"><f>9/10</f>%s</c>' % stored)
    with pytest.raises(InputError, match="the cell B2 has a formula whose value is not stored"):
        read_sheet(path, required=["student", "stress"])


@pytest.mark.parametrize(
    ("cell", "text"), [(b'<c r="B2"><f>9/10</f><v>0.9</v></c>', "0.9"), (b'<c r="B2" t="str"><f>""</f><v/></c>', "")]
)
def test_a_formula_is_its_stored_value(tmp_path, cell, text):
    path = workbook(tmp_path / "a.xlsx", ["student", "stress"], ["Ana", "=9/10"])
    with_stored_value(path, cell)
    assert read_sheet(path, required=["student", "stress"])[0].text("stress") == text


def test_a_carriage_return_is_a_line_break(tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["note"], ["a_x000D_\nb_x000D_c"])
    assert read_sheet(path, required=["note"])[0].text("note") == "a\nb\nc"


def test_the_sheet_with_the_table_is_read_and_two_are_a_question(tmp_path):
    book = openpyxl.Workbook()
    sheets = {
        "Key": [["student", "the id"], ["stress", "from 0 to 1"]],
        "7a": [["student", "stress"], ["Ana", 0.5]],
        "7b": [["student", "stress"], ["Bo", 0.25]],
    }
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r'could be the sheet "7a" or "7b"\. Hide the others'):
        read_sheet(path, required=["student", "stress"])
    book["7a"].sheet_state = "hidden"
    book.save(path)
    assert [row.number("stress") for row in read_sheet(path, required=["student", "stress"])] == [0.25]
