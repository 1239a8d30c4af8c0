"""Scoring a plain CSV or JSONL file of exchanges, which may come from anywhere."""

import logging
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from fastsim.answers.client import ModelClient
from fastsim.answers.delta_tables import MAX_STYLES, MEAN_LIMIT, SD_COLUMNS, check_spelling, style_name
from fastsim.answers.prompts import PromptPack, read_prompts
from fastsim.answers.scores import read_scores, warn_if_degenerate
from fastsim.answers.sources import name_models
from fastsim.design.source_config import BackendSpec, resolve_model
from fastsim.errors import InputError, location
from fastsim.execution.rescore import DELTA_TABLE, EXCHANGE_KEYS, SIDE_BY_SIDE, Rescoring, paired_columns
from fastsim.execution.runner import RunOptions
from fastsim.files.csv_tables import read_rows, write_sheet
from fastsim.files.rows import Row
from fastsim.files.validation import choose
from fastsim.model.schema import MESSAGE_TYPES, SCORED
from fastsim.results.tables import storable
from fastsim.stats.group_sums import ordered_mean
from fastsim_backends import Request
from fastsim_cache import write_records

_OPTIONAL = ("style", "message_type", "label", "reason", *SCORED)


def _exchange(path: Path, row: Row, pack: PromptPack) -> dict[str, Any]:
    texts = {name: row.text(name) if row.has(name) else None for name in ("style", "message_type", "label", "reason")}
    if kind := texts["message_type"]:
        kind = choose(kind, MESSAGE_TYPES, what="message type", source=location(path, row.line))
    for name in ("message", "reply"):
        if not row.has(name):
            raise row.error(f'"{name}" is blank. Fill it in, or remove the row.')
    return {
        "style": texts["style"] and unicodedata.normalize("NFKC", texts["style"]).strip().lower(),
        "message_type": kind,
        "label": texts["label"] or getattr(pack.labels, kind or "neutral"),
        "message": row.text("message"),
        "reply": row.text("reply"),
        "old_reason": texts["reason"],
        **{f"old_{name}": row.number(name) if row.has(name) else None for name in SCORED},
    }


def read_exchanges(path: Path, pack: PromptPack) -> list[dict[str, Any]]:
    """The rows of the file. An exchange that is there twice is scored twice, as samples 0 and 1."""
    rows = read_rows(
        path, required=("message", "reply"), optional=_OPTIONAL, unused=("arm", "sample", *paired_columns())
    )
    exchanges = [_exchange(path, row, pack) for row in rows]
    spellings: dict[str, str] = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for row, exchange in zip(rows, exchanges, strict=True):
        if exchange["style"]:
            check_spelling(exchange["style"], spellings, location(path, row.line))
        words = (exchange["label"], exchange["message"], exchange["reply"])
        exchange["sample"], seen[words] = seen[words], seen[words] + 1
    return exchanges


def evaluation_request(pack: PromptPack, exchange: dict[str, Any]) -> Request:
    prompt = pack.exchange(exchange["label"], exchange["message"], exchange["reply"])
    return Request(pack.rubric(), prompt, pack.answer_schema(), exchange["sample"])


def _delta_table(exchanges: pl.DataFrame) -> pl.DataFrame:
    """The new deltas by style and message type, as far as the `table:` backend can read them."""
    log, scored = logging.getLogger("fastsim"), exchanges.drop_nulls(["style", "message_type", "new_stress"])
    styles: list[str] = []
    for style in scored["style"].unique(maintain_order=True):
        try:
            style_name(style)
            styles.append(style)
        except ValueError as error:
            log.warning("%s leaves out a style: %s.", DELTA_TABLE, error)
    if len(styles) > MAX_STYLES:
        log.warning("%s holds only the first %d of the %d styles.", DELTA_TABLE, MAX_STYLES, len(styles))
    table = (
        scored.filter(pl.col("style").is_in(styles[:MAX_STYLES]))
        .group_by("style", "message_type", maintain_order=True)
        .agg(
            pl.len().alias("n"),
            *(ordered_mean(pl.col(f"new_{name}")).alias(name) for name in SCORED),
            *(pl.std(f"new_{name}").alias(sd) for name, sd in zip(SCORED, SD_COLUMNS, strict=True)),
        )
    )
    if beyond := [name for name in SCORED if (table[name].abs() > MEAN_LIMIT).any()]:
        log.warning(
            "%s cuts some means of %s to ±%d, a level's whole range.", DELTA_TABLE, ", ".join(beyond), MEAN_LIMIT
        )
    # The SD of huge scores overflows to infinity.
    return table.with_columns(pl.col(SCORED).clip(-MEAN_LIMIT, MEAN_LIMIT), pl.col(SD_COLUMNS).clip(0, 1e300))


def rescore_file(
    path: Path, out: Path | None, evaluator: BackendSpec, prompts: str | Path | None, options: RunOptions
) -> Rescoring:
    pack = read_prompts(prompts or "english")
    exchanges, model = read_exchanges(path, pack), resolve_model("evaluator", evaluator)
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{location(out)}: this is not an empty folder. It is untouched. Choose a new one.")
    client = ModelClient([model], options)
    scores = []

    async def score(exchange: dict[str, Any]) -> None:
        record = await client.ask(model, evaluation_request(pack, exchange), check=read_scores)
        exchange["new_failure"] = record.failure
        if not record.failure:
            scores.append(read_scores(record.text))
            exchange.update(zip((f"new_{name}" for name in SCORED), scores[-1].deltas, strict=True))
            exchange["new_reason"] = scores[-1].reason
        options.report_progress("answers", len(client.asked), len(exchanges))

    client.each(exchanges, score)
    warn_if_degenerate(model.identity()["spec"], scores)
    kinds = {
        name: pl.Int64 if name == "sample" else pl.Float64 if name[4:] in SCORED else pl.String
        for name in (*EXCHANGE_KEYS, *paired_columns())
    }
    rows = [
        [storable(value) if isinstance(value := exchange.get(name), str) else value for name in kinds]
        for exchange in exchanges
    ]
    frame = pl.DataFrame(rows, schema=kinds, orient="row")
    if out is not None:
        write_records(out / "answers" / "evaluations.jsonl", client.asked.values(), temporary_folder=out)
        write_sheet(out / SIDE_BY_SIDE, frame.columns, frame.iter_rows())
        if len(table := _delta_table(frame)):
            write_sheet(out / DELTA_TABLE, table.columns, table.iter_rows())
    return Rescoring(frame, None, [name_models(Evaluator=[model.identity()])])
