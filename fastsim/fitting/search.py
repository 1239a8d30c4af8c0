"""Searching for the policy that does best on one outcome within limits on others, and judging it afresh."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastsim.analysis.arguments import Source
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.rule import Rules
from fastsim.design.sweep_file import SweepSource
from fastsim.errors import StoppedError
from fastsim.findings.blocks import Block, Blocks, Bullets, Chart, Table, Text
from fastsim.findings.formatting import OUTCOME_LABEL, heading, listed, noun, to_margin, with_interval
from fastsim.fitting.candidates import OUT_OF_LIMITS, Candidates, Goal, read_goal
from fastsim.fitting.final_check import FinalCheck, held_out
from fastsim.fitting.pages import CLOUD, Found, mark, significant
from fastsim.fitting.populations import CLASSROOMS, Populations, read_start
from fastsim.options import Options
from fastsim.reports import theme
from fastsim.reports.theme import WIDTH, Drawing, redrawable

_MOST_DRAWN = 16


@dataclass(frozen=True, kw_only=True)
class Search(Found):
    """The best policy that was found. Every figure but `in_search` is from fresh classrooms and held-out answers."""

    policy: str
    """The best policy in words."""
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
    _goal: Goal = field(repr=False)
    _misses_a_limit: bool = field(repr=False)
    _TITLE = "The search for the best policy"

    @property
    def figure(self) -> Figure:
        """The trade-off front."""
        return self.report.figures["front"]

    @property
    def _name(self) -> str:
        return "nearest policy" if self._misses_a_limit else "best policy"

    def _sections(self, brief: bool) -> dict[str, Iterable[Block]]:
        goal, name = self._goal, self._name
        within = f" with {listed([str(limit) for limit in goal.limits])}" * bool(goal.limits)
        aim = f"{'least' if goal.sign > 0 else 'most'} {noun(goal.outcome)}{within}"
        covered = f"The 95% intervals cover {'; '.join(self.outcomes['method'].unique(maintain_order=True))}."
        findings = [("Aim", f"The {aim}."), (name.capitalize(), f"{self.policy}."), ("Verdict", self.verdict)]
        methods = self._methods(f"for the {aim}", f"The check used other answers than the search. {covered}")
        return {
            "Findings": [*(Text(text, warning=True) for text in self.warnings), Bullets(findings)],
            "The trade-off": () if brief else self._trade_off(),
            f"The {name}": self._tables(covered, brief),
            "Methods": () if brief else methods,
        }

    def _trade_off(self) -> Blocks:
        goal, name = self._goal, self._name
        rivals = dict(zip(self._design.conditions, self.front.filter(kind="rival")[goal.against], strict=True))
        bounds = [
            limit.offset + (rivals[limit.condition] if limit.condition else 0)
            for limit in goal.limits
            if limit.outcome == goal.against and rivals.get(limit.condition or "", 0) is not None
        ]
        caption = (
            f"Means in {len(self._seeds.check):,} fresh classrooms. The front joins the policies that no other beat in "
            "both outcomes during the search, and that kept any limits on other outcomes."
        )
        yield Chart("front", _draw_front(self.front, goal.against, goal.outcome, bounds, name.capitalize()), caption)
        shown = self.front.drop(list(self.best)).with_columns(pl.col("kind").replace("winner", name))
        yield Table("front", self.front, f"The rivals, the {name} and the trade-off front", shown, folded=True)

    def _tables(self, covered: str, brief: bool) -> Blocks:
        """A caption that may be pasted alone into a paper names the policy, and gives the verdict."""
        goal, policy = self._goal, f"the {self._name}" + f" ({self.policy})" * (not brief)
        values = pl.DataFrame({"parameter": list(self.best), "value": list(map(float, self.best.values()))})
        shown = values.with_columns(pl.col("value").map_elements(significant, pl.String))
        yield Table("parameters", values, f"The parameters of {policy}.", shown)
        if goal.limits:
            caption = f"How far {policy} lies beyond each limit, with 95% intervals. Below 0 is within the limit."
            shown = self.limits.select("limit", excess=with_interval(self.limits, "excess"), verdict="verdict")
            yield Table("limits", self.limits, caption, shown)
        if brief and self._misses_a_limit:  # its lead over the rivals would read as a gain
            return
        means = with_interval(self.outcomes, "mean", signed=False).alias("mean")
        shown = self.outcomes.select(OUTCOME_LABEL, means, to_margin(self.outcomes, "in_search", signed=False))
        caption = f"The means of {policy} in {len(self._seeds.check):,} fresh classrooms, and those in the search."
        yield Table("outcomes", self.outcomes, f"{caption} {covered}", shown)
        gaps = self.differences.filter(pl.col("outcome").is_in([goal.outcome, goal.against]))
        shown = gaps.with_columns(difference=with_interval(gaps, "difference"))
        shown = shown.pivot("outcome", index=["rival", "within_limits"], values="difference")
        caption = (
            f"The differences of {policy} from each rival, with 95% intervals. A rival is within the limits unless it "
            "clearly breaks one."
        )
        yield Table("differences", self.differences, caption + f" {self.verdict}" * (not brief), shown)


@redrawable
def _draw_front(
    policies: pl.DataFrame, x: str, y: str, limits: Sequence[float], chosen: str, *, width: float = WIDTH
) -> Drawing:
    """`policies` is `Search.front`, `limits` are those on `x`, and `chosen` labels the search's choice."""
    figure, (axes,) = theme.panels([f"{heading(y)} against {heading(x)}"], width=width, height=min(4.6, 0.8 * width))
    line, winner, rivals = (policies.filter(kind=kind) for kind in ("front", "winner", "rival"))
    axes.plot(*line.select(x, y).to_numpy().T, color=CLOUD, marker="o", markersize=3.5, linewidth=1.3)
    axes.scatter(winner[x].to_numpy(), winner[y].to_numpy(), 150, "none", marker="*", edgecolors="black", zorder=5)
    star = Line2D([], [], color="black", marker="*", markersize=11, markerfacecolor="none", linestyle="")
    entries = [("Trade-off front", mark("o", CLOUD, 3.5, "-")), (chosen, star)]
    inks = theme.colours(rivals["policy"])
    for at, (name, across, up) in enumerate(rivals.head(_MOST_DRAWN).select("policy", x, y).drop_nulls().iter_rows()):
        shape = "sD^vP<>X"[at % 8]
        axes.scatter(across, up, 38, inks[name], marker=shape, linewidths=0, zorder=4)
        entries.append((name, mark(shape, inks[name])))
    for limit in limits:
        axes.axvline(limit, color=theme.FAINT, linewidth=1, linestyle="--")
    entries += [("Limit", Line2D([], [], color=theme.FAINT, linewidth=1, linestyle="--"))] * bool(limits)
    axes.set_xlabel(heading(x), **theme.font())
    axes.set_ylabel(heading(y), **theme.font())
    for side in "xy":
        theme.scale(axes, side, ticks=6)
    theme.legend(figure, entries)
    figure.data = policies.select("kind", "policy", x, y).with_columns(
        pl.lit(limit).alias(f"limit_{at}") for at, limit in enumerate(limits, start=1)
    )
    return figure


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
        condition: The condition to improve. Default: the design's mix or policy, or else a blend of all its styles.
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
    start = read_start(design, classrooms, seed, arm, rules, jobs, **options)
    return searched(*read_goal(start, minimize, maximize, limits, condition, vary, against))


def searched(populations: Populations, goal: Goal) -> Search:
    answers = held_out(populations)
    candidates = Candidates(populations, goal, answers.search)
    (winner, front), trials = candidates.explore(), candidates.trials
    if np.isnan(trials.means[winner, 0]):
        cause = f'There is no figure of "{goal.outcome}" under "{goal.condition}" to choose by.'
        raise StoppedError(" ".join([cause, *populations.finish()]))
    points = trials.points[[winner, *front]]
    chosen, policies = goal.ranges.values(points), [candidates.in_words(goal.ranges.at(p)) for p in points]
    check = FinalCheck(candidates, chosen, answers)
    kinds = ["rival"] * len(check.rivals) + ["winner"] + ["front"] * len(front)
    table = pl.DataFrame({"kind": kinds, "policy": check.rivals + policies}).with_columns(
        *(pl.Series(name, [None] * len(check.rivals) + values) for name, values in chosen.items()),
        *(pl.Series(name, check.means[:, at], nan_to_null=True) for at, name in enumerate(candidates.outcomes)),
    )
    warnings = [
        f"The interval reaches past the limit {limit}, so the policy may break it. For a margin, tighten the limit."
        for limit in check.limits.filter(verdict="unclear")["limit"]
    ]
    improves, verdict = check.verdict()
    in_search = trials.means[winner]
    shortfall = check.shortfall() if candidates.cost(in_search[None], goal.limits)[0] >= OUT_OF_LIMITS else None
    if shortfall:
        warnings = ["No policy that the search tried keeps all the limits, so there is no best one."]
        improves, verdict = False, shortfall
    return Search(
        best=goal.ranges.at(points[0]),
        policy=policies[0],
        improves=improves,
        verdict=verdict,
        outcomes=check.winners_means().insert_column(4, pl.Series("in_search", in_search, nan_to_null=True)),
        differences=check.differences.filter(~pl.col("rival").is_in(check.alike)),
        limits=check.limits,
        front=table,
        warnings=[*warnings, *answers.warnings, *populations.finish()],
        sources=populations.design.sources,
        runs=populations.runs,
        calls=populations.session.calls,
        _design=populations.design,
        _seeds=candidates.seeds,
        _goal=goal,
        _misses_a_limit=bool(shortfall) or "broken" in check.limits["verdict"],
    )
