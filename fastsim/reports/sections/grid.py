"""How the findings move with the parameters."""

import math

import polars as pl

from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Block, Chart, HtmlTable, Section, Text
from fastsim.reports.formatting import counted, listed

_MOST_LEVELS, _BINS, _MOST_AXES = 32, 12, 5


def grid(data: ReportData) -> Section | None:
    axes = data.points.columns[1:]
    if not axes or not len(values := _values(data)):
        return None
    what = f"difference from {data.baseline}" if data.paired else "mean"
    points = data.points.with_columns(_binned(data.points[name]) for name in axes)
    drawn = values.lazy().filter(pl.col("condition").is_in(data.conditions)).join(points.lazy(), on="point")

    def averaged(*names: str) -> pl.DataFrame:
        means = drawn.group_by("condition", *names).agg(pl.mean(*STUDY_OUTCOMES)).sort(names)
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
    blocks: list[Block] = [Text(text), *(_signs(data, values) if data.paired else ())]
    others = ", averaged over the other parameters"
    for name in ranked[:_MOST_AXES]:
        lines = curves[name].unpivot(index=["condition", name], variable_name="outcome")
        figure = figures.responses(lines, x=name, title=f"{what[0].upper()}{what[1:]}, by {name}", signed=data.paired)
        blocks.append(Chart(f"response_{name}", figure, f"The {what} by {name}{others * (len(axes) > 1)}."))
    if len(axes) > 1:
        x, y = (name for name in axes if name in ranked[:2])
        cells = averaged(x, y)
        whole = len(cells) == math.prod(cells[name].n_unique() for name in ("condition", x, y))
        gaps = "" if whole else " A dark grey cell has no point, or no valid run."
        for outcome in STUDY_OUTCOMES:
            title = f"{label(outcome)}: {what}"
            figure = figures.heat_maps(cells.rename({outcome: "value"}), x=x, y=y, title=title, signed=data.paired)
            caption = f"{title}, by {x} and {y}{others * (len(axes) > 2)}.{gaps}"
            blocks.append(Chart(f"heat_map_{outcome}", figure, caption))
    table = data.points.join(values, on="point", maintain_order="right")
    return Section(
        "Across the parameters", [*blocks, HtmlTable("points", table, f"The {what} at each point", folded=True)]
    )


def _values(data: ReportData) -> pl.DataFrame:
    """A row for each point and condition. It is streamed, since the summary of a large grid takes gigabytes."""
    if "runs" in data.result.tables:
        rows, means = data.result.scan("runs").filter("valid"), [pl.mean(name) for name in STUDY_OUTCOMES]
    else:
        rows = data.result.scan("summary").filter(pl.col("classrooms") > 0)
        weights = {name: pl.col("classrooms") * (pl.col("outcome") == name) for name in STUDY_OUTCOMES}
        means = [((weight * pl.col("mean")).sum() / weight.sum()).alias(name) for name, weight in weights.items()]
    grouped = rows.filter(arm=data.arm).group_by("point", "condition").agg(means)
    values = grouped.collect(engine="streaming")
    if data.paired:
        is_baseline = pl.col("condition") == data.baseline
        values = values.filter(~is_baseline).join(values.filter(is_baseline), on="point")
        values = values.select(
            "point", "condition", *(pl.col(name) - pl.col(f"{name}_right") for name in STUDY_OUTCOMES)
        )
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
    return float(
        curve.group_by("condition").agg(pl.col(STUDY_OUTCOMES[:-1]).std(0)).drop("condition").to_numpy().sum().round(9)
    )


def _signs(data: ReportData, values: pl.DataFrame) -> list[Block]:
    outcomes = pl.col(STUDY_OUTCOMES)
    shares = values.group_by("condition", maintain_order=True).agg(
        (outcomes > 0).mean().name.suffix("_higher"), (outcomes < 0).mean().name.suffix("_lower")
    )
    shown = {
        name: [_direction(*pair) for pair in shares.select(f"{name}_higher", f"{name}_lower").iter_rows()]
        for name in STUDY_OUTCOMES
    }
    caption = f"At what share of the points each outcome ends higher or lower than under {data.baseline}."
    return [HtmlTable("signs", shares, caption, pl.DataFrame({"condition": shares["condition"], **shown}))]


def _direction(higher: float, lower: float) -> str:
    share, word = max((higher, "higher"), (lower, "lower"))
    if share in (0, 1):
        return f"always {word}" if share else "always equal"
    return f"{word} at {min(max(share, 0.01), 0.99):.0%}"
