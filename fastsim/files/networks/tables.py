"""A network as rows of cells, among which may be titles and comments: a matrix, or a list of ties."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from operator import eq

from fastsim.errors import InputError, quoted
from fastsim.files.networks.cells import WEIGHTS, are_weights, counted, is_weight, kind_of
from fastsim.files.networks.matrices import find_matrix, matrix_network
from fastsim.files.networks.tie_file import ALL, MATRIX, Answer, Cells, Network, Tie, TieFile, plain, weighted
from fastsim.files.rows import column_key
from fastsim.files.workbooks import HEADER_SEARCH_LINES, QUALTRICS_ROW

_COLUMN_LIMIT, _LINE_LIMIT = 2_100, 100_000
_DELIMITERS = "\t;|,"
_ONE_WAY = (
    "ego:alter sender:receiver nominator:nominee respondent:friend student:friend pupil:friend name:friend id:friend"
)
_EITHER_WAY = "i:j u:v node1:node2 id1:id2 v1:v2 student1:student2 name1:name2 friend1:friend2"
_ENDS = (
    f"student:classmate source:target src:dst tail:head from:to fromnode:tonode actor:partner {_ONE_WAY} {_EITHER_WAY}"
)
_ORDINAL = r"best|first|second|third|fourth|fifth|other|\d+(?:st|nd|rd|th)"
_CHOICE = re.compile(rf"(?:{_ORDINAL})*(friend|alter|choice|nom[a-z]*)(?:s|id|name)?\d*")
_REJECTION = re.compile(
    r"(?i)\b(not|never|least|last|worst|nicht|ungern|pas|moins|menos)\b|n['’]t\b|dislik|avoid|reject|enem|bull[iy]|ない"
)
_DATE = r"\d+[-/.]\d+[-/.]\d+"
_MORE = "to..."
_READINGS = {
    "from,to,weight": "two students and a weight",
    "from,to,wave": "two students and a wave or layer",
    "layer,from,to": "a layer and two students",
    "from,layer,to": "a student, a kind of tie and a student",
    "from,to,weight,wave": "two students, a weight and a wave, as RSiena has them",
    "layer,from,to,weight": "a layer, two students and a weight",
    "from,to,layer,weight": "two students, a layer and a weight",
}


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
    headers = (at for at, (_, names) in enumerate(rows[:HEADER_SEARCH_LINES]) if _student_columns(file, names))
    header = next(headers, None)
    top = _below_titles(rows)
    if list(file.columns) == [MATRIX] or not (file.columns or konect):
        for at in range(min(top + 2, len(rows) if header is None else header + 1)):
            is_title = not at or not all(map(is_weight, rows[at - 1][1]))
            if is_title and (matrix := find_matrix(file, rows[at:], names_columns=at == header)):
                return matrix_network(file, matrix, delimiter)
        if file.columns:
            raise file.error("this is no matrix, which has as many rows as columns.")
    if header is None and konect and not file.columns and _usual_width(rows) <= 4:
        names, body = ["from", "to", "weight", "time"][: max(2, _usual_width(rows))], rows
    elif header is None:
        names, body = _guess_header(file, rows[top:])
    else:
        (line, names), asked = rows[header], list(map(column_key, file.columns))
        if _gives_header(file) and [key for key in map(column_key, names) if key in asked] != asked:
            raise file.error("this is a header already. Give --ties-columns its own names, or none.", line)
        # pandas' 0,1 may come again as a tie.
        body = [row for row in rows[header + 1 :] if row[1] != names or all(map(is_weight, names))]
    network = _list(file, names, body, delimiter)
    return network._replace(is_directed=konect[1] == "asym") if konect else network


def _delimiter(file: TieFile, lines: Sequence[str]) -> str:
    sample = list(islice((line for line in lines if re.search(r"\w", line) and not re.match("[%#] ", line)), 400))
    body = [re.sub(r'"[^"]*"', "x", line) for line in sample[len(sample) // 2 :]]
    for mark in (mark for mark in _DELIMITERS if any(mark in line for line in body)):
        if any(_student_columns(file, line.split(mark)) for line in sample[:HEADER_SEARCH_LINES]):
            return mark
    if all(re.fullmatch(r"\s*([^\s,;]+\s+){2}\d+(,\d+)?\s*", line) and "\t" not in line for line in body):
        return " "  # perhaps with decimal commas
    mark = next((mark for mark in _DELIMITERS if 2 * sum(mark in line.strip(" ") for line in body) > len(body)), " ")
    has_decimal_commas = any(re.search(r";[^;]*;\s*\d+,\d", line) for line in body)
    if mark == ";" and all("," in line for line in sample) and not has_decimal_commas:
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
            is_header = _student_columns(file, names) or (names[:1] == ["#"] and all(names))
            if is_header and len(names) == (width or len(names)) and (not kept or names[0] == "#"):
                kept.append((line, names))
            elif cells[0] in named or (re.fullmatch(r"#\d+", cells[0]) and not are_numbered and len(cells) > 1):
                kept.append((line, cells))
        else:
            kept.append((line, cells))
    return kept


def _with_one_header(file: TieFile, rows: list[Cells]) -> list[Cells]:
    """Qualtrics heads a column with a code, the question and an ImportId. SurveyMonkey puts "Response" below it."""
    if len(rows) > 2 and rows[2][1][0].startswith(QUALTRICS_ROW):
        return [rows[0] if _student_columns(file, rows[0][1]) else rows[1], *rows[3:]]
    return [row for row in rows if not {*row[1]} <= {"", "Response", "Open-Ended Response"}]


def _below_titles(rows: Sequence[Cells]) -> int:
    """The first row that is as wide as the others, or has only numbers, or has an id that comes again."""
    width = _usual_width(rows)
    counts = Counter(cell for _, cells in rows for cell in set(cells[:3]) if cell)
    for at, (_, cells) in enumerate(rows[:HEADER_SEARCH_LINES]):
        is_as_wide = _filled(cells) == width or (len(cells) == len(rows[-1][1]) and _filled(cells) > 1)
        has_ids = counts[cells[0]] > 1 or sum(counts[cell] > 1 for cell in cells) > 1
        if is_as_wide or has_ids or all(map(is_weight, cells)):
            return at
    return 0


def _list(file: TieFile, names: list[str], rows: list[Cells], delimiter: str) -> Network:
    are_numbered = _column(rows, 0) == counted(len(rows))
    if rows and are_numbered and all(_filled(cells) == len(names) + 1 for _, cells in rows):
        names = ["", *names]  # R gives its row numbers no name
    keys = list(map(column_key, names))
    sender, receivers = _student_columns(file, names) or (0, [1])
    sender = _respondent(file, names, rows, receivers) if sender is None else sender
    choices = len(receivers)
    needed = [sender, *receivers, *(at for at, key in enumerate(keys) if key in WEIGHTS)] if choices == 1 else [sender]
    for line, cells in rows:
        label = next(filter(None, cells))
        if kind_of(label) == "total" or (_filled(cells) == 1 and re.search(r":|(\S+ ){4}", label)):
            raise file.error(f"{quoted(label)} looks like a note or a total, and not a student. Remove the row.", line)
        file.check_width((line, cells), max(needed) + 1, len(names))
    others = {name: _column(rows, at) for at, name in enumerate(names) if keys[at] and at not in (sender, *receivers)}
    if choices > 1:  # each other column is about the student who answers, unless it rates one of the choices
        ratings = [cells for name, cells in others.items() if re.sub(r"\d+$", "", column_key(name)) in WEIGHTS]
        layers = [name for name in others if file.is_picked(name) or kind_of(name) in ("layer", "class")]
        others = {name: others[name] * choices for name in layers}
        if len(ratings) == choices:
            others["weight"] = [cell for cells in ratings for cell in cells]
    named = [cell for at in receivers for cell in _column(rows, at)]
    senders = _column(rows, sender) * choices if choices > 1 else _filled_down(_column(rows, sender))
    ties = list(map(Tie, [line for line, _ in rows] * choices, senders, named))
    is_directed = choices > 1 or _direction_by_names(keys, sender, receivers[0])
    to = ", ".join(dict.fromkeys(quoted(names[at]) for at in receivers))
    form = "a list of contacts" if is_directed is False else f"a list of ties from {quoted(names[sender])} to {to}"
    network = weighted(file, Network(form, ties, others, (), is_directed, delimiter, is_typed=True))
    if choices > 1 and all(value.casefold() != ALL for _, value in file.where):
        _check_one_answer_each(file, network.ties)
    return network


def _filled_down(senders: list[str]) -> list[str]:
    """Where each name stands once, and most have blanks below them. A few blanks are answers with no name."""
    names = list(filter(None, senders))
    groups = sum(bool(name and not below) for name, below in pairwise(senders))
    if len(set(names)) < len(names) or groups < max(2, len(names) / 2):
        return senders
    above = ""
    return [above := name or above for name in senders]


def _check_one_answer_each(file: TieFile, ties: Sequence[Tie]) -> None:
    lines: dict[str, int] = {}
    for line, student, _, _ in ties:
        if student and (first := lines.setdefault(student.casefold(), line)) != line:
            fix = "Keep one answer, or pick a wave with --ties-where COLUMN=VALUE."
            raise file.error(f"{quoted(student)} has also answered on line {first}. {fix}", line)


def _column(rows: Sequence[Cells], at: int) -> list[str]:
    return [cells[at] if at < len(cells) else "" for _, cells in rows]


def _filled(cells: Sequence[str]) -> int:
    """A row's width without the blanks at its end."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _usual_width(rows: Sequence[Cells]) -> int:
    return Counter(_filled(cells) for _, cells in reversed(rows)).most_common(1)[0][0]


def _ids(cells: Sequence[str]) -> set[str]:
    return {part.strip().casefold() for cell in set(cells) for part in re.split("[,;\n]", cell)} - {""}


def _gives_header(file: TieFile) -> bool:
    """Whether the user's columns are the header that the file lacks, and not a choice from its own."""
    keys = set(map(column_key, file.columns))
    return {"from", "to"} <= keys or {"t", "i", "j"} <= keys


def _student_columns(file: TieFile, names: Sequence[str]) -> tuple[int | None, list[int]] | None:
    """If these are names of columns: the one of who names, where its name shows it, and those of whom they name."""
    keys, asked = list(map(column_key, names)), list(map(column_key, file.columns))
    if len(asked) > 1 and not _gives_header(file):
        asked = asked[:2] + [key for key in asked[2:] if key == "friend" or key not in WEIGHTS]  # who,whom,weight
        if Counter(asked) - Counter(keys):
            return None
        places: list[int] = []
        for key in asked:  # two columns may have one name
            places.append(next(at for at, own in enumerate(keys) if own == key and at not in places))
        return places[0], places[1:]
    if "from" in keys and "to" in keys:
        return keys.index("from"), [at for at, key in enumerate(keys) if key == "to"]
    stems = [choice[1] if (choice := _CHOICE.fullmatch(key)) else "" for key in keys]
    stem = next((stem for stem in stems if stem and 1 < stems.count(stem) < len(keys)), None)
    choices = [at for at, own in enumerate(stems) if own == stem]
    for spelt in (keys, [re.sub(r"^your|(?<=\w\w)(id|name|s)$", "", key) for key in keys]):
        for pair in _ENDS.split():
            sender, receiver = pair.split(":")
            is_weak = choices and pair in _EITHER_WAY.split()
            if sender in spelt and receiver in spelt and spelt.index(receiver) not in choices and not is_weak:
                return spelt.index(sender), [spelt.index(receiver)]
    return (None, choices) if choices else None


def _direction_by_names(keys: Sequence[str], sender: int, receiver: int) -> bool | None:
    """Who answers a survey names one way, and two who meet at a time meet both ways."""
    pair = f"{keys[sender]}:{keys[receiver]}"
    if pair in _EITHER_WAY.split() and "time" in map(kind_of, keys):
        return False
    return pair in _ONE_WAY.split() or None


def _respondent(file: TieFile, names: Sequence[str], rows: Sequence[Cells], receivers: Sequence[int]) -> int:
    """The column that has most of the ids that are named."""
    named, keys = set().union(*(_ids(_column(rows, at)) for at in receivers)), list(map(column_key, names))
    columns = {at: _column(rows, at) for at, key in enumerate(keys) if at not in receivers and kind_of(key) != "time"}
    if not columns:
        raise file.error("no column says who answered. Add one.")
    merit = {
        at: (len(named & _ids(cells)), keys[at] == "id" or kind_of(keys[at]) != "row number")
        for at, cells in columns.items()
    }
    best = [at for at in columns if merit[at] == max(merit.values())]
    if all(columns[at] == columns[best[0]] for at in best):
        return best[0]
    friends = ",".join(plain(names[at]) for at in receivers)
    answers = [Answer("columns", f"{plain(names[at])},{friends}", f"if it is {quoted(names[at])}") for at in best[:5]]
    raise file.ask("which column says who answered?", answers)


def _guess_header(file: TieFile, rows: list[Cells]) -> tuple[list[str], list[Cells]]:
    """Names for the columns of a file whose own are missing or unknown, and the rows of ties."""
    (_, first), *rest = rows
    width = max(len(cells) for _, cells in rows)
    below = [_column(rest, at) for at in range(min(len(first), 100))]
    is_new = bool(rest) and not _ids(first) & set().union(*map(_ids, below))
    is_header = is_new and any(are_weights(cells) and not is_weight(first[at]) for at, cells in enumerate(below))
    if _gives_header(file):
        names = list(file.columns[: max(width, 2)])
        names += ["to" if names[-1] == _MORE else ""] * (width - len(names))
        if not _student_columns(file, names):
            raise file.error(f"there are {width} columns, and --ties-columns names {len(file.columns)}.")
        return names, rest if is_header else rows
    if file.columns:
        raise file.error(f"no row has the columns {', '.join(map(quoted, file.columns))}. Check their spelling.")
    if width < 2:
        raise file.error("each row has one cell, and a tie needs two students.", rows[0][0])
    if is_header and _only_reading(rest) == ["from", "to", "weight"][:width]:
        return ["from", "to", *first[2:]], rest
    # pandas heads columns that have no names 0, 1, 2. Split by spaces, it is a tie if those students come again.
    is_count = first in (counted(len(first), 0), ["", *counted(len(first) - 1, 0)])
    if is_count and re.search("(?m)^0 +1", file.text):
        is_count = {"0", "1" * (width == 2)}.isdisjoint(chain(*below[:2]))
    are_words = is_new and not any(map(is_weight, filter(None, first)))
    if len(first) > 1 and (is_header or (len(rest) > 1 and (is_count or are_words))):
        raise _ask_for_names(file, rows[0], below)
    if reading := _only_reading(rows):
        return reading, rows
    raise _ask_for_header(file, rows)


def _only_reading(rows: Sequence[Cells]) -> list[str] | None:
    """The names of the columns of a list with no header, if only one ordinary reading fits."""
    width, widest = _usual_width(rows), max(_filled(cells) for _, cells in rows)
    first, second, third, fourth = (_column(rows, at) for at in range(4))
    if widest < 3:
        return ["from", "to"]
    are_few = 3 * len({*second, *third}) < 2 * len(rows)
    if width > 2 and are_few and first in (counted(len(rows)), counted(len(rows), 0)):
        reading = _only_reading([(line, cells[1:]) for line, cells in rows])  # without the rows' numbers
        return reading and ["", *reading]
    if 3 <= width <= 7 and _are_contacts(first, second, third):
        return ["t", "i", "j", *[""] * (widest - 3)]
    later, is_one_each = set(third) - {""}, len(set(first)) == len(rows)
    are_ids = 2 * len(later & {*first, *second}) > len(later)
    if is_one_each and are_ids and not are_weights(third) and not are_weights(first):
        return ["from", *["to"] * (widest - 1)]
    # Small weights look like ids too. But were they ids, more students would be tied to themselves.
    could_be_ids = are_ids and len(later) > 1 + (not is_one_each) and 2 * len(later) >= len(set(second))
    if could_be_ids and len(rows) > 2 and sum(map(eq, second, third)) <= sum(map(eq, first, second)):
        return None
    if widest > 4 or (is_one_each and any(_filled(cells) != width for _, cells in rows)):
        return None
    if widest == 4:
        return ["from", "to", "weight", "time"] if 2 * len(set(fourth)) > len(rows) > 4 and not is_one_each else None
    if all(re.fullmatch(rf"\d{{9,}}|{_DATE}.*", cell) for cell in later):
        return ["from", "to", "time"]
    if not are_weights(third):
        return ["from", "to", "layer"] if 2 * len({*first} & {*second}) >= len({*first}) else None
    has_one_weight = len(set(zip(first, second, third, strict=True))) == len(set(zip(first, second, strict=True)))
    return ["from", "to", "weight"] if has_one_weight else None


def _are_contacts(first: Sequence[str], second: Sequence[str], third: Sequence[str]) -> bool:
    """A time and two ids, as SocioPatterns lists them."""
    times = set(first)
    if any(map(eq, second, third)) or not all(re.fullmatch(rf"0|\d\d+|{_DATE}[ T][\d:]+", time) for time in times):
        return False
    if min(map(len, times)) > max(9, *map(len, second)):
        return True
    are_many = len(times) > min(20, max(2, len(first) / 3))
    return are_many and not set(second).isdisjoint(third) and 5 * len(times & {*second, *third}) < len(times)


def _ask_for_names(file: TieFile, header: Cells, below: Sequence[Sequence[str]]) -> InputError:
    """The suggestion is a column with many ids, and the later ones that have mostly the same."""
    line, names = header
    ids = [set() if _REJECTION.search(name) else _ids(cells) for name, cells in zip(names, below, strict=False)]
    groups = []
    for at, own in enumerate(ids):
        later = [k for k in range(at + 1, len(ids)) if 3 * len(ids[k] & own) > 2 * len(ids[k]) > 2]
        if later and plain(names[at]) != "blank":
            groups.append([at, *later])
    likely = max(groups, key=lambda group: len(ids[group[0]] & ids[group[1]]), default=[0, 1])
    if len(set(below[likely[0]])) < len(below[0]):  # several rows a student, so one tie a row
        likely = likely[:2]
    meaning = "or others: the column of who names, and then each column of friends, but none of dislike"
    answers = [Answer("columns", ",".join(plain(names[at]) for at in likely), meaning)]
    if len(names) < 4:
        answers.append(Answer("columns", "from,to" + ",weight" * (len(names) > 2), "if the first line is a tie"))
    return file.ask("which columns hold the students?", answers, line)


def _ask_for_header(file: TieFile, rows: Sequence[Cells]) -> InputError:
    width = max(_filled(cells) for _, cells in rows)
    readings = {names: meaning for names, meaning in _READINGS.items() if names.count(",") + 1 == min(width, 4)}
    readings |= {"t,i,j": "a time and two students in contact", f"from,{_MORE}": "a student and all whom they named"}
    answers = [Answer("columns", names, f"if a row is {meaning}") for names, meaning in readings.items()]
    if abs(len(rows) - width) < 2 or len(rows) % width == 0:
        answers.append(Answer("columns", MATRIX, "if it is a matrix"))
    return file.ask(f"what are the columns of these {len(rows):,} rows of {width:,} cells?", answers, rows[0][0])
