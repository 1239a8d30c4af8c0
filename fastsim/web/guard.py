"""Refuses requests that come from another site's page or under another Host name, and keeps pages off the network."""

import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Asgi = Callable[[Message, Receive, Send], Awaitable[None]]

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
# Vue compiles its templates in the page, and NiceGUI starts from inline scripts. No source but this server is allowed.
_POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline';"
    " connect-src 'self' ws://{host}; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _is_ours(name: str, network: bool) -> bool:
    """A stranger's DNS can point a name at this computer, but cannot make a page's origin a bare address."""
    if name == "localhost" or is_loopback(name):
        return True
    if not network:
        return False
    try:
        ipaddress.ip_address(name)
    except ValueError:
        own = socket.gethostname().lower()
        return name in (own, f"{own}.local")
    return True


def refusal(headers: Mapping[str, str], method: str, *, network: bool) -> str | None:
    """Why a request must be refused, if it must. Header names are in lower case."""
    host = headers.get("host", "").lower()
    parts = _HOST.fullmatch(host)
    if not parts or not _is_ours(parts[1] or parts[2], network):
        return "Unknown host name. Open the address that fastsim printed."
    followed_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not followed_link
    if other_site or headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return "Requests from other sites are refused."
    return None


class Guard:
    """ASGI middleware that applies `refusal` to HTTP and to websockets."""

    def __init__(self, app: Asgi, *, network: bool) -> None:
        self.app, self.network = app, network

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if reason := refusal(headers, scope.get("method", ""), network=self.network):
            return await _refuse(scope, send, reason)
        added = [
            (b"content-security-policy", _POLICY.format(host=headers["host"]).encode("latin-1")),
            (b"x-content-type-options", b"nosniff"),
            (b"referrer-policy", b"same-origin"),
        ]

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        # NiceGUI would build its script addresses from this header, and no proxy stands in front of this server.
        scope["headers"] = [pair for pair in scope["headers"] if pair[0] != b"x-forwarded-prefix"]
        await self.app(scope, receive, send_with_policy)


async def _refuse(scope: Message, send: Send, reason: str) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": 1008})
    await send({"type": "http.response.start", "status": 403, "headers": [(b"content-type", b"text/plain")]})
    await send({"type": "http.response.body", "body": reason.encode("ascii")})
