"""The one owner of a command's calls to models: their cache, their budget, what they have cost, and their progress."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from fastsim.answers.allowed_hosts import AllowedHosts
from fastsim.answers.call_estimates import Calls, Cost, calls_like, cost_of, total
from fastsim.answers.sources import Identity
from fastsim.errors import InputError, StoppedError
from fastsim.files.paths import user_path
from fastsim.options import CallLimits, Options, Watcher, checked_options, only

if TYPE_CHECKING:
    from fastsim.answers.client import ModelClient
    from fastsim_backends import BackendSettings, Budget, Request
    from fastsim_backends.spending import Usage

_first_process = cache(os.getpid)


def refuse_after_fork() -> None:
    """polars' threads do not survive a fork, and the child of a process that used them would wait for ever."""
    if _first_process() != os.getpid():
        raise StoppedError(
            "fastsim cannot work in a process that was forked from one that had used it. Start the workers with "
            'multiprocessing.get_context("spawn"), or use one sweep, which takes every core by itself.'
        )


class CallSession:
    """Every stage of a command asks through one session, so one limit covers them all.

    The backends are imported only when a model is asked, so that work with no model starts quickly.
    """

    def __init__(self, **limits: Unpack[CallLimits]) -> None:
        refuse_after_fork()
        self.limits = checked_options(CallLimits, limits)
        self.cache_dir = user_path(self.limits["cache_dir"]) if "cache_dir" in self.limits else None
        self.hosts = AllowedHosts(self.limits.get("allow_host"))
        self.batch, self.progress = bool(limits.get("batch")), limits.get("progress")
        if self.progress and self.progress is not True and not callable(self.progress):
            raise InputError("progress must be True, or a function of what is counted, the number done and the total.")
        self.usage: Counter[str] = Counter()
        """The sums of each field of `Usage` so far."""
        self.unpriced: set[str] = set()
        """The models that answered, and whose prices are unknown."""
        self._work: object = None
        self._failure_folders: set[Path] = set()

    @classmethod
    def of(cls, options: Mapping[str, Any], group: type = Options, without: Collection[str] = ()) -> Self:
        """The session for a public function's options, which must all be of its `group`."""
        checked_options(group, options, without)
        session: Self | None = options.get("session")
        return session or cls(**only(CallLimits, options))

    @property
    def calls(self) -> int:
        return self.usage["calls"]

    @cached_property
    def budget(self) -> "Budget":
        """It counts each call as it is sent, where `usage` waits for the end of a round."""
        from fastsim_backends import Budget

        return Budget(self.limits.get("max_calls"), max_cost=self.limits.get("max_cost"))

    def client(
        self,
        models: "Iterable[BackendSettings]",
        *,
        store: Path | None = None,
        audited: "BackendSettings | None" = None,
    ) -> "ModelClient":
        """`store` keeps the answers in place of the shared cache, and the `audited` model has an AuditedCaller."""
        from fastsim.answers.client import ModelClient, as_called
        from fastsim_cache import AnswerStore

        settings = as_called(self.hosts.checked(models), self.limits.get("concurrency"), self.batch)
        watcher = self.progress if isinstance(self.progress, Watcher) else None
        self.expect(settings)
        store, work = store or self.cache_dir, self._work or [model.identity() for model in settings]
        failures = AnswerStore(store).folder / "failures" / sha256(ascii(work).encode()).hexdigest()[:32]
        self._failure_folders.add(failures)
        return ModelClient(settings, store, self.budget, self._count, watcher, failures, audited)

    def expect(self, models: "Iterable[BackendSettings]") -> None:
        """Name the models of later stages too, so that a limit that cannot be kept stops the first call."""
        self.budget.expect(models)

    @contextmanager
    def resumable(self, out: Path | None, *particulars: object) -> Iterator[None]:
        """Work in which no failed attempt is paid for twice, however often it is stopped before the block ends well.

        It is known again by its folder and `particulars`. Within other such work it is a part of that.
        """
        outer, self._work = self._work, self._work or (out and out.absolute(), particulars)
        try:
            yield
        finally:
            self._work = outer
        if outer is None:
            self.forget_failures()

    def forget_failures(self) -> None:
        """The work is over, and later work is to ask again for what failed."""
        while self._failure_folders:
            shutil.rmtree(self._failure_folders.pop(), ignore_errors=True)

    def _count(self, model: "BackendSettings", usage: "Usage") -> None:
        self.usage.update(asdict(usage))
        if usage.unpriced_answers:
            self.unpriced.add(model.spec)

    def estimate(
        self, requests: "Iterable[Request]", model: Identity, stage: str = "", stored: Container[str] = ()
    ) -> Calls:
        """One call for each distinct request whose answer is neither among the `stored` keys nor in the cache."""
        from fastsim.answers.client import uncached

        return total(calls_like(each, model, stage=stage) for each in uncached(requests, model, self.cache_dir, stored))

    def price(self, calls: Calls, models: "Iterable[BackendSettings]") -> Cost:
        """`models` are the settings of all that would be called."""
        return cost_of(calls, self.hosts.checked(models, dry_run=True), self.batch)

    def report_progress(self, what: str, done: int, total: int) -> None:
        if self.progress is True:
            print(f"\r{done:,} of {total:,} {what}", end="\n" * (done >= total), file=sys.stderr, flush=True)
        elif self.progress:
            self.progress(what, done, total)
