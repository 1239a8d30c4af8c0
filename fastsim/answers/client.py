"""Getting the answers that runs lack: from the cache if it has them, and otherwise from the models, all at once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from typing import TypeVar

from fastsim.answers.call_options import CallOptions
from fastsim.answers.index import AnswerIndex
from fastsim.answers.requests import StyleRequests, key_of
from fastsim.answers.scores import read_scores
from fastsim.answers.sources import Identity, ModelKey, model_key
from fastsim.errors import StoppedError
from fastsim_backends import Answer, BackendSettings, Budget, Caller, Halt, Request, run_blocking
from fastsim_cache import AnswerStore, CacheError, Record

Item = TypeVar("Item")
Wanted = tuple[int, int, int]
"""A style, a message and a sample."""


class ModelClient:
    """Puts requests to the models of a design, within one budget. `known` records outrank the cache.

    `amend` rewrites each answer before it is judged and stored.
    """

    def __init__(
        self,
        settings: Mapping[ModelKey, BackendSettings],
        known: dict[str, Record],
        call_options: CallOptions,
        amend: Callable[[Answer], Answer] = lambda answer: answer,
    ) -> None:
        faster = {"concurrency": call_options.concurrency} if call_options.concurrency else {}
        self.settings = {key: own.model_copy(update=faster) for key, own in settings.items()}
        self.known, self.cache_dir = known, call_options.cache_dir
        self._amend = amend
        self.usage: Counter[str] = Counter()
        self.unsaved: dict[str, Record] = {}
        """What has been added to `known`, for the owner to store and clear."""
        self._budget = Budget(call_options.max_calls, call_options.spent)
        self._callers: dict[BackendSettings, Caller] = {}

    def remember(self, record: Record) -> Record:
        self.known[record.key] = self.unsaved[record.key] = record
        return record

    def cached(self, keys: Iterable[str]) -> dict[str, Record]:
        """Those of these records that cost nothing."""
        keys = list(keys)
        found = {key: self.known[key] for key in keys if key in self.known}
        try:
            with AnswerStore(self.cache_dir) as store:
                return found | (
                    store.get_many(key for key in keys if key not in found) if store.folder.exists() else {}
                )
        except CacheError as error:
            raise StoppedError(str(error)) from None

    async def ask(
        self,
        role: str,
        model: Identity,
        request: Request,
        *,
        again: bool = False,
        check: Callable[[str], object] | None = None,
    ) -> Record:
        """For use within `each`. With `again`, a known failure is asked anew. `check` rejects unusable answers."""
        record = self.known.get(key_of(model, request))
        if record is not None and not (again and record.failure):
            return record
        caller = self._callers[self.settings[model_key(role, model)]]
        return self.remember(await caller.ask(request, check=check))

    def each(self, items: Iterable[Item], work: Callable[[Item], Awaitable[None]]) -> None:
        """Do `work` for all items at once. A fault that asking again will not cure is a StoppedError."""
        assert self.settings, "a design that was read from a folder can call nobody"
        try:
            run_blocking(self._each(items, work))
        except (Halt, CacheError) as error:
            raise StoppedError(f"{error} Every answer so far is kept; the same command goes on from here.") from None

    async def _each(self, items: Iterable[Item], work: Callable[[Item], Awaitable[None]]) -> None:
        queue = iter(items)

        async def worker() -> None:
            for item in queue:
                await work(item)

        async with AsyncExitStack() as stack:
            store = stack.enter_context(AnswerStore(self.cache_dir))
            self._callers = {settings: self._caller(settings, store) for settings in set(self.settings.values())}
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

    def _caller(self, settings: BackendSettings, store: AnswerStore) -> Caller:
        identity = settings.identity()
        served = next((r.served_model for r in self.known.values() if r.served_model and r.model == identity), None)
        return Caller(settings, store=store, budget=self._budget, served_model=served, amend=self._amend)


def preload(answer_index: AnswerIndex, client: ModelClient) -> None:
    """Add every whole exchange that the cache holds for the index's messages. A warm sweep then misses nothing."""
    reply_keys = {
        requests: {
            at: key_of(counselor, requests.reply_request(*at))
            for at in requests.every_sample()
            if (requests.index, *at) not in answer_index.positions
        }
        for requests in answer_index.requests.values()
        if (counselor := requests.source.counselor) is not None
    }
    found = client.cached(key for keys in reply_keys.values() for key in keys.values())
    replies = {
        requests: {at: found[key] for at, key in keys.items() if key in found} for requests, keys in reply_keys.items()
    }
    evaluation_keys = {requests: requests.evaluation_keys(own) for requests, own in replies.items()}
    found = client.cached(key for keys in evaluation_keys.values() for key in keys.values())
    for requests, keys in evaluation_keys.items():
        for at, key in keys.items():
            if key in found:
                with suppress(ValueError):  # an unreadable one becomes a failure if a run needs it
                    answer_index.add(requests.exchange(at[0], replies[requests][at], found[key]))
                    client.remember(replies[requests][at])
                    client.remember(found[key])


def fetch(
    answer_index: AnswerIndex,
    client: ModelClient,
    wanted: Iterable[Wanted],
    *,
    again: bool = False,
    each_done: Callable[[], None],
) -> None:
    """Get these exchanges into the index. With `again`, those that failed are asked anew."""
    stored = {
        index: requests.replies_among(answer_index.records.values())
        for index, requests in answer_index.requests.items()
    }

    async def reply_to(requests: StyleRequests, message: int, sample: int) -> Record:
        reply, counselor = stored[requests.index].get((message, sample)), requests.source.counselor
        if counselor is not None and (reply is None or (again and reply.failure)):
            return await client.ask("counselor", counselor, requests.reply_request(message, sample), again=again)
        assert reply is not None, "without a counselor, only stored replies are wanted"
        return reply

    async def complete(entry: Wanted) -> None:
        style, message, sample = entry
        requests = answer_index.requests[style]
        reply, evaluation = await reply_to(requests, message, sample), None
        if not reply.failure:
            request = requests.evaluation_request(message, reply)
            evaluation = await client.ask(
                "evaluator", requests.source.evaluator, request, again=again, check=read_scores
            )
        answer_index.add(requests.exchange(message, reply, evaluation))
        each_done()

    client.each(wanted, complete)
