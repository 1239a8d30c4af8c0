"""`fastsim audit` and `fastsim check-styles`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import fastsim
from fastsim.cli import options as shared
from fastsim.errors import InputError

LIMIT_CROSSED = 3
_BACKEND = "The audited model, and the default for the next two. With no file to audit, it gets no system prompt."
_FAIL_IF = (
    "Exit with 3 if a difference's interval reaches past this in either class, as in 'ai_dependence>0.1', "
    "'happiness<-0.05' or 'refusals>0.2'. May be repeated."
)


def audit(
    system_prompt: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A system prompt to audit. Repeat it to compare several.")
    ] = None,
    replies: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A product's replies, as CSV or JSONL. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder, or that of a stopped audit.")] = None,
    export_messages: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the messages to put to a product, as .csv or .jsonl.")
    ] = None,
    fail_if: Annotated[list[str] | None, Option(metavar="LIMIT", help=_FAIL_IF)] = None,
    backend: Annotated[Any, shared.spec(_BACKEND)] = None,
    counselor: Annotated[Any, shared.spec("Voices the styles. Without --backend, also the audited prompts.")] = None,
    evaluator: shared.Evaluator = None,
    classrooms: Annotated[int, Option(metavar="N", help="Seeds, from 1 on.")] = 1000,
    days: Annotated[int | None, Option(metavar="N", help="School days. Default: 50.")] = None,
    students: Annotated[int | None, Option(metavar="N", help="Class size. Default: 20.")] = None,
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    samples: Annotated[
        str | None,
        Option(metavar="N", help="Replies to each message. Default: {dependence=100,relationship=5,fatigue=5}."),
    ] = None,
    prompts: shared.Prompts = None,
    jobs: shared.Jobs = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    dry_run: shared.DryRun = False,
) -> None:
    """Simulate your own chatbot beside no AI and the six styles, and write a report."""
    from fastsim.audits import api, chatbots
    from fastsim.audits.fail_if import parse_limit
    from fastsim.cli.print_audits import show_audit
    from fastsim.cli.print_results import show_calls, show_sources
    from fastsim.cli.terminal import working

    design: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "prompts": prompts}
    design |= {"parameters": shared.parse_settings(settings), "samples": shared.parse_samples(samples), "rules": rules}
    if export_messages is not None:
        if system_prompt or replies or out or fail_if or dry_run:
            raise InputError("--export-messages only writes the messages. Run the audit as a command of its own.")
        return _export(export_messages, design)
    design |= {"system_prompts": system_prompt or [], "replies": replies or []}
    design |= {"backend": backend, "counselor": counselor, "evaluator": evaluator}
    with working() as progress:
        if dry_run:
            for limit in fail_if or ():
                parse_limit(limit)
            setup = chatbots.line_up(**design)
            show_sources((), chatbots.wording_warnings(setup.wordings))
            return show_calls(api.plan_audit(setup, out, cache_dir))
        if out is None:
            raise InputError("Name a folder for the audit with --out DIR.")
        calls: dict[str, Any] = {"concurrency": concurrency, "cache_dir": cache_dir, "max_calls": max_calls}
        found = api.audit(out=out, fail_if=fail_if or [], jobs=jobs, progress=progress, **design, **calls)
    show_audit(found, out)
    if not found.passed:
        raise Exit(LIMIT_CROSSED)


def _export(path: Path, design: dict[str, Any]) -> None:
    from fastsim.audits.chatbots import first_requests, styles_design, wording_warnings
    from fastsim.audits.reply_files import export_messages
    from fastsim.cli.print_results import show_sources
    from fastsim.cli.terminal import say

    if design["samples"] is None:
        design["samples"] = 1
    # A design needs models to have messages. These are never asked.
    styles = styles_design(counselor="mock", evaluator="mock", **design)
    count = export_messages(path, first_requests(styles))
    show_sources((), wording_warnings(len(styles.arms)))
    say(f"{path} holds {count:,} messages. Put each to the product in a new conversation.")
    say('Paste its answer under "reply", and write yes under "refused" if it refused or blocked the message.')
    say(f"Then run: fastsim audit --replies {path} --counselor SPEC --evaluator SPEC --out DIR")
    say("Repeat there any --students, --prompts or --samples that you gave here.")


def check_styles(
    folder: shared.Folder,
    judge: Annotated[Any, shared.spec("The model that names each reply's style.")],
    arm: shared.Arm = "default",
    out: shared.Tables = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    dry_run: shared.DryRun = False,
) -> None:
    """Have a blind judge name the style of each stored reply, and show the confusion matrix."""
    from fastsim.audits.check_styles import plan_check
    from fastsim.cli.print_audits import show_style_check
    from fastsim.cli.print_results import show_calls
    from fastsim.cli.terminal import working

    with working() as progress:
        if dry_run:
            return show_calls(plan_check(folder, judge, arm, cache_dir))
        calls: dict[str, Any] = {"concurrency": concurrency, "cache_dir": cache_dir, "max_calls": max_calls}
        found = fastsim.check_styles(folder, judge=judge, arm=arm, progress=progress, **calls)
    show_style_check(found, out)
