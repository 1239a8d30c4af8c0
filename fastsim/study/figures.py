"""The figures that only `fastsim reproduce` draws."""

import polars as pl
from matplotlib.lines import Line2D

from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports import theme
from fastsim.reports.theme import WIDTH, Drawing, redrawable

_TITLES = [label(name) for name in STUDY_OUTCOMES]


@redrawable
def over_the_scale(curves: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """`curves` are `scale_curves`."""
    styles = theme.strokes(curves["condition"].unique(maintain_order=True).to_list())
    figure, panels = theme.panels(_TITLES, width=width, height=2.8, columns=3)
    for outcome, axes in zip(STUDY_OUTCOMES, panels, strict=True):
        for (condition,), curve in curves.filter(outcome=outcome).partition_by("condition", as_dict=True).items():
            scale, mean, low, high, study = curve.select("scale", "mean", "low", "high", "study").to_numpy().T
            ink = styles[condition]["color"]
            axes.fill_between(scale, low, high, color=ink, alpha=0.11, linewidth=0)
            axes.plot(scale, mean, **styles[condition])
            axes.scatter(scale, study, 24, ink, edgecolors="black", linewidths=0.6, zorder=4)
        theme.scale(axes, "x", ticks=3, lines=False)
        theme.scale(axes, "y", ticks=5)
        axes.margins(x=0)
        axes.set_xlabel("Evaluator's scale", **theme.font(9, theme.FAINT))
    dot = Line2D([], [], color="#9aa5b1", marker="o", markersize=5, markeredgecolor="black", linestyle="")
    theme.legend(figure, [*((name, Line2D([], [], **style)) for name, style in styles.items()), ("The study", dot)])
    figure.data = curves
    return figure


@redrawable
def study_against_ours(numbers: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """Each of the `marked_numbers` as a dot, which lies on the diagonal if the two agree."""
    inks = theme.colours(numbers["condition"])
    figure, panels = theme.panels(_TITLES, width=width, height=2.8, columns=3)
    for outcome, axes in zip(STUDY_OUTCOMES, panels, strict=True):
        rows = numbers.filter(outcome=outcome)
        study, ours, low, high = rows.select("study", "ours", "low", "high").to_numpy().T
        own = [inks[name] for name in rows["condition"]]
        axes.axline((study.min(),) * 2, slope=1, color=theme.FAINT, linewidth=0.8)
        axes.vlines(study, low, high, color=own, linewidth=0.8, alpha=0.4)
        axes.scatter(study, ours, 11, own, linewidths=0, zorder=3)
        for side in "xy":
            theme.scale(axes, side)
        axes.set_xlabel("The study", **theme.font(9, theme.FAINT))
        axes.set_ylabel("fastsim", **theme.font(9, theme.FAINT))
    theme.legend(
        figure,
        [(name, Line2D([], [], color=ink, marker="o", markersize=4, linestyle="")) for name, ink in inks.items()],
    )
    figure.data = numbers.select("seed", "condition", "outcome", "study", "ours", "low", "high")
    return figure
