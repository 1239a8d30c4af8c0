"""A classroom from files: a roster of first values and of students' own parameters, a network of ties, or both."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.design.ties import MAX_TIES, TIE_COLUMNS, Id, TieOptions, Ties, id_in, read_ties, within
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.csv_tables import read_sheet, write_sheet
from fastsim.files.rows import Row, column_key
from fastsim.files.validation import StrictModel
from fastsim.model.arrays import NO_ROSTER, Roster
from fastsim.model.parameters import MAX_STUDENTS, Parameters, bounds_of
from fastsim.model.schema import SCORED, VARIABLES
from fastsim.model.seating import seating

ROSTER_FILE, TIES_FILE = "roster.csv", "ties.csv"
MAX_LABELS = 100


class ClassList(StrictModel):
    """The contents of the two files. A student's number is their place here, and what is not given is drawn."""

    students: tuple[str, ...]
    values: tuple[tuple[float | None, ...], ...]
    ties: tuple[tuple[int, int, float], ...]
    columns: dict[str, tuple[float | None, ...]] = {}
    """Each student's own value of some parameters and traits."""
    labels: dict[str, tuple[float | str | None, ...]] = {}
    """The other columns, which change no run. Outcomes can be split by them."""
    files: dict[str, str] = {}
    """The names of the "roster" and "ties" files, without their folders."""
    reading: str = ""
    """How the file of ties was understood."""

    def arrays(self) -> Roster:
        closeness = np.full((len(self.students),) * 2, np.nan) if self.ties else NO_ROSTER.closeness
        for i, j, tie in self.ties:
            closeness[i, j] = tie
        state, given = np.full((len(self.students), len(VARIABLES)), np.nan), np.array(self.values, np.float64)
        state[:, : given.shape[1]] = given
        return Roster(state, closeness)


def unlabelled(roster: ClassList | None) -> ClassList | None:
    """With only what changes a run."""
    return roster and roster.model_copy(update={"labels": {}, "files": {}, "reading": ""})


def _label(rows: Sequence[Row], column: str) -> tuple[float | str | None, ...]:
    """Numbers if every cell is one. Texts that differ only in letter case are the same, in its first spelling."""
    with suppress(InputError):
        return tuple(row.number(column) if row.has(column) else None for row in rows)
    spellings: dict[str, str] = {}
    return tuple(spellings.setdefault(row.text(column).casefold(), row.text(column)[:100]) or None for row in rows)


def _other_columns(rows: Sequence[Row], numbers: Sequence[str]) -> dict[str, Any]:
    """`columns` and `labels`. A column in which every text differs, as names do, is not kept."""
    wanted, columns, unread = {column_key(name): name for name in numbers}, {}, []
    labels: dict[str, Any] = {}
    for column in (column for column in rows[0].cells if column not in ("student", *VARIABLES)):
        if name := wanted.get(column_key(column)):
            if name in columns:
                raise InputError(f'{location(rows[0].path)}: the column "{name}" appears twice. Keep one.')
            columns[name] = tuple(within(row, column, *bounds_of(name)) if row.has(column) else None for row in rows)
            continue
        known = [value for value in _label(rows, column) if value is not None]
        if known and (isinstance(known[0], float) or len(set(known)) < len(known)) and len(labels) < MAX_LABELS:
            labels[column] = _label(rows, column)
        else:
            unread.append(column)
    for names, fate in ((unread, "are not read"), (list(labels), "change no run, and are kept for `fastsim split`")):
        if names:
            near = [f' Is {quoted(n)} "{m}"?' for n in names for m in get_close_matches(n, numbers, 1, 0.8)]
            logging.getLogger("fastsim").warning(
                "%s: these columns %s: %s.%s",
                location(rows[0].path),
                fate,
                ", ".join(map(quoted, names[:20])),
                "".join(near[:3]),
            )
    return {"columns": dict(sorted(columns.items())), "labels": labels}


def _rows_by_id(roster: Path, numbers: Sequence[str]) -> dict[Id, Row]:
    rows = read_sheet(
        roster, required=["student"], optional=VARIABLES, unused=numbers, others=True, limit=2000 * MAX_STUDENTS
    )
    if len(rows) > MAX_STUDENTS:
        raise InputError(f"{location(roster)}: there are {len(rows):,} students, and the limit is {MAX_STUDENTS:,}.")
    by_id: dict[Id, Row] = {}
    for row in rows:
        if (first := by_id.setdefault(id_in(row, "student"), row)) is not row:
            raise row.error(f"the student {quoted(row.text('student'))} is also on line {first.line}. Keep one.")
    return by_id


def read_class_list(
    roster: Path | None,
    ties: Path | None,
    numbers: Sequence[str] = (),
    options: TieOptions | None = None,
    keep: Sequence[str] = (),
) -> ClassList:
    """Of either file, or both.

    `numbers` are the parameters and traits that a roster's column may give. `keep` names the columns to store
    even if they identify pupils.
    """
    by_id = _rows_by_id(roster, numbers) if roster else {}
    students, closeness, reading = list(by_id), Ties(), ""
    if ties:
        students, closeness, reading = read_ties(ties, options or TieOptions(), (roster, students) if roster else None)
    # In order of id, so that sorting the sheet changes no run.
    ids = {each: number for number, each in enumerate(sorted(students, key=lambda each: (isinstance(each, str), each)))}
    rows = [by_id.get(each) or Row(Path(), 0, {}, None) for each in ids]
    others = _other_columns(rows, numbers)
    if roster and not ties and not others["columns"] and not any(row.has(name) for row in rows for name in VARIABLES):
        raise InputError(
            f"{location(roster)}: no student has a value. Add a column for a parameter, or for {', '.join(VARIABLES)}."
        )
    # Unless it needs more, a list has the study's variables alone, so a newly declared one changes no stored design.
    columns = VARIABLES if any(row.has(name) for row in rows for name in VARIABLES[len(SCORED) :]) else SCORED
    values = tuple(tuple(within(row, name) if row.has(name) else None for name in columns) for row in rows)
    pairs = sorted((ids[i], ids[j], value) for (i, j), value in closeness.items() if value is not None)
    files = {kind: printable(path.name) for kind, path in (("roster", roster), ("ties", ties)) if path}
    return ClassList(
        students=tuple(map(str, ids)), values=values, ties=tuple(pairs), files=files, reading=reading, **others
    )


def write_classroom(folder: Path, rules: Parameters, seed: int, stream: str, *, seats_at_random: bool) -> list[Path]:
    """Write a seed's classroom on day 0, with every digit."""
    from fastsim.model.reference import Classroom

    if rules.students * (rules.students - 1) > MAX_TIES:
        raise InputError(
            f"A class of {rules.students:,} has over {MAX_TIES:,} ties, the limit of a file. Use 500 or fewer."
        )
    classroom = Classroom(rules, seed, stream=stream)
    classroom.enrol()
    # Numbered so that this seed seats each student where they were drawn, and the files give the same run.
    order = np.argsort(seating(np.array([seed]), rules.students)[0]) if seats_at_random else classroom.everyone
    seats = list(enumerate(order))
    ties = [(i, j, classroom.closeness[own][other]) for i, own in seats for j, other in seats if i != j]
    sheets = {folder / ROSTER_FILE: (("student", *VARIABLES), [(i, *classroom.state[own]) for i, own in seats])}
    if ties:
        sheets[folder / TIES_FILE] = TIE_COLUMNS, ties  # type: ignore[assignment]
    try:
        if taken := [path for path in sheets if path.exists()]:
            raise InputError(f"{location(taken[0])}: this file already exists. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, (columns, rows) in sheets.items():
            write_sheet(path, columns, rows)
    except OSError as error:
        raise InputError(
            f"{location(folder)}: files cannot be written here ({error.strerror}). Choose another folder."
        ) from None
    return list(sheets)
