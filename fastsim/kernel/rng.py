"""The two random streams, compiled.

`rng` is a seed's key on the `counter` stream, and the Mersenne Twister's state on the `paper` stream. The functions
that rules call are written for `counter`; each names its `paper` form.
"""

from typing import Any, TypeAlias

import numpy as np

from fastsim.kernel.jit import given_an_array, rare_rule, rule
from fastsim.kernel.simd.operations import Lanes, Value, product
from fastsim.model.arrays import Array
from fastsim.model.draw_ids import ANSWER_DRAW, EVENT_DRAW, GAMMA, MIXERS, PARTNER_DRAW, STUDENT_DRAW

Rng: TypeAlias = Any
Word: TypeAlias = Any
U = np.uint64
_GAMMA, _MIXER_1, _MIXER_2 = U(GAMMA), U(MIXERS[0]), U(MIXERS[1])
LOW_HALF = 0xFFFFFFFF
SLOTS = 32


@rule
def branch(key: Word, number: int) -> Word:
    """Output `number` of the SplitMix64 generator that starts at `key`."""
    z = key + (U(number) + U(1)) * _GAMMA
    z = (z ^ (z >> U(30))) * _MIXER_1
    z = (z ^ (z >> U(27))) * _MIXER_2
    return z ^ (z >> U(31))


@rule
def seed_key(seed: int) -> Word:
    return branch(U(0), seed)


@rule
def word(key: Word, purpose: int, day: int, index: int) -> Word:
    return branch(branch(key, ((purpose >> 1) << 32) | day), index)


@rule
def half_word(key: Word, purpose: int, day: int, index: int) -> Any:
    return np.int64((word(key, purpose, day, index) >> U(32 * (purpose & 1))) & U(LOW_HALF))


@rule
def answer_draw(key: Word, realization: int, day: int, student: int) -> Any:
    """The 63 bits that choose a consultation's sample, on either stream."""
    return np.int64(branch(word(key, ANSWER_DRAW, day, student), realization) >> U(1))


@rule
def below(draw: int, count: int) -> int:
    """Scale an answer draw to an integer below `count`."""
    return ((draw >> 31) * count) >> 32


# MT19937 (Matsumoto and Nishimura, 1998), seeded and read as CPython's `random` does.

WORDS = 624
POSITION = WORDS
"""The state is `WORDS` 32-bit words and then the position of the next one, all held as int64."""


@rare_rule
def seed_twister(state: Array, seed: int) -> None:
    state[0] = 19650218
    for i in range(1, WORDS):
        state[i] = (1812433253 * (state[i - 1] ^ (state[i - 1] >> 30)) + i) & LOW_HALF
    key_length = 2 if seed >> 32 else 1
    i = 1
    for step in range(2 * WORDS - 1):
        folded = state[i - 1] ^ (state[i - 1] >> 30)
        if step < WORDS:
            j = step % key_length
            state[i] = ((state[i] ^ (folded * 1664525)) + ((seed >> (32 * j)) & LOW_HALF) + j) & LOW_HALF
        else:
            state[i] = ((state[i] ^ (folded * 1566083941)) - i) & LOW_HALF
        i += 1
        if i == WORDS:
            state[0], i = state[WORDS - 1], 1
    state[0], state[POSITION] = 0x80000000, WORDS


@rare_rule
def _twist(state: Array) -> Any:
    if state[POSITION] == WORDS:
        for i in range(WORDS):
            y = (state[i] & 0x80000000) | (state[(i + 1) % WORDS] & 0x7FFFFFFF)
            state[i] = state[(i + 397) % WORDS] ^ (y >> 1) ^ (0x9908B0DF * (y & 1))
        state[POSITION] = 0
    y = state[state[POSITION]]
    state[POSITION] += 1
    y ^= y >> 11
    y ^= (y << 7) & 0x9D2C5680
    y ^= (y << 15) & 0xEFC60000
    return y ^ (y >> 18)


@rare_rule
def _twister_below(state: Array, count: int) -> Any:
    bits = 1
    while count >> bits:
        bits += 1
    while True:
        value = _twist(state) >> (32 - bits)
        if value < count:
            return value


def _paper_chance(rng: Rng, purpose: int, day: int, index: int) -> Any:
    high = _twist(rng) >> 5
    return (high * 2.0**26 + (_twist(rng) >> 6)) * 2.0**-53


@given_an_array(_paper_chance)
def chance(rng: Rng, purpose: int, day: int, index: int) -> Any:
    """A uniform number in [0, 1)."""
    # By way of a signed 32-bit number, which AVX2 converts four at a time.
    return product(np.int32(half_word(rng, purpose, day, index) - 2**31) + 2.0**31, 2.0**-32)


def _paper_chance_for(rng: Rng, lanes: Lanes, purpose: int, day: int, index: int) -> Any:
    return chance(rng, purpose, day, index) if lanes else 0.0


@given_an_array(_paper_chance_for)
def chance_for(rng: Rng, lanes: Lanes, purpose: int, day: int, index: int) -> Any:
    """A chance that only these lanes need. If there are none, `paper` draws nothing."""
    return chance(rng, purpose, day, index)


def _paper_rolls(rng: Rng, rolls: Any, day: int, first_slot: int, size: int, attends: Any, present: Value) -> int:
    student = -1
    for _ in range(_twister_below(rng, int(present)) + 1):
        student += 1
        while not attends[student]:
            student += 1
    rolls[0], rolls[SLOTS] = student, chance(rng, EVENT_DRAW, 0, 0)
    return 1


@given_an_array(_paper_rolls)
def roll_slots(rng: Rng, rolls: Any, day: int, first_slot: int, size: int, attends: Any, present: Value) -> int:
    """Draw who has each of the next noon slots, and its chances. Returns how many slots were drawn.

    On `counter` it may be anyone, so that lanes stay in step. This loop is vectorised, and no hash is left to wait for
    when the CPU recovers from a wrongly guessed branch. `paper` cannot draw ahead, and picks one who attends.
    """
    slots = 8 if first_slot and size <= SLOTS else min(SLOTS, size + 3 & ~3)  # with nobody absent, `size` will do
    for k in range(slots):
        rolls[k] = (half_word(rng, STUDENT_DRAW, day, first_slot + k) * size) >> 32
        rolls[SLOTS + k] = chance(rng, EVENT_DRAW, day, first_slot + k)
        rolls[2 * SLOTS + k] = chance(rng, PARTNER_DRAW, day, first_slot + k)
    return slots


@rule
def rolled(rolls: Any, k: int) -> tuple[int, float]:
    """Who has a rolled slot, and the chance that decides the event."""
    return int(rolls[k]), rolls[SLOTS + k]


def _paper_rank(rng: Rng, rolls: Any, k: int, options: Value) -> Value:
    return float(_twister_below(rng, int(options)))


@given_an_array(_paper_rank)
def pick_rank(rng: Rng, rolls: Any, k: int, options: Value) -> Value:
    """A number whose whole part is uniform below `options`."""
    return rolls[2 * SLOTS + k] * options
