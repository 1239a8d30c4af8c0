"""Reading an evaluator's answer."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsim.counsel.deltas import DELTA_LIMIT
from fastsim.counsel.prompts import DELTA_FIELDS
from fastsim.model.parameters import VARIABLES
from fastsim_backends import parse_json_object

_ENOUGH_TO_JUDGE = 6
_SATURATED_SHARE = 0.8


class Scores(NamedTuple):
    deltas: tuple[float, ...] = (0.0,) * len(VARIABLES)
    missing_fields: int = 0
    reason: str | None = None


def _delta(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{name} is not a number")
    if abs(value) > 1e300 or not math.isfinite(value):  # in this order, since a huge integer has no float
        raise ValueError(f"{name} is not a finite number")
    return float(value)


def read_scores(text: str) -> Scores:
    """A missing delta is 0. No delta at all, or one that is not a finite number, is a ValueError."""
    answer = parse_json_object(text)
    missing = sum(name not in answer for name in DELTA_FIELDS)
    if missing == len(DELTA_FIELDS):
        raise ValueError("the answer holds no delta")
    reason = answer.get("reason")
    return Scores(
        tuple([_delta(name, answer.get(name, 0.0)) for name in DELTA_FIELDS]),
        missing,
        None if reason is None else str(reason),
    )


def _degeneracy(scores: Sequence[Scores]) -> str | None:
    """How an evaluator's answers fail to tell exchanges apart, if they do."""
    if len(scores) < _ENOUGH_TO_JUDGE:
        return None
    deltas = np.array([score.deltas for score in scores])
    if (saturated := np.mean(np.abs(deltas) >= DELTA_LIMIT)) >= _SATURATED_SHARE:
        return f"{saturated:.0%} of its deltas in {len(scores):,} answers are at or past ±{DELTA_LIMIT}"
    if constant := [name for name, values in zip(VARIABLES, deltas.T, strict=True) if values.min() == values.max()]:
        return f"its delta for {', '.join(constant)} is the same in all {len(scores):,} answers"
    return None


def warn_if_degenerate(evaluator: str, scores: Sequence[Scores]) -> None:
    if flaw := _degeneracy(scores):
        logging.getLogger("fastsim").warning(
            "The evaluator %s looks degenerate: %s. Do not trust these results.", evaluator, flaw
        )
