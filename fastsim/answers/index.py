"""Every answer that a design has so far, and the table that the kernel reads them from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastsim.answers.delta_tables import DELTA_LIMIT, ROWS, DeltaTable
from fastsim.answers.sources import AnswerSource
from fastsim.model.arrays import ANSWER, ANSWER_SLOT, ANSWERED, SHARE, AnswerTable, Array
from fastsim.model.schema import MESSAGE_TYPES, SCORED, message_count, message_type

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange, StyleRequests
    from fastsim.answers.scores import Scores
    from fastsim_cache import Record


class AnswerIndex:
    """Holds a design's answers. `execution/fetcher.py` adds to them, and `table` arranges them for the kernel.

    `styles` lists the (source, style) pairs in use; a run's `style` is a place in that list.

    Each answer has an id that never changes: the drawn rows of delta tables come first, then `exchanges` in order.
    """

    def __init__(self, styles: Sequence[tuple[AnswerSource, str]], students: int, shares: Sequence[Array] = ()) -> None:
        self.styles, self.shares = styles, np.concatenate([np.empty(0, SHARE), *shares], dtype=SHARE)
        self.types = np.array([MESSAGE_TYPES.index(message_type(m)) for m in range(message_count(students))])
        self.requests: dict[int, StyleRequests] = {}
        """What to ask for each style that a language model answers, by its place in `styles`."""
        self.records: dict[str, Record] = {}
        """Every reply and evaluation, by its cache key."""
        self.unsaved: dict[str, Record] = {}
        """Those of them that the result does not hold yet."""
        self.exchanges: list[Exchange] = []
        self.positions: dict[tuple[int, int, int], int] = {}
        """Where in `exchanges` each (style, message, sample) is."""
        self._cells = np.zeros((len(styles), len(self.types)), ANSWER_SLOT)
        drawn = [np.empty((0, len(SCORED)))]
        for index, (source, style) in enumerate(styles):
            if isinstance(source, DeltaTable):
                cells = self._cells[index]
                cells["samples"], cells["count"], cells["first"] = ROWS, ROWS, (len(drawn) - 1 + self.types) * ROWS
                drawn += [source.draw(style, kind) for kind in MESSAGE_TYPES]
            else:
                from fastsim.answers import requests

                self.requests[index] = requests.StyleRequests(index, source, style, len(self.types))
                self._cells[index]["samples"] = [source.samples_of(message) for message in range(len(self.types))]
        self.drawn: Array = np.concatenate(drawn)

    def add(self, exchange: "Exchange") -> None:
        place = self.positions.setdefault((exchange.style, exchange.message, exchange.sample), len(self.exchanges))
        self.exchanges[place : place + 1] = [exchange]

    def remember(self, record: "Record") -> None:
        """Take in a record from the cache or a model."""
        self.records[record.key] = self.unsaved[record.key] = record

    def save(self, keep: Callable[[Mapping[str, "Record"]], None]) -> None:
        """Hand the unsaved records to `keep`, if there are any."""
        if self.unsaved:
            keep(self.unsaved)
            self.unsaved = {}

    def add_records(self, records: Mapping[str, "Record"]) -> None:
        """Take in stored records, and add each exchange that they complete."""
        self.records.update(records)
        for style in self.requests.values():
            replies = style.replies_among(self.records.values())
            keys = style.evaluation_keys(replies)
            for at, reply in replies.items():
                if reply.failure or keys[at] in self.records:
                    self.add(style.exchange(at[0], reply, None if reply.failure else self.records[keys[at]]))

    def table(self, *, nearest: bool = False, keep: Callable[["Exchange"], bool] | None = None) -> AnswerTable:
        """The answers so far, less those that `keep` rejects.

        With `nearest`, and for a source with no counselor, an answer that is lacking is taken from the nearest
        stored message of the same style and type, which may be the message itself.
        """
        ids = [at for _, at in sorted(self.positions.items()) if keep is None or keep(self.exchanges[at])]
        kept, start = [self.exchanges[at] for at in ids], len(self.drawn)
        scored = np.array([exchange.scores.deltas for exchange in kept]).reshape(-1, len(SCORED))
        deltas = np.concatenate([self.drawn, scored])
        answers = np.zeros(len(deltas), ANSWER)
        answers["id"] = np.concatenate([np.arange(start), start + np.array(ids, np.int64)])
        answers["out_of_range"] = (np.abs(deltas) > DELTA_LIMIT).sum(axis=1)
        answers["sample"] = np.concatenate([np.arange(start) % ROWS, np.array([e.sample for e in kept], np.int64)])
        answers["status"][start:] = [exchange.status for exchange in kept]
        answers["missing_fields"][start:] = [len(exchange.scores.missing) for exchange in kept]
        cells = self._cells.copy()
        flat, where = cells.reshape(-1), np.array([e.style * len(self.types) + e.message for e in kept], np.int64)
        used, firsts, counts = np.unique(where, return_index=True, return_counts=True)
        flat["first"][used], flat["count"][used] = start + firsts, counts
        flaws = np.cumsum(np.append(0, answers["status"] | answers["missing_fields"] | answers["out_of_range"]))
        cells["flawless"] = flaws[cells["first"]] == flaws[cells["first"] + cells["count"]]
        for index, style in self.requests.items():
            if nearest or style.source.counselor is None:
                self._lend_nearest(cells[index])
        return AnswerTable(cells, answers, deltas, self.shares)

    def _lend_nearest(self, cells: Array) -> None:
        for kind in range(len(MESSAGE_TYPES)):
            messages = np.flatnonzero(self.types == kind)
            if len(stored := messages[cells["count"][messages] > 0]):
                nearest = cells[stored[np.abs(messages[:, None] - stored).argmin(axis=1)]]
                cells["spare_first"][messages], cells["spare_count"][messages] = nearest["first"], nearest["count"]

    def scores_by_evaluator(self) -> dict[str, list["Scores"]]:
        """The scores of the answered exchanges, under each evaluator's spec."""
        scores = defaultdict(list)
        for exchange in self.exchanges:
            if exchange.status == ANSWERED:
                scores[self.requests[exchange.style].source.evaluator["spec"]].append(exchange.scores)
        return scores

    def name_messages(self, misses: Iterable[Sequence[int]]) -> str:
        """Missing (style, message, sample) entries, in words."""
        missing = defaultdict(set)
        for style, message, _ in misses:
            missing[style, message_type(message)].add(message)
        return "; ".join(
            f"{len(messages)} {kind} message(s) to {self.requests[style].style}, "
            f'such as "{self.requests[style].texts[min(messages)]}"'
            for (style, kind), messages in sorted(missing.items())
        )
