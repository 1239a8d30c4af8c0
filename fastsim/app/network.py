"""Who is close to whom on each day: rebuilt from a classroom's events, and drawn as SVG."""

import functools
import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fastsim.app.names import called
from fastsim.execution.resimulate import simulate_stored
from fastsim.model.arrays import Array
from fastsim.model.extension import PAIR_EVENTS
from fastsim.model.parameters import DECLARED, Parameters, nested
from fastsim.model.reference import Classroom
from fastsim.results.result import Result, design_of

_RADIUS = 172
_CLOSEST = 3
_LONGEST_NAME = 12
_NAME_SIZE = 19
_AI = (0.0, 0.0)
Point = tuple[float, float]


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
    parameters = Parameters(**nested({name: value for name, value in design.parameters.items() if name in DECLARED}))
    seed = design.seeds.root[0][0]
    roster = design.classrooms(next(iter(design.arms)), np.array([seed]), parameters.students)
    classroom = Classroom(parameters, seed, stream=design.stream, roster=roster, seated=roster.seated.ravel().tolist())
    classroom.enrol()
    seats = np.argsort(classroom.numbers)
    return np.array(classroom.closeness)[np.ix_(seats, seats)]


@functools.lru_cache(maxsize=4)
def _recorded_closeness(result: Result, condition: str) -> Array:
    """[day, student, classmate], from running the condition again."""
    design = design_of(result).changed(conditions=(condition,), record=("runs", "ties"))
    again = simulate_stored(result, design).as_result()
    assert again, "the result has every answer that its own runs took"
    closeness = np.zeros((design.parameters["days"] + 1, *[design.parameters["students"]] * 2))
    closeness[*again.ties["day", "student", "classmate"].to_numpy().T] = again.ties["closeness"]
    return closeness


def _closeness(result: Result, condition: str, day: int, pairs: pl.DataFrame) -> Array:
    """Adding up the events of `pairs` is quicker, but of a rule that sets many ties at once they hold only a sum."""
    if any(rule.on not in PAIR_EVENTS and "closeness" in rule.reads for rule in design_of(result).rules):
        return np.array(_recorded_closeness(result, condition)[day])
    closeness = _first_closeness(result).copy()
    i, j = pairs["student"].to_numpy(), pairs["partner"].to_numpy()
    np.add.at(closeness, (i, j), pairs["applied_closeness"].to_numpy())
    np.add.at(closeness, (j, i), pairs["applied_partner_closeness"].to_numpy())
    return closeness


def network_on(result: Result, condition: str, day: int) -> Network:
    events = result.events.filter(pl.col("condition") == condition, pl.col("day") <= day)
    pairs = events.drop_nulls("partner")
    turns = pairs.filter(pl.col("event").is_in(["quarrel", "reconcile"])).select("student", "partner", "event")
    last_turn = {(min(a, b), max(a, b)): event for a, b, event in turns.iter_rows()}
    felt = design_of(result).parameters["peer_effects"]
    consulted = events.filter(event="consultation")
    return Network(
        closeness=_closeness(result, condition, day, pairs),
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


def _line(kind: str, start: Point, end: Point, more: str = "") -> str:
    return f'<line class="{kind}" x1="{start[0]:.1f}" y1="{start[1]:.1f}" x2="{end[0]:.1f}" y2="{end[1]:.1f}" {more}/>'


def _ties(network: Network, seats: list[Point]) -> Iterator[str]:
    """Each student's closest classmates, as the rules rank them for a chat. A closeness of 0 both ways is no tie."""
    here = [i for i in range(len(seats)) if i not in network.absent]
    pairs = set()
    for i in here:
        ranked = np.argsort(-network.closeness[i, here], kind="stable")
        pairs |= {(min(i, j), max(i, j)) for j in [here[at] for at in ranked if here[at] != i][:_CLOSEST]}
    for i, j in sorted(pairs):
        both = (network.closeness[i, j] + network.closeness[j, i]) / 2
        weight = f'stroke-width="{0.4 + 5 * both**2:.2f}" opacity="{0.2 + 0.7 * both:.2f}"'
        if both > 1e-9:  # sums of changes leave rounding errors
            yield _line("tie", seats[i], seats[j], weight)


def _beside(name: str, angle: float, size: float) -> str:
    """A name outside its seat, along the radius, and never upside down."""
    turn, side = (angle - 90, 1) if angle < 180 else (angle + 90, -1)
    short = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1].rstrip() + "…"
    place = f'transform="rotate({turn:.1f})" x="{side * (size + 4):.1f}" text-anchor="{"start" if side > 0 else "end"}"'
    return f'<text class="name" {place} font-size="{min(_NAME_SIZE, 2.4 * size):.1f}">{html.escape(short)}</text>'


def _students(network: Network, seats: list[Point], names: Sequence[str], *, inside: bool) -> Iterator[str]:
    size = min(15.0, 0.8 * math.pi * _RADIUS / len(seats))
    groups = {"absent": network.absent, "ever": network.consulted_ever, "today": network.consulted_today}
    for i, ((x, y), name) in enumerate(zip(seats, names, strict=True)):
        kinds = " ".join(kind for kind, group in groups.items() if i in group)
        if inside:
            label = f'<text class="number" font-size="{0.9 * size:.1f}">{name}</text>' * (size > 6)
        else:
            label = _beside(name, 360 * i / len(seats), size)
        yield (
            f'<g class="student {kinds}" transform="translate({x:.1f} {y:.1f})" stroke-width="{size / 5:.1f}">'
            f'<title>{html.escape(called(name, "Student"))}</title><circle r="{size:.1f}"/>{label}</g>'
        )


def network_svg(network: Network, names: Sequence[str], *, has_counselor: bool) -> str:
    """Students keep their seats on a circle, so that days and conditions can be compared."""
    angles = (2 * math.pi * i / len(names) for i in range(len(names)))
    seats = [(_RADIUS * math.sin(angle), -_RADIUS * math.cos(angle)) for angle in angles]
    inside = all(name.isdecimal() and len(name) < 4 for name in names)
    parts = [
        *_ties(network, seats),
        *(_line("discord", seats[i], seats[j]) for i, j in sorted(network.discord)),
        *(_line("asking", seats[i], _AI) for i in sorted(network.consulted_today)),
        '<g class="ai"><rect x="-19" y="-15" width="38" height="30" rx="8"/><text>AI</text></g>' * has_counselor,
        *_students(network, seats, names, inside=inside),
    ]
    widest = max(sum(0.58 if letter < "\u1100" else 1 for letter in name[:_LONGEST_NAME]) for name in names)
    half = 195 if inside else round(195 + _NAME_SIZE * widest)
    return f'<svg viewBox="{-half} {-half} {2 * half} {2 * half}" aria-hidden="true">{"".join(parts)}</svg>'
