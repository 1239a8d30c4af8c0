"""By default a message's samples follow how often students send it, and numbers that the user names stay even."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim import InputError
from fastsim.answers.sample_plan import DEFAULT_PLAN, EVEN_SAMPLES, shown_counts
from fastsim.design.sweep_file import read_design
from fastsim.fitting.final_check import _of_plan
from fastsim.results.result import internals

pytestmark = pytest.mark.usefixtures("no_compile")
MODEL = {"students": 4, "days": 6, "threshold": 0.3, "initial.ai_dependence": [0.2, 0.6]}
DESIGN = {"seeds": {"count": 4}, "conditions": ["none", "affirming"], "backend": "mock", "model": MODEL}


def samples_in(design):
    messages = design.new_answer_index().requests[0].messages
    return {kind: [messages.samples[at] for at in messages.sent if messages.types[at] == kind] for kind in EVEN_SAMPLES}


def test_messages_in_more_use_get_more_samples():
    counts = samples_in(read_design(DESIGN | {"model": {}}))
    assert counts["dependence"] == [60]
    assert (counts["relationship"][0], counts["relationship"][19]) == (9, 3)
    assert (counts["fatigue"][50], counts["fatigue"][90]) == (2, 1)
    assert fastsim.plan(DESIGN | {"model": {}}).calls.greatest == 2 * sum(map(sum, counts.values())) == 650


@pytest.mark.parametrize(("samples", "expected"), [(3, [3, 3, 3]), ({"fatigue": 2}, [100, 5, 2])])
def test_numbers_that_the_user_names_are_even(samples, expected):
    counts = samples_in(read_design(DESIGN, samples=samples))
    assert [set(own) for own in counts.values()] == [{count} for count in expected]


def test_a_factor_raises_one_styles_samples():
    plan = DEFAULT_PLAN.model_copy(update={"factors": {"blaming": 2.5}})
    index = read_design(DESIGN | {"conditions": ["affirming", "blaming"]}).with_samples(plan).new_answer_index()
    assert index.table().cells["samples"][:, 0].tolist() == [60, 150]
    assert shown_counts(plan) == {"dependence": "60 to 150", "relationship": "3 to 22", "fatigue": "1 to 5"}


def test_one_classroom_has_the_rows_of_any_sweep():
    swept = fastsim.sweep(DESIGN | {"grid": {"trouble.probability": [0.1, 0.4]}}).runs.filter(seed=3, point=1)
    options = {"backend": "mock", "conditions": DESIGN["conditions"], "seed": 3}
    alone = fastsim.run(**options, parameters=MODEL | {"trouble.probability": 0.4}).runs
    assert alone["ai_consultations"].sum() > 0
    assert_frame_equal(alone, swept.select(alone.columns), check_exact=True)


def test_a_folder_with_even_samples_extends_as_it_began(tmp_path):
    fastsim.sweep(DESIGN | {"seeds": [1]}, samples=EVEN_SAMPLES, out=tmp_path)
    more = DESIGN | {"arms": {"other": {"evaluator": "mock:other"}}}
    assert fastsim.plan(more, out=tmp_path).calls == fastsim.plan(more, out=tmp_path, samples=EVEN_SAMPLES).calls
    extended = fastsim.sweep(more, out=tmp_path)
    assert_frame_equal(extended.runs, fastsim.sweep(more, samples=EVEN_SAMPLES).runs, check_exact=True)
    assert not extended.runs.equals(fastsim.sweep(more).runs)
    assert fastsim.replay(tmp_path).matches


def test_a_folder_with_the_plan_refuses_other_samples(tmp_path):
    fastsim.sweep(DESIGN, out=tmp_path)
    with pytest.raises(InputError, match=r"another design.*samples"):
        fastsim.sweep(DESIGN, out=tmp_path, samples=5)


@pytest.mark.parametrize("samples", [None, EVEN_SAMPLES])
def test_a_recording_gives_the_rows_that_it_was_made_with(samples, tmp_path):
    made = fastsim.sweep(DESIGN, samples=samples, out=tmp_path)
    assert_frame_equal(fastsim.sweep(DESIGN, backend=f"recorded:{tmp_path}").runs, made.runs, check_exact=True)


def test_a_sample_that_the_jackknife_leaves_out_is_not_a_missing_one(tmp_path):
    design = DESIGN | {"model": MODEL | {"initial.stress": [0.6, 0.9], "initial.ai_dependence": [0.3, 0.35]}}
    fastsim.sweep(design, out=tmp_path, fetch_only=True)
    found = fastsim.intervals(fastsim.sweep(design, out=tmp_path))
    assert found["method"].unique().to_list() == ["classrooms and stored answers (jackknife)"]
    assert found["substituted_again"].sum() == 0
    assert found.filter(pl.col("outcome") == "stress")["answer_se"][0] > 0


def test_a_search_holds_half_of_a_stored_plans_answers_out(tmp_path):
    fastsim.sweep(DESIGN, out=tmp_path, fetch_only=True)
    stored = fastsim.sweep(DESIGN, out=tmp_path)

    held, index = _of_plan(), internals(stored).answer_index
    searched, checked = (set(answers(index).answers["id"]) for answers in (held.search, held.check))
    assert searched.isdisjoint(checked)
    assert len(searched | checked) == len(index.exchanges)
