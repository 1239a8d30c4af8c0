"""The parameters `deltas.STYLE.VARIABLE` of a fit: what is added to each of a style's deltas of one variable."""

from collections.abc import Mapping

import numpy as np

from fastsim.answers.delta_tables import ROWS
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.model.arrays import AnswerTable
from fastsim.model.schema import MESSAGE_TYPES, SCORED


def delta_shifts(design: Design) -> dict[str, tuple[int, int]]:
    """For a design of one arm: each name's style and column in the answer table."""
    return {
        f"deltas.{style}.{variable}": (number, column)
        for number, style in enumerate(design.style_names)
        for column, variable in enumerate((*SCORED, *design.extension.scored))
    }


def shifted(table: AnswerTable, shifts: Mapping[str, float], design: Design, index: AnswerIndex) -> AnswerTable:
    """A shift of a style that the design does not consult changes nothing."""
    if not shifts:
        return table
    drawn = np.arange(len(index.drawn)) // (ROWS * len(MESSAGE_TYPES))
    styles = np.append(drawn, [exchange.style for exchange in index.exchanges])[table.answers["id"]]
    deltas = table.deltas.copy()
    for name, (style, column) in delta_shifts(design).items():
        deltas[styles == style, column] += shifts.get(name, 0.0)
    return table._replace(deltas=deltas)
