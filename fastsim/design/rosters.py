"""A classroom from files: a roster of first values and of students' own parameters, a network of ties, or both."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, permutations
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from fastsim.design.ties import MAX_TIES, TIE_COLUMNS, Id, Pupils, TieOptions, Ties, check_id, read_ties, student_id
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.csv_tables import Sheet, read_sheet, write_sheet
from fastsim.files.rows import Row, column_key, listed, notify
from fastsim.files.validation import StrictModel, choose
from fastsim.model.arrays import NO_ROSTER, Roster
from fastsim.model.parameters import MAX_STUDENTS, Parameters, bounds_of
from fastsim.model.schema import VARIABLES
from fastsim.model.seating import seating

MAX_LABELS = 100
_STUDENT = ("student", "pupil", "child", "participant", "learner")
_FULL_NAME_HEADINGS = ("full name", *(f"{who} name" for who in _STUDENT), "氏名", "名前", "姓名", "이름")
# Codes come before names, so that a roster with both stores no name.
_ID_HEADINGS = (
    *("student", "id", "code"),
    *(f"{who} {what}" for who in _STUDENT for what in ("id", "code", "number", "no", "nr")),
    *("number", "no", "nr", "roll no", "roll number", "出席番号", "番号", "学号", "번호"),
    *_STUDENT[1:],
    *("students", "pupils", *_FULL_NAME_HEADINGS),
)
# Each part of a name, under its headings. "Name" is the whole, or the part that has no column of its own.
_NAME_HEADINGS = (
    ("first name", "given name", "forename", "vorname", "prénom", "nombre", "imię", "имя", "名"),
    ("name", "names"),
    ("last name", "family name", "surname", "nachname", "nom", "apellido", "apellidos", "nazwisko", "фамилия", "姓"),
)
_GROUPING = re.compile(
    "sex|gender|(school)?year|(year|tutor|age)?group|(class|form|group)(name|id|no|number)?|grade|cohort|house|school"
    "|geschlecht|klasse|sexe|classe|sexo|płeć|klasa|пол|класс|性別|性别|学年|組|クラス|班级|성별|학년|반"
)
_PERSONAL = re.compile(
    r"name|nick|initials|phone|mobil|contact|mail|birth|address|street|postal|post ?code|comment|remark|guardian"
    r"|\b(id|no|nr|num|number(?! of)|code|upn|roll|tel|dob|born|date|zip|notes?|nom|prénom|nombre|apellidos?|plz)\b"
    r"|(student|pupil)(id|no|num)|nummer|telef|geburt|adres|bemerk|naissance|nazwisko|imię|имя|фамилия|телефон"
    "|名|姓|番号|電話|电话|住所|地址|生年月日|備考|备注|学号|이름|번호|주소"
)
_GROUP_NAME = re.compile(
    r"(?i)(fe)?males?|boys?|girls?|mädchen|jungen|filles|garçons|[男女]子"
    r"|(year|grade|class|form|group|table|set) \w{1,3}"
)
_CODE = re.compile(r"(?i)\d{0,2}[a-z][+*-]?|yes|no|true|false|other|low|medium|high|[男女]")
_MOST_CODES, _LONGEST_GROUP_NAME, _SHORTEST_REGISTER = 12, 30, 6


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
    spellings: tuple[str, ...] = Field(default=(), exclude_if=lambda spellings: not spellings)
    """The ids in the files' own letter case, if that is another."""

    def arrays(self) -> Roster:
        closeness = np.full((len(self.students),) * 2, np.nan) if self.ties else NO_ROSTER.closeness
        for i, j, tie in self.ties:
            closeness[i, j] = tie
        state, given = np.full((len(self.students), len(VARIABLES)), np.nan), np.array(self.values, np.float64)
        state[:, : given.shape[1]] = given
        return Roster(state, closeness)

    def sheets(self) -> dict[str, Sheet]:
        """The files that would give this class, by the key that names each."""
        ids, own = self.spellings or self.students, {**self.columns, **self.labels}
        rows = [(who, *self.values[at], *(column[at] for column in own.values())) for at, who in enumerate(ids)]
        ties = {"ties": (TIE_COLUMNS, [(ids[i], ids[j], tie) for i, j, tie in self.ties])} if self.ties else {}
        return {"roster": (("student", *VARIABLES[: len(self.values[0])], *own), rows), **ties}


def unlabelled(roster: ClassList | None) -> ClassList | None:
    """With only what changes a run."""
    return roster and roster.model_copy(update={"labels": {}, "files": {}, "reading": "", "spellings": ()})


def _label(rows: Sequence[Row], column: str) -> tuple[float | str | None, ...]:
    """Numbers if every known cell is one. Texts that differ only in letter case are the same, in its first spelling."""
    with suppress(InputError):
        return tuple(row.number(column) if row.knows(column) else None for row in rows)
    # Among texts, "none" is an answer and "Na" a name.
    texts = [row.text(column)[:100] * (row.knows(column) or row.text(column).isalpha()) for row in rows]
    spellings = {text.casefold(): text for text in reversed(texts)}
    return tuple(spellings[text.casefold()] or None for text in texts)


def _are_levels(values: Sequence[float | str | None]) -> bool:
    """Whether these are numbers from 0 to 1, and more than yes and no."""
    known = set(values) - {None}
    return all(isinstance(value, float) and 0 <= value <= 1 for value in known) and not known <= {0, 1}


def _probably_meant(column: str, values: Sequence[float | str | None], absent: Sequence[str]) -> str | None:
    """The variable, parameter or trait that a column of numbers nearly names: "treshold", "Stress score", "happy"."""
    if not any(re.fullmatch(r"[\W\de]*\d\W*", str(value)) for value in values):
        return None
    key, names = column_key(column), {column_key(name): name for name in absent}
    stems = {name: name.rpartition("_")[2][:4] for name in absent if name in VARIABLES and _are_levels(values)}
    near = [names[close] for close in get_close_matches(key, names, 1, 0.8)]
    near += [name for part, name in names.items() if len(part) > 4 and part in key]
    near += [name for part, name in names.items() if len(key) > 7 and part.startswith(key)]
    return next(iter(near or [name for name, stem in stems.items() if stem in key]), None)


def _other_columns(rows: Sequence[Row], numbers: Sequence[str], keep: Sequence[str]) -> dict[str, Any]:
    """`columns`, and as `labels` those other columns that identify nobody or that the user asks to keep."""
    where, wanted, columns, rest = location(rows[0].path), {column_key(name): name for name in numbers}, {}, {}
    for column in (column for column in rows[0].cells if column and column not in ("student", *VARIABLES)):
        if name := wanted.get(column_key(column)):
            if name in columns:
                raise InputError(f'{where}: the column "{name}" appears twice. Keep one.')
            columns[name] = tuple(row.within(column, *bounds_of(name)) if row.knows(column) else None for row in rows)
        elif set(values := _label(rows, column)) != {None}:
            rest[column] = values
    asked = {choose(name, rows[0].cells, what="column to keep", source=where) for name in keep}
    absent = [name for name in (*VARIABLES, *numbers) if name not in rows[0].cells and name not in columns]
    gives_nothing = not columns and not rows[0].cells.keys() & VARIABLES
    for column in (column for column in rest if column not in asked):
        otherwise = f"If it is to change no run, remove it or add --roster-keep {quoted(column)}."
        if name := _probably_meant(column, rest[column], absent):
            raise InputError(f'{where}: unknown column {quoted(column)}. Did you mean "{name}"? {otherwise}')
        if gives_nothing and _are_levels(rest[column]):
            raise InputError(
                f"{where}: {quoted(column)} has values from 0 to 1, but no column is named after a parameter or after "
                f"{', '.join(VARIABLES)}. Rename it. {otherwise}"
            )
    harmless = [column for column in rest if _identifies_nobody(column, rest[column])][:MAX_LABELS]
    labels = {column: values for column, values in rest.items() if column in asked or column in harmless}
    fates = {
        "change no run, and are kept for `fastsim split`": list(labels),
        "change no run, and are stored only with --roster-keep": [column for column in rest if column not in labels],
    }
    for fate, names in fates.items():
        if names:
            notify(rows[0].path, f"these columns {fate}: {listed(names)}.", is_important=True)
    return {"columns": dict(sorted(columns.items())), "labels": labels}


def _id_columns(rows: Sequence[Row]) -> list[str]:
    """The column of ids, or the columns that make up a name."""
    filled = {column_key(column): column for column in rows[0].cells if any(row.has(column) for row in rows)}

    def first_of(headings: Sequence[str]) -> list[str]:
        return [filled[key] for key in map(column_key, headings) if key in filled][:1]

    # A "Code" that most of the class shares is the class's.
    shared = {key for key, column in filled.items() if 2 * len({row.text(column) for row in rows}) <= len(rows)}
    codes = first_of([heading for heading in _ID_HEADINGS if column_key(heading) not in shared - {"student"}])
    if found := codes or [column for part in _NAME_HEADINGS for column in first_of(part)]:
        return found
    # Under any heading or none, but only beside a known one: a list with no header would lose its first student.
    others = [column for column in filled.values() if column not in VARIABLES]
    for column in others[:1] if rows[0].cells.keys() & VARIABLES else ():
        ids = {row.text(column) for row in rows}
        if not column or (len(ids) == len(rows) and not re.search(r"[\d@]", "".join(ids))):
            return [column]
    raise InputError(
        f'{location(rows[0].path)}: there is no column "student". Put that heading above the students\' ids or names.'
    )


def _check_notes(by_id: dict[Id, Row]) -> None:
    """Refuse a line of text among or below the students, which would be one more student."""
    rows = list(by_id.values())
    has_values = {each for each, row in by_id.items() if sum(map(row.has, row.cells)) > 1}
    is_numbered = bool(has_values) and all(isinstance(each, int) for each in has_values)
    is_set_apart = len(rows) > 2 and rows[-1].line - rows[-2].line > 1 == rows[1].line - rows[0].line
    # Subheadings, whatever they say: the first row and some others have no value, and each has students below it.
    has_sections = re.fullmatch(r"(-\+\++){2,}", "".join("+" if each in has_values else "-" for each in by_id))
    for each, row in by_id.items():
        if isinstance(each, str) and each not in has_values:
            reads_as_note = re.search(r":( |$)|^[#*] |( \S+){6}", each) or _GROUP_NAME.fullmatch(each) or has_sections
            if reads_as_note or is_numbered or (is_set_apart and has_values and row is rows[-1]):
                raise row.error(
                    f"{quoted(row.text('student'))} looks like a note or a subheading. Remove the row, or if it is a "
                    "student, give it a value or n/a."
                )


def _rows_by_id(roster: Path, numbers: Sequence[str], keep: Sequence[str]) -> dict[Id, Row]:
    """Each row has its id as "student". The columns that the id came from stay only if they are to be kept."""
    expected = [*_ID_HEADINGS, *chain(*_NAME_HEADINGS), *numbers, *keep, ""]
    rows = read_sheet(roster, required=(), optional=VARIABLES, unused=expected, others=True, limit=2000 * MAX_STUDENTS)
    if len(rows) > MAX_STUDENTS:
        raise InputError(f"{location(roster)}: there are {len(rows):,} students, and the limit is {MAX_STUDENTS:,}.")
    parts, by_id = _id_columns(rows), dict[Id, Row]()
    dropped = {column for column in parts if column_key(column) not in map(column_key, keep)}
    for read in rows:
        cells = {column: text for column, text in read.cells.items() if column not in dropped}
        row = replace(read, cells=cells | {"student": " ".join(map(read.text, parts))})
        if (first := by_id.setdefault(check_id(row.text("student"), "student", roster, row.line), row)) is not row:
            raise row.error(
                f"the student {quoted(row.text('student'))} is also on line {first.line}. Keep one, or if they are "
                'two, give each an id of their own in a column "student".'
            )
    _check_notes(by_id)
    if list(map(column_key, parts)) != ["student"]:
        taken = " and ".join(map(quoted, parts)) if any(parts) else "the column with no heading"
        notify(roster, f'the ids are taken from {taken}. To use another column, call it "student".', is_important=False)
    return by_id


def _names_of(by_id: dict[Id, Row]) -> dict[Id, Id]:
    """Each id under itself, and under the student's names, whole or in part. A shared name stays as it is."""
    headings = set(map(column_key, chain(("pupil", "child"), _FULL_NAME_HEADINGS, *_NAME_HEADINGS)))
    owners = defaultdict[Id, set[Id]](set)
    for each, row in by_id.items():
        parts = [text for column, text in row.cells.items() if text and column_key(column) in headings][:3]
        for words in (words for count in (1, 2, 3) for words in permutations(parts, count)):
            for between in (" ", ", ", ""):
                owners[student_id(between.join(words))].add(each)
    return {name: own.pop() if len(own) == 1 else name for name, own in owners.items()} | {each: each for each in by_id}


def name_in(cells: Mapping[str, object]) -> str:
    """The name in a student's cells, by their headings, or nothing."""
    filled = {column_key(heading): str(cell) for heading, cell in cells.items() if cell}
    whole, *parts = (
        next((filled[key] for key in map(column_key, headings) if key in filled), "")
        for headings in (_FULL_NAME_HEADINGS + _STUDENT[1:3], *_NAME_HEADINGS)
    )
    return " ".join((whole or " ".join(parts)).split())


def read_names(roster: Path, read: ClassList) -> dict[str, str]:
    """By id, the names that a roster has beside its ids. They are for a screen: what was `read` leaves them out."""
    by_id = _rows_by_id(roster, [*read.columns, *read.labels], ())
    return {str(each): name_in(row.cells) for each, row in by_id.items()}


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
    by_id = _rows_by_id(roster, numbers, keep) if roster else {}
    students, closeness, reading = {each: row.text("student") for each, row in by_id.items()}, Ties(), ""
    if ties:
        pupils = Pupils(roster, list(students), _names_of(by_id)) if roster else None
        named, closeness, reading = read_ties(ties, options or TieOptions(), pupils)
        students = named | students
    # In order of id, so that sorting the sheet changes no run.
    ids = {each: number for number, each in enumerate(sorted(students, key=lambda each: (isinstance(each, str), each)))}
    rows = [by_id.get(each) or Row(Path(), 0, {}, None) for each in ids]
    others = _other_columns(rows, numbers, keep)
    values = tuple(tuple(row.within(name) if row.knows(name) else None for name in VARIABLES) for row in rows)
    pairs = sorted((ids[i], ids[j], value) for (i, j), value in closeness.items() if value is not None)
    files = {kind: printable(path.name) for kind, path in (("roster", roster), ("ties", ties)) if path}
    spellings = tuple(students[each] if isinstance(each, str) else str(each) for each in ids)
    if spellings != tuple(map(str, ids)):
        others["spellings"] = spellings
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
    drawn = ClassList(
        students=tuple(map(str, range(rules.students))),
        values=tuple(tuple(classroom.state[own]) for own in order),
        ties=tuple((i, j, classroom.closeness[order[i]][order[j]]) for i, j in permutations(range(rules.students), 2)),
    )
    sheets = {folder / f"{key}.csv": sheet for key, sheet in drawn.sheets().items()}
    try:
        if taken := [path for path in sheets if path.exists()]:
            raise InputError(f"{location(taken[0])}: this file already exists. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, sheet in sheets.items():
            write_sheet(path, *sheet)
    except OSError as error:
        raise InputError(
            f"{location(folder)}: files cannot be written here ({error.strerror}). Choose another folder."
        ) from None
    return list(sheets)


def _identifies_nobody(heading: str, values: Sequence[float | str | None]) -> bool:
    """Whether a column is plainly one of groups or of scores. Any other may hold names, numbers, dates or notes."""
    texts = {value for value in values if isinstance(value, str)}
    if any(len(text) > _LONGEST_GROUP_NAME or "@" in text for text in texts):
        return False
    if _GROUPING.fullmatch(column_key(heading)):
        return True
    if _PERSONAL.search(re.sub(r"[\W_]+", " ", heading.casefold())):
        return False
    if not texts:
        return _are_scores([value for value in values if isinstance(value, float)])
    return len(texts) <= _MOST_CODES and all(_CODE.fullmatch(text) or _GROUP_NAME.fullmatch(text) for text in texts)


def _are_scores(numbers: Sequence[float]) -> bool:
    """Not long numbers, nor whole ones that all differ and either run on, as in a register, or go past 100."""
    if max(map(abs, numbers)) >= 1000:
        return False
    if len(set(numbers)) < len(numbers) or not all(number.is_integer() for number in numbers):
        return True
    run_on = len(numbers) >= _SHORTEST_REGISTER and max(numbers) - min(numbers) < 1.5 * len(numbers)
    return max(numbers) <= 100 and not run_on
