"""What a result says of itself in every medium: its tables of outcomes, its notes and its warnings."""

from collections.abc import Iterator, Mapping

import polars as pl

from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.findings.blocks import Blocks, Table
from fastsim.findings.formatting import by_outcome, number, with_margins
from fastsim.model.arrays import ANSWERED
from fastsim.model.extension import PAIR_EVENTS
from fastsim.model.schema import STUDY_OUTCOMES, variables_in

MOST_CELLS = 12
"""Of more arms and grid points, no tables are shown."""
SPILLOVER = (
    "Spillover is about 0 by the rules themselves: no rule passes a student's stress, happiness or dependence on to a "
    "classmate. Users touch the others only by how often they chat, quarrel and make up, and by their absence. "
    "It is no evidence that a real chatbot leaves non-users untouched."
)
FRIENDLESS = (
    "A student with no friends can come out happiest. No rule rewards a tie: closeness only picks partners, and a chat "
    "does as much good with a stranger as with a friend. Do not read the results as the effect of friendship."
)
REAL_PUPILS = "A simulated student says nothing about the real one. Do not read the results to find a child at risk."
SEATED_BY_ID = (
    "In these results equal closeness goes to the lowest id, so low ids are picked more often. A new folder on the "
    "counter stream leaves that to each seed's luck."
)


def links_classmates(design: Design) -> bool:
    """Whether a rule of the user's own does, so that SPILLOVER and FRIENDLESS no longer hold."""
    others = {"closest", "classmates", "class_mean"}
    return any(rule.on in PAIR_EVENTS or others & set(rule.reads) for rule in design.rules)


def notes_on(design: Design) -> list[str]:
    """What follows from the rules themselves, where some students lack access to the AI or the user gave the class."""
    rosters = list(filter(None, map(design.roster_of, design.arms)))
    has_ties = any(roster.ties for roster in rosters)
    notes = [REAL_PUPILS] * bool(rosters) + [SEATED_BY_ID] * (has_ties and not design.seats_at_random)
    if links_classmates(design):
        return notes
    return [SPILLOVER] * ("users" not in design.unused_columns) + [FRIENDLESS] * has_ties + notes


def degenerate_evaluators(answer_index: AnswerIndex) -> Iterator[str]:
    from fastsim.answers.scores import degeneracy_warning  # the surrogate has no need of the models' package

    return filter(None, (degeneracy_warning(*each) for each in answer_index.deltas_by_evaluator().items()))


def faults_of_answers(design: Design, answer_index: AnswerIndex, totals: Mapping[str, int]) -> Iterator[str]:
    """`totals` are empty if no run is finished."""
    if design.rules_version == 1 and (flawed := answer_index.flawed()):
        yield (
            f"{flawed:,} stored answer(s) lack a score, which acts as 0, or have one off the scale. Version 1 of "
            "the rules, which made this result, applied them. fastsim rescore asks for them again."
        )
    of_all = f"of {totals.get('ai_consultations', 0):,} consultations"
    if failed := [exchange for exchange in answer_index.exchanges if exchange.status != ANSWERED]:
        touched = f", and touched {totals['failed_consultations']:,} {of_all}" if totals else ""
        yield (
            f"{len(failed):,} answer(s) stayed failed after retries{touched}. A failed consultation changes nothing. "
            f"One cause: {(failed[0].evaluation or failed[0].reply).failure}."
        )
    if substituted := totals.get("substituted_consultations"):
        yield f"{substituted:,} {of_all} had no stored reply, and took the nearest stored message's."
    yield from degenerate_evaluators(answer_index)


def classroom_margins(rows: pl.DataFrame, quantile: float = 0.975) -> pl.Series:
    """Half the width of each t interval, from `pairs` and `difference_variance`. One classroom has none.

    Absences, and what a rule counts, can be so rare that all the classrooms agree. The margin is then the share of
    classrooms that could differ by one, and yet all have been missed.
    """
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    t = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, quantile), nan_to_null=True)
    margin = pl.lit(t) * (pl.col("difference_variance") / pl.col("pairs")).sqrt()
    name = pl.col("outcome").str
    of_a_rule = name.contains(".", literal=True) & ~name.starts_with("state.")  # a count's column is RULE.NAME
    is_count = name.contains("absent(_share)?$") | of_a_rule if "outcome" in rows else pl.lit(False)
    all_agree = is_count & (pl.col("difference_variance") == 0)
    unseen = 1 - (1 - quantile) ** (1 / pl.col("pairs"))
    return rows.select(pl.when(all_agree).then(unseen).otherwise(margin)).to_series()


def shown_differences(rows: pl.DataFrame, *index: str) -> pl.DataFrame:
    """A column of text for each outcome. The rows have an interval from `low` to `high`."""
    return by_outcome(rows, with_margins(rows), *index)


def shown_means(rows: pl.DataFrame) -> pl.DataFrame:
    return by_outcome(rows, (number(*pair) for pair in rows["mean", "outcome"].rows()))


def groups_in(design: Design) -> dict[str, str]:
    """Whose outcomes are shown: the start of their columns, and how a caption names them."""
    apart = {} if "users" in design.unused_columns else {"user_": ", AI users", "nonuser_": ", non-users"}
    return {"": "", **apart}


def classroom_tables(design: Design, runs: pl.DataFrame) -> Blocks:
    """The last day of one classroom under each condition."""
    title = f"Seed {runs['seed'][0]}: a class of {design.parameters['students']} on day {design.parameters['days']}"
    condition = pl.when("valid").then("condition").otherwise(pl.col("condition") + " (not valid)")
    for prefix, who in groups_in(design).items():
        counts = () if prefix else ("isolated", "ai_consultations", *design.own_outcomes)
        outcomes = (pl.col(prefix + name).alias(name) for name in (*variables_in(runs.columns), "absent"))
        yield Table(f"{prefix}last_day", runs.select(condition, *outcomes, *counts), title + who)


def in_cell(design: Design, rows: pl.DataFrame, arms: list[str], point: int, prefix: str) -> pl.DataFrame:
    """The shown outcomes in these arms, of the students whose columns start with `prefix`."""
    rows = rows.filter(point=point) if "point" in rows else rows
    outcomes = [prefix + name for name in STUDY_OUTCOMES] if prefix else design.shown_outcomes
    rows = rows.filter(pl.col("arm").is_in(arms), pl.col("outcome").is_in(outcomes))
    return rows.with_columns(pl.col("outcome").str.strip_prefix(prefix))


def cell_in_words(design: Design, means: pl.DataFrame, *, with_arm: bool) -> str:
    """The end of a caption: where these rows of a summary belong, and what they leave out."""
    first = means.row(0, named=True)
    settings = [f"arm {first['arm']}"] * with_arm + [f"{name} = {first[name]}" for name in design.grid]
    where = f" ({', '.join(settings)})" if settings else ""
    if invalid := means.filter(outcome="stress")["invalid_runs"].sum():
        where += f", less {invalid:,} run(s) that are not valid"
    return where


def mean_table(design: Design, means: pl.DataFrame, prefix: str = "") -> Table:
    caption = f"Last day's mean over {len(design.seeds):,} classrooms{groups_in(design)[prefix]}"
    caption += cell_in_words(design, means, with_arm=len(design.arms) > 1)
    return Table(f"{prefix}means", means, caption, shown_means(means))
