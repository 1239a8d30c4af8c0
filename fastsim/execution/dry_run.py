"""A dry run: how much a sweep or a rescoring would take, without running it or calling a model."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastsim.answers.call_estimates import MOST_LOOKUPS, Calls, Cost, calls_like, total
from fastsim.answers.call_session import CallSession
from fastsim.answers.delta_tables import ROWS, DeltaTable, surrogate
from fastsim.answers.index import AnswerIndex
from fastsim.answers.messages import MessageList
from fastsim.answers.prompts import read_prompts
from fastsim.answers.sources import Identity, ModelSource, model_key
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.design.partition import WHOLE, RunBox, gaps, rows_per_run
from fastsim.design.source_config import as_list, resolve_model
from fastsim.execution.rescore import only_evaluator, rescored_design
from fastsim.execution.resimulate import Simulator, within_budget
from fastsim.model.arrays import NO_ROSTER, Array, Roster
from fastsim.model.reference import Advice, Classroom, Counselor
from fastsim.model.reference_runs import parameters_of, phases_of
from fastsim.model.schema import MESSAGE_DECLARATIONS
from fastsim.options import BackendSpec
from fastsim.results.result import load
from fastsim.results.storage import FolderStorage
from fastsim.results.summary import outcomes_of

if TYPE_CHECKING:
    from fastsim.answers.requests import StyleRequests
    from fastsim_backends import Request
    from fastsim_cache import Record

_PILOT_STUDENT_DAYS, _PILOT_DAYS = 60_000, 100
_ROW_BYTES = {"ties": 5, "runs": 135, "days": 70, "students": 6.5, "events": 6.5, "consultations": 30, "summary": 50}
"""Measured on the default classroom."""


def _pilot(design: Design, most_student_days: int) -> dict[str, Array]:
    """By style, how often each message comes up for one student on one day, summed over the conditions.

    The reference runs a few small classrooms, with the surrogate standing in for the models. They are too few to tell
    a type's messages apart, so each type's count is spread evenly over its classmates, or its range of stress.
    """
    known, names = surrogate().styles, design.style_names
    stand_in = DeltaTable(kind="table", styles={name: known.get(name, known["affirming"]) for name in names})
    answer_index = design.new_answer_index([(stand_in, style) for _, style in design.styles])
    table, types = answer_index.table(), answer_index.types
    counts, student_days = np.zeros((len(names), len(types))), 0

    def counselor(style: int) -> Counselor:
        def ask(message: int, sample: int) -> Advice:
            counts[style % len(names), message] += 1
            return Advice(table.deltas[table.cells[style, message]["first"] + sample].tolist())

        return Counselor(lambda _: ROWS, ask)

    conditions = [at for at, name in enumerate(design.conditions) if name != BASELINE]
    budget = most_student_days // len(conditions)
    days = min(design.largest("days"), _PILOT_DAYS, max(10, budget // 10))
    students = min(design.largest("students"), 20, max(3, budget // days))
    roster = Roster(design.given.state[:students], NO_ROSTER.closeness)
    classrooms = min(max(1, budget // (students * days)), 50)
    for seed, cell in enumerate(np.linspace(0, design.cells - 1, classrooms).astype(np.int64)):
        params = parameters_of(design.points_of(np.array([cell]))[0])
        student_days += min(params.students, students) * min(params.days, days)
        params.students, params.days = min(params.students, students), min(params.days, days)
        for style in design.style_numbers(np.full(len(conditions), cell), np.array(conditions)).tolist():
            Classroom(params, seed, counselor=phases_of(table, style, counselor), roster=roster).run()
    for at, kind in enumerate(MESSAGE_DECLARATIONS):
        own = np.flatnonzero(types == at)
        spread = own[counts[:, own].any(axis=0).argmax() :] if kind.messages else own
        counts[:, own], counts[:, spread] = 0, counts[:, own].sum(axis=1, keepdims=True) / len(spread)
    return dict(zip(names, counts / student_days, strict=True))


def _of_each_message(rates: Array, messages: MessageList) -> Array:
    """The pilot's rates, which are of the pack's messages, spread over the bank's and evenly over the visits."""
    own = np.zeros(messages.step)
    own[: len(rates)] = rates
    for kind, numbers in messages.banked.items():
        alike = np.array(messages.types[: messages.step]) == kind
        rate, own[alike] = own[alike].sum(), 0
        own[numbers] = rate * messages.weights[numbers] / messages.weights[numbers].sum()
    visits = len(messages) // messages.step
    return np.tile(own / visits, visits)


def _stages(style: "StyleRequests") -> dict[tuple[str, int], tuple["Request", Identity, list[Identity]]]:
    """By role and turn, a call of one exchange: a request like its own, its model, and whose answers it also holds."""
    from fastsim_backends import Request

    source, stages = style.source, {}
    assert source.counselor is not None
    words, student = np.array([len(text) for text in style.texts])[style.messages.sent], source.student
    typical = style.messages.sent[np.abs(words - words.mean()).argmin()] if source.bank else 0
    opening = style.reply_request(typical, 0)
    said, read = opening.prompt, list[Identity]()
    for turn in range(source.turns):
        if turn and student:
            persona = f"{student.instruction}{student.personas[0]}"
            stages["student", turn] = Request(persona, said), student.model, read
            read = [*read, student.model]
        elif turn:
            said += opening.prompt
        stages["counselor", turn] = Request(opening.system, said), source.counselor, read
        read = [*read, source.counselor]
        scoring = Request(style.rubric, said, style.schema)
        stages["evaluator", turn] = scoring, source.evaluator, read
    return stages


def _begun(style: "StyleRequests", answers: AnswerIndex, known: "Mapping[str, Record]") -> dict[tuple[str, int], Array]:
    """By role and turn, how many of each message's exchanges that `answers` lacks have that answer already."""
    begun = {stage: np.zeros(len(style.messages), np.int64) for stage in _stages(style)}
    firsts = defaultdict(list)
    for record in known.values():
        if record.model == style.source.counselor and record.schema is None and not record.history:
            firsts[record.system, record.prompt].append(record)
    for message in style.messages.sent if firsts else ():
        opening, samples = style.reply_request(message, 0), style.messages.samples[message]
        for first in firsts[opening.system, opening.prompt]:
            if first.sample < samples and (style.index, message, first.sample) not in answers.positions:
                reply, records, _ = style.follow(message, first, known)
                stages = [stage for stage in begun if stage[0] != "evaluator"][: len(records)]
                keys = style.evaluation_keys(message, reply)
                for stage in (*stages, *(("evaluator", at) for at, key in enumerate(keys) if key in known)):
                    begun[stage][message] += 1
    return begun


def answers_at_hand(
    design: Design, stored: "Mapping[str, Record]", cache_dir: Path | None
) -> "tuple[AnswerIndex, Mapping[str, Record]]":
    """The whole exchanges among the `stored` records and the cache's, and all of those records that may be of use."""
    from fastsim.answers.client import cached_answers_of
    from fastsim.execution.fetcher import preload

    answers, models = design.new_answer_index(), [model.identity() for model in design.connections.values()]
    if design.has_fresh_samples:  # its samples cannot be listed
        answers.add_records({**cached_answers_of(models, cache_dir), **stored})
        return answers, answers.records
    answers.add_records(stored)
    exchanges = sum(style.messages.samples[at] for style in answers.requests.values() for at in style.messages.sent)
    if exchanges <= MOST_LOOKUPS:
        return answers, preload(answers, cache_dir)
    return answers, cached_answers_of(models, cache_dir) | answers.records


def _unpaid_runs(design: Design, answers: AnswerIndex) -> int:
    """With fresh samples: about how many runs are of classrooms that lack some answer."""
    if not answers.exchanges:
        return design.runs
    some = within_budget(design, design.cells)
    values = Simulator(some, answers, answers.table()).outcomes(range(design.cells)).values
    paid = int(np.isfinite(values[..., 0]).all(axis=(1, 2)).sum()) * some.runs // len(some.seeds)
    return design.runs - paid


def _estimate_calls(
    design: Design, answer_index: AnswerIndex, known: "Mapping[str, Record]", *, left: int, fetch_all: bool, batch: bool
) -> Calls:
    """The calls for the exchanges that `answer_index` lacks, less those whose answers are `known`, in `left` runs."""
    from fastsim.execution.fetcher import fetches_ahead, is_large

    fetch_all |= fetches_ahead(design, batch)
    # Calls level off as a message's samples are used up, so with a number of samples a shorter pilot will do.
    rates = _pilot(design, _PILOT_STUDENT_DAYS // (1 if design.has_fresh_samples else 3))
    table, calls = answer_index.table(), []
    replying: list[tuple[ModelSource, str]] = []
    for index, style in answer_index.requests.items():
        if style.source.counselor is None:
            continue
        arms = sum(design.style_number(arm, style.style) == index for arm in design.arms)
        conditions = sum(any(share.style == style.style for share in design.mix_of(name)) for name in design.conditions)
        runs = arms * conditions * design.runs // (len(design.arms) * len(design.conditions))
        most = runs * design.largest("students") * design.largest("days")
        consultations = _of_each_message(rates[style.style], style.messages) * most / conditions
        cells, begun = table.cells[index, : len(style.messages)], _begun(style, answer_index, known)
        # A large design fetches all of a message's samples when one comes up, and a small one only that one.
        needs = consultations / (1 if is_large(design) else np.maximum(1, cells["samples"]))
        for group in style.messages.groups() if is_large(design) else ():
            if style.messages.rows[group[0]] >= 0:
                needs[group] = needs[group].sum()
        asked = style.source.model_copy(update={"evaluator": {}}), style.style
        for stage, (request, model, reads) in _stages(style).items():
            if stage[0] != "evaluator" and asked in replying:  # a further evaluator scores the same replies
                continue
            if style.source.samples == "fresh":
                expected, greatest = round(consultations.sum() * (left / design.runs)), most
            else:
                lacking = cells["samples"] - cells["count"] - begun[stage]
                greatest = int(lacking.sum() if fetch_all or is_large(design) else min(most, lacking.sum()))
                expected = greatest if fetch_all else min(greatest, round((lacking * -np.expm1(-needs)).sum()))
            in_turn = "evaluations" if stage[0] == "evaluator" else f"{stage[0]} {stage[1]}"
            calls.append(calls_like(request, model, expected, greatest, reads=reads, stage=in_turn))
            settings = design.connections.get(model_key(stage[0], model))
            if settings and settings.open_session and (stage[0] != "counselor" or stage[1] == 0):
                calls.append(Calls(expected, greatest))  # only a counselor's later turns go on in an open session
        replying.append(asked)
    tokens = sum(bool(each.token) for each in design.connections.values()) * any(each.greatest for each in calls)
    return total([*calls, Calls(tokens, tokens)])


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
    cost: Cost = field(default_factory=Cost)
    """Of those calls."""
    first_round_calls: int = 0
    """With a precision, the calls that its first round still lacks. Until they are made, the estimates rest on the
    surrogate's spread of scores and not on the model's."""
    shortfall: str | None = None
    """Why a precision will not be reached, if the answers at hand show that."""


def plan_design(
    design: Design,
    out: Path | None,
    session: CallSession,
    records: "Mapping[str, Record] | None" = None,
    *,
    fetch_all: bool = False,
) -> Plan:
    """`records` are answers at hand, in place of those of the folder `out`."""
    folder = None if out is None else FolderStorage(out, FolderStorage.manifest_for(out, design)[0])
    design = design.with_samples_of(folder.design) if folder else design
    run_boxes = folder.run_boxes if folder else [RunBox.cut(design)]
    left = sum(gap.runs(run_boxes) for gap in gaps(WHOLE.share(run_boxes), folder.parts() if folder else []))
    rows = rows_per_run(design)
    if "summary" in rows:
        rows["summary"] = len(outcomes_of(design)) / (run_boxes[0].steps[1] * run_boxes[0].steps[2])
    disk = left * sum(_ROW_BYTES[table] * rows[table] for table in rows)
    place = next(path for path in ((out or Path()).absolute() / "_").parents if path.exists())
    calls = Calls()
    if design.model_sources and (left or fetch_all):
        answers, known = answers_at_hand(design, records or (folder.records() if folder else {}), session.cache_dir)
        unpaid = min(left, _unpaid_runs(design, answers)) if design.has_fresh_samples else left
        if unpaid or fetch_all:
            calls = _estimate_calls(design, answers, known, left=unpaid, fetch_all=fetch_all, batch=session.batch)
    cost = session.price(calls, design.connections.values())
    return Plan(design.runs, left, int(disk), shutil.disk_usage(place).free, calls, cost)


def plan_rescoring(
    source: Path,
    out: Path,
    session: CallSession,
    *,
    evaluator: BackendSpec | Sequence[BackendSpec],
    counselor: BackendSpec | None,
    student: BackendSpec | None,
    prompts: str | None,
    columns: Mapping[str, str] | None,
    assign_types: bool,
    roles: Mapping[str, str] | None = None,
) -> Calls:
    """One call for each stored exchange that this evaluator has not scored, and those for new messages."""
    from fastsim.answers.chat_logs import read_chat_log
    from fastsim.answers.message_types import type_request
    from fastsim.execution.rescore_file import evaluation_requests, exchanges_of, untyped_messages

    further, known = Calls(), {}
    models = [resolve_model("evaluator", each).identity() for each in as_list(evaluator)]
    if source.is_dir():
        design, replies = rescored_design(load(source), evaluator, counselor, prompts, student)
        known = FolderStorage(out, FolderStorage.manifest_for(out, design)[0]).records() | replies
        answer_index, requests = design.new_answer_index(), []
        for style in answer_index.requests.values():
            for (message, _), reply in style.replies_among(replies).items():
                if not reply.failure:
                    requests += style.evaluation_requests(message, reply)
                if counselor is not None:
                    answer_index.add(style.exchange(message, reply))
        if counselor is not None:
            further = _estimate_calls(design, answer_index, {}, left=design.runs, fetch_all=False, batch=session.batch)
    else:
        pack, model = (
            read_prompts(prompts or "english"),
            resolve_model("evaluator", only_evaluator(evaluator)).identity(),
        )
        exchanges = exchanges_of(read_chat_log(source, columns, roles), pack)
        requests = evaluation_requests(exchanges, pack)
        if assign_types:  # the label that the type brings is not known yet, so those scores count as new
            untyped = [request for request, each in zip(requests, exchanges, strict=True) if not each["message_type"]]
            further = total(calls_like(request, model, stage="after the types") for request in untyped)
            requests = [request for request, each in zip(requests, exchanges, strict=True) if each["message_type"]]
            requests += map(type_request, untyped_messages(exchanges))
    return total([further, *(session.estimate(requests, each, stored=known) for each in models)])
