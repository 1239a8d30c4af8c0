"""What a fit and a search found, as the commands show it."""

import polars as pl

from fastsim.cli.print_analyses import show_columns
from fastsim.cli.terminal import say, show_table
from fastsim.fitting.fit import Fit
from fastsim.fitting.pages import policy_title
from fastsim.fitting.search import Search


def show_fit(found: Fit) -> None:
    rows = ([name, *(f"{value:.4g}" for value in values)] for name, *values in found.parameters.iter_rows())
    title = "The best values, and the ends of their joint 95% region" if found.reached else "The least bad values"
    show_table(title, found.parameters.columns, rows)
    title = "The fit in classrooms that the search never saw. z is the gap in standard errors"
    show_columns(title, found.targets, "condition", "outcome", "day", "target", "se", "fitted", "z")


def show_search(found: Search) -> None:
    policy = f"the {policy_title(found)}"
    say(f"{policy.capitalize()}: {found.policy}\n")
    show_table(
        f"The parameters of {policy} ({found.policy})",
        ["parameter", "value"],
        ([name, f"{value:.4g}"] for name, value in found.best.items()),
    )
    title = f"The means of {policy} in fresh classrooms and on held-out answers, with 95% intervals"
    show_columns(
        title, found.outcomes.rename({"low": "from", "high": "to"}), "outcome", "mean", "from", "to", "in_search"
    )
    show_columns(f"How far {policy} lies beyond each limit", found.limits, *found.limits.columns)
    outcome = found.outcomes["outcome"][0]
    gaps = found.differences.filter(pl.col("outcome") == outcome)
    show_columns(
        f"The difference in {outcome} of {policy} from each rival",
        gaps,
        "rival",
        "within_limits",
        "difference",
        "low",
        "high",
    )
    say(f"Intervals: {'; '.join(found.outcomes['method'].unique(maintain_order=True))}.")
    say(found.verdict)
