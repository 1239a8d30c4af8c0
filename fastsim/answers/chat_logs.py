"""Conversations as other programs log them."""

import json
from collections.abc import Iterable


def as_json(turns: Iterable[tuple[str, str | None]]) -> str:
    """A conversation as OpenAI's `messages`, to go in one cell of a table."""
    said = (each for turn in turns for each in zip(("user", "assistant"), turn, strict=True))
    return json.dumps([{"role": role, "content": text} for role, text in said if text is not None], ensure_ascii=False)
