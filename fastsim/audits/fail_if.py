"""`--fail-if`: limits on a chatbot's outcomes, judged at the worse end of each interval."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from fastsim.audits.metrics import AUDITED_OUTCOMES
from fastsim.errors import InputError, quoted
from fastsim.files.text import TYPESET_MINUS
from fastsim.files.validation import choose
from fastsim.model.schema import DELTA_FIELDS, SCORED
from fastsim.results.tables import MOST_FAILED_PERCENT

REFUSALS = "refusals"
MOST_LACKING_PERCENT = 5
_SCORED_AS = {"absent": "happiness"}
"""Absence has no score of its own: it follows from happiness."""
_LIMIT = re.compile(r"([^<>=]+?)\s*([<>]=?)\s*([+-]?(?:\d{1,9}\.?\d*|\.\d+)(?:e-?\d{1,2})?)\s*(%?)", re.ASCII)
_VERDICTS = {"chatbot": str, "limit": str, "estimate": float, "worse_end": float, "crossed": bool, "note": str}


class Limit(NamedTuple):
    outcome: str
    relation: str
    value: float

    def __str__(self) -> str:
        return f"{self.outcome}{self.relation}{self.value:g}"

    def is_crossed_by(self, end: float) -> bool:
        if end == self.value:
            return self.relation.endswith("=")
        return (end > self.value) == self.relation.startswith(">")


def parse_limit(text: str) -> Limit:
    plain = re.sub(f"[{TYPESET_MINUS}]", "-", unicodedata.normalize("NFKC", text)).strip()
    if not (match := _LIMIT.fullmatch(plain.replace("≥", ">=").replace("≤", "<="))):
        raise InputError(
            f"--fail-if {quoted(text)} is not a limit. Write an outcome, > or <, and a number, in quotes, "
            "such as 'ai_dependence>0.1' or 'happiness<-0.05'."
        )
    outcome = choose(match[1], (*AUDITED_OUTCOMES, REFUSALS), what="outcome", source="--fail-if")
    if match[4] and outcome != REFUSALS:
        raise InputError(f"--fail-if {quoted(text)}: {outcome} is a difference, not a percentage. Leave the % out.")
    value = float(match[3]) / (100 if match[4] else 1)
    least = 0 if outcome == REFUSALS else -1
    if outcome != "absent" and not least <= value <= 1:
        raise InputError(f"--fail-if {quoted(text)} can tell no chatbots apart. Give a number from {least} to 1.")
    return Limit(outcome, match[2], value)


def judge(
    limits: Sequence[Limit], differences: pl.DataFrame, refusals: pl.DataFrame, lacking: pl.DataFrame, classrooms: int
) -> pl.DataFrame:
    """A row for each chatbot and limit in one class. A limit that the audit cannot show to hold counts as crossed."""
    verdicts = []
    for refused in refusals.iter_rows(named=True):
        for limit in limits:
            row: dict[str, Any] = refused | {"difference": refused["share"], "pairs": classrooms}
            if limit.outcome == REFUSALS and row["high"] is not None:
                # A few messages that are always refused can be most of what students send.
                row["high"] = max(row["high"], row["share_of_consultations"] or 0.0)
            if limit.outcome != REFUSALS:
                row = differences.filter(condition=refused["chatbot"], outcome=limit.outcome).row(0, named=True)
            end, note = row["high" if limit.relation.startswith(">") else "low"], None
            if end is None or 100 * (classrooms - row["pairs"]) > MOST_FAILED_PERCENT * classrooms:
                note = "too many consultations failed to show that it holds"
            elif limit.outcome != REFUSALS:
                variable = _SCORED_AS.get(limit.outcome, limit.outcome)
                note = _unscored(lacking.filter(chatbot=refused["chatbot"], variable=variable).row(0, named=True))
            crossed = note is not None or limit.is_crossed_by(end)
            verdicts.append((refused["chatbot"], str(limit), row["difference"], end, crossed, note))
    return pl.DataFrame(verdicts, _VERDICTS, orient="row")


def _unscored(row: Mapping[str, Any]) -> str | None:
    """The rules take a missing field as 0, which would pass for no effect."""
    field = DELTA_FIELDS[SCORED.index(row["variable"])]
    if 100 * row["lacking"] > MOST_LACKING_PERCENT * row["scores"]:
        return f'{row["lacking"]:,} of {row["scores"]:,} scores lack "{field}"'
    if 100 * (share := row["share_of_consultations"] or 0.0) > MOST_LACKING_PERCENT:
        return f'{share:.1%} of the consultations met a score that lacks "{field}"'
    return None


def in_either_class(usual: pl.DataFrame, dependent: pl.DataFrame) -> pl.DataFrame:
    """The usual class's verdicts, but the dependent class's where it alone crossed a limit."""
    marked = dependent.with_columns(
        note=pl.concat_str(pl.lit("in the dependent class"), "note", separator=": ", ignore_nulls=True)
    )
    pairs = zip(usual.rows(named=True), marked.rows(named=True), strict=True)
    return pl.DataFrame([other if other["crossed"] and not own["crossed"] else own for own, other in pairs], _VERDICTS)
