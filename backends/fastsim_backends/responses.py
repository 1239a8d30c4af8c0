"""What an HTTP response means, as far as all providers agree."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from fastsim_backends.keys import key_advice
from fastsim_backends.protocol import Halt, TransientError
from fastsim_backends.settings import BackendSettings

TRUNCATED = "truncated: the answer reached the token limit. Raise `max_output_tokens`"


def error_in(response: httpx.Response) -> dict[str, Any]:
    """The response's error object, or one made from its text."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        error = response.json()["error"]
        return error if isinstance(error, dict) else {"message": error}
    return {"message": response.text or response.reason_phrase}


def fault_in(
    response: httpx.Response,
    settings: BackendSettings,
    *,
    bad_key: bool = False,
    quota_spent: bool = False,
    retry_after: float | None = None,
) -> Halt | TransientError:
    """The exception for a failed response. The options pass on what only the provider can read from it."""
    status = response.status_code
    message = str(error_in(response).get("message") or response.text)
    said = f"HTTP {status}: {message.rstrip('. ')}"
    if quota_spent or status == 402:
        return Halt(f"the quota or credit is spent ({said}). Raise it, or wait until it is renewed.")
    if bad_key or status in (401, 403):
        return Halt(f"the API key is missing, wrong or not allowed ({said}). {key_advice(settings)}")
    if status == 404:
        return Halt(f"the server knows no such model or path ({said}). Check the model's name and the base URL.")
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        return TransientError(said, retry_after=retry_after or _retry_after(response.headers))
    if status < 400:
        return Halt(f"the server redirects the request ({said}). Give its final address as the base URL.")
    if "temperature" in message and settings.temperature is not None:
        # Dropping it unasked would store answers under a temperature that they were not drawn at.
        return Halt(f'the model rejects the temperature ({said}). Set temperature = "default" for this backend.')
    return Halt(f"the server rejects the request ({said}). Check this backend's settings.")


@contextmanager
def expecting_protocol(response: httpx.Response | None = None) -> Iterator[None]:
    """Gateways answer 200 with an error or a web page. That is a fault of the way there, not the model's answer."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        said = f" ({error_in(response).get('message')})" if response else ""
        raise TransientError(f"the response does not follow the provider's protocol{said}") from None


def token_count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 2**40 else 0


def model_name(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def seconds(text: object) -> float | None:
    with suppress(ValueError):
        if 0 <= (value := float(str(text))) < math.inf:
            return value
    return None


def _retry_after(headers: httpx.Headers) -> float | None:
    if (milliseconds := seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after")):
            return max(0.0, mktime_tz(date) - time.time())
    return seconds(headers.get("retry-after"))
