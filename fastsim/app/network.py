"""Who is close to whom on each day, rebuilt from a classroom's events."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from fastsim.model.arrays import Array
from fastsim.model.parameters import Parameters, nested
from fastsim.model.reference import Classroom
from fastsim.results.result import Result, design_of


@dataclass(frozen=True)
class Network:
    """One condition's class at the end of one day."""

    closeness: Array
    discord: set[tuple[int, int]]
    absent: set[int]
    consulted_today: set[int]
    consulted_ever: set[int]


@functools.lru_cache(maxsize=4)
def _first_closeness(result: Result) -> Array:
    """Drawn again by the reference, which is too slow to repeat at each move of the day slider."""
    design = design_of(result)
    classroom = Classroom(
        Parameters(**nested(design.parameters)), design.seeds.root[0][0], stream=design.stream, roster=design.given
    )
    classroom.enrol()
    return np.array(classroom.closeness)


def network_on(result: Result, condition: str, day: int) -> Network:
    events = result.events.filter(pl.col("condition") == condition, pl.col("day") <= day)
    closeness = _first_closeness(result).copy()
    pairs = events.drop_nulls("partner")
    i, j = pairs["student"].to_numpy(), pairs["partner"].to_numpy()
    np.add.at(closeness, (i, j), pairs["applied_closeness"].to_numpy())
    np.add.at(closeness, (j, i), pairs["applied_partner_closeness"].to_numpy())
    turns = pairs.filter(pl.col("event").is_in(["quarrel", "reconcile"])).select("student", "partner", "event")
    last_turn = {(min(a, b), max(a, b)): event for a, b, event in turns.iter_rows()}
    felt = design_of(result).parameters["peer_effects"]
    consulted = events.filter(event="consultation")
    return Network(
        closeness=closeness,
        discord={pair for pair, event in last_turn.items() if felt and event == "quarrel"},
        absent=set(result.students.filter(condition=condition, day=day, attending=False)["student"]),
        consulted_today=set(consulted.filter(day=day)["student"]),
        consulted_ever=set(consulted["student"]),
    )


def parting_day(result: Result, first: str, second: str) -> int | None:
    """The first day on which something else happens under two conditions, or has another effect."""
    columns = pl.col("day", "student", "event", "partner", "^applied_.*$")
    left, right = (result.events.filter(condition=name).select(columns) for name in (first, second))
    for day_left, day_right in zip(*(side.partition_by("day") for side in (left, right)), strict=False):
        if not day_left.equals(day_right):
            return int(day_left["day"][0])
    return None
