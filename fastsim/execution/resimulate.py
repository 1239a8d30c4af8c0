"""Simulating a result's classrooms again with other answers or parameters. No model is called and no file written."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import joblib
import numpy as np

from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.design.partition import Coordinates, chunk_runs
from fastsim.execution.batch import Batch
from fastsim.model.parameters import VARIABLES
from fastsim.model.schema import RUN_COLUMNS, AnswerTable, Array
from fastsim.results.summary import outcomes_of
from fastsim.results.tables import is_valid

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange

MOST_CLASSROOMS = 2_000
MAX_CALIBRATION_POINTS = 100
BUDGET = 200_000
"""How much one analysis simulates again, in runs of the default class."""
MAIN_OUTCOMES = (*VARIABLES, "absent")


def judged_outcomes(design: Design) -> list[str]:
    """OUTCOMES, and where only some have access to the AI, the same for users and for non-users."""
    return [name for name in outcomes_of(design) if name.removeprefix("non").removeprefix("user_") in MAIN_OUTCOMES]


class Simulated(NamedTuple):
    values: Array
    """[classroom, cell, condition, outcome]: the mean of the valid realizations, or NaN."""
    substituted: Array
    """[cell, condition]: the consultations that took another answer than their own."""
    borrowed: Array
    """[cell, condition]: those of them that took another message's, and not another sample of the same."""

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
    return table


def classroom_cost(design: Design) -> float:
    """The work of one realization of one cell under every condition, in runs of the default class."""
    students, days = design.largest("students"), design.largest("days")
    return float(len(design.conditions) * max(0.1, students * days * (1 + students / 80) / 1250))


def first_classrooms(design: Design, affordable: float) -> Design:
    """The design with its first seeds and realizations, about `affordable` of the two multiplied."""
    seeds = design.seeds.head(max(1, min(MOST_CLASSROOMS, int(affordable))))
    return design.changed(seeds=seeds, realizations=design.realizations.head(max(1, int(affordable) // len(seeds))))


def _marking_borrowed(table: AnswerTable) -> AnswerTable:
    """A message with no answer reads a copy of the rows, which alone adds to the tally of missing fields.

    The rules count a sample that a jackknife left out as a substitution too, and no outcome reads that tally.
    """
    cells, answers = table.cells.copy(), np.tile(table.answers, 2)
    answers["missing_fields"] = np.repeat([0, 1], len(table.answers))
    cells["spare_first"][cells["count"] == 0] += len(table.answers)
    return table._replace(cells=cells, answers=answers, deltas=np.tile(table.deltas, (2, 1)))


def simulate_again(design: Design, table: AnswerTable, cells: Sequence[int]) -> Simulated:
    """Every run of these cells. A run that lacks an answer is left out, like one that is not valid."""
    design, table = design.changed(record=("runs",)), _marking_borrowed(table)
    seeds, realizations = (spans.at(range(len(spans))) for spans in (design.seeds, design.realizations))
    shape = (len(seeds), len(cells), len(realizations), len(design.conditions))
    total, step, numbers = int(np.prod(shape)), chunk_runs(design, 4096), np.asarray(cells)
    rows = [RUN_COLUMNS.index(n) for n in (*judged_outcomes(design), "substituted_consultations", "missing_fields")]

    def simulate(start: int) -> Array:
        seed, cell, realization, condition = np.unravel_index(np.arange(start, min(start + step, total)), shape)
        batch = Batch(design, Coordinates(seeds[seed], realizations[realization], numbers[cell], condition), table)
        finals = batch.finals()
        usable = is_valid(finals)
        for piece in batch.pieces:
            usable[piece.positions[piece.output.missed > 0]] = False
        return np.where(usable, finals[rows], np.nan).T

    starts = range(0, total, step)
    threads = joblib.Parallel(min(len(starts), joblib.cpu_count()), backend="threading")
    runs = np.concatenate(threads(map(joblib.delayed(simulate), starts))).reshape(*shape, -1)
    counts = np.nansum(runs[..., -2:], axis=(0, 2)).astype(np.int64)
    return Simulated(mean_of_known(runs[..., :-2], 2), counts[..., 0], counts[..., 1])
