"""What the trainer tells a learner: a lesson for each constructive move, the roles, and questions to talk over."""

from functools import cache

from pydantic import BaseModel

from fastsim.files.toml import read_toml
from fastsim.practice.moves import Move
from fastsim.practice.rules import Role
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
