"""Whether a finding survives a change of who scores: its verdict, and how the sources of scores differ."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import polars as pl

from fastsim.analysis.differences import EXCLUDES_ZERO
from fastsim.design.design import Design
from fastsim.design.evaluators import scorer_groups
from fastsim.findings.blocks import Blocks, Bullets, Table, Text
from fastsim.findings.formatting import BY_ACCESS, by_outcome, counted, listed, noun, range_of, with_margins
from fastsim.stats.paired_tests import TOLERANCE

ALIKE, ALIKE_IF_OVERLAPPING = 0.9, 0.75
"""A finding's sizes are alike if the smallest is at least this share of the largest."""
VERDICTS = {
    "holds": ("holds under all", "hold under all"),
    "direction": ("holds only in direction", "hold only in direction"),
    "depends": ("depends on who scores", "depend on who scores"),
    "unclear": ("is unclear", "are unclear"),
    "not judged": ("lacks an interval", "lack an interval"),
}
"""What is said of one finding with each verdict, and of several."""
METHOD = (
    "A finding holds in direction if its 95% interval lies on the same side of 0 under every source of scores. It "
    f"holds under all if its smallest size is also at least {ALIKE:.0%} of its largest, or "
    f"{ALIKE_IF_OVERLAPPING:.0%} where the intervals overlap. Any other finding depends on who scores if two of its "
    "intervals do not overlap, and is unclear if they all do."
)
ONE_SOURCE = "One source gave all the scores. The intervals leave out how another would differ, which is often more."
_GROUP = "^(nonuser|user)_"
_COUNTED = pl.col("outcome").str.replace(_GROUP, "") != "sociability"
"""A sweep's closing table has no room for sociability, and every count must be the same as there."""


def _finding_keys(rows: pl.DataFrame) -> list[str]:
    return [name for name in ("arm", "point", "condition", "outcome") if name in rows]


def by_source(rows: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Rows of each `arm`, with the `source` of its scores. Arms that differ only in that take the first one's name."""
    groups = list(scorer_groups(design))
    sources = {arm: scorer for group in groups for arm, scorer in group.items()}
    firsts = {arm: next(iter(group)) for group in groups for arm in group}
    arm = pl.col("arm")
    return rows.with_columns(
        source=arm.replace_strict(sources, return_dtype=pl.String),
        arm=arm.replace_strict(firsts, return_dtype=pl.String),
    )


def judged(rows: pl.DataFrame) -> pl.DataFrame:
    """Each source's findings, with the `least` and the `most` of each over the sources, and its `verdict`."""
    keys, difference = _finding_keys(rows), pl.col("difference")
    one_sign = EXCLUDES_ZERO.fill_null(False).all() & (difference.sign().n_unique() == 1)
    both_signs = difference.filter(EXCLUDES_ZERO).sign().n_unique() > 1
    apart = pl.max("low") > pl.min("high") + TOLERANCE
    alike = pl.when(apart).then(ALIKE).otherwise(ALIKE_IF_OVERLAPPING)
    verdict = (
        pl.when(pl.col("low").has_nulls() & ~both_signs)
        .then(pl.lit("not judged"))
        .when(one_sign & (difference.abs().min() >= alike * difference.abs().max()))
        .then(pl.lit("holds"))
        .when(one_sign)
        .then(pl.lit("direction"))
        .when(apart)
        .then(pl.lit("depends"))
        .otherwise(pl.lit("unclear"))
    )
    verdicts = rows.group_by(keys).agg(least=difference.min(), most=difference.max(), verdict=verdict)
    return rows.join(verdicts, on=keys, maintain_order="left")


def survival_blocks(rows: pl.DataFrame, caption: str, name: str = "survival") -> Blocks:
    """Of `judged` rows: each source's differences above their verdict, and what sets the sources apart."""
    outcome = pl.when(BY_ACCESS).then("outcome")
    who = outcome.str.extract(_GROUP).replace({"user": "users", "nonuser": "non-users"}).fill_null("all")
    worded = rows.with_columns(
        scores="source", who=who, outcome=outcome.str.replace(_GROUP, "").fill_null(pl.col("outcome"))
    )
    places = [key for key in ("arm", "point", "who") if key in worded and worded[key].n_unique() > 1]
    index, shown = [*places, "condition"], []
    for own in worded.partition_by(index):
        verdicts = own.unique("outcome", maintain_order=True).with_columns(scores=pl.lit("verdict"))
        texts = [*with_margins(own), *verdicts["verdict"]]
        shown.append(by_outcome(pl.concat([own, verdicts]), texts, *index, "scores"))
    yield Table(name, rows, caption, pl.concat(shown, how="diagonal"))
    yield from map(Text, (tally(rows), *scale_and_order(rows)))


def tally(rows: pl.DataFrame) -> str:
    verdicts = rows.filter(_COUNTED).unique(_finding_keys(rows))["verdict"]
    counts = [f"{n:,} {said[n > 1]}" for word, said in VERDICTS.items() if (n := int((verdicts == word).sum()))]
    text = f"Of {counted(len(verdicts), 'finding')}, {listed(counts)}."
    return text + " The counts leave out sociability, as a sweep's own table does." * bool(len(rows.remove(_COUNTED)))


def sentences(rows: pl.DataFrame) -> Bullets:
    """Of one cell's `judged` rows: each condition's findings by verdict, with their ranges over the sources."""
    items = []
    for (condition,), own in rows.partition_by("condition", as_dict=True).items():
        said = []
        for word, (meaning, _) in VERDICTS.items():
            findings = own.filter(verdict=word).partition_by("outcome", as_dict=True).items()
            if ranges := [f"{noun(outcome)} ({range_of(each)})" for (outcome,), each in findings]:
                said.append(f"{meaning.removeprefix('is ').capitalize()}: {listed(ranges)}.")
        items.append((condition, " ".join(said)))
    return Bullets(items)


def scale_and_order(rows: pl.DataFrame) -> Iterator[str]:
    """Each further source against the first: how large its differences are, and whether it ranks the conditions alike.

    An outcome's scale is the least-squares slope through 0, over the findings that are clear under the first.
    """
    panel = [key for key in _finding_keys(rows) if key != "condition"]
    sources = rows.filter(_COUNTED).drop_nulls("low").partition_by("source", as_dict=True)
    for (name,), own in list(sources.items())[1:]:
        (first_name,), first = next(iter(sources.items()))
        both = first.join(own, on=_finding_keys(rows), suffix="_other", maintain_order="left")
        slope = (pl.col("difference") * pl.col("difference_other")).sum() / (pl.col("difference") ** 2).sum()
        if len(slopes := both.filter(EXCLUDES_ZERO).group_by("outcome").agg(slope=slope)["slope"].sort()):
            ends = " to ".join(dict.fromkeys(f"{slopes[at]:z.1f}".replace("-", "−") for at in (0, -1)))
            yield f"Scale: under {name}, the differences are about {ends} times those under {first_name}."
        orders = {
            (key, pair): sign * other[pair]
            for key, cell in both.partition_by(panel, as_dict=True).items()
            for other in [_order(cell["condition", "low_other", "high_other"])]
            for pair, sign in _order(cell["condition", "low", "high"]).items()
            if pair in other
        }
        if orders:
            swapped = sum(sign < 0 for sign in orders.values())
            yield (
                f"Order: of {counted(len(orders), 'pair')} of conditions that both tell apart in an outcome, "
                f"{f'{swapped:,}' if swapped else 'none'} change{'s' * (swapped < 2)} places."
            )


def _order(intervals: pl.DataFrame) -> Mapping[tuple[str | None, str | None], int]:
    """1 or -1 for each pair of conditions whose intervals do not overlap. None is the baseline, which lies at 0."""
    pairs = combinations([(None, 0.0, 0.0), *intervals.iter_rows()], 2)
    return {(a[0], b[0]): 1 if a[1] > b[2] else -1 for a, b in pairs if a[1] > b[2] or b[1] > a[2]}
