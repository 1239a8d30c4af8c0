"""`fastsim replay` and `fastsim rescore`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastsim
from fastsim.cli import options as shared
from fastsim.errors import StoppedError

_MOST_MISMATCHES = 10


def replay(folder: shared.Folder, jobs: shared.Jobs = None) -> None:
    """Repeat a folder's runs from its stored answers, offline, and say whether they match."""
    from fastsim.cli.terminal import say, working

    with working() as progress:
        replayed = fastsim.replay(folder, jobs=jobs, progress=progress)
    if not replayed.matches:
        raise StoppedError("\n  ".join(["The replay does not match.", *replayed.mismatches[:_MOST_MISMATCHES]]))
    say(f"All {replayed.runs:,} runs match, in every table and to the last bit.")


def rescore(
    source: Annotated[Path, Argument(metavar="DIR|FILE", help="A result folder, or a CSV or JSONL file of exchanges.")],
    evaluator: Annotated[Any, shared.spec("The new evaluator.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the results.")],
    counselor: Annotated[
        Any, shared.spec("Answers messages that have no stored reply. Default: the nearest stored one.")
    ] = None,
    prompts: Annotated[
        str | None, Option(metavar="FILE", help="A prompt pack, whose evaluator's words are used.")
    ] = None,
    jobs: shared.Jobs = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Score stored exchanges with another evaluator, then simulate again."""
    from fastsim.cli.print_results import show_calls, show_rescoring
    from fastsim.cli.terminal import working
    from fastsim.execution.dry_run import plan_rescoring

    with working() as progress:
        if dry_run:
            return show_calls(plan_rescoring(source, out, evaluator, counselor, prompts, cache_dir))
        models: dict[str, Any] = {"evaluator": evaluator, "counselor": counselor, "prompts": prompts}
        calls: dict[str, Any] = {"concurrency": concurrency, "max_calls": max_calls, "retry_failed": retry_failed}
        rescoring = fastsim.rescore(
            source, out=out, jobs=jobs, cache_dir=cache_dir, progress=progress, **models, **calls
        )
    show_rescoring(rescoring, out)
