"""The table of conversations, turn by turn."""

from collections.abc import Iterator, Sequence

import polars as pl

from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.model.schema import SCORED, VISITS
from fastsim.results.tables import storable

_SCHEMA = {
    **dict.fromkeys(("arm", "style", "message_type", "opening", "visit"), pl.String),
    **dict.fromkeys(("sample", "turn"), pl.Int64),
    **dict.fromkeys(("message", "reply", "reason"), pl.String),
    **dict.fromkeys((f"raw_{name}" for name in SCORED), pl.Float64),
}
SAME_CONVERSATION = tuple(_SCHEMA)[:6]


def _rows(answer_index: AnswerIndex, styles: Sequence[int]) -> Iterator[tuple[object, ...]]:
    from fastsim.answers.scores import stored_scores

    for (style, message, sample), at in sorted(answer_index.positions.items()):
        if style in styles:
            requests, exchange = answer_index.requests[style], answer_index.exchanges[at]
            visit = VISITS[requests.messages.visit(message)] if requests.source.memory else None
            keys = (requests.style, requests.type_of(message), storable(requests.texts[message]), visit, sample)
            turns, scored = exchange.turns, [*exchange.earlier, exchange.evaluation]
            for turn, (said, record) in enumerate(
                zip(turns, [None] * (len(turns) - len(scored)) + scored, strict=True)
            ):
                scores = stored_scores(record.text) if record and not record.failure else None
                deltas = scores.deltas if scores else [None] * len(SCORED)
                yield *keys, turn + 1, *map(storable, (*said, scores.reason if scores else None)), *deltas


def turns_frame(design: Design, answer_index: AnswerIndex) -> pl.DataFrame:
    """A turn's scores are of the conversation up to it, and null if that was not scored."""
    styles = {arm: [design.style_number(arm, style) for style in design.style_names] for arm in design.arms}
    rows = [(arm, *row) for arm in design.arms for row in _rows(answer_index, styles[arm])]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")
