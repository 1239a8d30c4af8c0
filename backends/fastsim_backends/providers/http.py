"""HTTP for all providers: a connection for each call in flight, a bound on responses, and faults in our terms."""

import ssl
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from fastsim_backends.addresses import basic_login, is_loopback, without_credentials
from fastsim_backends.protocol import Halt, TransientError, Unreachable

MAX_RESPONSE_BYTES = 8 * 2**20
CONNECT_SECONDS = 10.0


class Endpoint:
    """One address that takes JSON. It goes without httpx's client, whose cookies and redirects only cost time here."""

    def __init__(self, url: str, path: str, headers: dict[str, str]) -> None:
        self._url = httpx.URL(f"{without_credentials(url)}/{path}")
        self._headers = httpx.Headers({"user-agent": "fastsim", "accept": "application/json", **headers})
        self._lanes = ConnectionPool(url)

    async def post(self, body: dict[str, Any]) -> httpx.Response:
        """Send the fields of `body` that are not None."""
        fields = {name: value for name, value in body.items() if value is not None}
        request = httpx.Request("POST", self._url, headers=self._headers, json=fields)
        return await self._lanes.handle_async_request(request)

    async def aclose(self) -> None:
        await self._lanes.aclose()


class ConnectionPool(httpx.AsyncBaseTransport):
    """Many pools of one connection. One pool of many looks through them all for each request, and falls behind."""

    def __init__(self, url: str) -> None:
        self._url = httpx.URL(url)
        self._login = basic_login(url)
        self._address = without_credentials(url)
        # Loading the certificates is slow, so it is done once, and only where they are needed.
        secure = self._url.scheme == "https"
        self._tls = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxies = {} if is_loopback(url) or proxy_bypass(self._url.host) else getproxies()
        self._proxy = proxies.get(self._url.scheme) or proxies.get("all")
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lane = self._idle.pop() if self._idle else httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)
        try:
            return await _read_bounded(await lane.handle_async_request(self._outgoing(request)))
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable(f"cannot connect to {self._address} ({str(error) or 'no reply'})") from None
        except (httpx.LocalProtocolError, httpx.UnsupportedProtocol) as error:
            raise Halt(f"the request cannot be sent ({type(error).__name__}). Check the base URL.") from None
        except (httpx.RequestError, ssl.SSLError) as error:
            raise TransientError(f"the connection was cut ({str(error) or type(error).__name__})") from None
        finally:
            self._idle.append(lane)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _outgoing(self, request: httpx.Request) -> httpx.Request:
        """The base URL's credentials go on a copy, because httpx logs the address of the original."""
        url = request.url.copy_with(query=self._url.query) if self._url.query else request.url
        headers = request.headers.copy()
        headers["accept-encoding"] = "identity"
        if self._login:
            headers["authorization"] = f"Basic {self._login}"
        extensions = {"timeout": {"connect": CONNECT_SECONDS}}
        return httpx.Request(request.method, url, headers=headers, stream=request.stream, extensions=extensions)


async def _read_bounded(response: httpx.Response) -> httpx.Response:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                raise Halt(
                    f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB, which is no model's answer. "
                    "Check the base URL and the server."
                )
    finally:
        await response.aclose()
    response.headers.pop("content-encoding", None)
    return httpx.Response(response.status_code, headers=response.headers, content=bytes(body))
