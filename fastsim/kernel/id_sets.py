"""For each student, a set of classmates, as the bits of some words.

`words` is how many words a student has, or None where one holds the whole class: then the arithmetic compiles away.
"""

from typing import Any

from fastsim.kernel.jit import rule
from fastsim.kernel.simd.operations import lowest_bit

ONE_WORD_CLASS = 63
SHIFT = 5
"""In a larger class, a word holds 2 ** SHIFT ids."""


def words_for(students: int) -> int:
    return ((students - 1) >> SHIFT) + 1


@rule
def word_count(words: int | None) -> int:
    return 1 if words is None else words


@rule
def _locate(words: int | None, i: int, j: int) -> tuple[int, int]:
    if words is None:
        return i, j
    return i * words + (j >> SHIFT), j & ((1 << SHIFT) - 1)


@rule
def clear(sets: Any, words: int | None, i: int) -> None:
    for word in range(word_count(words)):
        sets[i * word_count(words) + word] = 0


@rule
def add(sets: Any, words: int | None, i: int, j: int, condition: bool) -> None:
    word, bit = _locate(words, i, j)
    sets[word] |= condition << bit


@rule
def remove(sets: Any, words: int | None, i: int, j: int, condition: bool) -> None:
    word, bit = _locate(words, i, j)
    sets[word] &= ~(condition << bit)


@rule
def contains(sets: Any, words: int | None, i: int, j: int) -> bool:
    word, bit = _locate(words, i, j)
    return bool((sets[word] >> bit) & 1)


@rule
def start(sets: Any, others: Any, words: int | None, i: int) -> tuple[int, int]:
    """A cursor on the union of two of i's sets: a word's number, and its bits. Walk on with `pop` while it has bits."""
    return _settle(sets, others, words, i, 0, sets[i * word_count(words)] | others[i * word_count(words)])


@rule
def _settle(sets: Any, others: Any, words: int | None, i: int, word: int, bits: int) -> tuple[int, int]:
    if words is not None:
        while not bits and word + 1 < words:
            word += 1
            bits = sets[i * words + word] | others[i * words + word]
    return word, bits


@rule
def pop(sets: Any, others: Any, words: int | None, i: int, word: int, bits: int) -> tuple[int, int, int]:
    """The lowest id that the cursor has left, and the cursor after it."""
    j = (word << SHIFT) + lowest_bit(bits)
    word, bits = _settle(sets, others, words, i, word, bits & (bits - 1))
    return j, word, bits
