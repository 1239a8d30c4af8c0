"""What the sections read: a result, the arm and grid point that is shown in detail, and samples of its runs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from fastsim.analysis.arguments import chosen_arm, chosen_baseline, named
from fastsim.analysis.differences import EXCLUDES_ZERO
from fastsim.analysis.intervals import intervals
from fastsim.analysis.robustness import stored_robustness
from fastsim.analysis.verdicts import Robustness
from fastsim.design.design import TableName
from fastsim.design.evaluators import scorer_groups
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import rows_per_run
from fastsim.errors import InputError
from fastsim.execution.resimulate import (
    MAX_CALIBRATION_POINTS,
    classroom_cost,
    has_current_rules,
    simulate_stored,
    within_budget,
)
from fastsim.execution.workers import on_few_threads
from fastsim.findings.formatting import counted, setting
from fastsim.model.arrays import Array
from fastsim.results.manifest import Manifest
from fastsim.results.result import Result, design_of, internals
from fastsim.results.summary import part_bounds
from fastsim.results.tables import answers_frame, cell_keys
from fastsim.results.validity import TOO_MANY_INVALID

MOST_CONDITIONS = 16
"""In a figure. The tables of means and differences have them all."""
CLEAR = EXCLUDES_ZERO.fill_null(False)
_SAMPLE_ROWS, _SLICE_ROWS = 2_000_000, 150_000
_SAMPLE_COST = 30_000
"""In runs of the default class."""
_ANSWER_COLUMNS = ("style", "message_type", "^raw_.*$")
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class Sample(NamedTuple):
    rows: pl.DataFrame
    runs: pl.DataFrame
    """The valid runs that `rows` come from."""
    note: str
    """Which classrooms these are, and whether they were simulated again."""


class Subject(NamedTuple):
    """What the head of a page says."""

    sizes: Sequence[str]
    conditions: Sequence[str]
    where: str = ""


class ReportData:
    def __init__(
        self,
        result: Result,
        *,
        baseline: str = BASELINE,
        arm: str | None = None,
        point: int | None = None,
        by: str | None = None,
    ) -> None:
        design = self.design = design_of(result)
        result.scan(design.record[0])  # refuses a result with no finished run
        if point is not None and not 0 <= point < design.points:
            raise InputError(f"{named(result)}: there is no point {point}. Choose one from 0 to {design.points - 1}.")
        self.result, self.by = result, by
        self.baseline = baseline if baseline == BASELINE else chosen_baseline(result, baseline)
        self.arm = next(iter(design.arms)) if arm is None else chosen_arm(result, arm)
        self._first_cell = list(design.arms).index(self.arm) * design.points
        self.point = self._nearest_point() if point is None else point
        self.conditions = list(design.conditions[:MOST_CONDITIONS])
        self.paired = self.baseline in design.conditions and len(design.conditions) > 1

    @cached_property
    def points(self) -> pl.DataFrame:
        """Each point of the arm, with the parameters that differ between points."""
        design, numbers = self.design, np.arange(self.design.points)
        keys = cell_keys(design, self._first_cell + numbers, np.zeros_like(numbers))
        return pl.DataFrame([pl.Series("point", numbers), *(keys[n] for n in design.varied if keys[n].n_unique() > 1)])

    def _nearest_point(self) -> int:
        distance = np.zeros(self.design.points)
        for name in self.points.columns[1:]:
            values = np.array(self.points[name].to_list(), float).reshape(len(distance), -1)
            distance += np.square((values - self.design.parameters[name]) / (np.ptp(values) or 1)).sum(axis=1)
        return int(distance.argmin())

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Every parameter of the cell that is shown in detail."""
        keys = cell_keys(self.design, np.array([self._first_cell + self.point]), np.array([0])).row(0, named=True)
        return self.design.parameters | {name: keys[name] for name in self.design.varied}

    @property
    def where(self) -> str:
        """That cell in words, or nothing if it is the only one."""
        values = ", ".join(f"{name} = {setting(self.parameters[name])}" for name in self.points.columns[1:])
        parts = [f"arm {self.arm}"] * (len(self.design.arms) > 1) + [f"point {self.point} ({values})"] * bool(values)
        return ", ".join(parts)

    @cached_property
    def scorers(self) -> dict[str, str]:
        """The arm and those that differ from it only in who scores, each with the name of its scorer."""
        return next(group for group in scorer_groups(self.design) if self.arm in group)

    @property
    def where_found(self) -> str:
        """Where the findings hold. Those over all the arms are of none in particular."""
        if self.paired and len(self.scorers) == len(self.design.arms) > 1:
            return self.where.removeprefix(f"arm {self.arm}").removeprefix(", ")
        return self.where

    @property
    def subject(self) -> Subject:
        design = self.design
        always = {"run": design.runs, "classroom": len(design.seeds), "condition": len(design.conditions)}
        others = {"realization": len(design.realizations), "arm": len(design.arms), "parameter point": design.points}
        sizes = [counted(n, name) for name, n in (always | others).items() if name in always or n > 1]
        return Subject(sizes, design.conditions, self.where)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.of(self.design) if self.result.folder is None else Manifest.read(self.result.folder)

    def at_point(self, rows: Frame) -> Frame:
        return rows.filter(point=self.point) if "point" in rows.collect_schema() else rows

    def in_cell(self, rows: Frame) -> Frame:
        return self.at_point(rows).filter(arm=self.arm)

    @cached_property
    def totals(self) -> dict[str, int]:
        return internals(self.result).totals()

    @cached_property
    def without_figure(self) -> pl.DataFrame:
        """The conditions, in any cell, of whose runs too many are not valid."""
        return internals(self.result).run_counts().filter(TOO_MANY_INVALID)

    @cached_property
    def _usable(self) -> pl.Expr:
        """Whether a run of the cell counts in figures."""
        biased = self.in_cell(self.without_figure)["condition"].to_list()
        return pl.col("valid") & pl.col("condition").is_in([name for name in self.conditions if name not in biased])

    @cached_property
    def means(self) -> pl.DataFrame:
        """The summary of that cell."""
        return self.in_cell(self._measured.summary)

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """The differences of every cell, or in a large grid those of every arm at this point."""
        return intervals(self._measured, baseline=self.baseline)

    @cached_property
    def differences(self) -> pl.DataFrame:
        return self.in_cell(self.intervals)

    @cached_property
    def robustness(self) -> Robustness | None:
        """None unless `fastsim robustness` made the folder."""
        return stored_robustness(self.result, self.baseline) if self.paired else None

    @property
    def measured_note(self) -> str:
        if self._measured is self.result:
            return ""
        return f" {self._which(len(design_of(self._measured).seeds), again=True)}"

    @cached_property
    def _measured(self) -> Result:
        """The result, or of a large grid this point alone, for a summary of every point would not fit in memory."""
        design, result = self.design, self.result
        if design.points == 1 or design.cells <= MAX_CALIBRATION_POINTS or not has_current_rules(design):
            return result
        fixed = {name: self.parameters[name] for name in (*design.grid, *self.points.columns[1:])}
        alone = design.changed(grid={}, parameter_sampling=None, parameters=design.parameters | fixed, record=("runs",))
        some = within_budget(alone, len(design.arms), budget=_SAMPLE_COST)
        # The table of the whole grid: a smaller class may have borrowed the answer to a larger one's message.
        return simulate_stored(result, some, internals(result).answer_index.table()).as_result() or result

    @cached_property
    def first_runs(self) -> Sample | None:
        return self.sample("runs", 2000, lambda runs: runs)

    @cached_property
    def runs(self) -> pl.LazyFrame | None:
        """The cell's valid runs, or where only a summary was kept, those of its first classrooms."""
        if self.first_runs is None:
            return None
        if "runs" not in self.result.tables:
            return self.first_runs.runs.lazy()
        return self.in_cell(self.result.scan("runs")).filter(self._usable)

    @property
    def runs_note(self) -> str:
        return "" if "runs" in self.result.tables or self.first_runs is None else self.first_runs.note

    def by_condition(self, runs: pl.LazyFrame, *figures: pl.Expr, **named: pl.Expr) -> pl.DataFrame:
        return self.ordered(runs.group_by("condition").agg(*figures, **named).collect(engine="streaming"))

    def sample(self, table: TableName, most: int, keep: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Sample | None:
        """What `keep` keeps of a table, for the valid runs of up to `most` classrooms of the cell, in one realization.

        A table that the result lacks is simulated again. None if no run is valid, or if one is too large to repeat.
        """
        stored = table in self.result.tables
        design = self.design.changed(record=tuple(dict.fromkeys(("runs", table))))
        one = design.changed(
            parameters=self.parameters, grid={}, parameter_sampling=None, conditions=tuple(self.conditions)
        )
        rows_each = rows_per_run(one)[table] * len(self.conditions)
        count = int(min(most, _SAMPLE_ROWS / rows_each, most if stored else _SAMPLE_COST / classroom_cost(one)))
        if count < 1 or not (stored or has_current_rules(design)):
            return None
        seeds = design.seeds.at(range(min(count, len(design.seeds))))
        if stored:
            pieces = [(self._read("runs", seeds).collect(engine="streaming"), keep(self._read(table, seeds)))]
        else:
            simulation, cell = simulate_stored(self.result, design), self._first_cell + self.point
            answer_rows = None
            if table == "consultations":
                answer_rows = answers_frame(internals(self.result).answer_index).select(_ANSWER_COLUMNS)

            def simulate(some: Array) -> tuple[pl.DataFrame, pl.LazyFrame] | None:
                frames = simulation.tables(some, cell, range(len(self.conditions)), answer_rows)
                return None if frames is None else (frames["runs"], keep(frames[table].lazy()).collect().lazy())

            slices = np.array_split(seeds, min(len(seeds), 1 + int(len(seeds) * rows_each / _SLICE_ROWS)))
            pieces = list(filter(None, on_few_threads(simulate, slices)))
            if len(pieces) < len(slices):
                return None
        runs = pl.concat(runs for runs, _ in pieces).filter(self._usable)
        rows = pl.concat(rows for _, rows in pieces).collect(engine="streaming")
        rows = rows.join(runs, on=["seed", "condition"], how="semi", maintain_order="left")
        note = self._which(len(seeds), again=not stored)
        if len(design.realizations) > 1:
            note += " Only the first realization is used."
        return Sample(self.ordered(rows), runs, note) if len(rows) else None

    def _which(self, count: int, *, again: bool) -> str:
        total = len(self.design.seeds)
        which = f"the first {count:,} of {total:,} classrooms" if count < total else counted(count, "classroom")
        return f"Based on {which}{', simulated again offline with the same random numbers and answers' * again}."

    def ordered(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.sort(pl.col("condition").cast(pl.Enum(self.design.conditions)), maintain_order=True)

    def _read(self, table: TableName, seeds: Array) -> pl.LazyFrame:
        """These seeds' rows, from only the parts that can hold them: a table of days may run to gigabytes."""
        stored, cell = internals(self.result), self._first_cell + self.point
        low, high, first_seed, _ = part_bounds(self.design, stored.store.run_boxes, stored.parts)
        parts = list(compress(stored.parts, (low <= cell) & (cell <= high) & (first_seed <= seeds[-1])))
        rows = stored.store.scan(table, parts or stored.parts[:1])
        return self.in_cell(rows).filter(
            pl.col("seed") <= int(seeds[-1]),
            pl.col("condition").is_in(self.conditions),
            realization=int(self.design.realizations.at(range(1))[0]),
        )
