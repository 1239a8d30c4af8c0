"""Scoring a file of exchanges or conversations, which may come from anywhere."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fastsim.answers.call_session import CallSession
from fastsim.answers.chat_logs import ChatLog, Logged, as_json, read_chat_log
from fastsim.answers.client import ModelClient
from fastsim.answers.delta_tables import MAX_STYLES, SD_COLUMNS, check_spelling, style_name
from fastsim.answers.message_types import assign_types
from fastsim.answers.prompts import PromptPack, read_prompts
from fastsim.answers.scores import read_scores, warn_if_degenerate
from fastsim.answers.sources import name_models
from fastsim.design.source_config import resolve_model
from fastsim.errors import InputError, location, printable
from fastsim.execution.rescore import DELTA_TABLE, EXCHANGE_KEYS, PAIRED_COLUMNS, SIDE_BY_SIDE, SKIPPED, Rescoring
from fastsim.files.csv_tables import write_sheet
from fastsim.model.schema import SCORED
from fastsim.options import BackendSpec
from fastsim.results.tables import storable
from fastsim.stats.group_sums import ordered_mean
from fastsim_backends import BackendSettings, Request
from fastsim_cache import write_records

ASSIGNED = "type_assigned_by"
UNNAMED_STYLE = "logged"
"""The style of a log that names none, once its types are assigned."""
_log = logging.getLogger("fastsim")
_SUPERSEDED = {"sample", *PAIRED_COLUMNS}
_OWN_COLUMNS = {*EXCHANGE_KEYS, *_SUPERSEDED, "conversation"}


def _exchange(logged: Logged, pack: PromptPack) -> dict[str, Any]:
    row, kind = logged.row, logged.message_type
    texts = {name: row.text(name) if row.has(name) else None for name in ("style", "label", "reason")}
    # An earlier rescoring wrote the neutral label because it knew no type.
    given = None if not kind and texts["label"] == pack.labels.neutral else texts["label"]
    carried = ((name, cell) for name, cell in logged.extra.items() if name not in _SUPERSEDED)
    return {
        **{f"log_{name}" if name in _OWN_COLUMNS else name: cell or None for name, cell in carried},
        "style": texts["style"] and unicodedata.normalize("NFKC", texts["style"]).strip().lower(),
        "message_type": kind,
        "label": given,
        "message": logged.turns[0][0],
        "reply": logged.turns[-1][1],
        "conversation": logged.turns,
        "old_reason": texts["reason"],
        **{f"old_{name}": row.number(name) if row.has(name) else None for name in SCORED},
    }


def exchanges_of(log: ChatLog, pack: PromptPack) -> list[dict[str, Any]]:
    """A row of rescored.csv for each conversation. What the log lacks or skips is told to the user."""
    exchanges = [_exchange(logged, pack) for logged in log.conversations]
    spellings: dict[str, str] = {}
    for logged, exchange in zip(log.conversations, exchanges, strict=True):
        if exchange["style"]:
            check_spelling(exchange["style"], spellings, f"{location(log.path)}, {printable(logged.where)}")
    for warning in log.warnings():
        _log.warning("%s", warning)
    return exchanges


def untyped_messages(exchanges: list[dict[str, Any]]) -> list[str]:
    return [exchange["message"] for exchange in exchanges if not exchange["message_type"]]


def evaluation_requests(exchanges: list[dict[str, Any]], pack: PromptPack) -> list[Request]:
    """Fills in each one's label and sample. An exchange that is there twice is scored twice, as samples 0 and 1."""
    requests, seen = [], Counter[str]()
    rubric, schema = pack.rubric(), pack.answer_schema()
    for exchange in exchanges:
        exchange["label"] = exchange["label"] or getattr(pack.labels, exchange["message_type"] or "neutral")
        prompt = pack.conversation(exchange["label"], exchange["conversation"])
        exchange["sample"], seen[prompt] = seen[prompt], seen[prompt] + 1
        requests.append(Request(rubric, prompt, schema, exchange["sample"]))
    return requests


def _assign(exchanges: list[dict[str, Any]], model: BackendSettings, client: ModelClient) -> list[str]:
    """Give a type to those that have none, and say so in a sentence."""
    if not (untyped := untyped_messages(exchanges)):
        return []
    types, spec = assign_types(untyped, model, client), model.identity()["spec"]
    unnamed = not any(exchange["style"] for exchange in exchanges)
    for exchange in exchanges:
        exchange["style"] = UNNAMED_STYLE if unnamed else exchange["style"]
        if not exchange["message_type"] and exchange["message"] in types:
            exchange["message_type"], exchange[ASSIGNED] = types[exchange["message"]], spec
    if left := len(untyped_messages(exchanges)):
        _log.warning("The evaluator gave no type for %d message(s), which stay untyped.", left)
    return [f"The evaluator assigned the type of {len(untyped) - left:,} of the {len(exchanges):,} messages."]


def _frame(exchanges: list[dict[str, Any]]) -> pl.DataFrame:
    """The columns of every rescoring, then any conversations, and then the log's own."""
    several = any(len(exchange["conversation"]) > 1 for exchange in exchanges)
    extra = dict.fromkeys(name for exchange in exchanges for name in exchange if name not in _OWN_COLUMNS)
    kinds = {
        name: pl.Int64 if name == "sample" else pl.Float64 if name[4:] in SCORED else pl.String
        for name in (*EXCHANGE_KEYS, *PAIRED_COLUMNS, *["conversation"] * several)
    } | dict.fromkeys(extra, pl.String)
    written = (exchange | {"conversation": as_json(exchange["conversation"])} for exchange in exchanges)
    rows = [
        [storable(value) if isinstance(value := row.get(name), str) else value for name in kinds] for row in written
    ]
    return pl.DataFrame(rows, schema=kinds, orient="row")


def _delta_table(exchanges: pl.DataFrame) -> pl.DataFrame:
    """The new deltas by style and message type, as far as the `table:` backend can read them."""
    scored = exchanges.drop_nulls(["style", "message_type", "new_stress"])
    styles: list[str] = []
    for style in scored["style"].unique(maintain_order=True):
        try:
            style_name(style)
            styles.append(style)
        except ValueError as error:
            _log.warning("%s leaves out a style: %s.", DELTA_TABLE, error)
    if len(styles) > MAX_STYLES:
        _log.warning("%s holds only the first %d of the %d styles.", DELTA_TABLE, MAX_STYLES, len(styles))
    return (
        scored.filter(pl.col("style").is_in(styles[:MAX_STYLES]))
        .group_by("style", "message_type", maintain_order=True)
        .agg(
            pl.len().alias("n"),
            *(ordered_mean(pl.col(f"new_{name}")).alias(name) for name in SCORED),
            *(pl.std(f"new_{name}").alias(sd) for name, sd in zip(SCORED, SD_COLUMNS, strict=True)),
        )
    )


def rescore_file(
    path: Path,
    out: Path | None,
    evaluator: BackendSpec,
    prompts: str | Path | None,
    session: CallSession,
    columns: Mapping[str, str] | None,
    roles: Mapping[str, str] | None,
    assign: bool,
) -> Rescoring:
    pack, log = read_prompts(prompts or "english"), read_chat_log(path, columns, roles)
    exchanges, model = exchanges_of(log, pack), resolve_model("evaluator", evaluator)
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{location(out)}: this is not an empty folder. It is untouched. Choose a new one.")
    client = session.client([model])
    assigned = _assign(exchanges, model, client) if assign else []
    scores, typed = [], len(client.asked)

    async def score(item: tuple[dict[str, Any], Request]) -> None:
        exchange, record = item[0], await client.ask(model, item[1], check=read_scores)
        exchange["new_failure"] = record.failure
        if not record.failure:
            scores.append(read_scores(record.text))
            exchange.update(zip((f"new_{name}" for name in SCORED), scores[-1].deltas, strict=True))
            exchange["new_reason"] = scores[-1].reason
        session.report_progress("answers", len(client.asked) - typed, len(exchanges))

    client.each(zip(exchanges, evaluation_requests(exchanges, pack), strict=True), score)
    warn_if_degenerate(model.identity()["spec"], np.array([each.deltas for each in scores]))
    frame = _frame(exchanges)
    if out is not None:
        write_records(out / "answers" / "evaluations.jsonl", client.asked.values(), temporary_folder=out)
        write_sheet(out / SIDE_BY_SIDE, frame.columns, frame.iter_rows())
        if len(table := _delta_table(frame)):
            write_sheet(out / DELTA_TABLE, table.columns, table.iter_rows())
        if log.skipped:
            skipped = ((each.where, each.what, "entry" if each.whole else "part") for each in log.skipped)
            write_sheet(out / SKIPPED, ("where", "what", "skipped"), skipped)
    session.forget_failures()
    return Rescoring(frame, None, [name_models(Evaluator=[model.identity()]), *assigned], log.warnings())
