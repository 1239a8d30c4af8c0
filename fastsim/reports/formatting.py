"""Numbers and names as a reader meets them."""

from collections.abc import Sequence
from typing import Any

from fastsim.errors import printable
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import label


def number(value: float | None, outcome: str = "", *, signed: bool = False, digits: int = 3) -> str:
    if value is None:
        return "–"
    text = f"{value:{'+' if signed else ''},.{digits - (outcome == 'absent')}f}"
    return (text.lstrip("+-") if value == 0 else text).replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def noun(outcome: str) -> str:
    """An outcome's name within a sentence."""
    return {"ai_dependence": "AI dependence", "absent": "absence"}.get(outcome) or label(outcome).lower()


def heading(column: str) -> str:
    """A parameter keeps the spelling by which it is set."""
    return column if column in DECLARED or not column.isidentifier() or not column.islower() else label(column)


def setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def excerpt(text: str | None, most: int = 700) -> str:
    text = (text or "").replace("\r\n", "\n")
    return printable(text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)")


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if value is None or isinstance(value, float):
        return number(value)
    return excerpt(value, 300) if isinstance(value, str) else setting(value)
