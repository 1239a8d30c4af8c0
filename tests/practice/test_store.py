"""What a lesson leaves on the disk, and what comes back from it."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from fastsim.errors import InputError
from fastsim.practice import review
from fastsim.practice.game import Game
from fastsim.practice.llm import Model
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import load
from fastsim.practice.session import Trainer
from fastsim.practice.store import KEPT_SECONDS, NOT_KEPT, Store, lesson_file
from tests.practice.fake_judge import MARK, SAYINGS


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr("fastsim.practice.store.user_state_path", lambda *_, **__: tmp_path)
    return lesson_file(8766)


def started(file, names=("rumour", "left-out"), model=None):
    trainer = Trainer([load(name) for name in names], model)
    trainer.keep_in(Store(file))
    return trainer


def restarted(trainer, **options):
    trainer.store._lock.release()
    return started(trainer.store.path, **options)


def playing(trainer):
    (player := trainer.join("phone")).enter()
    player.choose(player.game, player.game.option(Move.COMFORT))
    return player


def test_every_try_comes_back_as_it_was_and_so_does_the_classs_scene(file):
    player = playing(trainer := started(file))
    game = player.game
    for move in Move:
        if game.over:
            game.go_to(game.current.path[2])
        player.choose(game, game.option(move))
    game.go_to(game.current.path[1])
    player.nickname = "Comet"
    player.hand_in(game, with_typed=False)
    trainer.play_together(Game(load("left-out"), Role.CLASS_LEADER, 1))
    trainer.vote.cast("phone", trainer.vote.options[2])
    trainer.vote.close()
    trainer.vote.play(trainer.vote.options[2])
    trainer.pause(True)
    again = restarted(trainer)
    back = again.players[player.key]
    assert review.document(back.game) == review.document(game) and back.game.current.state == game.current.state
    assert (back.best_gems, back.secret, back.has_handed_in(back.game)) == (player.best_gems, player.secret, True)
    assert review.class_document(again.tally.reviews) == review.class_document(trainer.tally.reviews)
    assert (again.paused, again.vote.counted, again.tally.moves) == (
        True,
        {again.vote.game.current: (1, 1)},
        trainer.tally.moves,
    )


def test_typed_words_are_on_the_disk_only_while_they_are_shared(file, server):
    player = playing(trainer := started(file, model=Model("openai:fake", timeout=60)))
    turn = asyncio.run(player.say(player.game, SAYINGS["confront"]))
    player.nickname, player.draft = "Comet", "unsent"

    def kept():
        player.save()
        return [words.encode() in file.read_bytes() for words in (MARK, "The judge", "voiced", "Comet", "unsent")]

    assert kept() == [False] * 5
    player.hand_in(player.game, with_typed=True)
    assert kept() == [True] * 4 + [False]
    player.take_back(player.game.seed)
    assert kept() == [False] * 5
    back = restarted(trainer).players[player.key].game.current
    assert (back.said, back.typed, back.moves, back.state) == (NOT_KEPT, True, turn.moves, turn.state)


def test_a_learner_counts_once_for_help_and_the_store_does_not_tell_who(file):
    player = playing(trainer := started(file))
    before = trainer.store.read("learner")
    player.count_help("asked")
    assert trainer.store.read("learner") == before
    back = (again := restarted(trainer)).players[player.key]
    back.token = "phone"
    back.count_help("asked")
    assert len(again.tally.help["asked"]) == 1


def test_an_edited_story_waits_for_the_command_that_it_was_made_with(file):
    playing(trainer := started(file)).pick(1)
    trainer.drafts[1].write("title", "Ours")
    trainer.use_story(1, trainer.drafts[1].scenario())
    trainer.drafts[1].write("title", "Ours, half ret")
    trainer.save_stories()
    other = restarted(trainer, names=["group-project"])
    other.save_stories()
    assert other.scenarios == [load("group-project")]
    again = restarted(other)
    assert (again.scenarios[1].title, again.drafts[1].text("title")) == ("Ours", "Ours, half ret")
    again.end_lesson(keep_stories=True)
    last = restarted(again)
    assert (last.scenarios[1].title, last.players) == ("Ours", {})
    last.end_lesson()
    assert not file.exists() and last.scenarios == last.originals


@pytest.mark.skipif(sys.platform == "win32", reason="the folder is the account's own")
def test_only_the_teachers_account_can_read_it(file):
    playing(started(file))
    assert [path.stat().st_mode & 0o777 for path in (file.parent, file)] == [0o700, 0o600]


@pytest.mark.parametrize(("margin", "is_kept"), [(-3600, True), (3600, False)])
def test_a_lesson_left_for_a_week_is_erased_by_any_trainer(file, margin, is_kept):
    playing(trainer := started(file))
    os.utime(file, (0, file.stat().st_mtime - KEPT_SECONDS - margin))
    assert trainer.store.is_stale != is_kept
    lesson_file(9000)
    assert file.exists() == is_kept


def test_a_lesson_goes_on_while_the_disk_fails_and_is_kept_once_it_works(file):
    trainer = started(file)
    file.mkdir()
    player = playing(trainer)
    assert trainer.store.fault
    file.rmdir()
    trainer.pause(True)
    assert not trainer.store.fault and list(restarted(trainer).players) == [player.key]


def test_a_store_that_is_in_use_newer_or_damaged_is_refused_and_left_alone(file):
    playing(trainer := started(file))
    with pytest.raises(InputError, match="Another trainer"):
        Store(file)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"has format 2.*Upgrade"):
        restarted(trainer)
    (damaged := file.with_name("other.sqlite")).write_bytes(b"no database" * 100)
    with pytest.raises(InputError, match=r"other\.sqlite: the lesson cannot be opened"):
        Store(damaged)
    assert damaged.read_bytes() == b"no database" * 100
