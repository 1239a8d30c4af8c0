"""Sums and means for a `group_by` whose last digits never change. Polars' own follow the order of its threads."""

import polars as pl

_UNIT = 2.0**-70
"""Leaves 57 bits for the whole part of a sum."""


def ordered_sum(values: pl.Expr) -> pl.Expr:
    """In the order of the rows, of a frame in memory."""
    return values.implode().list.sum()


def ordered_mean(values: pl.Expr) -> pl.Expr:
    return values.implode().list.mean()


def streamed_sum(values: pl.Expr) -> pl.Expr:
    """In whole numbers, which add alike in any order, so that no group need be held in memory."""
    return (values / _UNIT).cast(pl.Int128).sum().cast(pl.Float64) * _UNIT


def streamed_mean(values: pl.Expr) -> pl.Expr:
    """Null where there is no value."""
    return (streamed_sum(values) / values.count()).fill_nan(None)
