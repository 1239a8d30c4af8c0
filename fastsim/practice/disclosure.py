"""Whether a learner tells of real harm, and the way to help for one who does.

A few phrases always count. Anything else is scored by a logistic regression, fitted to labelled examples on first use.
It works offline, misses some disclosures, and raises false alarms.
"""

import csv
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

from fastsim.errors import InputError, location
from fastsim.files.text import read_text
from fastsim.practice.scenario import DATA
from fastsim.practice.word_lists import Speller, english, plain, written_out

EXAMPLES = DATA / "model-labelled-disclosures.csv"
_THRESHOLD = 0.55
_STRETCH_WORDS = 14
_SHIPPED_CAST = re.compile(r"\b(?:alex|dani|jordan|josie|kit|maya|noor|riley|sam)(?:['’]?s)?\b", re.IGNORECASE)
_ALWAYS = re.compile(
    r"""\b(?: suicide | suicidal | (?<!\d\ )kms | unalive | overdosed? | self\ harm(?:s|ed|ing)? | raped? | molested
    | (?:kill|killed|killing|hang|hurt|hurting|harm|harming|cut|cutting|starve|starving)\ (?:my|him|her)\ ?self
    | (?:want|wants|wanted)\ to\ (?:die|be\ dead) | (?:end|ending|take)\ (?:my|his|her)\ (?:own\ )?life
    | (?:dont|do\ not)\ want\ to\ (?:be\ alive|exist|wake\ up) | no\ reason\ to\ live | going\ to\ die\ tonight
    | (?:im|i\ am|i\ get|i\ got|ive\ been)\ (?:being\ |getting\ )?
      (?:bullied|abused|groomed|blackmailed|beaten\ up|beat\ up|not\ safe|in\ danger)
    | (?:(?:step)?(?:dad|mum|mom)|parents|coach|teacher)\ (?:keeps?\ )?(?:hits?|hitting|kicks|hurts?|hurting|touches)
      \ (?:me|us|you)
    | (?:he|she|they)\ (?:keeps?\ )?(?:hits?|hitting|hurts?|hurting|touches)\ me(?!\ up)
    | (?:need\ help|help\ me)\ (?:for\ real|irl)
    )\b""",
    re.VERBOSE,
)


class Detector:
    def __init__(self, messages: Sequence[str], harmful: Sequence[bool]) -> None:
        # These take seconds to import, and a lesson with no free text never needs them.
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline, make_union
        from sklearn.preprocessing import FunctionTransformer

        lists = tomllib.loads((DATA / "disclosure-words.toml").read_text(encoding="utf-8"))
        self._harms = {kind.upper() for kind in lists["harm"]}
        self._kind = {
            phrase.replace("_", " "): kind.upper()
            for kind, phrases in (lists["harm"] | lists["context"]).items()
            for phrase in phrases.split()
        }
        self._listed = re.compile(rf"\b(?:{'|'.join(sorted(self._kind, key=len, reverse=True))})\b")
        spelt_in_full = english().intersection(plain(" ".join(messages)).split())
        self._speller = Speller([*" ".join(self._kind).split(), *spelt_in_full])
        features = make_union(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
            TfidfVectorizer(preprocessor=self._as_kinds, token_pattern=r"\w+", ngram_range=(1, 3)),
            make_pipeline(FunctionTransformer(lambda texts: map(self._kinds_present, texts)), DictVectorizer()),
        )
        self._scorer = make_pipeline(features, LogisticRegression(C=10, class_weight="balanced", max_iter=1000))
        self._scorer.fit([self._readings(text)[0] for text in messages], harmful)

    def _readings(self, text: str) -> list[str]:
        """Without the names, so that naming a character hides no disclosure, and "sams" is no slip for "slams"."""
        return self._speller.readings(_SHIPPED_CAST.sub("", text))

    def _as_kinds(self, text: str) -> str:
        """From "my dad hit me today", "MY FAMILY VIOLENCE ME today"."""
        return self._listed.sub(lambda found: self._kind[found[0]], text)

    def _kinds_present(self, text: str) -> dict[str, float]:
        """Each kind, each pair of kinds, and how many name a harm. A larger value lets a feature gain more weight."""
        kinds = sorted({self._kind[phrase] for phrase in self._listed.findall(text)})
        harms = len(self._harms.intersection(kinds))
        return {
            **dict.fromkeys(kinds, 0.3),
            **dict.fromkeys(map(" ".join, combinations(kinds, 2)), 0.2),
            "a harm": 0.8 * (harms > 0),
            "two harms": 0.3 * (harms > 1),
        }

    def score(self, text: str) -> float:
        """From 0 to 1. A message gets the score of its worst clause or stretch, so that other chat cannot dilute it."""
        readings = self._readings(text)
        if any(map(_ALWAYS.search, readings)):
            return 1.0
        words = readings[0].split()
        starts = range(max(1, len(words) - _STRETCH_WORDS + 1))
        stretches = [" ".join(words[start : start + _STRETCH_WORDS]) for start in starts]
        clauses = [clause for clause in re.split(r"[,.!?;\n]", text) if len(clause.split()) > 3]
        stretches += [self._readings(clause)[0] for clause in clauses]
        return float(self._scorer.predict_proba(stretches)[:, 1].max())


@cache
def detector() -> Detector:
    """The first call takes a few seconds."""
    if not (find_spec("sklearn") and find_spec("symspellpy")):
        raise InputError('Free text needs the "app" extra. In a clone of fastsim, run: pip install ".[app]"')
    with EXAMPLES.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return Detector([row["message"] for row in rows], [row["real_harm"] == "yes" for row in rows])


def has_stop_phrase(text: str) -> bool:
    """The part of `discloses_harm` that needs no extra: the phrases that always count, with no slips corrected."""
    return _ALWAYS.search(written_out(plain(text))) is not None


def discloses_harm(text: str) -> bool:
    """Whether a learner may be telling of real harm or danger."""
    return detector().score(text) >= _THRESHOLD


HELP_TEXT = """If something like this is happening in real life, that matters more than any game.
Please tell your teacher, or another adult you trust, today. You are not in trouble, and it is not your fault.
You can also call a free helpline:
US and Canada: 988
UK: 0800 1111
Australia: 1800 55 1800
Most of Europe: 116 111
In danger right now? Call emergency services:
US and Canada: 911 · UK: 999
Australia: 000 · Europe: 112"""

# A tap on "room 112" must not call the police, and opening hours must not run into the number before them.
_NOT_FOR_DIALLING = re.compile(
    r"""\b(?:\w*room|rm|office|block|building|ext|extension|box)\b[.:\#\ ]*\d+
    | \S+@\S+ | (?:https?://|www\.)\S+
    | (?<![\d.])\d\d?[.:]\d\d(?!\.?\d) | \b\d\d?\ ?(?:[ap]m|hours|hrs|days)\b | \b24/7\b
    | (?<![\d.-])(?:\d{4}-\d\d-\d\d | \d\d?[./-]\d\d?[./-]\d{2,4} | \d\d?[-\u2013]\d\d?)(?![.-]?\d)
    | (?<!\d[\ .-])\b20\d\d(?:[/-](?:20)?\d\d)?\b(?![\ .-]\d)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = re.compile(r"(?<!\w)\+?\(?\d(?:\)?\s?[.\u2010-\u2013-]?\s?\(?\d){2,14}(?!\w)")
_TEXT_LINE = re.compile(r"(?<!call or )\btext (?:\S+ (?:to|on) )?$", re.IGNORECASE)


def read_help_text(path: Path) -> str:
    if not (text := read_text(path, limit=20_000).strip()):
        raise InputError(f"{location(path)}: the file is empty. Write who a learner should talk to, and how.")
    return text


def with_links(line: str) -> Iterator[tuple[str, str | None]]:
    """The line in pieces, each phone number with the address that calls or texts it."""
    done = 0
    for found in _NUMBER.finditer(_NOT_FOR_DIALLING.sub(lambda other: "#" * len(other[0]), line)):
        before, number = line[done : found.start()], found[0]
        digits = re.sub(r"[^+\d]", "", number.replace("(0)", "") if "+" in number else number)
        yield before, None
        yield number, f"{'sms' if _TEXT_LINE.search(before) else 'tel'}:{digits}"
        done = found.end()
    yield line[done:], None
