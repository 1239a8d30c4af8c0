"""The fake model server with the batch APIs of OpenAI, Anthropic and Gemini.

A job's lines meet the server's faults as ordinary requests do, and the fault "expired" too. Results come shuffled.
"""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_bytes
from urllib.parse import urlsplit

from tests.fakes.model_protocols import PROTOCOLS, Reply
from tests.fakes.model_server import ModelServer


@dataclass
class BatchJob:
    id: str
    provider: str
    name: str | None
    requests: dict
    """By key, the Received request."""
    created: str
    polls: int = 0


def jsonl(lines):
    return b"".join(json.dumps(line, ensure_ascii=False).encode() + b"\n" for line in lines)


class BatchServer(ModelServer):
    """`count` and `requests` cover only the ordinary calls. Those of batches are in `jobs`.

    paused: no job ends while it is true. Otherwise a job ends when it is looked at for the second time.
    line_fault: a function from the Received request of a line to its fault.
    on_submit: is given each new job, and returns true to cut the connection instead of telling its id.
    failure: if set, jobs fail as a whole with this message.
    azure: whether it is a batch deployment on Azure, which has other paths and takes no ordinary call.
    """

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.jobs, self.files = {}, {}
        self.paused, self.failure, self.azure = False, None, False
        self.line_fault = self.on_submit = lambda _: None

    def other_request(self, method, path, headers, content):
        provider = "gemini" if "v1beta" in path else "anthropic" if "/messages/" in path else "openai"
        if self.key and "upload_id" not in path and PROTOCOLS[provider].key(headers) != self.key:
            return PROTOCOLS[provider].error("bad_key", "Fake bad_key", 0)
        try:
            return getattr(self, f"_{provider}")(f"{method} {urlsplit(path).path}", headers, content)
        except Missing:
            return Reply(404, {"error": {"code": 404, "message": "Not found"}})

    def _fault(self, request, protocol):
        if self.azure and request.path:
            message = "The chatCompletion operation does not work with the specified model."
            return Reply(400, {"error": {"code": "OperationNotSupported", "message": message}})
        return super()._fault(request, protocol)

    def _openai(self, asked, headers, content):
        if self.azure:
            asked = re.sub(r" /openai(/v1)?/", " /v1/", asked)
        if asked == "POST /v1/files":
            form = message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + content)
            parts = {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in form.walk()}
            assert parts["purpose"] == b"batch"
            return Reply(200, {"id": self._keep(parts["file"])})
        if asked == "POST /v1/batches":
            body = json.loads(content)
            lines = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
            assert body["completion_window"] == "24h"
            assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
            pairs = [(line["custom_id"], line["body"]) for line in lines]
            return self._submit("openai", body["metadata"]["name"], pairs, lambda job: {"id": job.id})
        if asked == "GET /v1/batches":
            listed = [{"id": job.id, "metadata": {"name": job.name}} for job in reversed(self.jobs.values())]
            return Reply(200, {"data": listed, "has_more": False})
        if found := re.fullmatch(r"GET /v1/files/(\w+)/content", asked):
            return Reply(200, self.files[found[1]])
        job = self._job(r"GET /v1/batches/(\w+)", asked)
        if not self._ended(job):
            return Reply(200, {"id": job.id, "status": "in_progress"})
        if self.failure:
            return Reply(200, {"id": job.id, "status": "failed", "errors": {"data": [{"message": self.failure}]}})
        files, status = {"output_file_id": [], "error_file_id": []}, "completed"
        for key, reply in self._replies(job):
            line = {"custom_id": key, "response": reply and {"status_code": reply.status, "body": reply.body}}
            line["error"] = None if reply else {"code": "batch_expired", "message": "The window expired."}
            files["output_file_id" if reply and reply.status == 200 else "error_file_id"].append(line)
            status = status if reply else "expired"
        ids = {name: self._keep(jsonl(lines)) if lines else None for name, lines in files.items()}
        return Reply(200, {"id": job.id, "status": status, **ids})

    def _anthropic(self, asked, headers, content):
        def described(job, status="in_progress"):
            counts = {"processing": len(job.requests), "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0}
            results = f"{self.url}/v1/messages/batches/{job.id}/results" if status == "ended" else None
            times = {"created_at": job.created, "results_url": results}
            return {"id": job.id, "processing_status": status, "request_counts": counts, **times}

        assert headers["anthropic-version"]
        if asked == "POST /v1/messages/batches":
            assert headers["content-type"] == "application/json"
            pairs = [(each["custom_id"], each["params"]) for each in json.loads(content)["requests"]]
            return self._submit("anthropic", None, pairs, described)
        if asked == "GET /v1/messages/batches":
            return Reply(200, {"data": [described(job) for job in reversed(self.jobs.values())], "has_more": False})
        job = self._job(r"GET /v1/messages/batches/(\w+)(?:/results)?", asked)
        if not asked.endswith("/results"):
            return Reply(200, described(job, "ended" if self._ended(job) else "in_progress"))
        lines = []
        for key, reply in self._replies(job):
            kind, field = ("succeeded", "message") if reply and reply.status == 200 else ("errored", "error")
            lines.append(
                {"custom_id": key, "result": {"type": kind, field: reply.body} if reply else {"type": "expired"}}
            )
        return Reply(200, jsonl(lines))

    def _gemini(self, asked, headers, content):
        def described(job, state="PENDING", **more):
            metadata = {"displayName": job.name, "state": f"BATCH_STATE_{state}", **more}
            return {"name": f"batches/{job.id}", "metadata": metadata}

        if asked == "POST /upload/v1beta/files" and headers["x-goog-upload-command"] == "start":
            return Reply(200, {}, {"x-goog-upload-url": f"{self.url}/upload/v1beta/files?upload_id=1"})
        if asked == "POST /upload/v1beta/files":
            return Reply(200, {"file": {"name": f"files/{self._keep(content)}"}}, {"x-goog-upload-status": "final"})
        if asked.endswith(":batchGenerateContent"):
            batch = json.loads(content)["batch"]
            lines = map(json.loads, self.files[batch["inputConfig"]["fileName"].removeprefix("files/")].splitlines())
            return self._submit("gemini", batch["displayName"], [(x["key"], x["request"]) for x in lines], described)
        if asked == "GET /v1beta/batches":
            return Reply(200, {"operations": [described(job) for job in self.jobs.values()]})
        if found := re.fullmatch(r"GET /v1beta/files/(\w+):download", asked):
            return Reply(302, b"", {"location": f"/download/v1beta/files/{found[1]}:download?alt=media"})
        if found := re.fullmatch(r"GET /download/v1beta/files/(\w+):download", asked):
            return Reply(200, self.files[found[1]])
        job = self._job(r"GET /v1beta/batches/(\w+)", asked)
        if not self._ended(job):
            return Reply(200, described(job, "RUNNING"))
        if self.failure:
            return Reply(200, described(job, "FAILED") | {"error": {"code": 3, "message": self.failure}})
        replies = self._replies(job)
        if not all(reply for _, reply in replies):  # a job that expires keeps nothing
            return Reply(200, described(job, "EXPIRED"))
        lines = [{"key": key} | ({"response": r.body} if r.status == 200 else r.body) for key, r in replies]
        return Reply(200, described(job, "SUCCEEDED", output={"responsesFile": f"files/{self._keep(jsonl(lines))}"}))

    def _keep(self, content):
        self.files[name := f"file{len(self.files)}"] = content
        return name

    def _submit(self, provider, name, pairs, described):
        assert len(dict(pairs)) == len(pairs) and all(re.fullmatch(r"[\w-]{1,64}", key) for key, _ in pairs)
        protocol, requests = PROTOCOLS[provider], {}
        for key, body in pairs:
            requests[key] = self._receive(
                protocol, "", {"x-api-key": self.key, "api-key": self.key, "x-goog-api-key": self.key}, body
            )
            requests[key].fault = requests[key].fault or self.line_fault(requests[key]) or None
        job = BatchJob(f"job{len(self.jobs)}", provider, name, requests, datetime.now(UTC).isoformat())
        self.jobs[job.id] = job
        return None if self.on_submit(job) else Reply(200, described(job))

    def _job(self, pattern, asked):
        if not (found := re.fullmatch(pattern, asked)) or found[1] not in self.jobs:
            raise Missing
        return self.jobs[found[1]]

    def _ended(self, job):
        job.polls += 1
        return job.polls > 1 and not self.paused

    def _replies(self, job):
        """(key, Reply), with None for a request that expired."""
        protocol = PROTOCOLS[job.provider]
        replies = [(key, None if r.fault == "expired" else self._reply(r, protocol)) for key, r in job.requests.items()]
        self._random.shuffle(replies)
        return replies


class Missing(Exception):
    pass
