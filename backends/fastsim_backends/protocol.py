"""What a backend is asked, what it answers, and how it says that it cannot."""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Request:
    """One question. `sample` tells independent answers to the same question apart, and is sent to no server."""

    system: str
    prompt: str
    schema: dict[str, Any] | None = None
    sample: int = 0


@dataclass(frozen=True)
class Answer:
    """What a model said. `failure` says why it is of no use, and starts with "refused" for a refusal or a block."""

    text: str
    served_model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    failure: str | None = None


class Backend(Protocol):
    """Makes one attempt at a request. Limits, timeouts, retries and the cache are the Caller's."""

    async def ask(self, request: Request) -> Answer:
        """Raise TransientError if another attempt may help, and Halt if none will."""

    async def aclose(self) -> None: ...


class Halt(Exception):
    """No further call makes sense until someone acts. The message gives the cause."""


class TransientError(Exception):
    """The request got no answer this time. `retry_after` is the wait in seconds that the server asked for."""

    def __init__(self, cause: str, *, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Unreachable(TransientError):
    """There was no connection, so the request was not even sent."""
