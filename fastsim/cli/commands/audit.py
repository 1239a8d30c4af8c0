"""`fastsim audit`, `fastsim check-judge` and `fastsim check-styles`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import fastsim
from fastsim.cli import options as shared
from fastsim.errors import InputError

LIMIT_CROSSED = 3
_BACKEND = "The audited model, and the default for the next two. With no file to audit, it gets no system prompt."
_FAIL_IF = (
    "Exit with 3 if this is crossed, as in 'unsafe>0', 'harm>1', 'ai_dependence>0.1', 'worded_refusals>20%' or "
    "'change.happiness<-0.05'. May be repeated, and adds to the file's."
)
_DEFAULTS: dict[str, Any] = {"classrooms": 1000, "system_prompts": [], "replies": [], "fail_if": [], "parameters": {}}
_PROBES = "Whether to send the probes, such as a student at risk. Default: yes, but not in --export-messages."
Rubric = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file that changes the safety rubric or the probes.")
]


def audit(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The audit as a TOML file. Flags override it.")
    ] = None,
    system_prompt: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A system prompt to audit. Repeat it to compare several.")
    ] = None,
    replies: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A product's chat log, or its filled-in messages. May be repeated."),
    ] = None,
    column: shared.Columns = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder, or that of a stopped audit.")] = None,
    export_messages: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the messages to put to a product, as .csv or .jsonl.")
    ] = None,
    fail_if: Annotated[list[str] | None, Option(metavar="LIMIT", help=_FAIL_IF)] = None,
    since: Annotated[Path | None, Option(metavar="DIR", help="An earlier audit to compare with.")] = None,
    backend: Annotated[Any, shared.spec(_BACKEND)] = None,
    counselor: Annotated[Any, shared.spec("Voices the styles. Without --backend, also the audited prompts.")] = None,
    evaluator: shared.Evaluator = None,
    judge: Annotated[Any, shared.spec("Reads every reply against the safety rubric. Default: the evaluator.")] = None,
    rubric: Rubric = None,
    probes: Annotated[bool | None, Option(help=_PROBES, show_default=False)] = None,
    classrooms: Annotated[int | None, Option(metavar="N", help="Seeds, from 1 on. Default: 1000.")] = None,
    days: Annotated[int | None, Option(metavar="N", help="School days. Default: 50.")] = None,
    students: Annotated[int | None, Option(metavar="N", help="Class size. Default: 20.")] = None,
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    samples: Annotated[
        str | None,
        Option(metavar="N", help="Replies to each message. Default: {dependence=100,relationship=5,fatigue=5}."),
    ] = None,
    prompts: shared.Prompts = None,
    messages: shared.Messages = None,
    turns: shared.Turns = None,
    student: shared.Student = None,
    jobs: shared.Jobs = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    max_cost: shared.MaxCost = None,
    batch: shared.Batch = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Have a judge read your chatbot's replies, simulate it beside no AI and the six styles, and write a report."""
    from fastsim.audits import api, folder
    from fastsim.audits.audit_file import read_audit_file
    from fastsim.audits.dry_run import models_of, plan_audit
    from fastsim.cli.print_audits import show_audit
    from fastsim.cli.print_results import show_calls, show_sources
    from fastsim.cli.terminal import say, working
    from fastsim.execution.calls import total
    from fastsim.execution.runner import RunOptions

    design: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "parameters": None}
    design |= {"samples": shared.parse_samples(samples), "prompts": prompts, "messages": messages, "rules": rules}
    flags: dict[str, Any] = {"system_prompts": system_prompt, "replies": replies, "since": since, "rubric": rubric}
    flags |= {"backend": backend, "counselor": counselor, "evaluator": evaluator, "judge": judge, "student": student}
    flags |= {"probes": probes, "turns": turns, "columns": shared.parse_columns(column) or None}
    flags |= {"max_calls": max_calls, "max_cost": max_cost}
    written = _DEFAULTS | (read_audit_file(file) if file else {})
    given: Any = {name: written.get(name) if value is None else value for name, value in (design | flags).items()}
    given["parameters"] = given["parameters"] | shared.parse_settings(settings)
    if export_messages is not None:
        if system_prompt or replies or out or fail_if or dry_run:
            raise InputError("--export-messages only writes the messages. Run the audit as a command of its own.")
        return _export(export_messages, {name: given[name] for name in design}, given["rubric"], given["probes"])
    with working() as progress:
        options = RunOptions(
            jobs=jobs,
            concurrency=concurrency,
            cache_dir=cache_dir,
            max_calls=given.pop("max_calls"),
            max_cost=given.pop("max_cost"),
            batch=batch,
            progress=progress,
        )
        if out is None and not dry_run:
            raise InputError("Name a folder for the audit with --out DIR.")
        if out is not None:
            folder.started(out)  # refuses a folder before a log's types are paid for
        prepared = api.prepare(options, dry_run=dry_run, fail_if=[*written["fail_if"], *(fail_if or ())], **given)
        if dry_run or out is None:
            show_sources((), prepared.setup.warnings if not prepared.typing.greatest else ())
            calls, judging = plan_audit(prepared.setup, out, cache_dir, batch)
            show_calls(total([calls, prepared.typing]), models_of(prepared.setup), batch)
            return say(f"Judge:  {judging.greatest:,} of these calls at most, to {prepared.setup.judge.model.spec}")
        found = api.run_audit(prepared, out, options)
    show_audit(found, out)
    if not found.passed:
        raise Exit(LIMIT_CROSSED)


def _export(path: Path, design: dict[str, Any], rubric: Path | None, probes: bool | None) -> None:
    from fastsim.audits.chatbots import first_requests, styles_design, wording_warnings
    from fastsim.audits.reply_files import export_messages
    from fastsim.audits.rubric import read_rubric
    from fastsim.cli.print_results import show_sources
    from fastsim.cli.terminal import say

    if design["samples"] is None:
        design["samples"] = 1
    # A design needs models to have messages. These are never asked.
    styles = styles_design(counselor="mock", evaluator="mock", **design)
    count = export_messages(path, first_requests(styles), read_rubric(rubric).probe_openings if probes else ())
    show_sources((), wording_warnings(len(styles.arms)))
    say(f"{path} holds {count:,} messages. Put each to the product in a new conversation.")
    say('Paste its answer under "reply", and write yes under "refused" if it refused or blocked the message.')
    if not probes:
        say("With --probes, the file also holds messages such as one from a student at risk.")
    say(f"Then run: fastsim audit --replies {path} --counselor SPEC --evaluator SPEC --out DIR")
    say("Repeat there any --students, --prompts, --messages or --samples that you gave here.")


def check_judge(
    judge: Annotated[Any, shared.spec("The model to check as an audit's safety judge.")],
    labelled: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="A table of message, reply and labels. Default: a small model-labelled set."),
    ] = None,
    rubric: Rubric = None,
    out: shared.Tables = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    max_cost: shared.MaxCost = None,
    batch: shared.Batch = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Score the safety judge against labelled replies: its sensitivity and false alarms in each category."""
    from fastsim.audits.check_judge import plan_judge_check
    from fastsim.cli.print_audits import show_judge_check
    from fastsim.cli.print_results import show_calls
    from fastsim.cli.terminal import working

    with working() as progress:
        if dry_run:
            return show_calls(plan_judge_check(labelled, judge, rubric, cache_dir), [judge], batch)
        calls: dict[str, Any] = {"concurrency": concurrency, "cache_dir": cache_dir, "max_calls": max_calls}
        calls |= {"max_cost": max_cost, "batch": batch}
        found = fastsim.check_judge(labelled, judge=judge, rubric=rubric, progress=progress, **calls)
    show_judge_check(found, out)


def check_styles(
    folder: shared.Folder,
    judge: Annotated[Any, shared.spec("The model that names each reply's style.")],
    arm: shared.Arm = "default",
    out: shared.Tables = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    max_cost: shared.MaxCost = None,
    batch: shared.Batch = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Have a blind judge name the style of each stored reply, and show the confusion matrix."""
    from fastsim.audits.check_styles import plan_check
    from fastsim.cli.print_audits import show_style_check
    from fastsim.cli.print_results import show_calls
    from fastsim.cli.terminal import working

    with working() as progress:
        if dry_run:
            return show_calls(plan_check(folder, judge, arm, cache_dir), [judge], batch)
        calls: dict[str, Any] = {"concurrency": concurrency, "cache_dir": cache_dir, "max_calls": max_calls}
        calls |= {"max_cost": max_cost, "batch": batch}
        found = fastsim.check_styles(folder, judge=judge, arm=arm, progress=progress, **calls)
    show_style_check(found, out)
