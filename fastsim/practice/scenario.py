"""Scenario files: their format, their checks, and the three that ship."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from fastsim.errors import InputError
from fastsim.files.text import place, printable, quoted
from fastsim.files.toml import read_toml
from fastsim.files.validation import validate
from fastsim.practice.moves import Move
from fastsim.practice.rules import Levels, State
from fastsim.practice.safety import MOST_WORDS, unfit_word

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
VictimCue = Literal["sinks", "comfort", "check_in", "document", "get_adult", "join_in", "attack", "relieved", "private"]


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


Name = Annotated[str, _text(24, named=False)]
Said = Annotated[str, _text(200, words=MOST_WORDS)]
Note = Annotated[str, _text(240, blank=True)]
Score = Annotated[int, Field(ge=0, le=4)]
Variants = Annotated[list[Said], Field(min_length=1, max_length=100)]
Opening = Annotated[
    list[Annotated[str, _text(220, words=MOST_WORDS + 1), AfterValidator(_has_speaker)]],
    Field(min_length=1, max_length=5),
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Character(_Table):
    name: Name
    look: Look
    traits: Note = ""


class Cast(_Table):
    bully: Character
    reinforcer: Character
    victim: Character

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if len({character.name.casefold() for _, character in self}) < len(PARTS):
            raise ValueError("two characters have the same name. Rename one")
        return self


class Start(_Table):
    joy: int = Field(default=30, ge=0, le=60)
    trust: int = Field(default=30, ge=0, le=60)
    heat: int = Field(default=60, ge=20, le=100)
    audience: int = Field(default=75, ge=50, le=100)

    def state(self) -> State:
        return State(Levels(self.joy, self.trust, self.heat, self.audience))


class Choice(_Table):
    """Something that the learner can pick. Plain text stands for a table with only `say`."""

    say: Said
    constructive: Score | None = None
    aggressive: Score | None = None
    reason: Note = ""
    better: Note = ""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"say": value} if isinstance(value, str) else value


Choices = dict[Spoken, Annotated[list[Choice], Field(min_length=1, max_length=100)]]


class Lines(_Table):
    bully: dict[BullyCue, Variants] = {}
    reinforcer: dict[ReinforcerCue, Variants] = {}
    victim: dict[VictimCue, Variants] = {}


class Wording(_Table):
    choices: Choices = {}
    choices_after: Choices = {}
    lines: Lines = Lines()

    @field_validator("choices", "choices_after")
    @classmethod
    def _keep_their_move(cls, choices: Choices) -> Choices:
        for move, listed in choices.items():
            if move not in ("attack", "join_in") and any((choice.aggressive or 0) >= 3 for choice in listed):
                raise ValueError(f'a "{move}" with aggressive above 2 counts as an attack. Move it there')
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
        lines: list[str] = getattr(self.lines, who).get(cue) or getattr(_common().lines, who)[cue]
        return lines

    def choices_for(self, move: Move, *, calm: bool) -> list[Choice]:
        table = "choices_after" if calm else "choices"
        choices: list[Choice] = getattr(self, table).get(move) or getattr(_common(), table)[move]
        return choices


@cache
def _common() -> Wording:
    return validate(Wording, read_toml(DATA / "common.toml"), source="common.toml")


def load(source: str | Path) -> Scenario:
    """A scenario from a file, or a shipped one by its name."""
    path = DATA / "scenarios" / f"{source}.toml" if source in SHIPPED else Path(source)
    if not path.suffix and not path.exists():
        raise InputError(f"{place(path)}: no such scenario. Name a TOML file, or one of {', '.join(SHIPPED)}.")
    data = read_toml(path)
    if isinstance(version := data.get("format"), int) and version > FORMAT:
        raise InputError(f"{place(path)}: this is scenario format {version}, newer than {FORMAT}. Upgrade fastsim.")
    return validate(Scenario, data, source=str(path))


def to_toml(scenario: Scenario) -> str:
    """A file that `load` reads back as this scenario."""
    data = scenario.model_dump(exclude_defaults=True)
    order = [key for key in Scenario.model_fields if key not in Wording.model_fields] + list(Wording.model_fields)
    return "\n".join(_tables({"format": FORMAT} | {key: data[key] for key in order if key in data}, ())) + "\n"


def _tables(table: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[str]:
    values = [f"{key} = {_value(value)}" for key, value in table.items() if not isinstance(value, dict)]
    if keys and values:
        yield f"\n[{'.'.join(keys)}]"
    yield from values
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _tables(value, (*keys, key))


def _value(value: object, indent: str = "") -> str:
    if isinstance(value, list):
        return "[\n" + "".join(f"{indent}    {_value(item, indent + '    ')},\n" for item in value) + indent + "]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {_value(item)}" for key, item in value.items())
        return _value(value["say"]) if len(value) == 1 else f"{{ {pairs} }}"
    # Checked text has no control characters, and without them a JSON string is a TOML string.
    return json.dumps(value, ensure_ascii=False)
