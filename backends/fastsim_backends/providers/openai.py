"""The OpenAI chat protocol, which Ollama, vLLM and llama.cpp also speak."""

from typing import Any

import httpx

from fastsim_backends import transport
from fastsim_backends.keys import api_key
from fastsim_backends.parsing import without_thinking
from fastsim_backends.protocol import Answer, Request, TransientError, messages_of
from fastsim_backends.settings import BackendSettings

_BLOCKED = ("content_filter", "content_policy_violation", "invalid_prompt")


class Provider(transport.JsonBackend):
    def __init__(self, settings: BackendSettings) -> None:
        key = api_key(settings)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        super().__init__(settings, "chat/completions", headers)
        # Ollama silently ignores the newer name, while servers that want it say so.
        self._limit_field = "max_tokens"

    async def ask(self, request: Request) -> Answer:
        body = self._body(request)
        response = await self.post(body)
        if not response.is_success:
            return self._rejected(response, body)
        with transport.expecting_protocol(response):
            return _answer(response.json())

    def _body(self, request: Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: dict[str, Any] = {
            "model": self.settings.model,
            "messages": [*system, *messages_of(request)],
            "temperature": self.settings.temperature,
            self._limit_field: self.settings.max_output_tokens,
        }
        if request.schema is not None:
            described = {"name": "answer", "schema": request.schema, "strict": _can_be_strict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        return body

    def _rejected(self, response: httpx.Response, body: dict[str, Any]) -> Answer:
        error = transport.error_in(response)
        if response.status_code == 400 and error.get("code") in _BLOCKED:
            return Answer("", failure=f"refused: {error.get('message')}")
        if error.get("param") == "max_tokens" and body.get("max_tokens") and "max_completion_tokens" in response.text:
            self._limit_field = "max_completion_tokens"
            raise TransientError("the model wants max_completion_tokens")
        spent = "insufficient_quota" in (error.get("code"), error.get("type"))
        raise transport.fault_in(response, self.settings, quota_spent=spent)


def _can_be_strict(schema: dict[str, Any]) -> bool:
    """Strict mode rejects a schema in which any object is open or has an optional field."""
    fields = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and set(schema.get("required", [])) == set(fields)
    parts = [*fields.values(), *schema.get("$defs", {}).values(), schema.get("items")]
    return (closed or schema.get("type") != "object") and all(_can_be_strict(p) for p in parts if isinstance(p, dict))


def _answer(reply: dict[str, Any]) -> Answer:
    choice = reply["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    failure = None
    if message.get("refusal") or finish == "content_filter":
        failure = f"refused: {message.get('refusal') or finish}"
    elif finish == "length":
        failure = transport.TRUNCATED
    elif finish in ("error", "abort"):
        raise TransientError("the server broke off in the middle of the answer")
    usage = reply.get("usage") or {}
    tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return transport.to_answer(without_thinking(content), reply.get("model"), *tokens, failure)
