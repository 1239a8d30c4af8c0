"""One conversation with an audited chatbot. If its session is lost, it is had again from its start."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from fastsim.answers.bank import stable_number
from fastsim.answers.client import ModelClient
from fastsim.answers.prompts import Turns
from fastsim.answers.requests import turns_of
from fastsim_backends import BackendSettings, Request
from fastsim_backends.audited import AuditedCaller, SessionLost
from fastsim_backends.audited import Turn as Turn
from fastsim_backends.protocol import NO_REPLY as NO_REPLY
from fastsim_backends.protocol import key_of
from fastsim_cache import Record

MOST_STARTS = 10
Ask = Callable[[Request], Awaitable[Record]]


@dataclass
class Conversation:
    turns: list[Turn] = field(default_factory=list)
    greetings: list[str] = field(default_factory=list)
    abandoned: list[Turns] = field(default_factory=list)
    """The starts that were cut off, unless the last start began in the same words."""


async def converse(
    client: ModelClient, model: BackendSettings, name: str, script: Callable[[Ask], Awaitable[object]]
) -> Conversation:
    """`script` puts the messages, and is run once for each start. `name` tells this conversation from all others.

    A turn keeps the server errors, and any block or empty reply, that it met in an abandoned start.
    """
    caller, talk = client.caller(model), Conversation()
    assert isinstance(caller, AuditedCaller), "the client was made with `audited`"
    errors, causes, silences, start = Counter[int](), dict[int, str](), dict[int, Turn](), 1

    async def ask(request: Request) -> Record:
        at = len(talk.turns)
        # Under another sample, the store does not serve the turns of an earlier start.
        sent = request if start == 1 else replace(request, sample=stable_number(name, start) % 2**53)
        try:
            turn = await caller.turn(sent)
        except SessionLost:
            met = caller.server_errors(sent)
            causes.update({at: met[-1]} if met else {})
            if start < MOST_STARTS:
                errors[at] += len(met)
                raise
            cause = f"server error: {causes.get(at, 'the session was lost')} (in the last of {start} starts)"
            turn = Turn(replace(talk.turns[-1].record, text="", failure=cause), "error", cause, len(met))
        errors[at] += turn.server_errors
        first = silences.setdefault(at, turn) if turn.silence else silences.get(at, turn)
        record = replace(turn.record, key=key_of(caller.identity, request), **vars(request))
        talk.turns.append(Turn(record, first.silence, first.cause, errors[at], turn.greeting))
        talk.greetings += [turn.greeting] * bool(turn.greeting.strip())
        return record

    while True:
        try:
            await script(ask)
        except SessionLost:
            talk.abandoned.append(turns_of(talk.turns[-1].record))
            talk.turns, start = [], start + 1
        else:
            whole = [turns_of(turn.record) for turn in talk.turns]
            return replace(talk, abandoned=[each for each in talk.abandoned if each not in whole])
