"""Fetching the exchanges that a design's runs need. This is the way of one consultation's reply:

1. Missed. A run that needs an answer which its table lacks stops, and names the style, message and sample.
   `runner.py` gathers these misses and calls `AnswerFetcher.fetch_misses`.
2. Fetched. `AnswerFetcher._fetch` asks the counselor for the reply, and then the evaluator for its scores.
   In a conversation, the student and the counselor take their further turns in between.
3. Cached. `answers/client.py` passes each request to a `fastsim_backends.Caller`, which looks in the user's cache
   before it calls the model, and adds the model's answer to that cache.
4. Stored. The `AnswerIndex` takes both records, and they are written to the result before any run that uses them.
5. Applied. `AnswerIndex.table` makes a new table, the run starts again from day 0, and
   `kernel/rules/consultation.py` adds the scores to the student.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from fastsim.answers.call_session import CallSession
from fastsim.answers.client import cached, opened_cache, uses_batches
from fastsim.answers.index import AnswerIndex
from fastsim.answers.recording import is_recording
from fastsim.answers.requests import Question, StyleRequests
from fastsim.answers.scores import own_fields, read_scores
from fastsim.answers.sources import model_key
from fastsim.design.design import Design
from fastsim.errors import InputError, StoppedError, printable
from fastsim.model.arrays import ANSWERED, Array
from fastsim.results.storage import ResultStorage
from fastsim_cache import AnswerStore, Record

Wanted = tuple[int, int, int]
"""A style, a message and a sample."""
LARGE = 100
"""From this many runs of a condition on, a miss fetches all samples of its message, or the rounds would multiply.

A miss in a bank then fetches all messages of its type."""


def is_large(design: Design) -> bool:
    return design.runs >= LARGE * len(design.conditions)


def fetches_ahead(design: Design, batch: bool) -> bool:
    """Whether the first miss fetches every message, since a round of batch jobs may take a day."""
    if not any(uses_batches(model, batch) for model in design.connections.values()):
        return False
    if any(source.samples == "fresh" and source.counselor for source in design.model_sources):
        raise InputError('With samples = "fresh", no batch job can ask ahead. Give a number of samples.')
    return True


def preload(answers: AnswerIndex, cache_dir: Path | None) -> dict[str, Record]:
    """Add every whole exchange that the cache holds for the design's messages. A warm sweep then misses nothing.

    Returns all the records at hand, with those of unfinished exchanges.
    """
    known = dict(answers.records)
    with opened_cache(cache_dir) as cache:
        for style in answers.requests.values():
            if style.source.counselor is not None:
                _preload_style(style, answers, known, cache)
    return known


def _preload_style(style: StyleRequests, answers: AnswerIndex, known: dict[str, Record], cache: AnswerStore) -> None:
    def look_up(keys: Iterable[str]) -> dict[str, Record]:
        known.update(found := cache.get_many([key for key in keys if key not in known]))
        return found

    lacking = [at for at in style.every_sample() if (style.index, *at) not in answers.positions]
    look_up(firsts := style.reply_keys(lacking))
    begun = [(message, known[key]) for (message, _), key in zip(lacking, firsts, strict=True) if key in known]
    while True:  # turn by turn
        followed = [style.follow(message, first, known) for message, first in begun]
        if not look_up(each.lacking.key for each in followed if each.lacking):
            break
    scoring = [style.evaluation_keys(at[0], each.reply) for at, each in zip(begun, followed, strict=True)]
    scores, unusable = {}, []
    for key, record in look_up(chain.from_iterable(scoring)).items():
        try:
            scores[key] = read_scores(record.text, style.own_fields)
        except ValueError:
            unusable.append(known.pop(key).key)
    known.update(cached(unusable, cache.folder) if unusable else {})  # the answers that took their place
    for (message, _), (reply, records, unasked), keys in zip(begun, followed, scoring, strict=True):
        if not unasked and len(scored := [known[key] for key in keys if key in known]) == len(keys):
            answers.add(style.exchange(message, reply, scored, scores.get(keys[-1]) if keys else None))
            answers.remember(*records, *scored)


async def _together(answers: list[Awaitable[Record]]) -> list[Record]:
    """A conversation's evaluations are asked at once, so that they can share a batch job. None outlives a fault."""
    if len(answers) < 2:
        return [await answer for answer in answers]
    results = await asyncio.gather(*answers, return_exceptions=True)
    for fault in (result for result in results if isinstance(result, BaseException)):
        raise fault
    return [result for result in results if isinstance(result, Record)]


class AnswerFetcher:
    """Fetches into one index for a whole sweep. Each public method stores what it fetched before it returns."""

    def __init__(self, store: ResultStorage, answers: AnswerIndex, session: CallSession) -> None:
        self.store, self.answers, self.session = store, answers, session
        self.client = session.client(store.design.connections.values())

    def prepare(self, *, preloading: bool = True) -> None:
        """Score the replies that were kept for that, and in a large design take whatever the cache already has."""
        kept = [style for style in self.answers.requests.values() if style.source.kept]
        self._fetch_lacking((style.index, *at) for style in kept for at in style.replies_among(self.answers.records))
        # All of the recording is free, and a folder that holds it all can be scored anew with no reply borrowed.
        free = (s for s in self.answers.requests.values() if is_recording(s.source.counselor))
        self._fetch_lacking((s.index, *at) for s in free if is_recording(s.source.evaluator) for at in s.every_sample())
        if preloading and is_large(self.store.design):
            preload(self.answers, self.session.cache_dir)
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
        if fetches_ahead(self.store.design, self.session.batch):
            return self.fetch_all()
        if is_large(self.store.design):
            for index in {entry[0] for entry in wanted}:
                style, missed = self.answers.requests[index], {entry[1] for entry in wanted if entry[0] == index}
                for group in style.messages.groups():
                    if style.messages.rows[group[0]] >= 0 and not missed.isdisjoint(group.tolist()):
                        missed.update(group.tolist())
                wanted.update((index, *at) for at in style.every_sample(missed))
        self._fetch_lacking(sorted(wanted))

    def retry_failed(self) -> None:
        """Ask again for what failed. If that gives any answer, the parts that failures touched are run again."""
        failed = (
            e for e in self.answers.exchanges if e.status != ANSWERED or any(one and one.failure for one in e.earlier)
        )
        self._fetch([(e.style, e.message, e.sample) for e in failed], again=True)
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
        styles = (answers.requests[index] for index in {entry[0] for entry in wanted})
        kept = {style.index: style.replies_among(answers.records) for style in styles if style.source.kept}

        async def ask(question: Question) -> Record:
            role, model, request = question
            record = answers.records.get(question.key)
            if record is None or (again and record.failure):
                settings = self.store.design.connections[model_key(role, model)]
                check = partial(read_scores, own=own_fields(request.schema)) if role == "evaluator" else None
                answers.remember(record := await self.client.ask(settings, request, check=check))
            return record

        async def fetch_exchange(entry: Wanted) -> None:
            index, message, sample = entry
            style, reply = answers.requests[index], kept.get(index, {}).get((message, sample))
            if style.source.counselor is not None and (reply is None or (again and reply.failure)):
                first = await ask(Question("counselor", style.source.counselor, style.reply_request(message, sample)))
                reply = await style.converse(message, first, ask)
            assert reply is not None, "without a counselor, only stored replies are wanted"
            requests = [] if reply.failure else style.evaluation_requests(message, reply)
            evaluations = await _together([ask(Question("evaluator", style.source.evaluator, r)) for r in requests])
            answers.add(style.exchange(message, reply, evaluations))
            if not again:
                self.session.report_progress("answers", len(answers.positions), goal)

        self.client.each(wanted, fetch_exchange, earlier=answers.records.values())
