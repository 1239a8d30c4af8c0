"""A loopback server that speaks the OpenAI, Gemini and Anthropic protocols, and misbehaves on request.

    with ModelServer(latency=0.2, faults=["rate_limit", None, "cut"]) as server:
        settings = server.settings("openai", concurrency=64)    # or server.environment() for a subprocess
        ...
        server.count, server.requests, server.peak

As a program, `python -m tests.fakes.model_server --latency 0.2` prints its URL, and GET /count gives the count.
"""

import argparse
import asyncio
import inspect
import json
import random
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from fastsim_backends import BackendSettings, Request
from fastsim_backends.providers import SERVICES
from fastsim_backends.providers.mock import made_up_answer
from tests.fakes.model_protocols import PROTOCOLS, Reply, protocol_at

KEY = "fake-key-8c1f5e0b7a3d"
TRANSIENT = ("rate_limit", "server_error", "overloaded", "cut", "cut_body", "not_json")  # and "hang"
FINAL = ("bad_key", "unknown_model", "daily_quota", "no_credit")
ENDINGS = ("refusal", "blocked", "truncated")
NUMBER = r'(?<=": )-?\d[\d.e-]*'
REWRITES = {
    "empty": lambda text: "",
    "truncated": lambda text: text[: len(text) // 2],
    "broken_json": lambda text: text[:-2],
    "fenced": lambda text: f"```json\n{text}\n```",
    "thinking": lambda text: f"<think>Let me see.</think>\n{text}",
    "closing_tag": lambda text: f"Let me see.\n</think>\n\n{text}",
    "bracket_tags": lambda text: f"[THINK]I end with [/THINK], then answer.[/THINK]{text}",
    "prose": lambda text: f"Here is my rating: {text[:-1]},}} I hope that it helps.",
    "word_number": lambda text: re.sub(NUMBER, '"slightly lower"', text, count=1),
    "nan": lambda text: re.sub(NUMBER, "NaN", text, count=1),
    "string_number": lambda text: re.sub(NUMBER, r'"\g<0>"', text, count=1),
    "huge": lambda text: "x" * 200_001,
}
FAULTS = {*TRANSIENT, *FINAL, *ENDINGS, *REWRITES, "hang", "endless", "other_model"}


def made_up(system, prompt, schema, history=()):
    if schema is None and (told := re.search(r"\s*Answer with one JSON object that follows .*:\n(.*)$", system)):
        system, schema = system[: told.start()], json.loads(told[1])
    if schema and "flags" in schema.get("properties", ()):  # an audit is void if its judge makes verdicts up
        from tests.fakes.judge import verdict

        return verdict(prompt)
    schema = schema and {**schema, "additionalProperties": False}  # as Anthropic is sent it, so all protocols agree
    return made_up_answer(Request(system, prompt, schema, history=history), "fake-server")


@dataclass
class Received:
    protocol: str
    path: str
    headers: dict
    body: dict
    system: str
    prompt: str
    schema: dict | None
    history: tuple
    fault: str | Reply | None = None


class ModelServer:
    """Every option is also an attribute that a test may change while the server runs.

    respond: (system, prompt, schema) -> the text of the answer. If it has a parameter `history`, it gets that too.
    latency: seconds, or a function of the Received request.
    hold: a function of the Received request. The response is held back for as long as it returns true.
    faults: what happens to the first requests in turn: a name in FAULTS, a raw Reply, or None for a good answer.
    fault_for: after those, a function from the Received request to such a fault.
    fault_rate: the share of the remaining requests that meet one of `random_faults`, drawn from `seed`.
    key: if set, any other key is turned away. Every error echoes the key that it was sent, as real servers may.
    """

    def __init__(
        self,
        respond=made_up,
        *,
        latency=0.0,
        hold=None,
        faults=(),
        fault_for=None,
        fault_rate=0.0,
        random_faults=TRANSIENT,
        seed=0,
        retry_after=0.001,
        served_model="fake-model-001",
        key=None,
        port=0,
    ):
        self.respond, self.latency, self.retry_after = respond, latency, retry_after
        self.faults, self.fault_for, self.hold = deque(faults), fault_for, hold
        self.fault_rate, self.random_faults = fault_rate, random_faults
        self.served_model, self.key, self.port = served_model, key, port
        self.requests = []
        self.active = self.peak = self.connections = 0
        self._random = random.Random(seed)
        self._errors = []

    @property
    def count(self):
        return len(self.requests)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def base_url(self, provider="openai"):
        return self.url + PROTOCOLS[provider].base_path

    def settings(self, provider="openai", **options):
        return BackendSettings(**{"spec": f"{provider}:fake-model", "base_url": self.base_url(provider), **options})

    def environment(self):
        """Variables that send every provider here, with a fake key and no waits between retries."""
        return {
            **{service.url_variable: self.base_url(name) for name, service in SERVICES.items()},
            **{variable: KEY for service in SERVICES.values() for variable in service.key_variables},
            "GOOGLE_CLOUD_PROJECT": "",  # or Vertex would look for real credentials
            "FASTSIM_RETRY_SCALE": "0",
        }

    def wait_for(self, count, seconds=300):
        deadline = time.monotonic() + seconds
        while self.count < count:
            assert time.monotonic() < deadline, f"only {self.count} of {count} requests came"
            time.sleep(0.005)

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        assert ready.wait(30), "the fake server did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._errors:  # to the client, a bug in `respond` looked like a cut connection
            raise self._errors[0]

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, "127.0.0.1", self.port, backlog=1024)
        self.port = server.sockets[0].getsockname()[1]
        ready.set()
        await self._stop.wait()
        server.close()

    async def _converse(self, reader, writer):
        self.connections += 1
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    pass
        except Exception as error:
            self._errors.append(error)
        finally:
            writer.close()

    async def _exchange(self, reader, writer):
        """Serve one request, and say whether the connection stays open."""
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        content = await reader.readexactly(int(headers.get("content-length", 0)))
        path = first.split()[1]
        protocol = protocol_at(path)
        if protocol is None:
            if reply := self.other_request(first.split()[0], path, headers, content):
                writer.write(_encode(reply))
            return bool(reply)
        request = self._receive(protocol, path, headers, json.loads(content))
        self.requests.append(request)
        await self._delay(request, reader)
        if request.fault in ("hang", "cut"):
            return False
        if request.fault == "endless":
            writer.write(b"HTTP/1.1 200 Fake\r\ncontent-type: application/json\r\n\r\n")
            while not writer.is_closing():
                writer.write(b"[" * 2**16)
                await writer.drain()
                await asyncio.sleep(0)
            return False
        response = _encode(self._reply(request, protocol))
        writer.write(response[:-10] if request.fault == "cut_body" else response)
        await writer.drain()
        return request.fault != "cut_body"

    def other_request(self, method, path, headers, content):
        """The Reply to what is no question to a model, or None to cut the connection."""
        return Reply(200, {"count": self.count}) if path == "/count" else Reply(404, b"Not found")

    def _receive(self, protocol, path, headers, body):
        request = Received(protocol.name, path, headers, body, *protocol.question(body))
        request.fault = self._fault(request, protocol)
        return request

    async def _delay(self, request, reader):
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            if request.fault == "hang":
                await reader.read()
            else:
                while self.hold and self.hold(request):
                    await asyncio.sleep(0.001)
                await asyncio.sleep(self.latency(request) if callable(self.latency) else self.latency)
        finally:
            self.active -= 1

    def _fault(self, request, protocol):
        if self.key is not None and protocol.key(request.headers) != self.key:
            return "bad_key"
        if objection := protocol.objection(request.path, request.body):
            return objection
        if self.faults:
            return self.faults.popleft()
        if self.fault_for and (fault := self.fault_for(request)):
            return fault
        return self._random.choice(self.random_faults) if self._random.random() < self.fault_rate else None

    def _reply(self, request, protocol):
        fault = request.fault
        if isinstance(fault, Reply):
            return fault
        assert fault is None or fault in FAULTS, f"unknown fault {fault!r}"
        if fault == "not_json":
            return Reply(200, b"<html>Bad gateway</html>", {"content-type": "text/html"})
        if fault in (*FINAL, "rate_limit", "server_error", "overloaded"):
            return protocol.error(fault, f"Fake {fault} for key {protocol.key(request.headers)}", self.retry_after)
        earlier = {"history": request.history} if "history" in inspect.signature(self.respond).parameters else {}
        text = REWRITES.get(fault, str)(self.respond(request.system, request.prompt, request.schema, **earlier))
        model = "fake-model-002" if fault == "other_model" else self.served_model
        return protocol.answer(text, model, (len(request.system + request.prompt) // 4, len(text) // 4), fault)


def _encode(reply):
    body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode("ascii")
    headers = {"content-type": "application/json", "content-length": len(body), **reply.headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {reply.status} Fake\r\n{head}\r\n".encode("latin-1") + body


def main():
    parser = argparse.ArgumentParser(description="Serve made-up answers. OpenAI clients add /v1 to the printed URL.")
    parser.add_argument("--latency", type=float, default=0.0)
    parser.add_argument("--fault-rate", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--port", type=int, default=0)
    with ModelServer(**vars(parser.parse_args())) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        while True:
            time.sleep(3600)


if __name__ == "__main__":
    main()
