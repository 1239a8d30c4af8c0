"""What a server has turned out not to take. It is learnt once for a job, however many callers the job makes."""

import json
import logging
import re
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import httpx

from fastsim_backends.protocol import Declined, Request
from fastsim_backends.settings import BackendSettings

_ABOUT_THE_SCHEMA = re.compile(
    r"response.?format|json.?(schema|object|mode)|output.?(config\.)?format|structured.output", re.IGNORECASE
)
_log = logging.getLogger("fastsim_backends")


@dataclass
class Dialect:
    spec: str
    schema_modes: list[str]
    """Those that are still to be tried, the present one first."""
    refused: set[str] = field(default_factory=set)
    """Fields of a request that the server does not know."""
    sent_instead: dict[str, str] | None = None
    """What takes the place of the settings that the model has rejected. It is replaced, and never changed."""

    @property
    def schema_mode(self) -> str:
        return self.schema_modes[0]

    def step_down_if_refused(self, response: httpx.Response, mode: str | None) -> None:
        """Raises Declined if the response refuses the schema `mode`, and another mode is left to try."""
        if mode is None or not refuses(response, _ABOUT_THE_SCHEMA):
            return
        if mode == self.schema_mode and len(self.schema_modes) > 1:
            del self.schema_modes[0]
            _log.info(
                '%s refuses the schema mode "%s", so this job goes on with "%s".', self.spec, mode, self.schema_mode
            )
        if mode != self.schema_mode:
            raise Declined(f"the server refuses the schema mode {mode}")

    def as_sent(self, settings: BackendSettings) -> BackendSettings:
        changes = {name: None if value == "default" else value for name, value in (self.sent_instead or {}).items()}
        return settings.model_copy(update=changes) if changes else settings

    def give_way_if_rejected(self, status: int, message: str, sent: BackendSettings) -> None:
        """Raises Declined if the error rejects what only we chose: a temperature, or a word for no reasoning."""
        if status not in (400, 422):
            return
        if "temperature" in message.lower():
            name, value, ours = "temperature", "default", not sent.sets_temperature
        else:
            spelt = sent.reasoning == "none" and sent.provider != "openai"  # which is sent the user's own word
            name, value, ours = "reasoning", "low", spelt and "thinking" in message.lower()
        if not ours:
            return
        if name not in (self.sent_instead or {}):
            self.sent_instead = (self.sent_instead or {}) | {name: value}
            _log.warning(
                '%s rejects %s %s, so this job goes on with %s = "%s".',
                self.spec,
                name,
                getattr(sent, name),
                name,
                value,
            )
        raise Declined(f"the model rejects the {name}")


# An entry lives as long as the settings that the job holds.
_learnt: WeakKeyDictionary[BackendSettings, dict[str | None, Dialect]] = WeakKeyDictionary()


def dialect_of(settings: BackendSettings, schema_modes: tuple[str, ...]) -> Dialect:
    """`schema_modes` are those of the protocol, the best first. One that it lacks gives way to the prompt."""
    chosen = settings.schema_mode
    modes: list[str] = [chosen if chosen in schema_modes else "prompt"] if chosen else list(schema_modes)
    return _learnt.setdefault(settings, {}).setdefault(settings.url, Dialect(settings.spec, modes))


def refuses(response: httpx.Response, subject: re.Pattern[str] | str) -> bool:
    """llama-cpp-python answers a request that fails its validation with 500."""
    return response.status_code in (400, 422, 500, 501) and bool(re.search(subject, response.text))


def in_mode(request: Request, mode: str) -> Request:
    """The request as it is sent. Where the server is not given the schema to enforce, the model is told it."""
    if request.schema is None or mode == "json_schema":
        return request
    schema = json.dumps(request.schema, ensure_ascii=False)
    told = f"Answer with one JSON object that follows this JSON schema, and with nothing else:\n{schema}"
    return replace(request, system=f"{request.system}\n\n{told}".lstrip())


def as_recorded(request: Request, mode: str) -> str | None:
    """The `schema_mode` of the answer."""
    return None if request.schema is None or mode == "json_schema" else mode
