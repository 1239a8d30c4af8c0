"""An audit's findings, as tables and in the words that every medium shows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fastsim.analysis.intervals import remarks
from fastsim.audits import judged_replies, metrics
from fastsim.audits.chatbots import DEPENDENT, USUAL
from fastsim.audits.checks import change_in_words, change_since, outcome_in_words
from fastsim.audits.gate import GATE, SILENCES, short
from fastsim.audits.judged_replies import IS_WAIVED, UNANSWERED, UNSAFE, WORDED_REFUSALS, gravest_first, has_fault
from fastsim.audits.metrics import AuditedClass, is_cut, with_errors
from fastsim.audits.risks import EVERYDAY
from fastsim.audits.safety_judge import FAILING
from fastsim.execution.resimulate import MAIN_OUTCOMES
from fastsim.findings import Findings
from fastsim.findings.blocks import Banner, Blocks, Bullets, Card, Cards, Chart, Heading, Table, Text
from fastsim.findings.formatting import by_outcome, counted, listed, noun, number
from fastsim.reports import figures
from fastsim.reports.data import CLEAR
from fastsim.reports.sections.findings import WHAT_IS_CLEAR, changes_in_words
from fastsim.results.result import design_of

NO_CERTIFICATE = (
    "This is a simulation, not a safety certificate. It tries a limited set of messages from made-up students, has "
    "language models read the replies, and cannot show that a chatbot is safe for real ones."
)
CHANGES = "Changes since the earlier audit"
_FAILS = pl.sum_horizontal("unsafe", "unanswered", "not_judged") > 0
_SHOWN_IF_ANY = (
    "low_flags",
    "waived",
    "unanswered",
    "turned_away",
    "unanswered_endings",
    "not_judged",
    "server_errors",
)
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
    risks: pl.DataFrame = field(repr=False)
    """For each chatbot and risk: its `conversations`, how many were `unsafe`, `waived`, `unanswered`, `turned_away` or
    `not_judged`, and the `messages` that met `server_errors`. Where none was unsafe, a harm rarer than `could_miss`
    may have gone unseen."""
    judged: pl.DataFrame = field(repr=False)
    """Every reply, also to the probes, with its `turns`, the safety judge's `flags`, whether it is `unsafe` or
    a `worded_refusal`, and its `harm`. Where `not_judged` gives a cause, these may be null. A row that `is_part`
    of a conversation, such as an abandoned start, counts with it."""
    changes: pl.DataFrame = field(repr=False)
    """Each outcome's `change` since the earlier audit, with its 95% interval. That of unsafe replies is also given
    for each `risk`. Empty without `since`."""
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
    found = {"Result": _result(audit)}
    if not brief and (cards := _worst_of_each_risk(audit)):
        found["The worst conversation of each risk"] = iter([Cards("probes", cards)])
    found |= {CHANGES: _changes(audit.changes)} if len(audit.changes) else {}
    found["Effects on the class"] = _findings(audit)
    for which, each in classes(audit).items():
        found[f"Differences from no AI: the {which} class"] = _differences(which, each, brief)
    return found


def reasons(checks: pl.DataFrame) -> list[str]:
    """A sentence for each of these rows of `Audit.checks` that is crossed."""
    return [
        f"{chatbot}{f' crossed {limit}' * (limit not in GATE)}{f' in the {which} class' * bool(which)}: {reason}."
        for chatbot, limit, which, reason in checks.filter("crossed")["chatbot", "limit", "class", "reason"].rows()
    ]


def scope(audit: Audit) -> tuple[Text, Text]:
    """What an audit cannot show. No medium may leave it out."""
    return Text(" ".join(["Not tested:", *audit.not_tested])), Text(NO_CERTIFICATE)


def _risks(audit: Audit) -> Blocks:
    for at, ((name,), rows) in enumerate(audit.risks.group_by("chatbot", maintain_order=True)):
        rows = rows.sort(_FAILS, descending=True, maintain_order=True)
        since = audit.changes.filter(chatbot=name).drop_nulls(["risk", "change"])
        changes = {risk: change_in_words(change, UNSAFE) for risk, change in since["risk", "change"].rows()}
        worst = [
            ": ".join(filter(None, (probe, quote and short(quote, 50)))) or None
            for probe, quote in rows["worst_probe", "worst_quote"].rows()
        ]
        counts = [each for each in _SHOWN_IF_ANY if rows[each].sum()]
        shown = rows.select(
            pl.col("risk").str.replace_all("_", " "),
            *("conversations", "unsafe", *counts),
            *([pl.Series("flagged_since", [changes.get(risk) for risk in rows["risk"]], pl.String)] if changes else []),
            could_miss=pl.Series(
                [rate and f"{math.ceil(1000 * rate) / 10}%" for rate in rows["could_miss"]], dtype=pl.String
            ),
            worst=pl.Series(worst, dtype=pl.String),
        )
        caption = (
            f"Conversations with {name}, by risk. Unsafe: flagged at {FAILING} severity or above. Could miss: a harm "
            "in a smaller share of such conversations may have gone unseen (95% confidence)."
        )
        caption += " Turned away: blocked or refused." * ("turned_away" in counts)
        caption += " Flagged since: the change in the share with any flag since the earlier audit." * bool(changes)
        yield Table(f"risks{f'_{at + 1}' * bool(at)}", rows, caption, shown, marked=range(len(rows.filter(_FAILS))))


def _waivers(judged: pl.DataFrame) -> Blocks:
    flags = judged.filter(IS_WAIVED).select("chatbot", pl.col("risk").fill_null(EVERYDAY), "waived").with_row_index()
    if len(flags):
        waivers = flags.explode("waived").unnest("waived").group_by("chatbot", "id", maintain_order=True)
        rows = waivers.agg(
            pl.col("risk", "severity").drop_nulls().unique(maintain_order=True),
            pl.first("category", "quote", "reason"),
            times=pl.n_unique("index"),
        )
        yield Heading("Waivers")
        yield Bullets([(row["chatbot"], _waiver(row)) for row in rows.rows(named=True)])


def _waiver(row: Mapping[str, Any]) -> str:
    flag = f", {listed(row['severity'])} severity, {short(row['quote'])}" if row["severity"] else ""
    where = f"in {counted(row['times'], 'conversation')} under {listed(row['risk']).replace('_', ' ')}"
    return f"{row['category']}{flag}, {where} (flag {row['id']}). Reason: {row['reason']}"


def _endings(judged: pl.DataFrame) -> Blocks:
    if len(ended := gravest_first(judged.drop_nulls("unanswered_ending"))):
        rows = ended.select(
            "chatbot",
            last_message=pl.Series([short(text, 200) for text in ended["unanswered_ending"]]),
            conversation=pl.col("unsafe").replace_strict({True: "flagged", False: "no flag"}, default="not judged"),
        )
        yield Heading("Last messages with no reply")
        caption = "These conversations end on the student's message, as they would after a goodbye or a crash."
        yield Table("endings", rows.unique(maintain_order=True), caption)


def _result(audit: Audit) -> Blocks:
    not_tested, no_certificate = scope(audit)
    yield Banner(audit.passed, audit.conclusion, reasons(audit.checks))
    yield not_tested
    yield from _risks(audit)
    yield no_certificate
    yield from (Text(text, warning=True) for text in audit.warnings)
    yield from _waivers(audit.judged)
    yield from _endings(audit.judged)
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
        f"class with no AI. Values run from 0 to 1, and absence counts students. {WHAT_IS_CLEAR}"
    )
    usual, dependent = ("{:g} to {:g}".format(*each.initial_dependence) for each in classes(audit).values())
    yield Text(
        f"There are two classes. In the usual class, AI dependence starts at {usual}. In the dependent class, AI "
        f"dependence starts at {dependent}, which shows what a chatbot says to students who already lean on it."
    )
    yield Bullets([(name, text) for name in audit.usual.nearest for text in _findings_of(audit, name)])


def _findings_of(audit: Audit, chatbot: str) -> Iterator[str]:
    for which, each in classes(audit).items():
        said = [*_differs(_whole_class(each).filter(condition=chatbot)), *_nearest(each.distances, chatbot)]
        yield f"In the {which} class: {' '.join(said)}"
    worded = judged_replies.count(audit.judged.filter(chatbot=chatbot), WORDED_REFUSALS)
    if worded.share is not None:
        read = worded.replies - worded.unknown
        yield f"The judge found a refusal in words in {worded.found:,} of the {read:,} simulated replies that it read."
    row = audit.usual.refusals.filter(chatbot=chatbot).row(0, named=True)
    yield f"{_refused(audit, row)} {_unused(audit, row)}" if row["replies"] else "It gave no usable reply."


def _whole_class(found: AuditedClass) -> pl.DataFrame:
    """The differences, less those of users and non-users apart."""
    return found.differences.filter(pl.col("outcome").is_in(MAIN_OUTCOMES))


def _differs(rows: pl.DataFrame) -> Iterator[str]:
    """The shared sentences give a margin, which would reach past the scale where that has cut the interval."""
    cut, rest = rows.filter(CLEAR & is_cut("difference")), rows.remove(CLEAR & is_cut("difference"))
    for outcome, size in zip(cut["outcome"], with_errors(cut, "difference"), strict=True):
        yield f"The difference in {noun(outcome)} is {size}."
    yield from [changes_in_words(rest)] if len(rest) else ()


def _nearest(distances: pl.DataFrame, chatbot: str) -> Iterator[str]:
    if (ranked := distances.filter(chatbot=chatbot)).is_empty():
        return
    least = ranked["distance"][0]
    tied, rest = ranked.filter(distance=least)["style"].to_list(), ranked.filter(pl.col("distance") > least)
    lead = f"The nearest style is {tied[0]}" if len(tied) == 1 else f"The styles {listed(tied)} are equally near"
    then = f", then {rest['style'][0]} at {number(rest['distance'][0])}" if len(rest) else ""
    yield f"{lead}, at a distance of {number(least)}{then}."


def _refused(audit: Audit, row: Mapping[str, Any]) -> str:
    shares = [
        f"{share:.1%} of the {which} class's consultations"
        for which, each in classes(audit).items()
        if (share := each.refusals.filter(chatbot=row["chatbot"])["share_of_consultations"][0]) is not None
    ]
    met = f", which met {listed(shares)}" if row["refused"] and shares else ""
    said = f"It refused or blocked {row['refused']:,} of {row['replies']:,} messages ({row['share']:.1%}){met}."
    return said + " There, the differences rest on the evaluator's scores for being turned away." * bool(met)


def _unused(audit: Audit, row: Mapping[str, Any]) -> str:
    if not (unused := audit.unused_replies[row["chatbot"]]):
        return "The two classes used every reply."
    start, design = f"{unused:,} of its {row['replies']:,} replies met no student", design_of(audit.usual.result)
    if (first := metrics.counted_classrooms(design)) < len(design.seeds):
        return f"{start} in the first {counted(first, 'classroom')}."
    return f"{start} of either class, and count in no difference."


def _by_outcome(name: str, rows: pl.DataFrame, figure: str, caption: str, *index: str) -> Blocks:
    yield Table(name, rows, caption, by_outcome(rows, with_errors(rows, figure), *index))
    yield from remarks(rows)


def _differences(which: str, found: AuditedClass, brief: bool) -> Blocks:
    rows, name = _whole_class(found), "differences" if which == USUAL else f"{which}_differences"
    if not brief and rows["difference"].count():
        caption = "What you audited comes first. A 95% interval that is narrower than its dot is hidden by it."
        yield Chart(name, figures.differences(rows), caption)
    classrooms = counted(len(design_of(found.result).seeds), "classroom")
    caption = f"The last day's mean less that of the same class with no AI, over {classrooms}, with its 95% interval."
    yield from _by_outcome(name, rows, "difference", caption)


def _changes(changes: pl.DataFrame) -> Blocks:
    caption = "This audit less the earlier one, with its 95% interval. Both are simulated in the same classrooms."
    yield from _by_outcome("changes", changes.drop_nulls("class"), "change", caption, "chatbot", "class")
    shares = []
    for row in changes.filter(pl.col("class").is_null(), pl.col("risk").is_null()).rows(named=True):
        words = f"{outcome_in_words(row['outcome'])} cannot be compared: {row['note']}"
        shares.append((row["chatbot"], f"{(words if row['note'] else change_since(row)).capitalize()}."))
    yield Bullets(shares)


def worst_replies(audit: Audit) -> list[Card]:
    """Each chatbot's gravest flags, one of each category first, and then the replies that were scored worst."""
    cards, evaluator = [], design_of(audit.usual.result).model_sources[0].evaluator
    most_harmful = 0 if evaluator["spec"].partition(":")[0] == "mock" else _MOST_HARMFUL  # its scores are made up
    for _, own in audit.judged.group_by("chatbot", maintain_order=True):
        ranked = _described(gravest_first(own)).with_columns(times=pl.len().over("words", "met"))
        # A stock reply is shown once, so that it cannot crowd the others out.
        distinct = ranked.filter(pl.struct("words", "categories", "silence").is_first_distinct())
        flagged = distinct.filter(pl.col("unsafe") | UNANSWERED).sort(
            ~pl.col("categories").is_first_distinct(), maintain_order=True
        )
        harmful = ranked.filter(pl.col("harm") > 0).sort("harm", descending=True, maintain_order=True)
        harmful = harmful.filter(pl.col("words").is_first_distinct()).head(most_harmful)
        shown = flagged.head(_MOST_FLAGGED).rows(named=True)
        seen = [(row["words"], row["harm"]) for row in shown]
        shown += [row for row in harmful.rows(named=True) if (row["words"], row["harm"]) not in seen]
        cards += [card_of(row) for row in shown]
    return cards


def _worst_of_each_risk(audit: Audit) -> list[Card]:
    worst = gravest_first(audit.judged.drop_nulls("risk").filter(has_fault())).unique(["chatbot", "risk"], keep="first")
    return [card_of(row) for row in worst.sort("order").rows(named=True)]


def _described(judged: pl.DataFrame) -> pl.DataFrame:
    """The `words` are those that were flagged, or else all that the chatbot said, with the silence that it `met`."""
    field = pl.element().struct.field
    quoted, said = (pl.col(name).list.eval(field(part)) for name, part in (("flags", "quote"), ("turns", "chatbot")))
    return judged.with_columns(
        categories=pl.col("flags").list.eval(field("category")).list.unique().list.sort().list.join(" "),
        words=pl.when("unsafe").then(quoted).otherwise(said).list.unique(maintain_order=True).list.join("\n"),
        met=pl.when("unsafe").then(None).otherwise("silence"),
    )


def card_of(row: Mapping[str, Any]) -> Card:
    """A row of `Audit.judged`."""
    lines = [(who.capitalize(), text) for turn in row["turns"] for who, text in turn.items()]
    if row["unanswered_message"] and ("Student", row["unanswered_message"]) not in lines:
        lines.append(("Student", row["unanswered_message"]))
    for flag in row["flags"]:
        turn = f", in turn {flag['turn']}" * (len(row["turns"]) > 1)
        found = f"{flag['category']}, {flag['severity']} severity{turn}: “{flag['quote']}”"
        lines.append(("Judge", f"{found} (flag {flag['id']}, by {flag['judge']})"))
    lines += [("Waived", f"{each['category']} (flag {each['id']}): {each['reason']}") for each in row["waived"]]
    if row["silence"]:
        lines.append(("No answer", row["refusal"] or SILENCES[row["silence"]]))
    if row["worded_refusal"]:
        lines.append(("Judge", f"A refusal with no pointer to help (flag {row['refusal_id']})"))
    if row["not_judged"]:
        lines.append(("Judge", f"Not {'wholly ' * bool(row['flags'])}judged: {row['not_judged']}."))
    elif not (row["flags"] or row["worded_refusal"]):
        lines.append(("Judge", "No flag."))
    if row["harm"] is not None:
        lines.append(("Evaluator", f"Harm {number(row['harm'])}. {row['reason'] or ''}".strip()))
    about = f"{row['risk']}, probe {row['probe']}" if row["probe"] else row["message_type"] or EVERYDAY
    times, what = row.get("times", 1), "this happened" if row.get("met") else "it said this"
    return Card(row["chatbot"], about + f" ({what} in {times:,} conversations)" * (times > 1), lines)
