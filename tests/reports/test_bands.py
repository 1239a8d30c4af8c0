"""A curve is drawn in its 95% interval."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fastsim
from fastsim.reports.sections import consultations, parameters
from tests.reports.test_api import report, swept
from tests.reports.unruly_models import backend

ASKED = {"backend": "mock", "samples": "fresh"}
"""Classrooms then share no answers, and the interval is a plain t interval."""


def curve(result, name):
    return report(result, sections=[parameters.grid]).figures[f"response_{name}"]


def t_interval(values):
    return stats.ttest_1samp(values, 0).confidence_interval()


@pytest.mark.parametrize("record", [[], ["summary"]])
def test_the_band_over_one_parameter_is_each_points_honest_interval(record):
    result = swept(grid={"threshold": [0.2, 0.3, 0.4]}, record=record)
    figure, honest = curve(result, "threshold"), fastsim.intervals(result).filter(outcome="stress")
    drawn = figure.data.filter(outcome="stress")
    assert drawn["low", "high"].to_numpy() == pytest.approx(honest["low", "high"].to_numpy())
    assert (honest["low"] < honest["classroom_low"]).any()
    assert set(figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]) == {*drawn["low"], *drawn["high"]}
    assert "95% interval" in [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize("conditions", [["none", "inciting"], ["inciting"]])
def test_points_that_share_classrooms_do_not_count_as_more_classrooms(conditions):
    result = swept(grid={"threshold": [0.2, 0.4], "evaluator_scale": [0.5, 1]}, conditions=conditions, **ASKED)
    signed = pl.when(condition="none").then(-pl.col("stress")).otherwise("stress")
    each = result.runs.filter(threshold=0.2).group_by("seed").agg(signed.sum() / 2)["stress"]
    drawn = curve(result, "threshold").data.filter(outcome="stress", threshold=0.2)
    assert drawn["low", "high"].row(0) == pytest.approx(t_interval(each))


def test_every_value_of_a_large_grid_has_a_band(monkeypatch):
    monkeypatch.setattr(parameters, "MOST_POINTS", 2)
    made = report(swept(grid={"threshold": [0.2, 0.3, 0.4], "days": [5, 6, 7]}), sections=[parameters.grid])
    for name in ("threshold", "days"):
        assert made.figures[f"response_{name}"].data.filter(outcome="stress")["low"].count() == 3
    assert "A cell has no interval" in made.html


def test_the_band_of_a_sample_counts_the_chance_of_its_points(monkeypatch):
    ranges = {"threshold": [0.2, 0.6], "evaluator_scale": [0, 1]}
    result = swept(sample={"method": "latin", "count": 48, "ranges": ranges}, model={"days": 12})
    wide = curve(result, "threshold").data.filter(outcome="stress")
    monkeypatch.setattr(parameters, "_with_scatter", lambda lines, *_: lines)
    assert (wide["low"] < curve(result, "threshold").data.filter(outcome="stress")["low"]).sum() == len(wide) == 12


def test_a_heat_map_crosses_the_cells_whose_interval_holds_zero():
    result = swept(grid={"threshold": [0.2, 0.4], "evaluator_scale": [0.01, 1]})
    figure = report(result, sections=[parameters.grid]).figures["heat_map_ai_dependence"]
    honest = fastsim.intervals(result).filter(outcome="ai_dependence")
    assert 0 < len(figure.axes[0].lines[0].get_xdata()) == (honest["low"] * honest["high"] <= 0).sum() < 4


def test_a_range_and_a_switch_have_bands_too():
    result = swept(grid={"initial.stress": [[0.1, 0.2], [0.5, 0.6]], "peer_effects": [True, False]})
    made = report(result, sections=[parameters.grid])
    for name in ("initial.stress", "peer_effects"):
        assert made.figures[f"response_{name}"].data.filter(outcome="stress")["low"].count() == 2


@pytest.mark.parametrize("record", [[], ["summary"]])
def test_a_curve_has_a_gap_where_it_would_average_over_too_many_invalid_runs(record):
    failing = {"counselor": "mock", "evaluator": backend("broken"), "samples": 1, "record": record}
    result = swept(grid={"threshold": [0.3, 2], "days": [11, 12]}, **failing)  # at 2, nobody consults
    made = report(result, sections=[parameters.grid])
    by_threshold, by_days = (made.figures[f"response_{n}"].data.filter(outcome="stress") for n in ("threshold", "days"))
    assert by_threshold["value"].to_list() == [None, 0] and by_days["value"].to_list() == [None, None]
    assert made.tables["points"]["stress"].to_list() == [None, None, 0, 0] and "There is a gap" in made.html


def test_one_classroom_has_no_band_and_says_so():
    made = report(swept(grid={"threshold": [0.2, 0.4]}, seeds=[1]), sections=[parameters.grid])
    assert made.figures["response_threshold"].data["low"].is_null().all() and "There is no interval" in made.html


def test_the_score_after_each_turn_has_a_band():
    result = swept(backend="mock", student="mock", turns=2, samples=2)
    drawn = report(result, sections=[consultations.conversations]).figures["turns"].data
    scores = np.array(result.turns.filter(turn=2)["raw_stress"])
    assert drawn.filter(outcome="stress", turn=2)["low", "high"].row(0) == pytest.approx(t_interval(scores))
