"""An event loop whose clock jumps to the next timer instead of waiting. It suits backends that open no socket."""

import asyncio
import selectors

from fastsim_backends import Backend


class _Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could wake the loop"
        self.now += timeout
        return super().select(0)


def run_on_fake_clock(coroutine):
    clock = _Clock()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
        runner.get_loop().time = lambda: clock.now
        return runner.run(coroutine)


class Scripted(Backend):
    """Raises or returns its `outcomes` in turn, and notes the time of each request."""

    def __init__(self, outcomes):
        self.outcomes, self.times = iter(outcomes), []

    async def ask(self, request):
        self.times.append(asyncio.get_running_loop().time())
        if isinstance(outcome := next(self.outcomes), Exception):
            raise outcome
        return outcome
