"""Gathers requests until nothing else can go on, sends them as batch jobs, and waits. That is one round."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar
from uuid import uuid4

from filelock import AsyncFileLock

from fastsim_backends import transport
from fastsim_backends.batches import BatchApi, Outcome
from fastsim_backends.batches.jobs import Job, folder_of, open_jobs
from fastsim_backends.batches.json_api import NotThere
from fastsim_backends.dialect import as_recorded
from fastsim_backends.keys import without_echo
from fastsim_backends.protocol import Answer, Declined, Halt, Rejected, Request, TransientError
from fastsim_backends.retries import scaled, with_retries
from fastsim_backends.settings import BackendSettings
from fastsim_backends.spending import Meter, Reservation, Room
from fastsim_cache import AnswerStore, CacheError

T = TypeVar("T")

MAX_JOB_LINES, MAX_JOB_BYTES = 50_000, 100 * 10**6
"""Well within all three providers' limits."""
JOB_ATTEMPTS = 5
_TRANSFER_SECONDS = 1800
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 5.0, 60.0
_QUIET_PASSES = 20
"""More passes of the event loop than an asker needs to get from one answer to its next request."""
_log = logging.getLogger("fastsim_backends")


class Rounds:
    """Shared by the callers of one piece of work, so that a round holds all that they can ask at that point."""

    def __init__(self) -> None:
        self.queues: list[Queue] = []
        self.fetches = 0
        """The requests that lack an answer, in batches or not."""

    def queue(self, settings: BackendSettings, store: AnswerStore, meter: Meter, backend: Callable[[], Any]) -> "Queue":
        self.queues.append(Queue(settings, store, meter, backend))
        return self.queues[-1]

    async def run(self) -> None:
        """Until it is cancelled."""
        while True:
            await self._until_all_wait()
            for queue in self.queues:
                await queue.guarded(queue.prepare())
            if self._all_wait():
                await asyncio.gather(*(queue.guarded(queue.exchange()) for queue in self.queues if queue.waiting))

    def _all_wait(self) -> bool:
        return 0 < self.fetches == sum(len(queue.waiting) for queue in self.queues)

    async def _until_all_wait(self) -> None:
        quiet = 0
        while quiet < _QUIET_PASSES:
            before = self.fetches
            await asyncio.sleep(0 if self._all_wait() else 0.01)
            quiet = quiet + 1 if self._all_wait() and self.fetches == before else 0


@dataclass
class _Waiting:
    request: Request
    room: Room
    answer: asyncio.Future[Answer | None]
    again: bool
    attempts: int = 0


class Queue:
    """One model's requests that wait for a batch job. `backend` opens the model's provider."""

    def __init__(self, settings: BackendSettings, store: AnswerStore, meter: Meter, backend: Callable[[], Any]) -> None:
        self._settings, self._store, self._meter, self._backend = settings, store, meter, backend
        self._folder = folder_of(settings, store)
        self._pending = {key for job in open_jobs(self._folder) for key in job.keys}
        """The keys that earlier work has submitted. They are paid for, so even work without batches waits for them."""
        self.is_only_way = False
        """Whether the model takes no ordinary call."""
        self.of_no_use: set[str] = set()
        """The keys whose answers were read, and will never be stored."""
        self.waiting: dict[str, _Waiting] = {}
        self._opened: BatchApi | None = None
        self._tried: set[str] = set()
        self._read: list[Job] = []
        self._reserved: dict[str, tuple[Request, Reservation]] = {}
        self._hopeless: str | None = None
        self._reached = False

    async def ask(self, key: str, request: Request, room: Room, *, again: bool) -> Answer | None:
        """None if the request is to be sent as an ordinary one, as it is after a failure: a job may take a day."""
        if not self.is_only_way and (again or not (self._settings.batch or key in self._pending)):
            await asyncio.sleep(0)  # a job's other answers are stored before this call can meet a limit
            return None
        waiting = self.waiting[key] = _Waiting(request, room, asyncio.get_running_loop().create_future(), again)
        try:
            return await waiting.answer
        finally:
            self.waiting.pop(key, None)

    def takes_over(self, error: Rejected) -> bool:
        """Whether this is how a batch deployment on Azure refuses an ordinary call."""
        if refused := bool(self._settings.batch) and error.code == "OperationNotSupported":
            self.is_only_way = True
        return refused

    async def guarded(self, step: Awaitable[None]) -> None:
        """What goes wrong is raised in all who wait."""
        try:
            await step
        except Exception as error:
            known = isinstance(error, Halt | CacheError)
            cause = str(error) if known else f"the batch job failed ({type(error).__name__}: {error})."
            while self.waiting:
                if not (answer := self.waiting.popitem()[1].answer).done():
                    answer.set_exception(Halt(cause))

    async def prepare(self) -> None:
        """One ordinary call for each schema shows in a second what a job would take a day to refuse."""
        self._forget_what_was_read()
        if self._hopeless:
            raise Halt(f"{self._hopeless} Try later, or without batches.")
        for key in self._unsubmitted(open_jobs(self._folder)):
            schema = repr(self.waiting[key].request.schema)
            if not self._settings.batch or not (schema in self._tried or self.is_only_way):
                self._tried.add(schema)
                self._hand_over(key, None)

    async def exchange(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(self._folder / "submission.lock"):  # the same command may be running twice
            jobs = [job for job in open_jobs(self._folder) if not self.waiting.keys().isdisjoint(job.keys)]
            jobs = [job for job in jobs if await self._resume(job)]
            for lines in self._affordable(self._unsubmitted(jobs) if self._settings.batch else [], bool(jobs)):
                jobs.append(await self._submit(lines))
        pause = _FIRST_POLL_SECONDS
        while jobs := [job for job in jobs if not await self._collect(job)]:
            await asyncio.sleep(max(scaled(pause), 0.01))
            pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)

    async def aclose(self) -> None:
        self._forget_what_was_read()
        for request, reserved in self._reserved.values():  # their jobs go on
            self._meter.release(reserved)
            self._meter.charge_unanswered(request, reserved, batch=True)
        if self._opened is not None:
            await self._opened.aclose()

    @property
    def _api(self) -> BatchApi:
        if self._opened is None:
            self._opened = import_module(f"{__package__}.{self._settings.provider}").Api(self._backend())
        return self._opened

    def _unsubmitted(self, jobs: list[Job]) -> list[str]:
        submitted = {key for job in jobs for key in job.keys}
        return [key for key in self.waiting if key not in submitted]

    def _hand_over(self, key: str, answer: Answer | None) -> None:
        if not (future := self.waiting.pop(key).answer).done():
            future.set_result(answer)

    def _affordable(self, keys: list[str], may_be_none: bool) -> Iterator[dict[str, bytes]]:
        """The lines of each new job. What the budget leaves out waits for the next round."""
        lines: dict[str, bytes] = {}
        size = 0
        for key in keys:
            request = self.waiting[key].request
            try:
                reserved = self._meter.reserve(request, self.waiting[key].room, batch=True)
            except Halt:
                if lines or may_be_none:
                    break
                raise
            if reserved is None:
                break
            self._reserved[key] = request, reserved
            lines[key] = json.dumps(self._api.line(key, reserved.applied_to(request))).encode("ascii")
            size += len(lines[key])
            if len(lines) == MAX_JOB_LINES or size > MAX_JOB_BYTES:
                yield lines
                lines, size, may_be_none = {}, 0, True
        if lines:
            yield lines

    async def _resume(self, job: Job) -> bool:
        """Whether the provider has the job. A stop may have come between its note and its id."""
        if job.id is None:
            job.id = await self._with_retries(lambda _: self._api.find(job))
            if job.id is None:
                self._drop(job)
        if job.id:
            job.save(self._folder)
            _log.info("%s: waiting again for the batch job %s.", self._settings.spec, job.id)
        return job.id is not None

    def _drop(self, job: Job, *, sent: bool = False) -> None:
        """Forget a job that the provider will not run."""
        for key in self._reserved.keys() & job.keys:
            self._meter.release(self._reserved.pop(key)[1], sent=sent)
        job.keys = []
        job.save(self._folder)

    async def _submit(self, lines: dict[str, bytes]) -> Job:
        dialect, name = self._backend().dialect, f"fastsim-{uuid4().hex}"
        job = Job(name=name, created=time.time(), size=len(lines), schema_mode=dialect.schema_mode, keys=list(lines))
        job.sent_instead = dialect.sent_instead
        job.caps = {key: cap for key in lines if (cap := self._reserved[key][1].cap)}
        job.save(self._folder)
        refused = False

        async def attempt(again: bool) -> str:
            nonlocal refused
            if again and (found := await self._api.find(job)):  # only the response was lost
                return found
            try:
                return await self._api.submit(name, list(lines.values()))
            except Halt:
                refused = True
                raise

        try:
            job.id = await self._with_retries(attempt)
        except NotThere as error:
            raise Halt(f"the server has no batch API ({error}). Set batch = false for this backend.") from None
        finally:
            if refused:
                self._drop(job)
            job.save(self._folder)
        _log.info(
            "%s: submitted the batch job %s, with %s requests. It may take a day. If you stop, the same command "
            "picks it up.",
            *(self._settings.spec, job.id, f"{job.size:,}"),
        )
        return job

    async def _collect(self, job: Job) -> bool:
        """Hand out the job's answers if it has ended. A request that got none waits for the next round."""
        try:
            results = await self._with_retries(lambda _: self._api.results(str(job.id)))
        except NotThere:
            raise Halt(
                f"the provider does not have the batch job {job.id}. Use the API key that submitted it, or delete "
                f"{job.path(self._folder)} to submit its requests again."
            ) from None
        if results is None:
            return False
        if results.complete and not results.answers.keys() >= set(job.keys):
            job.id, job.not_ids = None, [*job.not_ids, str(job.id)]
            return not await self._resume(job)
        if results.failure:
            self._drop(job, sent=True)
            raise Halt(
                f"the provider turned down the batch job {job.id} ({results.failure}). If it was too large for your "
                "account, send it in parts with --max-calls."
            )
        self._read.append(job)
        self._hand_out(job, results.answers)
        return True

    def _hand_out(self, job: Job, outcomes: dict[str, Outcome]) -> None:
        unanswered, halt = 0, None
        for key in sorted(self.waiting.keys() & job.keys):
            waiting, outcome = self.waiting[key], outcomes.get(key, TransientError("expired"))
            request, reserved = waiting.request, Reservation(cap=job.caps.get(key))
            if key in self._reserved:
                reserved = self._reserved.pop(key)[1]
                self._meter.release(reserved, again=waiting.again)
            if isinstance(outcome, Answer):
                waiting.room.cap = reserved.cap
                self._meter.charge(request, outcome, reserved, batch=True)
                mode = as_recorded(request, job.schema_mode)
                self._hand_over(key, replace(outcome, schema_mode=mode, sent_instead=job.sent_instead))
                continue
            self.of_no_use.add(key)
            cause = without_echo(str(outcome), request)
            if isinstance(outcome, Halt):
                halt = cause
                continue
            if not isinstance(outcome, Declined):
                self._meter.charge_unanswered(request, reserved, batch=True)
            waiting.attempts, waiting.again = waiting.attempts + 1, True
            unanswered += 1
            if waiting.attempts >= JOB_ATTEMPTS:
                self._hopeless = f"{JOB_ATTEMPTS} batch jobs in a row did not answer a request ({cause})."
        if halt:
            raise Halt(halt)
        if unanswered:
            _log.info("%s: %s requests got no answer, and are asked again.", self._settings.spec, f"{unanswered:,}")

    def _forget_what_was_read(self) -> None:
        """A job's note stays for as long as it has an answer that is not stored, and that other work may want."""
        while self._read:
            job = self._read.pop()
            stored = self._store.get_many(job.keys)
            job.keys = [key for key in job.keys if key not in stored and key not in self.of_no_use]
            job.save(self._folder)
        self.of_no_use.clear()

    async def _with_retries(self, step: Callable[[bool], Awaitable[T]]) -> T:
        async def attempt(again: bool) -> T:
            try:
                async with asyncio.timeout(_TRANSFER_SECONDS):
                    with transport.expecting_protocol():
                        result = await step(again)
            except TimeoutError:
                raise TransientError("the batch API does not respond") from None
            self._reached = True
            return result

        return await with_retries(attempt, lambda: self._reached)
