"""The page of a comparison: its findings in sentences and in a figure, before its own tables."""

import polars as pl

from fastsim.analysis.compare import Comparison, evaluators
from fastsim.analysis.survival import scale_and_order, sentences, tally
from fastsim.findings.blocks import Block, Chart, Text
from fastsim.findings.formatting import counted
from fastsim.reports.data import MOST_CONDITIONS, Subject
from fastsim.reports.figures import outcomes_to_draw, side_by_side

TITLE = "Which findings survive a change of evaluator"
_FIGURE_TITLE = "Difference from the baseline, with its 95% interval. Filled marks keep their direction"
_MOST_SOURCES = 6


def survival_chart(rows: pl.DataFrame, baseline: str, about: str = "") -> Chart:
    """Of one cell's `judged` rows. `about` goes into the caption."""
    sources, conditions = (rows[name].unique(maintain_order=True).to_list() for name in ("source", "condition"))
    drawn = rows.filter(
        pl.col("outcome").is_in(outcomes_to_draw(rows)),
        pl.col("source").is_in(sources[:_MOST_SOURCES]),
        pl.col("condition").is_in(conditions[:MOST_CONDITIONS]),
    )
    marks = {"name": "condition", "series": "source", "value": "difference"}
    hollow = ~pl.col("verdict").is_in(["holds", "direction"])
    drawn = drawn.select("outcome", "low", "high", "verdict", **marks, hollow=hollow)
    caption = (
        f"Each difference from {baseline} under each source of scores, with its 95% interval. "
        f"Filled marks are findings whose direction holds under all, and hollow ones are the others.{about}"
    )
    if len(sources) > _MOST_SOURCES or len(conditions) > MOST_CONDITIONS:
        caption += f" Up to {_MOST_SOURCES} sources and {MOST_CONDITIONS} conditions are drawn."
    return Chart("survival", side_by_side(drawn, signed=True, title=_FIGURE_TITLE), caption)


def sections(found: Comparison) -> tuple[Subject, dict[str, list[Block]]]:
    survival = found.survival
    folders, conditions = (survival[name].unique(maintain_order=True).to_list() for name in ("folder", "condition"))
    subject = Subject([counted(len(folders), "folder"), counted(len(conditions), "condition")], conditions)
    if survival.is_empty():
        return subject, {"Findings": list(found.blocks())}
    cell = {name: survival[name][0] for name in ("arm", "point") if name in survival}
    first_cell = survival.filter(**cell)
    about = f" {evaluators(found)}" + " This is the first arm and point." * (len(first_cell) < len(survival))
    opening: list[Block] = [
        *(Text(text, warning=True) for text in found.warnings),
        sentences(first_cell.filter(pl.col("condition").is_in(conditions[:MOST_CONDITIONS]))),
        *map(Text, (tally(survival), *scale_and_order(survival))),
    ]
    rest = [block for block in found.blocks() if not (isinstance(block, Text) and block in opening)]
    chart = survival_chart(first_cell, found.baseline, about)
    return subject, {"Findings": opening, "Each finding under each evaluator": [chart, *rest]}
