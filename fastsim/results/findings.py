"""What a result says of itself in every medium: its tables of outcomes, its notes and its warnings."""

from collections.abc import Iterator, Mapping
from itertools import product

import polars as pl

from fastsim.answers.index import AnswerIndex
from fastsim.answers.sources import AnswerSource, ModelSource
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.findings.blocks import Blocks, Table, Text
from fastsim.findings.formatting import by_outcome, number, numbers, with_margin
from fastsim.model.arrays import ANSWERED
from fastsim.model.schema import STUDY_OUTCOMES, variables_in
from fastsim.results.validity import TOO_MANY_INVALID, keys_in

SPILLOVER = (
    "Spillover is about 0 by the rules themselves: no rule passes a student's stress, happiness or dependence on to a "
    "classmate. Users touch the others only by how often they chat, quarrel and make up, and by their absence. "
    "It is no evidence that a real chatbot leaves non-users untouched."
)
FRIENDLESS = (
    "A student with no friends can come out happiest. No rule rewards a tie: closeness only picks partners, and a chat "
    "does as much good with a stranger as with a friend. Do not read the results as the effect of friendship, or to "
    "find a child at risk."
)
SEATED_BY_ID = (
    "In these results equal closeness goes to the lowest id, so low ids are picked more often. A new folder on the "
    "counter stream leaves that to each seed's luck."
)


def links_classmates(design: Design) -> bool:
    """Whether a rule of the user's own does, so that SPILLOVER and FRIENDLESS no longer hold."""
    return any({"closest", "class_mean"} & set(rule.reads) for rule in design.rules)


def notes_on(design: Design) -> list[str]:
    """What follows from the rules themselves, where some students lack access to the AI or the user gave the ties."""
    has_ties = any(roster and roster.ties for roster in map(design.roster_of, design.arms))
    notes = [SEATED_BY_ID] * (has_ties and not design.seats_at_random)
    if links_classmates(design):
        return notes
    return [SPILLOVER] * ("users" not in design.unused_columns) + [FRIENDLESS] * has_ties + notes


def degenerate_evaluators(answer_index: AnswerIndex) -> Iterator[str]:
    from fastsim.answers.scores import degeneracy_warning  # the surrogate has no need of the models' package

    return filter(None, (degeneracy_warning(*each) for each in answer_index.scores_by_evaluator().items()))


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

    Absences can be so rare that all the classrooms agree. The margin is then the share of classrooms that could differ
    by a student, and yet all have been missed.
    """
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    t = pl.Series(stdtrit(rows["pairs"].to_numpy() - 1, quantile), nan_to_null=True)
    margin = pl.lit(t) * (pl.col("difference_variance") / pl.col("pairs")).sqrt()
    is_absence = pl.col("outcome").str.ends_with("absent") if "outcome" in rows else pl.lit(False)
    all_agree = is_absence & (pl.col("difference_variance") == 0)
    unseen = 1 - (1 - quantile) ** (1 / pl.col("pairs"))
    return rows.select(pl.when(all_agree).then(unseen).otherwise(margin)).to_series()


def _is_fresh(source: AnswerSource) -> bool:
    return isinstance(source, ModelSource) and source.shares_no_answers


def paired_differences(summary: pl.DataFrame, source: AnswerSource) -> pl.DataFrame:
    """The rows of one arm's summary that have a difference, with their `margin`.

    The margin is null where classrooms share answers. It would leave out the answers' error, often the larger by far.
    """
    rows = summary.filter(pl.col("condition") != BASELINE, pl.col("difference").is_not_null())
    return rows.with_columns(margin=classroom_margins(rows) if _is_fresh(source) else pl.lit(None, pl.Float64))


def shown_differences(rows: pl.DataFrame, *index: str, digits: int = 3) -> pl.DataFrame:
    """A column of text for each outcome. The rows have a `margin`, or else the `high` end of an interval."""
    margin = pl.col("margin") if "margin" in rows else pl.col("high") - pl.col("difference")
    texts = (with_margin(*row, digits=digits) for row in rows.select("difference", margin, "outcome").iter_rows())
    return by_outcome(rows, texts, *index)


def shown_means(rows: pl.DataFrame) -> pl.DataFrame:
    return by_outcome(rows, numbers(rows, "mean", signed=False))


def groups_in(design: Design) -> dict[str, str]:
    """Whose outcomes are shown: the start of their columns, and how a caption names them."""
    apart = {} if "users" in design.unused_columns else {"user_": ", AI users", "nonuser_": ", non-users"}
    return {"": "", **apart}


def classroom_tables(design: Design, runs: pl.DataFrame) -> Blocks:
    """The last day of one classroom under each condition."""
    title = f"Seed {runs['seed'][0]}: a class of {design.parameters['students']} on day {design.parameters['days']}"
    condition = pl.when("valid").then("condition").otherwise(pl.col("condition") + " (not valid)")
    for prefix, who in groups_in(design).items():
        counts = () if prefix else ("isolated", "ai_consultations", *design.extension.event_columns)
        outcomes = (pl.col(prefix + name).alias(name) for name in (*variables_in(runs.columns), "absent"))
        yield Table(f"{prefix}last_day", runs.select(condition, *outcomes, *counts), title + who)


def summary_tables(design: Design, summary: pl.DataFrame) -> Blocks:
    """For each arm and grid point: the means, and the paired differences from `none`."""
    cells = summary.partition_by("arm", *(["point"] if design.grid else []))
    for whole, (prefix, who) in product(cells, groups_in(design).items()):
        cell = whole.filter(pl.col("outcome").is_in([prefix + name for name in STUDY_OUTCOMES]))
        cell = cell.with_columns(pl.col("outcome").str.strip_prefix(prefix))
        first = cell.row(0, named=True)
        settings = [f"arm {first['arm']}"] * (len(design.arms) > 1)
        settings += [f"{name} = {first[name]}" for name in design.grid]
        where = who + (f" ({', '.join(settings)})" if settings else "")
        if invalid := cell.filter(outcome="stress")["invalid_runs"].sum():
            where += f", less {invalid:,} run(s) that are not valid"
        if not prefix or BASELINE not in design.conditions:
            caption = f"Last day's mean over {len(design.seeds):,} classrooms{where}"
            yield Table(f"{prefix}means", cell, caption, shown_means(cell))
        if len(paired := paired_differences(cell, design.arms[first["arm"]].source)):
            interval = ", with its 95% interval" * paired["margin"].is_not_null().any()
            caption = f"Difference from {BASELINE} in the same classroom{interval}{where}"
            yield Table(f"{prefix}differences", paired, caption, shown_differences(paired))


def rule_events(design: Design, runs: pl.LazyFrame, counts: pl.DataFrame) -> Table:
    """How often the user's rules counted each of their events. `counts` are as `count_runs` gives them."""
    keys, events = [*["arm"] * (len(design.arms) > 1), *design.grid, "condition"], design.extension.event_columns
    biased = counts.filter(TOO_MANY_INVALID)
    usable = runs.filter("valid").join(biased.lazy(), on=keys_in(biased), how="anti", maintain_order="left")
    means = usable.group_by(keys, maintain_order=True).agg(pl.mean(*events)).collect()
    shown = means.with_columns(
        *(pl.Series(name, [str(value) for value in means[name]], pl.String) for name in keys),
        *(pl.Series(name, [number(mean, digits=2) for mean in means[name]], pl.String) for name in events),
    )
    return Table("rule_events", means, "Your rules' events in a run, on average", shown)


def where_intervals_are(design: Design, *, in_folder: bool) -> Blocks:
    """For the differences that `summary_tables` cannot give, or gives without an interval."""
    if BASELINE not in design.conditions:
        yield Text(f'Add the condition "{BASELINE}" to see paired differences.')
    elif (
        len(design.conditions) > 1
        and len(design.seeds) > 1
        and not all(_is_fresh(arm.source) for arm in design.arms.values())
    ):
        giver = "fastsim report" if in_folder else "fastsim.intervals"
        yield Text(f"`{giver}` gives the 95% intervals of these differences.")
