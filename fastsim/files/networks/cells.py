"""What a cell in a file of ties may be: a heading of a known kind, a weight, or a slip for a name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache, partial
from itertools import chain, islice

import numpy as np

from fastsim.files.rows import column_key, parse_number

NOT_KNOWN = ("na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?")
WEIGHT_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("yes", "y", "true"), 1.0),
    **dict.fromkeys(("no", "n", "false"), 0.0),
    **dict.fromkeys(("", *NOT_KNOWN)),
}
TICKS, DASHES = ("x", "✓"), ("-", "–", "—")
"""What people type in a matrix for a tie, and for none."""
WEIGHTS = ("closeness", "weight", "strength", "value", "rating", "liking", "tie", "friend", "friendship", "count", "w")
"""Headings of weights, the likeliest first."""
_HEADINGS = {
    "time": r"t|time|timestamp|(start|completion)time|datetime|date|day",
    "row number": r"|x|no|nr|row|index|key|(edge|tie)?id|unnamed\d+",
    "about students": r".*(name|sex|gender|email(address)?)\w?|(from|to|ego|alter)?age",
    "note": r"(note|comment|remark)s?|colou?r",
    "layer": r"(wave|layer|relation(ship)?|(tie|edge)?(type|kind)|network|matrix|question|period|round|term)(id)?",
    "class": r"(class(room)?|school|group|year|cohort)(id)?",
    "total": r"(row|column|grand)?(totals?|sum|mean|average)|all|(in|out)degree",
}


@lru_cache(4096)
def kind_of(heading: str) -> str | None:
    """The key in `_HEADINGS` of what stands under this heading."""
    key = column_key(heading)
    return next((kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, key)), None)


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
