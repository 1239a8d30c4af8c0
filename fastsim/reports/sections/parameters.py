"""How the findings move with the parameters, and which of those matter in a sampled design."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from fastsim.analysis.differences import less
from fastsim.analysis.intervals import FEWEST_CLASSROOMS, perturbation
from fastsim.analysis.sensitivity import rank_correlations, stored_indices
from fastsim.errors import InputError
from fastsim.execution.resimulate import (
    has_current_rules,
    judged_outcomes,
    mean_of_known,
    simulate_stored,
    within_budget,
)
from fastsim.findings.blocks import Blocks, Chart, Table, Text
from fastsim.findings.formatting import counted, heading, listed
from fastsim.model.arrays import AnswerTable, Array
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.results.findings import classroom_margins
from fastsim.results.result import internals
from fastsim.results.validity import NO_FIGURE
from fastsim.stats.group_sums import streamed_mean, streamed_sum
from fastsim.stats.variance_components import VarianceComponent, answer_noise, joint_margin

_MOST_LEVELS, _BINS, _MOST_AXES = 32, 12, 5
_MOST_ROWS = 80_000
"""Cells times conditions. The indices read the whole summary, which takes some kilobytes for each."""
MOST_POINTS = 100
"""Of a larger grid, about so many are simulated again. Their mean is no steadier than that of all."""
_MOST_FIGURES = 7


def _means(data: ReportData) -> list[pl.Expr]:
    return [streamed_mean(pl.col(name)) for name in data.design.shown_outcomes]


def grid(data: ReportData) -> Blocks:
    axes, outcomes = data.points.columns[1:], data.design.shown_outcomes
    if not axes or (values := _values(data))["stress"].is_null().all():
        return
    what = f"difference from {data.baseline}" if data.paired else "mean"
    points = data.points.with_columns(_binned(data.points[name]) for name in axes)
    drawn = values.lazy().filter(pl.col("condition").is_in(data.conditions)).join(points.lazy(), on="point")

    def averaged(*names: str) -> pl.DataFrame:
        # The points that are left would be a biased choice.
        whole = (pl.col("stress").null_count() == 0).alias("is whole")
        means = drawn.group_by("condition", *names).agg(*_means(data), whole).sort(names)
        means = means.select("condition", *names, pl.when("is whole").then(pl.col(outcomes)))
        return data.ordered(means.collect(engine="streaming"))

    curves = {name: averaged(name) for name in axes}
    ranked = sorted(axes, key=lambda name: -_influence(curves[name]))
    errors = GridErrors(data, points.select("point", *ranked[:_MOST_AXES])) if _has_intervals(data) else None
    text = (
        f"The last day's {what} at {counted(len(points), 'point')} of {listed(axes)}, in the arm {data.arm}. "
        "Each is taken from the means of the valid runs there."
    )
    text += f" There is a gap where {NO_FIGURE} at some point." * values["stress"].has_nulls()
    band = " There is no interval, so a bend may be chance."
    if errors:
        band = f" A band is the 95% interval at each value. It covers {errors.method}."
        if not errors.whole:
            band += f" It is measured on about {MOST_POINTS} of the points, which errs on the wide side."
    if binned := [name for name in axes if not points[name].equals(data.points[name])]:
        text += f" Values of {listed(binned)} are gathered into {_BINS} bins."
    if len(axes) > _MOST_AXES:
        text += f" The {_MOST_AXES} parameters that move the outcomes most are drawn."
    yield Text(text)
    if data.paired:
        yield _signs(data, values.drop_nulls())
    others = ", averaged over the other parameters"

    def with_margins(means: pl.DataFrame, *names: str) -> pl.DataFrame:
        rows = means.unpivot(index=["condition", *names], variable_name="outcome")
        if errors is None or (len(names) > 1 and not errors.whole):
            return rows
        margins = errors.margins(names, rows["condition"].unique().to_list())
        keys = ["condition", *names, "outcome"]
        return rows.join(margins.cast(rows.select(keys).schema), on=keys, how="left", maintain_order="left")

    for name in ranked[:_MOST_AXES]:
        lines = with_margins(curves[name], name)
        if errors and data.design.parameter_sampling:
            lines = _with_scatter(lines, drawn, name, outcomes)
        title = f"{what[0].upper()}{what[1:]} on the last day, by {name}{others * (len(axes) > 1)}"
        figure = figures.responses(lines, x=name, title=title, signed=data.paired)
        yield Chart(f"response_{name}", figure, f"{title}.{band}")
    if len(axes) > 1:
        x, y = (name for name in axes if name in ranked[:2])
        cells = averaged(x, y)
        whole = cells["stress"].count() == math.prod(cells[name].n_unique() for name in ("condition", x, y))
        gaps = "" if whole else " A dark grey cell has no point, or too few valid runs."
        cells = with_margins(cells, x, y)
        gaps += " A cell has no interval." * ("margin" not in cells)
        for outcome in outcomes:
            title = f"{heading(outcome)}: {what} on the last day"
            figure = figures.heat_maps(cells.filter(outcome=outcome), x=x, y=y, title=title, signed=data.paired)
            caption = f"{title}, by {x} and {y}{others * (len(axes) > 2)}.{gaps}"
            yield Chart(f"heat_map_{outcome}", figure, caption)
    table = data.points.join(values, on="point", maintain_order="right")
    yield Table("points", table, f"The {what} at each point", folded=True)


class GridErrors:
    """The 95% interval of a mean over some points of a grid, such as all those with one value of a parameter.

    The points share their classrooms and their answers, so their errors do not average out. Each classroom is therefore
    averaged over the points first, and that average gets its interval as one point does in `analysis/intervals.py`.
    `points` has each point's number, and its level of each parameter that is drawn.
    """

    def __init__(self, data: ReportData, points: pl.DataFrame) -> None:
        design = self._design = data.design
        shuffled = points[np.random.default_rng(0).permutation(len(points))]
        one_of_each = (pl.col(name).is_first_distinct() for name in points.columns[1:])
        self._points = shuffled.filter(pl.any_horizontal(pl.int_range(pl.len()) < MOST_POINTS, *one_of_each))
        self.whole = len(self._points) == len(points)
        cells = (list(design.arms).index(data.arm) * design.points + self._points["point"]).to_list()
        way = perturbation(data.result, design.arms[data.arm].source)
        self.method, self._jackknife = way.method, way.jackknife
        outcomes = [judged_outcomes(design).index(name) for name in design.shown_outcomes]

        def simulated(repeats: int, table: AnswerTable | None = None) -> Array:
            """[classroom, point, condition, outcome], for as many classrooms as so many repeats can afford."""
            some = within_budget(design, repeats * len(cells), least=FEWEST_CLASSROOMS)
            again = simulate_stored(data.result, some, table).outcomes(cells)
            values = again.against(design.conditions.index(data.baseline)) if data.paired else again.values
            return values[..., outcomes]

        self._stored = simulated(1)
        self._repeats = [simulated(way.repeats, way.table(at)) for at in range(way.repeats)] if way.table else []

    def margins(self, names: Sequence[str], conditions: Sequence[str]) -> pl.DataFrame:
        """Half the width of the interval for each condition, level of these parameters and outcome, if it has one."""
        rows = []
        for *level, places in self._points.with_row_index("at").group_by(names).agg("at").iter_rows():
            stored = mean_of_known(self._stored[:, places], 1)
            repeats = np.array([mean_of_known(each[:, places], 1) for each in self._repeats])
            for condition in conditions:
                for at, outcome in enumerate(self._design.shown_outcomes):
                    place = (..., self._design.conditions.index(condition), at)
                    margin = self._margin(stored[place], repeats[place] if self._repeats else None, outcome)
                    rows.append((condition, *level, outcome, margin))
        levels = self._points.select(names).schema
        schema = {"condition": pl.String(), **levels, "outcome": pl.String(), "margin": pl.Float64()}
        return pl.DataFrame(rows, schema, orient="row")

    def _margin(self, values: Array, repeats: Array | None, outcome: str) -> float | None:
        valid = values[np.isfinite(values)]
        if len(valid) < 2:
            return None
        count = len(valid) * len(self._design.seeds) // len(values)
        classrooms = VarianceComponent(valid.var(ddof=1) / count, len(valid) - 1)
        alone = (
            classrooms.margin
            or classroom_margins(
                pl.DataFrame({"outcome": outcome, "pairs": len(valid), "difference_variance": 0.0})
            ).item()
        )
        if repeats is None:
            return alone
        answers = answer_noise(repeats, jackknife=self._jackknife, classrooms=count)
        return None if answers is None else max(alone, joint_margin(classrooms, answers))


def _has_intervals(data: ReportData) -> bool:
    """A band takes the design's classrooms to be there, so an unfinished result gets none."""
    return len(data.design.seeds) > 1 and has_current_rules(data.design) and not internals(data.result).lacking()


def _with_scatter(lines: pl.DataFrame, drawn: pl.LazyFrame, name: str, outcomes: Sequence[str]) -> pl.DataFrame:
    """Sampled points give each bin other values of the other parameters, which moves its mean by chance too."""
    keys, value = ["condition", name, "outcome"], pl.col("value")
    rows = drawn.unpivot(outcomes, index=keys[:2], variable_name="outcome").collect()
    spread = rows.group_by(keys).agg(pairs=value.count(), difference_variance=value.sort().var())
    lines = lines.join(spread, on=keys, how="left", maintain_order="left")
    # With no outcome to go by, points that agree add nothing. They are means, and no classrooms with a rare absence.
    scatter = classroom_margins(lines.drop("outcome")).fill_null(0)
    return lines.with_columns(margin=(lines["margin"] ** 2 + scatter**2).sqrt())


def _values(data: ReportData) -> pl.DataFrame:
    """A row for each point and condition. It is streamed, since the summary of a large grid takes gigabytes.

    The outcomes are null where too many runs are not valid.
    """
    if "runs" in data.result.tables:
        rows, means = data.result.scan("runs").filter("valid"), _means(data)
    else:
        rows = data.result.scan("summary").filter(pl.col("classrooms") > 0)
        weights = {name: pl.col("classrooms") * (pl.col("outcome") == name) for name in data.design.shown_outcomes}
        means = [(streamed_sum(weight * pl.col("mean")) / weight.sum()).alias(name) for name, weight in weights.items()]
    grouped = rows.filter(arm=data.arm).group_by("point", "condition").agg(means)
    keys, withheld = ["point", "condition"], data.without_figure.filter(arm=data.arm)
    values = grouped.collect(engine="streaming")
    if len(withheld):
        withheld = withheld.select(keys).cast(values.select(keys).schema)
        values = pl.concat([values.join(withheld, on=keys, how="anti"), withheld], how="diagonal")
    if data.paired:
        is_baseline = pl.col("condition") == data.baseline
        values = less(values.filter(~is_baseline), values.filter(is_baseline), on=["point"])
    return values.sort("point", pl.col("condition").cast(pl.Enum(data.design.conditions)))


def _binned(values: pl.Series) -> pl.Series:
    """Many values as the middles of equal bins. A range stands at its own middle."""
    if values.n_unique() <= _MOST_LEVELS:
        return values
    numbers = (values.list.mean() if values.dtype == pl.List else values).to_numpy()
    width = (numbers.max() - numbers.min()) / _BINS or 1
    bins = ((numbers - numbers.min()) // width).clip(0, _BINS - 1)
    return pl.Series(values.name, (numbers.min() + width * (bins + 0.5)).round(math.ceil(-math.log10(width / 2))))


def _influence(curve: pl.DataFrame) -> float:
    """How far a parameter moves the outcomes that run from 0 to 1."""
    spreads = curve.group_by("condition", maintain_order=True).agg(pl.col(STUDY_OUTCOMES[:-1]).std(0)).drop("condition")
    return float(spreads.fill_null(0).to_numpy().sum().round(9))


def _signs(data: ReportData, values: pl.DataFrame) -> Table:
    outcomes = pl.col(data.design.shown_outcomes)
    shares = values.group_by("condition", maintain_order=True).agg(
        (outcomes > 0).mean().name.suffix("_higher"), (outcomes < 0).mean().name.suffix("_lower")
    )
    shown = {
        name: [_direction(*pair) for pair in shares.select(f"{name}_higher", f"{name}_lower").iter_rows()]
        for name in data.design.shown_outcomes
    }
    caption = f"At what share of the points each outcome ends higher or lower than under {data.baseline}."
    return Table("signs", shares, caption, pl.DataFrame({"condition": shares["condition"], **shown}))


def _direction(higher: float, lower: float) -> str:
    share, word = max((higher, "higher"), (lower, "lower"))
    if share in (0, 1):
        return f"always {word}" if share else "always equal"
    return f"{word} at {min(max(share, 0.01), 0.99):.0%}"


def sensitivity(data: ReportData) -> Blocks:
    design = data.design
    if design.parameter_sampling is None:
        return
    if design.cells * len(design.conditions) > _MOST_ROWS:
        yield Text("This design has too many points for a report. Run: fastsim sensitivity DIR")
    elif (correlations := rank_correlations(data.result)) is not None:
        own = correlations.filter(pl.col("outcome").is_in(design.shown_outcomes), arm=data.arm)
        caption = "Spearman's ρ of each parameter with each mean, or difference from none, over the points."
        shown = own.pivot("outcome", index=["condition", "of", "parameter"], values="rho")
        yield Table("rank_correlations", correlations, caption, shown)
    else:
        try:
            if (indices := stored_indices(data.result)) is not None:
                yield from _sobol(data, indices)
        except InputError as error:  # SALib is not installed
            yield Text(str(error), warning=True)


def _sobol(data: ReportData, indices: pl.DataFrame) -> Blocks:
    yield Text(
        "A first-order Sobol index is the share of a finding's variance over the points that one parameter accounts "
        "for alone. A total index adds its interactions. Lines are 95% bootstrap intervals, and an estimate may fall "
        "outside 0 to 1. An outcome that never varies has none."
    )
    own = indices.filter(arm=data.arm).partition_by("condition", "of", as_dict=True)
    for number, ((condition, of), rows) in enumerate(list(own.items())[:_MOST_FIGURES], start=1):
        what = "the difference from none" if of == "difference" else "the mean"
        title = f"{condition}: Sobol indices of {what}"
        caption = f"Under {condition}, from {rows.select(pl.max('base_samples')).item():,} base samples."
        yield Chart(f"sobol_{number}", figures.sobol_indices(rows, title=title), caption)
    yield Table("sobol_indices", indices, "Every index", folded=True)
