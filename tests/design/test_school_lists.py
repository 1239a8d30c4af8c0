"""Rosters as schools keep them: which column is the id, which are values, and which are stored."""

import pytest

import fastsim
from fastsim.design.rosters import read_class_list
from tests.fakes.commands import command

SMALL = {"seeds": {"count": 2}, "conditions": ["none", "blaming"], "model": {"days": 2}}
PERSONAL = """student,name,phone,sex,stress
1,Emma,5550101,f,0.2
2,Emma,5550102,f,0.3
3,Noah,5550103,m,0.4
4,Ada,5550104,f,
"""


@pytest.fixture
def read(tmp_path):
    def read(text, keep=()):
        (tmp_path / "roster.csv").write_text(text, "utf-8")
        return read_class_list(tmp_path / "roster.csv", None, ["threshold", "chat.probability"], keep=keep)

    return read


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("student\nAda\nBo\n", "ada, bo"),
        ("Class 7b\n\nName\nAda\nBo\n", "ada, bo"),
        ("Name:,Ms Oak\nName,Sex\nAda,f\nBo,m\n", "ada, bo"),
        ("Surname;First name\nQuill;Ada\nFenn;Ada\n", "ada fenn, ada quill"),
        ("Name;Vorname\nQuill;Ada\nQuill;Bo\n", "ada quill, bo quill"),
        ("Name,Student ID\nAda,17\nAda,4\n", "4, 17"),
        ("Code,Name\n7b,Ada\n7b,Bo\n", "ada, bo"),
        ("student,role,boarder\nAda,pupil,no\nBo,pupil,yes\n", "ada, bo"),
        ("Uczeń,stress\nAda,0.5\nBo,0.5\n", "ada, bo"),
        ('"","stress"\n"1",0.5\n"2",0.5\n', "1, 2"),
        ('Name,Q2\nYour name,Age\n"{""ImportId"":""QID1""}",x\nAda,13\nBo,13\n', "ada, bo"),
        ("Name\nNa\nNan\n", "na, nan"),
    ],
)
def test_the_ids_are_found(read, text, ids):
    assert ", ".join(read(text).students) == ids


@pytest.mark.parametrize("blank", ["", "n/a", "N/A", "NA", "#N/A", "NaN", "-", "–", "?", "."])
def test_a_mark_for_a_missing_value_is_blank(read, blank):
    found = read(f"Name,Stress,Threshold,Score\nAda,20%,{blank},{blank}\nBo,{blank},0.5,71\n")
    assert [values[0] for values in found.values] == [0.2, None]
    assert (found.columns, found.labels) == ({"threshold": (None, 0.5)}, {"Score": (None, 71)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ada\nBo\nCy\n", 'no column "student"'),
        ("phone,stress\n5550101,0.2\n5550102,0.3\n", 'no column "student"'),
        ("Name,stress\nAda,0.2\nAda,0.3\n", "give each an id of their own"),
        ("student,threshold,threshold\n1,0.2,0.3\n", '"threshold" appears twice'),
        ("student,Glück\n1,0.2\n", '"Glück" has values from 0 to 1'),
        ("student,stress\n1,0.2\n2,0.3\nDraft,\n", 'line 4: "Draft" looks like a note'),
        ("student,stress\nAda,0.2\nBo,0.3\n,\nMade by Ms Oak,\n", "line 5: .* looks like a note"),
        ("Name\nGirls\nAda\nBoys\nBo\n", 'line 2: "Girls" looks like a note or a subheading'),
        ("Name,Stress\nOwls,\nAda,.1\nCy,.3\nLarks,\nBo,.2\nDi,.4\n", 'line 2: "Owls" looks like'),
        ("student\nAda\nBo\nPrinted: 3 May\n", "line 4: .* looks like a note"),
    ],
)
def test_a_doubtful_list_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("heading", "meant"),
    [
        ("treshold", "threshold"),
        ("chat prob.", "chat.probability"),
        ("Stress score", "stress"),
        ("initial.stress", "stress"),
        ("stres", "stress"),
        ("happy", "happiness"),
        ("Dependence", "ai_dependence"),
    ],
)
def test_a_heading_that_nearly_names_a_value_is_a_question(read, heading, meant):
    text = f"student,sociability,{heading}\n1,0.5,0.25\n2,0.5,0.75\n"
    with pytest.raises(fastsim.InputError, match=f'Did you mean "{meant}"'):
        read(text)
    assert read(text, keep=[heading]).labels == {heading: (0.25, 0.75)}


def with_column(heading, cells):
    return f"student;{heading}\n" + "".join(f"s{at};{cell}\n" for at, cell in enumerate(cells.split("|")))


IDENTIFYING = {
    "names": "Emma|Emma|Noah|Ada",
    "family names": "Kim|Kim|Lee|Lee|Kim|Park",
    "names that all repeat": "Emma|Emma|Noah|Noah",
    "initials": "AQ|BF|CM|AQ",
    "phones": "5550101|5550102|5550102|5550101",
    "spaced phones": "+44 7700 900123|+44 7700 900123|+44 7700 900456|+44 7700 900456",
    "e-mails": "a@b.org|a@b.org|c@b.org|c@b.org",
    "pupil numbers": "101|117|240|388",
    "places in the register": "1|2|3|4|5|7",
    "birthdays": "2011-03-04|2011-03-04|4.5.2011|4.5.2011",
    "addresses": "1 Elm Row|1 Elm Row|9 Oak Way|3 Ash Lane",
    "one note": "fine|fine|fine|parents split up",
    "twins' note": "father is ill|father is ill||||",
}


@pytest.mark.parametrize("cells", IDENTIFYING.values(), ids=IDENTIFYING)
def test_what_may_identify_a_pupil_is_stored_only_if_asked_for_under_any_heading(read, caplog, cells):
    assert read(with_column("Q7", cells)).labels == {}
    assert cells.split("|")[0] not in caplog.text.rpartition("roster.csv")[2]
    assert len(read(with_column("Q7", cells), keep=["q7"]).labels["Q7"]) == cells.count("|") + 1


@pytest.mark.parametrize("heading", ["First name", "Surname", "Pupil no.", "House number", "DOB", "Notes", "Nachname"])
def test_a_personal_heading_is_enough(read, heading):
    assert read(with_column(heading, "Emma|Emma|Noah|Noah")).labels == read(with_column(heading, "4|9")).labels == {}


@pytest.mark.parametrize(
    ("heading", "cells", "values"),
    [
        ("Sex", "f|F|m|diverse", ("f", "f", "m", "diverse")),
        ("Year group", "Year 7|Year 8|n/a", ("Year 7", "Year 8", None)),
        ("House", "Red|Blue|Red|Blue", ("Red", "Blue", "Red", "Blue")),
        ("Q7", "Set 1|Set 2|Set 1", ("Set 1", "Set 2", "Set 1")),
        ("Boarder", "yes|||", ("yes", None, None, None)),
        ("Maths", "71|48|93|55", (71, 48, 93, 55)),
        ("Number of siblings", "0|2|2", (0, 2, 2)),
    ],
)
def test_groups_and_scores_are_stored_without_asking(read, heading, cells, values):
    assert read(with_column(heading, cells)).labels == {heading: values}


def test_an_unknown_column_to_keep_is_refused(read):
    with pytest.raises(fastsim.InputError, match=r'unknown column to keep "phon"\. Did you mean "phone"'):
        read(PERSONAL, keep=["phon"])


def test_no_file_of_a_folder_or_its_report_has_a_name_or_a_phone_number(tmp_path, no_compile, small_rounds):
    (tmp_path / "roster.csv").write_text(PERSONAL)
    fastsim.sweep(SMALL | {"roster": tmp_path / "roster.csv"}, out=tmp_path / "out")
    assert command("report", tmp_path / "out", "--out", tmp_path / "out/report.html").status == 0
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert not any(word in stored for word in (b"Emma", b"Noah", b"5550101"))
    assert fastsim.split(tmp_path / "out", by="sex")["group"].unique().sort().to_list() == ["f", "m"]
    with pytest.raises(fastsim.InputError, match='--roster-keep "name"'):
        fastsim.split(tmp_path / "out", by="name")


def test_a_folder_that_stores_names_resumes_and_splits_by_them(tmp_path, no_compile):
    (tmp_path / "roster.csv").write_text(PERSONAL)
    design = SMALL | {"roster": tmp_path / "roster.csv"}
    first = fastsim.sweep(design | {"roster_keep": ["name"]}, out=tmp_path / "out").runs
    assert fastsim.sweep(design, out=tmp_path / "out").runs.equals(first)
    assert set(fastsim.split(tmp_path / "out", by="name")["group"]) == {"Ada", "Emma", "Noah"}


def test_a_column_can_be_kept_in_a_folder_that_is_finished(tmp_path, no_compile):
    (tmp_path / "roster.csv").write_text("student,stress,name\n1,0.5,Ada Byron\n2,0.25,Bo Chen\n")
    same = {"roster": tmp_path / "roster.csv", "days": 1, "conditions": ["none"], "out": tmp_path / "out"}
    fastsim.run(**same)
    assert "Byron" not in (tmp_path / "out/manifest.json").read_text()
    assert fastsim.run(**same, roster_keep=["name"]).invocation["runs"] == 0
    assert "Byron" in (tmp_path / "out/manifest.json").read_text()
