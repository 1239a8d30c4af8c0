"""What a server is sent and may echo: keys, which are never shown or stored, and texts, which no error shows."""

import json
import os
import re
from base64 import b64encode
from urllib.parse import parse_qsl, unquote, urlsplit

from fastsim_backends.protocol import Halt, Request
from fastsim_backends.providers import SERVICES
from fastsim_backends.settings import BackendSettings
from fastsim_backends.templates import variables_in

# Local servers are given stand-ins such as "none" or "ollama". Hiding those would garble ordinary words.
_SHORTEST_IN_ANSWERS = 8
_SHORTEST_IN_MESSAGES = 4
_LONGEST_MESSAGE = 700
_WORD = re.compile(r"[a-z_-]{,15}")  # as a part of a path. Hiding it would garble answers
_SHORTEST_ECHO = 20
_GOOGLE_TOKEN = re.compile(r"ya29\.[\w.-]{20,}")  # the SDK fetches it, so only its form is known here


def api_key(settings: BackendSettings) -> str | None:
    """The key to send. Only a server at a custom address may go without, and only if no variable was named."""
    names = key_variables(settings)
    for name in names:
        if os.environ.get(name, "").strip():
            return required_secret(name)
    if settings.api_key_env or settings.custom_url is None:
        raise Halt(f"there is no API key. Set {' or '.join(names)} in the environment.")
    return None


def required_secret(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise Halt(f"{variable} is not set. Set it in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise Halt(f"{variable} holds characters that no API key has. Set it again.")
    return key


def basic_login(url: str) -> str:
    """The address's user and password as HTTP sends them, or nothing."""
    parts = urlsplit(url)
    login = unquote(f"{parts.username or ''}:{parts.password or ''}")
    return "" if login == ":" else b64encode(login.encode("utf-8")).decode("ascii")


class Redactor:
    """Removes a backend's secrets from text, since servers echo what they were sent."""

    def __init__(self, settings: BackendSettings) -> None:
        keys = [os.environ.get(name, "").strip() for name in key_variables(settings)]
        url = urlsplit(settings.url or "")
        login = url.password or url.username or ""
        values = [value for name, value in parse_qsl(url.query) if name != "api-version"]
        secrets = [*keys, login, unquote(login), basic_login(settings.url or ""), url.query, *values]
        secrets += [json.dumps(key)[1:-1] for key in keys] + [word for key in keys for word in key.split()[1:]]
        if "/hidden-" in (settings.custom_url or ""):
            parts = [part for part in url.path.split("/") if not _WORD.fullmatch(part) and part not in settings.spec]
            secrets += [url.path.rstrip("/"), *parts, *map(unquote, parts)]
        self._secrets = sorted(secrets, key=len, reverse=True)

    def answer(self, text: str) -> str:
        """The text without secrets, and without the lone surrogates that no UTF-8 file could hold."""
        return self._hide(text, _SHORTEST_IN_ANSWERS).encode("utf-8", "replace").decode("utf-8")

    def message(self, text: str) -> str:
        """One line of bounded length that is safe to print. It is cut last, so that no part of a key is left."""
        line = " ".join(self._hide(text, _SHORTEST_IN_MESSAGES).split())
        if len(line) > _LONGEST_MESSAGE:  # the advice stands at the end
            line = f"{line[: _LONGEST_MESSAGE // 2]} ... {line[-_LONGEST_MESSAGE // 2 :]}"
        return "".join(character if character.isprintable() else "?" for character in line)

    def _hide(self, text: str, shortest: int) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[hidden]")
        return _GOOGLE_TOKEN.sub("[hidden]", text)


def without_echo(message: str, request: Request) -> str:
    """An error without what it quotes of the request: a whole text, or a stretch too long to be there by chance."""
    texts = {request.system, request.prompt, *(text for turn in request.history for text in turn)}
    hidden = set[int]()
    for text in {form for each in texts for form in (each, json.dumps(each)[1:-1], repr(each)[1:-1])}:
        if len(text) >= _SHORTEST_ECHO:
            stretches = {text[at : at + _SHORTEST_ECHO] for at in range(len(text) - _SHORTEST_ECHO + 1)}
            starts = (at for at in range(len(message)) if message[at : at + _SHORTEST_ECHO] in stretches)
            hidden.update(at for start in starts for at in range(start, start + _SHORTEST_ECHO))
        elif len(text) >= _SHORTEST_IN_MESSAGES:  # as whole words, or it could break up a key that is yet to be hidden
            found = re.finditer(rf"(?<![\w-]){re.escape(text)}(?![\w-])", message, re.ASCII)
            hidden.update(at for each in found for at in range(*each.span()))
    return "".join(each if at not in hidden else "[text]" * (at - 1 not in hidden) for at, each in enumerate(message))


def key_variables(settings: BackendSettings) -> tuple[str, ...]:
    if settings.provider == "http":
        return tuple(variables_in([settings.body, settings.headers]))
    if settings.api_key_env:
        return (settings.api_key_env,)
    if settings.provider == "openai" and re.search(r"/deployments/|\.azure\.com\b", settings.url or ""):
        return ("AZURE_OPENAI_API_KEY", *SERVICES["openai"].key_variables)
    return SERVICES[settings.provider].key_variables if settings.provider in SERVICES else ()
