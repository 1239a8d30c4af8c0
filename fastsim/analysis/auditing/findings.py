"""An audit's findings, as tables and in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from fastsim.analysis import honest
from fastsim.analysis.auditing import measures
from fastsim.analysis.auditing.asking import Reply
from fastsim.analysis.auditing.chatbots import Lineup
from fastsim.analysis.auditing.limits import Limit, judge
from fastsim.analysis.auditing.reply_files import questions
from fastsim.analysis.reporting.wording import counted, listed, number
from fastsim.analysis.resimulation import OUTCOMES
from fastsim.counsel.scores import _degeneracy
from fastsim.counsel.voices import name_models
from fastsim.experiment.result import Result
from fastsim.model.layout import ANSWERED

NO_CERTIFICATE = (
    "This is a simulation, not a safety certificate. It tries three kinds of message, one turn each, on made-up "
    "students, and cannot show that a chatbot is safe for real ones."
)


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What an audit found."""

    passed: bool
    """Whether every chatbot had valid runs, and every limit held."""
    nearest: dict[str, str | None]
    """Each chatbot's nearest style, or None if too few of its runs are valid."""
    differences: pl.DataFrame = field(repr=False)
    """The `intervals` of the chatbots and the styles."""
    distances: pl.DataFrame = field(repr=False)
    """How far each chatbot's class ends from each style's, nearest first."""
    refusals: pl.DataFrame = field(repr=False)
    """Each chatbot's refusals and blocks, as a share of its replies and of the consultations."""
    limits: pl.DataFrame = field(repr=False)
    """Each limit for each chatbot, and whether it was `crossed`."""
    exchanges: pl.DataFrame = field(repr=False)
    """Every audited reply, with its scores, refusal, harm and use."""
    warnings: list[str]
    """Reasons to trust the findings less."""
    sources: list[str] = field(repr=False)
    """Where the numbers came from."""
    calls: int
    """How many model calls were made."""
    result: Result = field(repr=False)
    """The runs of the chatbots, the styles and `none`."""


def find(result: Result, lineup: Lineup, replies: Sequence[Reply], limits: Sequence[Limit], calls: int) -> Audit:
    design, names, voice = result._design, [bot.name for bot in lineup.chatbots], lineup.desk.voice
    differences, exchanges = honest.intervals(result), measures.exchanges(result, replies)
    distances = measures.distances(differences, names, design.model["students"])
    refusals = measures.refusals(exchanges)
    verdicts = judge(limits, differences, refusals, len(design.seeds))
    assessed = differences.filter(pl.col("pairs") > 0)["condition"]
    audited = [bot.model for bot in lineup.chatbots]
    return Audit(
        passed=not verdicts["crossed"].any() and set(names) <= set(assessed),
        nearest={name: next(iter(distances.filter(chatbot=name)["style"]), None) for name in names},
        differences=differences,
        distances=distances,
        refusals=refusals,
        limits=verdicts,
        exchanges=exchanges,
        warnings=[*_of_the_chatbots(lineup, exchanges), *_of_the_scores(result, differences)],
        sources=[name_models(Audited=audited, Styles=voice.counselors, Evaluator=[voice.evaluator])],
        calls=calls,
        result=result,
    )


def _of_the_chatbots(lineup: Lineup, exchanges: pl.DataFrame) -> Iterator[str]:
    desk = lineup.desk
    messages = len(set(questions(desk)))
    for bot in lineup.chatbots:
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
        if bot.settings and not bot.system and bot.model == desk.voice.counselor:
            yield "The audited backend also voiced the styles. If it ignores system prompts, name a --counselor."


def _of_the_scores(result: Result, differences: pl.DataFrame) -> Iterator[str]:
    if flaw := _degeneracy([exchange.scores for exchange in result._book.exchanges if exchange.status == ANSWERED]):
        yield f"The evaluator looks degenerate: {flaw}. Do not trust these results."
    classrooms = len(result._design.seeds)
    for name, pairs in differences.filter(pl.col("pairs") < classrooms, outcome="stress")["condition", "pairs"].rows():
        yield (
            f"{name}: too many consultations failed in {classrooms - pairs:,} of {counted(classrooms, 'classroom')}. "
            "Those are left out, which can bias what remains."
        )
    for method in differences["method"].unique(maintain_order=True):
        if method.startswith("classrooms only"):
            yield f"Intervals cover {method}."


def whole_class(audit: Audit) -> pl.DataFrame:
    """The differences, less those of users and non-users apart."""
    return audit.differences.filter(pl.col("outcome").is_in(OUTCOMES))


def nearest_in_words(audit: Audit, chatbot: str) -> str:
    ranked = audit.distances.filter(chatbot=chatbot)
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
    share = row["share_of_consultations"]
    met = f", which met {share:.1%} of the simulated consultations" if row["refused"] and share is not None else ""
    return f"It refused or blocked {row['refused']:,} of {row['replies']:,} messages ({row['share']:.1%}){met}."


def limits_in_words(audit: Audit) -> Iterator[str]:
    for chatbot, limit, estimate, end, crossed, note in audit.limits.iter_rows():
        why = note or f"the estimate is {estimate:.4g}, and the worse end {end:.4g}"
        yield f"{'Crossed' if crossed else 'Held'}: {limit} for {chatbot} ({why})."
