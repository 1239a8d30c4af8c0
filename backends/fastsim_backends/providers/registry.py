"""The providers that a spec can name: the built-in ones, and those that other packages add by an entry point."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from fastsim_backends.protocol import Backend

ENTRY_POINT_GROUP = "fastsim.backends"


class Service(NamedTuple):
    """A provider's own address, the variable that replaces it, and the variables that may hold its API key."""

    url: str
    url_variable: str
    key_variables: tuple[str, ...]


# Each name here and in BUILT_IN is also that of a module beside this one.
SERVICES = {
    "gemini": Service(
        "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    ),
    "openai": Service("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "anthropic": Service("https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)),
}
BUILT_IN = {name: f"{name}:MODEL" for name in SERVICES} | {
    "mock": "mock",
    "recorded": "recorded:PATH",
    "python": "python:MODULE:FUNCTION@REVISION",
}
"""The form of each built-in provider's spec."""


def installed_providers() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_provider(name: str) -> Callable[..., Backend]:
    """The class that makes a backend from its settings."""
    if name in BUILT_IN:
        provider: Callable[..., Backend] = import_module(f"{__package__}.{name}").Provider
    else:
        from importlib.metadata import entry_points

        provider = entry_points(group=ENTRY_POINT_GROUP)[name].load()
    return provider
