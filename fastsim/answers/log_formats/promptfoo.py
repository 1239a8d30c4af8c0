"""The results of promptfoo, as JSON, JSON Lines or CSV. Each provider with each prompt is a chatbot of its own."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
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
    Skipped,
    get,
    parsed,
    said,
)
from fastsim.answers.log_formats.messages import is_blocking
from fastsim.errors import InputError, location
from fastsim.files.rows import Row, column_key, listed
from fastsim.files.workbooks import HEADER_SEARCH_LINES

_OUTPUT_COLUMN = re.compile(r"(?:\[eval-[^\]]*\] )?\[([^\]]+)\] (.+)", re.DOTALL)
_GRADED = re.compile(r"\[(PASS|FAIL|ERROR)\] ?(?:\([\d.]+(?:, [^)]*)?\) )?(.*)", re.DOTALL)
_HISTORIES = ("messages", "redteamHistory", "redteamTreeHistory")
_OWN_VARIABLES = ("style", "message_type")


def is_result(value: Any) -> bool:
    return isinstance(get(value, "prompt", "raw"), str) and "provider" in value


def with_results_read(entries: Entries, path: Path) -> Entries:
    """Other entries stay as they are."""
    held = list(entries)
    names = _names([_chatbot(value) for _, value in held if is_result(value)])
    for where, value in held:
        yield where, _entry(value, names[_chatbot(value)], path) if is_result(value) else value


def _chatbot(result: Any) -> tuple[str, str, str]:
    provider = get(result, "provider", "label") or get(result, "provider", "id") or result["provider"]
    return str(provider), get(result, "prompt", "label", kind=str), str(result.get("promptIdx"))


def _names(chatbots: Sequence[tuple[str, str, str]]) -> dict[tuple[str, str, str], str]:
    """Blank if there is only one. A prompt's label is often its whole text, so prompts are numbered."""
    prompts = defaultdict(list)
    for chatbot in (distinct := dict.fromkeys(chatbots)):
        prompts[chatbot[0].strip().lower()].append(chatbot)
    return {
        chatbot: f"{provider} prompt {number}" if len(own) > 1 else provider * (len(distinct) > 1)
        for provider, own in prompts.items()
        for number, chatbot in enumerate(own, start=1)
    }


def _entry(result: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    """Its prompt is text, or messages as JSON. A test of several turns keeps them in the metadata."""
    response = get(result, "response", kind=dict)
    metadata = get(result, "metadata", kind=dict) | get(response, "metadata", kind=dict)
    output, error = response.get("output"), response.get("error")
    error = error or (output is None and result.get("error"))  # it also tells of a failed assertion
    is_blocked = response.get("isRefusal") or is_blocking(response.get("finishReason"))
    is_blocked = is_blocked or get(response, "guardrails", "flagged")
    reply = said(CHATBOT, None if output == error else output, BLOCKED if is_blocked else ERROR if error else None)
    reply |= {"audio": response["audio"]} if response.get("audio") else {}
    raw = get(metadata, "redteamFinalPrompt", kind=str) or result["prompt"]["raw"]
    sent = chat if get(chat := parsed(raw, path), 0, "role") else [said(STUDENT, raw)]
    last = [*(each | {"role": SCRIPTED} if get(each, "role") == CHATBOT else each for each in sent), reply]
    talk, history, tree = (get(metadata, key, kind=list) for key in _HISTORIES)
    tries = [[said(STUDENT, get(each, "prompt")), said(CHATBOT, get(each, "output"))] for each in history + tree]
    messages = talk or [message for each in tries[: len(history)] for message in each] or last
    replies = [get(each, "content") for each in messages if get(each, "role") == CHATBOT]
    # The output of a simulated user's test is its whole transcript.
    is_transcript = str(output).startswith("User: ") and bool(talk)
    branches = [each for each in [*tries, *[last] * (not is_transcript)] if each[-1]["content"] not in [None, *replies]]
    if messages is not last and reply.get(SILENCE):
        messages = [*messages, said(CHATBOT, None, reply[SILENCE])]
    variables = get(result, "vars", kind=dict) or get(result, "testCase", "vars", kind=dict)
    entry = {key if key in _OWN_VARIABLES else f"vars.{key}": value for key, value in variables.items()}
    entry |= {"style": f"{name} {entry.get('style') or ''}".strip()} if name else {}
    entry |= {"provider": _chatbot(result)[0], "prompt": get(result, "prompt", "label"), "messages": messages}
    return entry | ({BRANCHES: branches} if branches else {})


def name_in_header(text: str) -> str:
    """A variable's name, by which the header is found below a title. Blank if the table is not promptfoo's."""
    rows = list[list[str]]()
    for delimiter in ",;\t":
        with suppress(csv.Error):
            rows += csv.reader(text.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES], delimiter=delimiter)
    # The header is the first row that is filled to the table's whole width.
    header = max(rows, key=lambda cells: max((at for at, cell in enumerate(cells) if cell), default=0), default=[])
    start = next((at for at, name in enumerate(header) if _OUTPUT_COLUMN.fullmatch(name.strip())), 0)
    keys = list(map(column_key, header))
    return next((name.strip() for name in header[:start] if keys.count(column_key(name)) == 1), "")


def is_table(rows: Sequence[Row]) -> bool:
    return any(map(_OUTPUT_COLUMN.fullmatch, rows[0].cells))


def table_results(rows: Sequence[Row], message_column: str | None) -> Entries:
    """The test's variables come first. Then each chatbot has a column for its output, and more for its grading."""
    columns, path = list(rows[0].cells), rows[0].path
    starts = [at for at, name in enumerate(columns) if _OUTPUT_COLUMN.fullmatch(name)]
    variables = [name for name in columns[: starts[0]] if column_key(name) != "description"]
    asked = _message_column(variables, message_column, [columns[at] for at in starts], path)
    for row in rows:
        where, cells = f"line {row.line}", {column_key(name): cell for name, cell in row.cells.items()}
        metadata = {key: parsed(cell, path) for key in _HISTORIES if (cell := cells.get(key.lower()))}
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
            status = next((row.text(name) for name in columns[start:end] if name.lower().startswith("status")), None)
            output = row.text(columns[start])
            status, output = _ungraded(output) if status is None else (status, output)
            if not (status or output):  # the test was not put to this chatbot
                continue
            provider, label = _OUTPUT_COLUMN.findall(columns[start])[0]
            result = {
                "provider": provider,
                "prompt": {"raw": row.text(asked), "label": label},
                "promptIdx": number,
                "response": {"error": output or status} if status.upper() == "ERROR" else {"output": output},
                "vars": {name: row.text(name) for name in variables},
                "metadata": {} if number else metadata,
            }
            yield where, result
            if metadata and (number or not all(isinstance(each, list) for each in metadata.values())):
                yield where, Skipped("earlier turns, which only promptfoo's JSON holds", hides_words=True)


def _ungraded(cell: str) -> tuple[str, str]:
    """With no column for the status, it stands before the output, and the grader's reason after it."""
    if not (graded := _GRADED.fullmatch(cell)):
        return "", cell
    output, found, _ = graded[2].rpartition(f"\n\n{graded[1].title()} Reason: ")
    return graded[1], output if found else graded[2]


def _message_column(variables: list[str], given: str | None, outputs: list[str], path: Path) -> str:
    usable = [name for name in variables if name not in _OWN_VARIABLES]
    in_prompts = [name for name in usable if any("{{" + name + "}}" in each.replace(" ", "") for each in outputs)]
    named = [name for name in usable if column_key(name) == column_key(given or "prompt")]
    for candidates in [named] if given else [usable, named, in_prompts]:
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"{location(path)}: promptfoo's CSV does not say what the student wrote. Its variables are "
        f"{listed(usable) or 'none'}. Say which it is, as in --column message=NAME, or give promptfoo's JSON."
    )
