"""`fastsim run`, `fastsim roster` and `fastsim sweep`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import fastsim
from fastsim.cli import options as shared
from fastsim.cli.terminal import say, show_plan, working
from fastsim.errors import InputError
from fastsim.options import ClassroomOptions, Options

Seed = Annotated[int, Option(metavar="N", help="The classroom.")]
Stream = Annotated[str, Option(metavar="counter|paper", help="paper repeats the study's random numbers.")]


@shared.with_flags(ClassroomOptions)
def run(
    seed: Seed = 42,
    realization: Annotated[int, Option(metavar="N", help="Which draw of the models' answers.")] = 0,
    days: shared.Days = None,
    students: shared.Students = None,
    condition: shared.Conditions = None,
    stream: Stream = "counter",
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also keep the results in this folder.")] = None,
    record: Annotated[
        list[str] | None,
        Option(metavar="TABLE", help="With --out, also keep days, students, ties, events or consultations."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help='Print only {"runs": [ROW, ...]}.')] = False,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Simulate one classroom under each condition."""
    from fastsim.api import classroom_design
    from fastsim.cli.print_results import require_valid_runs, show_result
    from fastsim.execution.dry_run import plan_design
    from fastsim.results.result import internals

    if record and out is None:
        raise InputError("--record keeps tables in a folder. Name one with --out.")
    if "summary" in map(str.lower, record or ()):
        raise InputError("--record summary is for sweeps. One classroom always keeps its rows.")
    classroom: dict[str, Any] = {"seed": seed, "realization": realization, "conditions": condition, "stream": stream}
    classroom |= {"days": days, "students": students, "parameters": shared.parse_settings(settings)}
    classroom |= {"record": record or [], "rules": rules, **options}
    with working(**options) as session:
        if dry_run:
            return show_plan(plan_design(classroom_design(**classroom), out, session), disk=out is not None)
        result = fastsim.run(**classroom, out=out, retry_failed=retry_failed, session=session)
    if as_json:
        print(json.dumps({"runs": result.runs.to_dicts()}))
    show_result(result, internals(result).warning_blocks() if as_json else result.blocks(brief=True))
    require_valid_runs(result)


def roster(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for roster.csv and ties.csv.")],
    seed: Seed = 42,
    students: shared.Students = None,
    stream: Stream = "counter",
    settings: shared.Settings = None,
) -> None:
    """Write a generated classroom as CSV files, to edit and run."""
    parameters = shared.parse_settings(settings)
    paths = fastsim.export_roster(out, seed=seed, students=students, parameters=parameters, stream=stream)  # type: ignore[arg-type]
    say(f"Wrote {' and '.join(map(str, paths))}. Give them to `fastsim run` as --roster and --ties.")


@shared.with_flags(Options, evaluators=True)
def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The design.")],
    out: shared.ResultFolder = None,
    rules: shared.Rules = None,
    precision: Annotated[
        float | None, Option(metavar="MARGIN", help="Add classrooms and samples until no 95% margin is wider.")
    ] = None,
    jobs: shared.Jobs = None,
    chunk_size: Annotated[
        int | None, Option(metavar="RUNS", help="Runs in each Parquet part, in whole blocks.")
    ] = None,
    device: shared.Device = "cpu",
    dask: Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run share I of N, with I from 1.")] = None,
    fetch_only: Annotated[
        bool, Option("--fetch-only", help="Store every message's answers in the folder, and stop.")
    ] = False,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """Run a whole design, and show how each style differs from no AI."""
    from fastsim.analysis.closing import closing_blocks
    from fastsim.cli.print_results import require_valid_runs, show_fetched, show_sweep

    if out is None and not dry_run:
        raise InputError("Name a folder for the results with --out DIR.")
    with working(**options) as session:
        options |= {"out": out, "rules": rules, "precision": precision, "session": session}
        if dry_run:
            return show_plan(fastsim.plan(file, fetch_only=fetch_only or bool(dask), **options))
        options |= {"jobs": jobs, "chunk_size": chunk_size, "device": device, "dask": dask, "shard": shard}
        result = fastsim.sweep(file, fetch_only=fetch_only, retry_failed=retry_failed, **options)
        blocks = [] if fetch_only else list(closing_blocks(result))  # its intervals simulate again
    if fetch_only:
        show_fetched(result)
    else:
        show_sweep(result, blocks)
    require_valid_runs(result)
    if not (result.invocation or {}).get("precise", True):  # a warning has said why
        raise Exit(1)
