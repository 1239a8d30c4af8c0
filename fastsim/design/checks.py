"""The sizes past which a design is refused, and the checks that need a whole design."""

from functools import partial
from typing import Any

from fastsim.answers import recording
from fastsim.answers.bank import read_bank
from fastsim.answers.prompts import PromptPack, read_wordings
from fastsim.answers.recording import is_recording
from fastsim.answers.sample_plan import MAX_SAMPLES
from fastsim.answers.sources import AnswerSource, ModelSource
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.parameter_values import checked
from fastsim.design.partition import rows_per_run
from fastsim.design.rule_checks import check_in_design
from fastsim.errors import InputError, location, quoted
from fastsim.model.extension import Rule
from fastsim.model.schema import MESSAGE_TYPES, SCORED, STUDY_MESSAGE_TYPES, VARIABLES

MAX_SEED = 2**63 - 2
MAX_REALIZATIONS = 10_000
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
        check_in_design(rule, design.extension, list(design.arms[DEFAULT_ARM].source.styles))
    for arm in design.arms:
        columns = roster.columns if (roster := design.roster_of(arm)) else {}
        where = location(source if arm == DEFAULT_ARM else f"{source}, arm {quoted(arm)}")
        for name in design.extension.traits:
            if None in columns.get(name, [None]) and not (name in design.traits and design.traits[name].distributions):
                raise InputError(
                    f'{where}: some students have no value of the trait "{name}". Fill in its column of the roster, '
                    f"or draw it, as in [traits.{name}] normal = [0, 1]."
                )
        for name in design.variables:
            if outside := [value for value in columns.get(name, ()) if value is not None and not 0 <= value <= 1]:
                raise InputError(f'{where}: the roster has {outside[0]:g} for "{name}", but a variable is from 0 to 1.')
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
    """Every arm must have every style in use, the recorded answers that it asks for, and the roster's students."""
    for name, arm in design.arms.items():
        if lacking := [style for style in design.style_names if style not in arm.source.styles]:
            raise InputError(
                f'{location(source)}: the arm {quoted(name)} has no style "{lacking[0]}". '
                'Add it there, or leave it out of "conditions".'
            )
        # A stored design has no connections, and asks nobody.
        if design.connections and (what := _not_recorded(arm.source, design.style_names)):
            where = source if name == DEFAULT_ARM else f"{source}, arm {quoted(name)}"
            raise InputError(f"{location(where)}: there is no record of {what}. {recording.HOLDS}")
        if design.connections and design.extension.scored and is_recording(getattr(arm.source, "evaluator", None)):
            raise InputError(
                f'{location(source)}: the recording has no score for "{design.extension.scored[0]}". Name a language '
                'model as the evaluator. Or remove the variable\'s "sentence".'
            )
        if (roster := design.roster_of(name)) and design.values_of(name, "students") != [len(roster.students)]:
            raise InputError(
                f'{location(source)}: the roster has {len(roster.students)} students, so "students" cannot be '
                "set to another number. Remove it."
            )


def _not_recorded(source: AnswerSource, styles: list[str]) -> str | None:
    """What the source would ask of the recording under these styles, and not find there."""
    if not isinstance(source, ModelSource) or not any(map(is_recording, (source.counselor, source.evaluator))):
        return None
    scores = is_recording(source.evaluator)
    pack, bank = read_wordings("english")[1, 1], read_bank(recording.BANK)
    prompts = pack.styles | pack.more_styles
    unknown = [style for style in styles if source.styles[style] != prompts.get(style)]
    asked = {
        "scores for another model's replies": scores and not all(map(is_recording, source.counselors)),
        f"replies under these words for the style {unknown[0] if unknown else ''}": bool(unknown),
        f"conversations of {source.turns} turns": source.turns > recording.MOST_TURNS,
        "words from a model that plays the student": source.student is not None,
        "memory of earlier visits": source.memory is not None,
        "replies to these messages": source.bank
        != (bank if source.turns == 1 else recording.cut_to_conversations(bank)),
        "further samples": not isinstance(source.samples, dict) or max(source.samples.values()) > 1,
        "scores under other words or labels": scores
        and (source.labels != "typed" or _scoring(source.prompts) != _scoring(pack)),
    }
    return next((what for what, is_asked in asked.items() if is_asked), None)


def _scoring(pack: PromptPack) -> dict[str, Any]:
    return pack.model_dump(include={"labels", "evaluator", "fields"})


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
        *((rule.after is None) != (rule.on is None) for rule in design.rules),
        set(design.varied) <= set(design.declared),
        design.record[0] in ("runs", "summary"),
        not design.parameter_sampling or {len(values) for values in design.grid.values()} == {design.points},
        *({share.message_type for share in mix} <= set(MESSAGE_TYPES) for mix in design.mixes.values()),
    ]
    for source in (arm.source for arm in design.arms.values()):
        if isinstance(source, ModelSource):
            sound += [isinstance(model["spec"], str) for model in (*source.counselors, source.evaluator)]
            if isinstance(source.samples, dict):
                sound += [1 <= source.samples[kind] <= MAX_SAMPLES for kind in STUDY_MESSAGE_TYPES]
        else:
            width = len(SCORED) + len(design.extension.scored)
            cells = [cell for kinds in source.styles.values() for cell in kinds.values()]
            sound += [all(source.styles.values()), *(len(c.means) == len(c.sds) == width for c in cells)]
    if not all(sound):
        raise ValueError("the design contradicts itself")
