from typing import Any, NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsim.kernel.simd.llvm_types import as_grids, lanes_dtype
from fastsim.kernel.simd.operations import (
    bits_of,
    filled,
    first_lane,
    first_value,
    in_lane,
    lanes_of,
    larger,
    only,
    product,
    smaller,
    where,
)


class Memory(NamedTuple):
    values: Any
    masks: Any
    numbers: Any


def operate(memory):
    values, masks, numbers = memory
    a, b, given = values[0], values[1], masks[0]
    values[2], values[3], values[4] = a + b - 1, 2.0 - product(a, b), a * b / 3
    values[5], values[6], values[7] = larger(a, b), smaller(a, 0.5), filled(given, 7.0)
    values[8], values[9] = where(given, a, b), only(given, a)
    masks[1], masks[2], masks[3], masks[4], masks[5] = a < b, a <= b, a > b, 0.5 >= b, a == b  # noqa: SIM300
    masks[6], masks[7] = given & ~(a < b), given | (a < b)
    masks[8] = lanes_of(given, bits_of(given))
    numbers[0], numbers[1] = bool(given), not given
    if given:
        numbers[2], numbers[3] = in_lane(a, first_lane(given)), first_value(given, a)


compiled = numba.njit(operate)


@numba.njit
def in_lanes(arrays):
    compiled(as_grids(arrays))


eight = st.lists(st.one_of(st.sampled_from([0.0, 0.5, 1.0]), st.floats(-10, 10)), min_size=8, max_size=8)


@pytest.mark.parametrize("width", [2, 4, 8])
@settings(derandomize=True, deadline=None, database=None)
@given(a=eight, b=eight, bits=st.one_of(st.just(0), st.integers(0, 255)))
def test_each_lane_does_what_plain_python_does(width, a, b, bits):
    a, b, bits = a[:width], b[:width], bits % 2**width
    values, masks, numbers = np.zeros((10, width)), np.zeros(9, np.uint8), np.zeros(4)
    values[:2], masks[0] = (a, b), bits
    in_lanes(Memory(values.view(lanes_dtype(width)).reshape(-1), masks, numbers))
    for lane in range(width):
        alone = Memory(np.zeros(10), np.zeros(9, bool), np.zeros(4))
        alone.values[:2], alone.masks[0] = (a[lane], b[lane]), bits >> lane & 1
        operate(alone)
        assert values[:, lane].tolist() == alone.values.tolist()
        assert (masks >> lane & 1).tolist() == alone.masks.tolist()
    assert numbers.tolist() == [bits != 0, bits == 0, *[a[(bits & -bits).bit_length() - 1] if bits else 0] * 2]
