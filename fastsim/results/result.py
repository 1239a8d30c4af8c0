"""A finished design, as polars frames."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.answers.call_options import refuse_after_fork
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design, TableName
from fastsim.design.partition import WHOLE, Chunk, Shard, gaps
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.results.storage import FolderStorage, ResultStorage
from fastsim.results.summary import TOTALS, summarise
from fastsim.results.tables import exchanges_frame


class Result:
    """The tables of a run or a sweep. Each is read when it is first used; `scan` reads only what a query needs.

    Rows are in order of arm, grid point, seed, realization and condition.
    """

    invocation: Mapping[str, Any] | None
    """What the call that returned this result did: its seconds, runs, calls and tokens. None after `load`."""

    def __init__(
        self,
        store: ResultStorage,
        *,
        invocation: Mapping[str, Any] | None = None,
        answer_index: AnswerIndex | None = None,
    ) -> None:
        refuse_after_fork()
        self._store, self._parts = store, store.parts()
        self.invocation = invocation
        if answer_index is not None:
            self._answer_index = answer_index

    def __repr__(self) -> str:
        where = "in memory" if self.folder is None else f"in {self.folder}"
        return f"<fastsim.Result: {self._design.runs:,} runs {where}, with {', '.join(self.tables)}>"

    @property
    def _design(self) -> Design:
        return self._store.design

    @cached_property
    def _answer_index(self) -> AnswerIndex:
        answer_index = self._design.new_answer_index()
        answer_index.add_records(self._store.records())
        return answer_index

    @property
    def folder(self) -> Path | None:
        """Where the result is stored. None if it is in memory."""
        return self._store.path

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the recorded tables."""
        return self._design.record

    @property
    def sources(self) -> list[str]:
        """Where the consultations' numbers came from. Show this wherever you show them."""
        return self._design.sources

    def scan(self, table: TableName) -> pl.LazyFrame:
        """A recorded table, lazily and in the order of its parts."""
        refuse_after_fork()
        where = "This result" if self.folder is None else f"{location(self.folder)}: this result"
        if table not in self.tables:
            fix = 'List it in "record"' if table != "runs" else 'Take "summary" out of "record"'
            raise InputError(f'{where} has no "{table}" table, only {", ".join(self.tables)}. {fix}, and run again.')
        if not self._parts:
            raise InputError(f"{where} has no finished run yet. Run its sweep.")
        return self._store.scan(table, self._parts)

    def _read(self, table: TableName) -> pl.DataFrame:
        design = self._design
        arm, condition = (
            pl.col("arm").cast(pl.Enum(list(design.arms))),
            pl.col("condition").cast(pl.Enum(design.conditions)),
        )
        order = [arm, *(["point"] if design.grid else []), "seed", "realization", condition]
        try:
            return self.scan(table).sort(order, maintain_order=True).collect()
        except pl.exceptions.PolarsError:
            for part in self._parts:
                self._store.read(table, part)  # names the damaged part
            raise

    @cached_property
    def runs(self) -> pl.DataFrame:
        """A row for each run, with its last day's values and its counts of events."""
        return self._read("runs")

    @cached_property
    def days(self) -> pl.DataFrame:
        """A row for each day of each run."""
        return self._read("days")

    @cached_property
    def students(self) -> pl.DataFrame:
        """A row for each student on each day."""
        return self._read("students")

    @cached_property
    def events(self) -> pl.DataFrame:
        """A row for each event, in order."""
        return self._read("events")

    @cached_property
    def consultations(self) -> pl.DataFrame:
        """A row for each consultation, with its texts and deltas."""
        return self._read("consultations")

    @cached_property
    def summary(self) -> pl.DataFrame:
        """For each arm, grid point, condition and outcome: mean, variance, and paired difference from `none`."""
        refuse_after_fork()
        return summarise(self._design, self._store.run_boxes, self._parts, self._store.read)

    @cached_property
    def exchanges(self) -> pl.DataFrame:
        """Each stored message, reply and evaluation, once for each arm. Empty where no language model was asked."""
        refuse_after_fork()
        answer_index, design = self._answer_index, self._design
        frame = exchanges_frame(answer_index).with_columns(
            number=pl.Series([exchange.style for exchange in answer_index.exchanges], dtype=pl.Int64),
            order=pl.Series([exchange.message for exchange in answer_index.exchanges], dtype=pl.Int64),
        )
        return pl.concat(
            frame.filter(pl.col("number").is_in([design.style_number(arm, style) for style in design.style_names]))
            .sort("number", "order", "sample")
            .select(pl.lit(arm).alias("arm"), pl.exclude("number", "order"))
            for arm in design.arms
        )

    def _totals(self) -> dict[str, int]:
        """The sums of invalid runs and of TOTALS, and `usable`: 0 if no valid run had a consultation."""
        answered = pl.col("ai_consultations") > pl.col("failed_consultations")
        if self.tables == ("summary",):
            rows = self.scan("summary").filter(outcome="stress")
            rows = rows.with_columns(usable=answered & (pl.col("runs") > pl.col("invalid_runs")))
        else:
            rows = self.scan("runs").with_columns(invalid_runs=~pl.col("valid"), usable=answered & pl.col("valid"))
        return rows.select(pl.sum("invalid_runs", "usable", *TOTALS)).collect(engine="streaming").row(0, named=True)

    def _lacking(self) -> str | None:
        """What a folder lacks of its design, in words."""
        run_boxes = self._store.run_boxes
        left: list[Chunk] = list(gaps(WHOLE.share(run_boxes), self._parts))
        if not left:
            return None
        lacking = f"{sum(gap.runs(run_boxes) for gap in left):,} of its {self._design.runs:,} runs are missing"
        counts = (
            [count for count in self._store.shard_counts() if count > 1]
            if isinstance(self._store, FolderStorage)
            else []
        )
        if not counts:
            return lacking
        shards = (Shard(number, counts[-1]) for number in range(1, counts[-1] + 1))
        unfinished = [str(shard.number) for shard in shards if any(gaps(shard.share(run_boxes), self._parts))]
        return f"{lacking}, in shard{'s' * (len(unfinished) > 1)} {', '.join(unfinished)} of {counts[-1]}"


def load(folder: str | Path, *, partial: bool = False) -> Result:
    """Open a result folder. It contacts no server. An unfinished one is an error, unless `partial` is set."""
    result = Result(FolderStorage.open(user_path(folder)))
    if not partial and (lacking := result._lacking()):
        raise InputError(
            f"{location(folder)}: {lacking}. Run the same sweep command again to finish it. "
            "In Python, load(..., partial=True) opens what is there."
        )
    return result
