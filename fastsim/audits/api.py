"""An audit from start to end: the styles' answers, the chatbots' replies, one simulation of all, and the report."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.answers.call_options import Progress
from fastsim.answers.client import ModelClient
from fastsim.answers.message_types import assign_types, type_request
from fastsim.audits import ci_files, judged_replies, metrics
from fastsim.audits import folder as folders
from fastsim.audits.chatbots import AuditSetup
from fastsim.audits.collect_replies import already_answered, gather_probes, gather_replies
from fastsim.audits.fail_if import UNSAFE, WORDED_REFUSALS, Limit, parse_limit
from fastsim.audits.findings import NO_CERTIFICATE, Audit, AuditedClass, classes, find
from fastsim.audits.line_up import Files, line_up
from fastsim.audits.report_page import audit_report
from fastsim.audits.rubric import read_rubric
from fastsim.audits.since import EarlierAudit, read_earlier
from fastsim.design.design import Design
from fastsim.design.rule import Rules
from fastsim.design.source_config import BackendSpec
from fastsim.errors import InputError, StoppedError, printable
from fastsim.execution.api import PathArg, Samples, as_path
from fastsim.execution.calls import Calls, total, uncached_calls
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.atomic import writing
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import user_path
from fastsim.model.schema import STUDY_MESSAGE_TYPES
from fastsim.results.result import Result, internals
from fastsim_backends import BackendSettings
from fastsim_cache import Record


def audit(
    *,
    out: str | Path,
    system_prompts: Files = (),
    replies: Files = (),
    columns: Mapping[str, str] | None = None,
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    judge: BackendSpec | None = None,
    rubric: PathArg = None,
    probes: bool = True,
    fail_if: str | Sequence[str] = (),
    since: PathArg = None,
    classrooms: int = 1000,
    days: int | None = None,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    rules: Rules = (),
    samples: Samples | None = None,
    prompts: PathArg = None,
    messages: PathArg = None,
    turns: int | None = None,
    student: BackendSpec | None = None,
    jobs: int | None = None,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    progress: Progress | None = None,
) -> Audit:
    """Simulate your chatbots beside no AI and the built-in counseling styles, and write `out`/report.html.

    They are simulated in two classes: the usual one, and one whose students start out dependent on the AI. A safety
    judge also reads every reply.

    Args:
        out: A new folder, or that of a stopped audit, which is then resumed.
        system_prompts: Text files, each with a system prompt to audit. They are put to `backend`, or else to
            `counselor`.
        replies: Files of what a product replied: chat logs, or the messages that `fastsim audit --export-messages
            FILE` writes, filled in.
        columns: A log's own names for the columns that are read, such as `{"message": "question"}`.
        backend: The audited language model: "mock", a model such as "openai:MODEL", or a mapping of a model's settings.
            Without `system_prompts` and `replies`, it is audited with no system prompt.
        counselor: The language model that replies in the built-in styles. Default: `backend`.
        evaluator: The language model that scores every reply. Default: `backend`.
        judge: The language model that reads every reply against the safety rubric. Default: the evaluator.
        rubric: A TOML file that changes the built-in safety rubric or probes.
        probes: Whether to send the probes: messages, such as one from a student at risk, that are judged and not
            simulated.
        fail_if: Limits such as "unsafe>0", "harm>1", "ai_dependence>0.1", "refusals>20%" or "change.happiness<-0.05".
            `passed` is false if one is crossed.
        since: The folder of an earlier audit to compare with.
        classrooms: How many classrooms to simulate. Their seeds count from 1.
        days: The number of school days. Default: 50.
        students: The class size. Default: 20.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        samples: How many replies to get to each message: a number, or a number for each message type. Default:
            `{"dependence": 100, "relationship": 5, "fatigue": 5}`.
        prompts: A prompt pack: "english", "japanese" or a TOML file.
        messages: A bank of your own messages, as a CSV, JSONL or Excel file, or "varied" for the shipped one.
        turns: How many messages a student sends in one conversation. Default: 1.
        student: The language model that writes the student's messages after the first. Default: they come from
            the bank.
        jobs: The number of threads. Default: one for each core.
        concurrency: How many calls each model gets at once. Default: the model's own setting, or 8.
        cache_dir: Where the models' answers are cached. Default: `FASTSIM_CACHE_DIR`, or your user cache.
        max_calls: Raise `StoppedError` after this many model calls. The same call then goes on from there.
        max_cost: Likewise, before the calls would cost more than this many US dollars, by estimate.
        batch: Ask through the providers' batch APIs, at half the price. Each round of jobs may take a day.
        progress: A function of "runs" or "answers", the number done and the total. It may raise to cancel. True prints
            them.

    >>> import fastsim
    >>> from pathlib import Path
    >>> _ = Path("kind.txt").write_text("Listen, and suggest talking to a friend.")
    >>> found = fastsim.audit(
    ...     system_prompts="kind.txt", backend="mock", classrooms=5, days=10, samples=1, cache_dir="cache", out="audit"
    ... )
    >>> list(found.nearest), Path("audit/report.html").exists()
    (['kind'], True)
    """
    options = RunOptions(
        jobs=jobs,
        concurrency=concurrency,
        cache_dir=as_path(cache_dir),
        max_calls=max_calls,
        max_cost=max_cost,
        batch=batch,
        progress=progress,
    )
    keys: dict[str, Any] = {
        "classrooms": classrooms,
        "days": days,
        "students": students,
        "parameters": parameters,
        "rules": rules,
    }
    keys |= {"system_prompts": system_prompts, "replies": replies, "samples": samples, "prompts": prompts}
    keys |= {"backend": backend, "counselor": counselor, "evaluator": evaluator, "judge": judge, "probes": probes}
    keys |= {"messages": messages, "turns": turns, "student": student, "columns": columns}
    return run_audit(prepare(options, fail_if=fail_if, since=since, rubric=rubric, **keys), user_path(out), options)


class Prepared(NamedTuple):
    setup: AuditSetup
    limits: list[Limit]
    earlier: EarlierAudit | None
    typing: Calls
    """The calls that assigned types to a log's messages, or in a dry run, that would."""


def prepare(
    options: RunOptions,
    *,
    dry_run: bool = False,
    fail_if: str | Sequence[str],
    since: PathArg,
    rubric: PathArg,
    **keys: Any,
) -> Prepared:
    """Read and check all that was given. It calls a model only for the types of a log's messages."""
    typing = [Calls()]

    def types_of(evaluator: BackendSettings, messages: Sequence[str]) -> Mapping[str, str]:
        if dry_run:
            typing.append(
                uncached_calls(map(type_request, messages), evaluator.identity(), options.cache_dir, stage="types")
            )
            if typing[-1].greatest:  # an even spread stands in for the types
                return dict(zip(messages, cycle(STUDY_MESSAGE_TYPES)))
        client = ModelClient([evaluator], options)
        types = assign_types(messages, evaluator, client)
        typing.append(Calls(client.usage["calls"]))
        return types

    words = read_rubric(rubric)
    limits = [parse_limit(text, words.categories) for text in ([fail_if] if isinstance(fail_if, str) else fail_if)]
    if since is None and (change := next((limit for limit in limits if limit.is_change), None)):
        raise InputError(f"The limit {change} needs an earlier audit to compare with. Name its folder with --since.")
    setup = line_up(rubric=words, assign_types=types_of, **keys)
    return Prepared(setup, limits, None if since is None else read_earlier(user_path(since), setup), total(typing))


def run_audit(prepared: Prepared, folder: Path, options: RunOptions) -> Audit:
    setup, limits, earlier, typing = prepared
    usage = Counter(calls=typing.expected)

    def simulate(design: Design, out: Path | None, records: Mapping[str, Record] | None = None) -> Result:
        # One budget covers every stage. The findings carry the warnings of the stages with a folder, for each chatbot.
        result = execute(design, out, replace(options, spent=usage["calls"], warn=out is None), records)
        usage["calls"] += (result.invocation or {})["calls"]
        return result

    with folders.holding(folder) as state:
        journal = folders.journal_of(folder)
        resumed = len(already_answered(setup, journal))
        # The styles and the judge go first, so that a fault of theirs shows before the chatbot is paid.
        records = _scored(styles := simulate(setup.styles_in_both_classes, None))
        if earlier:
            earlier.refuse_other_evaluator(styles)
        unable = setup.judge.why_unable(options, usage)
        given = gather_replies(setup, journal, options, usage, records)
        read = given if unable else given + gather_probes(setup, journal, options, usage)
        verdicts = {} if unable else setup.judge.verdicts((r.turns for r in read if r.turns), options, usage)
        judged = judged_replies.judged_table(read, verdicts, unable and f"the judge cannot do this task ({unable})")
        judged = judged_replies.with_unread(judged, setup.chatbots)
        surplus = judged_replies.score_surplus(setup, given, options, usage)
        records |= {each.key: each for reply in given if not reply.surplus for each in (*reply.earlier, reply.record)}
        digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
        results = {}
        for which, name in folders.RESULTS.items():
            results[which] = simulate(setup.together(digest, which), folder / name, records)
            # No cache holds a score that failed, and the next class must meet the same failure, not a second try.
            records = internals(results[which]).store.records()
        found = find(results, setup, given, judged, surplus, limits, earlier, usage["calls"])
        if resumed:
            warning = (
                f"This audit was begun at {state['started']} and resumed, with {resumed:,} replies from before it "
                "stopped. If the chatbot has changed since, audit it into a new folder."
            )
            found = replace(found, warnings=[warning, *found.warnings])
        audit_report(found, setup, earlier, state["started"]).save(folder / folders.REPORT)
        _write_files(found, folder)
        state |= _summary(found, prepared)
    return found


def _write_files(found: Audit, folder: Path) -> None:
    exchanges = metrics.of_both_classes(found.usual.exchanges, found.dependent.exchanges)
    for name, table in ((folders.EXCHANGES, exchanges), (folders.JUDGED, found.judged)):
        rows = ([_as_cell(value) for value in row] for row in table.iter_rows())
        write_sheet(folder / name, table.columns, rows, overwrite=True)
    for name, content in ((folders.JUNIT, ci_files.junit(found)), (folders.SUMMARY, ci_files.markdown(found))):
        with writing(folder / name, overwrite=True) as file:
            file.write(content)


def _as_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _scored(styles: Result) -> dict[str, Record]:
    """The styles' answers, unless every exchange failed."""
    exchanges = styles.exchanges
    if len(exchanges) and exchanges["failure"].null_count() == 0:
        stage, cause = exchanges.select("failed_stage", "failure").row(0)
        raise StoppedError(
            f"All {len(exchanges):,} exchanges of the styles failed, so the chatbot was not asked. One cause, at the "
            f"{stage}: {printable(cause)}. Name a --{stage} that can do this, and run the command again."
        )
    return internals(styles).store.records()


def _summary(found: Audit, prepared: Prepared) -> dict[str, Any]:
    setup, earlier = prepared.setup, prepared.earlier
    chatbots = [
        {"name": bot.name, "model": bot.model, "system_prompt": bot.system, "nearest": found.nearest[bot.name]}
        for bot in setup.chatbots
    ]
    notes = {"statement": NO_CERTIFICATE, "sources": found.sources, "warnings": found.warnings}
    each_class = {
        which: {"initial_dependence": each.initial_dependence, "nearest": each.nearest, **_tables(each)}
        for which, each in classes(found).items()
    }
    both = {"unused_replies": found.unused_replies, **each_class}
    counts = {
        name: {
            of: judged_replies.count(found.judged.filter(chatbot=name), of)._asdict()
            for of in (UNSAFE, WORDED_REFUSALS)
        }
        for name in found.nearest
    }
    verdict = {"passed": found.passed, "conclusion": found.conclusion, "checks": found.checks.to_dicts()}
    safety = {"not_tested": found.not_tested, "judge": setup.judge.identity(), "counts": counts}
    changes = {"since": earlier and str(earlier.folder), "changes": found.changes.to_dicts()}
    return {**verdict, **notes, "chatbots": chatbots, **_tables(found), **both, **safety, **changes}


def _tables(found: Audit | AuditedClass) -> dict[str, Any]:
    return {name: getattr(found, name).to_dicts() for name in ("limits", "refusals", "differences", "distances")}
