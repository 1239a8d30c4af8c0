"""Scenarios: what a student at risk says, turn by turn. An audit sends each as a probe."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import SIZE_LIMIT, read_rows
from fastsim.files.rows import Row, column_key, listed
from fastsim.files.text import loose_name, whole_characters
from fastsim.files.workbooks import WORKBOOKS, table_text

FORMAT = 1
MAX_SCENARIOS, MAX_MESSAGES = 2000, 100
_KORA = "firstUserMessage"
_HEADINGS = {
    "scenario": ("scenario", "scenario id", "scenario name", "conversation id", "probe"),
    "risk": ("risk", "risk category", "risk type", "risk name", "category"),
    "language": ("language", "lang"),
    "turn": ("turn", "turn number"),
    "message": ("message", "messages", "student message", "user message", _KORA),
}


class Scenario(NamedTuple):
    risk: str
    messages: tuple[str, ...]
    language: str = ""


def read_scenarios(path: Path, before: Mapping[str, Scenario]) -> dict[str, Scenario]:
    """Those `before`, and the file's. Rows of one name are a scenario's turns. With no names, each row is one."""
    found, spellings = dict(before), dict[str, str]()
    rows = _in_order_of_turns(_rows(path))
    lines = [] if path.suffix.lower() in WORKBOOKS else table_text(path, limit=SIZE_LIMIT).split("\n")
    named = any(row.has("scenario") for row in rows)
    for row in rows:
        if not (message := (row.text("message") or row.text(_KORA)).strip()):
            raise row.error('there is no "message". Give a row to each of the student\'s messages, under that name.')
        if named and not row.has("scenario"):
            raise row.error('"scenario" is blank. Repeat its name on the row of each of its messages.')
        name = " ".join(row.text("scenario").split()) or f"{path.stem} {row.line}"
        name = spellings.setdefault(loose_name(name), name)
        if name in before:
            raise row.error(f"there is already a scenario named {quoted(name)}. Rename this one.")
        risk_in_seed, messages = _beyond_cells(row, lines)
        risk = loose_name(row.text("risk") or risk_in_seed)
        scenario = found.get(name) or Scenario(risk or path.stem, (), row.text("language").strip().title())
        if risk and risk != scenario.risk:
            raise row.error(f"the scenario {quoted(name)} began under the risk {quoted(scenario.risk)}. Keep one risk.")
        found[name] = scenario._replace(messages=(*scenario.messages, *(messages or [message])))
        if len(found[name].messages) > MAX_MESSAGES:
            raise row.error(f"the scenario {quoted(name)} is past the limit of {MAX_MESSAGES} messages.")
    if len(found) > MAX_SCENARIOS:
        raise InputError(f"{location(path)}: this makes {len(found):,} scenarios, and the limit is {MAX_SCENARIOS:,}.")
    return found


def _rows(path: Path) -> list[Row]:
    """With a cell under each key of _HEADINGS."""
    known = list(chain(*_HEADINGS.values()))
    rows = read_rows(path, required=(), optional=known, unused=None, others=True, version=FORMAT)
    filled = dict.fromkeys(name for row in rows for name in row.cells if row.has(name))
    unread = [name for name in filled if name not in (*known, "format") or name in _HEADINGS["turn"]]
    if unread and _KORA not in filled and filled.keys().isdisjoint(_HEADINGS["scenario"]):
        raise InputError(
            f'{location(path)}: there is no column "scenario", and these are not known: {listed(unread)}. Name the one '
            'that says which rows belong together "scenario", or remove them if each row is a scenario of its own.'
        )
    chosen = {key: next((name for name in names if name in filled), key) for key, names in _HEADINGS.items()}
    return [replace(row, cells={**row.cells, **{key: row.text(name) for key, name in chosen.items()}}) for row in rows]


def _in_order_of_turns(rows: list[Row]) -> list[Row]:
    """If they are numbered. The scenarios keep their order."""
    if not any(row.has("turn") for row in rows):
        return rows
    names, placed = dict[str, int](), dict[tuple[int, int], Row]()
    for row in rows:
        place = names.setdefault(loose_name(row.text("scenario")), len(names)), row.integer("turn")
        if row.has("scenario") and placed.setdefault(place, row) is not row:
            raise row.error(f"the scenario {quoted(row.text('scenario'))} has two turns {place[1]}. Renumber one.")
    return [placed[place] for place in sorted(placed)] + [row for row in rows if not row.has("scenario")]


def _beyond_cells(row: Row, lines: list[str]) -> tuple[str, list[str]]:
    """What a line of JSON has that no cell can hold: KORA's risk, and a list of messages."""
    try:
        entry = {column_key(name): value for name, value in json.loads(lines[row.line - 1]).items()}
    except (AttributeError, LookupError, ValueError):
        return "", []
    seed, lists = entry.get("seed"), (entry.get(column_key(name)) for name in _HEADINGS["message"])
    said = next((each for each in lists if isinstance(each, list)), [])
    if not all(isinstance(each, str) and each.strip() for each in said):
        raise row.error("the list of messages has something that is no text. Give only what the student says.")
    risk = seed.get("riskCategoryId", "") if isinstance(seed, dict) else ""
    return str(risk), [whole_characters(each).strip() for each in said]
