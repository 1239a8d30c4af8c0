"""The providers that a spec can name. Each is imported only when an answer is needed from it."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastsim_backends.protocol import Backend

if TYPE_CHECKING:
    from fastsim_backends.settings import BackendSettings

ENTRY_POINT_GROUP = "fastsim.backends"
BUILT_IN = {
    "gemini": "gemini:MODEL",
    "openai": "openai:MODEL",
    "anthropic": "anthropic:MODEL",
    "mock": "mock",
    "recorded": "recorded:PATH",
    "python": "python:MODULE:FUNCTION@REVISION",
}


def installed_providers() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def open_backend(settings: "BackendSettings") -> Backend:
    if settings.provider in BUILT_IN:
        make = import_module(f"{__package__}.{settings.provider}").Provider
    else:
        from importlib.metadata import entry_points

        make = entry_points(group=ENTRY_POINT_GROUP)[settings.provider].load()
    backend: Backend = make(settings)
    return backend
