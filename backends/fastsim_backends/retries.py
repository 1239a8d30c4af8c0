"""When to try again after a transient fault, and when to give up. Imported at the first answer that the cache lacks."""

import asyncio
import math
import os
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from fastsim_backends.protocol import Halt, TransientError, Unreachable

T = TypeVar("T")

# If 30% of attempts fail, one of 10,000 requests fails 20 times in a row in 3 of 10 million sweeps.
TRANSIENT_ATTEMPTS = 20
FIRST_CONTACT_ATTEMPTS = 3
LONGEST_SERVER_DELAY = 600.0
SCALE_VARIABLE = "FASTSIM_RETRY_SCALE"

_backoff = wait_exponential(multiplier=0.25, max=15)
_jitter = random.SystemRandom()  # tenacity's own jitter draws from the global generator, which is the user's


async def with_retries(
    attempt: Callable[[bool], Awaitable[T]],
    ever_reached: Callable[[], bool],
    before_wait: Callable[[Exception, int, float], None] = lambda *_: None,
) -> T:
    """Attempts, each told whether it is a retry, until a result or a Halt.

    `before_wait` is given the fault, the attempt's number and the seconds.
    """

    def wait(state: RetryCallState) -> float:
        fault, number = cast(TransientError, state.outcome and state.outcome.exception()), state.attempt_number
        if isinstance(fault, Unreachable) and not ever_reached() and number >= FIRST_CONTACT_ATTEMPTS:
            raise Halt(f"{fault}. Check the address, the network, and that the server is running.")
        if number >= TRANSIENT_ATTEMPTS:
            raise Halt(f"{number} attempts in a row failed, the last with: {fault}. Try later, or lower `concurrency`.")
        if (delay := fault.retry_after or 0) > LONGEST_SERVER_DELAY:
            raise Halt(f"the server asks for a wait of {delay / 60:,.0f} minutes ({fault}). Try again then.")
        before_wait(fault, number, seconds := scaled(delay + _backoff(state) * _jitter.uniform(0.5, 1)))
        return seconds

    async for each in AsyncRetrying(asyncio.sleep, retry=retry_if_exception_type(TransientError), wait=wait):
        with each:
            return await attempt(each.retry_state.attempt_number > 1)
    raise AssertionError("the attempts end in a result or in Halt")


def scaled(seconds: float) -> float:
    try:
        scale = float(os.environ.get(SCALE_VARIABLE) or 1)
    except ValueError:
        scale = math.nan
    if not 0 <= scale < math.inf:
        raise Halt(f"{SCALE_VARIABLE} must be a number that is not negative. Correct it or unset it.")
    return seconds * scale
