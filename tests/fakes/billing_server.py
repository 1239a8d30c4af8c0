"""The fake batch server with a bill. Its model stops at the request's cap, and a call that it begins is billed."""

import json

from tests.fakes.batch_server import BatchServer
from tests.fakes.model_protocols import Reply

PRICES = {"input": 3, "output": 15}
BEGUN = (None, "hang", "cut", "cut_body", "not_json", "server_error", "refusal", "empty")


class BillingServer(BatchServer):
    """`bill` is in dollars at PRICES. Each byte that the model reads is a token, which is the most that it can be.

    length: from a Received request, the tokens that the model would write, reasoning included.
    most_tokens: the model's own bound. It rejects a wider cap.
    heeds_caps: whether it stops at a cap.
    reasons_apart: whether only `total_tokens` shows the reasoning, which is all but 10 tokens of an answer.
    """

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.bill, self.length, self.most_tokens = 0.0, lambda _: 2000, 128_000
        self.heeds_caps, self.reasons_apart = True, False

    def _receive(self, protocol, path, headers, body):
        request = super()._receive(protocol, path, headers, body)
        request.cap = protocol.sampling(body)[1]
        if (request.cap or 0) > self.most_tokens:
            request.fault = Reply(400, {"error": {"code": 400, "message": "The limit on tokens is too large."}})
        said = [request.system, request.prompt, *sum(request.history, ()), json.dumps(request.schema)]
        written = min(self.length(request), (self.heeds_caps and request.cap) or self.most_tokens)
        request.tokens = 300 + len("".join(said).encode()), written
        if request.fault in BEGUN:
            self.bill += (1 if path else 0.5) * (PRICES["input"] * request.tokens[0] + PRICES["output"] * written) / 1e6
        return request

    def _reply(self, request, protocol):
        if request.fault not in (None, "refusal", "empty"):
            return super()._reply(request, protocol)
        text = "" if request.fault else self.respond(request.system, request.prompt, request.schema)
        ending = request.fault or ("truncated" if request.tokens[1] < self.length(request) else None)
        reply = protocol.answer(text[:5] if ending else text, self.served_model, request.tokens, ending)
        if self.reasons_apart and protocol.name == "openai":
            reply.body["usage"] |= {
                "completion_tokens": min(10, request.tokens[1]),
                "total_tokens": sum(request.tokens),
            }
        return reply
