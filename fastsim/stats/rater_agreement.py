"""How well raters of the same items agree, be they evaluators or people. NaN marks an item that was not rated."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fastsim.stats.group_sums import ordered_mean
from fastsim.stats.paired_tests import TOLERANCE, Floats


class Agreement(NamedTuple):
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


class Repeatability(NamedTuple):
    """One rater's answers to inputs that it was given more than once."""

    groups: int
    identical_groups: int
    sd: float | None
    """The pooled standard deviation within groups."""
    alpha: float | None
    """Krippendorff's alpha, with each repeat as a rater."""


def compare_raters(ratings: ArrayLike, reference: ArrayLike) -> Agreement:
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
        alpha=_alpha(_repeated(np.concatenate([ours, theirs]), np.tile(np.arange(len(ours)), 2))),
    )


def repeatability(ratings: ArrayLike, inputs: ArrayLike) -> Repeatability:
    """How alike one rater's values are wherever `inputs` (numbers or text, one for each value) are identical."""
    groups = _repeated(np.asarray(ratings, np.float64), np.unique(np.asarray(inputs), return_inverse=True)[1])
    if groups.is_empty():
        return Repeatability(0, 0, None, None)
    variance = np.average(groups["variance"].to_numpy(), weights=groups["count"].to_numpy() - 1)
    return Repeatability(groups.height, int(groups["identical"].sum()), float(np.sqrt(variance)), _alpha(groups))


def fit_scale(ratings: ArrayLike, reference: ArrayLike) -> tuple[float, float, float] | tuple[None, None, None]:
    """Least squares through the origin for `reference = scale * ratings`: the scale, and its 95% interval.

    Items must be independent: average several people's ratings of one item first. The interval is a t interval on the
    jackknife (HC3) error, since raters stray further on large changes than on small ones.
    """
    from scipy import stats

    ours, theirs = _rated_by_both(ratings, reference)
    informative = int((np.abs(ours) > TOLERANCE).sum())
    weight = (ours**2).sum()
    if informative < 2 or not (rest := weight - ours**2).all():
        return None, None, None  # one rating fits any scale exactly
    scale = float((ours * theirs).sum() / weight)
    influence = ours * (theirs - scale * ours) / rest
    margin = float(stats.t.ppf(0.975, informative - 1) * np.sqrt((influence**2).sum()))
    return scale, scale - margin, scale + margin


def _rated_by_both(ratings: ArrayLike, reference: ArrayLike) -> tuple[Floats, Floats]:
    ours, theirs = np.asarray(ratings, np.float64), np.asarray(reference, np.float64)
    both = np.isfinite(ours) & np.isfinite(theirs)
    return ours[both], theirs[both]


def _repeated(values: Floats, items: ArrayLike) -> pl.DataFrame:
    """A summary of each item that has two values or more."""
    value = pl.col("value")
    return (
        pl.DataFrame({"item": np.asarray(items), "value": values})
        .filter(value.is_finite())
        .group_by("item", maintain_order=True)
        .agg(
            count=pl.len(),
            mean=ordered_mean(value),
            variance=value.var(),
            identical=value.max() - value.min() <= TOLERANCE,
        )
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
