"""How the findings move with the parameters, and which of those matter in a sampled design."""

import math

import polars as pl

from fastsim.analysis.differences import less
from fastsim.analysis.sensitivity import rank_correlations, stored_indices
from fastsim.errors import InputError
from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Blocks, Chart, HtmlTable, Text
from fastsim.reports.formatting import counted, listed
from fastsim.stats.group_sums import streamed_mean, streamed_sum

_MOST_LEVELS, _BINS, _MOST_AXES = 32, 12, 5
_MOST_ROWS = 80_000
"""Cells times conditions. The indices read the whole summary, which takes some kilobytes for each."""
_MOST_FIGURES = 7
_MEANS = [streamed_mean(pl.col(name)) for name in STUDY_OUTCOMES]


def grid(data: ReportData) -> Blocks:
    axes = data.points.columns[1:]
    if not axes or not len(values := _values(data)):
        return
    what = f"difference from {data.baseline}" if data.paired else "mean"
    points = data.points.with_columns(_binned(data.points[name]) for name in axes)
    drawn = values.lazy().filter(pl.col("condition").is_in(data.conditions)).join(points.lazy(), on="point")

    def averaged(*names: str) -> pl.DataFrame:
        means = drawn.group_by("condition", *names).agg(_MEANS).sort(names)
        return data.ordered(means.collect(engine="streaming"))

    curves = {name: averaged(name) for name in axes}
    ranked = sorted(axes, key=lambda name: -_influence(curves[name]))
    text = (
        f"The last day's {what} at {counted(len(points), 'point')} of {listed(axes)}, in the arm {data.arm}. "
        "Each is taken from the means of the valid runs there, and has no interval."
    )
    if binned := [name for name in axes if not points[name].equals(data.points[name])]:
        text += f" Values of {listed(binned)} are gathered into {_BINS} bins."
    if len(axes) > _MOST_AXES:
        text += f" The {_MOST_AXES} parameters that move the outcomes most are drawn."
    yield Text(text)
    if data.paired:
        yield _signs(data, values)
    others = ", averaged over the other parameters"
    for name in ranked[:_MOST_AXES]:
        lines = curves[name].unpivot(index=["condition", name], variable_name="outcome")
        figure = figures.responses(lines, x=name, title=f"{what[0].upper()}{what[1:]}, by {name}", signed=data.paired)
        yield Chart(f"response_{name}", figure, f"The {what} by {name}{others * (len(axes) > 1)}.")
    if len(axes) > 1:
        x, y = (name for name in axes if name in ranked[:2])
        cells = averaged(x, y)
        whole = len(cells) == math.prod(cells[name].n_unique() for name in ("condition", x, y))
        gaps = "" if whole else " A dark grey cell has no point, or no valid run."
        for outcome in STUDY_OUTCOMES:
            title = f"{label(outcome)}: {what}"
            figure = figures.heat_maps(cells.rename({outcome: "value"}), x=x, y=y, title=title, signed=data.paired)
            caption = f"{title}, by {x} and {y}{others * (len(axes) > 2)}.{gaps}"
            yield Chart(f"heat_map_{outcome}", figure, caption)
    table = data.points.join(values, on="point", maintain_order="right")
    yield HtmlTable("points", table, f"The {what} at each point", folded=True)


def _values(data: ReportData) -> pl.DataFrame:
    """A row for each point and condition. It is streamed, since the summary of a large grid takes gigabytes."""
    if "runs" in data.result.tables:
        rows, means = data.result.scan("runs").filter("valid"), _MEANS
    else:
        rows = data.result.scan("summary").filter(pl.col("classrooms") > 0)
        weights = {name: pl.col("classrooms") * (pl.col("outcome") == name) for name in STUDY_OUTCOMES}
        means = [(streamed_sum(weight * pl.col("mean")) / weight.sum()).alias(name) for name, weight in weights.items()]
    grouped = rows.filter(arm=data.arm).group_by("point", "condition").agg(means)
    values = grouped.collect(engine="streaming")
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
    return float(spreads.to_numpy().sum().round(9))


def _signs(data: ReportData, values: pl.DataFrame) -> HtmlTable:
    outcomes = pl.col(STUDY_OUTCOMES)
    shares = values.group_by("condition", maintain_order=True).agg(
        (outcomes > 0).mean().name.suffix("_higher"), (outcomes < 0).mean().name.suffix("_lower")
    )
    shown = {
        name: [_direction(*pair) for pair in shares.select(f"{name}_higher", f"{name}_lower").iter_rows()]
        for name in STUDY_OUTCOMES
    }
    caption = f"At what share of the points each outcome ends higher or lower than under {data.baseline}."
    return HtmlTable("signs", shares, caption, pl.DataFrame({"condition": shares["condition"], **shown}))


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
        own = correlations.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), arm=data.arm)
        caption = "Spearman's ρ of each parameter with each mean, or difference from none, over the points."
        shown = own.pivot("outcome", index=["condition", "of", "parameter"], values="rho")
        yield HtmlTable("rank_correlations", correlations, caption, shown)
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
    yield HtmlTable("sobol_indices", indices, "Every index", folded=True)
