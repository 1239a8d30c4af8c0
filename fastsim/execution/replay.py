"""Repeating a folder's runs from its stored answers, to see that they still give its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fastsim.answers.call_options import Progress
from fastsim.errors import InputError, StoppedError, location, printable
from fastsim.execution.batch import Batch
from fastsim.execution.runner import RunOptions
from fastsim.execution.workers import Job, each_result, worker_pool
from fastsim.model.schema import RULES_VERSION
from fastsim.results.result import Result, design_of, internals, load
from fastsim.results.tables import answers_frame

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
    """Simulate every run of a result folder again, offline and from its own answers, and compare every stored table."""
    options = RunOptions(jobs=jobs, progress=progress)
    result = folder if isinstance(folder, Result) else load(folder)
    store, design = internals(result).store, design_of(result)
    if design.rules_version != RULES_VERSION:
        raise InputError(
            f"{location(result.folder or 'the result')}: these results were made by version {design.rules_version} of "
            f"the rules, and this fastsim has version {RULES_VERSION}. Use the release that manifest.json names."
        )
    try:
        answer_index = internals(result).answer_index
    except StoppedError as error:
        return Replay(0, [str(error)])
    job = Job(
        design,
        store.run_boxes,
        answer_index.table(),
        answers_frame(answer_index) if "consultations" in design.record else None,
    )
    done, found = 0, {}
    with worker_pool(options.jobs, None):
        for part, outcome in each_result(job, [(part, None) for part in internals(result).parts]):
            if isinstance(outcome, Batch):
                found[part] = [
                    f"answers: the folder lacks {printable(answer_index.name_messages(outcome.misses().tolist()))}."
                ]
            else:
                found[part] = [
                    line for name, again in outcome.items() for line in _mismatch(name, store.read(name, part), again)
                ]
            done += part.runs(store.run_boxes)
            options.report_progress("runs", done, design.runs)
    return Replay(done, list(dict.fromkeys(line for part in sorted(found) for line in found[part])))
