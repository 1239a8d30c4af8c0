"""A finished design, as polars frames."""

from collections.abc import Container, Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.answers.call_session import refuse_after_fork
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design, TableName
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import WHOLE, Shard, gaps
from fastsim.design.rule import Rules, read_rules
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.files.validation import choose
from fastsim.findings import Findings
from fastsim.findings.blocks import Blocks, Text
from fastsim.model.schema import TIE_COLUMNS
from fastsim.results import findings
from fastsim.results.manifest import Manifest
from fastsim.results.storage import FolderStorage, ResultStorage
from fastsim.results.summary import TOTALS, outcomes_of, summarise
from fastsim.results.tables import exchanges_frame, turns_frame
from fastsim.results.validity import count_runs, keys_in, left_out


class ResultInternals:
    """What fastsim's own analyses, reports and pages may read of a `Result`: `internals(result)`. It is not public.

    `design` is what was run, `store` holds the tables, and `parts` lists the chunks that were finished when the
    result was opened.
    """

    def __init__(self, store: ResultStorage, answer_index: AnswerIndex | None) -> None:
        self.design, self.store, self.parts = store.design, store, store.parts()
        if answer_index is not None:
            self.answer_index = answer_index

    @cached_property
    def answer_index(self) -> AnswerIndex:
        """The stored answers. A folder's are read when they are first used."""
        answer_index = self.design.new_answer_index()
        answer_index.add_records(self.store.records())
        return answer_index

    def scan(self, table: TableName) -> pl.LazyFrame:
        refuse_after_fork()
        folder, tables = self.store.path, self.design.record
        where = "This result" if folder is None else f"{location(folder)}: this result"
        if table not in tables:
            fix = 'List it in "record"' if table != "runs" else 'Take "summary" out of "record"'
            raise InputError(f'{where} has no "{table}" table, only {", ".join(tables)}. {fix}, and run again.')
        if not self.parts:
            raise InputError(f"{where} has no finished run yet. Run its sweep.")
        return self.store.scan(table, self.parts)

    def read(self, table: TableName) -> pl.DataFrame:
        design = self.design
        arm = pl.col("arm").cast(pl.Enum(list(design.arms)))
        condition = pl.col("condition").cast(pl.Enum(design.conditions))
        order = [arm, *(["point"] if design.grid else []), "seed", "realization", condition]
        try:
            return self.scan(table).sort(order, maintain_order=True).collect()
        except pl.exceptions.PolarsError:
            for part in self.parts:
                self.store.read(table, part)  # names the damaged part
            raise

    def summary(self, outcomes: Container[str]) -> pl.DataFrame:
        refuse_after_fork()
        return summarise(self.design, self.store.run_boxes, self.parts, self.store.read, outcomes)

    def runs_in(self, seeds: IntegerRanges) -> pl.LazyFrame:
        if seeds == self.design.seeds:
            return self.scan("runs")
        return self.scan("runs").filter(pl.col("seed").is_in(pl.Series(seeds.at(range(len(seeds)))).implode()))

    def run_counts(self, seeds: IntegerRanges | None = None) -> pl.DataFrame:
        """As `count_runs` gives them, in these classrooms or in all."""
        if "runs" in self.design.record:
            return count_runs(self.runs_in(seeds or self.design.seeds))
        blocks = self.scan("summary").filter(outcome="stress")
        counts = blocks.group_by(keys_in(blocks)).agg(pl.sum("runs", "invalid_runs"))
        return counts.sort(keys_in(blocks)).collect(engine="streaming")

    def warnings(self, seeds: IntegerRanges | None = None) -> list[str]:
        """What must go with any figure: the runs that it leaves out, and what its runs took for answers."""
        warnings = [f"This result is not whole: {lacking}."] if self.parts and (lacking := self.lacking()) else []
        if self.design.model_sources:
            warnings += left_out(self.run_counts(seeds)) if self.parts else []
            warnings += findings.faults_of_answers(self.design, self.answer_index, self.totals() if self.parts else {})
        return warnings

    def warning_blocks(self) -> Blocks:
        return (Text(text, warning=True) for text in self.warnings())

    def blocks(self, *, as_one_classroom: bool = False) -> Blocks:
        """The means, and no differences, since their margins take further runs. An unfinished result has no tables."""
        design = self.design
        if self.lacking():
            yield from self.warning_blocks()
            return
        if as_one_classroom:
            yield from findings.classroom_tables(design, self.read("runs"))
        elif design.cells > findings.MOST_CELLS:
            yield Text(
                f"{design.cells:,} arms and grid points are too many to show. In Python: fastsim.load(DIR).summary"
            )
        else:
            groups = findings.groups_in(design)
            summary = self.summary([prefix + name for prefix in groups for name in design.shown_outcomes])
            for arm, point, prefix in product(design.arms, range(design.points), groups):
                yield findings.mean_table(design, findings.in_cell(design, summary, [arm], point, prefix), prefix)
            if BASELINE not in design.conditions:
                yield Text(f'Add the condition "{BASELINE}" to see paired differences.')
            elif len(design.conditions) > 1:
                giver = "fastsim report" if self.store.path else "fastsim.report"
                yield Text(f"`{giver}` gives the differences from {BASELINE}, with their 95% intervals.")
        yield from self.further_blocks()

    def further_blocks(self) -> Blocks:
        """What follows the tables of outcomes."""
        yield from map(Text, findings.notes_on(self.design))
        yield from self.warning_blocks()

    def totals(self) -> dict[str, int]:
        """The sums of invalid runs and of TOTALS, and `usable`: 0 if no valid run had a consultation."""
        answered = pl.col("ai_consultations") > pl.col("failed_consultations")
        if self.design.record == ("summary",):
            rows = self.scan("summary").filter(outcome="stress")
            rows = rows.with_columns(usable=answered & (pl.col("runs") > pl.col("invalid_runs")))
        else:
            rows = self.scan("runs").with_columns(invalid_runs=~pl.col("valid"), usable=answered & pl.col("valid"))
        return rows.select(pl.sum("invalid_runs", "usable", *TOTALS)).collect(engine="streaming").row(0, named=True)

    def lacking(self) -> str | None:
        """What a folder lacks of its design, in words."""
        run_boxes = self.store.run_boxes
        if not (left := list(gaps(WHOLE.share(run_boxes), self.parts))):
            return None
        lacking = f"{sum(gap.runs(run_boxes) for gap in left):,} of its {self.design.runs:,} runs are missing"
        if not (isinstance(self.store, FolderStorage) and (count := self.store.last_split())):
            return lacking
        unfinished = [str(n) for n in range(1, count + 1) if any(gaps(Shard(n, count).share(run_boxes), self.parts))]
        return f"{lacking}, in shard{'s' * (len(unfinished) > 1)} {', '.join(unfinished)} of {count}"


class Result(Findings):
    """The tables of a run or a sweep. Each is read when it is first used; `scan` reads only what a query needs.

    Rows are in order of arm, grid point, seed, realization and condition. `run`, `sweep` and `load` make a result.

    >>> import fastsim
    >>> result = fastsim.run(days=3, conditions=["none"], record=["days"])
    >>> result.tables, result.days["day"].to_list()
    (('runs', 'days'), [0, 1, 2, 3])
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
        self._internals, self.invocation = ResultInternals(store, answer_index), invocation

    def __repr__(self) -> str:
        where = "in memory" if self.folder is None else f"in {self.folder}"
        return f"<fastsim.Result: {self._internals.design.runs:,} runs {where}, with {', '.join(self.tables)}>"

    def blocks(self, *, brief: bool = False) -> Blocks:
        design = self._internals.design
        return self._internals.blocks(as_one_classroom=design.runs == len(design.conditions) and "runs" in self.tables)

    @property
    def folder(self) -> Path | None:
        """Where the result is stored. None if it is in memory."""
        return self._internals.store.path

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the recorded tables."""
        return self._internals.design.record

    @property
    def sources(self) -> list[str]:
        """Where the consultations' numbers came from. Show this wherever you show them."""
        return self._internals.design.sources

    def scan(self, table: TableName) -> pl.LazyFrame:
        """A recorded table, lazily and in the order of its parts.

        Args:
            table: One of `tables`.

        >>> import fastsim
        >>> result = fastsim.run(days=5, conditions=["none"], record=["days"])
        >>> result.scan("days").filter(day=5).collect().height
        1
        """
        return self._internals.scan(table)

    @cached_property
    def runs(self) -> pl.DataFrame:
        """A row for each run, with its last day's values and its counts of events."""
        return self._internals.read("runs")

    @cached_property
    def days(self) -> pl.DataFrame:
        """A row for each day of each run."""
        return self._internals.read("days")

    @cached_property
    def students(self) -> pl.DataFrame:
        """A row for each student on each day."""
        return self._internals.read("students")

    @cached_property
    def ties(self) -> pl.DataFrame:
        """A row for each student's tie to each classmate on each day."""
        return self._internals.read("ties")

    def network(self, *, day: int | None = None, **run: Any) -> Any:
        """One run's recorded ties on one day, as a networkx `DiGraph` whose edges have `closeness` and `discord`.

        The nodes are the students' numbers. Where the class came from files, each has its `id` there. A pair with
        no closeness and no discord has no edge.

        Args:
            day: Default: the last.
            run: Which run: its `condition`, `seed`, `realization`, `arm` and `point`, as far as several were run.

        >>> import fastsim
        >>> result = fastsim.run(students=5, days=10, conditions=["none", "blaming"], record=["ties"])
        >>> result.network(condition="blaming").number_of_nodes()
        5
        """
        import networkx as nx

        rows = self.scan("ties")
        keys = [name for name in ("arm", "point", "seed", "realization", "condition") if name in rows.collect_schema()]
        for key, value in run.items():
            rows = rows.filter(pl.col(choose(key, keys, what="column", source="network")).cast(str) == str(value))
        which = rows.select(pl.col(keys).n_unique(), pl.max("day")).collect().row(0, named=True)
        if several := [key for key in keys if which[key] > 1]:
            raise InputError(f"A network is of one run. Say which, with {' and '.join(f'{k}=' for k in several)}.")
        if (ties := rows.filter(pl.col("day") == (which["day"] if day is None else day)).collect()).is_empty():
            raise InputError("No tie was recorded for such a run and day.")
        graph, roster = nx.DiGraph(), self._internals.design.roster_of(ties["arm"][0])
        graph.add_nodes_from(ties["student"].unique().sort())
        graph.add_nodes_from((number, {"id": each}) for number, each in enumerate(roster.students if roster else ()))
        ties = ties.filter((pl.col("closeness") > 0) | pl.col("discord"))
        for i, j, closeness, discord in ties.select("student", "classmate", *TIE_COLUMNS).iter_rows():
            graph.add_edge(i, j, closeness=closeness, discord=discord)
        return graph

    @cached_property
    def events(self) -> pl.DataFrame:
        """A row for each event, in order."""
        return self._internals.read("events")

    @cached_property
    def consultations(self) -> pl.DataFrame:
        """A row for each consultation, with its texts and deltas."""
        return self._internals.read("consultations")

    @cached_property
    def summary(self) -> pl.DataFrame:
        """For each arm, grid point, condition and outcome: mean, variance, and paired difference from `none`."""
        return self._internals.summary(outcomes_of(self._internals.design))

    @cached_property
    def exchanges(self) -> pl.DataFrame:
        """Each stored message, reply and evaluation, once for each arm. Empty where no language model was asked."""
        refuse_after_fork()
        answer_index, design = self._internals.answer_index, self._internals.design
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

    @cached_property
    def turns(self) -> pl.DataFrame:
        """A row for each turn of each of the `exchanges`, with the scores of the conversation up to that turn."""
        refuse_after_fork()
        return turns_frame(self._internals.design, self._internals.answer_index)


def internals(result: Result) -> ResultInternals:
    """For fastsim's own modules. Users get only what `Result` shows."""
    return result._internals  # noqa: SLF001 (an attribute without the underscore would be a promise to users)


def design_of(result: Result) -> Design:
    return internals(result).design


def load(folder: str | Path, *, partial: bool = False, rules: Rules = ()) -> Result:
    """Open a result folder. It contacts no server, and runs no code from the folder.

    Args:
        folder: The `out` of a sweep or a run.
        partial: Open an unfinished folder too, with the runs that it has. Otherwise that is an error.
        rules: The rules of your own that made it. An analysis that simulates again needs them.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 3}}, out="to-load")
    >>> fastsim.load("to-load").runs.equals(result.runs)
    True
    """
    result = Result(FolderStorage(path := user_path(folder), Manifest.read(path)))
    internals(result).design = design_of(result).with_rules(read_rules(rules), location(folder))
    if not partial and (lacking := internals(result).lacking()):
        raise InputError(
            f"{location(folder)}: {lacking}. Run the same sweep command again to finish it. "
            "In Python, load(..., partial=True) opens what is there."
        )
    return result
