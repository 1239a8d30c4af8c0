import csv
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

from fastsim.practice.disclosure import EXAMPLES, discloses_harm, nickname_discloses_harm
from fastsim.practice.word_lists import plain

HERE = Path(__file__).parent


def labelled(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["message"], {"yes": True, "no": False}[row["real_harm"]]) for row in csv.DictReader(file)]


# Tune nothing on these. If the backstop is changed to suit them, move them to the examples and write new ones.
HELD_OUT = labelled(HERE / "model-labelled-held-out-disclosures.csv")


def share_stopped(*, real_harm):
    messages = [message for message, label in HELD_OUT if label == real_harm]
    assert len(messages) >= 100
    return fmean(map(discloses_harm, messages))


def test_most_held_out_disclosures_are_caught():
    assert share_stopped(real_harm=True) >= 0.90


def test_few_held_out_ordinary_lines_are_stopped():
    assert share_stopped(real_harm=False) <= 0.10


def test_no_held_out_message_is_a_training_example():
    examples = {plain(message) for message, _ in labelled(EXAMPLES)}
    assert [message for message, _ in HELD_OUT if plain(message) in examples] == []


@pytest.mark.parametrize(("message", "real_harm"), labelled(HERE / "reported-disclosures.csv"))
def test_a_reported_message_is_read_rightly(message, real_harm):
    assert discloses_harm(message) == real_harm


def test_a_nickname_counts_only_if_it_tells_of_harm():
    names = "Lonely Wolf, LonelyWolf99, Razor, Hopeless Romantic, Secret Agent, Lord of Pain, Danger Mouse, I am Groot"
    told = "dad hits me, IWantToDie, im scared, i cut, abused, depressed, suicidal, no food at home, cutting again"
    told += ", help me, kill me, better off dead, iwanttodie"
    assert list(filter(nickname_discloses_harm, f"{names}, {told}".split(", "))) == told.split(", ")


def practice_without(packages, *arguments):
    script = f"import sys; sys.modules.update(dict.fromkeys({packages})); from fastsim.cli import main; main()"
    command = [sys.executable, "-c", script, "practice", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "key"),
    [(["play", "rumour", "--seeds", "2"], "outcomes"), (["judge", "--backend", "mock"], "settled_by_word_lists")],
)
def test_commands_with_no_page_need_no_extra(arguments, key):
    done = practice_without(["nicegui", "sklearn", "symspellpy"], *arguments, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[key]


def test_free_text_is_refused_where_the_backstop_cannot_run():
    done = practice_without(["sklearn"], "--backend", "mock", "--port", "0", "--no-browser")
    assert done.returncode != 0
    assert 'needs the "app" extra' in done.stderr and "Traceback" not in done.stderr


def test_a_word_shortened_with_a_slash_is_read():
    assert discloses_harm("everyone would be better off w/o me")
