"""Auditing a product by its chat logs. Where students would send other messages, the logs' own become the bank."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from fastsim.answers.bank import MAX_MESSAGES, MessageBank
from fastsim.answers.chat_logs import ChatLog, read_chat_log
from fastsim.audits.reply_files import FileConversation, Unread, letters, marks_refusal
from fastsim.design.checks import MAX_SAMPLES
from fastsim.errors import InputError, location
from fastsim.model.schema import STUDY_MESSAGE_TYPES

AssignTypes = Callable[[Sequence[str]], Mapping[str, str]]
_ANY_TYPE = "fatigue"
_MOST_STAND_INS, _STAND_IN_WEIGHT = 20, 1e-9
"""With such a weight, a stand-in is all but never drawn for a chatbot that has replies of the type."""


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
        bot.replies.setdefault(opening, []).append(
            FileConversation(((opening, reply), *later), marks_refusal(each.extra))
        )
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
