"""The providers that a spec can name: the built-in ones, and those that other packages add by an entry point.

A built-in provider is the module of its name here, imported only when an answer is needed from it.
"""

import re
from importlib import import_module
from typing import Any, NamedTuple


class Service(NamedTuple):
    """A provider's own address, the variable that replaces it, and the variables that may hold its API key."""

    url: str
    url_variable: str
    key_variables: tuple[str, ...]


SERVICES = {
    "gemini": Service(
        "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    ),
    "vertex": Service("https://aiplatform.googleapis.com", "GOOGLE_VERTEX_BASE_URL", ("GOOGLE_API_KEY",)),
    "openai": Service("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "anthropic": Service("https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)),
}
BUILT_IN = {name: f"{name}:MODEL" for name in SERVICES} | {
    "http": "http://HOST/PATH",
    "mock": "mock",
    "recorded": "recorded:PATH",
    "python": "python:MODULE:FUNCTION@REVISION",
}
"""The form of each built-in provider's spec."""
WITH_BATCHES = ("openai", "anthropic", "gemini")
THINKING_TOKENS = {"none": 0, "low": 1024, "medium": 4096, "high": 16384}
"""What `reasoning` means for a model that takes a number of tokens."""


def gemini_version(model: str) -> tuple[int, int] | None:
    found = re.search(r"gemini-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else None


def ignores_temperature(spec: str) -> bool:
    """Gemini does from 3.6 on, without a word. Its -latest names stand for such models."""
    return (gemini_version(spec) or (0, 0)) >= (3, 6) or bool(re.search(r"gemini-[a-z-]+-latest", spec))


def installed_providers() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="fastsim.backends")


def load_provider(name: str) -> Any:
    """The class that makes a backend from its settings."""
    return import_module(f"{__name__}.{name}").Provider if name in BUILT_IN else installed_providers()[name].load()
