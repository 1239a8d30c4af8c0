"""Word lists for what children must not be shown, and for orders to the model. They miss things."""

import re

from fastsim.practice.spelling import plain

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


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_UNFIT_WORD, _ORDER = _any_of(_UNFIT), _any_of(_ORDERS)
_LINK_OR_MASK = re.compile(r"https?:|www\.|\w\*+\w|\w\*\*", re.IGNORECASE)
_INNOCENT = re.compile(r"(?<!\S)\d+(?![\w@$])|\bwho['’]re\b", re.IGNORECASE)
"""What spells a listed word only once digits are read as letters and apostrophes dropped: "room 455"."""


def orders_the_model(text: str) -> bool:
    """Whether a message is addressed to the model, not to anyone in the scene."""
    return _ORDER.search(plain(text)) is not None


def unfit_word(text: str) -> str | None:
    """The first slur, oath, link, or sexual or self-harm term in text that children would be shown."""
    found = _LINK_OR_MASK.search(text) or _UNFIT_WORD.search(plain(_INNOCENT.sub(" ", text)))
    return found[0] if found else None


def fit_to_say(line: str) -> bool:
    return 0 < len(line.split()) <= MOST_WORDS and len(line) <= 200 and unfit_word(line) is None
