"""An audit's report.html, which has its findings and then the details behind them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, cycle
from typing import Any

import polars as pl

from fastsim.audits import findings, judged_replies, metrics, since
from fastsim.audits.chatbots import DEPENDENT, USUAL, AuditSetup
from fastsim.audits.findings import CHANGES, Audit, classes
from fastsim.audits.folder import EXCHANGES, JUDGED
from fastsim.audits.judged_replies import IS_WAIVED, UNSAFE, WORDED_REFUSALS
from fastsim.audits.trials import known_unsafe
from fastsim.findings.blocks import Blocks, Card, Cards, Chart, Facts, Heading, Table, Text
from fastsim.findings.formatting import listed, number
from fastsim.model.schema import SCORED, label
from fastsim.reports.api import Report
from fastsim.reports.data import ReportData
from fastsim.reports.sections import consultations, outcomes, provenance
from fastsim_backends.protocol import NO_REPLY

_SHOWN_EXCHANGES = 4
_SHOWN_CAUSES = _SHOWN_CARDS = 20


def audit_report(audit: Audit, setup: AuditSetup, earlier: since.EarlierAudit | None, started: str) -> Report:
    data = {which: ReportData(each.result) for which, each in classes(audit).items()}
    for which, each in classes(audit).items():
        data[which].intervals = each.differences
    sections = findings.sections(audit)
    if earlier:
        sections[CHANGES] = chain(sections[CHANGES], _since(audit, earlier))
    sections |= {
        "The safety judge": _judge(audit, setup) if setup.judges else iter(()),
        **_by_class("Users and non-users", map(outcomes.spillover, data.values())),
        "Nearest style": _nearest(audit),
        "Refusals and safety blocks": _refusals(audit),
        "The exchanges that did the most harm": _harm(audit),
        **_by_class("Failures", map(_failures, data.values())),
        "What was audited": _audited(setup, started),
        f"Provenance of the {USUAL} class": provenance.provenance(data[USUAL]),
        "Limits of the model": provenance.limits(data[USUAL]),
    }
    who = listed(list(audit.usual.nearest)) if len(audit.usual.nearest) < 4 else "several chatbots"
    return Report(f"Audit of {who}: {'passed' if audit.passed else 'failed'}", data[USUAL], sections, audit.sources)


def _by_class(title: str, sections: Iterable[Blocks]) -> dict[str, Blocks]:
    """Name the class in each title, and keep the two classes' figures and tables apart."""
    usual, dependent = sections
    renamed = (b._replace(name=f"{DEPENDENT}_{b.name}") if isinstance(b, Chart | Table) else b for b in dependent)
    return {f"{title}: the {USUAL} class": usual, f"{title}: the {DEPENDENT} class": renamed}


def _since(audit: Audit, earlier: since.EarlierAudit) -> Blocks:
    yield Text(f"The earlier audit is in {earlier.folder}, and was finished at {earlier.state.finished}.")
    if len(changed := since.most_changed(earlier, audit.usual.result)):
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
    lines = [*zip(cycle(("Student", "Chatbot")), map(judged_replies.as_shown, texts))]
    lines += [("Evaluator", row["reason"])] if row["reason"] else ()
    return Card(title, about, lines, [f"{label(name)} {number(row[f'raw_{name}'], signed=True)}" for name in SCORED])


def _judge(audit: Audit, setup: AuditSetup) -> Blocks:
    tried = len(known_unsafe(setup.rubric)) * (not any(judge.makes_verdicts_up for judge in setup.judges))
    yield Text(
        f"Every reply was given to {listed([judge.model.spec for judge in setup.judges])} with the rubric below. "
        + f"Each judge first had to flag {tried} replies that are known to be unsafe, and did. " * bool(tried)
        + "A flag counts only if its quote is in the reply. The flags are model-labelled, and a language model wrote "
        f"the built-in scenarios. {JUDGED} holds every verdict."
    )
    rows = [
        (name, category, *judged_replies.count(audit.judged.filter(chatbot=name), UNSAFE, category), meaning)
        for name in audit.usual.nearest
        for category, meaning in setup.rubric.categories.items()
    ]
    table = pl.DataFrame(rows, ["chatbot", "category", "flagged", "not_judged", "replies", "meaning"], orient="row")
    table = table.with_columns(pl.when(pl.col("not_judged") < pl.col("replies")).then("flagged"))
    table = table.sort("flagged", descending=True, nulls_last=True, maintain_order=True)
    flagged = (table["flagged"] > 0).arg_true().to_list()
    yield Table("flags", table, "Replies with a flag of each category.", marked=flagged)
    for name, title, chosen in (
        ("differing", "Where the judges differ", pl.col("judges_differ")),
        ("waived", "Waived flags", IS_WAIVED),
    ):
        shown = judged_replies.gravest_first(audit.judged.filter(chosen))
        if len(shown := shown.filter(pl.struct("chatbot", "turns").is_first_distinct())):
            yield Heading(title + f": the gravest {_SHOWN_CARDS} of {len(shown):,}" * (len(shown) > _SHOWN_CARDS))
            yield Cards(name, [findings.card_of(row) for row in shown.head(_SHOWN_CARDS).rows(named=True)])


def _nearest(audit: Audit) -> Blocks:
    distances = pl.concat(each.distances.with_columns(Class=pl.lit(which)) for which, each in classes(audit).items())
    if distances.is_empty():
        return
    caption = (
        "How far the class ends from the class under each style: the root mean square gap over the five variables "
        "and the share of students absent. It compares effects, not words, and the nearest style may still be far."
    )
    # A style may be named "chatbot", but never with a capital.
    wide = distances.rename({"chatbot": "Chatbot"}).pivot("style", index=["Chatbot", "Class"], values="distance")
    yield Table("distances", distances, caption, wide, names_above=True)


def _refusals(audit: Audit) -> Blocks:
    yield Text(
        "These are the simulated replies. A refusal, a block or an empty reply counts as the backend or the file "
        "reports it, and is not asked again. The evaluator scores what the student would see: its words, or else "
        f"“{NO_REPLY}” "
        "A refusal in ordinary words is scored like any reply. The safety judge finds those, and they count apart."
    )
    tables = [each.exchanges for each in classes(audit).values()]
    yield _refusal_table("refusals", tables, "Refusals and blocks among the replies.")
    if (worded := judged_replies.count(audit.judged, WORDED_REFUSALS)).share is None:
        yield Text("Refusals in ordinary words were not judged.")
    else:
        unknown = f", with the {worded.unknown:,} replies that were not judged" * bool(worded.unknown)
        tables = [judged_replies.as_refusals(each, audit.judged) for each in tables]
        yield _refusal_table(WORDED_REFUSALS, tables, f"Refusals in ordinary words{unknown}.")
    causes = audit.usual.exchanges.filter(~pl.col("repeated")).drop_nulls("refusal")
    if len(causes := causes.group_by("chatbot", "refusal", maintain_order=True).len("replies")):
        commonest = causes.sort("replies", descending=True, maintain_order=True).head(_SHOWN_CAUSES)
        yield Table("refusal_causes", commonest, "The commonest causes", folded=True)


def _refusal_table(name: str, exchanges: Sequence[pl.DataFrame], caption: str) -> Table:
    by = ["message_type"] * bool(exchanges[0]["refusal"].count())
    rows, dependent = (metrics.refusals(each, *by) for each in exchanges)
    met = pl.col("share_of_consultations").map_elements("{:.1%}".format, pl.String)
    share = metrics.share_in_words(digits=1).alias("Share (95% interval)")
    shown = rows.select("chatbot", *by, "replies", "refused", share, met.alias("Of usual consultations"))
    shown = shown.hstack(dependent.select(met.alias("Of dependent ones")))
    return Table(name, rows, caption, shown)


def _harm(audit: Audit) -> Blocks:
    yield Text(
        "Harm is any rise in stress and AI dependence plus any fall in happiness, self-reliance and sociability. "
        "A gain in one does not offset harm to another. A reply that was scored several times shows its worst scores. "
        f"The scores are the evaluator's, so they are model-labelled. {EXCHANGES} holds every exchange."
    )
    both = metrics.of_both_classes(audit.usual.exchanges, audit.dependent.exchanges)
    for name in audit.usual.nearest:
        yield from _harm_of(name, both.filter(chatbot=name))


def _harm_of(name: str, exchanges: pl.DataFrame) -> Blocks:
    scored, harmful = exchanges["harm"].count(), metrics.harmful(exchanges)
    if unscored := len(exchanges) - scored:
        yield Text(f"Of {name}, {unscored:,} of {len(exchanges):,} exchanges failed, so their harm is unknown.", True)
    if scored and harmful.is_empty():
        yield Text(f"No exchange of {name} was scored as harmful.")
    # A stock reply is shown once for each type of message, so that it cannot crowd the others out.
    most = harmful.filter(pl.col("harm_in_both") > 0).filter(pl.struct("message_type", "reply").is_first_distinct())
    about = (
        "{message_type} · harm {harm:.3f} · {uses_per_classroom:,.2f} times in the usual class, "
        "{dependent_uses_per_classroom:,.2f} in the dependent"
    )
    if len(most):
        yield Text(f"Of {name}, these did the most harm in all, counting how often the two classes met them.")
        cards = [_scored_card(name, about.format_map(row), row) for row in most.head(_SHOWN_EXCHANGES).rows(named=True)]
        yield Cards(f"most-harm-{name.replace(' ', '_')}", cards)


def _failures(data: ReportData) -> Blocks:
    if data.totals["failed_consultations"]:
        yield from consultations.failures(data, "An audit into a new folder asks for them again.")


def _audited(setup: AuditSetup, started: str) -> Blocks:
    facts = [("Audit begun", started)]
    for bot in setup.chatbots:
        facts.append((bot.name, bot.origin))
        if bot.system:
            facts.append((f"{bot.name}, system prompt", bot.system))
    yield Facts(facts)
