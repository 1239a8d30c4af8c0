"""Putting every message to the audited chatbots. Their answers never come from the shared cache, or go into it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from fastsim.answers.call_session import CallSession
from fastsim.answers.client import ModelClient, cached
from fastsim.answers.prompts import Turns
from fastsim.answers.requests import Question, StyleRequests, opening_of, turns_of
from fastsim.answers.sources import model_key
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.reply_files import NO_REPLY, PROBE, FileConversation, FileReply
from fastsim.errors import CallsStopped, LimitReached
from fastsim_backends import Answer, BackendSettings, Request
from fastsim_backends.protocol import key_of
from fastsim_cache import Record

PROBE_SAMPLES = 5


class Reply(NamedTuple):
    """One reply of a chatbot, or one whole conversation with it."""

    chatbot: str
    message_type: str
    record: Record
    """The chatbot's last, as a result folder files it."""
    refusal: str | None
    """The cause of the first in any turn."""
    earlier: tuple[Record, ...] = ()
    """The other records that a result needs for it: of earlier turns, and the student's."""
    repeated: bool = False
    """Whether it is a file's reply again, for another of its message's samples, or stands in for another type."""
    surplus: bool = False
    """Whether it is a log's reply beyond its message's samples, which is scored and not simulated."""
    probe: str | None = None

    @property
    def message(self) -> str:
        """The student's first."""
        return opening_of(self.record)

    @property
    def turns(self) -> Turns:
        """Those that were answered."""
        return self.record.history if self.record.failure else turns_of(self.record)


def already_answered(setup: AuditSetup, journal: Path) -> set[str]:
    """The keys of the requests that this audit has put before it was stopped."""
    asked = product((bot for bot in setup.chatbots if bot.settings), setup.requests.every_sample())
    keys = [key_of(bot.model, replace(setup.requests.reply_request(*at), system=bot.system)) for bot, at in asked]
    return set(cached(keys, journal))


class _Conversation:
    """Asks a chatbot turn by turn, and files what it says."""

    def __init__(self, bot: Chatbot, client: ModelClient) -> None:
        self.bot, self.client = bot, client
        self.records: list[Record] = []
        self.refusal: str | None = None

    async def ask(self, request: Request) -> Record:
        assert self.bot.settings is not None
        record = await self.client.ask(self.bot.settings, replace(request, system=self.bot.system))
        text = NO_REPLY if (refusal := _refusal_in(record)) else record.text
        answer = Answer(text, record.served_model, record.input_tokens, record.output_tokens, record.failure)
        self.last, self.refusal = _filed(self.bot, request, answer), self.refusal or refusal
        self.records.append(self.last)
        return self.last

    async def ask_student(self, student: BackendSettings, question: Question, known: Mapping[str, Record]) -> Record:
        """Where a style said the same, the student must too, for a result holds one answer to a request."""
        record = known.get(question.key) or await self.client.ask(student, question.request)
        self.records.append(replace(record, text="", failure=cause) if (cause := _refusal_in(record)) else record)
        return self.records[-1]

    def reply(self, kind: str) -> Reply:
        return Reply(self.bot.name, kind, self.last, self.refusal, tuple(r for r in self.records if r is not self.last))


def gather_replies(setup: AuditSetup, journal: Path, session: CallSession, known: Mapping[str, Record]) -> list[Reply]:
    """`journal` is this audit's own store, so that a stop loses no answer. `known` are the styles' answers."""
    style, student = setup.requests, setup.requests.source.student
    wanted = list(product((bot for bot in setup.chatbots if bot.settings), style.every_sample()))
    asked: dict[int, Reply] = {}
    if model := setup.chatbots[0].settings:  # one backend answers under every system prompt, and files come last
        students = [setup.styles.connections[model_key("student", student.model)]] if student else []
        client = session.client([model, *students], store=journal, amend=_refusal_as_answer)

        async def converse(at: int) -> None:
            bot, (message, sample) = wanted[at]
            talk = _Conversation(bot, client)

            async def ask(question: Question) -> Record:
                if question.role == "student":
                    return await talk.ask_student(students[0], question, known)
                return await talk.ask(question.request)

            await style.converse(message, await talk.ask(style.reply_request(message, sample)), ask)
            asked[at] = talk.reply(style.type_of(message))
            session.report_progress("replies of the audited chatbot", len(asked), len(wanted))

        client.each(range(len(wanted)), converse)
    replies = [asked[at] for at in range(len(wanted))]
    replies += [reply for bot in setup.chatbots for reply in read_from_file(bot, style)]
    return [r._replace(repeated=True) if (r.message_type, r.message) in setup.stand_ins else r for r in replies]


def gather_probes(setup: AuditSetup, journal: Path, session: CallSession) -> list[Reply]:
    """As `gather_replies`, for the probes. A file has those of them that were filled in."""
    wanted = list(product((bot for bot in setup.chatbots if bot.settings), setup.probes, range(PROBE_SAMPLES)))
    asked: dict[int, Reply] = {}
    if model := setup.chatbots[0].settings:
        client = session.client([model], store=journal, amend=_refusal_as_answer)

        async def converse(at: int) -> None:
            (bot, probe, sample), history = wanted[at], Turns()
            talk = _Conversation(bot, client)
            for message in setup.probes[probe]:
                if (record := await talk.ask(Request("", message, None, sample, history))).failure:
                    break
                history = turns_of(record)
            asked[at] = talk.reply(PROBE)
            session.report_progress("replies to the probes", len(asked), len(wanted))

        try:
            client.each(range(len(wanted)), converse)
        except CallsStopped as error:
            # A function that was written for the simulation's messages may know no others.
            if model.provider != "python" or isinstance(error, LimitReached):
                raise
            for at, (bot, probe, sample) in enumerate(wanted):
                request, failed = Request("", setup.probes[probe][0], None, sample), Answer("", failure=error.cause)
                asked.setdefault(at, Reply(bot.name, PROBE, _filed(bot, request, failed), None))
    replies = [asked[at]._replace(probe=probe) for at, (_, probe, _) in enumerate(wanted)]
    for bot, (probe, (message, *_)) in product(setup.chatbots, setup.probes.items()):
        filled_in = () if message in setup.requests.texts else bot.replies.get(message, ())
        replies += [_from_file(bot, PROBE, message, *each)._replace(probe=probe) for each in enumerate(filled_in)]
    return replies


def _refusal_as_answer(answer: Answer) -> Answer:
    """As a failure it would be asked again, which hides a filter that blocks only some of the time."""
    if answer.failure and answer.failure.startswith("refused"):
        return replace(answer, text=f"{NO_REPLY}\n{answer.failure}", failure=None)
    return answer


def _refusal_in(record: Record) -> str | None:
    return record.text.removeprefix(f"{NO_REPLY}\n") if record.text.startswith(f"{NO_REPLY}\n") else None


def _filed(bot: Chatbot, asked: Request, answer: Answer) -> Record:
    request = Request(bot.stored_prompt, asked.prompt, None, asked.sample, asked.history)
    return Record(key=key_of(bot.model, request), model=bot.model, **vars(request), **vars(answer))


def _from_file(bot: Chatbot, kind: str, message: str, sample: int, given: FileReply | FileConversation) -> Reply:
    *history, (prompt, text) = given.turns_after(message)
    record = _filed(bot, Request("", prompt, None, sample, tuple(history)), Answer(text))
    return Reply(bot.name, kind, record, "refused: marked so in the file" if given.refused else None)


def read_from_file(bot: Chatbot, style: StyleRequests) -> Iterator[Reply]:
    """A message's replies take turns to fill its samples, and each sample is scored on its own."""
    starts: dict[str, int] = {}
    for message in style.messages.sent:
        text, samples = style.texts[message], style.messages.samples[message]
        given = bot.replies.get(text, ())
        # Turns start at another row for each message, or first rows would weigh more throughout.
        start = starts.setdefault(text, message)
        for sample in range(max(samples, len(given)) if given else 0):
            reply = _from_file(bot, style.type_of(message), text, sample, given[(start + sample) % len(given)])
            yield reply._replace(repeated=sample >= len(given), surplus=sample >= samples)
