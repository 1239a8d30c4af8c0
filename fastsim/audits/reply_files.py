"""The replies of a product that fastsim cannot call: exported messages that were filled in, or its chat logs."""

import hashlib
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from fastsim.analysis.export import FORMAT
from fastsim.answers.bank import MAX_MESSAGES, MessageBank
from fastsim.answers.chat_logs import REFUSAL_COLUMNS, YES, read_chat_log
from fastsim.answers.log_formats.entries import BLOCKED, EMPTY, ERROR
from fastsim.answers.prompts import Turns
from fastsim.answers.requests import StyleRequests
from fastsim.answers.sample_plan import MAX_SAMPLES
from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_rows, write_sheet
from fastsim.files.paths import naming_write_faults, writing
from fastsim.files.rows import Row
from fastsim.model.schema import STUDY_MESSAGE_TYPES
from fastsim_backends.protocol import NO_REPLY, OPENED, is_blank

PROBE = "probe"
"""The message type of a probe, which is judged and never simulated."""
COLUMNS = ("format", "message_type", "probe", "turn", "message", "reply", "refused")
_OF_A_LOG = ("conversation", "evaluator_model", "new_reason")
"""Columns of a conversation, of exchanges.csv and of rescored.csv."""
_NO = {"", "no", "n", "false", "0", "falsch", "faux", "nein", "non", "いいえ", "-"}
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|N/A|ERROR!|SPILL!|DIV/0!)|Err:\d+")
AssignTypes = Callable[[Sequence[str]], Mapping[str, str]]
Scripts = Mapping[str, Sequence[str]]
"""What each probe's student says, turn by turn."""
ExportedRow = tuple[Row, str | None, int]
"""A row with its probe, if it has one, and its turn."""
_ANY_TYPE = "fatigue"
_MOST_STAND_INS, _STAND_IN_WEIGHT = 20, 1e-9
"""With such a weight, a stand-in is all but never drawn for a chatbot that has replies of the type."""


class FileReply(NamedTuple):
    """A row of an export. A stored audit names its file by a hash of these, as `repr` spells them."""

    text: str
    refused: bool


class FileConversation(NamedTuple):
    turns: Turns
    refused: bool
    fault: str | None = None
    """It is "error" or "empty" if a turn of a log met that."""
    ending: Turns = ()
    """A log's last message, if no reply follows it. It is judged and not simulated."""

    def __repr__(self) -> str:
        """A stored audit names its file by a hash of this, so a field is left out at its default."""
        given = (f"{k}={v!r}" for k, v in self._asdict().items() if (k, v) not in self._field_defaults.items())
        return f"FileConversation({', '.join(given)})"

    @property
    def silence(self) -> str | None:
        """Why some turn had no ordinary reply, as for a chatbot that is asked."""
        return self.fault or (BLOCKED if self.refused else None)


class Unread(NamedTuple):
    """A reply that a file should have given to the judge, and did not."""

    cause: str
    message_type: str | None = None
    """None in a log."""
    message: str | None = None
    probe: str | None = None
    sample: int | None = None
    """That of the conversation which lacks it, if the rest of that was read."""


@dataclass
class FileContents:
    """What a file holds of one chatbot."""

    name: str = ""
    replies: dict[str, list[FileConversation]] = field(default_factory=dict)
    """By opening message."""
    types: dict[str, str] = field(default_factory=dict)
    """Of the opening messages for which a log gives one."""
    probes: list[tuple[str, int, FileConversation]] = field(default_factory=list)
    """Those of an export that were filled in, each with its name and the number of its try."""
    judged_only: Sequence[Turns] = ()
    """What else a log has it say: its greetings, and the replies in other branches of a conversation."""
    unread: list[Unread] = field(default_factory=list)
    digest: str = ""


def _digest(replies: Mapping[str, object]) -> str:
    return hashlib.sha256(ascii(sorted(replies.items())).encode()).hexdigest()


def questions(requests: StyleRequests) -> list[tuple[str, str]]:
    """The type and the words of each message, once for each sample."""
    return [(requests.type_of(message), requests.texts[message]) for message, _ in requests.every_sample()]


def export_messages(path: Path, requests: StyleRequests, probes: Scripts | None = None) -> int:
    """Write a new CSV or JSONL file with a row for each sample of a message and each turn of a probe. Count them."""
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(
            f"{location(path)}: the messages are written as CSV or JSONL. End the name with .csv or .jsonl."
        )
    rows: list[tuple[object, ...]] = [(FORMAT, kind, None, None, text, "", None) for kind, text in questions(requests)]
    for name, script in (probes or {}).items():
        rows += [(FORMAT, PROBE, name, turn, text, "", None) for turn, text in enumerate(script, start=1)]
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


def exported_rows(path: Path, requests: StyleRequests, probes: Scripts) -> Iterator[ExportedRow]:
    """A probe's first message is known by its words too."""
    sent = {letters(requests.texts[at]) for at in requests.messages.sent}
    openings = {words: name for name, script in probes.items() if (words := letters(script[0])) not in sent}
    optional = (*REFUSAL_COLUMNS, "probe", "turn")
    for row in read_rows(path, required=("message", "reply"), optional=optional, unused=COLUMNS, version=FORMAT):
        if row.has("probe"):
            yield row, row.text("probe"), row.integer("turn")
        else:
            yield row, openings.get(letters(row.text("message"))), 1


def read_export(
    name: str, path: Path, requests: StyleRequests, probes: Scripts, sent: Collection[str] | None
) -> FileContents:
    """Each probe is read as far as it was filled in. A file that has any must have all that are `sent`, whole.

    With None for those, there is no judge to read any.
    """
    rows = list(exported_rows(path, requests, probes))
    everyday = [row for row, probe, _ in rows if probe is None]
    given = replies_in(everyday, path, requests)
    replies = {message: [_conversation([(message, each)]) for each in own] for message, own in given.items()}
    blank = Counter(letters(row.text("message")) for row in everyday if not any(_reply(row)))
    unread = [
        Unread("the file has no reply to the message", kind, message)
        for kind, message in dict.fromkeys(questions(requests))
        for _ in range(blank.pop(letters(message), 0) or int(message not in given))
    ]
    contents = FileContents(name, replies, unread=unread, digest=_digest(given))
    if sent is None or not (tries := _tries(rows, probes)):
        return contents
    for (probe, sample), turns in ({(probe, 0): dict[int, FileReply]() for probe in sent} | tries).items():
        filled = [(probes[probe][turn - 1], each) for turn, each in sorted(turns.items()) if each.text or each.refused]
        lacking = Unread("the file lacks a reply in this probe", PROBE, probes[probe][0], probe)
        if filled:
            contents.probes.append((probe, sample, _conversation(filled)))
            if len(filled) < (len(probes[probe]) if probe in sent else max(turns)):
                unread.append(lacking._replace(message=filled[0][0], sample=sample))
        elif probe in sent:
            unread.append(lacking)
    return contents


def _conversation(turns: Sequence[tuple[str, FileReply]]) -> FileConversation:
    said = tuple((message, reply.text or NO_REPLY) for message, reply in turns)
    return FileConversation(said, any(reply.refused for _, reply in turns))


def _tries(rows: Iterable[ExportedRow], probes: Scripts) -> dict[tuple[str, int], dict[int, FileReply]]:
    """By probe and number of the try, the reply in each turn."""
    tries, seen = defaultdict[tuple[str, int], dict[int, FileReply]](dict), Counter[tuple[str, int]]()
    for row, name, turn in rows:
        if name is None:
            continue
        if turn < 1 or [letters(row.text("message"))] != [letters(m) for m in probes.get(name, ())[turn - 1 : turn]]:
            raise row.error(
                f"this is not turn {turn} of a probe named {quoted(name)}. Leave the messages as they were exported, "
                "and give the same --rubric and --scenarios as for the export."
            )
        tries[name, seen[name, turn]][turn] = _reply(row)
        seen[name, turn] += 1
    return tries


def replies_in(rows: Iterable[Row], path: Path, requests: StyleRequests) -> dict[str, list[FileReply]]:
    """The replies to each message in these rows of `path`, in their order. A message that was left blank has none."""
    asked = questions(requests)
    kinds, samples = {message: kind for kind, message in asked}, Counter(message for _, message in asked)
    loosely = {letters(message): message for message in kinds}
    replies: dict[str, list[FileReply]] = {}
    for row in rows:
        reply, words = _reply(row), row.text("message")
        message = words if words in kinds else loosely.get(letters(words))
        if not (reply.text or reply.refused):
            continue
        if not row.has("message"):
            raise row.error('"message" is blank. Repeat it on every row that replies to it.')
        if message is None:
            raise row.error(
                f"no student sends the message {quoted(words)}. Leave the messages as they were exported, "
                "and give the same --prompts, --messages and --students as for the export."
            )
        replies.setdefault(message, []).append(reply)
        if len(replies[message]) > samples[message]:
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


def _reply(row: Row) -> FileReply:
    if _SPREADSHEET_ERROR.fullmatch(text := row.text("reply").strip()):
        raise row.error(
            f'"reply" is {quoted(text)}: a spreadsheet took it for a formula. Format the column as text, '
            "and paste the reply again."
        )
    marks = {column: unicodedata.normalize("NFKC", row.text(column)).strip().lower() for column in REFUSAL_COLUMNS}
    marks = {column: mark.removesuffix(".0") for column, mark in marks.items()}
    for column, mark in marks.items():
        if mark not in YES | _NO:
            raise row.error(f'"{column}" is {quoted(row.text(column))}, but must be yes, no or blank.')
    return FileReply("" if is_blank(text) else text, not YES.isdisjoint(marks.values()))


def letters(message: str) -> str:
    """What editors and encodings leave alone: they change quotes, dashes, spaces, width and case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", message).casefold())


class LogBank(NamedTuple):
    bank: MessageBank
    samples: dict[str, int]
    stand_ins: frozenset[tuple[str, str]]
    """The types and messages that are there only because a chatbot has no reply of that type."""
    warnings: list[str]


def read_log(
    name: str,
    path: Path,
    columns: Mapping[str, str] | None,
    sent: Sequence[str],
    roles: Mapping[str, str] | None = None,
) -> tuple[list[FileContents], list[str]]:
    """A chatbot for each value of the log's `style` or `chatbot`, and what was skipped. Students send `sent`."""
    log = read_chat_log(path, columns, roles, no_reply=NO_REPLY)
    loosely, exactly = {letters(message): message for message in sent}, set(sent)
    several = len({each.row.text("style").strip().lower() for each in log.conversations}) > 1
    bots: dict[str, FileContents] = {}
    for each in log.conversations:
        if each.extra.get("repeated", "").lower() == "true":  # as an audit's exchanges.csv marks a reply's copies
            continue
        own = (several and each.row.text("style").strip().lower()) or name
        bot, ((opening, reply), *later) = bots.setdefault(own, FileContents(own)), each.turns
        opening = opening if opening in exactly or not letters(opening) else loosely.get(letters(opening), opening)
        fault = next((kind for kind in (ERROR, EMPTY) if kind in each.silences), None)
        conversation = FileConversation(((opening, reply), *later), BLOCKED in each.silences, fault, each.ending)
        bot.replies.setdefault(opening, []).append(conversation)
        if each.message_type:
            bot.types.setdefault(opening, each.message_type)
    for own, bot in bots.items():
        # What was skipped is this chatbot's, unless it is known to be another's.
        others = bots.keys() - {own}
        skipped = [each for each in log.skipped if each.style.strip().lower() not in others]
        causes = {each.where: each.what for each in skipped if each.hides_words}
        bot.unread = [Unread(f"{where} of the log was not wholly read: {what}") for where, what in causes.items()]
        read = (tuple((message or OPENED, reply) for message, reply in each.turns) for each in skipped if each.turns)
        bot.judged_only = tuple(dict.fromkeys(read))
        bot.digest = _digest(bot.replies)
    return list(bots.values()), log.warnings()


def bank_of(where: str, bots: Sequence[FileContents], known: Mapping[str, str], assign_types: AssignTypes) -> LogBank:
    """Each opening message weighs as often as it was sent. `known` has the types of the messages that students send."""
    counts = Counter(message for bot in bots for message, given in bot.replies.items() for _ in given)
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
