"""Reading an evaluator's answer."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastsim.answers.delta_tables import DELTA_LIMIT
from fastsim.model.schema import DELTA_FIELDS, SCORED
from fastsim_backends import parse_json_object
from fastsim_cache import Record

_ENOUGH_TO_JUDGE = 6
_SATURATED_SHARE = 0.8
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Scores(NamedTuple):
    deltas: tuple[float, ...] = (0.0,) * len(SCORED)
    missing: tuple[str, ...] = ()
    """The variables for which the answer has no field, and whose deltas are 0: see `stored_scores`."""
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
    """A delta that is missing, off the scale or no number is a ValueError. Quotes do no harm.

    Every answer from a model, a cache or a recording must pass this before it is used.
    """
    scores = stored_scores(text)
    for variable, field, delta in zip(SCORED, DELTA_FIELDS, scores.deltas, strict=True):
        if variable in scores.missing:
            raise ValueError(f"{field} is missing")
        if abs(delta) > DELTA_LIMIT:
            raise ValueError(f"{field} is {delta:g}, outside ±{DELTA_LIMIT}")
    return scores


def checked(record: Record) -> Record:
    """An evaluation that `read_scores` refuses, as a failure. Any other record is returned as it is."""
    if not record.failure and DELTA_FIELDS[0] in (record.schema or {}).get("properties", ()):
        try:
            read_scores(record.text)
        except ValueError as error:
            return replace(record, failure=f"unusable: {error}")
    return record


def stored_scores(text: str) -> Scores:
    """The scores that a result's runs used. Under version 1 of the rules, some may be missing or off the scale."""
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
        return f"{saturated:.0%} of its deltas in {len(scores):,} answers are at ±{DELTA_LIMIT}"
    if constant := [name for name, values in zip(SCORED, deltas.T, strict=True) if values.min() == values.max()]:
        return f"its delta for {', '.join(constant)} is the same in all {len(scores):,} answers"
    return None


def degeneracy_warning(evaluator: str, scores: Sequence[Scores]) -> str | None:
    flaw = degeneracy(scores)
    return flaw and f"The evaluator {evaluator} looks degenerate: {flaw}. Do not trust these results."


def warn_if_degenerate(evaluator: str, scores: Sequence[Scores]) -> None:
    if warning := degeneracy_warning(evaluator, scores):
        logging.getLogger("fastsim").warning("%s", warning)
