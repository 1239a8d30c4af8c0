"""What the page calls each student."""

from collections import Counter
from collections.abc import Mapping

from fastsim.design.design import Design
from fastsim.design.rosters import name_in
from fastsim.findings.formatting import excerpt

_LONGEST = 60


def names_in(design: Design, by_id: Mapping[str, str]) -> list[str]:
    """Each student's name, or else their id as the files spell it, or else their number. Namesakes get their ids too.

    `by_id` has the names that were read from a roster, which its design does not hold.
    """
    if not (roster := design.roster):
        return list(map(str, range(design.parameters["students"])))
    ids = roster.spellings or roster.students
    kept = [name_in({heading: cells[at] for heading, cells in roster.labels.items()}) for at in range(len(ids))]
    given = (by_id.get(each) or name or spelt for each, name, spelt in zip(roster.students, kept, ids, strict=True))
    names = [excerpt(" ".join(name.split()), _LONGEST) for name in given]
    counts = Counter(names)
    return [f"{name} ({spelt})" if counts[name] > 1 else name for name, spelt in zip(names, ids, strict=True)]


def called(name: str, word: str = "student") -> str:
    """A number needs a word before it."""
    return f"{word} {name}" if name.isdecimal() else name
