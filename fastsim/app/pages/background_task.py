"""Long work, and how a page shows it: its progress, its model's faults, a Cancel, and a failure as a message."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, MutableMapping
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from nicegui import ui

from fastsim.app.pages.widgets import button
from fastsim.app.settings import in_the_pages_words
from fastsim.errors import FastsimError
from fastsim.options import Progress
from fastsim.web.widgets import box, heading, text

Made = TypeVar("Made")
UNSEEN_SECONDS = 120
"""How long work waits for a page to come back."""
_TICK_SECONDS = 0.2
_KEPT = "Earlier results are kept, and so is every answer that a model has given."


class Cancelled(Exception):
    pass


class Task(Generic[Made]):
    """Work on a thread of its own. It outlasts the page that began it, but calls no model while no page shows it.

    It is its work's `progress`, and a `Watcher` of its model calls.
    """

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


class Work:
    def __init__(self, kept: MutableMapping[str, Any]) -> None:
        """`kept` outlasts a reload, and with it the task that makes a result."""
        self._kept, self._client = kept, ui.context.client
        self._task: Task[Any] | None = None
        with box("notices"):
            self._fault = text("", "fault").props("role=alert")
            with box("busy", role="status") as self._busy:
                self._doing = text("")
                self._bar = ui.linear_progress(show_value=False, size="8px").props('rounded aria-label="Progress"')
                button("Cancel", self.cancel)
            with box("problem", role="alert") as self._problem:
                self._message = text("")
                button("Dismiss", lambda: self.tell(""))
        self._busy.visible = self._problem.visible = False
        self._dialog = ui.dialog().props('aria-label="Model calls"')

    async def until_free(self) -> None:
        while self._task:
            await asyncio.sleep(_TICK_SECONDS / 4)

    def tell(self, message: str) -> None:
        self._message.text, self._problem.visible = message, bool(message)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _is_open(self) -> bool:
        return self._client.has_socket_connection

    async def do(self, doing: str, work: Callable[[Progress], Made], *, kind: str = "") -> Made | None:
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

    async def resume(self, keep: Callable[[str, Any], None]) -> None:
        """Follow the work that this tab's last page began, and `keep` what it makes."""
        if under_way := self._kept.get("task"):
            kind, task = under_way
            task.followers.append(self._is_open)
            keep(kind, await self._follow(task))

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
            self.tell(_explain(made))
        else:
            self.tell("")
            return made
        return None

    def _show(self, task: Task[Any]) -> None:
        what, done, total = task.count
        self._doing.text = f"{task.doing}: {done:,} of {total:,} {what}" if total else f"{task.doing}…"
        self._fault.text = " ".join(f"A call failed. {fault}." for fault in dict.fromkeys(task.faults))
        self._bar.props["indeterminate"] = not done
        self._bar.value, self._busy.visible = done / max(total, 1), True

    async def agree_to(self, costs: list[str]) -> bool:
        with self._dialog.clear(), ui.card().classes("asking"):
            heading("This may cost money")
            for sentence in costs:
                text(sentence)
            text("Answers are cached, so none is paid for twice.", "note")
            with box("line"):
                button("Do not call", lambda: self._dialog.submit(False)).props("autofocus")
                button("Call the model", lambda: self._dialog.submit(True), main=True)
        return bool(await self._dialog)


def _explain(error: Exception) -> str:
    if isinstance(error, FastsimError):
        words = str(error).replace("the same command goes on from here", "running again goes on from here")
        return in_the_pages_words(words)
    logging.getLogger("fastsim").error("The page's work failed", exc_info=error)
    return f"That failed ({type(error).__name__}). Earlier results are kept. The terminal has the details."
