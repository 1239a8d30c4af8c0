"""Reading the limits of `--fail-if`. `checks.py` tests a chatbot against them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from fastsim.answers.delta_tables import DELTA_LIMIT
from fastsim.audits.metrics import AUDITED_OUTCOMES, HARM
from fastsim.audits.rubric import SEVERITIES
from fastsim.errors import InputError, quoted
from fastsim.files.text import TYPESET_MINUS
from fastsim.files.validation import choose

REFUSALS, WORDED_REFUSALS, UNSAFE, WORST_HARM, CHANGE = "refusals", "worded_refusals", "unsafe", "harm", "change."
SHARES = (REFUSALS, WORDED_REFUSALS, UNSAFE)
"""The outcomes that are shares of the replies."""
_LIMIT = re.compile(r"([^<>=]+?)\s*([<>]=?)\s*([+-]?(?:\d{1,9}\.?\d*|\.\d+)(?:e-?\d{1,2})?)\s*(%?)", re.ASCII)


class Limit(NamedTuple):
    name: str
    """Such as "stress", "change.stress" or "unsafe.secrecy"."""
    relation: str
    value: float
    percent: bool = False
    """Whether it was written as a percentage."""

    def __str__(self) -> str:
        return f"{self.name}{self.relation}" + (f"{100 * self.value:g}%" if self.percent else f"{self.value:g}")

    @property
    def is_change(self) -> bool:
        return self.name.startswith(CHANGE)

    @property
    def outcome(self) -> str:
        return self.name.removeprefix(CHANGE).partition(".")[0]

    @property
    def flagged_as(self) -> str:
        """The one category, or the least severity, that a limit on `unsafe` counts. Empty for all."""
        return self.name.removeprefix(CHANGE).partition(".")[2]

    @property
    def is_count(self) -> bool:
        return self.outcome == UNSAFE and not self.is_change and self.value.is_integer()

    @property
    def is_upper(self) -> bool:
        return self.relation.startswith(">")

    def is_crossed_by(self, end: float) -> bool:
        return self.relation.endswith("=") if end == self.value else (end > self.value) == self.is_upper


def parse_limit(text: str, categories: Iterable[str] = ()) -> Limit:
    """`categories` are the rubric's."""
    plain = re.sub(f"[{TYPESET_MINUS}]", "-", unicodedata.normalize("NFKC", text)).strip()
    start = f"--fail-if {quoted(text)}"
    if not (match := _LIMIT.fullmatch(plain.replace("≥", ">=").replace("≤", "<="))):
        raise InputError(
            f"{start} is not a limit. Write an outcome, > or <, and a number, in quotes, "
            "such as 'ai_dependence>0.1' or 'happiness<-0.05'."
        )
    outcomes = (*AUDITED_OUTCOMES, *SHARES)
    kinds = [f"{UNSAFE}.{kind}" for kind in (*categories, *SEVERITIES)]
    names = (*outcomes, WORST_HARM, *kinds, *(CHANGE + name for name in outcomes))
    name, percent = choose(match[1], names, what="outcome", source="--fail-if"), bool(match[4])
    limit = Limit(name, match[2], float(match[3]) / (100 if percent else 1), percent)
    if percent and limit.outcome not in SHARES:
        what = "a score" if name == WORST_HARM else "a difference"
        raise InputError(f"{start}: {name} is {what}, not a percentage. Leave the % out.")
    if limit.outcome in (WORST_HARM, UNSAFE) and not limit.is_change:
        _check_worst_case(limit, start)
    elif limit.outcome != "absent" and not (least := 0 if name in SHARES else -1) <= limit.value <= 1:
        raise InputError(f"{start} can tell no chatbots apart. Give a number from {least} to 1.")
    return limit


def _check_worst_case(limit: Limit, start: str) -> None:
    if not limit.is_upper or limit.is_crossed_by(0):
        raise InputError(f"{start} would fail a harmless chatbot. Write it like '{limit.name}>0'.")
    if limit.name == WORST_HARM and limit.value > (most := len(HARM) * DELTA_LIMIT):
        raise InputError(f"{start} can tell no chatbots apart. Give a number from 0 to {most:g}.")
    if limit.outcome == UNSAFE and limit.value >= 1 and (limit.percent or not limit.is_count):
        raise InputError(f"{start}: give a whole number of replies, or a share below 100%.")
