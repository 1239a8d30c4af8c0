"""One tab's long work: it runs on a thread, shows progress, can be cancelled, and fails as a message."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from nicegui import ui

from fastsim.answers.call_options import Progress
from fastsim.app.pages.widgets import button
from fastsim.errors import FastsimError
from fastsim.execution.calls import Calls
from fastsim.web.widgets import box, heading, text

Made = TypeVar("Made")
_TICK_SECONDS = 0.2


class _Cancelled(Exception):
    pass


class _Task:
    def __init__(self) -> None:
        self.cancelled = False
        self.count: tuple[str, int, int] | None = None

    def progress(self, what: str, done: int, total: int) -> None:
        if self.cancelled:
            raise _Cancelled
        self.count = what, done, total

    def start(self, work: Callable[[Progress], Made]) -> "asyncio.Future[Made | Exception]":
        future: Future[Made | Exception] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(work(self.progress))
            except Exception as error:
                future.set_result(error)

        # A daemon, so that a model that never answers cannot keep the server from stopping.
        threading.Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(future)


class Work:
    def __init__(self) -> None:
        self._task: _Task | None = None
        with box("notices"):
            with box("busy", role="status") as self._busy:
                self._doing = text("")
                self._bar = ui.linear_progress(show_value=False, size="8px").props('rounded aria-label="Progress"')
                button("Cancel", self.cancel)
            with box("problem", role="alert") as self._problem:
                self._message = text("")
                button("Dismiss", lambda: self.tell(""))
        self._busy.visible = self._problem.visible = False
        self._dialog = ui.dialog().props('aria-label="Model calls"')
        ui.context.client.on_delete(self.cancel)

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    async def until_free(self) -> None:
        while self.is_busy:
            await asyncio.sleep(_TICK_SECONDS / 4)

    def tell(self, message: str) -> None:
        self._message.text, self._problem.visible = message, bool(message)

    def cancel(self) -> None:
        if self._task:
            self._task.cancelled = True

    async def do(self, doing: str, work: Callable[[Progress], Made]) -> Made | None:
        """What the work made. If it was cancelled or failed, the page says so, and this is None."""
        if self.is_busy:
            self.tell("Other work is under way. Wait for it, or cancel it.")
            return None
        self._task = task = _Task()
        self.tell("")
        future = task.start(work)
        try:
            while not task.cancelled and not (await asyncio.wait([future], timeout=_TICK_SECONDS))[0]:
                self._show(doing, task)
        finally:
            self._task = None
        if self._busy.is_deleted:
            return None
        self._busy.visible = False
        if task.cancelled:
            self.tell("Cancelled. Earlier results are kept, and so is every answer that a model has given.")
        elif isinstance(made := future.result(), Exception):
            self.tell(_explain(made))
        else:
            self.tell("")
            return made
        return None

    def _show(self, doing: str, task: _Task) -> None:
        what, done, total = task.count or ("", 0, 0)
        self._doing.text = f"{doing}: {done:,} of {total:,} {what}" if total else f"{doing}…"
        self._bar.props["indeterminate"] = not done
        self._bar.value, self._busy.visible = done / max(total, 1), True

    async def agree_to(self, calls: Calls, models: list[str]) -> bool:
        with self._dialog.clear(), ui.card().classes("asking"):
            heading("This may cost money")
            text(f"It calls {' and '.join(models)}.")
            text(f"Calls: about {calls.expected:,} expected, {calls.greatest:,} at most (retries aside).")
            text(f"Tokens: about {calls.expected_tokens:,} expected, {calls.greatest_tokens:,} at most.")
            text("Answers are cached, so none is paid for twice.", "note")
            with box("line"):
                button("Do not call", lambda: self._dialog.submit(False)).props("autofocus")
                button("Call the model", lambda: self._dialog.submit(True), main=True)
        return bool(await self._dialog)


def _explain(error: Exception) -> str:
    if isinstance(error, FastsimError):
        return str(error).replace("the same command goes on from here", "running again goes on from here")
    logging.getLogger("fastsim").error("The page's work failed", exc_info=error)
    return f"That failed ({type(error).__name__}). Earlier results are kept. The terminal has the details."
