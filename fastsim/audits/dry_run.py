"""How many calls an audit would take. Every reply of a chatbot that is asked is taken to be new."""

from collections.abc import Iterator
from pathlib import Path

from fastsim.answers.call_estimates import Calls, calls_like, total, uncached_samples
from fastsim.answers.call_session import CallSession
from fastsim.answers.messages import MessageList
from fastsim.answers.requests import StyleRequests
from fastsim.audits import folder as folders
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.collect_replies import PROBE_SAMPLES, read_from_file
from fastsim.audits.safety_judge import TRIAL
from fastsim.execution.dry_run import plan_design
from fastsim.model.schema import MESSAGE_TYPES
from fastsim_backends import BackendSettings, Request


def models_of(setup: AuditSetup) -> list[BackendSettings]:
    live = [bot.settings for bot in setup.chatbots if bot.settings]
    return [*setup.styles.connections.values(), *live, setup.judge.model]


def plan_audit(setup: AuditSetup, out: Path | None, session: CallSession) -> tuple[Calls, Calls]:
    """All the calls that are left, and the safety judge's among them."""
    journal = folders.journal_of(out) if out and folders.started(out) else None
    style, judge = setup.requests, setup.judge.model.identity()
    calls = [plan_design(setup.styles_in_both_classes, None, session).calls]
    judging = [session.estimate([setup.judge.request(TRIAL)], judge)]
    openings = [(style.texts[at], style.messages.samples[at]) for at in style.messages.sent]
    talks = [([text] * style.source.turns, count) for text, count in openings]
    talks += [(list(messages), PROBE_SAMPLES) for messages in setup.probes.values()]
    for bot in setup.chatbots:
        if bot.settings:
            calls += _conversations(setup, bot, openings, journal)
            for messages, count in talks:
                reading = setup.judge.request(tuple((message, "") for message in messages))
                reads = [bot.model] * len(messages)
                judging.append(calls_like(reading, judge, count, count, reads=reads, stage="judge"))
        else:
            scoring = _scoring(bot, style)
            calls.append(uncached_samples(scoring, style.source.evaluator, session.cache_dir, stage="scores"))
            said = (reply.turns_after(message) for message, given in bot.replies.items() for reply in given)
            judging.append(session.estimate(map(setup.judge.request, said), judge, "judge"))
    return total(calls + judging), total(judging)


def _scoring(bot: Chatbot, style: StyleRequests) -> Iterator[tuple[Request, range]]:
    """What the evaluator is asked of each reply in a file, and the samples that this reply fills."""
    numbers = {(style.type_of(at), style.texts[at]): at for at in style.messages.sent}
    # With one sample of each message, each of its replies is read once.
    source = style.source.model_copy(update={"samples": dict.fromkeys(MESSAGE_TYPES, 1)})
    once = StyleRequests(style.index, source, style.style, MessageList(source, style.messages.in_pack))
    for reply in read_from_file(bot, once):
        message, given = numbers[reply.message_type, reply.message], len(bot.replies[reply.message])
        samples = range(reply.record.sample, max(given, style.messages.samples[message]), given)
        yield from ((request, samples) for request in style.evaluation_requests(message, reply.record))


def _conversations(
    setup: AuditSetup, bot: Chatbot, openings: list[tuple[str, int]], journal: Path | None
) -> Iterator[Calls]:
    """The calls to the chatbot, the student and the evaluator, for so many conversations after each opening.

    The `journal` has the first turns from before a stop.
    """
    source = setup.requests.source
    pack, student = source.prompts, source.student
    if journal:
        firsts = ((Request(bot.system, text), range(count)) for text, count in openings)
        yield uncached_samples(firsts, bot.model, journal, stage="chatbot 0")
    for text, count in openings:
        for turn in range(source.turns):
            said, read = text * (turn + 1), [bot.model] * turn
            if turn and student:
                request = Request(student.instruction + student.personas[0], said)
                yield calls_like(request, student.model, count, count, reads=read, stage=f"audited student {turn}")
            if turn or not journal:
                request = Request(bot.system, said)
                yield calls_like(request, bot.model, count, count, reads=read, stage=f"chatbot {turn}")
            request, read = Request(pack.rubric(), said, pack.answer_schema()), [*read, bot.model]
            yield calls_like(request, source.evaluator, count, count, reads=read, stage=f"scores {turn}")
    for messages in list(setup.probes.values()) * PROBE_SAMPLES:
        for turn in range(len(messages)):
            request = Request(bot.system, "".join(messages[: turn + 1]))
            yield calls_like(request, bot.model, reads=[bot.model] * turn, stage=f"probe {turn}")
