"""Adjacency matrices: with ids above the columns, before the rows, both or neither."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fastsim.errors import quoted
from fastsim.files.networks.cells import DASHES, NOT_KNOWN, TICKS, Spellings, are_weights, counted, is_weight, kind_of
from fastsim.files.networks.tie_file import MATRIX, Answer, Cells, Network, Tie, TieFile, weighted
from fastsim.files.rows import column_key

_CROSSTAB_CORNERS = ("from", "source", "ego", "sender", "nominator", "chooser", "row0")
"""Beside any other corner, one more column could as well be a fact about the students, such as "Girl"."""
_GRID = re.compile(r"(.*)\[(.+)\]", re.DOTALL)
"""How a form heads one row of a grid question."""


class Matrix(NamedTuple):
    senders: Sequence[str]
    receivers: Sequence[str]
    rows: Sequence[Cells]
    """Only the weights. Several matrices of the same students may stand one below the other."""
    has_ids: bool = True


def _key(name: str) -> str:
    """An id however its column is headed. R turns 7 into V7 or X7, and Ana Li into Ana.Li."""
    key = column_key(grid[2] if (grid := _GRID.fullmatch(name)) else name)
    return re.sub(r"^[vx]?0*(?=\d+$)", "", key)


def _is_series(names: Sequence[str]) -> bool:
    """Such as V1, V2, V3 or 0, 1, 2."""
    stem = re.sub(r"\d+$", "", names[0])
    return any(list(names) == [f"{stem}{k + first}" for k in range(len(names))] for first in (0, 1))


def find_matrix(file: TieFile, rows: Sequence[Cells], *, names_columns: bool) -> Matrix | None:
    """The matrix that starts at the first row. With `names_columns`, that row could be the header of a list."""
    (_, first), *rest = rows
    if 1 < len(rest) <= 2 * len(first) + 1 and (matrix := _with_ids_on_both_sides(file, rows)):
        return matrix
    width, is_told = len(rows[-1][1]), list(file.columns) == [MATRIX]
    for above, before in ((False, False), (True, False), (False, True), (True, True)):
        body, size = rest if above else rows, width - before
        if size < 2 or not body or len(body) % size or (len(body) > size and (above or (size < 5 and not is_told))):
            continue
        heads, labels = first[-size:], [cells[0] for _, cells in body[:size]]
        weights = [(line, cells[before:]) for line, cells in body]
        are_names = [not any(map(is_weight, ids)) or _is_series(ids) for ids in (heads, labels)]
        if above and (len(set(heads)) < size or not (_is_series(heads) or not (before or names_columns))):
            continue
        if (above and not are_names[0] and size < 5) or (before and not are_names[1] and size < 5):
            continue
        if (before and len(set(labels)) < size) or not all(map(is_weight, weights[0][1])):
            continue
        diagonal = {cell.casefold() for k, (_, cells) in enumerate(weights) for cell in cells[k % size : k % size + 1]}
        diagonal -= {"", "0", "0.0", "0,0", "false", *TICKS, *DASHES, *NOT_KNOWN}
        is_binary = not above and not before and all(set(cells) <= {"0", "1"} for _, cells in weights)
        if is_told or is_binary or (len(diagonal - {"9"}) <= (size > 4) and (size > 2 or not (above or before))):
            ids = labels if before else heads if above else counted(size)
            return Matrix(ids, ids, weights, has_ids=(above or before) and not (_is_series(ids) and ids[0] == "V1"))
    return None


def _with_ids_on_both_sides(file: TieFile, rows: Sequence[Cells]) -> Matrix | None:
    """In any order. There may be other columns, such as a form's, and a student who did not answer may have no row."""
    (line, first), *rest = rows
    body = [row for row in rest if kind_of(row[1][0]) != "total"]
    if not body:
        return None
    first = [""] * (len(first) + 1 == len(body[0][1])) + first  # R leaves the corner out
    if _ends_in_sums(first, body):
        total = body.pop()[1][0]
        first = ["total" if head == total else head for head in first]
    for at in range(min(len(first), 8)):
        heads = {k: _key(first[k]) for k in range(at + 1, len(first)) if first[k]}
        if len(heads) < len(body) // 2 or any(len(cells) <= at for _, cells in body):
            continue
        labels, keys = {_key(cells[at]): cells[at] for _, cells in body}, set(heads.values())
        matched = [k for k, key in heads.items() if key in labels]
        if len(labels.keys() & keys) < max(2, 0.7 * len(labels)):
            continue
        if not any(_GRID.fullmatch(first[k]) for k in matched):
            are_distinct = len(keys) == len(heads) and len(labels) >= len(body) - 1
            is_data = first[at].lstrip("-").isdigit() and (at or len(first) < 5 or keys != set(labels))
            if is_data or not are_distinct or not are_weights(c for _, cells in body for c in cells[matched[0] :]):
                continue
        for row in body:
            file.check_width(row, matched[-1] + 1, len(first))
        columns, doubtful = {}, []
        for k, key in heads.items():
            grid = _GRID.fullmatch(first[k])
            is_student = key in labels or grid or key.isdigit() or matched[0] < k < matched[-1]
            if is_student or kind_of(key) not in ("total", "about students", "time", "row number"):
                columns[k] = labels.get(key, grid[2] if grid else first[k])
                doubtful += [] if is_student else [(line, first[k], "a column, but no row")]
        doubtful[:0] = [(n, cells[at], "a row, but no column") for n, cells in body if _key(cells[at]) not in keys]
        is_crosstab = column_key(first[at]) in _CROSSTAB_CORNERS and _are_counts(body, at, columns)
        if doubtful and not file.columns and not is_crosstab:
            n, name, lack = doubtful[0]
            question = f"{quoted(name)} has {lack}. Spell each student alike in both, and remove what is no student."
            raise file.ask(question, [Answer("columns", MATRIX, "if every row and column is a student")], n)
        questions = [grid[1].strip() if (grid := _GRID.fullmatch(first[k])) else "" for k in columns]
        kept = [list(columns)[k] for k in file.pick("question", questions, can_pool=False)]
        weights = [(n, [cells[k] if k < len(cells) else "" for k in kept]) for n, cells in body]
        return Matrix([cells[at] for _, cells in body], [columns[k] for k in kept], weights)
    return None


def _ends_in_sums(first: Sequence[str], body: Sequence[Cells]) -> bool:
    """Under any label. A student's row could equal the sums too, but it has a column, with no tie to themselves."""
    *above, (label, *last) = (cells for _, cells in body)
    try:
        sums = [sum(float(cells[k + 1] or 0) for cells in above) for k in range(len(last))]
        is_equal = len(above) > 2 and sums == list(map(float, last)) and max(sums, default=0) > 1
    except (ValueError, IndexError):
        return False
    return is_equal and (label not in first or (label == first[-1] and sums[-1] > 0))


def _are_counts(body: Sequence[Cells], at: int, columns: dict[int, str]) -> bool:
    """Whether this is a count of ties, which is sorted, and leaves out just the rows and columns that have none."""
    senders, receivers = [cells[at] for _, cells in body], list(columns.values())
    counts = [[cell for k, cell in enumerate(cells) if k in columns] for _, cells in body]
    keys = [[_key(name).zfill(20 * name.isdigit()) for name in names] for names in (senders, receivers)]
    unpaired = set(senders) ^ set(receivers)
    return (
        all(own == sorted(own) for own in keys)
        and all({*cells} <= {"0", "1"} and "1" in cells for cells in (*counts, *zip(*counts, strict=False)))
        and not any(kind_of(name) in ("layer", "class") for name in unpaired)
        and not any(map(Spellings(unpaired).near_miss, unpaired))
    )


def matrix_network(file: TieFile, matrix: Matrix, delimiter: str) -> Network:
    senders, receivers, rows, has_ids = matrix
    size = len(senders)
    which = file.pick_one(MATRIX, len(rows) // size)
    rows = rows[which * size : (which + 1) * size]
    for at, row in enumerate(rows):
        file.check_width(row, len(receivers), len(receivers))
        if senders[at] in senders[:at]:
            raise file.error(f"{quoted(senders[at])} has a row already. Keep one.", row[0])
    weights = ["0" if cell in ("", *DASHES) else cell for _, cells in rows for cell in cells[: len(receivers)]]
    if set(map(str.lower, weights)) <= {"0", *TICKS}:  # among numbers, an x could as well be a missing value
        weights = ["0" if weight == "0" else "1" for weight in weights]
    ties = [Tie(line, i, j) for (line, _), i in zip(rows, senders, strict=True) for j in receivers]
    if len(set(weights)) > 1 and not are_weights(weight for weight in weights if weight != "0"):
        word = next(at for at, weight in enumerate(weights) if not is_weight(weight))
        raise file.error(f"{quoted(weights[word])} is no weight. Replace such words with numbers.", ties[word].line)
    places = (divmod(at, len(receivers)) for at, cell in enumerate(weights) if cell.casefold() not in ("0", *NOT_KNOWN))
    is_directed = len({i < j for i, j in places if i != j}) == 2 or None  # one triangle may stand for both
    form = "a matrix of the ties from each row's student to each column's"
    nodes = list(dict.fromkeys([*senders, *receivers]))
    network = Network(form, ties, {"weight": weights}, nodes, is_directed, delimiter, has_ids, is_matrix=True)
    return weighted(replace(file, weight="weight"), network)
