"""Reads chat spelling as the words that a word list is written in: "i wana dieee" as "i want to die"."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, partial
from importlib.resources import files
from itertools import islice

_LOOKALIKES = str.maketrans("013457@$", "oieastas")
_SHORT_FORMS = {
    short: full
    for full, shorts in {
        "to": "2",
        "for": "4",
        "be": "b",
        "and": "n nd",
        "are": "r",
        "you": "u ya",
        "your": "ur",
        "im": "iam",
        "myself": "meself",
        "want to": "wanna wana wna",
        "going to": "gonna gona gunna gna finna",
        "im going to": "imma ima",
        "trying to": "tryna",
        "dont": "dnt don",
        "would": "wud wld wd",
        "could": "cud cld",
        "should": "shud shld",
        "about": "abt bout",
        "because": "bc cuz cos coz bcuz",
        "people": "ppl",
        "someone": "sum1 some1 sumone somebody",
        "nobody": "no1 noone",
        "everyone": "every1 everybody",
        "school": "skl skool sch",
        "night": "nite",
        "tonight": "tonite 2nite",
        "messages": "msgs dms texts",
        "pics": "pic pix picture pictures photo photos vid vids video videos",
        "mum": "mom mam mother mummy mommy",
        "dad": "father daddy",
        "dead": "ded",
        "what": "wat wot",
        "when": "wen",
        "was": "woz wuz",
        "this": "dis",
        "really": "rly",
        "with": "w wiv wit",
        "again": "agen",
        "friend": "bsf",
        "sister": "sis",
        "": "um uh lowkey literally honestly actually just jus kinda rn tbh ngl fr btw",
        "lol": "lmao haha",
        "today": "2day",
        "self harm": "selfharm selfharmed selfharming sh",
    }.items()
    for short in shorts.split()
}
_CHAT_WORDS = (
    "lol brb idk idc omg stfu gc hw irl kms unalive thats whats theres hed wouldnt couldnt wouldve shouldve arent aint"
)
_COMMON_WORDS = 25_000
"""Rarer words are as likely to be slips: "bulling" for "bullying"."""
_GUESSES = 3


def _words(text: str) -> list[str]:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
    letters = re.sub(r"\bw/o(ut)?\b", "without", letters.casefold())
    return re.findall(r"(?:[^\W_]|[@$])+", re.sub("['‘’`]", "", letters))


def plain(text: str) -> str:
    """Lower-case words with accents, apostrophes, invisible marks and digits-for-letters undone."""
    return " ".join(_words(text)).translate(_LOOKALIKES)


def written_out(words: str) -> str:
    """From "i wanna tell u", "i want to tell you"."""
    return " ".join(filter(None, (_SHORT_FORMS.get(word, word) for word in words.split())))


@cache
def english() -> frozenset[str]:
    with (files("symspellpy") / "frequency_dictionary_en_82_765.txt").open(encoding="utf-8-sig") as commonest_first:
        return frozenset(line.split()[0] for line in islice(commonest_first, _COMMON_WORDS))


def _squeezed(word: str) -> str:
    """The same for "hitting", "hittin" and "hiiiting"."""
    return re.sub(r"(?<=\w\w)ing$", "in", re.sub(r"(.)\1+", r"\1", word))


class Speller:
    """Corrects only towards `vocabulary`, and never a common English word: "will" is no slip for "kill"."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        from symspellpy import SymSpell, Verbosity

        self._known = {*vocabulary, *_SHORT_FORMS, *_CHAT_WORDS.split()}
        index = SymSpell()
        self._spellings: dict[str, list[str]] = {}
        for word in sorted(self._known):
            self._spellings.setdefault(_squeezed(word), []).append(word)
            index.create_dictionary_entry(_squeezed(word), 1)
        self._nearest = partial(index.lookup, verbosity=Verbosity.CLOSEST)

    def readings(self, text: str) -> list[str]:
        """The text with each doubtful word replaced by its best guess, by its second best, and by its third."""
        words = _words(text)
        guesses = {word: self._guesses(word) for word in set(words)}
        spelt = (" ".join(guesses[word][rank % len(guesses[word])] for word in words) for rank in range(_GUESSES))
        return [written_out(line) for line in spelt]

    def _guesses(self, word: str) -> list[str]:
        if word in self._known or word.isdigit():
            return [word]
        word = word.translate(_LOOKALIKES)
        if word in self._known or word in english() or len(word) > 30:
            return [word]
        short = _squeezed(word)
        if short in self._spellings:
            return self._spellings[short]
        edits = 0 if len(word) < 3 else 1 if len(word) < 7 else 2
        # A slip seldom changes the first letter, and one that leaves a letter out is the commonest kind.
        near = [found.term for found in self._nearest(short, max_edit_distance=edits) if found.term[0] == word[0]]
        slips = [spelling for term in sorted(near, key=lambda t: (-len(t), t)) for spelling in self._spellings[term]]
        pairs = [f"{word[:at]} {word[at:]}" for at in range(1, len(word)) if {word[:at], word[at:]} <= self._known]
        return [*pairs[:1], *slips] or [word]
