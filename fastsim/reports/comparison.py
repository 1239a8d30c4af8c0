"""The page of a comparison: its findings in sentences and in a figure, before its own tables."""

import polars as pl

from fastsim.analysis.compare import VERDICTS, Comparison, evaluators, tally
from fastsim.findings.blocks import Block, Bullets, Chart, Text
from fastsim.findings.formatting import counted, listed, noun
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports.data import MOST_CONDITIONS, Subject
from fastsim.reports.figures import side_by_side

TITLE = "Which findings survive a change of evaluator"
_FIGURE_TITLE = "Difference from the baseline, with its 95% interval. Filled marks survive"
_MOST_FOLDERS = 6


def sections(found: Comparison) -> tuple[Subject, dict[str, list[Block]]]:
    survival = found.survival
    folders, conditions = (survival[name].unique(maintain_order=True).to_list() for name in ("folder", "condition"))
    subject = Subject([counted(len(folders), "folder"), counted(len(conditions), "condition")], conditions)
    if survival.is_empty():
        return subject, {"Findings": list(found.blocks())}
    cell = {name: survival[name][0] for name in ("arm", "point") if name in survival}
    first_cell = survival.filter(**cell).filter(pl.col("condition").is_in(conditions[:MOST_CONDITIONS]))
    sentences = []
    for (condition,), own in first_cell.filter(folder=folders[0]).partition_by("condition", as_dict=True).items():
        groups = ((word, [noun(name) for name in own.filter(verdict=word)["outcome"]]) for word in VERDICTS)
        sentences.append(
            (condition, " ".join(f"{word.capitalize()}: {listed(names)}." for word, names in groups if names))
        )
    drawn = first_cell.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), pl.col("folder").is_in(folders[:_MOST_FOLDERS]))
    marks = {"name": "condition", "series": "folder", "value": "difference"}
    drawn = drawn.select("outcome", "low", "high", "verdict", **marks, hollow=pl.col("verdict") != "survives")
    caption = (
        f"Each difference from {found.baseline} in each folder, with its 95% interval. {evaluators(found)} "
        "Filled marks are findings that survive, and hollow ones do not."
    )
    if len(first_cell) < len(survival) or len(folders) > _MOST_FOLDERS:
        caption += (
            f" This is the first arm and point, in up to {_MOST_FOLDERS} folders and {MOST_CONDITIONS} conditions."
        )
    opening: list[Block] = [
        *(Text(text, warning=True) for text in found.warnings),
        Bullets(sentences),
        Text(tally(found)),
    ]
    rest = [block for block in found.blocks() if not (isinstance(block, Text) and block in opening)]
    chart = Chart("survival", side_by_side(drawn, signed=True, title=_FIGURE_TITLE), caption)
    return subject, {"Findings": opening, "Each finding under each evaluator": [chart, *rest]}
