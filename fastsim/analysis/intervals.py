"""Paired differences whose intervals count the error of the shared answers as well as that of the classrooms.

That error shows under other answers that a source could as well have given: its samples or its bank's messages less
a group, or its table of deltas redrawn.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from fastsim.analysis.arguments import Source, chosen_baseline, opened
from fastsim.analysis.differences import cell_columns, paired_rows
from fastsim.answers.delta_tables import ROWS, DeltaStats, DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.answers.sample_plan import SamplePlan
from fastsim.answers.sources import AnswerSource, ModelSource, plan_of
from fastsim.design.design import Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.execution.resimulate import (
    BUDGET,
    Measure,
    Simulated,
    classroom_cost,
    dealt_answers,
    has_current_rules,
    simulate_stored,
    stored_answers,
    within_budget,
)
from fastsim.execution.workers import on_few_threads
from fastsim.findings.blocks import Blocks, Text, table_of
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import MESSAGE_TYPES, STUDY_MESSAGE_TYPES
from fastsim.results.findings import classroom_margins
from fastsim.results.result import Result, design_of, internals
from fastsim.results.validity import keys_in
from fastsim.stats.variance_components import FEW_REPEATS, VarianceComponent, answer_noise, joint_margin

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange

FEWEST_CLASSROOMS = 20
"""So many are simulated again even where that exceeds the budget."""
ENOUGH_CLASSROOMS = 200
"""More are simulated again only in a large sweep, one in 50, so that the intervals cost less than the sweep did."""
MAX_ASSESSED_CELLS = 1_000
REDRAWS = 30
MOST_GROUPS = 20


class Coverage(StrEnum):
    """The errors that an interval counts, as the `coverage` column names them. The first three leave some out."""

    NONE = "none"
    CLASSROOMS_ONLY = "classrooms_only"
    TABLE_DRAWS = "table_draws"
    TABLE_MEANS = "table_means"
    INDEPENDENT = "independent"
    ANSWERS = "answers"
    BANK = "bank"


_WORDS = {
    Coverage.NONE: "no interval",
    Coverage.CLASSROOMS_ONLY: "classrooms only",
    Coverage.TABLE_DRAWS: f"classrooms and the table's {ROWS:,} draws, but not its means: it lacks n or SDs",
    Coverage.TABLE_MEANS: "classrooms and the table's means (redrawn from n and SD)",
    Coverage.INDEPENDENT: "classrooms, which share no answers",
    Coverage.ANSWERS: "classrooms and stored answers (jackknife)",
    Coverage.BANK: "classrooms, the bank's messages and stored answers (jackknife)",
}


class Method(NamedTuple):
    """How an interval was made. Code reads `coverage`, and people read the sentence that `str` gives."""

    coverage: Coverage
    caveats: tuple[str, ...] = ()
    """Clauses that end the sentence, each with its own opening punctuation."""

    def __str__(self) -> str:
        return _WORDS[self.coverage] + "".join(self.caveats)

    def but(self, caveat: str) -> "Method":
        return Method(self.coverage, (*self.caveats, caveat))

    def columns(self, where: pl.Expr | pl.Series | None = None) -> list[pl.Expr]:
        """`coverage` and `method`, for `with_columns`: in every row, or in place of what these rows have."""
        own = {"coverage": pl.lit(self.coverage.value), "method": pl.lit(str(self))}
        return [(v if where is None else pl.when(where).then(v).otherwise(k)).alias(k) for k, v in own.items()]


def no_interval(reason: str) -> Method:
    return Method(Coverage.NONE, (f": {reason}",))


def _classrooms_only(reason: str) -> Method:
    return Method(Coverage.CLASSROOMS_ONLY, (f": {reason}",))


class Replicates(NamedTuple):
    """One finding under other answers."""

    differences: Array
    """[repeat, classroom]"""
    jackknife: bool
    substituted: int = 0
    """The condition's consultations, over all repeats, that took the nearest stored message's answer."""

    def noise(self, classrooms: int) -> VarianceComponent | None:
        return answer_noise(self.differences, jackknife=self.jackknife, classrooms=classrooms)


def intervals(result: Source, *, baseline: str = BASELINE) -> pl.DataFrame:
    """Each condition's last-day difference from the baseline in the same classroom, with its 95% interval.

    There is a row for each arm, point, condition and outcome. `low` and `high` count the errors that `coverage` names
    and `method` spells out. `classroom_low` and `classroom_high` count the classrooms alone. `classroom_se` and
    `answer_se` are the two standard errors. `invalid_runs` counts the condition's runs that are left out: past 5% of
    them, or of the baseline's, the figures are null. `substituted` counts the consultations that took the nearest
    stored message's answer, and `substituted_again` those in the runs made for the interval. It calls no model.

    Args:
        result: A result, or its folder.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 20}, "conditions": ["none", "affirming"]})
    >>> row = fastsim.intervals(result).filter(outcome="ai_dependence").row(0, named=True)
    >>> 0 < row["low"] < row["difference"] < row["high"]
    True
    """
    result = opened(result)
    return assess(result, chosen_baseline(result, baseline), design_of(result).seeds)[0]


def is_quick(design: Design) -> bool:
    """Whether its `intervals` take at most the budget of an analysis, or as many runs as it has itself."""
    shared = [not getattr(arm.source, "shares_no_answers", False) for arm in design.arms.values()]
    again = min(len(design.seeds), FEWEST_CLASSROOMS) * REDRAWS * sum(shared) * design.points
    own = design.runs // len(design.conditions)
    return len(design.seeds) == 1 or again <= own or again * classroom_cost(design) <= BUDGET


def assess(result: Result, baseline: str, seeds: IntegerRanges) -> tuple[pl.DataFrame, dict[int, Replicates]]:
    """The `intervals` over these classrooms, and the repeats behind them by row."""
    design, rows = design_of(result), paired_rows(result, baseline, seeds)
    rows, repeats = with_answers_error(rows, result, baseline, seeds)
    again = [repeats[at].substituted if at in repeats else 0 for at in range(len(rows))]
    table = rows.select(
        *cell_columns(design),
        *design.varied,
        *("condition", "outcome", "pairs", "difference", "low", "high", "classroom_se", "answer_se"),
        *("classroom_low", "classroom_high", "coverage", "method"),
        substituted="substituted_consultations",
        substituted_again=pl.Series(again, dtype=pl.Int64),
        invalid_runs="invalid_runs",
    )
    return table, repeats


def with_answers_error(
    rows: pl.DataFrame, result: Result, baseline: str, seeds: IntegerRanges, measure: Measure | None = None
) -> tuple[pl.DataFrame, dict[int, Replicates]]:
    """`with_intervals`, for rows in order of cell, condition and outcome, and the repeats behind them."""
    cells = design_of(result).cells
    methods, repeats = _simulate_repeats(result, baseline, seeds, measure)
    by_cell = pl.DataFrame([(each.coverage.value, str(each)) for each in methods], ["coverage", "method"], orient="row")
    rows = rows.hstack(by_cell[np.arange(cells).repeat(len(rows) // cells)])
    noises = {at: repeat.noise(max(1, rows["pairs"][at])) for at, repeat in repeats.items()}
    return with_intervals(rows, noises), repeats


def with_intervals(rows: pl.DataFrame, answers: Mapping[int, VarianceComponent | None]) -> pl.DataFrame:
    """Add intervals to rows that have `pairs`, `difference`, `difference_variance` and a `Method`'s columns.

    `answers` has the rows that were assessed. A reason under `no_figure` becomes the row's `method`.
    """
    reason = pl.col("no_figure") if "no_figure" in rows else pl.lit(None, pl.String)
    alone = classroom_margins(rows)
    narrow = {"low": rows["difference"] - alone, "high": rows["difference"] + alone}
    low, high = (end.to_numpy().copy() for end in narrow.values())
    answer_se, unknown = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for at, noise in answers.items():
        mean, pairs, variance = (rows[name][at] for name in ("difference", "pairs", "difference_variance"))
        if noise is None or variance is None:
            unknown[at] = True
        else:
            half = joint_margin(VarianceComponent(variance / pairs, pairs - 1), noise)
            if not variance:  # a count on which all classrooms agree has a margin all the same
                half = max(half, math.hypot(alone[at], noise.margin))
            low[at], high[at], answer_se[at] = mean - half, mean + half, noise.variance**0.5
    wide = {"low": low, "high": high, "answer_se": answer_se}
    rows = rows.with_columns(
        *(pl.Series(name, values, nan_to_null=True) for name, values in wide.items()),
        *(end.alias(f"classroom_{name}") for name, end in narrow.items()),
        classroom_se=(rows["difference_variance"] / rows["pairs"]).sqrt(),
    )
    rows = (
        rows.with_columns(
            _classrooms_only("too few valid runs to assess the answers' error").columns(pl.Series(unknown))
        )
        .with_columns(no_interval("one classroom").columns(pl.col("pairs") == 1))
        .with_columns(no_interval("no valid pair of runs").columns(pl.col("pairs") == 0))
    )
    coverage = pl.when(reason.is_null()).then("coverage").otherwise(pl.lit(Coverage.NONE))
    return rows.with_columns(coverage=coverage, method=reason.fill_null(pl.col("method")))


def remarks(table: pl.DataFrame) -> Blocks:
    """What to know about a table of differences, as far as its columns tell."""
    if "method" in table:
        for method, rows in table.group_by("method", maintain_order=True).len().iter_rows():
            yield Text(f"Intervals{f' in {rows:,} rows' * (rows < len(table))}: {method}.")
    for name, lead in (("substituted", ""), ("substituted_again", "In simulating again for the intervals, ")):
        if name in table and (count := table.filter(outcome="stress")[name].sum()):
            yield Text(f"{lead}{count:,} consultations had no stored answer, and took the nearest stored message's.")


def invalid_runs(table: pl.DataFrame) -> Blocks:
    counts = table.group_by(keys_in(table), maintain_order=True).agg(pl.max("invalid_runs"))
    caption = "Runs that are not valid, and are left out."
    return table_of("invalid_runs", counts.filter(pl.col("invalid_runs") > 0), caption)


def _simulate_repeats(
    result: Result, baseline: str, seeds: IntegerRanges, measure: Measure | None
) -> tuple[list[Method], dict[int, Replicates]]:
    """Each cell's method, and the repeats of each row in the first MAX_ASSESSED_CELLS that share answers."""
    design, base = design_of(result).changed(seeds=seeds), design_of(result).conditions.index(baseline)
    if not has_current_rules(design):
        return [_classrooms_only("these runs were made by another version of the rules")] * design.cells, {}
    sources = [arm.source for arm in design.arms.values()]
    ways = {number: perturbation(result, sources[number]) for number in map(sources.index, sources)}
    way_of = np.repeat([sources.index(source) for source in sources], design.points)
    costs = np.array([ways[number].repeats for number in way_of])
    assessed = costs > 0
    assessed &= (assessed.cumsum() <= MAX_ASSESSED_CELLS) & (len(seeds) > 1) & (len(design.conditions) > 1)
    too_large = _classrooms_only(f"the answers' error is assessed in the first {MAX_ASSESSED_CELLS:,} arms and points")
    methods = [too_large if left else ways[n].method for n, left in zip(way_of, (costs > 0) & ~assessed, strict=True)]
    repeats: dict[int, Replicates] = {}
    for number, way in ways.items():
        if cells := np.flatnonzero(assessed & (way_of == number)).tolist():
            # More samples leave a smaller error, which takes more classrooms to tell from chance.
            more = math.ceil(max(plan.factors.values(), default=1)) if (plan := plan_of(sources[number])) else 1
            enough = design.changed(seeds=seeds.head(max(more * ENOUGH_CLASSROOMS, len(seeds) // 50)))
            some = within_budget(enough, costs[assessed], least=more * FEWEST_CLASSROOMS)
            repeats |= way.replicates(result, some, cells, base, measure)
    return methods, repeats


class Perturbation(NamedTuple):
    method: Method
    repeats: int = 0
    """0 where the answers' error is not assessed."""
    table: Callable[[int], AnswerTable] | None = None
    jackknife: bool = False

    def replicates(
        self, result: Result, design: Design, cells: Sequence[int], baseline: int, measure: Measure | None = None
    ) -> dict[int, Replicates]:
        """Of each finding in these cells, by its row in the design's order of cell, condition and outcome."""
        if (table := self.table) is None:
            return {}

        def simulate(repeat: int) -> Simulated:
            return simulate_stored(result, design, table(repeat)).outcomes(cells, measure)

        again = on_few_threads(simulate, range(self.repeats))
        differences = np.delete([each.against(baseline) for each in again], baseline, axis=3).transpose(2, 3, 4, 0, 1)
        substituted = np.delete(np.sum([each.borrowed for each in again], axis=0), baseline, axis=1)
        conditions, outcomes = differences.shape[1:3]
        return {
            (cells[at] * conditions + condition) * outcomes + outcome: Replicates(
                differences[at, condition, outcome], self.jackknife, int(substituted[at, condition])
            )
            for at, condition, outcome in np.ndindex(differences.shape[:3])
        }


def perturbation(result: Result, source: AnswerSource) -> Perturbation:
    answer_index = internals(result).answer_index
    if isinstance(source, DeltaTable):
        return _redrawing(answer_index, source)
    return _jackknife(answer_index, source)


def _jackknife(answer_index: AnswerIndex, source: ModelSource) -> Perturbation:
    """A repeat leaves out a group of a bank's messages with all their samples, and else of each message's samples."""
    if isinstance(source.samples, SamplePlan):

        def without(group: int) -> AnswerTable:
            return dealt_answers(answer_index, lambda number: number % MOST_GROUPS != group)

        return Perturbation(Method(Coverage.ANSWERS), MOST_GROUPS, without, jackknife=True)
    own = {index: style for index, style in answer_index.requests.items() if style.source == source}
    ranks, banked = np.empty(0, np.int64), dict[str, int]()
    if own and source.bank:
        messages = own[min(own)].messages
        ranks = messages.shuffled_ranks(answer_index.chosen.get(min(own)))
        banked = {kind: int(ranks[numbers].max()) + 1 for kind, numbers in messages.banked.items()}
        ranks[[banked.get(kind) == 1 for kind in messages.types]] = -1
    drawn = {kind: count for kind, count in banked.items() if count > 1}
    samples = {} if source.samples == "fresh" else {k: n for k, n in source.samples.items() if k not in drawn}
    several = {kind: count for kind, count in samples.items() if count > 1}
    if not (several or drawn):
        if source.samples == "fresh":
            return Perturbation(Method(Coverage.INDEPENDENT))
        return Perturbation(_classrooms_only("one sample of each message cannot show the answers' error"))
    groups = min(MOST_GROUPS, *several.values(), *drawn.values())

    def table(group: int) -> AnswerTable:
        def keep(exchange: "Exchange") -> bool:
            kind = answer_index.requests[exchange.style].type_of(exchange.message)
            return exchange.sample % groups != group or kind not in several

        chosen = dict.fromkeys(own if drawn else (), (ranks < 0) | (ranks % groups != group))
        return stored_answers(answer_index.with_only(chosen), keep if several else None)

    but = ""
    if fixed := " and ".join(kind for kind in STUDY_MESSAGE_TYPES if drawn and kind not in drawn):
        but = f", with the words of {fixed} messages taken as fixed"
    if single := " and ".join(kind for kind in samples if kind not in several):
        both = f", with the words of {fixed} messages and the one sample of each {single} message taken as fixed"
        but = both if fixed else f", but for {single} messages, which have one sample"
    unit = "messages" if groups in drawn.values() else "samples"
    few = f"; wide, since {groups} {unit} say little of their own error" * (groups < FEW_REPEATS)
    method = Method(Coverage.BANK if drawn else Coverage.ANSWERS, tuple(filter(None, (but, few))))
    return Perturbation(method, groups, table, jackknife=True)


def _redrawing(answer_index: AnswerIndex, source: DeltaTable) -> Perturbation:
    cells = [cell for kinds in source.styles.values() for cell in kinds.values()]
    sds = np.array([cell.sds for cell in cells], float)
    measured = all(cell.n is not None for cell in cells) and not np.isnan(sds).all(axis=0).any()
    stored = stored_answers(answer_index)
    if not measured and not np.ptp(answer_index.drawn.reshape(-1, ROWS, sds.shape[1]), axis=1).any():
        return Perturbation(_classrooms_only("the table of deltas lacks n or SDs"))
    # For a cell of one answer, which has no SD of its own.
    typical = np.sqrt(np.nanmean(sds**2, axis=0)) if measured else None

    def table(repeat: int) -> AnswerTable:
        deltas = stored.deltas.copy()
        for index, (own, style) in enumerate(answer_index.styles):
            if own == source:
                # Seeded by the style's name, so that its interval does not depend on which other styles were run.
                generator, kinds = np.random.default_rng([repeat, *style.encode()]), source.styles[style]
                if typical is not None:
                    kinds = {kind: _redrawn(cell, typical, generator) for kind, cell in sorted(kinds.items())}
                redrawn = DeltaTable(kind="table", styles={style: kinds})
                drawn = np.concatenate([redrawn.draw(style, kind) for kind in MESSAGE_TYPES])
                first = stored.cells[index]["first"].min()
                deltas[first : first + len(drawn), : drawn.shape[1]] = _with_error_of_draws(drawn, generator)
        return stored._replace(deltas=deltas)

    return Perturbation(Method(Coverage.TABLE_MEANS if measured else Coverage.TABLE_DRAWS), REDRAWS, table)


def _with_error_of_draws(drawn: Array, generator: np.random.Generator) -> Array:
    """Every run reads the same ROWS draws of a cell, whose own mean misses the cell's, however large n is.

    Each cell is shifted by such an error (a multiplier bootstrap). New draws would add far more chance to a repeat.
    """
    cells = drawn.reshape(-1, ROWS, drawn.shape[1])
    errors = (cells - cells.mean(axis=1, keepdims=True)) * generator.normal(size=(len(cells), ROWS, 1))
    shifted: Array = (cells + errors.mean(axis=1, keepdims=True)).reshape(drawn.shape)
    return shifted


def _redrawn(cell: DeltaStats, typical: Array, generator: np.random.Generator) -> DeltaStats:
    sds = np.array(cell.sds, float)
    errors = np.where(np.isnan(sds), typical, sds) / np.sqrt(cell.n or 1)
    return cell.model_copy(update={"means": tuple(generator.normal(cell.means, errors).tolist())})
