"""Takes off the wrapping that models put around their answers."""

import json
import math
from typing import Any


def without_thinking(text: str) -> str:
    """The text after any leading <think> block. A block that never closes leaves nothing."""
    while text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2].lstrip()
    return text


def parse_json_object(text: str) -> dict[str, Any]:
    """The JSON object in an answer, bare or in one code fence. Anything else raises ValueError, and so does NaN."""
    text = without_thinking(text.lstrip("\ufeff")).strip()
    if not text.startswith(("{", "```")) and "</think>" in text:  # some chat templates open the block themselves
        text = text.partition("</think>")[2].strip()
    if not text.startswith("{") and text.count("```") >= 2:
        text = text.partition("```")[2].rpartition("```")[0].strip()
        text = text[4:] if text[:4].lower() == "json" else text
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite, parse_int=_whole)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("the JSON is not an object")
    return value


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number[:20]} is not a finite number")
    return value


def _whole(number: str) -> int:
    _finite(number)
    return int(number)
