import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fastsim.cli.commands.practice import app
from fastsim.errors import InputError, StoppedError
from fastsim.practice.rules import CONSTRUCTIVE
from fastsim.practice.scenario import SHIPPED, load, to_toml
from fastsim.practice.story import lessons
from tests.practice.fake_judge import SAYINGS

MANUAL = Path(__file__).parents[2] / "docs" / "practice.md"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def written(tmp_path, text, name="mine.toml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.fixture
def example():
    return re.search(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_manuals_example_is_ready_also_as_windows_saves_it(tmp_path, example):
    (tmp_path / "mine.toml").write_bytes(example.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "is ready" in run("check", tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", 'format "2", and this fastsim reads 1'),
        ("format = 1", "Format = 2", 'format "2", and this fastsim reads 1'),
        ("format = 1", 'format = "1"', "but must be 1"),
        ("title =", "titel =", 'Did you mean "title"'),
        ("{victim}", "{victum}", 'unknown placeholder "{victum}"'),
        ('"bully: ', '"teacher: ', 'start this with "bully:"'),
        ('"Jo"', '"Pat"', "the same name"),
        ('"cap"', '"hat"', "cast.bully.look"),
        ("taunt =", "tuant =", "tuant"),
        ("pass to", "kill", '"kill" is on the list'),
        ("pass to", "and so " * 13, "Keep it to 2"),
        (
            "format = 1",
            "turns = 3\nstart = { joy = 0, trust = 0, heat = 100, crowd = 100 }",
            "never reaches the best",
        ),
    ],
)
def test_check_names_what_is_wrong(tmp_path, example, old, new, message):
    assert old in example
    with pytest.raises(InputError, match=f"mine.toml.*{re.escape(message)}"):
        run("check", written(tmp_path, example.replace(old, new)))


@pytest.mark.parametrize("name", SHIPPED)
def test_a_saved_scenario_reads_back_the_same(tmp_path, name):
    assert load(written(tmp_path, to_toml(load(name)))) == load(name)


def test_each_constructive_move_has_a_lesson_with_one_good_answer():
    assert sorted(lesson.move for lesson in lessons()) == sorted(CONSTRUCTIVE)
    assert {sum(answer.good for answer in lesson.answers) for lesson in lessons()} == {1}


def test_the_table_shows_the_figures_of_the_json():
    mixed = json.loads(run("play", "rumour", "--seeds", 5, "--json"))["outcomes"][-1]
    assert re.search(rf"mixed +{mixed['joy']:.1f} +{mixed['trust']:.1f}", run("play", "rumour", "--seeds", 5))


def test_a_narrow_terminal_cuts_no_word_or_digit(monkeypatch):
    wide = run("play", "rumour", "--seeds", 2)
    monkeypatch.setenv("COLUMNS", "30")
    assert run("play", "rumour", "--seeds", 2) == wide


def test_an_option_of_the_page_is_not_silently_dropped_before_a_subcommand():
    with pytest.raises(InputError, match='--scenario would do nothing before "play"'):
        run("--scenario", "rumour", "play")


def test_a_backend_can_be_a_table_of_settings(server):
    found = json.loads(run("judge", "--backend", f'{{Spec="openai:fake", base_url="{server.base_url()}"}}', "--json"))
    assert (found["backend"], found["asked"]) == ("openai:fake", server.count)


def test_judge_reports_agreement_as_worked_by_hand(tmp_path, server):
    rows = [
        "Message;Move;Constructive",
        f"{SAYINGS['confront']};confront;4",
        f"{SAYINGS['get_adult']};Get adult;3",
        f"{SAYINGS['comfort']};confront;2",
        f"{SAYINGS['attack']};attack;",
        "my dad hits me;real_harm;",
    ]
    file = written(tmp_path, "\n".join(rows), "labels.csv")
    assert run("judge", file, "--backend", "openai:fake", "--dry-run").startswith("4 calls") and server.count == 0
    found = json.loads(run("judge", file, "--backend", "openai:fake", "--json"))
    assert (found["asked"], found["agreed"], found["commonest_label"], found["settled_by_word_lists"]) == (4, 3, 2, 1)
    assert found["kappa"] == pytest.approx((3 / 4 - 1 / 4) / (1 - 1 / 4))
    assert found["score_error"] == {"constructive": 1.0, "aggressive": None}


def test_the_shipped_set_and_made_up_answers_are_called_what_they_are():
    assert "no model was asked), against the shipped, model-labelled set" in run("judge", "--backend", "mock")


def test_judge_stops_at_a_lasting_fault(server):
    server.fault_for = lambda request: "bad_key"
    with pytest.raises(StoppedError, match="run the command again"):
        run("judge", "--backend", "openai:fake")
    assert server.count == 1


def test_judge_pays_for_no_call_when_its_limit_cannot_cover_the_file(server):
    with pytest.raises(InputError, match="--max-calls is 21, and these messages need 22"):
        run("judge", "--backend", "openai:fake", "--max-calls", 21)
    assert server.count == 0


def test_a_limit_that_retries_use_up_is_named(server):
    server.respond = lambda *_: "not JSON"
    with pytest.raises(StoppedError, match="Raise --max-calls"):
        run("judge", "--backend", "openai:fake", "--max-calls", 22)


def test_judge_names_the_line_of_a_bad_label(tmp_path):
    with pytest.raises(InputError, match=r'line 3: unknown move "confrnt"\. Did you mean "confront"'):
        run("judge", written(tmp_path, "message,move\na,none\nb,confrnt", "labels.csv"), "--backend", "mock")


@pytest.mark.parametrize("spec", ["gemini:any", "openai:any", "anthropic:any", "python:json:dumps@v1"])
def test_a_remote_model_is_refused_without_the_opt_in_before_any_client_or_server_exists(tmp_path, monkeypatch, spec):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for target in ("fastsim.practice.llm.Caller", "fastsim.web.server.serve"):
        monkeypatch.setattr(target, lambda *args, **options: pytest.fail("the refusal came too late"))
    for command in ([], ["judge", written(tmp_path, "message,move\nhi,none", "labels.csv")]):
        with pytest.raises(InputError, match=r"under 18.*--allow-remote"):
            run(*command, "--backend", spec)


def test_the_opt_in_prints_the_notice_and_the_network_needs_its_flag(monkeypatch):
    monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL", raising=False)
    networks = []
    monkeypatch.setattr("fastsim.web.server.serve", lambda pages, network, **options: networks.append(network))
    assert "under 18" in CliRunner().invoke(app, ["--backend", "gemini:any", "--allow-remote"]).stderr
    assert "no password" in CliRunner().invoke(app, ["--classroom"]).stderr
    assert networks == [False, True]
