"""How much of each finding is the wording."""

import polars as pl

from fastsim.analysis.wording import EXPLANATION, has_wordings, wording
from fastsim.reports.data import Evidence
from fastsim.reports.elements import Section, Table, Text
from fastsim.reports.figures import HEADLINE, label
from fastsim.reports.formatting import number


def paraphrases(evidence: Evidence) -> Section | None:
    if not (evidence.paired and has_wordings(evidence.design) and "runs" in evidence.result.tables):
        return None
    table = wording(evidence.result, baseline=evidence.baseline)
    arm = (evidence.design.arms[evidence.arm].wording or (evidence.arm,))[0]
    rows = table.filter(evidence.at_point(table.columns), pl.col("outcome").is_in(HEADLINE), arm=arm)
    shown = rows.select(
        "condition",
        pl.col("outcome").replace({name: label(name) for name in HEADLINE}),
        *(
            pl.Series(
                name, [number(*pair, signed=True) for pair in rows.select(name, "outcome").iter_rows()], pl.String
            )
            for name in ("difference", "least", "most")
        ),
        pl.format("{} of {}", "same_sign", "wordings").alias("same_sign"),
        pl.col("noise_sd").alias("SD from chance"),
        pl.col("wording_sd").alias("SD from wording"),
        "wording_share",
    )
    caption = f"Each difference from {evidence.baseline}, over its wordings"
    return Section("Wording", [Text(EXPLANATION), Table("wording", table, caption, shown)]) if len(rows) else None
