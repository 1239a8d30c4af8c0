"""The kernel checks no index, except under NUMBA_BOUNDSCHECK=1, which Numba reads when it is imported."""

import pytest

from tests.fakes.commands import run_python

SHORT_ARRAYS = """
import sys
import pytest
from fastsim.kernel import cpu
from fastsim.model import arrays
from tests.kernel.classrooms import points_of, random_table, runs_of

arrays.check_inputs = lambda *_: None  # or these arrays would never reach the kernel
table, points = random_table(0, 20), points_of({"threshold": 0.0})
for short in (table.deltas[:1], table.deltas.reshape(-1, 1)):
    with pytest.raises(IndexError):
        cpu.run_on_cpu(arrays.Job(runs_of(*[(1, 0, 0, 0)] * int(sys.argv[1])), points, table._replace(deltas=short)))
"""


@pytest.mark.parametrize(
    ("lanes", "ways"),
    [
        (8, "lanes"),
        # Each form is a compile. "paper logged" has all the code of "paper" and "logged" that the others lack.
        (1, "alone or (paper and logged)"),
    ],
)
def test_a_wrong_index_is_caught_and_the_comparisons_with_the_reference_have_none(lanes, ways):
    done = run_python("-c", SHORT_ARRAYS, str(lanes), NUMBA_BOUNDSCHECK="1")
    assert done.returncode == 0, done.stderr
    chosen = f"(they_agree or reference_agree) and ({ways})"
    done = run_python("-m", "pytest", "-q", "tests/kernel/test_cpu.py", "-k", chosen, NUMBA_BOUNDSCHECK="1")
    assert done.returncode == 0, done.stdout
