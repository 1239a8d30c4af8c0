import shlex

import pytest

import fastsim
from tests.fakes.commands import command


@pytest.fixture
def folder(tmp_path):
    design = {"seeds": [1, 2], "conditions": ["none", "solution"], "backend": "mock", "model": {"days": 2}}
    return fastsim.sweep(design, out=tmp_path / "results").folder


def test_report_is_written_exported_and_replaced(folder, tmp_path):
    ran = command("report", folder, "--export", tmp_path / "files")
    assert (ran.status, ran.out.partition(":")[0]) == (0, "solution")
    assert "The mock backend makes its answers up" in ran.err
    assert {path.suffix for path in (tmp_path / "files").glob("differences.*")} == {".svg", ".pdf", ".png", ".csv"}
    assert "makes its answers up" in (tmp_path / "files" / "differences.svg").read_text(encoding="utf-8")

    (tmp_path / "files" / "means.csv").write_text("mine", encoding="utf-8")
    ran = command("report", folder, "--baseline", "solution", "--export", tmp_path / "files")
    assert "the same class with solution" in (folder / "report.html").read_text(encoding="utf-8")
    assert (ran.status, "already exists" in ran.err) == (2, True)
    assert (tmp_path / "files" / "means.csv").read_text(encoding="utf-8") == "mine"
    assert command("replay", folder).status == 0


def test_another_file_is_never_replaced(folder):
    (folder / "report.html").write_text("<p>my own</p>", encoding="utf-8")
    ran = command("report", folder)
    assert (ran.status, "not a fastsim report" in ran.err) == (2, True)
    assert (folder / "report.html").read_text(encoding="utf-8") == "<p>my own</p>"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--arm", "defalt"], 'Did you mean "default"'),
        (["--point", "3"], "there is no point 3"),
        (["--baseline", "reality"], "unknown baseline condition"),
        (["--out", "."], "this is a folder"),
        (["--out", "no/such/report.html"], "its folder does not exist"),
    ],
)
def test_a_bad_option_gets_one_message(folder, options, words):
    ran = command("report", folder, *options)
    assert (ran.status, words in ran.err) == (2, True)


def test_an_unfinished_folder_is_refused(folder):
    next((folder / "runs").iterdir()).unlink()
    ran = command("report", folder)
    assert (ran.status, "runs are missing" in ran.err) == (2, True)


@pytest.mark.parametrize("options", [(), ("--backend", "mock", "--samples", "fresh")])
def test_a_sweep_ends_with_its_intervals_and_the_report_command(tmp_path, options):
    (tmp_path / "s.toml").write_text('seeds = [1, 2]\nconditions = ["none", "solution"]\n[model]\ndays = 2', "utf-8")
    ran = command("sweep", tmp_path / "s.toml", "--out", tmp_path / "my results", *options)
    assert "with its 95% interval" in ran.out
    words = shlex.split(ran.err.splitlines()[-1].removeprefix("For a report, run: "))
    assert words == ["fastsim", "report", str(tmp_path / "my results")]
