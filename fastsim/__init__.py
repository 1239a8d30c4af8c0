"""Simulate what a chatbot's counseling style does to a whole classroom.

`__all__` is the public surface. Its names are imported when first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastsim.analysis.calibration import calibrate as calibrate
    from fastsim.analysis.calibration import export_ratings as export_ratings
    from fastsim.analysis.compare import compare as compare
    from fastsim.analysis.intervals import intervals as intervals
    from fastsim.analysis.robustness import robustness as robustness
    from fastsim.analysis.sensitivity import sensitivity as sensitivity
    from fastsim.analysis.split import split as split
    from fastsim.analysis.wording import wording as wording
    from fastsim.api import export_roster as export_roster
    from fastsim.api import plan as plan
    from fastsim.api import rescore as rescore
    from fastsim.api import run as run
    from fastsim.api import sweep as sweep
    from fastsim.audits.api import audit as audit
    from fastsim.audits.check_judge import check_judge as check_judge
    from fastsim.audits.check_styles import check_styles as check_styles
    from fastsim.design.policy import policy as policy
    from fastsim.design.rule import rule as rule
    from fastsim.errors import FastsimError as FastsimError
    from fastsim.errors import InputError as InputError
    from fastsim.errors import StoppedError as StoppedError
    from fastsim.execution.replay import replay as replay
    from fastsim.fitting.fit import fit as fit
    from fastsim.fitting.search import search as search
    from fastsim.reports.api import report as report
    from fastsim.results.result import Result as Result
    from fastsim.results.result import load as load
    from fastsim.results.unpack import unpack as unpack
    from fastsim.study.reproduce import reproduce as reproduce
else:
    _EXPORTS = {
        "analysis.calibration": ["calibrate", "export_ratings"],
        "analysis.compare": ["compare"],
        "analysis.intervals": ["intervals"],
        "analysis.robustness": ["robustness"],
        "analysis.sensitivity": ["sensitivity"],
        "analysis.split": ["split"],
        "analysis.wording": ["wording"],
        "audits.api": ["audit"],
        "audits.check_judge": ["check_judge"],
        "audits.check_styles": ["check_styles"],
        "design.policy": ["policy"],
        "design.rule": ["rule"],
        "errors": ["FastsimError", "InputError", "StoppedError"],
        "api": ["export_roster", "plan", "rescore", "run", "sweep"],
        "execution.replay": ["replay"],
        "fitting.fit": ["fit"],
        "fitting.search": ["search"],
        "reports.api": ["report"],
        "results.result": ["Result", "load"],
        "results.unpack": ["unpack"],
        "study.reproduce": ["reproduce"],
    }
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"fastsim.{module}"), name)
        raise AttributeError(f"module 'fastsim' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
