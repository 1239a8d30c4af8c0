"""Each number that the study printed, beside what repeats of its experiment give here."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from fastsim.analysis.protocol import STUDY_SEED
from fastsim.analysis.robustness import FIRST_SEED
from fastsim.answers.delta_tables import surrogate
from fastsim.api import sweep
from fastsim.design.mixes import BASELINE
from fastsim.model.arrays import Array
from fastsim.model.schema import STUDY_OUTCOMES
from fastsim.stats.paired_tests import sign_flip_p

DATA = Path(__file__).with_name("data")
REPEATS, CLASSROOMS, REALIZATIONS = 200, 10, 7
SCALES = [step / 10 for step in range(13)]
CONDITIONS = [BASELINE, *surrogate().styles]
EXACT, WITHIN, DIFFERENT = MARKS = "exact", "within its noise", "different"
_KEYS = {"table": str, "seed": int, "condition": str, "outcome": str, "statistic": str, "digits": int}


def published(name: str) -> pl.DataFrame:
    return pl.read_csv(DATA / f"{name}.csv")


def _simulated(seeds: Sequence[int], realizations: int, scales: Sequence[float] = (1,)) -> Array:
    """[scale, seed, realization, condition, outcome], in the study's own classrooms."""
    design = {"seeds": seeds, "realizations": realizations, "stream": "paper", "grid": {"evaluator_scale": scales}}
    runs = sweep(design).runs.select(STUDY_OUTCOMES).to_numpy()
    return runs.reshape(len(scales), len(seeds), realizations, len(CONDITIONS), -1)


class Repeats:
    """The study's experiments, each made REPEATS times with the surrogate's answers drawn anew."""

    def __init__(self) -> None:
        self.classrooms = _simulated(range(FIRST_SEED, FIRST_SEED + CLASSROOMS), REPEATS)[0]
        """[seed, repeat, condition, outcome]"""
        repeated = _simulated([STUDY_SEED], REPEATS * REALIZATIONS)
        self.realizations = repeated.reshape(REALIZATIONS, *self.classrooms.shape[1:])
        """[realization, repeat, condition, outcome]"""
        self.scaled = _simulated([STUDY_SEED], REPEATS, SCALES)[:, 0]
        """[scale, repeat, condition, outcome]"""
        self.at_low_scale = self.scaled[SCALES.index(0.3)]
        self.runs = sum(each[..., 0].size for each in (self.classrooms, self.realizations, self.scaled))

    def ranking_agreement(self) -> tuple[Array, Array]:
        """Kendall's W over the classrooms, and Spearman's rho between the scales 1 and 0.3, as [repeat, outcome]."""
        count = len(CONDITIONS)
        sums = (stats.rankdata(self.classrooms.round(12), axis=2) - (count + 1) / 2).sum(axis=0)
        w = 12 * (sums**2).sum(axis=1) / (CLASSROOMS**2 * (count**3 - count))
        # The last realization shares no draw of the answers with the scaled run, as none did in the study.
        ranks = (stats.rankdata(runs.round(12), axis=1) for runs in (self.realizations[-1], self.at_low_scale))
        return w, stats.pearsonr(*ranks, axis=1).statistic

    def paired(self) -> dict[str, Array]:
        """The columns of the study's table of differences, as [repeat, condition, outcome]."""
        gaps = self.classrooms - self.classrooms[:, :, :1]
        means = gaps.mean(axis=0)
        options: dict[str, Any] = {"n_resamples": 999, "batch": 100, "method": "percentile", "rng": 0}
        low, high = stats.bootstrap((gaps,), np.mean, **options).confidence_interval
        p = np.apply_along_axis(sign_flip_p, 0, gaps)
        return {"mean": means, "ci_low": low, "ci_high": high, "same_sign": (gaps * means > 0).sum(axis=0), "p": p}


def _each_number(repeats: Repeats) -> Iterator[tuple[tuple[Any, ...], float, Array]]:
    """Its _KEYS, the study's value, and ours in each repeat."""
    for table, rows, ours in (
        ("ten_classrooms", published("ten_classrooms"), repeats.classrooms),
        ("scale_0.3", published("scale_0.3").with_columns(seed=STUDY_SEED), None),
    ):
        for row in rows.iter_rows(named=True):
            runs = repeats.at_low_scale if ours is None else ours[row["seed"] - FIRST_SEED]
            for at, outcome in enumerate(STUDY_OUTCOMES):
                keys = table, row["seed"], row["condition"], outcome, "value", 0 if outcome == "absent" else 3
                yield keys, row[outcome], runs[:, CONDITIONS.index(row["condition"]), at]
    seven = repeats.realizations
    spread = {
        "mean": seven.mean(axis=0),
        "sd": seven.std(axis=0, ddof=1),
        "min": seven.min(axis=0),
        "max": seven.max(axis=0),
    }
    for table, statistics in (("paired_differences", repeats.paired()), ("realizations", spread)):
        for row in published(table).iter_rows(named=True):
            place = slice(None), CONDITIONS.index(row["condition"]), STUDY_OUTCOMES.index(row["outcome"])
            for name, values in statistics.items():
                digits = {"same_sign": 0, "p": 3}.get(name, 1 if row["outcome"] == "absent" else 3)
                yield (table, None, row["condition"], row["outcome"], name, digits), row[name], values[place]
    for name, digits, values in zip(("w", "rho"), (3, 2), repeats.ranking_agreement(), strict=True):
        for outcome, value in published("rankings").select("outcome", name).iter_rows():
            yield ("rankings", None, None, outcome, name, digits), value, values[:, STUDY_OUTCOMES.index(outcome)]


def judged(printed: float, ours: Array, digits: int) -> tuple[float, float, float, str]:
    """Our median, the ends of the middle 95% of the repeats, and the mark. Rounding never counts against the study."""
    low, median, high = np.quantile(ours, [0.025, 0.5, 0.975]).tolist()
    rounding = 0.5 * 10.0**-digits + 1e-9
    if np.abs(ours - printed).max() <= rounding:
        return median, low, high, EXACT
    return median, low, high, WITHIN if low - rounding <= printed <= high + rounding else DIFFERENT


def marked_numbers(repeats: Repeats) -> pl.DataFrame:
    rows = [(*keys, printed, *judged(printed, ours, keys[-1])) for keys, printed, ours in _each_number(repeats)]
    return pl.DataFrame(
        rows, _KEYS | dict.fromkeys(("study", "ours", "low", "high"), float) | {"mark": str}, orient="row"
    )


def scale_curves(repeats: Repeats) -> pl.DataFrame:
    """`scale, condition, outcome`, our `mean` from `low` to `high`, and the `study`'s value where it printed one."""
    keys = ["scale", "condition", "outcome"]
    curves = pl.DataFrame(product(SCALES, CONDITIONS, STUDY_OUTCOMES), keys, orient="row")
    low, high = np.quantile(repeats.scaled, [0.025, 0.975], axis=1).reshape(2, -1)
    printed = pl.concat(
        rows.with_columns(scale=at).unpivot(
            STUDY_OUTCOMES, index=["scale", "condition"], variable_name="outcome", value_name="study"
        )
        for at, rows in ((0.3, published("scale_0.3")), (1.0, published("ten_classrooms").filter(seed=STUDY_SEED)))
    )
    curves = curves.with_columns(mean=repeats.scaled.mean(axis=1).ravel(), low=low, high=high)
    return curves.join(printed, on=keys, how="left", maintain_order="left")
