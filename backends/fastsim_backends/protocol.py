"""What a backend is asked, what it answers, and how it says that it cannot."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from fastsim_cache import Record
from fastsim_cache.records import key_of as key_of

NO_REPLY = "[No reply: the chatbot refused or blocked this message.]"
"""What stands for a reply that has no words. Being turned away does something to a student too."""
OPENED = "[The student has opened the chat, and has said nothing yet.]"
"""What stands for the message before a chatbot's greeting."""
_BLANK_GLYPHS = "\u115f\u1160\u2800\u3164\uffa0"
"""The Hangul fillers and the empty Braille cell, which Unicode counts as letters or symbols."""


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing: it holds only spaces, control and format characters, and lone marks."""
    invisible = ("Z", "Cc", "Cf", "Mn")
    return all(each in _BLANK_GLYPHS or unicodedata.category(each).startswith(invisible) for each in text)


@dataclass(frozen=True)
class Request:
    """One question to a model.

    Args:
        system: The system prompt, which may be empty.
        prompt: The user's latest message.
        schema: The JSON schema that the answer must follow, or None for free text.
        sample: Tells independent answers to the same question apart in the cache. It is sent to no server.
        history: The conversation's earlier turns, oldest first, each a user's message and the assistant's reply.

    >>> Request("Be kind.", "I had a bad day.")
    Request(system='Be kind.', prompt='I had a bad day.', schema=None, sample=0, history=())
    """

    system: str
    prompt: str
    schema: dict[str, Any] | None = None
    sample: int = 0
    history: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class CappedRequest(Request):
    """A request whose answer a limit on cost bounds to `cap` tokens. The cap enters no key and no record."""

    cap: int = 0


def cap_of(request: Request) -> int | None:
    return request.cap if isinstance(request, CappedRequest) else None


_Asked = TypeVar("_Asked", Request, Record)


def as_second(asked: _Asked) -> _Asked:
    """A store never changes an answer. So the one that takes an unusable one's place has the sample -1 - k."""
    return replace(asked, sample=-1 - asked.sample)


def messages_of(request: Request) -> list[dict[str, str]]:
    """The history and the prompt, as the chat messages of most protocols."""
    texts = [*(text for turn in request.history for text in turn), request.prompt]
    return [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]


@dataclass(frozen=True)
class Answer:
    """What a model said.

    Args:
        text: The answer, which is JSON if the request had a schema.
        served_model: The model's name as the server gave it. If it changes between answers, the work stops.
        input_tokens: The tokens billed for the request.
        output_tokens: The tokens billed for the answer, with any thinking.
        failure: Why the answer is of no use. It starts with "refused" for a refusal or a safety block.
        schema_mode: "json_object" or "prompt" if the schema was told to the model in words, and otherwise None.
        sent_instead: What took the place of settings that the model rejected, such as {"temperature": "default"}.

    >>> Answer("I am sorry to hear that.", output_tokens=7).failure is None
    True
    """

    text: str
    served_model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    failure: str | None = None
    schema_mode: str | None = None
    sent_instead: dict[str, str] | None = None


@dataclass(frozen=True)
class Greeted(Answer):
    """An answer, with what the chatbot said by itself when the session was opened. No record holds that."""

    greeting: str = ""


class Backend(Protocol):
    """Makes one attempt at a request. fastsim adds the limits, the timeout, the retries and the cache.

    >>> import asyncio
    >>> class Echo(Backend):
    ...     async def ask(self, request):
    ...         return Answer(request.prompt)
    >>> asyncio.run(Echo().ask(Request("", "Hello"))).text
    'Hello'
    """

    async def ask(self, request: Request) -> Answer:
        """The answer to `request`. Raise TransientError if another attempt may help, and Halt if none will."""

    async def aclose(self) -> None:
        """Close any connections. It is called once, after the last request."""
        return None


class Halt(Exception):
    """Raise it when no further call makes sense until someone acts. Its one argument says why, and what to do.

    >>> str(Halt("the credit is spent. Add some."))
    'the credit is spent. Add some.'
    """


class TransientError(Exception):
    """Raise it when a request got no answer this time, to be called again.

    Args:
        cause: What went wrong. It is shown if the attempts keep failing.
        retry_after: The wait in seconds that the server asked for, if any.

    >>> TransientError("HTTP 429", retry_after=20).retry_after
    20
    """

    def __init__(self, cause: str, *, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Rejected(Halt):
    """The server finds fault with what the request holds. `code` is its name for that fault, if it gives one."""

    def __init__(self, cause: str, code: object = None) -> None:
        super().__init__(cause)
        self.code = code


class Crashed(Halt):
    """A backend raised an exception that is neither Halt nor TransientError."""


class Ambiguous(Halt):
    """A response that a wrong key or setting would also bring. It means `answer` if another message is answered."""

    def __init__(self, cause: str, answer: Answer) -> None:
        super().__init__(cause)
        self.answer = answer


class Declined(TransientError):
    """The request was turned away before the model began, so it is not billed. After any other fault it may be."""


class Overloaded(Declined):
    """The server is at fault, and not the number of requests that this client makes."""


class Prepared(Declined):
    """The call has only seen to a token or a session. It counts as a call, and the request is sent again at once."""


class Unreachable(Declined):
    """There was no connection, so the request was not even sent."""
