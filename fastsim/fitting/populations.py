"""Simulating a whole population of parameter values at once, all in the same classrooms."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fastsim.analysis.arguments import Source, named, opened
from fastsim.answers.call_estimates import Calls, Cost
from fastsim.answers.call_session import CallSession
from fastsim.answers.index import AnswerIndex
from fastsim.answers.sample_plan import EVEN_SAMPLES
from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import parameters_of_mix
from fastsim.design.parameter_values import Sampling
from fastsim.design.rule import Rules, read_rules
from fastsim.design.sweep_file import SweepSource, read_design
from fastsim.errors import InputError
from fastsim.execution.batch import Batch
from fastsim.execution.dry_run import plan_design
from fastsim.execution.fetcher import AnswerFetcher
from fastsim.execution.resimulate import marking_borrowed, measure_runs, stored_answers
from fastsim.execution.runner import RunOptions
from fastsim.files.paths import user_path
from fastsim.files.validation import choose
from fastsim.fitting.delta_shifts import delta_shifts, shifted
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import DAY_COLUMNS
from fastsim.options import ModelOptions, check_range, only
from fastsim.results.result import Result, design_of, internals
from fastsim.results.storage import MemoryStorage
from fastsim.results.validity import NO_FIGURE, too_many

CLASSROOMS, MOST_CLASSROOMS = 400, 5_000
CHECKED = 5
"""The check takes so many times the search's classrooms."""
_FIRST_SEED, _SEEDS_APART = 10**12, 10**6
"""Far from the seeds of any sweep that the targets may have come from."""
Answers = Callable[[AnswerIndex], AnswerTable]
"""Picks the answers that runs may use."""
Column = tuple[str, int | None]
"""An outcome, on a day or else on the last."""


class Seeds(NamedTuple):
    search: range
    check: range


class Start(NamedTuple):
    """The arguments that a fit and a search share, once they are checked."""

    design: Design
    stored: Result | None
    """The result, if one was given."""
    surveyed: int
    """How many seeds the design had."""
    seeds: Seeds
    seed: int
    options: RunOptions


def read_start(
    given: SweepSource | Source, classrooms: int, seed: int, arm: str, rules: Rules, jobs: int | None, **options: Any
) -> Start:
    """Its design is one arm at the values of its `[model]`, with every mix's parameters."""
    check_range("classrooms", classrooms, 20, MOST_CLASSROOMS)
    check_range("seed", seed, 0, 10**9)
    how = RunOptions(CallSession.of(options), jobs=jobs)
    result, models = None, only(ModelOptions, options)
    if isinstance(given, Result) or (not isinstance(given, Mapping) and user_path(given).is_dir()):
        result = opened(given)
        if models:
            raise InputError(
                f"{named(result)}: its stored answers are used, so {next(iter(models))} does not apply. Remove it."
            )
        design = design_of(result).with_rules(read_rules(rules), named(result))
        design.check_runnable(named(result))
        for name, mix in design.mixes.items():
            if not any(parameter.startswith(f"mixes.{name}.") for parameter in design.parameters):
                design = design.changed(parameters=design.parameters | parameters_of_mix(name, mix))
    else:
        # A search holds half of each message's samples out, and other parameters bring other messages into use.
        design = read_design(given, rules=rules, open_mixes=True, **models).with_samples(EVEN_SAMPLES)
    chosen = design.arms[choose(arm, design.arms, what="arm", source="options")]
    if isinstance(chosen.source, ModelSource) and chosen.source.samples == "fresh":
        raise InputError('With samples = "fresh", every run would call the models. Give a number of samples.')
    if design.grid:
        logging.getLogger("fastsim").warning(
            "The design's grid or sample is not used. What is not varied is as in [model]."
        )
    alone = design.changed(
        parameters=design.parameters | chosen.parameters,
        arms={DEFAULT_ARM: chosen.model_copy(update={"parameters": {}, "wording": None, "rescores": None})},
        grid={},
        parameter_sampling=None,
        record=("runs",),
        realizations=IntegerRanges.of([0]),
        # So many that the fetcher takes all samples of a message together, and the cache's before any.
        seeds=IntegerRanges(((_FIRST_SEED, MOST_CLASSROOMS),)),
    )
    first, count = _FIRST_SEED + _SEEDS_APART * int(seed), int(classrooms)
    later = first + _SEEDS_APART // 2
    seeds = Seeds(range(first, first + count), range(later, later + CHECKED * count))
    return Start(alone, result, len(design.seeds), seeds, int(seed), how)


def outcomes_in(design: Design) -> list[str]:
    return [name for name in design.run_columns if name not in design.unused_columns]


def daily_outcomes(design: Design) -> list[str]:
    """The rows of the kernel's output for a day."""
    return [*DAY_COLUMNS, *design.extension.outcomes]


class Populations:
    """Runs a design's conditions at any values of its parameters.

    With a stored result it calls no model, and a message with no answer takes the nearest one's. Otherwise a message
    is fetched when a run first needs it, as in a sweep.
    """

    def __init__(self, start: Start, design: Design, conditions: Sequence[str]) -> None:
        mixes = {name: mix for name, mix in design.mixes.items() if name in conditions}
        self.design, self.start = design.changed(conditions=tuple(dict.fromkeys(conditions)), mixes=mixes), start
        start.options.check(self.design, None)
        self.index, self.session, self._jobs = self.design.new_answer_index(), start.options.session, start.options.jobs
        self.runs = self.invalid = self.borrowed = 0
        self.without_figure: Counter[str] = Counter()
        """By condition, the cases in which too many runs were not valid."""
        self.expected_runs = 0
        """For the display of progress."""
        self._tables: dict[Answers, AnswerTable] = {}
        if start.stored is not None:
            self.index.add_records(internals(start.stored).store.records())

    def plan(self) -> tuple[Calls, Cost]:
        """The most calls are those for every message, since other parameters lead students to other ones."""
        if self.start.stored is not None:
            return Calls(), Cost()
        plan = plan_design(self.design, None, self.session)
        return plan.calls, plan.cost

    @cached_property
    def _fetcher(self) -> AnswerFetcher | None:
        if self.start.stored is not None or not self.index.requests:
            return None
        fetcher = AnswerFetcher(MemoryStorage(self.design), self.index, self.session)
        fetcher.prepare()
        return fetcher

    def finish(self) -> list[str]:
        """What a reader must know of the runs that were made."""
        self.session.report_progress("runs", self.runs, self.runs)
        self.session.forget_failures()
        self.session.progress = None  # what is simulated from here on is no part of the work
        invalid = f"Too many consultations failed in {self.invalid:,} of {self.runs:,} runs, and those are left out."
        borrowed = f"{self.borrowed:,} consultations had no stored answer, and took the nearest stored message's."
        biased = [
            f"Under {name}, {count:,} of the settings that were tried have no figure, since {NO_FIGURE}."
            for name, count in self.without_figure.items()
        ]
        return [invalid] * bool(self.invalid) + biased + [borrowed] * bool(self.borrowed)

    def _table(self, answers: Answers) -> AnswerTable:
        if answers not in self._tables:
            held, table = self.index.table().cells, marking_borrowed(answers(self.index))
            # A message that is stored and only held out is not one that lacks an answer.
            table.cells["spare_first"][(table.cells["count"] == 0) & (held["count"] > 0)] -= len(table.answers) // 2
            if self._fetcher:  # what is stored in part counts as missing, so that no row depends on the cache
                lacking = held["count"] < held["samples"]
                for number, style in self.index.requests.items():
                    for group in (group for group in style.messages.groups() if style.messages.rows[group[0]] >= 0):
                        lacking[number, group] = lacking[number, group].any()
                table.cells["count"][lacking] = table.cells["spare_count"][lacking] = 0
            self._tables[answers] = table
        return self._tables[answers]

    def run(
        self,
        points: Mapping[str, list[Any]],
        cases: Sequence[tuple[int, str]],
        seeds: range,
        columns: Sequence[Column],
        answers: Answers = stored_answers,
        *,
        for_error: bool = False,
    ) -> Array:
        """[case, classroom, column], or NaN where a run is not valid. A case is one of the points, and a condition.

        A case with too many such runs is NaN throughout, unless the runs are only `for_error` of another's figure.
        """
        listed = Sampling.model_construct(method="latin", count=len(next(iter(points.values()))), ranges={})
        shifts = {name: points[name] for name in delta_shifts(self.start.design) if name in points}
        grid = {name: values for name, values in points.items() if name not in shifts}
        design = self.design.changed(grid=grid, parameter_sampling=listed)
        rows = np.array([(0, point, design.conditions.index(name)) for point, name in cases])
        days = ["days"] if any(day is not None for _, day in columns) else []

        def table(shift: Mapping[str, float], misses: Array | None = None) -> AnswerTable:
            if self._fetcher and misses is not None:
                self._fetcher.fetch_misses(misses)
                self._tables.clear()
            return shifted(self._table(answers), shift, design, self.index)._replace(shares=design.shares)

        # Runs that are simulated together read one table.
        places = defaultdict(list)
        for at, (point, _) in enumerate(cases):
            places[tuple((name, values[point]) for name, values in shifts.items())].append(at)
        measure, runs = partial(_values, columns=columns), np.empty((len(seeds), len(cases), len(columns) + 2))
        for shift, own in places.items():
            read = partial(table, dict(shift))
            fetch = read if self._fetcher else None
            runs[:, own] = measure_runs(
                design, read(), np.array(seeds), rows[own], measure, days, jobs=self._jobs, fetch=fetch
            )
        by_case, borrowed = runs[..., :-2].transpose(1, 0, 2), runs[..., -1]
        self.runs, self.invalid = self.runs + borrowed.size, self.invalid + int(np.isnan(borrowed).sum())
        self.borrowed += int(np.nansum(borrowed))
        self.session.report_progress("runs", self.runs, max(self.expected_runs, self.runs + 1))
        if not for_error:
            biased = too_many(np.isnan(borrowed).sum(axis=0), len(seeds))
            by_case[biased] = np.nan
            self.without_figure.update(name for _, name in compress(cases, biased))
        return by_case


def _values(batch: Batch, columns: Sequence[Column]) -> Array:
    (piece,) = batch.pieces
    output, names, daily = piece.output, batch.design.run_columns, daily_outcomes(batch.design)
    rows = [
        output.runs[names.index(name)] if day is None else output.days[daily.index(name), :, day]
        for name, day in columns
    ]
    return np.array(rows)
