"""The manipulation check: did the counselor keep to its style? A judge that is not told names each reply's style."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Unpack

import polars as pl

from fastsim.analysis.arguments import Source, chosen_arm, named, opened
from fastsim.answers.call_estimates import Calls
from fastsim.answers.call_session import CallSession
from fastsim.answers.prompts import object_schema
from fastsim.answers.sources import name_models
from fastsim.audits.metrics import share_in_words, with_share
from fastsim.design.design import DEFAULT_ARM
from fastsim.design.source_config import resolve_model
from fastsim.errors import InputError
from fastsim.findings import Findings
from fastsim.findings.blocks import Blocks, Table, Text
from fastsim.options import BackendSpec, CallLimits
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import storable
from fastsim_backends import Request, parse_json_object

NO_STYLE = "none"
"""The judge's answer for a reply that fits no style. No style can have this name."""
INSTRUCTION = (
    "A chatbot replied to a student. It was given one of the instructions below. Judge from the reply alone which "
    f'one it follows, and answer in JSON with that name as "style", or with "{NO_STYLE}" if it follows none of them.'
)


@dataclass(frozen=True, kw_only=True)
class StyleCheck(Findings):
    """What a blind judge made of each style's replies. Its labels are model-labelled."""

    accuracy: float | None
    """The share of replies whose style the judge named, or None if it judged none."""
    chance: float
    """What guessing would reach."""
    confusion: pl.DataFrame = field(repr=False)
    """How many `replies` of each `style` were `judged_as` each name that the judge could give."""
    recognised: pl.DataFrame = field(repr=False)
    """For each style, the share of its replies that were named rightly, with a 95% interval."""
    replies: pl.DataFrame = field(repr=False)
    """Each distinct message and reply of each style, with the judge's label, or its failure."""
    sources: list[str] = field(repr=False)
    """Where the replies and the labels came from."""
    calls: int
    """How many model calls were made."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        # A style may be named "style", but never with a capital.
        matrix = self.confusion.rename({"style": "Style"}).pivot("judged_as", index="Style")
        right = self.recognised.select(share_in_words().alias("Right (95% interval)"), Style="style")
        shown = matrix.join(right, on="Style", how="left", maintain_order="left")
        caption = "Replies by their true style (rows) and the style that the judge named (columns)."
        yield Table("confusion", self.confusion, caption, shown, names_above=True)
        if len(causes := self.replies["failure"].drop_nulls()):
            yield Text(f"{len(causes):,} replies could not be judged, and are left out. One cause: {causes[0]}.", True)
        if self.accuracy is not None:
            named = f"The judge named {self.accuracy:.1%} of {self.recognised['replies'].sum():,} replies rightly."
            yield Text(f"{named} Guessing would reach {self.chance:.1%}.")


def check_styles(
    result: Source,
    *,
    judge: BackendSpec,
    arm: str = DEFAULT_ARM,
    **options: Unpack[CallLimits],
) -> StyleCheck:
    """Have a language model name the style of each stored reply, to check that the styles can be told apart.

    It sees the message, the reply and every style's prompt.

    Args:
        result: A result whose replies came from a language model, or its folder.
        judge: The language model that names the styles, such as "openai:MODEL".
        arm: Which arm to use, if the design has several variants of its settings.
        options: [Call limits](python.md#shared-options).

    >>> import fastsim
    >>> replied = fastsim.run(backend="mock", samples=1, conditions=["affirming", "solution"], cache_dir="cache")
    >>> checked = fastsim.check_styles(replied, judge="mock:judge", cache_dir="cache")
    >>> checked.recognised["style"].to_list()
    ['affirming', 'solution']
    """
    session = CallSession.of(options, CallLimits)
    result, model = opened(result), resolve_model("judge", judge)
    replies, styles = _data(result, arm)
    client, asked = session.client([model]), _requests(replies, styles)
    labels: dict[int, tuple[str | None, str | None]] = {}

    def read(text: str) -> str:
        if (style := str(parse_json_object(text).get("style", "")).strip().lower()) not in (*styles, NO_STYLE):
            raise ValueError("the answer names no style")
        return style

    async def label(at: int) -> None:
        record = await client.ask(model, asked[at], check=read)
        labels[at] = (None, storable(record.failure)) if record.failure else (read(record.text), None)
        session.report_progress("answers", len(labels), len(asked))

    client.each(range(len(asked)), label)
    session.forget_failures()
    answers = [labels[at] for at in range(len(asked))]
    replies = replies.hstack(pl.DataFrame(answers, {"judged_as": str, "failure": str}, orient="row"))
    tally = Counter(replies.select("style", "judged_as").iter_rows())
    cells = product(replies["style"].unique(maintain_order=True), (*styles, NO_STYLE))
    confusion = pl.DataFrame([(*cell, tally[cell]) for cell in cells], ["style", "judged_as", "replies"], orient="row")
    counts = (
        replies.filter(pl.col("style").is_in(list(styles)))
        .group_by("style", maintain_order=True)
        .agg(replies=pl.count("judged_as"), named_rightly=(pl.col("judged_as") == pl.col("style")).sum())
    )
    right, of = int(counts["named_rightly"].sum()), int(counts["replies"].sum())
    return StyleCheck(
        accuracy=right / of if of else None,
        chance=1 / len(styles),
        confusion=confusion,
        recognised=with_share(counts, "named_rightly", "replies"),
        replies=replies,
        sources=[*result.sources, f"{name_models(Judge=[model.identity()])} Its labels are model-labelled."],
        calls=session.calls,
    )


def plan_check(result: Source, judge: BackendSpec, arm: str, session: CallSession) -> Calls:
    model = resolve_model("judge", judge).identity()
    return session.estimate(_requests(*_data(opened(result), arm)), model)


def _data(result: Result, arm: str) -> tuple[pl.DataFrame, dict[str, str]]:
    """The arm's distinct replies, and the prompt of each style that the judge may name."""
    arm = chosen_arm(result, arm)
    replies = result.exchanges.filter(pl.col("reply").is_not_null(), arm=arm)
    if replies.is_empty():
        raise InputError(
            f"{named(result)}: no language model replied here, so there is nothing to judge. "
            "Use a sweep that had a model as its backend."
        )
    source = design_of(result).arms[arm].source
    styles = {
        each.style: each.reply_request(0, 0).system
        for each in internals(result).answer_index.requests.values()
        if each.source == source and each.style not in each.source.chatbots
    }
    if len(styles) < 2:
        raise InputError(f"{named(result)}: there is only one style, so a judge has no choice. Sweep two or more.")
    # Samples that came out the same are one piece of evidence.
    return replies.select("style", "message_type", "message", "reply").unique(maintain_order=True), styles


def _requests(replies: pl.DataFrame, styles: Mapping[str, str]) -> list[Request]:
    """Nothing in a request depends on the reply's style. Judges favour a place in a list, so the order is drawn."""
    schema = object_schema(style={"type": "string", "enum": [*sorted(styles), NO_STYLE]})
    requests = []
    for message, reply in replies.select("message", "reply").iter_rows():
        prompt = f"Student: {message}\nChatbot: {reply}"
        lots = {name: hashlib.sha256(f"{name}\n{prompt}".encode()).digest() for name in styles}
        listing = [f"{name}: {styles[name]}" for name in sorted(styles, key=lots.__getitem__)]
        requests.append(Request("\n\n".join([INSTRUCTION, *listing]), prompt, schema))
    return requests
