"""Simulate what a chatbot's counseling style does to a whole classroom.

`__all__` is the public surface. Its names are imported when first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastsim.errors import FastsimError, InputError, StoppedError

if TYPE_CHECKING:
    from fastsim.analysis.calibration import calibrate, export_ratings
    from fastsim.analysis.compare import compare
    from fastsim.analysis.intervals import intervals
    from fastsim.analysis.robustness.api import robustness
    from fastsim.analysis.sensitivity import sensitivity
    from fastsim.analysis.split import split
    from fastsim.analysis.wording import wording
    from fastsim.audits.api import audit
    from fastsim.audits.check_judge import check_judge
    from fastsim.audits.check_styles import check_styles
    from fastsim.design.rule import rule
    from fastsim.execution.api import export_roster, plan, rescore, run, sweep
    from fastsim.execution.replay import replay
    from fastsim.fitting.fit import fit
    from fastsim.fitting.search import search
    from fastsim.reports.api import report
    from fastsim.results.result import Result, load
    from fastsim.study.reproduce import reproduce

__all__ = [
    "FastsimError",
    "InputError",
    "Result",
    "StoppedError",
    "audit",
    "calibrate",
    "check_judge",
    "check_styles",
    "compare",
    "export_ratings",
    "export_roster",
    "fit",
    "intervals",
    "load",
    "plan",
    "replay",
    "report",
    "reproduce",
    "rescore",
    "robustness",
    "rule",
    "run",
    "search",
    "sensitivity",
    "split",
    "sweep",
    "wording",
]

_HOMES = {
    "Result": "results.result",
    "audit": "audits.api",
    "calibrate": "analysis.calibration",
    "check_judge": "audits.check_judge",
    "check_styles": "audits.check_styles",
    "compare": "analysis.compare",
    "export_ratings": "analysis.calibration",
    "export_roster": "execution.api",
    "fit": "fitting.fit",
    "intervals": "analysis.intervals",
    "load": "results.result",
    "plan": "execution.api",
    "replay": "execution.replay",
    "report": "reports.api",
    "reproduce": "study.reproduce",
    "rescore": "execution.api",
    "robustness": "analysis.robustness.api",
    "rule": "design.rule",
    "run": "execution.api",
    "search": "fitting.search",
    "sensitivity": "analysis.sensitivity",
    "split": "analysis.split",
    "sweep": "execution.api",
    "wording": "analysis.wording",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fastsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
