"""What an analysis is pointed at: a result, and one of its arms and conditions."""

import os
from pathlib import Path

from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.files.validation import choose
from fastsim.results.result import Result, design_of, load

Source = Result | str | Path


def opened(source: Source) -> Result:
    if isinstance(source, Result):
        return source
    if os.path.lexists((folder := user_path(source)) / "audit.json") and os.path.lexists(folder / "results"):
        raise InputError(
            f"{location(folder)}: this is an audit. Name its result folder, {location(folder / 'results')}."
        )
    return load(folder)


def named(result: Result) -> str:
    """How an error about a result starts."""
    return location(result.folder or "the result")


def chosen_arm(result: Result, arm: str) -> str:
    return choose(arm, design_of(result).arms, what="arm", source=named(result))


def chosen_baseline(result: Result, baseline: str) -> str:
    conditions = design_of(result).conditions
    if baseline == BASELINE and BASELINE not in conditions:
        raise InputError(
            f'{named(result)}: there is no condition "none" to compare with. Add it, or choose another baseline.'
        )
    return choose(baseline, conditions, what="baseline condition", source=named(result))
