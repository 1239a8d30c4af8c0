"""What the trainer tells a learner: a lesson for each constructive move, the roles, and how a try ended."""

from functools import cache
from typing import NamedTuple

from pydantic import BaseModel

from fastsim.files.toml import read_toml
from fastsim.practice import rules
from fastsim.practice.game import Game, Turn
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, HARMFUL, Ending, Move, Role
from fastsim.practice.scenario import DATA

PART_NAMES = {"bully": "Starts it", "reinforcer": "Laughs along", "victim": "The target"}
ROLES = {
    Role.VICTIMS_FRIEND: ("{victim}'s friend", "Your support means the most."),
    Role.CLASS_LEADER: ("The class leader", "The crowd listens to you."),
    Role.BULLYS_FRIEND: ("{bully}'s friend", "It's awkward, but {bully} cares what you think."),
}
QUESTIONS = (
    "Which of your choices changed the most? Why do you think it did?",
    "Which move would be hardest in real life, and which could you really use?",
    "Which adult would you go to? Real bullying doesn't always stop in a few messages, and that's never your fault.",
)
_HARSH = 2
"""From this score for aggression, a helpful move is not told as plain help."""


class Answer(BaseModel):
    say: str
    why: str
    good: bool = False


class Lesson(BaseModel):
    move: Move
    idea: str
    scene: str
    answers: list[Answer]


@cache
def lessons() -> tuple[Lesson, ...]:
    return tuple(Lesson.model_validate(lesson) for lesson in read_toml(DATA / "lessons.toml")["lessons"])


class Told(NamedTuple):
    title: str
    words: str


def told(game: Game, last: Turn) -> Told:
    """How a try ended. Each sentence is picked by what the turns hold, so it is true of that try."""
    ending, fill = game.ending(last), game.scenario.fill
    if ending is None:
        return Told("Not finished", f"You have played {last.state.turn} of {game.scenario.turns} turns.")
    sentences = (_what_you_did(last), _the_bully(last), _the_victim(last), _advice(ending, last))
    return Told(fill(_title(ending, last)), fill(" ".join(filter(None, sentences))))


def _title(ending: Ending, last: Turn) -> str:
    state = last.state
    match ending:
        case Ending.TURNED_AROUND:
            return "You turned it around"
        case Ending.STOPPED:
            return "It stopped" if state.levels.joy >= rules.HOPEFUL else "It stopped, but it still stings"
        case Ending.SUPPORTED:
            return "You helped, and you hurt" if _harms(last) else "{victim} isn't alone"
        case Ending.ESCALATED:
            first, *_, now = _feelings(last)
            sadder = first != now and state.levels.joy < last.path[0].state.levels.joy
            return "It got worse" if sadder else "It didn't get better"
        case Ending.ALONE:
            return "It wasn't enough yet" if state.variety else "{victim} faced it alone"


def _harms(last: Turn) -> int:
    return sum(move in HARMFUL for move in last.state.used)


def _what_you_did(last: Turn) -> str:
    mains = [turn.moves[0] for turn in last.path[1:]]
    helps = [turn.judgement for turn in last.path if turn.judgement and turn.moves[0] in CONSTRUCTIVE]
    harsh = sum(judgement.aggressive >= _HARSH for judgement in helps)
    counts = {
        "helped": len(helps) - harsh,
        "snapped": harsh,
        "joined in": mains.count(Move.JOIN_IN),
        "attacked": mains.count(Move.ATTACK),
        "said nothing": mains.count(Move.STAY_SILENT),
    }
    times = {1: "once", 2: "twice", len(mains): "every time"}
    *first, final = (f"{did} {times.get(count, f'{count} times')}" for did, count in counts.items() if count)
    return f"You {', '.join(first)} and {final}." if first else f"You {final}."


def _the_bully(last: Turn) -> str:
    if last.state.backed_down:
        return "{bully} backed down."
    if any(turn.state.backed_down for turn in last.path):
        return "{bully} backed down, but then it started again."
    return "The crowd stopped laughing, but {bully} kept going." if last.state.crowd_lost else "{bully} didn't stop."


def _feelings(last: Turn) -> list[str]:
    """The victim's, turn by turn."""
    return [rules.emotions(turn.state)["victim"] for turn in last.path]


def _the_victim(last: Turn) -> str:
    first, *between, now = _feelings(last)
    if first != now:
        return f"{{victim}} felt {first}, and now feels {now}."
    return f"{{victim}} is back to feeling {now}." if set(between) - {now} else f"{{victim}} still feels {now}."


def _advice(ending: Ending, last: Turn) -> str:
    """The first thing that this try lacks for the best ending."""
    state = last.state
    if ending is Ending.TURNED_AROUND:
        return ""
    if _harms(last):
        return "Rewind to a message that hurt, and see what a calm move does."
    if not state.variety:
        return "Even one private message helps."
    if state.variety < (3 if state.backed_down else 2):
        return "Try a kind of help that you haven't used yet."
    if not state.backed_down:
        public = min((Move.CONFRONT, Move.DISTRACT, Move.GET_ADULT, Move.COMFORT), key=state.used.count)
        return f"To stop it, win over more of the crowd: try “{GUIDES[public].name}”."
    caring = min((Move.CHECK_IN, Move.COMFORT), key=state.used.count)
    return f"For the best ending, look after {{victim}} more: try “{GUIDES[caring].name}”."
