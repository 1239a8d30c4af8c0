"""Which columns of a table hold the students: by their names, or else by their cells where those leave no doubt."""

import re
from collections import Counter
from collections.abc import Sequence

from fastsim.errors import InputError, quoted
from fastsim.files.networks.tie_file import MATRIX, Answer, Cells, TieFile, are_weights, is_weight, plain
from fastsim.files.networks.tie_lists import ROW_NUMBERS, TIMES, WEIGHTS
from fastsim.files.rows import column_key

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


def column(rows: Sequence[Cells], at: int) -> list[str]:
    return [cells[at] if at < len(cells) else "" for _, cells in rows]


def filled(cells: Sequence[str]) -> int:
    """A row's width without the blanks at its end."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def usual_width(rows: Sequence[Cells]) -> int:
    return Counter(filled(cells) for _, cells in reversed(rows)).most_common(1)[0][0]


def _ids(cells: Sequence[str]) -> set[str]:
    return {part.strip().casefold() for cell in set(cells) for part in re.split("[,;\n]", cell)} - {""}


def _gives_header(file: TieFile) -> bool:
    """Whether the user's columns are the header that the file lacks, and not a choice from its own."""
    keys = set(map(column_key, file.columns))
    return {"from", "to"} <= keys or {"t", "i", "j"} <= keys


def student_columns(file: TieFile, names: Sequence[str]) -> tuple[int | None, list[int]] | None:
    """If these are names of columns: the one of who names, where its name shows it, and those of whom they name."""
    keys, asked = list(map(column_key, names)), list(map(column_key, file.columns))
    if len(asked) > 1 and not _gives_header(file):
        asked = asked[:2] + [key for key in asked[2:] if key == "friend" or key not in WEIGHTS]  # who,whom,weight
        if Counter(asked) - Counter(keys):
            return None
        # Two columns may have one name.
        first, *later = (
            [at for at, own in enumerate(keys) if own == key][asked[:k].count(key)] for k, key in enumerate(asked)
        )
        return first, later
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


def direction_by_names(names: Sequence[str], sender: int, receiver: int) -> bool | None:
    """Who answers a survey names one way, and two who meet at a time meet both ways."""
    keys = list(map(column_key, names))
    pair = f"{keys[sender]}:{keys[receiver]}"
    if pair in _EITHER_WAY.split() and any(map(TIMES.fullmatch, keys)):
        return False
    return pair in _ONE_WAY.split() or None


def respondent(file: TieFile, names: Sequence[str], rows: Sequence[Cells], receivers: Sequence[int]) -> int:
    """The column that has most of the ids that are named."""
    named, keys = set().union(*(_ids(column(rows, at)) for at in receivers)), list(map(column_key, names))
    columns = {at: column(rows, at) for at, key in enumerate(keys) if at not in receivers and not TIMES.fullmatch(key)}
    if not columns:
        raise file.error("no column says who answered. Add one.")
    merit = {
        at: (len(named & _ids(cells)), keys[at] == "id" or not ROW_NUMBERS.fullmatch(keys[at]))
        for at, cells in columns.items()
    }
    best = [at for at in columns if merit[at] == max(merit.values())]
    if all(columns[at] == columns[best[0]] for at in best):
        return best[0]
    friends = ",".join(plain(names[at]) for at in receivers)
    answers = [Answer("columns", f"{plain(names[at])},{friends}", f"if it is {quoted(names[at])}") for at in best[:5]]
    raise file.ask("which column says who answered?", answers)


def check_header(file: TieFile, header: Cells) -> None:
    """Refuse a header from the user that the file's own contradicts."""
    line, names = header
    asked = list(map(column_key, file.columns))
    if _gives_header(file) and [key for key in map(column_key, names) if key in asked] != asked:
        raise file.error("this is a header already. Give --ties-columns its own names, or none.", line)


def guess_header(file: TieFile, rows: list[Cells]) -> tuple[list[str], list[Cells]]:
    """Names for the columns of a file whose own are missing or unknown, and the rows of ties."""
    (_, first), *rest = rows
    width = max(len(cells) for _, cells in rows)
    below = [column(rest, at) for at in range(min(len(first), 100))]
    is_new = bool(rest) and not _ids(first) & set().union(*map(_ids, below))
    is_header = is_new and any(are_weights(cells) and not is_weight(first[at]) for at, cells in enumerate(below))
    if _gives_header(file):
        names = list(file.columns[: max(width, 2)])
        names += ["to" if names[-1] == _MORE else ""] * (width - len(names))
        if not student_columns(file, names):
            raise file.error(f"there are {width} columns, and --ties-columns names {len(file.columns)}.")
        return names, rest if is_header else rows
    if file.columns:
        raise file.error(f"no row has the columns {', '.join(map(quoted, file.columns))}. Check their spelling.")
    if width < 2:
        raise file.error("each row has one cell, and a tie needs two students.", rows[0][0])
    if is_header and _only_reading(rest) == ["from", "to", "weight"][:width]:
        return ["from", "to", *first[2:]], rest
    # pandas heads columns that have no names 0, 1, 2. Split by spaces, it is a tie if those students come again.
    is_count = first[not first[0] :] == [str(k) for k in range(len(first) - (not first[0]))] and (
        "0,1" in file.text or not {*below[0], *below[1]} & {"0", "1" * (width == 2)}
    )
    are_words = is_new and not any(map(is_weight, filter(None, first)))
    if len(first) > 1 and (is_header or (len(rest) > 1 and (is_count or are_words))):
        raise _ask_for_names(file, rows[0], below)
    if reading := _only_reading(rows):
        return reading, rows
    raise _ask_for_header(file, rows)


def _only_reading(rows: Sequence[Cells]) -> list[str] | None:
    """The names of the columns of a list with no header, if only one ordinary reading fits."""
    width, widest = usual_width(rows), max(filled(cells) for _, cells in rows)
    first, second, third, fourth = (column(rows, at) for at in range(4))
    if widest < 3:
        return ["from", "to"]
    are_few = 3 * len({*second, *third}) < 2 * len(rows)
    if width > 2 and are_few and any(first == [str(k + start) for k in range(len(rows))] for start in (0, 1)):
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
    if could_be_ids and len(rows) > 2 and _equal(second, third) <= _equal(first, second):
        return None
    if widest > 4 or (is_one_each and any(filled(cells) != width for _, cells in rows)):
        return None
    if widest == 4:
        return ["from", "to", "weight", "time"] if 2 * len(set(fourth)) > len(rows) > 4 and not is_one_each else None
    if all(re.fullmatch(rf"\d{{9,}}|{_DATE}.*", cell) for cell in later):
        return ["from", "to", "time"]
    if not are_weights(third):
        return ["from", "to", "layer"] if 2 * len({*first} & {*second}) >= len({*first}) else None
    has_one_weight = len(set(zip(first, second, third, strict=True))) == len(set(zip(first, second, strict=True)))
    return ["from", "to", "weight"] if has_one_weight else None


def _equal(some: Sequence[str], others: Sequence[str]) -> int:
    return sum(one == other for one, other in zip(some, others, strict=True))


def _are_contacts(first: Sequence[str], second: Sequence[str], third: Sequence[str]) -> bool:
    """A time and two ids, as SocioPatterns lists them."""
    times = set(first)
    if not all(re.fullmatch(rf"\d\d+|{_DATE}[ T][\d:]+", time) for time in times - {"0"}) or _equal(second, third):
        return False
    if min(map(len, times)) > max(9, *map(len, second)):
        return True
    are_many = len(times) > min(20, max(2, len(first) / 3))
    return are_many and not set(second).isdisjoint(third) and 5 * len(times & {*second, *third}) < len(times)


def _ask_for_names(file: TieFile, header: Cells, below: Sequence[Sequence[str]]) -> InputError:
    """The suggestion is a column with many ids, and the later ones that have mostly the same."""
    line, names = header
    ids = [set() if _REJECTION.search(name) else _ids(cells) for name, cells in zip(names, below, strict=False)]
    groups = [
        [at, *(k for k in range(at + 1, len(ids)) if 3 * len(ids[k] & own) > 2 * len(ids[k]) > 2)]
        for at, own in enumerate(ids)
        if plain(names[at]) != "blank"
    ]
    likely = max(
        (group for group in groups if group[1:]), key=lambda group: len(ids[group[0]] & ids[group[1]]), default=[0, 1]
    )
    if len(set(below[likely[0]])) < len(below[0]):  # several rows a student, so one tie a row
        likely = likely[:2]
    meaning = "or others: the column of who names, and then each column of friends, but none of dislike"
    answers = [Answer("columns", ",".join(plain(names[at]) for at in likely), meaning)]
    if len(names) < 4:
        answers.append(Answer("columns", "from,to" + ",weight" * (len(names) > 2), "if the first line is a tie"))
    return file.ask("which columns hold the students?", answers, line)


def _ask_for_header(file: TieFile, rows: Sequence[Cells]) -> InputError:
    width = max(filled(cells) for _, cells in rows)
    readings = {names: meaning for names, meaning in _READINGS.items() if names.count(",") + 1 == min(width, 4)}
    readings |= {"t,i,j": "a time and two students in contact", f"from,{_MORE}": "a student and all whom they named"}
    answers = [Answer("columns", names, f"if a row is {meaning}") for names, meaning in readings.items()]
    if abs(len(rows) - width) < 2 or len(rows) % width == 0:
        answers.append(Answer("columns", MATRIX, "if it is a matrix"))
    return file.ask(f"what are the columns of these {len(rows):,} rows of {width:,} cells?", answers, rows[0][0])
