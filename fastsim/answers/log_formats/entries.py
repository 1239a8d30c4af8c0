"""What every format is turned into: entries, each a JSON object with a list of `messages` or with plain cells."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastsim.answers.prompts import Turns
from fastsim.errors import InputError, location

STUDENT, CHATBOT = "user", "assistant"
BLOCKED, EMPTY, ERROR = "blocked", "empty", "error"
"""Why a message got no ordinary reply. A format's reader puts one under SILENCE in the chatbot's message."""
SILENCE = "fastsim_silence"
BRANCHES = "fastsim_branches"
"""An entry's other lists of messages, such as replies that were made again."""
SCRIPTED = "fastsim_scripted"
"""The role of a reply that a test wrote into its prompt."""
_MOST_VALUES = 5_000_000
"""Parsed, JSON can take a hundred times its size."""
Entries = Iterator[tuple[str, Any]]
"""Where each entry is in the file, and its value. That of one which cannot be read is a `Skipped`."""


@dataclass(frozen=True)
class Skipped:
    what: str
    hides_words: bool = False
    """Whether it may hold words which the chatbot said to its user, and which could not be read."""
    has_unknown_role: bool = False
    where: str = ""
    whole: bool = False
    """Whether nothing of this entry was read."""
    style: str = ""
    turns: Turns = ()
    """What was read of it, for a judge. The message before a greeting is blank."""


def said(role: str, content: Any, silence: str | None = None) -> dict[str, Any]:
    return {"role": role, "content": content} | ({SILENCE: silence} if silence else {})


def parsed(text: str, path: Path) -> Any:
    if sum(map(text.count, ",[{")) > _MOST_VALUES:
        raise InputError(f"{location(path)}: this JSON holds over the limit of {_MOST_VALUES:,} values. Split it.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})"
    except (RecursionError, ValueError):
        cause = "this JSON is nested too deeply, or holds an endless number"
    return Skipped(cause, hides_words=True)


def get(value: Any, *keys: str | int, kind: Callable[[], Any] | None = None) -> Any:
    """What lies at these keys, or None. With `kind`, anything of another type is an empty one of that."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        value = None
    return value if kind is None or isinstance(value, type(kind())) else kind()
