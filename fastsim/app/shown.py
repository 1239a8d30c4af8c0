"""A result as the page holds it, and two ways to get one without a model: from a folder, or out of a larger one.

Every label is read from the result's own design, and never from a control.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import fastsim
from fastsim.answers.recording import is_recording
from fastsim.answers.sample_plan import shown_counts
from fastsim.answers.sources import CAVEAT, AnswerSource, ModelSource
from fastsim.app.names import names_in
from fastsim.app.settings import Launch, Request
from fastsim.design.design import DEFAULT_ARM, Arm, Design
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import described
from fastsim.design.sweep_export import DETAIL, changed_parameters, written_prompts
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError, quoted
from fastsim.execution.resimulate import simulate_stored
from fastsim.findings.blocks import Text
from fastsim.findings.formatting import listed
from fastsim.model.extension import Rule
from fastsim.results import manifest
from fastsim.results.findings import notes_on
from fastsim.results.result import Result, design_of, internals

MAIN_PARAMETERS = ("students", "days", "threshold", "isolation_threshold")
MAX_STUDENTS = 200
MAX_STUDENT_DAYS = 50_000


def written(value: Any) -> str:
    """A parameter's value, with every digit."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


def wording(source: AnswerSource) -> list[str]:
    """What a source's models were told, and how often each was asked."""
    if not isinstance(source, ModelSource) or is_recording(source.counselor):
        return []
    pack = written_prompts(source.prompts)
    if isinstance(pack, str):
        prompts = f"{pack} prompts"
    else:
        whose = f"{pack['base']} prompts, edited: {', '.join(pack['styles'])}" if "base" in pack else "own prompts"
        prompts = f"{whose} ({source.prompts.digest()[:8]})"
    samples = "fresh" if source.samples == "fresh" else "/".join(shown_counts(source.samples).values())
    return [prompts, f"samples {samples}", *["neutral labels"] * (source.labels == "neutral")]


@dataclass(frozen=True, eq=False)
class Shown:
    result: Result
    launch: Launch
    request: Request | None = None
    """What the controls asked for, unless it comes from a folder."""
    sweep: Mapping[str, Any] | None = None
    """Then also the sweep that repeats it, which may be one classroom of those that were asked for."""
    folder: str = ""
    origin: str = ""
    """The folder or the larger result that it came from, in words."""
    notices: tuple[Text, ...] = ()
    """What was said while its files were read and its models asked."""
    roster_names: Mapping[str, str] = field(default_factory=dict)
    """By id. They are for the screen, and go into no download."""

    @property
    def design(self) -> Design:
        return design_of(self.result)

    def settings(self) -> list[str]:
        """All that tells this result from the defaults, in short phrases."""
        design = self.design
        first, last = design.seeds.root[0][0], sum(design.seeds.root[-1]) - 1
        phrases = [f"seed {first}" if first == last else f"{len(design.seeds):,} classrooms, seeds {first} to {last}"]
        if len(design.realizations) > 1:
            phrases.append(f"{len(design.realizations):,} realizations")
        elif realization := design.realizations.root[0][0]:
            phrases.append(f"realization {realization}")
        values = {name: design.parameters[name] for name in MAIN_PARAMETERS} | changed_parameters(design.parameters)
        phrases += [
            f"{name} varies" if name in design.varied else f"{name} {written(values[name])}"
            for name in dict.fromkeys([*values, *design.varied])
        ]
        phrases += [f"{name}: {described(design.mix_at(name, design.parameters))}" for name in design.mixes]
        phrases += [f"rule {rule.name}" for rule in design.rules] + [f"trait {name}" for name in design.traits]
        if any(arm.roster for arm in design.arms.values()):
            phrases.append("classes vary by arm")
        elif design.roster:
            files = [str(path) for key in ("roster", "ties") if (path := (self.sweep or {}).get(key))]
            phrases.append(f"class from {' and '.join(files) or 'a roster'}")
        return [*phrases, f"{design.stream} stream", *self._source()]

    def _source(self) -> list[str]:
        first, *others = (arm.source for arm in self.design.arms.values())
        if any(source != first for source in others):
            return ["models or prompts vary by arm"]
        backend = (self.sweep or {}).get("backend")
        has_file = isinstance(backend, str) and backend.startswith(("table:", "recorded:"))
        return [*[str(backend)] * has_file, *wording(first)]

    @cached_property
    def names(self) -> list[str]:
        """Of one classroom's students."""
        return names_in(self.design, self.roster_names)

    @cached_property
    def warnings(self) -> list[str]:
        logged = [notice.text for notice in self.notices if notice.warning]
        return list(dict.fromkeys([*internals(self.result).warnings(), *logged]))

    def pupils_in_downloads(self) -> str:
        """What of a user's class is in the downloads, unless that is only numbers. An id may be a name or a code."""
        rosters = list(filter(None, map(self.design.roster_of, self.design.arms)))
        ids = [each for roster in rosters for each in roster.spellings or roster.students if not each.isdecimal()]
        columns = list(dict.fromkeys(quoted(heading) for roster in rosters for heading in roster.labels))
        held = [f"name or id, such as {quoted(ids[0])}"] if ids else []
        held += [listed(columns)] if columns else []
        return f"Results and Sweep file hold each pupil's {', and their '.join(held)}. Share with care." * bool(held)

    def notes(self) -> list[str]:
        logged = dict.fromkeys(notice.text for notice in self.notices if not notice.warning)
        return [" ".join([*self.result.sources, CAVEAT, *notes_on(self.design)]), *logged]


def _check_size(design: Design) -> Design:
    students, days = design.parameters["students"], design.parameters["days"]
    if students > MAX_STUDENTS or students * days > MAX_STUDENT_DAYS:
        raise InputError(
            f"The page shows up to {MAX_STUDENTS} students and {MAX_STUDENT_DAYS:,} student-days, and this class has "
            f"{students:,} and {students * days:,}. Lower them, or use fastsim run or fastsim sweep."
        )
    return design


def check(sweep: Mapping[str, Any], rules: tuple[Rule, ...] = (), *, source: str = "Settings") -> Design:
    return _check_size(read_design(sweep, source=source, rules=rules).in_first_wording())


def open_folder(typed: str, launch: Launch) -> Shown:
    """A folder that only holds a result folder, as an unzipped download does, stands for that one."""
    folder = launch.inside(typed)
    if not (folder / manifest.NAME).exists() and len(inner := launch.result_folders(folder)) == 1:
        folder = launch.inside(inner[0])
    result = fastsim.load(folder)
    # A rule that was named at the start is taken if it is the very one that made the folder. Its own text never runs.
    stored = [rule.model_dump() for rule in design_of(result).rules]
    if rules := [rule for rule in launch.rules if rule.model_dump() in stored]:
        result = fastsim.load(folder, rules=rules)
    return Shown(result, launch, folder=folder.as_posix(), origin=f"Opened from the folder {folder.as_posix()}")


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
        roster=design.roster_of(cell["arm"]),
        connections={},
    )
    if (result := simulate_stored(shown.result, _check_size(single)).as_result()) is None:
        raise InputError("These results lack an answer that this classroom needs. Check them with fastsim replay.")
    where = f"the folder {shown.folder}" if shown.folder else "the many classrooms"
    where += f", arm {cell['arm']}" * (len(design.arms) > 1)
    # The controls' sweep repeats it only if it has no other arm.
    sweep = {**shown.sweep, "seeds": [seed], "record": list(DETAIL)} if shown.sweep and len(design.arms) == 1 else None
    warnings = tuple(notice for notice in shown.notices if notice.warning)  # the others tell of the whole's calls
    return replace(shown, result=result, sweep=sweep, notices=warnings, origin=f"One classroom of {where}")
