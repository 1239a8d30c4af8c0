"""How a design is cut into work.

A run box is the whole design at first. Each way in which the design was extended adds one more. A run box is
cut into blocks by the design alone. A chunk is some consecutive blocks, and becomes one Parquet part.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence, Sized
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from fastsim.design.design import Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.model.arrays import Array

CHUNK_RUNS = 8_192
SUMMARY_BLOCK_RUNS = 32_768
_CHUNK_STUDENT_DAYS = 16_000_000
_CHUNK_ROWS = 500_000
_LANES = 8


class Coordinates(NamedTuple):
    """For each run of a chunk, in order: its seed and realization, and its cell and condition in the design."""

    seed: Array
    realization: Array
    cell: Array
    condition: Array


def rows_per_run(design: Design) -> dict[str, float]:
    """About how many rows the longest run adds to each recorded table."""
    students, days = design.largest("students"), design.largest("days")
    rows = {"days": days + 1, "students": students * (days + 1), "events": (1.6 + len(design.rules)) * students * days}
    rows["ties"] = students**2 * (days + 1)
    return {table: rows.get(table, students * days / 30 if table == "consultations" else 1) for table in design.record}


def _affordable_runs(design: Design, most: int) -> int:
    """Up to `most` runs: fewer if they are long, so that progress shows, but enough to fill the lanes."""
    students, days = design.largest("students"), design.largest("days")
    return int(min(most, max(_LANES, most / CHUNK_RUNS * _CHUNK_STUDENT_DAYS / (students * (days + students / 4)))))


def chunk_runs(design: Design, most: int = CHUNK_RUNS) -> int:
    """How many runs one worker holds at a time."""
    by_rows = int(most / CHUNK_RUNS * _CHUNK_ROWS / sum(rows_per_run(design).values()))
    return max(1, min(_affordable_runs(design, most), by_rows))


class RunBox(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    arms: tuple[str, ...]
    points: int
    seeds: IntegerRanges
    realizations: IntegerRanges
    conditions: tuple[str, ...]
    steps: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """A block's extent in cells, seeds, realizations and conditions."""

    @classmethod
    def cut(cls, design: Design, *, summary: bool | None = None, **box: object) -> Self:
        """The design's run box, with any of its arms, seeds, realizations and conditions replaced by `box`."""
        whole = {name: getattr(design, name) for name in ("seeds", "realizations", "conditions", "points")}
        run_box = cls.model_validate({**whole, "arms": tuple(design.arms), **box, "steps": (1, 1, 1, 1)})
        cells, seeds, realizations, conditions = run_box.extent
        if design.record == ("summary",) if summary is None else summary:
            budget = _affordable_runs(design, SUMMARY_BLOCK_RUNS)  # a summary pairs whole classrooms
            together = _LANES  # its blocks decide its last digits, so this stays
        else:
            budget = max(min(chunk_runs(design), _LANES), chunk_runs(design) // 8)
            conditions = min(conditions, budget)
            realizations = min(realizations, budget // conditions)
            together = _LANES**2  # the more of a seed's cells, the fuller its lanes
        classrooms = max(1, budget // (realizations * conditions))
        cells = min(cells, classrooms, max(together, classrooms // seeds))
        return run_box.model_copy(update={"steps": (cells, min(seeds, classrooms // cells), realizations, conditions)})

    def design_hash(self, design: Design) -> str:
        """Of all that decides this run box's rows. Each part carries it, so how it is computed must never change.

        Defaults are left out, so that it outlives new parameters and fields. So are other run boxes' arms and mixes.
        """
        own = design.without_labels().model_dump(
            mode="json", exclude_defaults=True, exclude={"seeds", "realizations", "conditions"}
        )
        defaults = json.loads(json.dumps({name: field.default for name, field in design.declared.items()}))
        own |= {
            "rules_version": design.rules_version,
            "model": {name: value for name, value in own["model"].items() if value != defaults[name]},
            "grid": list(own["grid"].items()),
            "arms": {name: own["arms"][name] for name in self.arms},
            "mixes": {name: mix for name, mix in own.get("mixes", {}).items() if name in self.conditions},
            "slab": self.model_dump(mode="json"),
        }
        return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def extent(self) -> tuple[int, int, int, int]:
        return len(self.arms) * self.points, len(self.seeds), len(self.realizations), len(self.conditions)

    @property
    def _tiles(self) -> list[int]:
        return [-(-extent // step) for extent, step in zip(self.extent, self.steps, strict=True)]

    @property
    def blocks(self) -> int:
        return math.prod(self._tiles)

    def block(self, number: int) -> list[range]:
        """A block's cells, seeds, realizations and conditions, as positions in this run box."""
        ranges: list[range] = []
        for tiles, step, extent in reversed(list(zip(self._tiles, self.steps, self.extent, strict=True))):
            number, tile = divmod(number, tiles)
            ranges.insert(0, range(tile * step, min((tile + 1) * step, extent)))
        return ranges

    def runs_before(self, number: int) -> int:
        """How many runs the blocks below this number hold."""
        if number == self.blocks:
            return math.prod(self.extent)
        ranges = self.block(number)
        return sum(
            math.prod(map(len, ranges[:axis])) * ranges[axis].start * math.prod(self.extent[axis + 1 :])
            for axis in range(4)
        )

    def design_cells(self, design: Design, cells: range) -> Array:
        arms, points = np.divmod(np.arange(cells.start, cells.stop), self.points)
        numbers: Array = np.array([list(design.arms).index(arm) for arm in self.arms])[arms] * self.points + points
        return numbers

    def coordinates(self, design: Design, blocks: range) -> Coordinates:
        """A block holds each seed's runs together, so that they can share lanes."""
        conditions = np.array([design.conditions.index(condition) for condition in self.conditions])
        boxes = []
        for cells, seeds, realizations, some in map(self.block, blocks):
            axes = (
                self.seeds.at(seeds),
                self.design_cells(design, cells),
                self.realizations.at(realizations),
                conditions[some],
            )
            boxes.append(np.stack(np.meshgrid(*axes, indexing="ij", copy=False)).reshape(4, -1))
        seed, cell, realization, condition = np.concatenate(boxes, axis=1)
        return Coordinates(seed, realization, cell, condition)


def added_run_boxes(old: Design, new: Design) -> list[RunBox]:
    """Run boxes that hold exactly the runs which `new` adds to `old`."""
    box: dict[str, object] = {name: getattr(old, name) for name in ("seeds", "realizations", "conditions")}
    box["arms"] = tuple(old.arms)
    run_boxes = []
    for name in ("conditions", "realizations", "arms", "seeds"):
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(after, IntegerRanges):
            added: Sized = after.without(before)
        else:
            added, after = tuple(item for item in after if item not in before), tuple(after)
        if len(added):
            run_boxes.append(RunBox.cut(new, summary=None, **box | {name: added}))
        box[name] = after
    return run_boxes


class Chunk(NamedTuple):
    run_box: int
    start: int
    stop: int

    @property
    def blocks(self) -> range:
        return range(self.start, self.stop)

    def runs(self, run_boxes: Sequence[RunBox]) -> int:
        return run_boxes[self.run_box].runs_before(self.stop) - run_boxes[self.run_box].runs_before(self.start)


class Shard(NamedTuple):
    number: int
    """From 1."""
    of: int

    def share(self, run_boxes: Sequence[RunBox]) -> list[Chunk]:
        """This shard's chunk of every run box."""
        chunks = [
            Chunk(at, run_box.blocks * (self.number - 1) // self.of, run_box.blocks * self.number // self.of)
            for at, run_box in enumerate(run_boxes)
        ]
        return [chunk for chunk in chunks if chunk.blocks]


WHOLE = Shard(1, 1)


def gaps(chunks: Sequence[Chunk], done: Sequence[Chunk]) -> Iterator[Chunk]:
    """What is left of these chunks. `done` is sorted and has no overlaps."""
    for run_box, start, stop in chunks:
        cuts = IntegerRanges(tuple((part.start, len(part.blocks)) for part in done if part.run_box == run_box))
        for first, count in IntegerRanges(((start, stop - start),)).without(cuts).root:
            yield Chunk(run_box, first, first + count)


def split(chunk: Chunk, run_boxes: Sequence[RunBox], runs: int, workers: int) -> Iterator[Chunk]:
    """Even chunks of about `runs` runs or fewer, in a number that keeps all workers busy to the end."""
    blocks = len(chunk.blocks)
    count = min(blocks, math.ceil(chunk.runs(run_boxes) / runs / workers) * workers)
    edges = (chunk.start + blocks * k // count for k in range(count + 1))
    return (Chunk(chunk.run_box, start, stop) for start, stop in pairwise(edges))
