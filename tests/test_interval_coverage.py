"""A few of the trials of bench/interval_coverage.py. Only its 1,000 can tell 95% from 93%."""

import pytest

from bench import interval_coverage


@pytest.mark.parametrize(("case", "trials"), [("default", 24), ("rare", 24), ("identical", 12), ("bank", 24)])
@pytest.mark.slow
def test_the_intervals_hold_the_truth_where_those_of_the_classrooms_alone_do_not(monkeypatch, case, trials):
    monkeypatch.setattr(interval_coverage, "TRUE_CLASSROOMS", 3_000)
    held = interval_coverage.coverage(case, range(trials), classrooms=200)
    assert held["classrooms_alone"].mean() < 0.8
    assert held["both"].mean() >= 0.85  # the standard error is about 0.025
