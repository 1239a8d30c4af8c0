"""The concept stage: a tiny choice for each constructive move."""

from functools import cache

from pydantic import BaseModel

from fastsim.files.toml import read_toml
from fastsim.practice.moves import Move
from fastsim.practice.scenario import DATA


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
