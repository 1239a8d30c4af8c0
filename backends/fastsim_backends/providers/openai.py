"""The OpenAI chat protocol, which Azure, OpenRouter, Ollama, vLLM, llama.cpp and many others also speak."""

import re
from typing import Any

import httpx

from fastsim_backends import transport
from fastsim_backends.dialect import dialect_of, in_mode, refuses
from fastsim_backends.keys import api_key
from fastsim_backends.protocol import Answer, Declined, Request, TransientError, cap_of, messages_of
from fastsim_backends.settings import BackendSettings

_UNKNOWN = "unknown|unrecogni|unsupported|unexpected|not (allowed|permitted)"
_TOKEN_COUNTS = ("prompt", "completion", "total")
# Each match takes at least one token: a word, three Japanese or Chinese characters, or a mark that ends a clause.
_WORD, _STOP = re.compile(r"[\u3040-\u9fff]{1,3}|[^\s\u3040-\u9fff]+"), re.compile(r"\w[.,:;?!]\s")
_FITS_ANY_CONTEXT = 500
_BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource")


class Provider(transport.JsonBackend):
    def __init__(self, settings: BackendSettings) -> None:
        key = api_key(settings)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        if key and "/deployments/" in (settings.url or "") and not key.startswith("eyJ"):  # Azure; "eyJ" is a token
            headers = {"api-key": key}
        dialect = dialect_of(settings, ("json_schema", "json_object", "prompt"))
        super().__init__(settings, "chat/completions", headers, dialect)

    def body(self, request: Request) -> dict[str, Any]:
        mode, refused = self.dialect.schema_mode, self.dialect.refused
        request = in_mode(request, mode)
        system = [{"role": "system", "content": request.system}] if request.system else []
        # Ollama silently ignores the newer name, while servers that want it say so.
        newer = "max_tokens" in refused or self.settings.custom_url is None
        body: dict[str, Any] = {
            "model": self.settings.model,
            "messages": [*system, *messages_of(request)],
            "temperature": self.dialect.as_sent(self.settings).temperature,
            "max_completion_tokens" if newer else "max_tokens": cap_of(request) or self.settings.max_output_tokens,
            "reasoning_effort": self.settings.reasoning,
            "store": None if "store" in refused else False,
        }
        if request.schema is not None and mode == "json_schema":
            described = {"name": "answer", "schema": request.schema, "strict": True}  # each of ours is closed
            body["response_format"] = {"type": mode, "json_schema": described}
        elif request.schema is not None and mode == "json_object":
            # llama-cpp-python enforces a schema that comes this way.
            body["response_format"] = {"type": mode} | ({} if "schema" in refused else {"schema": request.schema})
        return transport.without_none(body)

    def learn_from(self, response: httpx.Response, body: dict[str, Any]) -> None:
        for name, sent, mention in (
            ("max_tokens", body, "max_completion_tokens"),
            ("store", body, rf"(?is)^(?=.*\bstore\b).*({_UNKNOWN})"),
            ("schema", body.get("response_format", {}), r"""[.'"]schema\b"""),
        ):
            if name in sent and refuses(response, mention):
                self.dialect.refused.add(name)
                raise Declined(f"the server does not take {name}")

    def why_incomplete(self, request: Request, answer: Answer, response: httpx.Response) -> str | None:
        """Ollama and others cut an input to fit the model's context, and only the count of its tokens shows that."""
        text = "\n".join([request.system, *(message["content"] for message in messages_of(request))])
        fewest, read = len(_WORD.findall(text)) + len(_STOP.findall(text)), answer.input_tokens
        if b'"fp_ollama"' in response.content:
            # It keeps a whole context or half of one, with up to 3 tokens more. Contexts are powers of two.
            cut = read < fewest or (read >= 2048 and (read // 4).bit_count() == 1)
        else:
            cut = read < 0.7 * fewest  # a gateway may only estimate its count
        if cut and read and fewest >= _FITS_ANY_CONTEXT:
            return f"input too long: only {read:,} tokens were read. Raise the context, as with OLLAMA_CONTEXT_LENGTH"
        return None

    def answer(self, reply: dict[str, Any]) -> Answer:
        choice = reply["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        if not isinstance(content, str):
            raise TypeError("the content is not text")
        failure = None
        if message.get("refusal") or finish == "content_filter":
            failure = f"refused: {message.get('refusal') or finish}"
        elif finish in ("length", "model_length"):
            failure = transport.TRUNCATED
        elif finish == "repetition":
            failure = "truncated: the server ended an answer that repeated itself"
        elif finish in _BROKEN_OFF:
            raise TransientError("the server broke off in the middle of the answer")
        usage = reply.get("usage") or {}
        read, written, total = (transport.token_count(usage.get(f"{part}_tokens")) for part in _TOKEN_COUNTS)
        # xAI counts reasoning in the total alone.
        return transport.to_answer(content, reply.get("model"), read, max(written, total - read), failure)
