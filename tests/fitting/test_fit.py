import polars as pl
import pytest

import fastsim
from bench import fit_coverage
from fastsim.rules import teacher
from tests.fakes.commands import command

SHORT = {"seeds": {"count": 100}, "model": {"days": 15}}
TROUBLE, CHAT = {"trouble.probability": (0.05, 0.3)}, {"chat.probability": (0.3, 0.55)}


def fit(vary=TROUBLE, targets=None, design=SHORT, **options):
    return fastsim.fit(design, vary=vary, targets=targets or {"none.stress": 0.4}, **{"classrooms": 40} | options)


def test_three_planted_values_are_recovered_from_other_classrooms():
    found = fit_coverage.trial(0, days=25, classrooms=100)
    assert found["the region holds the truth"] and found["all three lie between low and high"]
    assert found["largest error, as a share of its range"] < 0.1
    assert found["the targets are called reached"] and not found["a warning is given"]


def test_the_region_leaves_out_what_does_not_fit_and_grows_with_the_standard_error():
    narrow, wide = (fit(targets={"none.stress": (0.4, se)}, classrooms=200) for se in (0.003, 0.012))
    (low, high), (lower, higher) = (each.parameters.select("low", "high").row(0) for each in (narrow, wide))
    assert lower < low < narrow.best["trouble.probability"] < high < higher
    assert (higher - lower) / (high - low) == pytest.approx(3, rel=0.35)
    assert narrow.contains(narrow.best) and not narrow.contains({"trouble.probability": higher})
    assert narrow.region.row(0, named=True) == narrow.best


def test_targets_on_days_from_a_sheet_give_the_fit_of_the_mapping_with_any_threads(tmp_path):
    days = fastsim.sweep(
        SHORT | {"conditions": ["blaming"], "record": ["days"], "grid": {"trouble.probability": [0.25]}}
    ).days
    early, late = (round(days.filter(day=day)["stress"].mean(), 4) for day in (5, 10))
    text = "Our survey\r\nCondition;Outcome;Day;Value;Standard error\r\n"
    text += f"Blaming;Stress;5;{early};0.005\r\n\r\nblaming;stress;10;{late};\r\n"
    (tmp_path / "t.csv").write_text(text.replace(".", ","), "utf-8-sig")
    written = fit(targets={"blaming.stress@5": (early, 0.005), "blaming.stress@10": late}, jobs=1)
    read = fit(targets=tmp_path / "t.csv", jobs=3)
    assert read.best == written.best and read.targets.equals(written.targets)
    assert read.best["trouble.probability"] == pytest.approx(0.25, abs=0.04)
    assert read.targets["day"].to_list() == [5, 10]


def test_the_check_is_made_in_classrooms_that_the_search_never_saw():
    found = fit()
    assert not set(found._seeds.search) & set(found._seeds.check)
    again = fastsim.sweep({"seeds": found._seeds.check, "conditions": ["none"], "model": SHORT["model"] | found.best})
    assert found.targets["fitted"].item() == pytest.approx(again.runs["stress"].mean(), abs=1e-12)


def test_parameters_that_trade_off_or_do_nothing_are_warned_of():
    tangled, idle = fit(TROUBLE | CHAT | {"evaluator_scale": (0, 2)}).warnings
    assert "cannot tell trouble.probability and chat.probability apart" in tangled
    assert "say little of evaluator_scale" in idle


def test_more_targets_of_the_same_thing_do_not_hide_a_trade_off():
    days = fastsim.sweep(SHORT | {"conditions": ["none"], "record": ["days"]}).days
    targets = {f"none.stress@{day}": (days.filter(day=day)["stress"].mean(), 0.004) for day in (13, 14, 15)}
    assert "cannot tell" in fit(TROUBLE | CHAT, targets, classrooms=100).warnings[0]


def test_a_target_out_of_reach_is_named_with_the_range_to_widen():
    found = fit(targets={"none.stress": 0.9})
    assert not found.reached and found.best["trouble.probability"] == pytest.approx(0.3, abs=0.01)
    assert "none.stress is 0.4" in found.warnings[0] and "Widen the range of trouble.probability" in found.warnings[0]
    assert not fit(targets={"none.stress": 0.4, "none.happiness": 0.9}).reached


def test_a_switch_day_is_fitted_as_a_whole_number():
    design = SHORT | {
        "model": {"days": 15, "threshold": 0},
        "mixes": {"late": {"from_day": {1: "none", 3: "affirming"}}},
        "conditions": ["late"],
    }
    planted = fastsim.sweep(design | {"grid": {"mixes.late.switch_day": [9]}}).runs["ai_dependence"].mean()
    best = fit({"mixes.late.switch_day": (2, 15)}, {"late.ai_dependence": planted}, design, classrooms=100).best
    assert best == {"mixes.late.switch_day": 9} and type(best["mixes.late.switch_day"]) is int


@pytest.mark.slow
def test_a_rules_parameter_is_fitted(tmp_path):
    design = SHORT | {"conditions": ["none"], "model": {"days": 15, "teacher.below": 1, "teacher.probability": 0.2}}
    planted = fastsim.sweep(design, rules=[teacher], out=tmp_path).runs["stress"].mean()
    found = fit({"teacher.probability": (0, 0.5)}, {"none.stress": planted}, design, rules=[teacher], classrooms=200)
    assert found.contains({"teacher.probability": 0.2}) and not found.contains({"teacher.probability": 0})
    with pytest.raises(fastsim.InputError, match="--rule MODULE:teacher"):
        fit(design=tmp_path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"vary": {}}, "from 1 to 40 parameters"),
        ({"vary": {"treshold": (0, 1)}}, 'Did you mean "threshold"'),
        ({"vary": {"threshold": (0.7, 0.3)}}, "Put a lower number first"),
        ({"vary": {"students": (5, 30)}}, "the size of a run"),
        ({"vary": {"trouble.probability": (0.1, 0.9)}}, "noon chances sum"),
        ({"targets": {"stress": 0.5}}, "write CONDITION.OUTCOME"),
        ({"targets": {"none.stres": 0.5}}, 'Did you mean "stress"'),
        ({"targets": {"none.stress": 52}}, "runs from 0 to 1"),
        ({"targets": {"none.stress": float("nan")}}, "is no number"),
        ({"targets": {"none.stress": (0.5, -1)}}, "cannot be negative"),
        ({"targets": {"none.stress@16": 0.5}}, "there is no day 16"),
        ({"targets": {"none.chats@3": 50}}, "only for the whole term"),
        ({"targets": {"none.stress": 0.5, "None.stress@15": 0.5}}, "given twice"),
        ({"classrooms": 5}, "from 20 to 5,000"),
        ({"backend": "mock", "samples": "fresh"}, "Give a number of samples"),
    ],
)
def test_bad_input_gets_its_cause(changes, words):
    with pytest.raises(fastsim.InputError, match=words):
        fit(**changes)


def test_the_command_saves_its_tables_and_page_and_replaces_nothing(tmp_path):
    (tmp_path / "d.toml").write_text("seeds = { count = 100 }\nmodel.days = 15", "utf-8")
    words = [
        "fit",
        tmp_path / "d.toml",
        "--vary",
        "trouble.probability=.05:0.3",
        "--classrooms",
        40,
        "--out",
        tmp_path / "f",
    ]
    ran = command(*words, "--target", "none.stress@10=0.37±0.01", "--export", tmp_path / "e", "--format", "pdf")
    assert (ran.status, "No language model was asked" in ran.err) == (0, True)
    assert pl.read_csv(tmp_path / "f/targets.csv").select("day", "target", "se").row(0) == (10, 0.37, 0.01)
    assert 'id="figure-fit"' in (tmp_path / "f/report.html").read_text("utf-8")
    assert {path.name for path in (tmp_path / "e").iterdir()} == {"fit.pdf", "findings.txt"}
    assert "f-2" in command(*words, "--target", "none.stress=0.4").err
    for bad, cause in (([], "Give the targets"), (["--target", "none.stress"], "cannot be read")):
        ran = command(*words, *bad)
        assert (ran.status, cause in ran.err) == (2, True)


def test_every_export_of_a_fit_that_failed_says_so(tmp_path):
    made = fit(targets={"none.stress": 0.9}).report
    for kind in ("tex", "csv", "svg", "pdf"):
        made.export(tmp_path, formats=[kind])
    for name in ("findings.tex", "findings.csv", "findings.txt", "parameters.tex", "methods.tex", "all.tex"):
        assert "The targets cannot be reached" in (tmp_path / name).read_text("utf-8")
    for text in (made.html, (tmp_path / "all.tex").read_text("utf-8").replace("\\%", "%")):
        assert "95% region" not in text.replace("is no 95% region", "")
