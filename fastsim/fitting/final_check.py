"""A search's winner against its rivals, in fresh classrooms and on held-out answers."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastsim.analysis.intervals import MOST_GROUPS, Coverage, Method, perturbation, with_intervals
from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import DEFAULT_ARM
from fastsim.execution.resimulate import mean_of_known, stored_answers
from fastsim.findings.formatting import listed, noun, number
from fastsim.fitting.candidates import Candidates
from fastsim.fitting.populations import Answers, Populations
from fastsim.model.arrays import AnswerTable, Array
from fastsim.results.result import Result
from fastsim.results.storage import MemoryStorage
from fastsim.stats.paired_tests import TOLERANCE
from fastsim.stats.variance_components import answer_noise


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
    return _of_table(populations, source) if isinstance(source, DeltaTable) else _of_models(populations.index)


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

    def repeat(number: int, table: Callable[[int], AnswerTable]) -> Answers:
        return lambda _: table(number)

    repeats = [repeat(number, way.table) for number in range(way.repeats)] if way.table else []
    method = way.method.but(". The table's draws are held out, but its means cannot be")
    return HeldOut(_other_draws, stored_answers, repeats, False, method, [])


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

    def _estimated(self, figures: Callable[[Array], Iterable[Array]]) -> pl.DataFrame:
        """The mean `difference` and interval of each array that `figures` makes of [rival or winner, ..., outcome]."""
        values, repeats = (np.array(list(figures(each))) for each in (self._runs, self._repeats))
        known, answers = pl.Series(values, nan_to_null=True).arr.to_list().list, self.answers
        pairs = pl.DataFrame({"pairs": np.isfinite(values).sum(axis=1)})
        moments = pairs.with_columns(difference=known.mean(), difference_variance=known.var())
        noise = partial(answer_noise, jackknife=answers.jackknife, classrooms=values.shape[1])
        noises = dict(enumerate(map(noise, repeats))) if answers.repeats else {}
        table = with_intervals(moments.with_columns(answers.method.columns()), noises)
        return table.select("difference", "low", "high", "coverage", "method")

    def winners_means(self) -> pl.DataFrame:
        means = self._estimated(lambda runs: np.moveaxis(runs[-1], -1, 0)).rename({"difference": "mean"})
        return means.insert_column(0, pl.Series("outcome", self.outcomes))

    @cached_property
    def _limits(self) -> pl.DataFrame:
        """A row for each limit of each `case`: the rivals, and last the winner."""
        pairs = [(case, limit) for case in range(len(self._runs)) for limit in self.goal.limits]
        keys = pl.DataFrame([(case, str(limit)) for case, limit in pairs], {"case": int, "limit": str}, orient="row")
        if not pairs:
            return keys.hstack(pl.DataFrame(schema=dict.fromkeys(("excess", "low", "high"), float) | {"verdict": str}))

        def excesses(runs: Array) -> Iterable[Array]:
            for case, limit in pairs:
                own = runs[case, ..., self.outcomes.index(limit.outcome)]
                yield limit.sign * (own - self.candidates.bound(limit, runs))

        kept, broken = pl.col("high") <= TOLERANCE, pl.col("low") > TOLERANCE
        verdict = pl.when(kept).then(pl.lit("kept")).when(broken).then(pl.lit("broken")).otherwise(pl.lit("unclear"))
        return keys.hstack(
            self._estimated(excesses).select(excess="difference", low="low", high="high", verdict=verdict)
        )

    @property
    def limits(self) -> pl.DataFrame:
        return self._limits.filter(case=len(self.rivals)).drop("case")

    @cached_property
    def differences(self) -> pl.DataFrame:
        broken = set(self._limits.filter(verdict="broken")["case"])
        keys = [(rival, at not in broken, name) for at, rival in enumerate(self.rivals) for name in self.outcomes]
        gaps = self._estimated(
            lambda runs: (gap for rival in runs[:-1] for gap in np.moveaxis(runs[-1] - rival, -1, 0))
        )
        return pl.DataFrame(keys, ["rival", "within_limits", "outcome"], orient="row").hstack(gaps)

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
        gap, low, high = (
            number(nearest[name], goal.outcome, signed=True, digits=4) for name in ("difference", "low", "high")
        )
        figure = f"{noun(goal.outcome)} differs by {gap} (95% interval {low} to {high})"
        if not nearest["beaten"]:
            return False, f"No clear gain over {rival}: {figure}."
        rivals_beaten = "every rival" + " that may keep the limits" * bool(goal.limits)
        lead_over = f"From the nearest, {rival}, {figure}."
        return True, f"The policy that was found is clearly better than {rivals_beaten}. {lead_over}"
