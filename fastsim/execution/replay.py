"""Repeating a folder's runs from its stored answers, to see that they still give its rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fastsim.answers.call_session import CallSession
from fastsim.errors import StoppedError, printable
from fastsim.execution.batch import Batch
from fastsim.execution.resimulate import simulate_stored
from fastsim.execution.runner import RunOptions
from fastsim.options import Progress
from fastsim.results.result import Result, internals, load

_KEYS = ("arm", "condition", "point", "seed", "realization", "day", "student", "outcome")


@dataclass(frozen=True)
class Replay:
    """What a replay found."""

    runs: int
    """How many runs were repeated."""
    mismatches: list[str]
    """Where the folder differs from its replay: the first place in each table of each part."""

    @property
    def matches(self) -> bool:
        """Whether every table was the same to the last bit."""
        return not self.mismatches


def _mismatch(table: str, stored: pl.DataFrame, again: pl.DataFrame) -> Iterator[str]:
    if stored.schema != again.schema or len(stored) != len(again):
        yield f"{table}: a part's rows and columns number {stored.shape}, and its replay's {again.shape}."
    elif not stored.equals(again):
        unequal = pl.DataFrame([stored[name].ne_missing(again[name]) for name in stored.columns])
        rows = unequal.select(pl.any_horizontal(pl.all()).arg_true()).to_series()
        name = next(name for name in stored.columns if unequal[rows[0], name])
        where = ", ".join(f"{key} {again[rows[0], key]}" for key in _KEYS if key in again.columns)
        yield printable(
            f"{table}, {where}: {name} is {stored[rows[0], name]!r}, and the replay gives {again[rows[0], name]!r} "
            f"({len(rows):,} rows of this part differ)."
        )


def replay(folder: Result | str | Path, *, jobs: int | None = None, progress: Progress | None = None) -> Replay:
    """Simulate every run of a result again, offline and from its own answers, and compare every stored table.

    Args:
        folder: A result, or its folder.
        jobs: The number of threads. Default: one for each core.
        progress: A function of "runs", the number done and the total. It may raise to cancel. True prints them.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 3}}, out="to-replay")
    >>> fastsim.replay("to-replay").matches
    True
    """
    options = RunOptions(CallSession(progress=progress), jobs=jobs)
    result = folder if isinstance(folder, Result) else load(folder)
    stored = internals(result)
    try:
        simulation = simulate_stored(result, stored.design)
    except StoppedError as error:  # its answers are damaged
        return Replay(0, [str(error)])
    done, found = 0, defaultdict(list)
    for part, outcome in simulation.each_part(stored.store.run_boxes, stored.parts, options.jobs):
        if isinstance(outcome, Batch):
            lacking = printable(stored.answer_index.name_messages(outcome.misses().tolist()))
            found[part] = [f"answers: the folder lacks {lacking}."]
        else:
            for name, again in outcome.items():
                found[part] += _mismatch(name, stored.store.read(name, part), again)
        done += part.runs(stored.store.run_boxes)
        options.session.report_progress("runs", done, stored.design.runs)
    return Replay(done, list(dict.fromkeys(line for part in sorted(found) for line in found[part])))
