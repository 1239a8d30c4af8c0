"""`fastsim run`, `fastsim roster` and `fastsim sweep`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastsim.cli import options as shared
from fastsim.errors import InputError

Seed = Annotated[int, Option(metavar="N", help="The classroom.")]
Students = Annotated[int | None, Option(metavar="N", help="Class size. Default: 20.")]
Stream = Annotated[str, Option(metavar="counter|paper", help="paper repeats the study's random numbers.")]


def _models(backend: Any, counselor: Any, evaluator: Any, samples: str | None, prompts: str | None) -> dict[str, Any]:
    models = {"backend": backend, "counselor": counselor, "evaluator": evaluator}
    return models | {"samples": shared.parse_samples(samples), "prompts": prompts}


def run(
    seed: Seed = 42,
    realization: Annotated[int, Option(metavar="N", help="Which draw of the models' answers.")] = 0,
    days: Annotated[int | None, Option(metavar="N", help="School days. Default: 50.")] = None,
    students: Students = None,
    condition: Annotated[
        list[str] | None, Option(metavar="NAME", help="May be repeated. Default: none and every style.")
    ] = None,
    stream: Stream = "counter",
    settings: shared.Settings = None,
    rules: shared.Rules = None,
    roster: Annotated[Path | None, Option(metavar="FILE", help="A table of the students' own values.")] = None,
    roster_keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Store this column even if it identifies pupils.")
    ] = None,
    ties: Annotated[
        Path | None, Option(metavar="FILE", help="A network: an edge list, a matrix, Pajek or GraphML.")
    ] = None,
    ties_columns: Annotated[
        str | None, Option(metavar="NAME,NAME", help="Which columns hold the students, or the header that is missing.")
    ] = None,
    ties_where: Annotated[str | None, Option(metavar="COLUMN=VALUE", help="Which wave or layer to keep.")] = None,
    ties_missing: Annotated[str | None, Option(metavar="CODE|none", help="Numbers that mean a missing value.")] = None,
    ties_direction: Annotated[
        str | None, Option(metavar="directed|mutual", help="Whether a tie goes both ways.")
    ] = None,
    ties_unlisted: Annotated[str | None, Option(metavar="zero|drawn", help="What an unlisted pair gets.")] = None,
    ties_weight: Annotated[str | None, Option(metavar="COLUMN|none", help="Which column has the weights.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also keep the results in this folder.")] = None,
    record: Annotated[
        list[str] | None,
        Option(metavar="TABLE", help="With --out, also keep days, students, ties, events or consultations."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help='Print only {"runs": [ROW, ...]}.')] = False,
    backend: shared.Backend = None,
    counselor: shared.Counselor = None,
    evaluator: shared.Evaluator = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    messages: shared.Messages = None,
    turns: shared.Turns = None,
    student: shared.Student = None,
    memory: shared.Memory = None,
    labels: Annotated[
        str | None, Option(metavar="typed|neutral", help="What the evaluator is told of a message's type.")
    ] = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    max_cost: shared.MaxCost = None,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Simulate one classroom under each condition."""
    import json

    import fastsim
    from fastsim.cli.print_results import require_valid_runs, show_classroom, show_plan, show_provenance
    from fastsim.cli.terminal import working
    from fastsim.execution.api import classroom_design
    from fastsim.execution.dry_run import plan_design

    if record and out is None:
        raise InputError("--record keeps tables in a folder. Name one with --out.")
    if "summary" in map(str.lower, record or ()):
        raise InputError("--record summary is for sweeps. One classroom always keeps its rows.")
    classroom: dict[str, Any] = {"seed": seed, "realization": realization, "conditions": condition, "stream": stream}
    classroom |= {"days": days, "students": students, "parameters": shared.parse_settings(settings)}
    classroom |= {"roster": roster, "ties": ties, "record": record or [], "labels": labels, "rules": rules}
    classroom |= {"roster_keep": roster_keep, "ties_missing": ties_missing, "ties_direction": ties_direction}
    classroom |= {"ties_unlisted": ties_unlisted, "ties_weight": ties_weight}
    classroom |= {"ties_columns": ties_columns, "ties_where": ties_where}
    classroom |= _models(backend, counselor, evaluator, samples, prompts)
    classroom |= {"messages": messages, "turns": turns, "student": student, "memory": memory}
    with working() as progress:
        if dry_run:
            return show_plan(plan_design(classroom_design(**classroom), out, cache_dir), disk=out is not None)
        result = fastsim.run(
            **classroom,
            out=out,
            concurrency=concurrency,
            cache_dir=cache_dir,
            max_calls=max_calls,
            max_cost=max_cost,
            retry_failed=retry_failed,
            progress=progress,
        )
    if as_json:
        print(json.dumps({"runs": result.runs.to_dicts()}))
    else:
        show_classroom(result)
    show_provenance(result)
    require_valid_runs(result)


def roster(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for roster.csv and ties.csv.")],
    seed: Seed = 42,
    students: Students = None,
    stream: Stream = "counter",
    settings: shared.Settings = None,
) -> None:
    """Write a generated classroom as CSV files, to edit and run."""
    import fastsim
    from fastsim.cli.terminal import say

    parameters = shared.parse_settings(settings)
    paths = fastsim.export_roster(out, seed=seed, students=students, parameters=parameters, stream=stream)  # type: ignore[arg-type]
    say(f"Wrote {' and '.join(map(str, paths))}. Give them to `fastsim run` as --roster and --ties.")


def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The design.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The result folder: it is made, resumed or extended.")
    ] = None,
    rules: shared.Rules = None,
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
    backend: shared.Backend = None,
    counselor: shared.Counselor = None,
    evaluator: shared.Evaluator = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    messages: shared.Messages = None,
    turns: shared.Turns = None,
    student: shared.Student = None,
    memory: shared.Memory = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    max_cost: shared.MaxCost = None,
    batch: shared.Batch = False,
    retry_failed: shared.RetryFailed = False,
    dry_run: shared.DryRun = False,
) -> None:
    """Run a whole design, and show how each style differs from no AI."""
    import fastsim
    from fastsim.cli.print_results import require_valid_runs, show_plan, show_sweep
    from fastsim.cli.terminal import working

    if out is None and not dry_run:
        raise InputError("Name a folder for the results with --out DIR.")
    models: dict[str, Any] = _models(backend, counselor, evaluator, samples, prompts) | {"rules": rules}
    models |= {"messages": messages, "turns": turns, "student": student, "memory": memory}
    with working() as progress:
        if dry_run:
            fetch_all = fetch_only or bool(dask)
            return show_plan(
                fastsim.plan(file, out=out, fetch_only=fetch_all, batch=batch, cache_dir=cache_dir, **models)
            )
        result = fastsim.sweep(
            file,
            out=out,
            jobs=jobs,
            chunk_size=chunk_size,
            device=device,  # type: ignore[arg-type]  # `sweep` checks it
            dask=dask,
            shard=shard,
            fetch_only=fetch_only,
            retry_failed=retry_failed,
            concurrency=concurrency,
            cache_dir=cache_dir,
            max_calls=max_calls,
            max_cost=max_cost,
            batch=batch,
            progress=progress,
            **models,
        )
    show_sweep(result, fetch_only=fetch_only)
    require_valid_runs(result)
