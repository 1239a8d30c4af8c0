"""The columns of the result tables, and how the kernel's arrays become them."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fastsim.answers.bank import TAGS
from fastsim.answers.chat_logs import as_json
from fastsim.answers.delta_tables import ROWS
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import Design
from fastsim.design.mixes import is_switch_day
from fastsim.design.partition import Coordinates
from fastsim.model.arrays import ANSWERED, NOBODY, Array, Output, Roster
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import (
    CHANGES,
    DAY_COLUMNS,
    EVENT_COLUMNS,
    EVENTS,
    INTEGER_COLUMNS,
    MESSAGE_TYPES,
    RUN_COLUMNS,
    SCORED,
    STUDENT_COLUMNS,
    TIE_COLUMNS,
    VISITS,
    columns_off,
)

MOST_FAILED_PERCENT = 5
_TYPES = dict.fromkeys(INTEGER_COLUMNS, pl.Int64) | dict.fromkeys(("attending", "access", "discord"), pl.Boolean)
MEASURES = {
    "runs": (*RUN_COLUMNS, "valid"),
    "days": DAY_COLUMNS,
    "students": STUDENT_COLUMNS,
    "events": EVENT_COLUMNS[-2 * len(CHANGES) :],
}
"""The last columns of these tables."""
EXCHANGE_SCHEMA: Mapping[str, type[pl.DataType]] = {
    "style": pl.String,
    "message_type": pl.String,
    "sample": pl.Int64,
    **dict.fromkeys(("label", "message", "reply", "reason"), pl.String),
    **dict.fromkeys(("counselor_model", "evaluator_model", "failed_stage", "failure"), pl.String),
    **dict.fromkeys((f"raw_{name}" for name in SCORED), pl.Float64),
}
OPTIONAL_EXCHANGE_COLUMNS = (TAGS, "visit", "conversation")
"""`consultations` never has these, so that its parts stay alike when a folder gains an arm."""
_TURN_SCHEMA = {
    **dict.fromkeys(("arm", "style", "message_type", "opening", "visit"), pl.String),
    **dict.fromkeys(("sample", "turn"), pl.Int64),
    **dict.fromkeys(("message", "reply", "reason"), pl.String),
    **dict.fromkeys((f"raw_{name}" for name in SCORED), pl.Float64),
}
SAME_CONVERSATION = tuple(_TURN_SCHEMA)[:6]


def _named(name: str, names: Sequence[str], index: Array) -> pl.Series:
    return pl.Series(name, list(names), pl.String).gather(index)


def parameter_column(design: Design, name: str, cells: Array) -> pl.Series:
    values = design.values_at(name, cells)
    default = DECLARED[name].default if name in DECLARED else 0 if is_switch_day(name) else 0.0
    if isinstance(default, tuple):
        return pl.Series(name, np.stack([values["low"], values["high"]], axis=1)).arr.to_list()
    return pl.Series(name, values.astype(type(default)))


def cell_keys(design: Design, cell: Array, condition: Array) -> pl.DataFrame:
    """The arm, the condition, and then the grid point and the varied parameters if there are any."""
    arms, point = np.divmod(cell, design.points)
    keys = [_named("arm", list(design.arms), arms), _named("condition", design.conditions, condition)]
    if design.grid:
        keys.append(pl.Series("point", point))
    if design.varied:
        cells, index = np.unique(cell, return_inverse=True)
        keys += [parameter_column(design, name, cells).gather(index) for name in design.varied]
    return pl.DataFrame(keys)


def run_keys(design: Design, at: Coordinates) -> pl.DataFrame:
    keys = cell_keys(design, at.cell, at.condition).get_columns()
    return pl.DataFrame([*keys[:2], pl.Series("seed", at.seed), pl.Series("realization", at.realization), *keys[2:]])


def _measures(names: Iterable[str], values: Array, unused: Container[str]) -> list[pl.Series]:
    return [
        pl.Series(name, numbers.reshape(-1), nan_to_null=True).cast(_TYPES.get(name, pl.Float64))
        for name, numbers in zip(names, values, strict=True)
        if name not in unused
    ]


def widened(frame: pl.DataFrame, table: str, design: Design) -> pl.DataFrame:
    """Rows that were made while an option was off in every run, with the columns that it has since brought."""
    students = pl.col("students") if "students" in design.varied else pl.lit(design.parameters["students"])
    values = {"users": students, "nonuser_absent": pl.lit(0), "access": pl.lit(True)}
    values |= dict.fromkeys(columns_off(lambda _: True), pl.lit(0))
    values |= {f"user_{name}": pl.col(name) for name in (*SCORED, "absent")}
    names = [name for name in MEASURES.get(table, ()) if name not in design.unused_columns]
    new = [values.get(n, pl.lit(None)).cast(_TYPES.get(n, pl.Float64)).alias(n) for n in names if n not in frame]
    return frame.with_columns(new).select(pl.exclude(names), *names) if new else frame


def is_valid(finals: Array) -> Array:
    failed, attempts = (finals[RUN_COLUMNS.index(name)] for name in ("failed_consultations", "ai_consultations"))
    valid: Array = 100 * failed <= MOST_FAILED_PERCENT * attempts
    return valid


def _outcomes(names: Sequence[str], values: Array, design: Design) -> list[pl.Series]:
    """Those that users declare come first, as the last columns are the same in every design.

    Folders of rules version 1 have only the counts, and only in `runs`.
    """
    extension, unused = design.extension, design.unused_columns
    own = extension.outcomes if design.rules_version > 1 else extension.event_columns * (names is RUN_COLUMNS)
    added = _measures(own, values[len(names) : len(names) + len(own)], ())
    counts = (series.cast(pl.Int64) if series.name in extension.event_columns else series for series in added)
    return [*counts, *_measures(names, values[: len(names)], unused)]


def runs_frame(finals: Array, design: Design) -> pl.DataFrame:
    return pl.DataFrame([*_outcomes(RUN_COLUMNS, finals, design), pl.Series("valid", is_valid(finals))])


def detail_frame(
    table: str, output: Output, events: Array, answers: pl.DataFrame | None, design: Design, roster: Roster
) -> tuple[Array, pl.DataFrame]:
    """A table with many rows for each run, without its keys: the run of each row, and the rows."""
    unused = design.unused_columns
    if table == "ties":
        run, day, pair = np.indices(output.ties.shape[1:]).reshape(3, -1)
        student, classmate = np.divmod(pair, output.students.shape[3])
        ties = pl.DataFrame({"day": day, "student": student, "classmate": classmate})
        apart = student != classmate
        return run[apart], ties.hstack(_measures(TIE_COLUMNS, output.ties, ())).filter(apart)
    if table == "days":
        run, day = np.indices(output.days.shape[1:]).reshape(2, -1)
        return run, pl.DataFrame([pl.Series("day", day), *_outcomes(DAY_COLUMNS, output.days, design)])
    if table == "students":
        run, day, student = np.indices(output.students.shape[1:]).reshape(3, -1)
        keys = [pl.Series("day", day), pl.Series("student", student)]
        for at, name in enumerate(design.extension.traits):
            keys.append(pl.Series(name, roster.own[roster.classrooms[run], student, at]))
        return run, pl.DataFrame([*keys, *_outcomes(STUDENT_COLUMNS, output.students, design)])
    if table == "consultations":
        events = events[events[:, EVENT_COLUMNS.index("event")] == EVENTS.index("consultation")]
    values = dict(zip(design.extension.log_columns, events.T, strict=True))
    run, day, event, student, partner, answer = (values[name].astype(np.int64) for name in EVENT_COLUMNS[:6])
    frame = pl.DataFrame({"day": day, "student": student})
    if table == "events":
        frame = frame.with_columns(
            _named("event", design.extension.events, event), pl.Series("partner", partner).replace(NOBODY, None)
        )
        names = *design.extension.log_columns[len(EVENT_COLUMNS) :], *MEASURES[table]
        return run, frame.hstack([pl.Series(name, values[name]) for name in names if name not in unused])
    assert answers is not None
    applied = [pl.Series(f"applied_{name}", values[f"applied_{name}"]) for name in scored_in(answers.columns)]
    return run, frame.hstack(answers.drop(OPTIONAL_EXCHANGE_COLUMNS, strict=False)[answer]).hstack(applied)


def scored_in(columns: Iterable[str], prefix: str = "raw_") -> list[str]:
    """The variables that a table of exchanges has deltas of: SCORED, and then the user's own."""
    names = (name.removeprefix(prefix) for name in columns if name.startswith(prefix))
    return list(dict.fromkeys([*SCORED, *(name for name in names if name not in ("reason", "failure"))]))


def storable(text: str | None) -> str | None:
    """JSON can carry half a surrogate pair, and Parquet cannot."""
    return text if text is None or text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


def exchanges_frame(answer_index: AnswerIndex) -> pl.DataFrame:
    """The models' exchanges, in the order of `answer_index.exchanges`, with the optional columns that are in use."""
    rows = []
    for exchange in answer_index.exchanges:
        requests, reply, evaluation = answer_index.requests[exchange.style], exchange.reply, exchange.evaluation
        kind, last = requests.type_of(exchange.message), evaluation or reply
        texts = (
            requests.source.label_of(kind),
            requests.texts[exchange.message],
            None if reply.failure else reply.text,
        )
        models = (reply.served_model, evaluation.served_model if evaluation else None)
        words = map(storable, (*texts, exchange.scores.reason, *models, exchange.failed_stage, last.failure))
        deltas = [None] * len(SCORED) if last.failure else exchange.scores.deltas
        rows.append((requests.style, kind, exchange.sample, *words, *deltas))
    frame = pl.DataFrame(rows, schema=dict(EXCHANGE_SCHEMA), orient="row")
    return frame.with_columns(_optional_columns(answer_index))


def _optional_columns(answer_index: AnswerIndex) -> Iterator[pl.Series]:
    sources = [requests.source for requests in answer_index.requests.values()]
    each = [(answer_index.requests[exchange.style], exchange) for exchange in answer_index.exchanges]
    for k, name in enumerate(answer_index.scored):
        deltas = [exchange.scores.own[k] if exchange.status == ANSWERED else None for _, exchange in each]
        yield pl.Series(f"raw_{name}", deltas, pl.Float64)
    if any(source.bank and TAGS in source.bank.columns for source in sources):
        yield pl.Series(TAGS, [storable(own.messages.cell(TAGS, e.message)) or None for own, e in each], pl.String)
    if any(source.memory for source in sources):
        visits = [VISITS[own.messages.visit(e.message)] if own.source.memory else None for own, e in each]
        yield pl.Series("visit", visits, pl.String)
    if any(source.turns > 1 for source in sources) or any(exchange.reply.history for _, exchange in each):
        yield pl.Series("conversation", [storable(as_json(exchange.turns)) for _, exchange in each], pl.String)


def answers_frame(answer_index: AnswerIndex) -> pl.DataFrame:
    """A row for each answer id. The answers drawn from a table of deltas have no text."""
    row, scored = np.arange(len(answer_index.drawn)), (*SCORED, *answer_index.scored)
    tabled = [style for index, (_, style) in enumerate(answer_index.styles) if index not in answer_index.requests]
    drawn = pl.DataFrame(
        [
            _named("style", tabled, row // (ROWS * len(MESSAGE_TYPES))),
            _named("message_type", MESSAGE_TYPES, row // ROWS % len(MESSAGE_TYPES)),
            pl.Series("sample", row % ROWS),
            *(pl.Series(f"raw_{name}", deltas) for name, deltas in zip(scored, answer_index.drawn.T, strict=True)),
        ]
    )
    return pl.concat([pl.DataFrame(schema=dict(EXCHANGE_SCHEMA)), drawn, exchanges_frame(answer_index)], how="diagonal")


def _turn_rows(answer_index: AnswerIndex, styles: Sequence[int]) -> Iterator[tuple[object, ...]]:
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
                scores = stored_scores(record.text, requests.own_fields) if record and not record.failure else None
                deltas = scores.deltas + scores.own if scores else [None] * (len(SCORED) + len(answer_index.scored))
                yield *keys, turn + 1, *map(storable, (*said, scores.reason if scores else None)), *deltas


def turns_frame(design: Design, answer_index: AnswerIndex) -> pl.DataFrame:
    """A turn's scores are of the conversation up to it, and null if that was not scored."""
    styles = {arm: [design.style_number(arm, style) for style in design.style_names] for arm in design.arms}
    rows = [(arm, *row) for arm in design.arms for row in _turn_rows(answer_index, styles[arm])]
    own = {f"raw_{name}": pl.Float64 for name in answer_index.scored}
    return pl.DataFrame(rows, schema=_TURN_SCHEMA | own, orient="row")
