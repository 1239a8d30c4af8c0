"""What the providers put on the wire, for the fake server: a class for each, listed in PROTOCOLS.

`key`, `question` (system prompt, prompt, schema, history) and `sampling` (temperature, token limit) read a request.
`answer` and `error` make a response. `objection` is the error, if any, that the real service has for a request.
"""

import json
import re
from dataclasses import dataclass, field

UNSET = "not sent"


@dataclass
class Reply:
    status: int
    body: dict | bytes
    headers: dict = field(default_factory=dict)


def conversation(said, assistant="assistant"):
    """The prompt and the history, from (role, text) pairs that must alternate and end on the user."""
    roles, texts = zip(*said, strict=True)
    assert roles == ("user", assistant) * (len(roles) // 2) + ("user",), roles
    return texts[-1], tuple(zip(texts[:-1:2], texts[1::2], strict=True))


class Protocol:
    def objection(self, path, body):
        return None


class OpenAI(Protocol):
    name, base_path, path_ending = "openai", "/v1", r"(/v1|/deployments/[^/]+)/chat/completions"

    def key(self, headers):
        return headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def question(self, body):
        said = [(message["role"], message["content"]) for message in body["messages"]]
        system = said.pop(0)[1] if said[0][0] == "system" else ""
        prompt, history = conversation(said)
        return system, prompt, body.get("response_format", {}).get("json_schema", {}).get("schema"), history

    def sampling(self, body):
        return body.get("temperature", UNSET), body.get("max_tokens")

    def answer(self, text, model, tokens, ending):
        message = {"role": "assistant", "content": text, "refusal": None}
        if ending == "refusal":
            message |= {"content": None, "refusal": "I cannot help with that."}
        finish = {"truncated": "length", "blocked": "content_filter"}.get(ending, "stop")
        usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
        return Reply(200, {"model": model, "choices": [{"message": message, "finish_reason": finish}], "usage": usage})

    def error(self, fault, message, delay):
        status, code = {
            "rate_limit": (429, "rate_limit_exceeded"),
            "daily_quota": (429, "insufficient_quota"),
            "no_credit": (429, "insufficient_quota"),
            "bad_key": (401, "invalid_api_key"),
            "unknown_model": (404, "model_not_found"),
            "server_error": (500, None),
            "overloaded": (503, None),
        }[fault]
        headers = {"retry-after-ms": f"{delay * 1000:g}"} if status == 429 else {}
        return Reply(status, {"error": {"message": message, "type": code, "code": code}}, headers)


class Anthropic(Protocol):
    name, base_path, path_ending = "anthropic", "", "/v1/messages"

    def key(self, headers):
        return headers.get("x-api-key", "")

    def objection(self, path, body):
        schema = json.dumps(body.get("output_config", {}).get("format"))
        if found := re.search(r'(?<!\\)"(maxItems|minimum|maximum|minLength|maxLength)":', schema):
            message = f"output_config.format.schema: property '{found[1]}' is not supported"
        elif body.get("thinking", {}).get("type") in ("enabled", "adaptive") and body.get("temperature", 1) != 1:
            message = "`temperature` may only be set to 1 when thinking is enabled"
        else:
            return None
        return Reply(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})

    def question(self, body):
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        prompt, history = conversation((message["role"], message["content"]) for message in body["messages"])
        return body.get("system", ""), prompt, schema, history

    def sampling(self, body):
        return body.get("temperature", UNSET), body.get("max_tokens")

    def answer(self, text, model, tokens, ending):
        stop = {"truncated": "max_tokens", "refusal": "refusal", "blocked": "refusal"}.get(ending, "end_turn")
        content = [{"type": "text", "text": text}] if text and stop != "refusal" else []
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
        return Reply(200, {"type": "message", "model": model, "content": content, "stop_reason": stop, "usage": usage})

    def error(self, fault, message, delay):
        status, kind = {
            "rate_limit": (429, "rate_limit_error"),
            "daily_quota": (429, "rate_limit_error"),
            "no_credit": (402, "billing_error"),
            "bad_key": (401, "authentication_error"),
            "unknown_model": (404, "not_found_error"),
            "server_error": (500, "api_error"),
            "overloaded": (529, "overloaded_error"),
        }[fault]
        error = {"type": kind, "message": message}
        if fault == "daily_quota":
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        return Reply(status, {"type": "error", "error": error}, {"retry-after": f"{delay:g}"} if status == 429 else {})


class Gemini(Protocol):
    name, base_path, path_ending = "gemini", "", r"/v1\w*/models/[^/]+:generateContent"

    def key(self, headers):
        return headers.get("x-goog-api-key", "")

    def objection(self, path, body):
        if path.startswith("/v1/models/") and "-latest" in path:
            return self.error("unknown_model", "not found for API version v1", 0)
        return None

    def question(self, body):
        system = body["systemInstruction"]["parts"][0]["text"] if "systemInstruction" in body else ""
        schema = body.get("generationConfig", {}).get("responseJsonSchema")
        prompt, history = conversation(((each["role"], each["parts"][0]["text"]) for each in body["contents"]), "model")
        return system, prompt, schema, history

    def sampling(self, body):
        config = body["generationConfig"]
        return config.get("temperature", UNSET), config.get("maxOutputTokens")

    def answer(self, text, model, tokens, ending):
        usage = {"promptTokenCount": tokens[0], "candidatesTokenCount": tokens[1]}
        body = {"modelVersion": model, "usageMetadata": usage}
        if ending == "blocked":
            return Reply(200, body | {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})
        candidate = {"finishReason": {"truncated": "MAX_TOKENS", "refusal": "SAFETY"}.get(ending, "STOP")}
        if text and ending != "refusal":
            candidate["content"] = {"role": "model", "parts": [{"text": text}]}
        return Reply(200, body | {"candidates": [candidate]})

    def error(self, fault, message, delay):
        status, name = {
            "rate_limit": (429, "RESOURCE_EXHAUSTED"),
            "daily_quota": (429, "RESOURCE_EXHAUSTED"),
            "no_credit": (402, "RESOURCE_EXHAUSTED"),
            "bad_key": (400, "INVALID_ARGUMENT"),
            "unknown_model": (404, "NOT_FOUND"),
            "server_error": (500, "INTERNAL"),
            "overloaded": (503, "UNAVAILABLE"),
        }[fault]
        rpc = "type.googleapis.com/google.rpc."
        details = [{"@type": f"{rpc}ErrorInfo", "reason": "API_KEY_INVALID"}] if fault == "bad_key" else []
        if status == 429:
            quota = f"GenerateRequestsPer{'Day' if fault == 'daily_quota' else 'Minute'}PerProjectPerModel"
            details = [
                {"@type": f"{rpc}QuotaFailure", "violations": [{"quotaId": quota}]},
                {"@type": f"{rpc}RetryInfo", "retryDelay": f"{delay:g}s"},
            ]
        return Reply(status, {"error": {"code": status, "message": message, "status": name, "details": details}})


class Vertex(Gemini):
    name, path_ending = "vertex", r"/publishers/google/models/[^/]+:generateContent"

    def key(self, headers):
        return super().key(headers) or headers.get("authorization", "").removeprefix("Bearer ")


PROTOCOLS = {protocol.name: protocol for protocol in (OpenAI(), Anthropic(), Gemini(), Vertex())}


def protocol_at(path):
    return next((each for each in PROTOCOLS.values() if re.search(each.path_ending + r"(\?|$)", path)), None)
