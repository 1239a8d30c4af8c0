"""Made-up answers that depend on the request alone, for tests and for measuring throughput."""

import json
import math
from hashlib import sha256
from typing import Any

from fastsim_backends.protocol import Answer, Backend, Request
from fastsim_backends.settings import BackendSettings


class Provider(Backend):
    def __init__(self, settings: BackendSettings) -> None:
        self._spec = settings.spec

    async def ask(self, request: Request) -> Answer:
        text = made_up_answer(request, self._spec)
        # About four characters to a token, so that counts and estimates can be tried out.
        return Answer(text, self._spec, len(request.system + request.prompt) // 4, len(text) // 4)


def made_up_answer(request: Request, name: str) -> str:
    question = json.dumps([name, request.system, request.prompt, request.schema, request.sample])
    seed = sha256(question.encode("ascii")).hexdigest()
    return _text(seed) if request.schema is None else json.dumps(_fill(request.schema, seed, request.schema))


def _text(seed: str) -> str:
    return f"[mock] Made-up text {sha256(seed.encode()).hexdigest()[:12]}. No model was asked."


def _fill(schema: dict[str, Any], seed: str, root: dict[str, Any]) -> Any:
    """A value that fits the schema. Draws are hashes, so they stay the same in every version of Python."""
    draw = int.from_bytes(sha256(seed.encode()).digest()[:6]) / 2**48
    if "$ref" in schema:
        return _fill(root["$defs"][schema["$ref"].rpartition("/")[2]], seed, root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][int(draw * len(schema["enum"]))]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _fill(next((option for option in options if option.get("type") != "null"), options[0]), seed, root)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    if isinstance(kind, list):
        kind = next((name for name in kind if name != "null"), "null")
    match kind:
        case "object":
            return {name: _fill(part, f"{seed}.{name}", root) for name, part in schema.get("properties", {}).items()}
        case "array":
            return _array(schema, seed, root, draw)
        case "number":
            return _number(schema, draw)
        case "integer":
            return _integer(schema, draw)
        case "boolean":
            return draw < 0.5
        case "null":
            return None
    return _text(seed).ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]


def _array(schema: dict[str, Any], seed: str, root: dict[str, Any], draw: float) -> list[Any]:
    fewest = schema.get("minItems", 0)
    length = _integer({"minimum": fewest, "maximum": min(schema.get("maxItems", math.inf), fewest + 3)}, draw)
    items: list[Any] = []
    for index in range(50 * length):  # spare draws, for items that must differ
        item = _fill(schema.get("items", {}), f"{seed}[{index}]", root)
        if not (schema.get("uniqueItems") and item in items):
            items.append(item)
        if len(items) == length:
            break
    return items


def _number(schema: dict[str, Any], draw: float) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None:
        low = -0.5 if high is None or high > -0.5 else high - 1
    if high is None:
        high = 0.5 if low < 0.5 else low + 1
    value = float(low + draw * (high - low))
    return round(value, 3) if low < round(value, 3) < high else value


def _integer(schema: dict[str, Any], draw: float) -> int:
    low = math.floor(schema["exclusiveMinimum"]) + 1 if "exclusiveMinimum" in schema else schema.get("minimum")
    high = math.ceil(schema["exclusiveMaximum"]) - 1 if "exclusiveMaximum" in schema else schema.get("maximum")
    if low is None:
        low = 0 if high is None or high >= 0 else high - 10
    low, high = math.ceil(low), math.floor(low + 10 if high is None else high)
    return int(low + int(draw * (high - low + 1)))
