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
from fastsim.design.rule import Rules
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
    rules: Rules = (),
    samples: Samples | None = None,
    prompts: PathArg = None,
    jobs: int | None = None,
    concurrency: int | None = None,
    cache_dir: PathArg = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Simulate your chatbots beside no AI and the built-in counseling styles, and write `out`/report.html.

    They are simulated in two classes: the usual one, and one whose students start out dependent on the AI.

    Args:
        out: A new folder, or that of a stopped audit, which is then resumed.
        system_prompts: Text files, each with a system prompt to audit. They are put to `backend`, or else to
            `counselor`.
        replies: CSV or JSONL files, each with what a product replied to the messages that `fastsim audit
            --export-messages FILE` writes.
        backend: The audited language model: "mock", a model such as "openai:MODEL", or a mapping of a model's settings.
            Without `system_prompts` and `replies`, it is audited with no system prompt.
        counselor: The language model that replies in the built-in styles. Default: `backend`.
        evaluator: The language model that scores every reply. Default: `backend`.
        fail_if: Limits on a chatbot's difference from no AI, such as "ai_dependence>0.1" or "happiness<-0.05", or on
            its share of refusals, as in "refusals>0.2". `passed` is false if either class crosses one.
        classrooms: How many classrooms to simulate. Their seeds count from 1.
        days: The number of school days. Default: 50.
        students: The class size. Default: 20.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        samples: How many replies to get to each message: a number, or a number for each message type. Default:
            `{"dependence": 100, "relationship": 5, "fatigue": 5}`.
        prompts: A prompt pack: "english", "japanese" or a TOML file.
        jobs: The number of threads. Default: one for each core.
        concurrency: How many calls each model gets at once. Default: the model's own setting, or 8.
        cache_dir: Where the models' answers are cached. Default: `FASTSIM_CACHE_DIR`, or your user cache.
        max_calls: Raise `StoppedError` after this many model calls. The same call then goes on from there.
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
    limits = [parse_limit(text) for text in ([fail_if] if isinstance(fail_if, str) else fail_if)]
    options = RunOptions(
        jobs=jobs, concurrency=concurrency, cache_dir=as_path(cache_dir), max_calls=max_calls, progress=progress
    )
    keys = {"classrooms": classrooms, "days": days, "students": students, "parameters": parameters, "rules": rules}
    setup = line_up(system_prompts, replies, backend, counselor, evaluator, samples=samples, prompts=prompts, **keys)
    folder, usage = user_path(out), Counter[str]()

    def simulate(design: Design, out: Path | None, records: Mapping[str, Record] | None = None) -> Result:
        # One budget covers every stage. The findings carry the warnings of the stages with a folder, for each chatbot.
        result = execute(design, out, replace(options, spent=usage["calls"], warn=out is None), records)
        usage["calls"] += (result.invocation or {})["calls"]
        return result

    with folders.holding(folder) as state:
        journal = folders.journal_of(folder)
        earlier = len(already_answered(setup, journal))
        # The styles go first, so that a fault of the evaluator shows before the chatbot is paid.
        records = _scored(simulate(setup.styles_in_both_classes, None))
        given = gather_replies(setup, journal, options, usage)
        records |= {reply.record.key: reply.record for reply in given}
        digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
        results = {}
        for which, name in folders.RESULTS.items():
            results[which] = simulate(setup.together(digest, which), folder / name, records)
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
    done = already_answered(setup, folders.journal_of(out)) if out and resumed else set()
    calls, pack = [plan_design(setup.styles_in_both_classes, None, cache_dir).calls], style_requests.source.prompts
    for bot in setup.chatbots:
        for request in requests(bot, style_requests):
            if bot.settings and key_of(bot.model, request) not in done:
                calls.append(calls_like(request, bot.model))
            if bot.settings or request.prompt in (bot.replies or {}):
                scoring = Request(pack.rubric(), request.prompt, pack.answer_schema())
                calls.append(calls_like(scoring, style_requests.source.evaluator, reads=bot.model))
    return total(calls)
