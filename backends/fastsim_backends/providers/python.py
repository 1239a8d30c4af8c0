"""The user's own function, which takes a Request and returns text, a dict or an Answer."""

import asyncio
import inspect
import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from pathlib import Path
from uuid import uuid4

from fastsim_backends.protocol import Answer, Halt, Request
from fastsim_backends.sessions import SessionBackend
from fastsim_backends.settings import BackendSettings


class Provider(SessionBackend):
    def __init__(self, settings: BackendSettings) -> None:
        module, _, name = settings.model.partition(":")
        if str(Path.cwd()) not in sys.path:  # an installed command does not look in the working folder
            sys.path.append(str(Path.cwd()))
        function = getattr(import_module(module), name, None)
        if not callable(function):
            raise Halt(f"the module {module} has no function {name}. Check the spelling.")
        self._function: Callable[..., object] = function
        super().__init__(relies_on_sessions="conversation_id" in inspect.signature(function).parameters)

    async def ask(self, request: Request) -> Answer:
        if not self.relies_on_sessions:
            return await self._answer(request)
        session = self.take_session(request) or str(uuid4())
        answer = await self._answer(request, conversation_id=session)
        self.keep_session(request, session, answer.text)
        return answer

    async def _answer(self, request: Request, **keys: str) -> Answer:
        call = partial(self._function, request, **keys)
        result = call() if inspect.iscoroutinefunction(self._function) else await self._in_thread(call)
        if inspect.isawaitable(result):
            result = await result
        match result:
            case Answer():
                return result
            case str():
                return Answer(result)
            case dict() if request.schema:
                return Answer(json.dumps(result, ensure_ascii=False))
        wanted = "text or a dict" if request.schema else "text, since this request has no schema"
        raise Halt(f"the function returned {type(result).__name__}. It must return {wanted}.")

    async def _in_thread(self, call: Callable[[], object]) -> object:
        """A daemon thread rather than a pool's, so that a function that hangs cannot keep the process from ending."""
        outcome: Future[object] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(call())
            except (StopIteration, SystemExit) as error:  # asyncio cannot carry these
                outcome.set_exception(Halt(f"the function raised {error!r}."))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(outcome)
