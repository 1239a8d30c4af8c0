"""The honest 95% interval of a mean over some points of a grid, such as all those with one value of a parameter.

The points share their classrooms and their answers, so their errors do not average out. Each classroom is therefore
averaged over the points first, and that average gets its interval as one point does in `analysis/intervals.py`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastsim.analysis.intervals import FEWEST_CLASSROOMS, perturbation
from fastsim.execution.resimulate import (
    judged_outcomes,
    mean_of_known,
    simulate_stored,
    within_budget,
)
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports.data import ReportData
from fastsim.stats.variance_components import VarianceComponent, answer_noise, joint_margin

MOST_POINTS = 100
"""Of a larger grid, about so many are simulated again. Their mean is no steadier than that of all."""


class GridErrors:
    """`points` has each point's number, and its level of each parameter that is drawn."""

    def __init__(self, data: ReportData, points: pl.DataFrame) -> None:
        design = self._design = data.design
        shuffled = points[np.random.default_rng(0).permutation(len(points))]
        one_of_each = (pl.col(name).is_first_distinct() for name in points.columns[1:])
        self._points = shuffled.filter(pl.any_horizontal(pl.int_range(pl.len()) < MOST_POINTS, *one_of_each))
        self.whole = len(self._points) == len(points)
        cells = (list(design.arms).index(data.arm) * design.points + self._points["point"]).to_list()
        way = perturbation(data.result, design.arms[data.arm].source)
        self.method, self._jackknife = way.method, way.jackknife
        outcomes = [judged_outcomes(design).index(name) for name in STUDY_OUTCOMES]

        def simulated(repeats: int, table: AnswerTable | None = None) -> Array:
            """[classroom, point, condition, outcome], for as many classrooms as so many repeats can afford."""
            some = within_budget(design, repeats * len(cells), least=FEWEST_CLASSROOMS)
            again = simulate_stored(data.result, some, table).outcomes(cells)
            values = again.against(design.conditions.index(data.baseline)) if data.paired else again.values
            return values[..., outcomes]

        self._stored = simulated(1)
        self._repeats = [simulated(way.repeats, way.table(at)) for at in range(way.repeats)] if way.table else []

    def margins(self, names: Sequence[str], conditions: Sequence[str]) -> pl.DataFrame:
        """Half the width of the interval for each condition, level of these parameters and outcome, if it has one."""
        rows = []
        for *level, places in self._points.with_row_index("at").group_by(names).agg("at").iter_rows():
            stored = mean_of_known(self._stored[:, places], 1)
            repeats = np.array([mean_of_known(each[:, places], 1) for each in self._repeats])
            for condition in conditions:
                for at, outcome in enumerate(STUDY_OUTCOMES):
                    place = (..., self._design.conditions.index(condition), at)
                    margin = self._margin(stored[place], repeats[place] if self._repeats else None)
                    rows.append((condition, *level, outcome, margin))
        levels = self._points.select(names).schema
        schema = {"condition": pl.String(), **levels, "outcome": pl.String(), "margin": pl.Float64()}
        return pl.DataFrame(rows, schema, orient="row")

    def _margin(self, values: Array, repeats: Array | None) -> float | None:
        valid = values[np.isfinite(values)]
        if len(valid) < 2:
            return None
        count = len(valid) * len(self._design.seeds) // len(values)
        classrooms = VarianceComponent(valid.var(ddof=1) / count, len(valid) - 1)
        if repeats is None:
            return classrooms.margin
        answers = answer_noise(repeats, jackknife=self._jackknife, classrooms=count)
        return None if answers is None else joint_margin(classrooms, answers)
