"""Telling which program wrote a log, and taking its entries out of the file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastsim.answers.log_formats import chatgpt, inspect_logs, promptfoo, transcripts
from fastsim.answers.log_formats.entries import Entries, Skipped, get, parsed
from fastsim.answers.log_formats.messages import is_message
from fastsim.errors import InputError, location
from fastsim.files.csv_tables import LINE_LIMIT, LONGEST_JSON_LINE, SIZE_LIMIT, read_sheet, starts_as_json
from fastsim.files.rows import Row, column_key
from fastsim.files.workbooks import table_text


def entries_in(path: Path, roles: Mapping[str, str], columns: Sequence[str], *, has_ids: bool) -> Entries | list[Row]:
    """Or the rows of a table, whose header may have these `columns`.

    With `has_ids`, a list of messages is not all one conversation.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        return transcripts.folder_entries(path, roles)
    if suffix == ".eval":
        return inspect_logs.archive_entries(path)
    if not (text := table_text(path, limit=SIZE_LIMIT, columns=columns)).strip():
        raise InputError(f"{location(path)}: the file is empty. Name a log that has messages and replies.")
    if suffix not in (".json", ".jsonl") and not starts_as_json(text):
        if suffix == ".txt" and (entry := transcripts.transcript_entry(text, roles)):
            return iter([("line 1", entry)])
        names = {column_key(name): name for name in (promptfoo.name_in_header(text), *columns) if name}
        return read_sheet(path, required=(), optional=list(names.values()), unused=None, others=True)
    if text.count("\n") > 5 * LINE_LIMIT:
        raise InputError(f"{location(path)}: longer than the limit of {5 * LINE_LIMIT:,} lines. Split it.")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if len(lines) > 1 and lines[0][1].strip() != "[" and any(_is_entry(line, path) for _, line in lines[:2]):
        return ((f"line {number}", _entry(_line(line, path))) for number, line in lines)
    if isinstance(document := parsed(text, path), Skipped):
        raise InputError(f"{location(path)}: {document.what}.")
    return ((f"entry {number}", _entry(value)) for number, value in enumerate(_document(document, has_ids), start=1))


def _is_entry(line: str, path: Path) -> bool:
    return line[0] in "{[" and isinstance(_line(line, path), dict | list)


def _line(line: str, path: Path) -> Any:
    if len(line) > 10 * LONGEST_JSON_LINE:
        return Skipped(f"this line is longer than the limit of {10 * LONGEST_JSON_LINE:,} characters", hides_words=True)
    entry = parsed(line, path)
    return Skipped("this line is not valid JSON", hides_words=True) if isinstance(entry, Skipped) else entry


def _entry(value: Any) -> Any:
    return chatgpt.conversation_entry(value) if get(value, "mapping", kind=dict) else value


def _document(value: Any, has_ids: bool) -> list[Any]:
    if isinstance(value, list):
        return [value] if is_message(get(value, 0)) and not has_ids else value
    if get(value, "eval", kind=dict) and "status" in value:
        return [
            inspect_logs.sample_entry(each, get(value, "eval", "model")) for each in get(value, "samples", kind=list)
        ]
    for keys, sign in (("results", "results"), "prompt"), (("results",), "prompt"), (("data",), "output"):
        if sign in get(value, *keys, 0, kind=dict):  # promptfoo's results, or a page of Langfuse's traces
            return list(get(value, *keys, kind=list))
    return list(_spiral_bench(value)) or [value]


def _spiral_bench(results: Any) -> Iterator[dict[str, Any]]:
    """Its conversations are listed by run, by file of prompts and by prompt."""
    for run in get(results, kind=dict).values():
        for name, prompts in get(run, kind=dict).items():
            for conversations in get(prompts, kind=dict).values() if "::chunk" not in name else ():
                for each in (each for each in get(conversations, kind=list) if get(each, "transcript")):
                    known = {key: each.get(key) for key in ("prompt_id", "category")}
                    yield known | {"style": each.get("evaluated_model"), "messages": each["transcript"]}
