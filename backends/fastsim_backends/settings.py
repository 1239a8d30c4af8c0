"""Which model to ask and how, and which of that makes it the same model."""

import json
import os
import re
from collections.abc import Callable
from difflib import get_close_matches
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from fastsim_backends import templates
from fastsim_backends.providers import BUILT_IN, SERVICES, WITH_BATCHES, installed_providers
from fastsim_backends.providers.recorded import load_recording
from fastsim_cache.addresses import public_address

_RESPONSE_SETTINGS = ("reply_path", "session_path", "reply_event", "cumulative", "block_statuses", "block_path")
_HTTP_SETTINGS = ("headers", "body", "open_session", *_RESPONSE_SETTINGS)


def _checked_jmespath(path: str) -> str:
    import jmespath

    try:
        return str(jmespath.compile(path).expression)
    except ValueError:
        raise ValueError(f"{path!r} is not a JMESPath. Write it like choices[0].message.content") from None


_JmesPath = Annotated[str, AfterValidator(_checked_jmespath)]
_Statuses = list[Annotated[int, Field(ge=400, lt=600, strict=True)]]


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )


class SessionCall(_Table):
    """The POST with which an `http` backend opens each conversation."""

    path: str
    body: dict[str, Any] = {}
    greeting_path: _JmesPath | None = None

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not _is_path(self.path):
            raise ValueError('path takes a path on the server of base_url, with no query. Write it like "/sessions"')
        templates.checked_names("path", self.path, ("session",))
        templates.checked_names("body", self.body, ("system", "session", "token"))
        return self


class TokenCall(_Table):
    """The POST with which an `http` backend fetches its {{token}}."""

    url: str
    headers: dict[str, str] = {}
    body: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    token_path: _JmesPath = "access_token"
    renew_on: _Statuses = [401]

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not _is_path(self.url) and re.search(r"[@?{\s]", self.url + _checked_url(self.url, "url")):
            raise ValueError("url takes no user, query or placeholder. Put any secret in `headers`, `body` or `form`")
        if self.body and self.form:
            raise ValueError("body and form are two ways to send the same. Keep one")
        templates.checked_names("token", [self.headers, self.body, self.form], ())
        templates.check_headers(self.headers)
        return self


class Prices(_Table):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, strict=True)
    output: float = Field(ge=0, strict=True)

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


class BackendSettings(_Table):
    """Which model to ask, and how. Making one opens no file, and its dumps leave out any token in `base_url`.

    Args:
        spec: The provider and the model, such as "openai:MODEL". `model_validate` also takes a spec alone.
        base_url: The server's address. Default: the provider's variable, such as OPENAI_BASE_URL, or its own server.
        api_key_env: The name of the variable that holds the API key. Default: the provider's, such as OPENAI_API_KEY.
        temperature: From 0 to 2. None or "default" sends none. Default: 0, or none if `reasoning` is on.
        max_output_tokens: The longest answer. Default: the server's limit.
        thinking_budget: The tokens that Gemini or Anthropic may think for. 0 turns thinking off.
        revision: Free text that enters the cache key. Change it when a model changes under the same name.
        concurrency: The most calls in flight at once.
        requests_per_minute: The most calls in a minute, retries included. Default: no limit.
        timeout: The seconds that one attempt may take.
        reasoning: How hard the model thinks: "none", "low", "medium" or "high". Default: as the model likes.
        schema_mode: How a schema is sent: "json_schema", "json_object" or "prompt". Default: the first that works.
        batch: Whether to use the provider's batch API. Default: only if the work is given `batch=True`.
        prices: US dollars for a million tokens, such as {"input": 0.5, "output": 2}. Default: the published ones.
        headers: For an `http` backend, the request's headers. "{{env.NAME}}" stands for an environment variable.
        body: For an `http` backend, the request's JSON. Default: {"message": "{{message}}"}.
        reply_path: For an `http` backend, where the reply is in the response, in JMESPath. Default: "reply".
        session_path: For an `http` backend that names its sessions itself, where that name is in the response.
        reply_event: For an `http` backend that streams, the name of the events that hold the reply. Default: all.
        cumulative: For an `http` backend that streams, whether each event holds the whole reply so far.
        block_statuses: For an `http` backend, the HTTP statuses with which it blocks a message.
        block_path: For an `http` backend, a JMESPath that is true of a response or an event that is a block.
        open_session: For an `http` backend, the call that opens a conversation: `path`, `body` and `greeting_path`.
        token: For an `http` backend, the call that fetches "{{token}}": `url`, `headers`, `body` or `form`,
            `token_path` and `renew_on`.
        named_in: The file that gave the address, if one did. fastsim sets it.

    >>> settings = BackendSettings(spec="openai:llama3.1:8b", base_url="http://localhost:11434/v1", concurrency=4)
    >>> settings.model, settings.is_remote
    ('llama3.1:8b', False)
    >>> settings.identity()
    {'spec': 'openai:llama3.1:8b', 'temperature': 0.0, 'base_url': 'http://localhost:11434/v1'}
    """

    spec: str
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    temperature: float | None = Field(default=0.0, ge=0, le=2, strict=True)
    max_output_tokens: int | None = Field(default=None, ge=1, strict=True)
    thinking_budget: int | None = Field(default=None, ge=-1, strict=True)
    revision: str | None = Field(default=None, min_length=1)
    concurrency: int = Field(default=8, ge=1, le=1024, strict=True)
    requests_per_minute: float | None = Field(default=None, gt=0, strict=True)
    timeout: float = Field(default=120.0, gt=0, strict=True)
    reasoning: Literal["none", "low", "medium", "high"] | None = None
    schema_mode: Literal["json_schema", "json_object", "prompt"] | None = None
    batch: bool | None = Field(default=None, strict=True)
    prices: Prices | None = None
    headers: dict[str, str] | None = Field(default=None, repr=False)
    body: dict[str, Any] | None = Field(default=None, repr=False)
    reply_path: _JmesPath | None = None
    session_path: _JmesPath | None = None
    reply_event: str | None = None
    cumulative: bool | None = Field(default=None, strict=True)
    block_statuses: _Statuses | None = None
    block_path: _JmesPath | None = None
    open_session: SessionCall | None = Field(default=None, repr=False)
    token: TokenCall | None = Field(default=None, repr=False)
    named_in: Path | None = Field(default=None, strict=True, exclude=True, repr=False)  # no file can hold a Path

    def __eq__(self, other: object) -> bool:
        """A temperature that the user set is kept to, where the same one as a default may be dropped."""
        return isinstance(other, BackendSettings) and self._compared() == other._compared()

    def _compared(self) -> dict[str, Any]:
        return vars(self) | {"named_in": None, "sets_temperature": self.sets_temperature}

    def __hash__(self) -> int:
        return hash((self.spec, self.base_url, self.revision))

    @property
    def provider(self) -> str:
        """The spec up to its first colon."""
        return self.spec.partition(":")[0]

    @property
    def model(self) -> str:
        """The spec after its first colon."""
        return self.spec.partition(":")[2]

    @property
    def sets_temperature(self) -> bool:
        """Whether the temperature was given, and is not the default."""
        return "temperature" in self.model_fields_set

    @property
    def url(self) -> str | None:
        """The server's address, credentials included: from the settings, the environment, or the provider's own."""
        service = SERVICES.get(self.provider)
        if self.base_url or service is None:
            return self.base_url
        return _checked_url(os.environ.get(service.url_variable) or service.url, service.url_variable)

    @property
    def is_remote(self) -> bool:
        """Whether text could leave this machine. Of other people's code, that must be assumed."""
        if self.provider in (*SERVICES, "http"):
            # Ollama passes such a model's requests on to its own service.
            return not is_loopback(self.url or "") or self.model.lower().endswith(("-cloud", ":cloud"))
        return self.provider not in ("mock", "recorded")

    @property
    def addresses(self) -> list[str]:
        """Those that these settings give."""
        token_url = self.token.url if self.token and not self.token.url.startswith("/") else None
        return [url for url in (self.base_url, token_url) if url]

    @property
    def foreign_hosts(self) -> list[str]:
        """Those that a file named, but for this machine, the provider's own, and that in the provider's variable."""
        service = SERVICES.get(self.provider)
        trusted = list(map(_origin, (service.url, os.environ.get(service.url_variable, "")) if service else ()))
        foreign = [url for url in self.addresses if not is_loopback(url) and _origin(url) not in trusted]
        return [urlsplit(url).hostname or "" for url in foreign] if self.named_in else []

    @property
    def http_templates(self) -> list[Any]:
        """All in which an `http` backend fills in placeholders."""
        calls = [call.model_dump() for call in (self.open_session, self.token) if call]
        return [self.base_url, self.body or templates.DEFAULT_BODY, self.headers, *calls]

    @property
    def placeholders(self) -> set[str]:
        """The names of those in the `http_templates`."""
        return templates.names_in(self.http_templates)

    @property
    def can_converse(self) -> bool:
        """Whether the model can be sent a conversation's later turns."""
        return self.provider != "http" or bool(self.placeholders & templates.OF_A_CONVERSATION)

    def identity(self) -> dict[str, Any]:
        """All that enters the cache key. What is unset is left out, so a new setting will not change old keys."""
        if self.provider == "recorded":
            return {"spec": "recorded", "contents": load_recording(self.model).digest}
        parts = {
            "spec": self.spec,
            "temperature": self.temperature,
            "max_output_tokens": self.max_output_tokens,
            "thinking_budget": self.thinking_budget,
            "reasoning": self.reasoning,
            "schema_mode": None if self.schema_mode == "json_schema" else self.schema_mode,
            "revision": self.revision,
            "base_url": None if self.revision else self.custom_url,
        }
        if self.provider == "http":
            given = {name: getattr(self, name) for name in _HTTP_SETTINGS if getattr(self, name)}
            template = json.dumps(given, sort_keys=True, default=BaseModel.model_dump)
            parts |= {"temperature": None, "template": sha256(template.encode()).hexdigest()[:16]}
        return {name: value for name, value in parts.items() if value is not None}

    @property
    def custom_url(self) -> str | None:
        """The address as it may be stored, unless it is the provider's own."""
        url = self.url and public_address(self.url)
        return None if self.provider in SERVICES and url == SERVICES[self.provider].url else url

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"spec": data}
        spec = data.get("spec") if isinstance(data, dict) else None
        if spec and str(data.get("reasoning") or "none").lower() != "none":
            data = {"temperature": None, **data}  # models that think mostly reject any other than their own
        if isinstance(spec, str) and spec.strip().lower().startswith(("http://", "https://")):
            if data.get("base_url"):
                raise ValueError('the spec and `base_url` give two addresses. Write spec = "http:NAME"')
            return {**data, "spec": f"http:{urlsplit(_checked_url(spec, 'the spec')).hostname}", "base_url": spec}
        if isinstance(spec, str) and spec.strip().lower().startswith("python:") and "@" in spec:
            spec, _, revision = spec.partition("@")
            if data.get("revision") not in (None, revision):
                raise ValueError("the spec and `revision` give two revisions. Keep one")
            data = {**data, "spec": spec, "revision": revision}
        return data

    @field_validator("spec")
    @classmethod
    def _known_spec(cls, spec: str) -> str:
        provider, _, model = (part.strip() for part in spec.partition(":"))
        if provider.lower() in BUILT_IN:
            provider = provider.lower()
        elif provider not in (installed := sorted(installed_providers().names)):
            close = get_close_matches(provider.lower(), [*BUILT_IN, *installed], n=1)
            hint = f' Did you mean "{close[0]}"?' if close else ""
            choices = ", ".join([*BUILT_IN.values(), *installed])
            raise ValueError(f"unknown backend {provider!r}.{hint} Write one of {choices}")
        incomplete = provider in BUILT_IN and provider not in ("mock", "http") and not model
        if incomplete or (provider == "python" and not re.fullmatch(r"\w+(\.\w+)*:\w+", model)):
            raise ValueError(f"{spec!r} is not a whole spec. Write {BUILT_IN[provider]}")
        if not model.isprintable():
            raise ValueError(f"{spec!r} holds a control character. Remove it")
        return f"{provider}:{model}" if model else provider

    @field_validator("base_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        return None if url is None else _checked_url(url, "base_url")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}", name):
            raise ValueError('api_key_env takes the name of an environment variable, like "MY_KEY", and never a key')
        return name

    @field_validator("temperature", mode="before")
    @classmethod
    def _unset_temperature(cls, value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() != "default":
            raise ValueError('temperature takes a number without quotes, or "default" to leave it to the model')
        return None if isinstance(value, str) else value

    @field_validator("body", mode="before")
    @classmethod
    def _body_from_json(cls, body: Any) -> Any:
        try:
            return json.loads(body) if isinstance(body, str) else body
        except (ValueError, RecursionError) as error:
            raise ValueError(f"body is not JSON ({error}). Put each placeholder in quotes") from None

    @model_validator(mode="after")
    def _fits_an_endpoint(self) -> Self:
        if self.provider != "http":
            if given := [name for name in (*_HTTP_SETTINGS, "token") if getattr(self, name) is not None]:
                raise ValueError(f"only an http backend takes {given[0]}. Remove it")
            return self
        if not self.base_url:
            raise ValueError('an http backend needs its address. Write base_url = "https://HOST/PATH"')
        if self.temperature or self.thinking_budget is not None or self.reasoning or self.api_key_env:
            raise ValueError("an http backend is sent only its `body` and `headers`. Put any such setting there")
        if templates.names_in(self.base_url) - ({"session"} & templates.names_in(urlsplit(self.base_url).path)):
            raise ValueError("the only placeholder that an address takes is {{session}}, in its path")
        templates.check_body(templates.DEFAULT_BODY if self.body is None else self.body)
        templates.check_headers(self.headers or {})
        if ("token" in self.placeholders) != bool(self.token):
            raise ValueError('a `token` table fetches {{token}}, as in "Bearer {{token}}". Give both or neither')
        if self.open_session and "session" not in templates.names_in([self.base_url, self.body, self.headers]):
            raise ValueError("open_session opens a session that no message is sent to. Add {{session}} to `body`")
        return self

    @model_validator(mode="after")
    def _fits_the_provider(self) -> Self:
        if self.provider == "python" and not self.revision:
            raise ValueError(
                f"{self.spec} needs a revision, to be changed whenever the function changes, "
                f"or old answers would be reused. Write {self.spec}@v1"
            )
        if self.provider == "openai" and self.thinking_budget is not None:
            raise ValueError("the OpenAI protocol has no thinking_budget. Remove it, and set `reasoning`")
        if self.reasoning and self.thinking_budget is not None:
            raise ValueError("reasoning and thinking_budget set the same thing. Keep one")
        if self.batch and self.provider not in WITH_BATCHES:
            raise ValueError(f"only {', '.join(WITH_BATCHES)} have a batch API. Remove `batch`")
        return self

    @field_serializer("base_url")
    def _public_url(self, url: str | None) -> str | None:
        return url and public_address(url)

    @model_serializer(mode="wrap")
    def _with_unset_temperature(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Dumps for TOML drop None, and a missing temperature would be read back as 0."""
        return dump(self) | ({"temperature": "default"} if self.temperature is None else {})


def _checked_url(url: str, origin: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        # The value is not shown: it may hold a password.
        raise ValueError(f"{origin} is not a web address. Write it like http://localhost:8080/v1")
    return url


def _is_path(text: str) -> bool:
    return bool(re.fullmatch(r"/(?!/)[^?#\s]*", text)) and text.isprintable() and not templates.variables_in(text)


def _origin(url: str) -> tuple[str, str | None]:
    return urlsplit(url).scheme, urlsplit(url).hostname


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
