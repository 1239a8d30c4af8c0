"""Teachers' scenario files of every released format still open and play."""

import json
import tomllib
from pathlib import Path

from fastsim.practice.game import Game
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import load, to_toml
from tests.fakes.commands import command

SPECIMEN = Path(__file__).with_name("1") / "scenario.toml"
TEXT = SPECIMEN.read_text(encoding="utf-8")


def test_it_opens_whole():
    assert tomllib.loads(to_toml(load(SPECIMEN))) == tomllib.loads(TEXT)


def test_it_plays_in_its_own_words():
    turn = Game(load(SPECIMEN), Role.CLASS_LEADER, 1).play(Move.GET_ADULT)
    assert [turn.said, *(line.text for line in turn.replies)] == [
        "I'm telling Mr Sato.",
        "over this??",
        "ok. thank you",
    ]


def test_it_plays_headless_and_can_be_won():
    assert "is ready" in command("practice", "check", SPECIMEN).out
    outcomes = json.loads(command("practice", "play", SPECIMEN, "--seeds", 5, "--json").out)["outcomes"]
    assert [outcome["learner"] for outcome in outcomes if outcome["best_ending"]] == ["mixed"]


def test_a_newer_format_is_refused_by_name_before_its_unknown_keys(tmp_path):
    (newer := tmp_path / "newer.toml").write_text(TEXT.replace("format = 1", "format = 2\nmusic = true"), "utf-8")
    ran = command("practice", "check", newer)
    assert ran.status == 2
    assert 'newer.toml: this scenario has format "2", and this fastsim reads 1. Upgrade fastsim.' in ran.err
