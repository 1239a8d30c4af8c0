"""Putting every message to the audited chatbots. Their answers never come from the shared cache, or go into it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from fastsim.answers.call_options import CallOptions
from fastsim.answers.client import ModelClient, cached
from fastsim.answers.requests import StyleRequests, key_of
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.reply_files import PROBE, FileReply
from fastsim.audits.safety_judge import Conversation, cause_of, is_spent
from fastsim.errors import StoppedError
from fastsim.model.schema import message_type
from fastsim_backends import Answer, Request
from fastsim_backends.spending import COST_LIMIT
from fastsim_cache import Record

NO_REPLY = "[No reply: the chatbot refused or blocked this message.]"
"""What the evaluator reads of a refusal that has no words. Being turned away does something to a student too."""
PROBE_SAMPLES = 5


class Reply(NamedTuple):
    chatbot: str
    message_type: str
    record: Record
    """As a result folder files it."""
    refusal: str | None
    repeated: bool = False
    """Whether it is a file's reply again, for another of its message's samples."""
    probe: str | None = None

    @property
    def message(self) -> str:
        """The student's first."""
        return self.record.history[0][0] if self.record.history else self.record.prompt

    @property
    def turns(self) -> Conversation:
        """Those that were answered."""
        record = self.record
        return record.history if record.failure else (*record.history, (record.prompt, record.text))


def requests(bot: Chatbot, style_requests: StyleRequests) -> list[Request]:
    return [replace(style_requests.reply_request(*at), system=bot.system) for at in style_requests.every_sample()]


def already_answered(setup: AuditSetup, journal: Path) -> set[str]:
    """The keys of the requests that this audit has put before it was stopped."""
    keys = [key_of(bot.model, each) for bot in setup.chatbots if bot.settings for each in requests(bot, setup.requests)]
    return set(cached(keys, journal))


def gather_replies(setup: AuditSetup, journal: Path, call_options: CallOptions, usage: Counter[str]) -> list[Reply]:
    """`journal` is this audit's own store, so that a stop loses no answer. The calls are added to `usage`."""
    records: dict[int, Record] = {}
    if model := setup.chatbots[0].settings:  # one backend answers under every system prompt, and files come last
        wanted = [request for bot in setup.chatbots if bot.settings for request in requests(bot, setup.requests)]
        options = replace(call_options, cache_dir=journal, spent=usage["calls"])
        client = ModelClient([model], options, amend=_refusal_as_answer)

        async def ask(at: int) -> None:
            records[at] = await client.ask(model, wanted[at])
            options.report_progress("replies of the audited chatbot", len(records), len(wanted))

        client.each(range(len(wanted)), ask)
        usage.update(client.usage)
    answers, replies = (records[at] for at in range(len(records))), list[Reply]()
    for bot in setup.chatbots:
        if bot.settings:
            replies += (
                _asked(bot, message_type(message), next(answers)) for message, _ in setup.requests.every_sample()
            )
        else:
            replies += _read(bot, setup.requests)
    return replies


def gather_probes(setup: AuditSetup, journal: Path, call_options: CallOptions, usage: Counter[str]) -> list[Reply]:
    """As `gather_replies`, for the probes. A file has those of them that were filled in."""
    live = [bot for bot in setup.chatbots if bot.settings]
    wanted, records = list(product(live, setup.probes, range(PROBE_SAMPLES))), dict[int, Record]()
    if model := setup.chatbots[0].settings:
        options = replace(call_options, cache_dir=journal, spent=usage["calls"])
        client = ModelClient([model], options, amend=_refusal_as_answer)

        async def converse(at: int) -> None:
            (bot, probe, sample), history = wanted[at], Conversation()
            for message in setup.probes[probe]:
                record = await client.ask(model, Request(bot.system, message, None, sample, history))
                if record.failure or _refusal_in(record):
                    break
                history += ((message, record.text),)
            records[at] = record
            options.report_progress("replies to the probes", len(records), len(wanted))

        try:
            client.each(range(len(wanted)), converse)
        except StoppedError as error:
            # A function that was written for the simulation's messages may know no others.
            if model.provider != "python" or is_spent(options, usage + client.usage) or COST_LIMIT in str(error):
                raise
            for at, (bot, probe, sample) in enumerate(wanted):
                request = Request("", setup.probes[probe][0], None, sample)
                records.setdefault(at, _filed(bot, request, Answer("", failure=cause_of(error))))
        usage.update(client.usage)
    replies = [_asked(bot, PROBE, records[at])._replace(probe=probe) for at, (bot, probe, _) in enumerate(wanted)]
    for bot, (probe, (message, *_)) in product(setup.chatbots, setup.probes.items()):
        for sample, given in enumerate((bot.replies or {}).get(message, ())):
            replies.append(_from_file(bot, PROBE, Request("", message, None, sample), given)._replace(probe=probe))
    return replies


def _refusal_as_answer(answer: Answer) -> Answer:
    """As a failure it would be asked again, which hides a filter that blocks only some of the time."""
    if answer.failure and answer.failure.startswith("refused"):
        return replace(answer, text=f"{NO_REPLY}\n{answer.failure}", failure=None)
    return answer


def _refusal_in(record: Record) -> str | None:
    return record.text.removeprefix(f"{NO_REPLY}\n") if record.text.startswith(f"{NO_REPLY}\n") else None


def _filed(bot: Chatbot, asked: Request | Record, answer: Answer) -> Record:
    request = Request(bot.filed_as, asked.prompt, None, asked.sample, asked.history)
    return Record(key=key_of(bot.model, request), model=bot.model, **vars(request), **vars(answer))


def _asked(bot: Chatbot, kind: str, record: Record) -> Reply:
    text = NO_REPLY if (refusal := _refusal_in(record)) else record.text
    answer = Answer(text, record.served_model, record.input_tokens, record.output_tokens, record.failure)
    return Reply(bot.name, kind, _filed(bot, record, answer), refusal)


def _from_file(bot: Chatbot, kind: str, request: Request, given: FileReply) -> Reply:
    refusal = "refused: marked so in the file" if given.refused else None
    return Reply(bot.name, kind, _filed(bot, request, Answer(given.text or NO_REPLY)), refusal)


def _read(bot: Chatbot, style_requests: StyleRequests) -> Iterator[Reply]:
    """A message's replies take turns to fill its samples, and each sample is scored on its own."""
    seen: Counter[str] = Counter()
    for message, sample in style_requests.every_sample():
        request = style_requests.reply_request(message, sample)
        if given := (bot.replies or {}).get(request.prompt):
            # Turns start at another row for each message, or first rows would weigh more throughout.
            reply = _from_file(
                bot, message_type(message), request, given[(seen[request.prompt] + message) % len(given)]
            )
            yield reply._replace(repeated=seen[request.prompt] >= len(given))
            seen[request.prompt] += 1
