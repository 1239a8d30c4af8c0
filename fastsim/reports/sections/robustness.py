"""The verdicts of the study's protocol, for a folder that `fastsim robustness` made."""

import polars as pl

from fastsim.model.schema import label
from fastsim.reports.data import ReportData
from fastsim.reports.elements import HtmlTable, Section, Text
from fastsim.reports.formatting import number
from fastsim.stats.proportions import out_of, same_sign_out_of

_RULES = (
    "A difference is robust if (1) its bootstrap interval excludes 0 and nine classrooms in ten share its "
    "sign; (2) over repeats of one classroom it keeps its sign, and its mean is at least twice their SD; and (3) with "
    "the evaluator's deltas scaled by 0.3 it keeps its sign, and the conditions keep their order (ρ ≥ 0.8). It is "
    "consistent in direction if only ρ fails. Either way it must also be clear: its interval under Paired differences "
    "excludes 0. Any other is descriptive, and supports no conclusion."
)


def tally(verdicts: pl.DataFrame, baseline: str) -> str:
    robust, consistent = ((verdicts["conclusion"] == word).sum() for word in ("robust", "consistent"))
    text = (
        f"{robust} of {len(verdicts)} differences from {baseline} are robust, "
        f"and {consistent} more are consistent in direction."
    )
    if overruled := len(verdicts.filter((pl.col("verdict") == "robust") | pl.col("consistent"), ~pl.col("clear"))):
        text += (
            f" The study's protocol alone would count {overruled} more, but it leaves out the error of the shared "
            "answers, and with that their intervals hold 0."
        )
    return text


def robustness(data: ReportData) -> Section | None:
    if (verdicts := data.verdicts) is None:
        return None
    rows = verdicts.rows(named=True)
    shown = verdicts.select(
        "condition",
        pl.Series("outcome", [label(row["outcome"]) for row in rows]),
        pl.Series("difference", [number(row["difference"], row["outcome"], signed=True) for row in rows]),
        same_sign_out_of("pairs", "{} of {}").alias("same_sign"),
        *(
            pl.Series(words, ["<0.001" if p < 0.001 else number(p) for p in verdicts[name]])
            for name, words in (("p", "Raw p"), ("p_holm", "Holm p"))
        ),
        "rule_1",
        "rule_2",
        "rule_3",
        "clear",
        verdict="conclusion",
        recurs=out_of("recurs", "classrooms", "{} of {}"),
    )
    caption = "Rules 2 and 3 rest on one classroom. The last column says in how many the rules agree with it."
    return Section(
        "Robustness",
        [
            Text(f"{tally(verdicts, data.baseline)} {_RULES}"),
            HtmlTable("verdicts", verdicts.drop("recurs"), caption, shown),
        ],
    )
