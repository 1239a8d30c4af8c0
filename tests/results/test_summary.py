import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import fastsim

DESIGN = {
    "seeds": {"count": 1500},
    "realizations": 2,
    "model": {"students": 4, "days": 10},
    "grid": {"threshold": [0.2, 0.4]},
    "arms": {"gloomy": {"morning.happiness": -0.05}},
}


@pytest.fixture(scope="module")
def rows():
    return fastsim.sweep(DESIGN)


def test_the_summary_is_that_of_the_classrooms_means(rows):
    keys = ["arm", "point", "condition"]
    classrooms = (
        rows.runs.group_by(*keys, "seed")
        .agg(pl.mean("absent", "stress"))
        .unpivot(index=[*keys, "seed"], variable_name="outcome")
    )
    paired = classrooms.join(classrooms.filter(condition="none"), on=["arm", "point", "seed", "outcome"])
    difference = pl.col("value") - pl.col("value_right")
    expected = paired.group_by(*keys, "outcome").agg(
        mean=pl.mean("value"),
        variance=pl.var("value"),
        difference=difference.mean(),
        difference_variance=difference.var(),
    )
    summary = rows.summary.filter(pl.col("outcome").is_in(["absent", "stress"]))
    assert_frame_equal(summary.select(expected.columns), expected, check_row_order=False, rel_tol=1e-11, abs_tol=1e-14)
    assert summary.select("classrooms", "pairs", "runs", "invalid_runs").unique().rows() == [(1500, 1500, 3000, 0)]
    assert summary.filter(outcome="stress")["ai_consultations"].sum() == rows.runs["ai_consultations"].sum()


@pytest.mark.parametrize("options", [{"jobs": 1, "chunk_size": 10**6}, {"jobs": 3, "chunk_size": 1}])
def test_keeping_only_the_summary_gives_the_same_bits(rows, tmp_path, options):
    fastsim.sweep(DESIGN | {"record": ["summary"]}, out=tmp_path, **options)
    assert fastsim.load(tmp_path).summary.equals(rows.summary)
    assert not (tmp_path / "runs").exists()


def test_more_seeds_extend_a_summary_but_more_conditions_cannot(rows, tmp_path):
    design = DESIGN | {"record": ["summary"]}
    fastsim.sweep(design | {"seeds": {"count": 100}, "arms": {}}, out=tmp_path / "a")
    assert_frame_equal(fastsim.sweep(design, out=tmp_path / "a").summary, rows.summary, rel_tol=1e-11, abs_tol=1e-14)
    fastsim.sweep(design | {"conditions": ["none"]}, out=tmp_path / "b")
    with pytest.raises(fastsim.InputError, match="a summary keeps no rows"):
        fastsim.sweep(design, out=tmp_path / "b")


def test_the_interval_is_the_paired_t_interval():
    fresh = {"backend": "mock", "samples": "fresh", "model": {"days": 20}}
    result = fastsim.sweep({"seeds": {"count": 6}, "conditions": ["none", "reality"]} | fresh)
    row = fastsim.intervals(result).filter(outcome="stress").row(0, named=True)
    expected = stats.ttest_rel(
        *(result.runs.filter(condition=name)["stress"] for name in ("reality", "none"))
    ).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(tuple(expected))


def test_a_mean_over_nobody_and_a_variance_of_one_are_null():
    summary = fastsim.run(students=1, conditions=["affirming"]).summary
    assert summary.filter(outcome="closeness").select("classrooms", "mean").row(0) == (0, None)
    assert summary.select(pl.col("variance", "difference").count()).row(0) == (0, 0)
