"""Running a design in memory, for analyses and fits: as it was stored, or with other answers or parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.design.partition import WHOLE, Chunk, Coordinates, RunBox, chunk_runs, split
from fastsim.errors import InputError, location
from fastsim.execution.batch import Batch
from fastsim.execution.workers import Done, Job, Threads
from fastsim.model.arrays import LAST_STUDENTS, AnswerTable, Array
from fastsim.model.schema import ACCESS_COLUMNS, RULES_VERSION, RUN_COLUMNS, VARIABLES, message_count
from fastsim.results.result import Result, internals
from fastsim.results.storage import MemoryStorage
from fastsim.results.summary import outcomes_of
from fastsim.results.tables import answers_frame, cell_keys, is_valid

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange

MOST_CLASSROOMS = 2_000
MAX_CALIBRATION_POINTS = 100
BUDGET = 200_000
"""How much one analysis simulates again, in runs of the default class."""
MAIN_OUTCOMES = (*VARIABLES, "absent")
Measure = Callable[[Batch], Array]
"""Makes [outcome, run] of a batch."""
_TALLIES = [RUN_COLUMNS.index(name) for name in ("substituted_consultations", "missing_fields")]


def judged_outcomes(design: Design) -> list[str]:
    """Those that get intervals: MAIN_OUTCOMES, the same for those with and without access, and the user's own."""
    judged = {*MAIN_OUTCOMES, *ACCESS_COLUMNS, *design.own_outcomes}
    return [name for name in outcomes_of(design) if name in judged]


class Simulated(NamedTuple):
    values: Array
    """[classroom, cell, condition, outcome]: the mean of the valid realizations, or NaN."""
    substituted: Array
    """[cell, condition]: the consultations that took another answer than their own."""
    borrowed: Array
    """[cell, condition]: those of them that took another message's, and not another sample of the same."""
    counts: pl.DataFrame
    """The runs and the invalid runs of each cell and condition, for `withhold`."""

    def against(self, baseline: int) -> Array:
        """The values less those of the condition at this place."""
        differences: Array = self.values - self.values[:, :, [baseline]]
        return differences


def mean_of_known(values: Array, axis: int) -> Array:
    """As `nanmean`, with no warning where nothing is known."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means: Array = np.where(known, values, 0.0).sum(axis) / known.sum(axis)
    return means


def stored_answers(answer_index: AnswerIndex, keep: "Callable[[Exchange], bool] | None" = None) -> AnswerTable:
    """A table in which a message with no answer takes the nearest stored one's, or failing that, any of its style's."""
    table = answer_index.table(nearest=True, keep=keep)
    for index in answer_index.requests:
        cells = table.cells[index]
        if (stored := cells["count"] > 0).any():
            lacking = cells["spare_count"] == 0
            cells["spare_first"][lacking] = cells["first"][stored].min()
            cells["spare_count"][lacking] = cells["count"].sum()
    return answer_index.redirected(table)


def dealt_answers(answer_index: AnswerIndex, keep: Callable[[int], bool]) -> AnswerTable:
    """The `stored_answers` whose numbers are kept, where each style's exchanges are numbered through.

    Under a plan of samples, a rare message has too few to spare one. It then has the nearest message's as its own.
    """
    before = {index: style.messages.samples_before.tolist() for index, style in answer_index.requests.items()}
    table = stored_answers(answer_index, lambda e: keep(before[e.style][e.message] + e.sample))
    cells = table.cells
    emptied = (cells["count"] == 0) & (cells["spare_count"] > 0) & (answer_index.table().cells["count"] > 0)
    cells["first"][emptied], cells["flawless"][emptied] = cells["spare_first"][emptied], False
    cells["count"][emptied] = cells["samples"][emptied] = cells["spare_count"][emptied]
    return table


def classroom_cost(design: Design) -> float:
    """The work of one realization of one cell under every condition, in runs of the default class."""
    students, days = design.largest("students"), design.largest("days")
    return float(len(design.conditions) * max(0.1, students * days * (1 + students / 80) / 1250))


def first_classrooms(design: Design, affordable: float) -> Design:
    """The design with its first seeds and realizations, about `affordable` of the two multiplied."""
    seeds = design.seeds.head(max(1, min(MOST_CLASSROOMS, int(affordable))))
    return design.changed(seeds=seeds, realizations=design.realizations.head(max(1, int(affordable) // len(seeds))))


def within_budget(design: Design, repeats: int | Array, *, least: int = 1, budget: float | None = None) -> Design:
    """The design with as many of its first classrooms as an analysis can afford, and `least` in any case.

    It will run each under every condition `repeats` times, or as often as an array with a count for each cell says.
    """
    cost = np.sum(repeats * classroom_cost(design))
    return first_classrooms(design, max(least, (budget or BUDGET) / cost))


def marking_borrowed(table: AnswerTable) -> AnswerTable:
    """A message with no answer reads a copy of the rows, which alone adds to the tally of missing fields.

    The rules count a sample that a jackknife left out as a substitution too, and no outcome reads that tally.
    """
    cells, answers = table.cells.copy(), np.tile(table.answers, 2)
    answers["missing_fields"] = np.repeat([0, 1], len(table.answers))
    cells["spare_first"][cells["count"] == 0] += len(table.answers)
    return table._replace(cells=cells, answers=answers, deltas=np.tile(table.deltas, (2, 1)))


def has_current_rules(design: Design) -> bool:
    """Whether this fastsim would give the rows that were stored for the design."""
    return design.rules_version <= RULES_VERSION


def simulate_stored(result: Result, design: Design, answers: AnswerTable | None = None) -> "Simulator":
    """The one way to run `design`, which is the result's own or made from it, on the result's answers.

    `answers`, a table made from the result's own answer index, replaces those. The methods of what is returned run it.
    """
    stored, where = internals(result), location(result.folder or "the result")
    if not has_current_rules(stored.design):
        raise InputError(
            f"{where}: these results were made by version {design.rules_version} of "
            f"the rules, and this fastsim has version {RULES_VERSION}. Use the release that manifest.json names."
        )
    design.check_runnable(where)
    own, given = ((d.styles, d.arms, d.shares.tobytes(), d.largest("students")) for d in (stored.design, design))
    if answers is None and given != own:
        answer_index = design.new_answer_index()
        answer_index.add_records(stored.store.records())
        return Simulator(design, answer_index)
    if answers is not None:
        styles, messages = answers.cells.shape
        # The kernel checks no bounds.
        if styles != len(design.styles) or messages < message_count(design.largest("students")):
            raise ValueError("this answer table has other styles or fewer messages than the design")
        answers = answers._replace(shares=design.shares)
    return Simulator(design, stored.answer_index, answers)


@dataclass
class Simulator:
    """A design with the answers to run it on: see `simulate_stored`."""

    design: Design
    answer_index: AnswerIndex
    answers: AnswerTable | None = None

    @cached_property
    def _table(self) -> AnswerTable:
        return self.answers or self.answer_index.table()

    def each_part(self, run_boxes: Sequence[RunBox], parts: Sequence[Chunk], jobs: int | None = None) -> Iterator[Done]:
        """Each part's tables, or its batch if that lacks an answer."""
        rows = answers_frame(self.answer_index) if "consultations" in self.design.record else None
        job = Job(self.design, run_boxes, self._table, rows)
        return Threads(jobs).each_result(job, [(part, None) for part in parts])

    def as_result(self) -> Result | None:
        """The whole design, in memory. None if a run lacks an answer."""
        store = MemoryStorage(self.design)
        store.keep(self.answer_index.records)
        parts = list(split(WHOLE.share(store.run_boxes)[0], store.run_boxes, chunk_runs(self.design), 1))
        for part, tables in self.each_part(store.run_boxes, parts):
            if isinstance(tables, Batch):
                return None
            store.write(part, tables)
        return Result(store, answer_index=self.answer_index)

    def tables(
        self, seeds: Array, cell: int, conditions: Sequence[int], answer_rows: pl.DataFrame | None
    ) -> dict[str, pl.DataFrame] | None:
        """The recorded tables of these runs, in the first realization. None if one of them lacks an answer.

        Each consultation gets the columns of its answer's row in `answer_rows`, which are ordered as `answers_frame`.
        """
        axes = (seeds, self.design.realizations.at(range(1)), [cell], conditions)
        batch = Batch(self.design, Coordinates(*np.reshape(np.meshgrid(*axes, indexing="ij"), (4, -1))), self._table)
        return None if len(batch.misses()) else batch.frames(answer_rows)

    def outcomes(self, cells: Sequence[int], measure: Measure | None = None) -> Simulated:
        """The judged outcomes of every run of these cells, or else the `measure` of their students on the last day."""
        design, rows = self.design, [self.design.run_columns.index(name) for name in judged_outcomes(self.design)]
        seeds, realizations = (ranges.at(range(len(ranges))) for ranges in (design.seeds, design.realizations))
        cell, realization, condition = np.meshgrid(cells, realizations, range(len(design.conditions)), indexing="ij")
        cases = np.stack([realization, cell, condition], axis=-1).reshape(-1, 3)
        also = [LAST_STUDENTS] if measure else []
        table = marking_borrowed(self.answers or stored_answers(self.answer_index))
        runs = measure_runs(design, table, seeds, cases, measure or (lambda batch: batch.finals()[rows]), also)
        runs = runs.reshape(len(seeds), *cell.shape, -1)
        counts = np.nansum(runs[..., -2:], axis=(0, 2)).astype(np.int64)
        invalid = cell_keys(design, cell[:, 0].ravel(), condition[:, 0].ravel()).with_columns(
            runs=len(seeds) * len(realizations), invalid_runs=np.isnan(runs[..., -1]).sum(axis=(0, 2)).ravel()
        )
        return Simulated(mean_of_known(runs[..., :-2], 2), counts[..., 0], counts[..., 1], invalid)


def measure_runs(
    design: Design,
    table: AnswerTable,
    seeds: Array,
    cases: Array,
    measure: Measure,
    also: Sequence[str] = (),
    *,
    jobs: int | None = None,
    fetch: Callable[[Array], AnswerTable] | None = None,
) -> Array:
    """[seed, case, outcome] of every seed in every case, which is a row of a realization, a cell and a condition.

    `also` is recorded for the `measure`, whose outcomes are followed by the run's `substituted` and `borrowed`. A run
    that is not valid has NaN throughout. So has one that lacks an answer, unless `fetch` gets a table with it.
    """
    design, total = design.changed(record=("runs",)), len(seeds) * len(cases)
    step = chunk_runs(design.changed(record=("runs", "days")) if "days" in also else design, 4096)
    step = step - step % len(cases) or step  # the runs of a seed share vectors
    waiting: dict[int, Batch] = {}
    done: dict[int, Array] = {}

    def simulate(start: int) -> None:
        if batch := waiting.pop(start, None):
            batch.retry(table)
        else:
            seed, case = np.divmod(np.arange(start, min(start + step, total)), len(cases))
            batch = Batch(design, Coordinates(seeds[seed], *cases[case].T), table, also=also)
        if fetch and len(batch.misses()):
            waiting[start] = batch
            return
        finals = batch.finals()
        usable = is_valid(finals)
        for piece in batch.pieces:
            usable[piece.positions[piece.output.missed > 0]] = False
        done[start] = np.where(usable, np.vstack([measure(batch), finals[_TALLIES]]), np.nan).T

    starts = range(0, total, step)
    with ThreadPool(min(len(starts), Threads(jobs).count)) as pool:
        pool.map(simulate, starts, chunksize=1)
        while fetch and waiting:
            table = fetch(np.concatenate([waiting[start].misses() for start in sorted(waiting)]))
            pool.map(simulate, sorted(waiting), chunksize=1)
    return np.concatenate([done[start] for start in starts]).reshape(len(seeds), len(cases), -1)
