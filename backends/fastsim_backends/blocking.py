"""Runs a coroutine from ordinary code, also where an event loop is running already, as in a notebook."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The coroutine's result. Ctrl-C cancels it, and is raised here once it has cleaned up, or at a second Ctrl-C."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    results: list[T] = []

    async def main() -> None:
        results.append(await coroutine)  # not returned: asyncio.run takes the repr of its task, result and all

    asyncio.run(main())
    return results[0]


def _run_in_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()
    finished: Future[T] = Future()

    async def main() -> T:
        started.set_result(asyncio.create_task(coroutine))
        return await started.result()

    def work() -> None:
        try:
            finished.set_result(asyncio.run(main()))
        except BaseException as error:
            finished.set_exception(error)

    outer = asyncio.current_task()
    cancellations = outer.cancelling() if outer else 0
    thread = threading.Thread(target=copy_context().run, args=[work], daemon=True)
    try:
        thread.start()
        while not wait([finished], timeout=0.05).done:
            # Under asyncio.run, Ctrl-C raises nothing here. It cancels the task that this call is blocking.
            if outer and outer.cancelling() > cancellations:
                raise asyncio.CancelledError
    except (KeyboardInterrupt, asyncio.CancelledError):
        with suppress(RuntimeError, TimeoutError):  # the loop has just closed, or never started
            task = started.result(timeout=5)
            try:
                task.get_loop().call_soon_threadsafe(task.cancel)
                wait([finished])
            except KeyboardInterrupt:
                task.get_loop().call_soon_threadsafe(task.cancel)
                thread.join()
                raise
        raise
    return finished.result()
