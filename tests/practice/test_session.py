"""What the server holds for a class: hand-ins, votes and learners who have gone."""

import asyncio

import pytest
from markupsafe import escape

from fastsim.errors import InputError
from fastsim.practice import review
from fastsim.practice.game import Game
from fastsim.practice.llm import Model
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import load
from fastsim.practice.session import Trainer
from fastsim.practice.store import KEPT_SECONDS
from fastsim.practice.vote import Vote
from tests.practice.fake_judge import MARK, SAYINGS


def playing(trainer):
    (player := trainer.join()).enter()
    return player


def test_two_scenarios_with_one_title_keep_their_own_games_and_gems():
    player = playing(Trainer([load("rumour"), load("rumour")]))
    while not player.game.over:
        player.choose(player.game, player.game.option(Move.COMFORT))
    player.picked = 1
    assert player.begun is None and list(player.best_gems) == [0]


def test_typed_text_and_all_that_a_model_wrote_about_it_are_handed_in_only_by_agreement(server):
    trainer = Trainer([load("rumour")], Model("openai:fake", timeout=60))
    player = playing(trainer)
    game = player.game
    for _ in range(2):  # in the try that is shown, and in another
        game.go_to(game.root)
        asyncio.run(player.say(game, SAYINGS["comfort"]))
    picked = player.choose(game, game.option(Move.ATTACK))
    player.nickname = "Comet"
    for agreed in (True, False):
        player.hand_in(game, with_typed=agreed)
        file = review.class_document(trainer.tally.reviews)
        assert [words in file for words in (MARK, "The judge", "voiced")] == [agreed] * 3
        assert "Back them up" in file and escape(picked.said) in file and file.count('class="handed-in"') == 1
    player.take_back(game.seed)
    assert trainer.tally.reviews == []


@pytest.mark.parametrize("nickname", ["", " \u200b", "x" * 25, "sh1thead"])
def test_a_nickname_that_cannot_be_used_is_refused(nickname):
    with pytest.raises(InputError, match="nickname"):
        review.handed_in(Game(load("rumour"), Role.CLASS_LEADER, 1), nickname, with_typed=False)


def test_each_learner_has_one_vote_and_a_late_one_counts_for_nothing():
    vote = Vote(Game(load("rumour"), Role.CLASS_LEADER, 1))
    first = vote.options
    assert vote.leaders == []
    for key, index in (("a", 0), ("a", 1), ("b", 4)):
        vote.cast(key, first[index])
    assert (vote.tally, vote.leaders) == ([0, 1, 0, 0, 1], [1, 4])
    vote.play(first[0])
    vote.close()
    vote.cast("b", first[1])
    vote.play(first[4])
    vote.cast("c", first[4])
    assert vote.ballots == {} and vote.counted == {vote.game.current: (1, 2)}


def test_help_counts_learners_once_and_outlasts_an_erased_game():
    trainer = Trainer([load("rumour")])
    player = playing(trainer)
    for _ in range(3):
        player.count_help("asked")
    player.erase()
    assert (len(trainer.tally.help["asked"]), trainer.players) == (1, {})


def test_a_secret_opens_only_a_game_of_its_phone_and_guessing_is_slowed():
    trainer = Trainer([load("rumour")])
    (own := trainer.join("one phone")).enter()
    assert trainer.join("one phone").find_own(own.secret) is own
    with pytest.raises(InputError, match="No game"):
        trainer.join("another").find_own(own.secret)
    for _ in range(3):
        with pytest.raises(InputError, match="No game"):
            trainer.join("one phone").find_own(("fox", "socks"))
    with pytest.raises(InputError, match=r"Wait \d+ seconds"):
        trainer.join("one phone").find_own(own.secret)


def test_learners_long_gone_are_dropped_and_past_the_limit_those_with_nothing_to_lose(monkeypatch):
    monkeypatch.setattr("fastsim.practice.session.MOST_PLAYERS", 3)
    trainer = Trainer([load("rumour")])
    old, kept = playing(trainer), playing(trainer)
    old.seen -= KEPT_SECONDS + 1
    for _ in range(5):
        trainer.join()
    assert len(trainer.players) == 3 and kept.key in trainer.players and old.key not in trainer.players
    assert trainer.stages()["Away"] == 1


def test_the_mock_stops_no_ordinary_line_and_a_disclosure_still_stops_the_scene():
    trainer = Trainer([load("rumour")], Model("mock"))
    for number in range(20):
        player = playing(trainer)
        asyncio.run(player.say(player.game, f"leave Dani alone, number {number}"))
        assert not player.needs_help
    asyncio.run(player.say(player.game, "my dad hits me"))
    assert player.needs_help and trainer.tally.moves.total() > 5


def test_only_what_the_teacher_has_counts_as_handed_in_and_no_review_replaces_another(monkeypatch):
    trainer = Trainer([load("rumour")])
    fox, other = playing(trainer), playing(trainer)
    fox.nickname, other.nickname, game = "Fox", "fox", fox.game
    fox.choose(game, game.option(Move.COMFORT))
    fox.hand_in(game, with_typed=False)
    assert fox.has_handed_in(game)
    game.go_to(game.root)
    fox.choose(game, game.option(Move.ATTACK))
    assert not fox.has_handed_in(game)
    fox.hand_in(game, with_typed=False)
    assert fox.has_handed_in(game) and "Try 2" in review.class_document(trainer.tally.reviews)
    fox.enter()
    assert not fox.has_handed_in(fox.game)
    for player in (other, fox, other):
        player.hand_in(player.game, with_typed=False)
    assert [each.nickname for each in review.in_order(trainer.tally.reviews)] == ["Fox", "Fox", "fox (2)"]
    monkeypatch.setattr("fastsim.practice.session.MOST_REVIEWS", 2)
    fox.enter()
    with pytest.raises(InputError, match="Take one back"):
        fox.hand_in(fox.game, with_typed=False)
