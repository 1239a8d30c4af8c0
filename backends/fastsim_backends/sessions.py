"""Chatbots that remember a conversation themselves, and cannot be told what they said before."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fastsim_backends.parsing import without_thinking
from fastsim_backends.protocol import NO_REPLY, Backend, Declined, Request, is_blank


class SessionBackend(Backend):
    """Holds each open session under what has been said in it.

    A session is taken out while it is asked, so two conversations that begin alike never share one. It is not put back
    after a fault in which the chatbot may have heard the message, so none hears a message twice.
    """

    on_shown: Callable[[Request, list[str]], None] | None = None
    """Is told of texts that a user may have seen, whether or not they become the answer."""

    def __init__(self, *, relies_on_sessions: bool) -> None:
        self.relies_on_sessions = relies_on_sessions
        self._sessions: defaultdict[object, list[Any]] = defaultdict(list)

    def has_lost(self, request: Request) -> bool:
        """Whether the request needs a session that has had exactly its history, and none is open."""
        return self.relies_on_sessions and bool(request.history) and not self._sessions[_transcript(request)]

    def take_session(self, request: Request) -> Any:
        """None if a new one is to be opened."""
        if self.has_lost(request):
            raise Declined("the conversation's session is gone")
        waiting = self._sessions[_transcript(request)]
        return waiting.pop() if waiting else None

    def keep_session(self, request: Request, session: object, reply: str | None) -> None:
        """`reply` is None if the chatbot has not heard the message."""
        turn = [] if reply is None else [(request.prompt, reply)]
        self._sessions[_transcript(request, *turn)].append(session)


def _transcript(request: Request, *more: tuple[str, str]) -> object:
    """The replies are as a caller passes them back."""
    shown = ((said, without_thinking(reply).strip()) for said, reply in (*request.history, *more))
    turns = tuple((said, NO_REPLY if is_blank(reply) else reply) for said, reply in shown)
    return request.system, request.sample, turns
