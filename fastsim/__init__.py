"""Simulate what a chatbot's counseling style does to a whole classroom.

`__all__` is the public surface. Its names are imported when first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastsim.errors import FastsimError, InputError, StoppedError

if TYPE_CHECKING:
    from fastsim.experiment.api import plan, rescore, run, sweep
    from fastsim.experiment.replaying import replay
    from fastsim.experiment.result import Result, load

__all__ = ["FastsimError", "InputError", "Result", "StoppedError", "load", "plan", "replay", "rescore", "run", "sweep"]

_HOMES = {
    "Result": "experiment.result",
    "load": "experiment.result",
    "plan": "experiment.api",
    "replay": "experiment.replaying",
    "rescore": "experiment.api",
    "run": "experiment.api",
    "sweep": "experiment.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fastsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
