"""Talks to language models: one small protocol, and one layer above it for limits, retries and the cache."""

from fastsim_backends.blocking import run_blocking
from fastsim_backends.caller import Caller
from fastsim_backends.limits import Budget, Usage
from fastsim_backends.parsing import parse_json_object
from fastsim_backends.protocol import Answer, Backend, Halt, Request, TransientError
from fastsim_backends.settings import BackendSettings

__all__ = [
    "Answer",
    "Backend",
    "BackendSettings",
    "Budget",
    "Caller",
    "Halt",
    "Request",
    "TransientError",
    "Usage",
    "parse_json_object",
    "run_blocking",
]
