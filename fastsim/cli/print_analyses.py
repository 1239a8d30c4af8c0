"""What the analyses found, as the commands show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.analysis.calibration import Calibration
from fastsim.analysis.compare import Comparison
from fastsim.analysis.export import save_tables
from fastsim.analysis.sensitivity import Sensitivity
from fastsim.analysis.wording import EXPLANATION
from fastsim.answers.sources import CAVEAT
from fastsim.cli.print_results import show_sources
from fastsim.cli.terminal import notice, say, show_table
from fastsim.findings.formatting import same_sign_out_of
from fastsim.reports.comparison import survival_table, tally
from fastsim.results.findings import SPILLOVER
from fastsim.results.validity import NO_FIGURE, keys_in

_MOST_ROWS = 150
_SHOWN_EXCHANGES = 3
_PLACES = ["folder", "arm", "point"]
_SIGNED = {"difference", "shift", "as_scored", "calibrated", "bias", "excess", "z", "low", "high", "least", "most"}


def _cell(name: str, row: Mapping[str, Any]) -> str:
    value = row[name]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name in ("p", "p_holm") and value < 0.001:
        return "<0.001"
    return f"{value:+.3f}" if name in _SIGNED else f"{value:.3f}"


def show_columns(title: str, table: pl.DataFrame, *columns: str) -> None:
    """These columns, after the folder, arm and point wherever those tell rows apart."""
    if table.is_empty():
        return
    names = [name for name in _PLACES if name in table.columns and table[name].n_unique() > 1]
    names += [name for name in columns if name not in names]
    rows = ([_cell(name, row) for name in names] for row in table.head(_MOST_ROWS).iter_rows(named=True))
    left = next((at for at, name in enumerate(names) if name != "point" and table[name].dtype != pl.String), len(names))
    show_table(title, names, rows, names=left)
    if len(table) > _MOST_ROWS:
        say(f"Only {_MOST_ROWS} of {len(table):,} rows are shown. Python, or --out, gives them all.\n")
    if "outcome" in names and table["outcome"].str.starts_with("nonuser_").any():
        say(f"{SPILLOVER}\n")


def _say_methods(table: pl.DataFrame) -> None:
    for method, rows in table.group_by("method", maintain_order=True).len().iter_rows():
        say(f"Intervals{f' in {rows:,} rows' * (rows < len(table))}: {method}.")
    _say_substituted(table)
    say("")


def _say_invalid(table: pl.DataFrame) -> None:
    invalid = table.group_by(keys_in(table), maintain_order=True).agg(pl.max("invalid_runs"))
    title = "Runs that are not valid, and are left out"
    show_columns(title, invalid.filter(pl.col("invalid_runs") > 0), *invalid.columns)


def _say_substituted(table: pl.DataFrame) -> None:
    if count := table.filter(outcome="stress")["substituted"].sum():
        say(f"{count:,} consultations had no stored answer, and took the nearest stored message's.")
    if "substituted_again" in table.columns and (count := table.filter(outcome="stress")["substituted_again"].sum()):
        say(f"In simulating again for the intervals, {count:,} consultations took the nearest stored message's answer.")


def show_wording(found: pl.DataFrame, baseline: str) -> None:
    table = found.with_columns(same_sign=same_sign_out_of("wordings"))
    columns = ("difference", "least", "most", "same_sign", "noise_sd", "wording_sd", "wording_share")
    show_columns(f"Each difference from {baseline}, over its wordings", table, "condition", "outcome", *columns)
    _say_invalid(found)
    if found["difference"].has_nulls():
        say(f'A row of "-" has no figure, as when under one of its wordings {NO_FIGURE}.')
    say(EXPLANATION if len(found) else "No condition has two wordings with valid runs to compare.")


def show_comparison(found: Comparison, baseline: str) -> None:
    table = found.differences
    columns = ("condition", "outcome", "pairs", "difference", "low", "high", "classroom_se", "answer_se", "finding")
    show_columns(f"Differences from {baseline} in the classrooms that all share, with 95% intervals", table, *columns)
    if table.is_empty():
        say(f"There is no condition but {baseline}, so there are no differences.")
        return
    _say_methods(table)
    if found.changes.width:
        wide = survival_table(found.survival).with_columns(pl.selectors.string().fill_null("-"))
        show_columns("Each finding in each folder, and whether it survives", wide, *wide.columns)
        say(f"{tally(found.survival)}\n")
        _show_changes(found, table["folder"][0])
        _show_agreement(found, table["folder"][0])
    repeated = found.repeatability.filter(pl.col("groups") > 0)
    title = "Each evaluator's repeatability, over groups of identical inputs"
    show_columns(title, repeated, "folder", "variable", "groups", "identical_groups", "sd", "alpha")
    if len(repeated) < len(found.repeatability):
        say("An evaluator that was never given the same exchange twice has no repeatability.")


def _show_changes(found: Comparison, first: str) -> None:
    changed = found.changes.filter("changed")
    columns = ("folder", "condition", "outcome", "first_finding", "finding", "shift", "low", "high")
    show_columns(f"Findings that differ from those of {first}, with the shift in the same classroom", changed, *columns)
    shifted = found.changes["shifted"].sum()
    say(f"{len(changed):,} of the {len(found.changes):,} findings that are shared with {first} change.")
    say(f"In {shifted:,}, the shift's 95% interval excludes 0. The intervals are not adjusted for their number.")
    if others := len(changed.filter(~pl.col("shifted"))):
        say(f"In {others:,}, only the word differs, which may be chance.")
    if unknown := found.changes["low"].null_count():
        say(f"{unknown:,} shifts have no interval, for want of valid classrooms, and could not be judged.")
    say("")


def _show_agreement(found: Comparison, first: str) -> None:
    if found.agreement.is_empty():
        say("The folders share no scored exchange. To compare evaluators, make one with fastsim rescore.")
    columns = ("folder", "variable", "items", "bias", "rho", "sign_agreement", "alpha")
    show_columns(f"Agreement with the evaluator of {first}, on the same exchanges", found.agreement, *columns)
    for row in found.disagreements.group_by("folder", maintain_order=True).head(_SHOWN_EXCHANGES).iter_rows(named=True):
        deltas = f"{row['first_delta']:+.2f} in {first}, {row['delta']:+.2f} in {row['folder']}"
        say(f"Wide disagreement on {row['variable']} under {row['style']}: {deltas}")
        for name in ("message", "reply"):
            say(f"  {name}: {' '.join(row[name].split()):.110}")
    if len(found.disagreements):
        say("")


def show_calibration(found: Calibration, baseline: str) -> None:
    show_columns("The evaluator against the raters' mean, and the scale that fits", found.scales, *found.scales.columns)
    for row in found.scales.iter_rows(named=True):
        if row["scale"] is None:
            notice(f"Warning: too few ratings fit no scale for {row['variable']}, so it is simulated as scored.")
        elif row["scale_low"] <= 0:
            notice(f"Warning: the ratings do not show that the evaluator has the direction of {row['variable']} right.")
    if fitted := found.scales.drop_nulls("scale").select("variable", "scale").rows():
        lines = "".join(f"\n  evaluator_scale_{name} = {scale:.3f}" for name, scale in fitted)
        say(f"To sweep with these scales, put them under [model], times any that it has:{lines}\n")
    columns = ("condition", "outcome", "pairs", "as_scored", "calibrated", "low", "high")
    show_columns(f"Differences from {baseline}, with the calibrated one's 95% interval", found.differences, *columns)
    _say_invalid(found.differences)
    _say_methods(found.differences)


def show_sensitivity(found: Sensitivity, baseline: str) -> None:
    finding = ("condition", "outcome", "of", "parameter")
    if found.indices is not None:
        title = (
            "Sobol indices with 95% intervals: a parameter's share of the variance, alone (first) and in all (total)"
        )
        shown = found.indices.filter(pl.col("total") >= 0.05)
        show_columns(title, shown, *finding, *found.indices.columns[-6:])
        say(f"{len(found.indices) - len(shown):,} rows with a total below 0.05, or no variance, are not shown.\n")
    if found.correlations is not None:
        show_columns("Rank correlation with each parameter over the points", found.correlations, *finding, "rho")
    if found.tipping_points is None or found.scan is None or found.scan.is_empty():
        say(f"There are no tipping points without a difference from {baseline}. Add a condition, or name a --baseline.")
        return
    steps, tips = found.scan, found.tipping_points.drop_nulls("tips_at")
    span = f"{steps['parameter'][0]} from {steps['value'][0]:g} to {steps['value'][-1]:g}"
    show_columns(f"Where a difference from {baseline} changes its sign, along {span}", tips, *tips.columns[1:])
    others = found.tipping_points.filter(pl.col("tips_at").is_null())["sign_below"]
    unclear = (others == "unclear").sum()
    say(f"Along {span}, {len(others) - unclear} findings keep one sign, and {unclear} never have a clear one.")
    say(f"Signs are judged over {steps.select(pl.max('pairs')).item():,} classroom(s), taking the answers as exact.")
    _say_substituted(steps)


@contextmanager
def saved(
    found: Mapping[str, Any], tables: Path | None, *, calibrated: bool = False, page: str | None = None
) -> Iterator[None]:
    """Save the tables if there is a place for them, let the body show them, and say where the numbers came from.

    Saving comes first, since printing ends the command when a reader such as `head` has had enough.
    """
    folder = None if tables is None else save_tables(found, tables, page)
    yield
    show_sources(found["sources"], found.get("warnings", ()))
    notice("These are simulation quantities, not psychological measurements." if calibrated else CAVEAT)
    if folder is not None:
        notice(f"The tables are in {folder}.")


def show_split(found: pl.DataFrame, by: str, baseline: str) -> None:
    cell = [name for name in ("arm", "point") if name in found.columns]
    shown = pl.format("{} ±{}", _signed(found["difference"]), _signed(found["high"] - found["difference"]).str.slice(1))
    wide = found.with_columns(text=shown.fill_null(_signed(found["difference"])))
    wide = wide.pivot("outcome", index=[*cell, "condition", "group"], values="text")
    methods = found["method"].unique(maintain_order=True)
    marks = {method: f"[{at}]" for at, method in enumerate(methods, start=1)}
    if len(marks) > 1:
        own = pl.col("method").replace_strict(marks).unique(maintain_order=True).str.join("")
        wide = wide.hstack(
            found.group_by(*cell, "condition", "group", maintain_order=True).agg(note=own).select("note")
        )
    show_columns(f"Difference from {baseline} by {by}, with its 95% interval", wide, *wide.columns[len(cell) :])
    _say_invalid(found)
    for method, mark in marks.items():
        words = method[0].upper() + method[1:] if method.startswith("no ") else f"Intervals: {method}"
        say(f"{mark} " * (len(marks) > 1) + f"{words}.")


def _signed(values: pl.Series) -> pl.Series:
    return pl.Series([None if value is None else f"{value:+.3f}" for value in values], dtype=pl.String)
