"""Scoring stored exchanges with another evaluator, and simulating again with the new deltas."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fastsim.answers.prompts import read_prompts
from fastsim.answers.sources import KeptReplies, ModelKey, ModelSource, model_key
from fastsim.design.checks import check_cast
from fastsim.design.design import Design
from fastsim.design.evaluators import scored_by, scorer_of
from fastsim.design.source_config import as_list, resolve_model
from fastsim.errors import InputError, location, printable
from fastsim.execution.runner import RunOptions, execute
from fastsim.files.csv_tables import write_sheet
from fastsim.findings import Findings
from fastsim.findings.blocks import Blocks, Table, Text
from fastsim.findings.formatting import number
from fastsim.model.schema import SCORED
from fastsim.options import BackendSpec
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import OPTIONAL_EXCHANGE_COLUMNS, scored_in

if TYPE_CHECKING:
    from fastsim_cache import Record

SIDE_BY_SIDE = "rescored.csv"
SKIPPED = "skipped.csv"
DELTA_TABLE = "deltas.csv"
EXCHANGE_KEYS = ("style", "message_type", "sample", "label", "message", "reply")
PAIRED_COLUMNS = (*(f"{age}_{name}" for name in (*SCORED, "reason") for age in ("old", "new")), "new_failure")


@dataclass(frozen=True)
class Rescoring(Findings):
    """The same exchanges under a new evaluator."""

    exchanges: pl.DataFrame
    """Each exchange with its old and its new deltas."""
    result: Result | None
    """The simulation with the new deltas. A plain file of exchanges has none."""
    sources: list[str]
    """Where the new deltas came from."""
    skipped: list[str] = field(default_factory=list)
    """What could not be read of a log, in sentences."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        yield self._mean_deltas()
        if self.result is not None:
            yield from internals(self.result).blocks()
        elif len(failures := self.exchanges["new_failure"].drop_nulls()):
            yield Text(f"{len(failures):,} exchange(s) could not be scored. One cause: {failures[0]}.", warning=True)

    def _mean_deltas(self) -> Table:
        rows, each = [], {(None,): self.exchanges}
        if self.result is not None and any(arm.rescores for arm in design_of(self.result).arms.values()):
            scorers = {name: scorer_of(arm.source) for name, arm in design_of(self.result).arms.items()}
            each = self.exchanges.with_columns(pl.col("arm").replace(scorers)).partition_by("arm", as_dict=True)
        for ((evaluator,), exchanges), name in product(each.items(), scored_in(self.exchanges.columns, "new_")):
            old, new = pl.col(f"old_{name}"), pl.col(f"new_{name}")
            before, after, change = exchanges.select(old, new, change=(new - old).abs()).mean().row(0)
            rows.append((evaluator, name, number(before, signed=True), number(after, signed=True), change))
        means = pl.DataFrame(rows, ["evaluator", "variable", "old", "new", "mean absolute change"], orient="row")
        caption = f"Mean deltas of {max(map(len, each.values()), default=0):,} exchanges"
        return Table("mean_deltas", means if len(each) > 1 else means.drop("evaluator"), caption)


def rescored_design(
    source: Result,
    evaluator: BackendSpec | Sequence[BackendSpec],
    counselor: BackendSpec | None,
    prompts: str | Path | None,
    student: BackendSpec | None,
) -> "tuple[Design, dict[str, Record]]":
    """The source's design under the new evaluators, and the answers that it keeps."""
    from fastsim.answers.scores import checked

    old = design_of(source)
    if not old.model_sources:
        raise InputError(
            f"{location(source.folder or 'the result')}: no language model was asked here, so there is no exchange to "
            "score. Rescore a sweep that had a model as its backend."
        )
    # Replies belong to their styles and messages, so only the evaluator's words can change.
    rubric = {}
    if prompts is not None:
        rubric = {name: words for name, words in read_prompts(prompts) if name in ("labels", "evaluator", "fields")}
    answers = internals(source).answer_index
    replies = {exchange.reply.key: exchange.reply for exchange in answers.exchanges}
    if any(each.turns > 1 for each in old.model_sources):
        replies = {key: record for key, record in answers.records.items() if record.schema is None}
    digest = hashlib.sha256(ascii(sorted((key, reply.text) for key, reply in replies.items())).encode()).hexdigest()
    specs = [("evaluator", each) for each in as_list(evaluator)] + [("counselor", counselor)] * bool(counselor)
    named = [(role, resolve_model(role, spec)) for role, spec in specs if spec is not None]
    connections = {model_key(role, model.identity()): model for role, model in named}
    connections |= _student_connection(old, student, needed=counselor is not None)
    evaluators = [model.identity() for role, model in named if role == "evaluator"]
    asked = named[-1][1].identity() if counselor else None
    arms = {name: arm for name, arm in old.arms.items() if arm.rescores is None}
    for name, arm in arms.items():
        if isinstance(arm.source, ModelSource):
            kept = KeptReplies(counselors=tuple(arm.source.counselors), digest=digest)
            pack = arm.source.prompts.model_copy(update=rubric)
            answer_source = arm.source.model_copy(update={"counselor": asked, "kept": kept, "prompts": pack})
            arms[name] = arm.model_copy(update={"source": answer_source})
    if len(evaluators) > 1:  # the source's own may be among them, and is not paid again
        scores = (each for each in answers.records.values() if each.schema and each.model in evaluators)
        replies |= {each.key: each for each in scores if not checked(each).failure}
    design = old.changed(arms=scored_by(arms, evaluators, "options"), connections=connections)
    check_cast(design, "options")
    return design, replies


def only_evaluator(evaluator: BackendSpec | Sequence[BackendSpec]) -> BackendSpec:
    if len(named := as_list(evaluator)) != 1:
        raise InputError("A chat log is not simulated, so it takes one evaluator. Score it once with each.")
    return named[0]


def _student_connection(design: Design, student: BackendSpec | None, *, needed: bool) -> dict[ModelKey, Any]:
    """New conversations need the model that played the student in the kept ones."""
    played = [source.student.model for source in design.model_sources if source.student]
    if not (needed and played):
        if student is not None:
            raise InputError("--student is for new conversations, with --counselor, in results that had a student.")
        return {}
    settings = None if student is None else resolve_model("student", student)
    if settings is None or any(model != settings.identity() for model in played):
        raise InputError(
            f"New conversations need the model that played the student, {printable(played[0]['spec'])}, with the same "
            "settings. Name it with --student, or leave --counselor out."
        )
    return {model_key("student", settings.identity()): settings}


def _side_by_side(old: pl.DataFrame, new: pl.DataFrame, design: Design) -> pl.DataFrame:
    def aged(frame: pl.DataFrame, age: str) -> pl.DataFrame:
        names = {f"raw_{name}": f"{age}_{name}" for name in scored_in(frame.columns)}
        return frame.rename(names | {"reason": f"{age}_reason", "failure": f"{age}_failure"})

    optional = [name for name in OPTIONAL_EXCHANGE_COLUMNS if name in new.columns]
    keys = ["style", "message_type", "message", "sample", "reply", *optional]
    old_arm = pl.col("arm").replace({name: arm.rescores or name for name, arm in design.arms.items()})
    both = aged(new, "new").with_columns(old_arm=old_arm)
    both = both.join(
        aged(old, "old").rename({"arm": "old_arm"}), on=["old_arm", *keys], maintain_order="left", nulls_equal=True
    )
    own = (f"{age}_{name}" for name in design.extension.scored for age in ("old", "new"))
    return both.drop_nulls("reply").select("arm", *EXCHANGE_KEYS, *optional, *PAIRED_COLUMNS, *own)


def rescore_result(
    source: Result, design: Design, replies: "dict[str, Record]", out: Path | None, options: RunOptions
) -> Rescoring:
    """`design` and `replies` are from `rescored_design`."""
    result = execute(design, out, options, replies)
    exchanges = _side_by_side(source.exchanges, result.exchanges, design)
    if out is not None and (options.retry_failed or not (out / SIDE_BY_SIDE).exists()):
        write_sheet(out / SIDE_BY_SIDE, exchanges.columns, exchanges.iter_rows(), overwrite=True)
    return Rescoring(exchanges, result, result.sources)
