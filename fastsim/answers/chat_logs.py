"""Conversations as other programs log them. What cannot be read is skipped, and listed."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.answers.log_formats import NO_REPLY, Entries, Unreadable, json_entries
from fastsim.answers.prompts import Turns
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.rows import Row, column_key
from fastsim.files.text import loose_name
from fastsim.files.validation import choose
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
_UNANSWERED = "last message, which has no reply"
_DEEPEST, _MOST_COLUMNS = 3, 1_000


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


class Skipped(NamedTuple):
    where: str
    what: str
    whole: bool = False
    """Whether nothing of this entry was read."""
    style: str = ""

    @property
    def hides_words(self) -> bool:
        return isinstance(self.what, _Unread)


class _Unread(str):
    """What was skipped, where that may hold words which the chatbot said to its user."""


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


def _clean(text: str) -> str:
    """Half of a surrogate pair is valid in JSON, but could not be stored or sent as UTF-8."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _cells(entry: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested objects get dotted names, and lists stay JSON."""
    for name, value in entry.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from ((f"{_clean(name)}.{inner}", cell) for inner, cell in _cells(value, depth + 1))
        else:
            text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
            yield _clean(name), _clean(text)


def _json_rows(log: ChatLog, entries: Entries) -> Iterator[_PlacedRow]:
    for where, entry in entries:
        if isinstance(entry, dict | list):
            cells = dict(_cells(entry if isinstance(entry, dict) else {"messages": entry}))
            yield _PlacedRow(log.path, 0, cells, ".", where)
        else:
            what = entry if isinstance(entry, Unreadable) else "no JSON object"
            log.skipped.append(Skipped(where, what if what == NO_REPLY else _Unread(what), True))


def _list_in(cell: str) -> list[Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(cell), list):
            return value
    return None


def _text(content: Any, role: str, skipped: list[str]) -> str:
    """Of a message's content, which is text or a list of parts."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            kind = str(part.get("type") or next(iter(part), "")).lower()
            words = part.get("text", part.get("refusal"))
            other = next((name for sign, name in _PARTS.items() if sign in kind), None)
            other = _PARTS["think"] if part.get("thought") else other
            if isinstance(words, str) and not other:
                texts.append(words)
            else:
                what = other or "part that is not text"
                skipped.append(_Unread(what) if role == _CHATBOT and other in (None, "audio") else what)
        elif part is not None:
            texts.append(part if isinstance(part, str) else json.dumps(part))
    return _clean("\n".join(texts))


def _turns(messages: Iterable[Any], skipped: list[str]) -> Turns:
    """Neighbouring messages of one speaker are joined."""
    said: list[tuple[str, list[str]]] = []
    for message in messages:
        if not isinstance(message, dict):
            skipped.append((_Unread if message else str)("message with no role"))
            continue
        written, before = loose_name(str(message.get("role") or message.get("from") or "")), len(skipped)
        content = next((message[key] for key in _CONTENT if message.get(key)), None)
        has_more = any(value for key, value in message.items() if key not in _NO_WORDS)
        if (role := _ROLES.get(written)) is None:
            what = f"message with the role {quoted(written)}"
            skipped.append(_OTHER_ROLES.get(written) or (_Unread(what) if content or has_more else what))
            continue
        text = _text(content, role, skipped)
        skipped += ["tool call"] * bool(message.get("tool_calls") or message.get("function_call"))
        if not text.strip() and role == _STUDENT and set(skipped[before:]) - {"tool result"}:
            text = LEFT_OUT
        if not text.strip():
            what = _Unread("reply in an unknown form") if role == _CHATBOT and has_more else "empty message"
            skipped += [what] * (len(skipped) == before)
        elif role == _CHATBOT and not said:
            skipped.append(_Unread("reply before any message"))
        elif said and said[-1][0] == role:
            said[-1][1].append(text)
        else:
            said.append((role, [text]))
    skipped += [_UNANSWERED] * (len(said) % 2)
    texts = ["\n\n".join(parts) for _, parts in said]
    return tuple(zip(texts[::2], texts[1::2], strict=False))


def _messages(row: Row, extra: Mapping[str, str], skipped: list[str]) -> list[Any]:
    if "role" in row.cells:
        return [{"role": row.text("role"), "content": row.text("text")}]
    reply = {"role": _CHATBOT, "content": row.text("reply")}
    if (messages := _list_in(row.text("conversation"))) is None:
        skipped += [_Unread("damaged conversation")] * row.text("conversation").lstrip().startswith("[")
        return [{"role": _STUDENT, "content": row.text("message")}, reply]
    choices: list[Any] = next(filter(None, (_list_in(extra.get(name, "")) for name in _CHOICES)), [])
    given = [each.get("message") or each if isinstance(each, dict) else each for each in choices]
    last = messages[-1] if messages else None
    if isinstance(last, dict) and last.get("role") != _CHATBOT:  # a request and a response
        messages += given[:1] or [reply] * row.has("reply")
        if (
            not (given or row.has("reply"))
            and _ROLES.get(loose_name(str(last.get("role") or last.get("from")))) != _CHATBOT
        ):
            elsewhere = any(_OTHER_REPLY.fullmatch(name) for name, cell in extra.items() if cell.strip("[] "))
            skipped += [_Unread("reply in an unknown form")] * elsewhere
    skipped += [_Unread("further choice of a response") for each in given if [each] != messages[-1:]]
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


def read_chat_log(path: Path, columns: Mapping[str, str] | None = None) -> ChatLog:
    """The conversations of a table, of JSON in OpenAI's or ShareGPT's form, or of an Inspect or promptfoo log.

    `columns` gives the file's own name for some of USUAL_NAMES, or "" for one that is not to be read.
    """
    log = ChatLog(path)
    given = {choose(k, USUAL_NAMES, what="column", source="--column"): str(v) for k, v in (columns or {}).items()}
    if (entries := json_entries(path)) is not None:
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
        (row, extra), skipped = parts[0], list[str]()
        if not (turns := _turns([message for part in parts for message in _messages(*part, skipped)], skipped)):
            cause = NO_REPLY if _UNANSWERED in skipped else "no message from a user"
            cause += next((f", but a {what}" for what in skipped if "role" in what), "")
            unread = next((what for what in skipped if isinstance(what, _Unread)), None)
            cause += f", but a {unread}" * bool(unread and "," not in cause)
            # An entry in which no message at all was found may be in a form of its own.
            unknown = _UNANSWERED not in skipped and not row.has("conversation") and any(extra.values())
            log.skipped.append(
                Skipped(row.where, _Unread(cause) if unread or unknown else cause, True, row.text("style"))
            )
            continue
        kind, where = row.text("message_type").strip(), f"{location(path)}, {printable(row.where)}"
        kind = kind and choose(kind, MESSAGE_TYPES, what="message type", source=where)
        log.conversations.append(Logged(row.where, turns, kind or None, row, extra))
        log.skipped += (Skipped(row.where, what, style=row.text("style")) for what in skipped)
    if not log.conversations:
        raise InputError(" ".join([f"{location(path)}: it holds no message with a reply.", *log.warnings()]))
    return log
