"""Scoring stored exchanges with another evaluator, and simulating again with the new deltas."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fastsim.answers.prompts import PromptPack, read_prompts
from fastsim.answers.sources import KeptReplies, ModelSource, model_key
from fastsim.design.design import Design
from fastsim.design.source_config import BackendSpec, resolve_model
from fastsim.errors import InputError, location
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.csv_tables import write_sheet
from fastsim.model.schema import SCORED
from fastsim.results.result import Result, design_of, internals

if TYPE_CHECKING:
    from fastsim_cache import Record

SIDE_BY_SIDE = "rescored.csv"
DELTA_TABLE = "deltas.csv"
EXCHANGE_KEYS = ("style", "message_type", "sample", "label", "message", "reply")


@dataclass(frozen=True)
class Rescoring:
    """The same exchanges under a new evaluator."""

    exchanges: pl.DataFrame
    """Each exchange with its old and its new deltas."""
    result: Result | None
    """The simulation with the new deltas. A plain file of exchanges has none."""
    sources: list[str]
    """Where the new deltas came from."""


def paired_columns() -> list[str]:
    return [*(f"{age}_{name}" for name in (*SCORED, "reason") for age in ("old", "new")), "new_failure"]


def _with_rubric(pack: PromptPack, rubric: PromptPack | None) -> PromptPack:
    """Replies belong to their styles and messages, so only the evaluator's words can change."""
    if rubric is None:
        return pack
    return pack.model_copy(update={name: getattr(rubric, name) for name in ("labels", "evaluator", "fields")})


def rescored_design(
    source: Result, evaluator: BackendSpec, counselor: BackendSpec | None, prompts: str | Path | None
) -> "tuple[Design, dict[str, Record]]":
    """The source's design under the new evaluator, and the replies that it keeps."""
    old = design_of(source)
    if not old.model_sources:
        raise InputError(
            f"{location(source.folder or 'the result')}: no language model was asked here, so there is no exchange to "
            "score. Rescore a sweep that had a model as its backend."
        )
    rubric = None if prompts is None else read_prompts(prompts)
    replies = {exchange.reply.key: exchange.reply for exchange in internals(source).answer_index.exchanges}
    digest = hashlib.sha256(ascii(sorted((key, reply.text) for key, reply in replies.items())).encode()).hexdigest()
    specs = {"evaluator": evaluator} | ({"counselor": counselor} if counselor else {})
    settings = {role: resolve_model(role, spec) for role, spec in specs.items()}
    models = {role: model.identity() for role, model in settings.items()}
    arms = dict(old.arms)
    for name, arm in old.arms.items():
        if isinstance(arm.source, ModelSource):
            kept = KeptReplies(counselors=tuple(arm.source.counselors), digest=digest)
            answer_source = arm.source.model_copy(
                update={"counselor": None, **models, "kept": kept, "prompts": _with_rubric(arm.source.prompts, rubric)}
            )
            arms[name] = arm.model_copy(update={"source": answer_source})
    return old.changed(
        arms=arms, connections={model_key(role, models[role]): settings[role] for role in models}
    ), replies


def _side_by_side(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    def aged(frame: pl.DataFrame, age: str) -> pl.DataFrame:
        names = {f"raw_{name}": f"{age}_{name}" for name in SCORED}
        return frame.rename(names | {"reason": f"{age}_reason", "failure": f"{age}_failure"})

    keys = ["arm", "style", "message", "sample", "reply"]
    both = aged(new, "new").join(aged(old, "old"), on=keys, maintain_order="left")
    return both.select("arm", *EXCHANGE_KEYS, *paired_columns())


def rescore_result(
    source: Result,
    out: Path | None,
    evaluator: BackendSpec,
    counselor: BackendSpec | None,
    prompts: str | Path | None,
    options: RunOptions,
) -> Rescoring:
    design, replies = rescored_design(source, evaluator, counselor, prompts)
    result = execute(design, out, options, replies)
    exchanges = _side_by_side(source.exchanges, result.exchanges)
    if out is not None and (options.retry_failed or not (out / SIDE_BY_SIDE).exists()):
        write_sheet(out / SIDE_BY_SIDE, exchanges.columns, exchanges.iter_rows(), overwrite=True)
    return Rescoring(exchanges, result, result.sources)
