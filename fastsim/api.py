"""The public functions that run things: each checks its options, makes a design, and executes it."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from fastsim.answers.call_session import CallSession
from fastsim.design.design import Design, Stream, TableName
from fastsim.design.partition import Shard
from fastsim.design.rosters import write_classroom
from fastsim.design.rule import Rules
from fastsim.design.sweep_file import SweepFile, SweepSource, read_design
from fastsim.errors import InputError, quoted
from fastsim.execution.batch import Device
from fastsim.execution.dry_run import Plan, plan_design
from fastsim.execution.rescore import Rescoring, only_evaluator, rescore_result, rescored_design
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.paths import as_path, user_path
from fastsim.model.parameters import Parameters, nested
from fastsim.options import BackendSpec, CallLimits, ClassroomOptions, ModelOptions, Options, PathArg, only
from fastsim.results.result import Result, load

MAX_SHARDS = 100_000


def _shard(text: str | None) -> Shard | None:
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
    seed: int,
    realization: int = 0,
    days: int | None = None,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    rules: Rules = (),
    **options: Any,
) -> Design:
    """The design of `run`. Of the `options`, it takes those that are keys of a sweep file."""
    sizes = {name: value for name, value in (("days", days), ("students", students)) if value is not None}
    if twice := [name for name in sizes if name in (parameters or {})]:
        raise InputError(f'"{twice[0]}" is given twice: as its own option and as a parameter. Keep one.')
    keys = {name: value for name, value in options.items() if name in SweepFile.model_fields and value is not None}
    keys |= {"seeds": [seed], "realizations": [realization], "model": {**(parameters or {}), **sizes}}
    design = read_design(keys, source="options", rules=rules)
    if any(arm.wording for arm in design.arms.values()):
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
    rules: Rules = (),
    stream: Stream = "counter",
    record: Sequence[TableName] = (),
    out: PathArg = None,
    retry_failed: bool = False,
    **options: Unpack[ClassroomOptions],
) -> Result:
    """Simulate one classroom under each condition.

    With a sweep's seed, realization, parameters and samples, this gives that sweep's rows.

    Args:
        seed: Which classroom. It fixes the students, their ties and the chance events of each day.
        realization: Which draw of the counselor's answers. All other chance stays the same.
        conditions: "none" for no AI, and the names of counseling styles. Default: "none" and every style.
        days: The number of school days. Default: 50.
        students: The class size. Default: 20.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        stream: The random numbers: "counter", or "paper" to repeat the study's.
        record: The tables to keep beside `runs`: "days", "students", "ties", "events" or "consultations".
        out: A folder to keep the results in. Without one, they stay in memory.
        retry_failed: Ask again for the answers that failed in `out`, and redo the runs that they touched.
        options: [Class files, model options and call limits](python.md#shared-options).

    >>> import fastsim
    >>> result = fastsim.run(seed=7, days=10, conditions=["none", "affirming"])
    >>> result.runs["condition"].to_list()
    ['none', 'affirming']
    """
    session = CallSession.of(options, ClassroomOptions)
    keys = {"conditions": conditions, "stream": stream, "record": record, **options}
    design = classroom_design(seed, realization, days, students, parameters, rules, **keys)
    return execute(design, as_path(out), RunOptions(session, jobs=1, retry_failed=retry_failed))


def export_roster(
    out: str | Path,
    *,
    seed: int = 42,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    stream: Stream = "counter",
) -> list[Path]:
    """Write a generated classroom on day 0 as `roster.csv` and `ties.csv`, to edit and run. Returns their paths.

    Args:
        out: The folder for the two files.
        seed: Which classroom. It fixes the students, their ties and the chance events of each day.
        students: The class size. Default: 20.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        stream: The random numbers: "counter", or "paper" to repeat the study's.

    >>> import fastsim
    >>> roster, ties = fastsim.export_roster("my-class", students=12)
    >>> len(fastsim.run(roster=roster, ties=ties, days=5, conditions=["none"]).runs)
    1
    """
    design = classroom_design(seed, students=students, parameters=parameters, stream=stream)
    rules = Parameters(**nested(design.parameters))
    return write_classroom(user_path(out), rules, int(seed), design.stream, seats_at_random=design.seats_at_random)


def sweep(
    design: SweepSource,
    *,
    out: PathArg = None,
    rules: Rules = (),
    precision: float | None = None,
    jobs: int | None = None,
    chunk_size: int | None = None,
    device: Device = "cpu",
    dask: str | None = None,
    shard: str | None = None,
    fetch_only: bool = False,
    retry_failed: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Run a design: many classrooms, each under every condition.

    The model options replace the design's, and `rules` and `precision` add to it. No other option changes a row.

    Args:
        design: A sweep file, or a mapping with the same keys.
        out: The result folder, which is made, resumed or extended. Without one, the tables stay in memory.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        precision: Add classrooms and samples until no finding's 95% margin is wider than this, such as 0.02.
            The result's `invocation["precise"]` says whether that was reached.
        jobs: The number of threads. Default: one for each core.
        chunk_size: About how many runs go into each Parquet file.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        dask: The address of a Dask scheduler, whose workers then simulate.
        shard: "I/N" runs only share I of N, as one task of a job array does. It never calls a model.
        fetch_only: Store the models' answers to every message in `out`, and simulate nothing.
        retry_failed: Ask again for the answers that failed in `out`, and redo the runs that they touched.
        options: [Model options and call limits](python.md#shared-options).

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 10}, "conditions": ["none", "solution"]}, out="ten-classrooms")
    >>> len(result.runs)
    20
    """
    how = RunOptions(
        CallSession.of(options),
        jobs=jobs,
        chunk_size=chunk_size,
        device=device,
        dask=dask,
        shard=_shard(shard),
        fetch_only=fetch_only,
        retry_failed=retry_failed,
    )
    resolved = read_design(design, rules=rules, **only(ModelOptions, options))
    if precision is None:
        return execute(resolved, as_path(out), how)
    from fastsim.analysis.precision import sweep_to_precision

    return sweep_to_precision(resolved, as_path(out), how, precision)


def plan(
    design: SweepSource,
    *,
    out: PathArg = None,
    rules: Rules = (),
    precision: float | None = None,
    fetch_only: bool = False,
    **options: Unpack[Options],
) -> Plan:
    """Estimate the runs, disk, calls, tokens and money that `sweep` would need. It calls no model.

    Args:
        design: A sweep file, or a mapping with the same keys.
        out: The result folder. The runs and answers that it already holds are not counted.
        rules: As in `sweep`.
        precision: As in `sweep`. It simulates a round, with the surrogate for any model whose answers are not at hand.
        fetch_only: Count the calls for every message, and not only for those that students would write.
        options: As in `sweep`. Answers that the cache holds need no call.

    >>> import fastsim
    >>> needed = fastsim.plan({"seeds": {"count": 100}, "conditions": ["none", "solution"]})
    >>> needed.runs, needed.calls.expected
    (200, 0)
    """
    session = CallSession.of(options)
    resolved = read_design(design, rules=rules, **only(ModelOptions, options))
    if precision is None:
        return plan_design(resolved, as_path(out), session, fetch_all=fetch_only)
    from fastsim.analysis.precision import plan_to_precision

    return plan_to_precision(resolved, as_path(out), session, precision)


def rescore(
    source: Result | str | Path,
    *,
    evaluator: BackendSpec | Sequence[BackendSpec],
    out: PathArg = None,
    counselor: BackendSpec | None = None,
    student: BackendSpec | None = None,
    prompts: PathArg = None,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    assign_types: bool = False,
    jobs: int | None = None,
    retry_failed: bool = False,
    **options: Unpack[CallLimits],
) -> Rescoring:
    """Score stored replies with another evaluator. A result's design is then simulated again with the new scores.

    Args:
        source: A result or its folder, or a chat log: a table with the columns `message` and `reply`, JSON in
            OpenAI's or ShareGPT's form, or [another program's log](messages.md#scoring-chat-logs).
        evaluator: The language model that scores the replies, such as "openai:MODEL". For a result, it may be a
            list of several.
        out: A new folder for the results. Without one, they stay in memory.
        counselor: The language model that answers a message with no stored reply. Without one, such a message takes
            the answers of the nearest stored message.
        student: With `counselor`, the language model that played the student in the source's conversations.
        prompts: A prompt pack, of which only the evaluator's words are used.
        columns: A log's own names for the columns that are read, such as `{"message": "prompt", "reply": "output"}`.
        roles: A log's own names for who speaks, such as `{"kid": "user", "sunny": "assistant"}`.
        assign_types: Have the evaluator say of which type each message is, where a log does not.
        jobs: The number of threads. Default: one for each core.
        retry_failed: Ask again for the answers that failed in `out`, and redo the runs that they touched.
        options: [Call limits](python.md#shared-options).

    >>> import fastsim
    >>> first = fastsim.run(backend="mock", samples=2, conditions=["affirming"], cache_dir="cache")
    >>> again = fastsim.rescore(first, evaluator="mock:other", cache_dir="cache")
    >>> {"old_stress", "new_stress"} < set(again.exchanges.columns)
    True
    """
    how = RunOptions(CallSession.of(options, CallLimits), jobs=jobs, retry_failed=retry_failed)
    if isinstance(source, Result) or user_path(source).is_dir():
        if columns or roles or assign_types:
            raise InputError("--column, --role and --assign-types are for a chat log, not a result. Leave them out.")
        result = source if isinstance(source, Result) else load(source)
        design, replies = rescored_design(result, evaluator, counselor, prompts, student)
        return rescore_result(result, design, replies, as_path(out), how)
    if counselor is not None or student is not None:
        raise InputError(
            "A file of exchanges is scored and not simulated, so it needs no counselor or student. Leave that out."
        )
    from fastsim.execution.rescore_file import rescore_file

    return rescore_file(
        user_path(source), as_path(out), only_evaluator(evaluator), prompts, how.session, columns, roles, assign_types
    )
