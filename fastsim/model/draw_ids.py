"""The constants that define the `counter` stream. Changing one changes every result."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

# SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's mixers.
GAMMA = 0x9E3779B97F4A7C15
MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)

# What a draw is for. Purposes 2k and 2k + 1 take the low and the high half of one 64-bit word.
VALUE_DRAW = 0  # by student and variable
TIE_DRAW = 2  # by student and classmate
STUDENT_DRAW, EVENT_DRAW, PARTNER_DRAW = 4, 5, 6  # by day and slot
ROUTE_DRAW, CONFIDE_DRAW = 8, 9  # by day and student
ANSWER_DRAW = 10  # by day, student and realization; takes the whole word

# The options take these from the counter on both streams, so the `paper` stream's order of draws stays the study's.
ABSENCE_DRAW, RETURN_DRAW = 12, 13  # by day and student
STYLE_DRAW = 14  # by day and student
ACCESS_DRAW = 16  # by student
MESSAGE_DRAW, ALIAS_DRAW = 18, 19  # by day and student: which message of a bank
SEAT_DRAW = 20  # by student of a class from files; takes the whole word


def named_draw(name: str) -> int:
    """A purpose for a new rule's draws. It depends on the name alone, so adding a rule moves no other draw."""
    return 2 * (2**30 + zlib.crc32(name.encode()) // 4)


def _branch(keys: Any, numbers: Any) -> NDArray[np.uint64]:
    """As the reference's, on arrays."""
    z = keys + (np.array(numbers, np.uint64, ndmin=1) + np.uint64(1)) * np.uint64(GAMMA)
    for bits, mixer in zip((30, 27), MIXERS, strict=True):
        z = (z ^ z >> np.uint64(bits)) * np.uint64(mixer)
    return np.asarray(z ^ z >> np.uint64(31))


def student_words(purpose: int, seeds: NDArray[Any], students: int) -> NDArray[np.uint64]:
    """[seed, student]: the random 64-bit word that each student has for this purpose on day 0."""
    keys = _branch(_branch(np.uint64(0), seeds), purpose // 2 << 32)
    return _branch(keys[:, None], np.arange(students))
