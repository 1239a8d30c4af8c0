"""Over many scripted games, each sentence of an ending is checked against what the learner saw on the screen."""

import re
from functools import cache
from random import Random
from types import SimpleNamespace

from fastsim.practice import review, rules
from fastsim.practice.game import REPEATED, Game
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, Judgement, Move, Role
from fastsim.practice.scenario import SHIPPED, Start, general, load
from fastsim.practice.story import told

SMILING = ("hopeful", "relieved", "happy")
FEELINGS = ("crushed", "sad", "nervous", *SMILING)
TIMES = {"once": 1, "twice": 2, "3 times": 3, "4 times": 4, "every time": 5}
CLAIMS = {
    "You turned it around": lambda g: g.stopped and not g.harms and g.now > g.first and g.smiles,
    "It stopped": lambda g: g.stopped and g.smiles,
    "It stopped, but it still stings": lambda g: g.stopped and not g.smiles,
    "V isn't alone": lambda g: g.helps and not g.harms,
    "You helped, and you hurt": lambda g: g.helps and g.harms,
    "It got worse": lambda g: g.now <= g.first and g.looks_sadder,
    "It didn't get better": lambda g: g.now <= g.first and not g.looks_sadder,
    "It wasn't enough yet": lambda g: g.helps and not g.stopped,
    "V faced it alone": lambda g: not g.helps,
    "B backed down": lambda g: g.stopped,
    "B backed down, but then it started again": lambda g: g.apologised and not g.stopped,
    "The crowd stopped laughing, but B kept going": lambda g: g.faces["reinforcer"] == "friendly" and not g.apologised,
    "B didn't stop": lambda g: not g.apologised,
    r"V still feels (\w+)": lambda g, now: g.feelings == {now},
    r"V is back to feeling (\w+)": lambda g, now: g.felt == g.faces["victim"] == now and len(g.feelings) > 1,
    r"V felt (\w+), and now feels (\w+)": lambda g, first, now: g.felt == first != now == g.faces["victim"],
    "Rewind to a message that hurt, .*": lambda g: g.harms,
    "Even one private message helps": lambda g: not g.helps,
    "Try a kind of help that you haven't used yet": lambda g: 0 < len(set(g.helps)) < 3,
    "To stop it, win over more of the crowd: .*": lambda g: not g.stopped and g.faces["reinforcer"] != "friendly",
    "For the best ending, look after V more: .*": lambda g: g.stopped and g.now < 65,
    "You ((?:helped|snapped|joined in|attacked|said nothing) .*)": lambda g, words: counts_in(words) == g.did,
}


def counts_in(words):
    found = re.findall(rf"(helped|snapped|joined in|attacked|said nothing) ({'|'.join(TIMES)})", words)
    return {did: TIMES[times] for did, times in found}


@cache
def games():
    scenarios = [load(name) for name in SHIPPED]
    scenarios += [scenarios[0].model_copy(update={"start": Start(joy=joy, trust=joy, crowd=50)}) for joy in (0, 60)]
    played = []
    for seed in range(1000):
        luck = Random(seed)
        game, habits = (
            Game(luck.choice(scenarios), luck.choice(list(Role)), seed),
            luck.sample(list(Move), seed % 5 + 1),
        )
        while not game.over:
            move = luck.choice(habits)
            if seed % 4 or move not in CONSTRUCTIVE:
                game.play(move)
            else:  # as a model may judge a typed message
                game.commit(game.draft("typed", Judgement((move, luck.choice(CONSTRUCTIVE)), luck.randrange(5), 0)))
        played.append(game)
    return played


def seen(game):
    turns = game.current.path
    names = {Move.JOIN_IN: "joined in", Move.ATTACK: "attacked", Move.STAY_SILENT: "said nothing"}
    did = [names.get(turn.moves[0], "snapped" if turn.judgement.aggressive > 1 else "helped") for turn in turns[1:]]
    faces = [rules.emotions(turn.state) for turn in turns]
    return SimpleNamespace(
        did={what: did.count(what) for what in did},
        helps=[move for turn in turns for move in turn.moves if move in CONSTRUCTIVE],
        harms=did.count("joined in") + did.count("attacked"),
        faces=faces[-1],
        smiles=faces[-1]["victim"] in SMILING,
        looks_sadder=FEELINGS.index(faces[-1]["victim"]) < FEELINGS.index(faces[0]["victim"]),
        feelings={face["victim"] for face in faces},
        felt=faces[0]["victim"],
        stopped=faces[-1]["bully"] == "sorry",
        apologised=any(face["bully"] == "sorry" for face in faces),
        first=sum(turns[0].state.levels[:2]) / 2,
        now=sum(turns[-1].state.levels[:2]) / 2,
    )


def test_a_harsh_line_keeps_its_own_reason_as_a_repeat_and_is_not_told_as_help():
    dealt = (Game(load("group-project"), Role.CLASS_LEADER, seed) for seed in range(20))
    game = next(game for game in dealt if not game.option(Move.CONFRONT).judgement.aggressive)
    turns = [game.play(move) for move in (*[Move.CONFRONT] * 3, Move.COMFORT, Move.CHECK_IN)]
    (harsh,) = (turn for turn in turns[1:] if "always like this" in turn.said)
    assert "at the person" in harsh.judgement.reason and REPEATED in harsh.judgement.reason
    assert told(game, game.current).words.startswith("You helped 4 times and snapped once.")


def test_every_sentence_of_an_ending_is_true_of_its_try():
    checked = set()
    for game in games():
        facts, cast = seen(game), game.scenario.cast
        words = ". ".join(told(game, game.current)).replace(cast.victim.name, "V").replace(cast.bully.name, "B")
        for sentence in words.removesuffix(".").split(". "):
            (claim,) = (claim for claim in CLAIMS if re.fullmatch(claim, sentence))
            assert CLAIMS[claim](facts, *re.fullmatch(claim, sentence).groups()), (sentence, facts)
            checked.add(claim)
    assert checked == set(CLAIMS)


def test_coaching_and_replies_fit_the_turn():
    for game in games():
        fill = game.scenario.fill
        relieved = set(map(fill, general().lines.victim["relieved"]))
        for turn in game.current.path[1:]:
            guide, had_stopped = GUIDES[turn.moves[0]], turn.parent.state.backed_down
            if guide.reason_after:
                assert turn.judgement.reason != fill(guide.reason if had_stopped else guide.reason_after)
            if "again" in turn.judgement.reason:
                assert had_stopped and not turn.state.backed_down
            if relieved & {line.text for line in turn.replies}:
                assert rules.emotions(turn.state)["victim"] in SMILING


def test_no_face_belies_what_was_just_said():
    for turn in (turn for game in games() for turn in game.current.path[1:]):
        faces = rules.emotions(turn.state)
        if turn.moves[0] in rules.HARMFUL:
            assert faces["victim"] not in SMILING and faces["bully"] in ("angry", "smug")
        if faces["victim"] in ("relieved", "happy"):
            assert faces["bully"] == "sorry"
        if faces["reinforcer"] == "amused":
            assert rules.emotions(turn.parent.state)["reinforcer"] == "amused" or turn.state.harm
        if faces["bully"] == "sorry":
            assert faces["reinforcer"] == "friendly"


def test_after_a_rewind_the_review_is_of_the_try_that_was_rewound():
    game = Game(load("rumour"), Role.CLASS_LEADER, 1)
    for move in (Move.COMFORT, Move.ATTACK):
        game.go_to(game.root)
        while not game.over:
            game.play(move)
    game.go_to(rewound := game.branches[0].path[2])
    assert "You helped every time" in review.body(game) and game.current is rewound
