"""Intervals and splits of results whose students drew on a bank."""

import json

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.analysis.intervals import perturbation
from fastsim.model.schema import DELTA_FIELDS, MESSAGE_TYPES
from fastsim.results.result import design_of
from tests.fakes.commands import command

MODEL = {"students": 6, "days": 10, "threshold": 0.2, "initial.ai_dependence": [0.3, 0.7]}
DESIGN = {"seeds": {"count": 100}, "conditions": ["none", "affirming"], "model": MODEL}
MODELS = {"counselor": "mock", "evaluator": f"python:{__name__}:by_message@1"}


def by_message(request):
    """Messages differ, and a message's samples do not: each message names its own effect on happiness."""
    last = request.prompt.split("\n")[1].split()[-1]
    effect = 0 if last[-1] in ".?" else float(last)
    return json.dumps(dict.fromkeys(DELTA_FIELDS, 0) | {"h_real_delta": effect})


def bank_of(path, rows, kinds=MESSAGE_TYPES):
    """Each row is an effect, a weight and tags."""
    lines = (
        f"{kind} {k} {effect},{kind},{weight},{tags}" for kind in kinds for k, (effect, weight, tags) in enumerate(rows)
    )
    path.write_text("\n".join(["message,message_type,weight,tags", *lines]))
    return path


def happiness(table):
    return table.filter(outcome="happiness")


@pytest.mark.parametrize("samples", [5, 1, "fresh"])
def test_intervals_widen_where_messages_differ_though_samples_agree(tmp_path, samples):
    def interval(effects):
        bank = bank_of(tmp_path / "bank.csv", [(effect, 1, "") for effect in effects])
        design = DESIGN | ({"seeds": {"count": 20}} if samples == "fresh" else {})
        result = fastsim.sweep(design, messages=bank, samples=samples, **MODELS)
        return happiness(fastsim.intervals(result)).row(0, named=True)

    alike, varied = interval([0.01] * 6), interval([-0.05, 0.07] * 3)
    assert alike["answer_se"] == 0 and varied["answer_se"] > 2 * varied["classroom_se"]
    assert varied["method"] == "classrooms, the bank's messages and stored answers (jackknife)"
    assert varied["substituted_again"] == 0


def test_a_message_that_is_left_out_gives_way_to_the_others_by_their_weights(tmp_path):
    bank = bank_of(tmp_path / "bank.csv", [(0.1, 1, ""), (0.2, 3, ""), (0.3, 6, "")], kinds=["fatigue"])
    result = fastsim.sweep(DESIGN, messages=bank, samples=5, **MODELS)
    way, means = perturbation(result, design_of(result).arms["default"].source), []
    assert "words of dependence and relationship messages taken as fixed; wide, since 3 messages" in str(way.method)
    for table in map(way.table, range(way.repeats)):
        first, count = table.cells[0, -3:][["first", "count"]][table.cells[0, -3:]["count"].argmax()]
        means.append(table.deltas[first : first + count, 1].mean())
    assert sorted(means) == pytest.approx([0.7 / 4, 2.4 / 9, 1.9 / 7], abs=1e-3)


def test_a_split_by_tag_gives_what_a_bank_of_those_messages_alone_would(tmp_path):
    rows = [(0.03, 1, "Kind"), (0.03, 2, "kind;all"), (-0.04, 1, "harsh"), (-0.04, 1, "harsh; all")]
    fastsim.sweep(DESIGN, messages=bank_of(tmp_path / "bank.csv", rows), samples=2, out=tmp_path / "out", **MODELS)
    found = happiness(fastsim.split(tmp_path / "out", by="tag"))
    assert found["group"].to_list() == ["all", "harsh", "kind"]
    for tag, own in (("kind", rows[:2]), ("harsh", rows[2:])):
        alone = fastsim.sweep(DESIGN, messages=bank_of(tmp_path / "own.csv", own), samples=2, **MODELS)
        expected = happiness(fastsim.intervals(alone)).select("difference", "low", "high").row(0)
        assert found.filter(group=tag).select("difference", "low", "high").row(0) == pytest.approx(expected)
    assert np.argmax(found.select(pl.col("high") - pl.col("low")).to_series()) == 0
    ran = command("split", tmp_path / "out", "--by", "tags")
    assert (ran.status, "harsh" in ran.out) == (0, True)


def test_a_split_gives_no_interval_that_says_nothing_and_marks_whose_notes_are_whose(tmp_path):
    rows = [(0.5, 1, "both; one"), (-0.5, 1, "both")]
    fastsim.sweep(DESIGN, messages=bank_of(tmp_path / "bank.csv", rows), samples=1, out=tmp_path / "out", **MODELS)
    found = happiness(fastsim.split(tmp_path / "out", by="tag"))
    assert found["low"].to_list() == [None, None] and "whole scale" in found["method"][0]
    said = command("split", tmp_path / "out", "--by", "tag").out
    assert said.count("[2]") == 2 and "[2] No interval: one message of each type" in said


def test_raters_are_shown_whole_conversations(tmp_path):
    result = fastsim.run(backend="mock", messages="varied", turns=2, days=30, conditions=["affirming"], samples=1)
    sheet = fastsim.export_ratings(result, out=tmp_path / "sheet.csv")
    assert len(sheet) and all(text.count("[mock]") == 2 and "\nStudent: " in text for text in sheet["reply"])
