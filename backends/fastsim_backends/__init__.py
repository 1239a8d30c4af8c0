"""Talks to language models: one small protocol, and one layer above it for limits, retries and the cache.

The names in `__all__`, which are what a backend of one's own needs, are promised. The others serve fastsim itself,
and may change.
"""

from fastsim_backends.blocking import run_blocking as run_blocking
from fastsim_backends.caller import Caller as Caller
from fastsim_backends.parsing import parse_json_object as parse_json_object
from fastsim_backends.protocol import Answer, Backend, Halt, Request, TransientError
from fastsim_backends.settings import BackendSettings
from fastsim_backends.spending import Budget as Budget

__all__ = ["Answer", "Backend", "BackendSettings", "Halt", "Request", "TransientError"]
