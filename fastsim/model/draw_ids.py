"""The constants that define the `counter` stream. Changing one changes every result."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

# SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's mixers.
GAMMA = 0x9E3779B97F4A7C15
MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_WORD = 2**64 - 1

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


def branch(key: Any, number: Any) -> Any:
    """Output `number` of the generator that starts at `key`. They are ints, or arrays of uint64."""
    z = (key + ((number + 1) * GAMMA & _WORD)) & _WORD
    z = (z ^ z >> 30) * MIXERS[0] & _WORD
    z = (z ^ z >> 27) * MIXERS[1] & _WORD
    return z ^ z >> 31


def student_words(purpose: int, seeds: NDArray[Any], students: int) -> NDArray[np.uint64]:
    """[seed, student]: the random 64-bit word that each student has for this purpose on day 0."""
    keys = branch(branch(0, np.array(seeds, np.uint64, ndmin=1)), purpose // 2 << 32)
    return np.asarray(branch(keys[:, None], np.arange(students, dtype=np.uint64)))
