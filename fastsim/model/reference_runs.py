"""The reference behind the kernel's own interface, for jobs too small to be worth loading or compiling the kernel."""

from collections.abc import Callable
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastsim.model.arrays import (
    FIRST_MIX,
    FIRST_POLICY,
    NO_COUNSELOR,
    NOBODY,
    AnswerTable,
    Array,
    Job,
    Output,
    new_output,
)
from fastsim.model.reference import Advice, Classroom, Counselor, Phase
from fastsim.model.reference_rules import Added
from fastsim.model.schema import DAY_COLUMNS, MESSAGE_TYPES, RUN_COLUMNS


def parameters_of(record: Any) -> Any:
    """One POINT, with the attributes of `Parameters`."""
    if record.dtype.names in (None, ("low", "high")):
        return record.item()
    return SimpleNamespace(**{name: parameters_of(record[name]) for name in record.dtype.names})


def phases_of(table: AnswerTable, style: int, counselor_of: Callable[[int], Counselor]) -> list[Phase]:
    """Who counsels from which day, for a run's `style`."""
    if style > FIRST_MIX:
        rows = [(1, kind, 1.0, style) for kind in range(len(MESSAGE_TYPES))]
    else:
        rows = table.shares[FIRST_MIX - style :].tolist()
    phases: list[Phase] = []
    for day, shares in groupby(rows, key=lambda row: row[0]):  # the latest first
        by_type: dict[str, list[tuple[float, Counselor]]] = {}
        for _, kind, below, own in (share for share in shares if share[1] > FIRST_POLICY):
            if len(earlier := by_type.get(MESSAGE_TYPES[kind], [])) and earlier[-1][0] == 1:
                continue  # a row of the next mix
            by_type.setdefault(MESSAGE_TYPES[kind], []).append((below, counselor_of(own)))
            if own == NO_COUNSELOR:
                by_type = {}
                break
        phases.insert(0, Phase(day, by_type))
        if day == 1:
            break
    return phases


class _LacksAnswers(Exception):
    pass


class _TabledClassroom(Classroom):
    """A run that reads its answers from a table. If it lacks any, it stops that night."""

    def __init__(self, job: Job, at: int) -> None:
        seed, realization, point, style = job.runs[at].item()
        self.table, roster, params = job.table, job.roster, parameters_of(job.points[point])
        self.misses: list[tuple[int, int, int]] = []
        self.answer_ids: list[int] = []
        seated = roster.seated[roster.classrooms[at]].tolist() if len(roster.seated) else []
        given = roster.own[roster.classrooms[at], seated or slice(None)].tolist() if roster.own.size else None
        self.styles, heading = job.extension.styles, 0
        if style <= FIRST_MIX:
            heading = job.table.shares[FIRST_MIX - style]["message_type"]
        super().__init__(
            params,
            seed,
            stream=job.stream,
            realization=realization,
            counselor=phases_of(job.table, style, self._counselor),
            policy=job.extension.rules[FIRST_POLICY - heading] if heading <= FIRST_POLICY else None,
            roster=roster,
            seated=seated,
            added=Added(job.extension, params, given or [[]] * params.students),
            record=bool(job.record - {"runs"}),
            record_ties="ties" in job.record,
        )

    def _counselor(self, style: int) -> Counselor:
        cells = self.table.cells[style] if style != NO_COUNSELOR else np.zeros(1, self.table.cells.dtype)
        return Counselor(
            lambda message: int(cells[message]["samples"]),
            lambda message, sample: self._look_up(style, message, sample),
            lambda message: range(first := cells[message]["bank_first"], first + cells[message]["bank_count"]),
            lambda message: (float(cells[message]["stays"]), int(cells[message]["alias"])),
            int(cells[0]["memory_step"]),
            self.styles[style % len(self.styles)] if self.styles else "",
        )

    def _look_up(self, style: int, message: int, sample: int) -> Advice:
        samples, first, count, spare_first, spare_count, *_ = self.table.cells[style, message].item()
        if sample < count == samples:  # a full cell's rows may be other messages', with their own numbers
            row = first + sample
        elif len(found := np.flatnonzero(self.table.answers["sample"][first : first + count] == sample)):
            row = first + found[0]
        elif spare_count:
            row = spare_first + self.rng.answer_draw(self.realization, self.day, self.consulting) % 2**31 % spare_count
            self.counts["substituted_consultations"] += 1
        else:
            self.misses.append((style, message, sample))
            return Advice(())
        _, status, missing_fields, out_of_range, answer_id = self.table.answers[row].item()
        self.answer_ids.append(answer_id)
        return Advice(self.table.deltas[row].tolist(), status, missing_fields, out_of_range)

    def consult(self, i: int, counselor: Counselor) -> None:
        self.consulting = i
        super().consult(i, counselor)

    def night(self) -> None:
        if self.misses:
            raise _LacksAnswers
        super().night()

    def event_rows(self, run: int, consultations_only: bool) -> list[list[float]]:
        ids, rows, names = iter(self.answer_ids), [], self.added.extension.events
        for day, event, student, partner, nominal, applied, own in self.events:
            answer = next(ids) if event == "consultation" else NOBODY
            if answer != NOBODY or not consultations_only:
                partner = NOBODY if partner is None else partner
                pairs = (each for name in self.added.extension.variables for each in own.get(name, (0.0, 0.0)))
                rows.append([run, day, names.index(event), student, partner, answer, *nominal, *applied, *pairs])
        return rows


def run_in_python(job: Job) -> tuple[Output, Array]:
    """As `run_on_cpu`, with the same rows."""
    output, record = new_output(job), job.record
    columns, events = [*RUN_COLUMNS, *job.extension.outcomes], []
    for at in range(len(job.runs)):
        classroom = _TabledClassroom(job, at)
        try:
            row = classroom.run()
        except _LacksAnswers:
            output.missed[at] = len(classroom.misses)
            output.misses[at, : len(classroom.misses)] = classroom.misses
            continue
        output.runs[: len(columns), at] = [row.get(name, 0) for name in columns]
        if "days" in record:
            names = *DAY_COLUMNS, *job.extension.outcomes
            output.days[:, at] = [[day[name] for day in classroom.days] for name in names]
        for kept, days in ((output.students, classroom.students), (output.ties, classroom.ties)):
            if kept.shape[2]:
                kept[:, at] = np.moveaxis(np.array(days[-kept.shape[2] :]), -1, 0)
        if record & {"events", "consultations"}:
            events += classroom.event_rows(at, "events" not in record)
    return output, np.array(events, float).reshape(-1, len(job.extension.log_columns))
