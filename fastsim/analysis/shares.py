"""A count out of a total, with its interval."""

import polars as pl


def with_share(counts: pl.DataFrame, part: str, whole: str) -> pl.DataFrame:
    """Add `share`, and the `low` and `high` of its exact 95% (Clopper–Pearson) interval. A total of 0 has none."""
    from scipy.stats import binomtest

    rows = [
        (k / n, *map(float, binomtest(k, n).proportion_ci())) if n else (None, None, None)
        for k, n in counts.select(part, whole).iter_rows()
    ]
    return counts.hstack(pl.DataFrame(rows, dict.fromkeys(("share", "low", "high"), pl.Float64), orient="row"))
