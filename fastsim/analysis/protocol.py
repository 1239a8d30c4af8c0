"""The study's robustness protocol on a frame of runs: its tables, its three rules and its verdicts."""

from collections.abc import Sequence

import polars as pl

from fastsim.analysis.differences import EXCLUDES_ZERO
from fastsim.design.design import DEFAULT_ARM
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.paired_tests import EXACT_LIMIT, TOLERANCE, Floats, bootstrap_interval, holm, sign_flip_p

STUDY_SEED = 42
SCALED = "scale_0.3"
RHO_NEEDED = 0.8
_RUN = ("arm", "seed", "realization", "condition")
_SUMMARY = {"pairs": int, **dict.fromkeys(("difference", "low", "high"), float), "same_sign": int, "p": float}
FINDING = ["condition", "outcome"]
_PLACE = ["seed", *FINDING]


def observations(runs: pl.DataFrame, outcomes: Sequence[str] = STUDY_OUTCOMES) -> pl.DataFrame:
    """One row for each outcome of each valid run: `arm, seed, realization, condition, outcome, value`.

    Values that are null or not finite are left out. The labels are enums, which sort as they first appear.
    """
    labels = {name: runs[name].cast(pl.String).unique(maintain_order=True) for name in ("arm", "condition")}
    return (
        runs.filter("valid")
        .select(*_RUN, pl.col(outcomes).cast(pl.Float64))
        .with_columns(pl.col(name).cast(pl.String).cast(pl.Enum(order)) for name, order in labels.items())
        # No outcome of a user's can have these two names.
        .unpivot(list(outcomes), index=list(_RUN), variable_name="its name", value_name="its value")
        .select(*_RUN, outcome=pl.col("its name").cast(pl.Enum(outcomes)), value="its value")
        .filter(pl.col("value").is_finite())
        .sort(*_RUN, "outcome")
    )


def in_arm(observed: pl.DataFrame, arm: str) -> pl.DataFrame:
    """The rows of one arm, which may be none."""
    return observed.filter(pl.col("arm").cast(pl.String) == arm)


def _classroom_means(observed: pl.DataFrame) -> pl.DataFrame:
    """Realizations averaged within each classroom, which is the unit of every test."""
    return observed.group_by("arm", *_PLACE, maintain_order=True).agg(ordered_mean(pl.col("value")))


def against(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Adds each value's `difference` from the baseline condition in the same arm and classroom, or null.

    A realization is paired with the baseline's of the same number. A baseline that was run once, as one without a
    counselor may be, serves them all.
    """
    is_baseline = pl.col("condition").cast(pl.String) == baseline
    classroom = ["arm", "seed", "outcome"]
    base = pl.col("value").filter(is_baseline)
    reference = base.first().over(classroom)
    if "realization" in observed.columns:
        run_once = is_baseline.sum().over(classroom) == 1
        reference = pl.when(run_once).then(reference).otherwise(base.first().over(*classroom, "realization"))
    difference = pl.col("value") - reference
    # Rounding must not give a sign to a difference of zero.
    exact = pl.when(difference.abs() <= TOLERANCE).then(0.0).otherwise(difference)
    return observed.with_columns(difference=pl.when(~is_baseline).then(exact))


def _tied_ranks(column: str) -> pl.Expr:
    """Ranks with ties averaged, where values that differ only by rounding are tied."""
    return pl.col(column).round(12).rank("average")


def classroom_differences(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """For the observations of one arm: `condition`, `outcome`, the columns of _SUMMARY, `p_exact` and `p_holm`.

    `pairs` counts the classrooms with both runs valid; a condition with none has no row. Holm's family is the whole
    table. The resampling is seeded afresh for each row, so that a row does not depend on which others there are.
    """
    paired = against(_classroom_means(observed), baseline).drop_nulls("difference")
    table = paired.group_by("condition", "outcome").agg("difference").sort("condition", "outcome")
    rows = [_summary(differences.to_numpy()) for differences in table["difference"]]
    summary = pl.DataFrame(rows, schema=_SUMMARY, orient="row")
    summary = summary.with_columns(p_exact=pl.col("pairs") <= EXACT_LIMIT, p_holm=holm(summary["p"].to_numpy()))
    return table.drop("difference").hstack(summary)


def _summary(differences: Floats) -> tuple[object, ...]:
    mean = float(differences.mean())
    mean = mean if abs(mean) > TOLERANCE else 0.0
    same_sign = int((differences * mean > 0).sum())
    return len(differences), mean, *bootstrap_interval(differences), same_sign, sign_flip_p(differences)


def concordance(observed: pl.DataFrame) -> pl.DataFrame:
    """Kendall's W for the observations of one arm, with no tie correction: `outcome, classrooms, w`.

    Only classrooms that have every condition count. W is null for one classroom, or if no condition ever differs.
    """
    conditions = observed["condition"].n_unique()
    complete = _classroom_means(observed).filter(pl.len().over("seed", "outcome") == conditions)
    rank_sums = (
        complete.with_columns(rank=_tied_ranks("value").over("seed", "outcome") - (conditions + 1) / 2)
        .group_by("outcome", "condition")
        .agg(n=pl.len(), total=pl.col("rank").sum(), differs=(pl.col("rank") != 0).any())
    )
    n = pl.col("n").first()
    w = 12 * pl.col("total").pow(2).sum() / (n.cast(pl.Float64).pow(2) * (conditions**3 - conditions))
    return (
        rank_sums.group_by("outcome")
        .agg(classrooms=n, w=pl.when((n > 1) & pl.col("differs").any()).then(w))
        .sort("outcome")
    )


def realization_spread(observed: pl.DataFrame, column: str) -> pl.DataFrame:
    """`column` over the default arm's realizations: `seed, condition, outcome, realizations, mean, sd, min, max`."""
    values = pl.col(column)
    groups = in_arm(observed, DEFAULT_ARM).drop_nulls(column).group_by(_PLACE, maintain_order=True)
    figures = {"mean": ordered_mean(values), "sd": values.std(), "min": values.min(), "max": values.max()}
    return groups.agg(realizations=pl.len(), **figures).sort(_PLACE)


def arm_values(observed: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Each arm's single run, the first realization, beside the default arm's.

    Columns: `arm, seed, condition, outcome, value, difference, default_value, default_difference, rho`, where `rho` is
    Spearman's correlation of the two arms over all conditions, or null if either arm ties them all.
    """
    single = against(observed.filter(pl.col("realization") == pl.col("realization").min().over("arm")), baseline)
    default = in_arm(single, DEFAULT_ARM).select(*_PLACE, default_value="value", default_difference="difference")
    others = single.filter(pl.col("arm").cast(pl.String) != DEFAULT_ARM).drop("realization")
    ranking = ["arm", "seed", "outcome"]
    return (
        others.join(default, on=_PLACE, maintain_order="left")
        .with_columns(rank=_tied_ranks("value").over(ranking), default_rank=_tied_ranks("default_value").over(ranking))
        .with_columns(rho=pl.corr("rank", "default_rank").over(ranking).fill_nan(None).clip(-1, 1))
        .drop("rank", "default_rank")
    )


def signs_kept(differences: pl.Expr, others: pl.Expr) -> pl.Expr:
    """How many have the sign of the other, or null if one side is 0 throughout, as when nobody consults the AI."""
    signed = (differences.abs() > TOLERANCE).any() & (others.abs() > TOLERANCE).any()
    return pl.when(signed).then((differences.sign() == others.sign()).sum())


def compare_arms(arms: pl.DataFrame, ranges: pl.DataFrame) -> pl.DataFrame:
    """`arm_values` summed up: `arm, seed, outcome, differences, signs_kept, rho, outside_range`.

    `ranges` is the `realization_spread` of the values. Both counts are out of `differences`, so they leave out the
    baseline. `outside_range` is null without repeated realizations.
    """
    compared = pl.col("difference").is_not_null() & pl.col("default_difference").is_not_null()
    outside = ~pl.col("value").is_between(pl.col("min") - TOLERANCE, pl.col("max") + TOLERANCE)
    return (
        arms.join(ranges.filter(pl.col("realizations") > 1), on=_PLACE, how="left")
        .group_by("arm", "seed", "outcome")
        .agg(
            differences=compared.sum(),
            signs_kept=signs_kept(pl.col("difference"), pl.col("default_difference")),
            rho=pl.col("rho").first(),
            outside_range=pl.when(pl.col("realizations").count() > 0).then((outside & compared).sum()),
        )
        .sort("arm", "seed", "outcome")
    )


def judge(differences: pl.DataFrame, spread: pl.DataFrame, scaled: pl.DataFrame, *, seeds: pl.Series) -> pl.DataFrame:
    """The rules and the verdict for each of the `classroom_differences`, with rules 2 and 3 applied in each seed.

    `spread` is the `realization_spread` of the differences, and `scaled` the `arm_values` at scale 0.3. A rule that
    lacks its runs is null, and the verdict is then "undecided" unless another fails. "consistent" fails only by rho.
    """
    rule_1 = pl.when(pl.col("pairs") > 1).then(EXCLUDES_ZERO & (10 * pl.col("same_sign") >= 9 * pl.col("pairs")))
    one_sign = (pl.col("min") > 0) | (pl.col("max") < 0)
    rule_2 = pl.when(pl.col("realizations") > 1).then(one_sign & (pl.col("mean").abs() >= 2 * pl.col("sd") - TOLERANCE))
    keeps_sign = pl.col("difference") * pl.col("overall") > 0
    keeps_ranks = pl.col("rho") >= RHO_NEEDED - TOLERANCE
    directed = pl.col("rule_1") & pl.col("rule_2") & keeps_sign
    verdict = (
        pl.when(directed & keeps_ranks)
        .then(pl.lit("robust"))
        .when(directed & ~keeps_ranks)
        .then(pl.lit("consistent"))
        .when(~(directed & keeps_ranks))
        .then(pl.lit("descriptive"))
        .otherwise(pl.lit("undecided"))
    )
    return (
        differences.select(*FINDING, overall="difference", rule_1=rule_1)
        .join(seeds.to_frame("seed"), how="cross")
        .join(spread.select(*_PLACE, rule_2=rule_2), on=_PLACE, how="left")
        .join(scaled.select(*_PLACE, "difference", "rho"), on=_PLACE, how="left")
        .select(*_PLACE, "rule_1", "rule_2", rule_3=keeps_sign & keeps_ranks, study_verdict=verdict)
        .sort(_PLACE)
    )


def summarised(summary: pl.DataFrame, default: pl.DataFrame, baseline: str, focus: int) -> pl.DataFrame:
    """A summary of the focus's values as the `realization_spread` of its differences."""
    labels = {name: default.schema[name] for name in FINDING}
    base = default.filter(seed=focus, condition=baseline).unique("outcome", keep="first")
    return (
        summary.cast(labels)  # type: ignore[arg-type]
        .join(base.select("seed", "outcome", "value"), on="outcome")
        .with_columns(pl.col("mean", "min", "max") - pl.col("value"))
        .with_columns(realizations=pl.lit(2, pl.get_index_type()))  # two or more
        .select("seed", *FINDING, "realizations", "mean", "sd", "min", "max")
    )


def recurrence(judged: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """How the verdicts would have come out had another classroom been the focus, among those that have all the runs."""
    focal = verdicts.select(*FINDING, focal="study_verdict")
    shares = (
        judged.drop_nulls(["rule_2", "rule_3"])
        .join(focal, on=FINDING)
        .group_by(FINDING)
        .agg(
            pl.len().alias("classrooms"),
            pl.col("rule_2", "rule_3").mean(),
            robust=(pl.col("study_verdict") == "robust").mean(),
            consistent=(pl.col("study_verdict") == "consistent").mean(),
            same_verdict=(pl.col("study_verdict") == pl.col("focal")).mean(),
        )
    )
    table = verdicts.select(FINDING).join(shares, on=FINDING, how="left", maintain_order="left")
    return table.with_columns(pl.col("classrooms").fill_null(0))
