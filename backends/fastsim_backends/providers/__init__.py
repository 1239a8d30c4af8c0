"""The providers that a spec can name: the built-in ones, and those that other packages add by an entry point.

A built-in provider is the module of its name here, imported only when an answer is needed from it.
"""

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


def installed_providers() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="fastsim.backends")


def load_provider(name: str) -> Any:
    """The class that makes a backend from its settings."""
    return import_module(f"{__name__}.{name}").Provider if name in BUILT_IN else installed_providers()[name].load()
