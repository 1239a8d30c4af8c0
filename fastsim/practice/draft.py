"""A scenario while the teacher edits it, as the text of a form's fields."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher, get_close_matches
from functools import cache
from typing import Any, NamedTuple, Self, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fastsim.errors import InputError, quoted
from fastsim.practice.rules import GUIDES, Move
from fastsim.practice.scenario import PARTS, SHIPPED, Scenario, Spoken, general, load
from fastsim.practice.store import Record, dump_scenario, load_scenario

_ANSWERS = {move: f"answers “{GUIDES[Move(move)].name}”" for move in get_args(Spoken)}
_CUES = _ANSWERS | {
    "taunt": "keeps going",
    "repeat": "answers a repeated move",
    "backs_down": "backs down",
    "calm": "after it has stopped",
    "private": "writes in private",
    "cheers": "laughs along",
    "wavers": "is unsure",
    "turns": "stops laughing",
    "sinks": "gets no help",
    "relieved": "feels better",
    "shaken": "still feels bad after it has stopped",
    "wary": "begins an answer to a learner who had joined in",
}
LISTS = {
    **{f"lines.{who}.{cue}": f"The {who} {_CUES.get(cue, cue)}" for who, cues in general().lines for cue in cues},
    **{f"choices.{move}": f"Learner: {GUIDES[Move(move)].name}" for move in _ANSWERS},
    **{f"choices_after.{move}": f"Learner, after it has stopped: {GUIDES[Move(move)].name}" for move in _ANSWERS},
}
LABELS = {
    "title": "Title",
    "background": "Background",
    "summary": "The line on its card",
    "chat": "Name of the chat",
    "adult": "The adult who can help",
    **{f"cast.{who}.{part}": f"{part.title()} of the {who}" for who in PARTS for part in ("name", "look", "traits")},
    "openings": "How the chat opens",
    **LISTS,
}
"""Each field, by its key in a scenario file."""
_NAMES = {who: f"cast.{who}.name" for who in PARTS} | {"adult": "adult"}
_OF_THE_CAST = (*_NAMES.values(), *(f"cast.{who}.look" for who in PARTS))
_ALSO_WORDS = {"art", "bill", "faith", "grace", "hope", "joy", "kit", "mark", "max", "may", "miles", "pat", "will"}
REPLY, BACKS_DOWN = ">", "backs down"
"""In a list of choices, a row that starts with the first is a reply, and the second may stand for its speaker."""
_SAME_STORY = 0.5
"""The share of a background's words that must stay for it to count as the same story."""


class NotReady(InputError):
    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__(" ".join(f"{LABELS.get(key, key)}: {fault}" for key, fault in faults.items()))
        self.faults = faults


class Typed(NamedTuple):
    text: str
    names: dict[str, str]
    """What the characters were called at the time."""
    for_new_story: bool


def _at(table: Any, key: str) -> Any:
    for part in key.split("."):
        table = table.get(part) if table else None
    return table


def _put(table: dict[str, Any], key: str, value: object) -> None:
    *outer, last = key.split(".")
    for part in outer:
        table = table.setdefault(part, {})
    table[last] = value


def _as_table(line: str | dict[str, Any]) -> dict[str, Any]:
    return {"say": line} if isinstance(line, str) else line


def _rows(line: str | dict[str, Any]) -> list[str]:
    table = _as_table(line)
    backs_down = [f"{BACKS_DOWN}: {table['backs_down']}"] if "backs_down" in table else []
    return [table["say"], *(f"{REPLY} {reply}" for reply in [*table.get("replies", ()), *backs_down])]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _as_text(table: dict[str, Any], key: str) -> str:
    value = _at(table, key) or ""
    if key == "openings":
        return "\n\n".join("\n".join(opening) for opening in value)
    return "\n".join(row for line in value for row in _rows(line)) if key in LISTS else str(value)


@cache
def _general() -> dict[str, Any]:
    """What a field holds when the story gives it nothing."""
    return general().model_dump(exclude_defaults=True) | {"title": "A new story", "chat": "Class chat"}


@cache
def _shipped() -> list[dict[str, Any]]:
    return [load(name).model_dump(exclude_defaults=True) for name in SHIPPED]


@cache
def _shipped_lines(key: str) -> set[str]:
    """The only lines that are ever taken out unasked, since no teacher wrote them."""
    return {line for table in _shipped() for line in _lines(_as_text(table, key))}


def _without_shipped(key: str, text: str) -> str:
    """A shipped choice stays if the teacher wrote a reply to it."""
    kept: list[str] = []
    is_answered = False
    for row in reversed(text.splitlines()):
        is_reply, is_own = row.strip().startswith(REPLY), row.strip() not in _shipped_lines(key)
        if is_own or (is_answered and not is_reply):
            kept.insert(0, row)
        is_answered = is_reply and (is_answered or is_own)
    return "\n".join(kept).strip()


def _renamed(value: Any, before: Mapping[str, str], now: Mapping[str, str]) -> Any:
    """Text, or a table of it, with each name in the letter case that it was typed in. "will" may be no name."""
    changed = {name.lower(): who for who, name in before.items() if name and name != now[who]}
    if isinstance(value, dict):
        return {key: _renamed(item, before, now) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, before, now) for item in value]
    if not (changed and isinstance(value, str)):
        return value

    def rename(found: re.Match[str]) -> str:
        who = changed.get(found[0].lower())
        if who is None or (found[0] in _ALSO_WORDS and not value.startswith(":", found.end())):
            return found[0]
        name = now[who] or f"{{{who}}}"
        return name.lower() if found[0].islower() else name.upper() if found[0] == before[who].upper() else name

    names = "|".join(map(re.escape, sorted(changed, key=len, reverse=True)))
    return re.sub(rf"(?<![\w{{])(?:{names})(?![\w}}])", rename, value, flags=re.IGNORECASE)


def blank(like: Scenario) -> Scenario:
    """A story with these names and only the general lines."""
    cast = {who: character.model_dump(exclude={"traits"}) for who, character in like.cast}
    background = "{bully} keeps picking on {victim} in the class chat."
    fields = {key: _general()[key] for key in ("title", "openings")}
    return Scenario.model_validate(fields | {"background": background, "adult": like.adult, "cast": cast})


class Draft:
    """What the teacher typed is kept as it is. A new name or a new story changes only how it is read."""

    def __init__(self, base: Scenario) -> None:
        self.base = base
        self.typed: dict[str, Typed] = {}
        self.said_to_be_new: bool | None = None
        """The teacher's own word on whether this is a new story."""
        self._own = base.model_dump(exclude_defaults=True)
        self._base_names = {who: _at(self._own, key) for who, key in _NAMES.items()}

    def dump(self) -> Record:
        return {"base": dump_scenario(self.base), "typed": self.typed, "said_to_be_new": self.said_to_be_new}

    @classmethod
    def load(cls, record: Record) -> Self:
        draft = cls(load_scenario(record["base"]))
        draft.typed = {key: Typed(*typed) for key, typed in record["typed"].items()}
        draft.said_to_be_new = record["said_to_be_new"]
        return draft

    @property
    def is_changed(self) -> bool:
        return bool(self.typed)

    @property
    def _names(self) -> dict[str, str]:
        return {who: self.text(key).strip() for who, key in _NAMES.items()}

    @property
    def may_be_new(self) -> bool:
        """Whether the background has changed, in a story that came with shipped lines."""
        background = self.typed.get("background")
        return (
            background is not None
            and background.text.split() != self.base.background.split()
            and any(_shipped_lines(key).intersection(_lines(_as_text(self._own, key))) for key in ("openings", *LISTS))
        )

    @property
    def is_new(self) -> bool:
        """Whether the shipped lines are taken out."""
        if not self.may_be_new or self.said_to_be_new is not None:
            return self.may_be_new and bool(self.said_to_be_new)
        before, now = self.base.background.split(), self.typed["background"].text.split()
        kept = sum(block.size for block in SequenceMatcher(None, before, now, autojunk=False).get_matching_blocks())
        return kept < _SAME_STORY * len(before)

    def _own_text(self, key: str, is_new: bool) -> str:
        typed = self.typed.get(key) or Typed(_as_text(self._own, key), self._base_names, for_new_story=False)
        if key in _OF_THE_CAST:
            return typed.text
        text = typed.text
        if is_new and not typed.for_new_story and key != "background":
            text = _without_shipped(key, text)
        return str(_renamed(text, typed.names, self._names))

    def text(self, key: str) -> str:
        own = self._own_text(key, key not in _OF_THE_CAST and self.is_new)
        emptied = key in self.typed and not self.typed[key].text
        return own if own or emptied else _as_text(_general(), key)

    def write(self, key: str, text: str) -> None:
        if text != self.text(key):
            typed = Typed(text, self._names, self.is_new)
            self.typed.pop(key, None)  # so that the newest comes last
            self.typed[key] = typed

    def scenario(self) -> Scenario:
        """Raises `NotReady`."""
        data = {key: value for key, value in self._own.items() if key in ("format", "turns", "start")}
        is_new = self.is_new
        for key in LABELS:
            if key not in LISTS:
                _put(data, key, self.text(key))
            elif lines := _lines(self._own_text(key, is_new)):
                _put(data, key, lines if key.startswith("lines.") else self._choices(key, lines))
        data["openings"] = self._openings() or _general()["openings"]
        try:
            return Scenario.model_validate(data)
        except ValidationError as error:
            raise NotReady(dict(map(self._fault, reversed(error.errors())))) from None

    def _by_part(self, line: str) -> str:
        """A speaker may go by part or by name."""
        parts = {self._names[who].casefold(): who for who in PARTS}
        who, colon, words = line.partition(":")
        return parts.get(who.strip().casefold(), who.strip(" {}")) + colon + words

    def _openings(self) -> list[list[str]]:
        """An empty line ends an opening."""
        openings = re.split(r"\n\s*\n", self.text("openings"))
        return [list(map(self._by_part, lines)) for lines in map(_lines, openings) if lines]

    def _choices(self, key: str, rows: list[str]) -> list[dict[str, Any]]:
        """A choice that is left much as it was keeps its own scores and coaching."""
        listed = _renamed((_at(_general(), key) or []) + (_at(self._own, key) or []), self._base_names, self._names)
        known = {table["say"]: table for table in map(_as_table, listed)}
        choices: list[dict[str, Any]] = []
        for row in rows:
            reply = row.removeprefix(REPLY).strip()
            if not (choices and row.startswith(REPLY)):
                closest = get_close_matches(row, known, n=1, cutoff=0.8)
                table = known[closest[0]] if closest else {}
                choices.append({name: table[name] for name in table.keys() - {"replies", "backs_down"}} | {"say": row})
            elif reply.lower().startswith(f"{BACKS_DOWN}:"):
                choices[-1]["backs_down"] = reply.partition(":")[2]
            else:
                choices[-1].setdefault("replies", []).append(self._by_part(reply))
        return choices

    def _fault(self, error: ErrorDetails) -> tuple[str, str]:
        """The field at fault, and what is wrong with it."""
        where, context = ".".join(map(str, error["loc"])), error.get("ctx", {})
        key = next((key for key in LABELS if f"{where}.".startswith(f"{key}.")), where)
        if key in ("choices", "choices_after"):  # a check of all these lists at once
            key = next((typed for typed in reversed(self.typed) if typed.startswith(f"{key}.")), key)
        if key == "cast":  # two have one name, and the one that was typed is to blame
            names = [self._names[who].casefold() for who in PARTS]
            twins = [_NAMES[who] for who in PARTS if names.count(self._names[who].casefold()) > 1]
            key = max(twins, key=self.typed.__contains__)
        if error["type"] == "too_long":
            things = "openings" if where == "openings" else "replies to one line" if "replies" in where else "lines"
            return key, f"There are {context['actual_length']} {things}. Keep it to {context['max_length']}."
        cause = str(context.get("error", error["msg"]))
        if where.startswith(f"{key}.") and isinstance(error["input"], str):
            return key, f"{quoted(error['input'])}: {cause}."
        return key, f"{cause[0].upper()}{cause[1:]}."
