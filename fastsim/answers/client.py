"""Putting many requests to language models at once. Each is looked up in the cache first, and cached once answered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fastsim.answers.recording import HOLDS, is_recording
from fastsim.answers.scores import checked
from fastsim.answers.sources import Identity
from fastsim.errors import CallsStopped, LimitReached, StoppedError, quoted
from fastsim.options import Watcher
from fastsim_backends import BackendSettings, Budget, Caller, Halt, Request, run_blocking
from fastsim_backends.audited import AuditedCaller
from fastsim_backends.batches.jobs import folder_of, open_jobs
from fastsim_backends.caller import second_answer
from fastsim_backends.protocol import key_of
from fastsim_backends.providers import WITH_BATCHES
from fastsim_backends.spending import Usage
from fastsim_cache import AnswerStore, CacheError, Record

if TYPE_CHECKING:
    from fastsim_backends.batches.rounds import Rounds

Item = TypeVar("Item")
BATCH_ITEMS = 100_000
"""The most items that wait for batch jobs at once."""
_WATCH_SECONDS = 0.05
_log = logging.getLogger("fastsim")


def uses_batches(model: BackendSettings, batch: bool) -> bool:
    """`batch` is the work's option, which a model's own setting overrides."""
    return model.batch if model.batch is not None else batch and model.provider in WITH_BATCHES


def as_called(
    models: Iterable[BackendSettings], concurrency: int | None, batch: bool
) -> dict[BackendSettings, BackendSettings]:
    """Each model's settings under the work's options."""
    called = {}
    for model in models:
        changes: dict[str, object] = {"concurrency": concurrency} if concurrency else {}
        changes |= {"batch": True} if uses_batches(model, batch) else {}
        called[model] = model.model_copy(update=changes) if changes else model
    if batch and (ordinary := [model.spec for model in called.values() if model.batch is None]):
        _log.info("There is no batch API for %s, which gets ordinary calls.", ", ".join(dict.fromkeys(ordinary)))
    return called


@contextmanager
def opened_cache(cache_dir: Path | None) -> Iterator[AnswerStore]:
    try:
        with AnswerStore(cache_dir) as cache:
            yield cache
    except CacheError as error:
        raise StoppedError(str(error)) from None


def cached(keys: Iterable[str], cache_dir: Path | None) -> dict[str, Record]:
    """Those of these records that the cache holds. An evaluation that is no score counts as not there."""
    with opened_cache(cache_dir) as cache:
        held = cache.get_many(keys).values()
        usable = (second_answer(cache, record) if checked(record).failure else record for record in held)
        return {record.key: record for record in usable if record}


def cached_answers_of(models: Container[Identity], cache_dir: Path | None) -> dict[str, Record]:
    """Every answer of these models, for work that has more requests than could be looked up one by one."""
    with opened_cache(cache_dir) as cache:
        return {record.key: record for record in cache.records() if record.model in models}


def uncached(
    requests: Iterable[Request], model: Identity, cache_dir: Path | None, stored: Container[str] = ()
) -> list[Request]:
    """The distinct requests whose answers are neither among the `stored` keys nor in the cache."""
    by_key = {key: request for request in requests if (key := key_of(model, request)) not in stored}
    free = cached(by_key, cache_dir)
    return [request for key, request in by_key.items() if key not in free]


async def _let_land(in_flight: list[asyncio.Task[Record]]) -> None:
    """These calls are paid for, so even Ctrl-C waits for their answers. A second one cancels the wait."""
    if in_flight and (task := asyncio.current_task()) and task.cancelling():
        _log.info("Waiting for the calls under way, which are paid for. Ctrl-C again abandons them.")
    await asyncio.gather(*in_flight, return_exceptions=True)


class _Interrupted(Exception):
    """Stands for a KeyboardInterrupt from `progress`, which would end the event loop with calls in flight."""


class ModelClient:
    """Asks some models, and asks no request twice. `CallSession.client` makes one."""

    def __init__(
        self,
        settings: Mapping[BackendSettings, BackendSettings],
        store: Path | None,
        budget: Budget,
        count: Callable[[BackendSettings, Usage], None],
        watcher: Watcher | None,
        failures: Path,
        audited: BackendSettings | None,
    ) -> None:
        self._audited = audited and settings[audited]
        self._settings, self._store, self._budget, self._failures = settings, store, budget, failures
        self._count, self._watcher = count, watcher
        self._callers: dict[BackendSettings, Caller] = {}
        self.asked: dict[str, Record] = {}
        """What `ask` has returned. It includes the failures, which the cache never holds."""

    def caller(self, model: BackendSettings) -> Caller:
        """For use within `each`."""
        return self._callers[self._settings[model]]

    async def ask(
        self, model: BackendSettings, request: Request, *, check: Callable[[str], object] | None = None
    ) -> Record:
        """For use within `each`. `check` raises ValueError for an unusable answer."""
        caller = self.caller(model)
        if (key := key_of(caller.identity, request)) not in self.asked:
            try:
                self.asked[key] = await caller.ask(request, check=check)
            except Halt:
                if is_recording(caller.identity) and not self._budget.reached:
                    raise Halt(f"No answer to {quoted(request.prompt)} is recorded. {HOLDS}") from None
                raise
        return self.asked[key]

    def each(
        self, items: Iterable[Item], work: Callable[[Item], Awaitable[None]], *, earlier: Collection[Record] = ()
    ) -> None:
        """Do `work` for all items at once. A fault that asking again will not cure is a StoppedError.

        So is a model that now answers under another name than it did in the `earlier` records.
        """
        assert self._settings, "a design that was read from a folder can call nobody"
        try:
            run_blocking(self._each(items, work, earlier))
        except (Halt, CacheError) as error:
            raise (LimitReached if self._budget.reached else CallsStopped)(str(error)) from None
        except _Interrupted:
            raise KeyboardInterrupt from None

    async def _each(
        self, items: Iterable[Item], work: Callable[[Item], Awaitable[None]], earlier: Collection[Record]
    ) -> None:
        queue, rounds = iter(items), None
        # More workers than slots keep every slot busy, without a task for each of a million items.
        count = 4 * sum(model.concurrency for model in set(self._settings.values()))
        cache = AnswerStore(self._store)
        if any(model.batch or open_jobs(folder_of(model, cache)) for model in self._settings.values()):
            from fastsim_backends.batches.rounds import Rounds

            first = list(islice(queue, BATCH_ITEMS))
            queue, rounds, count = chain(first, queue), Rounds(), len(first)

        async def worker() -> None:
            try:
                for item in queue:
                    await work(item)
            except KeyboardInterrupt:
                raise _Interrupted from None

        # Connections belong to an event loop, and none runs between two calls of `each`, so they are opened here.
        async with AsyncExitStack() as stack:
            stack.enter_context(cache)
            self._callers = {
                model: self._caller(model, cache, earlier, rounds) for model in set(self._settings.values())
            }
            for caller in self._callers.values():
                stack.callback(self._count, caller.settings, caller.usage)
                await stack.enter_async_context(caller)
            workers = [asyncio.create_task(worker()) for _ in range(count)]
            if self._watcher and workers:
                workers.append(asyncio.create_task(self._watch(self._watcher, set(workers))))
            tasks = workers + ([asyncio.create_task(rounds.run())] if rounds else [])
            try:
                await asyncio.gather(*workers)
            finally:
                for task in tasks:
                    task.cancel()
                left = [fetch for caller in self._callers.values() for fetch in caller.stop()]
                await asyncio.gather(*tasks, return_exceptions=True)
                await _let_land([fetch for fetch in left if not (fetch.done() or fetch.cancelling())])

    async def _watch(self, watcher: Watcher, workers: set[asyncio.Task[None]]) -> None:
        while workers:
            go_on = watcher.watch([caller.fault for caller in self._callers.values() if caller.fault])
            for caller in self._callers.values():
                (caller.may_send.set if go_on else caller.may_send.clear)()
            _, workers = await asyncio.wait(workers, timeout=_WATCH_SECONDS)

    def _caller(
        self, model: BackendSettings, cache: AnswerStore, earlier: Collection[Record], rounds: "Rounds | None"
    ) -> Caller:
        identity = model.identity()
        served = next((r.served_model for r in earlier if r.served_model and r.model == identity), None)
        return (AuditedCaller if model == self._audited else Caller)(
            model, store=cache, budget=self._budget, served_model=served, rounds=rounds, failures=self._failures
        )
