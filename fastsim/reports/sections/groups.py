"""Who is affected most: each group of students' differences from the baseline, and the contrasts between groups."""

import polars as pl

from fastsim.analysis.split import contrasts_in, split, split_blocks
from fastsim.errors import quoted
from fastsim.findings.blocks import Blocks, Chart
from fastsim.reports.data import ReportData
from fastsim.reports.figures import MARKS, side_by_side

_MOST_GROUPS = 6


def groups(data: ReportData) -> Blocks:
    if data.by is not None:
        yield from charts_and_tables(data, split(data.result, by=data.by, baseline=data.baseline))


def charts_and_tables(data: ReportData, found: pl.DataFrame) -> Blocks:
    """Of the `split` by `data.by`."""
    names = found["group"].unique(maintain_order=True).to_list()
    here = data.in_cell(found).filter(
        pl.col("group").is_in(names[:_MOST_GROUPS]), pl.col("condition").is_in(data.conditions)
    )
    what = f"Each group's difference from {data.baseline}, by {data.by}"
    note = ", with its 95% interval." + f" The first {_MOST_GROUPS} groups are drawn." * (len(names) > _MOST_GROUPS)
    for name, rows, title, marks in (
        ("split", here, what, MARKS),
        ("contrasts", contrasts_in(here), f"{what}, less that of the group {quoted(names[0])}", MARKS[1:]),
    ):
        if rows["difference"].count():
            drawn = rows.select("outcome", "low", "high", name="condition", series="group", value="difference")
            yield Chart(name, side_by_side(drawn, signed=True, title=title, marks=marks), title + note)
    yield from split_blocks(found, str(data.by), data.baseline)
