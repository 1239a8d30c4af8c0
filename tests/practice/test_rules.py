from dataclasses import replace
from random import Random

import pytest

from fastsim.practice import rules, scripted_learners
from fastsim.practice.game import MOST_BRANCHES, REPEATED, Game
from fastsim.practice.rules import CONSTRUCTIVE, HARMFUL, Ending, Judgement, Move, Role
from fastsim.practice.scenario import SHIPPED, load
from fastsim.practice.session import Trainer

WINNING = (Move.CONFRONT, Move.COMFORT, Move.DISTRACT, Move.GET_ADULT, Move.CHECK_IN)
SCENARIOS = {name: load(name) for name in SHIPPED}
START = SCENARIOS["group-project"].start.state()


def after(*moves, state=START):
    for move in moves:
        state = rules.advance(state, Judgement.of(move), Role.CLASS_LEADER)
    return state


def played(moves, name="group-project", seed=1):
    game = Game(SCENARIOS[name], Role.VICTIMS_FRIEND, seed)
    for move in moves:
        game.play(move)
    return game


@pytest.mark.parametrize("role", Role)
@pytest.mark.parametrize("name", SHIPPED)
def test_mixed_play_beats_every_single_move_and_those_beat_silence_and_aggression(name, role):
    outcomes = scripted_learners.play_all(load(name), role, 20)
    wellbeing = {outcome.learner: outcome.wellbeing for outcome in outcomes}
    single = [wellbeing[learner] for learner in scripted_learners.ONE_MOVE]
    assert wellbeing["mixed"] > max(single)
    assert min(single) > max(wellbeing["silent"], wellbeing["aggressive"], wellbeing["joins in"])
    assert scripted_learners.faults(outcomes) == []


@pytest.mark.parametrize("role", Role)
@pytest.mark.parametrize("name", SHIPPED)
def test_every_ending_can_be_reached(name, role):
    scenario, luck, unreached = SCENARIOS[name], Random(0), set(Ending)
    for _ in range(5000):
        state = start = scenario.start.state()
        for move in luck.choices(luck.sample(list(Move), luck.randint(1, 5)), k=scenario.turns):
            state = rules.advance(state, Judgement.of(move), role, 0.6)
        if not (unreached := unreached - {rules.ending(start, state)}):
            break
    assert not unreached


@pytest.mark.slow
@pytest.mark.parametrize("role", Role)
@pytest.mark.parametrize("name", SHIPPED)
def test_no_sequence_of_attacks_or_repeats_earns_the_best_ending(name, role):
    """Every sequence of moves, with the kindest luck."""
    scenario = load(name)
    start, judgements = scenario.start.state(), [Judgement.of(move) for move in Move]
    states = {start}
    for _ in range(scenario.turns):
        states = {rules.advance(state, judgement, role, 0.6) for state in states for judgement in judgements}
    best = [set(state.used) for state in states if rules.ending(start, state) is Ending.TURNED_AROUND]
    assert best
    assert all(len(used & set(CONSTRUCTIVE)) >= 3 and not used & set(HARMFUL) for used in best)


def test_the_bully_yields_only_to_two_different_moves_and_a_lost_crowd():
    assert after(*[Move.CONFRONT] * 5).crowd_lost
    assert not after(*[Move.CONFRONT] * 5).backed_down
    assert not after(Move.CHECK_IN, Move.DOCUMENT, Move.COMFORT).backed_down
    assert after(Move.CONFRONT, Move.DISTRACT).backed_down
    assert not after(Move.CONFRONT, Move.DISTRACT, Move.ATTACK).backed_down


def test_repeats_fade_attacks_escalate_silence_sinks_and_support_helps_without_a_win():
    once, twice = after(Move.COMFORT), after(Move.COMFORT, Move.COMFORT)
    assert twice.levels.trust - once.levels.trust < (once.levels.trust - START.levels.trust) / 2
    assert after(Move.ATTACK).levels.heat > START.levels.heat
    assert after(Move.STAY_SILENT).levels.joy < START.levels.joy
    for helped in (once, after(Move.GET_ADULT)):
        assert helped.levels.joy > START.levels.joy and not helped.backed_down


def test_one_message_cannot_win_by_listing_every_move_or_hide_an_insult_behind_one():
    everything = Judgement(CONSTRUCTIVE, 4, 0)
    thin_crowd = replace(START, levels=START.levels._replace(crowd=50))
    state = rules.advance(thin_crowd, everything, Role.CLASS_LEADER)
    assert len(state.used) == 2 and not state.backed_down
    assert Judgement((Move.COMFORT, Move.ATTACK), 4, 0).counted == (Move.ATTACK,)
    assert Judgement((Move.CONFRONT,), 4, 3).counted == (Move.ATTACK,)


def test_rolling_back_keeps_the_old_branch_and_deals_the_same_luck():
    game = played([Move.COMFORT, Move.ATTACK])
    first = game.current
    game.go_to(first.parent)
    again = game.play(Move.ATTACK)
    assert game.branches == [first, again]
    assert (again.state, again.replies) == (first.state, first.replies)


def test_gems_cannot_be_farmed_by_rolling_back():
    player = Trainer([load("rumour")]).join()
    player.enter()
    game, totals = player.game, set()
    for _ in range(3):
        game.go_to(game.root)
        assert game.gems(game.current) == 0
        for move in WINNING:
            player.choose(game, game.option(move))
        totals.add(sum(player.best.values()))
    assert totals == {game.gems(game.current)} and game.gems(game.current) > 0


def test_a_game_keeps_a_limited_number_of_tries():
    game = Game(load("rumour"), Role.CLASS_LEADER, 1)
    for _ in range(MOST_BRANCHES + 5):
        game.go_to(game.root)
        game.play(Move.COMFORT)
    assert len(game.branches) == MOST_BRANCHES


@pytest.mark.parametrize("name", SHIPPED)
def test_a_second_play_differs(name):
    plays = {tuple(turn.replies for turn in played(WINNING, name, seed).current.path) for seed in range(20)}
    assert len(plays) == 20


@pytest.mark.parametrize("private_messages", [False, True])
def test_at_most_two_speak_and_unprompted_private_messages_need_asking_for(private_messages):
    for move in (Move.STAY_SILENT, Move.COMFORT, Move.GET_ADULT):
        game = played([])
        while not game.over:
            game.commit(game.draft("hi", Judgement.of(move), private_messages=private_messages))
            speakers = [line.who for line in game.current.replies]
            assert len(set(speakers)) == len(speakers) <= 2
        assert any(line.private for turn in game.current.path for line in turn.replies) == private_messages


def test_every_spoken_move_is_on_offer_and_every_pair_of_moves_has_lines():
    offered = {option.judgement.moves[0] for hand in played([]).options() for option in hand}
    assert offered == set(Move) - {Move.STAY_SILENT}
    for lead in ([], WINNING[:3]):
        for first in Move:
            for second in Move:
                turn = played([*lead, first, second]).current
                assert turn.judgement.reason
                assert "{" not in turn.said + turn.judgement.better + "".join(line.text for line in turn.replies)


def test_a_mistake_or_a_repeat_gets_a_better_wording():
    assert played([Move.ATTACK]).current.judgement.better
    repeat = played([Move.COMFORT, Move.COMFORT]).current.judgement
    assert repeat.reason == REPEATED and repeat.better
