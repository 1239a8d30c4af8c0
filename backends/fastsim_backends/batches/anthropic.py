"""Anthropic's Message Batches."""

from datetime import datetime
from typing import Any

from fastsim_backends.batches import Results
from fastsim_backends.batches.jobs import Job
from fastsim_backends.batches.json_api import JsonApi, each_line
from fastsim_backends.protocol import Answer, Request

_PATH = "v1/messages/batches"
_SECONDS_APART = 3600
"""How far from the time on its note a job may have been made, given a slow upload and a wrong clock."""


class Api(JsonApi):
    def line(self, key: str, request: Request) -> dict[str, Any]:
        return {"custom_id": key, "params": self.backend.body(request)}

    async def submit(self, name: str, lines: list[bytes]) -> str:
        content, kind = b'{"requests":[%b]}' % b",".join(lines), {"content-type": "application/json"}
        return str((await self.send("POST", _PATH, content=content, headers=kind)).json()["id"])

    async def find(self, job: Job) -> str | None:
        """A job takes no name here, so it is known by its size and time. A wrong one would only lack our keys."""
        page: dict[str, Any] = {"limit": 100}
        while True:
            listed = (await self.send("GET", _PATH, params=page)).json()
            for each in listed["data"]:  # the newest first
                later = datetime.fromisoformat(each["created_at"]).timestamp() - job.created
                if later < -_SECONDS_APART:
                    return None
                if later < _SECONDS_APART and sum(each["request_counts"].values()) == job.size:
                    return str(each["id"])
            if not listed.get("has_more"):
                return None
            page["after_id"] = listed["data"][-1]["id"]

    async def results(self, identifier: str) -> Results | None:
        if (await self.send("GET", f"{_PATH}/{identifier}")).json()["processing_status"] != "ended":
            return None
        lines = each_line((await self.send("GET", f"{_PATH}/{identifier}/results")).content)
        return Results({line["custom_id"]: self._outcome(line["result"]) for line in lines})

    def _outcome(self, result: dict[str, Any]) -> Answer | str:
        if result["type"] == "succeeded":
            return self.outcome(200, result["message"])
        if result["type"] == "errored":
            return self.outcome(
                400 if result["error"]["error"]["type"] == "invalid_request_error" else 500, result["error"]
            )
        return str(result["type"])
