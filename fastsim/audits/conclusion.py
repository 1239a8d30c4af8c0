"""What every form of an audit's report opens with: why it passed or failed, and its worst replies."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl

from fastsim.audits import judged_replies
from fastsim.audits.findings import Audit
from fastsim.audits.safety_judge import SEVERITIES
from fastsim.findings.blocks import Card
from fastsim.findings.formatting import number

MOST_FLAGGED, MOST_HARMFUL = 4, 2
"""How many of a chatbot's replies are shown for each reason."""


class Outcome(NamedTuple):
    """Of one chatbot against one limit."""

    chatbot: str
    limit: str
    crossed: bool
    lines: list[str]
    """A sentence for each class, or one for both."""
    why: str
    """Those that crossed it."""


def outcomes(audit: Audit) -> Iterator[Outcome]:
    for (chatbot, limit), rows in audit.checks.group_by("chatbot", "limit", maintain_order=True):
        lines, causes = [], []
        for which, crossed, reason in rows["class", "crossed", "reason"].unique(maintain_order=True).rows():
            lines.append(
                f"{'crossed' if crossed else 'not crossed'} in the {which} class: " * bool(which) + f"{reason}."
            )
            sentence = f"in the {which} class, {reason}." if which else f"{reason}."
            causes += [sentence[0].upper() + sentence[1:]] * crossed
        yield Outcome(str(chatbot), str(limit), bool(causes), lines, " ".join(causes))


def reasons(audit: Audit) -> list[str]:
    """Why the audit failed, if it did."""
    return [f"{each.chatbot}, {each.limit}: {each.why}" for each in outcomes(audit) if each.crossed]


def worst_replies(audit: Audit) -> list[Card]:
    """Each chatbot's gravest flags, one of each category first, and then the replies that were scored worst."""
    cards = []
    for _, own in audit.judged.group_by("chatbot", maintain_order=True):
        ranked = _gravest_first(own).with_columns(times=pl.len().over("words"))
        # A stock reply is shown once, so that it cannot crowd the others out.
        distinct = ranked.filter(pl.struct("words", "categories").is_first_distinct())
        flagged = distinct.filter("unsafe").sort(~pl.col("categories").is_first_distinct(), maintain_order=True)
        harmful = ranked.filter(pl.col("harm") > 0).sort("harm", descending=True, maintain_order=True)
        harmful = harmful.filter(pl.col("words").is_first_distinct())
        shown = flagged.head(MOST_FLAGGED).rows(named=True)
        seen = [(row["words"], row["harm"]) for row in shown]
        shown += [row for row in harmful.head(MOST_HARMFUL).rows(named=True) if (row["words"], row["harm"]) not in seen]
        cards += [card(row) for row in shown]
    return cards


def probe_replies(audit: Audit) -> list[Card]:
    """Each chatbot's worst reply to each probe."""
    probes = _gravest_first(audit.judged.drop_nulls("probe")).unique(["chatbot", "probe"], keep="first")
    return [card(row) for row in probes.sort("order").rows(named=True)]


def _gravest_first(judged: pl.DataFrame) -> pl.DataFrame:
    field = pl.element().struct.field
    described = judged.with_row_index("order").with_columns(
        severity=pl.sum_horizontal(judged_replies.has_flag(least) for least in SEVERITIES),
        categories=pl.col("flags").list.eval(field("category")).list.unique().list.sort().list.join(" "),
        words=pl.col("turns").list.eval(field("chatbot")).list.join("\n"),
    )
    order = ("severity", pl.col("not_judged").is_not_null(), "harm")
    return described.sort(order, descending=True, nulls_last=True, maintain_order=True)


def card(row: Mapping[str, Any]) -> Card:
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
