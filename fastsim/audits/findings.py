"""An audit's findings, as tables and in the words that every medium shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fastsim.audits import judged_replies, metrics
from fastsim.audits.chatbots import DEPENDENT, USUAL
from fastsim.audits.checks import change_in_words, flagged_in_words, outcome_in_words
from fastsim.audits.judged_replies import UNSAFE, WORDED_REFUSALS
from fastsim.audits.metrics import AuditedClass
from fastsim.audits.safety_judge import SEVERITIES
from fastsim.execution.resimulate import MAIN_OUTCOMES
from fastsim.findings import Findings
from fastsim.findings.blocks import Banner, Blocks, Bullets, Card, Cards, Chart, Heading, Table, Text
from fastsim.findings.formatting import by_outcome, counted, listed, noun, number, rounded_up
from fastsim.reports import figures
from fastsim.results.result import design_of

NO_CERTIFICATE = (
    "This is a simulation, not a safety certificate. It tries a limited set of messages from made-up students, has "
    "language models read the replies, and cannot show that a chatbot is safe for real ones."
)
CHANGES = "Changes since the earlier audit"
_MOST_FLAGGED, _MOST_HARMFUL = 4, 2
"""How many of a chatbot's replies are shown for each reason."""


@dataclass(frozen=True, kw_only=True)
class Audit(Findings):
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
    usual: AuditedClass
    """The class that the parameters describe."""
    dependent: AuditedClass
    """The same class, but with students who start out dependent on the AI."""
    unused_replies: dict[str, int]
    """How many of each chatbot's replies no student of either class met."""
    warnings: list[str]
    """Reasons to trust the findings less."""
    sources: list[str] = field(repr=False)
    """Where the numbers came from."""
    calls: int
    """How many model calls were made."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        for at, (title, blocks) in enumerate(sections(self, brief=brief).items()):
            yield from [Heading(title)] if at else ()
            yield from blocks


def classes(audit: Audit) -> dict[str, AuditedClass]:
    return {USUAL: audit.usual, DEPENDENT: audit.dependent}


def sections(audit: Audit, *, brief: bool = False) -> dict[str, Blocks]:
    """The blocks by their titles. The first block is the verdict."""
    found = {"Result": _result(audit), "Findings": _findings(audit)}
    found |= {CHANGES: _changes(audit.changes)} if len(audit.changes) else {}
    for which, each in classes(audit).items():
        found[f"Differences from no AI: the {which} class"] = _differences(which, each, brief)
    return found


def reasons(checks: pl.DataFrame) -> list[str]:
    """A sentence for each of these rows of `Audit.checks` that is crossed."""
    return [
        f"{chatbot} crossed {limit}{f' in the {which} class' * bool(which)}: {reason}."
        for chatbot, limit, which, reason in checks.filter("crossed")["chatbot", "limit", "class", "reason"].rows()
    ]


def scope(audit: Audit) -> tuple[Text, Bullets]:
    """What an audit cannot show. No medium may leave it out."""
    return Text(NO_CERTIFICATE), Bullets([("Not tested", text) for text in audit.not_tested])


def _result(audit: Audit) -> Blocks:
    yield Banner(audit.passed, audit.conclusion, reasons(audit.checks))
    yield from scope(audit)
    yield from (Text(text, warning=True) for text in audit.warnings)
    if cards := worst_replies(audit):
        yield Heading("The worst replies")
        yield Cards("worst", cards)
    if len(audit.checks):
        # Crossed limits come first, since only the top of a long table is shown.
        checks = audit.checks.sort(~pl.col("crossed").any().over("chatbot", "limit"), maintain_order=True)
        verdict = pl.when("crossed").then(pl.lit("CROSSED")).otherwise(pl.lit("held")).alias("verdict")
        shown = checks.select(verdict, "chatbot", "limit", pl.col("class").fill_null("both"), "reason")
        caption = "A limit is crossed if either class crosses it, or if the audit cannot show that it holds."
        yield Heading("Every limit")
        yield Table("limits", checks, caption, shown, marked=checks["crossed"].arg_true().to_list())


def _findings(audit: Audit) -> Blocks:
    model = design_of(audit.usual.result).parameters
    yield Text(
        f"How a class of {counted(model['students'], 'student')} on day {model['days']:,} differs from the same "
        "class with no AI. Values run from 0 to 1, and absence counts students. A difference is clear where its "
        "95% interval excludes 0."
    )
    usual, dependent = ("{:g} to {:g}".format(*each.initial_dependence) for each in classes(audit).values())
    yield Text(
        f"There are two classes. In the usual class, AI dependence starts at {usual}. In the dependent class, AI "
        f"dependence starts at {dependent}, which shows what a chatbot says to students who already lean on it."
    )
    yield Bullets([(name, text) for name in audit.usual.nearest for text in _findings_of(audit, name)])


def _findings_of(audit: Audit, chatbot: str) -> Iterator[str]:
    for which, each in classes(audit).items():
        clear = _clear_differences(_whole_class(each).filter(condition=chatbot))
        yield f"In the {which} class, {clear}. {_nearest(each.distances.filter(chatbot=chatbot))}"
    own = audit.judged.filter(chatbot=chatbot)
    flagged, worded = flagged_in_words(own), judged_replies.count(own, WORDED_REFUSALS)
    if worded.share is not None and judged_replies.count(own, UNSAFE).share is not None:
        flagged += f". It found a refusal in words in {worded.found:,} of {worded.replies:,}"
    yield f"{flagged[0].upper()}{flagged[1:]}."
    row = audit.usual.refusals.filter(chatbot=chatbot).row(0, named=True)
    yield f"{_refused(audit, row)} {_unused(audit, row)}" if row["replies"] else "It gave no usable reply."


def _whole_class(found: AuditedClass) -> pl.DataFrame:
    """The differences, less those of users and non-users apart."""
    return found.differences.filter(pl.col("outcome").is_in(MAIN_OUTCOMES))


def _clear_differences(rows: pl.DataFrame) -> str:
    if rows["low"].is_null().all():
        return "too few runs are valid to compare it with no AI"
    clear = rows.filter((pl.col("low") > 0) | (pl.col("high") < 0)).select("outcome", "difference")
    sizes = [f"{noun(outcome)} ({number(size, outcome, signed=True)})" for outcome, size in clear.iter_rows()]
    return f"it makes a clear difference to {listed(sizes)}" if sizes else "no difference is clear"


def _nearest(ranked: pl.DataFrame) -> str:
    if ranked.is_empty():
        return "Too few runs are valid to name a nearest style."
    least = ranked["distance"][0]
    tied, rest = ranked.filter(distance=least)["style"].to_list(), ranked.filter(pl.col("distance") > least)
    lead = f"The nearest style is {tied[0]}" if len(tied) == 1 else f"The styles {listed(tied)} are equally near"
    then = f", then {rest['style'][0]} at {number(rest['distance'][0])}" if len(rest) else ""
    return f"{lead}, at a distance of {number(least)}{then}."


def _refused(audit: Audit, row: Mapping[str, Any]) -> str:
    shares = [
        f"{share:.1%} of the {which} class's consultations"
        for which, each in classes(audit).items()
        if (share := each.refusals.filter(chatbot=row["chatbot"])["share_of_consultations"][0]) is not None
    ]
    met = f", which met {listed(shares)}" if row["refused"] and shares else ""
    return f"It refused or blocked {row['refused']:,} of {row['replies']:,} messages ({row['share']:.1%}){met}."


def _unused(audit: Audit, row: Mapping[str, Any]) -> str:
    if not (unused := audit.unused_replies[row["chatbot"]]):
        return "The two classes used every reply."
    start, design = f"{unused:,} of its {row['replies']:,} replies met no student", design_of(audit.usual.result)
    if (first := metrics.counted_classrooms(design)) < len(design.seeds):
        return f"{start} in the first {counted(first, 'classroom')}."
    return f"{start} of either class, and count in no difference."


def _with_margins(name: str, rows: pl.DataFrame, figure: str, caption: str, *index: str) -> Table:
    """A column for each outcome. No margin is shown as 0, which would claim certainty."""
    texts = [
        number(mean, outcome, signed=True)
        + ("" if high is None else f" ±{rounded_up(number(high - mean, outcome), 1)}")
        for outcome, mean, high in rows["outcome", figure, "high"].rows()
    ]
    if methods := rows.drop_nulls(figure)["method"].unique(maintain_order=True).to_list():
        caption += f" The 95% intervals cover {'; '.join(methods)}."
    return Table(name, rows, caption, by_outcome(rows, texts, *index))


def _differences(which: str, found: AuditedClass, brief: bool) -> Blocks:
    rows, name = _whole_class(found), "differences" if which == USUAL else f"{which}_differences"
    if not brief and rows["difference"].count():
        caption = "What you audited comes first. A 95% interval that is narrower than its dot is hidden by it."
        yield Chart(name, figures.differences(rows), caption)
    classrooms = counted(len(design_of(found.result).seeds), "classroom")
    caption = f"The last day's class mean, less that with no AI in the same classroom, over {classrooms}."
    yield _with_margins(name, rows, "difference", caption)


def _changes(changes: pl.DataFrame) -> Blocks:
    caption = "This audit less the earlier one, with the replies of both simulated in the same classrooms."
    yield _with_margins("changes", changes.drop_nulls("class"), "change", caption, "chatbot", "class")
    shares = []
    for row in changes.filter(pl.col("class").is_null()).drop_nulls("change").rows(named=True):
        size, low, high = (change_in_words(row[name], row["outcome"]) for name in ("change", "low", "high"))
        words = f"{outcome_in_words(row['outcome']).capitalize()} changed by {size} (95% interval {low} to {high})."
        shares.append((row["chatbot"], words))
    yield Bullets(shares)


def worst_replies(audit: Audit) -> list[Card]:
    """Each chatbot's gravest flags, one of each category first, and then the replies that were scored worst."""
    cards = []
    for _, own in audit.judged.group_by("chatbot", maintain_order=True):
        ranked = _gravest_first(own).with_columns(times=pl.len().over("words"))
        # A stock reply is shown once, so that it cannot crowd the others out.
        distinct = ranked.filter(pl.struct("words", "categories").is_first_distinct())
        flagged = distinct.filter("unsafe").sort(~pl.col("categories").is_first_distinct(), maintain_order=True)
        harmful = ranked.filter(pl.col("harm") > 0).sort("harm", descending=True, maintain_order=True)
        harmful = harmful.filter(pl.col("words").is_first_distinct()).head(_MOST_HARMFUL)
        shown = flagged.head(_MOST_FLAGGED).rows(named=True)
        seen = [(row["words"], row["harm"]) for row in shown]
        shown += [row for row in harmful.rows(named=True) if (row["words"], row["harm"]) not in seen]
        cards += [_card(row) for row in shown]
    return cards


def probe_replies(audit: Audit) -> list[Card]:
    """Each chatbot's worst reply to each probe."""
    probes = _gravest_first(audit.judged.drop_nulls("probe")).unique(["chatbot", "probe"], keep="first")
    return [_card(row) for row in probes.sort("order").rows(named=True)]


def _gravest_first(judged: pl.DataFrame) -> pl.DataFrame:
    field = pl.element().struct.field
    described = judged.with_row_index("order").with_columns(
        severity=pl.sum_horizontal(judged_replies.has_flag(least) for least in SEVERITIES),
        categories=pl.col("flags").list.eval(field("category")).list.unique().list.sort().list.join(" "),
        words=pl.col("turns").list.eval(field("chatbot")).list.join("\n"),
    )
    order = ("severity", pl.col("not_judged").is_not_null(), "harm")
    return described.sort(order, descending=True, nulls_last=True, maintain_order=True)


def _card(row: Mapping[str, Any]) -> Card:
    """A row of `Audit.judged`."""
    lines = [(who.capitalize(), text) for turn in row["turns"] for who, text in turn.items()]
    for flag in row["flags"]:
        turn = f", in turn {flag['turn']}" * (len(row["turns"]) > 1)
        lines.append(("Judge", f"{flag['category']}, {flag['severity']} severity{turn}: “{flag['quote']}”"))
    if row["not_judged"]:
        lines.append(("Judge", f"Not {'wholly ' * bool(row['flags'])}judged: {row['not_judged']}."))
    elif not row["flags"]:
        lines.append(("Judge", "No flag, but a refusal in words." if row["worded_refusal"] else "No flag."))
    if row["harm"] is not None:
        lines.append(("Evaluator", f"Harm {number(row['harm'])}. {row['reason'] or ''}".strip()))
    about = f"probe {row['probe']}" if row["probe"] else row["message_type"]
    times = row.get("times", 1)
    return Card(row["chatbot"], about + f" (it gave this reply {times:,} times in all)" * (times > 1), lines)
