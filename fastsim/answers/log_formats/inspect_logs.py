"""The logs of Inspect, as JSON or packed in a .eval file."""

import io
import re
import sys
from pathlib import Path
from typing import Any

from fastsim.answers.log_formats.entries import (
    BLOCKED,
    BRANCHES,
    CHATBOT,
    ERROR,
    SCRIPTED,
    SILENCE,
    STUDENT,
    Entries,
    get,
    parsed,
    said,
)
from fastsim.answers.log_formats.messages import is_blocking
from fastsim.errors import InputError, location
from fastsim.files.csv_tables import SIZE_LIMIT
from fastsim.files.text import read_bytes


def sample_entry(sample: Any, model: Any) -> Any:
    if not isinstance(sample, dict):
        return sample
    given = sample.get("input")
    messages = get(sample, "messages", kind=list) or (given if isinstance(given, list) else [said(STUDENT, given)])
    messages = [_message(each, sample) for each in messages]
    last, *others = _replies(sample.get("output"), sample) or [{}]
    calls = (get(event, "output") for event in get(sample, "events", kind=list))
    marks = {str(r["id"]): r for output in calls for r in _replies(output, sample) if r.get("id") and SILENCE in r}
    messages = [marks.get(str(get(each, "id")), each) for each in messages]
    if last:  # it is among the messages, unless the sample broke off
        text = _message(get(sample, "output", "choices", 0, "message"), sample)
        same = [at for at, each in enumerate(messages) if _is_same(each, text) or _is_same(each, last)]
        at = same[-1] if same else len(messages)
        messages[at : at + 1] = [last]
    if sample.get("error") and get(messages, -1, "role") != CHATBOT:
        messages.append(said(CHATBOT, None, ERROR))
    entry = {"id": sample.get("id"), "epoch": sample.get("epoch"), "model": model, "messages": messages}
    branches = {BRANCHES: [[*messages[:-1], other] for other in others]} if others else {}
    return get(sample, "metadata", kind=dict) | entry | branches


def _is_same(message: Any, reply: Any) -> bool:
    return bool(get(message, "role") == CHATBOT and get(message, "content") == get(reply, "content"))


def _replies(output: Any, sample: dict[str, Any]) -> list[dict[str, Any]]:
    """Where a call failed, Inspect puts the error's text in the reply's place."""
    replies, error = [], get(output, "error")
    for choice in get(output, "choices", kind=list):
        reply, reason = _message(get(choice, "message", kind=dict), sample), get(choice, "stop_reason")
        if is_blocking(reason):
            reply |= said(CHATBOT, None if reply["content"] == error else reply["content"], BLOCKED)
        elif error or reason == "model_length":
            reply |= said(CHATBOT, None, ERROR)
        replies.append(reply)
    completion = get(output, "completion")
    return replies or [said(CHATBOT, None, ERROR)] * bool(error) or [said(CHATBOT, completion)] * bool(completion)


def _message(message: Any, sample: dict[str, Any]) -> Any:
    def resolved(text: Any) -> Any:
        if isinstance(text, str) and text.startswith("attachment://"):
            return get(sample, "attachments", text.removeprefix("attachment://")) or {"type": "lost"}
        return text

    if not isinstance(message, dict):
        return message
    if isinstance(content := resolved(message.get("content")), list):
        content = [part | {"text": resolved(part["text"])} if get(part, "text") else part for part in content]
    is_scripted = message.get("role") == CHATBOT and message.get("source") == "input"
    return message | {"content": content} | ({"role": SCRIPTED} if is_scripted else {})


def archive_entries(path: Path) -> Entries:
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path, SIZE_LIMIT)))
        samples = {name for name in archive.namelist() if re.fullmatch(r"samples/.+\.json", name)}
        if sum(each.file_size for each in archive.infolist()) > 16 * SIZE_LIMIT:
            raise InputError(f"{location(path)}: unpacked, this is over the limit of {16 * SIZE_LIMIT:,} bytes.")
        model = get(parsed(archive.read("_journal/start.json").decode(), path), "eval", "model")
        for name in sorted(samples):
            yield name, sample_entry(parsed(archive.read(name).decode(), path), model)
    except InputError:
        raise
    except Exception:  # each method of compression has errors of its own
        raise InputError(f"{location(path)}: this file is damaged, or is no log of Inspect's.") from None
