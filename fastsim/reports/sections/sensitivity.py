"""Which parameters matter, in a sampled design."""

import polars as pl

from fastsim.analysis.sensitivity.indices import rank_correlations, stored_indices
from fastsim.errors import InputError
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Block, Chart, HtmlTable, Section, Text

_MOST_ROWS = 80_000
"""Cells times conditions. The indices read the whole summary, which takes some kilobytes for each."""
_MOST_FIGURES = 7
_TITLE = "Sensitivity"


def sensitivity(data: ReportData) -> Section | None:
    design = data.design
    if design.parameter_sampling is None:
        return None
    if design.cells * len(design.conditions) > _MOST_ROWS:
        return Section(_TITLE, [Text("This design has too many points for a report. Run: fastsim sensitivity DIR")])
    try:
        indices = stored_indices(data.result)
    except InputError as error:  # SALib is not installed
        return Section(_TITLE, [Text(str(error), warning=True)])
    if indices is not None:
        return Section(_TITLE, _sobol(data, indices))
    if (correlations := rank_correlations(data.result)) is None:
        return None
    own = correlations.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), arm=data.arm)
    caption = "Spearman's ρ of each parameter with each mean, or difference from none, over the points."
    shown = own.pivot("outcome", index=["condition", "of", "parameter"], values="rho")
    return Section(_TITLE, [HtmlTable("rank_correlations", correlations, caption, shown)])


def _sobol(data: ReportData, indices: pl.DataFrame) -> list[Block]:
    text = (
        "A first-order Sobol index is the share of a finding's variance over the points that one parameter accounts "
        "for alone. A total index adds its interactions. Lines are 95% bootstrap intervals, and an estimate may fall "
        "outside 0 to 1. An outcome that never varies has none."
    )
    blocks: list[Block] = [Text(text)]
    own = indices.filter(arm=data.arm).partition_by("condition", "of", as_dict=True)
    for number, ((condition, of), rows) in enumerate(list(own.items())[:_MOST_FIGURES], start=1):
        what = "the difference from none" if of == "difference" else "the mean"
        title = f"{condition}: Sobol indices of {what}"
        caption = f"Under {condition}, from {rows.select(pl.max('base_samples')).item():,} base samples."
        blocks.append(Chart(f"sobol_{number}", figures.sobol_indices(rows, title=title), caption))
    return [*blocks, HtmlTable("sobol_indices", indices, "Every index", folded=True)]
