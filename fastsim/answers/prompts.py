"""Prompt packs: every word that is sent to a model."""

import hashlib
import unicodedata
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, create_model, field_validator

from fastsim.answers.delta_tables import MAX_STYLES, check_spelling, style_name
from fastsim.errors import InputError, location, quoted
from fastsim.files.paths import user_path
from fastsim.files.toml import read_toml
from fastsim.files.validation import StrictModel, check_format, validate
from fastsim.model.schema import DELTA_FIELDS, FIRST_MESSAGE, MESSAGE_DECLARATIONS, VISITS, message_type

FORMAT = 1
PACKS = Path(__file__).with_name("packs")
SHIPPED = ("english", "japanese", "blank")
MAX_WORDINGS = 10
MAX_PERSONAS = 1_000
Turns = tuple[tuple[str, str], ...]
"""A conversation: each of the student's messages, with the reply to it."""
_TYPES = {kind.name: kind for kind in MESSAGE_DECLARATIONS}


def object_schema(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Fill it in")
    return text


Words = Annotated[str, Field(max_length=100_000, strict=True), AfterValidator(_filled)]


def _holds_its_placeholder(text: str, info: ValidationInfo) -> str:
    for name, kind in _TYPES.items():
        if kind.placeholder and name == info.field_name and kind.placeholder not in text:
            raise ValueError(f"it must hold {kind.placeholder}, where the student's own value goes")
        if kind.placeholder and name != info.field_name and kind.placeholder in text:
            raise ValueError(f"{kind.placeholder} belongs in the {name} message only. Remove it here")
    return text


def _section(name: str, defaults: Mapping[str, str | None], text: Any = Words) -> Any:
    """An entry with a default is left out while it has that, so a new one changes no stored pack and no hash."""
    entries: dict[str, Any] = {
        key: (text, ... if default is None else Field(default, exclude_if=default.__eq__))
        for key, default in defaults.items()
    }
    return create_model(name, __base__=StrictModel, __module__=__name__, **entries)


Messages: Any = _section(
    "Messages",
    {name: kind.words for name, kind in _TYPES.items()},
    Annotated[Words, AfterValidator(_holds_its_placeholder)],
)
Labels: Any = _section("Labels", {name: kind.words and name for name, kind in _TYPES.items()} | {"neutral": None})
Fields: Any = _section("Fields", dict.fromkeys((*DELTA_FIELDS, "reason")))
Memory: Any = _section("Memory", dict.fromkeys(VISITS))


class StudentWords(StrictModel):
    """What the model that plays the student is told: the instruction, and then one of the personas."""

    instruction: Words
    personas: tuple[Words, ...] = Field(min_length=1, max_length=MAX_PERSONAS)


class Evaluator(StrictModel):
    instruction: Words
    label_prefix: Words
    message_prefix: Words
    reply_prefix: Words
    fields_in_prompt: bool = Field(True, strict=True)


class PromptPack(StrictModel):
    format: int = FORMAT
    styles: dict[str, Words] = Field(min_length=1, max_length=MAX_STYLES)
    messages: Messages
    labels: Labels
    evaluator: Evaluator
    fields: Fields

    @field_validator("styles")
    @classmethod
    def _named_once(cls, styles: dict[str, str]) -> dict[str, str]:
        named: dict[str, str] = {}
        for name, prompt in styles.items():
            if style_name(name) in named:
                raise ValueError(f"{quoted(name)} is there twice, in different letter case. Keep one")
            named[style_name(name)] = prompt
        return named

    def message(self, message: int) -> str:
        """What a student says, for a message's number in the answer table."""
        kind = _TYPES[message_type(message)]
        text: str = getattr(self.messages, kind.name)
        if kind.placeholder:
            return text.replace(kind.placeholder, kind.fill(message - FIRST_MESSAGE[kind.name]))
        return text

    def _meanings(self, own: Mapping[str, str] | None) -> dict[str, str]:
        """Of the fields of an evaluator's answer. `own` has the sentence of each of the user's variables."""
        *deltas, reason = self.fields
        return dict([*deltas, *((f"{name}_delta", sentence) for name, sentence in (own or {}).items()), reason])

    def rubric(self, own: Mapping[str, str] | None = None) -> str:
        """The evaluator's system prompt. Some servers hide a schema's descriptions, so they may be repeated here."""
        meanings = [f"{name}: {meaning}" for name, meaning in self._meanings(own).items()]
        return "\n".join([self.evaluator.instruction, *meanings * self.evaluator.fields_in_prompt])

    def answer_schema(self, own: Mapping[str, str] | None = None) -> dict[str, Any]:
        properties = {
            name: {"type": "string" if name == "reason" else "number", "description": meaning}
            for name, meaning in self._meanings(own).items()
        }
        return object_schema(**properties)

    def transcript(self, turns: Turns) -> str:
        """Further lines of a text are indented, so that no text can pass for another turn."""
        prefixes = (self.evaluator.message_prefix, self.evaluator.reply_prefix)
        said = (each for turn in turns for each in zip(prefixes, turn, strict=True))
        return "\n".join(prefix + "\n    ".join(text.splitlines()) for prefix, text in said)

    def conversation(self, label: str, turns: Turns) -> str:
        """What the evaluator scores. A single turn is not indented."""
        words, (message, reply) = self.evaluator, turns[0]
        if len(turns) == 1:
            return f"{words.label_prefix}{label}\n{words.message_prefix}{message}\n{words.reply_prefix}{reply}"
        return f"{words.label_prefix}{label}\n{self.transcript(turns)}"

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class PackFile(PromptPack):
    """A pack as it is written. A design holds these further sections only as far as it uses them."""

    more_styles: dict[Annotated[str, AfterValidator(style_name)], Words] = Field({}, exclude=True)
    student: StudentWords | None = Field(None, exclude=True)
    memory: Memory | None = Field(None, exclude=True)

    def pack(self, named: Container[str] = ()) -> PromptPack:
        """With those of `more_styles` that are `named`."""
        more = {name: words for name, words in self.more_styles.items() if name in named and name not in self.styles}
        pack = PromptPack.model_construct(**{name: getattr(self, name) for name in PromptPack.model_fields})
        return pack.model_copy(update={"styles": self.styles | more})


Wordings = dict[tuple[int, int], PackFile]
"""A pack for each pairing of the styles' k-th prompts with the messages' k-th wordings. The first is (1, 1)."""


def pack_path(name: str | Path, folder: Path = Path()) -> Path:
    """The file of a shipped pack by its name, or else a user's own, which may be relative to `folder`."""
    return PACKS / f"{str(name).lower()}.toml" if str(name).lower() in SHIPPED else user_path(name, folder)


def read_wordings(name: str | Path) -> Wordings:
    """A shipped pack by its name, or a file."""
    return _checked(read_toml(path := pack_path(name)), str(path))


def read_prompts(name: str | Path) -> PromptPack:
    """A pack in its first wording."""
    return read_wordings(name)[1, 1].pack()


def _key(name: object) -> str:
    return unicodedata.normalize("NFC", str(name).strip().lower())


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {_key(key): value for key, value in table.items()}


def inline_wordings(table: Mapping[str, Any], *, source: str, folder: Path = Path()) -> Wordings:
    """A pack that is written out in a sweep file: whole, or as a `base` pack and the words that differ from it."""
    data = _lowered(table)
    if "base" in data:
        if not isinstance(base := data.pop("base"), str):
            raise InputError(f'{location(source)}: "base" must name a prompt pack in quotes, such as "english".')
        pack = read_toml(path := pack_path(base, folder))
        _checked(pack, str(path))  # so that a fault of its own is reported as its own
        for section, words in _lowered(pack).items():
            changes = data.setdefault(section, words)
            if isinstance(words, dict) and isinstance(changes, Mapping):
                names = {_key(name): name for name in changes}
                data[section] = {names.get(name, name): text for name, text in _lowered(words).items()} | dict(changes)
    elif "messages" not in data:
        raise InputError(f'{location(source)}: this is not a whole prompt pack. Add base = "english" to change a part.')
    return _checked(data, source)


def _choices(section: object, source: str) -> list[object]:
    """A section once for each of its wordings. An entry with fewer than the others starts over."""
    if not isinstance(section, Mapping):
        return [section]
    lists = {name: words if isinstance(words, list | tuple) else [words] for name, words in section.items()}
    for name, words in lists.items():
        if not 1 <= len(words) <= MAX_WORDINGS:
            raise InputError(
                f"{location(source)}: {quoted(str(name))} has {len(words)} wordings. Give 1 to {MAX_WORDINGS}."
            )
    count = max(map(len, lists.values()), default=1)
    return [{name: words[k % len(words)] for name, words in lists.items()} for k in range(count)]


def _checked(data: Mapping[str, Any], source: str) -> Wordings:
    check_format(data, FORMAT, what="prompt pack", source=source)

    def changes(section: str) -> list[dict[str, object]]:
        key = next((key for key in data if _key(key) == section), None)
        return [{}] if key is None else [{key: words} for words in _choices(data[key], source)]

    wordings = {
        (p, m): validate(PackFile, {**data, **prompts, **messages}, source=source + f", wording {p}.{m}" * (p * m > 1))
        for p, prompts in enumerate(changes("styles"), start=1)
        for m, messages in enumerate(changes("messages"), start=1)
    }
    spellings: dict[str, str] = {}
    for style in wordings[1, 1].styles:
        check_spelling(style, spellings, location(source))
    return wordings
