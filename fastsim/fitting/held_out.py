"""Two sets of answers: one for a search to choose with, and one on which its choice is judged."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsim.analysis.intervals import MOST_GROUPS, Coverage, Method, perturbation
from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.design.design import DEFAULT_ARM
from fastsim.execution.resimulate import stored_answers
from fastsim.findings.formatting import listed
from fastsim.fitting.populations import Answers, Populations
from fastsim.model.arrays import AnswerTable
from fastsim.results.result import Result
from fastsim.results.storage import MemoryStorage


class HeldOut(NamedTuple):
    search: Answers
    check: Answers
    repeats: list[Answers]
    """Other answers that the check could as well have had. Their spread is the answers' error."""
    jackknife: bool
    method: Method
    warnings: list[str]


def held_out(populations: Populations) -> HeldOut:
    source = populations.design.arms[DEFAULT_ARM].source
    return _of_table(populations, source) if isinstance(source, DeltaTable) else _of_models(populations.index)


def _other_draws(index: AnswerIndex) -> AnswerTable:
    """A table's draws follow from each style's name, so under another name they are new."""
    renamed = [
        (DeltaTable(kind="table", styles={f"{style}\n": source.styles[style]}), f"{style}\n")
        for source, style in index.styles
        if isinstance(source, DeltaTable)
    ]
    return stored_answers(index)._replace(deltas=AnswerIndex(renamed, 1).drawn)


def _of_table(populations: Populations, source: DeltaTable) -> HeldOut:
    way = perturbation(Result(MemoryStorage(populations.design), answer_index=populations.index), source)

    def repeat(number: int, table: Callable[[int], AnswerTable]) -> Answers:
        return lambda _: table(number)

    repeats = [repeat(number, way.table) for number in range(way.repeats)] if way.table else []
    method = way.method.but(". The table's draws are held out, but its means cannot be")
    return HeldOut(_other_draws, stored_answers, repeats, False, method, [])


def _of_models(index: AnswerIndex) -> HeldOut:
    """The search has each message's odd samples, and the check the even ones.

    A bank's messages with one sample each are split instead. Any other message's only sample serves both.
    """
    if not index.requests:
        return HeldOut(stored_answers, stored_answers, [], False, Method(Coverage.INDEPENDENT), [])
    messages = index.requests[0].messages
    ranks, samples = messages.shuffled_ranks(), np.array(messages.samples)
    by_message = (ranks >= 0) & (samples == 1)
    units = np.where(by_message, [len(messages.banked.get(kind, ())) for kind in messages.types], samples)
    counts = {messages.types[message]: int(units[message]) for message in messages.sent}
    groups = min(MOST_GROUPS, min(((count + 1) // 2 for count in counts.values() if count > 2), default=0))

    def answers(half: int, without: int, index: AnswerIndex) -> AnswerTable:
        def kept(number: Any, count: Any) -> Any:
            """Of samples or messages by their number, and how many there are of them."""
            left_out = (count > 2) & (number // 2 % max(1, groups) == without)
            return (count == 1) | ((number % 2 == half) & ~left_out)

        chosen = dict.fromkeys(index.requests if by_message.any() else (), ~by_message | kept(ranks, units))
        return stored_answers(index.with_only(chosen), lambda e: kept(np.int64(e.sample), samples[e.message]))

    warnings = []
    if single := listed([kind for kind, count in counts.items() if count == 1]):
        warnings.append(
            f"Each {single} message has one answer, so none is held out, and the winner may owe its lead to them."
        )
    if few := listed([kind for kind, count in counts.items() if count <= 2]):
        warnings.append(
            f"The intervals leave out the error of the answers to {few} messages. Store 10 samples or more."
        )
    method = Method(Coverage.ANSWERS, (", on held-out answers",)) if groups else Method(Coverage.CLASSROOMS_ONLY)
    repeats: list[Answers] = [partial(answers, 0, group) for group in range(groups)]
    return HeldOut(partial(answers, 1, -1), partial(answers, 0, -1), repeats, True, method, warnings)
