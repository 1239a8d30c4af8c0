"""The runs of one chunk, from coordinates through the kernel to tables."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fastsim.design.design import Design
from fastsim.design.partition import Coordinates
from fastsim.errors import InputError
from fastsim.model.arrays import NO_COUNSELOR, RUN, AnswerTable, Array, Job, Output, Roster, column
from fastsim.model.parameters import READ_ONLY_IN_CONSULTATIONS
from fastsim.model.reference_runs import run_in_python
from fastsim.model.seating import renumber
from fastsim.results import tables

Device = Literal["cpu", "cuda"]
LOADING_COST, COMPILING_COST = 40_000, 500_000
"""The reference lives through about so many student-days in the time that loading, or compiling, the kernel takes."""
_reference_costs: list[float] = []
_NO_NUMBER = "this gives None or NaN where a number is needed"
_TOO_WIDE = "this needs a complex number, or more digits than 64 bits hold. For a large power, write 2.0 ** n"
_SEED = "That was in the classroom of seed {}."


def _simulator(device: Device, job: Job) -> Callable[[Job], tuple[Output, Array]]:
    """A process uses the reference until that has taken as long as getting the kernel would. The rows are the same.

    Users' rules always go to the kernel, so that what it refuses is refused in a job of any size.
    """
    if device == "cuda":
        from fastsim.kernel.gpu import run_on_gpu

        return run_on_gpu
    runs, students = len(job.runs), job.students
    cost = runs * students * job.days * (1 + students / (20 if "days" in job.record else 100)) + runs * students**2
    spent = math.inf if job.extension.rules else sum(_reference_costs) + cost
    if spent > LOADING_COST or "fastsim.kernel.cpu" in sys.modules:
        from fastsim.kernel import cpu

        if spent > COMPILING_COST or cpu.is_compiled(job):
            return cpu.run_on_cpu
    _reference_costs.append(cost)
    return run_in_python


@dataclass
class SameShapeRuns:
    """The runs of a batch that have one class size, number of days and roster."""

    positions: Array
    runs: Array
    points: Array
    arm: str
    """One that has that roster."""
    output: Output
    events: Array


def by_shape(design: Design, at: Coordinates) -> Iterator[tuple[Array, Array, Array, str]]:
    """The fields of each `SameShapeRuns` that say which runs it has. `positions` are in `at`."""
    cells, point = np.unique(at.cell, return_inverse=True)
    points = design.points_of(cells)
    runs = np.empty(len(at.seed), RUN)
    runs["seed"], runs["realization"] = at.seed, at.realization
    runs["style"] = design.style_numbers(at.cell, at.condition)
    arms, own_class = cells // design.points, np.array([arm.roster is not None for arm in design.arms.values()])
    shapes = ((arms + 1) * own_class[arms]) << 48 | points["students"] << 32 | points["days"]
    for shape in np.unique(shapes):
        alike = shapes == shape
        positions = np.flatnonzero(alike[point])
        own = runs[positions]
        own["point"] = (alike.cumsum() - 1)[point[positions]]
        yield positions, own, points[alike], list(design.arms)[arms[alike][0]]


def roster_for(design: Design, runs: Array, points: Array, arm: str) -> Roster:
    return design.classrooms(arm, runs["seed"], int(points[0]["students"]))


def job_for(design: Design, runs: Array, points: Array, arm: str, table: AnswerTable) -> Job:
    roster, runs_per_seed = roster_for(design, runs, points, arm), len(design.conditions)
    return Job(runs, points, table, roster, design.extension, design.stream, runs_per_seed=runs_per_seed)


def _first_equal(points: Array) -> Array:
    """For each point, the number of the first that has the same bytes."""
    _, firsts, kinds = np.unique(points.view(("V", points.itemsize)), return_index=True, return_inverse=True)
    numbers: Array = firsts[kinds]
    return numbers


def distinct_runs(runs: Array, points: Array) -> tuple[Array, Array | None]:
    """The runs to simulate, and for each of `runs` its place among them, or None if they are just `runs`.

    A run with no counselor is the same in every realization, and whatever the parameters that only a consultation
    reads. A seed's runs come back with each style's together, since those branch alike and so share a vector best.
    """
    if len(points) == 1 and not np.ptp(runs["realization"]):
        return runs, None
    unconsulted = points.copy()
    for name in READ_ONLY_IN_CONSULTATIONS:
        column(unconsulted, name)[...] = 0
    alone = runs["style"] == NO_COUNSELOR
    point = np.where(alone, _first_equal(unconsulted)[runs["point"]], _first_equal(points)[runs["point"]])
    keys = np.stack([np.where(alone, 0, runs["realization"]), point, runs["style"], runs["seed"]])
    order = np.lexsort(keys)
    is_first = np.append(True, np.diff(keys[:, order]).any(axis=0))
    places = np.empty(len(runs), np.int64)
    places[order] = is_first.cumsum() - 1
    return runs[order[is_first]], places


def copied_out(output: Output, events: Array, places: Array) -> tuple[Output, Array]:
    """The results of the distinct runs, as those of all the runs."""
    misses = output.misses[places] if output.missed.any() else np.empty((len(places), *output.misses.shape[1:]), int)
    tables = (table.take(places, axis=1) for table in (output.runs, output.days, output.students, output.ties))
    starts = np.searchsorted(events[:, 0], np.arange(len(output.missed) + 1))
    counts = np.diff(starts)[places]
    events = events[np.arange(counts.sum()) + np.repeat(starts[places] - counts.cumsum() + counts, counts)]
    events[:, 0] = np.repeat(np.arange(len(places)), counts)
    return Output._make([*tables, output.missed[places], misses]), events


class Batch:
    """`also` is recorded beside the design's tables."""

    def __init__(
        self, design: Design, at: Coordinates, table: AnswerTable, device: Device = "cpu", also: Iterable[str] = ()
    ) -> None:
        design.check_runnable("the result")
        self.design, self.at, self.device, self.record = design, at, device, frozenset([*design.record, *also])
        self.pieces = [
            SameShapeRuns(positions, runs, points, arm, *self._simulate(runs, points, arm, table))
            for positions, runs, points, arm in by_shape(design, at)
        ]

    def _simulate(self, runs: Array, points: Array, arm: str, table: AnswerTable) -> tuple[Output, Array]:
        distinct, places = distinct_runs(runs, points)
        job = job_for(self.design, distinct, points, arm, table)._replace(record=self.record)
        roster, extension = job.roster, job.extension
        try:
            output, events = _simulator(self.device, job)(job)
        except UnboundLocalError:  # the CUDA simulator and some versions of Numba raise it themselves, with no line
            self._repeat_in_python(distinct, points, arm, table)
            raise
        if extension.rules and len(failed := np.flatnonzero((output.runs[-1] != 0) & (output.missed == 0))):
            fault, seed = int(output.runs[-1, failed[0]]), distinct["seed"][failed[0]]
            if fault > 0:
                self._repeat_in_python(distinct[failed[:1]], points, arm, table)
            cause = _NO_NUMBER if fault > 0 else _TOO_WIDE
            raise InputError(f"{extension.lines[abs(fault) - 1]}: {cause}. {_SEED.format(seed)}")
        if len(roster.seated):
            renumber(output, events, roster.seated[roster.classrooms])
        return (output, events) if places is None else copied_out(output, events, places)

    def _repeat_in_python(self, runs: Array, points: Array, arm: str, table: AnswerTable) -> None:
        """Raise Python's own error for a rule's fault, of which the kernel knows only the line."""
        for run in np.split(runs, len(runs)):
            try:
                run_in_python(job_for(self.design, run, points, arm, table))
            except InputError as error:
                raise InputError(f"{error} {_SEED.format(run['seed'][0])}") from None

    def misses(self) -> Array:
        """The distinct (style, message, sample) that runs lacked."""
        found = [np.empty((0, 3), np.int64)]
        for output in (piece.output for piece in self.pieces):
            if output.missed.any():
                found.append(output.misses[np.arange(output.misses.shape[1]) < output.missed[:, None]])
        return np.unique(np.concatenate(found), axis=0)

    def retry(self, table: AnswerTable) -> None:
        """Start the runs that lacked an answer again from day 0."""
        for piece in self.pieces:
            if len(dropped := np.flatnonzero(piece.output.missed)):
                output, events = self._simulate(piece.runs[dropped], piece.points, piece.arm, table)
                old = piece.output
                for kept, new in zip(old[:-2], output[:-2], strict=True):
                    kept[:, dropped] = new
                old.missed[dropped], old.misses[dropped] = output.missed, output.misses
                events[:, 0] = dropped[events[:, 0].astype(np.int64)]
                events = np.concatenate([piece.events[~np.isin(piece.events[:, 0], dropped)], events])
                piece.events = events[np.argsort(events[:, 0], kind="stable")]

    def finals(self) -> Array:
        """float64 [Design.run_columns, run]"""
        if len(self.pieces) == 1:
            return self.pieces[0].output.runs
        finals = np.empty((len(self.pieces[0].output.runs), len(self.at.seed)))
        for piece in self.pieces:
            finals[:, piece.positions] = piece.output.runs
        return finals

    def frames(self, answers: pl.DataFrame | None) -> dict[str, pl.DataFrame]:
        """The recorded tables, each in order of run. `answers` has a row for each answer id."""
        design, keys = self.design, tables.run_keys(self.design, self.at)
        frames = {"runs": keys.hstack(tables.runs_frame(self.finals(), design))}
        for name in self.design.record[1:]:
            positions, parts = [], []
            for piece in self.pieces:
                roster = roster_for(design, piece.runs, piece.points, piece.arm)
                run, part = tables.detail_frame(name, piece.output, piece.events, answers, design, roster)
                positions.append(piece.positions[run])
                parts.append(part)
            runs, frame = np.concatenate(positions), pl.concat(parts)
            if len(parts) > 1:
                order = np.argsort(runs, kind="stable")
                runs, frame = runs[order], frame[order]
            frames[name] = keys[runs].hstack(frame)
        return frames
