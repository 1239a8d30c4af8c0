"""A file of ties, and what the user has said about it: which ties are wanted, and which column is their weight.

Where it can be read in two ways, the error is a question, with the option for each answer.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.networks.cells import WEIGHTS, are_weights, counted, kind_of
from fastsim.files.rows import column_key
from fastsim.files.validation import choose

NONE, ALL, MATRIX = "none", "all", "matrix"
Cells = tuple[int, list[str]]
"""A line's number, and its cells."""
_FEW = 20
"""A column with more values than this does not tell waves or kinds of tie apart."""


class Tie(NamedTuple):
    """As the file spells it. The line is 0 where it is not known."""

    line: int
    student: str
    classmate: str
    weight: str = "1"


class Network(NamedTuple):
    form: str
    """In words, such as "a list of ties"."""
    ties: list[Tie]
    others: Mapping[str, Sequence[str]]
    """The file's other columns, with a cell for each tie."""
    nodes: Sequence[str] = ()
    """Those that the file declares, who may have no tie."""
    is_directed: bool | None = None
    """None if the file does not say."""
    delimiter: str = ","
    has_ids: bool = True
    is_matrix: bool = False
    is_typed: bool = False
    """Whether a cell of classmates may name several, or nobody."""


class Answer(NamedTuple):
    option: str
    """Its name after `ties_`."""
    value: str
    meaning: str


class OpenQuestion(InputError):
    """A file can be read in several ways. Each of the `answers` chooses one."""

    def __init__(self, question: str, answers: Sequence[Answer]) -> None:
        super().__init__(question, answers)
        self.answers = answers

    def __str__(self) -> str:
        lines, first = [self.args[0], "Add one of these:"], self.answers[0]
        for option, value, meaning in self.answers:
            typed = f'"{value}"' if " " in value else value
            lines.append(f"  --ties-{option}{'=' if value[0] == '-' else ' '}{typed}  {meaning}")
        return "\n".join([*lines, f'In a sweep file or in Python, the first is ties_{first.option} = "{first.value}".'])


def plain(text: str) -> str:
    """A name or a value without the marks that a shell, or the option's own commas, would take for syntax."""
    return " ".join(re.findall(r"[\w.+-]+", text[:200])) or "blank"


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
        lines = [f"{location(self.path, line)}: {question} The file starts:", *(f"  | {row}" for row in rows)]
        return OpenQuestion("\n".join(lines), answers)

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


def wanted_ties(file: TieFile, network: Network) -> Network:
    """Those of the wave, the class or the kind of tie that the user has picked, where there are several."""
    for name in sorted(network.others, key=lambda name: not file.is_picked(name)):
        if file.is_picked(name) or _divides(name, network, file):
            rows = file.pick(name, network.others[name])
            others = {name: [cells[at] for at in rows] for name, cells in network.others.items()}
            network = network._replace(ties=[network.ties[at] for at in rows], others=others)
    return network


def weighted(file: TieFile, whole: Network) -> Network:
    """The wanted ties, each with its weight. The other columns have then had their say."""
    network = wanted_ties(file, whole)
    ties = network.ties
    if column := _weight_column(file, network):
        ties = [Tie(*tie[:3], weight) for tie, weight in zip(ties, network.others[column], strict=True)]
        network = network._replace(form=network.form + f", weighted by {quoted(column)}" * (not network.is_matrix))
    if kinds := next(filter(_are_directions, network.others.values()), None):
        both_ways = [tie for tie, kind in zip(ties, kinds, strict=True) if kind.lower() == "undirected"]
        ties = ties + [Tie(line, j, i, weight) for line, i, j, weight in both_ways]
        network = network._replace(is_directed=True)
    # Who has no tie in this wave is still in the class, unlike the students of another class.
    kept = {tie.line for tie in ties}
    rest = {tie.student for tie in whole.ties if tie.line not in kept}
    if "class" not in map(kind_of, file.picked) and any(tie.student in rest or tie.classmate in rest for tie in ties):
        spellings = {each.casefold(): each for each in rest if each}
        network = network._replace(nodes=network.nodes or list(spellings.values()))
    return network._replace(ties=ties, others={})


def _are_directions(cells: Sequence[str]) -> bool:
    """As in Gephi's column Type."""
    return bool(cells) and all(cell.lower() in ("directed", "undirected") for cell in cells)


def _follows(cells: Sequence[str], keys: Sequence[object]) -> bool:
    """Whether each key has one value."""
    return len(set(zip(keys, cells, strict=True))) == len(set(keys))


def _is_aside(name: str, network: Network) -> bool:
    """Whether a column says nothing about the tie itself, as a note does, or the sex of one of its students."""
    cells = network.others[name]
    if len(values := set(cells)) < 2 or kind_of(name) in ("time", "row number", "about students", "note", "class"):
        return True
    senders, receivers = [tie.student for tie in network.ties], [tie.classmate for tie in network.ties]
    if len(set(senders)) == len(cells) and not are_weights(cells) and 2 * len(values & set(senders)) > len(values):
        return True  # another question of a survey, which also names classmates
    return any(2 * len(set(ids)) <= len(ids) and _follows(cells, ids) for ids in (senders, receivers))


def _divides(name: str, network: Network, file: TieFile) -> bool:
    """Whether a column may tell waves, classes or kinds of tie apart."""
    cells, kind = network.others[name], kind_of(name)
    count, is_weight = len(set(cells)), column_key(name) in (column_key(file.weight or NONE), *WEIGHTS)
    if (is_weight and are_weights(cells)) or _are_directions(cells):
        return False
    if kind == "layer":
        return True
    if kind == "class":  # classes can be pooled, unless they use the same ids
        return not _follows(cells, [tie.student for tie in network.ties])
    if kind == "time":
        return count <= _FEW and 3 * count <= len(cells)
    if count > _FEW or _is_aside(name, network):
        return False
    return not are_weights(cells) or not _follows(cells, [(tie.student, tie.classmate) for tie in network.ties])


def _weight_column(file: TieFile, network: Network) -> str | None:
    """The one asked for, or one named so. Another column of numbers could be anything."""
    if file.weight is not None:
        spelt = next((name for name in network.others if column_key(name) == column_key(file.weight)), None)
        choice = spelt or choose(file.weight, [*network.others, NONE], what="column of weights", source=str(file.path))
        return None if choice == NONE else choice
    numeric = [name for name, cells in network.others.items() if are_weights(cells) and not file.is_picked(name)]
    if named := [name for known in WEIGHTS for name in numeric if column_key(name) == known]:
        return named[0]
    if not (unknown := [name for name in numeric if not _is_aside(name, network)][:5]):
        return None
    answers = [NO_WEIGHTS]
    for name in unknown:
        answers.append(Answer("weight", plain(name), f"if a larger {quoted(name)} is closer"))
        answers.append(Answer("weight", f"1/{plain(name)}", "if it is a rank, and 1 is the closest"))
    raise file.ask(f"does {' or '.join(map(quoted, unknown))} say how close a tie is?", answers)
