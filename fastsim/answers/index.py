"""Every answer that a design has so far, and the table that the kernel reads them from."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from fastsim.answers.delta_tables import DELTA_LIMIT, ROWS, DeltaTable
from fastsim.answers.messages import MessageList
from fastsim.answers.sources import AnswerSource, ModelSource, plan_of
from fastsim.model.arrays import ANSWER, ANSWER_SLOT, ANSWERED, SHARE, AnswerTable, Array
from fastsim.model.schema import MESSAGE_TYPES, SCORED, message_count, message_type

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange, StyleRequests
    from fastsim_cache import Record


class AnswerIndex:
    """Holds a design's answers. `execution/fetcher.py` adds to them, and `table` arranges them for the kernel.

    `styles` lists the (source, style) pairs in use; a run's `style` is a place in that list.

    Each answer has an id that never changes: the drawn rows of delta tables come first, then `exchanges` in order.
    """

    def __init__(
        self,
        styles: Sequence[tuple[AnswerSource, str]],
        students: int,
        shares: Sequence[Array] = (),
        scored: Mapping[str, str] | None = None,
    ) -> None:
        self.scored = scored or {}
        """The evaluator's sentence for each of the user's variables that has deltas, after those of SCORED."""
        self.styles, self.shares = styles, np.concatenate([np.empty(0, SHARE), *shares], dtype=SHARE)
        self.types = np.array([MESSAGE_TYPES.index(message_type(m)) for m in range(message_count(students))])
        self.requests: dict[int, StyleRequests] = {}
        """What to ask for each style that a language model answers, by its place in `styles`."""
        self.records: dict[str, Record] = {}
        """Every answer of a model, by its cache key."""
        self.unsaved: dict[str, Record] = {}
        """Those of them that the result does not hold yet."""
        self.exchanges: list[Exchange] = []
        self.positions: dict[tuple[int, int, int], int] = {}
        """Where in `exchanges` each (style, message, sample) is."""
        self._sorted: list[Array] = []
        self.chosen: Mapping[int, Array] = {}
        """By style, which of a bank's messages are drawn: see `with_only`."""
        # Styles share one list of messages, which can be long, unless their samples differ.
        keys = [(id(source), style * bool((plan := plan_of(source)) and plan.factors)) for source, style in styles]
        sources = {
            key: source for key, (source, _) in zip(keys, styles, strict=True) if isinstance(source, ModelSource)
        }
        lists = {key: MessageList(source, len(self.types), key[1]) for key, source in sources.items()}
        empty = {key: messages.cells() for key, messages in lists.items()}
        self._cells = np.zeros((len(styles), max([len(self.types), *map(len, lists.values())])), ANSWER_SLOT)
        drawn: list[Array] = []
        for index, (source, style) in enumerate(styles):
            if isinstance(source, DeltaTable):
                cells, types = self._cells[index], np.resize(self.types, self._cells.shape[1])
                cells["samples"], cells["count"], cells["first"] = ROWS, ROWS, (len(drawn) + types) * ROWS
                drawn += [source.draw(style, kind) for kind in MESSAGE_TYPES]
            else:
                from fastsim.answers import requests

                self.requests[index] = requests.StyleRequests(index, source, style, lists[keys[index]], scored)
                self._cells[index, : len(lists[keys[index]])] = empty[keys[index]]
        rows = np.concatenate(drawn or [np.empty((0, len(SCORED)))])
        lacking = max(0, len(SCORED) + len(self.scored) - rows.shape[1])  # only in a table that stands in for models
        self.drawn: Array = np.pad(rows, ((0, 0), (0, lacking)))

    def add(self, exchange: "Exchange") -> None:
        place = self.positions.setdefault((exchange.style, exchange.message, exchange.sample), len(self.exchanges))
        self.exchanges[place : place + 1] = [exchange]
        self._sorted.clear()

    def remember(self, *records: "Record") -> None:
        """Take in records from the cache or a model."""
        for record in records:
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
            for (message, _), reply in style.replies_among(self.records).items():
                evaluations = [self.records.get(key) for key in style.evaluation_keys(message, reply)]
                if all(evaluations):
                    self.add(style.exchange(message, reply, evaluations))

    def table(self, *, nearest: bool = False, keep: Callable[["Exchange"], bool] | None = None) -> AnswerTable:
        """The answers so far, less those that `keep` rejects.

        With `nearest`, and for a source with no counselor, an answer that is lacking is taken from the nearest
        stored message of the same style and type, which may be the message itself. A bank's messages have no order,
        so one that has no answer takes any other's.
        """
        start, (facts, scored) = len(self.drawn), self._in_order()
        if keep is not None:
            kept = np.array([keep(self.exchanges[at]) for at in facts[:, 0].tolist()], bool)
            facts, scored = facts[kept], scored[kept]
        ids, styles, messages, samples, statuses, missing = facts.T
        deltas = np.concatenate([self.drawn, scored])
        answers = np.zeros(len(deltas), ANSWER)
        answers["id"] = np.concatenate([np.arange(start), start + ids])
        answers["out_of_range"] = (np.abs(deltas) > DELTA_LIMIT).sum(axis=1)
        answers["sample"] = np.concatenate([np.arange(start) % ROWS, samples])
        answers["status"][start:], answers["missing_fields"][start:] = statuses, missing
        cells = self._cells.copy()
        flat, where = cells.reshape(-1), styles * cells.shape[1] + messages
        used, firsts, counts = np.unique(where, return_index=True, return_counts=True)
        flat["first"][used], flat["count"][used] = start + firsts, counts
        flaws = np.cumsum(np.append(0, answers["status"] | answers["missing_fields"] | answers["out_of_range"]))
        cells["flawless"] = flaws[cells["first"]] == flaws[cells["first"] + cells["count"]]
        for index, style in self.requests.items():
            if nearest or style.source.counselor is None:
                _lend_nearest(cells[index], style.messages)
        return AnswerTable(cells, answers, deltas, self.shares)

    def _in_order(self) -> list[Array]:
        """The exchanges' facts and deltas by style, message and sample. They are kept, since a jackknife needs many."""
        if not self._sorted:
            places = np.fromiter(chain.from_iterable(self.positions), np.int64).reshape(-1, 3)
            statuses, missing = [e.status for e in self.exchanges], [len(e.scores.missing) for e in self.exchanges]
            facts = np.column_stack([np.arange(len(places)), places, statuses, missing]).astype(np.int64)
            deltas = np.fromiter(chain.from_iterable((*e.scores.deltas, *e.scores.own) for e in self.exchanges), float)
            order = np.lexsort(places.T[::-1])
            self._sorted[:] = facts[order], deltas.reshape(-1, self.drawn.shape[1])[order]
        return self._sorted

    def with_only(self, chosen: Mapping[int, Array]) -> "AnswerIndex":
        """The same answers, for analyses in which these styles draw only the bank's messages that are marked true."""
        other = copy.copy(self)
        other.chosen = {**self.chosen, **{index: own & self.chosen.get(index, True) for index, own in chosen.items()}}
        return other

    def redirected(self, table: AnswerTable) -> AnswerTable:
        """The table in which a consultation that draws a message that is not `chosen` takes one that is.

        Every other consultation keeps its message, so that the two tables' runs differ by no more than they must.
        """
        rows, end = [np.arange(len(table.answers))], len(table.answers)
        for index, chosen in self.chosen.items():
            cells, messages = table.cells[index], self.requests[index].messages
            for group in (group for group in messages.groups() if not chosen[group].all()):
                others, held = group[~chosen[group]], group[chosen[group] & (cells["count"][group] > 0)]
                if not len(held):
                    cells["count"][others] = 0  # so that they count as substituted
                    continue
                rows.append(pool := _rows_by_weight(cells[held], messages.weights[held]))
                lacking = group[cells["count"][group] == 0]
                cells["spare_first"][lacking], cells["spare_count"][lacking] = end, len(pool)
                cells["first"][others], cells["count"][others], cells["samples"][others] = end, len(pool), len(pool)
                cells["flawless"][others] = cells["flawless"][held].all()
                end += len(pool)
        taken = np.concatenate(rows)
        return table._replace(answers=table.answers[taken], deltas=table.deltas[taken]) if self.chosen else table

    def flawed(self) -> int:
        """How many exchanges have a score that is missing or off the scale: see `stored_scores`."""
        return sum(bool(e.scores.missing) or max(map(abs, e.scores.deltas)) > DELTA_LIMIT for e in self.exchanges)

    def deltas_by_evaluator(self) -> dict[str, Array]:
        """The deltas of SCORED in the answered exchanges, under each evaluator's spec."""
        (facts, deltas), styles = self._in_order(), defaultdict(list)
        for index, style in self.requests.items():
            styles[style.source.evaluator["spec"]].append(index)
        _, style_of, _, _, statuses, _ = facts.T
        answered = statuses == ANSWERED
        return {spec: deltas[answered & np.isin(style_of, own), : len(SCORED)] for spec, own in styles.items()}

    def name_messages(self, misses: Iterable[Sequence[int]]) -> str:
        """Missing (style, message, sample) entries, in words."""
        missing = defaultdict(set)
        for style, message, _ in misses:
            missing[style, self.requests[style].type_of(message)].add(message)
        return "; ".join(
            f"{len(messages)} {kind} message(s) to {self.requests[style].style}, "
            f'such as "{self.requests[style].texts[min(messages)][:200]}"'
            for (style, kind), messages in sorted(missing.items())
        )


def _rows_by_weight(cells: Array, weights: Array) -> Array:
    """The cells' rows, repeated so that an even draw among them gives each cell its weight (systematic resampling)."""
    counts = cells["count"]
    rows: Array = np.arange(counts.sum()) + np.repeat(cells["first"] - counts.cumsum() + counts, counts)
    if not np.ptp(shares := np.repeat(weights / counts, counts)):
        return rows
    size, ends = max(ROWS, 4 * len(rows)), shares.cumsum()
    return np.asarray(rows[np.searchsorted(ends, (np.arange(size) + 0.5) / size * ends[-1])])


def _lend_nearest(cells: Array, messages: MessageList) -> None:
    for group in messages.groups():
        held = cells["count"][group] > 0
        if not len(stored := group[held]):
            continue
        if messages.rows[group[0]] >= 0:
            cells["spare_first"][group] = np.where(held, cells["first"][group], cells["first"][stored[0]])
            cells["spare_count"][group] = np.where(held, cells["count"][group], cells["count"][stored].sum())
        else:
            nearest = cells[stored[np.abs(group[:, None] - stored).argmin(axis=1)]]
            cells["spare_first"][group], cells["spare_count"][group] = nearest["first"], nearest["count"]
