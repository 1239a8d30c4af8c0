import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.analysis.robustness import protocol_designs
from fastsim.answers.call_session import CallSession
from fastsim.answers.scores import read_scores
from fastsim.execution.runner import RunOptions, execute
from fastsim.model.schema import DELTA_FIELDS
from fastsim.reports.data import ReportData
from fastsim.reports.sections import consultations
from fastsim.results.result import internals
from tests.fakes.commands import ROOT, command

pytestmark = pytest.mark.usefixtures("no_compile")
SENTENCE = "Change in how lonely the student feels."
LONELY = {"variables": {"loneliness": {"initial": [0.4, 0.6], "sentence": SENTENCE}}}
MODEL = {"students": 6, "days": 8, "threshold": 0.2, "initial.ai_dependence": [0.3, 0.6], "evaluator_scale": 0.5}
SMALL = {"seeds": [1, 2], "model": MODEL, "record": ["students", "consultations"]}
TABLE = ROOT / "examples/rules/loneliness.csv"


@pytest.mark.parametrize("source", [{"backend": "mock", "conditions": ["solution"]}, {"backend": f"table:{TABLE}"}])
def test_each_reply_adds_its_scaled_score(source, tmp_path):
    result = fastsim.sweep(SMALL | LONELY | source, out=tmp_path / "out")
    keys, level = ["condition", "seed", "student"], pl.col("loneliness")
    rows = result.students.join(result.consultations, on=[*keys, "day"], how="left", maintain_order="left")
    expected = (level.shift().over(keys) + pl.col("raw_loneliness").fill_null(0) * 0.5).clip(0, 1)
    assert rows.select((level == expected).all()).item() and rows["raw_loneliness"].n_unique() > 2
    assert rows.filter(day=0)["loneliness"].is_between(0.4, 0.6).all()
    assert fastsim.replay(tmp_path / "out").mismatches == []


@fastsim.rule(after="night")
def solitude(student, p):
    student.loneliness += 0.2


def test_the_events_add_up_to_each_students_change():
    design = SMALL | LONELY | {"backend": f"table:{TABLE}", "record": ["students", "events", "consultations"]}
    result, keys = fastsim.sweep(design, rules=[solitude]), ["condition", "seed", "student"]
    levels = result.students.group_by(keys).agg(change=pl.last("loneliness") - pl.first("loneliness")).sort(keys)
    sums = result.events.group_by(keys).agg(pl.sum("applied_loneliness")).sort(keys)
    assert sums["applied_loneliness"].to_list() == pytest.approx(levels["change"].to_list())
    nights, talks = (result.events.filter(event=name) for name in ("solitude", "consultation"))
    assert nights["nominal_loneliness"].to_list() == pytest.approx([0.2] * len(nights))
    assert nights["applied_loneliness"].min() == 0
    assert talks["applied_loneliness"].equals(result.consultations["applied_loneliness"])
    assert talks["nominal_loneliness"].to_list() == (result.consultations["raw_loneliness"] * 0.5).to_list()


def test_the_tables_on_evaluators_have_it(tmp_path):
    first = fastsim.sweep(SMALL | LONELY | {"backend": "mock", "conditions": ["none", "solution"], "samples": 2})
    second = fastsim.rescore(first, evaluator="mock:other", out=tmp_path / "other")
    assert second.exchanges["old_loneliness"].equals(first.exchanges["raw_loneliness"], check_names=False)
    assert next(second.blocks()).frame["variable"][-1] == "loneliness"
    compared = fastsim.compare(first, second.result)
    assert "loneliness" in compared.agreement["variable"] and "loneliness" in compared.repeatability["variable"]
    (chart, table) = consultations.deltas(ReportData(first))
    assert {"loneliness", "clipped_loneliness"} <= {*chart.figure.data.columns} & {*table.frame.columns}


def test_each_turn_of_a_conversation_has_it():
    talking = {"backend": "mock", "conditions": ["solution"], "samples": 2, "messages": "varied", "turns": 2}
    result = fastsim.sweep(SMALL | LONELY | talking)
    assert result.turns.filter(turn=2)["raw_loneliness"].sort().equals(result.exchanges["raw_loneliness"].sort())
    _, chart, means, changes, _, cards = consultations.conversations(ReportData(result))
    assert "loneliness" in means.frame and cards.cards[0].tags[-1].startswith("Loneliness")
    assert "loneliness" in changes.frame["outcome"] and "loneliness" in chart.figure.data["outcome"]


def test_the_protocols_arms_overrule_students_own_values(tmp_path):
    (roster := tmp_path / "roster.csv").write_text("student,ai_dependence,bottle.self_reliance\n1,0.5,0.2\n2,0.5,0.2")
    model = {"days": 3, "threshold": 0, "initial.sociability": [0, 0], "peer_effects": False}
    design = {"seeds": [1], "conditions": ["none", "solution"], "roster": roster, "model": model}
    design |= {"traits": {"grit": {"normal": [1, 0.1], "shifts": {"bottle.self_reliance": 0.1}}}, "record": ["days"]}
    designs = protocol_designs(2, 2, "long-term", False, None, design=design)
    usual, independent, no_gain = (
        execute(designs[name].changed(record=("runs", "days")), None, RunOptions(CallSession())).days.filter(
            condition="none", seed=42
        )
        for name in ("default", "no_initial_dependence", "no_bottling_gain")
    )
    assert (usual["ai_dependence"][0], independent["ai_dependence"][0]) == (0.5, 0)
    assert usual["self_reliance"].n_unique() > 1 == no_gain["self_reliance"].n_unique()


def test_the_protocol_takes_a_sweep_file(tmp_path):
    (file := tmp_path / "own.toml").write_text(
        f"seeds = [1]\nbackend = 'table:{TABLE}'\nmodel = {{ students = 3, days = 2, threshold = 0 }}\n"
        f"[variables.loneliness]\ninitial = [0.4, 0.6]\nsentence = '{SENTENCE}'"
    )
    options = ("robustness", file, "--classrooms", 2, "--realizations", 2, "--out", tmp_path / "out")
    assert command(*options).status == 0
    assert "loneliness" in pl.read_csv(tmp_path / "out/robustness/verdicts.csv")["outcome"]
    assert set(fastsim.load(tmp_path / "out").runs["seed"]) == {41, 42}
    assert "Set them there" in command(*options, "--set", "days=3").err
    with pytest.raises(fastsim.InputError, match="arms and grid"):
        fastsim.robustness({"seeds": [1], "grid": {"days": [1, 2]}})


def test_the_evaluator_is_told_the_sentence_and_the_replies_are_not_bought_again():
    design = SMALL | {"backend": "mock", "conditions": ["solution"], "samples": 1}
    before = fastsim.sweep(design)
    records = internals(fastsim.sweep(design | LONELY)).answer_index.records
    scorings = [record for record in records.values() if record.schema]
    assert all(f"loneliness_delta: {SENTENCE}" in record.system for record in scorings)
    shared = records.keys() & internals(before).answer_index.records.keys()
    assert shared and not any(records[key].schema for key in shared)


@pytest.mark.parametrize(("own", "cause"), [({}, "is missing"), ({"loneliness_delta": 0.6}, "outside")])
def test_a_score_that_is_missing_or_off_the_scale_is_unusable(own, cause):
    with pytest.raises(ValueError, match=f"loneliness_delta .*{cause}"):
        read_scores(json.dumps(dict.fromkeys(DELTA_FIELDS, 0.1) | own), ["loneliness_delta"])


def test_a_source_with_no_such_score_refuses():
    for backend in ("surrogate", "recorded", f"table:{ROOT / 'fastsim/answers/surrogate.csv'}"):
        with pytest.raises(fastsim.InputError, match="loneliness"):
            fastsim.sweep(SMALL | LONELY | {"backend": backend})


def test_an_unscored_variable_moves_no_other_column_and_a_roster_can_give_it(tmp_path):
    (roster := tmp_path / "roster.csv").write_text("student,grit\n1,0.9\n2,\n", "utf-8")
    design, grit = {"seeds": [1], "roster": roster, "record": ["students"]}, {"grit": {"initial": [0.1, 0.2]}}
    result = fastsim.sweep(design | {"variables": grit})
    roster.write_text("student\n1\n2\n", "utf-8")
    assert_frame_equal(result.runs.drop("grit"), fastsim.sweep(design).runs, check_exact=True)
    given, drawn = result.students["grit"][:2]
    assert given == 0.9 and 0.1 <= drawn <= 0.2
    roster.write_text("student,grit\n1,9\n2,\n", "utf-8")
    with pytest.raises(fastsim.InputError, match="from 0 to 1"):
        fastsim.sweep(design | {"variables": grit})


def test_a_rosters_column_is_not_taken_for_a_rules_state(tmp_path):
    @fastsim.rule(after="night", state={"worry": 0})
    def worrying(student, p):
        student.worry += 0.1

    (roster := tmp_path / "roster.csv").write_text("student,stress,Worry\n1,0.5,0.9\n2,0.5,0.1\n", "utf-8")
    with pytest.raises(fastsim.InputError, match='has a column "worry"'):
        fastsim.sweep({"seeds": [1], "roster": roster}, rules=[worrying])


@pytest.mark.parametrize("name", ["stress", "absent", "reliance", "day", "Lonely ness"])
def test_a_name_that_is_taken_or_is_none_is_refused(name):
    with pytest.raises(fastsim.InputError, match="name"):
        fastsim.sweep({"seeds": [1], "variables": {name: {"initial": [0, 1]}}})
