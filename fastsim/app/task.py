"""Long work on a thread of its own. It outlasts the page that began it, but calls no model while no page shows it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Made = TypeVar("Made")
UNSEEN_SECONDS = 120
"""How long work waits for a page to come back."""
_KEPT = "Earlier results are kept, and so is every answer that a model has given."


class Cancelled(Exception):
    pass


class Task(Generic[Made]):
    """It is its work's `progress`, and a `Watcher` of its model calls."""

    def __init__(self, doing: str, work: Callable[["Task[Made]"], Made], is_seen: Callable[[], bool]) -> None:
        self.doing, self.followers = doing, [is_seen]
        """For each page that shows the task: whether it is open."""
        self.count: tuple[str, int, int] = ("", 0, 0)
        self.faults: list[str] = []
        self.stopped = ""
        """Why it was stopped, if it was."""
        self.outcome: Future[Made | Exception] = Future()
        self._unseen_since: float | None = None
        # A daemon, so that a model that never answers cannot keep the server from stopping.
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[["Task[Made]"], Made]) -> None:
        self.outcome.set_running_or_notify_cancel()
        try:
            self.outcome.set_result(work(self))
        except Exception as error:
            self.outcome.set_result(error)

    def cancel(self) -> None:
        self.stopped = f"Cancelled. {_KEPT}"

    def __call__(self, what: str, done: int, total: int) -> None:
        self._raise_if_stopped()
        self.count, self.faults = (what, done, total), self.faults * (what != "runs")

    def watch(self, faults: list[str]) -> bool:
        self._raise_if_stopped()
        self.faults = faults
        return self._unseen_since is None

    def _raise_if_stopped(self) -> None:
        if any(is_seen() for is_seen in self.followers):
            self._unseen_since = None
        elif self._unseen_since is None:
            self._unseen_since = time.monotonic()
        elif time.monotonic() - self._unseen_since >= UNSEEN_SECONDS:
            self.stopped = self.stopped or f"Stopped, since the page was closed. {_KEPT}"
        if self.stopped:
            raise Cancelled
