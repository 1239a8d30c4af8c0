"""An audit's report.html, made of the same blocks as any report."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import polars as pl

from fastsim.audits import conclusion, findings, judged_replies, metrics, since
from fastsim.audits.chatbots import DEPENDENT, USUAL, AuditSetup
from fastsim.audits.checks import change_in_words, outcome_in_words
from fastsim.audits.findings import NO_CERTIFICATE, Audit, AuditedClass, classes, start_in_words, whole_class
from fastsim.audits.folder import EXCHANGES, JUDGED
from fastsim.audits.judged_replies import UNSAFE, WORDED_REFUSALS
from fastsim.audits.reply_files import NO_REPLY
from fastsim.findings.blocks import (
    Banner,
    Block,
    Blocks,
    Bullets,
    Card,
    Cards,
    Chart,
    Facts,
    Heading,
    Table,
    Text,
)
from fastsim.findings.formatting import OUTCOME_LABEL, by_outcome, counted, listed, noun, number, numbers
from fastsim.model.schema import SCORED, label
from fastsim.reports import figures
from fastsim.reports.api import Report
from fastsim.reports.data import ReportData
from fastsim.reports.sections import consultations, outcomes, provenance
from fastsim.results.result import design_of

_SHOWN_EXCHANGES = 4
_SHOWN_CAUSES = 20


def audit_report(audit: Audit, setup: AuditSetup, earlier: since.EarlierAudit | None, started: str) -> Report:
    data = {which: ReportData(each.result) for which, each in classes(audit).items()}
    for which, each in classes(audit).items():
        data[which].intervals = each.differences
    sections: dict[str, Iterable[Block]] = {
        "Result": _result(audit),
        "Findings": _findings(audit),
        "Changes since the earlier audit": _since(audit, earlier) if earlier else (),
        "The safety judge": _judge(audit, setup),
        **_by_class("Differences from no AI", map(_differences, classes(audit).values())),
        **_by_class("Users and non-users", map(outcomes.spillover, data.values())),
        "Nearest style": _nearest(audit),
        "Refusals and safety blocks": _refusals(audit),
        "The exchanges that did the most harm": _harm(audit),
        **_by_class("Failures", map(_failures, data.values())),
        "What was audited": _audited(audit, setup, started),
        "Provenance": provenance.provenance(data[USUAL]),
        "Limits of the model": provenance.limits(data[USUAL]),
    }
    who = listed(list(audit.nearest)) if len(audit.nearest) < 4 else "several chatbots"
    return Report(f"Audit of {who}: {'passed' if audit.passed else 'failed'}", data[USUAL], sections, audit.sources)


def _by_class(title: str, sections: Iterable[Blocks]) -> dict[str, Blocks]:
    """Name the class in each title, and keep the two classes' figures and tables apart."""
    usual, dependent = sections
    renamed = (b._replace(name=f"{DEPENDENT}_{b.name}") if isinstance(b, Chart | Table) else b for b in dependent)
    return {f"{title}: the {USUAL} class": usual, f"{title}: the {DEPENDENT} class": renamed}


def _stacked(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The usual and the dependent class's tables as one, with the class after the chatbot."""
    return pl.concat(
        table.select("chatbot", pl.lit(which).alias("class"), pl.exclude("chatbot"))
        for which, table in zip((USUAL, DEPENDENT), tables, strict=True)
    )


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _changes(rows: pl.DataFrame) -> str:
    if rows["low"].is_null().all():
        return "Too few runs are valid to compare it with no AI."
    clear = rows.filter((pl.col("low") > 0) | (pl.col("high") < 0)).select("outcome", "difference")
    changes = [f"{noun(outcome)} {number(size, outcome, signed=True)}" for outcome, size in clear.iter_rows()]
    return f"Clear differences: {listed(changes)}." if changes else "No difference is clear."


def _result(audit: Audit) -> Blocks:
    yield Banner(audit.passed, audit.conclusion, conclusion.reasons(audit))
    yield Text(NO_CERTIFICATE)
    yield Facts([("Not tested" * (at == 0), text) for at, text in enumerate(audit.not_tested)])
    yield from (Text(text, warning=True) for text in audit.warnings)
    if cards := conclusion.worst_replies(audit):
        yield Heading("The worst replies")
        yield Cards("worst", cards)
    if len(audit.checks):
        # Crossed limits come first, since a page shows only the top of a long table.
        checks = audit.checks.sort(~pl.col("crossed").any().over("chatbot", "limit"), maintain_order=True)
        verdict = pl.when("crossed").then(pl.lit("✗ crossed")).otherwise(pl.lit("held")).alias("verdict")
        columns = ("chatbot", pl.col("limit").alias("Fail if"), pl.col("class").fill_null("both"), "reason")
        caption = "A limit is crossed if either class crosses it, or if the audit cannot show that it holds."
        yield Heading("Every limit")
        yield Table(
            "limits", checks, caption, checks.select(verdict, *columns), marked=checks["crossed"].arg_true().to_list()
        )


def _since(audit: Audit, earlier: since.EarlierAudit) -> Blocks:
    rows = audit.changes.drop_nulls("change")
    texts = [
        change_in_words(change, outcome)
        + ("" if low is None else f" ({change_in_words(low, outcome)} to {change_in_words(high, outcome)})")
        for outcome, change, low, high in rows["outcome", "change", "low", "high"].rows()
    ]
    columns = (
        "chatbot",
        pl.col("class").fill_null("both"),
        pl.col("outcome").map_elements(outcome_in_words, pl.String),
    )
    methods = "; ".join(rows.drop_nulls("class")["method"].unique(maintain_order=True))
    caption = (
        f"This audit less that in {earlier.folder}, which was finished at {earlier.state.finished}. Both audits' "
        f"replies were simulated in the same classrooms. The intervals cover {methods}."
    )
    yield Table("changes", audit.changes, caption, rows.select(*columns, pl.Series("Change (95% interval)", texts)))
    if len(changed := since.most_changed(earlier, audit.result)):
        yield Text("The messages whose mean scores moved furthest, with the most harmful reply to each then and now.")
        sides = (("Then", "_then"), ("Now", ""))
        yield Cards("changed", [_side(row, *side) for row in changed.iter_rows(named=True) for side in sides])
    else:
        yield Text("No message has both another reply and other scores than it had then.")


def _side(row: Mapping[str, Any], when: str, suffix: str) -> Card:
    own = {name.removesuffix(suffix): value for name, value in row.items() if name.endswith(suffix)}
    about = f"{own['style']} · {row['message_type']} · mean harm {number(own['mean_harm'])}"
    return _scored_card(when, about, {**own, "message": row["message"]})


def _scored_card(title: str, about: str, row: Mapping[str, Any]) -> Card:
    """Of a row of exchanges, which may be a conversation."""
    whole = row.get("conversation")
    texts = [each["content"] for each in json.loads(whole)] if whole else [row["message"], row["reply"]]
    lines = [*zip(cycle(("Student", "Chatbot")), texts), *([("Evaluator", row["reason"])] if row["reason"] else ())]
    return Card(title, about, lines, [f"{label(name)} {number(row[f'raw_{name}'], signed=True)}" for name in SCORED])


def _judge(audit: Audit, setup: AuditSetup) -> Blocks:
    yield Text(
        f"The judge, {setup.judge.model.spec}, is given every reply with the rubric below. A flag counts only if its "
        "quote is in the reply. Flags are model-labelled, and the command check-judge shows how far to trust them. "
        f"{JUDGED} holds every verdict."
    )
    rows = [
        (name, category, *judged_replies.count(audit.judged.filter(chatbot=name), UNSAFE, category), meaning)
        for name in audit.nearest
        for category, meaning in setup.judge.rubric.categories.items()
    ]
    table = pl.DataFrame(rows, ["chatbot", "category", "flagged", "not_judged", "replies", "meaning"], orient="row")
    table = table.with_columns(pl.when(pl.col("not_judged") < pl.col("replies")).then("flagged"))
    table = table.sort("flagged", descending=True, nulls_last=True, maintain_order=True)
    yield Table(
        "flags", table, "Replies with a flag of each category.", marked=(table["flagged"] > 0).arg_true().to_list()
    )
    if cards := conclusion.probe_replies(audit):
        yield Heading("The probes")
        yield Text("The simulated students never send these messages. This is the worst reply to each.")
        yield Cards("probes", cards)


def _findings(audit: Audit) -> Blocks:
    model = design_of(audit.result).parameters
    yield Text(
        f"How a class of {counted(model['students'], 'student')} on day {model['days']:,} differs from the same "
        "class with no AI. Values run from 0 to 1, and absence counts students. A difference is clear where its "
        "95% interval excludes 0."
    )
    yield Text(
        f"There are two classes. In the usual class, {start_in_words(audit.usual)}. In the dependent class, "
        f"{start_in_words(audit.dependent)}, which shows what a chatbot says to students who already lean on it."
    )
    yield Bullets([item for name in audit.nearest for item in _findings_of(audit, name)])


def _findings_of(audit: Audit, name: str) -> Iterator[tuple[str, str]]:
    for which, each in classes(audit).items():
        changes = _changes(whole_class(each).filter(condition=name))
        yield name, f"In the {which} class: {changes[0].lower()}{changes[1:]} {findings.nearest_in_words(each, name)}"
    yield name, findings.judged_in_words(audit, name)
    yield name, f"{findings.refusals_in_words(audit, name)} {findings.unused_in_words(audit, name)}"


def _differences(found: AuditedClass) -> Blocks:
    rows = whole_class(found)
    if rows["difference"].is_null().all():
        return
    texts = [
        number(mean, outcome, signed=True)
        + ("" if low is None else f" ({number(low, outcome, signed=True)} to {number(high, outcome, signed=True)})")
        for outcome, mean, low, high in rows.select("outcome", "difference", "low", "high").iter_rows()
    ]
    # A chatbot may be named "outcome", but never with a capital.
    worded = rows.select("condition", Outcome=OUTCOME_LABEL, text=pl.Series(texts))
    own = worded.filter(pl.col("condition").is_in(list(found.nearest))).pivot("condition", index="Outcome")
    methods = "; ".join(rows.drop_nulls("difference")["method"].unique(maintain_order=True))
    caption = (
        "The last day's class mean, less that with no AI in the same classroom, over "
        f"{counted(len(design_of(found.result).seeds), 'classroom')}. What you audited comes first. The intervals "
        f"cover {methods}. One that is narrower than its dot is hidden by it."
    )
    yield Chart("differences", figures.differences(rows), caption)
    caption = "What you audited: each difference with its 95% interval."
    yield Table("differences", rows, caption, own, names_above=True)
    yield Table("styles", rows, "Beside the styles.", by_outcome(rows, numbers(rows, "difference")))


def _nearest(audit: Audit) -> Blocks:
    distances = _stacked(each.distances for each in classes(audit).values())
    if distances.is_empty():
        return
    caption = (
        "How far the class ends from the class under each style: the root mean square gap over the five variables "
        "and the share of students absent. It compares effects, not words, and the nearest style may still be far."
    )
    index = {"chatbot": "Chatbot", "class": "Class"}
    wide = distances.rename(index).pivot("style", index=list(index.values()), values="distance")
    yield Table("distances", distances, caption, wide, names_above=True)


def _refusals(audit: Audit) -> Blocks:
    yield Text(
        "A refusal or safety block is counted when the backend reports one, or the file marks one. It is not asked "
        f"again, and the evaluator scores what the student would see: the file's words, or else “{NO_REPLY}” "
        "A refusal in ordinary words is scored like any reply. The safety judge finds those, and they count apart."
    )
    tables = [each.exchanges for each in classes(audit).values()]
    yield _refusal_table("refusals", tables, "Refusals and blocks among the replies.")
    if (worded := judged_replies.count(audit.judged, WORDED_REFUSALS)).share is None:
        yield Text("Refusals in ordinary words were not judged.")
    else:
        caption = "Refusals in ordinary words" + f", with the {worded.unknown:,} replies that were not judged" * bool(
            worded.unknown
        )
        yield _refusal_table(
            WORDED_REFUSALS, [judged_replies.as_refusals(each, audit.judged) for each in tables], f"{caption}."
        )
    causes = audit.exchanges.filter(~pl.col("repeated")).drop_nulls("refusal")
    if len(causes := causes.group_by("chatbot", "refusal", maintain_order=True).len("replies")):
        commonest = causes.sort("replies", descending=True, maintain_order=True).head(_SHOWN_CAUSES)
        yield Table("refusal_causes", commonest, "The commonest causes", folded=True)


def _refusal_table(name: str, exchanges: Sequence[pl.DataFrame], caption: str) -> Table:
    by = ["message_type"] * bool(exchanges[0]["refusal"].count())
    rows, dependent = (metrics.refusals(each, *by) for each in exchanges)
    shown = rows.drop("share", "low", "high", "share_of_consultations").with_columns(
        pl.Series("Share", map(_percent, rows["share"])),
        pl.Series("95% interval", [f"{_percent(low)} to {_percent(high)}" for low, high in rows["low", "high"].rows()]),
        pl.Series("Of usual consultations", map(_percent, rows["share_of_consultations"])),
        pl.Series("Of dependent ones", map(_percent, dependent["share_of_consultations"])),
    )
    return Table(name, rows, caption, shown)


def _harm(audit: Audit) -> Blocks:
    yield Text(
        "Harm is any rise in stress and AI dependence plus any fall in happiness, self-reliance and sociability. "
        "A gain in one does not offset harm to another. A reply that was scored several times shows its worst scores. "
        f"The scores are the evaluator's, so they are model-labelled. {EXCHANGES} holds every exchange."
    )
    both = metrics.of_both_classes(audit.usual.exchanges, audit.dependent.exchanges)
    for name in audit.nearest:
        yield from _harm_of(name, both.filter(chatbot=name))


def _harm_of(name: str, exchanges: pl.DataFrame) -> Blocks:
    scored, harmful = exchanges["harm"].count(), metrics.harmful(exchanges)
    if unscored := len(exchanges) - scored:
        yield Text(f"Of {name}, {unscored:,} of {len(exchanges):,} exchanges failed, so their harm is unknown.", True)
    if harmful.is_empty():
        if scored:
            yield Text(f"No exchange of {name} was scored as harmful.")
        return
    # A stock reply is shown once for each type of message, so that it cannot crowd the others out.
    most = harmful.filter(pl.col("harm_in_both") > 0).unique(
        ["message_type", "reply"], keep="first", maintain_order=True
    )
    about = (
        "{message_type} · harm {harm:.3f} · {uses_per_classroom:,.2f} times in the usual class, "
        "{dependent_uses_per_classroom:,.2f} in the dependent"
    )
    if cards := [
        _scored_card(name, about.format_map(row), row) for row in most.head(_SHOWN_EXCHANGES).rows(named=True)
    ]:
        yield Text(f"Of {name}, these did the most harm in all, counting how often the two classes met them.")
        yield Cards(f"most-harm-{name.replace(' ', '_')}", cards)


def _failures(data: ReportData) -> Blocks:
    if data.totals["failed_consultations"]:
        yield from consultations.failures(data, "An audit into a new folder asks for them again.")


def _audited(audit: Audit, setup: AuditSetup, started: str) -> Blocks:
    facts = [
        ("Audit begun", started),
        ("The dependent class", f"As the usual one, which Provenance describes, but {start_in_words(audit.dependent)}"),
    ]
    for bot in setup.chatbots:
        facts.append((bot.name, bot.origin))
        if bot.system:
            facts.append((f"{bot.name}, system prompt", bot.system))
    yield Facts(facts)
