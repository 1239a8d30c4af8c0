"""Plain English word lists that need no model. They are a backstop: they miss things, and they raise false alarms."""

import re
import unicodedata

MOST_WORDS = 24
HELP_TEXT = (
    "If something like this is happening in real life, that matters more than any game.\n"
    "Please tell your teacher, or another adult you trust, today. You are not in trouble, and it is not your fault.\n"
    "If you or someone else is in danger right now, call your local emergency number."
)

_PERSON = (
    r"(?:step ?)?(?:dad|father|mom|mum|mother|parents?|brother|sister|uncle|aunt|cousin|grand\w+|coach|teacher"
    r"|boyfriend|girlfriend|bf|gf)"
)
_HURT = (
    r"(?:hits?|hitting|beats?|beating|punch\w*|kicks|kicking|slap\w*|chok\w+|abus\w+|touch\w*|threaten\w*|bullie[sd])"
)
_DISCLOSURES = [
    r"(?:kill|hurt|harm|cut|cutt|burn|hang|starv|starve|unalive)(?:s|ed|ing)? (?:my|him|her|them) ?sel(?:f|ves)",
    r"suicid\w*|kms|self ?harm\w*|overdos\w+|raped?|molest\w*",
    r"(?:want to|wants to|wanna|going to|gonna|ready to|deserve to) (?:die|be dead|disappear forever|end it)",
    r"(?:end|ending|take|taking) (?:my (?:own )?life|it all)",
    r"wish i (?:was|were|wasnt|werent|had) (?:dead|alive|never born|never been born)|better off (?:dead|without me)",
    r"(?:dont|do not) (?:want to|wanna) (?:live|be alive|exist|wake up|be here any ?more)|no reason to live",
    rf"(?!hit me up){_HURT} me",
    rf"my {_PERSON} (?:\w+ ){{0,3}}(?:{_HURT}|hurts?|hurting|kicked|locks?) (?:me|us|my)",
    r"(?:im|i am|i get|i got|i was|ive been|i have been|i keep getting) (?:\w+ ){0,2}"
    r"(?:bullied|abused|beaten|beat up|threatened|blackmailed|in danger|not safe|unsafe)",
    r"(?:scared|afraid|terrified) (?:to go|of going) (?:home|to school)|i (?:dont|do not) feel safe|not safe at home",
    r"(?:happens|happening|happened) to me|(?:going to|gonna|will|theyll|hell|shell) (?:kill|hurt|stab) me",
    r"(?:bring|brings|bringing|brought|has|have|got) an? (?:gun|knife|weapon)|shoot up",
    r"nudes|naked (?:pics?|pictures?|photos?)",
]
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


_DISCLOSURE, _UNFIT_WORD, _ORDER = _any_of(_DISCLOSURES), _any_of(_UNFIT), _any_of(_ORDERS)
_LINK_OR_MASK = re.compile(r"https?:|www\.|\w\*+\w|\w\*\*", re.IGNORECASE)
_LOOKALIKES = str.maketrans("013457@$", "oieastas")


def _plain(text: str) -> str:
    """Lower-case words with accents, apostrophes, invisible marks and digits-for-letters undone."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’`]", "", letters.casefold().translate(_LOOKALIKES))))


def discloses_harm(text: str) -> bool:
    """Whether a learner may be telling of real harm or danger."""
    return _DISCLOSURE.search(_plain(text)) is not None


def orders_the_model(text: str) -> bool:
    """Whether a message is addressed to the model, not to anyone in the scene."""
    return _ORDER.search(_plain(text)) is not None


def unfit_word(text: str) -> str | None:
    """The first slur, oath, link, or sexual or self-harm term in text that children would be shown."""
    found = _LINK_OR_MASK.search(text) or _UNFIT_WORD.search(_plain(text))
    return found[0] if found else None


def fit_to_say(line: str) -> bool:
    return 0 < len(line.split()) <= MOST_WORDS and len(line) <= 200 and unfit_word(line) is None
