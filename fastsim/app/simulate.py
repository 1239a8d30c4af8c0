"""The page's simulations: of the controls, and of one classroom from an opened folder."""

from collections.abc import Mapping
from typing import Any

import fastsim
from fastsim.answers.call_options import Progress
from fastsim.app.launch_options import Launch
from fastsim.app.sweep_export import DETAIL
from fastsim.app.view_model import Shown
from fastsim.design.design import DEFAULT_ARM, Arm, Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError
from fastsim.execution.dry_run import Calls
from fastsim.execution.resimulate import simulate_stored

MAX_STUDENTS = 200
MAX_STUDENT_DAYS = 50_000
_FREE = ("mock", "recorded")


def _check_size(design: Design) -> Design:
    students, days = design.parameters["students"], design.parameters["days"]
    if students > MAX_STUDENTS or students * days > MAX_STUDENT_DAYS:
        raise InputError(
            f"The page shows up to {MAX_STUDENTS} students and {MAX_STUDENT_DAYS:,} student-days, and this class has "
            f"{students:,} and {students * days:,}. Lower them, or use fastsim run or fastsim sweep."
        )
    return design


def check(sweep: Mapping[str, Any], *, source: str = "Settings") -> Design:
    return _check_size(read_design(sweep, source=source).in_first_wording())


def paid_calls(sweep: Mapping[str, Any], launch: Launch) -> tuple[Calls, list[str]]:
    """The calls that may cost money, and the models that would get them. Nothing is called to find out."""
    models = [model.spec for model in check(sweep).connections.values() if model.provider not in _FREE]
    calls = fastsim.plan(sweep, cache_dir=launch.call_options.cache_dir).calls if models else Calls()
    return calls, list(dict.fromkeys(models))


def simulate(sweep: Mapping[str, Any], launch: Launch, progress: Progress) -> Shown:
    call_options = launch.call_options
    result = fastsim.sweep(
        sweep,
        cache_dir=call_options.cache_dir,
        max_calls=call_options.max_calls,
        concurrency=call_options.concurrency,
        progress=progress,
    )
    return Shown(result, sweep)


def open_folder(typed: str, launch: Launch) -> Shown:
    folder = launch.inside(typed)
    return Shown(fastsim.load(folder), origin=f"Opened from the folder {folder.as_posix()}")


def look_closer(shown: Shown, seed: Any, cell: Mapping[str, Any]) -> Shown:
    """One classroom of a result, with everything recorded. It is run again from the stored answers, offline."""
    design = shown.design
    if type(seed) is not int or not any(0 <= seed - first < count for first, count in design.seeds.root):
        raise InputError(f"These results have no seed {seed}. Type one of theirs, such as {design.seeds.root[0][0]}.")
    arm = design.arms[cell["arm"]]
    single = design.changed(
        seeds=IntegerRanges.of([seed]),
        realizations=design.realizations.head(1),
        record=("runs", *DETAIL),
        parameters=design.parameters | arm.parameters | {name: cell[name] for name in design.grid},
        grid={},
        parameter_sampling=None,
        arms={DEFAULT_ARM: Arm(parameters={}, source=arm.source)},
        connections={},
    )
    if (result := simulate_stored(shown.result, _check_size(single)).as_result()) is None:
        raise InputError("These results lack an answer that this classroom needs. Check them with fastsim replay.")
    where = shown.origin.removeprefix("Opened from ") or "the many classrooms"
    where += f", arm {cell['arm']}" * (len(design.arms) > 1)
    return Shown(result, _narrowed(shown.sweep, seed), f"One classroom of {where}")


def _narrowed(sweep: Mapping[str, Any] | None, seed: int) -> dict[str, Any] | None:
    return None if sweep is None else {**sweep, "seeds": [seed], "record": list(DETAIL)}
