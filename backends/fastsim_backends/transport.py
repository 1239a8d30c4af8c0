"""HTTP for all providers: a connection for each call in flight, and what a response means as far as they agree."""

import asyncio
import json
import math
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from fastsim_backends.dialect import Dialect, as_recorded
from fastsim_backends.keys import basic_login, key_variables
from fastsim_backends.protocol import (
    Answer,
    Backend,
    Declined,
    Halt,
    Overloaded,
    Rejected,
    Request,
    TransientError,
    Unreachable,
)
from fastsim_backends.settings import BackendSettings, is_loopback
from fastsim_backends.templates import variables_in
from fastsim_cache.addresses import public_address

MAX_RESPONSE_BYTES = 8 * 2**20
CONNECT_SECONDS = 10.0
JSON_HEADERS = {"user-agent": "fastsim", "accept": "application/json"}
TRUNCATED = "truncated: the answer reached the token limit. Raise `max_output_tokens`"
DISABLED = "Google has disabled this account. See its console, or use another."
_POLICIES = ("content_policy_violation", "bio_policy", "cyber_policy")
_BLOCKED = (*_POLICIES, "content_filter", "invalid_prompt", "moderation_blocked", "refusal")
# Some services give no code for these causes, so only their words tell.
_BLOCKED_IN_WORDS = re.compile("content filtering policy|content exists risk|request blocked:", re.IGNORECASE)
_SPENT = re.compile(
    r"insufficient_quota|(spend|usage|hard)_limit_(reached|exceeded)|credit_balance_exhausted"
    r"|credit balance is too low|reached your specified \w* ?API usage limits"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|exceeds the (available context|context window|maximum number of tokens)",
    re.IGNORECASE,
)
_OnCut = Callable[[httpx.Response], None]


class JsonBackend(Backend):
    """Posts JSON to one address. It goes without httpx's client, whose cookies and redirects only cost time here.

    A provider gives `body` and `answer`, which also serve the lines of its batch jobs.
    """

    def __init__(self, settings: BackendSettings, path: str, headers: dict[str, str], dialect: Dialect) -> None:
        self.settings, self.dialect = settings, dialect
        self._base = public_address(settings.url or "")
        self._url = httpx.URL(f"{self._base}/{path}")
        self._headers = httpx.Headers(JSON_HEADERS | headers)
        self._pool = ConnectionPool(settings.url or "")

    def body(self, request: Request) -> dict[str, Any]:
        raise NotImplementedError

    def answer(self, reply: dict[str, Any]) -> Answer:
        raise NotImplementedError

    def learn_from(self, response: httpx.Response, body: dict[str, Any]) -> None:
        """Raises TransientError if the response refuses a field that the next attempt can do without."""

    def why_incomplete(self, request: Request, answer: Answer, response: httpx.Response) -> str | None:
        """The failure, if the server has answered without reading all of the request."""
        return None

    async def ask(self, request: Request) -> Answer:
        mode, instead, body = self.dialect.schema_mode, self.dialect.sent_instead, self.body(request)
        sent = self.dialect.as_sent(self.settings)
        response = _with_true_status(await self.post(body))
        if not response.is_success and not failure_in(response):
            self.learn_from(response, body)
            self.dialect.step_down_if_refused(response, None if request.schema is None else mode)
            self.dialect.give_way_if_rejected(response.status_code, message_in(response), sent)
        answer = self.read(response)
        failure = answer.failure or self.why_incomplete(request, answer, response)
        return replace(answer, failure=failure, schema_mode=as_recorded(request, mode), sent_instead=instead)

    async def post(self, body: dict[str, Any]) -> httpx.Response:
        return await self._pool.handle_async_request(httpx.Request("POST", self._url, headers=self._headers, json=body))

    def request(self, method: str, path: str, headers: dict[str, str] | None = None, **content: Any) -> httpx.Request:
        """A request to another path of the same server."""
        return httpx.Request(method, f"{self._base}/{path}", headers={**self._headers, **(headers or {})}, **content)

    def read(self, response: httpx.Response) -> Answer:
        if response.is_success:
            with expecting_protocol(response):
                return self.answer(response.json())
        if failure := failure_in(response):
            return failure
        raise self.fault(response)

    def fault(self, response: httpx.Response) -> Halt | TransientError:
        return fault_in(response, self.settings)

    async def aclose(self) -> None:
        await self._pool.aclose()


def without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class ConnectionPool(httpx.AsyncBaseTransport):
    """Many pools of one connection. One pool of many looks through them all for each request, and falls behind."""

    def __init__(self, url: str, max_bytes: int = MAX_RESPONSE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._url = httpx.URL(url)
        self._login = basic_login(url)
        self._address = public_address(url)
        self._paths = [httpx.URL(each).raw_path.partition(b"?")[0].rstrip(b"/") for each in (self._address, url)]
        # Loading the certificates is slow, so it is done once, and only where they are needed.
        secure = self._url.scheme == "https"
        self._tls = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxies = {} if is_loopback(url) or proxy_bypass(self._url.host) else getproxies()
        self._proxy = _proxy(proxies.get(self._url.scheme) or proxies.get("all"))
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request, on_cut: _OnCut | None = None) -> httpx.Response:
        """`on_cut` is given as much as had come of a response that breaks off or is given up."""
        connection = self._idle.pop() if self._idle else httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)
        try:
            response = await connection.handle_async_request(self._outgoing(request))
            return await _read_bounded(response, self._max_bytes, on_cut)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable(f"cannot connect to {self._address} ({str(error) or 'no reply'})") from None
        except (httpx.LocalProtocolError, httpx.UnsupportedProtocol) as error:
            raise Halt(f"the request cannot be sent ({type(error).__name__}). Check the base URL.") from None
        except (httpx.RequestError, ssl.SSLError) as error:
            raise TransientError(f"the connection was cut ({str(error) or type(error).__name__})") from None
        finally:
            self._idle.append(connection)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _outgoing(self, request: httpx.Request) -> httpx.Request:
        """The base URL's path and credentials go on a copy, because httpx logs the address of the original."""
        url = request.url
        own = url.netloc == self._url.netloc  # a download may be sent elsewhere
        if own and url.raw_path.startswith(self._paths[0]):
            url = url.copy_with(raw_path=self._paths[1] + url.raw_path.removeprefix(self._paths[0]))
        if own and self._url.query:
            url = url.copy_with(query=b"&".join(filter(None, (url.query, self._url.query))))
        headers = request.headers.copy()
        headers["accept-encoding"] = "identity"
        if own and self._login:
            headers["authorization"] = f"Basic {self._login}"
        extensions = {"timeout": {"connect": CONNECT_SECONDS}}
        return httpx.Request(request.method, url, headers=headers, stream=request.stream, extensions=extensions)


def _proxy(address: str | None) -> httpx.Proxy | None:
    """As for curl, an address with no scheme is an HTTP proxy."""
    try:
        return httpx.Proxy(address if "://" in address else f"http://{address}") if address else None
    except (ValueError, httpx.InvalidURL):
        # The value is not shown: it may hold a password.
        raise Halt(
            "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "Write it like http://HOST:PORT or socks5://HOST:PORT."
        ) from None


async def _read_bounded(response: httpx.Response, max_bytes: int, on_cut: _OnCut | None) -> httpx.Response:
    body, headers = bytearray(), response.headers.copy()
    headers.pop("content-encoding", None)
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > max_bytes:
                raise Halt(
                    f"the response is over {max_bytes // 2**20} MiB, which is no model's answer. "
                    "Check the base URL and the server."
                )
    except (httpx.RequestError, ssl.SSLError, asyncio.CancelledError):
        if on_cut:
            on_cut(httpx.Response(response.status_code, headers=headers, content=bytes(body)))
        raise
    finally:
        await response.aclose()
    return httpx.Response(response.status_code, headers=headers, content=bytes(body))


def error_in(response: httpx.Response) -> dict[str, Any]:
    """The response's error object, or one made from its text."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        error = response.json()["error"]
        return error if isinstance(error, dict) else {"message": error}
    return {"message": response.text or response.reason_phrase}


def _with_true_status(response: httpx.Response) -> httpx.Response:
    """OpenRouter may have sent 200 before it knows of an error, whose code is then the status."""
    code = error_in(response).get("code") if response.is_success and b'"error"' in response.content else None
    if type(code) is int and 400 <= code < 600:
        return httpx.Response(code, headers=response.headers, content=response.content)
    return response


def message_in(response: httpx.Response) -> str:
    """What the error says. OpenRouter has the cause apart from its own message."""
    error = error_in(response)
    return ": ".join(map(str, filter(None, (error.get("message") or response.text, _metadata(error).get("raw")))))


def _metadata(error: dict[str, Any]) -> dict[str, Any]:
    return metadata if isinstance(metadata := error.get("metadata"), dict) else {}


def classify(status: int, body: object, settings: BackendSettings) -> Answer | Halt | TransientError:
    """What an error with this JSON body means, for any provider: one failed answer, a stop, or another attempt."""
    response = httpx.Response(status, content=json.dumps(body))
    return failure_in(response) or fault_in(response, settings)


def failure_in(response: httpx.Response) -> Answer | None:
    """The failed answer, if an error is about this one input or generation, and the next request may fare better."""
    error, message = error_in(response), message_in(response)
    if response.status_code not in (400, 403, 413, 422) or error.get("code") == "rate_limit_exceeded":
        return None
    metadata = _metadata(error)
    kinds = error.get("code"), error.get("type"), error.get("message"), metadata.get("error_type")
    flagged = metadata.get("reasons") or metadata.get("patterns")
    if flagged or any(kind in _BLOCKED for kind in kinds) or _BLOCKED_IN_WORDS.search(message):
        return Answer("", failure=f"refused: {message}")
    if "json_validate_failed" in kinds:
        return Answer("", failure="unusable: the model could not keep to the schema")
    if response.status_code == 413 or _TOO_LONG.search(f"{kinds} {message}"):
        return Answer("", failure=f"input too long: {message}")
    return None


def fault_in(response: httpx.Response, settings: BackendSettings) -> Halt | TransientError:
    """The exception for a failed response."""
    status, text, message = response.status_code, response.text, message_in(response)
    said = f"HTTP {status}: {message.rstrip('. ')}"
    if "PUP_LIMITED_DISABLED" in text:
        return Halt(DISABLED)
    # Gemini's daily quota comes with a short delay, but waiting for that will not help.
    if status == 402 or _SPENT.search(text) or (status == 429 and "PerDay" in text):
        return Halt(f"the quota or credit is spent ({said}). Raise it, or wait until it is renewed.")
    if status == 413:
        return Halt(f"one request is over the account's limit ({said}). Raise that, or lower `max_output_tokens`.")
    if settings.token and status in (401, 403, *settings.token.renew_on):
        names = " or ".join(variables_in(settings.token.model_dump())) or "`headers`"
        return Halt(f"access is denied ({said}). Check the `token` setting or {names}.")
    if status in (401, 403) or "API_KEY_INVALID" in text:
        names = " or ".join(key_variables(settings)) or "`headers`"
        return Halt(f"the API key is missing, wrong or not allowed ({said}). Check {names}.")
    if status == 404:
        bare = settings.provider == "openai" and not re.search(r"/v\d|/deployments/", settings.url or "")
        hint = ", which mostly ends in /v1" * bare
        return Halt(f"the server knows no such model or path ({said}). Check the model's name and the base URL{hint}.")
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        kind = Declined if status in (409, 425, 429) else Overloaded if status in (503, 529) else TransientError
        delay = re.search(r'"retryDelay"\s*:\s*"([\d.]+)s"', text)  # Gemini's
        return kind(said, retry_after=seconds(delay[1]) if delay else _retry_after(response.headers))
    if status < 400:
        return Halt(f"the server redirects the request ({said}). Give its final address as the base URL.")
    if "temperature" in message and settings.temperature is not None:
        return Halt(f'the model rejects the temperature ({said}). Set temperature = "default" for this backend.')
    code = error_in(response).get("code")
    return Rejected(f"the server rejects the request ({said}). Check this backend's settings.", code)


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


def to_answer(text: str, model: object, input_tokens: object, output_tokens: object, failure: str | None) -> Answer:
    """An answer from a response's fields, of which a server may leave out or garble the name and the counts."""
    served = model if isinstance(model, str) and model else None
    return Answer(text, served, token_count(input_tokens), token_count(output_tokens), failure)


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
