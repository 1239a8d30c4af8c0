"""From a result to its report."""

from collections.abc import Callable
from pathlib import Path

from fastsim.analysis.arguments import Source, opened
from fastsim.design.mixes import BASELINE
from fastsim.files.paths import user_path
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Section
from fastsim.reports.html import Report, check_replaceable
from fastsim.reports.sections import (
    consultations,
    events,
    findings,
    grid,
    outcomes,
    provenance,
    robustness,
    sensitivity,
    trajectories,
    wording,
)

TITLE = "What a chatbot's counseling style does to a classroom"
SECTIONS: tuple[Callable[[ReportData], Section | None], ...] = (
    findings.findings,
    outcomes.differences,
    robustness.robustness,
    outcomes.spillover,
    wording.paraphrases,
    outcomes.arms,
    grid.grid,
    sensitivity.sensitivity,
    outcomes.last_day,
    trajectories.courses,
    events.events,
    events.self_reliance,
    consultations.deltas,
    consultations.exchanges,
    consultations.failures,
    provenance.provenance,
    provenance.limits,
)


def report(
    result: Source,
    *,
    out: str | Path | None = None,
    baseline: str = BASELINE,
    arm: str | None = None,
    point: int | None = None,
) -> Report:
    """Make a result's report: its findings, figures and tables as one HTML page. It calls no model.

    Args:
        result: A result, or its folder.
        out: A file to write the page to. It may replace an earlier report, and no other file.
        baseline: The condition that the others are compared with. "none" is the class without AI.
        arm: The arm to show in detail, if the design has several variants of its settings. Default: the first.
        point: The number of the grid point to show in detail. Default: the nearest to the model's own values.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 10}, "conditions": ["none", "solution"]})
    >>> made = fastsim.report(result, out="report.html")
    >>> "No language model was asked" in made.html
    True
    """
    result = opened(result)
    if out is not None:
        check_replaceable(user_path(out))
    data = ReportData(result, baseline=baseline, arm=arm, point=point)
    made = Report(TITLE, data, [section for build in SECTIONS if (section := build(data))], result.sources)
    if out is not None:
        made.save(out)
    return made
