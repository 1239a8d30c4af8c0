"""The limits that a policy must keep, such as "ai_dependence <= none"."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from fastsim.errors import InputError, quoted
from fastsim.files.text import loose_name
from fastsim.files.validation import choose

_NUMBER = r"(?:\d{1,12}\.?\d*|\.\d+)"


class Limit(NamedTuple):
    outcome: str
    sign: int
    """1 for an upper limit, and -1 for a lower one."""
    condition: str | None
    """The limit is this condition's mean, if there is one, plus `offset`."""
    offset: float

    def __str__(self) -> str:
        shift = f" {'+' if self.offset > 0 else '-'} {math.fabs(self.offset):g}" * bool(self.offset)
        bound = f"{self.condition}{shift}" if self.condition else f"{self.offset:g}"
        return f"{self.outcome} {'<=' if self.sign > 0 else '>='} {bound}"


def read_limit(text: str, outcomes: Sequence[str], conditions: Sequence[str]) -> Limit:
    where = f"limit {quoted(str(text))}"
    if not (found := re.fullmatch(r"([^<>≤≥]+)([<>]=?|[≤≥])([^<>≤≥]+)", str(text)[:300])):
        raise InputError(
            f'{where}: write it like "absent <= 2", "ai_dependence <= none" or "happiness >= none - 0.05".'
        )
    outcome, bound = choose(found[1].strip(), outcomes, what="outcome", source=where), found[3].strip()
    sign, offset = 1 if found[2][0] in "<≤" else -1, 0.0
    if re.fullmatch(f"[+-]?{_NUMBER}", bound, re.ASCII):
        return Limit(outcome, sign, None, float(bound))
    shifted = re.fullmatch(rf"(.+?) *([+-]) *({_NUMBER})", bound, re.ASCII)
    if shifted and loose_name(bound) not in map(loose_name, conditions):
        bound, offset = shifted[1], float(shifted[2] + shifted[3])
    return Limit(outcome, sign, choose(bound, conditions, what="number or condition", source=where), offset)
