"""A product's own chat endpoint on the loopback address, for the `http` backend.

with ProductServer(lambda message, history: "Hello") as bot:
    bot.table()                  # settings that use a session, as a dict; or table(history=True)
    bot.requests, bot.sessions   # what it was sent, and what it remembers
"""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Posted(NamedTuple):
    path: str
    headers: dict
    body: dict


class Stream(str):
    """A response of server-sent events."""


class Cut(Stream):
    """The start of a stream, after which the connection is dropped."""


class Stalled(Cut):
    """The start of a stream, after which nothing comes until the client leaves."""


class ProductServer(ThreadingHTTPServer):
    """It takes {"message", "session" or "history"} and returns {"reply", "session"}.

    respond: (message, the earlier (message, reply) turns) -> the reply.
    faults: for the first requests in turn, None or (status, JSON). A 500 comes after the message was heard.
    """

    request_queue_size = 256

    def __init__(self, respond=lambda message, history: f"Turn {len(history) + 1}: {message}", *, faults=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.faults = respond, deque(faults)
        self.requests, self.sessions, self.lock = [], {}, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/chat/"

    def table(self, *, history=False, **more):
        earlier = {"history": "{{history}}"} if history else {"session": "{{session}}"}
        return {"spec": "http:product", "base_url": self.url, "body": {"message": "{{message}}", **earlier}, **more}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        self.requests.append(request)
        fault = self.faults.popleft() if self.faults else None
        if fault and fault[0] != 500:
            return fault
        session = request.body.get("session") or f"issued-{len(self.sessions)}"
        texts = [message["content"] for message in request.body.get("history", [])]
        turns = self.sessions.setdefault(session, list(zip(texts[::2], texts[1::2], strict=True)))
        turns.append((request.body["message"], self.respond(request.body["message"], tuple(turns))))
        return fault or (200, {"reply": turns[-1][1], "session": session})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        with self.server.lock:
            status, content = self.server.answer(
                Posted(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
            )
        self.send_response(status)
        kind = "text/plain" if isinstance(content, str) else "application/json"
        self.send_header("Content-Type", "text/event-stream" if isinstance(content, Stream) else kind)
        if isinstance(content, Cut):
            self.send_header("Content-Length", "99999")
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())
        if isinstance(content, Stalled):
            self.rfile.read()

    def log_message(self, *_):
        pass
