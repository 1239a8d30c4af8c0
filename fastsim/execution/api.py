"""The public functions that run things: each checks its options, makes a design, and executes it."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from fastsim.answers.call_options import Progress
from fastsim.design.design import Design, Stream, TableName
from fastsim.design.partition import Shard
from fastsim.design.rosters import write_classroom
from fastsim.design.source_config import BackendSpec
from fastsim.design.sweep_file import SweepSource, read_design
from fastsim.errors import InputError, quoted
from fastsim.execution.batch import Device
from fastsim.execution.dry_run import Plan, plan_design
from fastsim.execution.rescore import Rescoring, rescore_result
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.paths import user_path
from fastsim.model.parameters import Parameters, nested
from fastsim.results.result import Result, load

Samples: TypeAlias = int | Literal["fresh"] | Mapping[str, int]
PathArg: TypeAlias = str | Path | None
MAX_SHARDS = 100_000


def as_path(path: PathArg) -> Path | None:
    return None if path is None else user_path(path)


def as_shard(text: str | None) -> Shard | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(text).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise InputError(
            f"shard is {quoted(str(text))}, but must be I/N with I from 1 to N, such as 3/8. "
            f"N is at most {MAX_SHARDS:,}."
        )
    return Shard(int(match[1]), int(match[2]))


def classroom_design(
    *,
    seed: int,
    realization: int,
    conditions: Sequence[str] | None,
    days: int | None,
    students: int | None,
    parameters: Mapping[str, Any] | None,
    record: Sequence[str],
    **keys: Any,
) -> Design:
    """The design of `run`. `keys` are those of a sweep file."""
    sizes = {name: value for name, value in (("days", days), ("students", students)) if value is not None}
    if twice := [name for name in sizes if name in (parameters or {})]:
        raise InputError(f'"{twice[0]}" is given twice: as its own option and as a parameter. Keep one.')
    keys |= {"seeds": [seed], "realizations": [realization], "conditions": conditions, "record": record}
    keys["model"] = {**(parameters or {}), **sizes}
    given = {name: value for name, value in keys.items() if value is not None}
    design = read_design(given, source="options")
    if len(design.arms) > 1:
        logging.getLogger("fastsim").warning("One classroom uses only the pack's first wording. A sweep runs them all.")
    return design.in_first_wording()


def run(
    *,
    seed: int = 42,
    realization: int = 0,
    conditions: Sequence[str] | None = None,
    days: int | None = None,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    roster: PathArg = None,
    ties: PathArg = None,
    stream: Stream = "counter",
    record: Sequence[TableName] = (),
    out: PathArg = None,
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    samples: Samples = "fresh",
    prompts: PathArg = None,
    labels: Literal["typed", "neutral"] | None = None,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
) -> Result:
    """Simulate one classroom under each condition: by default `none` and every style.

    `parameters` takes dotted names, as in `{"bottle.self_reliance": 0}`. The other options mean what the keys of a
    sweep file mean. With a sweep's seed, realization, parameters and samples, this gives that sweep's rows.
    """
    design = classroom_design(
        seed=seed,
        realization=realization,
        conditions=conditions,
        days=days,
        students=students,
        parameters=parameters,
        roster=roster,
        ties=ties,
        record=record,
        stream=stream,
        backend=backend,
        counselor=counselor,
        evaluator=evaluator,
        samples=samples,
        prompts=prompts,
        labels=labels,
    )
    return execute(
        design,
        as_path(out),
        RunOptions(jobs=1, concurrency=concurrency, cache_dir=as_path(cache_dir), max_calls=max_calls),
    )


def export_roster(
    out: str | Path,
    *,
    seed: int = 42,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    stream: Stream = "counter",
) -> list[Path]:
    """Write a seed's classroom on day 0 as `roster.csv` and `ties.csv` in the folder `out`, and return their paths."""
    design = classroom_design(
        seed=seed,
        realization=0,
        conditions=None,
        days=None,
        students=students,
        parameters=parameters,
        record=(),
        stream=stream,
    )
    return write_classroom(user_path(out), Parameters(**nested(design.parameters)), int(seed), design.stream)


def sweep(
    design: SweepSource,
    *,
    out: PathArg = None,
    jobs: int | None = None,
    chunk_size: int | None = None,
    device: Device = "cpu",
    dask: str | None = None,
    shard: str | None = None,
    fetch_only: bool = False,
    retry_failed: bool = False,
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    samples: Samples | None = None,
    prompts: PathArg = None,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run a design: a sweep file, or a mapping with the same keys.

    The folder `out` is made, resumed or extended; without one, the tables stay in memory. `backend`, `counselor`,
    `evaluator`, `samples` and `prompts` replace the design's. No other option changes a row. `progress` is called
    with "runs" or "answers", the number done and the total, and may raise to cancel. True prints them.
    """
    options = RunOptions(
        jobs=jobs,
        chunk_size=chunk_size,
        device=device,
        dask=dask,
        shard=as_shard(shard),
        fetch_only=fetch_only,
        retry_failed=retry_failed,
        concurrency=concurrency,
        cache_dir=as_path(cache_dir),
        max_calls=max_calls,
        progress=progress,
    )
    resolved = read_design(
        design, backend=backend, counselor=counselor, evaluator=evaluator, samples=samples, prompts=prompts
    )
    return execute(resolved, as_path(out), options)


def plan(
    design: SweepSource,
    *,
    out: PathArg = None,
    fetch_only: bool = False,
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    samples: Samples | None = None,
    prompts: PathArg = None,
    cache_dir: PathArg = None,
) -> Plan:
    """The runs, disk, calls and tokens that `sweep` would need with these options. It calls no model."""
    resolved = read_design(
        design, backend=backend, counselor=counselor, evaluator=evaluator, samples=samples, prompts=prompts
    )
    return plan_design(resolved, as_path(out), as_path(cache_dir), fetch_all=fetch_only)


def rescore(
    source: Result | str | Path,
    *,
    evaluator: BackendSpec,
    out: PathArg = None,
    counselor: BackendSpec | None = None,
    prompts: PathArg = None,
    jobs: int | None = None,
    retry_failed: bool = False,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Rescoring:
    """Score the exchanges of a result folder, or of a CSV or JSONL file, with another evaluator.

    A folder's design is then simulated again. A message with no stored reply goes to `counselor`, or without one
    takes the nearest stored message's answers. Of `prompts`, only the evaluator's words are used.
    """
    options = RunOptions(
        jobs=jobs,
        retry_failed=retry_failed,
        concurrency=concurrency,
        cache_dir=as_path(cache_dir),
        max_calls=max_calls,
        progress=progress,
    )
    if isinstance(source, Result) or user_path(source).is_dir():
        result = source if isinstance(source, Result) else load(source)
        return rescore_result(result, as_path(out), evaluator, counselor, prompts, options)
    if counselor is not None:
        raise InputError("A file of exchanges is scored and not simulated, so it needs no counselor. Leave that out.")
    from fastsim.execution.rescore_file import rescore_file

    return rescore_file(user_path(source), as_path(out), evaluator, prompts, options)
