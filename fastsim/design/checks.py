"""The sizes past which a design is refused, and the checks that need a whole design."""

from functools import partial

from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.errors import InputError, location, quoted
from fastsim.model.parameters import Parameters, nested
from fastsim.model.schema import MESSAGE_TYPES, SCORED, STUDY_MESSAGE_TYPES, VARIABLES

MAX_SEED = 2**63 - 2
MAX_REALIZATIONS = 10_000
MAX_SAMPLES = 10_000
MAX_RUNS = 2 * 10**9
MAX_SUMMARY_RUNS = 10**11
MAX_LOGGED_STUDENT_DAYS = 10**6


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


def check_chances(design: Design, source: str) -> None:
    """Refuse noon chances that can sum past 1 for some student, since a trouble would then be rarer than stated."""
    for arm in design.arms:
        values = partial(design.values_of, arm)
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
        if design.roster and design.values_of(name, "students") != [len(design.roster.students)]:
            raise InputError(
                f'{location(source)}: the roster has {len(design.roster.students)} students, so "students" cannot be '
                "set to another number. Remove it."
            )


def check_stored(design: Design) -> None:
    """Raise an error if a design from a manifest is not one that a sweep file could have given."""
    for changes in (
        *(arm.parameters for arm in design.arms.values()),
        *({name: extreme(values)} for name, values in design.grid.items() for extreme in (min, max)),
    ):
        Parameters.model_validate(nested(design.parameters | changes))
    check_size(design, "")
    check_cast(design, "")
    if design.roster:
        design.roster.arrays().state.reshape(len(design.roster.students), len(VARIABLES))
    sound = [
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
