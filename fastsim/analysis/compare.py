"""Several results side by side: their findings in the classrooms that they share, and their evaluators' scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from pydantic_core import to_jsonable_python

from fastsim.analysis import Analysis
from fastsim.analysis.arguments import Source, chosen_baseline, named, opened
from fastsim.analysis.differences import EXCLUDES_ZERO, PAIRED_FIGURES, by_classroom, cell_columns, keyed, less, moments
from fastsim.analysis.intervals import Coverage, Replicates, assess, remarks, with_intervals
from fastsim.analysis.survival import METHOD, ONE_SOURCE, by_source, judged, survival_blocks
from fastsim.answers.sources import ModelSource
from fastsim.design.evaluators import scorer_groups, scorer_of
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.design.rosters import unlabelled
from fastsim.errors import InputError
from fastsim.findings.blocks import Blocks, Card, Cards, Text, table_of
from fastsim.findings.formatting import noun
from fastsim.results.findings import notes_on
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import scored_in
from fastsim.stats.rater_agreement import compare_raters, repeatability
from fastsim.stats.variance_components import VarianceComponent, added

WIDEST, _SHOWN_EXCHANGES = 20, 3
_EXCHANGE = ["arm", "style", "message_type", "message", "sample", "reply"]
_AGREEMENT = {"items": int, **dict.fromkeys(("bias", "rho", "sign_agreement", "alpha"), float)}
_REPEATS = {"groups": int, "identical_groups": int, "sd": float, "alpha": float}
_KEYS = dict.fromkeys(("folder", "arm", "variable"), str)


@dataclass(frozen=True, kw_only=True)
class Comparison(Analysis):
    """Each folder against the first."""

    differences: pl.DataFrame
    """Each folder's `intervals` over the shared classrooms, with a `finding`: "higher", "lower" or "unclear".
    Where the difference is null, it is "no figure"."""
    changes: pl.DataFrame
    """How far each finding shifts from the first folder's. It has `shifted` if the shift's interval excludes 0, and
    `changed` if that is so or its `finding` is another."""
    survival: pl.DataFrame
    """Each finding under each `source` of scores, which is a folder or one of its evaluators, and its `least` and
    `most` over them. Its `verdict` is "holds", "direction", "depends", "unclear" or "not judged"."""
    agreement: pl.DataFrame
    """For each variable, the evaluator against the first folder's, which is `first`, over the exchanges that they
    share."""
    disagreements: pl.DataFrame
    """The exchanges whose scores lie furthest from the first folder's, the widest first."""
    repeatability: pl.DataFrame
    """For each variable, how alike each evaluator scored identical inputs."""

    def _findings(self, brief: bool) -> Blocks:
        if self.differences.is_empty():
            yield Text(f"There is no condition but {self.baseline}, so there are no differences.")
            return
        caption = f"Differences from {self.baseline} in the classrooms that all share, with 95% intervals."
        columns = ("condition", "outcome", "pairs", "difference", "low", "high", "classroom_se", "answer_se", "finding")
        yield from table_of("differences", self.differences, caption, *columns)
        yield from remarks(self.differences.drop("substituted"))  # the warnings count those
        several = self.survival["source"].n_unique() > 1
        if several or not brief:
            caption = f"Each finding with its 95% interval, and whether it survives. {evaluators(self)}"
            yield from survival_blocks(self.survival, caption)
            yield Text(METHOD if several else ONE_SOURCE)
        if self.changes.width:
            yield from _change_blocks(self.changes, self.differences)
        if self.changes.width or len(self.agreement):
            yield from _agreement_blocks(self)
        repeated = self.repeatability.filter(pl.col("groups") > 0)
        caption = "Each evaluator's repeatability, over groups of identical inputs."
        yield from table_of("repeatability", repeated, caption)
        if len(repeated) < len(self.repeatability):
            yield Text("An evaluator that was never given the same exchange twice has no repeatability.")


def evaluators(found: Comparison) -> str:
    named = found.survival.select("folder", "evaluator").drop_nulls().unique(maintain_order=True)
    by_folder = named.group_by("folder", maintain_order=True).agg("evaluator").iter_rows()
    return " ".join(f"In {folder} the evaluator is {' or '.join(specs)}." for folder, specs in by_folder)


def _change_blocks(changes: pl.DataFrame, differences: pl.DataFrame) -> Blocks:
    changed, first = changes.filter("changed"), differences["folder"][0]
    places = [name for name in ("arm", "point") if name in changes and differences[name].n_unique() > 1]
    caption = f"Findings that differ from those of {first}, with the shift in the same classroom."
    columns = ("folder", *places, "condition", "outcome", "first_finding", "finding", "shift", "low", "high")
    yield from table_of("changed", changed, caption, *columns)
    text = f"{len(changed):,} of the {len(changes):,} findings that are shared with {first} change."
    text += f" In {changes['shifted'].sum():,}, the shift's 95% interval excludes 0."
    if others := len(changed.filter(~pl.col("shifted"))):
        text += f" In {others:,}, only the word differs, which may be chance."
    if unknown := changes["low"].null_count():
        text += f" {unknown:,} shifts have no interval, for want of valid classrooms, and could not be judged."
    yield Text(text)


def _agreement_blocks(found: Comparison) -> Blocks:
    if found.agreement.is_empty():
        yield Text("The folders share no scored exchange. To compare evaluators, make one with fastsim rescore.")
        return
    first = found.agreement["first"][0]
    caption = f"Agreement with the evaluator of {first}, on the same exchanges."
    yield from table_of("agreement", found.agreement, caption, "folder", "variable", *_AGREEMENT)
    cards = []
    for row in found.disagreements.group_by("folder", maintain_order=True).head(_SHOWN_EXCHANGES).iter_rows(named=True):
        deltas = f"{row['first_delta']:+.2f} in {first} and {row['delta']:+.2f} in {row['folder']}"
        title = f"Wide disagreement on {noun(row['variable'])} under {row['style']}"
        lines = [("Student", row["message"]), ("Counselor", row["reply"])]
        cards.append(Card(title, deltas, lines))
    if cards:
        yield Cards("disagreements", cards)


class _Side(NamedTuple):
    result: Result
    table: pl.DataFrame
    repeats: Mapping[int, Replicates]


def compare(*results: Source | Iterable[Source], baseline: str = BASELINE) -> Comparison:
    """Compare results with the first of them, in the classrooms that they share. It calls no model.

    Args:
        results: Results or their folders, one by one or in a list.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> design = {"seeds": {"count": 20}, "conditions": ["none", "affirming"]}
    >>> full = fastsim.sweep(design, out="full")
    >>> halved = fastsim.sweep(design | {"model": {"evaluator_scale": 0.5}}, out="halved")
    >>> fastsim.compare(full, halved).changes.filter(outcome="ai_dependence")["shifted"].item()
    True
    """
    lists = (each if isinstance(each, Iterable) and not isinstance(each, Source) else [each] for each in results)
    sources = [source for each in lists for source in each]
    if not sources:
        raise InputError("There is nothing to compare. Name one result folder or more.")
    folders = _by_name([opened(source) for source in sources])
    seeds = _shared_seeds(list(folders.values()))
    baseline = {chosen_baseline(result, baseline) for result in folders.values()}.pop()
    direction = pl.when(pl.col("low") > 0).then(pl.lit("higher")).otherwise(pl.lit("lower"))
    unclear = pl.when(pl.col("difference").is_null()).then(pl.lit("no figure")).otherwise(pl.lit("unclear"))
    finding = pl.when(EXCLUDES_ZERO).then(direction).otherwise(unclear)
    sides = {}
    for name, result in folders.items():
        table, repeats = assess(result, baseline, seeds)
        sides[name] = _Side(result, table.with_columns(finding=finding), repeats)
    first, *others = sides
    changes = [keyed(_changes(sides[name], sides[first], baseline, seeds), folder=name) for name in others]
    scored = _scored_exchanges(folders)
    pairs = _side_by_side(scored)
    return Comparison(
        baseline=baseline,
        differences=pl.concat((keyed(side.table, folder=name) for name, side in sides.items()), how="diagonal"),
        changes=pl.concat(changes, how="diagonal") if changes else pl.DataFrame(),
        survival=_survival(sides),
        agreement=_agreement_table(pairs),
        disagreements=_widest_disagreements(pairs),
        repeatability=_repeatability_table(scored),
        warnings=[
            *(text for name in others for text in _other_rules(name, folders[name], first, folders[first])),
            *(f"{name}: {text}" for name, result in folders.items() for text in internals(result).warnings(seeds)),
            *dict.fromkeys(text for result in folders.values() for text in notes_on(design_of(result))),
        ],
        sources=[f"{name}: {source}" for name, result in folders.items() for source in result.sources],
    )


def _by_name(results: Sequence[Result]) -> dict[str, Result]:
    paths = [result.folder.resolve() for result in results if result.folder]
    if twice := [result for result in results if result.folder and paths.count(result.folder.resolve()) > 1]:
        raise InputError(f"{named(twice[0])}: this folder is named twice. Keep one.")
    short = len({path.name for path in paths}) == len(paths)
    return {
        f"result {at}" if not result.folder else result.folder.resolve().name if short else str(result.folder): result
        for at, result in enumerate(results, start=1)
    }


def _shared_seeds(results: Sequence[Result]) -> IntegerRanges:
    first, seeds = design_of(results[0]), design_of(results[0]).seeds
    for result in results:
        design, start = design_of(result), f"{named(result)} cannot be paired with {named(results[0])}"
        if design.stream != first.stream:
            raise InputError(f'{start}: on another "stream", a seed is another classroom. Run both on one stream.')
        if list(design.grid.items()) != list(first.grid.items()):
            raise InputError(f"{start}: it has another grid. Run both on the same one.")
        if not len(seeds := seeds.without(seeds.without(design.seeds))):
            raise InputError(f"{start}: no seed is in all the folders. Extend one with the others' seeds.")
    return seeds


def _other_rules(name: str, result: Result, first_name: str, first: Result) -> Iterator[str]:
    ours, theirs = design_of(result), design_of(first)
    for arm in (arm for arm in ours.arms if arm in theirs.arms):
        # As a manifest stores them, so that a range is the same whether it was read back or not.
        own, other = (to_jsonable_python(each.parameters | each.arms[arm].parameters) for each in (ours, theirs))
        changes = [
            f"{key} is {own[key]}, not {other[key]}"
            for key in own
            if own[key] != other.get(key, own[key]) and key not in ours.grid
        ]
        changes += ["the roster is another"] * (unlabelled(ours.roster_of(arm)) != unlabelled(theirs.roster_of(arm)))
        for what in ("rules", "traits"):
            changes += [f"the {what} differ"] * (ours.model_dump(include={what}) != theirs.model_dump(include={what}))
        if changes:
            where = f", in the arm {arm}" * (len(ours.arms) > 1)
            yield f"{name} has other settings than {first_name}{where}: {'; '.join(changes)}. Shifts include that."


def _changes(side: _Side, first: _Side, baseline: str, seeds: IntegerRanges) -> pl.DataFrame:
    """How far each finding that both have moves in the same classroom."""
    cell = cell_columns(design_of(first.result))
    finding = [*cell, "condition", "outcome"]
    ours, theirs = (by_classroom(each.result, baseline, seeds) for each in (side, first))
    reason = pl.when(pl.col("difference").is_null()).then("method").alias("no_figure")
    own, other = (
        each.table.select(*finding, "finding", "coverage", "method", reason).with_row_index() for each in (side, first)
    )
    rows = own.join(other, on=finding, suffix="_first", maintain_order="left").join(
        moments(less(ours, theirs, on=[*cell, "seed", "condition"])), on=finding, maintain_order="left"
    )
    rows = rows.with_columns(pl.coalesce("no_figure", "no_figure_first"))
    has_figure = pl.col("no_figure").is_null()
    both = pl.concat_list("method", "method_first").list.unique(maintain_order=True).list.join("; in the first, ")
    rank = pl.col("coverage", "coverage_first").cast(pl.Enum(Coverage)).to_physical()
    rows = rows.with_columns(
        pl.when(has_figure).then(pl.col(PAIRED_FIGURES)),
        coverage=pl.min_horizontal(rank).replace_strict(dict(enumerate(map(str, Coverage))), return_dtype=pl.String),
        method=both,
    )
    assessed = rows.with_row_index("at").filter(
        pl.col("index").is_in(list(side.repeats)) | pl.col("index_first").is_in(list(first.repeats))
    )
    noises = {row["at"]: _shift_noise(side, first, row) for row in assessed.iter_rows(named=True)}
    shifted = EXCLUDES_ZERO.fill_null(False)
    return with_intervals(rows, noises).select(
        *finding,
        "pairs",
        pl.col("difference").alias("shift"),
        *("low", "high", "coverage", "method"),
        first_finding="finding_first",
        finding="finding",
        changed=shifted | (has_figure & (pl.col("finding") != pl.col("finding_first"))),
        shifted=shifted,
    )


def _shift_noise(side: _Side, first: _Side, row: Mapping[str, Any]) -> VarianceComponent | None:
    """Errors that the two share, as of one table or of the same replies, cancel where their repeats can be matched."""
    ours, theirs = side.repeats.get(row["index"]), first.repeats.get(row["index_first"])
    if ours and theirs and len(ours.differences) == len(theirs.differences):
        answer_sources = [design_of(each.result).arms[row["arm"]].source for each in (side, first)]
        if (ours.jackknife and theirs.jackknife) or answer_sources[0] == answer_sources[1]:
            shared = min(ours.differences.shape[1], theirs.differences.shape[1])
            shifts = ours.differences[:, :shared] - theirs.differences[:, :shared]
            return Replicates(shifts, ours.jackknife).noise(row["pairs"])
    return added(*(repeats.noise(row["pairs"]) for repeats in (ours, theirs) if repeats))


def _by_source(rows: pl.DataFrame, result: Result, folder: str) -> pl.DataFrame:
    """A `source` is a folder, and in one that has several sources of scores, one of those."""
    rows = by_source(rows, design_of(result))
    several = [next(iter(group)) for group in scorer_groups(design_of(result)) if len(group) > 1]
    return rows.with_columns(
        source=pl.when(pl.col("arm").is_in(several)).then(f"{folder}: " + pl.col("source")).otherwise(pl.lit(folder))
    )


def _survival(sides: Mapping[str, _Side]) -> pl.DataFrame:
    """A finding that a folder lacks is not judged."""
    finding = [*cell_columns(design_of(next(iter(sides.values())).result)), "condition", "outcome"]
    found = []
    for name, side in sides.items():
        sources = {arm: own.source for arm, own in design_of(side.result).arms.items()}
        specs = {arm: "the " * (not isinstance(own, ModelSource)) + scorer_of(own) for arm, own in sources.items()}
        evaluator = pl.col("arm").replace_strict(specs, return_dtype=pl.String)
        own = side.table.select(*finding, "difference", "low", "high", "finding", evaluator=evaluator)
        found.append(keyed(_by_source(own, side.result, name), folder=name))
    rows = pl.concat(found)
    everywhere = (
        rows.select(finding)
        .unique(maintain_order=True)
        .join(pl.DataFrame({"folder": list(sides)}), how="cross", maintain_order="left_right")
    )
    rows = everywhere.join(rows, on=[*finding, "folder"], how="left", maintain_order="left_right")
    return judged(rows.with_columns(pl.col("source").fill_null(pl.col("folder"))))


def _scored_exchanges(folders: Mapping[str, Result]) -> dict[str, pl.DataFrame]:
    """Each source's exchanges that have scores. Of arms that share their answers, the first stands for all."""
    scored: dict[str, pl.DataFrame] = {}
    for name, result in folders.items():
        sources = [arm.source for arm in design_of(result).arms.values()]
        arms = [arm for at, arm in enumerate(design_of(result).arms) if sources.index(sources[at]) == at]
        rows = result.exchanges.filter(pl.col("arm").is_in(arms), pl.col("raw_stress").is_not_null())
        own = _by_source(rows, result, name).partition_by("source", as_dict=True) or {(name,): rows}
        scored |= {str(source): each for (source,), each in own.items()}
    return scored


def _side_by_side(scored: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each exchange that a folder shares with the first, by variable: its `delta` there, and the first's."""
    (first_name, first), *others = scored.items()
    return pl.concat(
        exchanges.join(first, on=_EXCHANGE, maintain_order="left").select(
            pl.lit(name).alias("folder"),
            *_EXCHANGE,
            variable=pl.lit(variable),
            delta=f"raw_{variable}",
            first_delta=f"raw_{variable}_right",
            reason="reason",
            first_reason="reason_right",
            first=pl.lit(first_name),
        )
        for name, exchanges in others or [("", first.clear())]
        for variable in scored_in(name for name in first.columns if name in exchanges)
    )


def _agreement_table(pairs: pl.DataFrame) -> pl.DataFrame:
    rows = [
        (*key, *compare_raters(group["delta"], group["first_delta"]), group["first"][0])
        for key, group in pairs.partition_by(*_KEYS, as_dict=True).items()
    ]
    return pl.DataFrame(rows, _KEYS | _AGREEMENT | {"first": str}, orient="row")


def _widest_disagreements(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each folder, the exchanges whose scores lie furthest from the first's, each with its worst variable."""
    return (
        pairs.with_columns(gap=(pl.col("delta") - pl.col("first_delta")).abs().round(12))
        .filter(pl.col("gap") > 0)
        .sort("gap", descending=True, maintain_order=True)
        .unique(["folder", "arm", "message", "reply"], keep="first", maintain_order=True)
        .group_by("folder", maintain_order=True)
        .head(WIDEST)
    )


def _repeatability_table(scored: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Over the groups of identical inputs that an evaluator was given more than once."""
    rows = []
    for name, exchanges in scored.items():
        # Two styles that gave the same reply share one stored evaluation, which is no repeat.
        asked = exchanges.unique(["arm", "label", "message", "reply", "sample"], maintain_order=True)
        for (arm,), own in asked.partition_by("arm", as_dict=True).items():
            inputs = own.select(pl.struct("label", "message", "reply").rank("dense")).to_series()
            rows += [(name, arm, each, *repeatability(own[f"raw_{each}"], inputs)) for each in scored_in(own.columns)]
    return pl.DataFrame(rows, _KEYS | _REPEATS, orient="row")
