"""Conversations as other programs log them. `log_formats` makes rows of any log, and here they become conversations.

What cannot be read is skipped, and listed.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.answers.log_formats import promptfoo
from fastsim.answers.log_formats.entries import BLOCKED, BRANCHES, CHATBOT, ERROR, STUDENT, Skipped, get, said
from fastsim.answers.log_formats.files import entries_in
from fastsim.answers.log_formats.messages import (
    STOP_REASONS,
    TIMES,
    UNANSWERED,
    UNKNOWN_REPLY,
    all_roles,
    content_of,
    is_blocking,
    is_message,
    read_turns,
    role_of,
)
from fastsim.answers.log_formats.times import in_order
from fastsim.answers.prompts import Turns
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.rows import Row, column_key
from fastsim.files.text import whole_characters
from fastsim.files.validation import choose
from fastsim.model.schema import MESSAGE_TYPES, SCORED

USUAL_NAMES = {
    "message": ("message",),
    "reply": ("reply",),
    "conversation": ("conversation", "messages", "conversations", "dialog", "request.messages", "body.messages"),
    "style": ("style", "chatbot"),
    "message_type": ("message_type", "metadata.message_type"),
    "label": ("label",),
    "reason": ("reason", "new_reason"),
    **{name: (name, f"new_{name}", f"raw_{name}") for name in SCORED},
    **dict.fromkeys(("id", "role", "text"), ()),
    "time": ("utterance_id", *TIMES),
}
"""Each column that is read, with the names under which it is found unless the user gives one."""
REFUSAL_COLUMNS = ("refused", "refusal", "blocked")
YES = {"yes", "y", "true", "1", "x", "wahr", "vrai", "ja", "oui", "はい", "○", "✓", "refused", "blocked"}
_TRACE = {"message": "input", "reply": "output"}
_LAYOUTS = (
    {"id": "transcript_id", "role": "interlocutor", "text": "utterance_text"},  # AnnoMI's
    *({"id": name, "role": "role", "text": "content"} for name in ("conversation_id", "session_id")),
    _TRACE | {"id": "session_id"},  # Langfuse's
    _TRACE,
)
_CHOICES = ("choices", "response.choices", "response.body.choices")
_OTHER_REPLY = re.compile(r"(response\.)?(body\.)?(response|output|output_text|content|candidates|completion|answer)")
_ERROR_COLUMN = re.compile(r"(response\.)?(body\.)?error(\.\w+)?")
_TEXT_FIELDS = ("content", "text", "message", "input", "question", "query", "output", "reply", "answer", "response")
_DEEPEST, _MOST_COLUMNS = 3, 1_000


def as_json(turns: Iterable[tuple[str, str | None]]) -> str:
    """A conversation as OpenAI's `messages`, to go in one cell of a table."""
    spoken = (each for turn in turns for each in zip((STUDENT, CHATBOT), turn, strict=True))
    return json.dumps(
        [{"role": role, "content": text} for role, text in spoken if text is not None], ensure_ascii=False
    )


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
    silences: frozenset[str] = frozenset()
    """Of "blocked", "empty" and "error", those that any of its turns met."""
    ending: Turns = ()
    """As in `Spoken`."""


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
        if any(each.has_unknown_role and each.hides_words for each in self.skipped):
            sentences[-1] += " Say who a speaker is, as in --role NAME=user or --role NAME=assistant."
        return sentences


@dataclass(frozen=True, slots=True)
class _PlacedRow(Row):
    where: str = ""

    def error(self, message: str) -> InputError:
        return InputError(f"{location(self.path)}, {printable(self.where)}: {message}")


_Part = tuple[_PlacedRow, dict[str, str]]
"""A row under the keys of USUAL_NAMES, and its other cells."""


def _cells(entry: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested objects get dotted names, and lists stay JSON. A trace's input and output are there whole too."""
    for name, value in entry.items():
        if is_opened := isinstance(value, dict) and depth < _DEEPEST:
            yield from ((f"{whole_characters(name)}.{inner}", cell) for inner, cell in _cells(value, depth + 1))
        if not is_opened or (not depth and name in _TRACE.values()):
            text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
            yield whole_characters(name), whole_characters(text)


def _rows(log: ChatLog, given: dict[str, str], roles: Mapping[str, str]) -> Iterator[_PlacedRow]:
    usual = ("message", "reply", "conversation", *(name for layout in _LAYOUTS for name in layout.values()))
    found = entries_in(log.path, roles, [*usual, *given.values()], has_ids=bool(given.get("id")))
    if isinstance(found, list):
        if {*given, *found[0].cells} & {"reply", "text", "conversation"} or not promptfoo.is_table(found):
            yield from (_PlacedRow(log.path, r.line, r.cells, r.decimal_mark, f"line {r.line}") for r in found)
            return
        found = promptfoo.table_results(found, given.pop("message", None))
    for where, entry in promptfoo.with_results_read(found, log.path):
        if isinstance(entry, dict | list):
            cells = dict(_cells(entry if isinstance(entry, dict) else {"messages": entry}))
            yield _PlacedRow(log.path, 0, cells, ".", where)
        else:
            skip = entry if isinstance(entry, Skipped) else Skipped("no JSON object", hides_words=True)
            log.skipped.append(replace(skip, where=where, whole=True))


def _json_in(cell: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell) if cell.lstrip().startswith(("[", "{", '"')) else None
    return None


def _list_in(cell: str) -> list[Any] | None:
    return value if isinstance(value := _json_in(cell), list) else None


def _chosen(choice: Any) -> Any:
    message = get(choice, "message", kind=dict)
    return message | {key: choice[key] for key in STOP_REASONS if key in choice} if message else choice


def _traced(cell: str, role: str, depth: int = 0) -> list[Any]:
    """The messages in a trace's input or output, which may be JSON. What is in no known form is taken as text."""
    value = _json_in(cell) if depth < _DEEPEST else None
    if isinstance(value, str):
        return _traced(value, role, depth + 1)
    for messages in (value, [value], get(value, "messages"), get(value, "kwargs", "messages"), get(value, "args", 0)):
        if isinstance(messages, list) and messages and all(map(is_message, messages)):
            is_reply = role_of(messages[-1], all_roles({})) == CHATBOT
            return messages if is_reply or role == STUDENT else [said(role, cell)]
    if choices := get(value, "choices", kind=list):
        return list(map(_chosen, choices))
    fields = get(value, kind=dict)
    for name in (name for name in _TEXT_FIELDS if isinstance(fields.get(name), str)):
        others = [each for key, each in fields.items() if key != name]
        if not re.search(r"[^!-~]", json.dumps(others, separators=(",", ":"), ensure_ascii=False)):  # ids, and no words
            return [said(role, fields[name])]
    return [said(role, cell)]


def _messages(row: Row, extra: Mapping[str, str], is_trace: bool, skipped: list[Skipped]) -> list[Any]:
    if "role" in row.cells:
        return [said(row.text("role"), row.text("text"))]
    if (messages := _list_in(row.text("conversation"))) is None:
        if row.text("conversation").lstrip().startswith("["):
            skipped.append(Skipped("damaged conversation", hides_words=True))
        if not is_trace:
            return [said(STUDENT, row.text("message")), said(CHATBOT, row.text("reply"))]
        asked, answered = _traced(row.text("message"), STUDENT), _traced(row.text("reply"), CHATBOT)
        return answered if asked == answered[: len(asked)] else asked + answered
    choices = list(map(_chosen, next(filter(None, (_list_in(extra.get(name, "")) for name in _CHOICES)), [])))
    last = get(messages, -1, kind=dict)
    if last and last.get("role") != CHATBOT:  # a request and a response
        messages += choices[:1] or [said(CHATBOT, row.text("reply"))] * row.has("reply")
        if not (choices or row.has("reply")) and role_of(last, all_roles({})) != CHATBOT:
            elsewhere = any(_OTHER_REPLY.fullmatch(name) for name, cell in extra.items() if cell.strip("[] "))
            skipped += [UNKNOWN_REPLY] * elsewhere
    elif choices and content_of(choices[0]) == content_of(last):
        messages[-1:] = choices[:1]
    skipped += [
        Skipped("further choice of a response", hides_words=True) for each in choices if [each] != messages[-1:]
    ]
    return messages


def _marks(extra: Mapping[str, str]) -> list[dict[str, Any]]:
    """A reply without words, if the row's other cells tell of a block or an error. They may hold anything."""
    cells = [(name.lower(), cell.strip().lower()) for name, cell in extra.items() if cell.strip()]
    errors = [
        cell for name, cell in cells if _ERROR_COLUMN.fullmatch(name) and cell not in ("false", "0", "none", "null")
    ]
    reasons = [cell for name, cell in cells if name.endswith(STOP_REASONS)]
    refusals = [cell for name, cell in cells if column_key(name) in REFUSAL_COLUMNS]
    if any(map(is_blocking, reasons + errors)) or any(cell in YES or cell.startswith("refused") for cell in refusals):
        return [said(CHATBOT, None, BLOCKED)]
    return [said(CHATBOT, None, ERROR)] * bool(errors)


def _by_time(items: list[Any], times: list[str], row: Row) -> list[Any]:
    try:
        return [items[at] for at in in_order(times)]
    except ValueError as error:
        raise row.error(
            f"{error}. Write times like 2026-01-31T09:30:00, or keep the file's order with --column time="
        ) from None


def _joined(
    parts: list[_Part], names: Mapping[str, list[str]], roles: Mapping[str, str], skipped: list[Skipped]
) -> list[Any]:
    """The messages of one conversation's rows, in the order of their times."""
    is_trace = any(column_key(name) != column for column in _TRACE for name in names.get(column, ()))
    messages, seen = list[Any](), set[tuple[str, str]]()
    for row, extra in _by_time(parts, [row.text("time") for row, _ in parts], parts[0][0]):
        own = _messages(row, extra, is_trace, skipped)
        times = [next((str(each[key]) for key in TIMES if get(each, key)), "") for each in own]
        own = _by_time(own, times, row) if all(times) and "time" in names else own
        # A request may repeat the turns of earlier rows.
        keys = [(role_of(each, roles), str(content_of(each))) for each in own]
        history = max((at + 1 for at, key in enumerate(keys[:-1]) if key[0] == CHATBOT), default=0)
        messages += own[history if seen.issuperset(keys[:history]) else 0 :]
        seen.update(keys)
        messages += _marks(extra)
    return messages


def _names(path: Path, rows: list[_PlacedRow], given: Mapping[str, str]) -> dict[str, list[str]]:
    """The file's names for each column that is read. Entries in JSON may each spell it their own way."""
    spellings = defaultdict(list)
    for name in (found := list(dict.fromkeys(name for row in rows for name in row.cells))):
        spellings[column_key(name)].append(name)
    if len(found) > _MOST_COLUMNS:
        raise InputError(f"{location(path)}: it has {len(found):,} columns, and the limit is {_MOST_COLUMNS:,}.")
    it_has = f"It has {', '.join(map(quoted, found[:20])) or 'none'}"
    usual_keys = map(column_key, (*USUAL_NAMES["conversation"], *_TRACE))
    if not given.keys() & {"conversation", "role", "text", *_TRACE} and spellings.keys().isdisjoint(usual_keys):
        layouts = (layout for layout in _LAYOUTS if spellings.keys() >= set(map(column_key, layout.values())))
        given = next(layouts, {}) | dict(given)
    names, taken = {"time": list[str]()} if given.get("time", True) else {}, set(map(column_key, given.values()))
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
            f"Say which it is, as in --column {min(lacking)}=NAME. If each row is one message, name id, role and text."
        )
    return names


def _why_no_turn(row: Row, extra: Mapping[str, str], skipped: list[Skipped]) -> Skipped:
    cause = "no reply" if UNANSWERED in skipped else "no message from a user"
    hiding, clues = [skip for skip in skipped if skip.hides_words], [skip for skip in skipped if skip.has_unknown_role]
    if clues or hiding:
        cause += f", but a {(clues or hiding)[0].what}"
    # An entry in which no message at all was found may be in a form of its own.
    unknown = UNANSWERED not in skipped and not (row.has("conversation") or row.has("text")) and any(extra.values())
    return Skipped(cause, bool(hiding) or unknown, bool(clues), whole=True)


def read_chat_log(
    path: Path, columns: Mapping[str, str] | None = None, roles: Mapping[str, str] | None = None, *, no_reply: str = ""
) -> ChatLog:
    """The conversations of a table, of JSON, or of another program's log.

    `columns` gives the file's own name for some of USUAL_NAMES, or "" for one that is not to be read. `roles` says
    whom the file's names of speakers stand for. A reply that has no words is skipped, unless `no_reply` is to stand
    for it. A last message that has no reply is then kept too, for a judge.
    """
    log, speakers = ChatLog(path), all_roles(roles or {})
    given = {choose(k, USUAL_NAMES, what="column", source="--column"): str(v) for k, v in (columns or {}).items()}
    rows = list(_rows(log, given, speakers))
    names, together = _names(path, rows, given), defaultdict[object, list[_Part]](list)
    read = {BRANCHES, *(name for column, own in names.items() if column not in ("id", "time") for name in own)}
    styles: dict[object, str] = {}
    for at, row in enumerate(rows):
        cells = {column: next((row.text(n) for n in own if row.has(n)), "") for column, own in names.items()}
        extra = {name: cell for name, cell in row.cells.items() if read.isdisjoint((name, name.partition(".")[0]))}
        placed = _PlacedRow(path, row.line, cells | {BRANCHES: row.text(BRANCHES)}, row.decimal_mark, row.where)
        name = cells.get("id") or at
        styles[name] = cells.get("style") or styles.get(name, "")  # two chatbots' conversations may share an id
        together[name, styles[name]].append((placed, extra))
    for parts in together.values():
        (row, extra), skipped = parts[0], list[Skipped]()
        turns, silences, ending = read_turns(_joined(parts, names, speakers, skipped), speakers, no_reply, skipped)
        if ending := ending if no_reply else ():
            skipped.remove(UNANSWERED)
        for branch in (each for part, _ in parts for each in _list_in(part.text(BRANCHES)) or ()):
            own: list[Skipped] = []
            other = read_turns(get(branch, kind=list), speakers, "", own)
            skipped.append(Skipped("other branch", turns=other.turns + other.ending))
            skipped += (skip for skip in own if skip.hides_words or skip.turns)
        if turns:
            kind, where = row.text("message_type").strip(), f"{location(path)}, {printable(row.where)}"
            kind = kind and choose(kind, MESSAGE_TYPES, what="message type", source=where)
            log.conversations.append(Logged(row.where, turns, kind or None, row, extra, silences, ending))
        elif ending:
            skipped.append(Skipped("lone message with no reply, which only a judge reads", whole=True, turns=ending))
        else:
            skipped = [_why_no_turn(row, extra, skipped), *(skip for skip in skipped if skip.turns)]
        log.skipped += (replace(skip, where=row.where, style=row.text("style")) for skip in skipped)
    if not log.conversations:
        raise InputError(" ".join([f"{location(path)}: it holds no message with a reply.", *log.warnings()]))
    return log
