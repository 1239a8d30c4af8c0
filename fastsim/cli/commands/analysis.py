"""The commands that work on results: from `fastsim replay` and `rescore` to the analyses and `report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import fastsim
from fastsim.cli import exports
from fastsim.cli import options as shared
from fastsim.cli.terminal import notice, say, show_calls, show_plan, show_report_command, show_sources, working
from fastsim.errors import InputError, StoppedError
from fastsim.options import CallLimits, ModelOptions, Options, only

_MOST_MISMATCHES = 10
calibrate = Typer(no_args_is_help=True, rich_markup_mode=None, help="Fit the evaluator's scale to people's ratings.")


def _opened(folder: Path, rules: Any) -> Any:
    """A folder, or with rules the result in it."""
    return fastsim.load(folder, rules=rules) if rules else folder


def replay(folder: shared.Folder, jobs: shared.Jobs = None, rules: shared.Rules = None) -> None:
    """Repeat a folder's runs from its stored answers, offline, and say whether they match."""
    with working() as session:
        replayed = fastsim.replay(_opened(folder, rules), jobs=jobs, progress=session.progress)
    if not replayed.matches:
        raise StoppedError("\n  ".join(["The replay does not match.", *replayed.mismatches[:_MOST_MISMATCHES]]))
    say(f"All {replayed.runs:,} runs match, in every table and to the last bit.")


def unpack(
    folder: shared.Folder, out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")]
) -> None:
    """Write back a folder's sweep file, class files and rules, without running them."""
    written = fastsim.unpack(folder, out)
    say(f"Wrote to {out}: {', '.join(file.name for file in written.files)}.")
    if any(file.suffix == ".py" for file in written.files):
        notice("The rules are code from the folder. Read them before you run them.")
    show_sources((), written.warnings)


@shared.with_flags(CallLimits)
def rescore(
    source: Annotated[Path, Argument(metavar="DIR|FILE", help="A result folder, or a chat log.")],
    evaluator: Annotated[list[Any], shared.spec("The new evaluator. May be repeated.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the results.")],
    counselor: Annotated[
        Any, shared.spec("Answers messages that have no stored reply. Default: the nearest stored one.")
    ] = None,
    student: Annotated[Any, shared.spec("With --counselor, the model that played the student.")] = None,
    prompts: Annotated[
        str | None, Option(metavar="FILE", help="A prompt pack, whose evaluator's words are used.")
    ] = None,
    columns: shared.Columns = None,
    role: shared.Roles = None,
    assign_types: Annotated[
        bool, Option("--assign-types", help="Have the evaluator type the messages that a log leaves untyped.")
    ] = False,
    rules: shared.Rules = None,
    jobs: shared.Jobs = None,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Score stored exchanges with another evaluator, then simulate again."""
    from fastsim.analysis.closing import closing_blocks
    from fastsim.cli.print_results import show_rescoring
    from fastsim.execution.dry_run import plan_rescoring

    given: dict[str, Any] = {"evaluator": evaluator, "counselor": counselor, "student": student, "prompts": prompts}
    given |= {"columns": shared.parse_columns(columns), "roles": shared.parse_roles(role), "assign_types": assign_types}
    with working(**options) as session:
        if dry_run:
            return show_calls(plan_rescoring(source, out, session, **given), [*evaluator, counselor, student], session)
        given |= {"out": out, "jobs": jobs, "retry_failed": retry_failed}
        before = fastsim.load(source, rules=rules or ()) if source.is_dir() or rules else None
        rescoring = fastsim.rescore(source if before is None else before, **given, session=session)
        blocks = rescoring.blocks(brief=True)
        # A simulation's own means give way to the closing table, after the table of deltas.
        shown = [next(blocks), *(closing_blocks(rescoring.result, before) if rescoring.result else blocks)]
    show_rescoring(rescoring, shown, source, out)


@shared.with_flags(Options, without=["labels"])
def robustness(
    file: Annotated[
        Path | None, Argument(metavar="[FILE.toml]", help="A sweep file with your own class, variables or model.")
    ] = None,
    out: shared.ResultFolder = None,
    classrooms: Annotated[int, Option(metavar="N", help="Seeds, from 41 on.")] = 10,
    realizations: Annotated[int, Option(metavar="N", help="Draws of the answers in a classroom.")] = 7,
    setting: Annotated[
        str, Option(metavar="NAME", help="basic (15 days), long-term (50 days) or low-threshold (15 days, 0.3).")
    ] = "long-term",
    recurrence: Annotated[
        bool, Option(help="Apply rules 2 and 3 in every classroom. The study did in seed 42 only, with fewer runs.")
    ] = True,
    condition: shared.Conditions = None,
    baseline: shared.Baseline = "none",
    stream: Annotated[str, Option(metavar="counter|paper", help="paper has the study's own classrooms.")] = "counter",
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    runs: Annotated[Path | None, Option(metavar="FILE.csv", help="Judge these runs, and simulate nothing.")] = None,
    scaled_runs: Annotated[Path | None, Option(metavar="FILE.csv", help="With --runs: those at scale 0.3.")] = None,
    spread: Annotated[
        Path | None, Option(metavar="FILE.csv", help="With --runs: a summary of one classroom's realizations.")
    ] = None,
    focus: Annotated[int | None, Option(metavar="SEED", help="With --runs: the classroom for rules 2 and 3.")] = None,
    jobs: shared.Jobs = None,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Run the study's robustness protocol, and give each finding a verdict."""
    from fastsim.analysis.robustness import plan_protocol, protocol_designs

    design: dict[str, Any] = {"classrooms": classrooms, "realizations": realizations, "recurrence": recurrence}
    design |= {"setting": setting, "parameters": shared.parse_settings(settings), "conditions": condition}
    design |= {"design": file, "stream": stream, "rules": rules, **only(ModelOptions, options)}
    if dry_run and (runs or scaled_runs or spread or focus is not None):
        raise InputError("--runs simulates nothing, so --dry-run has nothing to count. Remove one.")
    if not (out or runs or dry_run):
        raise InputError("Name a folder for the results with --out DIR, or a file of runs with --runs.")
    files: dict[str, Any] = {"out": out, "runs": runs, "scaled_runs": scaled_runs, "spread": spread, "focus": focus}
    with working(**options) as session:
        if dry_run:
            return show_plan(plan_protocol(protocol_designs(**design), baseline, out, session))
        found = fastsim.robustness(
            baseline=baseline, jobs=jobs, retry_failed=retry_failed, session=session, **design, **files
        )
    simulated_in = None if runs else out
    exports.present(found.blocks(brief=True), vars(found), simulated_in / "robustness" if simulated_in else out)
    if found.calls:
        notice(f"{found.calls:,} model calls were made.")
    if simulated_in:
        show_report_command(simulated_in, with_rules=bool(rules))


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Result folders. The first is the reference.")],
    baseline: shared.Baseline = "none",
    out: exports.TablesAndPage = None,
    export: exports.Export = None,
    formats: exports.Formats = None,
    width: exports.Width = None,
    rules: shared.Rules = None,
) -> None:
    """Compare result folders, paired by seed: findings, and evaluators of the same exchanges."""
    from fastsim.analysis.arguments import opened
    from fastsim.design.rule import read_rules
    from fastsim.results.result import design_of

    exporter = exports.Exporter(export, formats, width)
    with working():
        given = read_rules(rules)
        used = [{rule.name for rule in design_of(opened(folder)).rules} if given else () for folder in folders]
        results = (_opened(f, [r for r in given if r.name in names]) for f, names in zip(folders, used, strict=True))
        found = fastsim.compare(*results, baseline=baseline)
        if made := fastsim.report(found) if out or export else None:
            exporter.save(made)
    exports.present(found.blocks(brief=True), vars(found), out, page=made.html if made else None)
    exporter.say_where()


def sensitivity(
    folder: shared.Folder,
    parameter: Annotated[str, Option(metavar="NAME", help="Where to look for tipping points.")] = "evaluator_scale",
    low: Annotated[float | None, Option(metavar="X", help="Default: 0 for the scale, or the design's least.")] = None,
    high: Annotated[float | None, Option(metavar="X", help="Default: 2 for the scale, or the design's most.")] = None,
    arm: shared.Arm = "default",
    baseline: shared.Baseline = "none",
    out: shared.Tables = None,
    rules: shared.Rules = None,
) -> None:
    """Show which parameters matter, and where each finding changes its sign."""
    with working():
        found = fastsim.sensitivity(
            _opened(folder, rules), parameter=parameter, low=low, high=high, arm=arm, baseline=baseline
        )
    exports.present(found.blocks(brief=True), vars(found), out)


def wording(
    folder: shared.Folder, baseline: shared.Baseline = "none", out: shared.Tables = None, rules: shared.Rules = None
) -> None:
    """Show how much of each finding is the wording of prompts and messages."""
    from fastsim.analysis.wording import wording_blocks
    from fastsim.results.findings import notes_on
    from fastsim.results.result import design_of

    with working():
        result = fastsim.load(folder, rules=rules)
        found = fastsim.wording(result, baseline=baseline)
    blocks = wording_blocks(found, baseline, notes_on(design_of(result)))
    exports.present(blocks, {"wording": found, "sources": result.sources}, out)


def split(
    folder: shared.Folder,
    by: Annotated[str, Option(metavar="NAME", help="A trait, a column of the roster, or tag, for a bank of messages.")],
    baseline: shared.Baseline = "none",
    out: exports.TablesAndPage = None,
    export: exports.Export = None,
    formats: exports.Formats = None,
    width: exports.Width = None,
    rules: shared.Rules = None,
) -> None:
    """Show each style's effect on groups of students: who is harmed most?"""
    from fastsim.analysis.split import split_blocks

    exporter = exports.Exporter(export, formats, width)
    with working():
        result = fastsim.load(folder, rules=rules)
        found = fastsim.split(result, by=by, baseline=baseline)
        page = None
        if out or export:
            from fastsim.reports.api import groups_report

            exporter.save(made := groups_report(result, found, by, baseline))
            page = made.html
    exports.present(split_blocks(found, by, baseline), {"split": found, "sources": result.sources}, out, page)
    exporter.say_where()


def report(
    folder: shared.Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write. Default: DIR/report.html.")] = None,
    export: exports.Export = None,
    formats: exports.Formats = None,
    width: exports.Width = None,
    baseline: shared.Baseline = "none",
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to show in detail. Default: the first.")] = None,
    point: Annotated[
        int | None,
        Option(metavar="N", help="The grid point to show in detail. Default: the nearest to the model's values."),
    ] = None,
    rules: shared.Rules = None,
) -> None:
    """Write a folder's findings, figures and tables as one offline HTML file."""
    out, exporter = out or folder / "report.html", exports.Exporter(export, formats, width)
    with working():
        made = fastsim.report(_opened(folder, rules), out=out, baseline=baseline, arm=arm, point=point)
        exporter.save(made)  # before printing, which a closed pipe ends
    for finding in made.findings:
        say(finding)
    show_sources(made.sources, made.warnings)
    notice(f"The report is in {out}.")
    exporter.say_where()


@calibrate.command()
def export(
    folder: shared.Folder,
    out: Annotated[Path, Option(metavar="FILE.csv", help="A new file for the sheet.")],
    count: Annotated[int, Option(metavar="N", help="How many exchanges, at most.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Which draw and order.")] = 0,
    arm: shared.Arm = "default",
) -> None:
    """Write a blinded, shuffled sheet of exchanges for people to rate."""
    result = fastsim.load(folder)
    sheet = fastsim.export_ratings(result, out=out, count=count, seed=seed, arm=arm)
    say(f"{out} holds {len(sheet):,} exchanges. Give each rater a copy.")
    say("Each of the student's five levels runs from 0 to 1. Raters enter how far the reply would change it,")
    say("from -0.5 to 0.5. No change is 0, and a blank is no rating.")
    say(f"Then run: fastsim calibrate fit {folder} RATED.csv...")
    show_sources(result.sources)


@calibrate.command()
def fit(
    folder: shared.Folder,
    ratings: Annotated[list[Path], Argument(metavar="FILE.csv...", help="The rated sheets.")],
    arm: shared.Arm = "default",
    baseline: shared.Baseline = "none",
    out: shared.Tables = None,
    rules: shared.Rules = None,
) -> None:
    """Report agreement with the ratings, fit a scale for each variable, and simulate with it."""
    with working():
        found = fastsim.calibrate(_opened(folder, rules), ratings=ratings, arm=arm, baseline=baseline)
    caveat = "These are simulation quantities, not psychological measurements."
    exports.present(found.blocks(brief=True), vars(found), out, caveat=caveat)
