"""A scenario while the teacher edits it. When its story changes, the lines about the old story give way."""

from typing import Any, get_args

from fastsim.files.validation import validate
from fastsim.practice.moves import GUIDES, Move
from fastsim.practice.scenario import PARTS, Scenario, Spoken, general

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
}
LISTS = {
    **{f"lines.{who}.{cue}": f"The {who} {_CUES[cue]}" for who, cues in general().lines for cue in cues},
    **{f"choices.{move}": f"Learner: {GUIDES[Move(move)].name}" for move in _ANSWERS},
    **{f"choices_after.{move}": f"Learner, after it has stopped: {GUIDES[Move(move)].name}" for move in _ANSWERS},
}
"""Each list of lines, by its key in a scenario file, with its name in the editor."""
OF_THE_STORY = ("summary", "chat", "openings", *LISTS)


def _at(table: Any, key: str) -> Any:
    for part in key.split("."):
        table = table.get(part) if table else None
    return table


def _put(table: dict[str, Any], key: str, value: object) -> None:
    *outer, last = key.split(".")
    for part in outer:
        table = table.setdefault(part, {})
    table[last] = value


def _said(line: str | dict[str, Any]) -> str:
    return line if isinstance(line, str) else line["say"]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


class Draft:
    """Every field is text, under its key in a scenario file: "title", "cast.bully.name", "lines.bully.taunt"."""

    def __init__(self, original: Scenario) -> None:
        self.original = original
        self.typed: dict[str, str] = {}
        self.keep_lines = False
        """Whether the old lines stay although the background has changed."""
        self._own = original.model_dump(exclude_defaults=True)
        self._general = general().model_dump(exclude_defaults=True) | {"chat": Scenario.model_fields["chat"].default}

    @property
    def has_new_story(self) -> bool:
        return self.text("background").split() != self.original.background.split()

    def _inherited(self, key: str) -> Any:
        outdated = key in OF_THE_STORY and self.has_new_story and not self.keep_lines
        return None if outdated else _at(self._own, key)

    def text(self, key: str) -> str:
        if key in self.typed:
            return self.typed[key]
        value = self._inherited(key) or _at(self._general, key) or ""
        if key == "openings":
            return "\n\n".join("\n".join(opening) for opening in value)
        return "\n".join(map(_said, value)) if key in LISTS else str(value)

    def write(self, key: str, text: str) -> None:
        if text != self.text(key):
            self.typed[key] = text

    def scenario(self) -> Scenario:
        """Raises `InputError`, which names the field at fault."""
        data: dict[str, Any] = {key: self._own[key] for key in ("turns", "start") if key in self._own}
        cast = (f"cast.{who}.{part}" for who in PARTS for part in ("name", "look", "traits"))
        for key in ("title", "summary", "chat", "background", "adult", *cast):
            _put(data, key, self.text(key))
        data["openings"] = self._openings() or self._general["openings"]
        for key in LISTS:
            # A choice that is left as it was keeps its own scores and coaching.
            known = {_said(line): line for line in _at(self._own, key) or ()}
            typed = [known.get(line, line) for line in _lines(self.typed.get(key, ""))]
            if lines := typed if key in self.typed else self._inherited(key):
                _put(data, key, lines)
        return validate(Scenario, data, source="Not ready")

    def _openings(self) -> list[list[str]]:
        """An empty line ends an opening. A speaker may go by part or by name."""
        parts = {self.text(f"cast.{who}.name").strip().casefold(): who for who in PARTS}
        openings: list[list[str]] = [[]]
        for line in self.text("openings").splitlines():
            if line.strip():
                who, colon, words = line.partition(":")
                openings[-1].append(parts.get(who.strip().casefold(), who.strip(" {}")) + colon + words)
            else:
                openings.append([])
        return list(filter(None, openings))
