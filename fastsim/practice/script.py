"""Who answers a move, and with which written lines."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

from fastsim.practice.moves import CONSTRUCTIVE, PRIVATE, Move
from fastsim.practice.rules import State
from fastsim.practice.scenario import Scenario


@dataclass(frozen=True)
class Line:
    who: str
    text: str
    private: bool = False


def opening(scenario: Scenario, seed: int) -> tuple[Line, ...]:
    lines = Random(f"opening {seed}").choice(scenario.openings)
    return tuple(Line(who, scenario.fill(text.strip())) for who, _, text in (line.partition(":") for line in lines))


def cues(before: State, move: Move, after: State) -> list[tuple[str, str]]:
    """The one or two speakers of this turn, each with the name of the list that the line comes from."""
    mood = "turns" if after.crowd_lost else "wavers" if after.levels.crowd <= 60 else "cheers"
    if before.crowd_lost and after.backed_down:
        mood = "calm"
    to_victim = move in (Move.COMFORT, Move.GET_ADULT, *PRIVATE)
    if after.backed_down and not before.backed_down:
        first = ("victim", move.value) if move in PRIVATE or (before.crowd_lost and to_victim) else None
        return [first or ("reinforcer", mood), ("bully", "backs_down")]
    if after.backed_down:
        victim = ("victim", move.value if to_victim else "relieved")
        return [("bully", "calm"), victim] if move is Move.CONFRONT else [victim, ("reinforcer", "calm")]
    if move in CONSTRUCTIVE and move not in PRIVATE and move in before.used:
        return [("bully", "repeat"), ("victim", move.value) if to_victim else ("reinforcer", mood)]
    match move:
        case Move.CONFRONT:
            return [("bully", "confront"), ("reinforcer", mood)]
        case Move.DISTRACT:
            return [("reinforcer", "distract"), ("bully", "distract")]
        case Move.GET_ADULT | Move.JOIN_IN | Move.ATTACK:
            return [("bully", move.value), ("victim", move.value)]
        case Move.STAY_SILENT:
            return [("bully", "taunt"), ("victim", "sinks") if after.turn % 2 else ("reinforcer", mood)]
        case _:
            return [("victim", move.value), ("bully", "taunt")]


def replies(
    scenario: Scenario,
    before: State,
    move: Move,
    after: State,
    *,
    seed: int,
    heard: Collection[str],
    private_messages: bool,
) -> tuple[Line, ...]:
    """This turn's written replies. With `private_messages`, an unprompted one may take the second one's place."""
    turn = cues(before, move, after)
    if private_messages and not after.backed_down and after.turn in (1, 3):
        turn[1] = ("victim" if turn[0][0] != "victim" else "bully", "private")
    lines = []
    for who, cue in turn:
        text = _fresh([scenario.fill(line) for line in scenario.lines_for(who, cue)], f"{seed} {who} {cue}", heard)
        lines.append(Line(who, text, private=cue == "private" or (who == "victim" and move in PRIVATE)))
    return tuple(lines)


def _fresh(lines: Sequence[str], seed: str, heard: Collection[str]) -> str:
    order = Random(seed).sample(lines, len(lines))
    return next((line for line in order if line not in heard), order[len(heard) // 2 % len(order)])
