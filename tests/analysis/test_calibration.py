import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.analysis.calibration import items, read_ratings
from fastsim.model.schema import VARIABLES
from tests.analysis.evaluators import spec
from tests.fakes.commands import command

DESIGN = {"seeds": {"count": 40}, "conditions": ["none", "affirming", "blaming"], "samples": 2}
MODEL = {"days": 8, "threshold": 0.3}
MODELS = {"counselor": spec("counselor"), "evaluator": spec("steady")}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    root = tmp_path_factory.mktemp("rated")
    fastsim.sweep(DESIGN | {"model": MODEL}, out=root / "r", cache_dir=root / "cache", fetch_only=True, **MODELS)
    return fastsim.sweep(DESIGN | {"model": MODEL}, out=root / "r", cache_dir=root / "cache", **MODELS)


def rate(result, path, scales, *, noise=0.0, seed=0, **layout):
    sheet, generator = fastsim.export_ratings(result, out=path), np.random.default_rng(seed)
    rated = sheet.select("item", "reply").join(items(result, "default").select("item", *VARIABLES), on="item")
    rated = rated.with_columns(
        rated[name] * scale + generator.normal(0, noise, len(rated))
        for name, scale in zip(VARIABLES, scales, strict=True)
    )
    rated.write_csv(path, **layout)
    return path


def test_the_sheet_is_blind_shuffled_and_never_overwritten(result, tmp_path):
    assert command("calibrate", "export", result.folder, "--out", tmp_path / "s.csv", "--count", 12).status == 0
    sheet = pl.read_csv(tmp_path / "s.csv")
    assert sheet.columns == ["item", "message", "reply", *VARIABLES, "format"]
    assert sheet["stress"].is_null().all()
    assert sheet["reply"].str.starts_with("'=").all()
    drawn = sheet.join(items(result, "default"), on="item", maintain_order="left")
    assert drawn.n_unique(["style", "message_type"]) == 6
    assert drawn["style"].rle().len() > 2
    again = command("calibrate", "export", result.folder, "--out", tmp_path / "s.csv")
    assert (again.status, "already exists" in again.err) == (2, True)


def test_planted_scales_are_recovered_from_two_raters_spreadsheets(result, tmp_path):
    planted = [0.3, 0.5, 1.0, 1.5, -0.4]
    european = {"separator": ";", "decimal_comma": True, "include_bom": True, "line_terminator": "\r\n"}
    sheets = [rate(result, tmp_path / "a.csv", planted, noise=0.02)]
    sheets.append(rate(result, tmp_path / "b.csv", planted, noise=0.02, seed=1, **european))
    scales = fastsim.calibrate(result, ratings=sheets).scales
    assert scales["scale"].to_list() == pytest.approx(planted, abs=0.04)
    assert scales["raters_alpha"].min() > 0.6
    ran = command("calibrate", "fit", result.folder, *sheets, "--out", tmp_path / "out")
    assert (ran.status, "direction of ai_dependence" in ran.err) == (0, True)
    assert (tmp_path / "out" / "scales.csv").exists()


def test_one_scale_for_all_simulates_what_the_evaluator_scale_does(result, tmp_path):
    found = fastsim.calibrate(result, ratings=rate(result, tmp_path / "a.csv", [0.5] * 5)).differences
    halved = fastsim.sweep(DESIGN | {"model": MODEL | {"evaluator_scale": 0.5}}, **MODELS)
    assert found["calibrated"].to_list() == pytest.approx(fastsim.intervals(halved)["difference"].to_list(), abs=1e-4)
    scored = fastsim.intervals(result)
    assert found["as_scored"].to_list() == pytest.approx(scored["difference"].to_list())
    assert found["as_scored_margin"].to_list() == pytest.approx((scored["high"] - scored["difference"]).to_list())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["x0,0.1,,,,"], "no exchange of this result"),
        (["{item},3,,,,"], "line 2.*from -0.5 to 0.5"),
        (["{item},0.1,,,,", "{item},0.2,,,,"], "line 3.*rated at"),
        (["{item},,,,,"], "nothing is rated"),
    ],
)
def test_a_bad_sheet_names_its_fault(result, tmp_path, rows, cause):
    text = "\n".join([",".join(["item", *VARIABLES]), *rows]).format(item=items(result, "default")["item"][0])
    (tmp_path / "s.csv").write_text(text, "utf-8")
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.calibrate(result, ratings=tmp_path / "s.csv")


def test_a_variable_with_one_rating_is_simulated_as_scored(result, tmp_path):
    item = items(result, "default")["item"][0]
    (tmp_path / "s.csv").write_text(f"item,{','.join(VARIABLES)}\n{item},0.4,,,,", "utf-8")
    found = fastsim.calibrate(result, ratings=tmp_path / "s.csv")
    assert found.scales["scale"].is_null().all()
    assert found.differences["calibrated"].to_list() == pytest.approx(found.differences["as_scored"].to_list())


def test_a_mark_for_a_missing_rating_is_no_rating(tmp_path):
    (tmp_path / "s.csv").write_text(f"item,{','.join(VARIABLES)}\nx1,n/a,-10%,-,NA,0\nx2,?,,,,", "utf-8")
    assert read_ratings([tmp_path / "s.csv"], ["x1", "x2"]).drop("rater").rows() == [("x1", None, -0.1, None, None, 0)]


def test_the_surrogate_has_nothing_to_rate(tmp_path):
    with pytest.raises(fastsim.InputError, match="nothing to rate"):
        fastsim.export_ratings(fastsim.run(), out=tmp_path / "s.csv")


def test_a_scored_variable_of_ones_own_is_said_to_be_left_as_scored(tmp_path, no_compile, monkeypatch):
    monkeypatch.setattr("fastsim.analysis.calibration.REDRAWS", 2)
    variables = {"loneliness": {"initial": [0.1, 0.5], "sentence": "Change in loneliness."}}
    model = {"days": 2, "students": 3, "threshold": 0, "initial.ai_dependence": [0.9, 1]}
    own = fastsim.sweep(DESIGN | {"seeds": [1, 2], "model": model, "variables": variables}, backend="mock")
    found = fastsim.calibrate(own, ratings=rate(own, tmp_path / "rated.csv", [1] * 5))
    assert "Your own variable loneliness is not rated, so it is simulated as scored." in found.warnings
