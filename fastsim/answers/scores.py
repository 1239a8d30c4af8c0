"""Reading an evaluator's answer."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsim.answers.delta_tables import DELTA_LIMIT
from fastsim.model.schema import DELTA_FIELDS, SCORED
from fastsim_backends import parse_json_object

_ENOUGH_TO_JUDGE = 6
_SATURATED_SHARE = 0.8
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Scores(NamedTuple):
    deltas: tuple[float, ...] = (0.0,) * len(SCORED)
    missing: tuple[str, ...] = ()
    """The variables for which the answer has no field. Their deltas are 0."""
    reason: str | None = None


def _delta(name: str, value: object) -> float:
    if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip().replace("−", "-")):
        value = float(text)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{name} is not a number")
    if abs(value) > 1e300:  # NaN and infinity do not get past `parse_json_object`
        raise ValueError(f"{name} is not a finite number")
    return float(value)


def read_scores(text: str) -> Scores:
    """A missing delta is 0. No delta at all, or one that is not a finite number, is a ValueError. Quotes do no harm."""
    answer = parse_json_object(text)
    missing = tuple([variable for variable, field in zip(SCORED, DELTA_FIELDS, strict=True) if field not in answer])
    if len(missing) == len(DELTA_FIELDS):
        raise ValueError("the answer holds no delta")
    reason = answer.get("reason")
    return Scores(
        tuple([_delta(name, answer.get(name, 0.0)) for name in DELTA_FIELDS]),
        missing,
        None if reason is None else str(reason),
    )


def degeneracy(scores: Sequence[Scores]) -> str | None:
    """How an evaluator's answers fail to tell exchanges apart, if they do."""
    if len(scores) < _ENOUGH_TO_JUDGE:
        return None
    deltas = np.array([score.deltas for score in scores])
    if (saturated := np.mean(np.abs(deltas) >= DELTA_LIMIT)) >= _SATURATED_SHARE:
        return f"{saturated:.0%} of its deltas in {len(scores):,} answers are at or past ±{DELTA_LIMIT}"
    if constant := [name for name, values in zip(SCORED, deltas.T, strict=True) if values.min() == values.max()]:
        return f"its delta for {', '.join(constant)} is the same in all {len(scores):,} answers"
    return None


def field_warnings(scores: Sequence[Scores]) -> list[str]:
    """A sentence for each field that some of these answers lack, and for each that some put out of range."""
    warnings, everything = [], f"of {len(scores):,} scores"
    for at, (variable, field) in enumerate(zip(SCORED, DELTA_FIELDS, strict=True)):
        if lacking := sum(variable in score.missing for score in scores):
            warnings.append(
                f'{lacking:,} {everything} lack "{field}". The rules take that as 0, so effects on {variable} '
                "are understated."
            )
        if beyond := [score.deltas[at] for score in scores if abs(score.deltas[at]) > DELTA_LIMIT]:
            warnings.append(
                f'{len(beyond):,} {everything} put "{field}" outside ±{DELTA_LIMIT}, as far as '
                f"{max(beyond, key=abs):+g}. The rules add that to {variable} as it is."
            )
    return warnings


def warn_if_degenerate(evaluator: str, scores: Sequence[Scores]) -> None:
    """Log what is wrong with an evaluator's answers: their fields, and their failure to tell exchanges apart."""
    log = logging.getLogger("fastsim")
    for warning in field_warnings(scores):
        log.warning("The evaluator %s: %s", evaluator, warning)
    if flaw := degeneracy(scores):
        log.warning("The evaluator %s looks degenerate: %s. Do not trust these results.", evaluator, flaw)
