"""What the batch APIs of the providers that are reached without an SDK have in common."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx

from fastsim_backends import transport
from fastsim_backends.batches import Outcome
from fastsim_backends.protocol import Halt, TransientError

MAX_RESULT_BYTES = 2**31


class JsonApi:
    def __init__(self, backend: transport.JsonBackend) -> None:
        self.backend = backend
        self._pool = transport.ConnectionPool(backend.settings.url or "", MAX_RESULT_BYTES)

    async def send(self, method: str, path: str, **content: Any) -> httpx.Response:
        response = await self._pool.handle_async_request(self.backend.request(method, path, **content))
        if response.status_code in (404, 405, 501):
            raise NotThere(f"HTTP {response.status_code}")
        if not response.is_success:
            raise self.backend.fault(response)
        return response

    async def listed(self, path: str, cursor: str) -> AsyncIterator[dict[str, Any]]:
        """The jobs, page by page. `cursor` is the parameter that names the last job of the page before."""
        query: dict[str, Any] = {"limit": 100}
        while True:
            page = (await self.send("GET", path, params=query)).json()
            for job in page["data"]:
                yield job
            if not page.get("has_more"):
                return
            query[cursor] = page["data"][-1]["id"]

    def outcome(self, status: int, body: object) -> Outcome:
        try:
            return self.backend.read(httpx.Response(status, content=json.dumps(body)))
        except (Halt, TransientError) as fault:
            return fault

    async def aclose(self) -> None:
        await self._pool.aclose()


class NotThere(Halt):
    """The server has no batch API, or no longer has the job."""


def each_line(content: bytes) -> Iterator[Any]:
    return (json.loads(line) for line in content.split(b"\n") if line.strip())
