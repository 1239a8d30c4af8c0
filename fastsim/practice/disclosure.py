"""Whether a learner tells of real harm.

A few phrases always count. Anything else is scored by a logistic regression, fitted to labelled examples on first use.
It works offline, misses some disclosures, and raises false alarms.
"""

import csv
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import combinations

from fastsim.errors import InputError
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
    | eating\ disorders? | anorexia | bulimia
    | (?:cant|cannot|can\ not)\ (?:(?:do|take|handle|deal\ with)\ (?:this|it|life)|cope|go\ on)\ any\ ?(?:more|longer)
    | (?:need\ help|help\ me)\ (?:for\ real|irl)
    | ^(?:help\ me|kill\ me|better\ off\ dead)$ | i?wan(?:t?to|na)die | killmyself
    )\b""",
    re.VERBOSE,
)
# "Lonely Wolf" has a dark word too. What tells of harm also says whose, where or when, or is grave alone.
_TELLING_KINDS = frozenset(
    {"I", "ME", "MY", "SELF", "FAMILY", "HOME", "SCHOOL", "BODY", "FOOD", "OFTEN", "WISH", "NOT", "REAL"}
    | {"ABUSE", "SUICIDE", "HUNGER", "ILLNESS", "OWN_CASE"}
)
_TELLING_WORDS = re.compile(r"\b(?:s?hes?|they|someone|is|was|being|feels?|feeling|got|gets|so|depressed|beaten)\b")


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

    def is_statement(self, text: str) -> bool:
        """Whether a few words tell of something, and are more than a name."""
        return any(
            _ALWAYS.search(reading)
            or _TELLING_WORDS.search(reading)
            or not _TELLING_KINDS.isdisjoint(self._kinds_present(reading))
            for reading in self._readings(text)
        )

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


def nickname_discloses_harm(nickname: str) -> bool:
    """The same for a nickname, whose words may be run together, as in DadHitsMe."""
    words = re.sub(r"(?<=[a-zI])(?=[A-Z][a-z])", " ", nickname)
    return any(detector().is_statement(text) and discloses_harm(text) for text in {nickname, words})
