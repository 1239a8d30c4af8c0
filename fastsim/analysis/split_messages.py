"""Splitting a result by a column of its bank: what a term does if students send only the messages with one tag."""

from collections.abc import Iterator

import numpy as np

from fastsim.answers.bank import TAGS, MessageBank
from fastsim.design.design import Design
from fastsim.results.result import Result, internals


def _banks(design: Design) -> list[MessageBank]:
    return [source.bank for source in design.model_sources if source.bank]


def bank_columns(design: Design) -> dict[str, str]:
    """The columns that a split can use, under each name that a user may give."""
    names = {name: name for bank in _banks(design) for name in bank.columns}
    return ({"tag": TAGS} if TAGS in names else {}) | names


def values_of(design: Design, column: str) -> list[str]:
    banks = {id(bank): bank for bank in _banks(design) if column in bank.columns}
    return sorted({value for bank in banks.values() for values in bank.values(column) for value in values})


def by_value(result: Result, column: str) -> Iterator[tuple[str, Result]]:
    """For each value, the result with answers in which only messages of that value are drawn.

    A type that has no such message keeps all of its own.
    """
    stored = internals(result)
    for value in values_of(stored.design, column):
        chosen = {}
        for index, style in stored.answer_index.requests.items():
            if (bank := style.source.bank) and column in bank.columns:
                has = np.array([*(value in values for values in bank.values(column)), False])[style.messages.rows]
                for group in style.messages.groups():
                    has[group] |= not has[group].any()
                chosen[index] = has
        part = Result(stored.store, answer_index=stored.answer_index.with_only(chosen))
        internals(part).design = stored.design
        yield value, part
