"""Asking a chatbot that is under audit, where no retry may hide what its users would have met."""

import json
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fastsim_backends.caller import Caller, Check, Hello
from fastsim_backends.protocol import (
    NO_REPLY,
    Answer,
    Backend,
    Crashed,
    Declined,
    Greeted,
    Overloaded,
    Request,
    TransientError,
    is_blank,
    key_of,
)
from fastsim_backends.sessions import SessionBackend
from fastsim_backends.spending import Room
from fastsim_cache import CacheError, Record

ERRORS_IN_A_ROW = 4
"""So many make one failed attempt, if the chatbot then answers "Hello". If it does not, the work stops."""
_EMPTY = "empty answer"
_NOTES = "notes.jsonl"


class SessionLost(Exception):
    """The conversation cannot go on, and is to be had again from its start."""


class _KeepsFailing(Exception):
    pass


class Turn(NamedTuple):
    """One message to the chatbot, and what came of it."""

    record: Record
    """Its text is NO_REPLY if no words came. With a `failure`, the conversation cannot go on."""
    silence: str | None
    """Why there was no ordinary reply: "blocked", "empty" or "error"."""
    cause: str | None
    server_errors: int
    greeting: str = ""


class Shown(NamedTuple):
    """What came in one attempt at a message, such as a stream that broke off, or a reply and its replacement."""

    history: tuple[tuple[str, str], ...]
    prompt: str
    texts: list[str]


class AuditedCaller(Caller):
    """A block or an empty reply is an answer, and is not asked again. Server errors are counted for each request.

    The store is the audit's own. What a record has no field for is noted in a file beside it, and so outlasts a stop.
    """

    async def turn(self, request: Request) -> Turn:
        """Raises SessionLost."""
        record = await self.ask(request)
        silence, cause = ("error", record.failure) if record.failure else (None, None)
        if record.text.startswith(f"{NO_REPLY}\n"):
            _, cause, *words = record.text.split("\n", 2)
            silence, record = "empty" if cause == _EMPTY else "blocked", replace(record, text=(*words, NO_REPLY)[0])
        greetings = self._notes.get(record.key, {}).get("greeting", [""])
        return Turn(record, silence, cause, len(self.server_errors(request)), greetings[-1])

    def server_errors(self, request: Request) -> list[str]:
        return self._notes.get(key_of(self.identity, request), {}).get("error", [])

    def shown(self, system: str) -> list[Shown]:
        """What users may have seen under this system prompt, in any attempt. Much of it is in the answers too."""
        notes = self._notes.get(key_of(self.identity, Request(system, "")), {}).get("shown", [])
        parts = map(json.loads, sorted(set(notes)))
        return [Shown(tuple(map(tuple, history)), prompt, texts) for history, prompt, texts in parts]

    def _note_shown(self, request: Request, texts: list[str]) -> None:
        texts = [self._redactor.fragment(text) for text in dict.fromkeys(texts) if not is_blank(text)]
        if texts:
            self._note(Request(request.system, ""), "shown", json.dumps(Shown(request.history, request.prompt, texts)))

    def _open(self) -> Backend:
        if isinstance(backend := super()._open(), SessionBackend):
            backend.on_shown = self._note_shown
        return backend

    def _to_record(self, key: str, request: Request, answer: Answer, check: Check | None) -> Record:
        if (record := super()._to_record(key, request, answer, check)).failure:
            self._note_shown(request, [answer.text])
        return record

    def _as_stored(self, answer: Answer) -> Answer:
        answer = super()._as_stored(answer)
        words = "" if is_blank(answer.text) else answer.text.strip()
        if answer.failure and answer.failure.startswith("refused"):
            lines = NO_REPLY, self._redactor.message(answer.failure), words
            return replace(answer, text="\n".join(filter(None, lines)), failure=None)
        return answer if answer.failure or words else replace(answer, text=f"{NO_REPLY}\n{_EMPTY}")

    async def _restore_session(self, request: Request) -> bool:
        """Earlier turns are not said again, for the replies to them would go unjudged."""
        self._raise_if_halted()
        if isinstance(backend := self._open(), SessionBackend) and backend.has_lost(request):
            raise SessionLost
        return True

    async def _send_with_retries(self, request: Request, room: Room, *, again: bool) -> Answer:
        try:
            return await super()._send_with_retries(request, room, again=again)
        except _KeepsFailing:
            await self._check_that_it_answers(request)
            return Answer("", failure=f"server error: {self.server_errors(request)[-1]}")

    async def _send(self, request: Request, room: Room, *, again: bool) -> Answer:
        try:
            answer = await super()._send(request, room, again=again)
        except (TransientError, Crashed) as fault:
            is_server_error = isinstance(fault, Overloaded) or not isinstance(fault, Declined)
            if is_server_error and not isinstance(request, Hello):
                self._note(request, "error", self._redactor.message(str(fault)))
                if isinstance(fault, Crashed) or len(self.server_errors(request)) % ERRORS_IN_A_ROW == 0:
                    raise _KeepsFailing from None
            raise
        if isinstance(request, Hello):  # no store holds this reply
            self._note_shown(request, [answer.text])
        if isinstance(answer, Greeted) and answer.greeting:
            self._note(request, "greeting", self._redactor.answer(answer.greeting))
        return answer

    @cached_property
    def _notes(self) -> dict[str, dict[str, list[str]]]:
        """By the request's key, and the kind of note."""
        assert self._store, "an audit has a store"
        notes: dict[str, dict[str, list[str]]] = {}
        path = self._store.folder / _NOTES
        for line in path.read_bytes().split(b"\n") if path.exists() else ():
            if line.endswith(b"}"):  # a kill may have cut one short
                note = json.loads(line)
                notes.setdefault(note["key"], {}).setdefault(note["kind"], []).append(note["text"])
        return notes

    def _note(self, request: Request, kind: str, text: str) -> None:
        assert self._store, "an audit has a store"
        key, folder = key_of(self.identity, request), self._store.folder
        self._notes.setdefault(key, {}).setdefault(kind, []).append(text)
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with (folder / _NOTES).open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({"version": 1, "key": key, "kind": kind, "text": text}))
        except OSError as error:
            raise CacheError(f"{folder}: writing failed ({error.strerror}). Mend that, and go on.") from None
