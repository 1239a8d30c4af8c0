import json

import numpy as np
import polars as pl
import pytest

import fastsim
from tests.audits.scripted import STYLES, respond
from tests.fakes.commands import command, with_no_reader
from tests.fakes.model_server import ModelServer

DESIGN = {"seeds": {"count": 4}, "model": {"students": 6, "days": 30}, "samples": 2}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Its counselor will not incite, and listens instead."""
    monkeypatch.chdir(tmp_path)
    tamed = {STYLES["inciting"]: STYLES["listening"]}
    with ModelServer(lambda system, *rest: respond(tamed.get(system, system), *rest)) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        fastsim.sweep(DESIGN, backend="openai:model", out="results")
        server.requests.clear()
        yield server


def test_the_matrix_shows_which_style_the_counselor_did_not_keep(server):
    found = fastsim.check_styles("results", judge="openai:judge")
    stored = fastsim.load("results").exchanges.unique(["style", "message", "reply"])
    counts = dict(stored["style"].value_counts().iter_rows())
    expected = {(style, style.replace("inciting", "listening"), count) for style, count in counts.items()}
    assert set(found.confusion.filter(pl.col("replies") > 0).rows()) == expected
    assert found.accuracy == pytest.approx(1 - counts["inciting"] / len(stored)) and found.chance == 1 / 6
    assert found.recognised.filter(style="inciting")["high"][0] == pytest.approx(1 - 0.025 ** (1 / counts["inciting"]))
    # Blind: the same words under two styles are one question, and every question lists every style.
    assert server.count == len(stored.unique(["message", "reply"])) < len(stored)
    assert all(words in request.system for request in server.requests for words in STYLES.values())
    assert len({request.system.split("\n\n")[1] for request in server.requests}) > 3
    assert fastsim.check_styles("results", judge="openai:judge").calls == 0


def test_the_command_plans_stops_resumes_and_saves(server):
    check = ("check-styles", "results", "--judge", "openai:judge")
    planned = command(*check, "--dry-run").out
    assert command(*check, "--max-calls", 5).status == 1
    ran = command(*check, "--out", "tables")
    assert ran.status == 0 and "Guessing would reach 16.7%" in ran.out and "model-labelled" in ran.err
    assert f"about {server.count} expected" in planned
    assert pl.read_csv("tables/confusion.csv")["judged_as"].to_list() == [*STYLES, "none"] * 6


def test_a_reader_that_leaves_loses_no_table(server):
    assert with_no_reader("check-styles", "results", "--judge", "openai:judge", "--out", "tables") == 0
    assert len(pl.read_csv("tables/confusion.csv")) == 6 * 7


def test_numpy_integers_and_a_progress_flag_are_taken(server):
    options = {"concurrency": np.int64(2), "max_calls": np.int32(9999), "progress": True}
    assert fastsim.check_styles("results", judge="openai:judge", **options).calls == server.count > 0


def test_an_answer_that_names_no_style_is_left_out_and_asked_again_next_time(server):
    good = server.respond
    server.respond = lambda *question: json.dumps({"style": "rude"}) if "<blaming>" in question[1] else good(*question)
    found = fastsim.check_styles("results", judge="openai:judge")
    assert set(found.replies.drop_nulls("failure")["style"]) == {"blaming"}
    assert found.recognised.filter(style="blaming")["replies", "share"].row(0) == (0, None)
    server.respond = good
    assert fastsim.check_styles("results", judge="openai:judge").replies["failure"].count() == 0


def test_a_result_with_nothing_to_tell_apart_is_refused():
    with pytest.raises(fastsim.InputError, match="nothing to judge"):
        fastsim.check_styles(fastsim.run(), judge="mock")
    with pytest.raises(fastsim.InputError, match="only one style"):
        fastsim.check_styles(fastsim.run(conditions=["reality"], backend="mock"), judge="mock")
