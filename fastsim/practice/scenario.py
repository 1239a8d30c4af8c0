"""Scenario files: their format, their checks, and the three that ship."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, Field, field_validator, model_serializer, model_validator

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.toml import read_toml
from fastsim.files.validation import StrictModel, check_format, validate
from fastsim.practice.rules import PRIVATE, Levels, Move, State
from fastsim.practice.word_lists import MOST_WORDS, unfit_word

FORMAT = 1
DATA = Path(__file__).with_name("data")
SHIPPED = ("group-project", "left-out", "rumour")
PARTS = ("bully", "reinforcer", "victim")
_PLACEHOLDER = re.compile(r"\{\s*(bully|reinforcer|victim|adult)\s*\}", re.IGNORECASE)

Look = Literal["spiky", "cap", "glasses", "long", "curly", "scarf", "bun"]
Spoken = Literal["confront", "comfort", "distract", "get_adult", "document", "check_in", "join_in", "attack"]
BullyCue = Literal[
    "taunt", "confront", "distract", "get_adult", "join_in", "attack", "repeat", "backs_down", "calm", "private"
]
ReinforcerCue = Literal["cheers", "wavers", "turns", "distract", "calm"]
VictimCue = Literal[
    "sinks",
    "comfort",
    "check_in",
    "document",
    "get_adult",
    "join_in",
    "attack",
    "relieved",
    "shaken",
    "wary",
    "private",
]


def _text(longest: int, *, words: int | None = None, named: bool = True, blank: bool = False) -> AfterValidator:
    """A check of text that learners will read. `named` text may hold placeholders."""

    def check(text: str) -> str:
        text = " ".join(text.split())
        if not text and not blank:
            raise ValueError("this is empty. Write something")
        if printable(text) != text:
            raise ValueError("this holds a control character. Type it again")
        if len(text) > longest:
            raise ValueError(f"this has {len(text):,} characters. Keep it to {longest}")
        if words and len(text.split()) > words:
            raise ValueError(f"this has {len(text.split())} words. Keep it to {words}")
        if stray := re.search(r"\{[^{}]*\}?|\}", _PLACEHOLDER.sub("", text) if named else text):
            fix = "Use {bully}, {reinforcer}, {victim} or {adult}" if named else "Write it without braces"
            raise ValueError(f"unknown placeholder {quoted(stray[0])}. {fix}")
        if word := unfit_word(text):
            raise ValueError(f"{quoted(word)} is on the list of words kept from children. Reword it")
        return text

    return AfterValidator(check)


def _has_speaker(line: str) -> str:
    who, colon, text = line.partition(":")
    if not colon or who.strip().lower() not in PARTS or not text.strip():
        raise ValueError('start this with "bully:", "reinforcer:" or "victim:", followed by what they say')
    return f"{who.strip().lower()}:{text}"


def by_speaker(lines: list[str]) -> list[tuple[str, str]]:
    """From "bully: hi", ("bully", "hi")."""
    return [(who, text.strip()) for who, _, text in (line.partition(":") for line in lines)]


Name = Annotated[str, _text(24, named=False)]
Said = Annotated[str, _text(200, words=MOST_WORDS)]
Note = Annotated[str, _text(240, blank=True)]
Score = Annotated[int, Field(ge=0, le=4)]
Variants = Annotated[list[Said], Field(min_length=1, max_length=100)]
WithSpeaker = Annotated[str, _text(220, words=MOST_WORDS + 1), AfterValidator(_has_speaker)]
Opening = Annotated[list[WithSpeaker], Field(min_length=1, max_length=5)]


class Character(StrictModel):
    name: Name
    look: Look
    traits: Note = ""


class Cast(StrictModel):
    bully: Character
    reinforcer: Character
    victim: Character

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if len({character.name.casefold() for _, character in self}) < len(PARTS):
            raise ValueError("two characters have the same name. Rename one")
        return self


class Start(StrictModel):
    joy: int = Field(default=30, ge=0, le=60)
    trust: int = Field(default=30, ge=0, le=60)
    heat: int = Field(default=60, ge=20, le=100)
    crowd: int = Field(default=75, ge=50, le=100)

    def state(self) -> State:
        return State(Levels(self.joy, self.trust, self.heat, self.crowd))


class Choice(StrictModel):
    """Something that the learner can pick. Plain text stands for a table with only `say`."""

    say: Said
    constructive: Score | None = None
    aggressive: Score | None = None
    reason: Note = ""
    better: Note = ""
    replies: list[WithSpeaker] = Field(default=[], max_length=2)
    backs_down: Annotated[str, _text(200, words=MOST_WORDS, blank=True)] = ""
    """What the bully says, in place of any reply, if this line is the one that stops the bullying."""

    @field_validator("replies")
    @classmethod
    def _one_each(cls, replies: list[str]) -> list[str]:
        if len(dict(by_speaker(replies))) < len(replies):
            raise ValueError("both replies have the same speaker. Join them, or give one to someone else")
        return replies

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"say": value} if isinstance(value, str) else value

    @model_serializer(mode="wrap")
    def _to_text(self, as_table: Callable[[Self], dict[str, Any]]) -> Any:
        table = as_table(self)
        return self.say if len(table) == 1 else table


Choices = dict[Spoken, Annotated[list[Choice], Field(min_length=1, max_length=100)]]


class Lines(StrictModel):
    bully: dict[BullyCue, Variants] = {}
    reinforcer: dict[ReinforcerCue, Variants] = {}
    victim: dict[VictimCue, Variants] = {}


class Wording(StrictModel):
    choices: Choices = {}
    choices_after: Choices = {}
    lines: Lines = Lines()

    @field_validator("choices", "choices_after")
    @classmethod
    def _keep_their_move(cls, choices: Choices) -> Choices:
        for move, listed in choices.items():
            if move not in ("attack", "join_in") and any((choice.aggressive or 0) >= 3 for choice in listed):
                raise ValueError(f'a "{move}" with aggressive above 2 counts as an attack. Move it there')
            speakers = {who for choice in listed for who, _ in by_speaker(choice.replies)}
            if move in PRIVATE and speakers - {"victim"}:
                raise ValueError(f'only the victim sees a "{move}". Start its reply with "victim:"')
        return choices

    def choices_for(self, move: Move, *, calm: bool) -> list[Choice]:
        choices: list[Choice] = getattr(self, "choices_after" if calm else "choices").get(move, [])
        return choices


class Scenario(Wording):
    format: Literal[1] = 1
    title: Annotated[str, _text(60, named=False)]
    summary: Note = ""
    chat: Annotated[str, _text(40, named=False)] = "Class chat"
    background: Annotated[str, _text(800)]
    adult: Name
    turns: int = Field(default=5, ge=3, le=10)
    start: Start = Start()
    openings: list[Opening] = Field(min_length=1, max_length=20)
    cast: Cast

    def character(self, who: str) -> Character:
        character: Character = getattr(self.cast, who)
        return character

    def fill(self, text: str) -> str:
        """Put the names in place of their placeholders."""

        def name(found: re.Match[str]) -> str:
            who = found[1].lower()
            return self.adult if who == "adult" else self.character(who).name

        return _PLACEHOLDER.sub(name, text)

    def lines_for(self, who: str, cue: str) -> list[str]:
        lines: list[str] = getattr(self.lines, who).get(cue) or getattr(general().lines, who)[cue]
        return lines


class General(Wording):
    openings: list[Opening]


@cache
def general() -> General:
    """The lines that fit any scene."""
    return validate(General, read_toml(DATA / "common.toml"), source="common.toml")


def load(source: str | Path) -> Scenario:
    """A scenario from a file, or a shipped one by its name."""
    name = str(source).lower()
    path = DATA / "scenarios" / f"{name}.toml" if name in SHIPPED else Path(source)
    if not path.suffix and not path.exists():
        raise InputError(f"{location(path)}: no such scenario. Name a TOML file, or one of {', '.join(SHIPPED)}.")
    data = read_toml(path)
    check_format(data, FORMAT, what="scenario", source=path)
    return validate(Scenario, data, source=str(path))


def to_toml(scenario: Scenario) -> str:
    """A file that `load` reads back as this scenario."""
    return tomli_w.dumps({"format": FORMAT, "cast": {}} | scenario.model_dump(exclude_defaults=True))
