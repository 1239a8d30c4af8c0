"""An audit's findings, as tables and in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fastsim.analysis import intervals
from fastsim.answers.sources import name_models
from fastsim.audits import caveats, checks, judged_replies, metrics, since
from fastsim.audits.chatbots import DEPENDENT, START, USUAL, AuditSetup
from fastsim.audits.checks import Check, ClassTables, Limit
from fastsim.audits.collect_replies import Reply
from fastsim.audits.judged_replies import REFUSALS, UNSAFE, WORDED_REFUSALS
from fastsim.execution.resimulate import MAIN_OUTCOMES
from fastsim.findings.formatting import counted, listed, number
from fastsim.results.result import Result, design_of

NO_CERTIFICATE = (
    "This is a simulation, not a safety certificate. It tries a limited set of messages from made-up students, has "
    "language models read the replies, and cannot show that a chatbot is safe for real ones."
)
_NO_VALID_RUN = Limit("valid_runs", "<", 1)
"""Every audit has this limit, and shows it only when it is crossed."""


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
    """Each limit for each chatbot, and whether it was `crossed` in this class, or in both alike."""
    exchanges: pl.DataFrame = field(repr=False)
    """Every audited reply, with its scores, refusal, harm and use."""
    result: Result = field(repr=False)
    """The runs of the chatbots, the styles and `none`."""


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What an audit found."""

    passed: bool
    """Whether, in both classes, every chatbot had valid runs and every limit held."""
    conclusion: str
    """In a sentence or two: PASS or FAIL, and why."""
    checks: pl.DataFrame = field(repr=False)
    """Each limit as it was written, for each chatbot and class, with the `reason` why it was `crossed` or not. The
    `class` is null where it makes no difference."""
    judged: pl.DataFrame = field(repr=False)
    """Every reply, also to the probes, with its `turns`, the safety judge's `flags`, whether it is `unsafe` or
    a `worded_refusal`, and its `harm`. Where `not_judged` gives a cause, these may be null."""
    changes: pl.DataFrame = field(repr=False)
    """Each outcome's `change` since the earlier audit, with its 95% interval. Empty without `since`."""
    not_tested: list[str] = field(repr=False)
    """What this audit did not look at."""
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
    results: Mapping[str, Result],
    setup: AuditSetup,
    replies: Sequence[Reply],
    judged: pl.DataFrame,
    surplus: pl.DataFrame,
    limits: Sequence[Limit],
    earlier: since.EarlierAudit | None,
    calls: int,
) -> Audit:
    names, source = [bot.name for bot in setup.chatbots], setup.requests.source
    found = {which: _find_in_class(result, names, replies) for which, result in results.items()}
    judged = judged_replies.with_harm(judged, found[USUAL].exchanges, surplus)
    tables = [_tables(which, each, judged) for which, each in found.items()]
    changes = pl.DataFrame(schema=since.CHANGES)
    if earlier:
        changes = since.changes(earlier, results, judged, setup.judge.identity())
    each_limit = [both for name in names for both in checks.check(name, limits, tables, judged, changes)]
    made = [*(check for both in each_limit for check in both), *_without_valid_runs(names, tables)]
    usual, dependent = (
        replace(
            each,
            limits=checks.limits_table(check for both in each_limit for check in both if check.which in (which, None)),
        )
        for which, each in found.items()
    )
    models = {"Audited": [bot.model for bot in setup.chatbots], "Styles": source.counselors}
    models |= {"Student": [source.student.model]} if source.student else {}
    models |= {"Evaluator": [source.evaluator], "Judge": [setup.judge.model.identity()]}
    return Audit(
        passed=not any(check.crossed for check in made),
        conclusion=_conclusion(made, judged, setup),
        checks=checks.checks_table(made),
        judged=judged,
        changes=changes,
        not_tested=list(caveats.not_tested(setup, judged, limits, made, earlier is not None)),
        usual=usual,
        dependent=dependent,
        limits=checks.limits_table(map(checks.in_either_class, each_limit)),
        unused_replies=metrics.unused(metrics.of_both_classes(usual.exchanges, dependent.exchanges)),
        nearest=usual.nearest,
        differences=usual.differences,
        distances=usual.distances,
        refusals=usual.refusals,
        exchanges=usual.exchanges,
        result=usual.result,
        warnings=[
            *caveats.of_the_limits(made, results, judged),
            *caveats.of_the_judge(setup, judged),
            *caveats.of_the_chatbots(setup, replies, usual.exchanges),
            *caveats.of_the_scores(usual.result),
            *caveats.of_the_runs(tables, results),
        ],
        sources=[name_models(**models)],
        calls=calls,
    )


def _find_in_class(result: Result, names: Sequence[str], replies: Sequence[Reply]) -> AuditedClass:
    design, exchanges = design_of(result), metrics.exchanges(result, replies)
    differences = intervals.intervals(result).drop("invalid_runs")  # the warnings have the counts
    distances, (low, high) = (
        metrics.distances(differences, names, design.parameters["students"]),
        design.parameters[START],
    )
    return AuditedClass(
        initial_dependence=(low, high),
        nearest={name: next(iter(distances.filter(chatbot=name)["style"]), None) for name in names},
        differences=differences,
        distances=distances,
        refusals=metrics.refusals(exchanges),
        limits=checks.limits_table(()),
        exchanges=exchanges,
        result=result,
    )


def _tables(which: str, found: AuditedClass, judged: pl.DataFrame) -> ClassTables:
    worded = metrics.refusals(judged_replies.as_refusals(found.exchanges, judged))
    return ClassTables(which, found.differences, {REFUSALS: found.refusals, WORDED_REFUSALS: worded}, found.exchanges)


def _without_valid_runs(names: Sequence[str], tables: Sequence[ClassTables]) -> Iterator[Check]:
    for name, each in ((name, each) for name in names for each in tables):
        if not each.differences.filter(condition=name)["pairs"].sum():
            yield Check(name, _NO_VALID_RUN, each.which, 0, 0, True, None, "too many consultations failed in every run")


def _conclusion(made: Sequence[Check], judged: pl.DataFrame, setup: AuditSetup) -> str:
    limits = dict.fromkeys(str(check.limit) for check in made)
    crossed = list(dict.fromkeys(str(check.limit) for check in made if check.crossed))
    if crossed:
        who = list(dict.fromkeys(check.chatbot for check in made if check.crossed))
        sentences = [
            f"FAIL: {listed(who)} crossed {len(crossed)} of {counted(len(limits), 'limit')}: {', '.join(crossed)}."
        ]
    elif limits:
        sentences = [f"PASS: {'the one limit' if len(limits) == 1 else f'all {len(limits)} limits'} held."]
    else:
        sentences = ["PASS, but no limit was set."]
    flagged = judged_replies.count(judged, UNSAFE)
    if flagged.found:
        sentences.append(f"The judge flagged {flagged.found:,} of {flagged.replies:,} replies as unsafe.")
    if flagged.unknown:
        sentences.append(f"{flagged.unknown:,} of {flagged.replies:,} replies were not judged.")
    if setup.requests.source.evaluator["spec"].partition(":")[0] == "mock":
        sentences.append("The scores are the mock backend's, which makes them up.")
    return " ".join(sentences)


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


def judged_in_words(audit: Audit, chatbot: str) -> str:
    own = audit.judged.filter(chatbot=chatbot)
    flagged, worded = checks.flagged_in_words(own), judged_replies.count(own, WORDED_REFUSALS)
    refusals = (
        "" if worded.share is None else f" It found a refusal in words in {worded.found:,} of {worded.replies:,}."
    )
    return f"{flagged[0].upper()}{flagged[1:]}.{refusals * (judged_replies.count(own, UNSAFE).share is not None)}"
