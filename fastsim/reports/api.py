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
    """The report of a result or a result folder, also written to the file `out` if one is named. It calls no model.

    One `arm` at one grid `point` is shown in detail: by default the first arm, at the point nearest to the model's own
    values. `out` may replace an earlier report, and no other file.
    """
    result = opened(result)
    if out is not None:
        check_replaceable(user_path(out))
    data = ReportData(result, baseline=baseline, arm=arm, point=point)
    made = Report(TITLE, data, [section for build in SECTIONS if (section := build(data))], result.sources)
    if out is not None:
        made.save(out)
    return made
