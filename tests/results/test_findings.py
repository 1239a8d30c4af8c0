"""Every medium gives one result's numbers, verdicts and warnings. Its counselor refuses some messages."""

import html
import re
from pathlib import Path

import polars as pl
import pytest
from nicegui import Client, ui
from nicegui.page import page

import fastsim
from fastsim.analysis.closing import closing_blocks
from fastsim.answers.prompts import read_prompts
from fastsim.answers.sources import CAVEAT
from fastsim.app.pages import differences, site
from fastsim.app.settings import Launch
from fastsim.app.shown import Shown
from fastsim.findings import markdown
from fastsim.findings.formatting import with_margins
from fastsim.model.schema import DELTA_FIELDS, STUDY_OUTCOMES
from fastsim.reports import api, latex
from fastsim.reports.sections import findings, outcomes
from fastsim_backends import Answer
from tests.fakes.commands import command

pytestmark = pytest.mark.usefixtures("no_compile")

DESIGN = """
seeds = {count = 20}
conditions = ["none", "affirming", "blaming"]
samples = "fresh"
model = {students = 4, days = 2, threshold = 0.2, initial.ai_dependence = [0.5, 0.9]}
"""


def counselor(request):
    if request.system == read_prompts("english").styles["blaming"] and request.sample % 3 == 0:
        return Answer("", failure="refused: <b>no</b>")
    return f"Reply {request.sample}"


def evaluator(request):
    """It is degenerate, since its first delta never changes."""
    return {name: 0.1 - at * (request.sample % 5) / 50 for at, name in enumerate(DELTA_FIELDS)}


def of_html(markup):
    return html.unescape(re.sub("<[^>]*>", " ", markup))


def of_markdown(blocks):
    return re.sub(r"\\(.)", r"\1", " ".join(markdown.paragraphs(blocks))).replace("|", " ")


def of_the_app(result):
    with Client(page("/")) as client:
        site._provenance(shown := Shown(result, Launch(Path())))
        differences.draw(differences.with_quick_intervals(shown), print)
    words = [each.text for each in client.elements.values() if isinstance(each, ui.label)]
    tables = [each for each in client.elements.values() if isinstance(each, ui.table)]
    client.delete()
    return " ".join([*words, *(str(cell) for table in tables for row in table.rows for cell in row.values())])


def plain(text):
    return " ".join(text.replace("−", "-").split())


def test_every_medium_has_the_same_numbers_verdicts_and_warnings(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "SECTIONS", {"Findings": findings.findings, "Paired differences": outcomes.differences})
    (tmp_path / "s.toml").write_text(DESIGN)
    models = [f"--{role}=python:{__name__}:{role}@1" for role in ("counselor", "evaluator")]
    swept = command("sweep", tmp_path / "s.toml", *models, "--out", tmp_path / "out")
    reported = command("report", tmp_path / "out", "--export", tmp_path / "paper", "--format=tex")
    result = fastsim.load(tmp_path / "out")
    report, tex = fastsim.report(result), (tmp_path / "paper/all.tex").read_text("utf-8")

    rows = fastsim.intervals(result).filter(pl.col("outcome").is_in(STUDY_OUTCOMES), condition="affirming")
    figures = with_margins(rows.drop_nulls("difference").filter(pl.col("difference") != 0))
    verdicts = [finding.partition(": ")[2] for finding in report.findings]
    assert len(figures) >= 4 and "AI dependence is" in verdicts[0] and verdicts[1].startswith("No figure")
    assert "Clear differences: 3 of 6." in report.html and "cover the error of the answers too" in report.html
    kinds = ["of 20 under blaming", "stayed failed", "looks degenerate"]
    assert [kind in warning for kind, warning in zip(kinds, report.warnings, strict=True)] == [True] * 3

    of_the_result = {"terminal": swept.out + swept.err, "app": of_the_app(result)}
    of_the_result["Markdown"] = of_markdown(closing_blocks(result))
    of_the_report = {"terminal": reported.out + reported.err, "notebook": of_html(report._repr_html_())}
    whole = {"page": of_html(report.html), "Markdown": of_markdown(report.blocks())}
    for media, texts in (
        ({"notebook": of_html(result._repr_html_())}, []),
        (of_the_result, figures),
        (of_the_report, verdicts),
        (whole, figures + verdicts),
    ):
        for medium, shown in media.items():
            assert [text for text in texts if plain(text) not in plain(shown)] == [], medium
            assert [plain(shown).count(plain(text)) for text in report.warnings] == [1, 1, 1], medium
    assert [text for text in (*figures, *verdicts, *report.warnings) if latex.escaped(text) not in tex] == []
    assert "<b>no" not in result._repr_html_() + report._repr_html_() + report.html


def test_a_notebook_shows_one_classroom_with_its_source():
    result = fastsim.run(days=3, students=4, conditions=["none", "blaming"])
    shown = plain(of_html(result._repr_html_()))
    assert f"blaming {result.runs['stress'][1]:.3f}" in shown and f"{result.sources[0]} {CAVEAT}" in shown


def test_an_unfinished_result_shows_no_figure(tmp_path, monkeypatch):
    monkeypatch.setattr("fastsim.design.partition._CHUNK_STUDENT_DAYS", 0)
    fastsim.sweep({"seeds": {"count": 40}, "model": {"days": 1, "students": 2}}, out=tmp_path, shard="1/2")
    shown = fastsim.load(tmp_path, partial=True)._repr_html_()
    assert "This result is not whole" in shown and "<table" not in shown


def test_a_rescoring_shows_its_deltas_and_the_answers_that_it_borrowed(tmp_path):
    design = {"seeds": [1, 2], "conditions": ["none", "blaming"], "samples": 1}
    first = fastsim.sweep(design | {"model": {"students": 4, "days": 8, "threshold": 0.3}}, backend="mock")
    found = fastsim.rescore(first, evaluator="mock:other")
    shown, borrowed = plain(of_html(found._repr_html_())), found.result.runs["substituted_consultations"].sum()
    assert f"stress {found.exchanges['old_stress'].mean():+.3f} {found.exchanges['new_stress'].mean():+.3f}" in shown
    for text in (shown, of_the_app(found.result)):
        assert borrowed and f"{borrowed} of {found.result.runs['ai_consultations'].sum()} consultations had no" in text
