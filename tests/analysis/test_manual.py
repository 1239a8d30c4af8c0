"""The commands and the figures of docs/analysis.md and docs/report.md."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim.analysis.study_protocol import verdict_table
from fastsim.model.parameters import VARIABLES
from tests.fakes.commands import ROOT, command

STUDY = ROOT / "tests/data/study"
SMALLER = {
    "study.toml": {"count = 10000": "count = 3", "days = 50": "days = 15", ', "listening".*]': "]"},
    "sensitivity.toml": {"count = 20 ": "count = 2 ", "count = 256": "count = 4"},
}


def manual(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def rate(sheet):
    pl.read_csv(sheet).with_columns(pl.lit(0.1).alias(name) for name in VARIABLES).write_csv(sheet)


@pytest.mark.parametrize(("page", "last_file"), [("analysis.md", "more.csv"), ("report.md", "paper/differences.pdf")])
def test_every_example_runs_on_a_smaller_design(tmp_path, monkeypatch, page, last_file):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STUDY, "tests/data/study")
    Path("examples").mkdir()
    for name, changes in SMALLER.items():
        text = (ROOT / "examples" / name).read_text(encoding="utf-8")
        for pattern, smaller in changes.items():
            text, found = re.subn(pattern, smaller, text)
            assert found == 1
        Path("examples", name).write_text(text, encoding="utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", manual(page), re.DOTALL):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            Path("block.toml").write_text(f"seeds = [1]\n{code}", encoding="utf-8")
            assert command("sweep", "block.toml", "--dry-run").status == 0
        for line in re.findall("^fastsim (.*)", code, re.MULTILINE):
            ran = command(*shlex.split(line))
            assert ran.status == 0, (line, ran.err)
            if line.startswith("calibrate export"):
                rate("ratings.csv")
    assert Path(last_file).is_file()


def test_the_table_of_verdicts_is_what_the_study_and_the_surrogate_give():
    def letter(row):
        return "C" if row["consistent"] else row["verdict"][0].upper()

    files = {"runs": "ten_classrooms", "scaled_runs": "scale_0.3", "spread": "realizations"}
    study = fastsim.robustness(**{option: STUDY / f"{name}.csv" for option, name in files.items()}).verdicts
    for (condition,), rows in verdict_table(fastsim.robustness()).partition_by("condition", as_dict=True).items():
        cells = []
        for ours in rows.iter_rows(named=True):
            theirs = study.filter(condition=condition, outcome=ours["outcome"]).row(0, named=True)
            bold = "**" * (letter(theirs) != letter(ours))
            cells.append(f"{bold}{letter(theirs)}, {letter(ours)}{bold}, {10 * ours['same_verdict']:.0f}")
        assert f"| {condition} | {' | '.join(cells)} |" in manual("analysis.md")
