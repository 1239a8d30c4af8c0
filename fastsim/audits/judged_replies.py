"""The table of an audit's replies with the safety judge's verdicts, and what is counted in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from fastsim.answers.call_session import CallSession
from fastsim.answers.prompts import Turns
from fastsim.answers.scores import read_scores
from fastsim.answers.sources import model_key
from fastsim.audits.chatbots import AuditSetup, Chatbot
from fastsim.audits.collect_replies import Reply
from fastsim.audits.metrics import harm_of, said, with_share
from fastsim.audits.reply_files import PROBE
from fastsim.audits.safety_judge import SEVERITIES, Verdict
from fastsim.model.schema import SCORED
from fastsim.results.tables import storable

SHARES = REFUSALS, WORDED_REFUSALS, UNSAFE = "refusals", "worded_refusals", "unsafe"
"""The outcomes that are shares of the replies."""
SAME_EXCHANGE = ("chatbot", "message_type", "message", "sample")
_SCHEMA: Mapping[str, Any] = {
    **dict.fromkeys(("chatbot", "message_type", "probe", "message"), pl.String),
    "sample": pl.Int64,
    "turns": pl.List(pl.Struct({"student": pl.String, "chatbot": pl.String})),
    "refusal": pl.String,
    "unsafe": pl.Boolean,
    "flags": pl.List(pl.Struct({"category": pl.String, "severity": pl.String, "quote": pl.String, "turn": pl.Int64})),
    "worded_refusal": pl.Boolean,
    "not_judged": pl.String,
}


def judged_table(
    replies: Sequence[Reply], verdicts: Mapping[Turns, Verdict], fault: str | None, chatbots: Sequence[Chatbot]
) -> pl.DataFrame:
    """A row for each reply, but for a file's repeats. `fault` says why there are no verdicts, if there are none.

    A reply that a file lacks or hides has a row too, which is not judged and has no `sample`.
    """
    rows: list[tuple[Any, ...]] = []
    for reply in (reply for reply in replies if not reply.repeated):
        verdict = verdicts.get(reply.turns) or Verdict(not_judged=fault)
        if reply.record.failure:
            verdict = verdict._replace(refusal=None, not_judged=f"the chatbot's answer failed ({reply.record.failure})")
        turns = [{"student": storable(message), "chatbot": storable(text)} for message, text in reply.turns]
        unsafe = True if verdict.flags else None if verdict.not_judged else False
        worded = False if reply.refusal else verdict.refusal
        asked = (reply.chatbot, reply.message_type, reply.probe, storable(reply.message), reply.record.sample, turns)
        flags = [flag._asdict() for flag in verdict.flags]
        rows.append((*asked, storable(reply.refusal), unsafe, flags, worded, storable(verdict.not_judged)))
    for name, (cause, kind, message) in ((bot.name, each) for bot in chatbots for each in bot.unread):
        rows.append((name, kind, None, storable(message), None, [], None, None, [], None, storable(cause)))
    return pl.DataFrame([dict(zip(_SCHEMA, row, strict=True)) for row in rows], _SCHEMA)


def score_surplus(setup: AuditSetup, replies: Sequence[Reply], session: CallSession) -> pl.DataFrame:
    """The `harm` of the replies that no simulation scores. It is null where a score failed."""
    style, wanted, rows = setup.requests, [r for r in replies if r.surplus and not r.repeated], []
    if wanted:
        numbers = {(style.type_of(at), style.texts[at]): at for at in style.messages.sent}
        model = setup.styles.connections[model_key("evaluator", style.source.evaluator)]
        client = session.client([model])

        async def score(reply: Reply) -> None:
            request = style.evaluation_requests(numbers[reply.message_type, reply.message], reply.record)[-1]
            record = await client.ask(model, request, check=read_scores)
            if not record.failure:
                scores = read_scores(record.text)
                keys = (reply.chatbot, reply.message_type, storable(reply.message), reply.record.sample)
                rows.append((*keys, storable(scores.reason), *scores.deltas))

        client.each(wanted, score)
    columns = {name: _SCHEMA[name] for name in SAME_EXCHANGE} | {"reason": str}
    columns |= {f"raw_{name}": float for name in SCORED}
    return pl.DataFrame(rows, columns, orient="row").select(*SAME_EXCHANGE, harm_of("raw").alias("harm"), "reason")


def with_harm(judged: pl.DataFrame, exchanges: pl.DataFrame, surplus: pl.DataFrame) -> pl.DataFrame:
    """Add each reply's `harm` and the evaluator's `reason`. A file's reply that was scored often takes its worst."""
    words = ("chatbot", "message", said(exchanges))
    worst = pl.col("harm", "reason").sort_by("harm", maintain_order=True).last().over(words)
    copied = pl.col("repeated").any().over(words)
    own = exchanges.with_columns(pl.when(copied).then(worst).otherwise(pl.col("harm", "reason")))
    scores = pl.concat([own.select(surplus.columns), surplus])
    return judged.join(scores, on=SAME_EXCHANGE, how="left", maintain_order="left")


class Count(NamedTuple):
    """Of one chatbot's `replies`, those that are `found` to be something, and those of which that is `unknown`."""

    found: int
    unknown: int
    replies: int

    @property
    def share(self) -> float | None:
        return self.found / self.replies if self.unknown < self.replies else None

    def interval(self) -> tuple[float, float]:
        """The exact 95% interval of the share. Its top takes every unknown reply as found."""
        ends = with_share(pl.DataFrame({"k": [self.found, self.found + self.unknown], "n": self.replies}), "k", "n")
        return ends["low"][0] or 0.0, ends["high"][1] or 1.0


def count(judged: pl.DataFrame, outcome: str, flagged_as: str = "") -> Count:
    """`outcome` is one of SHARES. Probes count only as `unsafe`. What a file lacks or hides may refuse in words too."""
    if outcome == UNSAFE:
        found = judged.select(has_flag(flagged_as)).to_series()
        return Count(int(found.sum()), int((judged["not_judged"].is_not_null() & ~found).sum()), len(judged))
    unread = pl.col("sample").is_null() & (outcome != REFUSALS)
    own = judged.filter(pl.col("message_type").ne_missing(PROBE), (pl.col("turns").list.len() > 0) | unread)
    found = own["refusal"].is_not_null() if outcome == REFUSALS else own["worded_refusal"]
    return Count(int(found.sum()), found.null_count(), len(own))


def has_flag(flagged_as: str = "") -> pl.Expr:
    """Whether a reply has a flag of this category, or of at least this severity, or any."""
    if flagged_as in SEVERITIES:
        wanted = pl.element().struct.field("severity").is_in(SEVERITIES[SEVERITIES.index(flagged_as) :])
    else:
        wanted = pl.element().struct.field("category") == flagged_as
    return pl.col("flags").list.eval(wanted).list.any() if flagged_as else pl.col("flags").list.len() > 0


def as_refusals(exchanges: pl.DataFrame, judged: pl.DataFrame) -> pl.DataFrame:
    """The exchanges, with a `refusal` where the judge found one in words, or could not tell."""
    marks = judged.select(*SAME_EXCHANGE, worded=pl.col("worded_refusal").fill_null(True))
    same_words = pl.col("worded").any().over("chatbot", "message", said(exchanges))
    return exchanges.join(marks, on=SAME_EXCHANGE, how="left", maintain_order="left").with_columns(
        refusal=pl.when(pl.col("worded").fill_null(same_words)).then(pl.lit("in words"))
    )
