"""What the help page says, and which of its numbers a phone can dial."""

import re
from collections.abc import Iterator
from pathlib import Path

from fastsim.errors import InputError, location
from fastsim.files.text import read_text

HELP_TEXT = """If something like this is happening in real life, that matters more than any game.
Please tell your teacher, or another adult you trust, today. You are not in trouble, and it is not your fault.
You can also call a free helpline:
US, Suicide & Crisis Lifeline: 988
Canada, Kids Help Phone: 1-800-668-6868
UK, Childline: 0800 1111
Australia, Kids Helpline: 1800 55 1800
Most of Europe, child helpline: 116 111
In danger right now? Call emergency services:
US and Canada: 911 · UK: 999
Australia: 000 · Europe: 112"""

# A tap on "room 112" must not call the police, and opening hours must not run into the number before them.
_NOT_FOR_DIALLING = re.compile(
    r"""\b(?:\w*room|rm|office|block|building|ext|extension|box)\b[.:\#\ ]*\d+
    | \S+@\S+ | (?:https?://|www\.)\S+
    | (?<![\d.])\d\d?[.:]\d\d(?!\.?\d) | \b\d\d?\ ?(?:[ap]m|hours|hrs|days)\b | \b24/7\b
    | (?<![\d.-])(?:\d{4}-\d\d-\d\d | \d\d?[./-]\d\d?[./-]\d{2,4} | \d\d?[-\u2013]\d\d?)(?![.-]?\d)
    | (?<!\d[\ .-])\b20\d\d(?:[/-](?:20)?\d\d)?\b(?![\ .-]\d)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = re.compile(r"(?<!\w)\+?\(?\d(?:\)?\s?[.\u2010-\u2013-]?\s?\(?\d){2,14}(?!\w)")
_TEXT_LINE = re.compile(r"(?<!call or )\btext (?:\S+ (?:to|on) )?$", re.IGNORECASE)


def read_help_text(path: Path) -> str:
    if not (text := read_text(path, limit=20_000).strip()):
        raise InputError(f"{location(path)}: the file is empty. Write who a learner should talk to, and how.")
    return text


def with_links(line: str) -> Iterator[tuple[str, str | None]]:
    """The line in pieces, each phone number with the address that calls or texts it."""
    done = 0
    for found in _NUMBER.finditer(_NOT_FOR_DIALLING.sub(lambda other: "#" * len(other[0]), line)):
        before, number = line[done : found.start()], found[0]
        digits = re.sub(r"[^+\d]", "", number.replace("(0)", "") if "+" in number else number)
        yield before, None
        yield number, f"{'sms' if _TEXT_LINE.search(before) else 'tel'}:{digits}"
        done = found.end()
    yield line[done:], None
