import polars as pl
import pytest

import fastsim
from tests.fakes.commands import ROOT


def sweep(mix, *others, out=None, **keys):
    design = {"seeds": {"count": 40}, "mixes": {"mix": mix}, "conditions": ["mix", *others]}
    return fastsim.sweep(design | keys, out=out)


def rows(frame, condition):
    return frame.filter(condition=condition).drop("condition")


def test_the_example_lies_between_its_styles():
    summary = fastsim.sweep(ROOT / "examples/mixed.toml").summary.filter(outcome="happiness")
    means = dict(summary.select("condition", "mean").iter_rows())
    for name in ("half_and_half", "fixed", "withdrawn"):
        assert means["inciting"] + 0.02 < means[name] < means["solution"] - 0.02


@pytest.mark.parametrize("stream", ["counter", "paper"])
@pytest.mark.parametrize(
    ("mix", "same"),
    [
        ({"weights": {"Inciting": 3, "solution": 0}}, "inciting"),
        ({"by_type": dict.fromkeys(("dependence", "relationship", "fatigue"), "blaming")}, "blaming"),
        ({"from_day": {"1": "none", "51": "blaming"}}, "none"),
    ],
)
def test_a_mix_of_one_style_is_that_style(mix, same, stream):
    runs = sweep(mix, same, stream=stream).runs
    assert rows(runs, "mix").equals(rows(runs, same))


def test_weights_are_the_shares_of_consultations_in_any_order():
    result = sweep({"weights": {"affirming": 3, "listening": 1}}, record=["consultations"])
    assert (result.consultations["style"] == "affirming").mean() == pytest.approx(0.75, abs=0.03)
    assert sweep({"weights": {"listening": 0.25, "affirming": 0.75}}).runs.equals(result.runs)


def test_each_type_of_message_goes_to_its_style():
    by_type = {"dependence": "reality", "relationship": "affirming", "fatigue": "listening"}
    consultations = sweep({"by_type": by_type}, record=["consultations"]).consultations
    assert set(consultations.select("message_type", "style").iter_rows()) == set(by_type.items())


def test_a_switch_acts_from_its_day_on():
    mixes = {
        "both": {"weights": {"reality": 1, "solution": 1}},
        "mix": {"from_day": {40: "none", 1: "inciting", 26: "both"}},
    }
    result = sweep({}, "inciting", mixes=mixes, record=["days", "consultations"])
    before = result.days.filter(pl.col("day") < 26)
    assert rows(before, "mix").equals(rows(before, "inciting"))
    spans = rows(result.consultations, "mix").group_by("style").agg(first=pl.min("day"), last=pl.max("day"))
    spans = {style: (first, last) for style, first, last in spans.iter_rows()}
    assert (spans["inciting"][1], spans["reality"], spans["solution"]) == (25, (26, 39), (26, 39))


def test_a_mix_with_models_is_planned_extended_replayed_and_rescored(tmp_path):
    mix, keys = {"weights": {"affirming": 1, "blaming": 1}}, {"backend": "mock", "samples": 1, "seeds": [1, 2, 3]}
    design = keys | {"conditions": ["none", "mix"], "mixes": {"mix": mix}}
    planned = fastsim.plan(design).calls
    fastsim.sweep(keys | {"conditions": ["none"]}, out=tmp_path / "out")
    result = fastsim.sweep(design, out=tmp_path / "out")
    assert planned.expected > 0 and 0 < result.invocation["calls"] <= planned.greatest
    assert set(result.exchanges["style"]) == {"affirming", "blaming"}
    assert fastsim.replay(tmp_path / "out").matches
    assert fastsim.rescore(tmp_path / "out", evaluator="mock").result.runs.equals(result.runs)
    with pytest.raises(fastsim.InputError, match=r"another design \(mixes.mix"):
        sweep({"weights": {"affirming": 2, "blaming": 1}}, "none", out=tmp_path / "out", **keys)


@pytest.mark.parametrize(
    ("mix", "words"),
    [
        ({}, "exactly one of"),
        ({"weights": {"solution": 1}, "from_day": {"1": "none"}}, "exactly one of"),
        ({"weights": {"solutoin": 1}}, 'Did you mean "solution"'),
        ({"weights": {"solution": 0}}, "every weight is 0"),
        ({"weights": {"solution": -1}}, "at least 0"),
        ({"weights": {"solution": float("nan")}}, "finite"),
        ({"weights": {"solution": 1, "Solution": 1}}, "two weights"),
        ({"weights": {"solution": 1, "none": 1}}, "access.share"),
        ({"by_type": {"fatigue": "solution"}}, "is missing"),
        ({"from_day": {"26": "solution"}}, "from day 1"),
        ({"from_day": {"1": "none", "soon": "solution"}}, "days from 1"),
        ({"from_day": {"1": "mix"}}, "unknown style"),
    ],
)
def test_a_bad_mix_is_refused(mix, words):
    with pytest.raises(fastsim.InputError, match=words):
        sweep(mix)


@pytest.mark.parametrize("name", ["none", "Solution", "../x"])
def test_a_mix_needs_a_name_of_its_own(name):
    with pytest.raises(fastsim.InputError, match="name"):
        fastsim.sweep({"seeds": [1], "mixes": {name: {"weights": {"solution": 1}}}})


def test_a_bad_name_of_a_mix_is_cited_as_it_was_typed():
    with pytest.raises(fastsim.InputError, match='mix "my style!": this cannot name a mix'):
        fastsim.sweep({"seeds": [1], "mixes": {"my style!": {"weights": {"solution": 1}}}})


def outcomes(runs):
    return runs.select("seed", "stress", "happiness", "ai_dependence", "absent", "ai_consultations")


@pytest.mark.parametrize(
    ("mix", "parameter", "value", "same"),
    [
        ({"weights": {"inciting": 0, "solution": 2}}, "inciting", 1, {"weights": {"inciting": 1, "solution": 2}}),
        ({"weights": {"inciting": 1, "solution": 2}}, "solution", 0, {"weights": {"inciting": 1}}),
        ({"weights": {"inciting": 0, "solution": 2}}, "solution", 0, {"weights": {"inciting": 1, "solution": 1}}),
        ({"from_day": {1: "inciting", 26: "none"}}, "switch_day", 9, {"from_day": {1: "inciting", 9: "none"}}),
        (
            {"from_day": {1: "inciting", 20: "none", 40: "reality"}},
            "switch_day_2",
            15,
            {"from_day": {1: "inciting", 15: "reality"}},
        ),
        (
            {"from_day": {1: "none", 20: {"blaming": 1, "reality": 1}}},
            "phase_2.reality",
            3,
            {"from_day": {1: "none", 20: {"blaming": 1, "reality": 3}}},
        ),
        (
            {"by_type": {kind: {"affirming": 1, "reality": 1} for kind in ("dependence", "relationship", "fatigue")}},
            "fatigue.reality",
            0,
            {
                "by_type": {key: {"affirming": 1, "reality": 1} for key in ("dependence", "relationship")}
                | {"fatigue": "affirming"}
            },
        ),
    ],
)
def test_a_weight_or_day_that_is_varied_gives_the_rows_of_the_mix_that_has_it(mix, parameter, value, same):
    name, written = f"mixes.mix.{parameter}", outcomes(sweep(same).runs)
    in_grid = sweep(mix, grid={name: [30, value], "threshold": [0.5, 0.3]}).runs
    assert outcomes(in_grid.filter(pl.col(name) == value, threshold=0.5)).equals(written)
    assert not outcomes(in_grid.filter(pl.col(name) == 30, threshold=0.5)).equals(written)
    assert outcomes(sweep(mix, arms={"b": {name: value}}).runs.filter(arm="b")).equals(written)


def test_a_folder_of_sampled_mixes_is_resumed_replayed_and_scanned(tmp_path):
    mix, ranges = {"from_day": {1: "inciting", 26: "solution"}}, {"mixes.mix.switch_day": [1, 50]}
    for count in (10, 20):
        sample = {"method": "latin", "count": 8, "ranges": ranges}
        runs = sweep(mix, "none", out=tmp_path, seeds={"count": count}, sample=sample).runs
    assert (runs["mixes.mix.switch_day"].dtype, len(runs)) == (pl.Int64, 320)
    assert fastsim.replay(tmp_path).matches
    found = fastsim.sensitivity(tmp_path, parameter="mixes.mix.switch_day")
    assert found.correlations.filter(condition="mix", outcome="happiness")["rho"].item() < -0.9
    happiness = found.scan.filter(outcome="happiness")["difference"]
    assert happiness[0] > 0 > -0.2 > happiness[-1]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("mixes.mix.switch_day", 2.5, "must be a day from 1"),
        ("mixes.mix.phase_1.reality", -1, "must be a weight from 0"),
        ("mix.switch_day", 3, 'Did you mean "mixes.mix.switch_day"'),
    ],
)
def test_a_bad_parameter_of_a_mix_is_named(name, value, words):
    with pytest.raises(fastsim.InputError, match=words):
        sweep({"from_day": {1: {"reality": 1, "blaming": 1}, 9: "none"}}, grid={name: [value]})
