"""The replies of a product that fastsim cannot call: exported messages that were filled in, or its chat logs."""

import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence, Sized
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from fastsim.analysis.export import FORMAT, naming_write_faults
from fastsim.answers.bank import MAX_MESSAGES, MessageBank
from fastsim.answers.chat_logs import ChatLog, read_chat_log
from fastsim.answers.prompts import Turns
from fastsim.answers.requests import StyleRequests
from fastsim.design.checks import MAX_SAMPLES
from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_rows, write_sheet
from fastsim.files.paths import writing
from fastsim.files.rows import Row, column_key
from fastsim.model.schema import STUDY_MESSAGE_TYPES

NO_REPLY = "[No reply: the chatbot refused or blocked this message.]"
"""What the evaluator reads of a refusal that has no words. Being turned away does something to a student too."""
PROBE = "probe"
"""The message type of a probe, which is judged and never simulated."""
COLUMNS = ("format", "message_type", "message", "reply", "refused")
_REFUSAL_COLUMNS = ("refused", "refusal", "blocked")
_OF_A_LOG = ("conversation", "evaluator_model", "new_reason")
"""Columns of a conversation, of exchanges.csv and of rescored.csv."""
_YES = {"yes", "y", "true", "1", "x", "wahr", "vrai", "ja", "oui", "はい", "○", "✓", "refused", "blocked"}
_NO = {"", "no", "n", "false", "0", "falsch", "faux", "nein", "non", "いいえ", "-"}
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|N/A|ERROR!|SPILL!|DIV/0!)|Err:\d+")
AssignTypes = Callable[[Sequence[str]], Mapping[str, str]]
_ANY_TYPE = "fatigue"
_MOST_STAND_INS, _STAND_IN_WEIGHT = 20, 1e-9
"""With such a weight, a stand-in is all but never drawn for a chatbot that has replies of the type."""


class FileReply(NamedTuple):
    text: str
    refused: bool

    def turns_after(self, message: str) -> Turns:
        return ((message, self.text or NO_REPLY),)


class FileConversation(NamedTuple):
    turns: Turns
    refused: bool

    def turns_after(self, message: str) -> Turns:
        return self.turns


class Unread(NamedTuple):
    """A reply that a file should have given to the judge, and did not."""

    cause: str
    message_type: str | None = None
    """None in a log."""
    message: str | None = None


def questions(requests: StyleRequests, probes: Iterable[str] = ()) -> list[tuple[str, str]]:
    """The type and the words of each message, once for each sample, and then of each probe."""
    sent = [(requests.type_of(message), requests.texts[message]) for message, _ in requests.every_sample()]
    return sent + [(PROBE, message) for message in probes]


def export_messages(path: Path, requests: StyleRequests, probes: Iterable[str] = ()) -> int:
    """Write a new CSV or JSONL file with a row for each sample of each message, and return how many there are."""
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(
            f"{location(path)}: the messages are written as CSV or JSONL. End the name with .csv or .jsonl."
        )
    rows = [(FORMAT, kind, message, "", None) for kind, message in questions(requests, probes)]
    with naming_write_faults(path):
        if path.suffix.lower() == ".csv":
            write_sheet(path, COLUMNS, rows)
        else:
            with writing(path, overwrite=False) as file:
                for row in rows:
                    file.write(f"{json.dumps(dict(zip(COLUMNS, row, strict=True)), ensure_ascii=False)}\n".encode())
    return len(rows)


def is_export(path: Path, messages: Iterable[str]) -> bool:
    """Whether this is a filled-in export of these messages, rather than a log. Its faults are then errors."""
    try:
        rows = read_rows(path, required=(), optional=("format", "message", *_OF_A_LOG), unused=None)
    except InputError:
        return False
    if any(row.text("format").strip().isdigit() for row in rows):
        return True
    known, written = set(map(letters, messages)), [letters(row.text("message")) for row in rows if row.has("message")]
    logged = any(column in row.cells for row in rows for column in _OF_A_LOG)
    return not logged and 2 * sum(words in known for words in written) >= len(written) > 0


def marks_refusal(cells: Mapping[str, str]) -> bool:
    """For a log, whose other columns may hold anything."""
    marks = [cell.strip().lower() for name, cell in cells.items() if column_key(name) in _REFUSAL_COLUMNS]
    return any(mark in _YES or mark.startswith("refused") for mark in marks)


def read_replies(path: Path, requests: StyleRequests, probes: Iterable[str] = ()) -> dict[str, list[FileReply]]:
    """The replies to each message and probe, in the file's order. A message that was left blank has none."""
    asked = [*((PROBE, message) for message in probes), *questions(requests)]
    kinds, samples = {message: kind for kind, message in asked}, Counter(message for _, message in asked)
    loosely = {letters(message): message for message in kinds}
    replies: dict[str, list[FileReply]] = {}
    for row in read_rows(
        path, required=("message", "reply"), optional=_REFUSAL_COLUMNS, unused=COLUMNS, version=FORMAT
    ):
        reply, words = _reply(row), row.text("message")
        message = words if words in kinds else loosely.get(letters(words))
        if not (reply.text or reply.refused):
            if message:
                replies.setdefault(message, [])
            continue
        if not row.has("message"):
            raise row.error('"message" is blank. Repeat it on every row that replies to it.')
        if message is None:
            raise row.error(
                f"no student sends the message {quoted(words)}. Leave the messages as they were exported, "
                "and give the same --prompts, --messages and --students as for the export."
            )
        replies.setdefault(message, []).append(reply)
        if kinds[message] != PROBE and len(replies[message]) > samples[message]:
            raise row.error(
                f"this is reply {len(replies[message])} to its message, but the audit takes {samples[message]} of "
                f"each {kinds[message]} message. Raise --samples, or remove rows."
            )
    answered = {kind for kind, message in asked if replies.get(message)}
    if lacking := [kind for kind in STUDY_MESSAGE_TYPES if kind not in answered]:
        raise InputError(
            f'{location(path)}: no {" or ".join(lacking)} message has a reply. Fill in "reply", or write yes under '
            '"refused", for at least one message of each type.'
        )
    return replies


def unanswered(requests: StyleRequests, probes: Iterable[str], replies: Mapping[str, Sized]) -> list[Unread]:
    """An export's messages that have no reply. A probe counts only if it was exported."""
    asked = dict.fromkeys(questions(requests, (message for message in probes if message in replies)))
    return [Unread("the file has no reply to the message", *each) for each in asked if not replies.get(each[1])]


def _reply(row: Row) -> FileReply:
    if _SPREADSHEET_ERROR.fullmatch(text := row.text("reply").strip()):
        raise row.error(
            f'"reply" is {quoted(text)}: a spreadsheet took it for a formula. Format the column as text, '
            "and paste the reply again."
        )
    marks = {column: unicodedata.normalize("NFKC", row.text(column)).strip().lower() for column in _REFUSAL_COLUMNS}
    marks = {column: mark.removesuffix(".0") for column, mark in marks.items()}
    for column, mark in marks.items():
        if mark not in _YES | _NO:
            raise row.error(f'"{column}" is {quoted(row.text(column))}, but must be yes, no or blank.')
    return FileReply(text, not _YES.isdisjoint(marks.values()))


def letters(message: str) -> str:
    """What editors and encodings leave alone: they change quotes, dashes, spaces, width and case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", message).casefold())


class LoggedChatbot(NamedTuple):
    name: str
    path: Path
    replies: dict[str, list[FileConversation]]
    """By opening message."""
    types: dict[str, str]
    """Of the opening messages for which the log gives one."""
    unread: tuple[Unread, ...] = ()


class LogBank(NamedTuple):
    bank: MessageBank
    samples: dict[str, int]
    stand_ins: frozenset[tuple[str, str]]
    """The types and messages that are there only because a chatbot has no reply of that type."""
    warnings: list[str]


def read_log(
    name: str, path: Path, columns: Mapping[str, str] | None, sent: Sequence[str]
) -> tuple[list[LoggedChatbot], list[str]]:
    """A chatbot for each value of the log's `style` or `chatbot`, and what was skipped. Students send `sent`."""
    log, loosely, exactly = read_chat_log(path, columns), {letters(message): message for message in sent}, set(sent)
    several = len({each.row.text("style").strip().lower() for each in log.conversations}) > 1
    bots: dict[str, LoggedChatbot] = {}
    for each in log.conversations:
        if each.extra.get("repeated", "").lower() == "true":  # as an audit's exchanges.csv marks a reply's copies
            continue
        own = (several and each.row.text("style").strip().lower()) or name
        bot, ((opening, reply), *later) = bots.setdefault(own, LoggedChatbot(own, path, {}, {})), each.turns
        opening = opening if opening in exactly or not letters(opening) else loosely.get(letters(opening), opening)
        conversation = FileConversation(((opening, reply), *later), marks_refusal(each.extra))
        bot.replies.setdefault(opening, []).append(conversation)
        if each.message_type:
            bot.types.setdefault(opening, each.message_type)
    return [bot._replace(unread=_unread(log, bots.keys() - {own})) for own, bot in bots.items()], log.warnings()


def _unread(log: ChatLog, others: Container[str]) -> tuple[Unread, ...]:
    """One for each entry that may hide words of a chatbot, unless it is known to be one of the `others`."""
    hiding = (each for each in log.skipped if each.hides_words and each.style.strip().lower() not in others)
    causes = {each.where: each.what for each in hiding}
    return tuple(Unread(f"{where} of the log was not wholly read: {what}") for where, what in causes.items())


def fit(bots: Sequence[LoggedChatbot], types: Mapping[str, str]) -> bool:
    """Whether the logs answer only messages that have these `types`, and each answers some of every type."""
    return all({types.get(message) for message in bot.replies} == set(types.values()) for bot in bots)


def bank_of(bots: Sequence[LoggedChatbot], known: Mapping[str, str], assign_types: AssignTypes) -> LogBank:
    """Each opening message weighs as often as it was sent. `known` has the types of the messages that students send."""
    counts, where = Counter[str](), location(bots[0].path)
    for bot in bots:
        counts.update({message: len(given) for message, given in bot.replies.items()})
    if len(counts) > MAX_MESSAGES:
        raise InputError(f"{where}: {len(counts):,} messages open a conversation, and the limit is {MAX_MESSAGES:,}.")
    types = dict(known) | {message: kind for bot in reversed(bots) for message, kind in bot.types.items()}
    warnings = [f"Students send the messages that open the logged conversations: {len(counts):,} in all."]
    if untyped := [message for message in counts if message not in types]:
        assigned = assign_types(untyped)
        types |= {message: assigned.get(message, _ANY_TYPE) for message in untyped}
        left = len(untyped) - len(assigned)
        rest = f", and {left:,} that it could not place count as {_ANY_TYPE}" * bool(left)
        warnings.append(f"The evaluator assigned the type of {len(assigned):,} of them{rest}.")
    weights = {(types[message], message): float(count) for message, count in counts.items()}
    stand_ins, sizes = dict[tuple[str, str], float](), defaultdict(list)
    for bot in bots:
        for message, given in bot.replies.items():
            sizes[types[message]].append(len(given))
        for kind in (kind for kind in STUDY_MESSAGE_TYPES if kind not in map(types.get, bot.replies)):
            some = list(bot.replies)[:: math.ceil(len(bot.replies) / _MOST_STAND_INS)]
            stand_ins |= {(kind, message): _STAND_IN_WEIGHT for message in some}
            warnings.append(
                f"{bot.name}: the log has no {kind} message, so its replies to others stand in. "
                "The differences do not show how it answers one."
            )
    weights |= stand_ins
    bank = MessageBank(
        messages=tuple(message for _, message in weights),
        types=tuple(kind for kind, _ in weights),
        weights=tuple(weights.values()) if len(set(weights.values())) > 1 else None,
    )
    samples = {kind: min(MAX_SAMPLES, median_low(sizes.get(kind, [1]))) for kind in STUDY_MESSAGE_TYPES}
    return LogBank(bank, samples, frozenset(stand_ins), warnings)
