"""A paragraph for a paper's methods, written from the manifest."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fastsim.answers.sample_plan import shown_counts
from fastsim.answers.sources import CAVEAT, AnswerSource, ModelSource, describe
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE, described
from fastsim.design.rosters import ClassList
from fastsim.design.traits import Trait
from fastsim.findings.blocks import Blocks, Text
from fastsim.findings.formatting import counted, listed, noun, setting, spans
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import STUDY_MESSAGE_TYPES, VARIABLES
from fastsim.reports.data import ReportData

_SAMPLINGS = {"sobol": "a Sobol design", "latin": "a Latin hypercube"}
_MOST_LISTED = 8
_ADVICE = re.compile(r" \([^()]*--[^()]*\)")
"""A notice may name an option in brackets, which is no part of what was done."""


def _either(design: Design, name: str) -> str:
    values = sorted({value for arm in design.arms for value in design.values_of(arm, name)})
    return f"{values[0]:,}" + f" to {values[-1]:,}" * (len(values) > 1)


def _settings(values: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {setting(value)}" for name, value in values.items()]


def _by_arm(design: Design, sentences: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """What is said of each arm, once for the arms of which the same is said."""
    alike: dict[str, list[str]] = {}
    for arm in design.arms:
        alike.setdefault(" ".join(sentences(arm)), []).append(f"“{arm}”")
    for text, arms in alike.items():
        yield text if len(alike) == 1 else f"In the variant{'s' * (len(arms) > 1)} {listed(arms)}: {text}"


def _file(roster: ClassList, kind: str) -> str:
    return f"the {kind} file {roster.files[kind]}" if kind in roster.files else f"a {kind} file"


def _given(roster: ClassList) -> list[str]:
    """The roster's columns that reach the runs."""
    first = zip(VARIABLES, zip(*roster.values, strict=True), strict=False)
    columns = {f"{noun(name)} on day 0": values for name, values in first} | roster.columns
    counts = {name: len(values) - values.count(None) for name, values in columns.items()}
    return [name + f" (for {n:,} of them)" * (n < len(roster.students)) for name, n in counts.items() if n]


def classroom(design: Design, arm: str) -> Iterator[str]:
    """What files gave of an arm's class, and what was drawn."""
    if (roster := design.roster_of(arm)) is None:
        yield "Each seed drew its own students' values on day 0, and their closeness to each other."
        return
    size, given = len(roster.students), _given(roster)
    listing = _file(roster, "roster" if "roster" in roster.files or given else "ties")
    yield f"Every classroom was the same class of {counted(size, 'student')}, from {listing}."
    if given:
        yield f"The roster gave the students' {listed(given)}."
    if any(None in values for values in roster.values):
        yield f"Their {'other ' * bool(given)}values on day 0 were drawn for each seed."
    if roster.reading:
        yield f"The file {roster.files['ties']} was {_ADVICE.sub('', roster.reading)}"
    if roster.ties:
        pairs, close = size * (size - 1), sum(closeness > 0 for *_, closeness in roster.ties)
        some = f"{len(roster.ties):,} of the" if len(roster.ties) < pairs else "all"
        rest = ", and the rest were drawn for each seed" * (len(roster.ties) < pairs)
        yield (
            f"Closeness on day 0 came from {'that' if roster.reading else 'a ties'} file for {some} {pairs:,} ordered "
            f"pairs of students, {close:,} of them above 0{rest}."
        )
    else:
        yield "Their closeness to each other was drawn for each seed."
    if design.seats_at_random:
        yield "Each seed put the students in a random order, so their ids decided nothing."
    else:
        yield "Students acted in order of id, and of equally close classmates the one with the lowest id was chosen."


def _rule(design: Design, rule: Rule) -> str:
    fixed = _settings({name: design.parameters[name] for name in rule.defaults if name not in design.grid})
    text = f"We added the {'policy' if rule.is_policy else 'rule'} {rule.name} (SHA-256 {rule.sha256[:12]}), which "
    if rule.is_policy:
        text += f"decided whether each message was answered, and in which of its styles ({listed([*rule.styles])})"
    else:
        text += f"ran after each day's {rule.after} phase" if rule.after else f"ran {rule.when}"
    return f"{text}, with {listed(fixed)}." if fixed else f"{text}."


def _trait(design: Design, name: str, trait: Trait) -> str:
    forms = {
        "normal": "drawn from a normal distribution with mean {:g} and SD {:g}",
        "uniform": "drawn evenly from {:g} to {:g}",
        "beta": "drawn from the distribution Beta({:g}, {:g})",
    }
    drawn = [words.format(*values) for form, words in forms.items() if (values := getattr(trait, form))]
    drawn += [f"drawn as 1 with a chance of {trait.chance:g} and else 0"] if trait.chance is not None else []
    in_roster = any(name in roster.columns for roster in map(design.roster_of, design.arms) if roster)
    origin = " or else ".join(["given by the roster"] * in_roster + drawn)
    shifts = listed([f"{setting(amount)} to their {parameter}" for parameter, amount in trait.shifts.items()])
    return f"Each student had the trait {name}, {origin}." + f" Each unit of it added {shifts}." * bool(shifts)


def model(design: Design, version: str) -> Iterator[str]:
    """What was simulated, whatever the seeds."""
    days = "days, some without school," if design.extension.days_off else "school days"
    yield (
        f"We simulated classes of {_either(design, 'students')} students for {_either(design, 'days')} {days} "
        f"with fastsim {version}, which implements the agent-based model of Tamai and Dan (arXiv:2609.05018)."
    )
    yield from _by_arm(design, lambda arm: classroom(design, arm))
    fixed = (name for name in DECLARED if name in design.parameters and name not in (*design.grid, "students", "days"))
    changed = _settings(
        {n: design.parameters[n] for n in fixed if setting(design.parameters[n]) != setting(DECLARED[n].default)}
    )
    lead = "Unless varied, the" if design.varied else "The"
    yield f"{lead} model's parameters were at their defaults{f', except {listed(changed)}' if changed else ''}."
    yield from (_rule(design, rule) for rule in design.rules)
    yield from (_trait(design, name, trait) for name, trait in design.traits.items())
    for name, variable in design.variables.items():
        scored = f' The evaluator was told: "{variable.sentence}"' * bool(variable.sentence and design.model_sources)
        low, high = variable.initial
        yield f"We added the variable {name}, drawn evenly from {low:g} to {high:g} unless a roster gave it.{scored}"


def _answers(source: AnswerSource) -> Iterator[str]:
    yield describe(source)
    if not isinstance(source, ModelSource):
        return
    if bank := source.bank:
        sizes = listed([f"{count:,} {kind}" for kind, count in bank.counts().items()])
        how = "by its weight" if bank.weights else "with equal chance"
        yield f"The bank (SHA-256 {bank.digest()[:12]}) had {sizes} messages, each drawn within its type {how}."
        if lacking := [kind for kind in STUDY_MESSAGE_TYPES if kind not in bank.types]:
            yield f"The {listed(lacking)} messages were the prompt pack's."
    if source.kept:
        nearest = ", and a message without one took the nearest message's" * (source.counselor is None)
        yield f"Replies that had been collected before were scored anew{nearest}."
    kept = "Each consultation got an answer of its own"
    if source.samples != "fresh":
        counts = listed([f"{count} for each {kind} message" for kind, count in shown_counts(source.samples).items()])
        kept = f"Consultations drew on stored answers, {counts}"
    yield f"{kept} (prompt pack {source.prompts.digest()[:12]}, {source.labels} labels)."


def answers(design: Design) -> Iterator[str]:
    return _by_arm(design, lambda arm: _answers(design.arms[arm].source))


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
            f"“{name}”" + f" ({', '.join(_settings(arm.parameters))})" * bool(arm.parameters)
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
