"""Other answers that a source could as well have given: its samples less a group, or its table of deltas redrawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsim.answers.delta_tables import ROWS, DeltaStats, DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.answers.sources import AnswerSource
from fastsim.execution.resimulate import stored_answers
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import message_type
from fastsim.results.result import Result, internals
from fastsim.stats.variance_components import FEW_REPEATS

REDRAWS = 30
MOST_GROUPS = 20
MEANS_AS_EXACT = f"classrooms and the table's {ROWS:,} draws, but not its means: it lacks n or SDs"


class Perturbation(NamedTuple):
    method: str
    """What an interval that uses this covers."""
    repeats: int = 0
    """0 where the answers' error is not assessed."""
    table: Callable[[int], AnswerTable] | None = None
    jackknife: bool = False


def perturbation(result: Result, source: AnswerSource) -> Perturbation:
    answer_index = internals(result).answer_index
    if isinstance(source, DeltaTable):
        return _redrawing(answer_index, source)
    if source.samples == "fresh":
        return Perturbation("classrooms, which share no answers")
    several = {kind: count for kind, count in source.samples.items() if count > 1}
    if not several:
        return Perturbation("classrooms only: one sample of each message cannot show the answers' error")
    groups = min(MOST_GROUPS, *several.values())

    def table(group: int) -> AnswerTable:
        return stored_answers(
            answer_index, lambda e: e.sample % groups != group or message_type(e.message) not in several
        )

    single = " and ".join(kind for kind in source.samples if kind not in several)
    but = f", but for {single} messages, which have one sample" if single else ""
    few = f"; wide, since {groups} samples say little of their own error" * (groups < FEW_REPEATS)
    return Perturbation(f"classrooms and stored answers (jackknife){but}{few}", groups, table, jackknife=True)


def _redrawing(answer_index: AnswerIndex, source: DeltaTable) -> Perturbation:
    cells = [cell for kinds in source.styles.values() for cell in kinds.values()]
    sds = np.array([cell.sds for cell in cells], float)
    measured = all(cell.n is not None for cell in cells) and not np.isnan(sds).all(axis=0).any()
    stored = stored_answers(answer_index)
    if not measured and not np.ptp(answer_index.drawn.reshape(-1, ROWS, sds.shape[1]), axis=1).any():
        return Perturbation("classrooms only: the table of deltas lacks n or SDs")
    # For a cell of one answer, which has no SD of its own.
    typical = np.sqrt(np.nanmean(sds**2, axis=0)) if measured else None

    def table(repeat: int) -> AnswerTable:
        deltas = stored.deltas.copy()
        for index, (own, style) in enumerate(answer_index.styles):
            if own == source:
                # Seeded by the style's name, so that its interval does not depend on which other styles were run.
                generator, kinds = np.random.default_rng([repeat, *style.encode()]), source.styles[style]
                if typical is not None:
                    kinds = {kind: _redrawn(cell, typical, generator) for kind, cell in sorted(kinds.items())}
                drawn = AnswerIndex([(DeltaTable(kind="table", styles={style: kinds}), style)], 1).drawn
                first = stored.cells[index]["first"].min()
                deltas[first : first + len(drawn)] = _with_error_of_draws(drawn, generator)
        return stored._replace(deltas=deltas)

    method = "classrooms and the table's means (redrawn from n and SD)" if measured else MEANS_AS_EXACT
    return Perturbation(method, REDRAWS, table)


def _with_error_of_draws(drawn: Array, generator: np.random.Generator) -> Array:
    """Every run reads the same ROWS draws of a cell, whose own mean misses the cell's, however large n is.

    Each cell is shifted by such an error (a multiplier bootstrap). New draws would add far more chance to a repeat.
    """
    cells = drawn.reshape(-1, ROWS, drawn.shape[1])
    errors = (cells - cells.mean(axis=1, keepdims=True)) * generator.normal(size=(len(cells), ROWS, 1))
    shifted: Array = (cells + errors.mean(axis=1, keepdims=True)).reshape(drawn.shape)
    return shifted


def _redrawn(cell: DeltaStats, typical: Array, generator: np.random.Generator) -> DeltaStats:
    sds = np.array(cell.sds, float)
    errors = np.where(np.isnan(sds), typical, sds) / np.sqrt(cell.n or 1)
    return cell.model_copy(update={"means": tuple(generator.normal(cell.means, errors).tolist())})
