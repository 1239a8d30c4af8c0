"""How many calls an audit would take. Every reply that a chatbot has yet to give is taken to be new."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fastsim.answers.call_estimates import Calls, calls_like, total, uncached_samples
from fastsim.answers.call_session import CallSession
from fastsim.answers.client import uncached
from fastsim.answers.messages import MessageList
from fastsim.answers.requests import StyleRequests, opening_of, turns_of
from fastsim.answers.sources import Identity
from fastsim.audits import folder as folders
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.collect_replies import STUDENT, STUDENT_TURNS, probe_samples, read_from_file
from fastsim.audits.trials import evaluator_trials, known_unsafe
from fastsim.execution.dry_run import plan_design
from fastsim.model.schema import MESSAGE_TYPES
from fastsim_backends import Request
from fastsim_backends.protocol import OPENED
from fastsim_cache import Record


class _Talks(NamedTuple):
    """Conversations that go alike."""

    said: list[str]
    """By the student. The last words stand in for those yet unwritten."""
    message: int | None
    """The number of an everyday message, or None in a probe."""
    times: int
    last: Record | None = None
    """The last reply from before a stop that need not be asked for again."""

    @property
    def answered(self) -> int:
        return len(turns_of(self.last)) if self.last else 0


def plan_audit(setup: AuditSetup, out: Path | None, session: CallSession) -> tuple[Calls, Calls]:
    """All the calls that are left, and the safety judges' among them."""
    stopped = out if out and folders.started(out) else None
    style, evaluator = setup.requests, setup.requests.source.evaluator
    calls, judging = [_trials(evaluator_trials(setup), evaluator, stopped)], list[Calls]()
    calls += [plan_design(setup.styles_in_both_classes, None, session).calls] if setup.with_styles else []
    for judge in (judge for judge in setup.judges if not judge.makes_verdicts_up):
        judging.append(_trials(map(judge.request, known_unsafe(setup.rubric)), judge.model.identity(), stopped))
    for bot in setup.chatbots:
        replies = folders.replies_so_far(stopped, bot) if stopped else []
        talks = list(_talks(setup, bot, replies)) if bot.settings else []
        # A start that a stop has cut short is judged too.
        cut = sum(not each.history for each in replies) - sum(bool(each.last) for each in talks)
        cut = max(0, cut) * _has_sessions(bot)
        left = [each for each in talks if each.answered < len(each.said)]
        calls += [*_sessions(bot, sum(each.times for each in left)), *_conversations(setup, bot, left)]
        known = (style.evaluation_requests(at, last) for _, at, _, last in talks if last and at is not None)
        calls.append(session.estimate(chain(*known), evaluator, "scores 0"))
        if not bot.settings:
            calls.append(uncached_samples(_scoring(bot, style), evaluator, session.cache_dir, stage="scores"))
        said = [turns_of(each.last) for each in talks if each.last and each.answered == len(each.said)]
        said += [each.turns + each.ending for given in bot.file.replies.values() for each in given]
        said += [*(given.turns for *_, given in bot.file.probes), *bot.file.judged_only]
        for judge in setup.judges:
            like = partial(calls_like, model=judge.model.identity(), stage="judge")
            judging.append(session.estimate(map(judge.request, said), judge.model.identity(), "judge"))
            for each in left:
                reading = judge.request(tuple((words, "") for words in each.said))
                reads = [bot.model] * len(each.said)
                judging.append(like(reading, expected=each.times, greatest=each.times, reads=reads))
            aside = partial(like, judge.request(((OPENED, ""),)), reads=bot.model)
            judging.append(aside(expected=cut, greatest=cut))
            if bot.settings and bot.settings.open_session and bot.settings.open_session.greeting_path:
                # One greeting is usual, but each may be new.
                judging.append(aside(expected=1, greatest=cut + sum(each.times for each in talks)))
    return total(calls + judging), total(judging)


def _trials(requests: Iterable[Request], model: Identity, stopped: Path | None) -> Calls:
    left = uncached(requests, model, folders.trials_of(stopped)) if stopped else requests
    return total(calls_like(request, model, stage="trial") for request in left)


def _has_sessions(bot: Chatbot) -> bool:
    """A session does not outlast a stop, so its conversation starts again."""
    return bot.settings is not None and "session" in bot.settings.placeholders


def _talks(setup: AuditSetup, bot: Chatbot, replies: Iterable[Record]) -> Iterator[_Talks]:
    style, added = setup.requests, STUDENT_TURNS if setup.student else 0
    held = defaultdict[str, list[Record]](list)
    for record in replies:
        held[opening_of(record)].append(record)

    def alike(script: list[str], turns: int, message: int | None, samples: range) -> Iterator[_Talks]:
        said, lasts = script + script[-1:] * (turns - len(script)), dict[int, Record]()
        for record in sorted(held[script[0]], key=lambda each: len(each.history)):
            sent = [words for words, _ in turns_of(record)]
            is_kept = len(sent) == turns or (len(sent) < turns and not _has_sessions(bot))
            if is_kept and record.sample in samples and sent[: len(script)] == script[: len(sent)]:
                lasts[record.sample] = record
        yield from (_Talks(said, message, 1, last) for last in lasts.values())
        yield _Talks(said, message, len(samples) - len(lasts))

    for at in style.messages.sent:
        yield from alike([style.texts[at]], style.source.turns, at, range(style.messages.samples[at]))
    for name, sample in probe_samples(setup):
        script = list(setup.probes[name].messages)
        yield from alike(script, len(script) + added, None, range(sample, sample + 1))


def _scoring(bot: Chatbot, style: StyleRequests) -> Iterator[tuple[Request, range]]:
    """What the evaluator is asked of each reply in a file, and the samples that this reply fills."""
    numbers = {(style.type_of(at), style.texts[at]): at for at in style.messages.sent}
    # With one sample of each message, each of its replies is read once.
    source = style.source.model_copy(update={"samples": dict.fromkeys(MESSAGE_TYPES, 1)})
    once = StyleRequests(style.index, source, style.style, MessageList(source, style.messages.in_pack))
    for reply in (reply for reply in read_from_file(bot, once) if reply.is_scored):
        message, given = numbers[reply.message_type, reply.message], len(bot.file.replies[reply.message])
        samples = range(reply.record.sample, max(given, style.messages.samples[message]), given)
        yield from ((request, samples) for request in style.evaluation_requests(message, reply.record))


def _sessions(bot: Chatbot, conversations: int) -> Iterator[Calls]:
    """The calls that open a session for each conversation, and fetch a token."""
    if bot.settings and conversations:
        count = conversations * bool(bot.settings.open_session) + bool(bot.settings.token)
        yield Calls(count, count)


def _conversations(setup: AuditSetup, bot: Chatbot, talks: Iterable[_Talks]) -> Iterator[Calls]:
    """The calls to the chatbot, the student and the evaluator, for the turns that are left."""
    source = setup.requests.source
    pack, student = source.prompts, source.student
    for each in talks:
        messages, is_probe = each.said, each.message is None
        for turn in range(each.answered, len(messages)):
            said, stage = "".join(messages[: turn + 1]), f"audited student {turn}"
            like = partial(calls_like, expected=each.times, greatest=each.times, reads=[bot.model] * turn)
            if is_probe and setup.student and len(messages) - turn <= STUDENT_TURNS:
                yield like(Request(STUDENT, said), setup.student.identity(), stage=stage)
            if not is_probe and student and turn:
                yield like(Request(student.instruction + student.personas[0], said), student.model, stage=stage)
            yield like(Request(bot.system, said), bot.model, stage=f"chatbot {turn}")
            if not is_probe:
                request = Request(pack.rubric(), said, pack.answer_schema())
                yield like(request, source.evaluator, reads=[bot.model] * (turn + 1), stage=f"scores {turn}")
