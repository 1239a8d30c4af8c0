"""Network files as they are published: edge lists, matrices, Pajek and GraphML. What the ties mean is decided later."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.rows import Row, column_key, find_decimal_mark, parse_number
from fastsim.files.validation import choose

UNWEIGHTED = "none"
NOT_KNOWN = ("na", "n/a", "nan", "null", ".", "?")
_ENDS = (
    "student:classmate from:to source:target ego:alter sender:receiver i:j u:v src:dst node1:node2 id1:id2 v1:v2 "
    "student1:student2 nominator:nominee respondent:friend student:friend actor:partner tail:head sourceid:targetid"
)
_WEIGHTS = ("closeness", "weight", "strength", "value", "rating", "tie", "friend", "friendship", "count", "w")
_NO_WEIGHTS = ("", "id", "wave", "t", "time", "timestamp", "date", "day", "year")
_TITLE_LINES = 50
Cells = tuple[int, list[str]]
"""A line's number, and its cells."""


class Network(NamedTuple):
    form: str
    """In words, such as "an edge list"."""
    edges: list[Row]
    """With the cells `student`, `classmate` and `weight`, which is 1 where the file has none."""
    nodes: Sequence[str] = ()
    """Those that the file declares, who may have no tie."""
    is_directed: bool | None = None
    """None if the file does not say."""
    has_ids: bool = True


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return parse_number(text, "," if "," in text else ".").is_finite()
    return text.casefold() in (*NOT_KNOWN, "", "yes", "no", "true", "false")


def _rows(path: Path, edges: Iterable[tuple[int, str, str, str]], delimiter: str = ",") -> list[Row]:
    listed = list(edges)
    mark = find_decimal_mark((weight for *_, weight in listed), delimiter)
    return [Row(path, n, {"student": i, "classmate": j, "weight": weight}, mark) for n, i, j, weight in listed]


def _weight_among(others: Mapping[str, Iterable[str]], asked: str | None, path: Path) -> str | None:
    """Which of an edge's other columns is its weight: the one asked for, one named so, or the only one of numbers."""
    if asked is not None:
        choice = choose(asked, [*others, UNWEIGHTED], what="column of weights", source=location(path))
        return None if choice == UNWEIGHTED else choice
    named = [name for known in _WEIGHTS for name in others if column_key(name) == known]
    numeric = [name for name, cells in others.items() if column_key(name) not in _NO_WEIGHTS and _has_numbers(cells)]
    if not named and len(numeric) > 1:
        raise InputError(
            f"{location(path)}: any of {', '.join(map(quoted, numeric[:10]))} could be the ties' weight. "
            f"Name it with --ties-weight, or give --ties-weight {UNWEIGHTED}."
        )
    return next(iter(named or numeric), None)


def _has_numbers(cells: Iterable[str]) -> bool:
    """Mostly, so that one slip gets an error and does not hide the column."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(map(_is_number, filled)) > len(filled)


def parse_network(text: str, path: Path, weight: str | None) -> Network:
    """`weight` names the column of weights, or is UNWEIGHTED, or None to find it."""
    if re.search(r"<graphml\b", text[:5000]):
        return _graphml(text, path, weight)
    if re.search(r"^\s*\*vertices\b", text, re.IGNORECASE | re.MULTILINE):
        return _pajek(text, path)
    text = re.sub(r"(?m) \{(?:.*'weight': ([^,}]+))?.*\}$", r" \1", text)  # as networkx writes an edge list
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if not re.match(r'[\s,;]*$|"?sep=|\s*[%#]', line)]
    if not lines:
        raise InputError(f"{location(path)}: there is no tie. List them under the columns from, to and weight.")
    body = [line for _, line in lines[len(lines) // 2 :]]
    delimiter = next((mark for mark in "\t;|," if 2 * sum(mark in line for line in body) > len(body)), " ")
    if delimiter == "," and all(re.fullmatch(r"\s*([^\s,]+\s+){2}\d+(,\d+)?\s*", line) for line in body):
        delimiter = " "  # with decimal commas
    rows = [(n, _split(line, delimiter, path, n)) for n, line in lines]
    network = _headed_list(rows, path, weight, delimiter) or _unnamed_table(rows, path, weight, delimiter)
    konect = re.match(r"\s*% *(a?sym)\b", text)
    return network._replace(is_directed=konect[1] == "asym") if konect else network


def _split(line: str, delimiter: str, path: Path, number: int) -> list[str]:
    line = line.replace("\t", " ").strip() if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        raise InputError(
            f"{location(path, number)}: a cell is far too long. Check that it is the right file."
        ) from None


def _check_widths(rows: Sequence[Cells], width: int, path: Path) -> None:
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"{location(path, line)}: this row has {len(cells)} cell(s), and the others {width}.")


def _headed_list(rows: list[Cells], path: Path, weight: str | None, delimiter: str) -> Network | None:
    for at, (_, names) in enumerate(rows[:_TITLE_LINES]):
        keys = list(map(column_key, names))
        if "v3" in keys and len(rows) - at <= len(keys) + 1:
            return None  # R's names for the columns of a matrix
        choices = [k for k, key in enumerate(keys) if re.fullmatch(r"(best)?(friend|alter|choice|nom\w*?)\d+", key)]
        if len(choices) > 1 and choices[0] and weight is None:
            _check_widths(rows[at + 1 :], len(names), path)
            edges = ((n, cells[0], cells[k], "1") for n, cells in rows[at + 1 :] for k in choices)
            named = _rows(path, (edge for edge in edges if edge[2].casefold() not in ("", *NOT_KNOWN)))
            form = f"each {quoted(names[0])} with the classmates whom they named"
            return Network(form, named, [cells[0] for _, cells in rows[at + 1 :]], True)
        for ends in (pair.split(":") for pair in _ENDS.split()):
            if set(ends) <= set(keys):
                body = [row for row in rows[at + 1 :] if row[1] != names]
                return _edge_list(names, (keys.index(ends[0]), keys.index(ends[1])), body, path, weight, delimiter)
    return None


def _edge_list(
    names: list[str], ends: tuple[int, int], rows: list[Cells], path: Path, weight: str | None, delimiter: str
) -> Network:
    _check_widths(rows, max(at + 1 for at, name in enumerate(names) if name), path)
    others = {name: [cells[at] for _, cells in rows] for at, name in enumerate(names) if name and at not in ends}
    column = _weight_among(others, weight, path)
    weights = others[column] if column else ["1"] * len(rows)
    edges = [(n, cells[ends[0]], cells[ends[1]], own) for (n, cells), own in zip(rows, weights, strict=True)]
    form = f"a list of ties from {quoted(names[ends[0]])} to {quoted(names[ends[1]])}"
    kinds = [cell.casefold() for name, cells in others.items() if column_key(name) == "type" for cell in cells]
    if is_directed := (bool(kinds) and set(kinds) <= {"directed", "undirected"}) or None:  # Gephi's
        edges += [(n, j, i, own) for (n, i, j, own), kind in zip(edges, kinds, strict=False) if kind == "undirected"]
    form += f", weighted by {quoted(column)}" if column else ""
    return Network(form, _rows(path, edges, delimiter), is_directed=is_directed)


def _unnamed_table(rows: list[Cells], path: Path, weight: str | None, delimiter: str) -> Network:
    """A matrix, or a list whose first two columns are the ends of a tie."""
    filled = [max((at + 1 for at, cell in enumerate(cells) if cell), default=0) for _, cells in rows]
    starts = range(min(len(rows), _TITLE_LINES))
    for top, used in ((at, max(filled[at:])) for at in starts if abs(len(rows) - at - max(filled[at:])) <= 1):
        is_title = all(not all(map(_is_number, cells)) for _, cells in rows[:top])
        if is_title and (matrix := _matrix([(n, cells[:used]) for n, cells in rows[top:]], path, delimiter)):
            _check_widths(rows[top + 1 :], used, path)
            return matrix
    width = Counter(reversed(filled)).most_common(1)[0][0]
    times, second, third = ({cell for _, cells in rows for cell in cells[at : at + 1]} for at in range(3))
    are_times = all(map(str.isdigit, times)) and not times & second and (second & third or min(map(len, times)) > 9)
    if 3 <= width <= 5 and are_times:
        names = ["time", "column 2", "column 3"]  # contacts, as SocioPatterns lists them
        return _edge_list(names, (1, 2), [(n, cells[:3]) for n, cells in rows], path, None, delimiter)
    if not 2 <= width <= 4 or (width == 4 and abs(len(rows) - width) <= 1):
        _check_widths(rows[1:], width, path)
        raise InputError(
            f"{location(path, rows[0][0])}: {len(rows):,} rows of {width:,} cells are neither a square matrix nor a "
            "list of ties. For a list, name two of its columns from and to."
        )
    ids = Counter(cell for _, cells in rows for cell in cells[:2])
    top = next(
        (at for at in starts if filled[at] == width or any(ids[cell] > 1 for cell in rows[at][1][:2] if cell)), 0
    )
    (line, first), *rest = rows = rows[top:]
    names = ["column 1", "column 2", "weight", "column 4"][:width]
    if rest and all(ids[cell] == 1 for cell in first[:2]):
        numeric = [at for at in range(width) if _has_numbers(cell for _, cells in rest for cell in cells[at : at + 1])]
        if any(not _is_number(first[at]) for at in numeric):
            names, rows = first, rest
        elif len(rest) > 2 and not numeric:
            raise InputError(
                f"{location(path, line)}: is this a tie, or the columns' names? Start the file with from{delimiter}to."
            )
    return _edge_list(names, (0, 1), rows, path, weight, delimiter)


def _matrix(rows: list[Cells], path: Path, delimiter: str) -> Network | None:
    """With ids above the columns, before the rows, both or neither."""
    (line, first), *rest = rows
    width, labels = len(rows[-1][1]), [cells[0] for _, cells in rest]
    above = [cell for cell in first[-len(rest) :] if cell] if rest else []
    if not _same_ids(above, labels):
        above = [re.sub(r"^[VX](?=\d+$)", "", cell) for cell in above]  # as R names them
    has_corner = len(first) < width or not first[0] or not _is_number(first[0]) or width > 4
    if has_corner and width == len(rows) and len(set(above)) == len(rest) > 1 and _same_ids(above, labels):
        senders, receivers, rows = labels, above, [(n, cells[1:]) for n, cells in rest]
    elif width == len(rest) > 1 and len(set(first)) == width and not any(map(_is_number, first)) and width > 3:
        senders, receivers, rows = first, first, rest
    elif (
        width == len(rows) + 1 > 3
        and not any(_is_number(cells[0]) for _, cells in rows)
        and all(map(_is_number, first[1:]))
    ):
        senders = receivers = [cells[0] for _, cells in rows]
        rows = [(n, cells[1:]) for n, cells in rows]
    elif width == len(rows) > 1 and all(len(cells) == width for _, cells in rows):
        if not all(map(_is_number, first)) and width > 4:
            raise InputError(
                f"{location(path, line)}: a matrix needs the same ids above its columns as before its rows."
            )
        diagonal = {cells[at] for at, (_, cells) in enumerate(rows)}
        is_binary = all(cell in ("0", "1") for _, cells in rows for cell in cells)
        if not all(map(_is_number, first)) or (width < 4 and diagonal - {"", "0", "9", "NA"} and not is_binary):
            return None  # two or three ties
        senders = receivers = [str(at + 1) for at in range(width)]
        above = []
    else:
        return None
    _check_widths(rows, len(receivers), path)
    edges = (
        (n, sender, receiver, cell or "0")
        for sender, (n, cells) in zip(senders, rows, strict=True)
        for receiver, cell in zip(receivers, cells, strict=False)
    )
    form = "a matrix of the ties from each row's student to each column's"
    return Network(form, _rows(path, edges, delimiter), senders, True, has_ids=bool(above))


def _same_ids(some: Sequence[str], others: Sequence[str]) -> bool:
    ours, theirs = (sorted(unicodedata.normalize("NFKC", each).casefold() for each in ids) for ids in (some, others))
    return ours == theirs


def _pajek(text: str, path: Path) -> Network:
    """networkx reads each section alone, since it would take the *Edges after *Arcs for arcs."""
    import networkx as nx

    sections: list[list[tuple[int, str]]] = [[]]
    for n, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("*") and not line.lower().startswith("*network"):
            sections.append([])
        if line and line[0] != "%":
            sections[-1].append((n, line))
    (at, heading), *vertices = sections[1]
    if not (count := re.fullmatch(r"\*vertices\s+(\d{1,4})", heading, re.IGNORECASE)):
        raise InputError(f"{location(path, at)}: a Pajek network starts with *Vertices and one number, below 10,000.")

    def read(lines: Sequence[tuple[int, str]], *before: str) -> Any:
        def tracked() -> Iterator[str]:
            nonlocal at
            yield from before
            for at, line in lines:  # noqa: B007
                yield line

        try:
            return nx.parse_pajek(tracked())
        except (ValueError, IndexError, StopIteration):
            raise InputError(f"{location(path, at)}: this line is not valid Pajek.") from None

    names = {str(k + 1): str(k + 1) for k in range(int(count[1]))}
    for vertex in (vertex for vertex in vertices if len(vertex[1].split()) > 1):
        names |= {data["id"]: name for name, data in read([vertex], "*vertices 1").nodes(data=True)}
    relations = {tag[1]: n for (n, line), *_ in sections[2:] if (tag := re.search(r":\s*(\d+)", line))}
    if len(relations) > 1:
        raise InputError(f"{location(path, max(relations.values()))}: this is another relation. Keep one in the file.")
    edges = []
    for (at, heading), *lines in sections[2:]:
        if (kind := heading.lower().split()[0]) not in ("*arcs", "*edges"):
            raise InputError(
                f"{location(path, at)}: {quoted(kind)} is not read. Save the network with *Arcs or *Edges."
            )
        for n, line in lines:
            found = list(read([(n, line)], "*vertices 0", "*arcs").edges(data=True))
            if len(found) != 1 or not set(found[0][:2]) <= names.keys():
                raise InputError(
                    f"{location(path, n)}: a tie is two vertex numbers from 1 to {count[1]}, and a weight."
                )
            i, j, data = found[0]
            weight = str(data.get("weight", next(iter(line.split()[2:3]), 1)))
            edges += [(n, names[a], names[b], weight) for a, b in [(i, j), (j, i)][: 1 + (kind == "*edges")]]
    return Network("a Pajek network, whose *Edges go both ways", _rows(path, edges), list(names.values()), True)


def _graphml(text: str, path: Path, weight: str | None) -> Network:
    import networkx as nx

    if "<!ENTITY" in text:
        raise InputError(f"{location(path)}: this XML defines entities, which GraphML does not need. Remove them.")
    try:
        graph = nx.parse_graphml(text.lstrip())
    except ParseError as error:
        raise InputError(
            f"{location(path, error.position[0])}: this XML is broken ({error.msg.split(':')[0]})."
        ) from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{location(path)}: this is not valid GraphML ({printable(str(error))[:200]}).") from None
    labelled = (nx.get_node_attributes(graph, key) for key in ("name", "label"))
    names = next((own for own in labelled if len(set(own.values())) == len(graph)), {node: node for node in graph})
    edges, defaults = list(graph.edges(data=True)), graph.graph.get("edge_default", {})
    keys = dict.fromkeys([*defaults, *(key for *_, data in edges for key in data)])
    others = {key: [str((defaults | data).get(key, "")) for *_, data in edges] for key in keys}
    column = _weight_among(others, weight, path)
    weights = others[column] if column else ["1"] * len(edges)
    rows = _rows(path, ((0, str(names[i]), str(names[j]), w) for (i, j, _), w in zip(edges, weights, strict=True)))
    form = "GraphML" + (f", weighted by {quoted(column)}" if column else "")
    return Network(form, rows, [str(name) for name in names.values()], graph.is_directed())
