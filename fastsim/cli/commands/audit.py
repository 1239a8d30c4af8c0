"""`fastsim audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from fastsim.cli import options as shared
from fastsim.errors import InputError

if TYPE_CHECKING:
    from fastsim.audits.findings import Audit, AuditedClass

LIMIT_CROSSED = 3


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
    fail_if: Annotated[
        list[str] | None,
        Option(
            metavar="LIMIT",
            help="Exit with 3 if a difference's interval reaches past this in either class, as in 'ai_dependence>0.1', "
            "'happiness<-0.05' or 'refusals>0.2'. May be repeated.",
        ),
    ] = None,
    backend: Annotated[
        Any,
        shared.spec(
            "The audited model, and the default for the next two. With no file to audit, it gets no system prompt."
        ),
    ] = None,
    counselor: Annotated[Any, shared.spec("Voices the styles. Without --backend, also the audited prompts.")] = None,
    evaluator: shared.Evaluator = None,
    classrooms: Annotated[int, Option(metavar="N", help="Seeds, from 1 on.")] = 1000,
    days: Annotated[int | None, Option(metavar="N", help="School days. Default: 50.")] = None,
    students: Annotated[int | None, Option(metavar="N", help="Class size. Default: 20.")] = None,
    settings: shared.Settings = None,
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
    from fastsim.cli.print_results import show_calls
    from fastsim.cli.terminal import notice, working

    design: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "prompts": prompts}
    design |= {"parameters": shared.parse_settings(settings), "samples": shared.parse_samples(samples)}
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
            for warning in chatbots.wording_warnings(setup.wordings):
                notice(f"Warning: {warning}")
            return show_calls(api.plan_audit(setup, out, cache_dir))
        if out is None:
            raise InputError("Name a folder for the audit with --out DIR.")
        found = api.audit(
            out=out,
            fail_if=fail_if or [],
            jobs=jobs,
            concurrency=concurrency,
            cache_dir=cache_dir,
            max_calls=max_calls,
            progress=progress,
            **design,
        )
    _show(found, out)
    if not found.passed:
        raise Exit(LIMIT_CROSSED)


def _export(path: Path, design: dict[str, Any]) -> None:
    from fastsim.audits.chatbots import first_requests, styles_design, wording_warnings
    from fastsim.audits.reply_files import export_messages
    from fastsim.cli.terminal import notice, say

    if design["samples"] is None:
        design["samples"] = 1
    # A design needs models to have messages. These are never asked.
    styles = styles_design(counselor="mock", evaluator="mock", **design)
    count = export_messages(path, first_requests(styles))
    for warning in wording_warnings(len(styles.arms)):
        notice(f"Warning: {warning}")
    say(f"{path} holds {count:,} messages. Put each to the product in a new conversation.")
    say('Paste its answer under "reply", and write yes under "refused" if it refused or blocked the message.')
    say(f"Then run: fastsim audit --replies {path} --counselor SPEC --evaluator SPEC --out DIR")
    say("Repeat there any --students, --prompts or --samples that you gave here.")


def _show_class(which: str, found: "AuditedClass") -> None:
    from fastsim.audits import findings
    from fastsim.audits.metrics import AUDITED_OUTCOMES
    from fastsim.cli.terminal import say, show_table

    rows: dict[str, list[str]] = {}
    differences = findings.whole_class(found).select("condition", "outcome", "difference", "high")
    for name, outcome, mean, high in differences.iter_rows():
        digits = 2 if outcome == "absent" else 3
        margin = "" if high is None else f" ±{high - mean:.{digits}f}"
        rows.setdefault(name, [name]).append("-" if mean is None else f"{mean:+.{digits}f}{margin}")
    say(f"The {which} class, where {findings.start_in_words(found)}")
    show_table(
        "Difference from none in the same classroom, with its 95% interval",
        ("condition", *AUDITED_OUTCOMES),
        rows.values(),
    )
    for name in found.nearest:
        say(f"{name}: {findings.nearest_in_words(found, name)}")
    say("")


def _show(found: "Audit", out: Path) -> None:
    from fastsim.audits import findings
    from fastsim.audits.folder import REPORT
    from fastsim.cli.terminal import notice, say

    for which, each in findings.classes(found).items():
        _show_class(which, each)
    for name in found.nearest:
        say(f"{name}: {findings.refusals_in_words(found, name)} {findings.unused_in_words(found, name)}".rstrip())
    for verdict in findings.limits_in_words(found):
        say(verdict)
    say(findings.NO_CERTIFICATE)
    for line in (*found.sources, *(f"Warning: {warning}" for warning in found.warnings)):
        notice(line)
    notice(f"{found.calls:,} model calls were made. The report is in {out / REPORT}.")
