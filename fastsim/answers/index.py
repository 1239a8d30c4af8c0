"""Every answer that a design has so far, and the table that the kernel reads them from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastsim.answers.delta_tables import DELTA_LIMIT, ROWS, DeltaTable
from fastsim.answers.sources import AnswerSource
from fastsim.model.arrays import ANSWER, ANSWER_SLOT, SHARE, AnswerTable, Array
from fastsim.model.schema import MESSAGE_TYPES, SCORED, message_count, message_type

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange, StyleRequests
    from fastsim_cache import Record


class AnswerIndex:
    """`styles` lists the (voice, style) pairs in use; a run's `style` is a place in that list.

    Each answer has an id that never changes: the drawn rows of delta tables come first, then `exchanges` in order.
    """

    def __init__(self, styles: Sequence[tuple[AnswerSource, str]], students: int, shares: Sequence[Array] = ()) -> None:
        self.styles, self.shares = styles, np.concatenate([np.empty(0, SHARE), *shares], dtype=SHARE)
        self.types = np.array([MESSAGE_TYPES.index(message_type(m)) for m in range(message_count(students))])
        self.requests: dict[int, StyleRequests] = {}
        self.records: dict[str, Record] = {}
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

    def add_records(self, records: Mapping[str, "Record"]) -> None:
        """Take in stored records, and file each exchange that they complete."""
        self.records.update(records)
        for style_requests in self.requests.values():
            replies = style_requests.replies_among(self.records.values())
            keys = style_requests.evaluation_keys(replies)
            for at, reply in replies.items():
                if reply.failure or keys[at] in self.records:
                    self.add(style_requests.exchange(at[0], reply, None if reply.failure else self.records[keys[at]]))

    def table(self, *, nearest: bool = False, keep: Callable[["Exchange"], bool] | None = None) -> AnswerTable:
        """The answers so far, less those that `keep` rejects.

        With `nearest`, and for a source with no counselor, an answer that is lacking is taken from the nearest
        stored message of the same style and type, which may be the message itself.
        """
        ids = [at for _, at in sorted(self.positions.items()) if keep is None or keep(self.exchanges[at])]
        kept, start = [self.exchanges[at] for at in ids], len(self.drawn)
        deltas = np.concatenate(
            [self.drawn, np.array([exchange.scores.deltas for exchange in kept]).reshape(-1, len(SCORED))]
        )
        answers = np.zeros(len(deltas), ANSWER)
        answers["id"] = np.concatenate([np.arange(start), start + np.array(ids, np.int64)])
        answers["out_of_range"] = (np.abs(deltas) > DELTA_LIMIT).sum(axis=1)
        answers["sample"] = np.concatenate([np.arange(start) % ROWS, np.array([e.sample for e in kept], np.int64)])
        answers["status"][start:] = [exchange.status for exchange in kept]
        answers["missing_fields"][start:] = [exchange.scores.missing_fields for exchange in kept]
        cells = self._cells.copy()
        flat, where = cells.reshape(-1), np.array([e.style * len(self.types) + e.message for e in kept], np.int64)
        used, firsts, counts = np.unique(where, return_index=True, return_counts=True)
        flat["first"][used], flat["count"][used] = start + firsts, counts
        flaws = np.cumsum(np.append(0, answers["status"] | answers["missing_fields"] | answers["out_of_range"]))
        cells["flawless"] = flaws[cells["first"]] == flaws[cells["first"] + cells["count"]]
        for index, style_requests in self.requests.items():
            if nearest or style_requests.source.counselor is None:
                self._lend_nearest(cells[index])
        return AnswerTable(cells, answers, deltas, self.shares)

    def _lend_nearest(self, cells: Array) -> None:
        for kind in range(len(MESSAGE_TYPES)):
            messages = np.flatnonzero(self.types == kind)
            if len(stored := messages[cells["count"][messages] > 0]):
                nearest = stored[np.abs(messages[:, None] - stored).argmin(axis=1)]
                cells["spare_first"][messages], cells["spare_count"][messages] = (
                    cells[nearest]["first"],
                    cells[nearest]["count"],
                )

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
