"""A list of ties whose two ends are known: which of its rows are wanted, and which other column is the weight."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from fastsim.errors import location, quoted
from fastsim.files.networks.tie_file import NONE, Answer, Network, TieFile, are_weights, plain
from fastsim.files.rows import Row, column_key, find_decimal_mark
from fastsim.files.validation import choose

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
        network = network._replace(
            nodes=network.nodes or list({each.casefold(): each for each in rest if each}.values())
        )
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
        same = (name for name in ties.others if column_key(name) == column_key(file.weight))
        choice = next(same, None) or choose(
            file.weight, [*ties.others, NONE], what="column of weights", source=location(file.path)
        )
        return None if choice == NONE else choice
    numeric = [name for name, cells in ties.others.items() if are_weights(cells) and not file.is_picked(name)]
    if named := [name for known in WEIGHTS for name in numeric if column_key(name) == known]:
        return named[0]
    if not (unknown := [name for name in numeric if not _is_aside(name, ties)][:5]):
        return None
    answers = [Answer("weight", NONE, "to give every listed tie closeness 1")]
    for name in unknown:
        answers.append(Answer("weight", plain(name), f"if a larger {quoted(name)} is closer"))
        answers.append(Answer("weight", f"1/{plain(name)}", "if it is a rank, and 1 is the closest"))
    raise file.ask(f"does {' or '.join(map(quoted, unknown))} say how close a tie is?", answers)
