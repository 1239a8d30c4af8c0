"""The kernel checks no index, except under NUMBA_BOUNDSCHECK=1, which Numba reads when it is imported.

Each form is a compile, and two of them have all the code. They take the kind of masks that this CPU otherwise does not.
"""

import pytest

from fastsim.kernel import cpu
from fastsim.kernel.simd.llvm_types import BIT_MASKS
from fastsim.model import arrays
from tests.fakes.commands import run_python
from tests.kernel import test_cpu, test_simd
from tests.kernel.classrooms import points_of, random_table, runs_of

pytestmark = pytest.mark.slow


def compare_with_the_reference(way, sizes):
    test_cpu.test_kernel_and_reference_agree_on_random_classrooms(way)
    for students in sizes:
        test_cpu.test_they_agree_at_every_class_size(way, students)
    for corner in test_cpu.CORNERS:
        test_cpu.test_they_agree_in_the_corners(way, corner)
    for seed in (5, 6):
        test_cpu.test_they_agree_where_only_some_lanes_have_options(way, seed)


def give_short_arrays(way):
    arrays.check_inputs = lambda *_: None  # or these would never reach the kernel
    stream, count, record = test_cpu.WAYS[way]
    runs, table, points = runs_of(*[(1, 0, 0, 0)] * count), random_table(0, 20), points_of({"threshold": 0.0})
    for short in (table.deltas[:1], table.deltas.reshape(-1, 1)):
        with pytest.raises(IndexError):
            cpu.run_on_cpu(arrays.Job(runs, points, table._replace(deltas=short), stream=stream, record=record))


def lanes():
    for width in cpu.WIDTHS:
        test_simd.test_each_lane_does_what_plain_python_does(width)
    compare_with_the_reference("lanes", (1, 2, 3, 63))
    compare_with_the_reference("some lanes", ())
    give_short_arrays("lanes")


def logged_on_paper_in_large_classes():
    cpu.ONE_WORD_CLASS = 0
    compare_with_the_reference("paper logged", (1, 2, 3, 64, 65, 130))
    give_short_arrays("paper logged")


@pytest.mark.parametrize("check", ["lanes", "logged_on_paper_in_large_classes"])
def test_a_wrong_index_is_caught_and_the_comparisons_with_the_reference_have_none(check):
    code, masks = f"from tests.kernel.test_bounds import {check}; {check}()", "words" if BIT_MASKS else "bits"
    done = run_python("-c", code, NUMBA_BOUNDSCHECK="1", FASTSIM_MASKS=masks)
    assert done.returncode == 0, done.stderr
