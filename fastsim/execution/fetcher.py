"""Fetching the exchanges that a design's runs need. This is the way of one consultation's reply:

1. Missed. A run that needs an answer which its table lacks stops, and names the style, message and sample.
   `runner.py` gathers these misses and calls `AnswerFetcher.fetch_misses`.
2. Fetched. `AnswerFetcher._fetch` asks the counselor for the reply, and then the evaluator for its scores.
3. Cached. `answers/client.py` passes each request to a `fastsim_backends.Caller`, which looks in the user's cache
   before it calls the model, and adds the model's answer to that cache.
4. Stored. The `AnswerIndex` takes both records, and they are written to the result before any run that uses them.
5. Applied. `AnswerIndex.table` makes a new table, the run starts again from day 0, and
   `kernel/rules/consultation.py` adds the scores to the student.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from fastsim.answers.call_options import CallOptions
from fastsim.answers.client import ModelClient, cached
from fastsim.answers.index import AnswerIndex
from fastsim.answers.requests import key_of
from fastsim.answers.scores import read_scores
from fastsim.answers.sources import Identity, model_key
from fastsim.design.design import Design
from fastsim.errors import StoppedError, printable
from fastsim.model.arrays import ANSWERED, Array
from fastsim.results.storage import ResultStorage
from fastsim_backends import Request
from fastsim_cache import Record

Wanted = tuple[int, int, int]
"""A style, a message and a sample."""
LARGE = 100
"""From this many runs of a condition on, a miss fetches all samples of its message, or the rounds would multiply."""


def is_large(design: Design) -> bool:
    return design.runs >= LARGE * len(design.conditions)


def preload(answers: AnswerIndex, cache_dir: Path | None) -> None:
    """Add every whole exchange that the cache holds for the design's messages. A warm sweep then misses nothing."""

    def known(keys: Iterable[str]) -> dict[str, Record]:
        return answers.records | cached((key for key in keys if key not in answers.records), cache_dir)

    reply_keys = {
        style: {
            at: key_of(counselor, style.reply_request(*at))
            for at in style.every_sample()
            if (style.index, *at) not in answers.positions
        }
        for style in answers.requests.values()
        if (counselor := style.source.counselor) is not None
    }
    found = known(key for keys in reply_keys.values() for key in keys.values())
    replies = {
        style: {at: found[key] for at, key in keys.items() if key in found} for style, keys in reply_keys.items()
    }
    evaluation_keys = {style: style.evaluation_keys(own) for style, own in replies.items()}
    found = known(key for keys in evaluation_keys.values() for key in keys.values())
    for style, keys in evaluation_keys.items():
        for at, key in keys.items():
            if key in found:
                with suppress(ValueError):  # an unreadable one becomes a failure if a run needs it
                    answers.add(style.exchange(at[0], replies[style][at], found[key]))
                    answers.remember(replies[style][at])
                    answers.remember(found[key])


class AnswerFetcher:
    """Fetches into one index for a whole sweep. Each public method stores what it fetched before it returns."""

    def __init__(self, store: ResultStorage, answers: AnswerIndex, options: CallOptions) -> None:
        self.store, self.answers, self.options = store, answers, options
        self.client = ModelClient(store.design.connections.values(), options)

    def prepare(self) -> None:
        """Score the replies that were kept for that, and in a large design take whatever the cache already has."""
        kept = [style for style in self.answers.requests.values() if style.source.kept]
        self._fetch_lacking(
            (style.index, *at) for style in kept for at in style.replies_among(self.answers.records.values())
        )
        if is_large(self.store.design):
            preload(self.answers, self.options.cache_dir)
            self.answers.save(self.store.keep)

    def fetch_all(self) -> None:
        self._fetch_lacking(
            (style.index, *at) for style in self.answers.requests.values() for at in style.every_sample()
        )

    def fetch_misses(self, misses: Array) -> None:
        wanted: set[Wanted] = set(map(tuple, misses.tolist()))
        if unanswerable := [entry for entry in wanted if self.answers.requests[entry[0]].source.counselor is None]:
            raise StoppedError(
                "The new deltas lead to a type of message with no stored reply: "
                f"{printable(self.answers.name_messages(unanswerable))}. Name a --counselor to ask, and a new folder."
            )
        if is_large(self.store.design):
            for style, message in {entry[:2] for entry in wanted}:
                wanted.update((style, *at) for at in self.answers.requests[style].every_sample([message]))
        self._fetch_lacking(sorted(wanted))

    def retry_failed(self) -> None:
        """Ask again for what failed. If that gives any answer, the parts that failures touched are run again."""
        self._fetch(
            [(e.style, e.message, e.sample) for e in self.answers.exchanges if e.status != ANSWERED], again=True
        )
        if any(not record.failure for record in self.answers.unsaved.values()):
            table = self.store.design.record[0]
            for part in self.store.parts():
                if self.store.read(table, part, ["failed_consultations"]).to_series().sum():
                    self.store.remove(part)
        self.answers.save(self.store.keep)

    def _fetch_lacking(self, wanted: Iterable[Wanted]) -> None:
        if lacking := [entry for entry in wanted if entry not in self.answers.positions]:
            self._fetch(lacking)
            self.answers.save(self.store.keep)

    def _fetch(self, wanted: list[Wanted], *, again: bool = False) -> None:
        """Get these exchanges into the index. With `again`, they are there already, and what failed is asked anew."""
        answers, goal = self.answers, len(self.answers.positions) + len(wanted)
        replies = {index: style.replies_among(answers.records.values()) for index, style in answers.requests.items()}

        async def ask(
            role: str, model: Identity, request: Request, check: Callable[[str], object] | None = None
        ) -> Record:
            record = answers.records.get(key_of(model, request))
            if record is None or (again and record.failure):
                settings = self.store.design.connections[model_key(role, model)]
                answers.remember(record := await self.client.ask(settings, request, check=check))
            return record

        async def fetch_exchange(entry: Wanted) -> None:
            index, message, sample = entry
            style, reply, evaluation = answers.requests[index], replies[index].get((message, sample)), None
            if style.source.counselor is not None and (reply is None or (again and reply.failure)):
                reply = await ask("counselor", style.source.counselor, style.reply_request(message, sample))
            assert reply is not None, "without a counselor, only stored replies are wanted"
            if not reply.failure:
                request = style.evaluation_request(message, reply)
                evaluation = await ask("evaluator", style.source.evaluator, request, check=read_scores)
            answers.add(style.exchange(message, reply, evaluation))
            if not again:
                self.options.report_progress("answers", len(answers.positions), goal)

        self.client.each(wanted, fetch_exchange, earlier=answers.records.values())
