"""The user's own function, which takes a Request and returns text, a dict or an Answer."""

import asyncio
import inspect
import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path

from fastsim_backends.protocol import Answer, Backend, Halt, Request
from fastsim_backends.settings import BackendSettings


class Provider(Backend):
    def __init__(self, settings: BackendSettings) -> None:
        module, _, name = settings.model.partition(":")
        if str(Path.cwd()) not in sys.path:  # an installed command does not look in the working folder
            sys.path.append(str(Path.cwd()))
        function = getattr(import_module(module), name, None)
        if not callable(function):
            raise Halt(f"the module {module} has no function {name}. Check the spelling.")
        self._function: Callable[[Request], object] = function

    async def ask(self, request: Request) -> Answer:
        is_async = inspect.iscoroutinefunction(self._function)
        result = self._function(request) if is_async else await self._in_thread(request)
        if inspect.isawaitable(result):
            result = await result
        match result:
            case Answer():
                return result
            case str():
                return Answer(result)
            case dict():
                return Answer(json.dumps(result, ensure_ascii=False))
        raise Halt(f"the function returned {type(result).__name__}. It must return text or a dict.")

    async def _in_thread(self, request: Request) -> object:
        """A daemon thread rather than a pool's, so that a function that hangs cannot keep the process from ending."""
        outcome: Future[object] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(self._function(request))
            except (StopIteration, SystemExit) as error:  # asyncio cannot carry these
                outcome.set_exception(Halt(f"the function raised {error!r}."))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(outcome)
