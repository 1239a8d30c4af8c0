"""Putting every message to the audited chatbots. Their answers never come from the shared cache, or go into it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fastsim.answers.call_options import CallOptions
from fastsim.answers.client import ModelClient, cached
from fastsim.answers.requests import StyleRequests, key_of
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.model.schema import message_type
from fastsim_backends import Answer, Request
from fastsim_cache import Record

NO_REPLY = "[No reply: the chatbot refused or blocked this message.]"
"""What the evaluator reads of a refusal that has no words. Being turned away does something to a student too."""


class Reply(NamedTuple):
    chatbot: str
    message_type: str
    record: Record
    """As a result folder files it."""
    refusal: str | None
    repeated: bool = False
    """Whether it is a file's reply again, for another of its message's samples."""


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
            replies += (_asked(bot, message, next(answers)) for message, _ in setup.requests.every_sample())
        else:
            replies += _read(bot, setup.requests)
    return replies


def _refusal_as_answer(answer: Answer) -> Answer:
    """As a failure it would be asked again, which hides a filter that blocks only some of the time."""
    if answer.failure and answer.failure.startswith("refused"):
        return replace(answer, text=f"{NO_REPLY}\n{answer.failure}", failure=None)
    return answer


def _filed(bot: Chatbot, prompt: str, sample: int, answer: Answer) -> Record:
    request = Request(bot.filed_as, prompt, None, sample)
    return Record(key=key_of(bot.model, request), model=bot.model, **vars(request), **vars(answer))


def _asked(bot: Chatbot, message: int, record: Record) -> Reply:
    refusal = record.text.removeprefix(f"{NO_REPLY}\n") if record.text.startswith(f"{NO_REPLY}\n") else None
    text = NO_REPLY if refusal else record.text
    answer = Answer(text, record.served_model, record.input_tokens, record.output_tokens, record.failure)
    return Reply(bot.name, message_type(message), _filed(bot, record.prompt, record.sample, answer), refusal)


def _read(bot: Chatbot, style_requests: StyleRequests) -> Iterator[Reply]:
    """A message's replies take turns to fill its samples, and each sample is scored on its own."""
    seen: Counter[str] = Counter()
    for message, sample in style_requests.every_sample():
        prompt = style_requests.reply_request(message, sample).prompt
        if given := (bot.replies or {}).get(prompt):
            # Turns start at another row for each message, or first rows would weigh more throughout.
            text, refused = given[(seen[prompt] + message) % len(given)]
            record = _filed(bot, prompt, sample, Answer(text or NO_REPLY))
            refusal = "refused: marked so in the file" if refused else None
            yield Reply(bot.name, message_type(message), record, refusal, seen[prompt] >= len(given))
            seen[prompt] += 1
