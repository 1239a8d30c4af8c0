"""A search's winner against its rivals, in fresh classrooms and on held-out answers."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fastsim.analysis.differences import moments_of
from fastsim.analysis.intervals import MOST_GROUPS, Coverage, Method, perturbation, with_intervals
from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.answers.sources import plan_of
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE, PREFIX
from fastsim.errors import quoted
from fastsim.execution.resimulate import dealt_answers, mean_of_known, stored_answers
from fastsim.findings.formatting import listed, noun, with_margins
from fastsim.fitting.candidates import Candidates
from fastsim.fitting.populations import Answers, Populations
from fastsim.model.arrays import AnswerTable, Array
from fastsim.results.result import Result
from fastsim.results.storage import MemoryStorage
from fastsim.stats.paired_tests import TOLERANCE
from fastsim.stats.variance_components import answer_noise

_PLAN_GROUPS = MOST_GROUPS // 2
_MISSED = (pl.col("excess") > TOLERANCE).fill_null(True)


class HeldOut(NamedTuple):
    search: Answers
    check: Answers
    repeats: list[Answers]
    """Other answers that the check could as well have had. Their spread is the answers' error."""
    jackknife: bool
    method: Method
    warnings: list[str]


def held_out(populations: Populations) -> HeldOut:
    source = populations.design.arms[DEFAULT_ARM].source
    if isinstance(source, DeltaTable):
        return _of_table(populations, source)
    return _of_plan() if plan_of(source) and populations.index.requests else _of_models(populations.index)


def _other_draws(index: AnswerIndex) -> AnswerTable:
    """A table's draws follow from each style's name, so under another name they are new."""
    renamed = [
        (DeltaTable(kind="table", styles={f"{style}\n": source.styles[style]}), f"{style}\n")
        for source, style in index.styles
        if isinstance(source, DeltaTable)
    ]
    return stored_answers(index)._replace(deltas=AnswerIndex(renamed, 1).drawn)


def _of_table(populations: Populations, source: DeltaTable) -> HeldOut:
    way = perturbation(Result(MemoryStorage(populations.design), answer_index=populations.index), source)
    table = way.table
    repeats: list[Answers] = [partial(lambda n, _: table(n), n) for n in range(way.repeats)] if table else []
    method = way.method.but(". The table's draws are held out, but its means cannot be")
    return HeldOut(_other_draws, stored_answers, repeats, False, method, [])


def _of_plan() -> HeldOut:
    """The search has every other exchange, and the check the rest."""

    def answers(half: int, without: int, index: AnswerIndex) -> AnswerTable:
        return dealt_answers(index, lambda number: number % 2 == half and number // 2 % _PLAN_GROUPS != without)

    repeats: list[Answers] = [partial(answers, 0, group) for group in range(_PLAN_GROUPS)]
    method = Method(Coverage.ANSWERS, (", on held-out answers",))
    return HeldOut(partial(answers, 1, -1), partial(answers, 0, -1), repeats, True, method, [])


def _of_models(index: AnswerIndex) -> HeldOut:
    """The search has each message's odd samples, and the check the even ones.

    A bank's messages with one sample each are split instead. Any other message's only sample serves both.
    """
    if not index.requests:
        return HeldOut(stored_answers, stored_answers, [], False, Method(Coverage.INDEPENDENT), [])
    messages = index.requests[0].messages
    ranks, samples = messages.shuffled_ranks(), np.array(messages.samples)
    by_message = (ranks >= 0) & (samples == 1)
    units = np.where(by_message, [len(messages.banked.get(kind, ())) for kind in messages.types], samples)
    counts = {messages.types[message]: int(units[message]) for message in messages.sent}
    groups = min(MOST_GROUPS, min(((count + 1) // 2 for count in counts.values() if count > 2), default=0))

    def answers(half: int, without: int, index: AnswerIndex) -> AnswerTable:
        def kept(number: Any, count: Any) -> Any:
            """Of samples or messages by their number, and how many there are of them."""
            left_out = (count > 2) & (number // 2 % max(1, groups) == without)
            return (count == 1) | ((number % 2 == half) & ~left_out)

        chosen = dict.fromkeys(index.requests if by_message.any() else (), ~by_message | kept(ranks, units))
        return stored_answers(index.with_only(chosen), lambda e: kept(np.int64(e.sample), samples[e.message]))

    warnings = []
    if single := listed([kind for kind, count in counts.items() if count == 1]):
        warnings.append(
            f"Each {single} message has one answer, so none is held out, and the winner may owe its lead to them."
        )
    if few := listed([kind for kind, count in counts.items() if count <= 2]):
        warnings.append(
            f"The intervals leave out the error of the answers to {few} messages. Store 10 samples or more."
        )
    method = Method(Coverage.ANSWERS, (", on held-out answers",)) if groups else Method(Coverage.CLASSROOMS_ONLY)
    repeats: list[Answers] = [partial(answers, 0, group) for group in range(groups)]
    return HeldOut(partial(answers, 1, -1), partial(answers, 0, -1), repeats, True, method, warnings)


class FinalCheck:
    """`chosen` has the parameters of the winner, and then of the policies on the front."""

    def __init__(self, candidates: Candidates, chosen: Mapping[str, list[Any]], answers: HeldOut) -> None:
        self.candidates, self.goal, self.outcomes = candidates, candidates.goal, candidates.outcomes
        self.answers, seeds, rivals = answers, candidates.seeds, candidates.rivals
        self.rivals = [self.goal.start if name == self.goal.condition else name for _, name in rivals]
        points = {name: candidates.written[name] + values for name, values in chosen.items()}
        cases = [*rivals, *((at, self.goal.condition) for at in range(1, len(next(iter(points.values())))))]
        runs = candidates.run(points, cases, seeds=seeds.check, answers=answers.check)
        self.means = mean_of_known(runs, 1)
        """[case, outcome] of the rivals, the winner and the front."""
        self._runs, some = runs[: len(rivals) + 1], seeds.check[: len(seeds.search)]
        self.alike = [
            name for name, own in zip(self.rivals, runs, strict=False) if np.array_equal(own, self._runs[-1], True)
        ]
        """The rivals whose every run is the winner's, such as the style that has all of a mix's weight."""
        self._repeats = np.empty((len(self._runs), len(answers.repeats), len(some), len(self.outcomes)))
        for at, other in enumerate(answers.repeats):
            self._repeats[:, at] = candidates.run(
                points, cases[: len(self._runs)], seeds=some, answers=other, for_error=True
            )

    def _estimated(self, keys: pl.DataFrame, figures: Callable[[Array], ArrayLike]) -> pl.DataFrame:
        """The mean `difference` and interval of each array that `figures` makes of [rival or winner, outcome, ...]."""
        answers = self.answers
        values, repeats = (
            np.reshape(figures(np.moveaxis(runs, -1, 1)), (len(keys), *runs.shape[1:-1]))
            for runs in (self._runs, self._repeats)
        )
        noise = partial(answer_noise, jackknife=answers.jackknife, classrooms=values.shape[1])
        noises = dict(enumerate(map(noise, repeats))) if answers.repeats else {}
        table = with_intervals(keys.with_columns(answers.method.columns(), **moments_of(values)), noises)
        return table.select(*keys.columns, "difference", "low", "high", "coverage", "method")

    def winners_means(self) -> pl.DataFrame:
        means = self._estimated(pl.DataFrame({"outcome": self.outcomes}), lambda runs: runs[-1])
        return means.rename({"difference": "mean"})

    @cached_property
    def _limits(self) -> pl.DataFrame:
        """A row for each limit of each `case`: the rivals, and last the winner."""
        pairs = [(case, limit) for case in range(len(self._runs)) for limit in self.goal.limits]
        rows = [(case, str(limit), limit.outcome) for case, limit in pairs]
        keys = pl.DataFrame(rows, {"case": int, "limit": str, "outcome": str}, orient="row")
        excess = self.candidates.excess
        table = self._estimated(keys, lambda runs: [excess(limit, runs[case], runs) for case, limit in pairs])
        kept, broken = pl.col("high") <= TOLERANCE, pl.col("low") > TOLERANCE
        verdict = pl.when(kept).then(pl.lit("kept")).when(broken).then(pl.lit("broken")).otherwise(pl.lit("unclear"))
        return table.select(*keys.columns, excess="difference", low="low", high="high", verdict=verdict)

    @property
    def limits(self) -> pl.DataFrame:
        return self._limits.filter(case=len(self.rivals)).drop("case")

    @cached_property
    def differences(self) -> pl.DataFrame:
        broken = set(self._limits.filter(verdict="broken")["case"])
        rows = [(rival, at not in broken, name) for at, rival in enumerate(self.rivals) for name in self.outcomes]
        keys = pl.DataFrame(rows, ["rival", "within_limits", "outcome"], orient="row")
        return self._estimated(keys, lambda runs: runs[-1] - runs[:-1])

    def shortfall(self) -> str | None:
        """The verdict where no candidate kept the limits, unless the nearest keeps them here."""
        if (missed := self.limits.filter(_MISSED)).is_empty():
            return None
        gaps = zip(missed["limit"], with_margins(missed, "excess", signed=False), strict=True)
        over = self._limits.filter(_MISSED)["case"]
        within = [rival for at, rival in enumerate(self.rivals) if at not in over]
        keeping = listed(["the class without AI" if rival == BASELINE else quoted(rival) for rival in within])
        rivals = f"Among the rivals, the limits are kept by {keeping}." if keeping else "No rival keeps the limits."
        return (
            f"The nearest policy misses {listed([f'{limit} by {gap}' for limit, gap in gaps])}. {rivals} "
            "Loosen a limit, or give the search other styles or wider ranges."
        )

    def verdict(self) -> tuple[bool, str]:
        """It must beat every rival at once, so the intervals need no adjustment for their number."""
        goal, rivals = self.goal, self.differences.filter("within_limits", outcome=self.goal.outcome)
        if broken := self.limits.filter(verdict="broken")["limit"].to_list():
            return False, f"No gain: in fresh classrooms, the policy that was found breaks {listed(broken)}."
        if np.isnan(self.means[len(self.rivals), 0]):
            return False, "No gain can be shown: in fresh classrooms, the policy that was found has no figure."
        if unknown := rivals.filter(pl.col("difference").is_null())["rival"].to_list():
            return False, f"No gain can be shown: there is no figure for {listed(unknown)}."
        if rivals.is_empty():
            return True, "Every rival clearly breaks a limit, and this policy does not."
        lead = (-pl.col("high") if goal.sign > 0 else pl.col("low")).fill_null(-np.inf)
        ranked = rivals.with_columns(beaten=lead > TOLERANCE).sort(
            "beaten", -goal.sign * pl.col("difference"), maintain_order=True
        )
        nearest = ranked.row(0, named=True)
        if (rival := nearest["rival"]) in self.alike:
            return False, f"No clear gain over {rival}: the search ended at that policy, or one with the same results."
        figure = f"{noun(goal.outcome)} differs by {with_margins(ranked)[0]}"
        if not nearest["beaten"]:
            return False, f"No clear gain over {rival}: {figure}."
        rivals_beaten = "every rival" + " that may keep the limits" * bool(goal.limits)
        lead_over = f"From the nearest, {rival}, {figure}."
        if shared := [name for name in goal.ranges.names if not name.startswith((PREFIX, f"{goal.condition}."))]:
            lead_over += (
                f" The rivals keep the design's {listed(shared)}, so the lead may owe nothing to the condition."
            )
        return True, f"The policy that was found is clearly better than {rivals_beaten}. {lead_over}"
