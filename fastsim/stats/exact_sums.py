"""Sums that do not depend on the order of the rows.

Polars adds a group's floats in row order only in an eager `group_by(maintain_order=True)`. Anywhere else its threads
decide, and the last digits change from one call to the next. Whole numbers add alike in any order.
"""

import polars as pl

_UNIT = 2.0**-70
"""Leaves 57 bits for the whole part of a sum."""


def exact_sum(values: pl.Expr) -> pl.Expr:
    return (values / _UNIT).cast(pl.Int128).sum().cast(pl.Float64) * _UNIT


def exact_mean(values: pl.Expr) -> pl.Expr:
    """Null where there is no value."""
    return (exact_sum(values) / values.count()).fill_nan(None)
