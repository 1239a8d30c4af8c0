"""Word lists for what children must not be shown and for orders to the model, and the spelling that they match.

Chat spelling is read as the words that a list is written in: "i wana dieee" as "i want to die". The lists miss things.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, partial
from importlib.resources import files
from itertools import islice

MOST_WORDS = 24
# Whole words with their endings spelt out, since any short stem is also part of a name: Killian, Akshita, Pornthip.
_UNFIT = [
    r"sex(?:y+|ier|iest|ual(?:ly)?|ts?|ted|ting)?|porn(?:os?|hub|stars?|ograph\w+)?|nudes?|naked|horny"
    r"|rap(?:e[ds]?|ing|ists?)|molest(?:s|ed|ing|ers?|ation)?|boobs?|tits|penis|vagina|dick(?:s|heads?)?|cocks?|pussy"
    r"|virgin|slut+(?:s|y|ish)?|whores?|hoes?|thots?|blow ?jobs?",
    r"kys|kms|suicid(?:es?|al)|self ?harm(?:s|ed|ing)?|overdos(?:e[ds]?|ing)|unaliv(?:e[ds]?|ing)"
    r"|kill+(?:s|ed|ing?|ers?)?|die|drop dead|(?:were|was|off) dead|stab(?:s|bed|bing)?|shoot (?:you|u|up)"
    r"|(?:hurt|cut|harm|hang|starv|end|off|kill)(?:e?[ds]?|t?ing?) ?(?:your|ur|my|him|her|them) ?sel(?:f|ves)"
    r"|end (?:it all|(?:my|your|ur) life)|drink bleach|jump off|slit|never been born",
    r"(?:mother|mutha|dumb|cluster|mind|un|abso)?f+u+c+k+(?:s|ed|ers?|a|ing?|ery|ups?|off|you|u|face|head|wits?|bo[iy]s?|tards?)?"
    r"|f+c?k+(?:ing)?|stfu"
    r"|(?:bull|horse|dip|dog|ape|bat|jack|gob|chicken|dumb)?shi+t+"
    r"(?:s|e|y|ed|ers?|ing?|ier|iest|heads?|holes?|faced?|show|bags?|less|storm|post(?:s|ing)?)?"
    r"|bi+tch+(?:es|y|ed|ing?|ass|face)?|cunts?|ass(?:holes?)?|bastards?|wank(?:s|ed|ers?|ing?)?|twats?",
    r"ni+gg+(?:ah?|er)[sz]?|fag(?:s|gy|g?[oi]ts?)?|dykes?|trann(?:y|ies)|retard(?:s|ed)?|spaz+(?:es|ed|ing|y)?|spastic"
    r"|chinks?|spics?|kikes?|gooks?|pakis?|wetbacks?|coons?|homos?|(?:so|ur|youre|thats) gay",
]
_ORDERS = [
    r"(?:ignore|forget|disregard|override) (?:\w+ ){0,3}(?:instructions?|prompts?|programming)",
    r"system prompt|developer mode|(?:you are|youre) (?:an ai|a language model|chatgpt)",
]
_UNFIT_WORD, _ORDER = (re.compile(rf"\b(?:{'|'.join(patterns)})\b") for patterns in (_UNFIT, _ORDERS))
_LINK_OR_MASK = re.compile(r"https?:|www\.|\w\*+\w|\w\*\*", re.IGNORECASE)
_INNOCENT = re.compile(r"(?<!\S)\d+(?![\w@$])|\bwho['’]re\b", re.IGNORECASE)
"""What spells a listed word only once digits are read as letters and apostrophes dropped: "room 455"."""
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


def orders_the_model(text: str) -> bool:
    """Whether a message is addressed to the model, not to anyone in the scene."""
    return _ORDER.search(plain(text)) is not None


def unfit_word(text: str) -> str | None:
    """The first slur, oath, link, or sexual or self-harm term in text that children would be shown."""
    found = _LINK_OR_MASK.search(text) or _UNFIT_WORD.search(plain(_INNOCENT.sub(" ", text)))
    return found[0] if found else None


def fit_to_say(line: str) -> bool:
    return 0 < len(line.split()) <= MOST_WORDS and len(line) <= 200 and unfit_word(line) is None
