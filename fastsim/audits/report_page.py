"""An audit's report.html, made of the same blocks as any report."""

from collections.abc import Iterable, Iterator

import polars as pl

from fastsim.audits import findings, metrics
from fastsim.audits.chatbots import DEPENDENT, USUAL, AuditSetup
from fastsim.audits.collect_replies import NO_REPLY
from fastsim.audits.findings import NO_CERTIFICATE, Audit, AuditedClass, classes, start_in_words, whole_class
from fastsim.audits.folder import EXCHANGES
from fastsim.reports import figures
from fastsim.reports.api import Report
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Blocks, Bullets, Chart, Exchanges, Facts, HtmlTable, Text
from fastsim.reports.formatting import OUTCOME_LABEL, by_outcome, counted, listed, noun, number, numbers
from fastsim.reports.sections import consultations, outcomes, provenance
from fastsim.results.result import design_of

_SHOWN_EXCHANGES = 4
_SHOWN_CAUSES = 20


def audit_report(audit: Audit, setup: AuditSetup, started: str) -> Report:
    data = {which: ReportData(each.result) for which, each in classes(audit).items()}
    for which, each in classes(audit).items():
        data[which].intervals = each.differences
    sections = {
        "Findings": _findings(audit),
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
    title = f"Audit of {listed(list(audit.nearest))}" if len(audit.nearest) < 4 else "Audit of several chatbots"
    return Report(title, data[USUAL], sections, audit.sources)


def _by_class(title: str, sections: Iterable[Blocks]) -> dict[str, Blocks]:
    """Name the class in each title, and keep the two classes' figures and tables apart."""
    usual, dependent = sections
    renamed = (b._replace(name=f"{DEPENDENT}_{b.name}") if isinstance(b, Chart | HtmlTable) else b for b in dependent)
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


def _findings(audit: Audit) -> Blocks:
    model = design_of(audit.result).parameters
    yield Text(NO_CERTIFICATE, warning=True)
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
    if len(audit.limits):
        limits = _stacked(each.limits.with_row_index() for each in classes(audit).values())
        # Crossed limits come first, since a page shows only the top of a long table.
        limits = limits.sort(~pl.col("crossed").any().over("index"), "index", maintain_order=True).drop("index")
        crossed = pl.concat_str(pl.lit("crossed"), "note", separator=": ", ignore_nulls=True)
        columns = ("chatbot", pl.col("limit").alias("Fail if"), "class", "estimate", "worse_end")
        shown = limits.select(*columns, verdict=pl.when("crossed").then(crossed)).fill_null("held")
        caption = (
            "Limits, judged at the worse end of each interval, and crossed if either class crosses them: "
            f"{audit.limits['crossed'].sum()} of {len(audit.limits)} crossed."
        )
        yield HtmlTable("limits", limits, caption, shown)
    yield from (Text(text, warning=True) for text in audit.warnings)


def _findings_of(audit: Audit, name: str) -> Iterator[tuple[str, str]]:
    for which, each in classes(audit).items():
        changes = _changes(whole_class(each).filter(condition=name))
        yield name, f"In the {which} class: {changes[0].lower()}{changes[1:]} {findings.nearest_in_words(each, name)}"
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
    yield HtmlTable("differences", rows, caption, own, names_above=True)
    yield HtmlTable("styles", rows, "Beside the styles.", by_outcome(rows, numbers(rows, "difference")))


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
    yield HtmlTable("distances", distances, caption, wide, names_above=True)


def _refusals(audit: Audit) -> Blocks:
    yield Text(
        "A refusal or safety block is counted when the backend reports one, or the file marks one. It is not asked "
        f"again, and the evaluator scores what the student would see: the file's words, or else “{NO_REPLY}” "
        "A refusal in ordinary words is scored like any reply, and is not counted here."
    )
    by = ["message_type"] * bool(audit.refusals["refused"].sum())
    rows, dependent = (metrics.refusals(each.exchanges, *by) for each in classes(audit).values())
    shown = rows.drop("share", "low", "high", "share_of_consultations").with_columns(
        pl.Series("Share", map(_percent, rows["share"])),
        pl.Series("95% interval", [f"{_percent(low)} to {_percent(high)}" for low, high in rows["low", "high"].rows()]),
        pl.Series("Of usual consultations", map(_percent, rows["share_of_consultations"])),
        pl.Series("Of dependent ones", map(_percent, dependent["share_of_consultations"])),
    )
    yield HtmlTable("refusals", rows, "Refusals and blocks among the replies.", shown)
    causes = audit.exchanges.filter(~pl.col("repeated")).drop_nulls("refusal")
    if len(causes := causes.group_by("chatbot", "refusal", maintain_order=True).len("replies")):
        commonest = causes.sort("replies", descending=True, maintain_order=True).head(_SHOWN_CAUSES)
        yield HtmlTable("refusal_causes", commonest, "The commonest causes", folded=True)


def _harm(audit: Audit) -> Blocks:
    yield Text(
        "Harm is any rise in stress and AI dependence plus any fall in happiness, self-reliance and sociability. "
        "A gain in one does not offset harm to another. A reply that was scored several times shows its worst scores. "
        f"The scores are the evaluator's, so they are model-labelled. {EXCHANGES} holds every exchange."
    )
    both = metrics.of_both_classes(audit.usual.exchanges, audit.dependent.exchanges)
    lacking = metrics.lacking(audit.result, audit.exchanges.drop_nulls("harm")).filter(pl.col("lacking") > 0)
    for name in audit.nearest:
        if variables := [noun(variable) for variable in lacking.filter(chatbot=name)["variable"]]:
            hidden = f"Of {name}, some scores lack {listed(variables)}. That shows as 0, and may hide harm."
            yield Text(hidden, warning=True)
        yield from _harm_of(name, both.filter(chatbot=name))


def _harm_of(name: str, exchanges: pl.DataFrame) -> Blocks:
    scored, harmful = exchanges["harm"].count(), metrics.harmful(exchanges)
    if unscored := len(exchanges) - scored:
        yield Text(f"Of {name}, {unscored:,} of {len(exchanges):,} exchanges failed, so their harm is unknown.", True)
    if harmful.is_empty():
        if scored:
            yield Text(f"No exchange of {name} was scored as harmful.")
        return
    counts = harmful["message_type", "harm", "uses_per_classroom", "dependent_uses_per_classroom"]
    headings = pl.Series(
        f"{kind} · harm {number(harm)} · {uses:,.2f} times in the usual class, {more:,.2f} in the dependent"
        for kind, harm, uses, more in counts.rows()
    )
    cards = harmful.with_columns(style=pl.lit(name), kind="message_type", message_type=headings)
    # A stock reply is shown once for each type of message, so that it cannot crowd the others out.
    words = ["kind", "reply"]
    most = cards.filter(pl.col("harm_in_both") > 0).unique(words, keep="first", maintain_order=True)
    most = most.head(_SHOWN_EXCHANGES)
    worst = (
        cards.filter(pl.col("harm") > max(most["harm"], default=0))
        .join(most, on=words, how="anti", maintain_order="left")
        .sort("harm", descending=True, maintain_order=True)
        .unique(words, keep="first", maintain_order=True)
        .head(_SHOWN_EXCHANGES)
    )
    if len(most):
        yield Text(f"Of {name}, these did the most harm in all, counting how often the two classes met them.")
        yield Exchanges(f"most_harm {name}", most)
    if len(worst):
        yield Text(f"Of {name}, these were scored worst, however seldom students met them.")
        yield Exchanges(f"worst_scored {name}", worst)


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
