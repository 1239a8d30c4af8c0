"""Long work, and how a page shows it: its progress, its model's faults, a Cancel, and a failure as a message."""

import asyncio
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Collection, MutableMapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar

from nicegui import ui

from fastsim.app.pages.widgets import button
from fastsim.errors import CallsStopped, FastsimError
from fastsim.files.networks.tie_file import Answer, OpenQuestion
from fastsim.web.widgets import box, text

Made = TypeVar("Made")
UNSEEN_SECONDS = 120
"""How long work waits for a page to come back."""
_TICK_SECONDS = 0.2
_KEPT = "Earlier results are kept, and so is every answer that a model has given."
_CALLING: "dict[Task[Any], set[str]]" = {}
"""The tasks of all tabs that may have calls in flight, with their models."""


class Cancelled(Exception):
    pass


class Task(Generic[Made]):
    """Work on a thread of its own. It outlasts the page that began it, but calls no model while no page shows it.

    It is its work's `progress`, and a `Watcher` of its model calls.
    """

    def __init__(self, doing: str, work: Callable[["Task[Made]"], Made], is_seen: Callable[[], bool]) -> None:
        self.doing, self.followers = doing, [is_seen]
        """For each page that shows the task: whether it is open."""
        self.gauge: Callable[[], tuple[str, float | None]] | None = None
        """How far it has come, in words and as a share, where the work knows better than its counts."""
        self._counted: tuple[str, float | None] = "", None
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
        finally:
            _CALLING.pop(self, None)

    def cancel(self) -> None:
        self.stopped = f"Cancelled. {_KEPT}"

    def __call__(self, what: str, done: int, total: int) -> None:
        self._raise_if_stopped()
        if what == "runs":
            self._counted, self.faults = (f"{done:,} of {total:,} runs", done / total if done else None), []
        else:  # each round of answers shows which further ones are needed, so no total is known
            self._counted = f"{done:,} {what} so far", None

    def progress(self) -> tuple[str, float | None]:
        return self.gauge() if self.gauge else self._counted

    def begin_calls(self, models: Collection[str]) -> None:
        """Wait for the calls in flight of stopped tasks. The cache lacks their answers, which would be bought again."""
        while any(task.stopped and theirs.intersection(models) for task, theirs in _CALLING.copy().items()):
            self._raise_if_stopped()
            self._counted = "waiting for the calls that were sent before Cancel", None
            time.sleep(_TICK_SECONDS / 4)
        _CALLING[self], self._counted = set(models), ("", None)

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


class Work:
    def __init__(self, kept: MutableMapping[str, Any], answer: Callable[[str, str], Any]) -> None:
        """`kept` outlasts a reload, and with it the task. `answer` takes an option of the ties, and a value for it."""
        self._kept, self._answer, self._client = kept, answer, ui.context.client
        self._task: Task[Any] | None = None
        with box("notices"):
            self._fault = text("", "fault").props("role=alert")
            with box("busy", role="status") as self._busy:
                self._doing = text("")
                self._bar = ui.linear_progress(show_value=False, size="8px").props('rounded aria-label="Progress"')
                button("Cancel", self.cancel)
            with box("problem", role="alert") as self._problem:
                self._message = text("")
                self._answers = box("line")
        self._busy.visible = self._problem.visible = False

    async def until_free(self) -> None:
        while self._task:
            await asyncio.sleep(_TICK_SECONDS / 4)

    def tell(self, message: str, answers: Sequence[Answer] = ()) -> None:
        self._message.text, self._problem.visible = message, bool(message)
        with self._answers.clear():
            for option, value, meaning in answers:
                button(f"{value}, {meaning}", partial(self._answer, f"ties_{option}", value))
            button("Dismiss", lambda: self.tell(""))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _is_open(self) -> bool:
        return self._client.has_socket_connection

    async def do(self, doing: str, work: Callable[[Task[Made]], Made], *, kind: str = "") -> Made | None:
        """What the work made. If it was cancelled or failed, the page says so, and this is None.

        Work that makes a `kind` of result is there for `resume` after a reload.
        """
        if self._task:
            self.tell("Other work is under way. Wait for it, or cancel it.")
            return None
        task = Task(doing, work, self._is_open)
        if kind:
            self._kept["task"] = kind, task
        return await self._follow(task)

    async def resume(self, keep: Callable[[str, Any], Awaitable[None]]) -> None:
        """Follow the work that this tab's last page began, and `keep` what it makes."""
        if under_way := self._kept.get("task"):
            kind, task = under_way
            task.followers.append(self._is_open)
            await keep(kind, await self._follow(task))

    async def _follow(self, task: Task[Made]) -> Made | None:
        self._task, ended = task, asyncio.wrap_future(task.outcome)
        self.tell("")
        try:
            while not task.stopped and not (await asyncio.wait([ended], timeout=_TICK_SECONDS))[0]:
                if self._client.is_deleted:
                    return None
                self._show(task)
        finally:
            self._task = None
        if self._client.is_deleted:
            return None
        if self._is_open() and task in self._kept.get("task", ()):
            del self._kept["task"]
        self._busy.visible, self._fault.text = False, ""
        if task.stopped:
            self.tell(task.stopped)
        elif isinstance(made := ended.result(), Exception):
            self._explain(made)
        else:
            self.tell("")
            return made
        return None

    def _show(self, task: Task[Any]) -> None:
        words, share = task.progress()
        self._doing.text = f"{task.doing}: {words}" if words else f"{task.doing}…"
        self._fault.text = " ".join(f"A call failed. {fault}." for fault in dict.fromkeys(task.faults))
        self._bar.props["indeterminate"] = share is None
        self._bar.value, self._busy.visible = share or 0, True

    def _explain(self, error: Exception) -> None:
        match error:
            case OpenQuestion():
                self.tell(error.args[0], error.answers)
            case CallsStopped():
                self.tell(f"{error.cause}. Every answer so far is kept, so running again goes on from here.")
            case FastsimError():
                self.tell(str(error))
            case _:
                traceback.print_exception(error)
                kind = type(error).__name__
                self.tell(f"That failed ({kind}). Earlier results are kept. The terminal has the details.")
