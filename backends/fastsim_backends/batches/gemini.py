"""Gemini's batch mode, through google-genai. Requests go in a file, where each has a key that comes back."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import httpx
from google.genai import errors, types

from fastsim_backends import transport
from fastsim_backends.batches import Outcome, Results
from fastsim_backends.batches.jobs import Job
from fastsim_backends.batches.json_api import MAX_RESULT_BYTES, NotThere, each_line
from fastsim_backends.protocol import Halt, Request, TransientError
from fastsim_backends.providers import gemini

_ENDED = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "CANCELLED", "EXPIRED")
_STATUSES = {3: 400, 8: 429, 9: 400, 14: 503}
"""A line's error may have gRPC's code in place of HTTP's."""


class Api:
    def __init__(self, backend: gemini.Provider) -> None:
        # A client of its own, since a download is large and may be redirected.
        self._backend = gemini.Provider(backend.settings, MAX_RESULT_BYTES, follow_redirects=True)
        self._client = self._backend.client.aio
        self._uploaded: dict[str, str] = {}

    def line(self, key: str, request: Request) -> dict[str, Any]:
        """The SDK converts no request for a file, so this is the body that it would send."""
        only_for_the_sdk = {"automatic_continuation", "automatic_function_calling"}
        config = self._backend.config(request).model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude=only_for_the_sdk
        )
        system = config.pop("systemInstruction", None)
        body = {
            "contents": [each.model_dump(mode="json", exclude_none=True) for each in gemini.contents(request)],
            "systemInstruction": system and {"parts": [{"text": system}]},
            "store": config.pop("store"),
            "generationConfig": config,
        }
        return {"key": key, "request": transport.without_none(body)}

    async def submit(self, name: str, lines: list[bytes]) -> str:
        with self._faults():
            if name not in self._uploaded:
                config = types.UploadFileConfig(display_name=name, mime_type="application/jsonl")
                file = await self._client.files.upload(file=io.BytesIO(b"\n".join(lines) + b"\n"), config=config)
                self._uploaded[name] = str(file.name)
            try:
                job = await self._client.batches.create(
                    model=self._backend.settings.model, src=self._uploaded[name], config={"display_name": name}
                )
            except errors.ClientError as error:
                if error.code != 429:
                    raise
                raise Halt(
                    f"the account's quota for batch jobs is full ({error.message}). Wait for its other jobs to end, "
                    "or send this one in parts with --max-calls."
                ) from None
            return str(job.name)

    async def find(self, job: Job) -> str | None:
        with self._faults():
            async for each in await self._client.batches.list(config={"page_size": 100}):
                if each.display_name == job.name:
                    return each.name
        return None

    async def results(self, identifier: str) -> Results | None:
        with self._faults():
            job = await self._client.batches.get(name=identifier)
            state = (job.state.value if job.state else "").rpartition("STATE_")[2]
            if state == "FAILED":
                # The SDK leaves the cause out of the job that it returns.
                raw = await self._client._api_client.async_request("get", identifier, {})  # noqa: SLF001
                return Results({}, json.loads(raw.body or "{}").get("error", {}).get("message") or "no cause is given")
            if state not in _ENDED:
                return None
            file = job.dest and job.dest.file_name
            lines = list(each_line(await self._client.files.download(file=file) or b"")) if file else []
        if not all(line.get("key") for line in lines):
            raise Halt(f"the results of the batch job {identifier} lack their keys, and their order proves nothing.")
        return Results({line["key"]: self._outcome(line) for line in lines})

    async def aclose(self) -> None:
        await self._backend.aclose()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except errors.APIError as error:
            if error.code == 404:
                raise NotThere("HTTP 404") from None
            raise self._backend.fault(cast(httpx.Response, error.response)) from None

    def _outcome(self, line: dict[str, Any]) -> Outcome:
        if "response" not in line:
            error = line.get("error") or line.get("status") or {"message": "the line has no response"}
            code = error.get("code", 0)
            status = code if code >= 400 else _STATUSES.get(code, 500)
            return transport.classify(status, {"error": error}, self._backend.settings)
        try:
            with transport.expecting_protocol():
                # The SDK's types refuse fields that are newer than they are, unless told otherwise.
                return gemini.read(types.GenerateContentResponse.model_validate(line["response"], extra="ignore"))
        except (Halt, TransientError) as fault:
            return fault
