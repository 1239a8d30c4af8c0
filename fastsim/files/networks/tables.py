"""A network as rows of cells, among which may be titles and comments: a matrix, or a list of ties."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice, pairwise

from fastsim.errors import quoted
from fastsim.files.networks.headers import (
    check_header,
    column,
    direction_by_names,
    filled,
    guess_header,
    respondent,
    student_columns,
    usual_width,
)
from fastsim.files.networks.matrices import TOTALS, find_matrix, matrix_network
from fastsim.files.networks.tie_file import ALL, MATRIX, Cells, Network, TieFile, is_weight
from fastsim.files.networks.tie_lists import WEIGHTS, TieList, is_layer, network_of
from fastsim.files.rows import column_key

_TITLE_LINES = 50
_COLUMN_LIMIT, _LINE_LIMIT = 2_100, 100_000
_DELIMITERS = "\t;|,"


def words_of(line: str) -> list[str]:
    """Split at spaces, but not inside double quotes. An apostrophe is a letter, as in O'Neil."""
    return [inside or bare for inside, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _weight_in_braces(attributes: re.Match[str]) -> str:
    """As networkx writes them after a tie."""
    return " " + "".join(re.findall(r"'weight': ([^,}]+)", attributes[0]))


def table_network(file: TieFile, first_line: int = 1) -> Network:
    lines = re.sub(r"(?m) \{[^{}\n]*\}$", _weight_in_braces, file.text).split("\n")
    if any(len(line) > _LINE_LIMIT or max(map(line.count, _DELIMITERS)) > _COLUMN_LIMIT for line in lines):
        raise file.error(f"a row is past the limit of {_COLUMN_LIMIT:,} columns or {_LINE_LIMIT:,} characters.")
    if re.match(r"\s*% *bip\b", file.text):
        raise file.error("this network is bipartite: it ties people to things, and not to each other.")
    lines[: first_line - 1] = [""] * (first_line - 1)
    delimiter = _delimiter(file, lines)
    rows = _with_one_header(file, _without_comments(file, _rows(file, lines, delimiter), delimiter))
    if not rows:
        raise file.error("there is no tie. List them under the columns from, to and weight.")
    konect = re.match(r"\s*% *(a?sym)\b", file.text)
    header = next((at for at, (_, names) in enumerate(rows[:_TITLE_LINES]) if student_columns(file, names)), None)
    top = _below_titles(rows)
    if list(file.columns) == [MATRIX] or not (file.columns or konect):
        for at in range(min(top + 2, len(rows) if header is None else header + 1)):
            is_title = not at or not all(map(is_weight, rows[at - 1][1]))
            if is_title and (matrix := find_matrix(file, rows[at:], names_columns=at == header)):
                return matrix_network(file, matrix, delimiter)
        if file.columns:
            raise file.error("this is no matrix, which has as many rows as columns.")
    if header is None and konect and not file.columns and usual_width(rows) <= 4:
        names, body = ["from", "to", "weight", "time"][: max(2, usual_width(rows))], rows
    elif header is None:
        names, body = guess_header(file, rows[top:])
    else:
        check_header(file, rows[header])
        names = rows[header][1]  # pandas' 0,1 may come again as a tie
        body = [row for row in rows[header + 1 :] if row[1] != names or all(map(is_weight, names))]
    network = _list(file, names, body, delimiter)
    return network._replace(is_directed=konect[1] == "asym") if konect else network


def _delimiter(file: TieFile, lines: Sequence[str]) -> str:
    sample = list(islice((line for line in lines if re.search(r"\w", line) and not re.match("[%#] ", line)), 400))
    body = [re.sub(r'"[^"]*"', "x", line) for line in sample[len(sample) // 2 :]]
    for mark in _DELIMITERS:
        if any(student_columns(file, line.split(mark)) for line in sample[:_TITLE_LINES]) and any(
            mark in row for row in body
        ):
            return mark
    if all(re.fullmatch(r"\s*([^\s,;]+\s+){2}\d+(,\d+)?\s*", line) and "\t" not in line for line in body):
        return " "  # perhaps with decimal commas
    mark = next((mark for mark in _DELIMITERS if 2 * sum(mark in line.strip(" ") for line in body) > len(body)), " ")
    if (
        mark == ";"
        and all("," in line for line in sample)
        and not any(re.search(r";[^;]*;\s*\d+,\d", line) for line in body)
    ):
        return ";" if all(";" in line for line in sample) else ","  # a form puts semicolons between several names
    is_mixed = mark == "\t" and any("\t" not in line and re.fullmatch(r"[\d. ]+ [\d.]+", line) for line in sample)
    return " " if is_mixed else mark


def _rows(file: TieFile, lines: Sequence[str], delimiter: str) -> list[Cells]:
    """Those with anything in them, without the columns that are empty throughout."""
    rows, at = [], 0
    while at < len(lines):
        number, line = at + 1, lines[at]
        if delimiter == " " or '"' not in line or re.match(r"\s*[%#] ", line):
            cells, at = words_of(line) if delimiter == " " else line.split(delimiter), at + 1
        else:
            rest = (lines[k] + "\n" for k in range(at, len(lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=line.count('"') % 2 == 1)
            try:
                cells, at = next(reader), at + reader.line_num
            except csv.Error:
                raise file.error("a quote is not closed, or a cell is far too long.", number) from None
        if any(cells := [cell.strip() for cell in cells]) and not re.match('"?sep=', line):
            rows.append((number, cells))
    used = {at for _, cells in rows for at, cell in enumerate(cells) if cell}
    span = slice(min(used, default=0), max(used, default=0) + 1)
    return [(number, cells[span]) for number, cells in rows]


def _without_comments(file: TieFile, rows: list[Cells], delimiter: str) -> list[Cells]:
    """A line that starts with # or % is one, unless it is the header, or the ids are written as #12."""
    data = [cells for _, cells in rows if not cells[0].startswith(("#", "%"))]
    named = {cell for _, cells in rows for cell in cells[1:] if cell.startswith("#")}
    are_numbered = any(cells[0].isdigit() for cells in data)
    width, kept = len(data[-1]) if data else None, list[Cells]()
    for line, cells in rows:
        if cells[0].startswith(("#", "%")):
            names = cells[1:] if delimiter == " " and cells[0] in "#%" else cells
            is_header = student_columns(file, names) or (names[:1] == ["#"] and all(names))
            if is_header and len(names) == (width or len(names)) and (not kept or names[0] == "#"):
                kept.append((line, names))
            elif cells[0] in named or (re.fullmatch(r"#\d+", cells[0]) and not are_numbered and len(cells) > 1):
                kept.append((line, cells))
        else:
            kept.append((line, cells))
    return kept


def _with_one_header(file: TieFile, rows: list[Cells]) -> list[Cells]:
    """Qualtrics heads a column with a code, the question and an ImportId. SurveyMonkey puts "Response" below it."""
    if len(rows) > 2 and rows[2][1][0].startswith('{"ImportId"'):
        return [rows[0] if student_columns(file, rows[0][1]) else rows[1], *rows[3:]]
    return [row for row in rows if not {*row[1]} <= {"", "Response", "Open-Ended Response"}]


def _below_titles(rows: Sequence[Cells]) -> int:
    """The first row that is as wide as the others, or has only numbers, or has an id that comes again."""
    width = usual_width(rows)
    counts = Counter(cell for _, cells in rows for cell in set(cells[:3]) if cell)
    for at, (_, cells) in enumerate(rows[:_TITLE_LINES]):
        is_as_wide = filled(cells) == width or (len(cells) == len(rows[-1][1]) and filled(cells) > 1)
        has_ids = counts[cells[0]] > 1 or sum(counts[cell] > 1 for cell in cells) > 1
        if is_as_wide or has_ids or all(map(is_weight, cells)):
            return at
    return 0


def _list(file: TieFile, names: list[str], rows: list[Cells], delimiter: str) -> Network:
    are_numbered = column(rows, 0) == [str(k + 1) for k in range(len(rows))]
    if rows and are_numbered and all(filled(cells) == len(names) + 1 for _, cells in rows):
        names = ["", *names]  # R gives its row numbers no name
    keys = list(map(column_key, names))
    sender, receivers = student_columns(file, names) or (0, [1])
    sender = respondent(file, names, rows, receivers) if sender is None else sender
    choices = len(receivers)
    needed = [sender, *receivers, *(at for at, key in enumerate(keys) if key in WEIGHTS)] if choices == 1 else [sender]
    for line, cells in rows:
        label = next(filter(None, cells))
        if TOTALS.fullmatch(column_key(label)) or (filled(cells) == 1 and re.search(r":|(\S+ ){4}", label)):
            raise file.error(f"{quoted(label)} looks like a note or a total, and not a student. Remove the row.", line)
        file.check_width((line, cells), max(needed) + 1, len(names))
    others = {name: column(rows, at) for at, name in enumerate(names) if keys[at] and at not in (sender, *receivers)}
    if choices > 1:  # each other column is about the student who answers, unless it rates one of the choices
        ratings = [cells for name, cells in others.items() if re.sub(r"\d+$", "", column_key(name)) in WEIGHTS]
        others = {name: cells * choices for name, cells in others.items() if file.is_picked(name) or is_layer(name)}
        if len(ratings) == choices:
            others["weight"] = [cell for cells in ratings for cell in cells]
    named = [cell for at in receivers for cell in column(rows, at)]
    senders = column(rows, sender) * choices if choices > 1 else _filled_down(column(rows, sender))
    ties = TieList([line for line, _ in rows] * choices, senders, named, dict(others))
    is_directed = choices > 1 or direction_by_names(names, sender, receivers[0])
    to = ", ".join(dict.fromkeys(quoted(names[at]) for at in receivers))
    form = "a list of contacts" if is_directed is False else f"a list of ties from {quoted(names[sender])} to {to}"
    network = network_of(file, ties, Network(form, [], is_directed=is_directed, is_typed=True), delimiter)
    if choices > 1 and all(value.casefold() != ALL for _, value in file.where):
        _check_one_answer_each(network)
    return network


def _filled_down(senders: list[str]) -> list[str]:
    """Where each name stands once, and most have blanks below them. A few blanks are answers with no name."""
    names = list(filter(None, senders))
    groups = sum(bool(name and not below) for name, below in pairwise(senders))
    if len(set(names)) < len(names) or groups < max(2, len(names) / 2):
        return senders
    return list(accumulate(senders, lambda above, name: name or above))


def _check_one_answer_each(network: Network) -> None:
    lines: dict[str, int] = {}
    for edge in (edge for edge in network.edges if edge.has("student")):
        if (first := lines.setdefault(edge.text("student").casefold(), edge.line)) != edge.line:
            raise edge.error(
                f"{quoted(edge.text('student'))} has also answered on line {first}. Keep one answer, or pick a wave "
                "with --ties-where COLUMN=VALUE."
            )
