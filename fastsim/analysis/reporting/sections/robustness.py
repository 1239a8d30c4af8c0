"""The verdicts of the study's protocol, for a folder that `fastsim robustness` made."""

import polars as pl

from fastsim.analysis.figures import label
from fastsim.analysis.reporting.blocks import Section, Table, Text
from fastsim.analysis.reporting.evidence import Evidence
from fastsim.analysis.reporting.wording import number

_RULES = (
    "A difference from none is robust if (1) its bootstrap interval excludes 0 and nine classrooms in ten share its "
    "sign; (2) over repeats of one classroom it keeps its sign, and its mean is at least twice their SD; and (3) with "
    "the evaluator's deltas scaled by 0.3 it keeps its sign, and the conditions keep their order (ρ ≥ 0.8). Otherwise "
    "it is descriptive, and consistent in direction if only ρ fails."
)


def tally(verdicts: pl.DataFrame) -> str:
    robust, consistent = (verdicts["verdict"] == "robust").sum(), verdicts["consistent"].sum()
    return (
        f"By the study's protocol, {robust} of {len(verdicts)} differences from none are robust, "
        f"and {consistent} more are consistent in direction."
    )


def robustness(evidence: Evidence) -> Section | None:
    if (verdicts := evidence.verdicts) is None:
        return None
    rows = verdicts.rows(named=True)
    shown = verdicts.select(
        "condition",
        pl.Series("outcome", [label(row["outcome"]) for row in rows]),
        pl.Series("difference", [number(row["difference"], row["outcome"], signed=True) for row in rows]),
        pl.format("{} of {}", "same_sign", "pairs").alias("same_sign"),
        *(
            pl.Series(words, ["<0.001" if p < 0.001 else number(p) for p in verdicts[name]])
            for name, words in (("p", "Raw p"), ("p_holm", "Holm p"))
        ),
        "rule_1",
        "rule_2",
        "rule_3",
        verdict=pl.when("consistent").then(pl.lit("consistent")).otherwise("verdict"),
        recurs=pl.format("{} of {}", "recurs", "classrooms"),
    )
    caption = "Rules 2 and 3 rest on one classroom. The last column says how many classrooms give the same verdict."
    return Section(
        "Robustness", [Text(f"{tally(verdicts)} {_RULES}"), Table("verdicts", verdicts.drop("recurs"), caption, shown)]
    )
