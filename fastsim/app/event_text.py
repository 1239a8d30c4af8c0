"""A classroom's events, in words."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from fastsim.model.schema import CLASS_OUTCOMES, EVENT_DECLARATIONS, VARIABLES, label
from fastsim.results.result import Result, design_of

NAMES = {name: label(name).removesuffix(" students") for name in CLASS_OUTCOMES}
MORNING = "Morning"
_EVENTS = {event.name: event for event in EVENT_DECLARATIONS}
_CHANGED = {name: NAMES[name].lower().replace("ai ", "AI ") for name in (*VARIABLES, "closeness")}
_CHANGED["partner_closeness"] = "closeness back"


@dataclass(frozen=True)
class Entry:
    day: int
    phase: str
    event: str
    sentence: str
    changes: str
    """What was applied, after clipping."""
    consultation: dict[str, Any] | None


def deltas(row: dict[str, Any], prefix: str) -> str:
    values = {name: f"{value:+z.3f}" for column, name in _CHANGED.items() if (value := row.get(prefix + column))}
    if "closeness" in values and values["closeness"] == values.get("closeness back"):
        values["mutual closeness"] = values.pop("closeness")
        del values["closeness back"]
    phrases = (f"{name} {value}".replace(" ", "\N{NO-BREAK SPACE}") for name, value in values.items())
    return ", ".join(phrases) or "no change"


def entries(result: Result, condition: str, *, day: int | None = None, student: int | None = None) -> list[Entry]:
    """The events of a condition: all, one day's, or those in which one student took either part."""
    wanted = pl.lit(True) if day is None else pl.col("day") == day
    wanted &= pl.lit(True) if student is None else pl.col("student") == student
    consultations = result.consultations.filter(wanted, condition=condition).iter_rows(named=True)
    if student is not None:  # the other side of an awkward meeting has an event of its own
        wanted |= (pl.col("partner") == student) & ~pl.col("event").str.starts_with("awkward")
    events = result.events.filter(wanted, condition=condition)
    phases = {rule.name: rule.after.replace("_", " ").capitalize() for rule in design_of(result).rules}
    found = []
    for row in events.iter_rows(named=True):
        name, actor = row["event"], row["student"]
        if name in phases:
            phase, did = phases[name], f"is affected by the rule {name}"
        else:
            phase, did = _EVENTS[name].phase, _EVENTS[name].sentence.format(row["partner"])
        changes = row if student in (None, actor) else _as_the_partner_has_it(row)
        consultation = next(consultations) if name == "consultation" else None
        found.append(
            Entry(row["day"], phase, name, f"Student {actor} {did}", deltas(changes, "applied_"), consultation)
        )
    return found


def _as_the_partner_has_it(row: dict[str, Any]) -> dict[str, Any]:
    """An event changes the variables of the student who begins it, and of the other only the closeness."""
    return {
        "applied_closeness": row["applied_partner_closeness"],
        "applied_partner_closeness": row["applied_closeness"],
    }
