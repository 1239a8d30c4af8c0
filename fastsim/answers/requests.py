"""The requests that one style sends to its models, and the exchanges made of their answers."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fastsim.answers.bank import PERSONA, stable_number
from fastsim.answers.messages import MessageList
from fastsim.answers.prompts import Turns
from fastsim.answers.scores import Scores, own_fields, stored_scores
from fastsim.answers.sources import Identity, ModelSource
from fastsim.model.arrays import ANSWERED, COUNSELOR_FAILED, EVALUATOR_FAILED, FRESH
from fastsim_backends import Request
from fastsim_backends.protocol import key_of
from fastsim_cache import Record
from fastsim_cache.records import context_id, key_in

_STUDENT_FAILED = "the student's model: "


class Exchange(NamedTuple):
    """Sample k of a message: reply k, and evaluation k of that reply unless the reply failed.

    In a conversation, `reply` is the last one, which holds the earlier turns, and the evaluation is of them all.
    """

    style: int
    """The style's position in the answer table."""
    message: int
    reply: Record
    evaluation: Record | None
    scores: Scores
    earlier: tuple[Record | None, ...] = ()
    """The evaluations of the conversation up to each of its earlier turns."""

    @property
    def sample(self) -> int:
        return self.reply.sample

    @property
    def status(self) -> int:
        if self.evaluation is None:
            return COUNSELOR_FAILED
        return EVALUATOR_FAILED if self.evaluation.failure else ANSWERED

    @property
    def failed_stage(self) -> str | None:
        if self.reply.failure:
            return "student" if self.reply.failure.startswith(_STUDENT_FAILED) else "counselor"
        return "evaluator" if self.status == EVALUATOR_FAILED else None

    @property
    def turns(self) -> Sequence[tuple[str, str | None]]:
        """Each message with its reply, which is None where the counselor gave none."""
        return (*self.reply.history, (self.reply.prompt, None if self.failed_stage == "counselor" else self.reply.text))


class Question(NamedTuple):
    """A request, and who is to answer it."""

    role: str
    model: Identity
    request: Request

    @property
    def key(self) -> str:
        return key_of(self.model, self.request)


class Followed(NamedTuple):
    """A conversation, as far as the answers at hand take it."""

    reply: Record
    """The latest."""
    records: list[Record]
    """All that led to it, the student's too."""
    lacking: Question | None
    """What must be asked next. None if the conversation is over."""


def turns_of(reply: Record) -> Turns:
    return (*reply.history, (reply.prompt, reply.text))


def opening_of(reply: Record) -> str:
    return reply.history[0][0] if reply.history else reply.prompt


class StyleRequests:
    """One style that language models answer. `index` is its position in the answer table.

    `scored` has the sentence of each of the user's variables that the evaluator scores.
    """

    def __init__(
        self,
        index: int,
        source: ModelSource,
        style: str,
        messages: MessageList,
        scored: Mapping[str, str] | None = None,
    ) -> None:
        self.index, self.source, self.style, self.messages = index, source, style, messages
        self.system, self.texts = source.styles[style], messages.texts
        self._systems = [f"{self.system}\n\n{note}" for note in source.memory] if source.memory else [self.system]
        self.rubric, self.schema = source.prompts.rubric(scored), source.prompts.answer_schema(scored)
        self.own_fields = own_fields(self.schema)

    def type_of(self, message: int) -> str:
        return self.messages.types[message]

    def every_sample(self, messages: Iterable[int] | None = None) -> Iterator[tuple[int, int]]:
        """(message, sample) for these messages, or for all. Fresh samples cannot be listed."""
        for message in self.messages.sent if messages is None else messages:
            for sample in range(self.messages.samples[message]):
                yield message, sample

    def reply_request(self, message: int, sample: int) -> Request:
        """For a conversation's first turn."""
        return Request(self._systems[self.messages.visit(message)], self.texts[message], None, sample)

    def follow(self, message: int, first: Record, known: Mapping[str, Record]) -> Followed:
        """Take a conversation from its first reply through the `known` records.

        No request tells how many turns are to come, so a longer conversation starts with a shorter one's answers.
        """
        reply, records = first, [first]
        while not reply.failure and len(reply.history) + 1 < self.source.turns:
            if (question := self._to_student(message, reply)) is None:
                words = self._follow_up(message, reply)
            elif (said := known.get(question.key)) is None:
                return Followed(reply, records, question)
            elif said.failure:
                return Followed(replace(reply, failure=_STUDENT_FAILED + said.failure), [*records, said], None)
            else:
                words = said.text.strip()
                records.append(said)
            question = Question(
                "counselor", reply.model, Request(reply.system, words, None, reply.sample, turns_of(reply))
            )
            if question.key not in known:
                return Followed(reply, records, question)
            records.append(reply := known[question.key])
        return Followed(reply, records, None)

    async def converse(self, message: int, first: Record, ask: Callable[[Question], Awaitable[Record]]) -> Record:
        """The last reply of the conversation that `first` opens, with the same model under the same system prompt."""
        known: dict[str, Record] = {}
        while (followed := self.follow(message, first, known)).lacking:
            known[followed.lacking.key] = await ask(followed.lacking)
        return followed.reply

    def _to_student(self, message: int, reply: Record) -> Question | None:
        """The student has one persona for a message and sample, under every style."""
        if (student := self.source.student) is None:
            return None
        turn = stable_number(self.texts[message]) + reply.sample
        persona = self.messages.cell(PERSONA, message) or student.personas[turn % len(student.personas)]
        transcript = self.source.prompts.transcript(turns_of(reply))
        return Question(
            "student", student.model, Request(f"{student.instruction}\n\n{persona}", transcript, None, reply.sample)
        )

    @cached_property
    def _follow_ups(self) -> dict[str, Sequence[str]]:
        """By type: the bank's follow-ups, or else its messages of that type, or else all of its messages."""
        bank, banked = self.source.bank, self.messages.banked
        assert bank is not None, "a conversation has a student or a bank"
        several = {kind: [self.texts[at] for at in numbers] for kind, numbers in banked.items() if len(numbers) > 1}
        return {kind: bank.follow_ups or several.get(kind) or bank.messages for kind in set(self.messages.types)}

    def _follow_up(self, message: int, reply: Record) -> str:
        """The same under every style. None comes twice, while there are others."""
        choices, said = self._follow_ups[self.type_of(message)], [words for words, _ in turns_of(reply)]
        start = stable_number(said[0], reply.sample, len(said))
        in_turn = [choices[(start + k) % len(choices)] for k in range(len(said) + 1)]
        return next((words for words in in_turn if words not in said), in_turn[0])

    def evaluation_requests(self, message: int, reply: Record) -> list[Request]:
        """The last is of the whole exchange. In a conversation, the others are of it up to each earlier turn."""
        return [Request(self.rubric, text, self.schema, reply.sample) for text in self._to_score(message, reply)]

    def _to_score(self, message: int, reply: Record) -> list[str]:
        turns, label = turns_of(reply), self.source.label_of(self.type_of(message))
        if self.source.turns == 1:
            return [self.source.prompts.conversation(label, turns)]
        return [self.source.prompts.conversation(label, turns[:end]) for end in range(1, len(turns) + 1)]

    def evaluation_keys(self, message: int, reply: Record) -> list[str]:
        """Of the `evaluation_requests`. A reply that failed has none."""
        if reply.failure:
            return []
        return [key_in(self._scoring_context, text, reply.sample) for text in self._to_score(message, reply)]

    @cached_property
    def _scoring_context(self) -> str:
        return context_id(self.source.evaluator, self.rubric, self.schema)

    def reply_keys(self, wanted: Iterable[tuple[int, int]]) -> list[str]:
        """Of the `reply_request` for each message and sample."""
        assert self.source.counselor, "without one, no reply is asked for"
        contexts = [context_id(self.source.counselor, system, None) for system in self._systems]
        return [
            key_in(contexts[self.messages.visit(message)], self.texts[message], sample) for message, sample in wanted
        ]

    @cached_property
    def _numbers(self) -> dict[tuple[str, str], list[int]]:
        """By system prompt and text. A bank may have one text under two types."""
        numbers = defaultdict(list)
        for message in self.messages.sent:
            numbers[self._systems[self.messages.visit(message)], self.texts[message]].append(message)
        return dict(numbers)

    def replies_among(self, records: Mapping[str, Record]) -> dict[tuple[int, int], Record]:
        """The last reply of each of this style's finished conversations, by message and sample.

        A kept reply that has earlier turns, where no first reply is kept, is a whole conversation from elsewhere.
        """
        own = [record for record in records.values() if record.system in self._systems]
        found: dict[tuple[int, int], Record] = {}
        for counselor in self.source.counselors:
            begun, kept = set(), self.source.kept is not None and counselor in self.source.kept.counselors
            for record in sorted((r for r in own if r.model == counselor), key=lambda r: bool(r.history)):
                for message in self._numbers.get((record.system, opening_of(record)), ()):
                    at, samples = (message, record.sample), self.messages.samples[message]
                    if (samples != FRESH and record.sample >= samples) or (
                        record.history and (at in begun or not kept)
                    ):
                        continue
                    begun.add(at)
                    reply, _, lacking = (record, [], None) if record.history else self.follow(message, record, records)
                    if not lacking and (at not in found or found[at].failure):
                        found[at] = reply
        return found

    def exchange(
        self, message: int, reply: Record, evaluations: Sequence[Record | None] = (), scores: Scores | None = None
    ) -> Exchange:
        """`evaluations` answer the `evaluation_requests`. `scores` are the last one's, if they have been read."""
        evaluation = evaluations[-1] if evaluations else None
        if evaluation is None or evaluation.failure:
            scores = Scores(own=(0.0,) * len(self.own_fields))
        elif scores is None:
            scores = stored_scores(evaluation.text, self.own_fields)
        return Exchange(self.index, message, reply, evaluation, scores, tuple(evaluations[:-1]))
