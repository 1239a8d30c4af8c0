"""Searching for the policy that does best on one outcome within limits on others, and judging it afresh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fastsim.analysis.arguments import Source
from fastsim.answers.call_session import CallSession
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import (
    BASELINE,
    PREFIX,
    WrittenMix,
    is_switch_day,
    parameters_of_mix,
    read_mixes,
)
from fastsim.design.rule import Rules
from fastsim.design.sweep_file import SweepSource
from fastsim.errors import InputError, StoppedError
from fastsim.execution.runner import RunOptions
from fastsim.files.validation import choose
from fastsim.fitting.candidates import OUT_OF_LIMITS, Candidates, Goal
from fastsim.fitting.final_check import FinalCheck
from fastsim.fitting.limits import read_limit
from fastsim.fitting.pages import NONE_WITHIN_LIMITS, search_page
from fastsim.fitting.populations import CLASSROOMS, Populations, Seeds, outcomes_in, starting_design
from fastsim.fitting.ranges import Ranges
from fastsim.fitting.targets import MOST_TARGETS
from fastsim.options import Options
from fastsim.reports.api import Report


@dataclass(frozen=True, kw_only=True)
class Search:
    """The best policy that was found. Every figure but `in_search` is from fresh classrooms and held-out answers."""

    best: dict[str, Any]
    """Each parameter's value."""
    policy: str
    """The same in words."""
    improves: bool
    """Whether it is clearly better than every rival, but for those that clearly break a limit, and clearly breaks none
    itself. The rivals are no AI, each of its styles alone, and the design's conditions as they were written."""
    verdict: str
    """That in a sentence."""
    outcomes: pl.DataFrame
    """Its `mean` of each outcome with a 95% interval, and what it had scored `in_search`."""
    differences: pl.DataFrame
    """Its `difference` from each `rival` in each outcome, with a 95% interval. A rival whose every run is the
    same as its own is left out."""
    limits: pl.DataFrame
    """For each limit, the `excess` over it with a 95% interval, and whether it is "kept", "unclear" or "broken"."""
    front: pl.DataFrame
    """The policies that no other beat in both of two outcomes, and the rivals, with their means."""
    warnings: list[str]
    """What weakens the result."""
    sources: list[str]
    """Where the numbers came from."""
    runs: int
    """How many runs were simulated."""
    calls: int
    """How many model calls were made."""
    _design: Design = field(repr=False)
    _seeds: Seeds = field(repr=False)
    _goal: Goal = field(repr=False)

    @cached_property
    def report(self) -> Report:
        """All this as a page, whose figures and tables can be exported."""
        return search_page(self, self._design, self._seeds, self._goal)

    @property
    def figure(self) -> Figure:
        """The trade-off front."""
        return self.report.figures["front"]


def search(
    design: SweepSource | Source,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    limits: Sequence[str] = (),
    condition: str | None = None,
    vary: Mapping[str, Sequence[float]] | None = None,
    against: str | None = None,
    classrooms: int = CLASSROOMS,
    seed: int = 0,
    arm: str = DEFAULT_ARM,
    rules: Rules = (),
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Search:
    """Find the mix of styles, or other policy, that does best on one outcome within limits on others.

    Args:
        design: A sweep file or a mapping with the same keys. Or a result or its folder, whose stored answers are then
            used, and no model is called.
        minimize: The outcome to make as low as possible on the last day.
        maximize: Or the outcome to make as high as possible.
        limits: Limits on mean outcomes, such as "absent <= 2", "ai_dependence <= none" or "happiness >= none - 0.05".
        condition: The condition to improve. Default: the design's mix, or if it has none, a blend of all its styles.
        vary: The lowest and the highest value of each parameter to search. Default: the mix's weights and switch days.
        against: The other outcome of the trade-off front. Default: that of the first limit, or AI dependence.
        classrooms: How many classrooms each candidate is tried in. The check takes five times as many others.
        seed: Which classrooms those are, and which way the search goes.
        arm: Which arm to use, if the design has several variants of its settings.
        rules: Rules of your own, whose parameters can then be searched.
        jobs: The number of threads. Default: one for each core.
        options: [Model options and call limits](python.md#shared-options). The samples cannot be "fresh".

    >>> import fastsim
    >>> design = {"seeds": [1], "conditions": ["blaming", "solution"]}
    >>> fastsim.search(design, minimize="stress", limits=["absent <= 2"], classrooms=40).policy
    'solution'
    """
    seeds = Seeds.of(classrooms, seed)
    if (minimize is None) == (maximize is None):
        raise InputError("Name one outcome to minimize, or one to maximize.")
    how = RunOptions(CallSession.of(options), jobs=jobs)
    start, stored, _ = starting_design(design, arm, rules, options)
    written = start.conditions
    start, condition = _policy(start, condition, vary is None)
    outcomes, texts = outcomes_in(start), [limits] if isinstance(limits, str) else list(limits)
    if isinstance(limits, Mapping) or len(texts) > MOST_TARGETS:
        raise InputError(f'limits must be a list of up to {MOST_TARGETS} texts, such as ["ai_dependence <= none"].')
    styles = [share.style for share in start.mix_of(condition)]
    conditions = list(dict.fromkeys([BASELINE, *styles, *start.conditions]))
    outcome = choose(str(minimize or maximize), outcomes, what="outcome", source="options")
    read = [read_limit(text, outcomes, conditions) for text in texts]
    others = [name for name in (*(limit.outcome for limit in read), "ai_dependence", "stress") if name != outcome]
    against = others[0] if against is None else choose(against, outcomes, what="outcome", source="against")
    if against == outcome:
        raise InputError(f'against is "{against}", the outcome that is searched on. Name another.')
    ranges = Ranges(_whole_mix(start, condition) if vary is None else vary, start, as_shares=True)
    if idle := [
        name for name in ranges.names if name.startswith(PREFIX) and not name.startswith(f"{PREFIX}{condition}.")
    ]:
        raise InputError(f'vary: "{idle[0]}" is no parameter of the condition "{condition}". Remove it.')
    as_rival = f"{condition}, as written" if condition in written else "equal shares of all styles"
    goal = Goal(condition, outcome, 1 if minimize else -1, read, against, as_rival)
    return _searched(Candidates(Populations(start, conditions, stored, how), ranges, goal, seeds, int(seed)))


def _policy(design: Design, condition: str | None, needs_mix: bool) -> tuple[Design, str]:
    """The condition to improve, which may be a new one."""
    if condition is not None:
        return design, choose(condition, design.conditions, what="condition", source="options")
    counseled = [name for name in design.conditions if name != BASELINE]
    if len(choices := list(design.mixes) or counseled or [BASELINE]) == 1:
        return design, choices[0]
    if design.mixes or not needs_mix:
        raise InputError(f"Say which condition to improve, with --condition: {', '.join(choices)}.")
    styles = design.arms[DEFAULT_ARM].source.styles
    name = next(name for name in ("blend", *(f"blend {n}" for n in range(2, len(styles) + 2))) if name not in styles)
    mixes = read_mixes({name: WrittenMix(weights=dict.fromkeys(counseled, 1.0))}, counseled, "options")
    parameters = design.parameters | parameters_of_mix(name, mixes[name])
    return design.changed(conditions=(*design.conditions, name), mixes=mixes, parameters=parameters), name


def _whole_mix(design: Design, condition: str) -> dict[str, list[int]]:
    days = [1, design.parameters["days"] + 1]  # from the start, to never
    own = {n: days if is_switch_day(n) else [0, 1] for n in design.parameters if n.startswith(f"{PREFIX}{condition}.")}
    if not own:
        raise InputError(
            f'The condition "{condition}" has no weights or switch days to search. Give the design two styles or a '
            "mix, or name parameters with --vary."
        )
    return own


def _searched(candidates: Candidates) -> Search:
    goal, trials, populations, (winner, front) = (
        candidates.goal,
        candidates.trials,
        candidates.populations,
        candidates.explore(),
    )
    if np.isnan(trials.means[winner, 0]):
        cause = f'There is no figure of "{goal.outcome}" under "{goal.condition}" to choose by.'
        raise StoppedError(" ".join([cause, *populations.finish()]))
    points = trials.points[[winner, *front]]
    chosen, policies = candidates.ranges.values(points), [candidates.in_words(candidates.ranges.at(p)) for p in points]
    check = FinalCheck(candidates, chosen)
    kinds = ["rival"] * len(check.rivals) + ["winner"] + ["front"] * len(front)
    table = pl.DataFrame({"kind": kinds, "policy": check.rivals + policies}).with_columns(
        *(pl.Series(name, [None] * len(check.rivals) + values) for name, values in chosen.items()),
        *(pl.Series(name, check.means[:, at], nan_to_null=True) for at, name in enumerate(candidates.outcomes)),
    )
    warnings = [
        f"The interval reaches past the limit {limit}, so the policy may break it. For a margin, tighten the limit."
        for limit in check.limits.filter(verdict="unclear")["limit"]
    ]
    if candidates.cost(trials.means[[winner]], goal.limits)[0] >= OUT_OF_LIMITS:
        warnings = [NONE_WITHIN_LIMITS]
    improves, verdict = check.verdict()
    return Search(
        best=candidates.ranges.at(points[0]),
        policy=policies[0],
        improves=improves,
        verdict=verdict,
        outcomes=check.winners_means().insert_column(4, pl.Series("in_search", trials.means[winner], nan_to_null=True)),
        differences=check.differences.filter(~pl.col("rival").is_in(check.alike)),
        limits=check.limits,
        front=table,
        warnings=[*warnings, *candidates.answers.warnings, *populations.finish()],
        sources=populations.design.sources,
        runs=populations.runs,
        calls=populations.calls,
        _design=populations.design,
        _seeds=candidates.seeds,
        _goal=goal,
    )
