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
