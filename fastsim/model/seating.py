"""The order in which a class from files enters the simulation.

The rules give an equal tie to the student in the lower seat, and students act in order of seat. So each seed seats a
class from files at random, and neither ids nor the order of rows favour anyone. Results go by students' own numbers.
"""

import numpy as np

from fastsim.model.arrays import NOBODY, Array, Output
from fastsim.model.draw_ids import SEAT_DRAW, student_words
from fastsim.model.schema import EVENT_COLUMNS


def seating(seeds: Array, students: int) -> Array:
    """[seed, seat]: the number of the student who sits there."""
    return np.argsort(student_words(SEAT_DRAW, seeds, students), axis=1, kind="stable")


def renumber(output: Output, events: Array, seated: Array) -> None:
    """Turn the seats in what the runs recorded into students' numbers. `seated` has each run's `seating`."""
    seats = np.argsort(seated, axis=1)
    output.students[...] = np.take_along_axis(output.students, seats[None, :, None, :], axis=3)
    if output.ties.size:
        pairs = seats[:, :, None] * seats.shape[1] + seats[:, None, :]
        output.ties[...] = np.take_along_axis(output.ties, pairs.reshape(1, len(seats), 1, -1), axis=3)
    runs = events[:, EVENT_COLUMNS.index("run")].astype(np.int64)
    for column in map(EVENT_COLUMNS.index, ("student", "partner")):
        seat = events[:, column].astype(np.int64)
        events[:, column] = np.where(seat == NOBODY, NOBODY, seated[runs, seat])
