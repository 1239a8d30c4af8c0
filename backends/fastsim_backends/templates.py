"""The templates of the `http` backend's requests. Values are put into parsed JSON, so no text can break out of it."""

import json
import re
from collections.abc import Mapping
from typing import Any

DEFAULT_BODY = {"message": "{{message}}"}
DEFAULT_REPLY_PATH = "reply"
ENVIRONMENT = "env."
OF_A_CONVERSATION = {"history", "messages", "session"}
NO_CONVERSATION = "a conversation needs {{history}}, {{messages}} or {{session}} in `body`. Add one."
_TEXTS, _LISTS = ("message", "system", "session", "token"), ("history", "messages")
_PLACEHOLDER = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)


def names_in(template: object) -> set[str]:
    return set(_PLACEHOLDER.findall(json.dumps(template)))


def variables_in(template: object) -> list[str]:
    """The environment variables that it reads."""
    return sorted(name.removeprefix(ENVIRONMENT) for name in names_in(template) if name.startswith(ENVIRONMENT))


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """What is put in is not searched again, so a message that looks like a placeholder stays as it is."""
    match template:
        case dict():
            return {name: filled(part, values) for name, part in template.items()}
        case list():
            return [filled(part, values) for part in template]
        case str() if whole := _PLACEHOLDER.fullmatch(template):
            return values[whole[1]]
        case str():
            return _PLACEHOLDER.sub(lambda found: values[found[1]] or "", template)
    return template


def check_body(body: dict[str, Any]) -> None:
    names = checked_names("body", body, (*_TEXTS, *_LISTS))
    if not names & {"message", "messages"}:
        raise ValueError('body has no place for the message. Write it like {text = "{{message}}"}')
    try:
        filled(body, dict.fromkeys(names, "") | {name: [name] for name in _LISTS})
    except TypeError:
        raise ValueError("{{history}} and {{messages}} are lists, so each must be a whole value of body") from None


def check_headers(headers: Mapping[str, str]) -> None:
    checked_names("headers", headers, ("session", "token"))
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w-]+", name) and (name + value).isascii() and value.isprintable()):
            raise ValueError("a header holds characters that HTTP does not allow. Use printable ASCII")
        if _SECRET_HEADER.search(name) and not names_in(value):
            raise ValueError(
                f"the header {name} looks like a secret, which belongs in an environment variable. "
                'Write it like "Bearer {{env.MY_KEY}}"'
            )


def checked_names(where: str, template: object, known: tuple[str, ...]) -> set[str]:
    try:
        names = names_in(template)
    except TypeError:
        raise ValueError(f"{where} holds a value that JSON lacks, such as a date. Put it in quotes") from None
    if unknown := [name for name in sorted(names) if name not in known and not re.fullmatch(r"env\.\w+", name)]:
        choices = ", ".join("{{" + name + "}}" for name in (*known, "env.NAME"))
        raise ValueError(f"{where} has the unknown placeholder {{{{{unknown[0]}}}}}. Write one of {choices}")
    return names
