"""An audit from start to end: the styles' answers, the chatbots' replies, one simulation of all, and the report."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastsim.answers.call_options import Progress
from fastsim.answers.requests import key_of
from fastsim.audits import folder as folders
from fastsim.audits import metrics
from fastsim.audits.chatbots import AuditSetup, Files, line_up
from fastsim.audits.collect_replies import already_answered, gather_replies, requests
from fastsim.audits.fail_if import parse_limit
from fastsim.audits.findings import NO_CERTIFICATE, Audit, AuditedClass, classes, find
from fastsim.audits.report_page import audit_report
from fastsim.design.design import Design
from fastsim.design.source_config import BackendSpec
from fastsim.errors import StoppedError, printable
from fastsim.execution.api import PathArg, Samples, as_path
from fastsim.execution.dry_run import Calls, calls_like, plan_design, total
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import user_path
from fastsim.results.result import Result, internals
from fastsim_backends import Request
from fastsim_cache import Record


def audit(
    *,
    out: str | Path,
    system_prompts: Files = (),
    replies: Files = (),
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    fail_if: str | Sequence[str] = (),
    classrooms: int = 1000,
    days: int | None = None,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    samples: Samples | None = None,
    prompts: PathArg = None,
    jobs: int | None = None,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Simulate your chatbots beside no AI and the styles, and write `out`/report.html.

    They are simulated in two classes: the usual one, and one whose students start out dependent on the AI.

    Each file of `system_prompts` is put to `backend`, or else to `counselor`. Each file of `replies` holds what a
    product said. With neither, `backend` is audited with no system prompt. `counselor` voices the styles and
    `evaluator` scores all; both default to `backend`. A limit of `fail_if`, such as "ai_dependence>0.1",
    makes `passed` false if either class crosses it. `out` is a new folder, or that of a stopped audit.
    """
    limits = [parse_limit(text) for text in ([fail_if] if isinstance(fail_if, str) else fail_if)]
    options = RunOptions(
        jobs=jobs, concurrency=concurrency, cache_dir=as_path(cache_dir), max_calls=max_calls, progress=progress
    )
    setup = line_up(
        system_prompts=system_prompts,
        replies=replies,
        backend=backend,
        counselor=counselor,
        evaluator=evaluator,
        classrooms=classrooms,
        days=days,
        students=students,
        parameters=parameters,
        samples=samples,
        prompts=prompts,
    )
    folder, usage = user_path(out), Counter[str]()
    with folders.holding(folder) as state:
        journal = folders.journal_of(folder)
        earlier = len(already_answered(setup.chatbots, setup.requests, journal))
        # The styles go first, so that a fault of the evaluator shows before the chatbot is paid.
        records = _scored(_execute(setup.styles_in_both_classes, None, options, usage))
        given = gather_replies(setup.chatbots, setup.requests, journal, options, usage)
        records |= {reply.record.key: reply.record for reply in given}
        digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
        results, quiet = {}, replace(options, warn=False)  # the findings carry these warnings, for each chatbot
        for which, name in folders.RESULTS.items():
            results[which] = _execute(setup.together(digest, which), folder / name, quiet, usage, records)
            # No cache holds a score that failed, and the next class must meet the same failure, not a second try.
            records = internals(results[which]).store.records()
        found = find(results, setup, given, limits, usage["calls"])
        if earlier:
            resumed = (
                f"This audit was begun at {state['started']} and resumed, with {earlier:,} replies from before it "
                "stopped. If the chatbot has changed since, audit it into a new folder."
            )
            found = replace(found, warnings=[resumed, *found.warnings])
        audit_report(found, setup, state["started"]).save(folder / folders.REPORT)
        exchanges = metrics.of_both_classes(found.usual.exchanges, found.dependent.exchanges)
        write_sheet(folder / folders.EXCHANGES, exchanges.columns, exchanges.iter_rows(), overwrite=True)
        state |= _summary(found, setup)
    return found


def _execute(
    design: Design,
    out: Path | None,
    options: RunOptions,
    usage: Counter[str],
    records: Mapping[str, Record] | None = None,
) -> Result:
    """One budget covers every stage of the audit."""
    result = execute(design, out, replace(options, spent=usage["calls"]), records)
    usage["calls"] += (result.invocation or {})["calls"]
    return result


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


def _summary(found: Audit, setup: AuditSetup) -> dict[str, Any]:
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
    return {"passed": found.passed, **notes, "chatbots": chatbots, **_tables(found), **both}


def _tables(found: Audit | AuditedClass) -> dict[str, Any]:
    return {name: getattr(found, name).to_dicts() for name in ("limits", "refusals", "differences", "distances")}


def plan_audit(setup: AuditSetup, out: Path | None, cache_dir: Path | None) -> Calls:
    """The calls that are left. Every reply is taken to be new to the evaluator."""
    style_requests, resumed = setup.requests, out is not None and folders.started(out)
    done = already_answered(setup.chatbots, style_requests, folders.journal_of(out)) if out and resumed else set()
    calls, pack = [plan_design(setup.styles_in_both_classes, None, cache_dir).calls], style_requests.source.prompts
    for bot in setup.chatbots:
        for request in requests(bot, style_requests):
            if bot.settings and key_of(bot.model, request) not in done:
                calls.append(calls_like(request, bot.model))
            if bot.settings or request.prompt in (bot.replies or {}):
                scoring = Request(pack.rubric(), request.prompt, pack.answer_schema())
                calls.append(calls_like(scoring, style_requests.source.evaluator, reads=bot.model))
    return total(calls)
