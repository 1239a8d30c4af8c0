"""A file of ties, and what the user has said about it: which ties are wanted, and which column is their weight.

Where it can be read in two ways, the error is a question, with the option for each answer.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.rows import Row, column_key, find_decimal_mark, parse_number
from fastsim.files.validation import choose

NONE, ALL, MATRIX = "none", "all", "matrix"
NOT_KNOWN = ("na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?")
WEIGHT_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("yes", "y", "true"), 1.0),
    **dict.fromkeys(("no", "n", "false"), 0.0),
    **dict.fromkeys(("", *NOT_KNOWN)),
}

TICKS, DASHES = ("x", "✓"), ("-", "–", "—")
"""What people type in a matrix for a tie, and for none."""
Cells = tuple[int, list[str]]
"""A line's number, and its cells."""
WEIGHTS = ("closeness", "weight", "strength", "value", "rating", "liking", "tie", "friend", "friendship", "count", "w")
TIMES = re.compile(r"t|time|timestamp|(start|completion)time|datetime|date|day")
ROW_NUMBERS = re.compile(r"|x|no|nr|row|index|key|(edge|tie)?id|unnamed\d+")
ABOUT_STUDENTS = re.compile(r".*(name|sex|gender|email(address)?)\w?|(from|to|ego|alter)?age")
_NOTES = re.compile(r"(note|comment|remark)s?|colou?r")
_LAYERS = re.compile(
    r"(wave|layer|relation(ship)?|(tie|edge)?(type|kind)|network|matrix|question|period|round|term)(id)?"
)
_CLASSES = re.compile(r"(class(room)?|school|group|year|cohort)(id)?")
_ASIDE = (TIMES, ROW_NUMBERS, ABOUT_STUDENTS, _NOTES, _CLASSES)
_FEW = 20
"""A column with more values than this does not tell waves or kinds of tie apart."""


class Network(NamedTuple):
    form: str
    """In words, such as "a list of ties"."""
    edges: list[Row]
    """With the cells `student`, `classmate` and `weight`, which is 1 where the file has none."""
    nodes: Sequence[str] = ()
    """Those that the file declares, who may have no tie."""
    is_directed: bool | None = None
    """None if the file does not say."""
    has_ids: bool = True
    is_matrix: bool = False
    is_typed: bool = False
    """Whether a cell of classmates may name several, or nobody."""


class Answer(NamedTuple):
    option: str
    """Its name after `ties_`."""
    value: str
    meaning: str


def is_weight(cell: str) -> bool:
    with suppress(ValueError):
        return parse_number(cell, "," if "," in cell else ".").is_finite()
    return cell.casefold() in (*WEIGHT_WORDS, *TICKS, *DASHES)


def are_weights(cells: Iterable[str]) -> bool:
    """Mostly, so that one slip gets an error and does not hide the column."""
    filled = list(islice(filter(None, cells), 500))
    return 2 * sum(map(is_weight, filled)) > len(filled)


def counted(size: int, first: int = 1) -> list[str]:
    return [str(first + k) for k in range(size)]


def plain(text: str) -> str:
    """A name or a value without the marks that a shell, or the option's own commas, would take for syntax."""
    return " ".join(re.findall(r"[\w.+-]+", text[:200])) or "blank"


def _name_words(name: str) -> list[str]:
    """Without accents. An id with a digit has none, since it is no slip for another."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:100].casefold()))
    return [] if re.search(r"\d", bare) else re.findall(r"\w+", unicodedata.normalize("NFC", bare))


class Spellings:
    """Names by their words, so that a slip is compared with a few of them and not with the whole class."""

    def __init__(self, names: Iterable[str]) -> None:
        self._words = {name: _name_words(name) for name in names}
        self._names = defaultdict[str, set[str]](set)
        for name, words in self._words.items():
            for word in (*words, "".join(words)):
                self._names[word].add(name)
        self._known = np.array(list({word for words in self._words.values() for word in words}), str)
        self._lengths = np.strings.str_len(self._known)
        self._counts = lru_cache(256)(partial(np.strings.count, self._known))

    def near_miss(self, name: str) -> str | None:
        """Another name that this one may be a slip for, or a short form of: Kara for Cara, or Ben F for Ben Fenn."""
        if not (words := _name_words(name)):
            return None
        alike = [self._alike(word, may_be_short=len(name) > 1) for word in words]
        candidates = set[str]().union(*(self._names[word] for word in chain(["".join(words)], *alike))) - {name}
        near = [
            other
            for other in candidates
            if "".join(own := self._words[other]) == "".join(words)
            or all(close.intersection(own) for close in alike)
            or set(own) < set(words)
        ]
        return next(iter(get_close_matches(name, near, 1, 0)), None)

    def _alike(self, word: str, *, may_be_short: bool) -> set[str]:
        """difflib is slow, so it gets only the words that share enough letters to be close."""
        cutoff = 0.66 if len(word) == 3 else 0.75
        shared = sum(np.minimum(self._counts(letter), count) for letter, count in Counter(word).items())
        likely = self._known[(2 * shared / (self._lengths + len(word)) >= cutoff) | (shared == len(word))].tolist()
        respelt = {each for each in likely if sorted(each) == sorted(word) or (may_be_short and each.startswith(word))}
        return {*get_close_matches(word, likely, 20, cutoff), *respelt}


@dataclass
class TieFile:
    path: Path
    text: str
    columns: Sequence[str] = ()
    weight: str | None = None
    where: Sequence[tuple[str, str]] = ()
    """Pairs of a column and a value to keep."""
    picked: set[str] = field(default_factory=set)
    """The keys of the columns in `where` that the file has turned out to have."""

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{location(self.path, line)}: {message}")

    def check_width(self, row: Cells, least: int, most: int) -> None:
        line, cells = row
        if len(cells) < least or any(cells[most:]):
            raise self.error(f"this row has {len(cells)} cell(s), and the others {most}.", line)

    def ask(self, question: str, answers: Sequence[Answer], line: int | None = None) -> InputError:
        """An error that shows the first rows, and each way to read them with the option that chooses it."""
        rows = [printable(row[:100]) for row in self.text[:20_000].split("\n") if re.search(r"\w", row)][:5]
        lines = [f"{question} The file starts:", *(f"  | {row}" for row in rows), "Add one of these:"]
        for option, value, meaning in answers:
            typed = f'"{value}"' if " " in value else value
            lines.append(f"  --ties-{option}{'=' if value[0] == '-' else ' '}{typed}  {meaning}")
        lines.append(f'In a sweep file or in Python, the first is ties_{answers[0].option} = "{answers[0].value}".')
        return self.error("\n".join(lines), line)

    def parts(self, column: str, values: Iterable[str]) -> list[Answer]:
        """The answers that each keep one value of a column, along with what is picked already."""
        before = "".join(f"{name}={value}," for name, value in self.where if column_key(name) != column_key(column))
        return [
            Answer("where", f"{before}{plain(column)}={plain(value)}", f"for the ties with {quoted(value)}")
            for value in islice(dict.fromkeys(values), 20)
        ]

    def is_picked(self, column: str) -> bool:
        return any(column_key(name) == column_key(column) for name, _ in self.where)

    def pick_one(self, what: str, count: int) -> int:
        """The position of the wanted one among several graphs or matrices."""
        return self.pick(what, counted(count), can_pool=False)[0]

    def pick(self, column: str, values: Sequence[str], *, can_pool: bool = True) -> list[int]:
        """The positions of the values that the user keeps. If there are several values, they must have said."""
        keys = {value: plain(value).casefold() for value in values}
        wanted = {plain(value).casefold() for name, value in self.where if column_key(name) == column_key(column)}
        self.picked.add(column_key(column))
        if (can_pool and wanted == {ALL}) or (not wanted and len(set(keys.values())) < 2):
            return list(range(len(values)))
        if wanted and wanted <= set(keys.values()) and (can_pool or len(wanted) == 1):
            return [at for at, value in enumerate(values) if keys[value] in wanted]
        pooled = [self.parts(column, [ALL])[0]._replace(meaning="to pool them")] if can_pool else []
        question = f"which {quoted(column)} is meant? There are {len(set(keys.values())):,}."
        raise self.ask(question, self.parts(column, keys) + pooled)


NO_WEIGHTS = Answer("weight", NONE, "to give every listed tie closeness 1")


class TieList(NamedTuple):
    """By column. A line's number is 0 where it is not known."""

    lines: Sequence[int]
    senders: Sequence[str]
    receivers: Sequence[str]
    others: dict[str, Sequence[str]]

    def only(self, rows: Sequence[int]) -> "TieList":
        lines, senders, receivers = self.lines, self.senders, self.receivers
        others: dict[str, Sequence[str]] = {name: [cells[at] for at in rows] for name, cells in self.others.items()}
        return TieList([lines[at] for at in rows], [senders[at] for at in rows], [receivers[at] for at in rows], others)


def wanted_rows(file: TieFile, ties: TieList) -> TieList:
    """Those of the wave, the class or the kind of tie that the user has picked, where there are several."""
    for name in sorted(ties.others, key=lambda name: not file.is_picked(name)):
        if file.is_picked(name) or _divides(name, ties, file):
            ties = ties.only(file.pick(name, ties.others[name]))
    return ties


def network_of(file: TieFile, ties: TieList, network: Network, delimiter: str = ",") -> Network:
    """`network` with the wanted rows of `ties` as its edges."""
    everyone, ties, form = ties, wanted_rows(file, ties), network.form
    gephi = next((name for name, cells in ties.others.items() if _are_directions(cells)), None)
    column = _weight_column(file, ties)
    weights = ties.others[column] if column else ["1"] * len(ties.lines)
    edges = list(zip(ties.lines, ties.senders, ties.receivers, weights, strict=True))
    if gephi:
        both_ways = (edge for edge, kind in zip(edges, ties.others[gephi], strict=True) if kind.lower() == "undirected")
        edges = edges + [(line, j, i, weight) for line, i, j, weight in both_ways]
        network = network._replace(is_directed=True)
    # Who has no tie in this wave is still in the class, unlike the students of another class.
    kept = set(ties.lines)
    rest = {sender for line, sender in zip(everyone.lines, everyone.senders, strict=True) if line not in kept}
    if not any(map(_CLASSES.fullmatch, file.picked)) and not rest.isdisjoint(chain(ties.senders, ties.receivers)):
        spellings = {each.casefold(): each for each in rest if each}
        network = network._replace(nodes=network.nodes or list(spellings.values()))
    mark = find_decimal_mark(weights, delimiter)
    rows = [Row(file.path, n, {"student": i, "classmate": j, "weight": weight}, mark) for n, i, j, weight in edges]
    form += f", weighted by {quoted(column)}" if column and not network.is_matrix else ""
    return network._replace(form=form, edges=rows)


def _are_directions(cells: Sequence[str]) -> bool:
    """As in Gephi's column Type."""
    return bool(cells) and all(cell.lower() in ("directed", "undirected") for cell in cells)


def is_layer(name: str) -> bool:
    """Whether a column is named as those are that tell waves, kinds of tie or classes apart."""
    return any(known.fullmatch(column_key(name)) for known in (_LAYERS, _CLASSES))


def _follows(cells: Sequence[str], keys: Sequence[object]) -> bool:
    """Whether each key has one value."""
    return len(set(zip(keys, cells, strict=True))) == len(set(keys))


def _is_aside(name: str, ties: TieList) -> bool:
    """Whether a column says nothing about the tie itself, as a note does, or the sex of one of its students."""
    key, cells = column_key(name), ties.others[name]
    if len(set(cells)) < 2 or any(known.fullmatch(key) for known in _ASIDE):
        return True
    students, values = set(ties.senders), set(cells)
    if len(students) == len(cells) and not are_weights(cells) and 2 * len(values & students) > len(values):
        return True  # another question of a survey, which also names classmates
    return any(2 * len(set(ids)) <= len(ids) and _follows(cells, ids) for ids in (ties.senders, ties.receivers))


def _divides(name: str, ties: TieList, file: TieFile) -> bool:
    """Whether a column may tell waves, classes or kinds of tie apart."""
    key, cells = column_key(name), ties.others[name]
    count, is_weight = len(set(cells)), key == column_key(file.weight or NONE) or key in WEIGHTS
    if (is_weight and are_weights(cells)) or _are_directions(cells):
        return False
    if _LAYERS.fullmatch(key):
        return True
    if _CLASSES.fullmatch(key):
        return not _follows(cells, ties.senders)  # classes can be pooled, unless they use the same ids
    if TIMES.fullmatch(key):
        return count <= _FEW and 3 * count <= len(cells)
    if count > _FEW or _is_aside(name, ties):
        return False
    return not are_weights(cells) or not _follows(cells, list(zip(ties.senders, ties.receivers, strict=True)))


def _weight_column(file: TieFile, ties: TieList) -> str | None:
    """The one asked for, or one named so. Another column of numbers could be anything."""
    if file.weight is not None:
        spelt = next((name for name in ties.others if column_key(name) == column_key(file.weight)), None)
        choice = spelt or choose(file.weight, [*ties.others, NONE], what="column of weights", source=str(file.path))
        return None if choice == NONE else choice
    numeric = [name for name, cells in ties.others.items() if are_weights(cells) and not file.is_picked(name)]
    if named := [name for known in WEIGHTS for name in numeric if column_key(name) == known]:
        return named[0]
    if not (unknown := [name for name in numeric if not _is_aside(name, ties)][:5]):
        return None
    answers = [NO_WEIGHTS]
    for name in unknown:
        answers.append(Answer("weight", plain(name), f"if a larger {quoted(name)} is closer"))
        answers.append(Answer("weight", f"1/{plain(name)}", "if it is a rank, and 1 is the closest"))
    raise file.ask(f"does {' or '.join(map(quoted, unknown))} say how close a tie is?", answers)
