"""What the counselors said, how it was scored from turn to turn, and what failed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fastsim.answers.sources import AnswerSource, ModelSource, describe
from fastsim.findings.blocks import Blocks, Card, Cards, Chart, Facts, Table, Text
from fastsim.findings.formatting import by_outcome, excerpt, number, with_margin
from fastsim.model.schema import label
from fastsim.reports import figures
from fastsim.reports.data import MOST_CONDITIONS, ReportData
from fastsim.reports.theme import WIDTH
from fastsim.results.tables import SAME_CONVERSATION, scored_in
from fastsim.results.validity import WHY_NOT_VALID
from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.variance_components import VarianceComponent

_MOST_SHOWN = 18
_LONGEST_TEXT, _LONGEST_SAMPLE = 5_000, 700
TURNS_CAPTION = (
    "The score of a conversation up to each turn, in its 95% interval. Each of a style's stored conversations "
    "counts once, however often students drew it, so styles can differ in their mix of messages."
)
_SHOWN_DELTAS = ("stress", "happiness", "ai_dependence")
_ROUNDING = 1e-9


def deltas(data: ReportData) -> Blocks:
    kept = ("condition", "seed", "message_type", "^(raw|applied)_.*$")
    sample = data.sample("consultations", 1000, lambda rows: rows.drop_nulls("raw_stress").select(kept))
    if sample is None:
        return
    scale = data.parameters["evaluator_scale"]
    scored = scored_in(sample.rows.columns)
    factors = {name: scale * data.parameters.get(f"evaluator_scale_{name}", 1) for name in scored}
    lost = {name: (pl.col(f"applied_{name}") - factors[name] * pl.col(f"raw_{name}")).abs() for name in scored}
    table = sample.rows.group_by("condition", "message_type", maintain_order=True).agg(
        pl.len().alias("consultations"),
        *(ordered_mean(pl.col(f"raw_{name}")).alias(name) for name in scored),
        *((lost[name] > _ROUNDING).mean().alias(f"clipped_{name}") for name in scored),
    )
    table = data.ordered(table.sort("message_type"))
    caption = (
        f"What a consultation was scored as doing to the student, before the evaluator_scale of {scale:g}, and how "
        f"often the limits 0 and 1 cut the update short. Rows are styles and message types. {sample.note}"
    )
    yield Chart("deltas", figures.delta_map(table), caption)
    yield Table("deltas", table, "Deltas and counts of consultations", table.drop("^clipped_.*$"), folded=True)


def _first_of_each(rows: pl.DataFrame) -> pl.DataFrame:
    """The first row of each style and message type, as far as there is room."""
    firsts = rows.unique(["style", "message_type"], keep="first", maintain_order=True)
    per_style = max(1, _MOST_SHOWN // firsts["style"].n_unique())
    return firsts.filter(pl.int_range(pl.len()).over("style") < per_style).head(_MOST_SHOWN)


def exchanges(data: ReportData) -> Blocks:
    # A table of deltas has no words, so those of its second opinion are shown.
    with_words = (name for name in (data.arm, *data.scorers) if isinstance(data.design.arms[name].source, ModelSource))
    if (arm := next(with_words, None)) is None or has_conversations(source := data.design.arms[arm].source):
        return
    scored = data.result.exchanges.filter(pl.col("failure").is_null(), arm=arm)
    if not len(scored):
        return
    shown = _first_of_each(scored)
    yield Text(
        f"The first stored exchange of each style and message type: {len(shown)} of {len(scored):,}, "
        f"not chosen for what they say.{f' They are of the arm {arm}.' * (arm != data.arm)} {describe(source)}"
    )
    yield Cards("exchanges", [_card([row], digits=3) for row in shown.iter_rows(named=True)], shown)


def has_conversations(source: AnswerSource) -> bool:
    return isinstance(source, ModelSource) and source.turns > 1


def _has_bank(source: AnswerSource) -> bool:
    return isinstance(source, ModelSource) and source.bank is not None


def wholly_scored(turns: pl.DataFrame) -> pl.DataFrame:
    """Of `Result.turns`, the conversations that ran to the end and have a score at every turn."""
    scored = pl.col("raw_stress").count().over(SAME_CONVERSATION)
    return turns.filter(scored == pl.col("turn").max().over("arm"))


def scores_by_turn(turns: pl.DataFrame) -> pl.DataFrame:
    """Of one arm's `Result.turns`: each style's mean deltas after each turn, over the same conversations."""
    means = (ordered_mean(pl.col(f"raw_{name}")).alias(name) for name in scored_in(turns.columns))
    return wholly_scored(turns).group_by("style", "turn", maintain_order=True).agg(*means, conversations=pl.len())


def _means(scores: pl.DataFrame, keys: list[str], *, from_bank: bool) -> pl.DataFrame:
    """The `value` and the `margin` of the 95% interval of each mean score. `scores` has a row for each conversation.

    A bank's messages are a sample, so the conversations that open with one message count as one cluster.
    """
    rows = []
    for key, own in scores.partition_by(keys, as_dict=True).items():
        clusters = own["opening"].rank("dense").to_numpy().astype(int) - 1 if from_bank else np.arange(len(own))
        for name in scored_in(scores.columns):
            values = own[f"raw_{name}"].to_numpy()
            sums = np.bincount(clusters, values - values.mean())
            variance = np.square(sums).sum() / len(own) ** 2 * len(sums) / max(1, len(sums) - 1)
            margin = VarianceComponent(variance, len(sums) - 1).margin if len(sums) > 1 else None
            rows.append((*key, name, values.mean(), margin))
    schema = {**scores.select(keys).schema, "outcome": pl.String(), "value": pl.Float64(), "margin": pl.Float64()}
    return pl.DataFrame(rows, schema, orient="row")


def change_over_turns(turns: pl.DataFrame, *, from_bank: bool) -> pl.DataFrame:
    """Each style's mean score after the last turn less that after the first, with the margin of its 95% interval."""
    changes = (pl.col(f"raw_{name}").last() - pl.col(f"raw_{name}").first() for name in scored_in(turns.columns))
    each = wholly_scored(turns).group_by(SAME_CONVERSATION, maintain_order=True).agg(changes)
    return _means(each, ["style"], from_bank=from_bank).rename({"value": "change"}).cast({"style": pl.String})


def _card(turns: Sequence[Mapping[str, Any]], *, digits: int = 2) -> Card:
    """Of the rows of a conversation in `Result.turns`, or of one row of `Result.exchanges`."""

    def scores(row: Mapping[str, Any], names: Sequence[str]) -> list[str]:
        return [f"{label(name)} {number(row[f'raw_{name}'], signed=True, digits=digits)}" for name in names]

    lines, last = [], turns[-1]
    for row in turns:
        lines += [("Student", row["message"]), ("Counselor", row["reply"])]
        lines += [("Evaluator", row["reason"]) if row is last else ("So far", ", ".join(scores(row, _SHOWN_DELTAS)))]
    subtitle = last["message_type"] + (f", {last['visit']} visit" if last.get("visit") else "")
    most = _LONGEST_TEXT if len(turns) > 1 else _LONGEST_SAMPLE
    return Card(
        last["style"],
        subtitle,
        [(who, excerpt(text, most)) for who, text in lines if text],
        scores(last, scored_in(last)),
    )


def turn_figure(turns: pl.DataFrame, source: AnswerSource, *, width: float = WIDTH) -> Figure:
    """Of one arm's `Result.turns`. TURNS_CAPTION describes it."""
    whole = wholly_scored(turns)
    drawn = whole.filter(pl.col("style").is_in(whole["style"].unique(maintain_order=True)[:MOST_CONDITIONS].to_list()))
    lines = _means(drawn, ["style", "turn"], from_bank=_has_bank(source)).rename({"style": "condition"})
    title = "Mean delta after each turn"
    return figures.responses(lines, x="turn", title=title, signed=True, outcomes=scored_in(turns.columns), width=width)


def turns_used(turns: pl.DataFrame) -> str:
    whole, stored = (len(rows.filter(turn=1)) for rows in (wholly_scored(turns), turns))
    return (
        "The evaluator scored each conversation after every turn, and only the last score acts on the student. "
        f"{whole:,} of the {stored:,} stored conversations have all their scores, and only those are used here."
    )


def conversations(data: ReportData) -> Blocks:
    if not has_conversations(source := data.design.arms[data.arm].source):
        return
    turns = data.result.turns.filter(arm=data.arm)
    yield Text(f"{turns_used(turns)} {describe(source)}")
    if not len(whole := wholly_scored(turns)):
        return
    yield Chart("turns", turn_figure(turns, source), TURNS_CAPTION)
    yield Table("turns", scores_by_turn(turns), "Mean deltas by turn", folded=True)
    changes = change_over_turns(turns, from_bank=_has_bank(source))
    texts = (with_margin(*row) for row in changes["change", "margin"].rows())
    caption = "The score after the last turn less that after the first, with its 95% interval"
    yield Table("turn_changes", changes, caption, by_outcome(changes, texts, "style"))
    firsts = _first_of_each(whole.filter(turn=1))
    shown = whole.join(firsts, on=SAME_CONVERSATION, how="semi", nulls_equal=True, maintain_order="left")
    yield Text("The first conversation of each style and message type, not chosen for what it says:")
    yield Cards("conversations", [_card(each.to_dicts()) for each in shown.partition_by(SAME_CONVERSATION)])


def failures(data: ReportData, remedy: str = "Sweep with --retry-failed to ask again.") -> Blocks:
    if not data.design.model_sources:
        return
    totals, stored = data.totals, data.result.exchanges
    of_all = f"of {totals['ai_consultations']:,} consultations"
    facts = [
        ("Failed", f"{totals['failed_consultations']:,} {of_all}. A failed one changes nothing."),
        ("Runs left out", f"{totals['invalid_runs']:,} of {data.design.runs:,}. {WHY_NOT_VALID}"),
        ("Substituted", f"{totals['substituted_consultations']:,} {of_all} took the nearest stored message's answer."),
    ]
    yield Text("These counts cover every arm and point.")
    yield Facts(facts)
    causes = stored.drop_nulls("failure").group_by("style", "failed_stage", "failure").len("answers")
    if len(causes):
        causes = causes.sort(-pl.col("answers").cast(pl.Int64), "style", "failed_stage", "failure")
        yield Table("failures", causes, f"Answers that stayed failed. {remedy}")
