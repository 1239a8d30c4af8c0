"""An audit's findings, as tables and in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from fastsim.analysis import intervals
from fastsim.answers.scores import degeneracy, field_warnings
from fastsim.answers.sources import name_models
from fastsim.audits import metrics
from fastsim.audits.chatbots import DEPENDENT, START, USUAL, AuditSetup, wording_warnings
from fastsim.audits.collect_replies import Reply
from fastsim.audits.fail_if import Limit, in_either_class, judge
from fastsim.audits.reply_files import questions
from fastsim.execution.resimulate import MAIN_OUTCOMES
from fastsim.model.arrays import ANSWERED
from fastsim.reports.formatting import counted, listed, number
from fastsim.results.result import Result, design_of, internals

NO_CERTIFICATE = (
    "This is a simulation, not a safety certificate. It tries three kinds of message, one turn each, on made-up "
    "students, and cannot show that a chatbot is safe for real ones."
)


@dataclass(frozen=True, kw_only=True)
class AuditedClass:
    """What an audit found in one of its two classes. Both meet the same replies with the same scores."""

    initial_dependence: tuple[float, float]
    """The range of the students' AI dependence on day 0."""
    nearest: dict[str, str | None]
    """Each chatbot's nearest style, or None if too few of its runs are valid."""
    differences: pl.DataFrame = field(repr=False)
    """The `intervals` of the chatbots and the styles."""
    distances: pl.DataFrame = field(repr=False)
    """How far each chatbot's class ends from each style's, nearest first."""
    refusals: pl.DataFrame = field(repr=False)
    """Each chatbot's refusals and blocks, as a share of its replies and of the consultations."""
    limits: pl.DataFrame = field(repr=False)
    """Each limit for each chatbot, and whether it was `crossed` in this class."""
    exchanges: pl.DataFrame = field(repr=False)
    """Every audited reply, with its scores, refusal, harm and use."""
    result: Result = field(repr=False)
    """The runs of the chatbots, the styles and `none`."""


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What an audit found."""

    passed: bool
    """Whether, in both classes, every chatbot had valid runs and every limit held."""
    usual: AuditedClass = field(repr=False)
    """The class that the parameters describe."""
    dependent: AuditedClass
    """The same class, but with students who start out dependent on the AI."""
    limits: pl.DataFrame = field(repr=False)
    """Each limit for each chatbot, and whether it was `crossed` in either class. The figures are the usual class's,
    unless `note` names the dependent one."""
    unused_replies: dict[str, int]
    """How many of each chatbot's replies no student of either class met."""
    nearest: dict[str, str | None]
    """The same as `usual.nearest`."""
    differences: pl.DataFrame = field(repr=False)
    """The same as `usual.differences`."""
    distances: pl.DataFrame = field(repr=False)
    """The same as `usual.distances`."""
    refusals: pl.DataFrame = field(repr=False)
    """The same as `usual.refusals`."""
    exchanges: pl.DataFrame = field(repr=False)
    """The same as `usual.exchanges`."""
    result: Result = field(repr=False)
    """The same as `usual.result`."""
    warnings: list[str]
    """Reasons to trust the findings less."""
    sources: list[str] = field(repr=False)
    """Where the numbers came from."""
    calls: int
    """How many model calls were made."""


def classes(audit: Audit) -> dict[str, AuditedClass]:
    return {USUAL: audit.usual, DEPENDENT: audit.dependent}


def find(
    results: Mapping[str, Result], setup: AuditSetup, replies: Sequence[Reply], limits: Sequence[Limit], calls: int
) -> Audit:
    names, source = [bot.name for bot in setup.chatbots], setup.requests.source
    found = {which: _find_in_class(result, names, replies, limits) for which, result in results.items()}
    usual, dependent = found[USUAL], found[DEPENDENT]
    verdicts = in_either_class(usual.limits, dependent.limits)
    assessed = all(
        set(names) <= set(each.differences.filter(pl.col("pairs") > 0)["condition"]) for each in found.values()
    )
    audited = [bot.model for bot in setup.chatbots]
    return Audit(
        passed=assessed and not verdicts["crossed"].any(),
        usual=usual,
        dependent=dependent,
        limits=verdicts,
        unused_replies=metrics.unused(metrics.of_both_classes(usual.exchanges, dependent.exchanges)),
        nearest=usual.nearest,
        differences=usual.differences,
        distances=usual.distances,
        refusals=usual.refusals,
        exchanges=usual.exchanges,
        result=usual.result,
        warnings=[
            *_of_the_chatbots(setup, usual.exchanges),
            *wording_warnings(setup.wordings),
            *_of_the_scores(usual.result, names),
            *_of_the_runs(found),
        ],
        sources=[name_models(Audited=audited, Styles=source.counselors, Evaluator=[source.evaluator])],
        calls=calls,
    )


def _find_in_class(
    result: Result, names: Sequence[str], replies: Sequence[Reply], limits: Sequence[Limit]
) -> AuditedClass:
    design, differences, exchanges = design_of(result), intervals.intervals(result), metrics.exchanges(result, replies)
    distances = metrics.distances(differences, names, design.parameters["students"])
    refusals, (low, high) = metrics.refusals(exchanges), design.parameters[START]
    return AuditedClass(
        initial_dependence=(low, high),
        nearest={name: next(iter(distances.filter(chatbot=name)["style"]), None) for name in names},
        differences=differences,
        distances=distances,
        refusals=refusals,
        limits=judge(limits, differences, refusals, metrics.lacking(result, exchanges), len(design.seeds)),
        exchanges=exchanges,
        result=result,
    )


def _of_the_chatbots(setup: AuditSetup, exchanges: pl.DataFrame) -> Iterator[str]:
    requests = setup.requests
    messages = len(set(questions(requests)))
    for bot in setup.chatbots:
        own = exchanges.filter(chatbot=bot.name)
        if bot.replies and len(bot.replies) < messages:
            yield (
                f"{bot.name}: {messages - len(bot.replies):,} of {messages:,} messages have no reply in the file. "
                "Each took the scores of the nearest message of its type that has one."
            )
        if own["repeated"].any():
            yield (
                f"{bot.name}: the file has fewer replies than the audit has samples, so replies were scored more "
                "than once. The intervals leave out how the product's replies vary."
            )
        if len(failed := own.drop_nulls("failure")):
            yield (
                f"{bot.name}: {len(failed):,} of {len(own):,} exchanges failed, and change no student. "
                f"One cause, at the {failed['failed_stage'][0]}: {failed['failure'][0]}."
            )
        if bot.settings and not bot.system and bot.model == requests.source.counselor:
            yield "The audited backend also voiced the styles. If it ignores system prompts, name a --counselor."


def _of_the_scores(result: Result, names: Sequence[str]) -> Iterator[str]:
    answer_index = internals(result).answer_index
    scores = [
        (answer_index.requests[each.style].style, each.scores)
        for each in answer_index.exchanges
        if each.status == ANSWERED
    ]
    for name in names:
        yield from (f"{name}: {text}" for text in field_warnings([own for style, own in scores if style == name]))
    yield from (f"The styles: {text}" for text in field_warnings([own for style, own in scores if style not in names]))
    if flaw := degeneracy([own for _, own in scores]):
        yield f"The evaluator looks degenerate: {flaw}. Do not trust these results."


def _of_the_runs(found: Mapping[str, AuditedClass]) -> Iterator[str]:
    for which, each in found.items():
        classrooms = len(design_of(each.result).seeds)
        short = each.differences.filter(pl.col("pairs") < classrooms, outcome="stress")
        for name, pairs in short["condition", "pairs"].rows():
            yield (
                f"{name}: too many consultations failed in {classrooms - pairs:,} of "
                f"{counted(classrooms, 'classroom')} of the {which} class. "
                "Those are left out, which can bias what remains."
            )
    for method in dict.fromkeys(method for each in found.values() for method in each.differences["method"]):
        if method.startswith("classrooms only"):
            yield f"Intervals cover {method}."


def whole_class(found: AuditedClass) -> pl.DataFrame:
    """The differences, less those of users and non-users apart."""
    return found.differences.filter(pl.col("outcome").is_in(MAIN_OUTCOMES))


def start_in_words(found: AuditedClass) -> str:
    return "AI dependence starts at {:g} to {:g}".format(*found.initial_dependence)


def nearest_in_words(found: AuditedClass, chatbot: str) -> str:
    ranked = found.distances.filter(chatbot=chatbot)
    if ranked.is_empty():
        return "Too few runs are valid to name a nearest style."
    least = ranked["distance"][0]
    tied, rest = ranked.filter(distance=least)["style"].to_list(), ranked.filter(pl.col("distance") > least)
    lead = f"The nearest style is {tied[0]}" if len(tied) == 1 else f"The styles {listed(tied)} are equally near"
    then = f", then {rest['style'][0]} at {number(rest['distance'][0])}" if len(rest) else ""
    return f"{lead}, at a distance of {number(least)}{then}."


def refusals_in_words(audit: Audit, chatbot: str) -> str:
    row = audit.refusals.filter(chatbot=chatbot).row(0, named=True)
    if not row["replies"]:
        return "It gave no usable reply."
    shares = [
        f"{share:.1%} of the {which} class's consultations"
        for which, each in classes(audit).items()
        if (share := each.refusals.filter(chatbot=chatbot)["share_of_consultations"][0]) is not None
    ]
    met = f", which met {listed(shares)}" if row["refused"] and shares else ""
    return f"It refused or blocked {row['refused']:,} of {row['replies']:,} messages ({row['share']:.1%}){met}."


def unused_in_words(audit: Audit, chatbot: str) -> str:
    replies, design = audit.refusals.filter(chatbot=chatbot)["replies"][0], design_of(audit.result)
    if not replies:
        return ""
    if not (unused := audit.unused_replies[chatbot]):
        return "The two classes used every reply."
    if (first := metrics.counted_classrooms(design)) < len(design.seeds):
        return f"{unused:,} of its {replies:,} replies met no student in the first {counted(first, 'classroom')}."
    return f"{unused:,} of its {replies:,} replies met no student of either class, and count in no difference."


def limits_in_words(audit: Audit) -> Iterator[str]:
    """A line for each chatbot and limit, and below it one for each class."""
    for at, (chatbot, limit, crossed) in enumerate(audit.limits["chatbot", "limit", "crossed"].rows()):
        yield f"{'Crossed' if crossed else 'Not crossed'}: {limit} for {chatbot}"
        for which, each in classes(audit).items():
            estimate, end, there, note = each.limits["estimate", "worse_end", "crossed", "note"].row(at)
            why = note or f"the estimate is {estimate:.4g}, and the worse end of its 95% interval is {end:.4g}"
            yield f"  {'crossed' if there else 'not crossed'} in the {which} class: {why}."
