import asyncio

import pytest
from starlette.middleware.base import BaseHTTPMiddleware

from fastsim.web.guard import guarded


def test_a_missing_response_is_a_fault_only_while_the_browser_waits_for_it():
    async def no_response(scope, receive, send):
        await receive()

    def request(event):
        app = guarded(BaseHTTPMiddleware(no_response, lambda request, call_next: call_next(request)), network=False)
        scope = {"type": "http", "method": "GET", "headers": [(b"host", b"localhost")]}
        asyncio.run(app(scope, lambda: asyncio.sleep(0, {"type": event}), None))

    request("http.disconnect")
    with pytest.raises(RuntimeError, match="No response returned"):
        request("http.request")
