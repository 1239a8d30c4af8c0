"""Google's Gemini API, through google-genai."""

import os
from dataclasses import replace
from typing import Any, cast

import httpx
from google import genai
from google.genai import errors, types

from fastsim_backends import transport
from fastsim_backends.dialect import as_recorded, dialect_of, in_mode
from fastsim_backends.keys import api_key
from fastsim_backends.protocol import Answer, Halt, Request, TransientError, cap_of, messages_of
from fastsim_backends.providers import THINKING_TOKENS, gemini_version
from fastsim_backends.settings import BackendSettings

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION")


class Provider:
    store: bool | None = False
    api_version = "v1beta"  # only it has the -latest and preview names

    def __init__(
        self,
        settings: BackendSettings,
        max_bytes: int = transport.MAX_RESPONSE_BYTES,
        *,
        follow_redirects: bool = False,
    ) -> None:
        self.settings = settings
        self.dialect = dialect_of(settings, ("json_schema", "json_object", "prompt"))
        pool = transport.ConnectionPool(settings.url or "", max_bytes)
        # The timeout is the Caller's.
        self._http = httpx.AsyncClient(transport=pool, timeout=None, trust_env=False, follow_redirects=follow_redirects)
        # Given our client and no retry options, the SDK makes exactly one attempt.
        options = types.HttpOptions(
            base_url=settings.custom_url,
            api_version=None if os.environ.get("GOOGLE_GENAI_API_VERSION") else self.api_version,
            httpx_async_client=self._http,
            # It is never used, but the SDK's own would read the proxy variables, and fail on some.
            httpx_client=httpx.Client(transport=httpx.BaseTransport(), trust_env=False),
        )
        self.client = genai.Client(http_options=options, **self.credentials())

    def credentials(self) -> dict[str, Any]:
        # The SDK insists on a key, even for a gateway that does not.
        return {"enterprise": False, "api_key": api_key(self.settings) or "no-key-is-set"}

    async def ask(self, request: Request) -> Answer:
        mode, config = self.dialect.schema_mode, self.config(request)
        instead, sent = self.dialect.sent_instead, self.dialect.as_sent(self.settings)
        try:
            with transport.expecting_protocol():
                reply = await self.client.aio.models.generate_content(
                    model=self.settings.model, contents=[*contents(request)], config=config
                )
                return replace(read(reply), schema_mode=as_recorded(request, mode), sent_instead=instead)
        except errors.APIError as error:
            response = cast(httpx.Response, error.response)
        if failure := transport.failure_in(response):
            return failure
        self.dialect.step_down_if_refused(response, None if request.schema is None else mode)
        self.dialect.give_way_if_rejected(response.status_code, transport.message_in(response), sent)
        raise self.fault(response)

    async def aclose(self) -> None:
        await self.client.aio.aclose()
        await self._http.aclose()
        self.client.close()

    def config(self, request: Request) -> types.GenerateContentConfig:
        mode, settings = self.dialect.schema_mode, self.dialect.as_sent(self.settings)
        return types.GenerateContentConfig(
            system_instruction=in_mode(request, mode).system or None,
            temperature=settings.temperature,
            max_output_tokens=cap_of(request) or self.settings.max_output_tokens,
            thinking_config=_thinking(settings),
            response_mime_type=None if request.schema is None or mode == "prompt" else "application/json",
            response_json_schema=request.schema if mode == "json_schema" else None,
            # Either of these would send requests that no budget counts.
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            store=self.store,
        )

    def fault(self, response: httpx.Response) -> Halt | TransientError:
        return transport.fault_in(response, self.settings)


def _thinking(settings: BackendSettings) -> types.ThinkingConfig | None:
    """Gemini 2 takes a number of tokens. Later models take a level, and cannot think less than minimally."""
    level = settings.reasoning
    if level and (gemini_version(settings.model) or (3, 0)) >= (3, 0):
        return types.ThinkingConfig(thinking_level=types.ThinkingLevel("MINIMAL" if level == "none" else level.upper()))
    budget = THINKING_TOKENS[level] if level else settings.thinking_budget
    return None if budget is None else types.ThinkingConfig(thinking_budget=budget)


def contents(request: Request) -> list[types.Content]:
    roles = {"user": "user", "assistant": "model"}
    return [types.Content(role=roles[m["role"]], parts=[types.Part(text=m["content"])]) for m in messages_of(request)]


def read(reply: types.GenerateContentResponse) -> Answer:
    if not (reply.candidates or reply.prompt_feedback or reply.usage_metadata):
        raise ValueError("not a Gemini response")
    candidate = reply.candidates[0] if reply.candidates else types.Candidate()
    parts = (candidate.content and candidate.content.parts) or []
    text = "".join(part.text or "" for part in parts if not part.thought)
    usage = reply.usage_metadata or types.GenerateContentResponseUsageMetadata()
    written = sum(map(transport.token_count, (usage.candidates_token_count, usage.thoughts_token_count)))
    failure = _failure(reply, candidate.finish_reason.value if candidate.finish_reason else "STOP")
    return transport.to_answer(text, reply.model_version, usage.prompt_token_count, written, failure)


def _failure(reply: types.GenerateContentResponse, finish: str) -> str | None:
    if reply.prompt_feedback and reply.prompt_feedback.block_reason:
        return f"refused: the prompt was blocked ({reply.prompt_feedback.block_reason.value})"
    if finish == "PUP_LIMITED_DISABLED":
        raise Halt(transport.DISABLED)
    if finish in ("STOP", "FINISH_REASON_UNSPECIFIED"):
        return None
    if finish in _BLOCKED:
        return f"refused: the answer was blocked ({finish})"
    return transport.TRUNCATED if finish in ("MAX_TOKENS", "CONTINUATION") else f"unusable: it ended with {finish}"
