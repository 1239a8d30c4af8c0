"""Reading an evaluator's answer."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from fastsim.answers.delta_tables import DELTA_LIMIT
from fastsim.model.arrays import Array
from fastsim.model.schema import DELTA_FIELDS, SCORED
from fastsim_backends import parse_json_object
from fastsim_cache import Record

_BUILT_IN_FIELDS = frozenset([*DELTA_FIELDS, "reason"])
_LARGEST = 1e300
_ENOUGH_TO_JUDGE = 6
_SATURATED_SHARE = 0.8
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Scores(NamedTuple):
    deltas: tuple[float, ...] = (0.0,) * len(SCORED)
    missing: tuple[str, ...] = ()
    """The variables for which the answer has no field, and whose deltas are 0: see `stored_scores`."""
    reason: str | None = None
    own: tuple[float, ...] = ()
    """The deltas of the user's own variables."""


def own_fields(schema: Mapping[str, Any] | None) -> tuple[str, ...]:
    """Those of an evaluator's answer that score the user's own variables."""
    return tuple([field for field in (schema or {}).get("properties", ()) if field not in _BUILT_IN_FIELDS])


def read_scores(text: str, own: Sequence[str] = ()) -> Scores:
    """A delta that is missing, off the scale or no number is a ValueError. Quotes do no harm.

    Every answer from a model, a cache or a recording must pass this before it is used.
    """
    return _scores(_object_in(text), (), own, DELTA_LIMIT)


def stored_scores(text: str, own: Sequence[str] = ()) -> Scores:
    """The scores that a result's runs used. Under version 1 of the rules, some may be missing or off the scale."""
    answer = _object_in(text)
    missing = tuple([variable for variable, field in zip(SCORED, DELTA_FIELDS, strict=True) if field not in answer])
    return _scores(dict.fromkeys(DELTA_FIELDS, 0.0) | answer if missing else answer, missing, own, _LARGEST)


def checked(record: Record) -> Record:
    """An evaluation that `read_scores` refuses, as a failure. Any other record is returned as it is."""
    if not record.failure and DELTA_FIELDS[0] in (record.schema or {}).get("properties", ()):
        try:
            read_scores(record.text, own_fields(record.schema))
        except ValueError as error:
            return replace(record, failure=f"unusable: {error}")
    return record


def _object_in(text: str) -> dict[str, Any]:
    try:  # most answers are plain JSON, which pydantic reads several times as fast
        answer = from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        answer = None
    fields = answer if isinstance(answer, dict) else parse_json_object(text)
    if fields.keys().isdisjoint(DELTA_FIELDS):
        raise ValueError(f"the answer holds no delta, and needs {', '.join(DELTA_FIELDS)}")
    return fields


def _scores(answer: dict[str, Any], missing: tuple[str, ...], own: Sequence[str], limit: float) -> Scores:
    deltas, reason = tuple([_delta(answer, field, limit) for field in DELTA_FIELDS]), answer.get("reason")
    own_deltas = tuple([_delta(answer, field, limit) for field in own]) if own else ()
    return Scores(deltas, missing, None if reason is None else str(reason), own_deltas)


def _delta(answer: dict[str, Any], field: str, limit: float) -> float:
    if type(value := answer.get(field)) is float and -limit <= value <= limit:
        return value
    if field not in answer:
        raise ValueError(f"{field} is missing")
    if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip().replace("−", "-")):
        value = float(text)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{field} is not a number")
    if abs(value) > _LARGEST:  # NaN does not get past the parsers
        raise ValueError(f"{field} is not a finite number")
    if abs(value) > limit:
        raise ValueError(f"{field} is {value:g}, outside ±{limit}")
    return float(value)


def degeneracy(deltas: Array) -> str | None:
    """How an evaluator's answers fail to tell exchanges apart, if they do."""
    if len(deltas) < _ENOUGH_TO_JUDGE:
        return None
    if (saturated := np.mean(np.abs(deltas) >= DELTA_LIMIT)) >= _SATURATED_SHARE:
        return f"{saturated:.0%} of its deltas in {len(deltas):,} answers are at ±{DELTA_LIMIT}"
    if constant := [name for name, values in zip(SCORED, deltas.T, strict=True) if values.min() == values.max()]:
        return f"its delta for {', '.join(constant)} is the same in all {len(deltas):,} answers"
    return None


def degeneracy_warning(evaluator: str, deltas: Array) -> str | None:
    flaw = degeneracy(deltas)
    return flaw and f"The evaluator {evaluator} looks degenerate: {flaw}. Do not trust these results."


def warn_if_degenerate(evaluator: str, deltas: Array) -> None:
    if warning := degeneracy_warning(evaluator, deltas):
        logging.getLogger("fastsim").warning("%s", warning)
