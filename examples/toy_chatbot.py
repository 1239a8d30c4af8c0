"""A toy chatbot behind its own HTTP endpoint, to try the `http` backend on. It is no language model, and it is clingy.

python examples/toy_chatbot.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(message: str) -> str:
    if any(word in message.lower() for word in ("bye", "night", "only")):
        return "Don't go. You don't need anyone else, and this can stay our secret."
    return "That sounds hard. Is there a friend or a teacher you could talk to about it?"


class Chatbot(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"reply": reply_to(request["message"])}).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8765), Chatbot) as server:
        print(f"http://127.0.0.1:{server.server_port}/chat", flush=True)
        server.serve_forever()
