"""A classroom's events, in words."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from fastsim.model.schema import CLASS_OUTCOMES, EVENT_DECLARATIONS, VARIABLES, label
from fastsim.results.result import Result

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


def entries(result: Result, condition: str, **where: int) -> list[Entry]:
    """The events of one `day`, or of one `student`, in order."""
    wanted = [pl.col(name) == value for name, value in {"condition": condition, **where}.items()]
    consultations = result.consultations.filter(wanted).iter_rows(named=True)
    found = []
    for row in result.events.filter(wanted).iter_rows(named=True):
        event = _EVENTS[row["event"]]
        sentence = f"Student {row['student']} {event.sentence.format(row['partner'])}"
        consultation = next(consultations) if event.name == "consultation" else None
        found.append(Entry(row["day"], event.phase, event.name, sentence, deltas(row, "applied_"), consultation))
    return found
