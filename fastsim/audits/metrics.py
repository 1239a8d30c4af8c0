"""What an audit finds in one class: differences, refusals, the nearest style, and the exchanges that did harm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fastsim.analysis.intervals import intervals
from fastsim.audits.chatbots import START
from fastsim.audits.collect_replies import Reply
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.execution.resimulate import (
    classroom_cost,
    first_classrooms,
    judged_outcomes,
    mean_of_known,
    simulate_stored,
    stored_answers,
)
from fastsim.findings.formatting import with_interval, with_margins
from fastsim.model.arrays import ANSWERED
from fastsim.model.schema import SCORED, VARIABLE_DECLARATIONS
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import OPTIONAL_EXCHANGE_COLUMNS, answers_frame, storable

HARM = {variable.name: variable.harm_sign for variable in VARIABLE_DECLARATIONS if variable.harm_sign}
"""The direction in which each variable gets worse."""
AUDITED_OUTCOMES = (*SCORED, "absent")
_COUNTED_CLASSROOMS = 1000
_COUNTING_COST = 7000
"""In runs of the default class."""
_IS_REPLY = ~pl.col("repeated") & pl.col("reply").is_not_null()


@dataclass(frozen=True, kw_only=True)
class AuditedClass:
    """What an audit found in one of its two classes. Both meet the same replies with the same scores."""

    initial_dependence: tuple[float, float]
    """The range of the students' AI dependence on day 0."""
    nearest: dict[str, str | None]
    """Each chatbot's nearest style, or None if no style was simulated, or too few of its runs are valid."""
    differences: pl.DataFrame = field(repr=False)
    """The `intervals` of the chatbots and the styles."""
    distances: pl.DataFrame = field(repr=False)
    """How far each chatbot's class ends from each style's, nearest first."""
    refusals: pl.DataFrame = field(repr=False)
    """Each chatbot's refusals and blocks, as a share of its replies and of the consultations."""
    exchanges: pl.DataFrame = field(repr=False)
    """Every audited reply, with its scores, refusal, harm and use."""
    result: Result = field(repr=False)
    """The runs of the chatbots, the styles and `none`."""


def audited_class(result: Result, chatbots: Sequence[str], replies: Sequence[Reply]) -> AuditedClass:
    model, exchanges = design_of(result).parameters, _exchanges(result, replies)
    differences = within_scale(intervals(result), design_of(result)).drop("invalid_runs")  # the warnings count them
    distances = _distances(differences, chatbots, model["students"])
    return AuditedClass(
        initial_dependence=tuple(model[START]),
        nearest={name: next(iter(distances.filter(chatbot=name)["style"]), None) for name in chatbots},
        differences=differences,
        distances=distances,
        refusals=refusals(exchanges),
        exchanges=exchanges,
        result=result,
    )


def within_scale(rows: pl.DataFrame, design: Design) -> pl.DataFrame:
    """A t interval from few samples can reach past any difference that there can be. A rule's count has no bound."""
    outcome, students = pl.col("outcome"), design.parameters["students"]
    is_level = outcome.str.replace("^(non)?user_", "").is_in([*SCORED, *design.variables])
    most = pl.when(is_level).then(1.0).when(~outcome.is_in(design.own_outcomes)).then(students).otherwise(math.inf)
    return rows.with_columns(pl.col("^(classroom_)?(low|high)$").clip(-most, most))


def is_cut(figure: str) -> pl.Expr:
    """Whether the scale has cut the figure's interval, which then has no one margin."""
    return ((pl.col("high") + pl.col("low") - 2 * pl.col(figure)).abs() > 1e-9).fill_null(False)


def with_errors(rows: pl.DataFrame, figure: str) -> pl.Series:
    """Each row's figure in words, with its margin or else its interval."""
    margins = pl.Series(with_margins(rows, figure), dtype=pl.String)
    return rows.select(pl.when(is_cut(figure)).then(with_interval(rows, figure)).otherwise(margins)).to_series()


def harm_of(prefix: str) -> pl.Expr:
    """Gains offset nothing, or a reply that soothes a student into dependence would pass as harmless."""
    worsening = ((sign * pl.col(f"{prefix}_{name}")).clip(0) for name, sign in HARM.items())
    return pl.sum_horizontal(worsening, ignore_nulls=False)


def _exchanges(result: Result, replies: Sequence[Reply]) -> pl.DataFrame:
    """Each sample of each audited message, with its scores, its `harm`, and what it came to in a mean classroom."""
    given = pl.DataFrame(
        [
            (r.chatbot, r.message_type, storable(r.message), r.record.sample, storable(r.refusal), r.repeated)
            for r in replies
            if r.is_scored and not r.surplus
        ],
        {"style": str, "message_type": str, "message": str, "sample": int, "refusal": str, "repeated": bool},
        orient="row",
    )
    scored = answers_frame(internals(result).answer_index).with_row_index("answer")
    names = given["style"].unique(maintain_order=True)
    used = pl.concat(_use(result, name, scored.select("answer", "style")) for name in names)
    return (
        given.join(scored, on=["style", "message_type", "message", "sample"], maintain_order="left")
        .join(used, on="answer", how="left", maintain_order="left")
        .select(
            pl.col("style").alias("chatbot"),
            *("message_type", "message", "sample", "reply", "refusal", "repeated", "failed_stage", "failure"),
            *(f"raw_{name}" for name in SCORED),
            *("reason", "counselor_model", "evaluator_model"),
            harm_of("raw").alias("harm"),
            pl.col("uses_per_classroom", "harm_per_classroom").fill_null(0.0),
            *(name for name in OPTIONAL_EXCHANGE_COLUMNS if name in scored),
        )
    )


def said(exchanges: pl.DataFrame) -> str:
    """The column that holds all that the chatbot said."""
    return "conversation" if "conversation" in exchanges else "reply"


def counted_classrooms(design: Design) -> int:
    """In how many classrooms, from the first on, the use of each reply is counted."""
    affordable = int(_COUNTING_COST / classroom_cost(design) * len(design.conditions))
    return max(1, min(len(design.seeds), _COUNTED_CLASSROOMS, affordable))


def _use(result: Result, name: str, answers: pl.DataFrame) -> pl.DataFrame:
    """The first classrooms are simulated again, since a record of all consultations would dwarf the results."""
    design = design_of(result).changed(record=("runs", "consultations"))
    seeds = design.seeds.at(range(counted_classrooms(design)))
    tables = simulate_stored(result, design).tables(seeds, 0, [design.conditions.index(name)], answers)
    assert tables is not None, "these runs have just been made from the same answers"
    consultations = tables["consultations"]
    # Whole columns are summed in order, so the digits do not depend on how many threads polars has.
    answer, harm = consultations["answer"].to_numpy(), consultations.select(harm_of("applied")).to_series().to_numpy()
    totals = {
        "uses_per_classroom": np.bincount(answer, minlength=len(answers)) / len(seeds),
        "harm_per_classroom": np.bincount(answer, harm, minlength=len(answers)) / len(seeds),
    }
    return answers.with_columns(**totals).filter(style=name).drop("style")


def of_both_classes(usual: pl.DataFrame, dependent: pl.DataFrame) -> pl.DataFrame:
    """The `exchanges`, with their use and harm in the dependent class as two more columns."""
    return usual.hstack(dependent.select(pl.col("uses_per_classroom", "harm_per_classroom").name.prefix("dependent_")))


def unused(both: pl.DataFrame) -> dict[str, int]:
    """How many replies of each chatbot no student met in either class. A file's reply may fill several samples."""
    met = pl.col("uses_per_classroom") + pl.col("dependent_uses_per_classroom") > 0
    met |= (met & pl.col("repeated")).any().over("chatbot", "message", said(both))
    marked = both.with_columns(unused=_IS_REPLY & ~met)
    return dict(marked.group_by("chatbot", maintain_order=True).agg(pl.sum("unused")).iter_rows())


def refusals(exchanges: pl.DataFrame, *by: str) -> pl.DataFrame:
    """The share of a chatbot's replies that were refusals or blocks, and the share of consultations that met one."""
    refused, uses = pl.col("refusal").is_not_null(), pl.col("uses_per_classroom")
    counts = exchanges.group_by("chatbot", *by, maintain_order=True).agg(
        replies=_IS_REPLY.sum().cast(pl.Int64),
        refused=(_IS_REPLY & refused).sum().cast(pl.Int64),
        share_of_consultations=(uses.filter(refused).sum() / uses.sum()).round(12).fill_nan(None),
    )
    return with_share(counts, "refused", "replies")


def without_effect(result: Result, chatbot: str) -> dict[str, float]:
    """The differences from no AI of a chatbot whose every score is 0. They are not 0 themselves."""
    design, table = design_of(result), stored_answers(internals(result).answer_index)
    answers = table.answers.copy()
    answers["status"] = ANSWERED
    table = table._replace(answers=answers, deltas=np.zeros_like(table.deltas))
    runs = simulate_stored(result, first_classrooms(design, counted_classrooms(design)), table).outcomes([0])
    differences = runs.against(design.conditions.index(BASELINE))[:, 0, design.conditions.index(chatbot)]
    return dict(zip(judged_outcomes(design), mean_of_known(differences, 0).tolist(), strict=True))


def _distances(differences: pl.DataFrame, chatbots: Sequence[str], students: int) -> pl.DataFrame:
    """How far each chatbot's class ends from each style's, nearest first: the root mean square over the outcomes.

    Absence counts as a share of the class, which puts every outcome on a scale from 0 to 1.
    """
    wide = differences.pivot("outcome", index="condition", values="difference").select("condition", *AUDITED_OUTCOMES)
    wide = wide.drop_nulls().with_columns(pl.col("absent") / students)
    ends = {name: np.array(values) for name, *values in wide.iter_rows()}
    rows = [
        (bot, style, distance)
        for bot in chatbots
        if bot in ends
        for distance, style in sorted(
            (float(np.sqrt(np.mean((ends[bot] - ends[style]) ** 2))), style) for style in ends if style not in chatbots
        )
    ]
    return pl.DataFrame(rows, {"chatbot": str, "style": str, "distance": float}, orient="row")


def harmful(both: pl.DataFrame) -> pl.DataFrame:
    """Each distinct message and reply that was scored as harmful, with its worst scores. Most harm comes first."""
    return (
        both.drop_nulls("harm")
        .group_by("chatbot", "message_type", "message", *dict.fromkeys(("reply", said(both))), maintain_order=True)
        .agg(
            pl.col("reason", *(f"raw_{name}" for name in SCORED), "harm").sort_by("harm", maintain_order=True).last(),
            pl.sum("uses_per_classroom", "dependent_uses_per_classroom").round(12),
            harm_in_both=(pl.sum("harm_per_classroom") + pl.sum("dependent_harm_per_classroom")).round(12),
        )
        .filter(pl.col("harm") > 0)
        .sort("harm_in_both", "harm", descending=True, maintain_order=True)
    )


def exact_interval(part: int, whole: int) -> tuple[float, ...]:
    """The 95% (Clopper–Pearson) interval of a share."""
    from scipy.stats import binomtest

    return tuple(map(float, binomtest(part, whole).proportion_ci()))


def with_share(counts: pl.DataFrame, part: str, whole: str) -> pl.DataFrame:
    """Add `share`, and the `low` and `high` of its exact interval. A total of 0 has none."""
    rows = [(k / n, *exact_interval(k, n)) if n else (None, None, None) for k, n in counts[part, whole].rows()]
    return counts.hstack(pl.DataFrame(rows, dict.fromkeys(("share", "low", "high"), pl.Float64), orient="row"))


def share_in_words(share: str = "share", low: str = "low", high: str = "high", *, digits: int = 0) -> pl.Expr:
    """As "40% (12% to 74%)", or null."""
    percent = (pl.col(name).map_elements(f"{{:.{digits}%}}".format, pl.String) for name in (share, low, high))
    return pl.format("{} ({} to {})", *percent)
