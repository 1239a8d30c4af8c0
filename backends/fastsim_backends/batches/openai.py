"""OpenAI's batch API: a file of requests goes up, and a file of answers and one of errors come down."""

from typing import Any

import httpx

from fastsim_backends.batches import Outcome, Results
from fastsim_backends.batches.jobs import Job
from fastsim_backends.batches.json_api import JsonApi, each_line
from fastsim_backends.protocol import Request
from fastsim_backends.transport import JsonBackend


class Api(JsonApi):
    def __init__(self, backend: JsonBackend) -> None:
        super().__init__(backend)
        # Azure keeps files and batches beside its deployments, not within one.
        deployment = "/deployments/" in (backend.settings.url or "")
        self._root, self._endpoint = ("../../", "/chat/completions") if deployment else ("", "/v1/chat/completions")

    async def send(self, method: str, path: str, **content: Any) -> httpx.Response:
        return await super().send(method, self._root + path, **content)

    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "method": "POST", "url": self._endpoint, "body": self.backend.body(request)}

    async def submit(self, name: str, lines: list[bytes]) -> str:
        upload = {"file": (f"{name}.jsonl", b"\n".join(lines) + b"\n", "application/jsonl")}
        file = (await self.send("POST", "files", data={"purpose": "batch"}, files=upload)).json()["id"]
        job = {
            "input_file_id": file,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"name": name},
        }
        return str((await self.send("POST", "batches", json=job)).json()["id"])

    async def find(self, job: Job) -> str | None:
        async for each in self.listed("batches", "after"):
            if (each.get("metadata") or {}).get("name") == job.name:
                return str(each["id"])
        return None

    async def results(self, identifier: str) -> Results | None:
        job = (await self.send("GET", f"batches/{identifier}")).json()
        if job["status"] == "failed":
            errors = (job.get("errors") or {}).get("data") or [{}]
            return Results({}, errors[0].get("message") or "no cause is given")
        if job["status"] not in ("completed", "expired", "cancelled"):
            return None
        answers: dict[str, Outcome] = {}
        for file in filter(None, (job.get("error_file_id"), job.get("output_file_id"))):
            for line in each_line((await self.send("GET", f"files/{file}/content")).content):
                response = line.get("response") or {"status_code": 503, "body": line}  # it was never begun
                answers[line["custom_id"]] = self.outcome(response["status_code"], response["body"])
        return Results(answers)
