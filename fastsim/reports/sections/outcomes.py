"""The last day: differences from the baseline, by arm and by wording too, and means and rankings."""

import polars as pl

from fastsim.analysis.protocol import concordance, observations, signs_kept
from fastsim.analysis.wording import has_wordings, wording, wording_blocks
from fastsim.design.evaluators import scorer_of
from fastsim.findings.blocks import Blocks, Chart, Table, Text
from fastsim.findings.formatting import BY_ACCESS, OUTCOME_LABEL, counted, number, setting, to_margin
from fastsim.model.schema import STUDY_OUTCOMES, variables_in
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.results.findings import SPILLOVER, links_classmates, shown_differences, shown_means
from fastsim.stats.group_sums import streamed_mean

_MOST_ARMS = 12


def _basis(rows: pl.DataFrame) -> str:
    pairs = rows.drop_nulls("difference")["pairs"]
    methods = "; ".join(rows.drop_nulls("difference")["method"].unique(maintain_order=True))
    classrooms = counted(pairs.sort()[-1] if len(pairs) else 0, "classroom")
    text = f"{'up to ' * (pairs.n_unique() > 1)}{classrooms}. Method: {methods}."
    if borrowed := rows.filter(outcome="stress")["substituted_again"].sum():
        text += f" In simulating again, {borrowed:,} consultations took the nearest stored message's answer."
    return text


def differences(data: ReportData) -> Blocks:
    if not data.paired or data.differences["difference"].is_null().all():
        return
    rows = data.differences.filter(~BY_ACCESS)
    drawn = rows.filter(pl.col("condition").is_in(data.conditions))
    caption = f"The last day's class mean, less that under {data.baseline} in the same classroom"
    if judged := rows["low"].is_not_null().any():
        caption += f", averaged over {_basis(rows)} An interval narrower than its dot is hidden by it."
    else:
        caption += ". One classroom gives no interval."
    yield Chart("differences", figures.differences(drawn, baseline=data.baseline), caption + data.measured_note)
    caption = f"The last day's differences from {data.baseline}{', with half the width of each 95% interval' * judged}."
    yield Table("differences", data.intervals, caption, shown_differences(rows))
    if judged:
        errors = [
            pl.Series(words, [None if error is None else f"{error:.5f}" for error in rows[name]], pl.String)
            for name, words in (("classroom_se", "SE from classrooms"), ("answer_se", "SE from answers"))
        ]
        difference, low, high = (to_margin(rows, name) for name in ("difference", "low", "high"))
        shown = rows.select("condition", OUTCOME_LABEL, "pairs", difference, *errors, low, high)
        yield Table("error_sources", rows, "Each difference's two sources of error, apart", shown, folded=True)


def spillover(data: ReportData) -> Blocks:
    if not data.paired or not len(rows := data.intervals.filter(BY_ACCESS)):
        return
    rows = data.at_point(rows)
    # Arms in which everyone or nobody has access have no two groups to tell apart.
    split = rows.filter(pl.col("outcome").str.ends_with("stress")).group_by("arm", maintain_order=True)
    names = split.agg((pl.col("pairs") > 0).all()).filter("pairs")["arm"].to_list()
    if not names:
        yield Text("At this point everyone has access, or nobody. Try --point.")
        return
    arm = data.arm if data.arm in names else names[0]
    groups = rows.filter(pl.col("arm").is_in(names)).with_columns(
        who=pl.when(pl.col("outcome").str.starts_with("non")).then(pl.lit("non-users")).otherwise(pl.lit("users")),
        outcome=pl.col("outcome").str.replace("^(non)?user_", ""),
    )
    yield Text(
        f"Only some students can consult the AI, and they are the same ones under {data.baseline}. So what differs "
        "for the non-users has reached them through their classmates. The two figures have scales of their own."
    )
    if not links_classmates(data.design):
        yield Text(SPILLOVER, warning=True)
    index, shown = [*["arm"] * (len(data.design.arms) > 1), "condition", "who"], []
    for who in ("users", "non-users"):
        drawn = groups.filter(pl.col("condition").is_in(data.conditions), arm=arm, who=who)
        title = f"The {who}{f' in arm {arm}' * (len(data.design.arms) > 1)}"
        figure = figures.differences(drawn, baseline=data.baseline, title=title)
        yield Chart(who.replace("-", ""), figure, f"{title}, averaged over {_basis(drawn)}")
        shown.append(shown_differences(groups.filter(who=who), *index))
    caption = f"Each group's differences from {data.baseline}, with half the width of each 95% interval."
    yield Table("spillover", rows, caption, pl.concat(shown))


def arms(data: ReportData) -> Blocks:
    if len(data.design.arms) == len(data.scorers) or not data.paired:  # the findings show who scores
        return
    rows = data.at_point(data.intervals).filter(pl.col("outcome").is_in(data.design.shown_outcomes))
    own = data.differences.select("condition", "outcome", own="difference")
    compared = rows.filter(pl.col("arm") != data.arm).join(own, on=["condition", "outcome"], maintain_order="left")
    kept = compared.group_by("arm", maintain_order=True).agg(
        differences=(pl.col("difference") * pl.col("own")).count(),
        same_sign=signs_kept(pl.col("difference"), pl.col("own")),
    )
    kept.insert_column(1, pl.Series("changes", [_changed(data, name) for name in kept["arm"]]))
    caption = f"How many differences have the same sign as in the arm {data.arm}. Each arm has its own baseline."
    caption += " Where every difference is 0, there is no sign to compare." * kept["same_sign"].has_nulls()
    yield Table("arms", kept, caption)
    first_arms = list(data.design.arms)[:_MOST_ARMS]
    drawn = rows.filter(pl.col("arm").is_in(first_arms), pl.col("condition").is_in(data.conditions))
    caption = f"Differences from {data.baseline} in each arm, with their 95% intervals where there are any."
    caption += f" The first {_MOST_ARMS} arms are drawn." * (len(data.design.arms) > _MOST_ARMS)
    yield Chart("arms", figures.arm_differences(drawn, baseline=data.baseline), caption)
    yield Table("arm_differences", rows, "Every arm's differences", shown_differences(rows, "arm", "condition"), True)


def _changed(data: ReportData, name: str) -> str:
    arm, first = data.design.arms[name], next(iter(data.design.arms.values()))
    changes = [f"{key} = {setting(value)}" for key, value in arm.parameters.items()] + ["its own class"] * bool(
        arm.roster
    )
    if arm.wording:
        return ", ".join([*changes, "prompts {1} with messages {2}".format(*arm.wording)])
    if arm.rescores:
        return ", ".join([*changes, f"{scorer_of(arm.source)} scores the replies of {arm.rescores}"])
    return ", ".join(changes + ["other prompts, labels or models"] * (arm.source != first.source)) or "nothing"


def last_day(data: ReportData) -> Blocks:
    means = data.means.filter(~BY_ACCESS)
    if means["mean"].is_null().all():
        return
    caption = "Class means over all students, averaged over classrooms. An absent student keeps their last values."
    yield Table("means", means, caption + data.measured_note, shown_means(means))
    if (runs := data.runs) is not None:
        levels = [
            streamed_mean(pl.col(f"attending_{n}")).alias(n)
            for n in (*variables_in(runs.collect_schema()), "closeness")
        ]
        attending = data.by_condition(runs, *levels, emptied_runs=pl.col("attending_stress").null_count())
        caption = (
            "Means over those who still attend. They leave out the students who fared worst, and classes that emptied."
        )
        yield Table("attending_means", attending, f"{caption} {data.runs_note}")
    yield from _rankings(data)


def _rankings(data: ReportData) -> Blocks:
    if len(data.conditions) < 2 or (sample := data.first_runs) is None:
        return
    rank = pl.col("mean").round(12).rank("min", descending=True).over("outcome")
    ranks = (
        data.means.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), pl.col("condition").is_in(data.conditions))
        .drop_nulls("mean")
        .select("outcome", "condition", "mean", rank=rank)
        .join(concordance(observations(sample.runs)).select(pl.col("outcome").cast(pl.String), "w"), on="outcome")
        .sort("outcome", "rank", "condition")
    )
    shown = {}
    for outcome in STUDY_OUTCOMES:
        rows = ranks.filter(outcome=outcome)
        shown[outcome] = [*rows["condition"], f"W = {number(rows['w'][0])}"] if len(rows) else []
    positions = ["highest", *[""] * (len(shown["stress"]) - 3), "lowest", "agreement"]
    if len(positions) != len(shown["stress"]):
        return
    ties = " Conditions that tie are in alphabetical order." * ranks.select("outcome", "rank").is_duplicated().any()
    caption = (
        f"Conditions ranked by their mean.{ties} Kendall's W is 1 if every classroom ranks them alike, and 0 if "
        f"there is no agreement. W is {sample.note[0].lower()}{sample.note[1:]}"
    )
    yield Table("rankings", ranks, caption, pl.DataFrame({"rank": positions, **shown}))


def paraphrases(data: ReportData) -> Blocks:
    if not (data.paired and has_wordings(data.design) and "runs" in data.result.tables):
        return
    table = wording(data.result, baseline=data.baseline)
    arm = (data.design.arms[data.arm].wording or (data.arm,))[0]
    rows = data.at_point(table).filter(pl.col("outcome").is_in(data.design.shown_outcomes), arm=arm)
    for block in wording_blocks(rows, data.baseline) if len(rows) else ():
        yield block._replace(frame=table) if isinstance(block, Table) else block
