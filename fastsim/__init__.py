"""Simulate what a chatbot's counseling style does to a whole classroom.

`__all__` is the public surface. Its names are imported when first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastsim.errors import FastsimError, InputError, StoppedError

if TYPE_CHECKING:
    from fastsim.analysis.auditing.running import audit
    from fastsim.analysis.calibration import calibrate
    from fastsim.analysis.comparison import compare
    from fastsim.analysis.honest import intervals
    from fastsim.analysis.influence import sensitivity
    from fastsim.analysis.manipulation import check_styles
    from fastsim.analysis.paraphrases import wording
    from fastsim.analysis.ratings import export_ratings
    from fastsim.analysis.reporting import report
    from fastsim.analysis.study_protocol import robustness
    from fastsim.experiment.api import export_roster, plan, rescore, run, sweep
    from fastsim.experiment.replaying import replay
    from fastsim.experiment.result import Result, load

__all__ = [
    "FastsimError",
    "InputError",
    "Result",
    "StoppedError",
    "audit",
    "calibrate",
    "check_styles",
    "compare",
    "export_ratings",
    "export_roster",
    "intervals",
    "load",
    "plan",
    "replay",
    "report",
    "rescore",
    "robustness",
    "run",
    "sensitivity",
    "sweep",
    "wording",
]

_HOMES = {
    "Result": "experiment.result",
    "audit": "analysis.auditing.running",
    "calibrate": "analysis.calibration",
    "check_styles": "analysis.manipulation",
    "compare": "analysis.comparison",
    "export_ratings": "analysis.ratings",
    "export_roster": "experiment.api",
    "intervals": "analysis.honest",
    "load": "experiment.result",
    "plan": "experiment.api",
    "replay": "experiment.replaying",
    "report": "analysis.reporting",
    "rescore": "experiment.api",
    "robustness": "analysis.study_protocol",
    "run": "experiment.api",
    "sensitivity": "analysis.influence",
    "sweep": "experiment.api",
    "wording": "analysis.paraphrases",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fastsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
