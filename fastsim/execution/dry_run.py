"""A dry run: how much a sweep or a rescoring would take, without running it or calling a model."""

import shutil
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastsim.answers.delta_tables import DeltaTable, surrogate
from fastsim.answers.index import AnswerIndex
from fastsim.answers.prompts import read_prompts
from fastsim.answers.sources import Identity
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import WHOLE, Coordinates, RunBox, chunk_runs, gaps, rows_per_run
from fastsim.design.source_config import BackendSpec, resolve_model
from fastsim.execution.batch import Batch
from fastsim.execution.rescore import rescored_design
from fastsim.model.arrays import FRESH, Array
from fastsim.model.schema import MESSAGE_TYPES, RUN_COLUMNS
from fastsim.results.result import load
from fastsim.results.storage import FolderStorage
from fastsim.results.summary import outcomes_of

if TYPE_CHECKING:
    from fastsim_backends import Request

_PILOT_RUNS = 16_384
_BYTES_PER_TOKEN = 4
_USUAL_ANSWER_TOKENS = 80
_LONGEST_ANSWER_TOKENS = 4096
"""Assumed where no `max_output_tokens` is set."""
_ROW_BYTES = {"runs": 135, "days": 70, "students": 6.5, "events": 6.5, "consultations": 30, "summary": 50}
"""Measured on the default classroom."""


class Calls(NamedTuple):
    """Calls that are still to be made, retries aside. Tokens are estimated from the length of the text."""

    expected: int = 0
    """If students write what they would under the surrogate."""
    greatest: int = 0
    """Whatever they write."""
    expected_tokens: int = 0
    """In and out, with answers of a usual length."""
    greatest_tokens: int = 0
    """With every answer as long as it may be."""


def total(calls: Iterable[Calls]) -> Calls:
    return Calls(*map(sum, zip(*calls, strict=True)))


def calls_like(
    request: "Request", model: Identity, expected: int = 1, greatest: int = 1, *, reads: Identity | None = None
) -> Calls:
    """So many requests like this one. With `reads`, each also holds an answer of that model."""
    sent = len(f"{request.system}{request.prompt}{request.schema or ''}".encode(errors="replace")) // _BYTES_PER_TOKEN
    limits = [each.get("max_output_tokens", _LONGEST_ANSWER_TOKENS) for each in (model, reads) if each]
    usual = sum(min(limit, _USUAL_ANSWER_TOKENS) for limit in limits)
    return Calls(expected, greatest, expected * (sent + usual), greatest * (sent + sum(limits)))


def uncached_calls(
    requests: Iterable["Request"], model: Identity, cache_dir: Path | None, stored: Container[str] = ()
) -> Calls:
    """One call for each distinct request whose answer is neither among the `stored` keys nor in the cache."""
    from fastsim.answers.client import cached
    from fastsim.answers.requests import key_of

    by_key = {key: request for request in requests if (key := key_of(model, request)) not in stored}
    free = cached(by_key, cache_dir)
    return total(calls_like(request, model) for key, request in by_key.items() if key not in free)


def _pilot(design: Design, answer_index: AnswerIndex) -> tuple[Array, Array]:
    """Run part of the design with the surrogate standing in for the models.

    Returns which messages came up, by style, and the consultations to expect in the whole design, by style and type.
    """
    known = surrogate().styles
    stand_in = DeltaTable(kind="table", styles={s: known.get(s, known["affirming"]) for _, s in design.styles})
    styles = [(stand_in, style) for _, style in design.styles]
    full = AnswerIndex(styles, design.largest("students"), [answer_index.shares]).table()
    count = min(design.runs, chunk_runs(design, _PILOT_RUNS))
    shape = (len(design.seeds), design.cells, len(design.realizations), len(design.conditions))
    # Whole sets of conditions, spread evenly over the design.
    classrooms = np.unique(np.linspace(0, design.runs // shape[3] - 1, -(-count // shape[3])).astype(np.int64))
    seed, cell, realization, condition = np.unravel_index(
        (classrooms[:, None] * shape[3] + np.arange(shape[3])).ravel(), shape
    )
    seeds = np.concatenate([design.seeds.at(range(at, at + 1)) for at in seed[:: shape[3]]]).repeat(shape[3])
    table = full._replace(cells=full.cells.copy())
    table.cells["count"] = 0
    batch = Batch(design.changed(record=("runs",)), Coordinates(seeds, realization, cell, condition), table)
    while len(misses := batch.misses()):
        table.cells[misses[:, 0], misses[:, 1]] = full.cells[misses[:, 0], misses[:, 1]]
        batch.retry(table)
    by_type = batch.finals()[[RUN_COLUMNS.index(f"{kind}_consultations") for kind in MESSAGE_TYPES]]
    totals = np.zeros((len(design.styles), len(MESSAGE_TYPES)))
    for (a, arm), (c, name) in product(enumerate(design.arms), enumerate(design.conditions)):
        own = by_type[:, (cell // design.points == a) & (condition == c)].sum(axis=1)
        shares = [share for share in design.mix_of(name) if share.style != BASELINE]
        phases = len({share.first_day for share in shares})
        for _, kind, style, share in shares:
            at = MESSAGE_TYPES.index(kind)
            totals[design.style_number(arm, style), at] += own[at] * share / phases
    return table.cells["count"] > 0, totals * design.runs / len(seeds)


def _estimate_calls(design: Design, answer_index: AnswerIndex, *, share_left: float, fetch_all: bool) -> Calls:
    """The calls for the exchanges that `answer_index` lacks."""
    from fastsim.execution.fetcher import is_large
    from fastsim_backends import Request

    came_up, consultations = _pilot(design, answer_index)
    cells, calls = answer_index.table().cells, []
    for index, style in answer_index.requests.items():
        source = style.source
        if source.counselor is None:
            continue
        arms = sum(design.style_number(arm, style.style) == index for arm in design.arms)
        conditions = sum(any(share.style == style.style for share in design.mix_of(name)) for name in design.conditions)
        runs = arms * conditions * design.runs // (len(design.arms) * len(design.conditions))
        most = runs * design.largest("students") * design.largest("days")
        if source.samples_of(0) == FRESH:
            expected, greatest = round(consultations[index].sum() * share_left), most
        else:
            lacking = cells[index]["samples"] - cells[index]["count"]
            greatest = int(lacking.sum() if fetch_all or is_large(design) else min(most, lacking.sum()))
            by_type = np.bincount(answer_index.types, lacking * came_up[index])
            needed = by_type if is_large(design) else np.minimum(by_type, consultations[index])
            expected = greatest if fetch_all else round(needed.sum())
        question = style.reply_request(0, 0)
        scoring = Request(source.prompts.rubric(), question.prompt, source.prompts.answer_schema())
        calls.append(calls_like(question, source.counselor, expected, greatest))
        calls.append(calls_like(scoring, source.evaluator, expected, greatest, reads=source.counselor))
    return total(calls)


@dataclass(frozen=True)
class Plan:
    """What a sweep would take."""

    runs: int
    """In the whole design."""
    runs_left: int
    """Those that the folder lacks."""
    disk_bytes: int
    """An estimate, for the runs that are left."""
    free_bytes: int
    """On the folder's disk."""
    calls: Calls
    """The model calls that are still to be made."""


def plan_design(design: Design, out: Path | None, cache_dir: Path | None, *, fetch_all: bool = False) -> Plan:
    folder = None if out is None else FolderStorage(out, FolderStorage.manifest_for(out, design)[0])
    run_boxes = folder.run_boxes if folder else [RunBox.cut(design)]
    left = sum(gap.runs(run_boxes) for gap in gaps(WHOLE.share(run_boxes), folder.parts() if folder else []))
    rows = rows_per_run(design)
    if "summary" in rows:
        rows["summary"] = len(outcomes_of(design)) / (run_boxes[0].steps[1] * run_boxes[0].steps[2])
    disk = left * sum(_ROW_BYTES[table] * rows[table] for table in rows)
    place = next(path for path in ((out or Path()).absolute() / "_").parents if path.exists())
    calls = Calls()
    if design.model_sources and (left or fetch_all):
        from fastsim.execution.fetcher import preload

        answer_index = design.new_answer_index()
        answer_index.add_records(folder.records() if folder else {})
        preload(answer_index, cache_dir)
        calls = _estimate_calls(design, answer_index, share_left=left / design.runs, fetch_all=fetch_all)
    return Plan(design.runs, left, int(disk), shutil.disk_usage(place).free, calls)


def plan_rescoring(
    source: Path,
    out: Path,
    evaluator: BackendSpec,
    counselor: BackendSpec | None,
    prompts: str | None,
    cache_dir: Path | None,
) -> Calls:
    """One call for each stored exchange that this evaluator has not scored, and those for new messages."""
    from fastsim.execution.rescore_file import evaluation_request, read_exchanges

    model, further, known = resolve_model("evaluator", evaluator).identity(), Calls(), {}
    if source.is_dir():
        design, replies = rescored_design(load(source), evaluator, counselor, prompts)
        known = FolderStorage(out, FolderStorage.manifest_for(out, design)[0]).records()
        answer_index = design.new_answer_index()
        kept = [
            (style, at[0], reply)
            for style in answer_index.requests.values()
            for at, reply in style.replies_among(replies.values()).items()
        ]
        requests = [style.evaluation_request(message, reply) for style, message, reply in kept if not reply.failure]
        if counselor is not None:
            for style, message, reply in kept:
                answer_index.add(style.exchange(message, reply, None))
            further = _estimate_calls(design, answer_index, share_left=1, fetch_all=False)
    else:
        pack = read_prompts(prompts or "english")
        requests = [evaluation_request(pack, exchange) for exchange in read_exchanges(source, pack)]
    return total([further, uncached_calls(requests, model, cache_dir, known)])
