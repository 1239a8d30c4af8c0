"""A product's own endpoint: JSON made from a template goes in, and the reply is picked out of the response."""

import json
import re
from collections import defaultdict
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx
import jmespath

from fastsim_backends import templates, transport
from fastsim_backends.dialect import as_recorded, in_mode
from fastsim_backends.keys import Redactor, required_secret
from fastsim_backends.protocol import Answer, Halt, Request, SessionBackend, TransientError, Unreachable, messages_of
from fastsim_backends.settings import BackendSettings

_Transcript = tuple[str, tuple[tuple[str, str], ...]]


class Provider(SessionBackend):
    def __init__(self, settings: BackendSettings) -> None:
        self._settings, self._url = settings, settings.url or ""
        self._body, self._headers = settings.body or templates.DEFAULT_BODY, settings.headers or {}
        everything = [self._url, self._body, self._headers]
        self._names = templates.names_in(everything)
        self._secrets = {
            templates.ENVIRONMENT + name: required_secret(name) for name in templates.variables_in(everything)
        }
        self._redactor = Redactor(settings)
        self._pool = transport.ConnectionPool(self._url)
        # A session is taken out while it is asked, so two conversations that begin alike never share one.
        self._sessions: defaultdict[_Transcript, list[Any]] = defaultdict(list)

    def has_lost(self, request: Request) -> bool:
        relies_on_session = "session" in self._names and not self._names & {"history", "messages"}
        return relies_on_session and bool(request.history) and not self._sessions[_transcript(request)]

    async def ask(self, request: Request) -> Answer:
        request = in_mode(request, "prompt")
        self._check_that_it_fits(request)
        if self.has_lost(request):
            raise TransientError("the conversation's session is gone")
        waiting = self._sessions[_transcript(request)]
        session = waiting.pop() if waiting else None if self._settings.session_path else str(uuid4())
        # After any other fault the server may have heard the message, and its session is not used again.
        unheard = waiting.append if request.history else lambda _: None
        try:
            response = await self._pool.handle_async_request(self._outgoing(request, session))
        except Unreachable:
            unheard(session)
            raise
        if response.status_code == 429:
            unheard(session)
        if failure := transport.failure_in(response):
            return failure
        if not response.is_success:
            raise transport.fault_in(response, self._settings)
        text, session = self._read(response, session)
        if "session" in self._names:
            self._sessions[_transcript(request, (request.prompt, text))].append(session)
        return Answer(text, schema_mode=as_recorded(request, "prompt"))

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _check_that_it_fits(self, request: Request) -> None:
        if request.system and not self._names & {"system", "messages"}:
            raise Halt(
                "this work sends a system prompt, and `body` has no place for one. Add {{system}} to it, "
                "or name other models with --counselor and --evaluator."
            )
        if request.history and not self._names & templates.OF_A_CONVERSATION:
            raise Halt(templates.NO_CONVERSATION)

    def _outgoing(self, request: Request, session: object) -> httpx.Request:
        said = messages_of(request)
        system = [{"role": "system", "content": request.system}] if request.system else []
        values = self._secrets | {"message": request.prompt, "system": request.system, "session": session}
        body = templates.filled(self._body, values | {"history": said[:-1], "messages": system + said})
        name = "" if session is None else str(session)
        headers = httpx.Headers(transport.JSON_HEADERS)
        headers.update(templates.filled(self._headers, self._secrets | {"session": name}))
        url = httpx.URL(templates.filled(self._url, {"session": quote(name, safe="")}))
        return httpx.Request("POST", url.copy_with(userinfo=b"", query=None), headers=headers, json=body)

    def _read(self, response: httpx.Response, session: object) -> tuple[str, object]:
        """The reply as it will be stored, and the session in which the conversation goes on."""
        kind, settings = response.headers.get("content-type", ""), self._settings
        if kind.startswith("text/event-stream"):
            raise Halt("the endpoint streams its reply. Ask for a whole one in `body`, often with stream = false.")
        if kind.startswith("text/plain") and not settings.reply_path and not re.match(r"\s*[{\[]", response.text):
            content, text = None, response.text
        else:
            with transport.expecting_protocol(response):
                # A null reply is an empty one, while a path that finds nothing is a mistake in the settings.
                content = response.json(object_hook=lambda each: {k: "" if v is None else v for k, v in each.items()})
            text = _found("reply_path", settings.reply_path or templates.DEFAULT_REPLY_PATH, content, str)
        if settings.session_path and session is None:
            session = _found("session_path", settings.session_path, content, str, int)
        return self._redactor.answer(text), session


def _found(setting: str, path: str, content: object, *kinds: type) -> Any:
    if type(value := jmespath.search(path, content)) not in kinds:
        raise Halt(f"`{setting}` ({path}) finds no text in the response {json.dumps(content)}. Correct the path.")
    return value


def _transcript(request: Request, *more: tuple[str, str]) -> _Transcript:
    return request.system, tuple((said, reply.strip()) for said, reply in (*request.history, *more))
