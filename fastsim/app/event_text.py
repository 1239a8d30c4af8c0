"""A classroom's events, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fastsim.app.names import called, names_in
from fastsim.findings.formatting import heading
from fastsim.model.extension import Rule
from fastsim.model.schema import CHANGES, EVENT_DECLARATIONS, VARIABLES, label
from fastsim.results.result import Result, design_of
from fastsim.results.tables import scored_in

MORNING = "Morning"
_EVENTS = {event.name: event for event in EVENT_DECLARATIONS}
_CAUSES = {"absence": "happiness has fallen to the absence threshold"}


@dataclass(frozen=True)
class Entry:
    day: int
    phase: str
    event: str
    student: int
    sentence: str
    did: str
    """The sentence, without the student's name."""
    changes: str
    """What was applied, after clipping. For an event that changes no value, its cause."""
    consultation: dict[str, Any] | None


def short_label(outcome: str) -> str:
    return heading(outcome).removesuffix(" students")


def _phase(rule: Rule) -> str:
    if rule.after:
        return rule.after.replace("_", " ").capitalize()
    return _EVENTS["consultation" if rule.is_policy else str(rule.on)].phase


def deltas(row: dict[str, Any], prefix: str, ties: Mapping[str, str] | None = None) -> str:
    """`ties` has the words for the row's columns of closeness."""
    variables = (name for name in scored_in(row, prefix) if name not in CHANGES[len(VARIABLES) :])
    columns = {name: label(name).lower().replace("ai ", "AI ") for name in variables} | dict(ties or {})
    values = {words: f"{value:+z.3f}" for column, words in columns.items() if (value := row.get(prefix + column))}
    return ", ".join(f"{words}\N{NO-BREAK SPACE}{value}" for words, value in values.items()) or "no change"


def _tie_words(row: dict[str, Any], names: Sequence[str]) -> dict[str, str]:
    if row["partner"] is None:
        return {"closeness": "closeness to classmates, in all"}
    if f"{row['applied_closeness']:.3f}" == f"{row['applied_partner_closeness']:.3f}":
        return {"closeness": "mutual closeness"}
    one, other = (called(names[row[who]]) for who in ("student", "partner"))
    return {"closeness": f"{one}'s closeness to {other}", "partner_closeness": f"{other}'s closeness to {one}"}


def entries(
    result: Result, condition: str, names: Sequence[str] = (), *, day: int | None = None, student: int | None = None
) -> list[Entry]:
    """The events of a condition: all, one day's, or those in which one student took either part."""
    names = names or names_in(design_of(result), {})
    wanted = pl.lit(True) if day is None else pl.col("day") == day
    wanted &= pl.lit(True) if student is None else pl.col("student") == student
    consultations = result.consultations.filter(wanted, condition=condition).iter_rows(named=True)
    if student is not None:  # the other side of an awkward meeting has an event of its own
        wanted |= (pl.col("partner") == student) & ~pl.col("event").str.starts_with("awkward")
    events = result.events.filter(wanted, condition=condition)
    phases = {rule.name: _phase(rule) for rule in design_of(result).rules}
    found = []
    for row in events.iter_rows(named=True):
        name, actor = row["event"], row["student"]
        partner = "" if row["partner"] is None else called(names[row["partner"]])
        if name in phases:
            phase, did = phases[name], f"is affected by the rule {name}" + f", with {partner}" * bool(partner)
        else:
            phase, did = _EVENTS[name].phase, _EVENTS[name].sentence.replace("student {}", "{}").format(partner)
        # An event changes the variables of the student who begins it, and of the other only the closeness.
        felt = row if student in (None, actor) else {key: row[key] for key in row if key.endswith("closeness")}
        if felt is not row and name in phases and not any(felt.values()):
            continue  # what a rule on a pair does to the other student is an event of its own
        changes = _CAUSES.get(name) or deltas(felt, "applied_", _tie_words(row, names))
        consultation = next(consultations) if name == "consultation" else None
        sentence = f"{called(names[actor], 'Student')} {did}"
        found.append(Entry(row["day"], phase, name, actor, sentence, did, changes, consultation))
    return found
