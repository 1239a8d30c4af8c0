"""The page of a comparison: each finding under each evaluator, and whether it survives."""

from typing import TYPE_CHECKING

import polars as pl

from fastsim.findings.blocks import Block, Bullets, Chart, Table, Text
from fastsim.findings.formatting import OUTCOME_LABEL, counted, listed, noun, numbers
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports.data import MOST_CONDITIONS, Subject
from fastsim.reports.figures import side_by_side

if TYPE_CHECKING:
    from fastsim.analysis.compare import Comparison

TITLE = "Which findings survive a change of evaluator"
VERDICTS = {
    "survives": "clear and of one sign in every folder",
    "reverses": "clearly higher in one folder and clearly lower in another",
    "depends": "clear in some folders only",
    "never clear": "clear in none",
    "not judged": "without an interval in some folder",
}
_FIGURE_TITLE = "Difference from the baseline, with its 95% interval. Filled marks survive"
_MOST_FOLDERS = 6


def survival_table(survival: pl.DataFrame) -> pl.DataFrame:
    """A row for each finding, with a column of text for each folder."""
    figures = (numbers(survival, name) for name in ("difference", "low", "high"))
    cell = [name for name in ("arm", "point") if name in survival and survival[name].n_unique() > 1]
    headings = {name: name.capitalize() for name in (*cell, "condition", "outcome", "verdict")}
    folder = pl.col("folder").replace({word: f"{word}/" for word in headings.values()})  # or two columns share a name
    worded = survival.with_columns(OUTCOME_LABEL, folder, text=pl.format("{} ({} to {})", *figures)).rename(headings)
    wide = worded.pivot("folder", index=list(headings.values()), values="text")
    return wide.select(pl.exclude("Verdict"), "Verdict")


def tally(survival: pl.DataFrame) -> str:
    verdicts = survival.filter(folder=survival["folder"][0])["verdict"]
    counts = [
        f'"{word}" for {n:,} ({meaning})' for word, meaning in VERDICTS.items() if (n := (verdicts == word).sum())
    ]
    return f"Of {counted(len(verdicts), 'finding')}, the verdict is {listed(counts)}."


def sections(found: "Comparison") -> tuple[Subject, dict[str, list[Block]]]:
    survival = found.survival
    folders, conditions = (survival[name].unique(maintain_order=True).to_list() for name in ("folder", "condition"))
    subject = Subject([counted(len(folders), "folder"), counted(len(conditions), "condition")], conditions)
    if survival.is_empty():
        return subject, {
            "Findings": [Text("The folders have no condition but the baseline, so there are no findings.")]
        }
    cell = {name: survival[name][0] for name in ("arm", "point") if name in survival}
    first_cell = survival.filter(**cell).filter(pl.col("condition").is_in(conditions[:MOST_CONDITIONS]))
    sentences = []
    for (condition,), own in first_cell.filter(folder=folders[0]).partition_by("condition", as_dict=True).items():
        groups = ((word, [noun(name) for name in own.filter(verdict=word)["outcome"]]) for word in VERDICTS)
        sentences.append(
            (condition, " ".join(f"{word.capitalize()}: {listed(names)}." for word, names in groups if names))
        )
    drawn = first_cell.filter(
        pl.col("outcome").is_in(STUDY_OUTCOMES), pl.col("folder").is_in(folders[:_MOST_FOLDERS])
    ).select(
        "outcome",
        "low",
        "high",
        "verdict",
        name="condition",
        series="folder",
        value="difference",
        hollow=pl.col("verdict") != "survives",
    )
    evaluators = survival.filter(**cell).select("folder", "evaluator").unique(maintain_order=True)
    key = " ".join(
        f"In {folder} the evaluator is {evaluator}." for folder, evaluator in evaluators.drop_nulls().iter_rows()
    )
    what = f"Each difference from the baseline in each folder, with its 95% interval. {key}"
    caption = f"{what} Filled marks are findings that survive, and hollow ones do not."
    if len(first_cell) < len(survival) or len(folders) > _MOST_FOLDERS:
        caption += (
            f" This is the first arm and point, in up to {_MOST_FOLDERS} folders and {MOST_CONDITIONS} conditions."
        )
    blocks: dict[str, list[Block]] = {
        "Findings": [
            *(Text(text, warning=True) for text in found.warnings),
            Bullets(sentences),
            Text(
                f"{tally(survival)} A finding is clear if its 95% interval excludes 0. The intervals are not adjusted "
                "for their number."
            ),
        ],
        "Each finding under each evaluator": [
            Chart("survival", side_by_side(drawn, signed=True, title=_FIGURE_TITLE), caption),
            Table("survival", survival, what, survival_table(survival), names_above=True),
        ],
    }
    if len(found.agreement):
        caption = f"Each evaluator against that of {folders[0]}, on the exchanges that they share."
        blocks["Agreement of the evaluators"] = [Table("agreement", found.agreement, caption)]
    return subject, blocks
