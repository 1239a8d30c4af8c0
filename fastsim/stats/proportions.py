"""A count out of a total, in words or with its interval."""

import polars as pl


def out_of(part: str, whole: str, form: str = "{}/{}") -> pl.Expr:
    """Two columns as "3/6", or null where there was nothing to count."""
    return pl.when(pl.col(whole) > 0).then(pl.format(form, part, whole))


def same_sign_out_of(whole: str, form: str = "{}/{}") -> pl.Expr:
    """A `difference` of 0 has no sign that others could share."""
    return pl.when(pl.col("difference") != 0).then(out_of("same_sign", whole, form))


def with_share(counts: pl.DataFrame, part: str, whole: str) -> pl.DataFrame:
    """Add `share`, and the `low` and `high` of its exact 95% (Clopper–Pearson) interval. A total of 0 has none."""
    from scipy.stats import binomtest

    rows = [
        (k / n, *map(float, binomtest(k, n).proportion_ci())) if n else (None, None, None)
        for k, n in counts.select(part, whole).iter_rows()
    ]
    return counts.hstack(pl.DataFrame(rows, dict.fromkeys(("share", "low", "high"), pl.Float64), orient="row"))
