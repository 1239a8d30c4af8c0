"""Running the study's protocol: which runs it takes, where they are kept, and the verdicts on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

import polars as pl

from fastsim.analysis.imported_runs import MOST_CLASSROOMS, RUN_KEYS, read_runs, read_spread
from fastsim.analysis.protocol import SCALED, STUDY_SEED
from fastsim.analysis.verdicts import Robustness, apply_protocol, with_answers_error
from fastsim.answers.call_estimates import total
from fastsim.answers.call_session import CallSession
from fastsim.answers.recording import is_recording
from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM, Arm, Design, Stream
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE
from fastsim.design.rule import Rules
from fastsim.design.sweep_file import SweepSource, read_design
from fastsim.errors import InputError, StoppedError, location
from fastsim.execution.dry_run import Plan, plan_design
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.paths import as_path
from fastsim.files.validation import choose
from fastsim.model.parameters import dotted
from fastsim.model.schema import VARIABLES
from fastsim.options import ModelOptions, Options, PathArg, check_range, only
from fastsim.results.result import Result, design_of, load
from fastsim.results.storage import FolderStorage

Setting = Literal["basic", "long-term", "low-threshold"]
SETTINGS: Mapping[str, Mapping[str, Any]] = {
    "basic": {"days": 15},
    "long-term": {"days": 50},
    "low-threshold": {"days": 15, "threshold": 0.3},
}
FIRST_SEED = 41
_USUAL = (10, 7, "long-term", True, "counter")
NEUTRAL, REPEATS = "neutral_labels", "realizations"
ARMS: Mapping[str, Mapping[str, Any]] = {
    SCALED: {"evaluator_scale": 0.3},
    "scale_0.1": {"evaluator_scale": 0.1},
    NEUTRAL: {},
    "no_dependence_weights": {"chat.dependence_weight": 0.0, "trigger.dependence_weight": 0.0},
    "no_bottling_gain": {"bottle.self_reliance": 0.0},
    "no_peer_effects": {"peer_effects": False},
    "no_initial_dependence": {"initial.ai_dependence": (0.0, 0.0)},
}


def protocol_designs(
    classrooms: int,
    realizations: int,
    setting: str,
    recurrence: bool,
    parameters: Mapping[str, Any] | None,
    rules: Rules = (),
    design: SweepSource | None = None,
    **keys: Any,
) -> dict[str, Design]:
    """The protocol's designs by name, the default one first. `keys` are those of a sweep file.

    They are kept apart because one design runs every arm in every classroom and realization, which nothing reads.
    """
    check_range("classrooms", classrooms, 2, MOST_CLASSROOMS)
    check_range("realizations", realizations, 2, 100)
    keys = {name: value for name, value in keys.items() if value is not None}
    if design is None:
        model = {
            **SETTINGS[choose(setting, SETTINGS, what="setting", source="options")],
            **dict(dotted(parameters or {})),
        }
        main = read_design(keys | {"model": model, "seeds": [FIRST_SEED]}, source="options", rules=rules)
    else:
        if parameters or keys.pop("conditions", None) or (setting, keys.pop("stream", "counter")) != _USUAL[2::2]:
            raise InputError("The sweep file gives the parameters, the conditions and the stream. Set them there.")
        main = read_design(design, rules=rules, **keys)
        if main.grid or any(not (arm.wording or arm.rescores) for arm in list(main.arms.values())[1:]):
            raise InputError("The protocol has arms of its own, and takes one point. Remove the file's arms and grid.")
    seeds, once = IntegerRanges(((FIRST_SEED, classrooms),)), IntegerRanges.of([0])
    main = main.in_first_wording().changed(seeds=seeds, realizations=once, record=("runs",))
    if len(main.arms) > 1:
        raise InputError("The protocol takes one evaluator. For a second opinion, name several in a sweep.")
    if keys.get("labels") == "neutral" or any(source.labels == "neutral" for source in main.model_sources):
        raise InputError('The protocol varies "labels" itself. Leave it out.')
    if main.parameters["evaluator_scale"] != 1 or "evaluator_scale" in main.extension.own_parameters:
        raise InputError('The protocol varies "evaluator_scale" itself, from 1. Leave it out of the parameters.')
    focus = main.changed(seeds=IntegerRanges.of([STUDY_SEED]))
    designs = {DEFAULT_ARM: main.changed(realizations=IntegerRanges.of(range(realizations))) if recurrence else main}
    if not recurrence:
        designs[REPEATS] = focus.changed(realizations=IntegerRanges.of(range(1, realizations)))
    for name, changed in ARMS.items():
        base = main if recurrence and name == SCALED else focus
        designs[name] = _for_every_student(base, changed)
    if isinstance(source := main.arms[DEFAULT_ARM].source, ModelSource) and not is_recording(source.evaluator):
        neutral = Arm(parameters={}, source=source.model_copy(update={"labels": "neutral"}))
        designs[NEUTRAL] = focus.changed(arms={DEFAULT_ARM: neutral})
    else:
        del designs[NEUTRAL]
    return designs


def _for_every_student(design: Design, changes: Mapping[str, Any]) -> Design:
    """With these parameters, also where a roster or a trait gave students values of their own."""
    traits = {
        name: trait.model_copy(
            update={"shifts": {key: shift * (key not in changes) for key, shift in trait.shifts.items()}}
        )
        for name, trait in design.traits.items()
    }
    if roster := design.roster:
        drawn = [f"initial.{name}" in changes for name in VARIABLES]
        values = tuple(
            tuple(None if anew else own for anew, own in zip(drawn, row, strict=False)) for row in roster.values
        )
        columns = {name: (None,) * len(own) if name in changes else own for name, own in roster.columns.items()}
        roster = roster.model_copy(update={"values": values, "columns": columns})
    return design.changed(parameters=design.parameters | dict(changes), traits=traits, roster=roster)


def _folder(out: Path | None, name: str) -> Path | None:
    return out if out is None or name == DEFAULT_ARM else out / "arms" / name


def plan_protocol(designs: Mapping[str, Design], baseline: str, out: Path | None, session: CallSession) -> Plan:
    _checked_baseline(designs, baseline)
    plans = [plan_design(design, _folder(out, name), session) for name, design in designs.items()]
    runs, left, disk = (sum(getattr(plan, name) for plan in plans) for name in ("runs", "runs_left", "disk_bytes"))
    by_source: dict[str, list[Plan]] = {}
    for design, plan in zip(designs.values(), plans, strict=True):
        source = design.arms[DEFAULT_ARM].source
        shares_answers = isinstance(source, ModelSource) and source.samples != "fresh"
        # Arms with one source share its bounded samples through the cache, so the largest has the others' calls.
        by_source.setdefault(source.model_dump_json() if shares_answers else str(id(plan)), []).append(plan)
    calls = total(max((plan.calls for plan in alike), key=lambda calls: calls.expected) for alike in by_source.values())
    return Plan(
        runs, left, disk, plans[0].free_bytes, calls, session.price(calls, designs[DEFAULT_ARM].connections.values())
    )


def _run_protocol(designs: Mapping[str, Design], out: Path | None, options: RunOptions) -> dict[str, Result]:
    for name, design in designs.items():
        if folder := _folder(out, name):
            FolderStorage.manifest_for(folder, design)  # a folder is refused before any answer is paid for
    results = {}
    with options.session.resumable(out, sorted(designs[DEFAULT_ARM].connections), options.retry_failed, "protocol"):
        for name, design in designs.items():
            try:
                results[name] = execute(design, _folder(out, name), options)
            except StoppedError as error:
                if not results:
                    raise
                raise StoppedError(f"In the arm {name}: {error}") from None
    return results


def _judge_results(results: Mapping[str, Result], baseline: str = BASELINE) -> Robustness:
    main = results[DEFAULT_ARM]
    outcomes = design_of(main).shown_outcomes
    runs = pl.concat(
        result.scan("runs")
        .with_columns(arm=pl.lit(DEFAULT_ARM if name == REPEATS else name))
        .select(*RUN_KEYS, *outcomes, "valid")
        for name, result in results.items()
    )
    runs = runs.unique(list(RUN_KEYS), keep="first", maintain_order=True).sort(
        pl.col("arm").cast(pl.Enum([DEFAULT_ARM, *ARMS])), "seed", "realization", maintain_order=True
    )
    found = with_answers_error(
        apply_protocol(runs.collect(), baseline=baseline, outcomes=outcomes, focus=STUDY_SEED), main
    )
    calls = sum((result.invocation or {}).get("calls", 0) for result in results.values())
    not_run = [f"The arm {NEUTRAL} was not run: a table of deltas reads no labels."]
    return replace(found, sources=main.sources + not_run * (not design_of(main).model_sources), calls=calls)


def _judge_files(runs: Path, scaled: Path | None, spread: Path | None, baseline: str, focus: int | None) -> Robustness:
    table, baseline = read_runs(runs), baseline.strip().lower()
    if spread and baseline != BASELINE:
        raise InputError(f'{location(spread)}: a summary of realizations gives only differences from "{BASELINE}".')
    summary = read_spread(spread, table["condition"].unique(maintain_order=True).to_list()) if spread else None
    if scaled:
        more = read_runs(scaled, seed=STUDY_SEED if focus is None else focus).with_columns(arm=pl.lit(SCALED))
        if strays := set(more["seed"]) - set(table["seed"]):
            raise InputError(
                f"{location(scaled)}: these runs are taken for seed {min(strays)}, which {location(runs)} lacks. "
                'Name their classroom in a "seed" column.'
            )
        table = pl.concat([table, more])
    try:
        found = apply_protocol(table, baseline=baseline, focus=focus, summary=summary)
    except InputError as error:
        raise InputError(f"{location(runs)}: {error}") from None
    names = ", ".join(path.name for path in (runs, scaled, spread) if path)
    return replace(found, sources=[f"Nothing was simulated here: the runs are those of {names}."])


def robustness(
    design: SweepSource | None = None,
    *,
    out: PathArg = None,
    classrooms: int = 10,
    realizations: int = 7,
    setting: Setting = "long-term",
    recurrence: bool = True,
    conditions: Sequence[str] | None = None,
    baseline: str = BASELINE,
    parameters: Mapping[str, Any] | None = None,
    rules: Rules = (),
    stream: Stream = "counter",
    runs: PathArg = None,
    scaled_runs: PathArg = None,
    spread: PathArg = None,
    focus: int | None = None,
    jobs: int | None = None,
    retry_failed: bool = False,
    **options: Unpack[Options],
) -> Robustness:
    """Run the study's robustness protocol, and judge each difference from the baseline.

    A difference is robust if it holds (1) across classrooms, (2) when only the answers are drawn again, and (3) with
    the evaluator's scores scaled by 0.3, and if its interval, which counts the answers' error, excludes 0.

    Args:
        design: A sweep file or a mapping with the same keys, in place of `setting`, `conditions`, `parameters` and
            `stream`. Its seeds and realizations are not used.
        out: A folder that is made, resumed or extended. It holds the default runs, and `out/arms/NAME` those of each
            variant. Without one, the runs stay in memory.
        classrooms: How many classrooms to simulate. Their seeds count from 41.
        realizations: How many times the answers are drawn in a classroom.
        setting: "long-term" is 50 days, "basic" 15 days, and "low-threshold" 15 days with `threshold` at 0.3.
        recurrence: Apply rules 2 and 3 in every classroom. False applies them in seed 42 only, as the study did, with
            far fewer runs.
        conditions: "none" for no AI, and the names of counseling styles. Default: "none" and every style.
        baseline: The condition that the others are compared with. "none" is the class without AI.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        stream: The random numbers: "counter", or "paper" for the study's own classrooms.
        runs: A CSV file of runs that were made elsewhere. They are judged, and nothing is simulated.
        scaled_runs: With `runs`, a CSV file of the runs at scale 0.3.
        spread: With `runs`, a CSV file that summarises the realizations of the classroom `focus`.
        focus: With `runs`, the seed of the classroom for rules 2 and 3.
        jobs: The number of threads. Default: one for each core.
        retry_failed: Ask again for the answers that failed in `out`, and redo the runs that they touched.
        options: [Model options and call limits](python.md#shared-options).

    >>> import fastsim
    >>> found = fastsim.robustness(recurrence=False)
    >>> found.verdicts.filter(condition="affirming", outcome="ai_dependence")["verdict"].item()
    'robust'
    """
    session, models = CallSession.of(options), only(ModelOptions, options)
    if path := as_path(runs):
        usual = (classrooms, realizations, setting, recurrence, stream) == _USUAL
        if not usual or any((design, conditions, parameters, rules, models)):
            raise InputError("--runs simulates nothing, so options for a design or a model do not apply. Remove them.")
        return _judge_files(path, as_path(scaled_runs), as_path(spread), baseline, focus)
    if scaled_runs or spread or focus is not None:
        raise InputError("--scaled-runs, --spread and --focus belong to a file of runs. Name it with --runs.")
    keys = {"conditions": conditions, "stream": stream, **models}
    designs = protocol_designs(classrooms, realizations, setting, recurrence, parameters, rules, design, **keys)
    baseline = _checked_baseline(designs, baseline)
    how = RunOptions(session, jobs=jobs, retry_failed=retry_failed)
    return _judge_results(_run_protocol(designs, as_path(out), how), baseline)


def _checked_baseline(designs: Mapping[str, Design], baseline: str) -> str:
    conditions = designs[DEFAULT_ARM].conditions
    if len(conditions) < 2:
        raise InputError("The protocol compares conditions, and there is only one. Add another.")
    return choose(baseline, conditions, what="baseline condition", source="options")


def stored_robustness(result: Result, baseline: str = BASELINE) -> Robustness | None:
    """Of a folder that `robustness` made and finished, or else None. Only the arms that the rules need are read."""
    if result.folder is None or not (result.folder / "arms" / SCALED).is_dir():
        return None
    folders = {name: result.folder / "arms" / name for name in (REPEATS, SCALED)}
    try:
        arms = {name: load(folder) for name, folder in folders.items() if folder.is_dir()}
        return _judge_results({DEFAULT_ARM: result, **arms}, baseline)
    except InputError:  # unfinished, or with no valid run to compare
        return None
