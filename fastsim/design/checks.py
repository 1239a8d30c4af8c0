"""The sizes past which a design is refused, and the checks that need a whole design."""

from functools import partial
from typing import Any

from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.parameter_values import checked
from fastsim.design.partition import rows_per_run
from fastsim.design.rule import check_traits
from fastsim.errors import InputError, location, quoted
from fastsim.model.extension import Rule
from fastsim.model.schema import MESSAGE_TYPES, SCORED, STUDY_MESSAGE_TYPES, VARIABLES

MAX_SEED = 2**63 - 2
MAX_REALIZATIONS = 10_000
MAX_SAMPLES = 10_000
MAX_RUNS = 2 * 10**9
MAX_SUMMARY_RUNS = 10**11
MAX_LOGGED_STUDENT_DAYS = 10**6
MAX_LOGGED_TIE_DAYS = 5 * 10**6


def check_size(design: Design, source: str) -> None:
    summary = design.record == ("summary",)
    if len(design.realizations) > MAX_REALIZATIONS:
        raise InputError(f"{location(source)}: there are more than {MAX_REALIZATIONS:,} realizations. List fewer.")
    if design.runs > (limit := MAX_SUMMARY_RUNS if summary else MAX_RUNS):
        fix = "Make it smaller." if summary else 'Make it smaller, or set record = ["summary"].'
        raise InputError(f"{location(source)}: the design has {design.runs:,} runs, and the limit is {limit:,}. {fix}")
    logged = [table for table in design.record if table in ("students", "events", "consultations")]
    longest = max(max(design.values_of(arm, "students")) * max(design.values_of(arm, "days")) for arm in design.arms)
    if logged and longest > MAX_LOGGED_STUDENT_DAYS:
        raise InputError(
            f'{location(source)}: "{logged[0]}" can be recorded for up to {MAX_LOGGED_STUDENT_DAYS:,} student-days in '
            f'one run, and this design has {longest:,}. Take it out of "record", or lower "students" or "days".'
        )
    if "ties" in design.record and (ties := rows_per_run(design)["ties"]) > MAX_LOGGED_TIE_DAYS:
        raise InputError(
            f'{location(source)}: "ties" can be recorded for up to {MAX_LOGGED_TIE_DAYS:,} rows in one run, and this '
            f'design has {ties:,}. Take it out of "record", or lower "students" or "days".'
        )


def _possible(design: Design, arm: str, name: str) -> list[Any]:
    """The values of a parameter in an arm, with those that its roster gives."""
    own = roster.columns.get(name, [None]) if (roster := design.roster_of(arm)) else [None]
    return [value for value in own if value is not None] + design.values_of(arm, name) * (None in own)


def check_students(design: Design, source: str) -> None:
    """Every student must have every trait, and a parameter that is varied must reach someone."""
    for rule in design.rules:
        check_traits(rule, design.extension.traits)
    for arm in design.arms:
        columns = roster.columns if (roster := design.roster_of(arm)) else {}
        where = location(source if arm == DEFAULT_ARM else f"{source}, arm {quoted(arm)}")
        for name in design.extension.traits:
            if None in columns.get(name, [None]) and not (name in design.traits and design.traits[name].distributions):
                raise InputError(
                    f'{where}: some students have no value of the trait "{name}". Fill in its column of the roster, '
                    f"or draw it, as in [traits.{name}] normal = [0, 1]."
                )
        changed = [n for n in columns if n in design.declared and design.parameters[n] != design.declared[n].default]
        is_shared = all(design.roster_of(other) is roster for other in design.arms)
        for name in (*design.grid, *design.arms[arm].parameters, *changed * is_shared):
            if None not in columns.get(name, [None]):
                raise InputError(
                    f'{where}: the roster gives every student their own "{name}", so setting it would change nothing.'
                )


def check_chances(design: Design, source: str) -> None:
    """Refuse noon chances that can sum past 1 for some student, since a trouble would then be rarer than stated."""
    for arm in design.arms:
        values = partial(_possible, design, arm)
        chat, trouble = max(values("chat.probability")), max(values("trouble.probability"))
        chat = max(*values("chat.floor"), chat, chat - min(values("chat.dependence_weight")))
        quarrel = max(values("quarrel.probability")) + max(values("quarrel.stress_weight"))
        if (total := chat + quarrel + trouble) > 1 + 1e-12:
            where = source if arm == DEFAULT_ARM else f"{source}, arm {quoted(arm)}"
            raise InputError(
                f"{location(where)}: the noon chances sum to {total:g}, past 1 (a chat up to {chat:g}, a quarrel up to "
                f'{quarrel:g}, a trouble {trouble:g}). Lower "chat.probability", "quarrel.probability" or '
                '"trouble.probability".'
            )


def check_cast(design: Design, source: str) -> None:
    """Every arm must have every style in use, and the roster's students."""
    for name, arm in design.arms.items():
        if lacking := [style for style in design.style_names if style not in arm.source.styles]:
            raise InputError(
                f'{location(source)}: the arm {quoted(name)} has no style "{lacking[0]}". '
                'Add it there, or leave it out of "conditions".'
            )
        if (roster := design.roster_of(name)) and design.values_of(name, "students") != [len(roster.students)]:
            raise InputError(
                f'{location(source)}: the roster has {len(roster.students)} students, so "students" cannot be '
                "set to another number. Remove it."
            )


def check_stored(design: Design) -> None:
    """Raise an error if a design from a manifest is not one that a sweep file could have given."""
    extremes = [{name: extreme(values)} for name, values in design.grid.items() for extreme in (min, max)]
    for changes in [arm.parameters for arm in design.arms.values()] + extremes:
        checked(design.parameters | changes, "")
    check_size(design, "")
    check_cast(design, "")
    rosters = [roster for arm in design.arms if (roster := design.roster_of(arm))]
    sound = [
        *(roster.arrays().state.shape == (len(roster.students), len(VARIABLES)) for roster in rosters),
        *(len(own) == len(r.students) for r in rosters for own in (*r.columns.values(), *r.labels.values())),
        *(rule.sha256 == Rule.digest(rule.source) and not rule.lines for rule in design.rules),
        set(design.varied) <= set(design.declared),
        design.record[0] in ("runs", "summary"),
        not design.parameter_sampling or {len(values) for values in design.grid.values()} == {design.points},
        *({share.message_type for share in mix} <= set(MESSAGE_TYPES) for mix in design.mixes.values()),
    ]
    for source in (arm.source for arm in design.arms.values()):
        if isinstance(source, ModelSource):
            sound += [isinstance(model["spec"], str) for model in (*source.counselors, source.evaluator)]
            if source.samples != "fresh":
                sound += [1 <= source.samples[kind] <= MAX_SAMPLES for kind in STUDY_MESSAGE_TYPES]
        else:
            cells = [cell for kinds in source.styles.values() for cell in kinds.values()]
            sound += [all(source.styles.values()), *(len(c.means) == len(c.sds) == len(SCORED) for c in cells)]
    if not all(sound):
        raise ValueError("the design contradicts itself")
