"""Who is affected most: each condition's effect on groups of students, or with some of a bank's messages."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fastsim.analysis.arguments import Source, chosen_baseline, named, opened
from fastsim.analysis.differences import cell_columns, simulated_rows
from fastsim.analysis.intervals import Coverage, invalid_runs, no_interval, perturbation, with_answers_error
from fastsim.answers.bank import TAGS
from fastsim.answers.sources import ModelSource
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.traits import trait_values
from fastsim.errors import InputError, quoted
from fastsim.execution.batch import Batch
from fastsim.execution.resimulate import (
    Measure,
    judged_outcomes,
    mean_of_known,
    simulate_stored,
    within_budget,
)
from fastsim.files.validation import choose
from fastsim.findings.blocks import Blocks, Text, table_of
from fastsim.model.arrays import NOBODY, Array
from fastsim.model.schema import SCORED, STUDENT_COLUMNS, VARIABLES
from fastsim.results.findings import shown_differences
from fastsim.results.result import Result, design_of, internals

MAX_CELLS, MAX_GROUPS, MOST_VALUES = 100, 60, 6
OUTCOMES = (*SCORED, "absent_share")


def _roster_columns(design: Design, arm: str) -> dict[str, Any]:
    if (roster := design.roster_of(arm)) is None:
        return {}
    first = dict(zip(VARIABLES, zip(*roster.values, strict=True), strict=False))
    given = {name: values for name, values in first.items() if set(values) != {None}}
    return {"student": roster.students, **given, **roster.columns, **roster.labels}


def _values(design: Design, by: str, arm: str, seeds: Array, students: int) -> Array:
    """[seed, student] of numbers or texts, and None where the roster has a blank."""
    if by in design.traits:
        return trait_values(by, design.traits[by], design.roster_of(arm), seeds, students)
    column = _roster_columns(design, arm).get(by, [None] * students)
    return np.broadcast_to(np.array(column, object), (len(seeds), students))


class _Groups:
    """Each of a few values, or else the thirds of many numbers."""

    def __init__(self, design: Design, by: str) -> None:
        self.design, self.by, self.outcomes = design, by, [*OUTCOMES, *design.own_outcomes]
        seeds = design.seeds.at(range(len(design.seeds) if by in design.traits else 1))
        each = (_values(design, by, arm, seeds, max(design.values_of(arm, "students"))) for arm in design.arms)
        every = [value for values in each for value in values.ravel().tolist()]
        known = [value for value in every if value is not None]
        self.cuts = None
        if len(set(known)) > MOST_VALUES and not any(isinstance(value, str) for value in known):
            self.cuts = np.unique(np.quantile(known, [1 / 3, 2 / 3], method="lower"))
            between = (f"{low:.3g} to {high:.3g}" for low, high in pairwise(self.cuts))
            self.names = [f"up to {self.cuts[0]:.3g}", *between, f"above {self.cuts[-1]:.3g}"]
        else:
            ordered = dict.fromkeys(known) if by == "student" else sorted(set(known), key=lambda v: (type(v) is str, v))
            self.places = {value: place for place, value in enumerate(ordered)}
            self.names = [value if isinstance(value, str) else f"{value:g}" for value in ordered]
        if None in every:
            self.names.append("not given")

    def _of(self, values: Array) -> Array:
        """Each student's place in `names`. Those with no value come last."""
        if self.cuts is None:
            return np.asarray(np.vectorize(lambda value: self.places.get(value, NOBODY))(values) % len(self.names))
        numbers = values.astype(float)
        return np.where(np.isnan(numbers), len(self.names) - 1, np.searchsorted(self.cuts, numbers))

    def measure(self, batch: Batch) -> Array:
        """[group and outcome, run]: the mean over the group's students, or NaN if the class has none.

        All groups then follow once more, less the first. So a contrast is taken within each classroom.
        """
        means = np.empty((len(self.names), len(self.outcomes), len(batch.at.seed)))
        own = [len(STUDENT_COLUMNS) + self.design.extension.outcomes.index(name) for name in self.design.own_outcomes]
        for piece in batch.pieces:
            last = piece.output.students[:, :, 0]
            outcomes = np.stack([*last[: len(SCORED)], 1 - last[STUDENT_COLUMNS.index("attending")], *last[own]])
            seeds, places = np.unique(piece.runs["seed"], return_inverse=True)
            groups = self._of(_values(self.design, self.by, piece.arm, seeds, last.shape[2]))[places]
            for group in range(len(self.names)):
                means[group][:, piece.positions] = mean_of_known(np.where(groups == group, outcomes, np.nan), 2)
        return np.concatenate([means, means - means[0]]).reshape(-1, len(batch.at.seed))


def split(result: Source, *, by: str, baseline: str = BASELINE) -> pl.DataFrame:
    """Each condition's last-day difference from the baseline for each group of students, with its 95% interval.

    There is a row for each arm, point, condition, group and outcome, with columns as in `intervals`. `absent_share` is
    the share of the group that is absent, and a rule's count is per student. `contrast` is the group's difference less
    the first group's, with the interval from `contrast_low` to `contrast_high`. The first classrooms, up to 2,000, are
    simulated again. It calls no model. For a figure, give `by` to `report`.

    Args:
        result: A result, or its folder.
        by: A trait, or a column of the roster. Numbers with more than six values are cut into thirds. Or "tag",
            or another column of a bank of messages: a group is then the whole class when it sends only such messages.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> traits = {"shy": {"chance": 0.3, "shifts": {"chat.probability": -0.2}}}
    >>> result = fastsim.sweep({"seeds": {"count": 5}, "conditions": ["none", "blaming"], "traits": traits})
    >>> fastsim.split(result, by="shy").filter(outcome="stress")["group"].to_list()
    ['0', '1']
    """
    result = opened(result)
    design, baseline = design_of(result), chosen_baseline(result, baseline)
    known = dict.fromkeys([*design.traits, *(name for arm in design.arms for name in _roster_columns(design, arm))])
    banks = [source.bank for source in design.model_sources if source.bank]
    of_bank = {name: name for bank in banks for name in bank.columns}
    of_bank = ({"tag": TAGS} if TAGS in of_bank else {}) | of_bank
    if not known | of_bank:
        raise InputError(
            f"{named(result)}: this design has no roster, [traits] or tagged messages, so nothing to split by."
        )
    if design.cells > MAX_CELLS or len(design.conditions) < 2:
        raise InputError(f"{named(result)}: a split needs two conditions, and at most {MAX_CELLS} arms and points.")
    some = within_budget(design, design.cells)
    try:
        name = choose(by, known | of_bank, what="trait or column", source=named(result))
    except InputError as error:
        keep = f" To store a roster's column, run the same command again with --roster-keep {quoted(by)}."
        raise InputError(f"{error}{keep * ('student' in known)}") from None
    groups = _Groups(some, name) if name in known else None
    if groups:
        names = groups.names
    else:
        tagged = [bank for bank in banks if of_bank[name] in bank.columns]
        names = sorted({value for bank in tagged for values in bank.values(of_bank[name]) for value in values})
    if len(names) > MAX_GROUPS:
        raise InputError(f'{named(result)}: "{by}" makes {len(names):,} groups, and the limit is {MAX_GROUPS}.')
    if groups:
        rows = _rows(result, some, baseline, names * 2, groups.outcomes, groups.measure)
        is_own = pl.int_range(pl.len()) // (len(names) * len(groups.outcomes)) % 2 == 0
        return _with_contrasts(rows.filter(is_own), rows.filter(~is_own))
    outcomes = judged_outcomes(design)
    rows = pl.concat(
        _of_few_messages(_rows(part, some, baseline, [value], outcomes), part).with_row_index()
        for value, part in _by_value(result, of_bank[name], names)
    )
    rows = rows.sort(pl.col("index") // len(outcomes), maintain_order=True)
    # The two errors are added as if independent. That errs on the wide side, since both rest on the same classrooms.
    difference, margin = pl.col("difference"), pl.col("high") - pl.col("difference")
    gap, both = difference - difference.first().over("index"), (margin**2 + margin.first().over("index") ** 2).sqrt()
    return _with_contrasts(rows.drop("index"), rows.select(difference=gap, low=gap - both, high=gap + both))


def _with_contrasts(rows: pl.DataFrame, contrasts: pl.DataFrame) -> pl.DataFrame:
    contrasts = contrasts.select(contrast="difference", contrast_low="low", contrast_high="high")
    return rows.hstack(contrasts.select(pl.when(rows["group"] != rows["group"][0]).then(pl.all())))


def contrasts_in(found: pl.DataFrame) -> pl.DataFrame:
    """The rows of a `split` but the first group's, with the contrast as their `difference`, `low` and `high`."""
    others = found.filter(pl.col("group") != found["group"][0])
    return others.with_columns(difference="contrast", low="contrast_low", high="contrast_high")


def split_blocks(found: pl.DataFrame, by: str, baseline: str) -> Blocks:
    keys = [name for name in ("arm", "point", "condition", "group") if name in found]
    wide = shown_differences(found, *keys)
    methods = found.group_by("method", maintain_order=True).agg((pl.col("coverage") == Coverage.NONE).all())
    marks = {method: f"[{at}] " * (len(methods) > 1) for at, method in enumerate(methods["method"], start=1)}
    if len(methods) > 1:
        own = pl.col("method").replace_strict(marks).unique(maintain_order=True).str.join("")
        wide = wide.with_columns(found.group_by(keys, maintain_order=True).agg(note=own)["note"])
    caption = f"Difference from {baseline} by {by}, with its 95% interval."
    yield from table_of("split", wide, caption, pl.exclude("arm", "point"))
    if found["contrast"].count():
        caption = f"Each group's difference less that of the group {quoted(found['group'][0])}, with its 95% interval."
        yield from table_of(
            "contrasts", shown_differences(contrasts_in(found), *keys), caption, pl.exclude("arm", "point")
        )
    yield from invalid_runs(found)
    for method, has_none in methods.rows():
        words = method[0].upper() + method[1:] if has_none else f"Intervals: {method}"
        yield Text(f"{marks[method]}{words}.")


def _by_value(result: Result, column: str, names: Sequence[str]) -> Iterator[tuple[str, Result]]:
    """For each value, the result with answers in which only messages of that value are drawn.

    A type that has no such message keeps all of its own.
    """
    stored = internals(result)
    for value in names:
        chosen = {}
        for index, style in stored.answer_index.requests.items():
            if (bank := style.source.bank) and column in bank.columns:
                has = np.array([*(value in values for values in bank.values(column)), False])[style.messages.rows]
                for group in style.messages.groups():
                    has[group] |= not has[group].any()
                chosen[index] = has
        part = Result(stored.store, answer_index=stored.answer_index.with_only(chosen))
        internals(part).design = stored.design
        yield value, part


def _of_few_messages(rows: pl.DataFrame, part: Result) -> pl.DataFrame:
    """With one message of each type, nothing shows how others with that tag would differ."""
    arms = [
        name
        for name, arm in design_of(part).arms.items()
        if isinstance(arm.source, ModelSource) and perturbation(part, arm.source).method.coverage != Coverage.BANK
    ]
    single = pl.col("arm").is_in(arms) & pl.col("difference").is_not_null() & (pl.col("pairs") > 1)
    none = no_interval("one message of each type cannot show how such messages vary")
    return rows.with_columns(pl.when(~single).then(pl.col("low", "high")), *none.columns(single))


def _rows(
    result: Result,
    some: Design,
    baseline: str,
    groups: Sequence[str],
    outcomes: Sequence[str],
    measure: Measure | None = None,
) -> pl.DataFrame:
    """Of the classrooms in `some`."""
    design = design_of(result)
    cells, keys = range(design.cells), ["arm", "condition", *cell_columns(design)[1:], *design.varied]
    simulated = simulate_stored(result, some).outcomes(cells, measure)
    rows = simulated_rows(design, cells, simulated, baseline, [*outcomes] * len(groups))
    rows = rows.with_columns(group=np.resize(np.repeat(groups, len(outcomes)), len(rows)))
    rows, _ = with_answers_error(rows, result, baseline, some.seeds, measure)
    students = max(count for arm in design.arms for count in design.values_of(arm, "students"))
    scales = dict.fromkeys((*OUTCOMES, *design.variables), 1.0) | {"absent": float(students)}
    scale = pl.col("outcome").replace_strict(scales, default=np.inf)
    too_wide = pl.col("high") - pl.col("difference") > scale
    notes = {
        "; some consultations took another message's answer": pl.col("borrowed") > 0,
        "; none is given where its margin would exceed the outcome's whole scale": too_wide.any().over(*keys, "group"),
    }
    method = pl.concat_str("method", *(pl.when(on).then(pl.lit(note)) for note, on in notes.items()), ignore_nulls=True)
    shown = ("group", "outcome", "pairs", "difference", "low", "high", "coverage", "method", "invalid_runs")
    coverage = pl.when(too_wide).then(pl.lit(Coverage.NONE)).otherwise("coverage")
    rows = rows.with_columns(pl.when(~too_wide).then(pl.col("low", "high")), coverage=coverage, method=method)
    return rows.select(*keys, *shown)
