"""How well raters of the same items agree, be they evaluators or people. NaN marks an item that was not rated."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fastsim.analysis.inference import TOLERANCE, Floats
from fastsim.errors import InputError


@dataclass(frozen=True)
class Agreement:
    """One rater against a reference, over the items that both rated. None is what those items cannot tell."""

    items: int
    bias: float | None
    """The mean of the rater's value less the reference's."""
    rho: float | None
    """Spearman's rank correlation, ties averaged."""
    sign_agreement: float | None
    """The share of items with the same sign, where zero is a sign of its own."""
    alpha: float | None
    """Krippendorff's alpha for interval data."""


@dataclass(frozen=True)
class Repeatability:
    """One rater's answers to inputs that it was given more than once."""

    groups: int
    identical_groups: int
    sd: float | None
    """The pooled standard deviation within groups."""
    alpha: float | None
    """Krippendorff's alpha, with each repeat as a rater."""


@dataclass(frozen=True)
class Scale:
    """The factor that takes a rater's values closest to the reference's, with its 95% interval."""

    items: int
    scale: float | None
    ci_low: float | None
    ci_high: float | None


def compare_raters(ratings: ArrayLike, reference: ArrayLike) -> Agreement:
    """Compare two raters' values of the same items."""
    from scipy import stats

    ours, theirs = _rated_by_both(ratings, reference)
    if not len(ours):
        return Agreement(0, None, None, None, None)
    # Means of several answers differ by rounding, which must break no tie and give no sign.
    ranked = np.round([ours, theirs], 12)
    return Agreement(
        items=len(ours),
        bias=float((ours - theirs).mean()),
        rho=float(stats.spearmanr(*ranked).statistic) if np.ptp(ranked, axis=1).all() else None,
        sign_agreement=float((np.sign(ranked[0]) == np.sign(ranked[1])).mean()),
        alpha=krippendorff_alpha(np.column_stack([ours, theirs])),
    )


def krippendorff_alpha(ratings: ArrayLike) -> float | None:
    """Alpha for interval data, from an array of items by raters. None if nothing is rated twice, or nothing varies."""
    table = _table(ratings)
    return _alpha(_repeated(table.ravel(), np.repeat(np.arange(len(table)), table.shape[1])))


def disagreement(ratings: ArrayLike) -> Floats:
    """Each item's highest rating less its lowest, from an array of items by raters. NaN with under two ratings."""
    table = _table(ratings)
    span = np.fmax.reduce(table, axis=1, initial=-np.inf) - np.fmin.reduce(table, axis=1, initial=np.inf)
    return np.where(np.isfinite(table).sum(axis=1) > 1, span, np.nan)


def repeatability(ratings: ArrayLike, inputs: ArrayLike) -> Repeatability:
    """How alike one rater's values are wherever `inputs` (numbers or text, one for each value) are identical."""
    values, labels = _floats(ratings), np.asarray(inputs)
    _check_lengths(values, labels)
    groups = _repeated(values, np.unique(labels, return_inverse=True)[1])
    if groups.is_empty():
        return Repeatability(0, 0, None, None)
    variance = np.average(groups["variance"].to_numpy(), weights=groups["count"].to_numpy() - 1)
    return Repeatability(groups.height, int(groups["identical"].sum()), float(np.sqrt(variance)), _alpha(groups))


def fit_scale(ratings: ArrayLike, reference: ArrayLike) -> Scale:
    """Least squares through the origin for `reference = scale * ratings`.

    Items must be independent: average several people's ratings of one item first. The interval is a t interval on the
    jackknife (HC3) error, since raters stray further on large changes than on small ones.
    """
    from scipy import stats

    ours, theirs = _rated_by_both(ratings, reference)
    informative = int((np.abs(ours) > TOLERANCE).sum())
    if not informative:
        return Scale(len(ours), None, None, None)
    weight = (ours**2).sum()
    scale = float((ours * theirs).sum() / weight)
    rest = weight - ours**2
    if informative < 2 or not rest.all():
        return Scale(len(ours), scale, None, None)
    influence = ours * (theirs - scale * ours) / rest
    margin = float(stats.t.ppf(0.975, informative - 1) * np.sqrt((influence**2).sum()))
    return Scale(len(ours), scale, scale - margin, scale + margin)


def _floats(ratings: ArrayLike) -> Floats:
    values = np.asarray(ratings, dtype=np.float64)
    if np.isinf(values).any():
        raise InputError("A rating is infinite. Give a number, or leave it blank.")
    return values


def _table(ratings: ArrayLike) -> Floats:
    table = _floats(ratings)
    if table.ndim != 2:
        raise InputError("Give the ratings as a table, with a row for each item and a column for each rater.")
    return table


def _check_lengths(first: Floats, second: Floats) -> None:
    if first.ndim != 1 or first.shape != second.shape:
        raise InputError(f"Give two lists with one entry for each item, not {first.shape} and {second.shape}.")


def _rated_by_both(ratings: ArrayLike, reference: ArrayLike) -> tuple[Floats, Floats]:
    ours, theirs = _floats(ratings), _floats(reference)
    _check_lengths(ours, theirs)
    both = np.isfinite(ours) & np.isfinite(theirs)
    return ours[both], theirs[both]


def _repeated(values: Floats, items: ArrayLike) -> pl.DataFrame:
    """A summary of each item that has two values or more."""
    value = pl.col("value")
    return (
        pl.DataFrame({"item": np.asarray(items), "value": values})
        .filter(value.is_finite())
        .group_by("item", maintain_order=True)
        .agg(count=pl.len(), mean=value.mean(), variance=value.var(), identical=value.max() - value.min() <= TOLERANCE)
        .filter(pl.col("count") > 1)
    )


def _alpha(items: pl.DataFrame) -> float | None:
    """With squared distances, observed and expected disagreement are twice the variance within items and overall."""
    if items.is_empty():
        return None
    counts, means, variances = (items[column].to_numpy() for column in ("count", "mean", "variance"))
    between = (counts * (means - np.average(means, weights=counts)) ** 2).sum()
    overall = (between + ((counts - 1) * variances).sum()) / (counts.sum() - 1)
    return float(1 - np.average(variances, weights=counts) / overall) if overall > TOLERANCE**2 else None
