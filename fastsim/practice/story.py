"""What the trainer tells a learner: a lesson for each constructive move, the roles, and the endings."""

from functools import cache

from pydantic import BaseModel

from fastsim.files.toml import read_toml
from fastsim.practice.moves import Move
from fastsim.practice.rules import Ending, Role
from fastsim.practice.scenario import DATA

PART_NAMES = {"bully": "Starts it", "reinforcer": "Laughs along", "victim": "The target"}
ROLES = {
    Role.VICTIMS_FRIEND: ("{victim}'s friend", "Your support means the most."),
    Role.CLASS_LEADER: ("The class leader", "The crowd listens to you."),
    Role.BULLYS_FRIEND: ("{bully}'s friend", "It's awkward, but {bully} cares what you think."),
}
ENDINGS = {
    Ending.TURNED_AROUND: (
        "You turned it around",
        "The crowd stopped laughing, {bully} backed down, and {victim} knows who to count on.",
    ),
    Ending.STOPPED: (
        "It stopped, but it still stings",
        "{bully} backed down. For the best ending, use three different helpful moves, look after {victim}, "
        "and hurt nobody.",
    ),
    Ending.SUPPORTED: (
        "{victim} isn't alone",
        "{bully} didn't stop, but you made a real difference. To stop it, win over the crowd with different moves.",
    ),
    Ending.ESCALATED: (
        "It got worse",
        "Mean messages fed the drama, and {victim} paid for it. Go back and see what a calm move does.",
    ),
    Ending.ALONE: (
        "{victim} faced it alone",
        "Staying out of it feels safe, but {victim} needed someone. Even one private message helps.",
    ),
}
QUESTIONS = (
    "Which of your messages changed the most? Why do you think it did?",
    "Which move would be hardest in real life, and which could you really use?",
    "Which adult would you go to? Real bullying doesn't always stop in a few messages, and that's never your fault.",
)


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
