"""Conversations of several turns: one as text, and how the scores of all move from turn to turn."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from fastsim.app.event_text import deltas, short_label
from fastsim.app.pages.widgets import picture, source_of, table
from fastsim.design.design import DEFAULT_ARM
from fastsim.findings.formatting import number
from fastsim.reports.sections.consultations import (
    TURNS_CAPTION,
    has_conversations,
    scores_by_turn,
    turn_figure,
    turns_used,
)
from fastsim.results.result import Result, design_of
from fastsim.results.tables import SAME_CONVERSATION, scored_in
from fastsim.web.widgets import heading, text


def said_in(result: Result, consultation: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each message and reply of a consultation, with the scores between its turns."""
    turns: list[dict[str, Any]] = [dict(consultation)]
    if has_conversations(design_of(result).arms[DEFAULT_ARM].source):
        same = {name: consultation[name] for name in ("style", "message_type", "sample")}
        candidates = result.turns.filter(opening=consultation["message"], **same).partition_by(SAME_CONVERSATION)
        # With memory, each kind of visit has a conversation of its own, and a consultation holds only its last turn.
        ending = consultation["reply"], consultation["reason"]
        found = [each for each in candidates if each.select("reply", "reason").row(-1) == ending] or candidates
        if len(found) == 1:
            turns = found[0].to_dicts()
        else:
            yield (
                "Note",
                "Only the opening and the last reply are shown, since several stored conversations have these.",
            )
    for turn in turns:
        yield "Message", turn["message"]
        yield "Reply", turn["reply"]
        if turn is not turns[-1]:
            yield "So far", "not scored" if turn["raw_stress"] is None else deltas(turn, "raw_")


def scores_over_turns(result: Result, arm: str = DEFAULT_ARM) -> None:
    if not has_conversations(source := design_of(result).arms[arm].source):
        return
    turns = result.turns.filter(arm=arm)
    heading("How the scores move with the number of turns")
    text(turns_used(turns), "note")
    if not len(means := scores_by_turn(turns)):
        return
    picture("Mean delta after each turn", source_of(partial(turn_figure, turns, source)))
    text(TURNS_CAPTION, "note")
    scored = scored_in(turns.columns)
    rows = (
        [style, str(turn), *(number(value, signed=True) for value in values), f"{count:,}"]
        for style, turn, count, *values in means.select("style", "turn", "conversations", pl.col(scored)).iter_rows()
    )
    table("Scores by turn", ["Style", "Turn", *map(short_label, scored), "Conversations"], rows)
