"""How much of each finding is the wording."""

import polars as pl

from fastsim.analysis.wording import EXPLANATION, has_wordings, wording
from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports.data import ReportData
from fastsim.reports.elements import HtmlTable, Section, Text
from fastsim.reports.formatting import number


def paraphrases(data: ReportData) -> Section | None:
    if not (data.paired and has_wordings(data.design) and "runs" in data.result.tables):
        return None
    table = wording(data.result, baseline=data.baseline)
    arm = (data.design.arms[data.arm].wording or (data.arm,))[0]
    rows = table.filter(data.at_point(table.columns), pl.col("outcome").is_in(STUDY_OUTCOMES), arm=arm)
    shown = rows.select(
        "condition",
        pl.col("outcome").replace({name: label(name) for name in STUDY_OUTCOMES}),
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
    caption = f"Each difference from {data.baseline}, over its wordings"
    return Section("Wording", [Text(EXPLANATION), HtmlTable("wording", table, caption, shown)]) if len(rows) else None
