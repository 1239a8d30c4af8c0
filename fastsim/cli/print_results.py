"""Results, as the commands show them."""

from collections.abc import Iterable
from pathlib import Path

from fastsim.answers.recording import is_recording
from fastsim.answers.sources import CAVEAT
from fastsim.cli.terminal import notice, show, show_command, show_report_command, show_sources
from fastsim.errors import StoppedError
from fastsim.execution.rescore import DELTA_TABLE, SIDE_BY_SIDE, SKIPPED, Rescoring
from fastsim.findings.blocks import Block, Text
from fastsim.model.arrays import ANSWERED
from fastsim.results.findings import degenerate_evaluators
from fastsim.results.result import Result, design_of, internals


def show_result(result: Result, blocks: Iterable[Block]) -> None:
    """Its blocks, and on standard error where its numbers came from and how to mend its answers."""
    done, asked = result.invocation, design_of(result).model_sources
    # The run has logged these already, as it does for a Python program.
    logged = (
        [Text(text, warning=True) for text in degenerate_evaluators(internals(result).answer_index)] if asked else []
    )
    show(block for block in blocks if not (isinstance(block, Text) and block in logged))
    if asked and any(exchange.status != ANSWERED for exchange in internals(result).answer_index.exchanges):
        notice("Add --retry-failed to ask again for the answers that failed.")
    if any(source.counselor is None for source in asked):
        notice("Name a --counselor to ask for any reply that is not stored.")
    show_sources(result.sources)
    if done and not all(is_recording(source.evaluator) for source in asked):
        tokens = f"{done.get('input_tokens', 0):,} tokens in, {done.get('output_tokens', 0):,} out"
        notice(f"{done['calls']:,} model calls were made ({done.get('retries', 0):,} of them retries; {tokens}).")
    notice(CAVEAT)


def show_fetched(result: Result) -> None:
    show_result(result, internals(result).warning_blocks())
    held = len(internals(result).answer_index.exchanges)
    notice(f"{result.folder} now holds {held:,} exchanges. Run the sweep or its shards next.")


def show_sweep(result: Result, blocks: Iterable[Block]) -> None:
    show_result(result, blocks)
    done = result.invocation or {}
    speed = f" in {done['seconds']:.1f} s" if done["runs"] else ", since none were left"
    notice(f"Simulated {done['runs']:,} runs{speed}. The results are in {result.folder}.")
    if result.folder:
        if done["runs"] and (result.folder / "report.html").exists():
            notice("The folder's report.html is now out of date.")
        when = "When it is whole, for a report" if internals(result).lacking() else "For a report"
        show_report_command(result.folder, when=when, with_rules=bool(design_of(result).rules))


def require_valid_runs(result: Result) -> None:
    """A script must not take it for success when nothing was learnt of any counselor."""
    totals = internals(result).totals() if design_of(result).model_sources and internals(result).parts else {}
    if totals.get("invalid_runs") and not totals["usable"]:
        raise StoppedError(
            "No run that consulted the AI is valid, so these results say nothing of any style. "
            "Mend the cause above, and run the same command with --retry-failed."
        )


def show_rescoring(rescoring: Rescoring, blocks: Iterable[Block], source: Path, out: Path) -> None:
    exchanges = rescoring.exchanges
    if rescoring.result is not None:
        show_sweep(rescoring.result, blocks)
        show_command("That report has only the new folder's scores. For the old ones too", "compare", source, out)
    else:
        show(blocks)
        show_sources(rescoring.sources)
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
