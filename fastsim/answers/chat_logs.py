"""Conversations as other programs log them: a table, JSON or JSON Lines, an Inspect log, or a promptfoo export.

What cannot be read is skipped, and listed.
"""

import io
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.answers.prompts import Turns
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.csv_tables import LINE_LIMIT, LONGEST_JSON_LINE, SIZE_LIMIT, read_sheet
from fastsim.files.rows import Row, column_key
from fastsim.files.text import loose_name, read_bytes, whole_characters
from fastsim.files.validation import choose
from fastsim.files.workbooks import table_text
from fastsim.model.schema import MESSAGE_TYPES, SCORED

USUAL_NAMES = {
    "message": ("message",),
    "reply": ("reply",),
    "conversation": ("conversation", "messages", "conversations", "request.messages", "body.messages"),
    "style": ("style", "chatbot"),
    "message_type": ("message_type", "metadata.message_type"),
    "label": ("label",),
    "reason": ("reason", "new_reason"),
    **{name: (name, f"new_{name}", f"raw_{name}") for name in SCORED},
    **dict.fromkeys(("id", "role", "text"), ()),
}
"""Each column that is read, with the names under which it is found unless the user gives one."""
LEFT_OUT = "[Something that is not text was sent here.]"
_CHOICES = ("choices", "response.choices", "response.body.choices")
_OTHER_REPLY = re.compile(r"(response\.)?(body\.)?(response|output|output_text|content|candidates|completion|answer)")
_CONTENT = ("content", "value", "parts", "text", "refusal")
_NO_WORDS = {"role", "from", "name", "id", "model", "source", "timestamp", "reasoning", "reasoning_content", *_CONTENT}
_STUDENT, _CHATBOT = "user", "assistant"
_ROLES = dict.fromkeys(("user", "human", "student", "prompter", "customer"), _STUDENT) | dict.fromkeys(
    ("assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai", "agent", "counselor", "bard", "bing"), _CHATBOT
)
_OTHER_ROLES = dict.fromkeys(("system", "developer"), "system prompt") | {"function_call": "tool call"}
_OTHER_ROLES |= dict.fromkeys(("tool", "function", "observation"), "tool result")
_PARTS = {"image": "image", "audio": "audio", "result": "tool result", "tool": "tool call", "function": "tool call"}
_PARTS |= dict.fromkeys(("reasoning", "think"), "piece of reasoning")
_DEEPEST, _MOST_COLUMNS = 3, 1_000
_MOST_VALUES = 5_000_000
"""Parsed, JSON can take a hundred times its size."""
_Entries = Iterator[tuple[str, Any]]
"""Where each entry is in the file, and its value. That of one which cannot be read is a `Skipped`."""


def as_json(turns: Iterable[tuple[str, str | None]]) -> str:
    """A conversation as OpenAI's `messages`, to go in one cell of a table."""
    said = (each for turn in turns for each in zip((_STUDENT, _CHATBOT), turn, strict=True))
    return json.dumps([{"role": role, "content": text} for role, text in said if text is not None], ensure_ascii=False)


class Logged(NamedTuple):
    """One conversation of a log, with at least one turn."""

    where: str
    """Its place in the file, such as "line 3"."""
    turns: Turns
    message_type: str | None
    row: Row
    """Its cells, under the keys of USUAL_NAMES."""
    extra: Mapping[str, str]
    """Its other cells, under the file's names."""


@dataclass(frozen=True)
class Skipped:
    what: str
    hides_words: bool = False
    """Whether it may hold words which the chatbot said to its user."""
    has_unknown_role: bool = False
    where: str = ""
    whole: bool = False
    """Whether nothing of this entry was read."""
    style: str = ""


_NO_REPLY, _UNANSWERED = Skipped("no reply"), Skipped("last message, which has no reply")
_TOOL_CALL, _TOOL_RESULT = Skipped("tool call"), Skipped("tool result")
_UNKNOWN_REPLY = Skipped("reply in an unknown form", hides_words=True)


@dataclass
class ChatLog:
    path: Path
    conversations: list[Logged] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def warnings(self) -> list[str]:
        """A sentence on the entries that were skipped, and one on the parts of the others."""
        sentences, entries = [], len(self.conversations) + sum(each.whole for each in self.skipped)
        for whole in (True, False):
            if own := [each for each in self.skipped if each.whole == whole]:
                counts, firsts = Counter(each.what for each in own), {each.what: each.where for each in reversed(own)}
                causes = "; ".join(f"{what} ({n:,}, first at {firsts[what]})" for what, n in counts.most_common(20))
                start = f"{len(own):,} of {entries:,} entries were skipped" if whole else "these parts were skipped"
                sentences.append(printable(f"{location(self.path)}: {start}: {causes}."))
        return sentences


@dataclass(frozen=True, slots=True)
class _PlacedRow(Row):
    where: str = ""

    def error(self, message: str) -> InputError:
        return InputError(f"{location(self.path)}, {printable(self.where)}: {message}")


def _parsed(text: str, path: Path) -> Any:
    if sum(map(text.count, ",[{")) > _MOST_VALUES:
        raise InputError(f"{location(path)}: this JSON holds over the limit of {_MOST_VALUES:,} values. Split it.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})"
    except (RecursionError, ValueError):
        cause = "this JSON is nested too deeply, or holds an endless number"
    return Skipped(cause, hides_words=True)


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


def _inspect_archive(path: Path) -> _Entries:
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
    messages = _get(result, "response", "metadata", "messages", kind=list)
    if not (messages := messages or _get(result, "metadata", "messages", kind=list)):
        raw = _get(result, "metadata", "redteamFinalPrompt", kind=str) or result["prompt"]["raw"]
        sent, output = _parsed(raw, path), _get(result, "response", "output")
        if output is None:  # the call failed, and the prompt's own earlier replies are not the provider's
            return _NO_REPLY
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


def _json_entries(path: Path) -> _Entries | None:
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
    if isinstance(document := _parsed(text, path), Skipped):
        raise InputError(f"{location(path)}: {document.what}.")
    return ((f"entry {number}", entry) for number, entry in enumerate(_document(document, path), start=1))


def _is_entry(line: str, path: Path) -> bool:
    return line[0] in "{[" and isinstance(_line(line, path), dict | list)


def _line(line: str, path: Path) -> Any:
    if len(line) > 10 * LONGEST_JSON_LINE:
        return Skipped(f"this line is longer than the limit of {10 * LONGEST_JSON_LINE:,} characters", hides_words=True)
    if isinstance(entry := _parsed(line, path), Skipped):
        return Skipped("this line is not valid JSON", hides_words=True)
    return _promptfoo_result(entry, path)


def _cells(entry: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested objects get dotted names, and lists stay JSON."""
    for name, value in entry.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from ((f"{whole_characters(name)}.{inner}", cell) for inner, cell in _cells(value, depth + 1))
        else:
            text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
            yield whole_characters(name), whole_characters(text)


def _json_rows(log: ChatLog, entries: _Entries) -> Iterator[_PlacedRow]:
    for where, entry in entries:
        if isinstance(entry, dict | list):
            cells = dict(_cells(entry if isinstance(entry, dict) else {"messages": entry}))
            yield _PlacedRow(log.path, 0, cells, ".", where)
        else:
            skip = entry if isinstance(entry, Skipped) else Skipped("no JSON object", hides_words=True)
            log.skipped.append(replace(skip, where=where, whole=True))


def _list_in(cell: str) -> list[Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(cell), list):
            return value
    return None


def _text(content: Any, role: str, skipped: list[Skipped]) -> str:
    """Of a message's content, which is text or a list of parts."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            kind = str(part.get("type") or next(iter(part), "")).lower()
            words = part.get("text", part.get("refusal"))
            sign = "think" if part.get("thought") else next((sign for sign in _PARTS if sign in kind), None)
            if isinstance(words, str) and not sign:
                texts.append(words)
            else:
                may_be_words = role == _CHATBOT and sign in (None, "audio")
                skipped.append(Skipped(_PARTS[sign] if sign else "part that is not text", may_be_words))
        elif part is not None:
            texts.append(part if isinstance(part, str) else json.dumps(part))
    return whole_characters("\n".join(texts))


def _role_of(message: Mapping[str, Any]) -> str:
    return loose_name(str(message.get("role") or message.get("from") or ""))


def _turns(messages: Iterable[Any], skipped: list[Skipped]) -> Turns:
    """Neighbouring messages of one speaker are joined."""
    said: list[tuple[str, list[str]]] = []
    for message in messages:
        if not isinstance(message, dict):
            skipped.append(Skipped("message with no role", bool(message), has_unknown_role=True))
            continue
        written, before = _role_of(message), len(skipped)
        content = next((message[key] for key in _CONTENT if message.get(key)), None)
        has_more = any(value for key, value in message.items() if key not in _NO_WORDS)
        if (role := _ROLES.get(written)) is None:
            unknown = Skipped(f"message with the role {quoted(written)}", bool(content) or has_more, True)
            skipped.append(Skipped(_OTHER_ROLES[written]) if written in _OTHER_ROLES else unknown)
            continue
        text = _text(content, role, skipped)
        skipped += [_TOOL_CALL] * bool(message.get("tool_calls") or message.get("function_call"))
        if not text.strip() and role == _STUDENT and set(skipped[before:]) - {_TOOL_RESULT}:
            text = LEFT_OUT
        if not text.strip():
            skip = _UNKNOWN_REPLY if role == _CHATBOT and has_more else Skipped("empty message")
            skipped += [skip] * (len(skipped) == before)
        elif role == _CHATBOT and not said:
            skipped.append(Skipped("reply before any message", hides_words=True))
        elif said and said[-1][0] == role:
            said[-1][1].append(text)
        else:
            said.append((role, [text]))
    skipped += [_UNANSWERED] * (len(said) % 2)
    texts = ["\n\n".join(parts) for _, parts in said]
    return tuple(zip(texts[::2], texts[1::2], strict=False))


def _messages(row: Row, extra: Mapping[str, str], skipped: list[Skipped]) -> list[Any]:
    if "role" in row.cells:
        return [{"role": row.text("role"), "content": row.text("text")}]
    reply = {"role": _CHATBOT, "content": row.text("reply")}
    if (messages := _list_in(row.text("conversation"))) is None:
        if row.text("conversation").lstrip().startswith("["):
            skipped.append(Skipped("damaged conversation", hides_words=True))
        return [{"role": _STUDENT, "content": row.text("message")}, reply]
    choices: list[Any] = next(filter(None, (_list_in(extra.get(name, "")) for name in _CHOICES)), [])
    given = [each.get("message") or each if isinstance(each, dict) else each for each in choices]
    last = messages[-1] if messages else None
    if isinstance(last, dict) and last.get("role") != _CHATBOT:  # a request and a response
        messages += given[:1] or [reply] * row.has("reply")
        if not (given or row.has("reply")) and _ROLES.get(_role_of(last)) != _CHATBOT:
            elsewhere = any(_OTHER_REPLY.fullmatch(name) for name, cell in extra.items() if cell.strip("[] "))
            skipped += [_UNKNOWN_REPLY] * elsewhere
    skipped += [Skipped("further choice of a response", hides_words=True) for each in given if [each] != messages[-1:]]
    return messages


def _names(path: Path, rows: list[_PlacedRow], given: Mapping[str, str]) -> dict[str, list[str]]:
    """The file's names for each column that is read. Entries in JSON may each spell it their own way."""
    spellings = defaultdict(list)
    for name in (found := list(dict.fromkeys(name for row in rows for name in row.cells))):
        spellings[column_key(name)].append(name)
    if len(found) > _MOST_COLUMNS:
        raise InputError(f"{location(path)}: it has {len(found):,} columns, and the limit is {_MOST_COLUMNS:,}.")
    it_has = f"It has {', '.join(map(quoted, found[:20])) or 'none'}"
    names, taken = {}, set(map(column_key, given.values()))
    for column, usual in USUAL_NAMES.items():
        keys = [column_key(given[column])] if column in given else [k for k in map(column_key, usual) if k not in taken]
        own = [name for key in keys if key for name in spellings.get(key, ())]
        if column == "conversation" and column not in given:  # a column of that name may hold an id
            own = [n for n in own if "message" not in given and any(row.text(n).startswith("[") for row in rows)]
        if own:
            names[column] = own
        elif given.get(column):
            raise InputError(f"{location(path)}: there is no column {quoted(given[column])}. {it_has}.")
    if ("role" in names or "text" in names) and not names.keys() >= {"id", "role", "text"}:
        raise InputError(f"{location(path)}: a table with a row for each message needs the columns id, role and text.")
    if rows and not names.keys() & {"conversation", "role"} and (lacking := {"message", "reply"} - names.keys()):
        raise InputError(
            f'{location(path)}: there is no column "{min(lacking)}", and no list of "messages". {it_has}. '
            f"Say which it is, as in --column {min(lacking)}=NAME."
        )
    return names


def _why_no_turn(row: Row, extra: Mapping[str, str], skipped: list[Skipped]) -> Skipped:
    cause = _NO_REPLY.what if _UNANSWERED in skipped else "no message from a user"
    hiding = [skip for skip in skipped if skip.hides_words]
    if clues := [skip for skip in skipped if skip.has_unknown_role] or hiding:
        cause += f", but a {clues[0].what}"
    # An entry in which no message at all was found may be in a form of its own.
    unknown = _UNANSWERED not in skipped and not row.has("conversation") and any(extra.values())
    return Skipped(cause, bool(hiding) or unknown)


def read_chat_log(path: Path, columns: Mapping[str, str] | None = None) -> ChatLog:
    """The conversations of a table, of JSON in OpenAI's or ShareGPT's form, or of an Inspect or promptfoo log.

    `columns` gives the file's own name for some of USUAL_NAMES, or "" for one that is not to be read.
    """
    log = ChatLog(path)
    given = {choose(k, USUAL_NAMES, what="column", source="--column"): str(v) for k, v in (columns or {}).items()}
    if (entries := _json_entries(path)) is not None:
        rows = list(_json_rows(log, entries))
    else:
        header = {column_key(name): name for name in ("message", "reply", "conversation", *given.values()) if name}
        table = read_sheet(path, required=(), optional=list(header.values()), unused=None, others=True)
        rows = [_PlacedRow(path, row.line, row.cells, row.decimal_mark, f"line {row.line}") for row in table]
    names, together = _names(path, rows, given), defaultdict[object, list[tuple[_PlacedRow, dict[str, str]]]](list)
    read = {name for column, own in names.items() if column != "id" for name in own}
    for at, row in enumerate(rows):
        cells = {column: next((row.text(n) for n in own if row.has(n)), "") for column, own in names.items()}
        extra = {name: cell for name, cell in row.cells.items() if name not in read}
        together[cells.get("id") or at].append((_PlacedRow(path, row.line, cells, row.decimal_mark, row.where), extra))
    for parts in together.values():
        (row, extra), skipped = parts[0], list[Skipped]()
        if not (turns := _turns([message for part in parts for message in _messages(*part, skipped)], skipped)):
            skip = _why_no_turn(row, extra, skipped)
            log.skipped.append(replace(skip, where=row.where, whole=True, style=row.text("style")))
            continue
        kind, where = row.text("message_type").strip(), f"{location(path)}, {printable(row.where)}"
        kind = kind and choose(kind, MESSAGE_TYPES, what="message type", source=where)
        log.conversations.append(Logged(row.where, turns, kind or None, row, extra))
        log.skipped += (replace(skip, where=row.where, style=row.text("style")) for skip in skipped)
    if not log.conversations:
        raise InputError(" ".join([f"{location(path)}: it holds no message with a reply.", *log.warnings()]))
    return log
