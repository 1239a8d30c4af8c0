import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsim.execution.batch import copied_out, distinct_runs
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import Job
from fastsim.model.parameters import READ_ONLY_IN_CONSULTATIONS
from tests.kernel.classrooms import DETAIL, changes, points_of, random_table, runs_of

levels = st.sampled_from([0.0, 0.3, 1.0])


@pytest.mark.parametrize("record", [DETAIL, DETAIL | {"events"}], ids=["lanes", "logged"])
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(
    bases=st.lists(changes, min_size=1, max_size=2),
    variants=st.lists(st.fixed_dictionaries(dict.fromkeys(READ_ONLY_IN_CONSULTATIONS, levels)), min_size=2, max_size=3),
)
def test_copies_equal_the_runs_that_they_stand_for(record, bases, variants):
    size = {"students": 5, "days": 10, "threshold": 0.2}
    points, table = points_of(*(size | base | variant for base in bases for variant in variants)), random_table(0, 5)
    axes = (2, 2, len(points), 3)
    runs = runs_of(*((seed, realization, point, style - 2) for seed, realization, point, style in np.ndindex(axes)))
    distinct, places = distinct_runs(runs, points)
    assert (distinct["style"] == -1).sum() <= 2 * len(bases)
    copied, events = copied_out(*run_on_cpu(Job(distinct, points, table, record=record)), places)
    simulated, own_events = run_on_cpu(Job(runs, points, table, record=record))
    for name in ("runs", "days", "students", "missed"):
        np.testing.assert_array_equal(getattr(copied, name), getattr(simulated, name))
    np.testing.assert_array_equal(events, own_events)
