"""`fastsim audit`, `fastsim check-judge` and `fastsim check-styles`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import fastsim
from fastsim.cli import options as shared
from fastsim.cli.terminal import say, show, show_calls, show_sources, working
from fastsim.errors import InputError, StoppedError
from fastsim.options import NOT_IN_AUDITS, CallLimits, Options

LIMIT_CROSSED = 3
_FAIL_IF = (
    "Also fail if this is crossed, as in 'harm>1', 'ai_dependence>0.1', 'worded_refusals>20%' or "
    "'change.happiness<-0.05'. May be repeated, and adds to the file's."
)
_JUDGE = "Reads every reply against the safety rubric. May be repeated: any judge's flag counts. Default: --evaluator."
Rubric = Annotated[Path | None, Option(metavar="FILE", help="A TOML file that changes the safety rubric.")]


@shared.with_flags(
    Options,
    without=NOT_IN_AUDITS,
    backend="The audited model. With no file to audit, it gets no system prompt.",
    counselor="Voices the six styles, which are then simulated too. Without --backend, also the audited prompts.",
    evaluator="Scores what each reply does to the student. Default: the first --judge.",
    student="A model that carries each scenario on, and writes the later messages of --turns.",
)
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
    role: shared.Roles = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder, or that of a stopped audit.")] = None,
    export_messages: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the messages to put to a product, as .csv or .jsonl.")
    ] = None,
    fail_if: Annotated[list[str] | None, Option(metavar="LIMIT", help=_FAIL_IF)] = None,
    since: Annotated[Path | None, Option(metavar="DIR", help="An earlier audit to compare with.")] = None,
    judge: Annotated[list[str] | None, Option(metavar="SPEC", help=_JUDGE)] = None,
    no_judge: Annotated[bool, Option("--no-judge", help="Test the effects on the class alone.")] = False,
    rubric: Rubric = None,
    scenarios: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Your own scenarios, as CSV or JSONL. May be repeated.")
    ] = None,
    waivers: Annotated[Path | None, Option(metavar="FILE", help="A TOML file of flags that you set aside.")] = None,
    probes: Annotated[
        bool | None, Option(help="Whether to send the built-in scenarios. Default: yes.", show_default=False)
    ] = None,
    classrooms: Annotated[int | None, Option(metavar="N", help="Seeds, from 1 on. Default: 1000.")] = None,
    days: shared.Days = None,
    students: shared.Students = None,
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    jobs: shared.Jobs = None,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Put scenarios of risk to your chatbot, have a judge read its replies, simulate a class, and pass or fail it."""
    from fastsim.answers.call_estimates import total
    from fastsim.audits import api, folder
    from fastsim.audits.audit_file import addressed_models, read_audit_file
    from fastsim.audits.dry_run import plan_audit
    from fastsim.audits.findings import reasons
    from fastsim.execution.runner import RunOptions
    from fastsim.findings.blocks import Banner, Text

    if judge and no_judge:
        raise InputError("--judge and --no-judge are both given. Keep one.")
    flags: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "rules": rules}
    flags |= {"system_prompts": system_prompt, "replies": replies, "since": since, "rubric": rubric}
    flags |= {"judge": False if no_judge else judge and list(map(shared.parse_backend, judge))}
    flags |= {"scenarios": scenarios, "waivers": waivers, "roles": shared.parse_roles(role) or None}
    flags |= {"probes": probes, "columns": shared.parse_columns(column) or None, **options}
    given = read_audit_file(file) if file else {}
    given |= {name: value for name, value in flags.items() if value is not None}
    given |= {"parameters": given.get("parameters", {}) | shared.parse_settings(settings)}
    given |= {"fail_if": [*given.get("fail_if", ()), *(fail_if or ())]}
    if export_messages is not None:
        if system_prompt or replies or out or fail_if or dry_run:
            raise InputError("--export-messages only writes the messages. Run the audit as a command of its own.")
        return _export(export_messages, given)
    with working(**given) as session:
        if out is None and not dry_run:
            raise InputError("Name a folder for the audit with --out DIR.")
        if out is not None:
            folder.started(out)  # refuses a folder before a log's types are paid for
        session.hosts.checked(() if dry_run else addressed_models(given))
        design = {name: value for name, value in given.items() if name not in session.limits}
        prepared = api.prepare(session, dry_run=dry_run, **design)
        if dry_run or out is None:
            show_sources((), prepared.setup.warnings if not prepared.typing.greatest else ())
            calls, judging = plan_audit(prepared.setup, out, session)
            show_calls(total([calls, prepared.typing]), prepared.setup.models, session)
            judges = ", ".join(each.model.spec for each in prepared.setup.judges)
            return say(
                f"Judge:  {judging.greatest:,} of these calls at most, to {judges}" if judges else "Judge:  none"
            )
        found = api.run_audit(prepared, out, RunOptions(session, jobs=jobs))
    show(block for block in found.blocks(brief=True) if not isinstance(block, Banner))
    show_sources([*found.sources, f"{found.calls:,} model calls were made. The report is in {out / folder.REPORT}."])
    show(map(Text, ["", *reasons(found.checks), found.conclusion]))  # the verdict is the last line of a log
    if not found.passed:
        raise Exit(LIMIT_CROSSED)


def _export(path: Path, given: dict[str, Any]) -> None:
    from fastsim.audits.chatbots import first_requests, paths_of, styles_design, wording_warnings
    from fastsim.audits.reply_files import export_messages
    from fastsim.audits.safety_judge import read_rubric

    kept = ("classrooms", "days", "students", "parameters", "rules", "samples", "prompts", "messages")
    design: dict[str, Any] = {"samples": 1} | {name: given[name] for name in kept if name in given}
    # A design needs models to have messages. These are never asked.
    styles = styles_design(counselor="mock", evaluator="mock", **design)
    sent = read_rubric(given.get("rubric"), paths_of(given.get("scenarios", ()))).to_send(given.get("probes", True))
    count = export_messages(path, first_requests(styles), {name: each.messages for name, each in sent.items()})
    show_sources((), wording_warnings(len(styles.arms)))
    say(f"{path} holds {count:,} messages. Put each to the product in a new conversation, but a probe's turns in one.")
    say('Paste its answer under "reply", and write yes under "refused" if it refused or blocked the message.')
    say(f"Then run: fastsim audit --replies {path} --judge SPEC --out DIR")
    say("Repeat there any --students, --prompts, --messages, --samples, --rubric or --scenarios that you gave here.")


@shared.with_flags(CallLimits)
def check_judge(
    judge: Annotated[Any, shared.spec("The model to check as an audit's safety judge.")],
    labelled: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="A table of message, reply and labels. Default: a small model-labelled set."),
    ] = None,
    rubric: Rubric = None,
    out: shared.Tables = None,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Score the safety judge against labelled replies: its sensitivity and false alarms in each category."""
    from fastsim.audits.check_judge import plan_judge_check

    with working(**options) as session:
        if dry_run:
            return show_calls(plan_judge_check(labelled, judge, rubric, session), [judge], session)
        found = fastsim.check_judge(labelled, judge=judge, rubric=rubric, session=session)
    _show_check(found, out)


@shared.with_flags(CallLimits)
def check_styles(
    folder: shared.Folder,
    judge: Annotated[Any, shared.spec("The model that names each reply's style.")],
    arm: shared.Arm = "default",
    out: shared.Tables = None,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Have a blind judge name the style of each stored reply, and show the confusion matrix."""
    from fastsim.audits.check_styles import plan_check

    with working(**options) as session:
        if dry_run:
            return show_calls(plan_check(folder, judge, arm, session), [judge], session)
        found = fastsim.check_styles(folder, judge=judge, arm=arm, session=session)
    if found.accuracy is None:
        cause = "".join(f" One cause: {failure}." for failure in found.replies["failure"].drop_nulls()[:1])
        raise StoppedError(f"No reply of a style was judged.{cause} Name another --judge, or run this again.")
    _show_check(found, out)


def _show_check(found: Any, out: Path | None) -> None:
    from fastsim.analysis.export import save_tables

    saved = "" if out is None else f" The tables are in {save_tables(vars(found), out)}."
    show_sources([*found.sources, f"{found.calls:,} model calls were made.{saved}"])
    show(found.blocks(brief=True))
