"""Fitting parameters to targets: the best values, the region that fits, and a check in other classrooms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, compress
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fastsim.analysis.arguments import Source
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.mixes import BASELINE
from fastsim.design.parameter_values import by_name, checked
from fastsim.design.rule import Rules
from fastsim.design.sweep_file import SweepSource
from fastsim.execution.resimulate import mean_of_known
from fastsim.findings.blocks import Block, Blocks, Bullets, Chart, Table, Text
from fastsim.findings.formatting import OUTCOME_LABEL, counted, listed, with_margins
from fastsim.fitting.least_squares import LeastSquares, noise_quantile, squared_length
from fastsim.fitting.pages import CLOUD, Found, mark, significant
from fastsim.fitting.populations import CLASSROOMS, read_start
from fastsim.model.arrays import Array
from fastsim.options import Options
from fastsim.reports import theme
from fastsim.reports.figures import side_by_side
from fastsim.reports.theme import WIDTH, Drawing, redrawable

_MOST_DRAWN, _BEST = 5, "#b3541e"


@dataclass(frozen=True, kw_only=True)
class Fit(Found):
    """The parameter values that match the targets, and how far the targets pin them down."""

    parameters: pl.DataFrame
    """Each parameter's `best` value, the `low` and `high` end of the region, and the range that was searched."""
    region: pl.DataFrame
    """The values that were tried and lie in the 95% region, a row for each combination, the best first."""
    targets: pl.DataFrame
    """Each `target` with its `se`, and the `fitted` mean in classrooms that the search never saw. `z` is their gap in
    standard errors."""
    reached: bool
    """Whether those gaps are small enough to be noise, at the 1% level."""
    _contains: Callable[[Mapping[str, Any]], bool] = field(repr=False)
    _TITLE = "The model, fitted to your targets"

    def contains(self, values: Mapping[str, Any]) -> bool:
        """Whether the 95% region holds these values. It simulates them, with any that are left out at their best."""
        return self._contains(values)

    @property
    def figure(self) -> Figure:
        """The fit against each target."""
        return self.report.figures["fit"]

    def _sections(self, brief: bool) -> dict[str, Iterable[Block]]:
        sections: dict[str, Iterable[Block]] = {"Findings": self._findings(), "Fit against target": self._gaps(brief)}
        if brief:
            return sections
        targets = counted(len(self.targets), "target")
        aim = f"to minimize the squared gaps from {targets}, each in units of its standard error"
        title, held = "The region that fits", "The 95% region holds the values that a score test does not reject."
        if not self.reached:
            title = "The least bad values"
            held = "No values that were tried fit the targets, so we report the least bad ones."
        assumed = self.sources[len(self._design.sources) :]
        return sections | {title: self._region(), "Methods": self._methods(aim, " ".join([held, *assumed]))}

    def _findings(self) -> Blocks:
        yield from (Text(text, warning=True) for text in self.warnings)
        yield Bullets(
            [
                ("Best value", f"{name} = {best}, in a 95% region from {low} to {high}.")
                if self.reached
                else ("Least bad value", f"{name} = {best}, which does not fit the targets.")
                for name, best, low, high, *_ in self._worded().iter_rows()
            ]
        )

    def _worded(self) -> pl.DataFrame:
        return self.parameters.with_columns(pl.exclude("parameter").map_elements(significant, pl.String))

    def _gaps(self, brief: bool) -> Blocks:
        targets, margin = self.targets, 1.96 * pl.col("se")
        caption = (
            f"Each target, and the model's mean in {len(self._seeds.check):,} classrooms that the search never saw"
        )
        if not brief:
            name = pl.format("{}, day {}", "condition", "day") if targets["day"].n_unique() > 1 else "condition"
            ends = {
                "Target": (pl.col("target"), pl.col("target") - margin, pl.col("target") + margin),
                "Fitted": (pl.col("fitted"), pl.col("fitted_low"), pl.col("fitted_high")),
            }
            rows = pl.concat(
                targets.select("outcome", name=name, series=pl.lit(series), value=value, low=low, high=high)
                for series, (value, low, high) in ends.items()
            )
            yield Chart("fit", side_by_side(rows), f"{caption}, with 95% intervals.")
        means = with_margins(targets.rename({"fitted_low": "low", "fitted_high": "high"}), "fitted", signed=False)
        shown = targets.select("condition", OUTCOME_LABEL, "day", "target", "se", pl.Series("fitted", means), "z")
        yield Table("targets", targets, f"{caption}.", shown.rename({"se": "SE", "z": "Gap in SEs"}))

    def _region(self) -> Blocks:
        what = "The best values, the ends of their joint 95% region"
        if not self.reached:
            what = "The least bad values, the ends of those about as bad"
        yield Table("parameters", self.parameters, f"{what}, and the ranges that were searched.", self._worded())
        if (count := min(len(self.best), _MOST_DRAWN)) > 1:
            caption = "The values that were tried and lie in the region. A long, thin cloud means that two trade off."
            caption += f" The first {count} parameters are drawn." * (count < len(self.best))
            yield Chart("region", _draw_region(self.region[:, :count], self.parameters[:count, -2:].rows()), caption)


@redrawable
def _draw_region(points: pl.DataFrame, ranges: Sequence[Sequence[float]], *, width: float = WIDTH) -> Drawing:
    """A panel for each pair of the columns of `points`, whose first row is the best, over their whole `ranges`."""
    ends, pairs = dict(zip(points.columns, ranges, strict=True)), list(combinations(points.columns, 2))
    figure, panels = theme.panels([""] * len(pairs), width=width, height=2.8, columns=3, narrowest=2.1)
    for (x, y), axes in zip(pairs, panels, strict=True):
        axes.scatter(points[x].to_numpy(), points[y].to_numpy(), 7, CLOUD, alpha=0.5, linewidths=0, clip_on=False)
        axes.scatter(points[x][0], points[y][0], 55, _BEST, marker="+", linewidths=1.6, clip_on=False)
        axes.set(xlim=ends[x], ylim=ends[y])
        axes.set_xlabel(theme.fitted(x, 34), **theme.font(9))
        axes.set_ylabel(theme.fitted(y, 26), **theme.font(9))
        for side in "xy":
            theme.scale(axes, side)
    theme.legend(figure, [("Values in the region", mark("o", CLOUD, 3)), ("Best", mark("+", _BEST, 8))])
    figure.data = points
    return figure


def fit(
    design: SweepSource | Source,
    *,
    vary: Mapping[str, Sequence[float]],
    targets: Mapping[str, float | Sequence[float]] | str | Path,
    classrooms: int = CLASSROOMS,
    seed: int = 0,
    arm: str = DEFAULT_ARM,
    rules: Rules = (),
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Find the values of some parameters at which the model's mean outcomes match your numbers.

    Args:
        design: A sweep file or a mapping with the same keys. Or a result or its folder, whose stored answers are then
            used, and no model is called.
        vary: The lowest and the highest value of each parameter to fit. "deltas.STYLE.VARIABLE" is a number that is
            added to each of a style's deltas of that variable.
        targets: Values by "CONDITION.OUTCOME", or by "CONDITION.OUTCOME@DAY". Each may be a pair of a value and its
            standard error. One without is taken for a mean over as many classrooms as the design has seeds. Or a CSV
            file with the columns `condition`, `outcome` and `value`, and if you like `day` and `se`. A condition
            such as "affirming-none" makes the target a difference between the two, which needs its standard error.
        classrooms: How many classrooms each candidate is tried in. The check takes five times as many others.
        seed: Which classrooms those are, and which way the search goes.
        arm: Which arm to use, if the design has several variants of its settings.
        rules: Rules of your own, whose parameters can then be fitted.
        jobs: The number of threads. Default: one for each core.
        options: [Model options and call limits](python.md#shared-options). The samples cannot be "fresh".

    >>> import fastsim
    >>> design = {"seeds": {"count": 100}}
    >>> found = fastsim.fit(design, vary={"trouble.probability": (0.05, 0.3)}, targets={"none.stress": 0.52})
    >>> 0.2 < found.best["trouble.probability"] < 0.3, found.reached
    (True, True)
    """
    return fitted(LeastSquares(read_start(design, classrooms, seed, arm, rules, jobs, **options), vary, targets))


def fitted(steps: LeastSquares) -> Fit:
    ranges, trials, populations = steps.ranges, steps.trials, steps.populations
    slopes, misfit = steps.find_best()
    steps.explore(slopes, misfit)
    (point, least), misfits = steps.least(misfit), misfit(steps.residuals(trials.means))
    order = np.argsort(misfits, kind="stable")
    inside = trials.points[order[misfits[order] <= least + misfit.cutoff]]
    best, region, table = ranges.at(point), ranges.values(inside), steps.check(point)
    reached = bool(squared_length(table["z"].to_numpy()) <= noise_quantile(0.99, steps.correlations()))

    def contains(values: Mapping[str, Any]) -> bool:
        given = checked(by_name(values, {name: ranges.declared[name] for name in best}, "values"), "values")
        runs = steps.simulate({name: [value] for name, value in (best | given).items()}, steps.seeds.search)
        return bool(misfit(steps.residuals(mean_of_known(runs, 1)))[0] <= least + misfit.cutoff)

    rows = [(name, best[name], min(region[name]), max(region[name]), *ends) for name, ends in ranges.ends.items()]
    columns = {"parameter": str} | dict.fromkeys(("best", "low", "high", "range_low", "range_high"), float)
    doubts = _undecided(ranges.names, inside, len(table)) if reached else [_unreached(steps, table, point)]
    return Fit(
        best=best,
        parameters=pl.DataFrame(rows, columns, orient="row"),
        region=pl.DataFrame(region),
        targets=table,
        reached=reached,
        warnings=[*doubts, *populations.finish()],
        sources=[*populations.design.sources, *_assumptions(steps)],
        runs=populations.runs,
        calls=populations.session.calls,
        _contains=contains,
        _design=populations.design,
        _seeds=steps.seeds,
    )


def _assumptions(steps: LeastSquares) -> Iterator[str]:
    if any(target.se is None for target in steps.targets):
        yield (
            f"A target with no standard error is taken for the mean of {counted(steps.surveyed, 'classroom')}, "
            "as many as the design has seeds."
        )
    if any(target.conditions != (BASELINE,) for target in steps.targets):
        yield "The region takes the evaluator's answers as exact."


def _at_an_end(points: Array) -> Array:
    return (points < 0.03) | (points > 0.97)


def _unreached(steps: LeastSquares, table: pl.DataFrame, point: Array) -> str:
    named = table.with_columns(name=pl.Series([target.name for target in steps.targets]), z=pl.col("z").abs())
    worst = named.sort("z", descending=True, maintain_order=True).head(3).select("name", "fitted", "target", "z")
    misses = [
        f"{name} has no value"
        if z is None
        else f"{name} is {fitted:.3f} against {target:g}, {z:.1f} standard errors off"
        for at, (name, fitted, target, z) in enumerate(worst.iter_rows())
        if at == 0 or z is None or z > 2
    ]
    ends = list(compress(steps.ranges.names, _at_an_end(point)))
    fix = f"Widen the range of {listed(ends)}, or vary" if ends else "Vary"
    return (
        f"The targets cannot be reached. At the best values, {'; '.join(misses)}. The region then holds only the least "
        f"bad values, and is no 95% region. {fix} other parameters."
    )


def _trading_off(inside: Array, at: int) -> list[int]:
    """This parameter and those that make up for it, if the region is a ridge that ends only where the ranges do."""
    centred, others = inside - inside.mean(axis=0), np.delete(np.arange(inside.shape[1]), at)
    own, span = centred[:, at], np.ptp(inside[:, at])
    weights = np.linalg.lstsq(centred[:, others], own)[0]
    if span < 0.15 or (own - centred[:, others] @ weights).std() > 0.45 * own.std():
        return []
    group = [at, *others[np.abs(weights) * centred[:, others].std(axis=0) > 0.3 * own.std()].tolist()]
    tips = (inside[np.abs(own - end) < 0.15 * span][:, group] for end in (own.min(), own.max()))
    return group if span > 0.7 or all(_at_an_end(tip).any() for tip in tips) else []


def _undecided(names: list[str], inside: Array, targets: int) -> Iterator[str]:
    """From the region's points: parameters that trade off against others, and those that could be almost anything."""
    tangled = np.zeros(len(names), bool)
    if len(inside) > 3 * len(names) > 3:
        tangled[[member for at in range(len(names)) for member in _trading_off(inside, at)]] = True
    loose = (np.ptp(inside, axis=0) > 0.8) & ~tangled
    if targets < (~loose).sum() and not tangled.any():
        tangled = ~loose
    if tangled.any():
        yield (
            f"The targets cannot tell {listed(list(compress(names, tangled)))} apart: a change in one can be made up "
            "for by another, so the best values are one choice among many. Add targets, or fix one of these."
        )
    if loose.any():
        yield f"The targets say little of {listed(list(compress(names, loose)))}: almost the whole range fits."
    if ends := list(compress(names, _at_an_end(inside).any(axis=0) & ~tangled & ~loose)):
        yield f"The region reaches an end of the range of {listed(ends)}, and values beyond it may fit too."
