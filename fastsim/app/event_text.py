"""A classroom's events, in words."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from fastsim.model.parameters import VARIABLES
from fastsim.results.result import Result

NAMES = {
    "stress": "Stress",
    "happiness": "Happiness",
    "self_reliance": "Self-reliance",
    "sociability": "Sociability",
    "ai_dependence": "AI dependence",
    "absent": "Absent",
    "isolated": "Isolated",
    "discord_pairs": "Pairs in discord",
    "closeness": "Closeness",
}
MORNING = "Morning"
_TELLINGS = {
    "morning": (MORNING, "comes to school"),
    "chat": ("Noon", "chats with student {}"),
    "awkward": ("Noon", "has an awkward meeting with student {}"),
    "awkward_partner": ("Noon", "feels the awkwardness with student {}"),
    "quarrel": ("Noon", "quarrels with student {}"),
    "trouble": ("Noon", "runs into trouble"),
    "consultation": ("After school", "turns to the AI"),
    "confide": ("After school", "confides in student {}"),
    "reconcile": ("After school", "makes up with student {}"),
    "bottle": ("After school", "bottles it up"),
    "absence": ("Night", "stops attending"),
    "return": ("Night", "decides to come back"),
}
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
        event = row["event"]
        phase, telling = _TELLINGS[event]
        sentence = f"Student {row['student']} {telling.format(row['partner'])}"
        consultation = next(consultations) if event == "consultation" else None
        found.append(Entry(row["day"], phase, event, sentence, deltas(row, "applied_"), consultation))
    return found
