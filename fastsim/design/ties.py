"""A file of ties as each student's closeness toward each classmate, and a sentence on how it was understood."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from itertools import permutations
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import BeforeValidator

from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.networks.cells import WEIGHT_WORDS, Spellings
from fastsim.files.networks.formats import parse_network
from fastsim.files.networks.tie_file import NO_WEIGHTS, NONE, Answer, Network, Tie, TieFile, plain, wanted_ties
from fastsim.files.rows import Row, column_key, find_decimal_mark, notify
from fastsim.files.validation import StrictModel
from fastsim.files.workbooks import table_text
from fastsim.model.parameters import MAX_STUDENTS

TIE_COLUMNS = ("student", "classmate", "closeness")
MAX_TIES = 250_000
_SIZE_LIMIT = 64 * MAX_TIES
_USUAL_CODES = (9, 10, 11, 77, 88, 97, 98, 99, 888, 998, 999, 9999)
_NOBODY = re.compile(
    r"(?i)[-–—/?.]*|#?n/?a|<na>|nan|null|(none|nobody|no[ -]?one|(i )?(don['’]?t|do not) know|idk|not sure|no idea"
    r"|unknown|niemand|keiner|personne|nadie|なし|いない)[.!]?"
)
_NO_NAME = re.compile(r"\b(know|sure|not|no|all|(every|any|some)(one|body)|friends?|class|others?|same|absent)\b")
Id: TypeAlias = int | str
Ties: TypeAlias = dict[tuple[Id, Id], float | None]
"""None is not known, and is drawn."""


class Pupils(NamedTuple):
    """Those of a roster."""

    path: Path
    ids: Sequence[Id]
    """In the order of its file."""
    names: Mapping[Id, Id]
    """The id for each way to name a student, the id itself included."""


def _as_flag(given: object) -> str:
    """A list or a mapping, as the command line spells it."""
    if isinstance(given, Mapping):
        lists = {name: own if isinstance(own, list | tuple) else [own] for name, own in given.items()}
        return ",".join(f"{plain(str(name))}={plain(str(each))}" for name, own in lists.items() for each in own)
    return ",".join(str(each).replace(",", " ") for each in given) if isinstance(given, list | tuple) else str(given)


class TieOptions(StrictModel):
    """What a file of ties may leave open."""

    ties_columns: Annotated[str, BeforeValidator(_as_flag)] | None = None
    ties_where: Annotated[str, BeforeValidator(_as_flag)] | None = None
    ties_missing: Annotated[str, BeforeValidator(_as_flag)] | None = None
    ties_direction: Literal["directed", "mutual"] | None = None
    ties_unlisted: Literal["zero", "drawn"] | None = None
    ties_weight: str | None = None


@lru_cache(4 * MAX_STUDENTS)
def student_id(text: str) -> Id:
    """Ids that a spreadsheet may respell are the same id: 7, 07 and 7.0, or Ana and ANA."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int(whole[1]) if (whole := re.fullmatch(r"([0-9]{1,18})([.,]0{1,2})?", text)) else text


def check_id(text: str, column: str, path: Path, line: int) -> Id:
    if not text.strip():
        raise InputError(f'{location(path, line)}: "{column}" is blank. Give the student\'s id.')
    return student_id(text)


def read_ties(path: Path, options: TieOptions, roster: Pupils | None) -> tuple[dict[Id, str], Ties, str]:
    """The class (a roster's, if given) with each id as first spelt, its ties, and how the file was understood."""
    file, codes, notes = _open(path, options), _codes(options.ties_missing), list[str]()
    too_many = file.error(f"there are more ties than the limit of {MAX_TIES:,}.")
    if not re.search(r"<graphml|<gexf|graph\s*\[", file.text[:5000]) and (
        len(re.findall(r"\w.*", file.text)) > MAX_TIES + 2 * MAX_STUDENTS
        or len(re.findall(r"[,;\t|]| \w", file.text[: 16 * MAX_TIES])) > 4 * MAX_TIES
    ):
        raise too_many
    ours = not file.columns and _has_our_columns(file.text)
    network = _in_our_columns(file) if ours else parse_network(file)
    if len(network.ties) > MAX_TIES:
        raise too_many
    mark = find_decimal_mark((tie.weight for tie in network.ties), network.delimiter)
    if strays := [name for name, _ in file.where if column_key(name) not in file.picked]:
        raise file.error(f"there is no column {quoted(strays[0])} to pick ties by. Check its spelling.")
    if network.is_typed:
        network = _one_tie_a_row(file, network, roster.names if roster else (), codes, notes)
    students, pairs = _pairs(file, network, roster, notes, strict=ours)
    kept = [tie for tie, _ in pairs]
    if ours:
        values: list[float | None] = [float(tie.weight) for tie in kept]
    else:
        values = _closeness(file, kept, mark, codes, notes, is_rank=(options.ties_weight or "").startswith("1/"))
    if not roster:
        _check_only_named(file, network, students)
    ties: Ties = {}
    lines: dict[tuple[Id, Id], int] = {}
    for ((line, _, _, weight), pair), value in zip(pairs, values, strict=True):
        if pair in ties and (ours or ties[pair] != value):
            again = f"this tie is also on line {lines[pair]}" if line else "a tie is given twice"
            if ours:
                raise file.error(f"{again}. Keep one.", line)
            raise file.ask(f"{again}, with another weight. Keep one, or leave the weights out.", [NO_WEIGHTS], line)
        # A matrix can leave a pair out only by a 0 or a blank. Dislike is listed.
        if not network.is_matrix or value != 0 or re.match(r"-\d", weight):
            ties[pair], lines[pair] = value, line
    if repeats := 0 if network.is_matrix else len(pairs) - len(ties):
        notes.append(f"{repeats:,} repeats of a tie count once.")
    notes.insert(0, _direct(file, ties, options.ties_direction or network.is_directed, repeats))
    listed = sum(map(bool, ties.values()))
    unlisted = "A pair with 0 or a blank" if network.is_matrix else "An unlisted tie"
    if len(ties) == (possible := len(students) * (len(students) - 1)):
        notes.append("Every pair is listed.")
    elif (options.ties_unlisted or ("drawn" if ours else "zero")) == "drawn":
        notes.append(f"{unlisted} is drawn from initial.closeness.")
    elif possible > MAX_TIES:
        raise file.ask(
            "in a class of over 500, unlisted ties cannot be 0.", [Answer("unlisted", "drawn", "to draw them")]
        )
    else:
        ties = dict.fromkeys(permutations(students, 2), 0.0) | ties
        notes.append(f"{unlisted} is 0 (--ties-unlisted drawn would draw it).")
    picks = " and ".join(f"{quoted(name)} is {quoted(value)}" for name, value in file.where)
    part = picks and f", where {picks}"
    named = len({each for _, pair in pairs for each in pair})
    if roster and named < len(students):
        size = f"{listed:,} ties among {named:,} of the roster's {len(students):,} students"
    else:
        size = f"{len(students):,} students and {listed:,} ties"
    told = f"read as {network.form}{part}, with {size}. {' '.join(notes)}"
    notify(path, told, is_important=not ours)
    texts = [*network.nodes, *(tie.student for tie in network.ties), *(tie.classmate for tie in network.ties)]
    spelt = {student_id(text): text for text in reversed(texts)}
    return {each: spelt.get(each, "") for each in students}, ties, told


def _open(path: Path, options: TieOptions) -> TieFile:
    columns, picks = (
        [] if (given or NONE).casefold() == NONE else [each.strip() for each in str(given).split(",")]
        for given in (options.ties_columns, options.ties_where)
    )
    if not all("=" in pick for pick in picks):
        raise InputError(
            f"--ties-where is {quoted(str(options.ties_where))}, but must be such as wave=2,layer=friends."
        )
    if len(columns) == 1 and columns != ["matrix"]:
        raise InputError(f"--ties-columns is {quoted(columns[0])}, but must be two columns or more, or matrix.")
    if columns and all(map(str.isdigit, columns)) and columns != ["0", "1"]:  # which are pandas' names
        raise InputError("--ties-columns takes names, not numbers: the file's own, or such as layer,from,to,weight.")
    where = [(name.strip(), value.strip()) for name, _, value in (pick.partition("=") for pick in picks)]
    weight = options.ties_weight and options.ties_weight.removeprefix("1/")
    return TieFile(path, table_text(path, limit=_SIZE_LIMIT), columns, weight, where)


def _codes(given: str | None) -> set[float] | None:
    """The numbers that stand for a missing value, if the user has said."""
    try:
        return None if given is None else set() if given.casefold() == NONE else set(map(float, given.split(",")))
    except ValueError:
        raise InputError(
            f"--ties-missing is {quoted(str(given))}, but must be numbers such as 9 or 9,10, or none."
        ) from None


def _has_our_columns(text: str) -> bool:
    """Also with a slip in one name, which then gets its error."""
    lines = (re.findall(r"\w+", line[:2000].casefold()) for line in text.split("\n", 50)[:50])
    return any(
        len(words) < 20 and all(get_close_matches(name, words, 1, 0.8) for name in TIE_COLUMNS) for words in lines
    )


def _in_our_columns(file: TieFile) -> Network:
    rows = read_sheet(file.path, required=TIE_COLUMNS, others=True, limit=_SIZE_LIMIT)
    others = {name: [row.text(name) for row in rows] for name in rows[0].cells}
    ties = list(map(Tie, (row.line for row in rows), others.pop("student"), others.pop("classmate")))
    network = Network("a list of each student's closeness toward classmates", ties, others, is_directed=True)
    wanted = {tie.line: tie for tie in wanted_ties(file, network).ties}
    ties = [wanted[row.line]._replace(weight=str(row.within("closeness"))) for row in rows if row.line in wanted]
    return network._replace(ties=ties, others={})


def _one_tie_a_row(
    file: TieFile, network: Network, roster: Collection[Id], codes: set[float] | None, notes: list[str]
) -> Network:
    """A cell of classmates may name several, or nobody: by a blank, a word or a number such as 99."""
    rows = _without_full_stops(network.ties)
    nodes = {student_id(node): node for node in network.nodes if not _NOBODY.fullmatch(node)}
    for line, student, _, _ in rows:
        if student in ("NA", "N/A", "NaN") and student_id(student) not in roster:
            raise file.error(f"the student is {quoted(student)}. Give their id, or remove the row.", line)
        nodes.setdefault(check_id(student, "student", file.path, line), student)
    known = {*nodes, *roster}
    marks = "".join(mark for mark in ",;|\n" if not any(mark in str(each) for each in known))

    def is_someone(name: str) -> bool:
        if name == "NA":  # which is not a student called Na
            return name in nodes.values()
        return not _NOBODY.fullmatch(name) or student_id(name) in known

    @cache
    def named_in(cell: str) -> list[str]:
        parts = re.split(f"[{marks}]", cell) if student_id(cell) not in known else [cell]
        return [name for part in parts for name in _names(part.strip(), known) if is_someone(name)]

    ties, choices = [], defaultdict[Id, set[Id]](set)
    for line, student, classmates, weight in rows:
        if not classmates and weight not in ("0", "1") and not _NOBODY.fullmatch(weight):
            raise file.error("this row has a weight, but no classmate. Give their id, or remove the row.", line)
        for name in named_in(classmates):
            ties.append(Tie(line, student, name, weight))
            choices[student_id(student)].add(student_id(name))
    is_wide = len({row.line for row in rows}) < len(rows)
    nobody = _codes_for_nobody(file, choices.values(), known, codes, is_wide=is_wide)
    ties = [tie for tie in ties if student_id(tie.classmate) not in nobody]
    if is_wide and not roster and (absent := sorted(map(str, set().union(*choices.values()) - known - nobody))):
        notes.append(f"{len(absent):,} are named but did not answer, such as {', '.join(map(quoted, absent[:5]))}.")
    return network._replace(ties=ties, nodes=list(nodes.values()))


def _without_full_stops(ties: list[Tie]) -> list[Tie]:
    """A name that is typed with one, and elsewhere without, is one student's."""
    texts = {text for tie in ties for text in (tie.student, tie.classmate)}
    folded = set(map(str.casefold, texts))
    slips = {text: text[:-1] for text in texts if re.fullmatch(r".+\.", text) and text[:-1].casefold() in folded}
    return [Tie(line, slips.get(i, i), slips.get(j, j), slips.get(weight, weight)) for line, i, j, weight in ties]


def _codes_for_nobody(
    file: TieFile, choices: Collection[set[Id]], known: set[Id], codes: set[float] | None, *, is_wide: bool
) -> set[Id]:
    """Of the numbers that are named, name no one and stand apart from the students', those that the user gave."""
    ids = known.union(*choices)
    numbers = {int(each): each for each in ids - known if re.fullmatch(r"-?[0-9]{1,9}", str(each))}
    # A student 0 is named like any other. A 0 that stands for a blank is named alone, or fills up a row of choices.
    zero_fills = is_wide or 1 not in ids or all(len(named) == 1 for named in choices if 0 in named)
    apart = {n for n in numbers if n < 0 or (known.isdisjoint({n - 1, n + 1}) if n else zero_fills)}
    largest = max((each for each in known if isinstance(each, int)), default=0)
    if codes is None and (suspects := sorted(n for n in apart if n <= 0 or (n in _USUAL_CODES and n > 2 * largest))):
        listing = ",".join(map(str, suspects))
        answers = [Answer("missing", listing, "if so"), Answer("missing", NONE, "if each is a student")]
        raise file.ask(f"does {listing.replace(',', ' or ')} stand for nobody? It is named, and names no one.", answers)
    return {numbers[n] for n in apart if n in (codes or ())}


def _names(text: str, known: Collection[Id]) -> list[str]:
    """The students in a text such as "4 7", "Bo and Cy" or "Fenn, Bo, Marsh, Cy"."""
    parts = re.findall(r"([^,]+,[^,]+),? *", text) if text.count(",") % 2 and student_id(text) not in known else [text]
    for between in (r"\s*(?:&|/|\band\b)\s*", r"\s+"):
        split = re.split(between, text[:2000])
        if student_id(text) not in known and all(student_id(part) in known or part.isdigit() for part in split):
            parts = split
    return parts


def _pairs(
    file: TieFile, network: Network, roster: Pupils | None, notes: list[str], *, strict: bool
) -> tuple[list[Id], list[tuple[Tie, tuple[Id, Id]]]]:
    """The class, and each tie between two students with their ids."""
    nodes, renamed = list(map(student_id, network.nodes)), roster.names if roster else {}
    if len(set(nodes)) < len(nodes):
        twice = next(node for at, node in enumerate(network.nodes) if nodes[at] in nodes[:at])
        raise file.error(f"two students have the id {quoted(twice)}. Rename one.")
    if roster and not network.has_ids:
        if len(nodes) != len(roster.ids):
            raise file.error(f"the matrix has {len(nodes)} students, and the roster {len(roster.ids)}.")
        if set(nodes) != set(roster.ids):
            renamed = dict(zip(nodes, roster.ids, strict=True))
            notes.append("Its rows are the roster's, in the order of that file.")
    known, pairs = dict.fromkeys(roster.ids if roster else nodes), []

    def enrolled(text: str, column: str, line: int) -> Id:
        typed = check_id(text, column, file.path, line)
        if (each := renamed.get(typed, typed)) not in known and roster:
            who, where = f"the {column} {quoted(text)}", location(roster.path)
            if each in roster.names:
                raise file.error(f"{who} fits several students in {where}. Write the whole name.", line)
            close = Spellings(map(str, roster.names)).near_miss(str(each))
            fix = f"Did you mean {quoted(close.title())}? If not, add" if close else "Add"
            raise file.error(f"{who} is not in {where}. {fix} them there.", line)
        known[each] = None
        return each

    for tie in network.ties:
        i, j = enrolled(tie.student, "student", tie.line), enrolled(tie.classmate, "classmate", tie.line)
        if i != j:
            pairs.append((tie, (i, j)))
        elif strict:
            raise file.error(f"the student {quoted(tie.student)} has a tie to themselves. Remove it.", tie.line)
    if not pairs or len(known) > MAX_STUDENTS:
        cause = f"{len(known):,} students, and the limit is {MAX_STUDENTS:,}" if pairs else "no ties between students"
        raise file.error(f"there are {cause}.")
    notes += ["Ties to oneself are left out."] * (len(pairs) < len(network.ties) and not network.is_matrix)
    return list(known), pairs


def _check_only_named(file: TieFile, network: Network, students: Sequence[Id]) -> None:
    """Refuse a name that names no one, if it is close to another or reads as an answer."""
    seen = {*map(student_id, network.nodes), *(student_id(tie.student) for tie in network.ties)}
    names = Spellings(each for each in students if isinstance(each, str))
    for line, _, classmate, _ in network.ties:
        if isinstance(name := student_id(classmate), str) and name not in seen:
            seen.add(name)
            if (close := names.near_miss(name)) or _NO_NAME.search(name):
                fix = f"Did you mean {quoted(close.title())}? Then correct" if close else "If it is no student, remove"
                fix += " it. If it is a student of its own, list the class with --roster."
                raise file.error(f"{quoted(classmate)} is named, and names no one. {fix}", line)


def _closeness(
    file: TieFile, ties: Sequence[Tie], mark: str | None, codes: set[float] | None, notes: list[str], *, is_rank: bool
) -> list[float | None]:
    """Weights from 0 to 1 as they are, and others as a share of the largest. `mark` is the file's decimal mark."""
    weights = [
        WEIGHT_WORDS[word]
        if (word := text.casefold()) in WEIGHT_WORDS
        else Row(file.path, line, {"weight": text}, mark).number("weight")
        for line, _, _, text in ties
    ]
    known = {weight for weight in weights if weight is not None}
    usual = known.difference(_USUAL_CODES)
    for code in _USUAL_CODES:  # a scale may run on through them, or beyond
        usual |= {code} & known if code - 1 in usual or sum(weight > code for weight in usual) > 1 else set()
    suspects = known - usual if codes is None or (codes and usual <= {0, 1}) else set()
    suspects |= {weight for weight in known if weight < 0 and codes is None}
    if unsure := [tie for tie, weight in zip(ties, weights, strict=True) if weight in suspects - (codes or set())]:
        listing = ",".join(f"{code:g}" for code in sorted(suspects | (codes or set())))
        real = "if all are real weights" + ". A negative one is then dislike, and has closeness 0" * (min(known) < 0)
        answers = [Answer("missing", listing, "or those of them that are codes"), Answer("missing", NONE, real)]
        raise file.ask(f"is the weight {unsure[0].weight} a code for a missing value?", answers, unsure[0].line)
    known -= codes or set()
    positive = {weight for weight in known if weight > 0}
    if is_rank:
        if min(positive, default=1) < 1:
            raise file.error("a rank is 1 or more, and these weights are not. Name their column without 1/.")
        closeness, note = {rank: 1 / rank for rank in positive}, "Closeness is 1 divided by the rank."
    elif positive <= {1} or (file.weight or "").casefold() == NONE:
        closeness, note = dict.fromkeys(positive, 1.0), "A tie has closeness 1."
    else:
        largest = max(1.0, *positive)
        closeness = {weight: weight / largest for weight in positive}
        note = "Closeness is the weight" + f" divided by the largest, {largest:g}" * (largest > 1) + "."
    closeness |= dict.fromkeys(known - positive, 0.0)
    notes.append(note)
    notes += ["A negative weight is closeness 0."] * any(weight < 0 for weight in known)
    values = [None if weight is None else closeness.get(weight) for weight in weights]
    if None in values:
        notes.append(f"{values.count(None):,} missing ties are drawn from initial.closeness.")
    return values


def _direct(file: TieFile, ties: Ties, direction: str | bool | None, repeats: int) -> str:
    """Make the ties mutual if they are meant so, and say which they are. True and False are the file's own word."""
    present = [pair for pair, value in ties.items() if value]
    returned = sum((j, i) in ties for i, j in present)
    # Friends name each other far more often than this. A record of meetings has pairs again, in either order.
    if direction is None and 2 < len(present) > returned and (5 * returned < len(present) or repeats > len(ties)):
        answers = [Answer("direction", "mutual", "if so"), Answer("direction", "directed", "if each goes one way")]
        raise file.ask(f"does a tie go both ways? {returned:,} of {len(present):,} are listed both ways.", answers)
    if direction not in ("mutual", False):
        return "Ties are directed."
    for i, j in present:
        ties[j, i] = max(ties.get((j, i)) or 0.0, ties[i, j] or 0.0)
    for i, j in list(ties):
        ties.setdefault((j, i), ties[i, j])
    return "Ties are mutual, with the larger closeness of the two directions."
