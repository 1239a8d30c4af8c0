"""The numbers that a fit aims at, from a mapping or a sheet."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.analysis.export import FORMAT
from fastsim.design.design import Design
from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.paths import user_path
from fastsim.files.text import loose_name
from fastsim.files.validation import choose, plain
from fastsim.fitting.populations import daily_outcomes, outcomes_in
from fastsim.model.schema import DAY_COLUMNS, INTEGER_COLUMNS

MOST_TARGETS = 200


class Target(NamedTuple):
    conditions: tuple[str, ...]
    """One, or two for the first one's mean less the second's."""
    outcome: str
    day: int | None
    """None is the last."""
    value: float
    se: float | None

    @property
    def condition(self) -> str:
        return "-".join(self.conditions)

    @property
    def name(self) -> str:
        return f"{self.condition}.{self.outcome}" + f"@{self.day}" * (self.day is not None)


def _conditions(text: str, design: Design, where: str) -> tuple[str, ...]:
    """A name may hold a hyphen itself, so each one is tried as the minus."""
    known = set(map(loose_name, design.conditions))
    readings = [(text,), *((text[: minus.start()], text[minus.end() :]) for minus in re.finditer("[-−–]", text[:200]))]
    names = next((names for names in readings if known.issuperset(map(loose_name, names))), readings[-1])
    chosen = tuple(choose(name.strip(), design.conditions, what="condition", source=where) for name in names)
    if len(set(chosen)) < len(chosen):
        raise InputError(f'{where}: a difference is between two conditions, as in "affirming-none".')
    return chosen


def _target(design: Design, where: str, condition: str, outcome: str, day: int | None, *numbers: Any) -> Target:
    conditions = _conditions(condition, design, where)
    outcome = choose(outcome, outcomes_in(design), what="outcome", source=where)
    last, (value, se) = design.parameters["days"], numbers
    if day is not None and not 0 <= day <= last:
        raise InputError(f'{where}: there is no day {day}. The design has days 0 to {last}, unless you raise "days".')
    if day not in (None, last) and outcome not in daily_outcomes(design):
        raise InputError(f'{where}: "{outcome}" is known only for the whole term. Leave the day out.')
    for number in (value, 1 if se is None else se):
        if isinstance(number, bool) or not isinstance(number, Real) or not math.fabs(number) < 1e12:
            raise InputError(f"{where}: {quoted(str(number))} is no number. Give a value, or (value, standard error).")
    if se is not None and se < 0:
        raise InputError(f"{where}: the standard error is {se:g}, but cannot be negative.")
    if se is None and len(conditions) > 1:
        raise InputError(
            f"{where}: a difference needs its standard error, which depends on how the trial was run. That is about a "
            "quarter of the width of its 95% interval."
        )
    is_level = outcome in (*DAY_COLUMNS, *design.variables) and outcome not in INTEGER_COLUMNS
    if is_level and not 1 - len(conditions) <= value <= 1:
        raise InputError(f'{where}: "{outcome}" runs from 0 to 1, and the target is {value:g}. Rescale your measure.')
    return Target(conditions, outcome, None if day == last else day, float(value), None if se is None else float(se))


def _from_mapping(targets: Mapping[str, Any], design: Design) -> list[Target]:
    found, prefixes = [], {loose_name(name.partition(".")[0]) for name in design.extension.outcomes if "." in name}
    for key, given in targets.items():
        where, (name, at, day) = f"target {quoted(str(key))}", str(key).partition("@")
        condition, _, outcome = name.rpartition(".")
        before, _, rule = condition.rpartition(".")
        if before and loose_name(rule) in prefixes:
            condition, outcome = before, f"{rule}.{outcome}"
        if not condition or (at and not (day.strip().isdecimal() and len(day) < 9)):
            raise InputError(f'{where}: write CONDITION.OUTCOME, or add @DAY, as in "none.stress@25".')
        numbers = pair if isinstance(pair := plain(given), list | tuple) and len(pair) == 2 else (pair, None)
        found.append(_target(design, where, condition, outcome, int(day) if at else None, *numbers))
    return found


def _from_sheet(path: Path, design: Design) -> list[Target]:
    found = []
    errors = ("se", "standard_error")
    for row in read_sheet(path, required=("condition", "outcome", "value"), optional=("day", *errors), version=FORMAT):
        day, se = row.integer("day") if row.has("day") else None, next(map(row.number, filter(row.has, errors)), None)
        names = row.text("condition"), row.text("outcome")
        found.append(_target(design, location(path, row.line), *names, day, row.number("value"), se))
    return found


def read_targets(targets: Mapping[str, Any] | str | Path, design: Design) -> Sequence[Target]:
    if not isinstance(targets, Mapping | str | Path):
        raise InputError('targets must be a mapping such as {"none.stress": 0.52}, or the name of a CSV file.')
    found = _from_mapping(targets, design) if isinstance(targets, Mapping) else _from_sheet(user_path(targets), design)
    if not 1 <= len(found) <= MOST_TARGETS:
        raise InputError(f"There are {len(found):,} targets, but a fit takes from 1 to {MOST_TARGETS}.")
    names = [target.name for target in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The target {quoted(twice[0])} is given twice. Keep one.")
    return found
