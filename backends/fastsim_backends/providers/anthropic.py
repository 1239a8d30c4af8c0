"""Anthropic's Messages protocol."""

from typing import Any

from fastsim_backends import transport
from fastsim_backends.keys import api_key
from fastsim_backends.protocol import Answer, Request, messages_of
from fastsim_backends.settings import BackendSettings

API_VERSION = "2023-06-01"  # later versions reject a temperature
DEFAULT_OUTPUT_TOKENS = 4096  # the protocol demands a limit
_SPENT = ("enforced_spend_limit_reached", "credit balance is too low")
_FAILURES = {
    "refusal": "refused: the model declined to answer",
    "max_tokens": transport.TRUNCATED,
    "model_context_window_exceeded": "truncated: the model's context is full",
    "schema_enforcement_failed": "unusable: the model could not keep to the schema",
}


class Provider(transport.JsonBackend):
    def __init__(self, settings: BackendSettings) -> None:
        key = api_key(settings)
        headers = {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})
        super().__init__(settings, "v1/messages", headers)

    async def ask(self, request: Request) -> Answer:
        response = await self.post(self._body(request))
        if not response.is_success:
            raise transport.fault_in(response, self.settings, quota_spent=any(mark in response.text for mark in _SPENT))
        with transport.expecting_protocol(response):
            return _answer(response.json())

    def _body(self, request: Request) -> dict[str, Any]:
        thinking = max(self.settings.thinking_budget or 0, 0)
        body: dict[str, Any] = {
            "model": self.settings.model,
            "max_tokens": self.settings.max_output_tokens or DEFAULT_OUTPUT_TOKENS + thinking,
            "system": request.system or None,
            "messages": messages_of(request),
            "temperature": self.settings.temperature,
            "thinking": {"type": "enabled", "budget_tokens": thinking} if thinking else None,
        }
        if self.settings.thinking_budget == 0:
            body["thinking"] = {"type": "disabled"}
        if request.schema is not None:
            closed = {**request.schema, "additionalProperties": False}  # open objects are rejected
            body["output_config"] = {"format": {"type": "json_schema", "schema": closed}}
        return body


def _answer(reply: dict[str, Any]) -> Answer:
    text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
    usage, failure = reply.get("usage") or {}, _FAILURES.get(reply.get("stop_reason", ""))
    return transport.to_answer(text, reply.get("model"), usage.get("input_tokens"), usage.get("output_tokens"), failure)
