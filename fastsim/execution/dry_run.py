"""A dry run: how much a sweep or a rescoring would take, without running it or calling a model."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from fastsim.answers.prompts import read_prompts
from fastsim.design.design import Design
from fastsim.design.partition import WHOLE, RunBox, gaps, rows_per_run
from fastsim.design.source_config import BackendSpec, resolve_model
from fastsim.execution.call_estimates import Calls, estimate_calls, total, uncached_calls
from fastsim.execution.rescore import rescored_design
from fastsim.results.result import load
from fastsim.results.storage import FolderStorage
from fastsim.results.summary import outcomes_of

_ROW_BYTES = {"runs": 135, "days": 70, "students": 6.5, "events": 6.5, "consultations": 30, "summary": 50}
"""Measured on the default classroom."""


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
        calls = estimate_calls(design, answer_index, share_left=left / design.runs, fetch_all=fetch_all)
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
            further = estimate_calls(design, answer_index, share_left=1, fetch_all=False)
    else:
        pack = read_prompts(prompts or "english")
        requests = [evaluation_request(pack, exchange) for exchange in read_exchanges(source, pack)]
    return total([further, uncached_calls(requests, model, cache_dir, known)])
