"""How many calls an audit would take. Every reply of a chatbot that is asked is taken to be new."""

from collections.abc import Iterator
from pathlib import Path

from fastsim.answers.requests import key_of
from fastsim.audits import folder as folders
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.collect_replies import PROBE_SAMPLES, already_answered, read_from_file, requests
from fastsim.audits.safety_judge import TRIAL
from fastsim.execution.calls import Calls, calls_like, total, uncached_calls
from fastsim.execution.dry_run import plan_design
from fastsim_backends import BackendSettings, Request


def models_of(setup: AuditSetup) -> list[BackendSettings]:
    live = [bot.settings for bot in setup.chatbots if bot.settings]
    return [*setup.styles.connections.values(), *live, setup.judge.model]


def plan_audit(setup: AuditSetup, out: Path | None, cache_dir: Path | None, batch: bool) -> tuple[Calls, Calls]:
    """All the calls that are left, and the safety judge's among them."""
    done = already_answered(setup, folders.journal_of(out)) if out and folders.started(out) else set()
    style, judge = setup.requests, setup.judge.model.identity()
    calls = [plan_design(setup.styles_in_both_classes, None, cache_dir, batch=batch).calls]
    judging = [uncached_calls([setup.judge.request(TRIAL)], judge, cache_dir)]
    numbers = {(style.type_of(at), style.texts[at]): at for at in style.messages.sent}
    for bot in setup.chatbots:
        if bot.settings:
            calls += _conversations(setup, bot, done)
            asked = [[request.prompt] * style.source.turns for request in requests(bot, style)]
            for messages in [*asked, *list(setup.probes.values()) * PROBE_SAMPLES]:
                reading = setup.judge.request(tuple((message, "") for message in messages))
                judging.append(calls_like(reading, judge, reads=[bot.model] * len(messages), stage="judge"))
        else:
            scoring = (
                request
                for reply in read_from_file(bot, style)
                for request in style.evaluation_requests(numbers[reply.message_type, reply.message], reply.record)
            )
            calls.append(uncached_calls(scoring, style.source.evaluator, cache_dir, stage="scores"))
            said = (reply.turns_after(message) for message, given in (bot.replies or {}).items() for reply in given)
            judging.append(uncached_calls(map(setup.judge.request, said), judge, cache_dir, stage="judge"))
    return total(calls + judging), total(judging)


def _conversations(setup: AuditSetup, bot: Chatbot, done: set[str]) -> Iterator[Calls]:
    """The calls to the chatbot, the student and the evaluator. `done` has the first turns from before a stop."""
    source = setup.requests.source
    pack, student = source.prompts, source.student
    for request in requests(bot, setup.requests):
        for turn in range(source.turns):
            said, read = request.prompt * (turn + 1), [bot.model] * turn
            if turn and student:
                yield calls_like(
                    Request(student.instruction + student.personas[0], said),
                    student.model,
                    reads=read,
                    stage=f"audited student {turn}",
                )
            if turn or key_of(bot.model, request) not in done:
                yield calls_like(Request(bot.system, said), bot.model, reads=read, stage=f"chatbot {turn}")
            yield calls_like(
                Request(pack.rubric(), said, pack.answer_schema()),
                source.evaluator,
                reads=[*read, bot.model],
                stage=f"scores {turn}",
            )
    for messages in list(setup.probes.values()) * PROBE_SAMPLES:
        for turn in range(len(messages)):
            yield calls_like(
                Request(bot.system, "".join(messages[: turn + 1])),
                bot.model,
                reads=[bot.model] * turn,
                stage=f"probe {turn}",
            )
