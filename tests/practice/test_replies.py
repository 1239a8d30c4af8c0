"""Each written line gets the replies that were written for it, and any other message gets lines that fit all."""

import tomllib
from random import Random

import pytest
import tomli_w

from fastsim.errors import InputError
from fastsim.practice.game import Game
from fastsim.practice.rules import CONSTRUCTIVE, PRIVATE, Judgement, Move, Role
from fastsim.practice.scenario import SHIPPED, by_speaker, general, load
from tests.released.test_scenario import SPECIMEN, TEXT

STOPS_IT = (Move.CONFRONT, Move.DISTRACT)


def story(tmp_path, **changes):
    """The released sample, whose choices have no replies, with these tables in place of its own."""
    (path := tmp_path / "mine.toml").write_text(tomli_w.dumps(tomllib.loads(TEXT) | changes), encoding="utf-8")
    return load(path)


def played(scenario, *moves):
    game = Game(scenario, Role.CLASS_LEADER, 1)
    for move in moves:
        game.play(move)
    return game


def replies(turn):
    return [f"{line.who}: {line.text}" for line in turn.replies]


def written(wording):
    tables = (*wording.choices.items(), *wording.choices_after.items())
    return [(move, choice) for move, choices in tables for choice in choices]


@pytest.mark.parametrize("name", SHIPPED)
def test_in_a_shipped_game_every_line_gets_its_own_answer_and_nothing_is_said_twice(name):
    scenario = load(name)
    choices = {scenario.fill(choice.say): choice for _, choice in written(scenario) + written(general())}
    for seed in range(300):
        luck = Random(seed)
        game = Game(scenario, luck.choice(list(Role)), seed)
        habits = luck.sample(CONSTRUCTIVE if seed % 2 else list(Move), seed % 5 + 1)
        while not game.over:
            turn = game.play(luck.choice(habits))
            if turn.said:
                choice = choices[turn.said]
                own = {scenario.fill(text) for _, text in by_speaker([*choice.replies, f"bully: {choice.backs_down}"])}
                stops = turn.state.backed_down and not turn.parent.state.backed_down
                assert turn.replies[0].text.endswith(tuple(filter(None, own))) or stops, (turn.said, turn.replies)
                if stops and choice.backs_down:
                    assert turn.replies[-1].text == scenario.fill(choice.backs_down)
        turns = game.current.path
        said = [turn.said for turn in turns if turn.said] + [line.text for turn in turns for line in turn.replies]
        assert len(set(said)) == len(said), said


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_line_has_replies_and_one_that_can_stop_it_has_the_bullys_words(name):
    scenario = load(name)
    assert all(choice.replies for _, choice in written(scenario) + written(general()))
    in_public = [move for move in CONSTRUCTIVE if move not in PRIVATE]
    assert all(choice.backs_down for move in in_public for choice in scenario.choices[move])


def test_own_replies_come_in_their_order_and_the_lists_fill_the_rest(tmp_path):
    choices = {
        "comfort": [{"say": "Nice hat.", "replies": ["reinforcer: what hat", "Victim: this one, {reinforcer}"]}],
        "confront": [{"say": "Stop.", "replies": ["bully: won't"]}],
        "distract": [{"say": "Pizza?", "replies": ["bully: no", "reinforcer: yes"], "backs_down": "yes. sorry"}],
    }
    scenario = story(tmp_path, choices=choices)
    assert replies(played(scenario, Move.COMFORT).current) == ["reinforcer: what hat", "victim: this one, Zoë"]
    assert replies(played(scenario, Move.CONFRONT).current) == ["bully: won't", "reinforcer: hm, a bit harsh"]
    assert replies(played(scenario, *STOPS_IT).current) == ["reinforcer: yes", "bully: yes. sorry"]
    stopped = played(scenario, *reversed(STOPS_IT)).current
    assert replies(stopped) == ["reinforcer: drop it, Remy", "bully: ok that was unfair. sorry はる"]


def test_a_teachers_list_answers_the_general_choices_unless_it_was_written_for_her_own(tmp_path):
    assert replies(played(story(tmp_path, choices={}), Move.CHECK_IN).current)[0] == "victim: yes please"
    *_, own, borrowed = played(load(SPECIMEN), Move.CHECK_IN, Move.CHECK_IN).current.path
    assert (own.said, replies(own)[0]) == ("Want to run lines together?", "victim: yes please")
    (choice,) = (choice for choice in general().choices["check_in"] if choice.say == borrowed.said)
    assert replies(borrowed) == [*choice.replies, "bully: maybe はる can play a tree"]


def test_the_bully_calls_out_a_repeat_only_when_the_words_are_the_same():
    game = played(load(SPECIMEN), Move.CONFRONT)
    again, reworded = (game.draft(said, Judgement.of(Move.CONFRONT)) for said in (game.current.said, "Leave it."))
    assert (replies(again)[0], replies(reworded)[0]) == ("bully: heard you", "bully: it's called feedback")


def test_a_change_of_topic_is_answered_after_the_bully_has_backed_down():
    game = played(load(SPECIMEN), *STOPS_IT)
    assert game.current.state.backed_down
    assert replies(game.draft("Who has the props?", Judgement.of(Move.DISTRACT)))[0] == "reinforcer: oh i do"


@pytest.mark.parametrize(
    ("move", "lines", "message"),
    [
        ("comfort", ["thanks"], 'start this with "bully:"'),
        ("comfort", ["victim: oh", "victim: thanks"], "the same speaker"),
        ("check_in", ["bully: what?"], 'only the victim sees a "check_in"'),
    ],
)
def test_replies_that_cannot_be_played_are_refused(tmp_path, move, lines, message):
    with pytest.raises(InputError, match=message):
        story(tmp_path, choices={move: [{"say": "Hello.", "replies": lines}]})


def test_a_private_message_comes_once_from_each_and_only_with_cause():
    game, writers = played(load("rumour")), []
    for move in (Move.DOCUMENT, Move.STAY_SILENT, Move.STAY_SILENT, Move.COMFORT, Move.COMFORT):
        option = game.option(move)
        game.commit(game.draft(option.said, option.judgement, private_messages=True))
        writers.append([line.who for line in game.current.replies[1:] if line.private])
    assert writers == [[], ["victim"], [], ["bully"], []]


def test_the_victim_remembers_that_the_learner_joined_in():
    game, wary = played(load("rumour"), Move.JOIN_IN), tuple(general().lines.victim["wary"])
    silence = game.draft("", Judgement.of(Move.STAY_SILENT), private_messages=True)
    assert not any(line.private for line in silence.replies)
    assert [game.play(move).replies[0].text.startswith(wary) for move in (Move.CHECK_IN, Move.COMFORT)] == [True, False]
