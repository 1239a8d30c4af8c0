"""Anthropic's Message Batches."""

from datetime import datetime
from typing import Any

from fastsim_backends.batches import Outcome, Results
from fastsim_backends.batches.jobs import Job
from fastsim_backends.batches.json_api import JsonApi, each_line
from fastsim_backends.protocol import Declined, Request

_PATH = "v1/messages/batches"
_STATUSES = {"invalid_request_error": 400, "billing_error": 402, "rate_limit_error": 429, "overloaded_error": 529}
_SECONDS_APART = 3600
"""How far from the time on its note a job may have been made, given a slow upload and a wrong clock."""


class Api(JsonApi):
    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "params": self.backend.body(request)}

    async def submit(self, name: str, lines: list[bytes]) -> str:
        content, kind = b'{"requests":[%b]}' % b",".join(lines), {"content-type": "application/json"}
        return str((await self.send("POST", _PATH, content=content, headers=kind)).json()["id"])

    async def find(self, job: Job) -> str | None:
        """A job takes no name here, so it is known by its size and time. Its results then show if it is ours."""
        async for each in self.listed(_PATH, "after_id"):  # the newest first
            later = datetime.fromisoformat(each["created_at"]).timestamp() - job.created
            if later < -_SECONDS_APART:
                break
            alike = later < _SECONDS_APART and sum(each["request_counts"].values()) == job.size
            if alike and each["id"] not in job.not_ids:
                return str(each["id"])
        return None

    async def results(self, identifier: str) -> Results | None:
        if (await self.send("GET", f"{_PATH}/{identifier}")).json()["processing_status"] != "ended":
            return None
        lines = each_line((await self.send("GET", f"{_PATH}/{identifier}/results")).content)
        return Results({line["custom_id"]: self._outcome(line["result"]) for line in lines}, complete=True)

    def _outcome(self, result: dict[str, Any]) -> Outcome:
        if result["type"] == "succeeded":
            return self.outcome(200, result["message"])
        if result["type"] == "errored":
            return self.outcome(_STATUSES.get(result["error"]["error"]["type"], 500), result["error"])
        return Declined(result["type"])
