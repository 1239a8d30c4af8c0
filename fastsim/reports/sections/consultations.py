"""What the counselors said, how it was scored, and what failed."""

import polars as pl

from fastsim.answers.sources import describe
from fastsim.findings.blocks import Blocks, Chart, Exchanges, Facts, Table, Text
from fastsim.model.schema import SCORED
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.sections.conversations import has_conversations
from fastsim.results.tables import MOST_FAILED_PERCENT
from fastsim.stats.group_sums import ordered_mean

_MOST_EXCHANGES = 18
_ROUNDING = 1e-9


def deltas(data: ReportData) -> Blocks:
    kept = ("condition", "seed", "message_type", "^(raw|applied)_.*$")
    sample = data.sample("consultations", 1000, lambda rows: rows.drop_nulls("raw_stress").select(kept))
    if sample is None:
        return
    scale = data.parameters["evaluator_scale"]
    factors = {name: scale * data.parameters[f"evaluator_scale_{name}"] for name in SCORED}
    lost = {name: (pl.col(f"applied_{name}") - factors[name] * pl.col(f"raw_{name}")).abs() for name in SCORED}
    table = sample.rows.group_by("condition", "message_type", maintain_order=True).agg(
        pl.len().alias("consultations"),
        *(ordered_mean(pl.col(f"raw_{name}")).alias(name) for name in SCORED),
        *((lost[name] > _ROUNDING).mean().alias(f"clipped_{name}") for name in SCORED),
    )
    table = data.ordered(table.sort("message_type"))
    caption = (
        f"What a consultation was scored as doing to the student, before the evaluator_scale of {scale:g}, and how "
        f"often the limits 0 and 1 cut the update short. Rows are styles and message types. {sample.note}"
    )
    yield Chart("deltas", figures.delta_map(table), caption)
    yield Table("deltas", table, "Deltas and counts of consultations", table.drop("^clipped_.*$"), folded=True)


def exchanges(data: ReportData) -> Blocks:
    if not data.design.model_sources or has_conversations(data):
        return
    scored = data.result.exchanges.filter(pl.col("failure").is_null(), arm=data.arm)
    firsts = scored.unique(["style", "message_type"], keep="first", maintain_order=True)
    if not len(firsts):
        return
    per_style = max(1, _MOST_EXCHANGES // firsts["style"].n_unique())
    shown = firsts.filter(pl.int_range(pl.len()).over("style") < per_style).head(_MOST_EXCHANGES)
    yield Text(
        f"The first stored exchange of each style and message type: {len(shown)} of {len(scored):,}, "
        f"not chosen for what they say. {describe(data.design.arms[data.arm].source)}"
    )
    yield Exchanges("exchanges", shown)


def failures(data: ReportData, remedy: str = "Sweep with --retry-failed to ask again.") -> Blocks:
    if not data.design.model_sources:
        return
    totals, stored = data.totals, data.result.exchanges
    of_all = f"of {totals['ai_consultations']:,} consultations"
    invalid = f"A run is not valid if over {MOST_FAILED_PERCENT}% of its consultations failed."
    facts = [
        ("Failed", f"{totals['failed_consultations']:,} {of_all}. A failed one changes nothing."),
        ("Runs left out", f"{totals['invalid_runs']:,} of {data.design.runs:,}. {invalid}"),
        ("Substituted", f"{totals['substituted_consultations']:,} {of_all} took the nearest stored message's answer."),
    ]
    yield Text("These counts cover every arm and point.")
    yield Facts(facts)
    causes = stored.drop_nulls("failure").group_by("style", "failed_stage", "failure").len("answers")
    if len(causes):
        causes = causes.sort(-pl.col("answers").cast(pl.Int64), "style", "failed_stage", "failure")
        yield Table("failures", causes, f"Answers that stayed failed. {remedy}")
