"""The options of any work that may call a model. None of them changes an answer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fastsim.errors import InputError

Progress = Callable[[str, int, int], None]
"""Is told what is being counted ("runs" or "answers"), how many are done, and of how many. It may raise to cancel."""


def check_range(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"{name} is {value}, but must be from {least} to {most:,}.")


@dataclass(frozen=True, kw_only=True)
class Calling:
    cache_dir: Path | None = None
    max_calls: int | None = None
    spent: int = 0
    """Calls of earlier stages, which count toward `max_calls`."""
    concurrency: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        check_range("max_calls", self.max_calls, 0, 10**12)
        check_range("concurrency", self.concurrency, 1, 1024)

    def tell(self, what: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(what, done, total)
