"""The last day: differences from the baseline, means and rankings."""

import polars as pl

from fastsim.analysis.notes import SPILLOVER
from fastsim.analysis.robustness.across_classrooms import concordance
from fastsim.analysis.robustness.long_form import observations
from fastsim.analysis.robustness.within_classroom import signs_kept
from fastsim.model.schema import STUDY_OUTCOMES, label, variables_in
from fastsim.reports import figures
from fastsim.reports.data import ReportData
from fastsim.reports.elements import Block, Chart, HtmlTable, Section, Text
from fastsim.reports.formatting import counted, number, setting

_MOST_ARMS = 12
BY_ACCESS = pl.col("outcome").str.contains("user_")


def _by_outcome(rows: pl.DataFrame, texts: list[str], index: list[str]) -> pl.DataFrame:
    return rows.with_columns(text=pl.Series(texts, dtype=pl.String)).pivot("outcome", index=index, values="text")


def _margin(margin: float, outcome: str, digits: int) -> str:
    """One that is too small to show is rounded up, since 0 would claim certainty."""
    text = number(margin, outcome, digits=digits)
    return text if text.strip("0.") or margin == 0 else f"{text[:-1]}1"


def _with_margins(rows: pl.DataFrame, index: list[str], digits: int = 3) -> pl.DataFrame:
    texts = [
        number(mean, outcome, signed=True, digits=digits)
        + ("" if high is None else f" ± {_margin(high - mean, outcome, digits)}")
        for mean, high, outcome in rows.select("difference", "high", "outcome").iter_rows()
    ]
    return _by_outcome(rows, texts, index)


def _basis(rows: pl.DataFrame) -> str:
    methods = "; ".join(rows.drop_nulls("difference")["method"].unique(maintain_order=True))
    classrooms = counted(rows.select(pl.max("pairs")).item(), "classroom")
    text = f"{'up to ' * (rows['pairs'].n_unique() > 1)}{classrooms}. Method: {methods}."
    if borrowed := rows.filter(outcome="stress")["substituted_again"].sum():
        text += f" In simulating again, {borrowed:,} consultations took the nearest stored message's answer."
    return text


def differences(data: ReportData) -> Section | None:
    if not data.paired or data.differences["difference"].is_null().all():
        return None
    rows = data.differences.filter(~BY_ACCESS)
    drawn = rows.filter(pl.col("condition").is_in(data.conditions))
    sources = rows.select(
        "condition",
        pl.col("outcome").replace({name: label(name) for name in rows["outcome"]}),
        "pairs",
        "difference",
        *(
            pl.Series(words, [None if error is None else f"{error:.5f}" for error in rows[name]], pl.String)
            for name, words in (("classroom_se", "SE from classrooms"), ("answer_se", "SE from answers"))
        ),
        "low",
        "high",
    )
    caption = f"The last day's class mean, less that under {data.baseline} in the same classroom"
    figure = figures.differences(drawn, baseline=data.baseline)
    if judged := rows["low"].is_not_null().any():
        caption += f", averaged over {_basis(rows)} An interval narrower than its dot is hidden by it."
    else:
        caption += ". One classroom gives no interval."
    blocks: list[Block] = [
        Chart("differences", figure, caption + data.measured_note),
        HtmlTable(
            "differences",
            data.intervals,
            f"The same differences{', with half the width of each 95% interval' * judged}.",
            _with_margins(rows, ["condition"]),
        ),
    ]
    if judged:
        blocks.append(HtmlTable("error_sources", rows, "The two sources of error, apart", sources, folded=True))
    return Section("Paired differences", blocks)


def spillover(data: ReportData) -> Section | None:
    if not data.paired or not len(rows := data.intervals.filter(BY_ACCESS)):
        return None
    rows = rows.filter(data.at_point(rows.columns))
    # Arms in which everyone or nobody has access have no two groups to tell apart.
    split = rows.filter(pl.col("outcome").str.ends_with("stress")).group_by("arm", maintain_order=True)
    names = split.agg(pl.col("difference").is_not_null().all()).filter("difference")["arm"].to_list()
    if not names:
        return Section("Users and non-users", [Text("At this point everyone has access, or nobody. Try --point.")])
    arm = data.arm if data.arm in names else names[0]
    groups = rows.filter(pl.col("arm").is_in(names)).with_columns(
        who=pl.when(pl.col("outcome").str.starts_with("non")).then(pl.lit("non-users")).otherwise(pl.lit("users")),
        outcome=pl.col("outcome").str.replace("^(non)?user_", ""),
    )
    text = (
        f"Only some students can consult the AI, and they are the same ones under {data.baseline}. So what differs "
        "for the non-users has reached them through their classmates. The two figures have scales of their own."
    )
    blocks: list[Block] = [Text(text), Text(SPILLOVER, warning=True)]
    index, shown = [*["arm"] * (len(names) > 1), "condition", "who"], []
    # What reaches the non-users is often a hundredth of what the users feel.
    for who, digits in (("users", 3), ("non-users", 4)):
        drawn = groups.filter(pl.col("condition").is_in(data.conditions), arm=arm, who=who)
        caption = f"The {who}{f' in arm {arm}' * (len(data.design.arms) > 1)}, averaged over {_basis(drawn)}"
        figure = figures.differences(drawn, baseline=data.baseline, title=f"The {who}")
        blocks.append(Chart(who.replace("-", ""), figure, caption))
        shown.append(_with_margins(groups.filter(who=who), index, digits))
    caption = "The same differences, with half the width of each 95% interval."
    blocks.append(HtmlTable("spillover", rows, caption, pl.concat(shown)))
    return Section("Users and non-users", blocks)


def arms(data: ReportData) -> Section | None:
    if len(data.design.arms) == 1 or not data.paired:
        return None
    rows = data.intervals.filter(data.at_point(data.intervals.columns), pl.col("outcome").is_in(STUDY_OUTCOMES))
    own = data.differences.select("condition", "outcome", own="difference")
    compared = rows.filter(pl.col("arm") != data.arm).join(own, on=["condition", "outcome"], maintain_order="left")
    kept = compared.group_by("arm", maintain_order=True).agg(
        differences=(pl.col("difference") * pl.col("own")).count(),
        same_sign=signs_kept(pl.col("difference"), pl.col("own")),
    )
    changes = [_changed(data, name) for name in kept["arm"]]
    drawn = rows.filter(
        pl.col("arm").is_in(list(data.design.arms)[:_MOST_ARMS]), pl.col("condition").is_in(data.conditions)
    )
    cut = f" The first {_MOST_ARMS} arms are drawn." * (len(data.design.arms) > _MOST_ARMS)
    blocks: list[Block] = [
        HtmlTable(
            "arms",
            kept.insert_column(1, pl.Series("changes", changes)),
            f"How many differences have the same sign as in the arm {data.arm}. Each arm has its own baseline."
            + " Where every difference is 0, there is no sign to compare." * kept["same_sign"].has_nulls(),
        ),
        Chart(
            "arms",
            figures.arm_differences(drawn),
            f"Differences from {data.baseline} in each arm, with their 95% intervals where there are any.{cut}",
        ),
        HtmlTable("arm_differences", rows, "Every arm's differences", _with_margins(rows, ["arm", "condition"]), True),
    ]
    return Section("Arms", blocks)


def _changed(data: ReportData, name: str) -> str:
    arm, first = data.design.arms[name], next(iter(data.design.arms.values()))
    changes = [f"{key} = {setting(value)}" for key, value in arm.parameters.items()]
    if arm.wording:
        return ", ".join([*changes, "prompts {1} with messages {2}".format(*arm.wording)])
    return ", ".join(changes + ["other prompts, labels or models"] * (arm.source != first.source)) or "nothing"


def last_day(data: ReportData) -> Section | None:
    means = data.means.filter(~BY_ACCESS)
    if means["mean"].is_null().all():
        return None
    texts = [number(mean, outcome) for mean, outcome in means.select("mean", "outcome").iter_rows()]
    caption = "Class means over all students, averaged over classrooms. An absent student keeps their last values."
    blocks: list[Block] = [
        HtmlTable("means", means, caption + data.measured_note, _by_outcome(means, texts, ["condition"]))
    ]
    return Section("The last day", [*blocks, *_attending(data), *_rankings(data)])


def _attending(data: ReportData) -> list[Block]:
    if (runs := data.runs) is None:
        return []
    means = data.by_condition(
        runs,
        *(pl.mean(f"attending_{name}").alias(name) for name in (*variables_in(runs.collect_schema()), "closeness")),
        emptied_runs=pl.col("attending_stress").null_count(),
    )
    caption = (
        "Means over those who still attend. They leave out the students who fared worst, and classes that emptied."
    )
    return [HtmlTable("attending_means", means, f"{caption} {data.runs_note}")]


def _rankings(data: ReportData) -> list[Block]:
    if len(data.conditions) < 2 or (sample := data.first_runs) is None:
        return []
    ranks = (
        data.means.filter(pl.col("outcome").is_in(STUDY_OUTCOMES), pl.col("condition").is_in(data.conditions))
        .drop_nulls("mean")
        .select(
            "outcome", "condition", "mean", rank=pl.col("mean").round(12).rank("min", descending=True).over("outcome")
        )
        .join(concordance(observations(sample.runs)).select(pl.col("outcome").cast(pl.String), "w"), on="outcome")
    )
    shown = {}
    for outcome in STUDY_OUTCOMES:
        rows = ranks.filter(outcome=outcome).sort("rank", "condition")
        shown[outcome] = [*rows["condition"], f"W = {number(rows['w'][0])}"] if len(rows) else []
    positions = ["highest", *[""] * (len(shown["stress"]) - 3), "lowest", "agreement"]
    if len(positions) != len(shown["stress"]):
        return []
    ties = " Conditions that tie are in alphabetical order." * ranks.select("outcome", "rank").is_duplicated().any()
    caption = (
        f"Conditions ranked by their mean.{ties} Kendall's W is 1 if every classroom ranks them alike, and 0 if "
        f"there is no agreement. W is {sample.note[0].lower()}{sample.note[1:]}"
    )
    return [
        HtmlTable(
            "rankings", ranks.sort("outcome", "rank", "condition"), caption, pl.DataFrame({"rank": positions, **shown})
        )
    ]
