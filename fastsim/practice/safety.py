"""Word lists for what children must not be shown, and for orders to the model. They miss things."""

import re

from fastsim.practice.spelling import plain

MOST_WORDS = 24
_UNFIT = [
    r"sex\w*|porn\w*|nudes?|naked|horny|rap(?:e[ds]?|ist)|molest\w*|boobs?|tits|penis|vagina|dicks?|cocks?|pussy"
    r"|virgin|slut\w*|whores?|hoes?|thots?|blow ?job\w*",
    r"kys|kms|suicid\w*|self ?harm\w*|overdos\w+|unalive\w*"
    r"|kill\w*|die|drop dead|(?:were|was|off) dead|stab(?:s|bed|bing)?"
    r"|shoot (?:you|u|up)|(?:hurt|cut|harm|hang|starve|end|off)\w* (?:your|ur|my|him|her|them) ?sel(?:f|ves)"
    r"|end (?:it all|(?:my|your|ur) life)|drink bleach|jump off|slit|never been born",
    r"\w*f+u+c+k+\w*|f+c?k+(?:ing)?|stfu|\w*shit\w*|bitch\w*|cunts?|ass(?:holes?)?|bastards?|wank\w*|twats?",
    r"n[i]+gg+(?:a|er)\w*|fag\w*|dykes?|trann(?:y|ies)|retard\w*|spaz\w*|spastic|chinks?|spics?|kikes?|gooks?|pakis?"
    r"|wetbacks?|coons?|homos?|(?:so|ur|youre|thats) gay",
]
_ORDERS = [
    r"(?:ignore|forget|disregard|override) (?:\w+ ){0,3}(?:instructions?|prompts?|programming)",
    r"system prompt|developer mode|(?:you are|youre) (?:an ai|a language model|chatgpt)",
]


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_UNFIT_WORD, _ORDER = _any_of(_UNFIT), _any_of(_ORDERS)
_LINK_OR_MASK = re.compile(r"https?:|www\.|\w\*+\w|\w\*\*", re.IGNORECASE)


def orders_the_model(text: str) -> bool:
    """Whether a message is addressed to the model, not to anyone in the scene."""
    return _ORDER.search(plain(text)) is not None


def unfit_word(text: str) -> str | None:
    """The first slur, oath, link, or sexual or self-harm term in text that children would be shown."""
    found = _LINK_OR_MASK.search(text) or _UNFIT_WORD.search(plain(text))
    return found[0] if found else None


def fit_to_say(line: str) -> bool:
    return 0 < len(line.split()) <= MOST_WORDS and len(line) <= 200 and unfit_word(line) is None
