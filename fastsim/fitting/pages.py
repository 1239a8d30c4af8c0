"""A fit and a search as pages."""

from importlib.metadata import version
from typing import TYPE_CHECKING

import polars as pl

from fastsim.answers.sources import CAVEAT
from fastsim.design.design import Design
from fastsim.findings.blocks import Block, Bullets, Chart, Table, Text
from fastsim.findings.formatting import OUTCOME_LABEL, counted, listed, noun, numbers
from fastsim.fitting import figures
from fastsim.fitting.candidates import Goal
from fastsim.fitting.populations import Seeds
from fastsim.reports.api import Report
from fastsim.reports.data import Subject
from fastsim.reports.figures import side_by_side
from fastsim.reports.sections import methods

if TYPE_CHECKING:
    from fastsim.fitting.fit import Fit
    from fastsim.fitting.search import Search


NONE_WITHIN_LIMITS = "No policy that was tried keeps all the limits. This one came nearest."


def policy_title(found: "Search") -> str:
    """What to call the policy that a search chose. One that breaks a limit is not the best."""
    return (
        "nearest policy"
        if NONE_WITHIN_LIMITS in found.warnings or "broken" in found.limits["verdict"]
        else "best policy"
    )


def significant(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")


def _methods(design: Design, varied: list[str], seeds: Seeds, aim: str, after: str) -> list[Block]:
    search = (
        f"We varied {listed(varied)} by differential evolution (SciPy {version('scipy')}), {aim}. Every candidate "
        f"ran in the same {len(seeds.search):,} classrooms (seeds from {seeds.search.start}), and the result was "
        f"checked in {len(seeds.check):,} others (from {seeds.check.start})."
    )
    model = methods.model(design.changed(grid={name: [] for name in varied}), version("fastsim-classroom"))
    return [Text(" ".join([*model, *methods.answers(design), search, after, CAVEAT]))]


def fit_page(found: "Fit", design: Design, seeds: Seeds) -> Report:
    targets, parameters = found.targets, found.parameters
    name = pl.format("{}, day {}", "condition", "day") if targets["day"].n_unique() > 1 else pl.col("condition")
    margin = 1.96 * pl.col("se")
    ends = {
        "Target": (pl.col("target"), pl.col("target") - margin, pl.col("target") + margin),
        "Fitted": (pl.col("fitted"), pl.col("fitted_low"), pl.col("fitted_high")),
    }
    rows = pl.concat(
        targets.select("outcome", name=name, series=pl.lit(series), value=value, low=low, high=high)
        for series, (value, low, high) in ends.items()
    )
    fitted = [
        (
            "Best value",
            f"{parameter} = {significant(best)}, in a region from {significant(low)} to {significant(high)}.",
        )
        if found.reached
        else ("Least bad value", f"{parameter} = {significant(best)}, which does not fit the targets.")
        for parameter, best, low, high, *_ in parameters.iter_rows()
    ]
    worded = parameters.with_columns(
        pl.Series(key, map(significant, parameters[key])) for key in parameters.columns[1:]
    )
    caption = "The best values, the ends of their joint 95% region, and the ranges that were searched."
    if not found.reached:
        caption = "The least bad values, the ends of those about as bad, and the ranges that were searched."
    region: list[Block] = [Table("parameters", parameters, caption, worded)]
    if (count := min(len(parameters), figures.MOST_PARAMETERS)) > 1:
        figure = figures.region(found.region[:, :count], parameters[:count, -2:].rows())
        caption = "The values that were tried and lie in the region. A long, thin cloud means that two trade off."
        region.append(
            Chart("region", figure, caption + f" The first {count} parameters are drawn." * (count < len(parameters)))
        )
    shown = targets.select(
        "condition", OUTCOME_LABEL, "day", "target", pl.col("se").alias("SE"), "fitted", pl.col("z").alias("Gap in SEs")
    )
    checked = f"in {len(seeds.check):,} classrooms that the search never saw"
    aim = f"to minimize the squared gaps from {counted(len(targets), 'target')}, each in units of its standard error"
    held = "The 95% region holds the values that a score test does not reject."
    if not found.reached:
        held = "No values that were tried fit the targets, so we report the least bad ones."
    after = " ".join([held, *found.sources[len(design.sources) :]])
    sections: dict[str, list[Block]] = {
        "Findings": [*(Text(text, warning=True) for text in found.warnings), Bullets(fitted)],
        "Fit against target": [
            Chart("fit", side_by_side(rows), f"Each target, and the model's mean {checked}, with 95% intervals."),
            Table("targets", targets, f"Each target, and the model's mean {checked}.", shown),
        ],
        "The region that fits" if found.reached else "The least bad values": region,
        "Methods": _methods(design, list(found.best), seeds, aim, after),
    }
    sizes = [counted(len(parameters), "parameter"), counted(len(targets), "target"), counted(found.runs, "run")]
    return Report("The model, fitted to your targets", Subject(sizes, design.conditions), sections, design.sources)


def _with_interval(rows: pl.DataFrame, column: str, *, signed: bool) -> pl.Expr:
    return pl.format("{} ({} to {})", *(numbers(rows, name, signed=signed) for name in (column, "low", "high")))


def search_page(found: "Search", design: Design, seeds: Seeds, goal: Goal) -> Report:
    rivals = dict(zip(design.conditions, found.front.filter(kind="rival")[goal.against], strict=True))
    bounds = [
        limit.offset + (rivals[limit.condition] if limit.condition else 0)
        for limit in goal.limits
        if limit.outcome == goal.against and rivals.get(limit.condition or "", 0) is not None
    ]
    within = f" with {listed([str(limit) for limit in goal.limits])}" * bool(goal.limits)
    aim = f"the {'least' if goal.sign > 0 else 'most'} {noun(goal.outcome)}{within}"
    title = policy_title(found)
    fresh = f"{len(seeds.check):,} fresh classrooms"
    covered = f"The 95% intervals cover {'; '.join(found.outcomes['method'].unique(maintain_order=True))}."
    outcomes = found.outcomes.select(
        OUTCOME_LABEL,
        _with_interval(found.outcomes, "mean", signed=False).alias("mean"),
        numbers(found.outcomes, "in_search", signed=False),
    )
    gaps = found.differences.with_columns(text=_with_interval(found.differences, "difference", signed=True))
    gaps = gaps.filter(pl.col("outcome").is_in([goal.outcome, goal.against])).pivot(
        "outcome", index=["rival", "within_limits"], values="text"
    )
    winner: list[Block] = [
        Table(
            "outcomes",
            found.outcomes,
            f"The means of the {title} ({found.policy}) in {fresh}, and those that got it chosen. {covered}",
            outcomes,
        ),
        Table(
            "differences",
            found.differences,
            f"The differences of the {title} ({found.policy}) from each rival, with 95% intervals. "
            f"A rival is within the limits unless it clearly breaks one. {found.verdict}",
            gaps,
        ),
    ]
    if len(found.limits):
        caption = f"How far the {title} ({found.policy}) lies beyond each limit. Below 0 is within the limit."
        winner.append(Table("limits", found.limits, caption))
    caption = (
        f"Means in {fresh}. The front joins the policies that no other beat in both outcomes during the search, and "
        "that kept any limits on other outcomes."
    )
    shown = found.front.drop(list(found.best)).with_columns(pl.col("kind").replace("winner", title))
    figure = figures.front(found.front, x=goal.against, y=goal.outcome, limits=bounds, chosen=title.capitalize())
    sections: dict[str, list[Block]] = {
        "Findings": [
            *(Text(text, warning=True) for text in found.warnings),
            Bullets(
                [
                    ("Aim", f"{aim[0].upper()}{aim[1:]}."),
                    (title.capitalize(), f"{found.policy}."),
                    ("Verdict", found.verdict),
                ]
            ),
        ],
        "The trade-off": [
            Chart("front", figure, caption),
            Table("front", found.front, f"The rivals, the {title} and the trade-off front", shown, folded=True),
        ],
        f"The {title}": winner,
        "Methods": _methods(
            design, list(found.best), seeds, f"for {aim}", f"The check used other answers than the search. {covered}"
        ),
    }
    sizes = [counted(len(found.best), "parameter"), counted(found.runs, "run")]
    return Report("The search for the best policy", Subject(sizes, design.conditions), sections, found.sources)
