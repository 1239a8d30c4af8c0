"""Anthropic's Messages protocol."""

import json
import re
from typing import Any

from fastsim_backends import transport
from fastsim_backends.dialect import dialect_of, in_mode
from fastsim_backends.keys import api_key
from fastsim_backends.protocol import Answer, Request, cap_of, messages_of
from fastsim_backends.providers import THINKING_TOKENS
from fastsim_backends.settings import BackendSettings
from fastsim_backends.spending import LONG_ANSWER_TOKENS

API_VERSION = "2023-06-01"  # later versions reject a temperature
_FAILURES = {
    "refusal": "refused: the model declined to answer",
    "max_tokens": transport.TRUNCATED,
    "model_context_window_exceeded": "truncated: the model's context is full",
    "schema_enforcement_failed": "unusable: the model could not keep to the schema",
}
_PLAIN_KEYWORDS = ("type", "enum", "description", "required")


class Provider(transport.JsonBackend):
    def __init__(self, settings: BackendSettings) -> None:
        key = api_key(settings)
        headers = {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})
        super().__init__(settings, "v1/messages", headers, dialect_of(settings, ("json_schema", "prompt")))

    def body(self, request: Request) -> dict[str, Any]:
        settings, request = self.dialect.as_sent(self.settings), in_mode(request, self.dialect.schema_mode)
        budget = THINKING_TOKENS[settings.reasoning] if settings.reasoning else settings.thinking_budget
        tokens, output = max(budget or 0, 0), dict[str, Any]()
        thinking: dict[str, Any] | None = {"type": "enabled", "budget_tokens": tokens} if tokens else None
        if budget == 0:
            thinking = {"type": "disabled"}
        elif settings.reasoning and _thinks_adaptively(settings.model):
            thinking, output["effort"] = {"type": "adaptive"}, settings.reasoning
        if request.schema is not None and self.dialect.schema_mode == "json_schema":
            output["format"] = {"type": "json_schema", "schema": _supported(request.schema)}
        room = 0 if self.settings.reasoning == "none" else tokens  # a limit on cost has counted on no more
        body = {
            "model": settings.model,
            "max_tokens": cap_of(request) or settings.max_output_tokens or LONG_ANSWER_TOKENS + room,
            "system": request.system or None,
            "messages": messages_of(request),
            "temperature": settings.temperature,
            "thinking": thinking,
            "output_config": output or None,
        }
        return transport.without_none(body)

    def answer(self, reply: dict[str, Any]) -> Answer:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        usage, failure = reply.get("usage") or {}, _FAILURES.get(reply.get("stop_reason", ""))
        tokens = usage.get("input_tokens"), usage.get("output_tokens")
        return transport.to_answer(text, reply.get("model"), *tokens, failure)


def _thinks_adaptively(model: str) -> bool:
    """Claude takes an effort from 4.7 on, and a number of tokens before."""
    version = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})\b)?", model)
    return version is None or (int(version[1]), int(version[2] or 0)) >= (4, 7)


def _supported(schema: dict[str, Any]) -> dict[str, Any]:
    """Open objects and constraints such as maxItems are rejected. A constraint is told in the description instead."""
    kept: dict[str, Any] = {}
    constraints = {}
    for name, value in schema.items():
        if name == "properties":
            kept[name] = {field: _supported(part) for field, part in value.items()}
        elif name == "items":
            kept[name] = _supported(value)
        elif name in _PLAIN_KEYWORDS:
            kept[name] = value
        elif name != "additionalProperties":
            constraints[name] = value
    if constraints:
        kept["description"] = f"{kept.get('description', '')} {json.dumps(constraints)}".lstrip()
    return kept | ({"additionalProperties": False} if schema.get("type") == "object" else {})
