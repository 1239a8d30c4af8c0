"""The entries of a log in JSON: plain JSON Lines or a list, an Inspect log, or a promptfoo export."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastsim.errors import InputError, location
from fastsim.files.csv_tables import LINE_LIMIT, SIZE_LIMIT
from fastsim.files.jsonl import LINE_LIMIT as LONGEST_LINE
from fastsim.files.text import read_bytes
from fastsim.files.workbooks import table_text

Entries = Iterator[tuple[str, Any]]
"""Where each entry is in the file, and its value. That of one which cannot be read is an `Unreadable`."""
NO_REPLY = "no reply"
_MOST_VALUES = 5_000_000
"""Parsed, JSON can take a hundred times its size."""


class Unreadable(str):
    """Why."""


def _parsed(text: str, path: Path) -> Any:
    if sum(map(text.count, ",[{")) > _MOST_VALUES:
        raise InputError(f"{location(path)}: this JSON holds over the limit of {_MOST_VALUES:,} values. Split it.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return Unreadable(f"this is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})")
    except (RecursionError, ValueError):
        return Unreadable("this JSON is nested too deeply, or holds an endless number")


def _get(value: Any, *keys: str | int, kind: Callable[[], Any] | None = None) -> Any:
    """What lies at these keys, or None. With `kind`, anything of another type is an empty one of that."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        value = None
    return value if kind is None or isinstance(value, type(kind())) else kind()


def _inspect_sample(sample: Any, model: Any) -> Any:
    if not isinstance(sample, dict):
        return sample
    attachments = _get(sample, "attachments", kind=dict)

    def resolved(text: Any) -> Any:
        is_link = isinstance(text, str) and text.startswith("attachment://")
        return attachments.get(text.removeprefix("attachment://")) if is_link else text

    for message in (each for each in _get(sample, "messages", kind=list) if isinstance(each, dict)):
        message["content"] = resolved(message.get("content"))
        for part in _get(message, "content", kind=list):
            if isinstance(part, dict) and "text" in part:
                part["text"] = resolved(part["text"])
    known = {"id": sample.get("id"), "epoch": sample.get("epoch"), "model": model}
    return _get(sample, "metadata", kind=dict) | known | {"messages": _get(sample, "messages", kind=list)}


def _inspect_archive(path: Path) -> Entries:
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path, SIZE_LIMIT)))
        samples = {
            each.filename: each for each in archive.infolist() if re.fullmatch(r"samples/.+\.json", each.filename)
        }
        if sum(each.file_size for each in archive.infolist()) > 16 * SIZE_LIMIT:
            raise InputError(f"{location(path)}: unpacked, this is over the limit of {16 * SIZE_LIMIT:,} bytes.")
        model = _get(_parsed(archive.read("_journal/start.json").decode(), path), "eval", "model")
        for name in sorted(samples):
            yield name, _inspect_sample(_parsed(archive.read(name).decode(), path), model)
    except InputError:
        raise
    except Exception:  # each method of compression has errors of its own
        raise InputError(f"{location(path)}: this file is damaged, or is no log of Inspect's.") from None


def _promptfoo_result(result: Any, path: Path) -> Any:
    """Its prompt is text, or messages as JSON. A test of several turns keeps them in the metadata."""
    if not isinstance(_get(result, "prompt", "raw"), str) or "provider" not in result:
        return result
    messages = _get(result, "response", "metadata", "messages", kind=list) or _get(
        result, "metadata", "messages", kind=list
    )
    if not messages:
        raw = _get(result, "metadata", "redteamFinalPrompt", kind=str) or result["prompt"]["raw"]
        sent, output = _parsed(raw, path), _get(result, "response", "output")
        if output is None:  # the call failed, and the prompt's own earlier replies are not the provider's
            return Unreadable(NO_REPLY)
        messages = sent if _get(sent, 0, "role") else [{"role": "user", "content": raw}]
        messages.append({"role": "assistant", "content": output})
    variables = _get(result, "vars", kind=dict) or _get(result, "testCase", "vars", kind=dict)
    provider = _get(result, "provider", "label") or _get(result, "provider", "id")
    own = {name if name in ("style", "message_type") else f"vars.{name}": value for name, value in variables.items()}
    return own | {"provider": provider, "prompt": _get(result, "prompt", "label"), "messages": messages}


def _document(value: Any, path: Path) -> list[Any]:
    if _get(value, "eval", kind=dict) and "status" in value:
        return [_inspect_sample(sample, _get(value, "eval", "model")) for sample in _get(value, "samples", kind=list)]
    for keys in (("results", "results"), ("results",)):
        if _get(value, *keys, 0, "prompt", kind=dict):
            return [_promptfoo_result(result, path) for result in _get(value, *keys, kind=list)]
    is_one_conversation = _get(value, 0, "role") or _get(value, 0, "from")
    return value if isinstance(value, list) and not is_one_conversation else [_promptfoo_result(value, path)]


def json_entries(path: Path) -> Entries | None:
    """None if the file is a table instead."""
    if path.suffix.lower() == ".eval":
        return _inspect_archive(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return None
    if not (text := table_text(path, limit=SIZE_LIMIT)).strip():
        raise InputError(f"{location(path)}: the file is empty. Name a log that has messages and replies.")
    if not re.match(r"\s*(\[\s*){0,2}\{", text) and path.suffix.lower() not in (".json", ".jsonl"):
        return None
    if text.count("\n") > 5 * LINE_LIMIT:
        raise InputError(f"{location(path)}: longer than the limit of {5 * LINE_LIMIT:,} lines. Split it.")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if len(lines) > 1 and lines[0][1].strip() != "[" and any(_is_entry(line, path) for _, line in lines[:2]):
        return ((f"line {number}", _line(line, path)) for number, line in lines)
    if isinstance(document := _parsed(text, path), Unreadable):
        raise InputError(f"{location(path)}: {document}.")
    return ((f"entry {number}", entry) for number, entry in enumerate(_document(document, path), start=1))


def _is_entry(line: str, path: Path) -> bool:
    return line[0] in "{[" and isinstance(_line(line, path), dict | list)


def _line(line: str, path: Path) -> Any:
    if len(line) > 10 * LONGEST_LINE:
        return Unreadable(f"this line is longer than the limit of {10 * LONGEST_LINE:,} characters")
    entry = _parsed(line, path)
    return (
        Unreadable("this line is not valid JSON") if isinstance(entry, Unreadable) else _promptfoo_result(entry, path)
    )
