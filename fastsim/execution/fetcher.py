"""Keeps a design's answer index filled, and writes every answer to the store before any run that used it."""

from collections.abc import Iterable

from fastsim.answers.call_options import CallOptions
from fastsim.answers.client import ModelClient, Wanted, fetch, preload
from fastsim.answers.index import AnswerIndex
from fastsim.answers.scores import Scores, warn_if_degenerate
from fastsim.design.design import Design
from fastsim.errors import InputError, StoppedError, printable
from fastsim.model.arrays import ANSWERED, Array
from fastsim.results.storage import ResultStorage

LARGE = 100
"""From this many runs of a condition on, a miss fetches all samples of its message, or the rounds would multiply."""


def is_large(design: Design) -> bool:
    return design.runs >= LARGE * len(design.conditions)


def refuse_fresh(design: Design) -> None:
    if any(source.samples == "fresh" for source in design.model_sources):
        raise InputError(
            'With samples = "fresh", the answers cannot be fetched ahead, and workers never call a model. '
            "Give a number of samples."
        )


class AnswerFetcher:
    def __init__(self, store: ResultStorage, answer_index: AnswerIndex, call_options: CallOptions) -> None:
        self.store, self.answer_index, self.progress = store, answer_index, call_options.report_progress
        self.client = ModelClient(store.design.connections, answer_index.records, call_options)

    def preload(self) -> None:
        """Score the replies that were kept for that, and in a large design take whatever the cache already has."""
        kept = [requests for requests in self.answer_index.requests.values() if requests.source.kept]
        self._fetch(
            (requests.index, *at)
            for requests in kept
            for at in requests.replies_among(self.answer_index.records.values())
        )
        if is_large(self.store.design):
            preload(self.answer_index, self.client)
            self._store_news()

    def fetch_all(self) -> None:
        self._fetch(
            (requests.index, *at) for requests in self.answer_index.requests.values() for at in requests.every_sample()
        )

    def fetch_misses(self, misses: Array) -> None:
        wanted: set[Wanted] = set(map(tuple, misses.tolist()))
        if unanswerable := [entry for entry in wanted if self.answer_index.requests[entry[0]].source.counselor is None]:
            raise StoppedError(
                f"The new deltas lead to a type of message with no stored reply: "
                f"{printable(self.answer_index.name_messages(unanswerable))}. Name a --counselor to ask, and a new "
                "folder."
            )
        if is_large(self.store.design):
            for style, message in {entry[:2] for entry in wanted}:
                wanted.update((style, *at) for at in self.answer_index.requests[style].every_sample([message]))
        self._fetch(sorted(wanted))

    def retry_failed(self) -> None:
        """Ask again for what failed. If that gives any answer, the parts that failures touched are run again."""
        failed = [(e.style, e.message, e.sample) for e in self.answer_index.exchanges if e.status != ANSWERED]
        fetch(self.answer_index, self.client, failed, again=True, each_done=lambda: None)
        if any(not record.failure for record in self.client.unsaved.values()):
            table = self.store.design.record[0]
            for part in self.store.parts():
                if self.store.read(table, part, ["failed_consultations"]).to_series().sum():
                    self.store.remove(part)
        self._store_news()

    def _fetch(self, wanted: Iterable[Wanted]) -> None:
        lacking = [entry for entry in wanted if entry not in self.answer_index.positions]
        goal = len(self.answer_index.positions) + len(lacking)
        if lacking:
            fetch(
                self.answer_index,
                self.client,
                lacking,
                each_done=lambda: self.progress("answers", len(self.answer_index.positions), goal),
            )
            self._store_news()

    def _store_news(self) -> None:
        if self.client.unsaved:
            self.store.keep(self.client.unsaved)
            self.client.unsaved.clear()


def warn_of_degenerate_evaluators(answer_index: AnswerIndex) -> None:
    by_evaluator: dict[str, list[Scores]] = {}
    for exchange in answer_index.exchanges:
        if exchange.status == ANSWERED:
            by_evaluator.setdefault(answer_index.requests[exchange.style].source.evaluator["spec"], []).append(
                exchange.scores
            )
    for spec, scores in by_evaluator.items():
        warn_if_degenerate(spec, scores)
