"""A paragraph for a paper's methods, written from the manifest."""

from collections.abc import Iterator

from fastsim.answers.sources import CAVEAT, ModelSource, describe
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE, described
from fastsim.model.parameters import DECLARED
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Blocks, Text
from fastsim.reports.formatting import counted, listed, setting, spans

_SAMPLINGS = {"sobol": "a Sobol design", "latin": "a Latin hypercube"}
_MOST_LISTED = 8


def _either(design: Design, name: str) -> str:
    values = sorted({value for arm in design.arms for value in design.values_of(arm, name)})
    return f"{values[0]:,}" + f" to {values[-1]:,}" * (len(values) > 1)


def model(design: Design, version: str) -> Iterator[str]:
    """What was simulated, whatever the seeds."""
    yield (
        f"We simulated classes of {_either(design, 'students')} students for {_either(design, 'days')} school days "
        f"with fastsim {version}, which implements the agent-based model of Tamai and Dan (arXiv:2609.05018)."
    )
    changed = [
        f"{name} = {setting(value)}"
        for name, value in design.parameters.items()
        if name not in (*design.grid, "students", "days") and not name.startswith("mixes.")
        if name not in DECLARED or setting(value) != setting(DECLARED[name].default)
    ]
    yield f"The model's parameters were at their defaults{f', except {listed(changed)}' if changed else ''}."
    if design.rules:
        yield f"We added {listed([f'the rule {rule.name} (SHA-256 {rule.sha256[:12]})' for rule in design.rules])}."
    if design.traits:
        yield f"Students differed in {listed(list(design.traits))}."
    if any(map(design.roster_of, design.arms)):
        yield "Students' first values were taken from a roster, where it gave them."


def answers(design: Design) -> Iterator[str]:
    sources = [arm.source for arm in design.arms.values()]
    for source in (source for at, source in enumerate(sources) if source not in sources[:at]):
        yield describe(source)
        if isinstance(source, ModelSource):
            kept = "Each consultation got an answer of its own"
            if source.samples != "fresh":
                counts = listed([f"{count:,} for each {kind} message" for kind, count in source.samples.items()])
                kept = f"Consultations drew on stored answers, {counts}"
            yield f"{kept} (prompt pack {source.prompts.digest()[:12]}, {source.labels} labels)."


def _runs(design: Design) -> Iterator[str]:
    conditions = [
        "no AI"
        if name == BASELINE
        else f"{name} ({described(design.mix_at(name, design.parameters))})"
        if name in design.mixes
        else name
        for name in design.conditions
    ]
    repeats = f", in {len(design.realizations):,} draws of the answers" * (len(design.realizations) > 1)
    shared = " A classroom's runs share their random numbers." * (design.stream == "counter")
    yield (
        f"We ran {counted(len(design.seeds), 'classroom')} (seeds {spans(design.seeds)}, on the {design.stream} random "
        f"stream) under {listed(conditions)}{repeats}.{shared}"
    )
    if sampling := design.parameter_sampling:
        ranges = listed([f"{name} from {low:g} to {high:g}" for name, (low, high) in sampling.ranges.items()])
        yield f"We varied {ranges}, at {design.points:,} points of {_SAMPLINGS[sampling.method]}."
    elif design.grid:
        axes = [
            f"{name} ({', '.join(map(setting, values))})"
            if len(values) <= _MOST_LISTED
            else f"{name} ({len(values):,} values from {setting(min(values))} to {setting(max(values))})"
            for name, values in design.grid.items()
        ]
        yield f"We varied {listed(axes)} on a full grid."
    if len(design.arms) > 1:
        arms = [
            name + (f" ({', '.join(f'{k} = {setting(v)}' for k, v in arm.parameters.items())})" * bool(arm.parameters))
            for name, arm in design.arms.items()
        ]
        yield f"All this was repeated in the variants {listed(arms)}."
    yield f"That makes {counted(design.runs, 'run')}."


def _analysis(data: ReportData) -> Iterator[str]:
    if invalid := data.totals["invalid_runs"]:
        yield f"We left out {counted(invalid, 'run')} in which too many consultations failed."
    if not data.paired:
        yield "Outcomes are class means on the last day."
        return
    against = "no AI" if data.baseline == BASELINE else data.baseline
    yield f"We report the last day's class means as differences from {against} in the same classroom."
    if methods := data.differences.drop_nulls("low")["method"].unique(maintain_order=True).to_list():
        yield f"Their 95% intervals are not adjusted for their number, and cover {'; '.join(methods)}."
    if data.measured_note:
        yield data.measured_note.strip()


def methods(data: ReportData) -> Blocks:
    design, version = data.design, data.manifest.versions.get("fastsim-classroom", "")
    yield Text(" ".join([*model(design, version), *_runs(design), *answers(design), *_analysis(data), CAVEAT]))
