"""A file of ties as each student's closeness toward each classmate, and a sentence on how it was understood."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import permutations
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator

from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.networks import NOT_KNOWN, UNWEIGHTED, Network, parse_network
from fastsim.files.rows import Row
from fastsim.files.validation import StrictModel
from fastsim.files.workbooks import table_text
from fastsim.model.parameters import MAX_STUDENTS

TIE_COLUMNS = ("student", "classmate", "closeness")
MAX_TIES = 250_000
_SIZE_LIMIT = 64 * MAX_TIES
_USUAL_CODES = (9, 10, 11, 99, 999, 9999)
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0, "": None} | dict.fromkeys(NOT_KNOWN)
Id: TypeAlias = int | str
Ties: TypeAlias = dict[tuple[Id, Id], float | None]
"""None is not known, and is drawn."""
_AS_TEXT = BeforeValidator(lambda given: ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given))


class TieOptions(StrictModel):
    """What a file of ties may leave open."""

    ties_missing: Annotated[str, _AS_TEXT] | None = None
    ties_direction: Literal["directed", "mutual"] | None = None
    ties_unlisted: Literal["zero", "drawn"] | None = None
    ties_weight: str | None = None


def student_id(text: str) -> Id:
    """Ids that a spreadsheet may respell are the same id: 7, 07 and 7.0, or Ana and ANA."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int(whole[1]) if (whole := re.fullmatch(r"([0-9]{1,18})([.,]0{1,2})?", text)) else text


def id_in(row: Row, column: str) -> Id:
    if not row.has(column):
        raise row.error(f'"{column}" is blank. Give the student\'s id.')
    return student_id(row.text(column))


def within(row: Row, column: str, low: float = 0, high: float = 1) -> float:
    if not low <= (value := row.number(column)) <= high:
        raise row.error(f'"{column}" is {value:g}, but must be from {low:g} to {high:g}.')
    return value + 0.0  # never -0


def _has_our_columns(text: str) -> bool:
    """Also with a slip in one name, which then gets its error."""
    lines = (re.findall(r"\w+", line[:2000].casefold()) for line in text.split("\n", 50)[:50])
    return any(all(get_close_matches(name, words, 1, 0.8) for name in TIE_COLUMNS) for words in lines)


def read_ties(path: Path, options: TieOptions, roster: tuple[Path, Sequence[Id]] | None) -> tuple[list[Id], Ties, str]:
    """The class, its ties, and how the file was understood.

    The class is the roster's if there is one, whose ids are in the order of its file.
    """
    text = table_text(path, limit=_SIZE_LIMIT)
    too_many = InputError(f"{location(path)}: there are more ties than the limit of {MAX_TIES:,}.")
    if len(re.findall(r"\w.*\n", text)) > MAX_TIES + 2 * MAX_STUDENTS and "<graphml" not in text:
        raise too_many
    if ours := _has_our_columns(text):
        rows = read_sheet(path, required=TIE_COLUMNS, limit=_SIZE_LIMIT)
        network = Network("a list of each student's closeness toward classmates", rows, is_directed=True)
    elif len(re.findall(r"[,;\t|]| \w", text[: 16 * MAX_TIES])) > 4 * MAX_TIES:
        raise too_many
    else:
        network = parse_network(text, path, options.ties_weight)
    if len(network.edges) > MAX_TIES:
        raise too_many
    students, pairs, notes = _pairs(network, roster, path, strict=ours)
    if ours:
        values: list[float | None] = [within(row, "closeness") for row in network.edges]
    else:
        values = _closeness([row for row, _ in pairs], options, path, notes)
    ties: Ties = {}
    lines: dict[tuple[Id, Id], int] = {}
    for (row, pair), value in zip(pairs, values, strict=True):
        if pair in ties and (ours or ties[pair] != value):
            again = f"also on line {lines[pair]}" if row.line else "given twice"
            fix = ". Keep one." if ours else ", with another weight. Keep one, or add --ties-weight none."
            raise row.error(f"this tie is {again}{fix}")
        ties[pair], lines[pair] = value, row.line
    if len(pairs) > len(ties):
        notes.append(f"{len(pairs) - len(ties):,} repeats of a tie count once.")
    listed = sum(map(bool, ties.values()))
    notes.insert(0, _direct(ties, network, options, path))
    if (options.ties_unlisted or ("drawn" if ours else "zero")) == "drawn":
        notes.append("An unlisted tie is drawn from initial.closeness.")
    elif len(students) * (len(students) - 1) > MAX_TIES:
        raise InputError(
            f"{location(path)}: in a class of over 500, unlisted ties cannot be 0. Add --ties-unlisted drawn."
        )
    else:
        ties = dict.fromkeys(permutations(students, 2), 0.0) | ties
        notes.append("An unlisted tie is 0 (--ties-unlisted drawn would draw it).")
    told = f"read as {network.form}, with {len(students):,} students and {listed:,} ties. {' '.join(notes)}"
    level = logging.INFO if ours else logging.WARNING  # so that Python shows it too
    logging.getLogger("fastsim").log(level, "%s: %s", location(path), told, extra={"is_notice": True})
    return students, ties, told


def _pairs(
    network: Network, roster: tuple[Path, Sequence[Id]] | None, path: Path, *, strict: bool
) -> tuple[list[Id], list[tuple[Row, tuple[Id, Id]]], list[str]]:
    """The class, each row of a tie between two students with their ids, and notes for the user."""
    nodes, notes, renamed = list(map(student_id, network.nodes)), [], {}
    if len(set(nodes)) < len(nodes):
        raise InputError(f"{location(path)}: two students have the same id. Rename one.")
    if roster and not network.has_ids:
        if len(nodes) != len(roster[1]):
            raise InputError(
                f"{location(path)}: the matrix has {len(nodes)} students, and the roster {len(roster[1])}."
            )
        if set(nodes) != set(roster[1]):
            renamed = dict(zip(nodes, roster[1], strict=True))
            notes.append("Its rows are the roster's, in the order of that file.")
    known, pairs, own = dict.fromkeys(roster[1] if roster else nodes), [], 0
    for row in network.edges:
        i, j = (renamed.get(each, each) for each in (id_in(row, "student"), id_in(row, "classmate")))
        for column, each in (("student", i), ("classmate", j)):
            if roster and each not in known:
                raise row.error(
                    f"the {column} {quoted(row.text(column))} is not in {location(roster[0])}. Add them there."
                )
            known[each] = None
        if i != j:
            pairs.append((row, (i, j)))
        elif strict:
            raise row.error(f"the student {quoted(row.text('student'))} has a tie to themselves. Remove it.")
        else:
            own += 1
    if not pairs or len(known) > MAX_STUDENTS:
        cause = f"{len(known):,} students, and the limit is {MAX_STUDENTS:,}" if pairs else "no ties between students"
        raise InputError(f"{location(path)}: there are {cause}.")
    return list(known), pairs, notes + ["Ties to oneself are left out."] * bool(own)


def _closeness(rows: Sequence[Row], options: TieOptions, path: Path, notes: list[str]) -> list[float | None]:
    """Weights from 0 to 1 as they are, and others as a share of the largest."""
    weights = [
        _WORDS[word] if (word := row.text("weight").casefold()) in _WORDS else row.number("weight") for row in rows
    ]
    known, asked = {weight for weight in weights if weight is not None}, options.ties_missing
    try:
        codes = set() if asked is None or asked.casefold() == UNWEIGHTED else set(map(float, asked.split(",")))
    except ValueError:
        raise InputError(
            f"--ties-missing is {quoted(str(asked))}, but must be numbers such as 9 or 9,10, or none."
        ) from None
    usual = known.difference(_USUAL_CODES)
    for code in _USUAL_CODES:  # a scale may run on through them
        usual |= {code} & known if code - 1 in usual else set()
    suspects = sorted(known - usual)
    is_open = asked is None or bool(codes and usual <= {0, 1})
    for row, weight in zip(rows, weights, strict=True):
        if is_open and weight in suspects and weight not in codes:
            raise row.error(
                f"is the weight {weight:g} a code for a missing value? If so, add --ties-missing "
                f"{','.join(f'{code:g}' for code in suspects)}. "
                "If it is a real weight, add --ties-missing none."
            )
        if weight is not None and weight < 0 and weight not in codes:
            raise row.error(
                f"the weight {weight:g} is negative, and closeness is not. If it is a code for a missing value, add "
                f"--ties-missing={weight:g}. If it is dislike, make it 0."
            )
    largest = max([1.0, *known - codes])
    if known - codes <= {0, 1}:
        notes.append("A tie has closeness 1.")
    else:
        notes.append("Closeness is the weight" + f" divided by the largest, {largest:g}" * (largest > 1) + ".")
    values = [None if weight is None or weight in codes else weight / largest + 0.0 for weight in weights]
    if None in values:
        notes.append(f"{values.count(None):,} missing ties are drawn from initial.closeness.")
    return values


def _direct(ties: Ties, network: Network, options: TieOptions, path: Path) -> str:
    """Make the ties mutual if they are meant so, and say which they are."""
    present = [pair for pair, value in ties.items() if value]
    direction = options.ties_direction or {True: "directed", False: "mutual", None: None}[network.is_directed]
    if direction is None and len(present) > 2 and not any((j, i) in ties for i, j in ties):
        raise InputError(
            f"{location(path)}: no pair is listed both ways, so a line may stand for both. If so, add "
            "--ties-direction mutual. If each tie goes one way, add --ties-direction directed."
        )
    if direction != "mutual":
        return "Ties are directed."
    for i, j in present:
        ties[j, i] = max(ties.get((j, i)) or 0.0, ties[i, j] or 0.0)
    return "Ties are mutual, with the larger closeness of the two directions."
