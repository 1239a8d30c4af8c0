"""Made-up answers that depend on the request alone, for tests and for measuring throughput.

Only fastsim's own schemas come here, so it knows no more of JSON Schema than those use.
"""

import json
from hashlib import sha256
from typing import Any

from fastsim_backends.protocol import Answer, Backend, Request, messages_of
from fastsim_backends.settings import BackendSettings


class Provider(Backend):
    def __init__(self, settings: BackendSettings) -> None:
        self._spec = settings.spec

    async def ask(self, request: Request) -> Answer:
        text = made_up_answer(request, self._spec)
        # About four characters to a token, so that counts and estimates can be tried out.
        sent = request.system + "".join(message["content"] for message in messages_of(request))
        return Answer(text, self._spec, len(sent) // 4, len(text) // 4)


def made_up_answer(request: Request, name: str) -> str:
    question = json.dumps([name, request.system, request.prompt, request.schema, request.sample, *request.history])
    seed = sha256(question.encode("ascii")).hexdigest()
    return _text(seed) if request.schema is None else json.dumps(_fill(request.schema, seed))


def _text(seed: str) -> str:
    return f"[mock] Made-up text {sha256(seed.encode()).hexdigest()[:12]}. No model was asked."


def _fill(schema: dict[str, Any], seed: str) -> Any:
    """A value that fits the schema. Draws are hashes, so they stay the same in every version of Python."""
    draw = int.from_bytes(sha256(seed.encode()).digest()[:6]) / 2**48
    match schema:
        case {"enum": choices}:
            return choices[int(draw * len(choices))]
        case {"type": "object"}:
            return {name: _fill(part, f"{seed}.{name}") for name, part in schema["properties"].items()}
        case {"type": "array"}:
            length = int(draw * (min(schema.get("maxItems", 3), 3) + 1))
            return [_fill(schema["items"], f"{seed}[{at}]") for at in range(length)]
        case {"type": "number"}:
            value = draw - 0.5
            return round(value, 3) if abs(round(value, 3)) < 0.5 else value
        case {"type": "boolean"}:
            return draw < 0.5
    return _text(seed)
