"""What a server is sent and may echo: keys, which are never shown or stored, and texts, which no error shows."""

import html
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
_HIDDEN = "[hidden]"
_WORD = re.compile(r"[a-z_-]{,15}")  # as a part of a path. Hiding it would garble answers
_SHORTEST_ECHO = 20
_GOOGLE_TOKEN = r"ya29\.[\w.-]{20,}"  # the SDK fetches it, so only its form is known here
_ESCAPE = re.compile(r"(?:\\u|\\x|%)(?P<code>(?<=u)[\da-fA-F]{4}|(?<!u)[\da-fA-F]{2})|\\(?P<mark>\W)|&#?\w{1,8};", re.A)
"""One character, as JSON, Python, an address or HTML may write it."""
_MOST_ESCAPINGS = 3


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


def _secrets_of(settings: BackendSettings) -> list[str]:
    keys = [os.environ.get(name, "").strip() for name in key_variables(settings)]
    url = urlsplit(settings.url or "")
    login = url.password or url.username or ""
    values = [value for name, value in parse_qsl(url.query) if name != "api-version"]
    secrets = [*keys, login, unquote(login), basic_login(settings.url or ""), url.query, *values]
    secrets += [word for key in keys for word in key.split()[1:]]
    if "/hidden-" in (settings.custom_url or ""):
        parts = [part for part in url.path.split("/") if not _WORD.fullmatch(part) and part not in settings.spec]
        secrets += [url.path.rstrip("/"), *parts, *map(unquote, parts)]
    return secrets


class Redactor:
    """Removes these backends' secrets from text, since servers echo what they were sent."""

    def __init__(self, *backends: BackendSettings) -> None:
        self._secrets = set[str]()
        for settings in backends:
            self.add(*_secrets_of(settings))

    def add(self, *secrets: str) -> None:
        """A part of a secret may look like an escape, and is then undone along with the true ones."""
        self._secrets.update(secrets, (_ESCAPE.sub(_unescaped, secret) for secret in secrets))

    def fragment(self, text: str) -> str:
        """As `answer`, for a text that may have been cut off in the middle of a secret."""
        text = self.answer(text)
        for secret in self._secrets:
            at = text.rfind(secret[:_SHORTEST_IN_ANSWERS])
            if len(secret) > _SHORTEST_IN_ANSWERS and at >= 0 and secret.startswith(text[at:]):
                text = text[:at] + _HIDDEN
        return text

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
        kept, done = [], 0
        for start, end in sorted(self._places(text, shortest, _MOST_ESCAPINGS)):
            kept += [text[done:start], _HIDDEN] * (start >= done)
            done = max(done, end)
        return "".join(kept) + text[done:]

    def _places(self, text: str, shortest: int, escapings: int) -> list[tuple[int, int]]:
        """Where each secret starts and ends, as it is or escaped up to so many times."""
        present = (re.escape(secret) for secret in self._secrets if len(secret) >= shortest and secret in text)
        places = [found.span() for pattern in (*present, _GOOGLE_TOKEN) for found in re.finditer(pattern, text)]
        plain = _ESCAPE.sub(_unescaped, text) if escapings else text
        if plain != text and (within := self._places(plain, shortest, escapings - 1)):
            escapes = (each for each in _ESCAPE.finditer(text) if _unescaped(each) != each[0])
            gone = {at for each in escapes for at in range(each.start() + 1, each.end())}
            origins = [at for at in range(len(text) + 1) if at not in gone]
            places += [(origins[start], origins[end]) for start, end in within]
        return places


def _unescaped(escape: re.Match[str]) -> str:
    character = chr(int(escape["code"], 16)) if escape["code"] else escape["mark"] or html.unescape(escape[0])
    return character if len(character) == 1 else escape[0]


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
        return tuple(variables_in(settings.http_templates))
    if settings.api_key_env:
        return (settings.api_key_env,)
    if settings.provider == "openai" and re.search(r"/deployments/|\.azure\.com\b", settings.url or ""):
        return ("AZURE_OPENAI_API_KEY", *SERVICES["openai"].key_variables)
    return SERVICES[settings.provider].key_variables if settings.provider in SERVICES else ()
