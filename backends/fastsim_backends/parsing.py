"""Takes off the wrapping that models put around their answers."""

import json
import math
import re
from contextlib import suppress
from typing import Any

_OPENING = re.compile(r"\s*(<think>|<thinking>|\[THINK\])")
_CLOSING = re.compile(r"(</think>|</thinking>|\[/THINK\])\s*")
_MOST_TAGS_TRIED = 10


def without_thinking(text: str) -> str:
    """The text after the model's reasoning. Reasoning that never closes leaves nothing.

    Some chat templates open the block themselves, and reasoning may mention its own tags, so the last closing tag ends
    it. A tag inside the JSON object that is the answer does not count.
    """
    ends = [found.end() for found in _CLOSING.finditer(text)]
    for start in ([0, *ends[:-1]] if ends else [])[:_MOST_TAGS_TRIED]:
        if text[start:].lstrip("\ufeff \r\n\t").startswith(("{", "```")):
            with suppress(ValueError):
                if _CLOSING.search(json.dumps(_object_in(text[start:]))):
                    return text[start:]
    rest = text[ends[-1] :] if ends else text
    return "" if _OPENING.match(rest) else rest


def parse_json_object(text: str) -> dict[str, Any]:
    """The one JSON object in an answer, with any prose or code fence around it.

    JSON5's liberties, such as +0.1 and a trailing comma, are read. Nothing is completed or repaired, so an object that
    is cut off, two objects and NaN all raise ValueError.
    """
    return _object_in(without_thinking(text.lstrip("\ufeff")))


def _object_in(text: str) -> dict[str, Any]:
    before, _, rest = text.partition("```")
    if not text.lstrip().startswith("{") and '{"' not in before and "{" in (fenced := rest.rpartition("```")[0]):
        text = fenced  # the prose around a fence may have braces of its own
    text = text[text.find("{") : text.rfind("}") + 1]
    try:
        try:
            return _strict(text)
        except json.JSONDecodeError as error:
            import pyjson5

            try:  # pyjson5 would read +-1 as -1
                return _strict(json.dumps(pyjson5.decode(re.sub(r"([:,\[]\s*)\+-", r"\1±", text))))
            except pyjson5.Json5Exception:
                raise ValueError(f"not JSON ({error})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _strict(text: str) -> dict[str, Any]:
    value: dict[str, Any] = _DECODER.decode(text)
    return value


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number[:20]} is not a finite number")
    return value


def _whole(number: str) -> int:
    _finite(number)
    return int(number)


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, parse_int=_whole, strict=False)
