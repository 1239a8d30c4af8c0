"""Refuses requests that come from another site's page or under another Host name, and keeps pages off the network."""

import ipaddress
import re
import socket
import traceback
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.middleware import base
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
# Vue compiles its templates in the page, and NiceGUI starts from inline scripts. No source but this server is allowed.
_POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline';"
    " connect-src 'self' ws://{host}; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def _is_ours(name: str, network: bool) -> bool:
    """A stranger's DNS can point a name at this computer, but cannot make a page's origin a bare address."""
    try:
        return ipaddress.ip_address(name).is_loopback or network
    except ValueError:
        own = socket.gethostname().lower()
        return name == "localhost" or (network and name in (own, f"{own}.local"))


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


def guarded(app: ASGIApp, *, network: bool) -> ASGIApp:
    """The same app, with `refusal` applied to HTTP and to websockets."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if reason := refusal(headers, scope.get("method", ""), network=network):
            refuse = WebSocketClose(1008) if scope["type"] == "websocket" else PlainTextResponse(reason, 403)
            return await refuse(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                sent = MutableHeaders(scope=message)
                sent.append("content-security-policy", _POLICY.format(host=headers["host"]))
                sent.append("x-content-type-options", "nosniff")
                sent.append("referrer-policy", "same-origin")
            await send(message)

        browser_left = False

        async def receive_until_left() -> Message:
            nonlocal browser_left
            message = await receive()
            browser_left |= message["type"] == "http.disconnect"
            return message

        # NiceGUI would build its script addresses from this header, and no proxy stands in front of this server.
        del MutableHeaders(scope=scope)["x-forwarded-prefix"]
        try:
            await app(scope, receive_until_left, send_with_policy)
        except RuntimeError as error:
            # Starlette sends no file to a browser that has left, and its own middleware takes that for a fault.
            if not (browser_left and traceback.extract_tb(error.__traceback__)[-1].filename == base.__file__):
                raise

    return guard
