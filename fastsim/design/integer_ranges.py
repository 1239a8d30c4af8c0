"""Sets of seeds or realizations, held as ranges so that a billion cost nothing."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import ConfigDict, RootModel

from fastsim.model.arrays import Array


class IntegerRanges(RootModel[tuple[tuple[int, int], ...]]):
    """Ascending integers, as (first, count) ranges that neither overlap nor touch."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def of(cls, numbers: Iterable[int]) -> Self:
        spans: list[list[int]] = []
        for number in sorted(set(numbers)):
            if spans and sum(spans[-1]) == number:
                spans[-1][1] += 1
            else:
                spans.append([number, 1])
        return cls(tuple((first, count) for first, count in spans))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IntegerRanges) and self.root == other.root

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        """Each range's first number, and how many numbers lie before each range and in all."""
        firsts, counts = np.array(self.root, np.int64).reshape(-1, 2).T
        return firsts, np.concatenate([[0], np.cumsum(counts)])

    def __len__(self) -> int:
        return int(self._index[1][-1])

    def at(self, positions: range) -> Array:
        firsts, before = self._index
        wanted = np.arange(positions.start, positions.stop)
        span = np.searchsorted(before, wanted, side="right") - 1
        numbers: Array = firsts[span] + (wanted - before[span])
        return numbers

    def positions(self, numbers: Array) -> Array:
        """Where these members stand in the set."""
        firsts, before = self._index
        span = np.searchsorted(firsts, numbers, side="right") - 1
        positions: Array = before[span] + (numbers - firsts[span])
        return positions

    def head(self, count: int) -> Self:
        return self.of(self.at(range(min(count, len(self)))).tolist())

    def grown_to(self, count: int) -> Self:
        """With the numbers that follow the greatest, until there are `count`."""
        *earlier, (first, last) = self.root
        return type(self)((*earlier, (first, last + max(0, count - len(self)))))

    def without(self, other: "IntegerRanges") -> Self:
        left: list[tuple[int, int]] = []
        cuts, at = other.root, 0
        for first, count in self.root:
            end = first + count
            while at < len(cuts) and cuts[at][0] < end:
                if cuts[at][0] > first:
                    left.append((first, cuts[at][0] - first))
                first = max(first, sum(cuts[at]))
                if first > end:
                    break
                at += 1
            if first < end:
                left.append((first, end - first))
        return type(self)(tuple(left))
