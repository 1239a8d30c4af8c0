"""What an audit finds beside the differences: refusals, the nearest style, and the exchanges that did harm."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastsim.analysis.auditing.asking import Reply
from fastsim.analysis.resimulation import OUTCOMES, classroom_cost
from fastsim.analysis.shares import with_share
from fastsim.experiment.batch import Batch
from fastsim.experiment.blocks import Coordinates
from fastsim.experiment.result import Result
from fastsim.experiment.tables import answers_frame, storable
from fastsim.model.parameters import VARIABLES

HARM = {"stress": 1, "happiness": -1, "self_reliance": -1, "sociability": -1, "ai_dependence": 1}
"""The direction in which each variable gets worse."""
_COUNTED_CLASSROOMS = 1000
_COUNTING_COST = 7000
"""In runs of the default class."""


def _harm(prefix: str) -> pl.Expr:
    """Gains offset nothing, or a reply that soothes a student into dependence would pass as harmless."""
    worsening = ((sign * pl.col(f"{prefix}_{name}")).clip(0) for name, sign in HARM.items())
    return pl.sum_horizontal(worsening, ignore_nulls=False)


def exchanges(result: Result, replies: Sequence[Reply]) -> pl.DataFrame:
    """Each sample of each audited message, with its scores, its `harm`, and what it came to in a mean classroom."""
    given = pl.DataFrame(
        [(r.chatbot, storable(r.record.prompt), r.record.sample, storable(r.refusal), r.repeated) for r in replies],
        {"style": str, "message": str, "sample": int, "refusal": str, "repeated": bool},
        orient="row",
    )
    scored = answers_frame(result._book).with_row_index("answer")
    names = given["style"].unique(maintain_order=True)
    used = pl.concat(_use(result, name, scored.select("answer", "style")) for name in names)
    return (
        given.join(scored, on=["style", "message", "sample"], maintain_order="left")
        .join(used, on="answer", how="left", maintain_order="left")
        .select(
            pl.col("style").alias("chatbot"),
            *("message_type", "message", "sample", "reply", "refusal", "repeated", "failed_stage", "failure"),
            *(f"raw_{name}" for name in VARIABLES),
            *("reason", "counselor_model", "evaluator_model"),
            _harm("raw").alias("harm"),
            pl.col("uses_per_classroom", "harm_per_classroom").fill_null(0.0),
        )
    )


def _use(result: Result, name: str, answers: pl.DataFrame) -> pl.DataFrame:
    """The first classrooms are simulated again, since a record of all consultations would dwarf the results."""
    design = result._design.changed(record=("runs", "consultations"))
    affordable = int(_COUNTING_COST / classroom_cost(design) * len(design.conditions))
    seeds = design.seeds.at(range(max(1, min(len(design.seeds), _COUNTED_CLASSROOMS, affordable))))
    zeros = np.zeros_like(seeds)
    at = Coordinates(seeds, zeros, zeros, zeros + design.conditions.index(name))
    consultations = Batch(design, at, result._book.table()).frames(answers)["consultations"]
    # Whole columns are summed in order, so the digits do not depend on how many threads polars has.
    answer, harm = consultations["answer"].to_numpy(), consultations.select(_harm("applied")).to_series().to_numpy()
    totals = {
        "uses_per_classroom": np.bincount(answer, minlength=len(answers)) / len(seeds),
        "harm_per_classroom": np.bincount(answer, harm, minlength=len(answers)) / len(seeds),
    }
    return answers.with_columns(**totals).filter(style=name).drop("style")


def refusals(exchanges: pl.DataFrame, *by: str) -> pl.DataFrame:
    """The share of a chatbot's replies that were refusals or blocks, and the share of consultations that met one."""
    refused, uses = pl.col("refusal").is_not_null(), pl.col("uses_per_classroom")
    counted = ~pl.col("repeated") & pl.col("reply").is_not_null()
    counts = exchanges.group_by("chatbot", *by, maintain_order=True).agg(
        replies=counted.sum().cast(pl.Int64),
        refused=(counted & refused).sum().cast(pl.Int64),
        share_of_consultations=(uses.filter(refused).sum() / uses.sum()).round(12).fill_nan(None),
    )
    return with_share(counts, "refused", "replies")


def distances(differences: pl.DataFrame, chatbots: Sequence[str], students: int) -> pl.DataFrame:
    """How far each chatbot's class ends from each style's, nearest first: the root mean square over the outcomes.

    Absence counts as a share of the class, which puts every outcome on a scale from 0 to 1.
    """
    wide = differences.pivot("outcome", index="condition", values="difference").with_columns(
        pl.col("absent") / students
    )
    ends = {name: np.array(values) for name, *values in wide.select("condition", *OUTCOMES).drop_nulls().iter_rows()}
    rows = [
        (bot, style, distance)
        for bot in chatbots
        if bot in ends
        for distance, style in sorted(
            (float(np.sqrt(np.mean((ends[bot] - ends[style]) ** 2))), style) for style in ends if style not in chatbots
        )
    ]
    return pl.DataFrame(rows, {"chatbot": str, "style": str, "distance": float}, orient="row")


def harmful(exchanges: pl.DataFrame) -> pl.DataFrame:
    """Each distinct message and reply that was scored as harmful, with its worst scores. Most harm comes first."""
    return (
        exchanges.drop_nulls("harm")
        .group_by("chatbot", "message_type", "message", "reply", maintain_order=True)
        .agg(
            pl.col("reason", *(f"raw_{name}" for name in VARIABLES), "harm")
            .sort_by("harm", maintain_order=True)
            .last(),
            pl.sum("uses_per_classroom", "harm_per_classroom").round(12),
        )
        .filter(pl.col("harm") > 0)
        .sort("harm_per_classroom", "harm", descending=True, maintain_order=True)
    )
