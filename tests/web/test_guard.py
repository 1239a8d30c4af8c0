import asyncio

import pytest
from starlette.middleware.base import BaseHTTPMiddleware

from fastsim.web.guard import guarded


def test_a_missing_response_is_a_fault_only_while_the_browser_waits_for_it():
    async def no_response(scope, receive, send):
        await receive()

    async def faulty(scope, receive, send):
        await receive()
        raise RuntimeError("No response returned.")

    def request(event, inner=no_response):
        app = guarded(BaseHTTPMiddleware(inner, lambda request, call_next: call_next(request)), network=False)
        scope = {"type": "http", "method": "GET", "headers": [(b"host", b"localhost")]}
        asyncio.run(app(scope, lambda: asyncio.sleep(0, {"type": event}), None))

    request("http.disconnect")
    with pytest.raises(RuntimeError, match="No response returned"):
        request("http.request")
    with pytest.raises(RuntimeError):  # a fault of the page's own, whatever it says
        request("http.disconnect", faulty)
