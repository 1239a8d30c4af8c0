"""The options of any work that may call a model. None of them changes an answer."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Protocol, runtime_checkable

from fastsim.errors import InputError, StoppedError

Progress = Callable[[str, int, int], None] | bool
"""Is told what is being counted ("runs" or "answers"), how many are done, and of how many. It may raise to cancel.

True prints that to standard error."""

COST_LOGGER = "fastsim_costs"
"""Its debug records have a spec and its estimated cost in dollars, or None if that is unknown, as their `args`."""


@runtime_checkable
class Watcher(Protocol):
    """A `progress` that also hears from work which waits for a model, and so has nothing to count."""

    def watch(self, faults: list[str]) -> bool:
        """Is told many times a second what goes wrong. False holds back calls and retries, and raising cancels them."""


_first_process = cache(os.getpid)


def refuse_after_fork() -> None:
    """polars' threads do not survive a fork, and the child of a process that used them would wait for ever."""
    if _first_process() != os.getpid():
        raise StoppedError(
            "fastsim cannot work in a process that was forked from one that had used it. Start the workers with "
            'multiprocessing.get_context("spawn"), or use one sweep, which takes every core by itself.'
        )


def check_range(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral | float) and least <= value <= most):
        raise InputError(f"{name} is {value}, but must be from {least} to {most:,}.")


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    cache_dir: Path | None = None
    max_calls: int | None = None
    spent: int = 0
    """Calls of earlier stages, which count toward `max_calls`."""
    max_cost: float | None = None
    costs: list[float] = field(default_factory=list, compare=False)
    """What each step has cost so far. Copies made by `replace` share the list, so one limit covers all stages."""
    batch: bool = False
    concurrency: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        refuse_after_fork()
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), Integral) and not isinstance(value, int):
                object.__setattr__(self, each.name, int(value))  # NumPy's integers
        check_range("max_calls", self.max_calls, 0, 10**12)
        if self.max_cost is not None and not (isinstance(self.max_cost, Real) and 0 <= self.max_cost <= 10**9):
            raise InputError(f"max_cost is {self.max_cost}, but must be from 0 to {10**9:,} US dollars.")
        check_range("concurrency", self.concurrency, 1, 1024)
        if self.progress and self.progress is not True and not callable(self.progress):
            raise InputError("progress must be True, or a function of what is counted, the number done and the total.")

    def report_progress(self, what: str, done: int, total: int) -> None:
        if self.progress is True:
            print(f"\r{done:,} of {total:,} {what}", end="\n" * (done >= total), file=sys.stderr, flush=True)
        elif self.progress:
            self.progress(what, done, total)
