"""How many calls may be made and how fast, and how many were."""

import asyncio
import time
from dataclasses import dataclass

from fastsim_backends.protocol import Halt


@dataclass
class Usage:
    """What a caller has done. `calls` includes `retries`, and the tokens include those of unusable answers."""

    calls: int = 0
    cache_hits: int = 0
    retries: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Budget:
    """A limit on the requests sent, retries included, which callers can share. None sets no limit."""

    max_calls: int | None
    spent: int = 0

    def spend(self) -> None:
        if self.max_calls is not None and self.spent >= self.max_calls:
            raise Halt(f"the limit of {self.max_calls:,} calls is spent.")
        self.spent += 1


class Pacer:
    """Spaces calls evenly, which keeps under a limit however the server cuts its minutes."""

    def __init__(self, per_minute: float | None) -> None:
        self._interval = 60 / per_minute if per_minute else 0.0
        self._next = 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        if self._interval:
            async with self._turn:
                await asyncio.sleep(self._next - time.monotonic())
                self._next = time.monotonic() + self._interval
