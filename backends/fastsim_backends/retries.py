"""When to try again after a transient fault, and when to give up."""

import math
import os
import random

from fastsim_backends.protocol import Halt, TransientError, Unreachable

ANSWER_ATTEMPTS = 3
# If 30% of attempts fail, one of 10,000 requests fails 20 times in a row in 3 of 10 million sweeps.
TRANSIENT_ATTEMPTS = 20
FIRST_CONTACT_ATTEMPTS = 3
FIRST_WAIT = 0.25
LONGEST_WAIT = 15.0
LONGEST_SERVER_DELAY = 600.0
SCALE_VARIABLE = "FASTSIM_RETRY_SCALE"

_jitter = random.SystemRandom()  # leaves the global generator alone


def retry_wait(fault: TransientError, attempt: int, *, ever_reached: bool) -> float:
    """Seconds to wait after a request's `attempt`-th fault in a row. Raises Halt if waiting is of no use."""
    if isinstance(fault, Unreachable) and not ever_reached and attempt >= FIRST_CONTACT_ATTEMPTS:
        raise Halt(f"{fault}. Check the address, the network, and that the server is running.")
    if attempt >= TRANSIENT_ATTEMPTS:
        raise Halt(f"{attempt} attempts in a row failed, the last with: {fault}. Try later, or lower `concurrency`.")
    delay = fault.retry_after or 0.0
    if delay > LONGEST_SERVER_DELAY:
        raise Halt(f"the server asks for a wait of {delay / 60:,.0f} minutes ({fault}). Try again then.")
    backoff = min(FIRST_WAIT * 2.0 ** (attempt - 1), LONGEST_WAIT)
    return (delay + backoff * _jitter.uniform(0.5, 1)) * _scale()


def _scale() -> float:
    try:
        scale = float(os.environ.get(SCALE_VARIABLE) or 1)
    except ValueError:
        scale = math.nan
    if not 0 <= scale < math.inf:
        raise Halt(f"{SCALE_VARIABLE} must be a number that is not negative. Correct it or unset it.")
    return scale
