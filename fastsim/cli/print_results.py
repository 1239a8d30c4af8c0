"""Results and plans, as the commands show them."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.analysis.differences import paired_differences
from fastsim.analysis.notes import notes_on
from fastsim.answers.call_estimates import Calls, Cost, in_words
from fastsim.answers.call_session import CallSession
from fastsim.answers.sources import CAVEAT
from fastsim.cli.terminal import notice, say, show_table
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.source_config import resolve_model
from fastsim.errors import StoppedError
from fastsim.execution.dry_run import Plan
from fastsim.execution.rescore import DELTA_TABLE, SIDE_BY_SIDE, SKIPPED, Rescoring
from fastsim.findings.formatting import by_outcome, rounded_up
from fastsim.model.arrays import ANSWERED
from fastsim.model.schema import SCORED, STUDY_OUTCOMES, variables_in
from fastsim.results.result import Result, design_of, internals
from fastsim.results.validity import TOO_MANY_INVALID, keys_in

_MOST_CELLS = 12


def _number(value: Any, outcome: str, sign: str = "") -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:{sign}.{2 if outcome == 'absent' else 3}f}"


def _size(size: float) -> str:
    for unit in ("kB", "MB", "GB"):
        if (size := size / 1000) < 1000:
            return f"{size:,.1f} {unit}"
    return f"{size / 1000:,.1f} TB"


def show_plan(plan: Plan, *, disk: bool = True) -> None:
    say(f"Runs:   {plan.runs:,}" + (f", of which {plan.runs_left:,} are left" if plan.runs_left < plan.runs else ""))
    if disk:
        say(f"Disk:   about {_size(plan.disk_bytes)}, with {_size(plan.free_bytes)} free")
    show_estimate(plan.calls, plan.cost)


def show_calls(calls: Calls, models: Iterable[Any], session: CallSession) -> None:
    """`models` are the specs or the settings of those that would be called."""
    settings = (resolve_model("model", model) if isinstance(model, str | dict) else model for model in models if model)
    show_estimate(calls, session.price(calls, settings))


def show_estimate(calls: Calls, cost: Cost) -> None:
    for what, words in in_words(calls, cost):
        say(f"{what + ':':<8}{words}")


def _groups(design: Design) -> dict[str, str]:
    """Whose outcomes are shown: the start of their columns, and how a title names them."""
    apart = {} if "users" in design.unused_columns else {"user_": ", AI users", "nonuser_": ", non-users"}
    return {"": "", **apart}


def show_classroom(result: Result) -> None:
    runs, design = result.runs, design_of(result)
    title = f"Seed {runs['seed'][0]}: a class of {design.parameters['students']} on day {design.parameters['days']}"
    for prefix, who in _groups(design).items():
        columns = (
            *variables_in(runs.columns),
            "absent",
            *(() if prefix else ("isolated", "ai_consultations", *design.extension.event_columns)),
        )
        rows = (
            [row["condition"] + " (not valid)" * (not row["valid"]), *(_number(row[prefix + n], n) for n in columns)]
            for row in runs.iter_rows(named=True)
        )
        show_table(title + who, ("condition", *columns), rows)
    for note in notes_on(design):
        say(note)


def show_differences(result: Result) -> None:
    """For each cell: the means, and the paired differences from `none`."""
    design = design_of(result)
    if design.cells > _MOST_CELLS:
        say(f"{design.cells:,} arms and grid points are too many to print. In Python: fastsim.load(DIR).summary")
        return
    without_intervals = False
    shown = [prefix + name for prefix in _groups(design) for name in STUDY_OUTCOMES]
    cells = internals(result).summary(shown).partition_by("arm", *(["point"] if design.grid else []))
    for whole, (prefix, who) in product(cells, _groups(design).items()):
        cell = whole.filter(pl.col("outcome").is_in([prefix + name for name in STUDY_OUTCOMES]))
        cell = cell.with_columns(pl.col("outcome").str.strip_prefix(prefix))
        first = cell.row(0, named=True)
        settings = [f"arm {first['arm']}"] * (len(design.arms) > 1)
        settings += [f"{name} = {first[name]}" for name in design.grid]
        where = who + (f" ({', '.join(settings)})" if settings else "")
        if invalid := cell.filter(outcome="stress")["invalid_runs"].sum():
            where += f", less {invalid:,} run(s) that are not valid"
        if not prefix or BASELINE not in design.conditions:
            means = [_number(*pair) for pair in cell["mean", "outcome"].rows()]
            _show_outcomes(f"Last day's mean over {len(design.seeds):,} classrooms{where}", cell, means)
        if len(paired := paired_differences(cell, design.arms[whole["arm"][0]].source)):
            texts = [
                _number(difference, outcome, "+")
                + ("" if margin is None else f" ±{rounded_up(_number(margin, outcome), margin)}")
                for difference, margin, outcome in paired.select("difference", "margin", "outcome").iter_rows()
            ]
            has_intervals = paired["margin"].is_not_null().any()
            without_intervals |= not has_intervals
            title = f"Difference from {BASELINE} in the same classroom{', with its 95% interval' * has_intervals}"
            _show_outcomes(title + where, paired, texts)
    if (counted := design.extension.event_columns) and "runs" in design.record:
        keys = [*["arm"] * (len(design.arms) > 1), *design.grid, "condition"]
        biased = internals(result).run_counts().filter(TOO_MANY_INVALID)
        runs = result.scan("runs").filter("valid")
        runs = runs.join(biased.lazy(), on=keys_in(biased), how="anti", maintain_order="left")
        counts = runs.group_by(keys, maintain_order=True).agg(pl.mean(*counted)).collect()
        rows = ([*map(str, row[: len(keys)]), *(f"{mean:.2f}" for mean in row[len(keys) :])] for row in counts.rows())
        show_table("Your rules' events in a run, on average", counts.columns, rows)
    for note in notes_on(design):
        say(note)
    if BASELINE not in design.conditions:
        say(f'Add the condition "{BASELINE}" to see paired differences.')
    elif without_intervals and len(design.seeds) > 1 and result.folder:
        say("`fastsim report` gives the 95% intervals of these differences.")


def _show_outcomes(title: str, rows: pl.DataFrame, texts: list[str]) -> None:
    wide = by_outcome(rows, texts)
    show_table(title, wide.columns, wide.iter_rows())


def show_sources(sources: Iterable[str], warnings: Iterable[str] = ()) -> None:
    for line in (*sources, *(f"Warning: {warning}" for warning in warnings)):
        notice(line)


def show_provenance(result: Result) -> None:
    """Say, on standard error, where the numbers came from and what went wrong on the way."""
    design, done = design_of(result), result.invocation
    show_sources(result.sources)
    if design.model_sources:
        if done:
            tokens = f"{done.get('input_tokens', 0):,} tokens in, {done.get('output_tokens', 0):,} out"
            notice(f"{done['calls']:,} model calls were made ({done.get('retries', 0):,} of them retries; {tokens}).")
        _show_faults(result)
    notice(CAVEAT)


def _show_faults(result: Result) -> None:
    totals = internals(result).totals() if internals(result).parts else {}
    if failed := [exchange for exchange in internals(result).answer_index.exchanges if exchange.status != ANSWERED]:
        touched = ", and touched {failed_consultations:,} of {ai_consultations:,} consultations"
        touched = touched.format_map(totals) if totals else ""
        notice(
            f"Warning: {len(failed):,} answer(s) stayed failed after retries{touched}. "
            f"One cause: {(failed[0].evaluation or failed[0].reply).failure}. Add --retry-failed to ask again."
        )
    show_sources((), internals(result).warnings())
    if any(answer_source.counselor is None for answer_source in design_of(result).model_sources) and totals:
        notice(
            f"{totals['substituted_consultations']:,} of {totals['ai_consultations']:,} consultations had no stored "
            "reply, and took the nearest stored message's. Name a --counselor to ask instead."
        )


def show_sweep(result: Result, *, fetch_only: bool = False) -> None:
    """What a sweep ends with."""
    done, lacking = result.invocation or {}, internals(result).lacking()
    if not fetch_only and not lacking:
        show_differences(result)
    show_provenance(result)
    if fetch_only:
        held = len(internals(result).answer_index.exchanges)
        notice(f"{result.folder} now holds {held:,} exchanges. Run the sweep or its shards next.")
        return
    speed = f" in {done['seconds']:.1f} s" if done["runs"] else ", since none were left"
    notice(f"Simulated {done['runs']:,} runs{speed}. The results are in {result.folder}.")
    if lacking:
        notice(f"The folder is not whole yet: {lacking}.")
    if result.folder:
        if done["runs"] and (result.folder / "report.html").exists():
            notice("The folder's report.html is now out of date.")
        when = "When it is whole, for a report" if lacking else "For a report"
        show_report_command(result.folder, when=when + ", with the same --rule" * bool(design_of(result).rules))


def show_report_command(folder: Path, *, when: str = "For a report") -> None:
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    notice(f"{when}, run: {quote(['fastsim', 'report', str(folder)])}")


def require_valid_runs(result: Result) -> None:
    """A script must not take it for success when nothing was learnt of any counselor."""
    totals = internals(result).totals() if design_of(result).model_sources and internals(result).parts else {}
    if totals.get("invalid_runs") and not totals["usable"]:
        raise StoppedError(
            "No run that consulted the AI is valid, so these results say nothing of any style. "
            "Mend the cause above, and run the same command with --retry-failed."
        )


def show_rescoring(rescoring: Rescoring, out: Path) -> None:
    exchanges = rescoring.exchanges
    rows = []
    for name in SCORED:
        old, new = exchanges[f"old_{name}"], exchanges[f"new_{name}"]
        means = (_number(deltas.mean(), name, "+") for deltas in (old, new))
        rows.append([name, *means, _number((new - old).abs().mean(), name)])
    show_table(f"Mean deltas of {len(exchanges):,} exchanges", ["variable", "old", "new", "mean absolute change"], rows)
    if rescoring.result is not None:
        show_sweep(rescoring.result)
    else:
        notice(" ".join(rescoring.sources))
        if len(failures := exchanges["new_failure"].drop_nulls()):
            notice(f"Warning: {len(failures):,} exchange(s) could not be scored. One cause: {failures[0]}.")
        if (out / DELTA_TABLE).exists():
            notice(f"To simulate with the new deltas, use --backend table:{out / DELTA_TABLE}")
        elif exchanges["message_type"].has_nulls():
            notice("Some messages have no type. With --assign-types, the evaluator gives them one to simulate with.")
        if rescoring.skipped:
            notice(f"All that was skipped is listed in {out / SKIPPED}.")
    notice(f"The old and new deltas of each exchange are in {out / SIDE_BY_SIDE}.")
    if rescoring.result is not None:
        require_valid_runs(rescoring.result)
    elif len(exchanges) and not exchanges["new_failure"].has_nulls():
        raise StoppedError("No exchange could be scored. Mend the cause above, and run again into a new folder.")
