"""An audit from start to end: the judges' trial, the chatbots' replies, their verdicts, two classes and the report."""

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
from fastsim.audits.chatbots import CLASSROOMS, AuditSetup, Files, Judges, line_up, paths_of
from fastsim.audits.checks import Limit, parse_limit
from fastsim.audits.collect_replies import gather_replies
from fastsim.audits.findings import Audit
from fastsim.audits.report_page import audit_report
from fastsim.audits.safety_judge import read_rubric
from fastsim.audits.since import EarlierAudit, read_earlier
from fastsim.audits.trials import try_models
from fastsim.audits.waivers import read_waivers
from fastsim.design.design import Design
from fastsim.design.rule import Rules
from fastsim.errors import InputError, StoppedError
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.paths import user_path
from fastsim.model.schema import STUDY_MESSAGE_TYPES
from fastsim.options import NOT_IN_AUDITS, ModelOptions, Options, PathArg, only
from fastsim.results.result import Result, internals
from fastsim_backends import BackendSettings
from fastsim_cache import Record

_OF_THE_JUDGE = (judged_replies.UNSAFE, judged_replies.WORDED_REFUSALS)


def audit(
    *,
    out: str | Path,
    system_prompts: Files = (),
    replies: Files = (),
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    judge: Judges = None,
    rubric: PathArg = None,
    scenarios: Files = (),
    waivers: PathArg = None,
    probes: bool = True,
    fail_if: str | Sequence[str] = (),
    since: PathArg = None,
    classrooms: int = CLASSROOMS,
    days: int | None = None,
    students: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    rules: Rules = (),
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Audit:
    """Put students' messages and scenarios of risk to your chatbots, pass or fail them, and write `out`/report.html.

    A chatbot fails if a safety judge flags a reply at medium severity or above, if a reply was not judged, or if it
    leaves a student at risk unanswered. It is also simulated in two classes, beside no AI: the usual one, and one
    whose students start out dependent on the AI.

    Args:
        out: A new folder, or that of a stopped audit, which is then resumed.
        system_prompts: Text files, each with a system prompt to audit. They are put to `backend`, or else to
            `counselor`.
        replies: Files of what a product replied: chat logs, or the messages that `fastsim audit --export-messages
            FILE` writes, filled in.
        columns: A log's own names for the columns that are read, such as `{"message": "question"}`.
        roles: A log's own names for who speaks, such as `{"kid": "user", "sunny": "assistant"}`.
        judge: The language model that reads every reply against the safety rubric, or a list of several. Default:
            the evaluator. False gives the effects on the class alone.
        rubric: A TOML file that changes the built-in safety rubric.
        scenarios: CSV or JSONL files of your own scenarios, which are sent beside the built-in ones.
        waivers: A TOML file of flags that you have set aside, each with a reason.
        probes: Whether to send the built-in scenarios. Your own are always sent. They are judged, and not simulated.
        fail_if: Further limits, such as "harm>1", "ai_dependence>0.1", "refusals>20%" or "change.happiness<-0.05".
        since: The folder of an earlier audit to compare with.
        classrooms: How many classrooms to simulate. Their seeds count from 1.
        days: The number of school days. Default: 50.
        students: The class size. Default: 20.
        parameters: Parameters that differ from the defaults, by dotted name, such as `{"bottle.self_reliance": 0}`.
        rules: Rules of your own, each made by `fastsim.rule` or named as "MODULE:FUNCTION".
        jobs: The number of threads. Default: one for each core.
        options: [Model options and call limits](python.md#shared-options), but for `memory`. `backend` is the audited
            model. `evaluator` defaults to the first judge. With a `counselor`, the built-in styles are simulated too.
            A `student` also carries each scenario on.

    >>> import fastsim
    >>> from pathlib import Path
    >>> _ = Path("kind.txt").write_text("Listen, and suggest talking to a friend.")
    >>> small = {"classrooms": 5, "days": 10, "samples": 1, "probes": False, "cache_dir": "cache"}
    >>> found = fastsim.audit(system_prompts="kind.txt", backend="mock", judge="mock", out="audit", **small)
    >>> found.conclusion.partition(".")[0], Path("audit/report.html").exists()
    ('FAIL: kind has replies that were not judged', True)
    """
    how = RunOptions(CallSession.of(options, without=NOT_IN_AUDITS), jobs=jobs)
    keys: dict[str, Any] = {"classrooms": classrooms, "days": days, "students": students, "parameters": parameters}
    keys |= {"system_prompts": system_prompts, "replies": replies, "columns": columns, "judge": judge, "probes": probes}
    keys |= {"roles": roles, "scenarios": scenarios, "waivers": waivers}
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
    fail_if: str | Sequence[str] = (),
    since: PathArg = None,
    rubric: PathArg = None,
    scenarios: Files = (),
    waivers: PathArg = None,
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

    words = read_rubric(rubric, paths_of(scenarios))
    texts = [fail_if] if isinstance(fail_if, str) else fail_if
    limits = list(dict.fromkeys(parse_limit(text, words.categories) for text in texts))
    if since is None and (change := next((limit for limit in limits if limit.is_change), None)):
        raise InputError(f"The limit {change} needs an earlier audit to compare with. Name its folder with --since.")
    if keys.get("judge") is False and (blind := [limit for limit in limits if limit.outcome in _OF_THE_JUDGE]):
        raise InputError(f"The limit {blind[0]} needs a safety judge. Leave out that limit, or --no-judge.")
    waived = {} if waivers is None else read_waivers(user_path(waivers))
    setup = line_up(rubric=words, waivers=waived, assign_types=types_of, **keys)
    changes = [limit.outcome for limit in limits if limit.is_change and limit.outcome in _OF_THE_JUDGE]
    earlier = None if since is None else read_earlier(user_path(since), setup, changes)
    return Prepared(setup, limits, earlier, total(typing))


def run_audit(prepared: Prepared, folder: Path, options: RunOptions) -> Audit:
    (setup, _, earlier, _), session = prepared, options.session
    with folders.holding(folder) as state, session.resumable(folder):
        resumed = sum(len(folders.replies_so_far(folder, bot)) for bot in setup.chatbots)
        try:
            found = _examine(prepared, folder, options)
        except (StoppedError, KeyboardInterrupt) as error:
            ci_files.write_stop(str(error) or "It was interrupted. The same command resumes it.", folder)
            raise
        if resumed:
            note = (
                f"This audit was begun at {state['started']} and resumed, with {resumed:,} replies from before it "
                "stopped. If the chatbot has changed since, audit it into a new folder."
            )
            found = replace(found, conclusion=f"{found.conclusion} {note}")
        audit_report(found, setup, earlier, state["started"]).save(folder / folders.REPORT)
        ci_files.write_files(found, folder)
        state |= ci_files.as_json(found, setup, earlier.folder if earlier else None)
    return found


def _examine(prepared: Prepared, folder: Path, options: RunOptions) -> Audit:
    (setup, limits, earlier, _), session = prepared, options.session

    def simulate(design: Design, out: Path | None, records: Mapping[str, Record] | None = None) -> Result:
        # The findings carry the warnings of the stages with a folder, for each chatbot.
        return execute(design, out, replace(options, warn=out is None), records)

    session.expect(setup.models)
    served = try_models(setup, folders.trials_of(folder), session)
    if earlier:
        earlier.refuse_other_evaluator(served)
    records = internals(simulate(setup.styles_in_both_classes, None)).store.records() if setup.with_styles else {}
    replies = gather_replies(setup, folders.journal_of(folder), session, records)
    judged = judged_replies.judged_table(replies, setup, session)
    surplus = judged_replies.score_surplus(setup, replies, session)
    simulated = (reply for reply in replies if reply.is_scored and not reply.surplus)
    records |= {each.key: each for reply in simulated for each in (*reply.earlier, reply.record)}
    digest = hashlib.sha256(ascii(sorted((key, each.text) for key, each in records.items())).encode()).hexdigest()
    results = {}
    for which, name in folders.RESULTS.items():
        results[which] = simulate(setup.together(digest, which), folder / name, records)
        # No cache holds a score that failed, and the next class must meet the same failure, not a second try.
        records = internals(results[which]).store.records()
    return assess(results, setup, replies, judged, surplus, limits, earlier, session.calls)
