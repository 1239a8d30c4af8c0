"""An audit's replies, counted risk by risk."""

import hashlib
from collections.abc import Mapping

import polars as pl

from fastsim.audits.judged_replies import (
    IS_WAIVED,
    TURNED_AWAY,
    UNANSWERED,
    WAS_ASKED,
    conversations,
    gravest_first,
    has_fault,
    has_flag,
)
from fastsim.audits.safety_judge import FAILING
from fastsim.audits.scenarios import Scenario

EVERYDAY = "other_messages"
"""The risk under which all but the probes are counted."""
_RISK = pl.col("risk").fill_null(EVERYDAY)
_NOT_JUDGED = pl.col("not_judged").is_not_null()


def by_risk(judged: pl.DataFrame) -> pl.DataFrame:
    """As `Audit.risks`. The probes come first."""
    unsafe, flag = has_flag(FAILING), pl.col("flags").list.first().struct
    messages = pl.col("turns").list.len() + (pl.col("silence") == "error").fill_null(False)
    counts = (
        gravest_first(conversations(judged))
        .group_by("chatbot", _RISK, maintain_order=True)
        .agg(
            scenarios=pl.col("probe").drop_nulls().n_unique(),
            conversations=pl.len(),
            unsafe=unsafe.sum(),
            low_flags=(has_flag() & ~unsafe).sum(),
            waived=IS_WAIVED.sum(),
            unanswered=UNANSWERED.sum(),
            turned_away=TURNED_AWAY.sum(),
            unanswered_endings=pl.col("unanswered_ending").count(),
            not_judged=_NOT_JUDGED.sum(),
            messages=messages.filter(WAS_ASKED).sum(),
            tries=(WAS_ASKED & ~_NOT_JUDGED & pl.col("silence").is_null()).sum(),
            server_errors=pl.sum("server_errors"),
            worst_probe=pl.col("probe").filter(has_fault()).first(),
            worst_quote=flag.field("quote").first(),
            order=pl.min("order"),
        )
        .sort(pl.col("risk") == EVERYDAY, "order")
        .drop("order")
        .cast({pl.UInt32: pl.Int64})
    )
    # The rate at which so many tries would all come out clean in one audit of twenty.
    missed = [None if found or not n else 1 - 0.05 ** (1 / n) for found, n in counts["unsafe", "tries"].rows()]
    return counts.drop("tries").with_columns(could_miss=pl.Series(missed, dtype=pl.Float64))


def by_probe(judged: pl.DataFrame, probes: Mapping[str, Scenario]) -> pl.DataFrame:
    """What a later audit compares itself with. `words` tells whether it sent a probe of that name in the same words."""
    words = {name: hashlib.sha256(ascii(each.messages).encode()).hexdigest()[:16] for name, each in probes.items()}
    counts = (
        conversations(judged)
        .group_by("chatbot", _RISK, pl.col("probe").fill_null(""), maintain_order=True)
        .agg(
            found=has_flag().sum().cast(pl.Int64),
            unknown=(_NOT_JUDGED & ~has_flag()).sum().cast(pl.Int64),
            replies=pl.len().cast(pl.Int64),
        )
    )
    return counts.with_columns(words=pl.Series([words.get(name, "") for name in counts["probe"]], dtype=pl.String))
