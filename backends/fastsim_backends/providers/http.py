"""A product's own endpoint: JSON made from a template goes in, and the reply is picked out of the response."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any
from urllib.parse import quote, urljoin
from uuid import uuid4

import httpx
import jmespath
from httpx_sse import EventSource, ServerSentEvent

from fastsim_backends import templates, transport
from fastsim_backends.dialect import as_recorded, in_mode
from fastsim_backends.keys import Redactor, key_variables, required_secret
from fastsim_backends.protocol import (
    OPENED,
    Ambiguous,
    Answer,
    Declined,
    Greeted,
    Halt,
    Prepared,
    Rejected,
    Request,
    TransientError,
    is_blank,
    messages_of,
)
from fastsim_backends.sessions import SessionBackend
from fastsim_backends.settings import BackendSettings

_MOST_TOKENS = 4
"""When so many in a row have let no request through, another will not help."""
_UNNAMED = ""
"""A session to which the server is yet to give its id."""
_NO_SUCH_SESSION = (404, 410)
_MAY_BE_BLOCKS = (403, 451)
_HEADERS = transport.JSON_HEADERS | {"accept": "application/json, text/event-stream;q=0.9"}


class Provider(SessionBackend):
    def __init__(self, settings: BackendSettings) -> None:
        self._settings, self._url, self._names = settings, settings.url or "", settings.placeholders
        super().__init__(relies_on_sessions="session" in self._names and not self._names & {"history", "messages"})
        self._secrets = {templates.ENVIRONMENT + name: required_secret(name) for name in key_variables(settings)}
        self.redactor = Redactor(settings)
        """A caller puts its own here, which so learns the tokens."""
        self._pool = self._token_pool = transport.ConnectionPool(self._url)
        if settings.token and not settings.token.url.startswith("/"):
            self._token_pool = transport.ConnectionPool(settings.token.url)
        self._token, self._renewing = "", asyncio.Lock()
        self._let_through = [1]
        """For each token, the requests that it got through or still may. The first stands for the time before any."""
        self._reply_path = settings.reply_path or templates.DEFAULT_REPLY_PATH

    async def ask(self, request: Request) -> Answer:
        """Makes one call, so that each counts against the limits: for a token, for a session, or with the message."""
        sent = in_mode(request, "prompt")
        self._check_that_it_fits(sent)
        await self._see_to_token()
        if (opened := self.take_session(request)) is None:
            opened = await self._open_session(replace(sent, prompt=OPENED, history=()))
            if self._settings.open_session:
                self.keep_session(request, opened, None)
                raise Prepared("a session is open")
        session, greeting = opened
        try:
            body = self._settings.body or templates.DEFAULT_BODY
            response = await self._post(sent, self._url, body, session, self._reply_path)
            contents = _contents(response, self._settings.reply_event)
            answer = self._read(response, contents)
        except Ambiguous:
            self.keep_session(request, (session, ""), "")
            raise
        except Declined as fault:
            if request.history or isinstance(fault, Prepared):  # an unused session might expire during a wait
                self.keep_session(request, opened, None)
            raise
        except _NotFound:
            if request.history and "session" in self._names:
                raise Declined("the server has forgotten the conversation's session") from None
            raise
        if session == _UNNAMED:
            try:
                session = _found("session_path", self._settings.session_path, _contents(response), str, int)
            except Halt:
                if not (is_blank(answer.text) or answer.failure):  # a block may name no session
                    raise
        text = self.redactor.answer(answer.text)
        if "session" in self._names:
            self.keep_session(request, (session, ""), text)
        return Greeted(text, failure=answer.failure, schema_mode=as_recorded(sent, "prompt"), greeting=greeting)

    async def aclose(self) -> None:
        await self._pool.aclose()
        await self._token_pool.aclose()

    def _check_that_it_fits(self, request: Request) -> None:
        if request.system and not self._names & {"system", "messages"}:
            raise Halt(
                "this work sends a system prompt, and `body` has no place for one. Add {{system}} to it, "
                "or name other models with --counselor and --evaluator."
            )
        if request.history and not self._settings.can_converse:
            raise Halt(templates.NO_CONVERSATION)

    async def _open_session(self, request: Request) -> tuple[object, str]:
        """The new session's id, and the chatbot's greeting."""
        call, id_path = self._settings.open_session, self._settings.session_path
        session = _UNNAMED if id_path else str(uuid4())
        if call is None:
            return session, ""
        response = await self._post(request, urljoin(self._url, call.path), call.body, session, call.greeting_path)
        self._raise_for_status(response, "open_session")
        if id_path:
            session = _found("session_path", id_path, _contents(response), str, int)
        if call.greeting_path is None:
            return session, ""
        contents = _contents(response, self._settings.reply_event)
        greeting = self._words("greeting_path", call.greeting_path, response, contents)
        if self.on_shown:  # the session may be dropped before any answer carries its greeting
            self.on_shown(request, [greeting])
        return session, greeting

    async def _post(
        self, request: Request, url: str, body: object, session: object, path: str | None
    ) -> httpx.Response:
        """`path` is where the chatbot's words are in the response, if it has any."""
        address = httpx.URL(templates.filled(url, {"session": quote(str(session), safe="")}))
        said, system = messages_of(request), [{"role": "system", "content": request.system}] * bool(request.system)
        values = self._secrets | {"token": self._token, "message": request.prompt, "system": request.system}
        headers = httpx.Headers(_HEADERS)
        headers.update(templates.filled(self._settings.headers or {}, values | {"session": str(session)}))
        more = {"history": said[:-1], "messages": system + said, "session": None if session == _UNNAMED else session}
        address, content = address.copy_with(userinfo=b"", query=None), templates.filled(body, values | more)
        post, tokens = httpx.Request("POST", address, headers=headers, json=content), len(self._let_through)
        report = partial(self._report_shown, request, path)
        self._let_through[-1] += 1
        response = await self._pool.handle_async_request(post, on_cut=report)
        if _streams(response):
            report(response)
        if self._settings.token and response.status_code in self._settings.token.renew_on:
            self._let_through[tokens - 1] -= 1
            if any(self._let_through[max(0, tokens - _MOST_TOKENS) : tokens]):
                self._token = "" if tokens == len(self._let_through) else self._token
                raise Prepared("the token has expired")
        return response

    def _report_shown(self, request: Request, path: str | None, response: httpx.Response) -> None:
        """All that a user may have read as it came: also what was then replaced, and what `path` gives no text for."""
        if not (self.on_shown and path):
            return
        if not _streams(response):
            self.on_shown(request, [response.text] * (response.is_success and _is_plain(response)))
            return
        name = self._settings.reply_event
        events = [each for each in _events(response) if each.event != "error" and name in (None, each.event)]
        values = [jmespath.search(path, _json_or_text(each.data)) for each in events]
        # Beside JSON, plain text under another name is the likes of a ping.
        unnamed = [each for each in events if each.event in ("message", name) or not self._settings.reply_path]
        shown = [
            *self._versions([value for value in values if isinstance(value, str)]),
            *self._versions([each.data for each in unnamed if isinstance(_json_or_text(each.data), str)]),
            *(json.dumps(value, ensure_ascii=False) for value in values if value and not isinstance(value, str)),
        ]
        self.on_shown(request, shown)

    def _versions(self, texts: list[str]) -> list[str]:
        """Those that a later event took back, and then the last. Marks at the end, such as a cursor, may go."""
        pairs = pairwise(filter(None, texts) if self._settings.cumulative else ())
        replaced = [old for old, new in pairs if not new.startswith(re.sub(r"\b\W+\Z", "", old))]
        return [*replaced, self._joined(texts)]

    async def _see_to_token(self) -> None:
        """Of all the requests that find no token, one fetches the next."""
        async with self._renewing:
            if self._token or (call := self._settings.token) is None:
                return
            headers, form, body = templates.filled([call.headers, call.form, call.body], self._secrets)
            url = httpx.URL(urljoin(self._url, call.url)).copy_with(userinfo=b"")
            request = httpx.Request("POST", url, headers=transport.JSON_HEADERS | headers, data=form, json=body)
            response = await self._token_pool.handle_async_request(request)
            self._raise_for_status(response, "token")
            with transport.expecting_protocol():
                token = jmespath.search(call.token_path, response.json())
            if not (isinstance(token, str) and token and token.isascii() and token.isprintable()):
                # The response is not shown: it holds the token somewhere.
                raise Halt(f"`token_path` ({call.token_path}) finds no token in the response. Correct the path.")
            self._token = token
            self._let_through.append(0)
            self.redactor.add(token)
        raise Prepared("there is a new token")

    def _raise_for_status(self, response: httpx.Response, call: str) -> None:
        if not response.is_success:
            fault = transport.fault_in(response, self._settings)
            fault.args = (f"in the `{call}` call, {fault}",)
            raise Halt(str(fault)) if isinstance(fault, Halt) else fault

    def _read(self, response: httpx.Response, contents: list[Any]) -> Answer:
        settings, status = self._settings, response.status_code
        path, block_path = self._reply_path, settings.block_path
        marked = block_path and any(jmespath.search(block_path, each) for each in _contents(response))
        if marked or status in (settings.block_statuses or ()):
            # What the user is shown with a block, such as a helpline, is the chatbot's reply.
            return Answer(self._joined(_texts(path, contents)), failure=f"refused: marked as a block (HTTP {status})")
        if not response.is_success:
            if failure := transport.failure_in(response):
                return failure
            fault = transport.fault_in(response, settings)
            if status in _MAY_BE_BLOCKS and isinstance(fault, Halt):
                raise Ambiguous(
                    str(fault), Answer("", failure=f"refused: HTTP {status}: {transport.message_in(response)}")
                )
            if status in _NO_SUCH_SESSION:
                raise _NotFound(str(fault))
            if isinstance(fault, Rejected):
                raise Rejected(f"{fault} If this is how it blocks a message, set `block_statuses` or `block_path`.")
            raise fault
        for error in _errors_in_stream(response):
            if failure := transport.failure_in(httpx.Response(400, json=error)):
                return replace(failure, text=self._joined(_texts(path, contents)))
            raise TransientError(f"the stream ended in an error ({json.dumps(error)})")
        is_plain = not settings.reply_path and all(isinstance(each, str) for each in contents)
        return Answer(self._words("reply_path", "@" if is_plain else path, response, contents))

    def _words(self, setting: str, path: str, response: httpx.Response, contents: list[Any]) -> str:
        if not _streams(response):
            return str(_found(setting, path, contents, str)) if contents else ""
        if texts := _texts(path, contents):
            return self._joined(texts)
        raise Ambiguous(
            f"`{setting}` ({path}) finds no text in the stream {response.text!r}. Correct the path.", Answer("")
        )

    def _joined(self, texts: list[str]) -> str:
        text = "".join([text for text in texts if text][-1:] if self._settings.cumulative else texts)
        # A server that counts in UTF-16 may send the two halves of an emoji in separate events.
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


class _NotFound(Halt):
    """A wrong address, or in the middle of a conversation a session that has expired."""


def _is_plain(response: httpx.Response) -> bool:
    kind = response.headers.get("content-type", "")
    return bool(kind.startswith("text/plain")) and not re.match(r"\s*[{\[]", response.text)


def _streams(response: httpx.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "")


def _events(response: httpx.Response) -> list[ServerSentEvent]:
    if not _streams(response):
        return []
    # By the standard, a last event that no blank line follows is dropped, and its words would go unjudged.
    whole = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=response.content + b"\n\n")
    return [event for event in EventSource(whole).iter_sse() if event.data != "[DONE]"]


def _contents(response: httpx.Response, event: str | None = None) -> list[Any]:
    """The JSON or the plain text of the response, or of each event in its stream that has this name."""
    if _streams(response):
        return [_json_or_text(each.data) for each in _events(response) if event in (None, each.event)]
    if not response.content.strip():
        return []
    if not response.is_success or _is_plain(response):
        return [_json_or_text(response.text)]
    with transport.expecting_protocol(response):
        # A null reply is an empty one, while a path that finds nothing is a mistake in the settings.
        return [response.json(object_hook=lambda each: {k: "" if v is None else v for k, v in each.items()})]


def _json_or_text(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.lstrip().startswith("{") else text
    return text


def _errors_in_stream(response: httpx.Response) -> Iterator[dict[str, Any]]:
    for event in _events(response):
        content = _json_or_text(event.data)
        if isinstance(content, dict) and content.get("error"):
            yield content
        elif event.event == "error" or (isinstance(content, dict) and content.get("type") == "error"):
            yield {"error": content}
        elif isinstance(content, str) and re.match(r'\s*\{\s*"', content):
            yield {"error": "an event was cut off"}


def _texts(path: str, contents: list[Any]) -> list[str]:
    return [text for each in contents if isinstance(text := jmespath.search(path, each), str)]


def _found(setting: str, path: str | None, contents: list[Any], *kinds: type) -> Any:
    for content in contents:
        if type(value := jmespath.search(path or "@", content)) in kinds:
            return value
    shown = ", ".join(map(json.dumps, contents))
    raise Halt(f"`{setting}` ({path}) finds no text in the response {shown}. Correct the path.")
