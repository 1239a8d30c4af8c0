"""Two sets of answers: one for a search to choose with, and one on which its choice is judged."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fastsim.analysis.intervals import MOST_GROUPS, perturbation
from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.index import AnswerIndex
from fastsim.answers.sources import ModelSource
from fastsim.design.design import DEFAULT_ARM
from fastsim.execution.resimulate import stored_answers
from fastsim.fitting.populations import Answers, Simulator
from fastsim.model.arrays import AnswerTable
from fastsim.results.result import Result
from fastsim.results.storage import MemoryStorage

if TYPE_CHECKING:
    from fastsim.answers.requests import Exchange


class HeldOut(NamedTuple):
    search: Answers
    check: Answers
    repeats: list[Answers]
    """Other answers that the check could as well have had. Their spread is the answers' error."""
    jackknife: bool
    method: str
    """What an interval covers."""
    warnings: list[str]


def held_out(simulator: Simulator) -> HeldOut:
    source = simulator.design.arms[DEFAULT_ARM].source
    return _of_table(simulator, source) if isinstance(source, DeltaTable) else _of_models(source)


def _other_draws(index: AnswerIndex) -> AnswerTable:
    """A table's draws follow from each style's name, so under another name they are new."""
    renamed = [
        (DeltaTable(kind="table", styles={f"{style}\n": source.styles[style]}), f"{style}\n")
        for source, style in index.styles
    ]
    return stored_answers(index)._replace(deltas=AnswerIndex(renamed, 1).drawn)


def _of_table(simulator: Simulator, source: DeltaTable) -> HeldOut:
    way = perturbation(Result(MemoryStorage(simulator.design), answer_index=simulator.index), source)

    def repeat(number: int, table: Callable[[int], AnswerTable]) -> Answers:
        return lambda _: table(number)

    repeats = [repeat(number, way.table) for number in range(way.repeats)] if way.table else []
    method = f"{way.method}. The table's draws are held out, but its means cannot be"
    return HeldOut(_other_draws, stored_answers, repeats, False, method, [])


def _of_models(source: ModelSource) -> HeldOut:
    """The search has each message's odd samples, and the check the even ones. A message's only sample serves both."""
    assert source.samples != "fresh"
    counts = source.samples
    groups = min(MOST_GROUPS, min(((count + 1) // 2 for count in counts.values() if count > 2), default=0))

    def answers(half: int, without: int | None, index: AnswerIndex) -> AnswerTable:
        samples = index.table().cells["samples"]

        def keep(exchange: "Exchange") -> bool:
            count, (place, own_half) = samples[exchange.style, exchange.message], divmod(exchange.sample, 2)
            return bool(
                count == 1 or (own_half == half and (without is None or count <= 2 or place % groups != without))
            )

        return stored_answers(index, keep)

    warnings = []
    if single := " and ".join(kind for kind, count in counts.items() if count == 1):
        warnings.append(
            f"Each {single} message has one answer, so none is held out, and the winner may owe its lead to them."
        )
    if few := " and ".join(kind for kind, count in counts.items() if count <= 2):
        warnings.append(
            f"The intervals leave out the error of the answers to {few} messages. Store 10 samples or more."
        )
    method = "classrooms and held-out answers (jackknife)" if groups else "classrooms only"
    repeats: list[Answers] = [partial(answers, 0, group) for group in range(groups)]
    return HeldOut(partial(answers, 1, None), partial(answers, 0, None), repeats, True, method, warnings)
