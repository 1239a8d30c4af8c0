import numpy as np
import pytest

import fastsim
from fastsim.answers.delta_tables import SD_COLUMNS
from fastsim.design.sweep_file import read_design

HEADER = "style,message_type,stress,happiness,self_reliance,sociability,ai_dependence"
# On the one day, every student consults if there is a counselor, and otherwise bottles up. Nothing is clipped.
ONE_DAY = {"days": 1, "threshold": 0, "initial": {"ai_dependence": [1, 1], "sociability": [0, 0]}}
ONE_DAY |= {"peer_effects": False}
RANGES = {"evaluator_scale": [0, 1], "bottle.self_reliance": [0, 0.05], "isolation_threshold": [0, 1]}


@pytest.fixture
def linear(tmp_path):
    """Its difference in self-reliance is 0.1 * evaluator_scale - bottle.self_reliance."""
    (tmp_path / "t.csv").write_text(f"{HEADER}\nsolution,dependence,0,0,0.1,0,0\n", "utf-8")
    return {"seeds": {"count": 3}, "backend": f"table:{tmp_path / 't.csv'}", "model": ONE_DAY}


def reliance(table):
    return table.filter(condition="solution", outcome="self_reliance")


def test_a_sobol_folder_gives_the_known_indices_of_a_linear_outcome(linear, tmp_path):
    design = linear | {"sample": {"method": "sobol", "count": 256, "ranges": RANGES}}
    fastsim.sweep(design, out=tmp_path / "s")
    indices = reliance(fastsim.sensitivity(tmp_path / "s").indices)
    assert indices["parameter"].to_list() == list(RANGES)
    for index in ("first", "total"):
        assert indices[index].to_list() == pytest.approx([0.8, 0.2, 0], abs=0.02)
    assert fastsim.sweep(design, out=tmp_path / "s").invocation["runs"] == 0
    assert fastsim.replay(tmp_path / "s").matches


def test_a_latin_hypercube_has_one_point_in_each_stratum_and_gives_correlations(linear):
    result = fastsim.sweep(linear | {"sample": {"method": "latin", "count": 50, "ranges": RANGES}})
    points = result.runs.unique("point")
    assert sorted(np.floor(points["evaluator_scale"] * 50)) == list(range(50))
    scale, bottle, _ = reliance(fastsim.sensitivity(result).correlations)["rho"]
    assert (scale, bottle) == pytest.approx((0.8**0.5, -(0.2**0.5)), abs=0.2)


def test_both_ends_of_a_whole_numbers_range_are_drawn():
    design = read_design({"seeds": [1], "sample": {"method": "latin", "count": 6, "ranges": {"days": [2, 4]}}})
    assert sorted(design.grid["days"]) == [2, 2, 3, 3, 4, 4]


@pytest.mark.parametrize(
    ("options", "sign", "value"),
    [({}, "lower", 0.3), ({"parameter": "bottle.self_reliance", "low": 0, "high": 0.27}, "higher", 0.1)],
)
def test_a_known_tipping_point_is_found(linear, options, sign, value):
    tips = fastsim.sensitivity(fastsim.sweep(linear), **options).tipping_points
    (tip,) = reliance(tips).to_dicts()
    assert (tip["sign_below"], tip["tips_at"]) == (sign, pytest.approx(value))
    assert tip["last_clear"] < value < tip["next_clear"]
    assert tips.filter(outcome="absent").select("sign_below", "tips_at").rows() == [("unclear", None)]


def test_a_sign_that_other_answers_could_reverse_is_not_clear(linear, tmp_path):
    """The same mean, measured on 4 replies and on 4,000."""
    signs = []
    for count in (4, 4000):
        table = f"{HEADER},{','.join(SD_COLUMNS)},n\nsolution,dependence,0,0,0.1,0,0,0,0,0.2,0,0,{count}\n"
        (tmp_path / "t.csv").write_text(table, "utf-8")
        scan = fastsim.sensitivity(fastsim.sweep(linear | {"seeds": {"count": 60}}), low=0.9, high=1.1).scan
        signs.append(set(reliance(scan)["sign"]))
    assert signs == [{0}, {1}]


def test_a_scan_calls_no_model_and_counts_the_answers_that_it_borrows(tmp_path):
    design = {"seeds": [1, 2], "conditions": ["none", "affirming"], "backend": "mock", "model": {"days": 20}}
    fastsim.sweep(design, out=tmp_path / "m", samples=1)
    scan = fastsim.sensitivity(tmp_path / "m").scan
    assert scan.filter(value=1)["substituted"].max() == 0 < scan["substituted"].max()
    assert set(scan["pairs"]) == {2}


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ({"count": 100}, "power of two, such as 128"),
        ({"count": 2**20}, "limit is 200,000"),
        ({"ranges": {}}, "no range"),
        ({"ranges": {"treshold": [0, 1]}}, 'Did you mean "threshold"'),
        ({"ranges": {"threshold": [0.7, 0.3]}}, "lower number first"),
        ({"ranges": {"threshold": [0, 9]}}, "threshold"),
        ({"ranges": {"threshold": 0.5}}, "two numbers"),
        ({"ranges": {"peer_effects": [False, True]}}, "not one number"),
    ],
)
def test_a_bad_sample_is_refused(sample, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        read_design({"seeds": [1], "sample": {"method": "sobol", "count": 8, "ranges": RANGES} | sample})


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"parameter": "threshold"}, "Give a low"), ({"parameter": "students"}, "other messages"), ({"high": 99}, "10")],
)
def test_a_scan_needs_a_range_that_the_model_allows(linear, options, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.sensitivity(fastsim.sweep(linear), **options)


def test_a_grid_of_class_sizes_is_scanned_at_the_models_size_and_says_so():
    design = {"seeds": {"count": 5}, "conditions": ["none", "affirming"], "model": {"days": 5}}
    found = fastsim.sensitivity(fastsim.sweep(design | {"grid": {"students": [6, 8]}}))
    assert found.scan.equals(fastsim.sensitivity(fastsim.sweep(design)).scan)
    assert found.warnings == ["The scan holds students at 20, its value in [model], which is not in the grid."]


def test_a_whole_number_is_scanned_in_whole_steps(no_compile):
    result = fastsim.sweep({"seeds": [1, 2], "conditions": ["none", "solution"], "model": {"days": 2, "students": 2}})
    scan = fastsim.sensitivity(result, parameter="weekend_days", low=0.0, high=2.0).scan
    assert set(scan["value"]) == {0, 1, 2}
