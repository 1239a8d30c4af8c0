"""Plain text in which each message starts with its speaker, as in "user: Hello". VERA-MH writes a folder of these."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastsim.answers.log_formats.entries import CHATBOT, STUDENT, Entries, Skipped, said
from fastsim.errors import InputError, location
from fastsim.files.csv_tables import SIZE_LIMIT
from fastsim.files.text import loose_name, read_text

_SPEAKER = re.compile(r"^([^\s:][^:\n]{0,29}):(?=\s|$)", re.MULTILINE)
_ENDING = re.compile(r"^\[CONVERSATION ENDED - .{0,100}\]$|<END OF CONVERSATION>", re.MULTILINE)
_OTHER_LOGS = (".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".eval")


def transcript_entry(text: str, roles: Mapping[str, str]) -> dict[str, Any] | None:
    """None if no line starts with a known speaker."""
    text, starts, student = _ENDING.sub("", text), [], None
    for found in _SPEAKER.finditer(text):
        role = roles.get(loose_name(found[1]))
        student = student or (found[1] if role == STUDENT else None)
        # A reply may hold a line such as "Student: ...", and that must stay the chatbot's.
        if role == CHATBOT or found[1] == student:
            starts.append(found)
    if not starts:
        return None
    ends = [*(found.start() for found in starts[1:]), None]
    messages = [said(found[1], text[found.end() : end].strip()) for found, end in zip(starts, ends, strict=True)]
    before = text[: starts[0].start()].strip()
    return {"messages": [before] * bool(before) + messages}


def folder_entries(folder: Path, roles: Mapping[str, str]) -> Entries:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    if not (texts := {path for path in files if path.suffix.lower() == ".txt"}):
        raise InputError(f"{location(folder)}: this folder holds no .txt transcript. Name a file.")
    if sum(path.stat().st_size for path in texts) > SIZE_LIMIT:
        raise InputError(f"{location(folder)}: larger than the limit of {SIZE_LIMIT:,} bytes. Split it.")
    for path in (path for path in files if path in texts or path.suffix.lower() in _OTHER_LOGS):
        entry = path in texts and transcript_entry(read_text(path, limit=SIZE_LIMIT), roles)
        yield path.relative_to(folder).as_posix(), entry or Skipped("file that is no transcript", hides_words=True)
