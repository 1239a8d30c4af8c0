"""The shipped recording: what it answers, what it refuses, and the figures that the docs give of it."""

import json

import polars as pl
import pytest

import fastsim
from fastsim.answers.recording import FILE, HOLDS, RECORDED
from fastsim.design.sweep_file import read_design
from fastsim.model.schema import DELTA_FIELDS, STUDY_OUTCOMES
from fastsim.reports import api
from fastsim.reports.sections import consultations, findings
from fastsim.stats.rater_agreement import compare_raters
from fastsim_cache import CacheError, read_records
from tests.fakes.commands import ROOT, command

STYLES = ["affirming", "listening", "solution", "reality", "inciting", "blaming"]
SMALL = {"seeds": {"count": 3}, "conditions": ["none", "affirming"], "model": {"students": 4, "days": 3}}


def documented(page):
    return " ".join((ROOT / page).read_text("utf-8").split())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The README's first command, and its folder."""
    out = tmp_path_factory.mktemp("study") / "results"
    return command("sweep", ROOT / "examples/study.toml", "--out", out), out


@pytest.mark.parametrize(("turns", "messages"), [(1, 120), (2, 12), (3, 12)])
def test_it_answers_its_bank_under_eight_styles(turns, messages):
    design = SMALL | {"conditions": [*STYLES, "assistant", "Companion"]}
    result = fastsim.sweep(design, backend="recorded", turns=turns)
    assert result.turns["raw_stress"].count() == 8 * messages * turns
    assert result.invocation["calls"] == 0 and RECORDED in result.sources[0]


def test_the_two_further_styles_are_only_in_a_design_that_names_them():
    def styles(**keys):
        return list(read_design({"seeds": [1], "backend": "mock"} | keys).arms["default"].source.styles)

    assert read_design({"seeds": [1], "backend": "recorded"}).conditions == ("none", *STYLES)
    assert styles() == styles(mixes={"assistant": {"weights": {"solution": 1}}}, conditions=["assistant"]) == STYLES
    assert styles(mixes={"half": {"weights": {"solution": 1, "companion": 1}}}) == [*STYLES, "companion"]


@pytest.mark.parametrize(
    ("keys", "lacking"),
    [
        ({"samples": 2}, "further samples"),
        ({"samples": "fresh"}, "further samples"),
        ({"turns": 4}, "conversations of 4 turns"),
        ({"turns": 2, "student": "mock"}, "words from a model that plays the student"),
        ({"memory": True}, "memory"),
        ({"messages": "pack"}, "replies to these messages"),
        ({"prompts": "japanese"}, "replies under these words for the style affirming"),
        ({"labels": "neutral"}, "scores under other words or labels"),
        ({"counselor": "mock"}, "scores for another model's replies"),
    ],
)
def test_it_refuses_what_it_lacks_and_says_what_it_has(keys, lacking, tmp_path):
    with pytest.raises(fastsim.InputError, match=f"no record of {lacking}") as raised:
        fastsim.sweep(SMALL | {"backend": "recorded"} | keys, out=tmp_path / "out")
    assert HOLDS in str(raised.value) and not (tmp_path / "out").exists()


def test_a_style_that_the_surrogate_lacks_points_to_the_recording():
    ran = command("run", "--condition", "none", "--condition", "Companion")
    assert ran.status == 2 and "--backend recorded" in ran.err and "--rule" not in ran.err


def test_it_scores_no_other_replies(tmp_path):
    (log := tmp_path / "log.csv").write_text("message,reply,message_type\nhi,hello,fatigue\n", "utf-8")
    assert HOLDS in command("check-backend", "recorded").err
    for source in (log, fastsim.sweep(SMALL, backend="mock", samples=1)):
        with pytest.raises((fastsim.InputError, fastsim.StoppedError)) as raised:
            fastsim.rescore(source, evaluator="recorded")
        assert HOLDS in str(raised.value)


def test_your_evaluator_pays_for_scores_only():
    rescored = fastsim.rescore(fastsim.sweep(SMALL, backend="recorded"), evaluator=["recorded", "mock"]).result
    assert rescored.invocation["calls"] == 120 and all(RECORDED in source for source in rescored.sources)
    swept = fastsim.sweep(SMALL, counselor="recorded", evaluator="mock:other", labels="neutral")
    assert swept.invocation["calls"] == len(swept.exchanges)
    planned = (
        fastsim.plan(SMALL, counselor="recorded", evaluator=own, fetch_only=True) for own in ("recorded", "mock")
    )
    assert [plan.calls.greatest for plan in planned] == [0, 120]


def test_the_protocol_leaves_out_the_labels_that_it_has_no_scores_for():
    small = {"classrooms": 2, "realizations": 2, "conditions": SMALL["conditions"], "parameters": SMALL["model"]}
    assert "neutral_labels" not in fastsim.robustness(backend="recorded", **small).runs["arm"]


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    (cut := tmp_path / "cut.jsonl.gz").write_bytes(FILE.read_bytes()[:5000])
    with pytest.raises(CacheError, match="cannot be read"):
        list(read_records(cut))


def test_the_published_agreement_is_that_of_the_second_scores():
    scores = {(each.prompt, each.sample): json.loads(each.text) for each in read_records(FILE) if each.schema}
    twice = [prompt for prompt, sample in scores if sample == 1]
    found = [compare_raters(*([scores[p, k][field] for p in twice] for k in (1, 0))) for field in DELTA_FIELDS]
    alphas, signs = ([getattr(each, name) for each in found] for name in ("alpha", "sign_agreement"))
    page = documented("docs/language-models.md")
    assert f"{len(twice)} of the {len(scores) - len(twice):,} exchanges" in page
    assert f"alpha is {min(alphas):.2f} to {max(alphas):.2f}" in page
    assert f"{min(signs):.0%} to {max(signs):.0%} of the signs agree" in page


def test_the_readme_shows_what_its_first_command_prints_on_one_screen(study):
    ran, _ = study
    shown = (ROOT / "README.md").read_text("utf-8").partition("```text\n")[2].partition("```")[0].splitlines()
    assert [line for line in shown if line not in (*ran.out.splitlines(), "…")] == []
    assert len((ran.out + ran.err).splitlines()) <= 30 and max(map(len, ran.out.splitlines())) <= 110
    assert RECORDED in ran.err


def test_the_docs_compare_the_recording_with_the_study_as_the_first_command_does(study):
    rows = fastsim.intervals(study[1]).filter(pl.col("outcome").is_in(STUDY_OUTCOMES))
    both = rows.filter(arm="default").join(rows.filter(arm="recorded"), on=["condition", "outcome"])
    r = both.group_by("outcome").agg(r=pl.corr("difference", "difference_right"))["r"]
    inside = both["difference_right"].is_between(both["low"], both["high"]).sum()
    page = documented("docs/language-models.md")
    assert f"r = {r.min():.2f} to {r.max():.2f}" in page and f"Only {inside} of the 30" in page
    assert all(line in page for line in study[0].out.splitlines()[-3:])


def test_the_report_shows_the_recordings_words_and_keeps_it_marked(study, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "SECTIONS", {"Findings": findings.findings, "Sample exchanges": consultations.exchanges})
    made = fastsim.report(study[1])
    assert made.tables["exchanges"]["reply"].is_in([each.text for each in read_records(FILE)]).sum() == 18
    assert "stress (−0.162 ±0.023 under surrogate to −0.112 ±0.005 under recorded)" in made.findings[0]
    assert all(line in made.html for line in study[0].out.splitlines()[-3:])
    assert [line.partition(": ")[0] for line in made.sources] == ['Arm "default"', 'Arm "recorded"']
    made.export(tmp_path, formats=["tex"])
    assert "model-written and model-labelled" in (tmp_path / "survival.tex").read_text("utf-8")
    assert "model-labelled" in " ".join(text.get_text() for text in made.figures["survival"].texts)
