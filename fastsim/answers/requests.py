"""The requests that one style sends to its counselor and evaluator, and the exchanges made of their answers."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fastsim.answers.scores import Scores, read_scores
from fastsim.answers.sources import ModelSource
from fastsim.model.arrays import ANSWERED, COUNSELOR_FAILED, EVALUATOR_FAILED, FRESH
from fastsim.model.schema import message_type
from fastsim_backends import Request
from fastsim_cache import Record, answer_key


class Exchange(NamedTuple):
    """Sample k of a message: reply k, and evaluation k of that reply unless the reply failed."""

    style: int
    """The style's position in the answer table."""
    message: int
    reply: Record
    evaluation: Record | None
    scores: Scores

    @property
    def sample(self) -> int:
        return self.reply.sample

    @property
    def status(self) -> int:
        if self.evaluation is None:
            return COUNSELOR_FAILED
        return EVALUATOR_FAILED if self.evaluation.failure else ANSWERED


def key_of(model: dict[str, object], request: Request) -> str:
    return answer_key(model, request.system, request.prompt, request.schema, request.sample, request.history)


class StyleRequests:
    """One style that language models answer. `index` is its position in the answer table."""

    def __init__(self, index: int, source: ModelSource, style: str, messages: int) -> None:
        self.index, self.source, self.style = index, source, style
        self.system = source.styles[style]
        self.texts = [source.prompts.message(message) for message in range(messages)]
        self._rubric, self._schema = source.prompts.rubric(), source.prompts.answer_schema()

    def every_sample(self, messages: Iterable[int] | None = None) -> Iterator[tuple[int, int]]:
        """(message, sample) for these messages, or for all. Fresh samples cannot be listed."""
        for message in range(len(self.texts)) if messages is None else messages:
            yield from ((message, sample) for sample in range(self.source.samples_of(message)))

    def reply_request(self, message: int, sample: int) -> Request:
        return Request(self.system, self.texts[message], None, sample)

    def evaluation_request(self, message: int, reply: Record) -> Request:
        prompt = self.source.prompts.exchange(self.source.label_of(message_type(message)), reply.prompt, reply.text)
        return Request(self._rubric, prompt, self._schema, reply.sample)

    def replies_among(self, records: Iterable[Record]) -> dict[tuple[int, int], Record]:
        """This style's replies, by message and sample."""
        numbers = {text: message for message, text in enumerate(self.texts)}
        own = [record for record in records if record.system == self.system and record.prompt in numbers]
        found: dict[tuple[int, int], Record] = {}
        for counselor in self.source.counselors:
            for record in own:
                message = numbers[record.prompt]
                samples = self.source.samples_of(message)
                if record.model == counselor and (samples == FRESH or record.sample < samples):
                    earlier = found.get((message, record.sample))
                    if earlier is None or earlier.failure:
                        found[message, record.sample] = record
        return found

    def exchange(self, message: int, reply: Record, evaluation: Record | None) -> Exchange:
        scores = read_scores(evaluation.text) if evaluation and not evaluation.failure else Scores()
        return Exchange(self.index, message, reply, evaluation, scores)

    def evaluation_keys(self, replies: Mapping[tuple[int, int], Record]) -> dict[tuple[int, int], str]:
        evaluator = self.source.evaluator
        return {
            at: key_of(evaluator, self.evaluation_request(at[0], reply))
            for at, reply in replies.items()
            if not reply.failure
        }
