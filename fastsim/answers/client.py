"""Putting many requests to language models at once. Each is looked up in the cache first, and cached once answered."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import AsyncExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from fastsim.answers.call_options import CallOptions
from fastsim.answers.requests import key_of
from fastsim.errors import StoppedError
from fastsim_backends import Answer, BackendSettings, Budget, Caller, Halt, Request, run_blocking
from fastsim_cache import AnswerStore, CacheError, Record

Item = TypeVar("Item")


def cached(keys: Iterable[str], cache_dir: Path | None) -> dict[str, Record]:
    """Those of these records that the cache holds."""
    try:
        with AnswerStore(cache_dir) as cache:
            return cache.get_many(keys) if cache.folder.exists() else {}
    except CacheError as error:
        raise StoppedError(str(error)) from None


class ModelClient:
    """Asks these models within one budget, and asks no request twice.

    `amend` rewrites each answer before it is judged and cached.
    """

    def __init__(
        self,
        models: Iterable[BackendSettings],
        options: CallOptions,
        amend: Callable[[Answer], Answer] = lambda answer: answer,
    ) -> None:
        faster = {"concurrency": options.concurrency} if options.concurrency else {}
        self._settings = {model: model.model_copy(update=faster) for model in models}
        self._cache_dir, self._amend = options.cache_dir, amend
        self._budget = Budget(options.max_calls, options.spent)
        self._callers: dict[BackendSettings, Caller] = {}
        self.usage: Counter[str] = Counter()
        self.asked: dict[str, Record] = {}
        """What `ask` has returned. It includes the failures, which the cache never holds."""

    async def ask(
        self, model: BackendSettings, request: Request, *, check: Callable[[str], object] | None = None
    ) -> Record:
        """For use within `each`. `check` raises ValueError for an unusable answer."""
        caller = self._callers[self._settings[model]]
        if (key := key_of(caller.identity, request)) not in self.asked:
            self.asked[key] = await caller.ask(request, check=check)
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
            raise StoppedError(f"{error} Every answer so far is kept; the same command goes on from here.") from None

    async def _each(
        self, items: Iterable[Item], work: Callable[[Item], Awaitable[None]], earlier: Collection[Record]
    ) -> None:
        queue = iter(items)

        async def worker() -> None:
            for item in queue:
                await work(item)

        # Connections belong to an event loop, and none runs between two calls of `each`, so they are opened here.
        async with AsyncExitStack() as stack:
            cache = stack.enter_context(AnswerStore(self._cache_dir))
            self._callers = {model: self._caller(model, cache, earlier) for model in set(self._settings.values())}
            for caller in self._callers.values():
                stack.callback(lambda caller=caller: self.usage.update(asdict(caller.usage)))  # type: ignore[misc]
                await stack.enter_async_context(caller)
            # More workers than slots keep every slot busy, without a task for each of a million items.
            workers = [asyncio.create_task(worker()) for _ in range(4 * sum(s.concurrency for s in self._callers))]
            try:
                await asyncio.gather(*workers)
            finally:
                for task in workers:
                    task.cancel()
                await asyncio.gather(*workers, return_exceptions=True)

    def _caller(self, model: BackendSettings, cache: AnswerStore, earlier: Collection[Record]) -> Caller:
        identity = model.identity()
        served = next((r.served_model for r in earlier if r.served_model and r.model == identity), None)
        return Caller(model, store=cache, budget=self._budget, served_model=served, amend=self._amend)
