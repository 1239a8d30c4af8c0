"""The one layer above all backends: the cache, concurrency, limits, retries and stops."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from fastsim_backends.failures import FailedAttempts
from fastsim_backends.keys import Redactor, without_echo
from fastsim_backends.parsing import without_thinking
from fastsim_backends.protocol import (
    Ambiguous,
    Answer,
    Backend,
    Crashed,
    Declined,
    Halt,
    Prepared,
    Rejected,
    Request,
    TransientError,
    Unreachable,
    as_second,
    is_blank,
    key_of,
)
from fastsim_backends.providers import WITH_BATCHES, load_provider
from fastsim_backends.providers.recorded import load_recording
from fastsim_backends.sessions import SessionBackend
from fastsim_backends.settings import BackendSettings
from fastsim_backends.spending import Budget, Meter, Room, Usage
from fastsim_cache import AnswerStore, CacheError, Record

if TYPE_CHECKING:
    from fastsim_backends.batches.rounds import Queue, Rounds

Check = Callable[[str], object]

ANSWER_ATTEMPTS = 3
MAX_ANSWER_CHARACTERS = 200_000
_WARN_AT_ATTEMPT = 5
_SESSION_LOST = (
    "session lost: in a new session the chatbot replies otherwise than it did, so this conversation cannot go on. "
    "Set a new `revision` to have every conversation anew"
)
HELLO = "Hello"
_log = logging.getLogger("fastsim_backends")


class Hello(Request):
    """A harmless message. Whether it is answered tells a fault of one message from a fault of all."""


class Caller(AbstractAsyncContextManager["Caller"]):
    """Asks one model. Use it in one `async with` block, and ask as much at once as you like.

    `served_model` is the name under which the model gave earlier answers that the new ones will stand beside.
    With `rounds`, which must be running, a model whose settings say `batch` is asked through batch jobs, and any model
    takes the answers of jobs that were submitted before. In the folder `failures`, failed attempts outlast a stop.
    """

    def __init__(
        self,
        settings: BackendSettings,
        *,
        store: AnswerStore | None = None,
        budget: Budget | None = None,
        served_model: str | None = None,
        rounds: "Rounds | None" = None,
        failures: Path | None = None,
    ) -> None:
        self.settings = settings
        self.identity = settings.identity()
        self.served_model = served_model
        self.usage = Usage()
        self.fault: str | None = None
        """What went wrong in the latest attempt, if it failed."""
        self.may_send = asyncio.Event()
        """While this is cleared, calls and retries wait. Those in flight go on."""
        self.may_send.set()
        # A recording costs nothing, never answers otherwise, and may hold the answers of several models.
        self._live = settings.provider != "recorded"
        self._store = store if self._live else None
        self._failed = FailedAttempts(failures) if failures else None
        self._budget = budget or Budget(None)
        self._meter = Meter(settings, self._budget, self.usage)
        self._rounds = rounds
        self._batch: Queue | None = None
        if rounds and store and settings.provider in WITH_BATCHES:
            self._batch = rounds.queue(settings, store, self._meter, self._open)
        self._semaphore = asyncio.Semaphore(settings.concurrency)
        self._rate_limiter = None
        if settings.requests_per_minute:
            from aiolimiter import AsyncLimiter

            # One call at a time spaces them evenly, which keeps under a limit however the server cuts its minutes.
            self._rate_limiter = AsyncLimiter(1, 60 / settings.requests_per_minute)
        self._redactor = Redactor(settings, *self._budget.models)
        self._backend: Backend | None = None
        self._fetches: dict[str, asyncio.Task[Record]] = {}
        self._in_flight: set[asyncio.Task[Any] | None] = set()
        self._halted: str | None = None
        self._ever_reached = False
        self._warned = False

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Calls in flight are paid for, so they are waited for, unless the block is cancelled."""
        fetches = self.stop()
        if error is not None and not isinstance(error, Exception):
            for fetch in fetches:
                fetch.cancel()
        try:
            await asyncio.gather(*fetches, return_exceptions=True)
        finally:
            if self._batch is not None:
                await self._batch.aclose()
            if self._backend is not None:
                await self._backend.aclose()

    def stop(self) -> list[asyncio.Task[Record]]:
        """Start no further call. Returns the fetches that are left, which end when the calls in flight do."""
        self._halt("the caller is closed.")
        return list(self._fetches.values())

    async def ask(self, request: Request, *, check: Check | None = None) -> Record:
        """The answer, from the store if it is there. `check` raises ValueError for a text that is of no use.

        A stored answer that is of no use is asked again.
        An answer that stays unusable comes back with `failure` set, and is not stored. All else that goes wrong
        raises Halt, here and in every request that is not in flight.
        """
        key = key_of(self.identity, request)
        try:
            if key not in self._fetches:
                if stored := self._look_up(key, check):
                    return stored
                self._raise_if_halted()
                self._fetches[key] = asyncio.create_task(self._fetch(key, request, check))
                self._fetches[key].add_done_callback(partial(self._forget, key))
                if self._rounds:
                    self._rounds.fetches += 1
            # Shielded, so that an asker who gives up takes the answer from neither the others nor the store.
            return await asyncio.shield(self._fetches[key])
        except (Halt, CacheError) as error:
            cause = self._halt(str(error))
        except asyncio.CancelledError:
            asker = asyncio.current_task()
            if self._halted is None or (asker and asker.cancelling()):
                raise
            cause = self._halted
        raise Halt(cause)  # outside the handler, which keeps the unredacted error out of its chain

    def _halt(self, cause: str) -> str:
        if self._halted is None:
            self._halted = self._redactor.message(f"{self.settings.spec}: {cause}")
            for fetch in self._fetches.values():
                if fetch not in self._in_flight and fetch is not asyncio.current_task():
                    fetch.cancel()
        return self._halted

    def _raise_if_halted(self) -> None:
        if self._halted is not None:
            raise Halt(self._halted)

    def _look_up(self, key: str, check: Check | None) -> Record | None:
        record = self._store.get(key) if self._store else None
        if self._store and record and _why_unusable(record.text, check):
            record = second_answer(self._store, record)
        if record is None:
            return None
        self._expect_same_model(record.served_model)
        self.usage.cache_hits += 1
        if reason := _why_unusable(record.text, check):
            self.usage.failures += 1
            return replace(record, failure=self._redactor.message(reason))
        return record

    def _forget(self, key: str, fetch: asyncio.Task[Record]) -> None:
        del self._fetches[key]
        if self._rounds:
            self._rounds.fetches -= 1
        if not fetch.cancelled():
            fetch.exception()  # else asyncio logs the error of a fetch whose asker has left

    async def _fetch(self, key: str, request: Request, check: Check | None) -> Record:
        # The semaphore is held between attempts, so a struggling server gets fewer requests instead of other ones.
        async with nullcontext() if self._batch else self._semaphore:
            try:
                # Another process may have stored the answer while this request stood in line.
                if stored := self._look_up(key, check):
                    return stored
                record = await (self._ask_until_usable if self._live else self._read_recording)(key, request, check)
                self.usage.failures += record.failure is not None
                return _keep(self._store, record, check) if self._store and record.failure is None else record
            except (Halt, CacheError) as error:
                raise Halt(self._halt(str(error))) from None

    async def _read_recording(self, key: str, request: Request, check: Check | None) -> Record:
        await self._wait_for_turn()
        answer = await self._open().ask(request)
        self.usage.cache_hits += 1
        return self._to_record(key, request, answer, check)

    async def _ask_until_usable(self, key: str, request: Request, check: Check | None) -> Record:
        failed = self._failed.of(key) if self._failed else []
        room = Room(too_low=self._failed.too_low.get(key, 0) if self._failed else 0)
        while len(failed) < ANSWER_ATTEMPTS:
            answer = await self._ask_model(key, request, room, again=bool(failed))
            last_attempt = answer.failure and self._batch and self._batch.is_only_way  # or it would take days
            self._expect_same_model(answer.served_model)
            if (record := self._to_record(key, request, self._as_stored(answer), check)).failure is None:
                return record
            failed += [record] * (ANSWER_ATTEMPTS if last_attempt else 1)
            if self._batch:
                self._batch.of_no_use.add(key)
            if self._failed:
                self._failed.keep(key, failed)
        return failed[-1]

    def _as_stored(self, answer: Answer) -> Answer:
        """A product's users see all that it sends, so its thinking stays."""
        return answer if self.settings.provider == "http" else replace(answer, text=without_thinking(answer.text))

    def _to_record(self, key: str, request: Request, answer: Answer, check: Check | None) -> Record:
        text, served = self._redactor.answer(answer.text), answer.served_model
        reason = answer.failure or _why_unusable(text, check)
        failure = self._redactor.message(reason) if reason else None
        self.fault = failure and f"{self.settings.spec}: {failure}"
        told = {field.name: getattr(answer, field.name) for field in fields(Answer)}
        told.update(text=text[:MAX_ANSWER_CHARACTERS], failure=failure)
        told.update(served_model=served and self._redactor.answer(served))
        return Record(key=key, model=self.identity, **vars(request), **told)

    async def _ask_model(self, key: str, request: Request, room: Room, *, again: bool) -> Answer:
        """An answer as the model would give it under no limit on cost."""
        while True:
            self._raise_if_halted()
            try:
                answer = await self._batch.ask(key, request, room, again=again) if self._batch else None
                if answer is None:
                    async with self._semaphore if self._batch else nullcontext():
                        answer = await self._send_with_retries(request, room, again=again)
                if not room.blames_cap(answer):
                    kind, colon, cause = (answer.failure or "").partition(":")
                    return replace(answer, failure=kind + colon + without_echo(cause, request)) if cause else answer
                if self._failed and room.too_low:
                    self._failed.keep_cut(key, room.too_low)
                if self._batch:
                    self._batch.of_no_use.add(key)
            except Rejected as error:
                if not (self._batch and self._batch.takes_over(error)) and not room.blames_cap(error):
                    raise
            again = True

    async def _send_with_retries(self, request: Request, room: Room, *, again: bool) -> Answer:
        from fastsim_backends.retries import with_retries

        async def attempt(is_retry: bool) -> Answer:
            if not await self._restore_session(request):
                return Answer("", failure=_SESSION_LOST)
            try:
                return await self._send(request, room, again=again or is_retry)
            except Ambiguous as ambiguous:
                if isinstance(request, Hello):
                    raise
                await self._check_that_it_answers(request)
                return ambiguous.answer

        return await with_retries(attempt, lambda: self._ever_reached, self._before_wait)

    async def _check_that_it_answers(self, request: Request) -> None:
        """Raises Halt if the model cannot be asked anything."""
        await self._send_with_retries(Hello(request.system, HELLO), Room(), again=True)

    async def _restore_session(self, request: Request) -> bool:
        """Say the earlier turns again if the server lacks them. False if it now replies otherwise than it did."""
        self._raise_if_halted()
        if isinstance(backend := self._open(), SessionBackend) and backend.has_lost(request):
            for at, (said, reply) in enumerate(request.history):
                earlier = replace(request, prompt=said, history=request.history[:at])
                answer = await self._send(earlier, Room(), again=True)
                if answer.text.strip() != reply.strip():
                    return False
        return True

    def _before_wait(self, fault: Exception, attempt: int, seconds: float) -> None:
        self._raise_if_halted()
        self.fault = self._redactor.message(f"{self.settings.spec}: {fault} (attempt {attempt})")
        if not self._warned and (attempt >= _WARN_AT_ATTEMPT or seconds > 10):
            self._warned = True
            _log.warning("%s", self._redactor.message(f"{self.settings.spec}: {fault}. Trying again."))

    async def _wait_for_turn(self) -> None:
        self._raise_if_halted()
        if self._rate_limiter:
            await self._rate_limiter.acquire()
        await self.may_send.wait()

    async def _send(self, request: Request, room: Room, *, again: bool) -> Answer:
        while True:
            with suppress(Prepared):
                return await self._call(request, room, again=again)

    async def _call(self, request: Request, room: Room, *, again: bool) -> Answer:
        """One call to the server, under every limit."""
        await self._wait_for_turn()
        backend = self._open()
        while (reserved := self._meter.reserve(request, room)) is None:
            await self._budget.next_release()
            await self._wait_for_turn()
        self._in_flight.add(asyncio.current_task())
        sent = True
        try:
            answer = await _attempt(backend, reserved.applied_to(request), self.settings.timeout)
        except Declined as fault:
            sent = not isinstance(fault, Unreachable)
            raise
        except (TransientError, asyncio.CancelledError):
            self._meter.charge_unanswered(request, reserved)
            raise
        finally:
            self._in_flight.discard(asyncio.current_task())
            self._ever_reached |= sent
            self._meter.release(reserved, sent=sent, again=again)
        self._meter.charge(request, answer, reserved)
        return answer

    def load(self) -> None:
        """Load the backend now, and not at the first answer that the cache lacks."""
        try:
            self._open()
        except Halt as halt:
            raise Halt(self._halt(str(halt))) from None

    def _open(self) -> Backend:
        if self._backend is None:
            try:
                provider, model = self.settings.provider, self.settings.model
                self._backend = load_provider(provider)(self.settings) if self._live else load_recording(model)
            except Halt:
                raise
            except Exception as error:
                raise Halt(f"the backend cannot be loaded ({type(error).__name__}: {error}).") from None
            if self.settings.provider == "http":
                cast(Any, self._backend).redactor = self._redactor
        return self._backend

    def _expect_same_model(self, served: str | None) -> None:
        if not served:
            return
        served, self.served_model = map(self._redactor.answer, (served, self.served_model or served))
        if served != self.served_model:
            raise Halt(
                f'the served model changed from "{self.served_model}" to "{served}", and their answers must not mix. '
                "Name an exact model version, or set a new `revision` to ask everything anew."
            )


def second_answer(store: AnswerStore, first: Record) -> Record | None:
    """The answer that took the place of an unusable one in the store, under that one's key and sample."""
    second = store.get(key_of(first.model, as_second(first)))
    return second and replace(second, key=first.key, sample=first.sample)


def _keep(store: AnswerStore, record: Record, check: Check | None) -> Record:
    """Store a usable answer, and return the one that stands: another process may have been first."""
    first = store.add(record)
    if first is record or not _why_unusable(first.text, check):
        return first
    second = as_second(record)
    return replace(store.add(replace(second, key=key_of(second.model, second))), key=record.key, sample=record.sample)


async def _attempt(backend: Backend, request: Request, seconds: float) -> Answer:
    """One attempt, which ends in an answer, a TransientError or a Halt."""
    try:
        async with asyncio.timeout(seconds):
            return await backend.ask(request)
    except TimeoutError:
        raise TransientError(f"no answer within the `timeout` of {seconds:g} s") from None
    except (Halt, TransientError) as fault:
        fault.args = (without_echo(str(fault), request),)
        raise
    except Exception as error:
        at = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"the backend raised {type(error).__name__}: {error} ({at.filename}, line {at.lineno})."
        raise Crashed(cause) from None


def _why_unusable(text: str, check: Check | None) -> str | None:
    if is_blank(text):
        return "empty answer"
    if len(text) > MAX_ANSWER_CHARACTERS:
        return f"too long: over {MAX_ANSWER_CHARACTERS:,} characters"
    try:
        if check is not None:
            check(text)
    except ValueError as error:
        return f"unusable: {error}"
    return None
