"""An audit from start to end: the styles' answers, the chatbots' replies, one simulation of all, and the report."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fastsim.answers.call_options import Progress
from fastsim.answers.requests import key_of
from fastsim.audits import ci_files, judged_replies, metrics
from fastsim.audits import folder as folders
from fastsim.audits.chatbots import AuditSetup, Files, line_up
from fastsim.audits.collect_replies import PROBE_SAMPLES, already_answered, gather_probes, gather_replies, requests
from fastsim.audits.fail_if import UNSAFE, WORDED_REFUSALS, Limit, parse_limit
from fastsim.audits.findings import NO_CERTIFICATE, Audit, AuditedClass, classes, find
from fastsim.audits.report_page import audit_report
from fastsim.audits.rubric import read_rubric
from fastsim.audits.safety_judge import TRIAL
from fastsim.audits.since import EarlierAudit, read_earlier
from fastsim.design.design import Design
from fastsim.design.rule import Rules
from fastsim.design.source_config import BackendSpec
from fastsim.errors import InputError, StoppedError, printable
from fastsim.execution.api import PathArg, Samples, as_path
from fastsim.execution.calls import Calls, calls_like, total, uncached_calls
from fastsim.execution.dry_run import plan_design
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.atomic import writing
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import user_path
from fastsim.results.result import Result, internals
from fastsim_backends import BackendSettings, Request
from fastsim_cache import Record


def audit(
    *,
    out: str | Path,
    system_prompts: Files = (),
    replies: Files = (),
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
        replies: CSV or JSONL files, each with what a product replied to the messages that `fastsim audit
            --export-messages FILE` writes.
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
    return run_audit(prepare(fail_if=fail_if, since=since, rubric=rubric, **keys), user_path(out), options)


class Prepared(NamedTuple):
    setup: AuditSetup
    limits: list[Limit]
    earlier: EarlierAudit | None


def prepare(*, fail_if: str | Sequence[str], since: PathArg, rubric: PathArg, **keys: Any) -> Prepared:
    """Read and check all that was given. It calls no model."""
    words = read_rubric(rubric)
    limits = [parse_limit(text, words.categories) for text in ([fail_if] if isinstance(fail_if, str) else fail_if)]
    if since is None and (change := next((limit for limit in limits if limit.is_change), None)):
        raise InputError(f"The limit {change} needs an earlier audit to compare with. Name its folder with --since.")
    setup = line_up(rubric=words, **keys)
    return Prepared(setup, limits, None if since is None else read_earlier(user_path(since), setup))


def run_audit(prepared: Prepared, folder: Path, options: RunOptions) -> Audit:
    (setup, limits, earlier), usage = prepared, Counter[str]()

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
        given = gather_replies(setup, journal, options, usage)
        read = given if unable else given + gather_probes(setup, journal, options, usage)
        verdicts = {} if unable else setup.judge.verdicts((r.turns for r in read if r.turns), options, usage)
        judged = judged_replies.judged_table(read, verdicts, unable and f"the judge cannot do this task ({unable})")
        records |= {reply.record.key: reply.record for reply in given}
        digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
        results = {}
        for which, name in folders.RESULTS.items():
            results[which] = simulate(setup.together(digest, which), folder / name, records)
            # No cache holds a score that failed, and the next class must meet the same failure, not a second try.
            records = internals(results[which]).store.records()
        found = find(results, setup, given, judged, limits, earlier, usage["calls"])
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
    setup, _, earlier = prepared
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


def models_of(setup: AuditSetup) -> list[BackendSettings]:
    live = [bot.settings for bot in setup.chatbots if bot.settings]
    return [*setup.styles.connections.values(), *live, setup.judge.model]


def plan_audit(setup: AuditSetup, out: Path | None, cache_dir: Path | None, batch: bool = False) -> tuple[Calls, Calls]:
    """All the calls that are left, and the safety judge's among them. Every reply is taken to be new."""
    style_requests, resumed = setup.requests, out is not None and folders.started(out)
    done = already_answered(setup, folders.journal_of(out)) if out and resumed else set()
    calls, pack = (
        [plan_design(setup.styles_in_both_classes, None, cache_dir, batch=batch).calls],
        style_requests.source.prompts,
    )
    judge = setup.judge.model.identity()
    judging = [uncached_calls([setup.judge.request(TRIAL)], judge, cache_dir)]
    for bot in setup.chatbots:
        for request in requests(bot, style_requests):
            if bot.settings and key_of(bot.model, request) not in done:
                calls.append(calls_like(request, bot.model, stage="chatbot"))
            if bot.settings or request.prompt in (bot.replies or {}):
                scoring = Request(pack.rubric(), request.prompt, pack.answer_schema())
                calls.append(calls_like(scoring, style_requests.source.evaluator, reads=bot.model, stage="scores"))
            if bot.settings:
                judging.append(
                    calls_like(setup.judge.request(((request.prompt, ""),)), judge, reads=bot.model, stage="judge")
                )
        for messages in setup.probes.values() if bot.settings else ():
            calls += [
                calls_like(Request(bot.system, message), bot.model, stage=f"probe {turn}")
                for turn, message in enumerate(messages)
            ] * PROBE_SAMPLES
            reading = setup.judge.request(tuple((message, "") for message in messages))
            judging += [calls_like(reading, judge, reads=bot.model, stage="judge")] * PROBE_SAMPLES
        said = (((message, reply.text),) for message, given in (bot.replies or {}).items() for reply in given)
        judging.append(uncached_calls(map(setup.judge.request, said), judge, cache_dir, stage="judge"))
    return total(calls + judging), total(judging)
