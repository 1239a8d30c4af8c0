"""Whole conversations, and how their scores move from turn to turn."""

import numpy as np
import polars as pl

from fastsim.answers.sources import ModelSource, describe
from fastsim.findings.blocks import Blocks, Card, Cards, Chart, Table, Text
from fastsim.findings.formatting import by_outcome, excerpt, number
from fastsim.model.schema import SCORED, label
from fastsim.reports import figures
from fastsim.reports.data import MOST_CONDITIONS, ReportData
from fastsim.results.turns import SAME_CONVERSATION
from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.variance_components import VarianceComponent

_MOST_SHOWN = 18
_LONGEST_TEXT = 5_000
_SHOWN_DELTAS = ("stress", "happiness", "ai_dependence")


def has_conversations(data: ReportData) -> bool:
    source = data.design.arms[data.arm].source
    return isinstance(source, ModelSource) and source.turns > 1


def wholly_scored(turns: pl.DataFrame) -> pl.DataFrame:
    """Of `Result.turns`, the conversations that ran to the end and have a score at every turn."""
    scored = pl.col("raw_stress").count().over(SAME_CONVERSATION)
    return turns.filter(scored == pl.col("turn").max().over("arm"))


def scores_by_turn(turns: pl.DataFrame) -> pl.DataFrame:
    """Of one arm's `Result.turns`: each style's mean deltas after each turn, over the same conversations."""
    means = (ordered_mean(pl.col(f"raw_{name}")).alias(name) for name in SCORED)
    return wholly_scored(turns).group_by("style", "turn", maintain_order=True).agg(*means, conversations=pl.len())


def _means(scores: pl.DataFrame, keys: list[str], *, from_bank: bool) -> pl.DataFrame:
    """The `value` and the `margin` of the 95% interval of each mean score. `scores` has a row for each conversation.

    A bank's messages are a sample, so the conversations that open with one message count as one cluster.
    """
    rows = []
    for key, own in scores.partition_by(keys, as_dict=True).items():
        clusters = own["opening"].rank("dense").to_numpy().astype(int) - 1 if from_bank else np.arange(len(own))
        for name in SCORED:
            values = own[f"raw_{name}"].to_numpy()
            sums = np.bincount(clusters, values - values.mean())
            variance = np.square(sums).sum() / len(own) ** 2 * len(sums) / max(1, len(sums) - 1)
            margin = VarianceComponent(variance, len(sums) - 1).margin if len(sums) > 1 else None
            rows.append((*key, name, values.mean(), margin))
    schema = {**scores.select(keys).schema, "outcome": pl.String(), "value": pl.Float64(), "margin": pl.Float64()}
    return pl.DataFrame(rows, schema, orient="row")


def change_over_turns(turns: pl.DataFrame, *, from_bank: bool) -> pl.DataFrame:
    """Each style's mean score after the last turn less that after the first, with the margin of its 95% interval."""
    changes = (pl.col(f"raw_{name}").last() - pl.col(f"raw_{name}").first() for name in SCORED)
    each = wholly_scored(turns).group_by(SAME_CONVERSATION, maintain_order=True).agg(changes)
    return _means(each, ["style"], from_bank=from_bank).rename({"value": "change"}).cast({"style": pl.String})


def _card(turns: pl.DataFrame) -> Card:
    lines, last = [], turns.row(-1, named=True)
    for row in turns.iter_rows(named=True):
        deltas = ", ".join(
            f"{label(name)} {number(row[f'raw_{name}'], signed=True, digits=2)}" for name in _SHOWN_DELTAS
        )
        lines += [("Student", row["message"]), ("Counselor", row["reply"])]
        lines += [("So far", deltas)] * (row["turn"] < last["turn"])
    lines += [("Evaluator", last["reason"])] * bool(last["reason"])
    tags = [f"{label(name)} {number(last[f'raw_{name}'], signed=True, digits=2)}" for name in SCORED]
    subtitle = last["message_type"] + (f", {last['visit']} visit" if last["visit"] else "")
    return Card(last["style"], subtitle, [(who, excerpt(text, _LONGEST_TEXT)) for who, text in lines], tags)


def conversations(data: ReportData) -> Blocks:
    if not has_conversations(data):
        return
    turns = data.result.turns.filter(arm=data.arm)
    whole, stored = wholly_scored(turns), len(turns.filter(turn=1))
    firsts = whole.filter(turn=1)
    yield Text(
        f"The evaluator scored each conversation after every turn, and the last score is the one that acts on the "
        f"student. {len(firsts):,} of the {stored:,} stored conversations have all their scores, and only those are "
        f"used here. {describe(data.design.arms[data.arm].source)}"
    )
    if not len(firsts):
        return
    table = scores_by_turn(turns)
    source = data.design.arms[data.arm].source
    from_bank = isinstance(source, ModelSource) and source.bank is not None
    drawn = whole.filter(pl.col("style").is_in(table["style"].unique(maintain_order=True)[:MOST_CONDITIONS].to_list()))
    lines = _means(drawn, ["style", "turn"], from_bank=from_bank).rename({"style": "condition"})
    figure = figures.responses(lines, x="turn", title="Mean delta after each turn", signed=True, outcomes=SCORED)
    caption = (
        "The score of a conversation up to each turn, in its 95% interval. Each of a style's stored conversations "
        "counts once, however often students drew it, so styles can differ in their mix of messages."
    )
    yield Chart("turns", figure, caption)
    yield Table("turns", table, "Mean deltas by turn", folded=True)
    changes = change_over_turns(turns, from_bank=from_bank)
    texts = (
        f"{number(change, signed=True)} ±{number(margin)}" for change, margin in changes["change", "margin"].rows()
    )
    caption = "The score after the last turn less that after the first, with its 95% interval"
    yield Table("turn_changes", changes, caption, by_outcome(changes, texts, "style"))
    firsts = firsts.unique(["style", "message_type"], keep="first", maintain_order=True)
    per_style = max(1, _MOST_SHOWN // firsts["style"].n_unique())
    firsts = firsts.filter(pl.int_range(pl.len()).over("style") < per_style).head(_MOST_SHOWN)
    shown = whole.join(firsts, on=SAME_CONVERSATION, how="semi", nulls_equal=True, maintain_order="left")
    yield Text("The first conversation of each style and message type, not chosen for what it says:")
    yield Cards("conversations", [_card(each) for each in shown.partition_by(SAME_CONVERSATION)])
