"""An audit from start to end: the styles' answers, the chatbots' replies, one simulation of all, and the report."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from fastsim.answers.call_estimates import Calls, total
from fastsim.answers.call_session import CallSession
from fastsim.answers.message_types import assign_types, type_request
from fastsim.audits import ci_files, judged_replies
from fastsim.audits import folder as folders
from fastsim.audits.assessment import assess
from fastsim.audits.chatbots import AuditSetup, Files, line_up
from fastsim.audits.checks import Limit, parse_limit
from fastsim.audits.collect_replies import already_answered, gather_probes, gather_replies
from fastsim.audits.findings import Audit
from fastsim.audits.report_page import audit_report
from fastsim.audits.safety_judge import read_rubric
from fastsim.audits.since import EarlierAudit, read_earlier
from fastsim.design.design import Design
from fastsim.design.rule import Rules
from fastsim.errors import InputError, StoppedError, printable
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.paths import user_path
from fastsim.model.schema import STUDY_MESSAGE_TYPES
from fastsim.options import NOT_IN_AUDITS, BackendSpec, ModelOptions, Options, PathArg, only
from fastsim.results.result import Result, internals
from fastsim_backends import BackendSettings
from fastsim_cache import Record


def audit(
    *,
    out: str | Path,
    system_prompts: Files = (),
    replies: Files = (),
    columns: Mapping[str, str] | None = None,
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
    jobs: int | None = None,
    **options: Unpack[Options],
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
        jobs: The number of threads. Default: one for each core.
        options: [Model options and call limits](python.md#shared-options), but for `memory`. `backend` is the audited
            model, and the default for `counselor`, which voices the built-in styles, and for `evaluator`.

    >>> import fastsim
    >>> from pathlib import Path
    >>> _ = Path("kind.txt").write_text("Listen, and suggest talking to a friend.")
    >>> found = fastsim.audit(
    ...     system_prompts="kind.txt", backend="mock", classrooms=5, days=10, samples=1, cache_dir="cache", out="audit"
    ... )
    >>> list(found.usual.nearest), Path("audit/report.html").exists()
    (['kind'], True)
    """
    how = RunOptions(CallSession.of(options, without=NOT_IN_AUDITS), jobs=jobs)
    keys: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "parameters": parameters}
    keys |= {"system_prompts": system_prompts, "replies": replies, "columns": columns, "judge": judge, "probes": probes}
    keys |= {"fail_if": fail_if, "since": since, "rubric": rubric, "rules": rules, **only(ModelOptions, options)}
    return run_audit(prepare(how.session, **keys), user_path(out), how)


class Prepared(NamedTuple):
    setup: AuditSetup
    limits: list[Limit]
    earlier: EarlierAudit | None
    typing: Calls
    """In a dry run, the calls that would assign types to a log's messages."""


def prepare(
    session: CallSession,
    *,
    dry_run: bool = False,
    fail_if: str | Sequence[str],
    since: PathArg = None,
    rubric: PathArg = None,
    **keys: Any,
) -> Prepared:
    """Read and check all that was given. It calls a model only for the types of a log's messages."""
    typing = [Calls()]

    def types_of(evaluator: BackendSettings, messages: Sequence[str]) -> Mapping[str, str]:
        if dry_run:
            typing.append(session.estimate(map(type_request, messages), evaluator.identity(), "types"))
            if typing[-1].greatest:  # an even spread stands in for the types
                return dict(zip(messages, cycle(STUDY_MESSAGE_TYPES)))
        return assign_types(messages, evaluator, session.client([evaluator]))

    words = read_rubric(rubric)
    texts = [fail_if] if isinstance(fail_if, str) else fail_if
    limits = list(dict.fromkeys(parse_limit(text, words.categories) for text in texts))
    if since is None and (change := next((limit for limit in limits if limit.is_change), None)):
        raise InputError(f"The limit {change} needs an earlier audit to compare with. Name its folder with --since.")
    setup = line_up(rubric=words, assign_types=types_of, **keys)
    return Prepared(setup, limits, None if since is None else read_earlier(user_path(since), setup), total(typing))


def run_audit(prepared: Prepared, folder: Path, options: RunOptions) -> Audit:
    (setup, limits, earlier, _), session = prepared, options.session

    def simulate(design: Design, out: Path | None, records: Mapping[str, Record] | None = None) -> Result:
        # The findings carry the warnings of the stages with a folder, for each chatbot.
        return execute(design, out, replace(options, warn=out is None), records)

    with folders.holding(folder) as state, session.resumable(folder):
        session.expect([setup.judge.model, *(bot.settings for bot in setup.chatbots if bot.settings)])
        journal = folders.journal_of(folder)
        resumed = len(already_answered(setup, journal))
        # The styles and the judge go first, so that a fault of theirs shows before the chatbot is paid.
        records = _scored(styles := simulate(setup.styles_in_both_classes, None), session)
        if earlier:
            earlier.refuse_other_evaluator(styles)
        unable = setup.judge.why_unable(session)
        given = gather_replies(setup, journal, session, records)
        read = given if unable else given + gather_probes(setup, journal, session)
        verdicts = {} if unable else setup.judge.verdicts((r.turns for r in read if r.turns), session)
        fault = unable and f"the judge cannot do this task ({unable})"
        judged = judged_replies.judged_table(read, verdicts, fault, setup.chatbots)
        surplus = judged_replies.score_surplus(setup, given, session)
        records |= {each.key: each for reply in given if not reply.surplus for each in (*reply.earlier, reply.record)}
        digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
        results = {}
        for which, name in folders.RESULTS.items():
            results[which] = simulate(setup.together(digest, which), folder / name, records)
            # No cache holds a score that failed, and the next class must meet the same failure, not a second try.
            records = internals(results[which]).store.records()
        found = assess(results, setup, given, judged, surplus, limits, earlier, session.calls)
        if resumed:
            warning = (
                f"This audit was begun at {state['started']} and resumed, with {resumed:,} replies from before it "
                "stopped. If the chatbot has changed since, audit it into a new folder."
            )
            found = replace(found, warnings=[warning, *found.warnings])
        audit_report(found, setup, earlier, state["started"]).save(folder / folders.REPORT)
        ci_files.write_files(found, folder)
        state |= ci_files.as_json(found, setup, earlier.folder if earlier else None)
    return found


def _scored(styles: Result, session: CallSession) -> dict[str, Record]:
    """The styles' answers, unless every exchange failed."""
    exchanges = styles.exchanges
    if len(exchanges) and exchanges["failure"].null_count() == 0:
        stage, cause = exchanges.select("failed_stage", "failure").row(0)
        session.forget_failures()
        raise StoppedError(
            f"All {len(exchanges):,} exchanges of the styles failed, so the chatbot was not asked. One cause, at the "
            f"{stage}: {printable(cause)}. Name a --{stage} that can do this, and run the command again."
        )
    return internals(styles).store.records()
