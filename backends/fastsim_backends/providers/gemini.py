"""Google's Gemini API, through google-genai."""

import re
from typing import cast

import httpx
from google import genai
from google.genai import errors, types

from fastsim_backends import transport
from fastsim_backends.keys import api_key
from fastsim_backends.protocol import Answer, Halt, Request, TransientError, messages_of
from fastsim_backends.settings import BackendSettings, without_credentials

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION")


class Provider:
    def __init__(self, settings: BackendSettings) -> None:
        url = settings.url or ""
        key = api_key(settings) or "no-key-is-set"  # the SDK insists on one, even for a gateway that does not
        self._settings = settings
        # The timeout is the Caller's.
        self._http = httpx.AsyncClient(transport=transport.ConnectionPool(url), timeout=None, trust_env=False)
        # Given our client and no retry options, the SDK makes exactly one attempt.
        options = types.HttpOptions(base_url=without_credentials(url), httpx_async_client=self._http)
        self._client = genai.Client(enterprise=False, api_key=key, http_options=options)

    async def ask(self, request: Request) -> Answer:
        config = self._config(request)
        try:
            with transport.expecting_protocol():
                reply = await self._client.aio.models.generate_content(
                    model=self._settings.model, contents=_contents(request), config=config
                )
                return _answer(reply)
        except errors.APIError as error:
            raise self._fault(cast(httpx.Response, error.response)) from None

    async def aclose(self) -> None:
        await self._client.aio.aclose()
        await self._http.aclose()
        self._client.close()

    def _config(self, request: Request) -> types.GenerateContentConfig:
        thinking = self._settings.thinking_budget
        return types.GenerateContentConfig(
            system_instruction=request.system or None,
            temperature=self._settings.temperature,
            max_output_tokens=self._settings.max_output_tokens,
            thinking_config=None if thinking is None else types.ThinkingConfig(thinking_budget=thinking),
            response_mime_type=None if request.schema is None else "application/json",
            response_json_schema=request.schema,
            # Either of these would send requests that no budget counts.
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            store=False,
        )

    def _fault(self, response: httpx.Response) -> Halt | TransientError:
        delay = re.search(r'"retryDelay"\s*:\s*"([\d.]+)s"', response.text)
        return transport.fault_in(
            response,
            self._settings,
            bad_key="API_KEY_INVALID" in response.text,
            # A daily quota also comes with a short delay, but waiting for that will not help.
            quota_spent=response.status_code == 429 and "PerDay" in response.text,
            retry_after=transport.seconds(delay[1]) if delay else None,
        )


def _contents(request: Request) -> list[types.ContentUnion]:
    return [
        types.Content(
            role="user" if message["role"] == "user" else "model", parts=[types.Part(text=message["content"])]
        )
        for message in messages_of(request)
    ]


def _answer(reply: types.GenerateContentResponse) -> Answer:
    if not (reply.candidates or reply.prompt_feedback or reply.usage_metadata):
        raise ValueError("not a Gemini response")
    candidate = reply.candidates[0] if reply.candidates else types.Candidate()
    parts = (candidate.content and candidate.content.parts) or []
    text = "".join(part.text or "" for part in parts if not part.thought)
    usage = reply.usage_metadata or types.GenerateContentResponseUsageMetadata()
    output_tokens = transport.token_count(usage.candidates_token_count) + transport.token_count(
        usage.thoughts_token_count
    )
    failure = _failure(reply, candidate.finish_reason.value if candidate.finish_reason else "STOP")
    return Answer(text, reply.model_version, transport.token_count(usage.prompt_token_count), output_tokens, failure)


def _failure(reply: types.GenerateContentResponse, finish: str) -> str | None:
    if reply.prompt_feedback and reply.prompt_feedback.block_reason:
        return f"refused: the prompt was blocked ({reply.prompt_feedback.block_reason.value})"
    if finish in ("STOP", "FINISH_REASON_UNSPECIFIED"):
        return None
    if finish in _BLOCKED:
        return f"refused: the answer was blocked ({finish})"
    return transport.TRUNCATED if finish in ("MAX_TOKENS", "CONTINUATION") else f"unusable: it ended with {finish}"
