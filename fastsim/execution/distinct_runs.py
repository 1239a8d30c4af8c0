"""Which runs must be simulated, and in what order. Runs that cannot differ are simulated once."""

import numpy as np

from fastsim.model.arrays import NO_COUNSELOR, Array, Output, column
from fastsim.model.parameters import READ_ONLY_IN_CONSULTATIONS


def _first_equal(points: Array) -> Array:
    """For each point, the number of the first that has the same bytes."""
    _, firsts, kinds = np.unique(points.view(("V", points.itemsize)), return_index=True, return_inverse=True)
    numbers: Array = firsts[kinds]
    return numbers


def distinct_runs(runs: Array, points: Array) -> tuple[Array, Array | None]:
    """The runs to simulate, and for each of `runs` its place among them, or None if they are just `runs`.

    A run with no counselor is the same in every realization, and whatever the parameters that only a consultation
    reads. A seed's runs come back with each style's together, since those branch alike and so share a vector best.
    """
    if len(points) == 1 and not np.ptp(runs["realization"]):
        return runs, None
    unconsulted = points.copy()
    for name in READ_ONLY_IN_CONSULTATIONS:
        column(unconsulted, name)[...] = 0
    alone = runs["style"] == NO_COUNSELOR
    point = np.where(alone, _first_equal(unconsulted)[runs["point"]], _first_equal(points)[runs["point"]])
    keys = np.stack([np.where(alone, 0, runs["realization"]), point, runs["style"], runs["seed"]])
    order = np.lexsort(keys)
    is_first = np.append(True, np.diff(keys[:, order]).any(axis=0))
    places = np.empty(len(runs), np.int64)
    places[order] = is_first.cumsum() - 1
    return runs[order[is_first]], places


def copied_out(output: Output, events: Array, places: Array) -> tuple[Output, Array]:
    """The results of the distinct runs, as those of all the runs."""
    misses = output.misses[places] if output.missed.any() else np.empty((len(places), *output.misses.shape[1:]), int)
    tables = (table.take(places, axis=1) for table in (output.runs, output.days, output.students, output.ties))
    starts = np.searchsorted(events[:, 0], np.arange(len(output.missed) + 1))
    counts = np.diff(starts)[places]
    events = events[np.arange(counts.sum()) + np.repeat(starts[places] - counts.cumsum() + counts, counts)]
    events[:, 0] = np.repeat(np.arange(len(places)), counts)
    return Output._make([*tables, output.missed[places], misses]), events
