"""A file of ties with what the user has said about it, and the questions to ask where it can be read two ways."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.rows import Row, column_key, parse_number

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


def plain(text: str) -> str:
    """A name or a value without the marks that a shell, or the option's own commas, would take for syntax."""
    return " ".join(re.findall(r"[\w.+-]+", text[:200])) or "blank"


@lru_cache(8000)
def _name_words(name: str) -> list[str]:
    """Without accents. An id with a digit has none, since it is no slip for another."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:100].casefold()))
    return [] if re.search(r"\d", bare) else re.findall(r"\w+", unicodedata.normalize("NFC", bare))


def near_miss(name: str, others: Collection[str]) -> str | None:
    """Another name that this one may be a slip for, or a short form of: Kara for Cara, or Ben F for Ben Fenn."""
    if not (words := _name_words(name)):
        return None
    spelt = {other: _name_words(other) for other in others if other != name}
    known = {word for own in spelt.values() for word in own}
    alike = [
        {*get_close_matches(word, known, 20, 0.66 if len(word) == 3 else 0.75)}
        | {each for each in known if sorted(each) == sorted(word) or (each.startswith(word) and len(name) > 1)}
        for word in words
    ]
    near = [
        other
        for other, own in spelt.items()
        if "".join(own) == "".join(words)
        or all(close.intersection(own) for close in alike)
        or (own and set(own) < set(words))
    ]
    return next(iter(get_close_matches(name, near, 1, 0)), None)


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
