"""A sweep with a precision buys classrooms and answers in rounds, and says how that ended."""

import json
import logging
import math
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim import InputError, StoppedError
from fastsim.analysis import precision
from fastsim.analysis.precision import Margin, Round
from fastsim.answers.sample_plan import MAX_FACTOR
from fastsim.design.sweep_file import read_design
from fastsim.results.result import design_of
from tests.audits.scripted import respond
from tests.fakes.commands import command
from tests.fakes.model_server import ModelServer

pytestmark = pytest.mark.usefixtures("small_rounds")
MODEL = {"students": 3, "days": 2, "threshold": 0.0, "initial.ai_dependence": [0.7, 0.9]}
DESIGN = {"seeds": {"count": 2}, "conditions": ["none", "affirming"], "backend": "mock", "model": MODEL}
PRECISION = 0.25


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr("fastsim.execution.fetcher.LARGE", 5)


def factors(design):
    return design.model_sources[0].samples.factors


def widest(result):
    rows = fastsim.intervals(result).with_columns(margin=pl.col("high") - pl.col("difference"))
    return max(margin / (3 if name == "absent" else 1) for name, margin in rows["outcome", "margin"].iter_rows())


def test_it_adds_classrooms_and_samples_until_no_margin_is_wider(tmp_path, caplog):
    caplog.set_level(logging.INFO, "fastsim")
    estimate = fastsim.plan(DESIGN, precision=PRECISION, out=tmp_path)
    result = fastsim.sweep(DESIGN, precision=PRECISION, out=tmp_path)
    assert result.invocation["precise"]
    assert "The precision of 0.25 is reached" in caplog.text
    assert widest(fastsim.load(tmp_path)) <= PRECISION < widest(fastsim.sweep(DESIGN | {"seeds": {"count": 50}}))
    assert factors(design_of(result))["affirming"] > 1
    assert len(design_of(result).seeds) > precision.FIRST_CLASSROOMS
    assert 2 * len(result.exchanges) == result.invocation["calls"] <= estimate.calls.greatest
    assert fastsim.replay(tmp_path).matches

    again = fastsim.sweep(DESIGN, precision=PRECISION, out=tmp_path, cache_dir=tmp_path.with_name("empty"))
    assert (again.invocation["calls"], again.invocation["runs"]) == (0, 0)
    assert fastsim.plan(DESIGN, precision=PRECISION, out=tmp_path).calls.greatest == 0
    assert_frame_equal(fastsim.sweep(DESIGN, precision=PRECISION, chunk_size=1).runs, result.runs, check_exact=True)


def test_a_dry_run_says_when_it_rests_on_the_surrogate_and_its_advice_ends_that(tmp_path):
    (file := tmp_path / "small.toml").write_text(
        'seeds = [1]\nconditions = ["none", "affirming"]\n[model]\nstudents = 3\ndays = 2\nthreshold = 0', "utf-8"
    )
    sweep = ("sweep", file, "--backend", "mock", "--precision")
    said = command(*sweep, PRECISION, "--dry-run").out
    assert "the surrogate's" in said and "--precision 1 and another --out" in said
    assert command(*sweep, 1, "--out", tmp_path / "pilot").status == 0
    again = command(*sweep, PRECISION, "--dry-run").out
    assert "Calls:" in again and "surrogate" not in again


def test_a_limit_leaves_the_last_whole_round_and_the_same_sweep_goes_on(tmp_path):
    out, cache = tmp_path / "out", tmp_path / "cache"
    with pytest.raises(StoppedError, match=r"not reached: mock: the limit of 20 calls .* widest margin of ±0\.\d"):
        fastsim.sweep(DESIGN, precision=PRECISION, out=out, max_calls=20, cache_dir=cache)
    assert widest(fastsim.load(out)) > PRECISION
    assert fastsim.replay(out).matches
    estimate = fastsim.plan(DESIGN, precision=PRECISION, out=out, cache_dir=cache).calls
    assert 0 < estimate.expected < estimate.greatest
    shutil.rmtree(cache)
    assert fastsim.plan(DESIGN, precision=PRECISION, out=out, cache_dir=cache).calls.greatest <= estimate.greatest + 20
    resumed, whole = (fastsim.sweep(DESIGN, precision=PRECISION, out=each) for each in (out, None))
    assert_frame_equal(resumed.runs, whole.runs, check_exact=True)
    assert_frame_equal(fastsim.load(out).exchanges, whole.exchanges)


def test_ctrl_c_leaves_the_last_whole_round(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Round, "following", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fastsim.sweep(DESIGN, precision=PRECISION, out=tmp_path)
    assert len(fastsim.load(tmp_path).runs) == 2 * precision.FIRST_CLASSROOMS


def test_each_command_has_one_log_with_its_calls(tmp_path):
    out = tmp_path / "out"
    for limit in (2, 18):  # within the first round, and after it
        with pytest.raises(StoppedError):
            fastsim.sweep(DESIGN, precision=PRECISION, out=out, max_calls=limit)
    result = fastsim.sweep(DESIGN, precision=PRECISION, out=out)
    logs = [json.loads(path.read_text()) for path in (out / "logs").iterdir()]
    expected = [("done", 2 * len(result.exchanges) - 20), ("stopped", 2), ("stopped", 18)]
    assert sorted((log["outcome"], log["calls"]) for log in logs) == expected


def test_a_folder_that_cannot_be_written_is_found_before_any_call(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        fastsim.sweep(DESIGN, precision=PRECISION, out=tmp_path / "file" / "out", max_calls=0)


def test_a_sweep_that_failures_ended_goes_on_once_they_are_mended(tmp_path, monkeypatch):
    with ModelServer(respond) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        design = DESIGN | {"backend": None, "counselor": "openai:bot", "evaluator": "mock"}
        server.fault_for = lambda _: "refusal"
        assert not fastsim.sweep(design, precision=PRECISION, out=tmp_path).invocation["precise"]
        server.fault_for = lambda _: None
        mended = fastsim.sweep(design, precision=PRECISION, out=tmp_path, retry_failed=True)
        assert mended.invocation["precise"] and factors(design_of(mended))["affirming"] > 1
        assert_frame_equal(mended.runs, fastsim.sweep(design, precision=PRECISION).runs, check_exact=True)


def test_a_dry_run_counts_the_batch_jobs_of_every_round(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    design = DESIGN | {"backend": "openai:model"}
    waits = [fastsim.plan(design, precision=each, batch=True).cost.rounds for each in (1, 0.001)]
    assert waits == [2, 2 * (1 + math.ceil(math.log2(MAX_FACTOR)))]


def test_a_finished_folder_gains_classrooms_and_keeps_its_rows(tmp_path, caplog):
    before = fastsim.sweep(DESIGN, out=tmp_path).runs
    after = fastsim.sweep(DESIGN, precision=PRECISION, out=tmp_path)
    assert not after.invocation["precise"]
    assert "more answers would change the folder's rows" in caplog.text
    assert len(after.runs) > len(before)
    assert_frame_equal(after.runs.filter(pl.col("seed") <= 2), before, check_exact=True)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"samples": 5}, "its samples are fixed"),
        ({"messages": "varied", "samples": 1}, "Add messages"),
        ({"backend": "surrogate"}, "a table of deltas has no more answers to give"),
    ],
)
def test_it_says_what_keeps_a_margin_wide(keys, cause, caplog, monkeypatch):
    monkeypatch.setattr(precision, "CLASSROOMS_SHARE", 1e9)  # so that it adds none
    result = fastsim.sweep(DESIGN | keys, precision=0.001)
    assert not result.invocation["precise"]
    assert cause in caplog.text
    assert cause in fastsim.plan(DESIGN | keys, precision=0.001).shortfall


def test_fresh_answers_need_only_classrooms(monkeypatch):
    monkeypatch.setattr(precision, "FIRST_CLASSROOMS", 50)  # the margins of two would call for a thousand
    result = fastsim.sweep(DESIGN, samples="fresh", precision=0.1)
    assert result.invocation["precise"]
    assert widest(result) <= 0.1 and len(design_of(result).seeds) > 10
    assert result.invocation["calls"] == 2 * result.runs["ai_consultations"].sum()
    again = fastsim.plan(DESIGN, samples="fresh", precision=0.1)
    assert (again.calls.expected, again.first_round_calls) == (0, 0)
    assert fastsim.plan(DESIGN, samples="fresh").calls.expected == 0
    assert fastsim.plan(DESIGN | {"seeds": [10**6]}, samples="fresh").calls.expected > 0


def following(*margins, **options):
    mixes = {"half": {"weights": {"solution": 1, "blaming": 1}}}
    design = read_design(DESIGN | {"seeds": {"count": 100}, "conditions": None, "mixes": mixes})
    found = Round(design, [Margin("default", condition, "stress", *halves) for condition, *halves in margins], [])
    return found.following(0.02, **{"may_buy": True} | options)


def test_only_the_styles_with_a_wide_margin_get_more_samples():
    design = following(("affirming", 0.05, 0.001), ("half", 0.021, 0.001), ("reality", 0.02, 0.001))
    assert factors(design) == {"affirming": 2, "blaming": 1.6, "solution": 1.6}
    assert len(design.seeds) == 100
    assert factors(following(("affirming", 0.5, 0.001), most_growth=MAX_FACTOR)) == {"affirming": MAX_FACTOR}
    assert following(("reality", 0.02, 0.015)) is None


def test_classrooms_come_before_answers():
    design = following(("affirming", 0.03, 0.025))
    assert (len(design.seeds), factors(design)) == (2000, {})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": 0}, "precision is 0, but must be from 0.001 to 1"),
        ({"precision": float("nan")}, "precision is nan"),
        ({"precision": 0.1, "samples": 1}, "One sample of each message cannot"),
        ({"precision": 0.1, "shard": "1/2"}, "leave out --shard"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(options, words, tmp_path):
    with pytest.raises(InputError, match=words):
        fastsim.sweep(DESIGN, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_precision_needs_the_baseline():
    with pytest.raises(InputError, match='differences from "none"'):
        fastsim.sweep(DESIGN | {"conditions": ["affirming", "blaming"]}, precision=0.1)


def test_the_command_takes_a_precision(tmp_path):
    (file := tmp_path / "sweep.toml").write_text('seeds = [1]\nconditions = ["none", "blaming"]\nmodel.days = 1')
    printed = command("sweep", str(file), "--precision", "0.5", "--out", str(tmp_path / "out"))
    assert "The precision of 0.5 is reached" in printed.err and printed.status == 0
    file.write_text('seeds = [1]\nconditions = ["none", "blaming"]\nmodel = { days = 1, threshold = 0 }')
    printed = command("sweep", str(file), "--precision", "0.002", "--out", str(tmp_path / "short"))
    assert "is not reached" in printed.err and "blaming" in printed.out and printed.status == 1
