import json
import shutil

import pytest

import fastsim
from tests.fakes.commands import ROOT, command

ROSTER = "student,stress,happiness\n佐藤さくら,0.25,0.5\n鈴木はると,0.75,0.125\nAna,0.5,\n"
TIES = "student,classmate,closeness\n佐藤さくら,鈴木はると,0.875\nAna,佐藤さくら,0\n"


def run(folder, roster=ROSTER, ties=TIES, encoding="utf-8", **options):
    for name, text in (("roster.csv", roster), ("ties.csv", ties)):
        (folder / name).write_bytes(text.encode(encoding))
    return fastsim.run(roster=folder / "roster.csv", ties=folder / "ties.csv", **options)


@pytest.mark.parametrize("stream", ["counter", "paper"])
def test_an_exported_classroom_gives_the_same_run(tmp_path, stream, no_compile):
    same = ("--seed", "7", "--stream", stream)
    drawn = ("--students", "9", "--set", "initial.stress=[0.3, 0.6]", "--set", "initial.closeness=[0, 1]")
    assert command("roster", "--out", tmp_path, *same, *drawn).status == 0
    files = ("--roster", tmp_path / "roster.csv", "--ties", tmp_path / "ties.csv")
    from_files, generated = (json.loads(command("run", "--json", *same, *rest).out) for rest in (files, drawn))
    assert from_files == generated
    assert command("roster", "--out", tmp_path).status == 2, "the user's files stay"


def test_given_values_stand_and_the_rest_are_drawn(tmp_path):
    def first_day(result):
        return result.students.filter(day=0, condition="none")

    given, drawn = (
        first_day(run(tmp_path, record=["students"])),
        first_day(fastsim.run(students=3, record=["students"])),
    )
    assert given["stress"].to_list() == [0.5, 0.25, 0.75]
    assert given["happiness"][0] in drawn["happiness"] and given["happiness"][1:].to_list() == [0.5, 0.125]
    assert given["sociability"].sort().equals(drawn["sociability"].sort())
    days = run(tmp_path, record=["days"], parameters={"initial.closeness": [0.25, 0.25]}).days
    assert days["closeness"][0] == (4 * 0.25 + 0.875) / 6


def german(text):
    return "Klasse 7b;;\r\n\r\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")


def sorted_down(text):
    header, *rows = text.splitlines()
    return "\n".join([header.upper(), *sorted(rows, reverse=True)])


@pytest.mark.parametrize(
    ("resave", "encoding"),
    [(str, "shift_jis"), (german, "utf-8-sig"), (sorted_down, "utf-8"), (lambda t: t.replace(",", "\t"), "utf-16")],
)
def test_files_as_spreadsheets_save_them_give_the_same_run(tmp_path, resave, encoding):
    assert run(tmp_path, resave(ROSTER), resave(TIES), encoding).runs.equals(run(tmp_path).runs)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"roster": ROSTER + "ANA,0.1,0.1\n"}, r'roster.csv, line 5: the student "ANA" is also on line 4'),
        ({"roster": "student,stress\n7,0.1\n07,0.2\n"}, r"line 3: .* also on line 2"),
        ({"roster": ROSTER + ",0.1,0.1\n"}, r'line 5: "student" is blank'),
        ({"roster": ROSTER + "Bo,55,0.1\n"}, r'line 5: "stress" is 55, but must be from 0 to 1'),
        ({"roster": ROSTER.replace("stress", "stres")}, 'Did you mean "stress"'),
        ({"roster": "student,stress\n" + "".join(f"{i},0\n" for i in range(2001))}, "the limit is 2,000"),
        ({"ties": TIES + "Ana,Bo,0.5\n"}, r'ties.csv, line 4: the classmate "Bo" is not in'),
        ({"ties": TIES + "Ana,ana,0.5\n"}, r"line 4: .* a tie to themselves"),
        ({"ties": TIES + "Ana,佐藤さくら,1\n"}, r"line 4: this tie is also on line 3"),
        ({"students": 20}, "the roster has 3 students"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, files, words):
    with pytest.raises(fastsim.InputError, match=words):
        run(tmp_path, **files)


def test_a_folder_holds_the_roster_and_notices_a_changed_one(tmp_path):
    shutil.copytree(ROOT / "examples/roster", tmp_path / "in")
    runs = fastsim.sweep(tmp_path / "in/sweep.toml", out=tmp_path / "out").runs
    assert runs["agent_days"].max() == 6 * 50 and runs["stress"].n_unique() > 1000
    (tmp_path / "in/ties.csv").write_text("student,classmate,closeness\n1,2,0.1\n")
    with pytest.raises(fastsim.InputError, match=r"another design \(roster.ties"):
        fastsim.sweep(tmp_path / "in/sweep.toml", out=tmp_path / "out")
    shutil.rmtree(tmp_path / "in")
    assert fastsim.replay(tmp_path / "out").matches
