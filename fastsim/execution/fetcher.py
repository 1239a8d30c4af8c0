"""Keeps a design's answer book filled, and writes every answer to the store before any run that used it."""

from collections.abc import Iterable

from fastsim.answers.call_options import Calling
from fastsim.answers.client import Switchboard, Wanted, fetch, preload
from fastsim.answers.index import AnswerBook
from fastsim.answers.scores import Scores, warn_if_degenerate
from fastsim.design.design import Design
from fastsim.errors import InputError, StoppedError, printable
from fastsim.model.schema import ANSWERED, Array
from fastsim.results.storage import Store

LARGE = 100
"""From this many runs of a condition on, a miss fetches all samples of its message, or the rounds would multiply."""


def is_large(design: Design) -> bool:
    return design.runs >= LARGE * len(design.conditions)


def refuse_fresh(design: Design) -> None:
    if any(voice.samples == "fresh" for voice in design.model_voices):
        raise InputError(
            'With samples = "fresh", the answers cannot be fetched ahead, and workers never call a model. '
            "Give a number of samples."
        )


class Supply:
    def __init__(self, store: Store, book: AnswerBook, calling: Calling) -> None:
        self.store, self.book, self.progress = store, book, calling.tell
        self.board = Switchboard(store.design.connections, book.records, calling)

    def preload(self) -> None:
        """Score the replies that were kept for that, and in a large design take whatever the cache already has."""
        kept = [desk for desk in self.book.desks.values() if desk.voice.kept]
        self._fetch((desk.index, *at) for desk in kept for at in desk.replies_among(self.book.records.values()))
        if is_large(self.store.design):
            preload(self.book, self.board)
            self._store_news()

    def fetch_all(self) -> None:
        self._fetch((desk.index, *at) for desk in self.book.desks.values() for at in desk.every_sample())

    def fetch_misses(self, misses: Array) -> None:
        wanted: set[Wanted] = set(map(tuple, misses.tolist()))
        if unanswerable := [entry for entry in wanted if self.book.desks[entry[0]].voice.counselor is None]:
            raise StoppedError(
                f"The new deltas lead to a type of message with no stored reply: "
                f"{printable(self.book.name_messages(unanswerable))}. Name a --counselor to ask, and a new folder."
            )
        if is_large(self.store.design):
            for style, message in {entry[:2] for entry in wanted}:
                wanted.update((style, *at) for at in self.book.desks[style].every_sample([message]))
        self._fetch(sorted(wanted))

    def retry_failed(self) -> None:
        """Ask again for what failed. If that gives any answer, the parts that failures touched are run again."""
        failed = [(e.style, e.message, e.sample) for e in self.book.exchanges if e.status != ANSWERED]
        fetch(self.book, self.board, failed, again=True, each_done=lambda: None)
        if any(not record.failure for record in self.board.news.values()):
            table = self.store.design.record[0]
            for part in self.store.parts():
                if self.store.read(table, part, ["failed_consultations"]).to_series().sum():
                    self.store.remove(part)
        self._store_news()

    def _fetch(self, wanted: Iterable[Wanted]) -> None:
        lacking = [entry for entry in wanted if entry not in self.book.places]
        goal = len(self.book.places) + len(lacking)
        if lacking:
            fetch(
                self.book, self.board, lacking, each_done=lambda: self.progress("answers", len(self.book.places), goal)
            )
            self._store_news()

    def _store_news(self) -> None:
        if self.board.news:
            self.store.keep(self.board.news)
            self.board.news.clear()


def warn_of_degenerate_evaluators(book: AnswerBook) -> None:
    by_evaluator: dict[str, list[Scores]] = {}
    for exchange in book.exchanges:
        if exchange.status == ANSWERED:
            by_evaluator.setdefault(book.desks[exchange.style].voice.evaluator["spec"], []).append(exchange.scores)
    for spec, scores in by_evaluator.items():
        warn_if_degenerate(spec, scores)
