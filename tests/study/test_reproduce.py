import html

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.cli.terminal import show
from fastsim.study.numbers import MARKS, judged
from tests.fakes.commands import ROOT, command


@pytest.fixture(scope="module")
def made():
    return fastsim.reproduce()


@pytest.mark.parametrize(
    ("printed", "ours", "mark"),
    [
        (0.485, np.full(9, 0.48543), "exact"),
        (0.486, np.full(9, 0.48543), "different"),
        (0.5, np.linspace(0.4, 0.6, 201), "within its noise"),
        (0.598, np.linspace(0.4, 0.6, 201), "different"),
    ],
)
def test_a_number_is_marked_by_its_printed_digits_and_the_repeats(printed, ours, mark):
    assert judged(printed, ours, 3)[-1] == mark


def test_every_number_is_marked_and_the_manual_has_the_counts(made):
    numbers, manual = made.tables["numbers"], (ROOT / "docs/report.md").read_text("utf-8").splitlines()
    assert len(numbers) == 70 * 5 + 7 * 5 + 30 * 5 + 30 * 4 + 10
    for mark in MARKS:
        alone, all_ = len(numbers.filter(mark=mark, condition="none")), len(numbers.filter(mark=mark))
        (row,) = (line for line in manual if line.startswith(f"| {mark} |"))
        assert row.endswith(f"| {alone} | {all_ - alone} |")
    assert "0.485 = 0.485" in made.html and "<script" not in made.html and "arXiv:2609.05018" in made.html


def test_the_verdicts_that_disagree_are_explained(made):
    why = made.findings[-1]
    assert "gives 30 of its 30" in why and "20 of 30 agree" in why and "in place of ours, 29 of 30" in why
    assert "For absence under reality, rule 2" in why


def test_the_terminal_and_a_notebook_give_the_pages_findings(made, capsys):
    show(made.blocks(brief=True))
    printed, displayed = capsys.readouterr().out, html.unescape(made._repr_html_())
    for finding in made.findings:
        assert finding in printed and finding.partition(": ")[2] in displayed
    assert "no independent replication" in printed and "<svg" not in displayed


def test_the_curves_pass_through_the_single_runs_and_carry_the_studys_points(made):
    curves = made.figures["scale_curves"].data.filter(condition="blaming", outcome="happiness")
    assert curves.drop_nulls("study").select("scale", "study").rows() == [(0.3, 0.482), (1.0, 0.15)]
    design = {
        "seeds": [42],
        "realizations": 200,
        "stream": "paper",
        "conditions": ["blaming"],
        "model": {"evaluator_scale": 0.5},
    }
    assert curves.filter(pl.col("scale") == 0.5)["mean"].item() == pytest.approx(
        fastsim.sweep(design).runs["happiness"].mean()
    )


def test_the_command_replaces_no_other_file(tmp_path):
    (tmp_path / "mine.html").write_text("mine", "utf-8")
    ran = command("reproduce", "--out", tmp_path / "mine.html")
    assert (ran.status, "not a fastsim report" in ran.err) == (2, True)
